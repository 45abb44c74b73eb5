"""A node with its web server on, for the tests of nmd's pages."""

import json
import ssl
import subprocess
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection

from harness import Node, wait_for

ADDRESS = {"yarn.nodemanager.webapp.address": "127.0.0.1:0"}


class Web:
    def __init__(self, node: Node, tls: ssl.SSLContext | None = None):
        self.node, self.tls = node, tls
        self._ports: dict[int, int] = {}

    @property
    def port(self) -> int:
        pid = self.node.pid("nmd")
        if pid not in self._ports:
            self._ports[pid] = self.node.json("status")["nmd"]["http_port"]
        return self._ports[pid]

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}{path}"

    def open(self, path: str, method: str = "GET", **headers: str) -> HTTPResponse:
        """Sends the path as it is, and follows no redirect."""
        if self.tls:
            connection = HTTPSConnection("localhost", self.port, timeout=60, context=self.tls)
        else:
            connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers={"Connection": "close", **headers})
        return connection.getresponse()

    def status(self, path: str, **headers: str) -> int:
        with self.open(path, **headers) as reply:
            return reply.status

    def text(self, path: str, **headers: str) -> str:
        with self.open(path, **headers) as reply:
            text = reply.read().decode(errors="replace")
            assert reply.status == 200, text
            return text

    def json(self, path: str, **headers: str):
        return json.loads(self.text(path, **headers))

    def start_container(self, script: str, *options) -> tuple[dict, subprocess.Popen]:
        """Returns once the script has run. The container stays until finish()."""
        go_on = "until [ -e go ]; do sleep 0.05; done"
        script = f'cd "${{LOG_DIRS%%,*}}"; {script}\necho $CONTAINER_ID >id; {go_on}'
        known = set(self.node.log_dir.glob("*/*/id"))
        run = self.node.nmctl_in_background(
            "run", *options, "--", "bash", "-c", script, stdout=subprocess.DEVNULL, stderr=None
        )
        [path] = wait_for(lambda: set(self.node.log_dir.glob("*/*/id")) - known, "the container's script")
        [container] = [row for row in self.node.json("ps") if row["id"] == path.parent.name]
        return container | {"logs": path.parent}, run

    def finish(self, container: dict, run: subprocess.Popen) -> None:
        (container["logs"] / "go").touch()
        assert run.wait(60) == 0
