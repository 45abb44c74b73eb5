"""http: and https: sources, on servers that lack features or misbehave."""

import hashlib
import random
import re
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

DATA = random.Random(1).randbytes(3_000_000)
OTHER = DATA[::-1]
POLICIES = ["prefetch", "on-demand", "eager"]
OLD_DATE = "Sun, 13 Sep 2020 12:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    """Knows no HEAD and ignores every condition."""

    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.statuses:
            return self.send_error(server.statuses.pop(0))
        if self.path in server.redirects:
            self.send_response(302)
            self.send_header("Location", server.redirects[self.path])
            return self.end_headers()
        is_check = self.headers["Range"] == "bytes=0-0"
        data, headers = server.data, dict(server.headers)
        if not is_check and server.after_check:
            data, headers = server.after_check
        wanted = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted:
            start = int(wanted[1]) + (0 if is_check else server.range_error)
            end = min(int(wanted[2]) + 1, start + server.longest_range)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            data = data[start:end]
        if server.framing == "length":
            headers["Content-Length"] = len(data)
        elif server.framing == "chunks":
            headers["Transfer-Encoding"] = "chunked"
            data = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
        if not is_check and server.cuts:
            data = data[: server.cuts.pop(0)]
        self.send_response(206 if wanted else 200)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/f"
        self.data, self.headers, self.ranges, self.framing = DATA, {"ETag": '"1"'}, True, "length"
        self.statuses, self.cuts, self.redirects, self.after_check = [], [], {}, None
        self.longest_range, self.range_error, self.requests = len(DATA), 0, 0

    def set(self, **behaviour):
        vars(self).update(behaviour)
        return self.url


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_arrives(node, url, *options, data=DATA):
    assert node.sh("md5sum <f", "--file", url, *options).stdout.split()[0] == hashlib.md5(data).hexdigest()


def assert_refused(node, url, cause, *options):
    result = node.sh("md5sum <f", "--file", url, *options, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "-1000" in result.stderr and url in result.stderr and cause in result.stderr


@pytest.mark.parametrize(
    "behaviour",
    [
        {"headers": {"Last-Modified": OLD_DATE}},
        {"headers": {"ETag": 'W/"1"'}},
        {"headers": {}},
        {"ranges": False},
        {"ranges": False, "framing": "chunks"},
        {"ranges": False, "framing": "close", "headers": {}},
        {"longest_range": 100_000},
        {"statuses": [503, 429]},
        {"cuts": [1000, 0, 5]},
        {"cuts": [1000, 2_000_000], "ranges": False},
        {"cuts": [2_000_000], "ranges": False, "framing": "chunks"},
    ],
    ids=str,
)
def test_file_arrives_from_any_server(node, server, behaviour):
    assert_arrives(node, server.set(**behaviour), "--policy", "on-demand")


def test_empty_file_arrives(node, http):
    assert_arrives(node, http.add("f", b""), data=b"")


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_cut_transfer_that_cannot_be_resumed_fails(node, server, framing):
    url = server.set(headers={}, ranges=False, framing=framing, cuts=[2_000_000])
    assert_refused(node, url, "cannot be resumed")


@pytest.mark.parametrize("policy", POLICIES)
def test_new_version_is_noticed_though_the_server_ignores_conditions(node, server, policy):
    url = server.set(after_check=(OTHER, {"ETag": '"2"'}))
    assert_refused(node, url, "changed on src filesystem", "--policy", policy)


def test_new_last_modified_is_a_new_version(node, server):
    later = {"Last-Modified": OLD_DATE.replace(":00 ", ":01 ")}
    url = server.set(headers={"Last-Modified": OLD_DATE}, after_check=(OTHER, later))
    assert_refused(node, url, "changed on src filesystem")


def test_file_without_validators_is_never_served_stale(node, server):
    assert_arrives(node, server.set(headers={}))
    assert_arrives(node, server.set(data=OTHER), data=OTHER)


def test_file_without_validators_serves_many_at_once(node, server):
    url = server.set(headers={})
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: assert_arrives(node, url), range(6)))


def test_wrong_range_is_refused(node, server):
    assert_refused(node, server.set(range_error=1), "another range", "--policy", "on-demand")


def test_timestamp_is_0_as_in_hadoop(node, server):
    url = server.set(headers={"Last-Modified": OLD_DATE})
    node.nmctl("fetch", "--timestamp", 0, url)
    assert "expected: 5, was: 0" in node.nmctl("fetch", "--timestamp", 5, url, check=False).stderr


def test_missing_file_is_not_asked_for_again(node, server):
    assert_refused(node, server.set(statuses=[404]), "404")
    assert server.requests == 1


def test_redirect_is_followed(node, server):
    assert_arrives(node, server.set(redirects={"/f": "/elsewhere?signature=a%2Bb"}))


def test_redirect_to_a_local_file_is_refused(node, server):
    assert_refused(node, server.set(redirects={"/f": node.file("f", "local").as_uri()}), "redirects away")


def test_redirect_loop_is_refused(node, server):
    assert_refused(node, server.set(redirects={"/f": "/f"}), "redirects")


def test_silent_server_meets_the_deadline(make_node, http):
    http.stall("f")
    node = make_node({"locfs.source.timeout-ms": 100}).start()
    assert_refused(node, http.add("f", DATA), "timed out after 100 ms")


def test_https_needs_a_trusted_certificate(make_node):
    node = make_node().start()
    pem = node.files / "server.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ed25519", "-nodes", "-keyout", pem]
    subprocess.run(["openssl", "req", "-x509", *new_key, "-out", pem, *subject], check=True)
    pem.chmod(0o644)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with Server() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = server.url.replace("http:", "https:")

        assert_refused(node, url, "locfs.source.ca-file")
        node.configure({"locfs.source.ca-file": pem})
        node.restart()
        assert_arrives(node, url)
        server.shutdown()


def test_unknown_scheme_is_named(node):
    assert_refused(node, "gopher://localhost/f", 'scheme "gopher"')
