"""Archives under the mount, against what tar and unzip make of them."""

import gzip
import io
import json
import os
import random
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import tree_listing
from harness import make_tar, make_zip
from tree_listing import list_tree, without_directory_times

ZONE = "EST5EDT,M3.2.0,M11.1.0"
ENV = os.environ | {"TZ": ZONE, "LC_ALL": "C.UTF-8"}
NAMES = ["a", "B", "with space", "é", "e\u0301", "名前", "-dash", ".hidden", "$x", "q'\"", "n" * 101]
SIZES = [0, 1, 511, 512, 513, 4095, 4096, 32768, 65535, 65536, 200_000, 1_100_000]


# Each packs the current directory into $OUT.
TAR_TOOLS = {
    "gnu.tar": "tar --format=gnu -cf $OUT .",
    "sparse.tgz": "tar --format=gnu --sparse -czf $OUT .",
    "pax-sparse.tar.gz": "tar --format=posix --sparse -czf $OUT .",
    "pax-sparse-0.0.tar": "tar --format=posix --sparse-version=0.0 -cf $OUT .",
    "oldgnu-labelled.tar": "tar --format=oldgnu --label=volume -cf $OUT .",
    "twice.tar": "tar -cf $OUT . && tar -rf $OUT .",
    "members.tar.gz": "tar -c . | split -b 300000 --filter='gzip -1' >$OUT",
    "python.tar.gz": "python3 -IS -m tarfile -c $OUT .",
}
SHORT_NAME_TOOLS = {"v7.tar": "tar --format=v7 -cf $OUT .", "ustar.tgz": "tar --format=ustar -czf $OUT ."}
ZIP_TOOLS = {
    "infozip.zip": "zip -qry $OUT .",
    "stored.zip": "zip -qry0 $OUT .",
    "dos-times.zip": "zip -qryX $OUT .",
    "zip64.zip": "zip -qry -fz $OUT .",
    # zip cannot write a symlink to a pipe.
    "descriptors.jar": "zip -qr - . | cat >$OUT",
    "commented.zip": "echo 'a comment' | zip -qryz $OUT .",
    "prefixed.zip": "{ echo '#!/bin/sh'; zip -qr - . | cat; } >$OUT",
    "adjusted.zip": "zip -qry $OUT.0 . && { echo '#!/bin/sh'; cat $OUT.0; } >$OUT && zip -qA $OUT",
    "python.zip": "python3 -IS -m zipfile -c $OUT .",
}


def shell(script: str, folder: Path, **env) -> None:
    subprocess.run(["bash", "-o", "pipefail", "-ec", script], cwd=folder, env=ENV | env, check=True)


def write_random_file(path: Path, rng: random.Random) -> None:
    size = rng.choice(SIZES)
    with open(path, "wb") as file:
        if rng.random() < 0.2:
            for offset in rng.sample(range(0, 1 << 20, 1 << 16), 6):
                file.seek(offset)
                file.write(rng.randbytes(700))
            file.truncate((1 << 20) + size)
        else:
            pattern = rng.randbytes(rng.choice([7, 5000, 70_000]))
            file.write((pattern * (size // len(pattern) + 1))[:size])


def make_random_tree(top: Path, seed: int, names: list[str], dangling: bool = True) -> Path:
    rng, folders, files = random.Random(seed), [top], []
    top.mkdir()
    for number in range(30):
        path = rng.choice(folders[:6]) / f"{rng.choice(names)}{number}"
        kind = rng.choice(["folder", "file", "file", "file", "symlink", "hard link"]) if files else "file"
        if kind == "folder":
            path.mkdir()
            folders.append(path)
        elif kind == "symlink":
            inside = os.path.relpath(rng.choice(files), path.parent)
            path.symlink_to(rng.choice([inside, "/no/such", "../up"]) if dangling else inside)
        elif kind == "hard link":
            path.hardlink_to(rng.choice(files))
        else:
            write_random_file(path, rng)
            files.append(path)
    for path in sorted(top.rglob("*")):
        # At noon, UTC: stock and unzip disagree about the hour in which clocks change.
        mtime_ns = (rng.randrange(4000, 24000) * 86400 + 43200) * 10**9 + rng.randrange(10**12)
        os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)
    return top


def pack(node, tools: dict[str, str], tree: Path) -> list[Path]:
    for name, script in tools.items():
        shell(script, tree, OUT=str(node.files / name))
    return [node.files / name for name in tools]


def list_under_mount(node, archives: list[Path], *options) -> dict[str, dict]:
    links = [word for archive in archives for word in ("--archive", archive)]
    program = [sys.executable, "-IS", tree_listing.__file__, *(archive.name for archive in archives)]
    return json.loads(node.nmctl("run", *links, *options, "--", *program).stdout)


def untar(archive: Path, folder: Path) -> dict:
    folder.mkdir()
    shell('tar -xf "$IN" --warning=no-timestamp', folder, IN=str(archive))
    return list_tree(folder)


def unzip_as_stock(archive: Path, folder: Path) -> dict:
    """Stock leaves empty directories out, and turns a symlink into a file that holds its target."""
    folder.mkdir()
    # Bytes before the zip are a warning, which is status 1.
    shell(
        'unzip -qq "$IN" 2>/dev/null || [ $? = 1 ]; find . -mindepth 1 -type d -empty -delete',
        folder,
        IN=str(archive),
    )
    for link in [path for path in folder.rglob("*") if path.is_symlink()]:
        target = os.readlink(link)
        link.unlink()
        link.write_text(target)
        os.utime(link, ns=(0, 0))
    return without_directory_times(list_tree(folder))


@pytest.fixture
def node(make_node):
    node = make_node()
    node.env["TZ"] = ZONE
    return node.start()


SEEDS = [(1, "PUBLIC", "prefetch"), (2, "PRIVATE", "on-demand")] + [
    pytest.param(seed, "APPLICATION", "eager", marks=pytest.mark.slow) for seed in range(3, 13)
]


@pytest.mark.parametrize("seed, visibility, policy", SEEDS)
def test_tars_equal_what_tar_extracts(node, tmp_path, seed, visibility, policy):
    archives = pack(node, TAR_TOOLS, make_random_tree(tmp_path / "long", seed, NAMES))
    archives += pack(node, SHORT_NAME_TOOLS, make_random_tree(tmp_path / "short", seed, NAMES[:4]))

    found = list_under_mount(node, archives, "--visibility", visibility, "--policy", policy)

    for archive in archives:
        assert len(found[archive.name]) == 30
        assert found[archive.name] == untar(archive, tmp_path / archive.name), archive.name


@pytest.mark.parametrize("seed, visibility, policy", SEEDS)
def test_zips_equal_what_unzip_extracts(node, tmp_path, seed, visibility, policy):
    archives = pack(node, ZIP_TOOLS, make_random_tree(tmp_path / "tree", seed, NAMES, dangling=False))

    found = list_under_mount(node, archives, "--visibility", visibility, "--policy", policy)

    for archive in archives:
        expected = unzip_as_stock(archive, tmp_path / archive.name)
        tree = without_directory_times(found[archive.name])
        # unzip gives a symlink no time.
        for name in [name for name, entry in expected.items() if entry.get("mtime_ns") == 0]:
            tree[name]["mtime_ns"] = 0
        assert len(tree) > 15
        assert tree == expected, archive.name


def test_member_beneath_a_symlink_lands_where_tar_puts_it(node, tmp_path):
    tree = tmp_path / "tree"
    (tree / "lib").mkdir(parents=True)
    shell(
        "echo 1 >lib/a; ln -s lib lib64; tar -cf $OUT --no-recursion lib lib64 lib64/a",
        tree,
        OUT=str(node.files / "a.tar"),
    )

    found = list_under_mount(node, [node.files / "a.tar"])["a.tar"]

    assert "lib/a" in found
    assert without_directory_times(found) == without_directory_times(
        untar(node.files / "a.tar", tmp_path / "out")
    )


def test_name_that_is_not_utf8_keeps_its_bytes(node):
    name = os.fsdecode(b"caf\xe9")
    archives = [
        node.file("a.tgz", make_tar({name: b"1"})),
        node.file("a.zip", make_zip({"cafe": b"1"}).replace(b"cafe", b"caf\xe9")),
    ]

    assert [list(tree) for tree in list_under_mount(node, archives).values()] == [[name], [name]]


def tar_header(name: str, size: int = 0) -> bytes:
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_that_counts(entries: int) -> bytes:
    zip64_end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, entries, entries, 46, 0)
    return bytes(46) + zip64_end + struct.pack("<4sIQI", b"PK\6\7", 0, 46, 1) + make_zip({})


def zip_that_claims(size: int) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"1")
        archive.filelist[0].file_size = size
    return out.getvalue()


def test_archive_past_a_limit_or_unreadable_is_refused_with_the_cause(node):
    """None of these has the bytes that it announces, so a refusal by its limit came before any work."""
    shell("echo 1 >a; zip -q -P secret locked.zip a", node.files)
    cases = {
        node.file("deep.tar", tar_header("d/" * 257 + "f")): "256 levels",
        node.file("name.tar", tar_header("n" * 256)): "255 bytes",
        node.file("huge.tgz", gzip.compress(tar_header("a", 1 << 50))): "expands past the limit",
        node.file("huge.zip", zip_that_claims(1 << 50)): "expands past the limit",
        node.file("many.zip", zip_that_counts(4_000_001)): "4000000 entries",
        node.file("lzma.zip", make_zip({"a": b"1"}, zipfile.ZIP_LZMA)): "LZMA",
        node.files / "locked.zip": "encrypted",
    }
    for archive, cause in cases.items():
        result = node.sh("echo ran", "--archive", archive, check=False)

        assert result.stdout == "" and "-1000" in result.stderr
        assert cause in result.stderr and str(archive) in result.stderr
    assert node.json("ls") == []


def tar_of_empty_files(count: int) -> bytes:
    """Made from one header, since tarfile would take a minute."""
    header = tar_header("0000/000")
    base = sum(header[:148] + b" " * 8 + header[156:]) - sum(b"0000/000")
    out = io.BytesIO()
    with gzip.open(out, "wb", compresslevel=1) as packed:
        for folder in range(count // 1000):
            names = [b"%04d/%03d" % (folder, file) for file in range(1000)]
            packed.write(
                b"".join(
                    name + header[8:148] + b"%06o\0 " % (base + sum(name)) + header[156:] for name in names
                )
            )
    return out.getvalue()


@pytest.mark.parametrize("count", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_many_entries_cost_memory_and_disk_in_proportion(node, count):
    def worker_peak_bytes() -> int:
        status = Path(f"/proc/{node.json('status')['locfs']['worker_pid']}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    archive = node.file("many.tgz", tar_of_empty_files(count))
    node.sh("true", "--archive", node.file("few.tgz", tar_of_empty_files(1000)))
    before = worker_peak_bytes()

    listed = node.sh("ls many.tgz/ | wc -l; ls many.tgz/0077 | wc -l", "--archive", archive).stdout

    assert listed.split() == [str(count // 1000), "1000"]
    assert worker_peak_bytes() - before < 600 * count
    assert sum(path.stat().st_blocks for path in node.state_dir.rglob("*")) * 512 < 300 * count
