"""file: sources, and the checks that every kind of source shares."""

import os

import pytest


def refusal(node, source, *options) -> str:
    result = node.nmctl("fetch", *options, source, check=False)
    assert result.returncode == 1
    return result.stderr


def test_wrong_timestamp_is_refused_with_both_times(locfs):
    path = locfs.file("f", "data")
    os.utime(path, ns=(0, 1_600_000_000_123_456_789))
    locfs.nmctl("fetch", "--timestamp", 1600000000123, path)
    assert "changed on src filesystem - expected: 1600000000000, was: 1600000000123" in refusal(
        locfs, path, "--timestamp", 1600000000000
    )


@pytest.mark.parametrize(
    ("source", "closed", "mode"),
    [("a/b/f", "a/b/f", 0o640), ("a/b/f", "a", 0o754), ("a", "a/b", 0o751), ("a", "a/b/f", 0o600)],
)
def test_public_needs_every_part_open_to_others(locfs, source, closed, mode):
    locfs.file("a/b/f", "data")
    (locfs.files / closed).chmod(mode)
    message = refusal(locfs, locfs.files / source, "--visibility", "public")
    assert "is not publicly accessible" in message and str(locfs.files / closed) in message
    locfs.nmctl("fetch", "--visibility", "private", locfs.files / source)


def test_closing_a_directory_takes_effect_at_once(locfs):
    first, second = locfs.file("a/first", "1"), locfs.file("a/second", "2")
    first.parent.chmod(0o711)
    locfs.nmctl("fetch", "--visibility", "public", first)
    first.parent.chmod(0o700)
    assert "is not publicly accessible" in refusal(locfs, second, "--visibility", "public")


def test_symlink_does_not_make_a_file_public(locfs):
    secret = locfs.file("closed/secret", "data")
    secret.parent.chmod(0o700)
    (locfs.files / "link").symlink_to(secret)
    url = (locfs.files / "link").as_uri()
    assert "is not publicly accessible" in refusal(locfs, url, "--visibility", "public")


def test_directory_is_copied_as_stock_copies_it(node):
    for name in "d/a b%20#?", "d/sub/é", "d/.sub.crc", "outside":
        node.file(name, name)
    (node.files / "d/empty").mkdir()
    (node.files / "d/link").symlink_to("../outside")
    (node.files / "d/dangling").symlink_to("nowhere")
    listing = node.sh(
        "cd d; find . -mindepth 1 -printf '%y %P\n'; cat link a*", "--file", node.files / "d"
    ).stdout
    assert sorted(listing.splitlines()) == [
        *("d empty", "d sub", "f a b%20#?", "f link", "f sub/é"),
        "outsided/a b%20#?",
    ]


def test_change_deep_in_a_directory_makes_a_new_version(node):
    for text in "old", "new":
        node.file("d/sub/f", text)
        assert node.sh("cat d/sub/f", "--file", node.files / "d").stdout == text


def test_symlink_cycle_is_refused(locfs):
    locfs.file("d/sub/f", "data")
    for name in "one", "two":
        (locfs.files / "d/sub" / name).symlink_to("..")
    assert "symlink to a directory above it" in refusal(locfs, locfs.files / "d")


def test_fifo_is_refused(locfs):
    locfs.file("d/f", "data")
    os.mkfifo(locfs.files / "d/pipe")
    assert "pipe" in refusal(locfs, locfs.files / "d")


def test_rewrite_that_keeps_size_and_time_never_gives_other_bytes(node):
    path = node.file("f", b"a" * (32 << 20))
    script = f"cp -p {path} {path}.old; printf b | dd of={path} bs=1M seek=31 conv=notrunc status=none; "
    script += f"touch -r {path}.old {path}; tr -d a <f; echo finished"
    result = node.sh(script, "--policy", "on-demand", "--file", path, check=False)
    assert result.stdout == "" and "changed on src filesystem" in result.stderr
