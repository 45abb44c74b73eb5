"""What locfs gives the kernel before anyone asks: the files ahead of a scan, and attributes after reads."""

import random
import resource
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from harness import make_tar, make_zip, wait_for

PACKERS = {"a.tgz": make_tar, "a.zip": make_zip}


def make_members(count: int) -> dict[str, bytes]:
    """In the order of a walk, with sizes on both sides of a page's end."""
    pick = random.Random(1)
    sizes = [1, 100, 4095, 4096, 4097, 20_000]
    return {f"d{n // 10:03}/f{n % 10}": pick.randbytes(pick.choice(sizes)) for n in range(count)}


def fetch_and_list(node, url: str, *options) -> Path:
    [row] = node.json("fetch", *options, "--archive", url)
    subprocess.run(["find", row["path"]], check=True, stdout=subprocess.DEVNULL, timeout=60)
    return Path(row["path"])


def count_cached(top: Path, names: list[str]) -> int:
    pages = subprocess.check_output(["fincore", "-no", "PAGES", *names], cwd=top, text=True, timeout=60)
    return sum(int(count) > 0 for count in pages.split())


@pytest.mark.parametrize("visibility", ["public", "private"])
@pytest.mark.parametrize("name", PACKERS)
def test_files_ahead_of_a_scan_are_cached_with_their_own_bytes(locfs, http, name, visibility):
    members = make_members(2000)
    names = list(members)
    top = fetch_and_list(locfs, http.add(name, PACKERS[name](members)), "--visibility", visibility)

    for member in names[:5]:
        (top / member).read_bytes()

    wait_for(lambda: count_cached(top, names[9:15]) >= 5, "the files ahead of the scan")
    assert count_cached(top, names[1000:]) == 0
    assert {member: (top / member).read_bytes() for member in names} == members


def test_reads_out_of_order_cache_nothing_else(locfs, http):
    members = make_members(400)
    names = list(members)
    top = fetch_and_list(locfs, http.add("a.tgz", make_tar(members)))

    for member in names[:200:-1] + names[:100:20]:
        (top / member).read_bytes()
    # A scan at the other end shows that locfs has had its chance.
    for member in names[150:155]:
        (top / member).read_bytes()

    wait_for(lambda: count_cached(top, names[159:165]) >= 5, "the files ahead of the scan")
    assert count_cached(top, names[:150]) == 5


def test_damaged_member_ahead_of_a_scan_is_not_served(node, http):
    members = make_members(200) | {"d001/f6": b"a text to be damaged"}
    archive = make_zip(members, zipfile.ZIP_STORED).replace(b"to be damaged", b"that is wrong")
    script = "find a/ >/dev/null; cat a/d000/* >/dev/null; sleep 0.2; cat a/d001/f6"

    result = node.sh(script, "--archive", http.add("a.zip", archive) + "#a", check=False)

    assert result.stdout == ""
    assert "member f6: its CRC" in result.stderr


def test_stat_after_a_read_does_not_wait_for_locfs(locfs, http):
    members = make_members(2000)
    top = fetch_and_list(locfs, http.add("a.tgz", make_tar(members)))
    # Backwards, so that each is read by a request of its own.
    unread = [top / name for name in reversed(members)]

    def stats_stay_in_the_kernel() -> bool:
        """A stat would itself refresh a file, so each try takes new ones."""
        files, unread[:100] = unread[:100], []
        assert files, "each batch had to ask locfs"
        for file in files:
            file.read_bytes()
        time.sleep(0.2)
        before = resource.getrusage(resource.RUSAGE_THREAD)
        for file in files:
            file.stat()
        after = resource.getrusage(resource.RUSAGE_THREAD)
        return after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw < 5

    for _ in range(2):
        wait_for(stats_stay_in_the_kernel)
