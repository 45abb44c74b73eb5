"""Seeded random histories, in which the tracker and the filesystem must agree with a plain reference."""

import os
import random
import signal
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import make_tar, make_zip, wait_for

PACKERS = {"zip": make_zip, "tgz": make_tar, "bin": lambda members: members[""]}


@dataclass
class Cached:
    members: dict[str, bytes]
    path: Path | None = None
    pinned: bool = False
    holders: list = field(default_factory=list)


class History:
    """`cache` is the reference. It is keyed by URL and visibility, least recently released first."""

    def __init__(self, node, http, seed: int):
        self.node, self.pick = node, random.Random(seed)
        self.cache: dict[tuple[str, str], Cached] = {}
        self.ids: dict[tuple[str, str], int] = {}
        self.retired_ids: set[int] = set()
        self.sources = {}
        for number, suffix in enumerate([*PACKERS, *PACKERS]):
            names = [""] if suffix == "bin" else ["a", "d/b", "d/c"]
            members = {
                name: self.pick.randbytes(self.pick.choice([0, 900, 70_000, 700_000])) for name in names
            }
            self.sources[http.add(f"{number}.{suffix}", PACKERS[suffix](members))] = members

    def acquire(self):
        key = url, visibility = self.pick.choice(list(self.sources)), self.pick.choice(["PUBLIC", "PRIVATE"])
        policy = self.pick.choice(["prefetch", "on-demand", "eager"])
        options = ["--visibility", visibility, "--policy", policy, "--archive", f"{url}#x"]
        holder = self.node.nmctl_in_background(
            "run", *options, "--", "sh", "-c", "readlink x; exec sleep 600"
        )
        path = Path(holder.stdout.readline().strip())
        cached = self.cache.setdefault(key, Cached(self.sources[url], path))
        assert path == cached.path
        cached.holders.append(holder)

    def release(self, key=None):
        held = [key for key, cached in self.cache.items() if cached.holders]
        if held:
            key = key or self.pick.choice(held)
            holder = self.cache[key].holders.pop()
            holder.terminate()
            holder.communicate(timeout=60)
            self.cache[key] = self.cache.pop(key)
            self.await_agreement()

    def read(self):
        for cached in self.pick.sample(list(self.cache.values()), min(2, len(self.cache))):
            name, data = self.pick.choice(list(cached.members.items()))
            offset, size = self.pick.randrange(len(data) + 1), self.pick.randrange(300_000)
            with open(cached.path / name, "rb") as file:
                assert os.pread(file.fileno(), size, offset) == data[offset : offset + size]

    def pin(self):
        if self.cache:
            key = self.pick.choice(list(self.cache))
            self.cache[key].pinned ^= True
            self.node.nmctl("pin" if self.cache[key].pinned else "unpin", self.ids[key])

    def idle(self) -> list:
        return [key for key, cached in self.cache.items() if not cached.holders and not cached.pinned]

    def evict(self):
        if self.cache:
            key = self.pick.choice(list(self.cache))
            result = self.node.nmctl("evict", self.ids[key], check=False)
            assert (result.returncode == 0) == (key in self.idle()), result
            if result.returncode == 0:
                assert not self.cache.pop(key).path.exists()
                self.retired_ids.add(self.ids.pop(key))

    def check_order(self):
        rows = self.node.json("evict", "--all", "--dry-run")["resources"]
        assert [(row["url"], row["visibility"]) for row in rows] == self.idle()

    def replace_worker(self):
        """By SIGTERM, which also keeps the times of the last releases."""
        old = self.node.json("status")["locfs"]["worker_pid"]
        os.kill(old, signal.SIGTERM)

        def status() -> dict:
            return self.node.json("status", check=False).get("locfs") or {}

        wait_for(lambda: (now := status()).get("nmd_attached") and now["worker_pid"] != old, "a new worker")
        self.await_agreement()

    def restart(self):
        for key, cached in list(self.cache.items()):
            while cached.holders:
                self.release(key)
        self.node.restart()
        wait_for(
            lambda: all(cached.path.exists() for cached in self.cache.values()), "the cache to be mounted"
        )
        wait_for(
            lambda: self.node.nmctl("evict", "--all", "-n", check=False).returncode == 0, "nmd to attach"
        )

    def await_agreement(self):
        expected = {key: (str(c.path), len(c.holders), c.pinned) for key, c in self.cache.items()}

        def agree() -> bool:
            rows = {(row["url"], row["visibility"]): row for row in self.node.json("ls")}
            self.ids = {key: row["id"] for key, row in rows.items()}
            return expected == {key: (r["path"], len(r["holders"]), r["pinned"]) for key, r in rows.items()}

        wait_for(agree, f"the tracker to show {expected}")
        assert not self.retired_ids & set(self.ids.values())


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 30))])
def test_cache_agrees_with_a_plain_reference(make_node, http, seed):
    history = History(make_node({"locfs.sync-delay-ms": 50}, disks=2).start(), http, seed)
    weights = {
        History.acquire: 6,
        History.release: 6,
        History.read: 6,
        History.evict: 4,
        History.pin: 1,
        History.check_order: 2,
        History.replace_worker: 1,
        History.restart: 1,
    }

    for step in history.pick.choices(list(weights), list(weights.values()), k=60):
        step(history)
        history.await_agreement()

    history.restart()
    assert history.node.json("verify")["refusals"] == []
