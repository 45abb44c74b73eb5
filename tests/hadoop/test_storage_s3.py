"""s3a: and s3: sources, on SeaweedFS. Every endpoint is on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from containers import eventually
from storage import BIG, FILES, assert_all_arrive, assert_refused, md5, node_of, read_around
from testbed import free_ports

HERE = Path(__file__).resolve().parent
KEY, SECRET = "reader", "se/cr+et"
KEYS = {"fs.s3a.access.key": KEY, "fs.s3a.secret.key": SECRET}
PROVIDER = "fs.s3a.aws.credentials.provider"


def install_weed() -> Path:
    """From conda-forge, once."""
    home = Path(os.environ.get("XDG_CACHE_HOME", "/var/tmp"), "seaweedfs")
    weed, python = home / "env/bin/weed", home / "venv/bin/python"
    if not weed.exists():
        for command in (
            [sys.executable, "-m", "venv", home / "venv"],
            [python, "-m", "pip", "-q", "install", "py-rattler==0.30.0"],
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


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("s3"), free_ports()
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
            for name, data in FILES.items():
                server.put(f"bucket/files/{name}", data)
            yield server
        finally:
            weed.kill()


@pytest.fixture
def alone(s3):
    with node_of(settings=s3.settings | KEYS) as node:
        yield node


@pytest.mark.parametrize("scheme", ["s3a", "s3"])
def test_files_and_archives_arrive(alone, scheme):
    assert_all_arrive(alone, f"{scheme}://bucket/files")


def test_prefix_arrives_as_a_directory(alone, s3):
    files = {"a b+c/empty": b"", "a b+c/x=%20&<é>~": b"odd", "a b+c/sub/f": b"deep"}
    for name, data in files.items():
        s3.put(f"bucket/{name}", data)
    output = alone.sh("find a*/ -type f -exec md5sum {} +", "--file", "s3a://bucket/a%20b%2Bc").stdout
    assert sorted(output.splitlines()) == sorted(f"{md5(data)}  {name}" for name, data in files.items())


@pytest.mark.slow
def test_prefix_of_more_than_one_page_is_listed_whole(alone, s3):
    for number in range(1010):
        s3.put(f"bucket/many/{number}", b"x")
    assert alone.sh("ls many/ | wc -l", "--file", "s3a://bucket/many").stdout == "1010\n"


def test_overwrite_under_a_reader_ends_it_with_the_cause(alone, s3):
    s3.put("bucket/f", BIG)
    output, errors = read_around(alone, "s3a://bucket/f", lambda: s3.put("bucket/f", BIG[::-1]))
    assert output == "" and "changed on src filesystem" in errors


def test_missing_object_is_refused(alone):
    assert_refused(alone, "s3a://bucket/file", "NoSuchKey")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "no AWS credentials"),
        (KEYS | {"fs.s3a.bucket.bucket.secret.key": "wrong"}, "SignatureDoesNotMatch"),
        (KEYS | {PROVIDER: "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"}, "AccessDenied"),
        (KEYS | {PROVIDER: "org.example.OwnProvider"}, "OwnProvider is not supported"),
    ],
)
def test_bad_credentials_name_the_cause(s3, settings, cause):
    with node_of(settings=s3.settings | settings) as node:
        assert_refused(node, "s3a://bucket/files/big", cause)


def test_keys_come_from_the_environment(s3):
    with node_of(settings=s3.settings, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET) as node:
        node.nmctl("fetch", "s3a://bucket/files/a.zip")


class Mock(BaseHTTPRequestHandler):
    """Stands in for an instance's metadata service, and for a bucket that records what it is sent."""

    def reply(self, text: str, status: int = 200, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_PUT(self) -> None:
        self.server.logins += 1
        self.reply("pass")

    def do_GET(self) -> None:
        if self.path.startswith("/far/") and "/ap-south-1/" not in self.headers["Authorization"]:
            self.reply("", 301, x_amz_bucket_region="ap-south-1")
        elif self.path.startswith(("/bucket/", "/far/")):
            self.server.seen.append(self.headers)
            self.reply("data", **({"x_amz_meta_x_amz_key_v2": "key"} if "sealed" in self.path else {}))
        elif self.headers["X-aws-ec2-metadata-token"] != "pass":
            self.send_error(401)
        elif self.path.endswith("/security-credentials/"):
            self.reply("role")
        else:
            self.reply(json.dumps({"AccessKeyId": "temporary", "SecretAccessKey": "s", "Token": "session"}))

    def log_message(self, *_) -> None:
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.url, server.seen, server.logins = f"http://127.0.0.1:{server.server_port}", [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_instance_keys_are_fetched_once_and_sign_requests(mock):
    settings = {"fs.s3a.endpoint": mock.url, "fs.s3a.endpoint.region": "eu-west-2"}
    settings[PROVIDER] = "org.apache.hadoop.fs.s3a.auth.IAMInstanceCredentialsProvider"
    with node_of(settings=settings, AWS_EC2_METADATA_SERVICE_ENDPOINT=mock.url) as node:
        assert node.sh("cat f", "--file", "s3a://bucket/f").stdout == "data"
    assert mock.logins == 1 and len(mock.seen) == 2
    for headers in mock.seen:
        assert headers["x-amz-security-token"] == "session"
        assert "Credential=temporary/" in headers["Authorization"]
        assert "/eu-west-2/s3/" in headers["Authorization"]


def test_bucket_is_found_in_its_own_region(mock):
    with node_of(settings=KEYS | {"fs.s3a.endpoint": mock.url}) as node:
        assert node.sh("cat f", "--file", "s3a://far/f").stdout == "data"


def test_ciphertext_is_never_served(mock):
    with node_of(settings=KEYS | {"fs.s3a.endpoint": mock.url}) as node:
        assert_refused(node, "s3a://bucket/sealed", "client-side encryption")
