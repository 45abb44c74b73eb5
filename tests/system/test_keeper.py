"""locfs's first process: starting, stopping, replacing workers, upgrading, and its own death."""

import hashlib
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from chaos import child_named
from faults import Held, refusal
from harness import alive, make_tar, mounts_under, processes_of, wait_for, write_site
from harness.host import sweep

DATA = random.Random(1).randbytes(3 << 20)
DIGEST = hashlib.md5(DATA).hexdigest()


def worker_of(node) -> int:
    return node.json("status")["locfs"]["worker_pid"]


def await_new_worker(node, old: int) -> None:
    wait_for(lambda: not alive(old) and node.nmctl("ls", check=False).returncode == 0, "a new worker")


def hold_reader(node) -> Held:
    """Has a file open, has written into an archive, and reads both when it goes on."""
    archive = node.file("a.tgz", make_tar({"member": DATA}))
    return Held(
        node,
        "exec 3<f; echo kept >a/new",
        "md5sum <&3; md5sum <a/member; cat a/new",
        *("--visibility", "PRIVATE", "--file", node.file("f", DATA), "--archive", f"{archive}#a"),
    )


READER_OUTPUT = f"{DIGEST}  -\n{DIGEST}  -\nkept\n"


class TestStartAndStop:
    def test_sigterm_leaves_no_mount_or_process(self, make_node):
        node = make_node(disks=2).start()
        node.sh("true", "--visibility", "PRIVATE", "--archive", node.file("a.tgz", make_tar({"m": b"1"})))
        assert {str(path) for path in node.local_dirs} < set(mounts_under(node.root))
        node.stop("nmd")
        keeper = node.daemons["locfs"]

        node.stop("locfs")

        assert keeper.returncode == 0
        assert mounts_under(node.root) == []
        wait_for(lambda: processes_of(node.root) == [], "every process to end")

    def test_every_mount_is_private_nosuid_and_nodev_even_on_a_shared_disk(self, make_node):
        node = make_node()
        node.local_dir.mkdir()
        subprocess.run(["mount", "--bind", "--make-shared", node.local_dir, node.local_dir], check=True)
        held = hold_reader(node.start())

        lines = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
        ours = [fields for fields in lines if Path(fields[4]).is_relative_to(node.local_dir)][1:]

        # The local dir, the user, two filecaches and the archive.
        assert len(ours) == 5
        for fields in ours:
            assert {"nosuid", "nodev"} <= set(fields[5].split(",")) and fields[6] == "-", fields
        held.finish()

    def test_second_locfs_is_refused_on_the_same_state_or_local_dir(self, locfs, make_node):
        other = make_node({"yarn.nodemanager.local-dirs": locfs.local_dir})

        assert "already running" in refusal(locfs)
        assert "another locfs is serving it" in refusal(other)
        assert os.listdir(locfs.local_dir / "filecache") == []

    def test_missing_device_gets_a_remedy(self, make_node):
        hide_device = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]

        assert "modprobe fuse" in refusal(make_node(), *hide_device)

    def test_missing_privilege_gets_a_remedy(self, make_node):
        assert "run locfs as root" in refusal(make_node(), "setpriv", "--bounding-set", "-sys_admin")

    @pytest.mark.parametrize(
        ("settings", "words"),
        [
            ({"locfs.user": "root"}, "locfs.user: must not be root"),
            ({"locfs.user": "nobody", "nmd.user": "nobody"}, "containers run as nobody"),
            ({"locfs.user": "no-such-account"}, "there is no account"),
            ({"locfs.worker.timeout-ms": "soon"}, "locfs.worker.timeout-ms"),
            ({"yarn.nodemanager.log-dirs": "${yarn.nodemanager.local-dirs}/logs"}, "would hide it"),
            ({"locfs.policy": "sometimes"}, "locfs.policy"),
        ],
    )
    def test_bad_setting_is_named_and_leaves_no_mount(self, make_node, settings, words):
        node = make_node(settings)

        assert words in refusal(node)
        assert mounts_under(node.root) == []


class TestWorkerReplacement:
    @pytest.mark.parametrize("resend", ["true", "false"])
    def test_read_that_waits_for_its_source_outlives_workers(self, make_node, http, resend):
        node = make_node({"locfs.fuse.resend": resend}).start()
        held = Held(node, "", "md5sum <f", "--policy", "on-demand", "--file", http.add("f", DATA))
        http.stall("f", 1 << 20)
        held.go.touch()

        for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGABRT):
            wait_for(lambda: http.stalled, "the read to wait")
            asked, worker = http.count("f"), worker_of(node)
            os.kill(worker, number)
            await_new_worker(node, worker)
            wait_for(lambda asked=asked: http.count("f") > asked, "the new worker to ask again")
        http.resume()

        assert held.finish() == f"{DIGEST}  -\n"

    def test_frozen_worker_is_replaced(self, make_node):
        node = make_node({"locfs.worker.timeout-ms": 1000}).start()
        held = hold_reader(node)
        worker = worker_of(node)

        # A traced process stops without its parent being told.
        trace = f"import ctypes, signal; ctypes.CDLL(None).ptrace(16, {worker}, 0, 0); signal.pause()"
        with subprocess.Popen(["python3", "-c", trace]) as tracer:
            try:
                wait_for(lambda: "has not answered" in node.log("locfs"), "the keeper to notice")
            finally:
                tracer.kill()

        await_new_worker(node, worker)
        assert held.finish() == READER_OUTPUT

    def test_crash_loop_slows_down_and_loses_nothing(self, node):
        held = hold_reader(node)

        while "the next starts in 200 ms" not in node.log("locfs"):
            worker = child_named(node.pid("locfs"), "locfs-worker")
            os.kill(worker, signal.SIGABRT)
            wait_for(lambda worker=worker: not alive(worker), "the worker to end")

        assert held.finish() == READER_OUTPUT


class TestUpgrade:
    @pytest.fixture
    def installed(self, make_node):
        """A node whose locfs is a copy, at node.binary."""
        node = make_node()
        node.binary = Path(shutil.copy(shutil.which("locfs"), node.files))
        node.env["PATH"] = f"{node.files}:{node.env['PATH']}"
        return node.start()

    def install(self, node, content: bytes) -> None:
        new = node.file("new", content)
        new.chmod(0o755)
        new.rename(node.binary)

    def test_all_processes_change_binary_under_a_running_container(self, installed):
        node, held, worker = installed, hold_reader(installed), worker_of(installed)
        self.install(node, node.binary.read_bytes())

        node.nmctl("upgrade")

        await_new_worker(node, worker)
        for pid in (node.pid("locfs"), worker_of(node), child_named(node.pid("locfs"), "locfs-helper")):
            assert os.path.samefile(f"/proc/{pid}/exe", node.binary)
        assert held.finish() == READER_OUTPUT

    @pytest.mark.parametrize("content", [b"\x7fELF cut short", b"#!/bin/sh\n"])
    def test_binary_that_does_not_run_is_refused(self, installed, content):
        node, worker = installed, worker_of(installed)
        self.install(node, content)

        result = node.nmctl("upgrade", check=False)

        assert result.returncode == 1 and f"cannot upgrade to {node.binary}" in result.stderr
        assert worker_of(node) == worker

    def test_version_whose_worker_cannot_start_is_rolled_back(self, installed):
        node, held = installed, hold_reader(installed)
        old = node.binary.stat().st_ino
        bad_conf = shutil.copytree(node.conf, node.root / "bad")
        write_site(bad_conf / "yarn-site.xml", node.settings | {"locfs.policy": "sometimes"})
        self.install(node, f'#!/bin/sh\nexec {shutil.which("locfs")} "$@" --conf {bad_conf}\n'.encode())

        os.kill(node.pid("locfs"), signal.SIGUSR2)

        wait_for(lambda: "the earlier one takes over again" in node.log("locfs"), "the rollback")
        write_site(bad_conf / "yarn-site.xml", node.settings)
        assert held.finish() == READER_OUTPUT
        assert os.stat(f"/proc/{node.pid('locfs')}/exe").st_ino == old


class DescriptorStore:
    """The part of systemd that keeps a service's descriptors, and passes them to its next process."""

    def __init__(self, node):
        self.node, self.fds, self.ready = node, {}, threading.Event()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(node.root / "notify"))
        self.thread = threading.Thread(target=self.listen, daemon=True)
        self.thread.start()

    def listen(self) -> None:
        while (received := socket.recv_fds(self.socket, 4096, 16, socket.MSG_CMSG_CLOEXEC))[0]:
            fields = dict(line.split("=") for line in received[0].decode().splitlines())
            if "FDSTORE" in fields:
                [self.fds[fields["FDNAME"]]] = received[1]
            if "FDSTOREREMOVE" in fields and fields["FDNAME"] in self.fds:
                os.close(self.fds.pop(fields["FDNAME"]))
            if "READY" in fields:
                self.ready.set()

    def start_locfs(self) -> None:
        fds = list(self.fds.values())
        arrange = f"""import fcntl, os
for number, fd in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 500) for fd in {fds}], 3):
    os.dup2(fd, number)
os.environ["LISTEN_PID"] = str(os.getpid())
os.execvp("locfs", ["locfs", "--conf", "{self.node.conf}"])"""
        env = {"NOTIFY_SOCKET": self.socket.getsockname(), "LISTEN_FDNAMES": ":".join(self.fds)}
        self.ready.clear()
        with open(self.node.root / "locfs.log", "ab") as log:
            self.node.daemons["locfs"] = subprocess.Popen(
                ["python3", "-c", arrange], env=self.node.env | env, pass_fds=fds, stderr=log
            )
        assert self.ready.wait(60)

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RD)
        self.thread.join()
        self.socket.close()
        for fd in self.fds.values():
            os.close(fd)


class TestKeeperDeath:
    def test_next_start_clears_the_mounts_and_containers_fail_with_the_cause(self, node):
        held = hold_reader(node)
        worker = worker_of(node)

        node.stop("locfs", sig=signal.SIGKILL)
        wait_for(lambda: not alive(worker), "the worker to follow")
        node.start("locfs")

        _, diagnostics = held.process.communicate(timeout=60)
        assert "-1000" in diagnostics and "mount" in diagnostics
        assert mounts_under(node.root).count(str(node.local_dir)) == 1
        assert hold_reader(node).finish() == READER_OUTPUT

    def test_next_start_deletes_the_directories_of_unknown_applications(self, node):
        node.sh("true")
        node.stop(sig=signal.SIGKILL)
        sweep(node.root)
        [appcache] = node.local_dir.glob(".locfs/scratch/*/appcache")
        (appcache / "application_1_0001").mkdir()

        visible = Path(node.start().sh("echo $LOCAL_DIRS").stdout).parent

        wait_for(lambda: os.listdir(visible) == [], "the directory to go")

    def test_next_start_resumes_from_the_descriptor_store(self, make_node, request):
        node = make_node()
        store = DescriptorStore(node)
        request.addfinalizer(store.close)
        store.start_locfs()
        held = hold_reader(node.start("nmd"))

        node.stop("locfs", sig=signal.SIGKILL)
        held.go.touch()
        store.start_locfs()

        assert held.finish() == READER_OUTPUT
        node.stop()
        wait_for(lambda: store.fds == {}, "the store to be emptied")
        assert mounts_under(node.root) == []

    def test_stored_mount_of_a_dir_that_is_no_longer_configured_is_removed(self, make_node, request):
        node = make_node(disks=2)
        store = DescriptorStore(node)
        request.addfinalizer(store.close)
        store.start_locfs()

        node.stop("locfs", sig=signal.SIGKILL)
        node.configure({"yarn.nodemanager.local-dirs": node.local_dir})
        store.start_locfs()

        assert mounts_under(node.root) == [str(node.local_dir)]
