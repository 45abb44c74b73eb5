"""A crash just before each system call that changes a disk, in localization, eviction and container start.

The daemons run under a seccomp filter that shows the test those calls. The state dir and the local dir are
on two disks, so that syncing one does nothing for the other.
"""

import ctypes
import fcntl
import itertools
import os
import select
import signal
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest

from chaos import Work
from faults import DROP_JOURNAL, KEEP_JOURNAL, Disk, another_boot
from harness import Node, processes_of, wait_for
from harness.host import sweep

STEPS = """fsync fdatasync syncfs sync_file_range msync pwrite64 pwritev fallocate ftruncate rename renameat
renameat2 unlink unlinkat mkdir mkdirat symlink symlinkat mount umount2""".split()  # noqa: SIM905
ALLOW, NOTIFY, NO_NEW_PRIVS, CONTINUE = 0x7FFF0000, 0x7FC00000, 3, 1
RECEIVE, ANSWER = 0xC0502100, 0xC0182101
SETTINGS = {"yarn.nodemanager.recovery.enabled": "true", "locfs.sync-delay-ms": 10}
WORK = Work(seed=1)

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p


def filter_this_thread() -> int:
    context = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    seccomp.seccomp_attr_set(context, NO_NEW_PRIVS, 0)
    for name in STEPS:
        seccomp.seccomp_rule_add(context, NOTIFY, seccomp.seccomp_syscall_resolve_name(name.encode()), 0)
    assert seccomp.seccomp_load(context) == 0
    listener = os.dup(seccomp.seccomp_notify_fd(context))
    seccomp.seccomp_release(context)
    seccomp.seccomp_reset(None, 0)
    return listener


class Stepper:
    """Starts a node's daemons, and from arm() on lets them take only so many steps."""

    def __init__(self, node):
        self.node, self.taken, self.limit = node, 0, None
        self.reached, self.closed = threading.Event(), False
        self.parent = ThreadPoolExecutor(1)
        self.listener = self.parent.submit(filter_this_thread).result()
        self.thread = threading.Thread(target=self.supervise, daemon=True)
        self.thread.start()

    def supervise(self) -> None:
        while not self.closed and not self.reached.is_set():
            # A call is withdrawn if its process gets a signal.
            with suppress(FileNotFoundError):
                if select.select([self.listener], [], [], 0.01)[0]:
                    self.take_step()

    def take_step(self) -> None:
        call = fcntl.ioctl(self.listener, RECEIVE, bytes(80))
        if self.taken == self.limit:
            self.reached.set()
        else:
            self.taken += 1
            fcntl.ioctl(self.listener, ANSWER, call[:8] + struct.pack("qiI", 0, 0, CONTINUE))

    def spawn(self, program: str) -> None:
        with open(self.node.root / f"{program}.log", "ab") as log:
            command = ["setpriv", "--pdeathsig", "KILL", program, "--conf", self.node.conf]
            self.node.daemons[program] = self.parent.submit(subprocess.Popen, command, stderr=log).result()

    def start(self, limit: int) -> None:
        self.node.spawn = self.spawn
        self.node.start()
        del self.node.spawn
        self.node.sh("true")
        self.taken, self.limit = 0, limit

    def close(self) -> None:
        self.closed = True
        self.thread.join()
        os.close(self.listener)
        self.parent.shutdown()


def run_work(node, visibility: str) -> list:
    return [
        *("run", "--visibility", visibility, "--file", f"{node.files}/plain"),
        *("--archive", f"{node.files}/a.tgz#tar", "--archive", f"{node.files}/a.zip#zip"),
        *("--", "bash", "-c", WORK.script),
    ]


def play(node, stepper: Stepper) -> None:
    """Returns early if the daemons run out of steps."""
    for arguments in (
        ["fetch", "--visibility", "PUBLIC", "--file", f"{node.files}/plain"],
        run_work(node, "PRIVATE"),
        ["evict", "--to-size", "0"],
        run_work(node, "APPLICATION"),
    ):
        process = node.nmctl_in_background(*arguments)
        wait_for(lambda process=process: stepper.reached.is_set() or process.poll() is not None, arguments[0])
        process.kill()
        _, err = process.communicate()
        if stepper.reached.is_set():
            return
        assert process.returncode in (0, WORK.status), err


def crash(node, stepper: Stepper, disks: list[Disk], journal: int | None) -> None:
    for disk in disks if journal else []:
        disk.fail(journal)
    for pid in processes_of(node.root):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    node.stop(sig=signal.SIGKILL)
    stepper.close()
    if journal:
        sweep(disks[0].path / "local")
        for disk in disks:
            disk.unmount()
            disk.mount()


def assert_consistent(node, beneath: str) -> None:
    wait_for(lambda: node.json("ps") == [], "the earlier containers to be done with")
    for visibility in ("PUBLIC", "PRIVATE"):
        result = node.nmctl(*run_work(node, visibility), check=False)
        assert (result.returncode, result.stdout) == (WORK.status, WORK.output), result.stderr
    assert node.json("verify")["refusals"] == []

    def left() -> list[str]:
        node.nmctl("evict", "--to-size", "0")
        return [os.path.join(top, name) for top, _, names in os.walk(f"{beneath}/.locfs") for name in names]

    with suppress(AssertionError):
        wait_for(lambda: not left(), timeout_s=10)
    assert left() == []
    assert "damaged" not in node.log("locfs")


def crash_at(node, step: int, journal: int | None) -> bool:
    """Whether there was such a step. Without a journal mode only the processes die."""
    disks = [Disk(node.root / "data"), Disk(node.state_dir)]
    local_dir = disks[0].path / "local"
    local_dir.mkdir()
    node.configure({"yarn.nodemanager.local-dirs": local_dir})
    for name, data in {"plain": WORK.plain, "a.tgz": WORK.tar, "a.zip": WORK.zip}.items():
        node.file(name, data)

    stepper = Stepper(node)
    try:
        stepper.start(step)
        play(node, stepper)
    finally:
        crash(node, stepper, disks, journal)

    # A bind that takes no other mount along shows what lies under locfs's.
    beneath = node.root / "beneath"
    beneath.mkdir()
    subprocess.run(["mount", "--bind", disks[0].path, beneath], check=True)
    with another_boot() if journal else nullcontext():
        assert_consistent(node.start(), f"{beneath}/local")
    return stepper.reached.is_set()


# The steps are dealt out to this many tests, which separate runs of pytest can take at once.
SHARES = 4
MODES = {"power cut": DROP_JOURNAL, "power cut after a commit": KEEP_JOURNAL, "processes only": None}


@pytest.mark.parametrize(("step", "mode"), list(zip([70, 5, 90], MODES, strict=True)))
def test_node_recovers(make_node, step, mode):
    assert crash_at(make_node(SETTINGS), step, MODES[mode])


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("first", range(SHARES))
def test_node_recovers_from_every_step(mode, first):
    for step in itertools.count(first, SHARES):
        with Node(SETTINGS) as node:
            if not crash_at(node, step, MODES[mode]):
                break
    print(f"fewer than {step + 1} steps")
