"""What the storage tests share: a node without a ResourceManager, and files to read through it."""

import hashlib
import os
import random
import sys
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

import harness

POLICIES = ["prefetch", "on-demand", "eager"]
# Several blocks, stripes and fetches, and a whole number of none.
BIG = random.Random(1).randbytes(19_000_001)
MEMBER = BIG[:3_000_000]
FILES = {"big": BIG, "a.zip": harness.make_zip({"z": MEMBER}), "a.tgz": harness.make_tar({"t": MEMBER})}


def md5(data: bytes) -> str:
    return hashlib.md5(data).hexdigest()


@contextmanager
def node_of(testbed=None, settings: dict | None = None, **env):
    """A running node with the testbed's file systems and security, if there is one."""
    inherited = {}
    for name in ("core", "hdfs", "yarn") if testbed else ():
        for row in ElementTree.parse(testbed.conf / f"{name}-site.xml").getroot():
            key = row.findtext("name")
            if key != "hadoop.tmp.dir" and (name != "yarn" or key.endswith((".principal", ".keytab"))):
                inherited[key] = row.findtext("value")
    with harness.Node(inherited | (settings or {})) as node:
        node.env = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")}
        if inherited.get("hadoop.security.authentication") == "kerberos":
            node.env["KRB5_CONFIG"] = str(testbed.dir / "kerberos/krb5.conf")
        node.env |= {key: str(value) for key, value in env.items()}
        yield node.start()


def assert_all_arrive(node, folder: str, *options) -> None:
    """Reads FILES from that folder's URL, under each policy."""
    resources = ["--file", f"{folder}/big", "--archive", f"{folder}/a.zip", "--archive", f"{folder}/a.tgz"]
    for policy in POLICIES:
        output = node.sh("md5sum big a.zip/z a.tgz/t", "--policy", policy, *resources, *options).stdout
        assert output.split()[::2] == [md5(BIG), md5(MEMBER), md5(MEMBER)], policy
        evict_all(node)


def evict_all(node) -> None:
    def is_empty() -> bool:
        ids = [resource["id"] for resource in node.json("ls")]
        if ids:
            node.nmctl("evict", *ids, check=False)
        return not ids

    harness.wait_for(is_empty, "the cache to empty")


def assert_refused(node, url: str, cause: str, *options) -> None:
    """Even the laziest policy must fail before the launch."""
    result = node.sh("echo launched", "--policy", "on-demand", "--file", url, *options, check=False)
    assert result.stdout == "" and "-1000" in result.stderr
    assert url in result.stderr and cause in result.stderr


def read_around(node, url: str, event, *options) -> tuple[str, str]:
    """A container reads the file's start, waits for event() and checksums it all. Gives stdout and stderr."""
    go = node.files / os.urandom(8).hex()
    script = f"head -c 1 f >/dev/null; echo; until [ -e {go} ]; do sleep 0.02; done; md5sum <f; echo $?"
    run = node.nmctl_in_background(
        "run", "--policy", "on-demand", "--file", f"{url}#f", *options, "--", "bash", "-c", script
    )
    assert run.stdout.readline() == "\n", run.stderr.read()
    event()
    go.touch()
    return run.communicate(timeout=120)


INTACT = (f"{md5(BIG)}  -\n0\n", "")
