"""`nmctl run` beside what people do without YARN, and nmctl itself on a large cache."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cases import CASES, IMPORT_PANDAS, Case
from containers import eventually
from drive import CLUSTER
from tables import Table
from testbed import Testbed
from versus_stock import memory_mb, running_node

TIMEOUT_S = 600
SECOND_UPLOAD_MB = 5
QUICK_COMMANDS = [
    *("ls", "ls --json", "ls --sort last-use", "ls --url /777", "status", "ps", "top", "info ID", "pin ID"),
    *(
        "unpin ID",
        "verify ID",
        "evict --dry-run --older-than 1d",
        "evict ID",
        "fetch 5",
        "run --file 5 -- true",
    ),
    *("logs CONTAINER", "kill CONTAINER", "doctor", "upgrade"),
]


def timed(command: list, cluster: Testbed, cwd=None) -> tuple[float, str]:
    begun = time.time()
    output = subprocess.check_output(command, cwd=cwd, env=cluster.env, text=True, timeout=TIMEOUT_S)
    return time.time() - begun, output


def nmctl(cluster: Testbed, *arguments, cwd=None) -> tuple[float, str]:
    return timed(["nmctl", "--conf", cluster.conf, *arguments], cluster, cwd)


@contextmanager
def uploaded(cluster: Testbed, case: Case):
    """Gives the plain directory, the case's one link, its source in HDFS and whether that is an archive."""
    with tempfile.TemporaryDirectory() as plain:
        [(link, (file, fields))] = case.build(Path(plain)).items()
        url = cluster.driver.put(file, f"/bench/{uuid.uuid4().hex}/{file.name}")["url"]
        os.sync()
        yield Path(plain), link, url, "type" in fields
        cluster.driver.remove("/bench")


def time_ours(cluster: Testbed, script: str, link: str, url: str, is_archive: bool, rounds: int):
    """The median cold and warm times, and the output."""
    command = ["run", "--archive" if is_archive else "--file", f"{url}#{link}", "--", "bash", "-c", script]
    colds, warms = [], []
    for _ in range(rounds):
        nmctl(cluster, "evict", "--all")
        seconds, output = nmctl(cluster, *command)
        colds.append(seconds)
        nmctl(cluster, "fetch", *command[1:3])
        warms += [nmctl(cluster, *command)[0] for _ in range(3)]
    return statistics.median(colds), statistics.median(warms), output


def copying(cluster: Testbed, options) -> list[Table]:
    """nmctl run beside `dfs -get`, `tar xzf` and a plain directory."""
    table = Table("`nmctl run` from HDFS, in seconds", "Case", "Without", "Ours", "Target")
    with running_node(cluster, "ours"):
        with uploaded(cluster, CASES["conda-import"]) as (plain, *source):
            cold, _, _ = time_ours(cluster, IMPORT_PANDAS, *source, options.rounds)
            # In turns, since a machine's speed drifts by more than the difference.
            work = ["bash", "-c", IMPORT_PANDAS]
            run = ["run", "--archive", f"{source[1]}#{source[0]}", "--", *work]
            pairs = [(timed(work, cluster, plain)[0], nmctl(cluster, *run)[0]) for _ in range(15)]
            floor, warm = map(statistics.median, zip(*pairs, strict=True))
            script = f'"$0" dfs -get "$1" . && mkdir env && tar xzf env.tar.gz -C env && {IMPORT_PANDAS}'
            copies = []
            for _ in range(options.rounds):
                with tempfile.TemporaryDirectory() as empty:
                    copies.append(timed(["bash", "-c", script, CLUSTER, source[1]], cluster, empty)[0])
            copy = statistics.median(copies)
        table.add("cold `import pandas`, against get, tar and run", copy, cold, "3x", met=cold * 3 <= copy)
        table.add(
            "warm `import pandas`, against a plain directory", floor, warm, "+15%", met=warm <= floor * 1.15
        )
        with uploaded(cluster, CASES["1g-read-1m"]) as (_, *source):
            cold, _, _ = time_ours(cluster, "head -c 1M model | cksum", *source, options.rounds)
        table.add("cold first megabyte of 1 GB", "", cold, "0.1", met=cold <= 0.1)
    return [table]


def sharing(cluster: Testbed, options) -> list[Table]:
    """What a second upload of the same libraries adds to the cache."""
    table = Table("Stored, in MB", "Case", "First upload", "Second upload", "Target")

    def stored_mb() -> float:
        return json.loads(nmctl(cluster, "status", "--json")[1])["locfs"]["stored_bytes"] / 1e6

    with running_node(cluster, "ours"):
        for name in options.cases or ["spark-zip", "conda-import"]:
            nmctl(cluster, "evict", "--all")
            totals = []
            for _ in range(2):
                with uploaded(cluster, CASES[name]) as (_, _, url, _):
                    nmctl(cluster, "fetch", "--archive", url)
                totals.append(stored_mb())
            # Equal bytes are looked for once locfs.sync-delay-ms has passed.
            met = eventually(lambda first=totals[0]: stored_mb() - first < SECOND_UPLOAD_MB, 60)
            table.add(name, totals[0], stored_mb() - totals[0], SECOND_UPLOAD_MB, met=bool(met))
    return [table]


@contextmanager
def mounted(command: list, point: Path, cluster: Testbed):
    point.mkdir()
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.DEVNULL) as server:
        try:
            assert eventually(point.is_mount, TIMEOUT_S), command
            yield
        finally:
            subprocess.run(["umount", "--lazy", point], check=False, timeout=60)
            server.kill()


def time_peers(cluster: Testbed, script: str, link: str, url: str, is_archive: bool):
    """The cold time starts once rclone is mounted, and includes ratarmount's indexing."""
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        remote = f":hdfs,namenode='localhost:{cluster.port + 20}',username=root:/"
        rclone = [
            "rclone",
            "-q",
            "mount",
            remote,
            work / "hdfs",
            "--vfs-cache-mode=full",
            "--cache-dir",
            work / "cache",
        ]
        stack.enter_context(mounted(rclone, work / "hdfs", cluster))
        source, begun = work / "hdfs" / url.split("/", 3)[3], time.time()
        if is_archive:
            ratarmount = ["ratarmount", "-f", "--index-file", work / "index", source, work / link]
            stack.enter_context(mounted(ratarmount, work / link, cluster))
        else:
            (work / link).symlink_to(source)
        _, output = timed(["bash", "-c", script], cluster, work)
        return time.time() - begun, timed(["bash", "-c", script], cluster, work)[0], output


def peers(cluster: Testbed, options) -> list[Table]:
    """nmctl run beside rclone mount with its full cache, and ratarmount on top of that for archives."""
    if missing := [name for name in ("rclone", "ratarmount") if not shutil.which(name)]:
        raise SystemExit(f"the peers suite needs {' and '.join(missing)} on PATH")
    table = Table("FUSE peers, in seconds", "Case", "Peers", "Ours", "Gain")
    with running_node(cluster, "ours"):
        for name in options.cases or ["spark-zip", "conda-import", "1g-read-1m", "1g-read-all"]:
            script = CASES[name].script
            with uploaded(cluster, CASES[name]) as (_, *source):
                *times, outputs = zip(
                    *(time_peers(cluster, script, *source) for _ in range(options.rounds)), strict=True
                )
                *ours, output = time_ours(cluster, script, *source, options.rounds)
            assert set(outputs) == {output}
            theirs = map(statistics.median, times)
            for phase, peer, own in zip(("cold", "warm"), theirs, ours, strict=True):
                table.add(
                    f"{name} {phase}", peer, own, f"{peer / own:.1f}x", met=peer < 0.1 or peer >= 2 * own
                )
    return [table]


def fill_cache(cluster: Testbed, folder: Path, count: int) -> None:
    for first in range(0, count, 2000):
        names = [str(n) for n in range(first, first + 2000)]
        for name in names:
            (folder / name).write_text(name)
        nmctl(cluster, "fetch", *names, cwd=folder)


def time_command(cluster: Testbed, line: str, folder: str) -> float:
    """CONTAINER in the line stands for one that is running."""
    if "CONTAINER" not in line:
        return nmctl(cluster, *line.split(), cwd=folder)[0]
    run = ["nmctl", "--conf", cluster.conf, "run", "--", "sh", "-c", "echo $CONTAINER_ID; exec sleep 600"]
    with subprocess.Popen(
        run, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as running:
        try:
            return nmctl(cluster, *line.replace("CONTAINER", running.stdout.readline()).split())[0]
        finally:
            running.terminate()


def commands(cluster: Testbed, options) -> list[Table]:
    """Each nmctl command, and a restart of locfs, with 100,000 resources in the cache."""
    table = Table("With 100,000 resources, in seconds", "Command", "Time", "Target")
    with running_node(cluster, "ours"), tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        nmctl(cluster, "evict", "--all")
        fill_cache(cluster, Path(folder), 100_000)
        cluster.run("stop", "nodemanager", "locfs")
        os.sync()
        begun = time.time()
        cluster.run("start", "nodemanager")
        seconds = time.time() - begun
        table.add("start of locfs and nmd", seconds, "0.15", met=seconds <= 0.15)
        time.sleep(3)
        pids = [cluster.pid("locfs"), cluster.pid("nodemanager")]
        for label, field in ("their own memory", "Pss_Anon:"), ("their mapped files", "Pss_File:"):
            table.add(f"{label} then, in MB", sum(memory_mb(pid, field) for pid in pids), "")
        ids = [str(row["id"]) for row in json.loads(nmctl(cluster, "ls", "--json")[1])]
        for line in QUICK_COMMANDS:
            times = [
                time_command(cluster, line.replace("ID", ids.pop()), folder) for _ in range(options.rounds)
            ]
            table.add(f"`nmctl {line}`", statistics.median(times), "0.2", met=statistics.median(times) <= 0.2)
        # These work on every resource, or stop the node, so they run once.
        for line in "verify", "drain", "evict --all":
            cluster.run("start", "nodemanager")
            seconds = time_command(cluster, line, folder)
            table.add(f"`nmctl {line}`", seconds, "0.2", met=seconds <= 0.2)
    return [table]
