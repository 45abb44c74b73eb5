"""Real Hadoop clusters for the tests. See README.md."""

import os
import signal
import threading
from contextlib import ExitStack, suppress

import pytest

pytest.register_assert_rewrite("containers", "testbed")

from containers import survivors  # noqa: E402
from sources import SilentNameNode, WebSource  # noqa: E402
from testbed import Node, Testbed  # noqa: E402

# The ResourceManager that the tests share has every feature on that one of them needs.
SHARED_SETTINGS = {
    "yarn.resourcemanager.opportunistic-container-allocation.enabled": "true",
    "yarn.nm-container-queuing.sorting-nodes-interval-ms": 200,
    "hadoop.rpc.protection": "authentication,integrity,privacy",
    "yarn.node-labels.enabled": "true",
    "yarn.node-labels.configuration-type": "distributed",
}


def pytest_configure():
    os.umask(0o022)
    if build := os.environ.get("BUILD"):
        folders = [os.path.abspath(f"{build}/{name}") for name in ("locfs", "nmd", "tools")]
        os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])


@pytest.fixture(scope="session")
def clusters():
    """clusters("kerberos,ha", {key: value}, CLUSTER_RPC_PROTECTION="integrity") is a Testbed that is up.

    Tests that pass the same arguments share it until the session ends.
    """
    known = {}
    with ExitStack() as stack:

        def get(modes: str = "", settings: dict | None = None, **env: str) -> Testbed:
            key = repr((sorted(modes.split(",")), settings, sorted(env.items())))
            if key not in known:
                testbed = stack.enter_context(Testbed.temporary(CLUSTER_WITH=modes, **env))
                testbed.up(settings or {})
                known[key] = testbed
            return known[key]

        yield get


@pytest.fixture(scope="session")
def cluster(clusters):
    """HDFS and a ResourceManager. With CLUSTER_DIR set, the cluster there, which is left up."""
    if "CLUSTER_DIR" not in os.environ:
        yield clusters(settings=SHARED_SETTINGS)
        return
    testbed = Testbed.from_environment()
    testbed.env["CLUSTER_QUICK"] = "1"
    testbed.up(SHARED_SETTINGS)
    yield testbed
    testbed.leave()


@pytest.fixture(scope="class")
def node(cluster, request) -> Node:
    """The shared cluster's node, registered, with the test class's `settings` if it has any."""
    cluster.node.configure(getattr(request.cls, "settings", {}))
    return cluster.node


@pytest.fixture(scope="class")
def class_job(node):
    """One application of a new user for each class."""
    with node.job() as job:
        yield job


@pytest.fixture
def job(class_job):
    class_job.reserve(4)
    yield class_job
    while class_job.unfinished:
        with suppress(RuntimeError):
            class_job.stop(class_job.unfinished.pop())


@pytest.fixture
def web():
    with WebSource() as source:
        threading.Thread(target=source.serve_forever, args=(0.02,), daemon=True).start()
        yield source
        for file in source.files.values():
            file.replace(None)
        source.shutdown()


@pytest.fixture
def silent():
    source = SilentNameNode()
    yield source
    for each in [source.listener, *source.connections]:
        each.close()


@pytest.fixture
def pids(class_job):
    """A file to which containers append process ids. Whatever is left of them is killed afterwards."""
    path = class_job.scratch()
    path.touch()
    path.chmod(0o666)
    yield path
    for pid in survivors(path):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
