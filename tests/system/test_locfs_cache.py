"""What stays in the cache, what leaves it, and what is stored only once."""

import errno
import os
import random
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from faults import Held
from harness import make_tar, make_zip, mounts_under, wait_for

MB = 1 << 20
TARGET_MB = "yarn.nodemanager.localizer.cache.target-size-mb"


def noise(size: int, seed: int = 1) -> bytes:
    return random.Random(seed).randbytes(size)


def fetch(node, url, *options) -> dict:
    [row] = node.json("fetch", *options, "--archive", url)
    return row


def store_of(node) -> Path:
    """The blobs, which the mount hides from all but the worker."""
    fds = Path(f"/proc/{node.json('status', check=False)['locfs']['worker_pid']}/fd")
    for fd in fds.iterdir():
        if fd.exists() and os.readlink(fd).endswith("/.locfs/store"):
            return fd
    raise AssertionError("the worker has no store open")


def stored_on_disk(node) -> int:
    return sum(blob.stat().st_blocks * 512 for blob in store_of(node).iterdir())


@pytest.mark.parametrize("visibility", ["public", "private"])
def test_restart_serves_the_cache_without_the_source(node, http, visibility):
    options = ["--visibility", visibility, "--timestamp", "0"]
    for name, data in {"t.tgz": make_tar({"a": b"1"}), "z.zip": make_zip({"a": b"2"}), "f": b"3"}.items():
        options += ["--archive", http.add(name, data)]
    node.sh("true", *options)
    node.restart()
    http.requests.clear()

    assert node.sh("cat t.tgz/a z.zip/a f", *options).stdout == "123"
    assert http.requests == []


def test_cache_can_be_browsed_after_a_restart(locfs, http):
    path = Path(fetch(locfs, http.add("a.tgz", make_tar({"d/a": b"1"})))["path"])
    locfs.restart()

    wait_for(path.exists, "the user's directory")
    assert (path / "d/a").read_bytes() == b"1"


@pytest.mark.parametrize("harm", [Path.unlink, lambda blob: os.truncate(blob, 5)], ids=["deleted", "cut"])
def test_bytes_gone_from_disk_are_fetched_again(node, http, harm):
    url = http.add("a.tgz", make_tar({"a": b"the bytes"}))
    first = fetch(node, url)
    harm(store_of(node) / str(first["content_id"]))

    assert node.sh("cat a.tgz/a", "--archive", url).stdout == "the bytes"
    assert [row["id"] for row in node.json("ls")] == [first["id"] + 1]


def test_verify_finds_a_flipped_byte_and_fetches_again(locfs, http):
    data = noise(MB)
    damaged, good = fetch(locfs, http.add("a", data), "--pin"), fetch(locfs, http.add("b", b"b"))
    with open(store_of(locfs) / str(damaged["content_id"]), "r+b") as blob:
        os.pwrite(blob.fileno(), bytes([data[500_000] ^ 1]), 500_000)

    report = locfs.json("verify", check=False)

    assert [refusal["id"] for refusal in report["refusals"]] == [damaged["id"]]
    kept, repaired = locfs.json("ls")
    assert kept["id"] == good["id"] and repaired["pinned"] and Path(repaired["path"]).read_bytes() == data


def test_holder_of_damage_found_while_nmd_was_down_is_killed(make_node, http):
    node = make_node({"yarn.nodemanager.recovery.enabled": "true"}).start()
    held = Held(node, "true", "cat a", "--file", http.add("a", b"the bytes"))
    node.stop("nmd", sig=signal.SIGKILL)
    (store_of(node) / str(node.json("ls")[0]["content_id"])).write_bytes(b"THE BYTES")
    assert node.json("verify", check=False)["refusals"]

    node.start("nmd")

    wait_for(lambda: "ended with status -1000" in node.log("nmd"), "the container to be killed")
    held.process.communicate(timeout=60)


def test_new_resource_pushes_out_the_least_recently_used(make_node, http):
    node = make_node({TARGET_MB: 3}).start("locfs")
    urls = {name: http.add(name, noise(MB, seed)) for seed, name in enumerate("abcd")}
    paths = {name: fetch(node, urls[name])["path"] for name in "abcad"}

    assert [row["url"] for row in node.json("ls")] == [urls[name] for name in "acd"]
    wait_for(lambda: not os.path.exists(paths["b"]), "the evicted path to go")
    wait_for(lambda: len(list(store_of(node).iterdir())) == 3, "the evicted blob to go")


def test_application_takes_its_resources_and_mounts_with_it(node, http):
    url = http.add("a.tgz", make_tar({"a": b"1"}))

    script = "echo 2 >a.tgz/b; echo $LOCAL_DIRS"
    folder = node.sh(script, "--visibility", "application", "--archive", url).stdout.strip()

    wait_for(lambda: not os.path.exists(folder), "the application's directory to go")
    assert node.json("ls") == [] and not list(store_of(node).iterdir())
    assert not [point for point in mounts_under(node.root) if "appcache" in point]


def test_application_takes_its_mounts_from_a_renamed_appcache(node, http):
    url = http.add("a.tgz", make_tar({"a": b"1"}))

    node.sh("cd $LOCAL_DIRS/../.. && mv appcache moved", "--visibility", "application", "--archive", url)

    wait_for(lambda: not any("/moved/" in point for point in mounts_under(node.root)), "the mounts to go")


def test_writes_in_a_private_archive_last_and_count(node, http):
    url = http.add("a.tgz", make_tar({"a": b"1"}))
    node.sh("head -c 2M /dev/zero >a.tgz/new; rm -f a.tgz/a", "--archive", url)
    wait_for(lambda: node.json("ls")[0]["stored_bytes"] >= 2 * MB, "the writes to be counted")
    node.restart()

    assert node.sh("ls a.tgz/", "--archive", url).stdout == "new\n"


def test_public_tree_is_read_only_but_takes_chmod_and_touch(locfs, http):
    root = Path(fetch(locfs, http.add("a.tgz", make_tar({"a": b"1"})), "--visibility", "public")["path"])
    for write in (root / "a").unlink, (root / "d").mkdir, lambda: (root / "a").write_bytes(b"2"):
        with pytest.raises(OSError) as refusal:
            write()
        assert refusal.value.errno == errno.EROFS
    (root / "a").chmod(0o755)
    os.utime(root / "a", (5, 7))
    locfs.restart()

    status = (root / "a").stat()
    assert (status.st_mode & 0o777, status.st_mtime, (root / "a").read_bytes()) == (0o755, 7, b"1")


def test_listings_follow_the_cache(locfs, http):
    public = locfs.local_dir / "filecache"
    assert os.listdir(public) == [] and sorted(os.listdir(locfs.local_dir)) == ["filecache", "usercache"]
    row = fetch(locfs, http.add("a", b"1"), "--visibility", "public")
    assert os.listdir(public) == [str(row["id"])]

    locfs.nmctl("evict", row["id"])

    assert os.listdir(public) == [] and not os.path.exists(row["path"])


def upload_of_zip(seed: int) -> dict[str, bytes]:
    return {"changes": noise(20_000 + seed, seed), **{f"{n}.jar": noise(n * 150_000, n) for n in range(1, 7)}}


@pytest.mark.parametrize(
    "suffix, members, pack",
    [
        ("zip", upload_of_zip, lambda members: make_zip(members, zipfile.ZIP_STORED)),
        ("tar", lambda seed: {"m": noise(3 * MB)}, lambda members: make_tar(members, "")),
        ("bin", lambda seed: {"": noise(3 * MB)}, lambda members: members[""]),
    ],
)
def test_same_bytes_under_a_new_url_are_stored_once(make_node, http, suffix, members, pack):
    node = make_node({"locfs.sync-delay-ms": 0}).start("locfs")
    first, second = (fetch(node, http.add(f"{n}.{suffix}", pack(members(n)))) for n in (10, 20))
    wait_for(lambda: node.json("ls")[1]["saved_bytes"] > 2.8 * MB, "the second copy to be given up")
    assert stored_on_disk(node) < 3.3 * MB

    node.nmctl("evict", first["id"])
    node.restart()
    http.files.clear()

    wait_for(Path(second["path"]).exists, "the user's directory")
    assert {name: Path(second["path"], name).read_bytes() for name in members(20)} == members(20)
    assert node.json("verify")["refusals"] == []
    node.nmctl("evict", "--all")
    assert not list(store_of(node).iterdir())


def test_equal_crc_alone_shares_nothing(make_node, http):
    node = make_node({"locfs.sync-delay-ms": 0}).start("locfs")
    data = noise(MB)
    # Adding CRC-32's own polynomial to a message leaves its CRC as it was.
    twin = (int.from_bytes(data, "little") ^ 0x1DB710641 << 8000).to_bytes(MB, "little")
    shared = noise(MB, 2)
    zips = [make_zip({"m": member, "shared": shared}, zipfile.ZIP_STORED) for member in (data, twin)]
    assert zips[0][14:18] == zips[1][14:18] and data != twin
    rows = [fetch(node, http.add(f"{n}.zip", packed)) for n, packed in enumerate(zips)]

    wait_for(lambda: node.json("ls")[1]["saved_bytes"], "the sharing")

    assert [Path(row["path"], "m").read_bytes() for row in rows] == [data, twin]


def test_blob_without_a_record_is_deleted_at_the_next_start(locfs, http):
    row = fetch(locfs, http.add("a", b"1"))
    (store_of(locfs) / "4242").write_bytes(b"left by a crash")

    locfs.restart()

    wait_for(lambda: os.listdir(store_of(locfs)) == [str(row["id"])], "the orphan to go")


def test_blob_whose_id_went_to_another_disk_is_deleted_at_the_next_start(make_node, http):
    node = make_node(disks=2).start("locfs")
    row = fetch(node, http.add("a", b"1"))
    node.stop()
    home, other = (folder / ".locfs/store" / str(row["content_id"]) for folder in node.local_dirs)
    other.write_bytes(b"left by a crash")

    with open(other, "rb") as orphan, open(home, "rb") as blob:
        node.start("locfs")

        wait_for(lambda: os.fstat(orphan.fileno()).st_nlink == 0, "the orphan to go")
        assert os.fstat(blob.fileno()).st_nlink == 1


def test_damaged_tracker_gives_an_empty_cache_and_says_so(node, http):
    url = http.add("a.tgz", make_tar({"a": b"1"}))
    node.sh("echo 2 >a.tgz/written", "--archive", url)
    node.stop()
    with open(node.state_dir / "locfs/tracker/data.mdb", "r+b") as tracker:
        tracker.write(noise(64 << 10))

    node.start()

    assert node.json("ls") == [] and "the cache starts empty" in node.log("locfs")
    assert node.sh("ls a.tgz/", "--archive", url).stdout == "a\n"


def test_state_diagrams_in_the_docs_are_the_tables():
    page = (Path(__file__).parents[2] / "docs/states.md").read_text()

    for program in "locfs", "nmd":
        assert subprocess.check_output([program, "--states"], text=True) in page
