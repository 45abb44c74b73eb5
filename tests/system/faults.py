"""Disks, filesystems and processes that fail on request."""

import ctypes
import fcntl
import os
import struct
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Node, wait_for
from harness.host import MNT_DETACH, libc

EXT4_IOC_SHUTDOWN = 0x8004587D
KEEP_JOURNAL, DROP_JOURNAL = 1, 2


def run(*command) -> None:
    subprocess.run(list(map(str, command)), check=True, timeout=60)


class Disk:
    """A small ext4 filesystem in a file, mounted on `path`."""

    def __init__(self, path: Path, size_mb: int = 48):
        self.path, self.size_mb = path, size_mb
        self.image = path.with_suffix(".img")
        path.mkdir()
        self.format()
        self.mount()

    def format(self) -> None:
        self.image.unlink(missing_ok=True)
        run("mkfs.ext4", "-qF", "-m0", "-b4096", "-Elazy_journal_init", self.image, f"{self.size_mb}M")

    def mount(self, options: str = "rw") -> None:
        run("mount", "-o", f"loop,errors=remount-ro,{options}", self.image, self.path)

    def detach(self) -> None:
        assert libc.umount2(bytes(self.path), MNT_DETACH) == 0

    def unmount(self) -> None:
        """Waits until the filesystem is out of use."""
        wait_for(lambda: libc.umount2(bytes(self.path), 0) == 0, f"{self.path} to be free")

    def fail(self, journal: int = DROP_JOURNAL) -> None:
        """As in a power cut: what was not synced is lost, and all further I/O fails."""
        fd = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(fd, EXT4_IOC_SHUTDOWN, struct.pack("I", journal))
        finally:
            os.close(fd)

    @contextmanager
    def hung(self):
        """Whoever writes waits in the kernel, and cannot be killed."""
        run("fsfreeze", "--freeze", self.path)
        try:
            yield
        finally:
            run("fsfreeze", "--unfreeze", self.path)

    def fill(self, filler: Path) -> None:
        with open(filler, "wb", buffering=0) as file:
            for size in (1 << 20, 4096):
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)


@contextmanager
def hung_filesystem(path: Path):
    """A FUSE mount that nobody serves, like NFS without its server."""
    path.mkdir(exist_ok=True)
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
        assert libc.mount(b"hung", bytes(path), b"fuse", ctypes.c_ulong(0), options) == 0
        try:
            yield
        finally:
            libc.umount2(bytes(path), MNT_DETACH)


@contextmanager
def replaced_file(path: str, text: str):
    """Shows other text at the path, in the tests' own mount namespace."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        os.chmod(file.name, 0o644)
        run("mount", "--bind", file.name, path)
        try:
            yield
        finally:
            run("umount", "--lazy", path)


def another_boot():
    return replaced_file("/proc/sys/kernel/random/boot_id", Path("/proc/sys/kernel/random/uuid").read_text())


def refusal(node: Node, *wrapper) -> str:
    """Runs a locfs that must not start, and returns what it said."""
    command = [*wrapper, "locfs", "--conf", node.conf]
    result = subprocess.run(command, env=node.env, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 1, result.stderr
    return result.stderr


class Held:
    """A container that has run `before`, and runs `after` when finish() is called."""

    def __init__(self, node: Node, before: str, after: str, *run_options, **options):
        self.go = Path(tempfile.mkdtemp(dir=node.files), "go")
        self.go.parent.chmod(0o755)
        script = f"set -e\n{before}\necho held\nuntil [ -e {self.go} ]; do sleep 0.02; done\n{after}"
        self.process = node.nmctl_in_background("run", *run_options, "--", "bash", "-c", script, **options)
        self.printed = [line.strip() for line in iter(self._read_line, "held\n")]

    def _read_line(self) -> str:
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def finish(self, status: int = 0) -> str:
        """Returns the rest of the output, or for a failure the diagnostics."""
        self.go.touch()
        out, err = self.process.communicate(timeout=60)
        assert self.process.returncode == status, out + err
        return err if status else out
