// The node's page. All that comes from the node enters the document as text nodes, never as markup.
"use strict";

const STATE_INTERVAL_MS = 1000;
const CACHE_INTERVAL_MS = 3000;
const byId = (id) => document.getElementById(id);
const expanded = new Set();
let state = null;
let cache = null;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const cell = (content, className = "") => element("td", { className }, content ?? "");
const fullRow = (content, className = "") =>
  element("tr", { className }, element("td", { colSpan: 8, className: "text note" }, content));

// Leaves rows that have not changed alone, so that a selection or the focus in them survives.
function show(parent, nodes) {
  nodes.forEach((node, i) => {
    const old = parent.children[i];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.children.length > nodes.length) parent.lastElementChild.remove();
}

function formatBytes(count) {
  const units = ["B", "KB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const value = count / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${units[power]}`;
}

function formatDuration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  return ms < 172800e3 ? `${Math.round(ms / 3600e3)} h` : `${Math.round(ms / 86400e3)} days`;
}

// Each span is [class, from, to, title]. One that has not begun has null for a start.
function track(spans, first, last) {
  const percent = (distance) => `${(100 * distance) / Math.max(last - first, 1)}%`;
  const bars = spans.filter(([, from]) => from !== null).map(([className, from, to, title = ""]) => {
    const bar = element("i", { className, title });
    bar.style.left = percent(from - first);
    bar.style.width = percent(to - from);
    return bar;
  });
  return element("span", { className: "track" }, ...bars);
}

function meter(part, whole) {
  const fraction = whole > 0 ? Math.min(part / whole, 1) : 0;
  const bar = track([["running", fraction > 0 ? 0 : null, fraction]], 0, 1);
  bar.classList.add("meter");
  return element("span", {}, bar, `${Math.floor(100 * fraction)}%`);
}

function isWanted(...texts) {
  // An application's id occurs in its containers' ids without its first word.
  const wanted = byId("filter").value.trim().replace(/^application_/, "");
  return texts.some((text) => text?.includes(wanted));
}

function describeState(container) {
  if (container.state !== "DONE") return cell(container.state.toLowerCase());
  if (container.killed) return cell(`killed (${container.exit_status})`, "note");
  return container.exit_status === 0 ? cell("succeeded", "good") : cell(`failed (${container.exit_status})`, "bad");
}

function phases(container) {
  const end = container.ended_ms || state.now_ms;
  return [
    ["fetching", container.requested_ms, container.localized_ms],
    ["queued", container.localized_ms, container.launched_ms],
    ["running", container.launched_ms, end],
  ].map(([name, from, to]) => [name, from || null, to || end, formatDuration((to || end) - from)]);
}

function fetchRow(container, fetch, first, last) {
  const end = fetch.ready_ms || container.ended_ms || state.now_ms;
  const outcome = fetch.failed ? "failed" : fetch.pending ? "pending" : fetch.cached ? "cached" : "fetched";
  return element("tr", { className: "detail" },
    element("td", { colSpan: 2, className: "text" }, fetch.url),
    cell(outcome),
    cell(track([["fetching", fetch.requested_ms || null, end]], first, last)),
    cell(fetch.requested_ms ? formatDuration(end - fetch.requested_ms) : "", "number"),
    cell(fetch.link, "text"),
    cell(fetch.blocked_us ? formatDuration(fetch.blocked_us / 1000) : "", "number"),
    cell(""));
}

function containerRows(container, first, last) {
  const { id, user, fetches } = container;
  const toggle = element("button", { ariaExpanded: expanded.has(id) }, id);
  const logs = `/node/containerlogs/${encodeURIComponent(id)}/${encodeURIComponent(user)}`;
  const culprit = fetches.find((fetch) => fetch.pending || fetch.failed)?.link ?? container.held_up_by;
  toggle.onclick = () => {
    if (!expanded.delete(id)) expanded.add(id);
    render();
  };
  const rows = [element("tr", {},
    cell(toggle), cell(user), describeState(container), cell(track(phases(container), first, last)),
    cell(container.launched_ms ? formatDuration(container.launched_ms - container.requested_ms) : "", "number"),
    cell(culprit, "text"),
    cell(container.blocked_us ? formatDuration(container.blocked_us / 1000) : "", "number"),
    cell(container.launched_ms ? element("a", { href: logs }, "Logs") : ""))];
  if (!expanded.has(id)) return rows;
  rows.push(...fetches.map((fetch) => fetchRow(container, fetch, first, last)));
  if (container.n_fetches > fetches.length)
    rows.push(fullRow(`and ${container.n_fetches - fetches.length} quicker resources`, "detail"));
  if (container.diagnostics) rows.push(fullRow(element("pre", {}, container.diagnostics), "detail"));
  return rows;
}

function renderContainers() {
  const containers = state.containers
    .filter((container) => isWanted(container.id, container.user, ...container.fetches.map((fetch) => fetch.url)))
    .sort((a, b) => (a.state === "DONE") - (b.state === "DONE") || b.requested_ms - a.requested_ms);
  const first = Math.min(...containers.map((container) => container.requested_ms));
  const last = Math.max(...containers.map((container) => container.ended_ms || state.now_ms));
  const rows = containers.flatMap((container) => containerRows(container, first, last));
  byId("axis").textContent = rows.length ? `Timeline, ${formatDuration(last - first)} across` : "Timeline";
  show(byId("containers"), rows.length ? rows : [fullRow("No containers.")]);
}

function describeHolders(resource) {
  if (resource.holders.length) return resource.holders.join(" ");
  if (resource.n_holders) return `${resource.n_holders} containers`;
  const idle = resource.last_use_ms ? `, last used at ${new Date(resource.last_use_ms).toLocaleString()}` : "";
  return element("span", { className: "note" }, (resource.pinned ? "pinned" : "none") + idle);
}

function renderCache() {
  const rows = cache.resources
    .filter((resource) => isWanted(resource.url, resource.user, ...resource.holders))
    .sort((a, b) => (b.n_holders > 0) - (a.n_holders > 0) || b.last_use_ms - a.last_use_ms || b.id - a.id)
    .map((resource) => element("tr", {},
      cell(resource.url, "text"), cell(resource.visibility.toLowerCase()), cell(resource.user),
      cell(formatBytes(resource.source_bytes), "number"),
      cell(resource.state === "LOCALIZED" && !resource.source_bytes
        ? meter(1, 1) : meter(resource.fetched_bytes, resource.source_bytes)),
      cell(formatBytes(resource.stored_bytes), "number"), cell(describeHolders(resource), "text")));
  byId("cache-note").textContent = `${rows.length} of ${cache.count} resources, most recently used first`;
  show(byId("cache"), rows.length ? rows : [fullRow("No resources.")]);
}

function renderDisks() {
  show(byId("disks"), state.disks.map((disk) => element("tr", {},
    cell(disk.path, "text"), cell(disk.kind === "log" ? "logs" : "cache and scratch"),
    cell(disk.total_bytes ? meter(disk.total_bytes - disk.free_bytes, disk.total_bytes) : ""),
    cell(disk.total_bytes ? formatBytes(disk.free_bytes) : "", "number"),
    disk.problem ? cell(disk.problem, "text bad") : cell("good", "good"))));
}

function renderSummary() {
  const tile = (title, value, rest) =>
    element("div", { className: "tile" }, title, element("b", {}, value), rest);
  const live = state.containers.filter((container) => container.state !== "DONE");
  const running = live.filter((container) => container.launched_ms).length;
  const requests = cache ? cache.hits + cache.misses : 0;
  const manager = state.resource_manager ? `registered with ${state.resource_manager}` : "no ResourceManager";
  document.title = byId("node").textContent = state.node;
  setHealth(state.problem ? "Unhealthy" : "Healthy", state.problem);
  byId("about").textContent =
    `nmd ${state.version}, ${state.phase}, up ${formatDuration(state.now_ms - state.started_ms)}, ${manager}`;
  show(byId("tiles"), [
    tile("Containers running", running, `${live.length - running} starting`),
    tile("Memory allocated", formatBytes(state.allocated_memory_mb * 2 ** 20), `of ${formatBytes(state.memory_mb * 2 ** 20)}`),
    tile("Cores allocated", state.allocated_vcores, `of ${state.vcores}`),
    ...(cache ? [
      tile("Cache", formatBytes(cache.stored_bytes), `of ${formatBytes(cache.target_bytes)}, ${formatBytes(cache.saved_bytes)} saved by sharing`),
      tile("Cache hits", requests ? `${Math.round((100 * cache.hits) / requests)}%` : "–", `${cache.hits} found, ${cache.misses} fetched`),
    ] : []),
  ]);
}

function setHealth(word, problem) {
  Object.assign(byId("health"), { textContent: word, className: problem ? "bad" : "good" });
  Object.assign(byId("problem"), { textContent: problem ?? "", hidden: !problem });
}

function render() {
  if (!state) return;
  renderSummary();
  renderContainers();
  renderDisks();
  if (cache) renderCache();
}

async function poll(path, intervalMs, onData, onFailure) {
  for (;;) {
    try {
      const reply = await fetch(path);
      if (!reply.ok) throw new Error(await reply.text());
      onData(await reply.json());
      render();
    } catch (error) {
      onFailure(error.message);
    }
    do await new Promise((wake) => setTimeout(wake, intervalMs));
    while (document.hidden);
  }
}

// Stock's links to one application or container arrive as /node/application/ID and /node/container/ID.
const linked = decodeURIComponent(location.pathname.split("/")[3] ?? "");
byId("filter").value = linked;
byId("filter").oninput = render;
expanded.add(linked);

poll("/node/data/state", STATE_INTERVAL_MS, (data) => (state = data),
  (why) => setHealth("Unreachable", `The node does not answer, so this page is out of date: ${why}`));
poll("/node/data/cache", CACHE_INTERVAL_MS, (data) => (cache = data), (why) => {
  cache = null;
  byId("cache-note").textContent = "";
  show(byId("cache"), [fullRow(`locfs does not answer: ${why}`)]);
});
