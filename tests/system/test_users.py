"""Who runs a container, what other users can do to it, and its cgroups."""

import os
import pwd
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Node, wait_for

NM = "yarn.nodemanager."
LCE = NM + "linux-container-executor."
LINUX_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"
# Accounts that every Debian system has.
NODE_USER, ALICE, BOB = "daemon", "nobody", "mail"


def as_user(name: str) -> dict:
    entry = pwd.getpwnam(name)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": [], "cwd": "/"}


def hold(node, script: str, *options, **how):
    """Starts a container that waits after its script, and returns nmctl and the container's description."""
    run = node.nmctl_in_background(
        "run", *options, "--", "bash", "-c", f"{script}\necho $CONTAINER_ID; exec sleep 600", **how
    )
    container = run.stdout.readline().strip()
    return run, next(each for each in node.json("ps") if each["id"] == container)


def refusal(node, **how) -> str:
    """What nmd says as it declines to start."""
    result = subprocess.run(
        ["nmd", "--conf", node.conf], capture_output=True, text=True, timeout=60, check=False, **how
    )
    assert result.returncode == 1
    return result.stderr


class TestDefaultExecutor:
    @pytest.fixture(scope="class")
    @classmethod
    def node(cls):
        with Node({"nmd.user": NODE_USER}) as node:
            yield node.start()

    def test_container_is_the_node_user_without_roots_groups_or_capabilities(self, node):
        status = node.nmctl("run", "--", "grep", "-E", "^(Uid|Groups|Cap[PEA])", "/proc/self/status").stdout
        fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
        entry = pwd.getpwnam(NODE_USER)
        assert fields["Uid"] == [str(entry.pw_uid)] * 4
        assert set(map(int, fields["Groups"])) == set(os.getgrouplist(NODE_USER, entry.pw_gid))
        assert {int(fields[name][0], 16) for name in ("CapPrm", "CapEff", "CapAmb")} == {0}

    def test_other_user_gets_no_container(self, node):
        result = node.sh("echo ran", check=False, **as_user(BOB))
        assert result.stdout == "" and f"runs containers as {NODE_USER}" in result.stderr

    def test_node_user_runs_only_in_its_own_name_and_with_its_own_rights(self, node):
        secret = node.file("secret", "root's")
        secret.chmod(0o600)
        assert node.sh("id -un", **as_user(NODE_USER)).stdout == f"{NODE_USER}\n"
        assert "administrator" in node.sh("true", "--user=alice", check=False, **as_user(NODE_USER)).stderr
        assert "denied" in node.sh("cat secret", "--file", secret, check=False, **as_user(NODE_USER)).stderr

    def test_other_user_cannot_see_kill_or_drain(self, node):
        run, container = hold(node, "")
        assert node.json("ps", "--all", **as_user(BOB)) == []
        assert node.nmctl("kill", container["id"], check=False, **as_user(BOB)).returncode == 1
        assert node.nmctl("drain", "--timeout=0", check=False, **as_user(BOB)).returncode == 1
        assert [each["state"] for each in node.json("ps")] == ["RUNNING"]
        node.nmctl("kill", container["id"])
        run.communicate()

    def test_container_cannot_reach_its_parent_or_the_nodes_state(self, node):
        script = f"kill -0 $PPID || echo no signal; ls {node.state_dir}/nmd/run || echo no listing"
        assert node.sh(script).stdout == "no signal\nno listing\n"

    def test_symlink_in_place_of_a_log_dir_is_not_given_away(self, node):
        victim = node.files / "victim"
        victim.mkdir()
        _, start, number = Path(node.sh("dirname $LOG_DIRS").stdout.strip()).name.split("_")
        (node.log_dir / f"application_{start}_{int(number) + 1:04}").symlink_to(victim)
        assert node.sh("echo ran", check=False).stdout == ""
        assert victim.stat().st_uid == 0 and not list(victim.iterdir())

    def test_link_name_writes_only_where_the_user_could(self, node):
        target = node.files / "planted"
        link = "../" * 20 + str(target)[1:]
        result = node.sh("true", f"--file={node.file('f', '1')}#{link}", check=False)
        assert result.returncode != 0 and not target.is_symlink()


class TestLinuxExecutor:
    @pytest.fixture(scope="class")
    @classmethod
    def node(cls):
        settings = {
            "nmd.user": NODE_USER,
            NM + "container-executor.class": LINUX_EXECUTOR,
            LCE + "nonsecure-mode.limit-users": "false",
        }
        with Node(settings) as node:
            (node.conf / "container-executor.cfg").write_text(f"allowed.system.users={BOB}\n")
            yield node.start()

    def test_container_is_its_submitter_with_stocks_owners_and_modes(self, node):
        script = "id -un; umask; stat -c '%U:%G %a' . tmp $LOG_DIRS $LOG_DIRS/.."
        assert node.sh(script, "--user", ALICE).stdout.splitlines() == [
            ALICE,
            "0027",
            *[f"{ALICE}:{NODE_USER} 2750"] * 4,
        ]
        assert node.sh("id -un", **as_user(BOB)).stdout == f"{BOB}\n"

    @pytest.mark.parametrize(
        ("user", "cause"),
        [("root", "root is not allowed"), ("games", "below the minimum"), ("zed", "not found")],
    )
    def test_refused_user_fails_before_launch(self, node, user, cause):
        result = node.sh("echo ran", "--user", user, check=False)
        assert result.stdout == "" and "-1000" in result.stderr and cause in result.stderr

    def test_one_user_can_reach_nothing_of_anothers(self, node):
        run, alices = hold(node, "echo private >scratch", "--user", ALICE, "--file", node.file("f", "1"))
        work, logs = alices["work_dir"], alices["log_dir"]
        resource = os.path.realpath(f"{work}/f")
        attempts = [
            f"ls {work}",
            f"cat {work}/scratch",
            f"cat {work}/container_tokens",
            f"touch {work}/x",
            f"cat {resource}",
            f"ls {logs}",
            f"cat {logs}/stdout",
            f"kill -0 {alices['pid']}",
        ]
        script = "; ".join(f"{attempt} >/dev/null && echo '{attempt}'" for attempt in attempts) + "; true"
        assert node.sh(script, "--user", ALICE).stdout.splitlines() == attempts
        assert node.sh(script, "--user", BOB).stdout == ""
        assert node.nmctl("kill", alices["id"], check=False, **as_user(BOB)).returncode == 1
        node.nmctl("kill", alices["id"], **as_user(ALICE))
        run.communicate()

    def test_container_that_asks_for_docker_is_not_run_bare(self, node):
        result = node.sh("echo ran", "--user", ALICE, "--env=YARN_CONTAINER_RUNTIME_TYPE=docker", check=False)
        assert result.stdout == "" and "docker" in result.stderr


class TestRefusals:
    def test_root_must_be_told_the_user(self, make_node):
        assert "nmd.user" in refusal(make_node({"nmd.user": None}))

    def test_ordinary_user_cannot_promise_other_accounts(self, make_node):
        assert "nmd.user" in refusal(make_node({"nmd.user": ALICE}), **as_user(BOB))
        node = make_node({"nmd.user": BOB, NM + "container-executor.class": LINUX_EXECUTOR})
        assert NM + "container-executor.class" in refusal(node, **as_user(BOB))

    def test_linux_executor_needs_its_rules(self, make_node):
        node = make_node({NM + "container-executor.class": LINUX_EXECUTOR})
        assert "container-executor.cfg" in refusal(node)

    def test_limit_that_cannot_be_applied_is_refused(self, make_node):
        node = make_node({"nmd.user": BOB, NM + "resource.memory.enabled": "true"})
        node.state_dir.mkdir()
        os.chown(node.state_dir, pwd.getpwnam(BOB).pw_uid, -1)
        assert NM + "resource.memory.enabled" in refusal(node, **as_user(BOB))


def read_cgroup(pid: int | str, controller: str) -> str:
    """The process's group in the controller's v1 hierarchy, or ""."""
    rows = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return next((path for _, names, path in rows if controller in names.split(",")), "")


@pytest.fixture
def limited_node(make_node):
    """Starts a node whose hierarchy lies inside the test's own cgroup, so that outer limits still hold."""
    made = []

    def start(controller: str, settings: dict):
        own = read_cgroup("self", controller)
        if not own or not os.access(f"/sys/fs/cgroup/{controller}{own}", os.W_OK):
            pytest.skip(f"needs a writable cgroup v1 {controller} controller")
        hierarchy = f"{own}/nmd-test-{os.getpid()}"
        enabled = {NM + f"resource.{controller}.enabled": "true", LCE + "cgroups.hierarchy": hierarchy}
        made.append((make_node(enabled | settings), Path(f"/sys/fs/cgroup/{controller}{hierarchy}")))
        return made[-1][0].start(), made[-1][1]

    yield start
    for node, folder in made:
        node.stop()
        folder.rmdir()  # fails if a container's group is left


class TestCgroups:
    def test_container_over_its_memory_is_killed_and_one_that_fills_the_file_cache_is_not(self, limited_node):
        node, _ = limited_node("memory", {})
        run, neighbour = hold(node, "truncate -s 96M big && cat big >/dev/null || exit", "--memory=48")
        greedy = [sys.executable, "-IS", "-c", "b'x' * (200 << 20)"]
        result = node.nmctl("run", "--memory=48", "--", *greedy, check=False)
        assert "-104" in result.stderr
        assert re.search(r"[0-9.]+ MB of 48 MB physical memory used", result.stderr)
        assert [each["id"] for each in node.json("ps")] == [neighbour["id"]]
        run.terminate()
        run.communicate()

    def test_shares_and_strict_quota_follow_the_vcores(self, limited_node):
        node, hierarchy = limited_node(
            "cpu",
            {
                LCE + "cgroups.strict-resource-usage": "true",
                NM + "resource.cpu-vcores": 8,
                NM + "resource.count-logical-processors-as-cores": "true",
                NM + "resource.percentage-physical-cpu-limit": 50,
            },
        )
        run, container = hold(node, "", "--vcores=2")
        group = hierarchy / container["id"]
        assert read_cgroup(container["pid"], "cpu").endswith(container["id"])
        assert int((group / "cpu.shares").read_text()) == 2048
        assert int((hierarchy / "cpu.cfs_quota_us").read_text()) == 50_000 * os.cpu_count()
        assert int((group / "cpu.cfs_quota_us").read_text()) == 12_500 * os.cpu_count()
        run.terminate()
        run.communicate()

    def test_cgroup_finds_a_daemon_whose_parent_was_killed(self, limited_node):
        node, hierarchy = limited_node("memory", {})
        run, container = hold(node, "setsid -f sleep 600", "--memory=48")
        parent = Path(f"/proc/{container['pid']}/status").read_text().split("PPid:")[1].split()[0]
        os.kill(int(parent), 9)
        run.communicate()
        assert run.returncode == 154
        wait_for(lambda: not (hierarchy / container["id"]).exists(), "the empty cgroup to be removed")
