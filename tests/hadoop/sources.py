"""Sources on loopback that stall, change or never answer."""

import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packing import sha256


class WebFile:
    """While `gate` is clear, every reply stops at the middle of the file."""

    def __init__(self, url: str, data: bytes) -> None:
        self.data, self.stalled, self.gate = data, threading.Event(), threading.Event()
        self.gate.set()
        # Hadoop's http: file system reports a modification time of 0.
        self.resource = {"url": url, "size": len(data), "timestamp": 0}

    def replace(self, data: bytes | None) -> None:
        """Cuts the stalled replies off. Later ones get the new data, or 404 for None."""
        self.data = data
        self.gate.set()


class WebHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        file = self.server.files.get(self.path)
        data = file and file.data
        if data is None:
            return self.send_error(404)
        etag = f'"{sha256(data)}"'
        if self.headers.get("If-Match", etag) != etag:
            return self.send_error(412)
        self.server.delay()
        start, end = 0, len(data)
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if wanted and self.headers.get("If-Range", etag) == etag:
            first, last = wanted.groups()
            start = int(first) if first else max(0, end - int(last))
            end = min(end, int(last) + 1) if first and last else end
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(data)}")
        else:
            self.send_response(200)
        for header in {"Content-Length": end - start, "ETag": etag, "Accept-Ranges": "bytes"}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "HEAD":
            return
        middle = min(max(start, len(data) // 2), end)
        with suppress(ConnectionError):
            self.wfile.write(data[start:middle])
            if middle < end and not file.gate.is_set():
                file.stalled.set()
                file.gate.wait()
            if file.data is data:
                self.wfile.write(data[middle:end])

    do_HEAD = do_GET

    def log_message(self, *unused) -> None:
        pass


class WebSource(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), WebHandler)
        self.files, self.latency_s, self.waiting, self.most_waiting = {}, 0, [], 0

    def add(self, name: str, data: bytes, stall: bool = False) -> WebFile:
        path = f"/{uuid.uuid4().hex}/{name}"
        file = self.files[path] = WebFile(f"http://127.0.0.1:{self.server_port}{path}", data)
        if stall:
            file.gate.clear()
        return file

    def delay(self) -> None:
        self.waiting.append(None)
        self.most_waiting = max(self.most_waiting, len(self.waiting))
        time.sleep(self.latency_s)
        self.waiting.pop()


class SilentNameNode:
    """Accepts connections and never answers."""

    def __init__(self) -> None:
        self.listener, self.connections = socket.create_server(("127.0.0.1", 0)), []
        self.listener.settimeout(30)

    def resource(self, **fields) -> dict:
        url = f"hdfs://localhost:{self.listener.getsockname()[1]}/{uuid.uuid4().hex}/stuck.bin"
        return {"url": url, "size": 1, "timestamp": 1, **fields}

    def await_call(self) -> None:
        self.connections.append(self.listener.accept()[0])
