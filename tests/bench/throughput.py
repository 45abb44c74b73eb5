"""Reads a large file and an archive from each kind of storage, under each policy."""

import functools
import random
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from s3_server import KEYS, running_s3
from secure_hdfs import TOKENS, restart_hdfs_with, restart_hdfs_with_https, stage
from storage import POLICIES, evict_all, harness, node_of
from tables import Table
from testbed import Testbed

MB = 1_000_000
FILE_MB, MEMBERS = 256, 64
READS = {"file": ("--file", "big", "cksum <big"), "zip": ("--archive", "a.zip", "cat a.zip/* | cksum")}


@functools.cache
def samples() -> tuple[dict[str, bytes], dict[str, str]]:
    """The files, and what each one's script must print."""
    generator = random.Random(1)
    big = b"".join(generator.randbytes(MB) for _ in range(FILE_MB))
    archive = harness.make_zip({f"{n:03}": big[n * MB : (n + 1) * MB] for n in range(MEMBERS)})
    contents = {"big": big, "a.zip": big[: MEMBERS * MB]}
    sums = {name: subprocess.check_output("cksum", input=data).decode() for name, data in contents.items()}
    return {"big": big, "a.zip": archive}, sums


def measure(node, folder: str, rounds: int) -> list[float]:
    files, sums = samples()
    rates = []
    for option, name, script in READS.values():
        for policy in POLICIES:
            times = []
            for _ in range(rounds):
                begun = time.monotonic()
                output = node.sh(script, "--policy", policy, option, f"{folder}/{name}").stdout
                times.append(time.monotonic() - begun)
                if output != sums[name]:
                    raise SystemExit(f"{folder}/{name} has the wrong checksum under {policy}")
                evict_all(node)
            rates.append(len(files[name]) / MB / sorted(times)[rounds // 2])
    return rates


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def open_storage(cluster: Testbed):
    """Yields a label, a running node and the URL of the samples' folder, for each kind."""
    with scratch() as folder, running_s3(folder) as s3:
        settings = s3.settings | KEYS | {"fs.viewfs.mounttable.table.link./mount": "hdfs:///bench"}
        with node_of(cluster, settings) as node:
            for name, data in samples()[0].items():
                cluster.driver.put(node.file(name, data), f"/bench/{name}")
                s3.put(f"bucket/{name}", data)
            yield "`file:`", node, f"file://{node.files}"
            yield "`s3a:`", node, "s3a://bucket"
            yield "`hdfs:`", node, "hdfs:///bench"
            yield "`viewfs:`", node, "viewfs://table/mount"
            yield "`webhdfs:`", node, f"webhdfs://localhost:{cluster.port + 70}/bench"
    cluster.driver.remove("/bench")


def secure_storage():
    urls = {
        "Kerberos and HA, `privacy`": "hdfs://ha/tmp/bench",
        "The same, erasure-coded": "hdfs://ha/ec/bench",
        "The same, in an encryption zone": "hdfs://ha/zone/bench",
    }
    with Testbed.temporary(CLUSTER_WITH="kerberos,ha,ec,kms") as cluster, scratch() as folder:
        cluster.up({})
        with node_of(cluster, **{TOKENS: stage(cluster, folder, *urls.values(), files=samples()[0])}) as node:
            yield from ((label, node, url) for label, url in urls.items())
    with Testbed.temporary(CLUSTER_WITH="kerberos") as cluster, scratch() as folder:
        cluster.up({})
        address, authority = restart_hdfs_with_https(cluster)
        urls = [f"hdfs://localhost:{cluster.port + 20}/tmp/bench", f"swebhdfs://{address}/tmp/bench"]
        tokens = {TOKENS: stage(cluster, folder, *urls, files=samples()[0])}
        with node_of(cluster, {"locfs.source.ca-file": authority}, **tokens) as node:
            yield "`swebhdfs:`", node, urls[1]
        restart_hdfs_with(cluster, {"dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding"})
        with node_of(cluster, **tokens) as node:
            yield "Kerberos, `privacy` with AES", node, urls[0]


def storage(cluster: Testbed, options) -> list[Table]:
    """A 256 MB file and a 64 MB zip from each kind of storage, under each policy."""
    columns = [f"{kind}, {policy}" for kind in READS for policy in POLICIES]
    table = Table("Cold reads with `nmctl run`, in MB/s", "Storage", *columns)
    for kinds in open_storage(cluster), secure_storage():
        for label, node, folder in kinds:
            table.add(label, *measure(node, folder, options.rounds))
    return [table]
