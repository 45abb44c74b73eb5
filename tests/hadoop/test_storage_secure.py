"""Sources on a cluster with Kerberos, HA, erasure coding and an encryption zone."""

import time
import uuid
from pathlib import Path

import pytest

from secure_hdfs import TOKENS, restart_hdfs_with, restart_hdfs_with_https, stage
from storage import BIG, INTACT, assert_all_arrive, assert_refused, node_of, read_around
from testbed import Testbed

AS_NODE = ("--visibility", "public")
CELL = 1 << 20


def block_files(testbed, since_s: float, start: bytes) -> list[Path]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return path.stat().st_mtime >= since_s and file.read(len(start)) == start

    return [path for path in testbed.dir.glob("tmp*/dfs/data/**/finalized/**/blk_*[0-9]") if matches(path)]


@pytest.fixture(scope="module")
def secure(clusters):
    return clusters("kerberos,ha,ec,kms")


class Staged:
    def __init__(self, testbed, scratch: Path) -> None:
        self.time_s, name = time.time(), uuid.uuid4().hex
        self.urls = {kind: f"hdfs://ha/{kind}/{name}" for kind in ("tmp", "ec", "zone")}
        self.tokens = stage(testbed, scratch, *self.urls.values())


@pytest.fixture(scope="module")
def staged(secure, tmp_path_factory):
    return Staged(secure, tmp_path_factory.mktemp("staged"))


@pytest.fixture
def alone(secure, staged):
    with node_of(secure, **{TOKENS: staged.tokens}) as node:
        yield node


@pytest.mark.parametrize("kind", ["tmp", "ec", "zone"])
def test_delegation_tokens_read_every_kind_of_file(alone, staged, kind):
    assert_all_arrive(alone, staged.urls[kind])


def test_public_file_is_read_with_the_nodes_login(secure, staged):
    with node_of(secure) as node:
        assert read_around(node, f"{staged.urls['zone']}/big", lambda: None, *AS_NODE) == INTACT


def test_user_without_a_token_does_not_get_the_nodes_login(secure, staged):
    with node_of(secure) as node:
        node.nmctl("fetch", *AS_NODE, f"{staged.urls['tmp']}/a.zip")
        assert_refused(node, f"{staged.urls['tmp']}/big", "no delegation token")


def test_encrypted_file_is_refused_without_a_token_for_its_key(secure, staged, tmp_path):
    (tmp_path / "tokens").write_bytes(staged.tokens.read_bytes().replace(b"kms-dt", b"xxx-dt"))
    with node_of(secure, **{TOKENS: tmp_path / "tokens"}) as node:
        assert_refused(node, f"{staged.urls['zone']}/big", 'no "kms-dt" token')


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hadoop.rpc.protection": "authentication"}, "protection"),
        (
            {"dfs.namenode.kerberos.principal.pattern": "{hdfs,dn}/*"},
            "invalid Kerberos principal: nn/localhost",
        ),
        ({"yarn.nodemanager.principal": "absent/localhost"}, "cannot log in as absent/localhost"),
        ({"hadoop.security.authentication": "simple"}, "SIMPLE authentication is not enabled"),
    ],
)
def test_mismatched_security_names_the_cause(secure, staged, settings, cause):
    with node_of(secure, settings) as node:
        assert_refused(node, f"{staged.urls['tmp']}/big", cause, *AS_NODE)


def test_lost_and_damaged_blocks_are_read_elsewhere_or_rebuilt(secure, staged, alone):
    firsts = block_files(secure, staged.time_s, BIG[:CELL])
    replicas = [path for path in firsts if "-" not in path.name]
    [striped] = [path for path in firsts if "-" in path.name]
    assert len(replicas) == 3

    striped.unlink()
    replicas[0].unlink()
    with replicas[1].open("r+b") as file:
        file.seek(CELL)
        file.write(b"damage")
    for kind in "tmp", "ec":
        assert_all_arrive(alone, staged.urls[kind])


def test_reader_survives_a_namenode_failover(secure, staged, alone):
    url = f"{staged.urls['zone']}/big"
    assert read_around(alone, url, lambda: secure.run("failover", "namenode")) == INTACT


@pytest.mark.slow
def test_login_is_renewed_after_its_ticket_ends(secure, staged, tmp_path):
    config = (secure.dir / "kerberos/krb5.conf").read_text()
    short = secure.dir / "kerberos/short.conf"
    short.write_text(config.replace("[libdefaults]", "[libdefaults]\nticket_lifetime = 5s\nclockskew = 1"))
    with node_of(secure, KRB5_CONFIG=short) as node:
        logins = secure.log("kdc").count("nm/localhost@CLUSTER.TEST for krbtgt")
        # Long enough for the ticket to end and for the idle connections to close.
        assert read_around(node, f"{staged.urls['tmp']}/big", lambda: time.sleep(12), *AS_NODE) == INTACT
    assert secure.log("kdc").count("nm/localhost@CLUSTER.TEST for krbtgt") >= logins + 2


@pytest.fixture(scope="module")
def own_cluster():
    """One whose HDFS the tests may restart."""
    with Testbed.temporary(CLUSTER_WITH="kerberos") as testbed:
        testbed.up({})
        testbed.run("stop", "resourcemanager")
        yield testbed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "settings"),
    [
        ("authentication", {}),
        ("integrity", {}),
        ("privacy", {"dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding"}),
        ("authentication,privacy", {"dfs.encrypt.data.transfer": "true"}),
    ],
    ids=["authentication", "integrity", "aes", "transfer_key"],
)
def test_each_protection_of_calls_and_transfers(own_cluster, tmp_path, level, settings):
    levels = {"hadoop.rpc.protection": level, "dfs.data.transfer.protection": level}
    restart_hdfs_with(own_cluster, levels | settings)
    url = f"hdfs://localhost:{own_cluster.port + 20}/tmp/{uuid.uuid4().hex}"
    with node_of(own_cluster, **{TOKENS: stage(own_cluster, tmp_path, url)}) as node:
        assert_all_arrive(node, url)
        assert_all_arrive(node, url, *AS_NODE)


@pytest.mark.slow
def test_swebhdfs_with_spnego_and_with_tokens(own_cluster, tmp_path):
    testbed = own_cluster
    address, authority = restart_hdfs_with_https(testbed)
    url = f"swebhdfs://{address}/tmp/files"
    tokens = stage(testbed, tmp_path, f"hdfs://localhost:{testbed.port + 20}/tmp/files", url)
    with node_of(testbed, {"locfs.source.ca-file": authority}, **{TOKENS: tokens}) as node:
        assert_all_arrive(node, url)
        assert_all_arrive(node, url, *AS_NODE)
