"""Our node beside the Java NodeManager, on one cluster and in one run."""

import os
import signal
import statistics
import time
from contextlib import contextmanager
from pathlib import Path

import drive
import workloads
from cases import OTHERS, TARGETED
from starts import time_burst, time_case
from tables import Table
from testbed import Testbed

# How many times better than stock each figure must be.
TARGETS = {
    "empty warm launch_s": 3,
    "burst containers_per_s": 4,
    "300-files cold work_s": 10,
    "300-files warm work_s": 6,
    "spark-zip cold launch_s": 20,
    "spark-zip cold work_s": 2,
    "spark-zip again work_s": 2.3,
    "conda-import cold work_s": 4,
    "conda-import again work_s": 12,
    "conda-read-all cold work_s": 2.5,
    "conda-read-all again work_s": 5,
    "1g-read-1m cold work_s": 30,
    "1g-read-all cold work_s": 2,
    "node memory_mb": 15,
    "node restart_s": 25,
}
WARM_SLOWDOWN, WARM_SLACK_S = 1.15, 0.01


def memory_mb(pid: int, field: str = "Pss:") -> float:
    """The proportional set size of a process and its descendants."""
    proc = Path(f"/proc/{pid}")
    rollup = (proc / "smaps_rollup").read_text().split()
    children = [int(child) for file in proc.glob("task/*/children") for child in file.read_text().split()]
    return int(rollup[rollup.index(field) + 1]) / 1024 + sum(memory_mb(child, field) for child in children)


@contextmanager
def running_node(cluster: Testbed, kind: str, settings=()):
    cluster.run("configure", *settings, CLUSTER_NODE=kind)
    try:
        cluster.run("start", "nodemanager", CLUSTER_NODE=kind)
        yield
    finally:
        cluster.run("stop", "nodemanager", "locfs", CLUSTER_NODE=kind)


def measure_node(cluster: Testbed, kind: str) -> dict[str, float]:
    time.sleep(3)
    memory = sum(
        memory_mb(cluster.pid(name)) for name in ("nodemanager", "locfs") if cluster.is_running(name)
    )
    os.kill(cluster.pid("nodemanager"), signal.SIGKILL)
    time.sleep(1)
    begun = time.time()
    cluster.run("start", "nodemanager", CLUSTER_NODE=kind)
    return {"node memory_mb": memory, "node restart_s": time.time() - begun}


def measure(cluster: Testbed, kind: str, names: list[str], rounds: int, settings=()) -> dict[str, float]:
    figures, driver = {}, drive.Cluster(cluster.env)
    try:
        with running_node(cluster, kind, settings):
            figures |= time_burst(driver, rounds)
            for name in names:
                figures |= time_case(driver, name, rounds)
            return figures | measure_node(cluster, kind)
    finally:
        driver.close()


def compare(title: str, stock: dict, ours: dict, targets: dict[str, float]) -> Table:
    table = Table(title, "Figure", "Stock", "Ours", "Gain", "Target")
    for name in filter(ours.__contains__, targets):
        gain = ours[name] / stock[name] if name.endswith("per_s") else stock[name] / ours[name]
        table.add(
            name, stock[name], ours[name], f"{gain:.1f}x", f"{targets[name]}x", met=gain >= targets[name]
        )
    return table


def compare_warm(stock: dict, ours: dict, names: list[str]) -> Table:
    table = Table(
        "A warm container, from its first line to its last, in seconds", "Case", "Plain", "Stock", "Ours"
    )
    for name in names:
        plain = ours[f"{name} plain_s"]
        theirs, mounted = (
            node[f"{name} warm work_s"] - node[f"{name} warm launch_s"] for node in (stock, ours)
        )
        table.add(
            name, plain, theirs, mounted, met=mounted <= max(plain * WARM_SLOWDOWN + WARM_SLACK_S, theirs)
        )
    return table


def measure_both(cluster: Testbed, names: list[str], rounds: int, settings=()) -> list[dict]:
    return [measure(cluster, kind, names, rounds, settings) for kind in ("stock", "ours")]


def targets(cluster: Testbed, options) -> list[Table]:
    """Container starts under default settings, against our targets."""
    names = options.cases or list(TARGETED)
    stock, ours = measure_both(cluster, names, options.rounds)
    return [compare("Container starts", stock, ours, TARGETS), compare_warm(stock, ours, names)]


def throttled(cluster: Testbed, options) -> list[Table]:
    """The same, with the DataNode held to 125 MB/s and stock's slow debug listing off."""
    settings = ["yarn.nodemanager.log-container-debug-info.enabled=false"]
    with Testbed.temporary(CLUSTER_QUICK="", CLUSTER_READ_BPS="125000000") as slow:
        cluster.run("down")
        slow.run("up")
        stock, ours = measure_both(slow, options.cases or list(TARGETED), options.rounds, settings)
    cluster.run("up")
    return [compare("At 125 MB/s, without stock's debug listing", stock, ours, dict.fromkeys(TARGETS, 1))]


def others(cluster: Testbed, options) -> list[Table]:
    """Container starts on inputs that nothing was tuned to."""
    names = options.cases or list(OTHERS)
    stock, ours = measure_both(cluster, names, options.rounds)
    wanted = {f"{name} cold work_s": 2 for name in names}
    return [compare("Other inputs", stock, ours, wanted), compare_warm(stock, ours, names)]


def time_job(cluster: Testbed, name: str) -> float:
    begun = time.time()
    workloads.run(name, cluster)
    return time.time() - begun


def jobs(cluster: Testbed, options) -> list[Table]:
    """Whole jobs, with their clients and checks."""
    names, figures = options.cases or ["wordcount", "terasort", "spark", "pyspark"], {"stock": {}, "ours": {}}
    for kind, times in figures.items():
        with running_node(cluster, kind):
            for name in names:
                times[f"{name} job_s"] = statistics.median(
                    time_job(cluster, name) for _ in range(options.rounds)
                )
    return [compare("Whole jobs", figures["stock"], figures["ours"], dict.fromkeys(figures["ours"], 1))]
