"""Auxiliary services: the shuffle that nmd serves, and Java classes in the side JVM."""

import base64
import hmac
import os
import pwd
import signal
import struct
import subprocess
import tempfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path

import pytest

import workloads
from containers import alive, eventually

SERVICES = "yarn.nodemanager.aux-services"
RECORDER = """
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import org.apache.hadoop.yarn.server.api.*;

public class Recorder extends AuxiliaryService {
  public Recorder() { super("recorder"); }

  private void record(Object... words) {
    String line = ProcessHandle.current().pid() + "";
    for (Object word : words) line += " " + word;
    try {
      Files.writeString(Path.of(getConfig().get("recorder.file")), line + "\\n", StandardOpenOption.APPEND);
    } catch (java.io.IOException e) {
      throw new IllegalStateException(e);
    }
  }

  protected void serviceStart() throws Exception {
    Files.writeString(Path.of(getRecoveryPath().toString(), "state"), "writable");
    record("start", getRecoveryPath(), getAuxiliaryLocalPathHandler().getLocalPathForRead("usercache"));
  }
  protected void serviceStop() { record("stop"); }
  public ByteBuffer getMetaData() { return StandardCharsets.UTF_8.encode("meta"); }

  public void initializeApplication(ApplicationInitializationContext c) {
    record("application", c.getApplicationId(), c.getUser(),
        StandardCharsets.UTF_8.decode(c.getApplicationDataForService()));
    throw new IllegalStateException("this must not end the JVM");
  }
  public void stopApplication(ApplicationTerminationContext c) { record("ended", c.getApplicationId()); }
  public void initializeContainer(ContainerInitializationContext c) {
    record("container", c.getContainerId(), c.getUser(), c.getResource().getMemorySize(),
        c.getContainerType());
  }
  public void stopContainer(ContainerTerminationContext c) { record("done", c.getContainerId()); }
}
"""


class Recorder:
    """A service that writes down what it is told, after its JVM's pid."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / "events"
        self.settings = {
            SERVICES: "mapreduce_shuffle,recorder",
            f"{SERVICES}.recorder.class": "Recorder",
            f"{SERVICES}.recorder.classpath": f"{folder}/",
            "recorder.file": self.file,
            "nmd.auxiliary.java-options": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }

    def lines(self) -> list[list[str]]:
        return [line.split(" ", 1) for line in self.file.read_text().split("\n")[:-1]]

    def pid(self) -> int:
        return int(self.lines()[-1][0])

    def expect(self, event: str, other_than: int = 0) -> None:
        def seen() -> bool:
            return any(text == event and int(pid) != other_than for pid, text in self.lines())

        assert eventually(seen, 90), self.lines()


@pytest.fixture(scope="module")
def recorder(cluster):
    with tempfile.TemporaryDirectory(prefix="recorder-") as name:
        folder = Path(name)
        (folder / "Recorder.java").write_text(RECORDER)
        jars = f"{cluster.client_env()['HADOOP_HOME']}/lib/*"
        subprocess.run(
            ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "Recorder.java"],
            cwd=folder,
            check=True,
        )
        service = Recorder(folder)
        service.file.touch()
        for path in (folder, *folder.iterdir()):
            path.chmod(0o777)
        yield service
        cluster.node.stop()


def start_container(job, script: str, **service_data: bytes) -> str:
    job.spare = job.application.allocate(1, 256)
    return job.start(script, service_data={name: data.hex() for name, data in service_data.items()})


def test_service_hears_of_live_work_again_after_each_crash(cluster, recorder):
    node = cluster.node
    node.configure(recorder.settings)
    started = f"start {node.dir}/recovery/nm-aux-services/recorder {node.local_dir}/usercache"
    with node.job() as job:
        container = start_container(job, "sleep 600", recorder=b"data")
        events = [
            started,
            f"container {container} {job.user} 256 TASK",
            f"application {job.application.id} {job.user} data",
        ]
        recorder.expect(events[-1])
        first = recorder.pid()
        assert [text for pid, text in recorder.lines() if int(pid) == first] == events

        os.kill(first, signal.SIGKILL)
        recorder.expect(events[-1], other_than=first)
        second = recorder.pid()
        assert [text for pid, text in recorder.lines() if int(pid) == second] == events

        recorder.file.write_text("")
        with node.crashed():
            assert eventually(lambda: not alive(second))
        for event in events:
            recorder.expect(event)
        job.stop(container)
        recorder.expect(f"done {container}")

    recorder.expect(f"ended {job.application.id}")


def test_frozen_service_delays_no_container_and_misses_no_end(cluster, recorder):
    node = cluster.node
    node.configure(recorder.settings)
    frozen = recorder.pid()
    os.kill(frozen, signal.SIGSTOP)
    with node.job() as job:
        container = start_container(job, "base64 -d <<<$NM_AUX_SERVICE_recorder", recorder=b"")
        assert job.wait(container).output == "meta"

    assert eventually(lambda: not any(node.local_dir.glob(f"usercache/*/appcache/{job.application.id}")))
    os.kill(frozen, signal.SIGKILL)
    recorder.expect(f"ended {job.application.id}", other_than=frozen)


def test_service_runs_as_the_nodes_user_and_stops_with_the_node(cluster, recorder):
    user = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    cluster.node.stop()
    recorder.file.write_text("")

    with cluster.extra_node(recorder.settings | {"nmd.user": user.pw_name}):
        jvm = recorder.pid()
        assert (
            f"Uid:\t{user.pw_uid}\t{user.pw_uid}\t{user.pw_uid}\t" in Path(f"/proc/{jvm}/status").read_text()
        )

    assert recorder.lines()[-1] == [str(jvm), "stop"]


def test_service_that_cannot_load_keeps_the_node_from_starting(cluster, recorder):
    with pytest.raises(AssertionError):
        cluster.node.configure(recorder.settings | {f"{SERVICES}.recorder.class": "org.example.Absent"})

    log = cluster.log("nodemanager")[-5000:]
    assert "ClassNotFoundException: org.example.Absent" in log
    assert f"cannot start {SERVICES}" in log


def test_shuffle_secret_outlives_a_crash_but_not_its_job(cluster):
    node, secret, attempt = cluster.node, b"secret", "attempt_1_0001_m_000000_0"
    index = struct.pack(">3q", 0, 4, 4)
    token = b"".join(bytes([len(part)]) + part for part in (b"id", secret, b"mapreduce.job", b"service"))

    def fetch() -> bytes | int:
        target = f"/mapOutput?job={job.application.id.replace('application', 'job')}&reduce=0&map={attempt}"
        signature = base64.b64encode(hmac.digest(secret, f"{node.shuffle_port}{target}".encode(), "sha1"))
        headers = {"name": "mapreduce", "version": "1.0.0", "UrlHash": signature}
        try:
            request = urllib.request.Request(f"http://localhost:{node.shuffle_port}{target}", headers=headers)
            with urllib.request.urlopen(request, timeout=60) as reply:
                return reply.read()[-4:]
        except urllib.error.HTTPError as error:
            return error.code

    node.configure({})
    with node.job() as job:
        source = job.scratch()
        source.write_bytes(index + struct.pack(">q", zlib.crc32(index)))
        script = f"""mkdir -p $LOCAL_DIRS/output/{attempt}; cd $_
                     printf data >file.out; cp {source} file.out.index"""
        assert job.wait(start_container(job, script, mapreduce_shuffle=token)).exit == 0
        assert fetch() == b"data"
        with node.crashed():
            pass
        assert fetch() == b"data"

    assert eventually(lambda: fetch() == 401)


@pytest.mark.slow
def test_spark_with_dynamic_allocation(cluster):
    cluster.node.configure(workloads.settings(["dynamic"], cluster))
    workloads.run("dynamic", cluster)
