"""A real node, from the programs on PATH, in a temporary directory."""

import json
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.sax.saxutils import escape

from .host import sweep, wait_for

TIMEOUT_S = 60
BUG_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: |assertion .*failed|should not be reached")

# The parent-death signal follows the thread that forked, so one lasting thread starts every daemon.
_spawner = ThreadPoolExecutor(1)


def check_output_is_clean(text: str, whose: str) -> None:
    """Fails the test on a sanitizer's report or a failed assertion."""
    found = BUG_REPORT.search(text)
    assert not found, f"{whose} reported a bug:\n{text[max(0, found.start() - 500) : found.start() + 6000]}"


def write_site(path: Path, settings: dict) -> None:
    """Keys whose value is None are left out."""
    rows = "".join(
        f"<property><name>{escape(key)}</name><value>{escape(str(value))}</value></property>\n"
        for key, value in settings.items()
        if value is not None
    )
    path.write_text(f"<configuration>\n{rows}</configuration>\n")


class Node:
    """Every user can reach `root` and `files`. Containers run as the caller, unless nmd.user is set."""

    def __init__(self, settings: dict | None = None, disks: int = 1):
        self.root = Path(tempfile.mkdtemp(prefix="nmd-test-"))
        self.conf, self.files = self.root / "conf", self.root / "files"
        self.local_dirs = [self.root / f"local{n}" for n in range(disks)]
        self.local_dir, self.log_dir, self.state_dir = (
            self.local_dirs[0],
            self.root / "logs",
            self.root / "state",
        )
        self.root.chmod(0o755)
        self.conf.mkdir()
        self.files.mkdir()
        self.env = dict(os.environ)  # of the daemons and nmctl
        self.daemons: dict[str, subprocess.Popen] = {}
        self.settings = {
            "hadoop.tmp.dir": self.root / "tmp",
            "yarn.nodemanager.local-dirs": ",".join(map(str, self.local_dirs)),
            "yarn.nodemanager.log-dirs": self.log_dir,
            "yarn.nodemanager.recovery.dir": self.state_dir,
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            "nmd.user": pwd.getpwuid(os.getuid()).pw_name,
        }
        self.configure(settings or {})

    def configure(self, settings: dict) -> None:
        """Changes yarn-site.xml, for the next start."""
        self.settings.update(settings)
        write_site(self.conf / "yarn-site.xml", self.settings)

    def file(self, name: str, data: bytes | str) -> Path:
        """Writes a source that everyone can read."""
        path = self.files / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def socket(self, program: str) -> Path:
        return self.state_dir / program / "socket"

    def pid(self, program: str) -> int:
        return self.daemons[program].pid

    def log(self, program: str) -> str:
        return (self.root / f"{program}.log").read_text(errors="replace")

    def spawn(self, program: str) -> subprocess.Popen:
        """Starts a daemon without waiting for it."""
        assert shutil.which(program, path=self.env["PATH"]), f"{program} is not on PATH"
        command = ["setpriv", "--pdeathsig", "KILL", program, "--conf", self.conf]
        with open(self.root / f"{program}.log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.daemons[program] = _spawner.submit(
                subprocess.Popen, command, env=self.env, **streams
            ).result()
        return self.daemons[program]

    def start(self, *programs: str) -> Node:
        """Starts the daemons named, or both, and waits until each one's socket listens."""
        for program in programs or ("locfs", "nmd"):
            self.spawn(program)
            wait_for(lambda program=program: self._listens(program), f"{program} to start")
        return self

    def _listens(self, program: str) -> bool:
        assert self.daemons[program].poll() is None, f"{program} ended:\n{self.log(program)}"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket(program))) == 0

    def stop(self, *programs: str, sig: int = signal.SIGTERM) -> None:
        """Signals the daemons named, or both, and waits for each to end."""
        for program in programs or ("nmd", "locfs"):
            if daemon := self.daemons.get(program):
                # In this order: a late SIGCONT would undo the stop that LeakSanitizer's exit relies on.
                daemon.send_signal(signal.SIGCONT)
                daemon.send_signal(sig)
                daemon.wait(TIMEOUT_S)
                del self.daemons[program]

    def restart(self, *programs: str, sig: int = signal.SIGTERM) -> None:
        programs = [name for name in ("locfs", "nmd") if name in (programs or self.daemons)]
        self.stop(*reversed(programs), sig=sig)
        self.start(*programs)

    def command(self, *arguments) -> list[str]:
        return ["nmctl", "--conf", str(self.conf), *map(str, arguments)]

    def nmctl(self, *arguments, check: bool = True, **options) -> subprocess.CompletedProcess:
        """Runs nmctl to its end. The options go to subprocess.run: user=, cwd=, timeout=, text=False..."""
        options = {
            "env": self.env,
            "timeout": TIMEOUT_S,
            "text": True,
            "stdin": subprocess.DEVNULL,
            **options,
        }
        result = subprocess.run(self.command(*arguments), capture_output=True, check=False, **options)
        check_output_is_clean(os.fsdecode(result.stderr), "nmctl")
        assert not check or result.returncode == 0, (
            f"{result.args} gave {result.returncode}:\n{result.stderr}"
        )
        return result

    def nmctl_in_background(self, *arguments, **options) -> subprocess.Popen:
        """With text pipes for stdout and stderr. close() ends it if it still runs."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            self.command(*arguments), **{"env": self.env, "text": True, **streams, **options}
        )

    def json(self, subcommand: str, *arguments, **options):
        return json.loads(self.nmctl(subcommand, "--json", *arguments, **options).stdout)

    def sh(self, script: str, *run_options, **options) -> subprocess.CompletedProcess:
        """Runs a bash script in a container: node.sh("cat a", "--file", url)."""
        return self.nmctl("run", *run_options, "--", "bash", "-c", script, **options)

    def close(self) -> None:
        """Ends every process and mount, prints the logs for a failed test, and looks for bugs in them."""
        try:
            self.stop()
        finally:
            for daemon in self.daemons.values():
                daemon.kill()
            sweep(self.root)
            logs = {path.stem: self.log(path.stem) for path in self.root.glob("*.log")}
            for program, text in logs.items():
                print(f"--- {program}\n{text[-8000:]}")
            subprocess.run(["rm", "-rf", "--one-file-system", self.root], check=True)
        for program, text in logs.items():
            check_output_is_clean(text, program)

    def __enter__(self) -> Node:
        return self

    def __exit__(self, *_) -> None:
        self.close()
