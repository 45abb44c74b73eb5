// Appends to a log's page what the container writes, for as long as it runs.
"use strict";

const INTERVAL_MS = 1000;
const MAX_BYTES_AT_ONCE = 1 << 20;
const MAX_CHARACTERS = 4 << 20;

async function follow(log, status) {
  const decoder = new TextDecoder();
  const added = [];
  let addedLength = 0;
  let position = Number(log.dataset.end);

  function append(text) {
    const atBottom = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
    added.push(log.appendChild(document.createTextNode(text)));
    addedLength += text.length;
    if (addedLength > MAX_CHARACTERS) {
      while (addedLength > MAX_CHARACTERS / 2 && added.length > 1) addedLength -= added.shift().length;
      log.replaceChildren("[earlier lines are not shown]\n", ...added);
    }
    if (atBottom) scrollTo(0, document.documentElement.scrollHeight);
  }

  // Returns whether more may come.
  async function readMore() {
    const reply = await fetch(`${log.dataset.source}?start=${position}&end=${position + MAX_BYTES_AT_ONCE}`);
    if (!reply.ok) {
      status.textContent = await reply.text();
      return reply.status >= 500;
    }
    const bytes = await reply.arrayBuffer();
    const size = Number(reply.headers.get("X-Log-Size"));
    const running = reply.headers.get("X-Container-Running") === "true";
    if (bytes.byteLength) append(decoder.decode(bytes, { stream: true }));
    position += bytes.byteLength;
    if (size < position) {
      append("\n[the file was truncated]\n");
      position = 0;
    } else if (size - position > MAX_BYTES_AT_ONCE) {
      append(`\n[${size - position - MAX_BYTES_AT_ONCE} bytes are not shown]\n`);
      position = size - MAX_BYTES_AT_ONCE;
    }
    status.textContent = running ? "Following live." : "The container has ended.";
    return running || position < size;
  }

  function reportFailure() {
    status.textContent = "The node does not answer; trying again.";
    return true;
  }

  while (await readMore().catch(reportFailure)) await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
}

const log = document.getElementById("log");
if (log?.dataset.source) follow(log, document.getElementById("following"));
