"""Random signals for a node's processes, and work that shows whether they did harm.

The tests on a Hadoop cluster use this too, so it needs nothing from the harness.
"""

import hashlib
import io
import os
import random
import signal
import statistics
import sys
import tarfile
import threading
import time
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

READER = """
import hashlib, mmap, os, subprocess
def read(path, mapped):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return bytes(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)) if mapped else file.read()
def fail(error):
    raise error
for mapped in (False, True):
    digest = hashlib.sha256(read("plain", mapped))
    for tree in ("tar", "zip"):
        walk = os.walk(tree + "/", onerror=fail)
        for path in sorted(os.path.join(top, name) for top, _, names in walk for name in names):
            digest.update(path.encode() + read(path, mapped))
        subprocess.run([tree + "/bin/true"], check=True)
    print(digest.hexdigest())
"""


class Work:
    """Three resources, and a script that lists, reads, maps and executes them and exits with `status`."""

    def __init__(self, seed: int):
        rng = random.Random(seed)
        members = {f"d{n % 5}/f{n}": rng.randbytes(rng.randrange(1, 60_000)) for n in range(40)}
        members["bin/true"] = Path("/bin/true").read_bytes()
        self.plain, self.status = rng.randbytes(3 << 20), rng.randrange(2, 100)
        self.script = f"{sys.executable} -IS - <<'END' && exit {self.status}\n{READER}\nEND\n"

        tar_bytes, zip_bytes = io.BytesIO(), io.BytesIO()
        with tarfile.open(fileobj=tar_bytes, mode="w:gz", compresslevel=1) as tar:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
        with zipfile.ZipFile(zip_bytes, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        self.tar, self.zip = tar_bytes.getvalue(), zip_bytes.getvalue()

        digest = hashlib.sha256(self.plain)
        for tree in ("tar", "zip"):
            for name in sorted(members):
                digest.update(f"{tree}/{name}".encode() + members[name])
        self.output = f"{digest.hexdigest()}\n" * 2


def child_named(parent: int, name: str, timeout_s: float = 30) -> int:
    """Waits until the process has a live child of that name."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            with suppress(OSError):
                _, found, state = Path(f"/proc/{pid}/stat").read_text().split()[:3]
                if found == f"({name})" and state in "RSD":
                    return int(pid)
        time.sleep(0.001)
    raise AssertionError(f"process {parent} has no {name}")


class Chaos(threading.Thread):
    """Calls one of `blows` after another, `count` times, and notes how long each took to heal."""

    def __init__(self, seed: int, count: int, blows: dict, max_gap_s: float):
        super().__init__(daemon=True)
        self.rng, self.count, self.blows, self.max_gap_s = random.Random(seed), count, blows, max_gap_s
        self.pauses_ms, self.failure, self.cancelled = defaultdict(list), None, False

    def run(self) -> None:
        try:
            for _ in range(self.count):
                time.sleep(self.rng.uniform(0, self.max_gap_s))
                if self.cancelled:
                    return
                name = self.rng.choice(sorted(self.blows))
                start = time.monotonic()
                self.blows[name]()
                self.pauses_ms[name].append((time.monotonic() - start) * 1000)
        except Exception as failure:
            self.failure = failure

    def __enter__(self) -> Chaos:
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.cancelled = True
        self.join(120)
        for name, pauses in sorted(self.pauses_ms.items()):
            median, worst = statistics.median(pauses), max(pauses)
            print(f"{name}: {len(pauses)} times, median pause {median:.1f} ms, worst {worst:.1f} ms")
        assert not self.is_alive(), "the node does not recover"
        if self.failure:
            raise self.failure


def blows_for_locfs(keeper: int, local_dir: Path, *names: str) -> dict:
    def blow(name: str, number: signal.Signals):
        with suppress(ProcessLookupError):
            os.kill(child_named(keeper, name), number)
        # The kernel caches no answer to this.
        os.statvfs(local_dir)

    return {
        f"{number.name} {name}": lambda name=name, number=number: blow(name, number)
        for name in names
        for number in (signal.SIGKILL, signal.SIGSTOP)
    }


def suspend(pid: int) -> None:
    os.kill(pid, signal.SIGSTOP)
    time.sleep(0.05)
    os.kill(pid, signal.SIGCONT)
