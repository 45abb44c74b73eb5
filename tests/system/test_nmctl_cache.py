"""nmctl fetch, ls, info, pin, unpin, evict and verify."""

import os
import random

from harness import Terminal, make_tar, wait_for

KB = 1 << 10


def fetch(node, name: str, size: int, *options) -> int:
    [resource] = node.json("fetch", node.file(name, random.Random(name).randbytes(size)), *options)
    return resource["id"]


def ids(resources) -> list[int]:
    return [resource["id"] for resource in resources]


def test_fetch_ends_when_every_byte_is_there(locfs, http):
    data = random.Random(1).randbytes(3000 * KB)
    urls = [http.add("plain", data), "--archive", http.add("a.tgz", make_tar({"m": b"member"}))]

    resources = {r["type"]: r for r in locfs.json("fetch", *urls)}
    http.files.clear()

    assert resources["FILE"]["fetched_bytes"] == len(data) and resources["FILE"]["holders"] == []
    with open(resources["FILE"]["path"], "rb") as file:
        assert file.read() == data
    assert os.listdir(resources["ARCHIVE"]["path"]) == ["m"]


def test_fetch_completes_what_a_lazy_fetch_began(locfs, http):
    url = http.add("big", random.Random(2).randbytes(20000 * KB))
    [lazy] = locfs.json("fetch", "--policy", "on-demand", url)
    assert lazy.get("fetched_bytes", 0) < lazy["source_bytes"]

    [whole] = locfs.json("fetch", url)

    assert (whole["id"], whole["fetched_bytes"]) == (lazy["id"], lazy["source_bytes"])


def test_fetch_shows_progress_only_on_a_terminal(locfs, http):
    url = http.add("big", bytes(8192 * KB))
    http.stall("big", 4096 * KB)
    with Terminal(locfs.command("fetch", url)) as terminal:
        terminal.expect("of 8.0M  0 of 1 done")
        http.resume()

        assert terminal.wait() == 0 and "100%" in terminal.read()
    assert locfs.nmctl("fetch", url).stderr == ""


def test_one_failure_does_not_stop_the_other_fetches(locfs):
    result = locfs.nmctl("fetch", locfs.files / "absent", locfs.file("here", "x"), check=False)

    assert result.returncode == 1 and "absent" in result.stderr and "here" in result.stdout


def test_ls_filters_and_sorts(locfs):
    middle, large = fetch(locfs, "b", 20 * KB), fetch(locfs, "c", 300 * KB, "--visibility", "PUBLIC")
    small = fetch(locfs, "a", 1, "--user", "alice")

    assert ids(locfs.json("ls", "--sort", "size")) == [large, middle, small]
    assert ids(locfs.json("ls", "--sort", "url", "-r")) == [large, middle, small]
    assert ids(locfs.json("ls", "--user", "alice")) == [small]
    assert ids(locfs.json("ls", "--visibility", "public")) == [large]
    assert ids(locfs.json("ls", "--url", "files/b")) == [middle]
    assert locfs.json("ls", "--older-than", "1h") == []
    titles, row = (line.split() for line in locfs.nmctl("ls", "--user", "alice").stdout.splitlines())
    shown = dict(zip(titles, row, strict=True))
    assert [shown[t] for t in ("VISIBILITY", "OWNER", "SIZE", "FETCHED", "HOLDERS")] == [
        "PRIVATE",
        "alice",
        "1B",
        "100%",
        "0",
    ]


def test_info_takes_an_id_or_a_source(locfs):
    first, _ = fetch(locfs, "a", 10), fetch(locfs, "ab", 20)

    assert locfs.json("info", "a", cwd=locfs.files)["id"] == first
    assert f"file://{locfs.files}/a\n" in locfs.nmctl("info", first).stdout
    for command in ("info", "pin", "unpin", "evict", "verify"):
        for unknown in ("999999", "/absent"):
            assert locfs.nmctl(command, unknown, check=False).returncode == 1


def test_control_characters_never_reach_the_terminal(locfs):
    name = 'a\033[2J\u009b\u202e\n"\\b'
    [resource] = locfs.json("fetch", locfs.file(name, "x"))
    assert resource["path"].endswith(name)

    for arguments in (
        ["ls"],
        ["ls", "--json"],
        ["info", resource["id"]],
        ["fetch", f"/absent{name}"],
        [name],
    ):
        result = locfs.nmctl(*arguments, check=False)

        assert (result.stdout + result.stderr).replace("\n", "").isprintable()


def test_evict_by_id_user_age_and_size(locfs):
    oldest, older, newest = (fetch(locfs, name, 1024 * KB) for name in "abc")
    alices, named = fetch(locfs, "d", 1, "--user", "alice"), fetch(locfs, "e", 1)

    assert "Would evict 5 resources" in locfs.nmctl("evict", "--all", "--dry-run").stdout
    assert locfs.nmctl("evict", check=False).returncode == 2
    assert ids(locfs.json("evict", "--older-than", "1d")["resources"]) == []
    assert ids(locfs.json("evict", named)["resources"]) == [named]
    assert ids(locfs.json("evict", "--user", "alice")["resources"]) == [alices]
    assert ids(locfs.json("evict", "--to-size", "1500k")["resources"]) == [oldest, older]
    assert ids(locfs.json("evict", "--older-than", "0")["resources"]) == [newest]


def test_a_pin_protects_until_it_is_lifted(locfs):
    first, second = fetch(locfs, "a", 1), fetch(locfs, "b", 1, "--pin")
    locfs.nmctl("pin", first)

    locfs.nmctl("evict", "--all")
    assert "pin" in locfs.nmctl("evict", first, check=False).stderr
    locfs.nmctl("unpin", first)
    locfs.nmctl("evict", "--all")

    assert ids(locfs.json("ls")) == [second]


def test_evict_names_the_holder_of_what_is_in_use(node):
    run = node.nmctl_in_background("run", "--file", node.file("f", "x"), "sleep", "600")
    [container] = wait_for(lambda: [c for c in node.json("ps") if c["state"] == "RUNNING"])
    [resource] = node.json("ls", "--holder", container["id"])

    result = node.nmctl("evict", resource["id"], check=False)

    assert result.returncode == 1 and container["id"] in result.stderr
    assert ids(node.json("ls")) == [resource["id"]]
    run.terminate()
    run.communicate()


def test_verify_passes_a_sound_cache(locfs):
    fetch(locfs, "a", 100 * KB)

    assert locfs.nmctl("verify").stdout == "Checked 1 resource: 0 damaged\n"
