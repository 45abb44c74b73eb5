"""nmctl without a configuration, as root and as another user."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import check_output_is_clean, make_tar, mounts_under, processes_of, wait_for

NO_ACCOUNT_UID = 54321


class Caller:
    """Runs nmctl in a mount namespace with a /dev of its own, so that /dev/fuse can have any mode."""

    def __init__(self, node, uid: int, fuse_mode: str | None = "666"):
        self.node, self.uid, self.fuse_mode = node, uid, fuse_mode
        self.home = node.root / "home"
        self.home.mkdir(0o700)
        os.chown(self.home, uid, uid)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "G_SLICE": "always-malloc"}
        self.log = self.home / ".cache/nmd/node.log"
        (node.root / "bin").mkdir()
        for program in ("nmctl", "locfs", "nmd"):
            shutil.copy(shutil.which(program), node.root / "bin")

    def start(self, *arguments, **env) -> subprocess.Popen:
        script = "mount -t tmpfs -o mode=755 dev /dev && mknod -m 666 /dev/null c 1 3"
        if self.fuse_mode:
            script += f" && mknod -m {self.fuse_mode} /dev/fuse c 10 229"
        script += f' && exec setpriv --reuid {self.uid} --regid {self.uid} --clear-groups "$@"'
        command = ["unshare", "-m", "sh", "-c", script, "-", self.node.root / "bin/nmctl", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env={**self.env, **env}, text=True, **pipes)

    def finish(self, process: subprocess.Popen, status: int = 0) -> str:
        out, err = process.communicate(timeout=60)
        check_output_is_clean(err, "nmctl")
        assert process.returncode == status, err + (self.log.read_text() if self.log.exists() else "")
        return err if status else out

    def nmctl(self, *arguments, status: int = 0, **env) -> str:
        return self.finish(self.start(*arguments, **env), status)

    def wait_until_gone(self) -> None:
        wait_for(lambda: not processes_of(self.node.root), "the private node to end")
        check_output_is_clean(self.log.read_text(), "the private node")
        assert mounts_under(self.node.root) == []


@pytest.mark.parametrize("uid", [0, NO_ACCOUNT_UID], ids=["root", "user"])
def test_it_runs_as_the_caller_and_its_cache_outlives_it(make_node, uid):
    caller = Caller(make_node(), uid)
    archive = caller.node.file("a.tgz", make_tar({"dir/m": b"member\n"}))
    script = "id -u; cat a/dir/m; echo new > a/dir/written; cat a/dir/written; grep CapAmb /proc/self/status"

    output = caller.nmctl("run", "--archive", f"{archive}#a", "sh", "-ec", script)

    assert output.split() == [str(uid), "member", "new", "CapAmb:", "0" * 16]
    caller.wait_until_gone()
    assert caller.nmctl("run", "--archive", f"{archive}#a", "cat", "a/dir/m") == "member\n"
    status = json.loads(caller.nmctl("status", "--json"))["locfs"]
    assert (status["resources"], status["fetched_bytes"]) == (1, 0)


def test_concurrent_commands_share_one_node(make_node):
    caller = Caller(make_node(), NO_ACCOUNT_UID)
    script = f"echo $TZ; cd {caller.home}; touch $TZ; until [ $(ls | wc -l) = 4 ]; do sleep 0.02; done"

    runs = [caller.start("run", "sh", "-c", script, TZ=f"UTC{n}") for n in range(4)]

    assert [caller.finish(run) for run in runs] == [f"UTC{n}\n" for n in range(4)]


def test_a_killed_command_leaves_nothing(make_node):
    caller = Caller(make_node(), 0)
    with caller.start("run", "sh", "-c", "echo up; exec sleep 600") as run:
        assert run.stdout.readline() == "up\n"
        run.kill()

    caller.wait_until_gone()


def test_the_next_command_replaces_a_node_that_died(make_node):
    caller = Caller(make_node(), 0)
    run = caller.start("run", "sh", "-c", "echo up; exec sleep 600")
    assert run.stdout.readline() == "up\n"

    os.kill(json.loads(caller.nmctl("status", "--json"))["nmd"]["pid"], signal.SIGKILL)

    assert "nmd" in caller.finish(run, 1)
    assert caller.nmctl("run", "echo", "again") == "again\n"
    caller.nmctl("drain")
    caller.wait_until_gone()


@pytest.mark.parametrize(("mode", "remedy"), [(None, "modprobe fuse"), ("600", "root")])
def test_without_fuse_the_message_says_what_to_do(make_node, mode, remedy):
    caller = Caller(make_node(), NO_ACCOUNT_UID, mode)

    message = caller.nmctl("run", "true", status=1)

    assert "/dev/fuse" in message and remedy in message
    caller.wait_until_gone()


def test_the_users_own_settings_apply(make_node):
    caller = Caller(make_node(), 0)
    conf = Path(caller.home, "elsewhere/nmd/conf")
    conf.mkdir(parents=True)
    (conf / "yarn-site.xml").write_text(
        '<configuration><property name="yarn.nodemanager.resource.cpu-vcores" value="3"/></configuration>'
    )

    status = caller.nmctl("status", "--json", XDG_CACHE_HOME=str(caller.home / "elsewhere"))

    assert json.loads(status)["nmd"]["vcores"] == 3
