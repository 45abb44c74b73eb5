"""Unmodified MapReduce, Spark and distributed shell jobs give the right results."""

import re

import pytest

import workloads
from testbed import Testbed


@pytest.mark.parametrize(
    "name",
    [
        "shell",
        "kill",
        "wordcount",
        "streaming",
        "spark",
        "pyspark",
        pytest.param("terasort", marks=pytest.mark.slow),
    ],
)
def test_job(cluster, node, name):
    workloads.run(name, cluster)


def test_terasort_shuffles_both_ways_between_a_stock_node_and_two_of_ours(cluster):
    # Each node has room for one task of 2 GB, and for the master. Three tasks at once need all three nodes.
    size = {"yarn.nodemanager.resource.memory-mb": 3072}
    tasks = [f"-Dmapreduce.{kind}.memory.mb=2048" for kind in ("map", "reduce")]
    tasks += ["-Dmapreduce.job.reduce.slowstart.completedmaps=1"]
    cluster.node.retire()
    with (
        cluster.extra_node(size, "stock") as stock,
        cluster.extra_node(size) as first,
        cluster.extra_node(size) as second,
        workloads.running("mixed", cluster) as job,
    ):
        workloads.terasort(job, 3, *tasks)
        sort = list(dict.fromkeys(job.logged(r"application_\d+_\d+")))[1]
        kinds = {(kind, node.id) for node in (stock, first, second) for kind in tasks_run(node, sort)}
        assert kinds == {(kind, node.id) for node in (stock, first, second) for kind in "mr"}
        assert job.logged(r"Shuffled Maps =(\d+)")[0] == "9"
        assert set(job.logged(r"Failed Shuffles=(\d+)")) == {"0"}


def tasks_run(node, application: str) -> set[str]:
    """ "m" if the node ran a mapper, and "r" if it ran a reducer."""
    logs = (path.read_text() for path in node.log_dir.glob(f"{application}/*/syslog"))
    return {kind for log in logs for kind in re.findall(r"Task 'attempt_\d+_\d+_([mr])_\w+' done", log)}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.3.6", "3.5.0"])
def test_wordcount_on_other_versions_of_hadoop(version):
    with Testbed.temporary(HADOOP_VERSION=version) as cluster:
        cluster.up({})
        cluster.node.configure({})
        workloads.run("wordcount", cluster)
        assert cluster.rest("info")["clusterInfo"]["hadoopVersion"] == version
