"""A bad disk takes only itself out, shows in the status, and returns without a restart."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from chaos import child_named
from faults import KEEP_JOURNAL, Disk, Held, hung_filesystem, refusal
from harness import alive, make_tar, mounts_under, wait_for

CHECKER = "yarn.nodemanager.disk-health-checker"


@pytest.fixture
def pair(make_node):
    """A node, not started, whose second local dir, `frail`, is on its `disk`."""
    node = make_node()
    node.disk = Disk(node.root / "disk")
    node.frail = node.disk.path / "local"
    node.configure(
        {
            "yarn.nodemanager.local-dirs": f"{node.local_dir},{node.frail}",
            f"{CHECKER}.interval-ms": 100,
            f"{CHECKER}.min-free-space-per-disk-mb": 1,
            "locfs.disk.timeout-ms": 1000,
        }
    )
    return node


def problems(node) -> list[str | None]:
    """Of each local dir, as nmd has it for the health report."""
    result = node.json("status", check=False)
    return [entry.get("problem") for entry in result["nmd"]["local_dirs"]] if result.get("nmd") else []


def await_problem(node) -> str:
    return wait_for(lambda: (found := problems(node)) and not found[0] and found[1], "the disk to be out")


def dirs_in_use(node) -> set[Path]:
    """Runs a container on a new archive, and returns the local dirs that it was given."""
    text = os.urandom(8).hex()
    archive = node.file(f"{text}.tgz", make_tar({"member": text.encode()}))
    script = (
        "echo $LOCAL_DIRS; cat a/member; for dir in ${LOCAL_DIRS//,/ }; do echo >$dir/spill || exit; done"
    )
    dirs, member = node.sh(script, "--visibility", "PRIVATE", "--archive", f"{archive}#a").stdout.split()
    assert member == text
    return {Path(path).parents[3] for path in dirs.split(",")}


def assert_only_good_disk_works(node) -> None:
    assert dirs_in_use(node) == dirs_in_use(node) == {node.local_dir}


def assert_returns(node) -> None:
    wait_for(lambda: problems(node) == [None, None], "the disk to return")
    assert dirs_in_use(node) == {node.local_dir, node.frail}


def test_full_disk(pair):
    assert_returns(pair.start())

    pair.disk.fill(pair.disk.path / "filler")
    assert "space" in await_problem(pair)
    assert_only_good_disk_works(pair)

    (pair.disk.path / "filler").unlink()
    assert_returns(pair)


def test_disk_that_stocks_caches_have_filled(pair):
    (pair.frail / "filecache").mkdir(parents=True)
    pair.disk.fill(pair.frail / "filecache/filler")

    assert_returns(pair.start())


def test_read_only_disk(pair):
    pair.start().stop()
    subprocess.run(["mount", "-o", "remount,ro", pair.disk.path], check=True)

    pair.start()
    assert "Read-only" in await_problem(pair)
    assert_only_good_disk_works(pair)

    subprocess.run(["mount", "-o", "remount,rw", pair.disk.path], check=True)
    assert_returns(pair)


def test_hung_disk_even_across_a_workers_death(pair):
    assert_returns(pair.start())

    with pair.disk.hung():
        await_problem(pair)
        assert_only_good_disk_works(pair)
        worker = child_named(pair.pid("locfs"), "locfs-worker")
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not alive(worker), "the worker to end")
        assert_only_good_disk_works(pair)

    assert_returns(pair)


def test_disk_that_hangs_at_the_start(pair):
    with pair.disk.hung():
        assert "does not answer" in await_problem(pair.start())
        assert_only_good_disk_works(pair)

    assert_returns(pair)


def test_failed_disk_is_replaced_under_a_running_node(pair):
    assert_returns(pair.start())

    pair.disk.fail()
    await_problem(pair)
    assert_only_good_disk_works(pair)

    pair.disk.detach()
    pair.disk.format()
    pair.disk.mount()
    wait_for(lambda: pair.log("locfs").count(f"{pair.frail}: mounted") > 1, "a new mount")
    assert_returns(pair)


@pytest.mark.parametrize("noticed_by", ["probe", "sync", "nothing"])
def test_disk_that_fails_and_is_mounted_again_serves_no_bytes_that_it_lost(pair, noticed_by):
    pair.configure(
        {
            "yarn.nodemanager.local-dirs": pair.frail,
            f"{CHECKER}.interval-ms": 100 if noticed_by == "probe" else 600_000,
            "locfs.sync-delay-ms": 1000 if noticed_by == "sync" else 600_000,
        }
    )
    data = os.urandom(1 << 20)
    source = pair.file("f", data)
    pair.start("locfs").nmctl("fetch", source)
    pair.disk.fail(KEEP_JOURNAL)
    if noticed_by != "nothing":
        wait_for(lambda: "takes no new work" in pair.log("locfs"), "the disk to be out")
    pair.stop()
    pair.disk.unmount()
    pair.disk.mount()

    [row] = pair.start("locfs").json("fetch", source)

    assert Path(row["path"]).read_bytes() == data


def test_local_dir_that_cannot_be_made_joins_once_it_can(pair):
    pair.frail.write_text("in the way")

    assert "not a directory" in await_problem(pair.start())
    held = Held(pair, "exec 3<f", "cat <&3", "--file", pair.file("f", "still here"))
    pair.frail.unlink()

    assert_returns(pair)
    assert held.finish() == "still here"


def test_archives_are_writable_on_a_filesystem_that_cannot_hold_an_overlay(make_node):
    node = make_node()
    layers = {name: node.root / name for name in ("lowerdir", "upperdir", "workdir")}
    for path in (*layers.values(), node.local_dir):
        path.mkdir()
    options = ",".join(f"{name}={path}" for name, path in layers.items())
    subprocess.run(["mount", "-t", "overlay", "-o", options, "docker", node.local_dir], check=True)
    archive = node.file("a.tgz", make_tar({"member": b"old "}))

    result = node.start().sh("echo new >>a/member; cat a/member", "--archive", f"{archive}#a")

    assert result.stdout == "old new\n"
    node.stop()
    assert mounts_under(node.root) == [str(node.local_dir)]


def test_node_without_a_usable_disk_does_not_start(make_node):
    node = make_node({"locfs.disk.timeout-ms": 200})
    node.configure({"yarn.nodemanager.local-dirs": node.root / "hung/local"})

    with hung_filesystem(node.root / "hung"):
        assert "the disk does not answer" in refusal(node)


def test_source_on_a_hung_filesystem_meets_a_deadline_and_delays_nobody(make_node):
    node = make_node({"locfs.disk.timeout-ms": 1000}).start()

    with hung_filesystem(node.files / "nfs"):
        stuck = node.nmctl_in_background("run", "--file", f"file://{node.files}/nfs/f", "--", "true")
        assert node.sh("cat f", "--file", node.file("f", "fine")).stdout == "fine"
        _, diagnostics = stuck.communicate(timeout=60)

    assert "-1000" in diagnostics and "no answer from the filesystem" in diagnostics
