"""Containers on a real node, from request to clean-up."""

import os
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faults import hung_filesystem
from harness import Node, alive, mounts_under, processes_of, wait_for

NM = "yarn.nodemanager."


@pytest.fixture(scope="module")
def shared():
    with Node({NM + "sleep-delay-before-sigkill.ms": 50}, disks=2) as node:
        yield node.start()


def hold(node, before: str, after: str = "", *options):
    """Starts a container, and returns once `before` has run: (nmctl, id, a path that lets it go on)."""
    go = node.files / f"go-{os.urandom(4).hex()}"
    script = f"{before}\necho $CONTAINER_ID\nuntil [ -e {go} ]; do sleep 0.01; done\n{after}"
    run = node.nmctl_in_background("run", *options, "--", "bash", "-c", script)
    return run, run.stdout.readline().strip(), go


def describe(node, container: str) -> dict:
    return next(each for each in node.json("ps", "--all") if each["id"] == container)


def ended(node, container: str) -> dict:
    wait_for(lambda: describe(node, container)["state"] == "DONE", f"{container} to end")
    return describe(node, container)


def await_idle(node) -> None:
    wait_for(lambda: node.json("status")["nmd"]["applications"] == 0, "applications to finish")


def children_of(pid: int) -> list[int]:
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, check=False)
    return [int(child) for child in listing.stdout.split()]


class TestLaunch:
    def test_arguments_and_values_are_not_shell(self, shared):
        words = ["a  b", "", "$HOME", "`id`", 'it\'s "x"', "<LOG_DIR>{{V}}", "*", "two\nlines"]
        script = 'printf "[%s]" "$V" "$@"'
        result = shared.nmctl("run", "--env", "V=$(id) \\", "--", "sh", "-c", script, "sh", *words)
        assert result.stdout == "".join(f"[{word}]" for word in ["$(id) \\", *words])

    def test_container_gets_stocks_variables_and_files_and_nothing_of_the_daemons(self, shared):
        lines = shared.sh("env; stat -c 'MODE_%n=%a' . tmp container_tokens launch_container.sh").stdout
        env = dict(line.split("=", 1) for line in lines.splitlines())
        application = "application_" + "_".join(env["CONTAINER_ID"].split("_")[1:3])
        application_dirs = [f"{each}/usercache/root/appcache/{application}" for each in shared.local_dirs]
        assert env["LOCAL_DIRS"].split(",") == application_dirs
        assert env["PWD"] in [f"{each}/{env['CONTAINER_ID']}" for each in application_dirs]
        assert env["LOG_DIRS"] == f"{shared.log_dir}/{application}/{env['CONTAINER_ID']}"
        assert env["HADOOP_TOKEN_FILE_LOCATION"] == env["PWD"] + "/container_tokens"
        assert (env["USER"], env["HOME"]) == ("root", "/home/")
        assert [env[f"MODE_{name}"] for name in (".", "tmp", "container_tokens", "launch_container.sh")] == [
            "710",
            "710",
            "600",
            "700",
        ]
        assert "PYTEST_CURRENT_TEST" not in env and "PYTEST_VERSION" not in env

    def test_container_leads_a_session_with_default_signals_and_no_spare_descriptor(self, shared):
        assert shared.nmctl("run", "--", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
        status = shared.nmctl("run", "--", "cat", "/proc/self/status").stdout
        fields = dict(line.replace("\t", "").split(":", 1) for line in status.splitlines())
        assert int(fields["SigBlk"], 16) == int(fields["SigIgn"], 16) == 0
        assert fields["NSsid"] == fields["Pid"]

    def test_links_can_be_nested_repeated_and_wild(self, shared):
        one = shared.file("one $x.txt", "1")
        jars = shared.file("jars/a.jar", "A").parent
        options = [f"--file={one}#first", f"--file={one}#a/b/second", f"--file={jars}#libjars/*"]
        script = "cat first a/b/second a.jar; [ first -ef a/b/second -a ! -e libjars ] && cat $LOG_DIRS/dir*"
        output = shared.sh(script, *options).stdout
        assert output.startswith("11A") and "a/b/second -> " in output

    def test_failed_resource_stops_the_launch_and_leaves_nothing(self, shared):
        missing, marker = shared.files / "missing", shared.files / "ran"
        result = shared.sh(f"touch {marker}", "--file", missing, check=False)
        assert "-1000" in result.stderr and str(missing) in result.stderr and not marker.exists()
        await_idle(shared)
        assert not [path for each in shared.local_dirs for path in each.glob("usercache/*/appcache/*")]

    def test_dead_launcher_is_replaced(self, shared):
        (launcher,) = children_of(shared.pid("nmd"))
        os.kill(launcher, signal.SIGKILL)
        wait_for(lambda: not alive(launcher))
        assert shared.sh("echo again").stdout == "again\n"


class TestOutput:
    def test_all_of_it_reaches_nmctl_and_the_logs(self, shared):
        script = "echo $LOG_DIRS >&2; seq 1000000; echo last >/dev/stderr; exit 3"
        result = shared.sh(script, check=False)
        log_dir = Path(result.stderr.splitlines()[0])
        assert result.returncode == 3 and result.stderr == f"{log_dir}\nlast\n"
        assert result.stdout == "".join(f"{n}\n" for n in range(1, 1000001))
        assert (log_dir / "stdout").read_text() == result.stdout
        assert (log_dir / "stderr").read_text() == result.stderr

    def test_slow_reader_pauses_the_container_and_its_leaving_ends_it(self, shared):
        run, container, go = hold(shared, "", "exec yes")
        running = describe(shared, container)
        log = Path(running["log_dir"], "stdout")
        go.touch()
        wait_for(lambda: log.stat().st_size >= 1 << 20)
        shared.sh("true")
        assert log.stat().st_size < 4 << 20
        run.kill()
        run.communicate()
        assert ended(shared, container)["exit_status"] == 143 and not alive(running["pid"])


class TestEnding:
    def test_signal_to_nmctl_reaches_the_container(self, shared):
        run, _, _ = hold(shared, "trap 'echo caught; exit 9' INT")
        run.send_signal(signal.SIGINT)
        assert (run.communicate()[0], run.returncode) == ("caught\n", 9)

    @pytest.mark.parametrize("how", ["kill", "exit"])
    def test_no_descendant_outlives_the_container(self, shared, how):
        pid_file = shared.files / f"pid-{how}"
        stubborn = f"setsid -f sh -c 'trap \"\" TERM; echo $$ >{pid_file}; exec sleep 600'"
        run, container, go = hold(shared, f"{stubborn}; until [ -s {pid_file} ]; do sleep 0.01; done")
        if how == "kill":
            shared.nmctl("kill", container)
        else:
            go.touch()
        run.communicate()
        assert run.returncode == {"kill": 143, "exit": 0}[how]
        assert not alive(int(pid_file.read_text()))

    def test_container_waiting_for_a_source_can_be_interrupted(self, shared, http):
        url = http.add("slow", os.urandom(1 << 20))
        http.stall("slow", 1000)
        run = shared.nmctl_in_background("run", "--policy=eager", "--file", url, "--", "echo", "ran")
        wait_for(lambda: [each for each in shared.json("ps") if each["state"] == "LOCALIZING"])
        run.send_signal(signal.SIGINT)
        assert (run.communicate()[0], run.returncode) == ("", 130)


class TestControlSocket:
    @pytest.mark.parametrize(
        "frame",
        [struct.pack(">I", 1 << 30), struct.pack(">I", 3) + b"\xff\xff\xff"],
        ids=["huge", "malformed"],
    )
    def test_bad_frame_costs_only_its_connection(self, shared, frame):
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(30)
            peer.connect(str(shared.socket("nmd")))
            peer.sendall(frame)
            assert peer.recv(1) == b""
        assert shared.sh("echo fine").stdout == "fine\n"

    def test_bad_variable_name_is_refused(self, shared):
        result = shared.sh("true", "--env", "a;b=1", check=False)
        assert result.returncode != 0 and "a;b" in result.stderr


class TestRestart:
    @pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
    def test_containers_are_adopted_with_their_files_and_true_codes(self, make_node, sig):
        node = make_node({NM + "recovery.enabled": "true", NM + "recovery.supervised": "true"}).start()
        source = node.file("f", "42")
        _, continued, go_on = hold(node, "", "exit $(cat f)", "--file", source)
        _, meanwhile, go_now = hold(node, "", "echo unheard; exit 43")
        _, stopped, _ = hold(node, "")
        pid = describe(node, meanwhile)["pid"]
        source.unlink()

        node.stop("nmd", sig=sig)
        go_now.touch()
        wait_for(lambda: not alive(pid))
        node.start("nmd")
        wait_for(lambda: node.json("status")["nmd"]["state"] == "RUNNING")
        assert node.json("ls")[0]["holders"] == [continued]
        go_on.touch()
        node.nmctl("kill", stopped)

        assert [ended(node, each)["exit_status"] for each in (continued, meanwhile, stopped)] == [42, 43, 143]
        assert node.nmctl("logs", meanwhile).stdout.endswith("unheard\n")

    @pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
    def test_without_recovery_nothing_is_left(self, node, sig):
        _, container, _ = hold(node, "trap '' TERM")
        running = describe(node, container)
        node.stop("nmd", sig=sig)
        wait_for(lambda: not alive(running["pid"]))
        node.start("nmd")
        wait_for(lambda: not Path(running["work_dir"]).exists())
        wait_for(lambda: not list((node.state_dir / "nmd/run").iterdir()))

    @pytest.mark.slow
    def test_hung_log_dir_does_not_keep_nmd_from_stopping(self, make_node):
        node = make_node({NM + "disk-health-checker.interval-ms": 20}).start()
        threads = Path(f"/proc/{node.pid('nmd')}/task")
        with hung_filesystem(node.log_dir):
            wait_for(lambda: any("fuse" in path.read_text() for path in threads.glob("*/wchan")), "a check")
            node.daemons["nmd"].terminate()
            assert node.daemons["nmd"].wait(20) == 0

    def test_run_waits_for_locfs(self, make_node):
        node = make_node().start("nmd")
        run = node.nmctl_in_background("run", "--", "echo", "ran")
        wait_for(lambda: "waiting for locfs" in node.log("nmd"))
        node.start("locfs")
        assert run.communicate() == ("ran\n", "")


class TestDrain:
    def test_drain_refuses_new_work_and_waits_for_the_old(self, node):
        run, _, go = hold(node, "", "echo finished")
        drain = node.nmctl_in_background("drain")
        wait_for(lambda: node.json("status")["nmd"]["state"] == "DRAINING")
        assert "draining" in node.sh("true", check=False).stderr
        go.touch()
        assert run.communicate()[0] == "finished\n"
        drain.communicate()
        assert (drain.returncode, node.daemons["nmd"].wait(30)) == (0, 0)

    def test_timeout_kills_what_is_left(self, node):
        run, _, _ = hold(node, "")
        node.nmctl("drain", "--timeout", "0")
        assert "-107" in run.communicate()[1]


def footprint(node) -> dict:
    await_idle(node)
    pid = node.pid("nmd")
    wait_for(lambda: not list((node.state_dir / "nmd/run").iterdir()), "the run directory to empty")
    wait_for(lambda: not children_of(children_of(pid)[0]), "parents to end")
    return {
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "mounts": len(mounts_under(node.root)),
        "processes": len(processes_of(node.root)),
        "dirs": list(node.local_dir.glob("usercache/*/appcache/*")),
    }


def anonymous_kb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


@pytest.mark.parametrize("count", [40, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_containers_leave_nothing_behind(make_node, count):
    node = make_node({NM + "recovery.enabled": "true", NM + "log.retain-seconds": 0})
    # AddressSanitizer would keep freed memory.
    node.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    node.start()
    source = node.file("f", "1")

    def run_many(how_many: int) -> None:
        with ThreadPoolExecutor(4) as pool:
            runs = pool.map(lambda _: node.nmctl("run", "--file", source, "--", "cat", "f"), range(how_many))
            assert {each.stdout for each in runs} == {"1"}

    run_many(count // 5)  # the slow form also fills the history of ended containers
    before, memory_kb = footprint(node), anonymous_kb(node.pid("nmd"))
    run_many(count - count // 5)
    wait_for(lambda: all(before[key] >= value for key, value in footprint(node).items()), "the old footprint")
    assert sum(path.stat().st_size for path in (node.state_dir / "nmd").glob("store-*")) < 1 << 20
    if count > 1000:
        assert anonymous_kb(node.pid("nmd")) < memory_kb + 1024
