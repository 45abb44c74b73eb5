"""YARN's containers come and go while locfs's worker and nmd are killed and stopped."""

import itertools
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import workloads
from containers import STOPPED

sys.path.append(str(Path(__file__).parents[1] / "system"))

from chaos import Chaos, Work, blows_for_locfs, suspend


def make_chaos(node, count: int, max_gap_s: float) -> Chaos:
    def kill_nmd():
        with node.crashed():
            pass

    blows = blows_for_locfs(node.home.pid("locfs"), node.local_dir, "locfs-worker")
    blows |= {"SIGKILL nmd": kill_nmd, "SIGSTOP nmd": lambda: suspend(node.home.pid("nodemanager"))}
    return Chaos(seed=count, count=count, blows=blows, max_gap_s=max_gap_s)


def start(job, work: Work, visibility: str) -> str:
    resources = {
        "plain": job.put("plain", work.plain, visibility=visibility),
        "tar": job.archive("a.tgz", work.tar, visibility=visibility),
        "zip": job.archive("a.zip", work.zip, visibility=visibility),
    }
    return job.start(work.script, resources)


def run_containers_during(chaos: Chaos, job) -> None:
    for seed in itertools.count():
        work = Work(seed)
        job.reserve(2)
        for container in [start(job, work, visibility) for visibility in ("PRIVATE", "APPLICATION")]:
            result = job.wait(container, 120)
            assert (result.exit, result.output) == (work.status, work.output), result
        if not chaos.is_alive():
            return


class TestChaos:
    @pytest.fixture(autouse=True)
    def application_is_on_the_node(self, job):
        """The ResourceManager cancels all allocations on a node that registers again with no application."""
        job.output("true")

    @pytest.fixture(autouse=True)
    def patient_client(self, job, monkeypatch):
        """Hadoop's client gives up on a node that dies during the handshake, and starts a container twice if
        the node dies before it can say that it has."""
        call_once = job.cluster.call

        def call(op: str, **arguments):
            while True:
                try:
                    return call_once(op, **arguments)
                except RuntimeError as error:
                    if re.search("already is running|Attempt to relaunch", str(error)):
                        return time.time()
                    if not re.search("Connection reset|Broken pipe|EOFException", str(error)):
                        raise

        monkeypatch.setattr(job.cluster, "call", call)

    def test_containers_keep_their_bytes_and_exit_codes(self, node, job):
        with make_chaos(node, count=30, max_gap_s=0.3) as chaos:
            run_containers_during(chaos, job)

    @pytest.mark.slow
    def test_terasort_validates_through_a_thousand_signals(self, cluster, node, job, monkeypatch):
        # MapReduce's client is no more patient, so it may try again. The node's log shows any real failure.
        monkeypatch.setattr(workloads, "NO_RETRIES", [])
        logged = len(node.home.log("nodemanager"))

        with ThreadPoolExecutor(1) as pool, make_chaos(node, count=1000, max_gap_s=0.4) as chaos:
            terasort = pool.submit(workloads.run, "terasort", cluster)
            run_containers_during(chaos, job)
            terasort.result()

        ends = re.findall(
            r"container_(\d+_\d+)_\S+ ended with status (\S+)", node.home.log("nodemanager")[logged:]
        )
        statuses = {status for application, status in ends if not job.application.id.endswith(application)}
        assert "0" in statuses and statuses <= {"0", str(STOPPED), "143"}
