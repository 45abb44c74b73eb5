"""What users expect of any NodeManager: how containers start, end and outlive the daemon."""

import os
import re
import time

import pytest

from containers import (
    MB,
    OVER_PHYSICAL_MEMORY,
    OVER_VIRTUAL_MEMORY,
    STOPPED,
    assert_refused,
    eventually,
    python,
    stock_fails,
    succeeded,
    survivors,
)


class TestLaunch:
    def arguments(self, job, words: str, env=None) -> list[str]:
        out = job.scratch()
        succeeded(job.run(f">{out} printf '%s\\n' {words}", env=env, raw=True))
        return out.read_text().splitlines()

    @pytest.mark.parametrize(
        "words, expected",
        [
            (r"""'a b' \"c  d\" e\\ f""", ["a b", "c  d", "e f"]),
            (r"""'-Dname=\"x y\"' 'it'\''s'""", ['-Dname="x y"', "it's"]),
            (r"""'$V' '\$V' \$V \"\$V\"""", ["x y", "$V", "x", "y", "x y"]),
            ('"one two" three', ["one"]),  # the space ends the inner shell's script
        ],
        ids=["escapes", "spark-options", "variables", "bare-double-quotes"],
    )
    def test_command_is_parsed_by_two_shells(self, job, words, expected):
        assert self.arguments(job, words, {"V": "x y"}) == expected

    def test_library_path_prefix_with_spaces_and_pwd_reaches_the_program(self, job):
        out = job.scratch()
        succeeded(
            job.run(
                rf"LIBS=\"/opt/my libs:$PWD/native:$LIBS\" printenv LIBS PWD >{out}",
                env={"LIBS": "/old"},
                raw=True,
            )
        )
        libs, pwd = out.read_text().splitlines()
        assert libs == f"/opt/my libs:{pwd}/native:/old"

    def test_placeholders_are_replaced(self, job):
        log_dir, log_dirs, rest = self.arguments(job, "<LOG_DIR> $LOG_DIRS {{V}}<CPS>b", {"V": "a"})
        assert log_dir in log_dirs.split(",") and rest == "a:b"

    @pytest.mark.parametrize("order", ["ABC", "CBA"])
    def test_variable_is_set_after_those_it_names(self, job, order):
        values = {"A": "$B/a", "B": "${C}/b", "C": "/c"}
        assert job.output("echo $A", env={name: values[name] for name in order}) == "/c/b/a\n"

    def test_variables_that_name_each_other_do_not_stop_the_launch(self, job):
        assert job.output("echo ${A: -1} ${B: -1}", env={"A": "${B}a", "B": "${A}b"}) == "a b\n"

    def test_value_is_parsed_once_inside_double_quotes(self, job):
        assert (
            job.output('echo "$V"', env={"V": r"""$(echo a)  'b' \"c\" \$d *"""}) == """a  'b' "c" $d *\n"""
        )

    def test_nodes_variables_override_the_jobs(self, job):
        container = job.start("echo $CONTAINER_ID $USER", env={"CONTAINER_ID": "mine", "USER": "mine"})
        assert succeeded(job.wait(container)) == f"{container} {job.user}\n"

    def test_invalid_variable_name_fails_that_launch_alone_and_is_named(self, job):
        result = job.run("true", env={"my.setting": "1"})
        assert (result.exit, result.output) == (1, None) and "my.setting" in result.diagnostics
        assert job.output("echo next") == "next\n"


class TestEnding:
    @pytest.mark.parametrize("command, code", [("exit 1", 1), ("exit 255", 255), ("no-such-command", 127)])
    def test_exit_code_is_reported(self, job, command, code):
        result = job.run(command, raw=True)
        assert (
            result.exit == code
            and f"Container exited with a non-zero exit code {code}." in result.diagnostics
        )

    def test_diagnostics_hold_the_end_of_stderr(self, job):
        result = job.run("{ echo FIRST-LINE; seq 3000; echo LAST-LINE; } >$LOG_DIRS/stderr; exit 3")
        assert "Exception from container-launch." in result.diagnostics
        assert "LAST-LINE" in result.diagnostics and "FIRST-LINE" not in result.diagnostics

    @pytest.mark.parametrize("name, code", [("KILL", 137), ("TERM", 143)])
    def test_signal_from_elsewhere_is_reported_as_external(self, job, name, code):
        result = job.run(f"kill -{name} $$; sleep 60")
        assert result.exit == code and "Killed by external signal" in result.diagnostics

    @pytest.mark.parametrize("setup", ["", "trap '' TERM"], ids=["obeys-sigterm", "ignores-sigterm"])
    def test_stop_is_reported_as_the_application_masters(self, job, setup):
        container, _ = job.hold(setup, "")
        job.stop(container)
        result = job.wait(container)
        assert result.exit == STOPPED and "Container killed by the ApplicationMaster." in result.diagnostics

    @pytest.mark.parametrize("code", [0, 7])
    def test_own_exit_code_wins_over_a_stop(self, job, code):
        container, _ = job.hold(f"trap 'exit {code}' TERM", "")
        job.stop(container)
        assert job.wait(container).exit == code

    def test_stop_that_races_the_launch_leaves_no_process(self, job, pids):
        job.reserve(12)
        containers = []
        for delay_ms in 0, 0, 5, 10, 20, 30, 40, 50, 75, 100, 150, 300:
            containers.append(job.start(f"echo $$ >>{pids}; sleep 100 & echo $! >>{pids}; wait"))
            time.sleep(delay_ms / 1000)
            job.stop(containers[-1])
        assert 0 not in {job.wait(container).exit for container in containers}
        time.sleep(1)  # for a launch that got past its stop
        assert eventually(lambda: not survivors(pids), 5)

    def test_exit_ends_background_children(self, job, pids):
        job.output(f"sleep 100 & echo $! >>{pids}")
        assert eventually(lambda: not survivors(pids), 5)

    @stock_fails("signals the process group only")
    def test_stop_ends_a_child_in_a_new_session(self, job, pids):
        container, _ = job.hold(
            f"setsid -f sh -c 'echo $$ >>{pids}; exec sleep 100'; until [ -s {pids} ]; do sleep 0.1; done", ""
        )
        job.stop(container)
        job.wait(container)
        assert eventually(lambda: not survivors(pids), 3)

    def test_default_node_lets_a_container_exceed_its_memory(self, job):
        assert (
            job.output(python(f"import time; data = b'x' * {600 * MB}; time.sleep(7); print('alive')"))
            == "alive\n"
        )


class TestCrash:
    @pytest.fixture(scope="class")
    @classmethod
    def after(cls, node, class_job):
        """The results of containers that lived through one SIGKILL of the node."""
        job, folder = class_job, class_job.folder()
        data = b"0123456789" * MB
        resources = {"f": job.put("f", data, folder, visibility="PRIVATE")}
        started = {
            "continued": job.hold("", "exit 42"),
            "ended": job.hold("", "exit 43"),
            "stopped": job.hold("", ""),
            "reader": job.hold("cksum <f; exec 3<f", "cksum <&3", resources),
        }
        job.cluster.remove(folder)
        with node.crashed():
            container, go = started["ended"]
            go.touch()
            assert eventually(job.application.file(container, "ended").exists)
        started["continued"][1].touch()
        started["reader"][1].touch()
        job.stop(started["stopped"][0])
        results = {name: job.wait(container) for name, (container, _) in started.items()}
        return results | {"cached": job.run("wc -c <f; tail -c 3 f", resources)}

    def test_running_container_is_adopted_and_its_exit_code_reported(self, after):
        assert after["continued"].exit == 42

    def test_exit_while_the_node_was_down_is_reported(self, after):
        assert after["ended"].exit == 43

    def test_adopted_container_can_be_stopped(self, after):
        assert "Container killed by the ApplicationMaster." in after["stopped"].diagnostics

    @stock_fails("reports 143, which an application counts as the task's own failure")
    def test_stop_of_an_adopted_container_is_reported_as_a_stop(self, after):
        assert after["stopped"].exit == STOPPED

    def test_open_localized_file_stays_readable(self, after):
        first, second = succeeded(after["reader"]).splitlines()
        assert first == second

    def test_cache_survives(self, after):
        assert succeeded(after["cached"]) == f"{10 * MB}\n789"


class TestLimits:
    settings = {
        "yarn.nodemanager.resource.memory.enforced": "false",
        "yarn.nodemanager.vmem-check-enabled": "true",
        "yarn.nodemanager.container-monitor.interval-ms": 500,
        "ipc.client.rpc-timeout.ms": 4000,
        "yarn.nodemanager.localizer.cache.target-size-mb": 1,
        "yarn.nodemanager.localizer.cache.cleanup.interval-ms": 500,
    }

    def test_container_over_its_physical_memory_is_killed_with_figures(self, job):
        result = job.run(python(f"import time; data = b'x' * {350 * MB}; time.sleep(30)"))
        assert result.exit == OVER_PHYSICAL_MEMORY
        assert re.search(r"[0-9.]+ [KMG]B of 256 MB physical memory used", result.diagnostics)

    def test_container_over_its_virtual_memory_is_killed_with_figures(self, job):
        result = job.run(
            python(f"import mmap, time; space = mmap.mmap(-1, {6000 * MB}, prot=0); time.sleep(30)")
        )
        assert result.exit == OVER_VIRTUAL_MEMORY
        assert re.search(r"[0-9.]+ GB of 537.6 MB virtual memory used", result.diagnostics)

    def test_call_to_a_silent_source_times_out(self, job, silent):
        assert_refused(job.run("true", {"f": silent.resource()}))

    def test_full_cache_drops_idle_files_and_keeps_those_in_use(self, job):
        busy, idle = ({"f": job.put("f", os.urandom(2 * MB), visibility="PRIVATE")} for _ in range(2))
        holder, go = job.hold("cksum <f", "cksum <f", busy)
        path = job.output("cat f >/dev/null; realpath f", idle).strip()
        assert eventually(lambda: not os.path.exists(path))
        go.touch()
        first, second = succeeded(job.wait(holder)).splitlines()
        assert first == second


class TestCrashWithoutRecovery:
    settings = {"yarn.nodemanager.recovery.enabled": "false"}

    @stock_fails("forgets its containers and leaves them running")
    def test_restarted_node_ends_the_containers_it_cannot_adopt(self, node, job, pids):
        job.hold(f"echo $$ >>{pids}", "")
        with node.crashed():
            pass
        assert eventually(lambda: not survivors(pids), 5)
