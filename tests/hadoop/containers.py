"""Runs scripts in containers and looks at what they leave."""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import pytest

from drive import Cluster, Result

LOCALIZATION_FAILED, OVER_VIRTUAL_MEMORY, OVER_PHYSICAL_MEMORY, STOPPED = -1000, -103, -104, -105
MB = 1 << 20
DIRECTORY = "<directory>"


def stock_fails(reason: str):
    """Marks a case in which the stock NodeManager is wrong. Ours must pass it."""
    return pytest.mark.xfail(
        os.environ.get("CLUSTER_NODE") == "stock", reason=reason, strict=True, raises=AssertionError
    )


def eventually(condition, timeout_s: float = 30) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def alive(pid: int) -> bool:
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def survivors(pids: Path) -> list[int]:
    return [pid for pid in map(int, pids.read_text().split()) if alive(pid)]


def python(program: str) -> str:
    """A Python program as a line of a container's script."""
    return f"{sys.executable} -IS - <<'END'\n{program}\nEND\n"


def await_file(path: Path) -> str:
    return f"until [ -e {path} ]; do sleep 0.1; done\n"


class Job:
    """An application with a stock of 256 MB containers."""

    def __init__(self, cluster: Cluster, application, user: str) -> None:
        self.cluster, self.application, self.user = cluster, application, user
        self.spare, self.unfinished = [], set()

    def reserve(self, count: int) -> None:
        """Call before starting any: once the application has allocated, the node forgets the finished."""
        if len(self.spare) < count:
            self.spare += self.application.allocate(max(count, 20) - len(self.spare), 256)

    def scratch(self) -> Path:
        """An unused path that the test and its containers can both write."""
        return Path(self.cluster.scratch.name, uuid.uuid4().hex)

    def folder(self) -> str:
        return f"/conformance/{self.user}/{uuid.uuid4().hex}"

    def put(
        self, name: str, content: bytes | dict, folder: str | None = None, mode: int | None = None, **fields
    ) -> dict:
        """Uploads a file, or a directory given as {relative path: bytes}."""
        source = self.scratch()
        if isinstance(content, bytes):
            source.write_bytes(content)
        else:
            source.mkdir()
            for path, data in content.items():
                (source / path).parent.mkdir(parents=True, exist_ok=True)
                (source / path).write_bytes(data)
        return self.cluster.put(source, f"{folder or self.folder()}/{name}", self.user, mode) | fields

    def archive(self, name: str, content: bytes, **fields) -> dict:
        return self.put(name, content, **{"type": "ARCHIVE", **fields})

    def start(self, script: str, resources=None, env=None, raw: bool = False, **options) -> str:
        """With raw, the script is the container's command as YARN gets it."""
        self.reserve(1)
        container = self.spare.pop()
        (self.application.start_command if raw else self.application.start)(
            container, script, resources, env, **options
        )
        self.unfinished.add(container)
        return container

    def hold(self, before: str, after: str, resources=None) -> tuple[str, Path]:
        """Returns once `before` has run. `after` runs when the returned path is touched."""
        reached, go = self.scratch(), self.scratch()
        container = self.start(f"{before}\n: >{reached}\n{await_file(go)}{after}", resources)
        if not eventually(reached.exists, 60):
            pytest.fail(f"the container did not get far enough: {self.wait(container, 0)}")
        return container, go

    def stop(self, container: str) -> None:
        self.application.stop(container)

    def wait(self, container: str, timeout_s: float = 60) -> Result:
        try:
            result = self.application.wait(container, timeout_s)
        except RuntimeError as error:
            assert "is still running" not in str(error), f"{container} has not ended in {timeout_s} s"
            raise
        self.unfinished.discard(container)
        return result

    def run(self, script: str, resources=None, env=None, raw: bool = False) -> Result:
        return self.wait(self.start(script, resources, env, raw))

    def output(self, script: str, resources=None, env=None) -> str:
        return succeeded(self.run(f"set -e\n{script}", resources, env))

    def tree(self, resource: dict) -> dict[str, str]:
        """What a container finds: text for a short file, SHA-256 for a long one, '-> target' for a link."""
        return json.loads(self.output(python(LIST_TREE), {"tree": resource}))


LIST_TREE = f"""
import hashlib, json, os
def describe(path):
    if os.path.islink(path): return "-> " + os.readlink(path)
    if os.path.isdir(path): return {DIRECTORY!r}
    data = open(path, "rb").read()
    return data.decode("latin-1") if len(data) <= 64 else hashlib.sha256(data).hexdigest()
os.chdir("tree")
paths = [os.path.join(top, name)[2:] for top, folders, files in os.walk(".") for name in folders + files]
print(json.dumps(dict(zip(paths, map(describe, paths)))))
"""


def succeeded(result: Result) -> str:
    assert result.exit == 0, result
    return result.output


def assert_refused(result: Result, *words: str) -> None:
    """Localization failed, the command never ran, and the diagnostics hold the words."""
    assert (result.exit, result.output) == (LOCALIZATION_FAILED, None), result
    for word in words:
        assert word in result.diagnostics
