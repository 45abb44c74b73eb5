"""nmd's REST API, log pages and metrics. tests/hadoop compares the same replies with stock's."""

import html
import re
import signal
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import make_tar, wait_for
from web_node import ADDRESS, Web

NODE = "/ws/v1/node"
BEAN = "Hadoop:service=NodeManager,name=NodeManagerMetrics"


@pytest.fixture
def web(make_node):
    return Web(make_node(ADDRESS).start())


def log_text(reply: str) -> str:
    return reply.split("LogContents:\n", 1)[1].rsplit("End of LogType:", 1)[0]


def read_metrics(web: Web) -> dict[str, float]:
    lines = [line.rsplit(" ", 1) for line in web.text("/metrics").splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in lines}


def test_single_node_opens_no_port_unless_asked(node):
    assert not node.json("status")["nmd"].get("http_port")


def test_port_in_use_is_refused_by_key(make_node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        node = make_node({"yarn.nodemanager.webapp.address": f"127.0.0.1:{taken.getsockname()[1]}"}).start(
            "locfs"
        )
        assert node.spawn("nmd").wait(60) == 1
    assert re.search(r"yarn.nodemanager.webapp.address: cannot listen.*in use", node.log("nmd"))


def test_rest_follows_a_container_through_its_life(web):
    assert web.json(f"{NODE}/containers") == {"containers": {}}
    container, run = web.start_container("printf 0123456789 >app.log")
    path, application = f"{NODE}/containers/{container['id']}", f"{NODE}/apps/{container['application']}"

    assert web.json(application)["app"]["containerids"] == [container["id"]]
    assert web.json(f"{NODE}/apps?user=nobody") == {"apps": {}}
    assert "app.log" in web.json(path)["container"]["containerLogFiles"]
    assert ElementTree.fromstring(web.text(path, Accept="application/xml")).findtext("state") == "RUNNING"
    for size, expected in {
        3: "012",
        -3: "789",
        0: "",
        2**63 - 1: "0123456789",
        -(2**63): "0123456789",
    }.items():
        assert log_text(web.text(f"{path}/logs/app.log?size={size}")) == expected
    assert web.status(f"{path}/logs/app.log?size=many") == 400
    assert web.open(path, "OPTIONS").status == 200
    assert web.open(path, "PUT").status == 405

    web.finish(container, run)
    wait_for(lambda: web.json(application)["app"]["state"] == "FINISHED")
    assert web.status(path) == 404
    assert log_text(web.text(f"{path}/logs/app.log")) == "0123456789"
    web.node.restart("nmd")
    assert log_text(web.text(f"{path}/logs/app.log")) == "0123456789"


def test_no_url_or_planted_link_reads_outside_the_logs(make_node):
    web = Web(make_node(ADDRESS | {"nmd.user": "nobody"}).start())
    secret = web.node.file("secret", "top secret")
    container, _ = web.start_container(
        f"echo own >own; ln -s {secret} link; ln -s {secret.parent} dir; mkfifo fifo"
    )
    logs, name = container["logs"], container["id"]
    (logs / "hard").hardlink_to(secret)
    (logs.parent / "beside").write_text("top secret")
    prefixes = [
        f"{NODE}/containers/{name}/logs",
        f"/node/containerlogs/{name}/root",
        f"/node/data/log/{name}",
    ]
    encoded = str(secret).replace("/", "%2F")

    for prefix in prefixes:
        assert "own" in web.text(f"{prefix}/own")
        for file in [
            "link",
            "hard",
            "fifo",
            "dir",
            "dir%2Fsecret",
            "..",
            "../beside",
            "..%2Fbeside",
            encoded,
        ]:
            assert web.status(f"{prefix}/{file}") == 404, file
    assert web.status(f"{NODE}/containers/../logs/beside") == 400

    logs.rename(logs.with_name("moved"))
    logs.symlink_to(logs.with_name("moved"))
    for prefix in prefixes:
        assert web.status(f"{prefix}/own") == 404


def test_log_page_holds_the_text_of_the_range(web):
    text = "</pre><script>alert(1)</script> &amp;\r\n" * 4000
    container, _ = web.start_container("true")
    (container["logs"] / "<i>'.log").write_bytes(text.encode())
    folder = f"/node/containerlogs/{container['id']}/root"
    link = html.unescape(re.search(r"href='([^']*%3Ci[^']*)\?", web.text(folder))[1])

    for query, expected in {
        "": text[-4096:],
        "start=0": text,
        "start=3&end=9": text[3:9],
        "start=-2": "\r\n",
    }.items():
        page = web.text(f"{link}?{query}")
        assert "<i>" not in page and "<script>" not in page
        assert html.unescape(re.search(r"<pre[^>]*>\n(.*)</pre>", page, re.S)[1]) == expected


@pytest.mark.parametrize("size", [300 << 20, pytest.param(10 << 30, marks=pytest.mark.slow)])
def test_large_log_is_served_in_constant_memory(web, size):
    def peak_kb() -> int:
        return int(Path(f"/proc/{web.node.pid('nmd')}/status").read_text().split("VmHWM:")[1].split()[0])

    container, _ = web.start_container(f"truncate -s {size} big")
    path = f"{NODE}/containers/{container['id']}/logs/big"
    web.text(f"{path}?size=1000000")
    before, zeros = peak_kb(), 0

    with web.open(path) as reply:
        while piece := reply.read(1 << 20):
            zeros += piece.count(0)

    assert zeros == size
    assert peak_kb() - before < 16 << 10


def test_stalled_clients_delay_neither_others_nor_a_stop(web):
    container, _ = web.start_container("truncate -s 1G big")
    silent = [socket.create_connection(("127.0.0.1", web.port)) for _ in range(20)]

    with web.open(f"{NODE}/containers/{container['id']}/logs/big"):
        assert web.json(NODE)["nodeInfo"]["nodeHealthy"]
        assert web.node.sh("echo ran").stdout == "ran\n"
        nmd = web.node.daemons["nmd"]
        web.node.stop("nmd")
    assert nmd.returncode == 0
    for connection in silent:
        connection.close()


def test_logs_that_have_left_redirect_to_the_log_server(make_node):
    settings = {
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.remote-app-log-dir": "hdfs://127.0.0.1:1/unused",
        "yarn.log.server.url": "http://logs.invalid/history",
        "yarn.log.server.web-service.url": "http://logs.invalid/ws/",
    }
    web = Web(make_node(ADDRESS | settings).start())
    gone, node_id = "container_e03_1_0001_01_000002", web.json(NODE)["nodeInfo"]["id"]
    page, marker = f"{gone}/al%0D%0Aice/stdout?start=-4096", "redirected_from_node=true"
    cases = {
        f"/node/containerlogs/{page}": f"history/{node_id}/{gone}/{page}",
        f"{NODE}/containers/{gone}/logs": f"ws/containers/{gone}/logs?{marker}",
        f"{NODE}/containerlogs/{gone}/e?size=5&nm.id=x": f"ws/containers/{gone}/logs/e?size=5&{marker}",
    }
    for path, location in cases.items():
        with web.open(path) as reply:
            assert (reply.status, reply.headers["Location"]) == (307, f"http://logs.invalid/{location}")


def test_conf_hides_secrets(make_node):
    secrets = {
        "fs.s3a.bucket.b.secret.key": "hidden-1",
        "ssl.server.keystore.keypassword": "hidden-2",
        "site.vault": "hidden-3",
        "copied": "x ${site.vault} y",
        "java.opts": "-Xmx1g -Djavax.net.ssl.trustStorePassword=hidden-4",
        "proxy": "http://me:hidden-5@proxy.invalid",
    }
    web = Web(
        make_node(
            ADDRESS | secrets | {"hadoop.security.sensitive-config-keys": "a$,\n vault$", "shown": "<b>&"}
        ).start()
    )

    xml = web.text("/conf")
    values = {row.findtext("name"): row.findtext("value") for row in ElementTree.fromstring(xml)}

    assert {values[key] for key in secrets} == {"******"} and values["shown"] == "<b>&"
    assert "hidden" not in xml + web.text("/conf", Accept="application/json")
    assert web.json("/conf?name=shown", Accept="application/json")["property"] == {
        "key": "shown",
        "value": "<b>&",
        "isFinal": False,
        "resource": "yarn-site.xml",
    }
    assert web.status("/conf?name=unset") == 404


def test_metrics_and_the_audit_log_count_what_happened(web, http):
    archive = make_tar({"a": b"1"})
    options = ["--archive", http.add("a.tgz", archive), "--visibility", "PUBLIC"]
    web.node.sh("true", *options)
    web.node.sh("exit 3", *options, check=False)
    container, run = web.start_container("true")
    web.node.nmctl("kill", container["id"])
    run.wait(60)

    [bean] = web.json(f"/jmx?qry={BEAN}")["beans"]
    metrics = read_metrics(web)

    assert [
        bean[f"Containers{word}"] for word in ("Launched", "Completed", "Failed", "Killed", "Running")
    ] == [3, 1, 1, 1, 0]
    assert bean["LocalizedCacheHitBytes"] == bean["LocalizedCacheMissBytes"] == len(archive)
    assert web.json(f"/jmx?get={BEAN}::ContainersFailed")["beans"][0]["ContainersFailed"] == 1
    assert len(web.json("/jmx?qry=Hadoop:name=*Metrics,*")["beans"]) == 2
    assert web.json("/jmx?qry=java.lang:*") == {"beans": []}
    assert (
        metrics["nmd_container_launch_seconds_count"]
        == metrics['nmd_container_launch_seconds_bucket{le="+Inf"}']
        == 3
    )
    assert (metrics["locfs_hits_total"], metrics["locfs_misses_total"]) == (1, 1)
    assert metrics["locfs_fetched_bytes_total"] >= len(archive)
    assert re.findall(
        r"\tOPERATION=Container Finished - (\w+)\tTARGET=ContainerImpl\tRESULT=(\w+)", web.node.log("nmd")
    ) == [("Succeeded", "SUCCESS"), ("Failed", "FAILURE"), ("Killed", "SUCCESS")]


def test_metrics_show_who_waited_for_bytes(web, http):
    url = http.add("big", bytes(32 << 20))
    http.stall("big", 24 << 20)
    run = web.node.nmctl_in_background(
        "run", "--file", url, "--policy", "on-demand", "--", "sh", "-c", "tail -c1 big; sleep 600"
    )
    wait_for(lambda: http.stalled, "the read to block")
    http.resume()

    def waited() -> list[float]:
        return [
            value
            for name, value in read_metrics(web).items()
            if name.startswith("nmd_container_blocked") and value
        ]

    assert len(wait_for(waited, "the wait to be counted")) == 1
    assert read_metrics(web)["locfs_blocked_read_seconds_count"] >= 1
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=60)


def test_metrics_come_without_locfs(web):
    assert read_metrics(web)["locfs_up"] == 1
    web.node.stop("locfs")

    assert read_metrics(web)["locfs_up"] == 0
    assert web.status("/node/data/cache") == 503
