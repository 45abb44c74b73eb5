"""A cluster that the `cluster` script runs, and its nodes, as objects."""

import json
import os
import random
import signal
import socket
import subprocess
import tempfile
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from xml.sax.saxutils import escape

import drive
from containers import Job, alive, eventually

PORTS_PER_CLUSTER = 100
# The ResourceManager grants containers on heartbeats, and shows upload reports only with aggregation on.
BASE_SETTINGS = {
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
    "yarn.log-aggregation-enable": "true",
}
NODE_SETTINGS = {"yarn.log-aggregation-enable": "false"}


def free_ports() -> int:
    """The first of a block of unused ports, below those that the kernel gives to clients."""
    while True:
        first = random.randrange(21000, 32000, PORTS_PER_CLUSTER)
        try:
            for port in range(first, first + PORTS_PER_CLUSTER):
                socket.create_server(("", port)).close()
        except OSError:
            continue
        return first


class Testbed:
    """HDFS and a ResourceManager. `env` holds the CLUSTER_* variables that name it to the script."""

    __test__ = False

    def __init__(self, env: dict) -> None:
        self.env, self.settings = env, {}
        self.dir = Path(env.get("CLUSTER_DIR", "/var/tmp/stock-cluster"))
        self.port = int(env.get("CLUSTER_PORT", 18000))
        self.conf = self.dir / "conf"

    @classmethod
    def from_environment(cls) -> Testbed:
        return cls(dict(os.environ))

    @classmethod
    @contextmanager
    def temporary(cls, **env: str):
        """Gone afterwards, even if this process is killed: a watcher takes it down when our pipe closes."""
        folder = tempfile.mkdtemp(prefix="cluster-", dir="/var/tmp")
        os.chmod(folder, 0o755)
        own = {"CLUSTER_DIR": folder, "CLUSTER_PORT": str(free_ports()), "CLUSTER_QUICK": "1"}
        testbed = cls(os.environ | own | env)
        script = 'cat; "$0" down && rm -rf --one-file-system "$CLUSTER_DIR"'
        with subprocess.Popen(
            ["sh", "-c", script, drive.CLUSTER],
            env=testbed.env,
            stdin=subprocess.PIPE,
            start_new_session=True,
        ):
            try:
                yield testbed
            finally:
                testbed.leave()

    def run(self, *args, timeout_s: float = 600, **env: str) -> str:
        """Runs the script, as in run("dfs", "-ls", "/", CLUSTER_USER="hdfs"), and returns its output."""
        done = subprocess.run(
            [drive.CLUSTER, *map(str, args)],
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_s,
            check=False,
        )
        assert done.returncode == 0, "\n".join(
            text[-2000:] for text in (str(args), done.stderr, self.log("locfs"), self.log("nodemanager"))
        )
        return done.stdout

    def client_env(self) -> dict:
        """For programs that find the cluster by HADOOP_CONF_DIR and, under Kerberos, a ticket."""
        script = 'eval "$("$0" env)" && env -0'
        pairs = subprocess.check_output(["bash", "-c", script, drive.CLUSTER], text=True, env=self.env)
        return dict(pair.split("=", 1) for pair in pairs.split("\0") if pair)

    def up(self, settings: dict) -> None:
        self.settings = BASE_SETTINGS | settings
        self.dir.mkdir(parents=True, exist_ok=True)
        (self.dir / "excluded-hosts").write_text("")
        self.settings["yarn.resourcemanager.nodes.exclude-path"] = self.dir / "excluded-hosts"
        self.run("up", *as_arguments(self.settings))

    def leave(self) -> None:
        """Stops the client and the node, if they were ever asked for."""
        if "driver" in self.__dict__:
            self.driver.close()
        if "node" in self.__dict__:
            self.node.stop()

    def pid(self, daemon: str) -> int:
        return int((self.dir / "run" / f"{daemon}.pid").read_text())

    def is_running(self, daemon: str) -> bool:
        return (self.dir / "run" / f"{daemon}.pid").exists() and alive(self.pid(daemon))

    def log(self, daemon: str) -> str:
        path = self.dir / "log" / f"{daemon}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def rest(self, path: str) -> dict:
        """Asks the active ResourceManager, as in rest("nodes")."""
        active = self.dir / "run/resourcemanager.active"
        port = self.port + 87 + (int(active.read_text()) if active.exists() else 1)
        with urllib.request.urlopen(f"http://localhost:{port}/ws/v1/cluster/{path}", timeout=60) as reply:
            return json.load(reply)

    @cached_property
    def driver(self) -> drive.Cluster:
        """A JVM that stays up, to upload files and run containers."""
        return drive.Cluster(self.env)

    @cached_property
    def node(self) -> Node:
        """The cluster's first node. Its configure() starts it."""
        return Node(self, self)

    @contextmanager
    def extra_node(self, settings: dict | None = None, kind: str | None = None, **env: str):
        """Another node, which leaves the cluster afterwards. `kind` is "ours", "stock" or as the first."""
        kind = kind or self.env.get("CLUSTER_NODE", "ours")
        env = self.env | {"CLUSTER_NODE": kind, "CLUSTER_NODE_PORT": str(free_ports())} | env
        env.pop("CLUSTER_DIR", None)
        with ExitStack() as stack:
            home = stack.enter_context(Testbed.temporary(**env))
            home.run("configure", *as_arguments(self.settings))
            node = Node(self, home)
            stack.callback(node.stop)
            node.configure({"yarn.nodemanager.recovery.supervised": "false"} | (settings or {}))
            yield node


def as_arguments(settings: dict) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


class Node:
    """locfs and nmd from PATH, or with CLUSTER_NODE=stock the Java NodeManager."""

    def __init__(self, testbed: Testbed, home: Testbed) -> None:
        """`home` holds the node's configuration, directories and logs."""
        self.testbed, self.home, self.conf, self.settings = testbed, home, home.conf, None
        self.dir = home.dir / home.env.get("CLUSTER_NODE", "ours")
        self.local_dir, self.log_dir = self.dir / "local", self.dir / "logs"
        first_port = int(home.env.get("CLUSTER_NODE_PORT", home.port))
        self.port, self.web_port, self.shuffle_port = first_port + 41, first_port + 42, first_port + 62
        self.id = f"localhost:{self.port}"
        self.site = self.conf / "yarn-site.xml"
        self.original = self.site.read_text()

    def configure(self, settings: dict) -> None:
        """Starts the node anew with these settings on top of the cluster's, unless it runs with them."""
        if settings == self.settings and self.home.is_running("nodemanager"):
            return
        self.stop()
        extra = "".join(
            f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
            for key, value in (NODE_SETTINGS | settings).items()
        )
        self.site.write_text(self.original.replace("</configuration>", extra + "</configuration>"))
        self.start()
        self.settings = settings

    def start(self) -> None:
        """Returns once the node has registered."""

        def registrations() -> int:
            return self.home.log("nodemanager").lower().count("registered with resourcemanager")

        before = registrations()
        self.home.run("start", "nodemanager")
        eventually(lambda: registrations() > before or not self.home.is_running("nodemanager"), 90)
        assert registrations() > before, self.home.log("nodemanager")[-3000:]

    def stop(self) -> None:
        self.home.run("stop", "nodemanager", "locfs")
        self.site.write_text(self.original)
        self.settings = None

    def retire(self) -> None:
        """Stops the node and takes it out of the cluster, so that containers go to other nodes."""
        self.configure({"yarn.nodemanager.recovery.supervised": "false"})
        self.stop()
        assert eventually(lambda: self.report()["state"] == "SHUTDOWN")

    def report(self) -> dict:
        """What the ResourceManager knows of this node."""
        return self.testbed.rest(f"nodes/{self.id}")["node"]

    @contextmanager
    def crashed(self):
        pid = self.home.pid("nodemanager")
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not alive(pid))
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def job(self, user: str | None = None, **options):
        user = user or "u" + uuid.uuid4().hex[:8]
        with self.testbed.driver.application(user, **options) as application:
            yield Job(self.testbed.driver, application, user)
