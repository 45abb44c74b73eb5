"""Logs reach HDFS in forms that stock's `yarn logs` reads."""

import json
import os
import random
import re
import signal
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import workloads
from containers import MB, eventually

NM = "yarn.nodemanager"
HADOOP = "org.apache.hadoop.yarn"
AGGREGATE = {"yarn.log-aggregation-enable": "true"}
GZIP = {f"{NM}.log-aggregation.compression-type": "gz"}
INDEXED = {
    "yarn.log-aggregation.file-formats": "IFile",
    "yarn.log-aggregation.file-controller.IFile.class": (
        f"{HADOOP}.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"
    ),
}
ROLLING = {
    f"{NM}.log-aggregation.roll-monitoring-interval-seconds": 1,
    f"{NM}.log-aggregation.roll-monitoring-interval-seconds.min": 1,
    f"{NM}.log-aggregation.num-log-files-per-app": 3,
}
LOG = re.compile(r"LogType:(.*)\nLogLastModifiedTime:.*\nLogLength:(\d+)\nLogContents:\n")


def hdfs(node, path: str, op: str, method: str = "GET", query: str = "") -> dict | None:
    """Asks as the superuser. None if the path does not exist."""
    superuser = node.testbed.dir.owner()
    url = f"http://localhost:{node.testbed.port + 70}/webhdfs/v1{path}?op={op}&user.name={superuser}&{query}"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=60) as reply:
            return json.loads(reply.read() or "{}")
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
        return None


def remote_dir(job, suffix: str = "logs-tfile") -> str:
    number = int(job.application.id.rsplit("_", 1)[1]) % 10000
    return f"/tmp/logs/{job.user}/bucket-{suffix}/{number:04}/{job.application.id}"


def remote_files(node, job, suffix: str = "logs-tfile") -> dict[str, dict]:
    listing = hdfs(node, remote_dir(job, suffix), "LISTSTATUS")
    return {each["pathSuffix"]: each for each in listing["FileStatuses"]["FileStatus"]} if listing else {}


def status(node, job) -> str:
    return node.testbed.rest(f"apps/{job.application.id}")["app"]["logAggregationStatus"]


def await_upload(node, job, timeout_s: float = 60) -> None:
    assert eventually(lambda: status(node, job) in ("SUCCEEDED", "FAILED"), timeout_s), status(node, job)
    assert status(node, job) == "SUCCEEDED", node.home.log("nodemanager")[-2000:]
    assert eventually(lambda: not (node.log_dir / job.application.id).exists())


def read_logs(node, job) -> list[tuple[str, str, str]]:
    """(container, name, text) of each log that `yarn logs` prints, but for the node's own files."""
    arguments = ("logs", "-applicationId", job.application.id, "-appOwner", job.user)
    text = node.testbed.run(*arguments, LC_ALL="C.UTF-8")
    logs = []
    for part in re.split(r"(?m)^Container: ", text)[1:]:
        if found := LOG.search(part):
            logs.append((part.split()[0], found[1], part[found.end() :][: int(found[2])]))
    return sorted(log for log in logs if not re.match(r"prelaunch|launch_container|directory", log[1]))


def run(job, script: str) -> str:
    """Runs a script in the container's log directory, and returns the container's id."""
    if not job.spare:
        job.spare = job.application.allocate(3, 256)
    container = job.start(f'cd "$LOG_DIRS"\n{script}')
    job.wait(container)
    return container


class FormatCases:
    suffix = "logs-tfile"

    def test_yarn_logs_reads_every_file_and_no_link(self, node):
        noise = random.Random(1).randbytes(3 * MB // 2).hex()
        with node.job() as job:
            source, secret = job.scratch(), job.scratch()
            source.write_text(noise)
            secret.write_text("not a log")
            first = run(job, f"cp {source} large; : >empty; ln -s {secret} link; mkdir folder")
            second = run(job, "echo text >'naïve 😀'")

        await_upload(node, job)
        expected = [(first, "empty", ""), (first, "large", noise), (second, "naïve 😀", "text\n")]
        assert read_logs(node, job) == sorted(expected)
        [(name, file)] = remote_files(node, job, self.suffix).items()
        assert (name, file["owner"], file["permission"]) == (f"localhost_{node.port}", job.user, "640")
        assert hdfs(node, f"/tmp/logs/{job.user}", "GETFILESTATUS")["FileStatus"]["permission"] == "770"
        assert hdfs(node, "/tmp/logs", "GETFILESTATUS")["FileStatus"]["permission"] == "1777"


class TestTFile(FormatCases):
    settings = AGGREGATE

    def test_logs_job(self, node):
        workloads.run("logs", node.testbed)

    def test_patterns_and_policy_hold_across_a_crash(self, node):
        policy = (
            f"{HADOOP}.server.nodemanager.containermanager.logaggregation.FailedContainerLogAggregationPolicy"
        )
        script = "echo 1 >a.log; echo 2 >b.log; echo 3 >c.txt; exit "
        with node.job(logs={"include": r"\.log", "exclude": "^b", "policy": policy}) as job:
            failed = run(job, script + "1")
            run(job, script + "0")
            assert eventually(lambda: forgotten(job, failed))
            with node.crashed():
                pass

        await_upload(node, job)
        assert read_logs(node, job) == [(failed, "a.log", "1\n")]

    def test_refused_upload_keeps_the_logs_and_says_why(self, node):
        with node.job() as job:
            container = run(job, "echo text >kept")
            assert eventually(lambda: hdfs(node, remote_dir(job), "GETFILESTATUS"))
            hdfs(node, remote_dir(job), "SETOWNER", "PUT", "owner=someone")

        assert eventually(lambda: status(node, job) == "FAILED")
        assert re.search(
            f"{job.application.id}: log upload failed: .*Permission denied", node.home.log("nodemanager")
        )
        with node.crashed():
            pass
        assert (node.log_dir / job.application.id / container / "kept").read_text() == "text\n"

    def test_upload_resumes_after_a_failure_and_a_crash(self, node):
        with node.job() as job:
            container = run(job, "echo text >late")
            assert eventually(lambda: hdfs(node, remote_dir(job), "GETFILESTATUS"))
            hdfs(node, remote_dir(job), "SETQUOTA", "PUT", "storagespacequota=1")

        assert eventually(lambda: f"{job.application.id}: log upload failed" in node.home.log("nodemanager"))
        with node.crashed():
            hdfs(node, remote_dir(job), "SETQUOTA", "PUT", "storagespacequota=-1")

        await_upload(node, job)
        assert read_logs(node, job) == [(container, "late", "text\n")]

    @pytest.mark.slow
    def test_huge_log_takes_constant_memory(self, node):
        def peak_kb() -> int:
            return int(
                re.search(
                    r"VmHWM:\s+(\d+)", Path(f"/proc/{node.home.pid('nodemanager')}/status").read_text()
                )[1]
            )

        with node.job() as job:
            run(job, "truncate -s 10G huge; echo end >>huge")
            before_kb = peak_kb()

        try:
            await_upload(node, job, 1200)
            assert peak_kb() - before_kb < 8 * 1024
            tail = node.testbed.run(
                "logs", "-applicationId", job.application.id, "-log_files", "huge", "-size", -4
            )
            assert f"LogLength:{(10 << 30) + 4}\nLogContents:\nend\n" in tail
        finally:
            hdfs(node, remote_dir(job), "DELETE", "DELETE", "recursive=true")


def forgotten(job, container: str) -> bool:
    """The node forgets a container once the ApplicationMaster has seen its result."""
    job.application.call("completed")
    try:
        job.application.call("status", container=container)
    except RuntimeError:
        return True
    return False


class TestIndexedFormat(FormatCases):
    settings = AGGREGATE | INDEXED | GZIP
    suffix = "logs-ifile"


class TestWithoutRecovery:
    settings = AGGREGATE | {f"{NM}.recovery.enabled": "false"}

    def test_logs_from_before_a_stop_are_uploaded_and_never_replaced(self, node):
        with node.job() as job:
            before = run(job, "echo 1 >text")
            node.home.run("stop", "nodemanager")
            assert not (node.log_dir / job.application.id).exists()
            node.start()
            job.spare = []
            after = run(job, "echo 2 >text")

        assert eventually(lambda: not (node.log_dir / job.application.id).exists(), 60)
        assert read_logs(node, job) == [(before, "text", "1\n"), (after, "text", "2\n")]


class RollingCases:
    def test_rolled_files_leave_while_the_container_runs(self, node):
        with node.job(logs={"rolled_include": r"^roll\.\d$"}) as job:
            job.spare = job.application.allocate(1, 256)
            container, go = job.hold('cd "$LOG_DIRS"; echo begun >stdout', "echo ended >>stdout")
            folder = node.log_dir / job.application.id / container
            for n in range(3):
                (folder / "next").write_text(f"{n}\n")
                rolled = (folder / "next").rename(folder / f"roll.{n}")
                assert eventually(lambda rolled=rolled: not rolled.exists())
            assert eventually(lambda: status(node, job) == "RUNNING")
            go.touch()
            job.wait(container)

        await_upload(node, job)
        rolls = [(container, f"roll.{n}", f"{n}\n") for n in self.kept_rolls]
        assert read_logs(node, job) == [*rolls, (container, "stdout", "begun\nended\n")]


class TestRollingTFile(RollingCases):
    settings = AGGREGATE | ROLLING | GZIP
    kept_rolls = (1, 2)


class TestRollingIndexedFormat(RollingCases):
    settings = AGGREGATE | ROLLING | INDEXED
    kept_rolls = (0, 1, 2)


@pytest.mark.slow
class TestSecureCluster:
    """Real jobs, which bring delegation tokens."""

    @staticmethod
    def run_job(cluster, job, root: str) -> str:
        cluster.run("dfs", "-mkdir", "-p", root, CLUSTER_USER="hdfs")
        cluster.run("dfs", "-chmod", "1777", root, CLUSTER_USER="hdfs")
        cluster.node.configure(AGGREGATE | {f"{NM}.remote-app-log-dir": root})
        job.run(*job.shell_command("seq 100000"))
        return job.application()

    def test_upload_into_an_erasure_coded_directory(self, clusters):
        cluster = clusters("kerberos,ha,ec,kms")
        with workloads.running("logs", cluster) as job:
            application = self.run_job(cluster, job, "/ec/logs")
            assert eventually(lambda: not (cluster.node.log_dir / application).exists(), 120)
            text = job.run(workloads.CLUSTER, "logs", "-applicationId", application, "-log_files", "stdout")

        assert text.count("".join(f"{n}\n" for n in range(1, 100001))) == 2
        assert set(re.findall(r"LogAggregationType: (\w+)", text)) == {"AGGREGATED"}

    def test_no_plain_text_enters_an_encryption_zone(self, clusters):
        cluster = clusters("kerberos,ha,ec,kms")
        with workloads.running("logs", cluster) as job:
            application = self.run_job(cluster, job, "/zone/logs")

        assert eventually(lambda: f"{application}: giving up" in cluster.log("nodemanager"), 120)
        assert "encryption zone is not supported" in cluster.log("nodemanager")
        assert "localhost_" not in cluster.run("dfs", "-ls", "-R", "/zone/logs")
        assert any((cluster.node.log_dir / application).glob("*/stdout"))


@pytest.mark.slow
def test_upload_outlives_a_datanode(clusters):
    cluster = clusters("ec")
    site = cluster.conf / "hdfs-site.xml"
    changes = {"dfs.replication": 3, "dfs.blocksize": 4 * MB}
    added = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>" for key, value in changes.items()
    )
    site.write_text(site.read_text().replace("</configuration>", added + "</configuration>"))
    cluster.run("stop", "namenode")
    cluster.run("start", "namenode")
    assert eventually(lambda: "Live datanodes (3)" in cluster.run("dfsadmin", "-report", "-live"), 90)
    node = cluster.node
    node.configure(AGGREGATE)
    with node.job() as job:
        run(job, "seq 30000000 >numbers")

    assert eventually(lambda: any(file["length"] for file in remote_files(node, job).values()), 60)
    os.kill(cluster.pid("datanode2"), signal.SIGKILL)

    await_upload(node, job, 300)
    tail = cluster.run("logs", "-applicationId", job.application.id, "-log_files", "numbers", "-size", -18)
    assert "LogContents:\n29999999\n30000000\n" in tail
    assert [file["replication"] for file in remote_files(node, job).values()] == [3]
