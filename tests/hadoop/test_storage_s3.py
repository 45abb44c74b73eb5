"""s3a: and s3: sources, on SeaweedFS. Every endpoint is on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from s3_server import KEY, KEYS, SECRET, running_s3
from storage import BIG, FILES, assert_all_arrive, assert_refused, md5, node_of, read_around

PROVIDER = "fs.s3a.aws.credentials.provider"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        for name, data in FILES.items():
            server.put(f"bucket/files/{name}", data)
        yield server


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
