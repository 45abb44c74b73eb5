"""What a user sees when a source, the configuration or the command line is wrong."""

import random
import subprocess

import pytest

from harness import Node, make_tar, make_zip, wait_for

NOISE = random.Random(0).randbytes(200_000)


@pytest.fixture(scope="module")
def shared():
    with Node({"nmd.user": "nobody"}) as node:
        node.start().nmctl("fetch", node.file("sound", "x"))
        assert stored_files(node)
        yield node


def stored_files(node) -> set[str]:
    """A bind mount that is not recursive shows the disk under locfs."""
    script = 'mount --bind "$1" "$1/files" && find "$1/files/local0" -type f -size +0 -path "*/store/*"'
    return set(
        subprocess.check_output(["unshare", "-m", "sh", "-c", script, "-", node.root], text=True).split()
    )


def assert_fails_before_launch(node, url, cause: str, *options):
    before = node.json("ls"), stored_files(node)

    result = node.nmctl("run", *options, "--", "echo", "launched", check=False, user="nobody")

    assert (result.returncode, result.stdout) == (1, "")
    assert "-1000" in result.stderr and str(url) in result.stderr and cause.lower() in result.stderr.lower()
    wait_for(lambda: (node.json("ls"), stored_files(node)) == before, "the failed resource to go")


def test_a_missing_source(shared, http):
    assert_fails_before_launch(shared, shared.files / "no", "no such file", "--file", shared.files / "no")
    assert_fails_before_launch(shared, http.url("no"), "404", "--file", http.url("no"))


def test_an_unreadable_source(shared):
    path = shared.file("unreadable", "x")
    path.chmod(0o600)

    assert_fails_before_launch(shared, path, "denied", "--file", path)


def test_a_changed_source(shared):
    path = shared.file("changed", "x")

    assert_fails_before_launch(shared, path, "changed on src filesystem", "--file", path, "--timestamp", 1000)


def test_a_public_file_that_is_not_public(shared):
    path = shared.file("closed/file", "x")
    path.parent.chmod(0o750)
    subprocess.run(["chown", "nobody", path.parent], check=True)

    assert_fails_before_launch(
        shared, path, "not publicly accessible", "--file", path, "--visibility", "public"
    )


def test_an_unknown_scheme(shared):
    assert_fails_before_launch(shared, "gopher://127.0.0.1/a", "gopher", "--file", "gopher://127.0.0.1/a")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("cut.tgz", make_tar({"a": NOISE})[:100_000], "truncated"),
        ("cut.tar", make_tar({"a": NOISE}, "")[:100_000], "truncated"),
        ("cut.zip", make_zip({"a": NOISE})[:100_000], "truncated"),
        ("out.tgz", make_tar({"a": NOISE, "../escaped": b"x"}), "../escaped"),
        ("out.zip", make_zip({"a": NOISE, "../escaped": b"x"}), "../escaped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive(shared, name, data, cause):
    path = shared.file(name, data)

    assert_fails_before_launch(shared, path, cause, "--archive", path)


def test_a_source_that_hangs_meets_a_deadline_and_delays_nobody(make_node, http):
    node = make_node({"locfs.source.timeout-ms": 1000}).start()
    url = http.add("hangs", b"x")
    http.stall("hangs")
    with node.nmctl_in_background("run", "--file", url, "true") as stuck:
        wait_for(lambda: http.stalled)

        assert node.sh("cat other", "--file", http.add("other", b"served")).stdout == "served"
        error = stuck.communicate(timeout=60)[1]
    assert stuck.returncode == 1 and "-1000" in error and url in error


@pytest.mark.parametrize("program", ["locfs", "nmd", "nmctl"])
def test_malformed_configuration_names_file_line_and_key(make_node, program):
    node = make_node()
    (node.conf / "core-site.xml").write_text(
        "<configuration>\n\n<property><name>a.b</name><value></property>"
    )
    command = [program, "--conf", node.conf, *(["ls"] if program == "nmctl" else [])]

    result = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert result.returncode == 1 and f"{node.conf}/core-site.xml:3: a.b: " in result.stderr


@pytest.mark.parametrize(
    ("program", "key"),
    [
        ("locfs", "locfs.policy"),
        ("locfs", "yarn.nodemanager.localizer.cache.target-size-mb"),
        ("nmd", "yarn.nodemanager.resource.memory-mb"),
    ],
)
def test_a_bad_value_names_file_line_and_key(make_node, program, key):
    node = make_node({key: "8 GB"})

    assert node.spawn(program).wait(60) == 1
    assert f"{node.conf}/yarn-site.xml:{len(node.settings) + 1}: {key}: " in node.log(program)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate",
        "run",
        "run --policy soon true",
        "run --env =x true",
        "run --file= true",
        "run --file /a/same --file /b/same true",
        "ls extra",
        "ls --bad",
        "ls --sort colour",
        "evict --to-size 1.5x",
        "evict --older-than old",
        "fetch",
        "kill --signal WAT c",
        "pin",
    ],
)
def test_bad_usage_exits_with_2_and_says_where_help_is(shared, arguments):
    result = shared.nmctl(*arguments.split(), check=False)

    assert (result.returncode, result.stdout) == (2, "") and "--help" in result.stderr
