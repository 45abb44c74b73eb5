"""Times the shuffle with 500 readers, and a log upload, on the stock NodeManager and on ours."""

import base64
import hmac
import os
import resource
import selectors
import socket
import statistics
import struct
import sys
import time
import zlib
from pathlib import Path

from containers import MB, eventually
from tables import Table
from testbed import Node, Testbed
from versus_stock import compare

READERS, MAPS = 500, 20
SECRET = b"secret"
JOB_TOKEN = b"".join(bytes([len(part)]) + part for part in (b"id", SECRET, b"mapreduce.job", b"service"))
SETTINGS = {"yarn.log-aggregation-enable": "true", "mapreduce.shuffle.listen.queue.size": READERS}


def timed(work) -> float:
    begun = time.monotonic()
    work()
    return time.monotonic() - begun


def attempts_of(job: str) -> list[str]:
    """Stock caches an index by its attempt's name alone."""
    return [f"{job.replace('job', 'attempt')}_m_{n:06}_0" for n in range(MAPS)]


def write_outputs(folder: Path, job: str, segment: int) -> None:
    index = b"".join(struct.pack(">3q", n * segment, segment, segment) for n in range(READERS))
    for attempt in attempts_of(job):
        (folder / attempt).mkdir(parents=True, exist_ok=True)
        (folder / attempt / "file.out").write_bytes(os.urandom(segment) * READERS)
        (folder / attempt / "file.out.index").write_bytes(index + struct.pack(">q", zlib.crc32(index)))
    os.sync()


def ask(port: int, job: str, reducer: int) -> socket.socket:
    target = f"/mapOutput?job={job}&reduce={reducer}&map={','.join(attempts_of(job))}"
    signature = base64.b64encode(hmac.digest(SECRET, f"{port}{target}".encode(), "sha1")).decode()
    reader = socket.create_connection(("127.0.0.1", port))
    reader.sendall(
        f"GET {target} HTTP/1.1\r\nname: mapreduce\r\nversion: 1.0.0\r\nUrlHash: {signature}\r\n\r\n".encode()
    )
    return reader


def fetch_all(port: int, job: str, segment: int) -> None:
    """The readers discard what they get without copying it, so that the node sets the pace."""
    received = {ask(port, job, reducer): 0 for reducer in range(READERS)}
    buffer = bytearray(4 * MB)
    with selectors.DefaultSelector() as selector:
        for reader in received:
            selector.register(reader, selectors.EVENT_READ, reader)
        while selector.get_map():
            for key, _ in selector.select():
                count = key.data.recv_into(buffer, 0, socket.MSG_TRUNC)
                received[key.data] += count
                if count == 0:
                    selector.unregister(key.data)
                    key.data.close()
    if min(received.values()) < MAPS * segment:
        sys.exit(f"a reader got {min(received.values())} bytes, of {MAPS * segment} and their headers")


def shuffle(node: Node, segment: int, rounds: int) -> list[float]:
    with node.job() as job:
        job.spare = job.application.allocate(1, 256)
        job.wait(job.start("true", service_data={"mapreduce_shuffle": JOB_TOKEN.hex()}))
        application = job.application.id
        name = application.replace("application", "job")
        write_outputs(node.local_dir / f"usercache/{job.user}/appcache/{application}/output", name, segment)
        # The first round warms the JVM.
        fetch_all(node.shuffle_port, name, segment)
        return [timed(lambda: fetch_all(node.shuffle_port, name, segment)) for _ in range(rounds)]


def upload(node: Node, size_mb: int) -> float:
    """From the application's end until its local logs have gone."""
    with node.job() as job:
        job.spare = job.application.allocate(1, 256)
        job.wait(job.start(f'yes a line of a log | head -c {size_mb}M >"$LOG_DIRS/stdout"; sync'), 600)
    result = timed(lambda: eventually(lambda: not (node.log_dir / job.application.id).exists(), 600))
    application = f"apps/{job.application.id}"
    if not eventually(lambda: node.testbed.rest(application)["app"]["logAggregationStatus"] == "SUCCEEDED"):
        sys.exit("the upload did not succeed")
    node.testbed.driver.remove(f"/tmp/logs/{job.user}")
    return result


def services(cluster: Testbed, options) -> list[Table]:
    """The shuffle with 500 readers of 20 map outputs each, and the upload of a 1 GB log."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    figures = {}
    cluster.run("down")
    with Testbed.temporary(CLUSTER_QUICK="") as aggregating:
        aggregating.up({})
        for kind in "stock", "ours":
            with aggregating.extra_node(SETTINGS, kind) as node:
                times = {
                    "shuffle of 4 KB segments, time_s": shuffle(node, 4 << 10, options.rounds),
                    "shuffle of 128 KB segments, time_s": shuffle(node, 128 << 10, options.rounds),
                    "upload of a 1 GB log, time_s": [upload(node, 1024) for _ in range(options.rounds)],
                }
            figures[kind] = {name: statistics.median(values) for name, values in times.items()}
    cluster.run("up")
    return [compare("Services", figures["stock"], figures["ours"], dict.fromkeys(figures["ours"], 1))]
