"""A loopback HTTP server whose behaviour a test can change at any time."""

import re
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

PIECE = 64 << 10


class Request(NamedTuple):
    method: str
    name: str
    range: str | None


class HttpSource:
    def __init__(self):
        self.files: dict[str, bytes] = {}
        self.ranges = True  # False ignores Range headers
        self.statuses: dict[str, int] = {}  # name -> the error status that it gets
        self.resets: dict[str, int] = {}  # name -> the offset at which the connection drops
        self.requests: list[Request] = []
        self.bytes_sent = 0
        self.stalled = 0  # how many requests are waiting now
        self._stalls: dict[str, int | None] = {}
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(1024)
        self._server.source = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self._server.server_port}/{quote(name)}"

    def add(self, name: str, data: bytes) -> str:
        """Serves data, or other data with a new ETag, and returns the URL."""
        self.files[name] = data
        return self.url(name)

    def count(self, name: str | None = None, method: str | None = None) -> int:
        return sum(name in (None, r.name) and method in (None, r.method) for r in self.requests)

    def stall(self, name: str, offset: int | None = None) -> None:
        """Until resume(), withholds the bytes from offset on, or without one even the headers."""
        with self._changed:
            self._stalls[name] = offset

    def resume(self) -> None:
        with self._changed:
            self._stalls.clear()
            self._changed.notify_all()

    def close(self) -> None:
        self.resume()
        self._server.shutdown()
        self._server.server_close()

    def _pause(self, name: str, offset: int) -> None:
        def free() -> bool:
            return name not in self._stalls or (
                self._stalls[name] is not None and offset < self._stalls[name]
            )

        with self._changed:
            self.stalled += 1
            self._changed.wait_for(free)
            self.stalled -= 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def send_head(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for key, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(key, value)
        self.end_headers()

    def do_GET(self):
        source = self.server.source
        name = unquote(urlsplit(self.path).path[1:])
        source.requests.append(Request(self.command, name, self.headers["Range"]))
        source._pause(name, -1)
        if name in source.statuses or name not in source.files:
            return self.send_head(source.statuses.get(name, 404), 0, {})

        data = source.files[name]
        etag = f'"{zlib.crc32(data):08x}"'
        if self.headers.get("If-Match", etag) != etag:
            return self.send_head(412, 0, {})
        headers = {"ETag": etag, "Accept-Ranges": "bytes" if source.ranges else "none"}
        status, start, end = 200, 0, len(data)
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if wanted and source.ranges and self.headers.get("If-Range", etag) == etag:
            start = int(wanted[1]) if wanted[1] else max(0, end - int(wanted[2]))
            end = min(end, int(wanted[2]) + 1) if all(wanted.groups()) else end
            if start >= end:
                return self.send_head(416, 0, {"Content-Range": f"bytes */{len(data)}", **headers})
            status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{len(data)}"
        self.send_head(status, end - start, headers)
        if self.command == "GET":
            self.send_bytes(source, name, data, start, end)

    do_HEAD = do_GET

    def send_bytes(self, source: HttpSource, name: str, data: bytes, start: int, end: int) -> None:
        while start < end:
            source._pause(name, start)
            reset = source.resets.get(name, end)
            if start >= reset:
                self.close_connection = True
                return
            stall = source._stalls.get(name) or 0
            stop = min(end, reset, start + PIECE, stall if stall > start else end)
            with source._changed:
                source.bytes_sent += stop - start
            self.wfile.write(data[start:stop])
            start = stop
