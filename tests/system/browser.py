"""Headless Chromium, driven over its DevTools pipe. It can reach loopback only."""

import base64
import json
import os
import select
import signal
import subprocess
from pathlib import Path

from harness import wait_for

OPTIONS = [
    "--headless",
    "--no-sandbox",  # it has none for root
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, profile: Path):
        self.errors: list[dict] = []  # uncaught exceptions, and what the content policy has blocked
        self._input, self._count, self._session = b"", 0, {}
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *OPTIONS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.call(
            "Emulation.setDeviceMetricsOverride", width=1400, height=900, deviceScaleFactor=1, mobile=False
        )

    def _receive(self) -> dict:
        while b"\0" not in self._input:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium does not answer"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has ended"
            self._input += piece
        message, self._input = self._input.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params) -> dict:
        self._count += 1
        request = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._count:
            event = message.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("source") == "security":
                self.errors.append(event)
        return message.get("result", {})

    def evaluate(self, script: str):
        """None if it throws, as it may while a page loads."""
        result = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return result.get("result", {}).get("value")

    def wait_for_text(self, selector: str, text: str) -> str:
        """Returns all the text of the first element that holds `text`."""
        texts = f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.innerText)"
        return wait_for(
            lambda: self.evaluate(f"{texts}.find(each => each.includes({json.dumps(text)}))"),
            f"{text!r} in {selector}",
            60,
        )

    def click(self, selector: str) -> None:
        assert self.evaluate(f"document.querySelector({json.dumps(selector)}).click(), true")

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
