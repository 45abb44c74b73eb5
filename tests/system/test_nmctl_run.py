"""nmctl run, ps, logs, kill, status, top, upgrade and drain."""

import json
import os
import signal
import subprocess
import termios
from contextlib import ExitStack

import pytest

from harness import Node, Terminal, alive, make_tar, make_zip, mounts_under, wait_for


@pytest.fixture(scope="module")
def shared():
    with Node() as node:
        yield node.start()


@pytest.fixture
def hold():
    """hold(node, script, options...) starts a container, and returns nmctl and its id once it runs."""
    with ExitStack() as stack:

        def start(node, script="exec sleep 600", *options):
            run = node.nmctl_in_background(
                "run", *options, "--", "bash", "-c", f"echo $CONTAINER_ID; {script}"
            )
            stack.enter_context(run)
            stack.callback(run.kill)
            container = run.stdout.readline().strip()
            assert container.startswith("container_"), run.stderr.read()
            return run, container

        yield start


def test_arguments_and_variables_arrive_unchanged(shared):
    words = ["a b", "", "$HOME `id` $(id)", "'\"\\", "--conf", "--", "*", "{{PWD}} <LOG_DIR>", "é\n"]

    assert shared.nmctl("run", "--", "printf", "%s\\0", *words).stdout.split("\0")[:-1] == words
    assert shared.nmctl("run", "echo", "--help", "--", "x").stdout == "--help -- x\n"
    result = shared.sh(
        'printf "%s|" "$A" "$B"',
        "--env=A=old",
        "--env",
        "A=$x 'y'=",
        "--env",
        "B",
        env={**shared.env, "B": "mine"},
    )
    assert result.stdout == "$x 'y'=|mine|"


def test_streams_and_exit_code_are_the_containers(shared):
    result = shared.sh("seq 500000; echo problem >&2; exit 7", check=False)

    assert (result.returncode, result.stderr) == (7, "problem\n")
    assert result.stdout.split() == [str(n) for n in range(1, 500001)]


def test_a_missing_command_is_named(shared):
    result = shared.nmctl("run", "no-such-program", check=False)

    assert result.returncode == 127 and "no-such-program" in result.stderr


def test_plain_paths_are_taken_literally(shared):
    names = ["a b.txt", "100%", "%41", "c#d", "x:y", "é?.txt"]
    for name in names:
        shared.file(f"paths/{name}", name)
    (shared.files / "paths/real/inner").mkdir(parents=True)
    (shared.files / "paths/link").symlink_to("real/inner")
    shared.file("paths/real/up", "beyond the link")
    shared.file("paths/t.tgz", make_tar({"m": b"member"}))
    options = [f"--file={name}" for name in [*names, "c#d#renamed", "link/../up", "real/"]]

    result = shared.nmctl(
        "run",
        *options,
        "--archive",
        "./t.tgz#sub/t",
        "--",
        "cat",
        *names,
        "renamed",
        "up",
        "real/up",
        "sub/t/m",
        cwd=shared.files / "paths",
    )

    assert result.stdout == "".join(names) + "c#d" + "beyond the link" * 2 + "member"


def test_an_archive_of_an_unknown_kind_is_copied_with_a_warning(shared):
    result = shared.sh("cat a.tar.xz", "--archive", shared.file("a.tar.xz", "packed"))

    assert result.stdout == "packed" and "not unpacked" in result.stderr


def test_closed_streams_do_no_harm(shared):
    command = ["sh", "-c", '"$@" <&- >&- 2>&-', "-", *shared.command("run", "sh", "-c", "seq 100000; exit 3")]

    assert subprocess.run(command, timeout=60).returncode == 3


def test_the_cache_outlives_a_run_and_follows_the_source(shared, http):
    url = http.add("a b.zip", make_zip({"m": b"one"}))
    path = shared.file("changing", "old")
    assert (
        shared.sh("cat a\\ b.zip/m changing", "--archive", url.replace("%20", " "), "--file", path).stdout
        == "oneold"
    )
    path.write_text("newer")
    os.utime(path, (1, 1))

    assert shared.sh("cat z/m changing", "--archive", f"{url}#z", "--file", path).stdout == "onenewer"
    assert [r["visibility"] for r in shared.json("ls", "--url", url)] == ["PRIVATE"]


def test_ctrl_c_reaches_the_container(shared):
    script = "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.05; done"
    with Terminal(shared.command("run", "bash", "-c", script)) as terminal:
        terminal.expect("ready")
        terminal.type("\x03")

        assert terminal.wait() == 9 and "caught" in terminal.read()


def test_another_ctrl_c_ends_a_container_that_ignores_it(shared):
    with Terminal(
        shared.command("run", "bash", "-c", "trap '' INT TERM; echo $$ ready; sleep 600")
    ) as terminal:
        terminal.expect("ready")
        wait_for(lambda: terminal.type("\x03") or terminal.process.poll() is not None, "nmctl to give up")

        assert terminal.wait() == 130
        wait_for(lambda: not alive(int(terminal.read().split()[0])), "the container to end")


def test_ctrl_c_ends_a_wait_for_a_source(shared, http):
    url = http.add("slow", b"x")
    http.stall("slow")
    with Terminal(shared.command("run", "--file", url, "true")) as terminal:
        wait_for(lambda: http.stalled)
        terminal.type("\x03")

        assert terminal.wait() in (130, -signal.SIGINT)


def test_a_closed_pipe_ends_the_container(shared, hold):
    run, container = hold(shared, "while :; do echo y; sleep 0.01; done")
    run.stdout.close()

    assert run.wait(30) == -signal.SIGPIPE
    wait_for(lambda: shared.json("info", container)["state"] == "DONE")


def test_ps_logs_and_kill(shared, hold):
    run, container = hold(shared, "echo warned >&2; : '\033]0;title\a'; exec sleep 600")
    assert run.stderr.readline() == "warned\n"

    table = shared.nmctl("ps").stdout
    assert container in table and "\033" not in table
    assert {c["id"]: c["state"] for c in shared.json("ps")}[container] == "RUNNING"
    assert container in shared.nmctl("info", container).stdout
    logs = shared.nmctl("logs", container)
    assert (logs.stdout, logs.stderr) == (f"{container}\n", "warned\n")
    assert "launch_container.sh" in shared.nmctl("logs", "--list", container).stdout

    shared.nmctl("kill", container)

    assert run.wait(30) != 0
    assert container not in shared.nmctl("ps").stdout and container in shared.nmctl("ps", "-a").stdout
    assert shared.nmctl("logs", container, "stderr").stdout == "warned\n"
    assert "absent" in shared.nmctl("logs", container, "absent", check=False).stderr


def test_logs_follow_until_the_end(shared, hold):
    script = "trap 'echo last; exit' USR1; echo trapping; while :; do sleep 0.05; done"
    run, container = hold(shared, script)
    assert run.stdout.readline() == "trapping\n"
    with shared.nmctl_in_background("logs", "-f", container) as logs:
        assert logs.stdout.readline() == f"{container}\n"
        shared.nmctl("kill", "--signal", "usr1", container)

        assert logs.stdout.read() == "trapping\nlast\n" and logs.wait() == 0


def test_logs_do_not_follow_a_containers_links(shared):
    secret = shared.file("secret", "not a log")
    script = f"echo $CONTAINER_ID; cd $LOG_DIRS; ln -s {secret} 1stdout; ln {secret} 2stdout; mkfifo 3stdout"
    container = shared.sh(script).stdout.strip()

    assert shared.nmctl("logs", container).stdout == f"{container}\n"


@pytest.mark.parametrize("command", ["logs", "kill", "info"])
def test_an_unknown_container_is_named(shared, command):
    result = shared.nmctl(command, "container_1_0001_01_000009", check=False)

    assert result.returncode == 1 and "container_1_0001_01_000009" in result.stderr


def test_status_and_top(shared, hold):
    _, container = hold(shared)
    status = shared.json("status")
    assert status["nmd"]["pid"] == shared.pid("nmd") and status["locfs"]["nmd_attached"]
    assert str(shared.local_dir) in shared.nmctl("status").stdout
    assert container in shared.nmctl("top").stdout

    for key in ("q", "\x03"):
        with Terminal(shared.command("top", "--interval", "50ms")) as terminal:
            terminal.expect(container)
            terminal.type(key)

            assert terminal.wait() == 0 and terminal.read().endswith("\033[?1049l")
            assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO


def test_run_outlasts_a_restart_of_nmd(make_node, hold):
    node = make_node({"yarn.nodemanager.recovery.enabled": "true"}).start()
    traps = "trap 'echo after' USR1; trap 'echo caught; exit 5' INT"
    run, container = hold(node, f"{traps}; exec 2>&-; echo before; while :; do sleep 0.02; done")
    assert run.stdout.readline() == "before\n"

    node.restart("nmd", sig=signal.SIGKILL)
    node.nmctl("kill", "--signal", "USR1", container)
    assert run.stdout.readline() == "after\n"
    run.send_signal(signal.SIGINT)

    assert (run.stdout.read(), run.wait()) == ("caught\n", 5)


def test_upgrade_keeps_containers_running(node, hold):
    go = node.files / "go"
    run, _ = hold(node, f"until [ -e {go} ]; do sleep 0.02; done; cat f", "--file", node.file("f", "kept"))
    before = node.json("status")["locfs"]["worker_pid"]

    node.nmctl("upgrade")
    go.touch()

    assert node.json("status")["locfs"]["worker_pid"] != before
    assert run.stdout.read() == "kept"


def test_drain_waits_for_containers_and_removes_every_mount(node, hold):
    go = node.files / "go"
    archive = node.file("a.zip", make_zip({"m": b"finished"}))
    run, _ = hold(node, f"until [ -e {go} ]; do sleep 0.02; done; cat a.zip/m", "--archive", archive)
    with node.nmctl_in_background("drain") as drain:
        wait_for(lambda: node.json("status")["nmd"]["state"] == "DRAINING")
        assert node.nmctl("run", "true", check=False).returncode == 1
        go.touch()

        assert drain.wait(60) == 0, drain.stderr.read()
    assert (run.stdout.read(), run.wait()) == ("finished", 0)
    assert mounts_under(node.root) == []
    assert [daemon.wait(30) for daemon in node.daemons.values()] == [0, 0]


def test_drain_kills_after_its_timeout(node, hold):
    run, _ = hold(node)

    node.nmctl("drain", "--timeout", "0")

    assert run.wait(30) != 0 and mounts_under(node.root) == []


def test_drain_clears_what_a_killed_locfs_left(locfs):
    locfs.stop(sig=signal.SIGKILL)
    assert mounts_under(locfs.root)

    locfs.nmctl("drain")

    assert mounts_under(locfs.root) == []


def test_daemons_that_are_down_are_named(make_node):
    node = make_node()

    assert "locfs is not running" in node.nmctl("ls", check=False).stderr
    assert "nmd is not running" in node.nmctl("ps", check=False).stderr
    status = node.nmctl("status", "--json", check=False)
    assert (status.returncode, json.loads(status.stdout)) == (1, {"locfs": None, "nmd": None})


def test_the_configuration_may_be_named_three_ways(shared):
    conf = str(shared.conf)
    for command, env in [
        (["--conf", conf, "status"], "/absent"),
        (["status", f"--conf={conf}"], "/absent"),
        (["status"], conf),
    ]:
        output = subprocess.check_output(
            ["nmctl", *command], env={**os.environ, "HADOOP_CONF_DIR": env}, text=True
        )

        assert str(shared.local_dir) in output
