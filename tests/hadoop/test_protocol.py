"""Each method of ContainerManagementProtocol, called through the stock Java client."""

import os
from pathlib import Path

import pytest

from containers import alive, await_file, eventually, python, succeeded

KILLED_BY_SCHEDULER = -108


def call(job, operation: str, container: str, **arguments):
    return job.application.call(operation, container=container, **arguments)


def lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def await_lines(path: Path, *wanted: str) -> None:
    assert eventually(lambda: lines(path) == list(wanted)), lines(path)


def when_settled(job, operation: str, container: str, **arguments) -> None:
    """A relaunched process may run a moment before its container takes the next change."""

    def accepted() -> bool:
        try:
            return call(job, operation, container, **arguments)
        except RuntimeError as error:
            if "Cannot perform" not in str(error):
                raise
            return False

    assert eventually(accepted)


class TestMethods:
    @pytest.fixture
    def versioned(self, job):
        """A running container, its journal, and a function that upgrades it to a script."""
        journal = job.scratch()
        container = job.start(f"echo one >>{journal}; sleep 600")
        await_lines(journal, "one")

        def upgrade(script: str, auto_commit: bool = False, **more) -> None:
            command = job.application.command_for(container, f"exec >>{journal}; {script}")
            when_settled(job, "reinitialize", container, command=command, auto_commit=auto_commit, **more)

        return container, journal, upgrade

    def test_status_follows_the_container(self, job):
        container, go = job.hold("", "exit 3")
        assert eventually(lambda: call(job, "status", container)["host"])
        running = {
            "state": "RUNNING",
            "sub_state": "RUNNING",
            "exit": -1000,
            "memory_mb": 256,
            "execution": "GUARANTEED",
            "ips": ["127.0.0.1"],
        }
        assert call(job, "status", container).items() >= running.items()
        go.touch()
        job.wait(container)
        assert (
            call(job, "status", container).items()
            >= {"state": "COMPLETE", "sub_state": "DONE", "exit": 3}.items()
        )

    def test_localizing_container_counts_as_running(self, job, silent):
        container = job.start("true", {"f": silent.resource()})
        silent.await_call()
        assert (
            call(job, "status", container).items() >= {"state": "RUNNING", "sub_state": "SCHEDULED"}.items()
        )
        assert call(job, "localization", container) == [["f", "PENDING", ""]]

    def test_container_that_was_never_started_is_unknown(self, job):
        with pytest.raises(
            RuntimeError, match="YarnException: Container .* is not handled by this NodeManager"
        ):
            call(job, "status", job.spare[0])

    def test_result_reaches_the_master_and_is_then_forgotten_but_not_started_again(self, job):
        container, seen = job.start("exit 7"), {}

        def forgotten() -> bool:
            seen.update((status["id"], status["exit"]) for status in job.application.call("completed"))
            try:
                return not call(job, "status", container)
            except RuntimeError as error:
                return "was recently stopped on node manager" in str(error)

        assert eventually(forgotten) and seen[container] == 7
        job.stop(container)
        with pytest.raises(RuntimeError, match="Attempt to relaunch the same container"):
            call(job, "start_unchecked", container, command="true")

    def test_released_container_is_killed(self, job, pids):
        container, _ = job.hold(f"echo $$ >>{pids}", "")
        call(job, "release", container)
        assert eventually(lambda: not alive(int(pids.read_text())))

    @pytest.mark.parametrize("command, code", [("GRACEFUL_SHUTDOWN", 15), ("FORCEFUL_SHUTDOWN", 137)])
    def test_signal_is_delivered(self, job, command, code):
        container, _ = job.hold("trap 'exit 15' TERM", "")
        call(job, "signal", container, command=command)
        assert job.wait(container).exit == code

    def test_thread_dump_asked_of_the_resource_manager_reaches_the_container(self, cluster, job):
        ready = job.scratch()
        program = f"""import os, signal
signal.signal(signal.SIGQUIT, lambda *_: os._exit(3))
open("{ready}", "w").close()
signal.pause()"""
        container = job.start("exec " + python(program))
        assert eventually(ready.exists)
        cluster.run("yarn", "container", "-signal", container, "OUTPUT_THREAD_DUMP")
        assert job.wait(container).exit == 3

    def test_localize_adds_links_and_reports_each(self, job):
        container, go = job.hold("", "cat first later", {"first": job.put("first", b"1")})
        later = job.put("later", b"2")
        when_settled(job, "localize", container, resources={"later": later})
        when_settled(job, "localize", container, resources={"gone": later | {"url": later["url"] + ".gone"}})
        wanted = {"first": "COMPLETED", "later": "COMPLETED", "gone": "FAILED"}
        assert eventually(
            lambda: {key: state for key, state, _ in call(job, "localization", container)} == wanted
        )
        go.touch()
        assert succeeded(job.wait(container)) == "12"

    def test_restart_runs_the_command_again(self, job, versioned):
        container, journal, _ = versioned
        when_settled(job, "restart", container)
        await_lines(journal, "one", "one")

    def test_upgrade_brings_its_resources_and_can_be_rolled_back(self, job, versioned):
        container, journal, upgrade = versioned
        upgrade("cat version; sleep 600", resources={"version": job.put("version", b"two\n")})
        await_lines(journal, "one", "two")
        when_settled(job, "rollback", container)
        await_lines(journal, "one", "two", "one")

    def test_upgrade_that_fails_is_rolled_back(self, versioned):
        _, journal, upgrade = versioned
        upgrade("echo two; exit 1")
        await_lines(journal, "one", "two", "one")

    @pytest.mark.parametrize("auto_commit", [False, True])
    def test_committed_upgrade_cannot_be_rolled_back(self, job, versioned, auto_commit):
        container, journal, upgrade = versioned
        upgrade("echo two; sleep 600", auto_commit)
        await_lines(journal, "one", "two")
        if not auto_commit:
            when_settled(job, "commit", container)
        with pytest.raises(RuntimeError, match="Nothing to rollback to"):
            when_settled(job, "rollback", container)

    def test_failure_is_retried_as_the_context_says(self, job):
        journal = job.scratch()
        assert job.wait(job.start(f"echo try >>{journal}; exit 4", retries=2)).exit == 4
        assert lines(journal) == ["try"] * 3

    @pytest.mark.parametrize("method", ["update", "increase"])
    def test_newer_token_resizes_the_container_once(self, job, method):
        container, _ = job.hold("", "")
        call(job, "ask_update", container, type="INCREASE_RESOURCE", memory_mb=512)
        call(job, method, container)
        assert eventually(lambda: call(job, "status", container)["memory_mb"] == 512)
        with pytest.raises(RuntimeError, match=r"has update version \[1\] >= requested version \[1\]"):
            call(job, method, container)

    def test_decrease_arrives_by_heartbeat(self, job):
        container, _ = job.hold("", "")
        call(job, "ask_update", container, type="DECREASE_RESOURCE", memory_mb=128)
        assert eventually(lambda: call(job, "status", container)["memory_mb"] == 128)

    def test_token_starts_one_container(self, job):
        container, _ = job.hold("", "")
        with pytest.raises(
            RuntimeError, match="(?s)YarnException: Unauthorized.*Attempt to relaunch the same"
        ):
            call(job, "start_unchecked", container, command="true")

    def test_forged_container_token_is_refused(self, job):
        with pytest.raises(RuntimeError, match="Invalid container token used for starting container"):
            call(job, "start_unchecked", job.spare[0], command="true", wrong_password=True)

    def test_data_for_an_absent_service_is_refused(self, job):
        with pytest.raises(
            RuntimeError, match="InvalidAuxServiceException: The auxService:absent does not exist"
        ):
            call(job, "start_unchecked", job.spare.pop(), command="true", services=["absent"])

    def test_no_call_reaches_another_applications_container(self, node, job):
        container, go = job.hold("", "echo unharmed")
        refusals = {
            "status": "attempted to get status for non-application container",
            "localization": "non-application container|is null",  # stock drops its own refusal
            "stop_unchecked": "attempted to stop non-application container",
            "start_unchecked": "was used for starting container with container token issued for",
            "increase": "was used for increasing resource of container",
        } | dict.fromkeys(
            ["reinitialize", "restart", "rollback", "commit", "localize"], "not authorized to perform"
        )
        with node.job() as stranger:
            stranger.reserve(1)
            for operation, message in refusals.items():
                with pytest.raises(RuntimeError, match=message):
                    call(stranger, operation, container, command="true", auto_commit=True)
            if os.environ.get("CLUSTER_NODE") != "stock":
                with pytest.raises(RuntimeError, match="attempted to signal non-application container"):
                    call(stranger, "signal", container, command="FORCEFUL_SHUTDOWN")
        go.touch()
        assert succeeded(job.wait(container)) == "unharmed\n"


class TestQueue:
    settings = {
        "yarn.nodemanager.resource.memory-mb": 1024,
        "yarn.nodemanager.opportunistic-containers-max-queue-length": 4,
    }

    @pytest.fixture(scope="class")
    @classmethod
    def node(cls, cluster):
        """A node of its own, since the ResourceManager keeps a running node's size."""
        cluster.node.retire()
        with cluster.extra_node(cls.settings) as small:
            yield small

    def start(self, job, execution: str, script: str) -> str:
        [container] = job.application.allocate(1, 1024, execution=execution)
        job.application.start(container, script)
        return container

    def test_opportunistic_container_waits_for_room(self, node):
        with node.job() as job:
            go = job.scratch()
            first = self.start(job, "GUARANTEED", await_file(go))
            assert eventually(job.application.file(first, "begun").exists)
            queued = self.start(job, "OPPORTUNISTIC", "echo ran")
            assert eventually(lambda: node.report()["numQueuedContainers"] == 1)
            assert (
                call(job, "status", queued).items()
                >= {"sub_state": "SCHEDULED", "execution": "OPPORTUNISTIC"}.items()
            )
            go.touch()
            assert succeeded(job.wait(queued)) == "ran\n"

    def test_guaranteed_container_takes_the_room_of_an_opportunistic_one(self, node):
        with node.job() as job:
            victim = self.start(job, "OPPORTUNISTIC", "sleep 600")
            assert eventually(job.application.file(victim, "begun").exists)
            assert succeeded(job.wait(self.start(job, "GUARANTEED", "echo ran"))) == "ran\n"
            assert job.wait(victim).exit == KILLED_BY_SCHEDULER

    def test_promoted_container_becomes_guaranteed(self, node):
        with node.job() as job:
            container = self.start(job, "OPPORTUNISTIC", "sleep 600")
            assert eventually(lambda: node.report()["numRunningOpportContainers"] == 1)
            call(job, "ask_update", container, type="PROMOTE_EXECUTION_TYPE", execution="GUARANTEED")
            call(job, "update", container)
            assert eventually(lambda: call(job, "status", container)["execution"] == "GUARANTEED")


@pytest.mark.parametrize("level", ["integrity", "privacy"])
def test_large_request_and_reply_pass_at_each_protection_level(cluster, level):
    cluster.driver.remove("/nothing")  # the client must have read the cluster's settings, not the node's
    cluster.node.configure({"hadoop.rpc.protection": level})
    with cluster.node.job() as job:
        file = job.put("f", b"1")
        resources = {f"{i:03}{'x' * 200}": file for i in range(500)}
        container, go = job.hold("", "cat *xxx", resources)
        assert len(call(job, "localization", container)) == 500
        go.touch()
        assert succeeded(job.wait(container)).startswith("1")
