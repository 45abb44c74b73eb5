"""The node's life in a cluster, with a real ResourceManager."""

import re
import subprocess
import sys
from pathlib import Path

import workloads
from containers import eventually, succeeded
from testbed import Testbed

ABORTED = -100


def script(path: Path, text: str) -> Path:
    """Replaces it in one step, since the node may be running it."""
    draft = path.with_suffix(".new")
    draft.write_text(f"#!/bin/sh\n{text}\n")
    draft.chmod(0o755)
    return draft.rename(path)


def await_report(node, **wanted) -> None:
    assert eventually(lambda: node.report().items() >= wanted.items()), node.report()


def test_utilization_is_reported(node, job):
    job.hold(f"{sys.executable} -c \"import time; data = b'x' * (150 << 20); time.sleep(600)\" &", "")
    assert eventually(
        lambda: node.report()["resourceUtilization"]["aggregatedContainersPhysicalMemoryMB"] >= 150
    )
    assert node.report()["resourceUtilization"]["nodePhysicalMemoryMB"] >= 150


def test_health_script_takes_the_node_out_and_brings_it_back(cluster, tmp_path):
    path = script(tmp_path / "health", "echo fine")
    settings = {"script.path": path, "script.opts": "fan,3", "interval-ms": 100, "timeout-ms": 2000}
    with cluster.extra_node(
        {f"yarn.nodemanager.health-checker.{key}": value for key, value in settings.items()}
    ) as node:
        script(path, 'echo checking; echo "ERROR $1 $2"')
        await_report(node, state="UNHEALTHY", healthReport="checking\nERROR fan 3\n")
        script(path, "echo ERROR; exit 1")
        await_report(node, state="RUNNING", healthReport="")
        script(path, "sleep 600")
        await_report(node, state="UNHEALTHY", healthReport="Node health script timed out")


def test_bad_log_dirs_show_in_the_report_until_they_return(cluster, tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    settings = {"log-dirs": f"{first},{second}", "disk-health-checker.interval-ms": 100}
    with cluster.extra_node({f"yarn.nodemanager.{key}": value for key, value in settings.items()}) as node:
        for path, state in (first, "RUNNING"), (second, "UNHEALTHY"):
            assert eventually(lambda path=path: replace_with_file(path))
            assert eventually(lambda path=path: str(path) in node.report()["healthReport"]), node.report()
            await_report(node, state=state)
        first.unlink()
        second.unlink()
        await_report(node, state="RUNNING", healthReport="")


def replace_with_file(folder: Path) -> bool:
    """False if the node made the folder again first."""
    folder.rmdir()
    folder.touch()
    return folder.is_file()


def test_node_labels_itself_and_follows_its_script(cluster, tmp_path):
    cluster.run("rmadmin", "-addToClusterNodeLabels", "fast,slow")
    settings = {
        "node-labels.provider": "script",
        "node-labels.provider.script.path": script(tmp_path / "labels", "echo NODE_PARTITION:fast"),
        "node-labels.provider.fetch-interval-ms": 100,
        "node-attributes.provider": "config",
        "node-attributes.provider.configured-node-attributes": "java,STRING,17.0:ssd,STRING,yes",
    }
    with cluster.extra_node({f"yarn.nodemanager.{key}": value for key, value in settings.items()}) as node:
        await_report(node, nodeLabels=["fast"])
        attributes = node.report()["nodeAttributesInfo"]["nodeAttributeInfo"]
        assert sorted((each["prefix"], each["name"], each["value"]) for each in attributes) == [
            ("nm.yarn.io", "java", "17.0"),
            ("nm.yarn.io", "ssd", "yes"),
        ]
        script(tmp_path / "labels", "echo NODE_PARTITION:slow")
        await_report(node, nodeLabels=["slow"])


def test_stopped_node_unregisters_and_its_containers_are_not_blamed(cluster):
    cluster.node.retire()
    with cluster.extra_node() as node, node.job() as job:
        container, _ = job.hold("", "")
        node.home.run("stop", "nodemanager")
        await_report(node, state="SHUTDOWN")
        seen = {}
        assert eventually(
            lambda: (
                seen.update((each["id"], each["exit"]) for each in job.application.call("completed"))
                or container in seen
            )
        )
        assert seen[container] == ABORTED


def test_graceful_decommission_waits_for_the_application_and_then_ends_the_node(cluster):
    cluster.node.retire()
    excluded = cluster.dir / "excluded-hosts"
    try:
        with cluster.extra_node() as node:
            with node.job() as job:
                container, go = job.hold("", "echo finished")
                excluded.write_text("localhost\n")
                cluster.run("rmadmin", "-refreshNodes", "-g", 600, "-server")
                await_report(node, state="DECOMMISSIONING")
                go.touch()
                assert succeeded(job.wait(container)) == "finished\n"
            assert eventually(lambda: not node.home.is_running("nodemanager"), 60)
            await_report(node, state="DECOMMISSIONED")

            again = subprocess.run(["nmd", "--conf", node.conf], capture_output=True, text=True, timeout=60)
            assert again.returncode == 1 and "Disallowed NodeManager" in again.stderr
    finally:
        excluded.write_text("")
        cluster.run("rmadmin", "-refreshNodes")


GATED_MAPPER = """#!/bin/sh
touch {dir}/waiting-$mapreduce_task_partition
until [ -e {dir}/go-$mapreduce_task_partition ]; do sleep 0.1; done
exec tr ' ' '\\n'
"""


def test_job_runs_across_a_restart_a_failover_and_a_roll_of_both_keys():
    # A new key comes into use after 1.5 times the nodes' expiry. Keys may roll no faster than twice that.
    settings = {"yarn.nm.liveness-monitor.expiry-interval-ms": 10000} | {
        f"yarn.resourcemanager.{kind}-tokens.master-key-rolling-interval-secs": 31
        for kind in ("container", "nm")
    }

    def restart() -> None:
        cluster.run("stop", "resourcemanager")
        cluster.run("start", "resourcemanager")
        cluster.run("rmadmin", "-transitionToActive", "rm1")

    def fail_over() -> None:
        cluster.run("failover", "resourcemanager")

    def await_roll() -> None:
        activated = r"(\w+): Activating next master key"
        assert eventually(lambda: len(set(re.findall(activated, cluster.log("resourcemanager2")))) == 2, 120)

    with Testbed.temporary(CLUSTER_WITH="ha") as cluster, workloads.running("survivor", cluster) as job:
        cluster.up(settings)
        cluster.node.configure({})
        words = job.put_words()
        job.write("mapper.sh", GATED_MAPPER.format(dir=job.dir))
        options = [
            "-Dmapreduce.job.running.map.limit=1",
            "-Dmapreduce.job.reduce.slowstart.completedmaps=1",
            "-files",
            "mapper.sh",
            "-mapper",
            "mapper.sh",
            "-reducer",
            "cat",
            "-input",
            f"{job.hdfs}/in",
            "-output",
            f"{job.hdfs}/out",
        ]
        with job.background(
            workloads.CLUSTER, "streaming", *workloads.SMALL_TASKS, *workloads.NO_RETRIES, *options
        ) as client:
            for done, event in enumerate([restart, fail_over, await_roll]):
                assert eventually(lambda done=done: len(list(job.dir.glob("waiting-*"))) > done, 120)
                event()
                for waiting in job.dir.glob("waiting-*"):
                    waiting.with_name(waiting.name.replace("waiting", "go")).touch()
            workloads.expect("exit status of the client", client.wait(200), 0)
        assert [line.strip() for line in job.output()] == sorted(words.elements())
        assert job.logged(r"Launched map tasks=(\d+)") == ["3"]
        assert cluster.log("nodemanager").count("registered with ResourceManager") == 3
