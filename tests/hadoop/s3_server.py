"""SeaweedFS as an S3 server on loopback."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from containers import eventually
from testbed import free_ports

HERE = Path(__file__).resolve().parent
KEY, SECRET = "reader", "se/cr+et"
KEYS = {"fs.s3a.access.key": KEY, "fs.s3a.secret.key": SECRET}


def install_weed() -> Path:
    """From conda-forge, once."""
    home = Path(os.environ.get("XDG_CACHE_HOME", "/var/tmp"), "seaweedfs")
    weed, python = home / "env/bin/weed", home / "venv/bin/python"
    if not weed.exists():
        for command in (
            [sys.executable, "-m", "venv", home / "venv"],
            [python, "-m", "pip", "-q", "install", "py-rattler==0.30.2"],
            [python, HERE / "conda_create.py", home / "env", home / "packages", "seaweedfs=4.18"],
        ):
            subprocess.run(command, check=True)
    return weed


class S3:
    def __init__(self, port: int) -> None:
        self.port = port
        self.settings = {"fs.s3a.endpoint": f"http://127.0.0.1:{port}", "fs.s3a.path.style.access": "true"}

    def request(self, method: str, path: str, data: bytes = b"") -> bool:
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{KEY}:{SECRET}"]
        body = [
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            "-H",
            "Content-Type: a/b",
            "--data-binary",
            "@-",
        ]
        command = [
            "curl",
            "-sf",
            "-X",
            method,
            *signing,
            *body,
            f"http://127.0.0.1:{self.port}/{quote(path)}",
        ]
        return (
            subprocess.run(command, input=data, capture_output=True, timeout=60, check=False).returncode == 0
        )

    def put(self, path: str, data: bytes = b"") -> None:
        assert eventually(lambda: self.request("PUT", path, data), 60)


@contextmanager
def running_s3(folder: Path):
    """A server that keeps its data in that folder, with an empty bucket named `bucket`."""
    first = free_ports()
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = {"ip": "127.0.0.1", "dir": folder, "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    options |= {"master.telemetry": "false", "master.raftHashicorp": "true", "volume.max": 100}
    options |= {"master.volumeSizeLimitMB": 64, "volume.minFreeSpace": 0}
    options |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("s3", "filer")}
    for number, part in enumerate(["s3", "master", "volume", "filer"]):
        options |= {f"{part}.port": first + 2 * number, f"{part}.port.grpc": first + 2 * number + 1}
    command = ["setpriv", "--pdeathsig", "KILL", install_weed(), "server", "-s3"]
    command += [f"-{name}={value}" for name, value in options.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as weed,
    ):
        try:
            server = S3(first)
            server.put("bucket")
            yield server
        finally:
            weed.kill()
