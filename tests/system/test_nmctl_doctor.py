"""nmctl doctor."""

import json
import subprocess

import pytest

NM = "yarn.nodemanager."


def examine(node) -> tuple[int, dict[str, dict]]:
    result = node.nmctl("doctor", "--json", check=False)
    return result.returncode, {f["subject"]: f for f in json.loads(result.stdout) if f["verdict"] != "works"}


def test_a_sound_configuration_is_ready_and_nothing_is_created(make_node):
    node = make_node({NM + "aux-services": "mapreduce_shuffle", NM + "numa-awareness.enabled": "true"})
    before = set(node.root.rglob("*"))

    report = node.nmctl("doctor").stdout

    assert "mapreduce_shuffle is built in" in report and f"ignored  {NM}numa-awareness.enabled" in report
    assert report.endswith("Ready to switch.\n") and set(node.root.rglob("*")) == before


def test_every_problem_is_listed_with_its_place_and_remedy(make_node):
    node = make_node(
        {
            "nmd.user": None,
            NM + "resource-plugins": "yarn.io/gpu",
            NM + "amrmproxy.enabled": "true",
            "fs.defaultFS": "abfs://somewhere",
            "hadoop.security.authentication": "kerberos",
            NM + "keytab": "/absent.keytab",
            NM + "disk-health-checker.max-disk-utilization-per-disk-percentage": 0,
        }
    )

    status, problems = examine(node)

    assert status == 1 and all(problem["remedy"] for problem in problems.values())
    for key in ("nmd.user", NM + "resource-plugins", NM + "amrmproxy.enabled", "fs.defaultFS"):
        assert problems[key]["verdict"] == "refused"
    assert problems[NM + "keytab"]["verdict"] == problems[NM + "local-dirs"]["verdict"] == "missing"
    assert problems[NM + "resource-plugins"]["origin"] == f"{node.conf}/yarn-site.xml:7"


def test_the_daemons_own_checks_are_reported(make_node):
    assert "locfs.user" in examine(make_node({"locfs.user": "root"}))[1]["locfs"]["detail"]
    assert "memory-mb" in examine(make_node({NM + "resource.memory-mb": "lots"}))[1]["nmd"]["detail"]


CLUSTER = {"yarn.resourcemanager.hostname": "127.0.0.1", NM + "address": "127.0.0.1:1"}


def test_a_cluster_is_examined_without_joining_it(make_node):
    logs = {"yarn.log-aggregation-enable": "true", "fs.defaultFS": "hdfs://127.0.0.1:1"}

    assert examine(make_node(CLUSTER | logs | {NM + "node-labels.provider": "config"})) == (0, {})


@pytest.mark.parametrize(
    "settings, key",
    [
        ({NM + "recovery.enabled": "true", NM + "address": "127.0.0.1:0"}, NM + "address"),
        ({"yarn.resourcemanager.ha.enabled": "true"}, "ha.rm-ids"),
        ({NM + "resource-type.vcores": "4"}, "resource-type.vcores"),
        ({NM + "node-labels.provider": "script"}, "provider.script.path"),
        ({"hadoop.rpc.protection": "secret"}, "hadoop.rpc.protection"),
        ({NM + "aux-services": "spark_shuffle"}, "spark_shuffle.class"),
        (
            {"yarn.log-aggregation-enable": "true", NM + "remote-app-log-dir": "s3a://b/l"},
            "remote-app-log-dir",
        ),
    ],
)
def test_what_would_stop_a_cluster_node_is_refused(make_node, settings, key):
    assert key in examine(make_node(CLUSTER | settings))[1]["nmd"]["detail"]


def test_a_host_without_fuse():
    script = "mount -t tmpfs dev /dev && mknod /dev/null c 1 3 && nmctl doctor"

    result = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True, timeout=60)

    assert (
        result.returncode == 1 and "missing  /dev/fuse" in result.stdout and "modprobe fuse" in result.stdout
    )
