"""Fixtures for tests of real mounts and daemons. See docs/testing.md."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import HttpSource, Node, host


def pytest_configure():
    host.isolate()
    os.umask(0o022)
    os.environ.pop("HADOOP_CONF_DIR", None)
    if build := os.environ.get("BUILD"):
        folders = [str(Path(build, name).resolve()) for name in ("locfs", "nmd", "tools")]
        os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])


@pytest.fixture
def make_node():
    """make_node({key: value}, disks=1) gives a node that is not started yet."""
    with ExitStack() as nodes:
        yield lambda *arguments, **options: nodes.enter_context(Node(*arguments, **options))


@pytest.fixture
def node(make_node):
    """A node with locfs and nmd running."""
    return make_node().start()


@pytest.fixture
def locfs(make_node):
    """A node with locfs alone."""
    return make_node().start("locfs")


@pytest.fixture
def http():
    source = HttpSource()
    yield source
    source.close()
