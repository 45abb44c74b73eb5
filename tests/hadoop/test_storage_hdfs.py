"""hdfs:, webhdfs: and viewfs: sources on a real HDFS, with faults between it and the node."""

import json
import os
import pwd
import string
import urllib.request
import uuid
from contextlib import ExitStack
from urllib.parse import quote, urlencode

import pytest

from containers import eventually
from hdfs_proxy import NameNode, Replica
from storage import BIG, FILES, INTACT, assert_all_arrive, assert_refused, md5, node_of, read_around

BLOCK_SIZE = 4 << 20


class Folder:
    """A new folder in HDFS, changed through WebHDFS as the superuser."""

    def __init__(self, cluster) -> None:
        self.port, self.path = cluster.port, f"/storage/{uuid.uuid4().hex}"
        self.urls = {
            "hdfs": f"hdfs://localhost:{self.port + 20}{self.path}",
            "webhdfs": f"webhdfs://localhost:{self.port + 70}{self.path}",
        }

    def call(self, method: str, op: str, name: str, data: bytes | None = None, **parameters):
        query = urlencode({"op": op, "user.name": pwd.getpwuid(os.getuid()).pw_name, **parameters})
        url = f"http://localhost:{self.port + 70}/webhdfs/v1{quote(f'{self.path}/{name}')}?{query}"
        if data is not None:
            url = self.call(method, op, name, noredirect="true", **parameters)["Location"]
            url = quote(url.replace("&noredirect=true", ""), safe=string.punctuation)
        with urllib.request.urlopen(urllib.request.Request(url, data, method=method), timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def put(self, name: str, data: bytes, permission: str = "644") -> None:
        self.call("PUT", "CREATE", name, data, overwrite="true", blocksize=BLOCK_SIZE, permission=permission)


@pytest.fixture
def folder(cluster):
    folder = Folder(cluster)
    yield folder
    folder.call("DELETE", "DELETE", "", recursive="true")


@pytest.fixture(scope="module")
def samples(cluster):
    folder = Folder(cluster)
    for name, data in FILES.items():
        folder.put(name, data)
    yield folder
    folder.call("DELETE", "DELETE", "", recursive="true")


@pytest.fixture
def alone(cluster):
    with node_of(cluster, {"fs.viewfs.mounttable.table.link./mount": "hdfs:///storage"}) as node:
        yield node


@pytest.fixture
def proxy(cluster):
    with ExitStack() as stack:
        replicas = [stack.enter_context(Replica(cluster.port + 66)) for _ in range(2)]
        yield stack.enter_context(NameNode(cluster.port + 20, replicas))


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs", "viewfs"])
def test_files_and_archives_arrive(alone, samples, scheme):
    urls = samples.urls | {"viewfs": samples.path.replace("/storage", "viewfs://table/mount")}
    assert_all_arrive(alone, urls[scheme])


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_directory_arrives(alone, folder, scheme):
    files = {"d/empty": b"", "d/a b%20#?+&é": b"odd", "d/sub/f": b"deep"}
    for name, data in files.items():
        folder.put(name, data)
    output = alone.sh("find d/ -type f -exec md5sum {} +", "--file", f"{folder.urls[scheme]}/d").stdout
    assert sorted(output.splitlines()) == sorted(f"{md5(data)}  {name}" for name, data in files.items())


@pytest.mark.slow
def test_directory_of_more_than_one_page_is_listed_whole(alone, folder):
    for number in range(1010):
        folder.call("PUT", "MKDIRS", f"d/{number}")
    assert alone.sh("ls d/ | wc -l", "--file", f"hdfs://{folder.path}/d").stdout == "1010\n"


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_bad_sources_fail_before_launch(alone, folder, scheme):
    url = folder.urls[scheme]
    folder.put("d/secret", b"data", permission="600")
    folder.put("closed/f", b"data")
    folder.call("PUT", "SETPERMISSION", "closed", permission="750")

    assert_refused(alone, f"{url}/missing", "does not exist")
    assert_refused(alone, f"{url}/d", "is not publicly accessible", "--visibility", "public")
    assert_refused(alone, f"{url}/closed/f", "is not publicly accessible", "--visibility", "public")
    for name in "d/secret", "d":
        result = alone.nmctl("fetch", "--policy", "on-demand", f"{url}/{name}", user="daemon", check=False)
        assert result.returncode == 1 and "Permission denied: user=daemon" in result.stderr


CHANGES = {
    "overwrite": lambda folder: folder.put("f", BIG[::-1]),
    "append": lambda folder: folder.call("POST", "APPEND", "f", b"more"),
    "truncate": lambda folder: folder.call("POST", "TRUNCATE", "f", newlength=BLOCK_SIZE),
    "delete": lambda folder: folder.call("DELETE", "DELETE", "f"),
}


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
@pytest.mark.parametrize("change", CHANGES)
def test_change_under_a_reader_ends_it_with_the_cause(alone, folder, scheme, change):
    folder.put("f", BIG)
    output, errors = read_around(alone, f"{folder.urls[scheme]}/f", lambda: CHANGES[change](folder))
    assert output == "" and "-1000" in errors and "changed on src filesystem" in errors


@pytest.mark.slow
def test_block_rewritten_under_its_own_id_is_noticed(alone, folder):
    def rewrite_the_end():
        folder.call("POST", "TRUNCATE", "f", newlength=len(BIG) - 4)
        assert eventually(appended, 60)

    def appended() -> bool:
        try:
            folder.call("POST", "APPEND", "f", b"evil")
        except OSError:
            return False
        return True

    folder.put("f", BIG)
    output, errors = read_around(alone, f"{folder.urls['hdfs']}/f", rewrite_the_end)
    assert output == "" and "changed on src filesystem" in errors


def test_reader_follows_a_file_that_is_moved_aside(alone, folder):
    def replace():
        folder.call("PUT", "RENAME", "f", destination=f"{folder.path}/old")
        folder.put("f", BIG[::-1])

    folder.put("f", BIG)
    assert read_around(alone, f"{folder.urls['hdfs']}/f", replace) == INTACT


def test_snapshot_outlives_its_file(alone, folder):
    folder.put("f", BIG)
    folder.call("PUT", "ALLOWSNAPSHOT", "")
    folder.call("PUT", "CREATESNAPSHOT", "", snapshotname="s")
    result = read_around(alone, f"{folder.urls['hdfs']}/.snapshot/s/f", lambda: CHANGES["truncate"](folder))
    folder.call("DELETE", "DELETESNAPSHOT", "", snapshotname="s")
    assert result == INTACT


@pytest.mark.parametrize("fault", ["stall", "reset", "corrupt"])
def test_read_moves_to_another_replica(samples, proxy, fault):
    first, second = proxy.replicas
    first.fault = fault
    with node_of(settings={"dfs.client.socket-timeout": 1000}) as node:
        url = f"hdfs://127.0.0.1:{proxy.port}{samples.path}/big"
        assert node.sh("md5sum <big; echo $?", "--file", url).stdout == INTACT[0]
    assert first.faults > 0 and second.connections > 0


@pytest.mark.parametrize("fault", ["reset", "corrupt"])
def test_read_resumes_though_every_replica_keeps_failing(samples, proxy, fault):
    for replica in proxy.replicas:
        replica.fault = fault
    with node_of() as node:
        url = f"hdfs://127.0.0.1:{proxy.port}{samples.path}/big"
        assert node.sh("md5sum <big; echo $?", "--file", url).stdout == INTACT[0]


@pytest.mark.parametrize(
    ("fault", "cause"), [("stall", "timed out"), ("reset", "DataNode"), ("corrupt", "checksum error")]
)
def test_reader_ends_with_the_cause_when_no_replica_serves(samples, proxy, fault, cause):
    for replica in proxy.replicas:
        replica.fault, replica.fault_at = fault, 3000
    timeout_ms = 200 if fault == "stall" else 60000
    with node_of(settings={"dfs.client.socket-timeout": timeout_ms, "locfs.source.timeout-ms": 1}) as node:
        url = f"hdfs://127.0.0.1:{proxy.port}{samples.path}/big"
        result = node.sh("md5sum <big; echo swallowed", "--policy", "on-demand", "--file", url, check=False)
    assert result.stdout == "" and "-1000" in result.stderr and cause in result.stderr


def test_small_public_files_share_calls_and_connections(folder, proxy):
    count = 64
    for number in range(count):
        folder.put(f"a/b/{number}", b"%d" % number)
    with node_of() as node:
        urls = [f"hdfs://127.0.0.1:{proxy.port}{folder.path}/a/b/{number}" for number in range(count)]
        node.nmctl("fetch", "--visibility", "public", *urls)
    assert proxy.calls["getBlockLocations"] == count
    # Each file takes three calls, and on its own would take five more for its ancestors.
    assert proxy.calls.total() < 6 * count
    assert proxy.connections <= 8 and proxy.replicas[0].connections < count
