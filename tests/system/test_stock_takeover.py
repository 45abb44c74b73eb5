"""Local dirs that the stock NodeManager has used, still uses, or will use again."""

import os
import pwd
import subprocess
import sys
from contextlib import contextmanager

import pytest

from faults import refusal
from harness import mounts_under, wait_for

DAEMON_CLASS = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
CONTAINER_DIR = "usercache/alice/appcache/application_1_0001/container_1_0001_01_000001"
CACHES = ["filecache/10", CONTAINER_DIR, "nmPrivate/application_1_0001", "usercache_DEL_1700000000000/bob"]


@pytest.fixture
def used(make_node):
    """A node, not started, with stock's caches in both local dirs."""
    node = make_node(disks=2)
    for local_dir in node.local_dirs:
        for cache in CACHES:
            (local_dir / cache).mkdir(parents=True)
            (local_dir / cache / "file").write_text("old")
    return node


@contextmanager
def process(*arguments, **options):
    """Waits, with these arguments on its command line."""
    command = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as child:
        child.stdout.readline()
        yield child


def assert_untouched(node):
    assert mounts_under(node.root) == []
    for local_dir in node.local_dirs:
        assert all((local_dir / cache / "file").exists() for cache in CACHES)


def test_running_daemon_stops_the_start(used):
    with process(DAEMON_CLASS, env={"CLASSPATH": f"/nowhere:{used.conf}"}) as daemon:
        assert f"the stock NodeManager, process {daemon.pid}, still uses it" in refusal(used)
    assert_untouched(used)


def test_daemon_that_has_not_yet_made_its_directories_stops_the_start(make_node):
    node = make_node()

    with process("-cp", node.conf, DAEMON_CLASS):
        assert "still uses it" in refusal(node)


def test_daemon_whose_configuration_cannot_be_found_stops_the_start(used):
    with process(DAEMON_CLASS, env={}):
        assert "still uses it" in refusal(used)


def test_daemon_on_other_dirs_is_no_obstacle(used, make_node):
    with process("-cp", make_node().conf, DAEMON_CLASS):
        used.start("locfs")


def test_container_on_one_disk_stops_the_start_on_all(used):
    with process(cwd=used.local_dirs[1] / CONTAINER_DIR) as container:
        assert f"process {container.pid} still works in a container directory" in refusal(used)
    assert_untouched(used)


def test_old_caches_are_deleted_and_nothing_else(used):
    outside = used.file("outside/precious", "1")
    (used.local_dir / CONTAINER_DIR / "link").symlink_to(outside.parent)
    (used.local_dir / "filecache_DEL_1").symlink_to(outside.parent)
    for name in ("registeredExecutors.ldb", "filecache-notes"):
        (used.local_dir / name).write_text("not a cache")
    beneath = f"/proc/self/fd/{(fd := os.open(used.local_dir, os.O_RDONLY))}"

    used.start("locfs")

    kept = [".locfs", "filecache-notes", "registeredExecutors.ldb"]
    wait_for(lambda: sorted(os.listdir(f"{beneath}/.")) == kept, "the caches to go")
    wait_for(lambda: os.listdir(f"{beneath}/.locfs/trash") == [], "the trash to be emptied")
    os.close(fd)
    assert outside.exists()


def test_stock_can_use_a_local_dir_that_we_created(make_node):
    node = make_node({"nmd.user": "nobody"}).start()
    node.sh("true", "--file", node.file("f", "1"))

    node.stop()

    assert os.listdir(node.local_dir) == [".locfs"]
    subprocess.run(["mkdir", node.local_dir / "usercache"], user=pwd.getpwnam("nobody").pw_uid, check=True)
