"""What locfs fetches, when, and what happens when it cannot."""

import os
import random
import signal
import struct
import subprocess
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import make_tar, make_zip, wait_for

MB = 1 << 20


def noise(size: int, seed: int = 1) -> bytes:
    return random.Random(seed).randbytes(size)


def fetch(node, url, policy="on-demand", kind="--file") -> Path:
    [row] = node.json("fetch", "--policy", policy, kind, url)
    return Path(row["path"])


def read_at(path: Path, offset: int, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


def zip_in_blocks(members: dict[str, bytes], block_sizes) -> bytes:
    """Deflate at level 0, as Java writes it. block_sizes(n) is the size of a member's nth block."""
    body, directory = b"", b""
    for name, data in members.items():
        blocks, done = [], 0
        while done < len(data):
            piece = data[done : done + block_sizes(len(blocks))]
            done += len(piece)
            blocks.append(struct.pack("<BHH", done == len(data), len(piece), len(piece) ^ 0xFFFF) + piece)
        packed = b"".join(blocks)
        fields = struct.pack(
            "<5H3I2H", 20, 0, 8, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), 0
        )
        directory += b"PK\1\2\x14\0" + fields + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + fields + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def test_on_demand_fetches_only_around_what_is_read(locfs, http):
    data = noise(32 * MB)
    path = fetch(locfs, http.add("big", data))

    assert read_at(path, 20 * MB, 5000) == data[20 * MB : 20 * MB + 5000]

    [row] = locfs.json("ls")
    assert 0 < row["fetched_bytes"] <= 2 * MB and http.bytes_sent <= 2 * MB + 1


def test_prefetch_launches_first_and_then_fetches_everything(node, http):
    data = noise(20 * MB)
    url = http.add("big", data)
    http.stall("big", 10 * MB)

    assert node.sh("stat -Lc %s big", "--file", url).stdout == f"{len(data)}\n"

    http.resume()
    wait_for(lambda: node.json("ls")[0]["fetched_bytes"] == len(data), "the fill")


def test_fill_finishes_though_every_processor_stays_busy(node, http):
    url = http.add("big.jar", noise(40 * MB))
    hogs = [subprocess.Popen(["sha256sum", "/dev/zero"]) for _ in range(os.cpu_count() + 1)]
    try:
        node.sh("true", "--file", url)
        wait_for(lambda: node.json("ls")[0]["fetched_bytes"] == 40 * MB, "the fill")
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def test_eager_waits_for_the_rest_of_a_half_fetched_resource(locfs, http):
    data = noise(4 * MB)
    url = http.add("big", data)
    path = fetch(locfs, url)

    assert fetch(locfs, url, "eager") == path

    del http.files["big"]
    assert path.read_bytes() == data


def test_many_readers_share_one_fetch(locfs, http):
    data = noise(24 * MB)
    path = fetch(locfs, http.add("big", data), "prefetch")
    offsets = random.Random(2).choices(range(len(data)), k=200)

    with ThreadPoolExecutor(16) as readers:
        pieces = list(readers.map(lambda offset: read_at(path, offset, 70000), offsets))

    assert pieces == [data[offset : offset + 70000] for offset in offsets]
    assert path.read_bytes() == data and http.bytes_sent <= len(data) + 1


def test_directory_source_is_a_tree_of_lazy_files(locfs):
    files = {"a": noise(MB), "empty": b"", "sub/b": noise(70000, 2), "sub/deep/c": b"c"}
    for name, data in files.items():
        locfs.file(f"tree/{name}", data)
    root = fetch(locfs, locfs.files / "tree")
    assert locfs.json("ls")[0]["fetched_bytes"] == 0

    assert {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()} == files


@pytest.mark.parametrize(
    "block_sizes",
    [lambda n: 32768, lambda n: {3: 32000, 4: 33536}.get(n, 32768), lambda n: 1000 + 977 * (n % 60)],
    ids=["regular", "irregular-with-the-same-total", "irregular"],
)
def test_level_0_member_reads_right_at_any_offset(locfs, http, block_sizes):
    data = noise(3 * MB + 17)
    root = fetch(locfs, http.add("a.zip", zip_in_blocks({"m": data}, block_sizes)), kind="--archive")

    for offset in 3 * MB, 4 * 32768, 0, MB - 1:
        assert read_at(root / "m", offset, 9000) == data[offset : offset + 9000]
    assert (root / "m").read_bytes() == data


def test_end_of_a_level_0_member_is_read_without_its_middle(locfs, http):
    data = noise(16 * MB)
    root = fetch(locfs, http.add("a.zip", zip_in_blocks({"m": data}, lambda n: 32768)), kind="--archive")

    assert read_at(root / "m", len(data) - 100, 100) == data[-100:]
    assert http.bytes_sent < 2 * MB


@pytest.mark.parametrize("policy", ["on-demand", "prefetch", "eager"])
@pytest.mark.parametrize("size", [100, 3 * MB + 100], ids=["small", "large"])
@pytest.mark.parametrize("level_0", [False, True], ids=["stored", "blocks"])
def test_nobody_finishes_reading_a_damaged_member(node, http, policy, size, level_0):
    members = {"m": noise(size) + b"good", "other": noise(MB, 2)}
    packed = zip_in_blocks(members, lambda n: 32768) if level_0 else make_zip(members, zipfile.ZIP_STORED)
    url = http.add("a.zip", packed.replace(members["m"][-8:], members["m"][-8:-4] + b"evil"))

    result = node.sh(
        "cat x/m >/dev/null; echo went on", "--policy", policy, "--archive", f"{url}#x", check=False
    )

    assert result.stdout == "" and "-1000" in result.stderr
    assert url in result.stderr and "CRC" in result.stderr
    wait_for(lambda: node.json("ls") == [], "the resource to be forgotten")


def start_reader(node, url, policy="on-demand"):
    """A container that has started, and reads the file when the returned path is touched."""
    go = node.files / "go"
    script = f"echo started; until [ -e {go} ]; do sleep 0.01; done; cksum <big; echo went on"
    reader = node.nmctl_in_background("run", "--policy", policy, "--file", url, "--", "bash", "-c", script)
    assert reader.stdout.readline() == "started\n"
    return reader, go


@pytest.mark.parametrize("replacement", [None, noise(4 * MB, 2)], ids=["deleted", "changed"])
def test_reader_of_a_lost_source_is_killed_before_it_sees_an_error(node, http, replacement):
    url = http.add("big", noise(4 * MB))
    reader, go = start_reader(node, url)
    http.files.pop("big") if replacement is None else http.add("big", replacement)

    go.touch()

    out, err = reader.communicate(timeout=60)
    assert out == "" and "-1000" in err and url in err and "Input/output error" not in err


def test_failed_fill_kills_nobody(node, http):
    url = http.add("big", noise(20 * MB))
    http.stall("big", 1)
    reader, _ = start_reader(node, url, "prefetch")
    http.statuses["big"] = 404
    http.resume()

    wait_for(lambda: node.json("ls")[0].get("error"), "the fill to fail")

    assert reader.poll() is None and node.json("ls")[0]["holders"]
    reader.terminate()
    reader.communicate(timeout=60)


def test_read_that_fails_while_nmd_is_down_waits_for_it(make_node, http):
    node = make_node({"yarn.nodemanager.recovery.enabled": "true"}).start()
    url = http.add("big", noise(4 * MB))
    reader, go = start_reader(node, url)
    node.stop("nmd", sig=signal.SIGKILL)
    del http.files["big"]
    go.touch()
    wait_for(lambda: "its readers wait for nmd" in node.log("locfs"), "the read to fail")

    node.start("nmd")

    wait_for(lambda: node.json("ls") == [], "the container to be killed")
    assert "went on" not in "".join(path.read_text() for path in node.log_dir.rglob("*out"))
    assert "ended with status -1000" in node.log("nmd")
    reader.communicate(timeout=60)


def test_container_blocked_on_a_stalled_source_can_be_killed(node, http):
    url = http.add("big", noise(4 * MB))
    reader, go = start_reader(node, url)
    http.stall("big", 0)
    go.touch()
    wait_for(lambda: http.stalled, "the read to block")

    node.nmctl("kill", *node.json("ls")[0]["holders"])

    assert reader.communicate(timeout=20)[0] == "" and http.stalled


def test_stalled_file_delays_no_other_of_its_server(locfs, http):
    stuck = fetch(locfs, http.add("stuck", noise(40 * MB)))
    fine = fetch(locfs, http.add("fine", b"fine"))
    http.stall("stuck", 0)
    with ThreadPoolExecutor(20) as readers:
        reads = [readers.submit(read_at, stuck, n * 2 * MB, 1) for n in range(20)]
        wait_for(lambda: http.stalled >= 16, "the reads to block")

        assert fine.read_bytes() == b"fine"

        assert not any(read.done() for read in reads)
        http.resume()


def test_request_for_a_replaced_source_does_not_get_the_download_under_way(node, http):
    old = make_tar({"m": b"old", "rest": noise(MB)})
    url = http.add("a.tgz", old)
    http.stall("a.tgz", len(old) - 1)
    first = node.nmctl_in_background("run", "--archive", url, "--", "true")
    wait_for(lambda: http.stalled, "the download to be under way")
    http.add("a.tgz", make_tar({"m": b"new"}))
    second = node.nmctl_in_background("run", "--archive", url, "--", "cat", "a.tgz/m")
    wait_for(lambda: len(node.json("ls")[0]["holders"]) == 2, "both to wait")

    http.resume()

    assert second.communicate(timeout=60)[0] == "new"
    assert first.communicate(timeout=60) == ("", "")


def test_readers_at_once_cannot_finish_a_damaged_member(locfs, http):
    data = noise(2 * MB) + b"good"
    packed = zip_in_blocks({"m": data}, lambda n: 32768).replace(data[-4:], b"evil")
    http.add("a.zip", packed)
    http.ranges = False
    path = fetch(locfs, http.url("a.zip"), kind="--archive") / "m"

    with ThreadPoolExecutor(9) as readers:
        reads = [readers.submit(read_at, path, offset, MB // 4) for offset in range(0, len(data), MB // 4)]

    # A read that fails in its middle comes back short.
    assert sum(len(read.result()) for read in reads if read.exception() is None) < len(data)


def test_url_past_the_limit_is_refused(locfs, http):
    result = locfs.nmctl("fetch", http.url("a") + "?" + "x" * 40_000, check=False)

    assert result.returncode == 1 and "over the limit of 32 KiB" in result.stderr and not http.requests


def test_later_upload_is_fetched_in_the_order_that_the_first_was_read(node, http):
    data = noise(40 * MB)
    script = "dd if=m of=/dev/null bs=4k skip=7000 count=1"
    node.sh(script, "--policy", "on-demand", "--file", http.add("model-1.bin", data) + "#m")

    fetch(node, http.add("model-2.bin", data), "prefetch")

    wait_for(lambda: node.json("ls")[1]["fetched_bytes"] == len(data), "the fill")
    ranges = [
        r.range[len("bytes=") :].split("-") for r in http.requests if r.name == "model-2.bin" and r.range
    ]
    first_two = [(int(first), int(last)) for first, last in ranges if last not in ("", "0")][:2]
    assert any(first <= 7000 * 4096 <= last < first + 2 * MB for first, last in first_two), ranges


@pytest.mark.parametrize(
    "name, pack", [("a.zip", make_zip), ("a.tgz", make_tar), ("a.bin", lambda m: m["m"])]
)
def test_server_without_ranges_is_read_once(locfs, http, name, pack):
    http.ranges = False
    data = noise(MB)
    path = fetch(locfs, http.add(name, pack({"m": data})), kind="--archive")
    del http.files[name]

    assert (path / "m" if path.is_dir() else path).read_bytes() == data


def test_secrets_in_a_url_reach_no_log(node, http):
    url = http.url("missing").replace("//", "//user:hunter2@") + "?signature=hunter3"

    result = node.sh("true", "--file", url, check=False)

    assert http.url("missing") in result.stderr
    assert "hunter" not in node.log("locfs") + node.log("nmd")


def test_name_that_is_not_utf_8_is_kept(node):
    source = node.file(os.fsdecode(b"caf\xe9"), b"1")

    assert node.sh("cat caf*", "--file", source).stdout == "1"
