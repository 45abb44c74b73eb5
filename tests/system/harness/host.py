"""Watching this machine's processes and mounts, and removing those that a test left."""

import ctypes
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

CLONE_NEWNS = 0x20000
MS_REC, MS_PRIVATE = 0x4000, 0x40000
MNT_DETACH = 2
PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None, use_errno=True)


def wait_for(condition, what: str = "the condition", timeout_s: float = 30):
    """Returns the first true result of condition(), or fails the test."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what} after {timeout_s} s"
        time.sleep(0.01)
    return result


def isolate() -> None:
    """Makes every later mount end with this process, and every orphan stay its descendant."""
    if (
        libc.unshare(CLONE_NEWNS) != 0
        or libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None) != 0
        or libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) != 0
    ):
        raise OSError(ctypes.get_errno(), "the system tests mount filesystems, so they need root")


def _state_and_parent(pid: int) -> tuple[str, int]:
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
    except OSError, ValueError:
        return "X", 0
    return state.decode(), int(parent)


def alive(pid: int) -> bool:
    return _state_and_parent(pid)[0] not in "ZX"


def _mentions(pid: int, root: Path) -> bool:
    try:
        return str(root) in os.readlink(f"/proc/{pid}/cwd") or any(
            bytes(root) in Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ")
        )
    except OSError:
        return False


def processes_of(root: Path) -> list[int]:
    """Our live descendants that have root in their directory, arguments or environment, and theirs."""
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        children.setdefault(_state_and_parent(pid)[1], []).append(pid)

    def below(parent: int, chosen: bool):
        for pid in children.get(parent, []):
            is_ours = chosen or _mentions(pid, root)
            if is_ours and alive(pid):
                yield pid
            yield from below(pid, is_ours)

    return list(below(os.getpid(), False))


def mounts_under(root: Path) -> list[str]:
    """In the order they were mounted."""
    points = (
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[4]))
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines()
    )
    return [point for point in points if Path(point).is_relative_to(root)]


def sweep(root: Path) -> None:
    """Kills the processes of root and detaches the mounts under it."""

    def none_left() -> bool:
        pids, points = processes_of(root), mounts_under(root)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        # Outermost first: that takes the rest along, without a look-up in a dead FUSE mount.
        for point in [] if pids else sorted(points, key=len):
            libc.umount2(os.fsencode(point), MNT_DETACH)
        return not pids and not points

    wait_for(none_left, f"the processes and mounts of {root} to go")
