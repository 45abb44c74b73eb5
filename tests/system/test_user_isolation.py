"""Under the LinuxContainerExecutor, one user cannot reach another's files, nor use locfs's privileges."""

import base64
import os
import stat
import subprocess
from pathlib import Path

import pytest

from chaos import child_named
from faults import Held, refusal, replaced_file
from harness import Node, make_tar, mounts_under, wait_for

ALICE, BOB, YARN, TEAM = 61001, 61002, 61003, 61004
EXECUTOR = "yarn.nodemanager.linux-container-executor"
SETTINGS = {
    "nmd.user": "test-yarn",
    "yarn.nodemanager.container-executor.class": "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",  # noqa: E501
    f"{EXECUTOR}.nonsecure-mode.limit-users": "false",
    f"{EXECUTOR}.group": "test-yarn",
    "yarn.nodemanager.recovery.enabled": "true",
}


def as_user(uid: int) -> dict:
    return {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}


def can(uid: int, script: str) -> bool:
    result = subprocess.run(
        ["sh", "-c", script], capture_output=True, timeout=60, check=False, **as_user(uid)
    )
    return result.returncode == 0


def read_status(task: Path) -> dict[str, str]:
    return dict(line.split(":\t") for line in (task / "status").read_text().splitlines())


def private_file(node, name: str, data: bytes, uid: int, gid: int = 0, mode: int = 0o600) -> Path:
    path = node.file(name, data)
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


@pytest.fixture(scope="module")
def shared():
    """A node on which Alice's container is running, with a secret file, archive and scratch file."""
    ids = {"test-alice": ALICE, "test-bob": BOB, "test-yarn": YARN}
    passwd = "".join(f"{name}:x:{n}:{n}::/:/bin/sh\n" for name, n in ids.items())
    group = "".join(f"{name}:x:{n}:\n" for name, n in ids.items()) + f"test-team:x:{TEAM}:test-alice\n"
    with (
        replaced_file("/etc/passwd", Path("/etc/passwd").read_text() + passwd),
        replaced_file("/etc/group", Path("/etc/group").read_text() + group),
        Node(SETTINGS) as node,
    ):
        (node.conf / "container-executor.cfg").write_text("min.user.id=1000\n")
        node.source = private_file(node, "f", b"secret", ALICE)
        archive = private_file(node, "a.tgz", make_tar({"member": b"secret"}), ALICE)
        held = Held(
            node.start(),
            "echo secret | tee scratch >a/new; realpath f a/member a/new scratch",
            "cat f a/member",
            *("--user", "test-alice", "--visibility", "PRIVATE", "--file", node.source),
            *("--archive", f"{archive}#a"),
        )
        node.secrets = [Path(path) for path in held.printed]
        yield node
        assert held.finish() == "secretsecret"


def run_as_bob(node, script: str, *options, **more):
    return node.sh(script, "--visibility", "PRIVATE", *options, **as_user(BOB), **more)


def test_directories_have_stocks_owners_and_modes(shared):
    application = shared.secrets[-1].parents[1]

    for path in (application, application.parent, application.parents[1]):
        status = path.stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (ALICE, YARN, 0o2750), path
    for path in shared.secrets[:2]:
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (ALICE, 0o500)


def test_default_executors_directories_have_stocks_modes(node):
    modes = node.sh("cd $LOCAL_DIRS; stat -c %a . .. ../.. ../../.. filecache ../../filecache").stdout.split()

    assert modes == ["710", "710", "750", "755", "710", "710"]


def test_mount_shows_files_to_their_owner_alone(shared):
    for path in shared.secrets:
        assert can(ALICE, f"cat {path}")
        for attempt in (f"cat {path}", f"ls {path.parent}", f"chmod 777 {path}", f": >{path.parent}/x"):
            assert not can(BOB, attempt), attempt


def test_mount_stays_closed_if_its_owner_opens_her_directories(shared):
    file = shared.secrets[0]
    user_dir = file.parents[2]

    user_dir.chmod(0o2755)
    try:
        assert can(BOB, f"ls {user_dir}")
        assert not can(BOB, f"cat {file}") and not can(BOB, f"ls {file.parents[1]}")
    finally:
        user_dir.chmod(0o2750)


def test_public_file_cannot_be_changed_by_its_readers(shared):
    [resource] = shared.json("fetch", "--visibility", "PUBLIC", shared.file("public", "1"))

    assert can(BOB, f"cat {resource['path']}")
    for command in ("chmod 0", "touch -c -d @0"):
        assert not can(BOB, f"{command} {resource['path']}"), command
    shared.nmctl("evict", resource["id"])


def test_scratch_files_are_closed_whatever_their_own_mode(shared):
    held = Held(shared, "umask 0; echo secret >$LOCAL_DIRS/spill; echo $LOCAL_DIRS", "", "--user", "test-bob")
    [folder] = held.printed

    for attempt in (f"cat {folder}/spill", f"ls {folder}", f"echo x >>{folder}/spill"):
        assert can(BOB, attempt) and not can(ALICE, attempt), attempt
    held.finish()


def test_logs_are_closed_whatever_their_own_mode(shared):
    held = Held(shared, "umask 0; echo secret >$LOG_DIRS/syslog; echo $LOG_DIRS", "", "--user", "test-bob")
    folder = Path(held.printed[0])

    assert "secret" in shared.nmctl("logs", folder.name, **as_user(BOB)).stdout
    refused = shared.nmctl("logs", folder.name, check=False, **as_user(ALICE))
    assert (refused.returncode, refused.stdout) == (1, "") and "Permission denied" in refused.stderr
    assert not can(ALICE, f"cat {folder}/syslog") and not can(ALICE, f"ls {folder.parent}")
    held.finish()


def test_symlink_among_logs_shows_an_administrator_nothing_else(shared):
    script = f"echo own >$LOG_DIRS/syslog; ln -s {shared.source} $LOG_DIRS/syslog.1; echo $CONTAINER_ID"
    container = run_as_bob(shared, script).stdout.strip()

    shown = shared.nmctl("logs", container).stdout

    assert "own" in shown and "secret" not in shown


def test_link_name_cannot_reach_anothers_directory(shared):
    scratch = shared.secrets[-1]
    source = shared.file("bobs", "1")

    for target in (scratch, scratch.with_name("planted")):
        result = run_as_bob(shared, "true", f"--file={source}#{'../' * 20}{str(target)[1:]}", check=False)
        assert not target.is_symlink()
        assert "cannot link" in result.stderr and "Permission denied" in result.stderr


def test_hidden_part_of_the_tree_is_closed(shared):
    lines = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    [scope] = [fields[3] for fields in lines if fields[4] == str(shared.secrets[0].parents[1])]
    file = Path(f"{shared.local_dir}{scope}", *shared.secrets[0].parts[-2:])

    assert file.read_text() == "secret"
    for uid in (ALICE, BOB):
        assert not can(uid, f"cat {file}")
        assert not can(uid, f"cd {shared.local_dir}/.locfs")


def test_store_and_tracker_are_closed(shared):
    beneath = shared.root / "beneath"
    beneath.mkdir()
    subprocess.run(["mount", "--bind", shared.root, beneath], check=True)
    store = beneath / shared.local_dir.name / ".locfs/store"
    worker = child_named(shared.pid("locfs"), "locfs-worker")

    for path in (store, shared.state_dir / "locfs/tracker", Path(f"/proc/{worker}/fd")):
        assert os.listdir(path)
        for uid in (BOB, YARN):
            assert not can(uid, f"cd {path}"), path
    subprocess.run(["umount", beneath], check=True)


def test_worker_has_no_privilege(shared):
    worker = Path(f"/proc/{child_named(shared.pid('locfs'), 'locfs-worker')}")

    for thread in (worker / "task").iterdir():
        status = read_status(thread)
        assert not {*status["Uid"].split(), *status["Gid"].split()} & {"0", str(YARN)}
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Groups"].strip()) == (0, "1", "")


def test_archive_is_parsed_in_a_sandbox(make_node, http):
    def count_filters(pid: int) -> int:
        status = read_status(Path(f"/proc/{pid}"))
        return int(status.get("Seccomp_filters", status["Seccomp"]))

    node = make_node().start("locfs")
    url = http.add("slow.tgz", make_tar({"member": os.urandom(1 << 20)}))
    http.stall("slow.tgz", 512 << 10)
    indexer = child_named(child_named(node.pid("locfs"), "locfs-worker"), "locfs-indexer")

    fetch = node.nmctl_in_background("fetch", "--archive", url)

    parser = wait_for(lambda: Path(f"/proc/{indexer}/task/{indexer}/children").read_text().strip())
    wait_for(lambda: count_filters(parser) > count_filters(indexer), "the parser to confine itself", 10)
    status = read_status(Path(f"/proc/{parser}"))
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
    held = [os.readlink(fd) for fd in Path(f"/proc/{parser}/fd").iterdir() if int(fd.name) > 2]
    assert len(held) == 3, f"more than its socket, its blob and its lifeline: {held}"
    http.resume()
    assert fetch.wait(60) == 0


def test_socket_neither_lists_nor_changes_anothers_resources(shared):
    mine = shared.json("ls", **as_user(ALICE))
    assert len(mine) == 2

    assert [entry for entry in shared.json("ls", **as_user(BOB)) if entry["user"] != "test-bob"] == []
    for command in (["pin", mine[0]["id"]], ["evict", mine[0]["id"]], ["info", mine[0]["id"]], ["upgrade"]):
        result = shared.nmctl(*command, check=False, **as_user(BOB))
        assert result.returncode == 1 and "container_" not in result.stderr, command


def test_socket_fetches_into_nobody_elses_cache(shared):
    options = ("--user", "test-alice", "--visibility", "PRIVATE")

    for source in (shared.source, shared.file("planted", "1")):
        result = shared.nmctl("fetch", *options, source, check=False, **as_user(BOB))
        assert "only an administrator" in result.stderr, source


def test_only_its_owner_evicts_an_idle_resource(shared):
    source = private_file(shared, "idle", b"secret", ALICE)
    [resource] = shared.json("fetch", "--visibility", "PRIVATE", source, **as_user(ALICE))

    for choice in ([resource["id"]], ["--all"], ["--user", "test-alice"], ["--to-size", "0"]):
        shared.nmctl("evict", *choice, check=False, **as_user(BOB))
        assert os.path.exists(resource["path"]), choice
    assert len(shared.json("evict", resource["id"], **as_user(ALICE))["resources"]) == 1


def test_tokens_are_closed_even_to_the_nodes_group(shared):
    tokens = shared.secrets[-1].with_name("container_tokens")
    stores = list((shared.state_dir / "nmd").glob("store-*"))

    assert stores and can(ALICE, f"cat {tokens}") and can(YARN, f"cat {shared.secrets[-1]}")
    for path in (tokens, *stores):
        for uid in (BOB, YARN):
            assert not can(uid, f"cat {path}"), path


def test_no_token_reaches_a_log(make_node, http):
    def sized(*fields: bytes) -> bytes:
        return b"".join(bytes([len(field)]) + field for field in fields)

    secret = b"hush" * 6
    token = sized(b"alias", b"identifier", secret, b"HDFS_DELEGATION_TOKEN", b"service")
    keys = sized(b"yarn.application.am.keystore", b"keys", b"yarn.application.am.keystore.password", secret)
    node = make_node({"yarn.nodemanager.recovery.enabled": "true"})
    tokens = node.file("tokens", b"HDTS\0\1" + token + b"\2" + keys)
    node.env |= {"G_MESSAGES_DEBUG": "all", "HADOOP_TOKEN_FILE_LOCATION": str(tokens)}
    query = f"?delegation={secret.decode()}"
    node.start()

    held = Held(
        node,
        "grep -q hush container_tokens; [[ $KEYSTORE_PASSWORD = hush* ]]",
        "cat lost",
        *("--policy", "on-demand", "--file", http.add("lost", bytes(8 << 20)) + query),
    )
    http.files.clear()
    held.go.touch()
    _, diagnostics = held.process.communicate(timeout=60)
    diagnostics += node.sh("true", "--file", http.url("missing") + query, check=False).stderr
    node.stop()

    assert diagnostics.count("HTTP 404") == 2 and "HTTP 404" in node.log("locfs")
    logs = [path.read_text(errors="replace") for path in node.log_dir.glob("*/*/*")]
    for text in (diagnostics, node.log("nmd"), node.log("locfs"), *logs):
        assert "hushhush" not in text and secret.hex() not in text.lower()
        for shift in range(3):
            assert base64.b64encode(secret[shift : shift + 12]).decode() not in text


def test_file_url_is_opened_with_the_requesters_rights(shared):
    link = shared.files / "link"
    link.symlink_to(shared.source)
    roots = private_file(shared, "roots", b"secret", 0, mode=0o640)
    behind_a_door = shared.file("closed/open", "secret")
    behind_a_door.parent.chmod(0o700)

    for path in (shared.source, link, roots, behind_a_door, *shared.secrets):
        result = run_as_bob(shared, "cat x", "--file", f"file://{path}#x", check=False)
        assert "Permission denied" in result.stderr and result.stdout == "", path


def test_file_url_gets_the_requesters_groups(shared):
    path = private_file(shared, "teams", b"shared", 0, TEAM, 0o640)
    options = ("--visibility", "APPLICATION", "--file", path)

    assert shared.sh("cat teams", *options, **as_user(ALICE) | {"extra_groups": [TEAM]}).stdout == "shared"
    assert "Permission denied" in shared.sh("true", *options, check=False, **as_user(BOB)).stderr


def test_file_url_cannot_go_through_the_helpers_own_descriptors(shared):
    helper = child_named(shared.pid("locfs"), "locfs-helper")
    beneath = next(fd for fd in Path(f"/proc/{helper}/fd").iterdir() if (fd / ".locfs/store").exists())
    (beneath / "hidden").write_text("secret")

    for path in (f"/proc/self/fd/{beneath.name}/hidden", "/proc/self/maps", "/dev/zero"):
        result = run_as_bob(shared, "head -c6 x", "--file", f"file://{path}#x", check=False)
        assert "-1000" in result.stderr and result.stdout == "", path


def test_file_url_into_the_cache_is_refused(shared):
    for path in shared.secrets[:2]:
        result = shared.sh("true", "--user", "test-alice", "--file", f"file://{path}", check=False)
        assert "part of locfs's own cache" in result.stderr


def test_symlink_in_place_of_appcache_is_not_followed(shared):
    victim = shared.root / "victim"
    victim.mkdir()
    held = Held(shared, "echo $LOCAL_DIRS", "", "--user", "test-bob")
    application = Path(held.printed[0])
    (victim / application.name).mkdir()
    precious = victim / application.name / "precious"
    precious.touch()
    assert can(BOB, f"cd {application.parents[1]} && mv appcache moved && ln -s {victim} appcache")

    held.finish()
    assert run_as_bob(shared, "echo fine").stdout == "fine\n"

    wait_for(lambda: shared.json("status")["nmd"]["applications"] == 1, "Bob's applications to end")
    assert sorted(victim.rglob("*")) == [precious.parent, precious]
    assert victim.stat().st_uid == 0 and mounts_under(victim) == []


def test_symlinks_in_an_applications_directory_are_deleted_not_followed(shared):
    precious = shared.file("kept/precious", "1")

    result = run_as_bob(shared, f"ln -s {precious.parent} $LOCAL_DIRS/link; echo $LOCAL_DIRS")

    # The directory leaves its place before it is emptied.
    wait_for(lambda: shared.json("status")["nmd"]["applications"] == 1, "Bob's application to end")
    assert not os.path.exists(result.stdout.strip())
    assert precious.exists()


def test_local_dir_behind_a_symlink_is_mounted_only_if_root_alone_controls_it(make_node):
    node = make_node()
    (node.root / "real").mkdir()
    (node.files / "link").symlink_to("../real")
    node.configure({"yarn.nodemanager.local-dirs": node.files / "link/local"})
    assert node.start().sh("cat f", "--file", node.file("f", "1")).stdout == "1"
    node.stop()

    os.chown(node.files, BOB, BOB)

    assert "link is a symlink that users other than root can replace" in refusal(node)


def test_store_that_a_user_planted_is_not_used(make_node):
    node = make_node()
    planted = node.local_dir / ".locfs"
    planted.mkdir(parents=True)
    os.chown(planted, BOB, BOB)

    node.start("locfs")

    problem = wait_for(lambda: node.json("status", check=False)["locfs"]["disks"][0].get("problem"))
    assert f".locfs belongs to uid {BOB}" in problem
    node.stop()
    assert os.listdir(planted) == []
