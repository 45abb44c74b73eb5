"""The node's web server, against the stock NodeManager's and under stock's `yarn logs`."""

import json
import re
import urllib.request
from urllib.error import HTTPError
from xml.etree import ElementTree

from containers import eventually

NODE = "/ws/v1/node"
# nmd answers as Hadoop 3.4 does, and 3.5 words a few replies differently.
FOLLOWED_RELEASE = "3.4.3"
# What differs between any two nodes, or names the build. Only the type of these is compared.
VARYING = re.compile(r"lastNodeUpdateTime|nmStartupTime|\w+Version|\w+BuiltOn")
# Stock counts these for its own cleaner and monitor, which nmd does not have.
ABSENT_METRICS = {
    "ContainersMonitorCostTime",
    "ContainersRolledBackOnFailure",
    "PrivateBytesDeleted",
    "PublicBytesDeleted",
    "TotalBytesDeleted",
}
PATHS = [
    "",
    "/info",
    "/apps",
    "/apps/{app}",
    "/apps?state=RUNNING&user=alice",
    "/apps?user=bob",
    "/containers",
    "/containers/{id}",
    "/containers/{id}/logs",
    "/containers/{app_id}_01_999999/logs",
    "/resources/none",
    "/auxiliaryservices",
    "/apps/x",
    "/apps/application_1_0001",
    "/apps?state=x",
    "/apps?user=",
    "/containers/x",
    "/containers/{app_id}_01_999999",
    "/containers/x/logs",
    "/containers/container_1_0001_01_000001/logs",
]
LOG_PATHS = [
    "logs/app.log",
    "logs/app.log?size=3",
    "logs/app.log?size=-3",
    "logs/app.log?format=octet-stream",
    "logs/none",
]


def get(node, path: str, accept: str = "*/*") -> tuple[int, str, str]:
    request = urllib.request.Request(f"http://localhost:{node.web_port}{path}", headers={"Accept": accept})
    try:
        reply = urllib.request.urlopen(request, timeout=60)
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.headers.get_content_type(), reply.read().decode()


def settle(key: str, value):
    """Leaves out what differs between any two runs: order, times, and the sizes of the launch's own logs."""
    if isinstance(value, list):
        return sorted((settle(key, item) for item in value), key=repr)
    if isinstance(value, dict):
        own = value.get("fileName", "app.log") in ("app.log", ["app.log"])
        return {name: settle(name, item) for name, item in value.items() if own or name == "fileName"}
    return type(value) if VARYING.fullmatch(key) else value


def from_xml(element: ElementTree.Element):
    children = {child.tag: [from_xml(each) for each in element.findall(child.tag)] for child in element}
    return children or element.text


def observe(node) -> dict:
    """Runs one container, and returns the node's replies about it."""
    script = "cd ${LOG_DIRS%%,*}; printf 0123456789 >app.log; touch -d @1600000000 app.log"
    with node.job("alice") as job:
        empty = json.loads(get(node, f"{NODE}/containers")[2])
        container, _ = job.hold(script, "")
        app = job.application.id
        names = {"id": container, "app": app, "app_id": container.rsplit("_", 2)[0]}

        def reply(path: str, accept: str):
            status, kind, text = get(node, NODE + path.format(**names), accept)
            for name, value in {**names, "node": node.id, "web": f"localhost:{node.web_port}"}.items():
                text = text.replace(value, name.upper())
            if kind == "application/xml":
                root = ElementTree.fromstring(text)
                return status, root.tag, settle("", from_xml(root))
            return status, kind, settle("", json.loads(text)) if kind == "application/json" else text

        assert eventually(lambda: "RUNNING" in get(node, f"{NODE}/containers/{container}")[2])
        replies = {
            (path, kind): reply(path, f"application/{kind}") for path in PATHS for kind in ("json", "xml")
        }
        replies |= {path: reply("/containers/{id}/" + path, "text/plain") for path in LOG_PATHS}
        [bean] = json.loads(get(node, "/jmx?qry=Hadoop:service=NodeManager,name=NodeManagerMetrics")[2])[
            "beans"
        ]
        replies["jmx"] = {name: type(value) for name, value in bean.items() if name not in ABSENT_METRICS}
        job.stop(container)
        job.wait(container)
        return replies | {"empty": empty}


class TestRest:
    # A setting of its own gives this class a node that has seen no other application.
    settings = {"yarn.nodemanager.log.retain-seconds": 3600}

    def test_replies_equal_stocks_field_by_field(self, cluster, node):
        ours = observe(node)
        node.stop()
        try:
            with cluster.extra_node(self.settings, kind="stock", HADOOP_VERSION=FOLLOWED_RELEASE) as stock:
                assert eventually(lambda: stock.report()["state"] == "RUNNING")
                theirs = observe(stock)
        finally:
            node.configure(self.settings)

        # Stock crashes when it is to write its 404 in XML.
        for path in ("/apps/application_1_0001", "/containers/{app_id}_01_999999"):
            assert ours[path, "xml"][0] == 404
            del theirs[path, "xml"]
        unequal = [f"{key}\n  {ours[key]}\n  {reply}" for key, reply in theirs.items() if ours[key] != reply]
        assert not unequal, "ours, then stock's:\n" + "\n".join(unequal)

    def test_yarn_logs_reads_a_running_container(self, cluster, job):
        container, _ = job.hold("seq 100000 >${LOG_DIRS%%,*}/app.log", "")

        output = cluster.run(
            "logs", "-applicationId", job.application.id, "-containerId", container, "-log_files", "app.log"
        )

        assert "\n".join(map(str, range(1, 100001))) in output
        assert f"belongs to a running container ({container})" in output
