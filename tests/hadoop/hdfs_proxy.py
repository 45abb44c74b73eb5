"""Loopback proxies in front of a real NameNode and DataNode, to count calls and to inject faults."""

import socket
import socketserver
import struct
import threading
from collections import Counter
from contextlib import suppress

FAULT_AT = 200_000


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 127:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def split_delimited(data: bytes) -> list[bytes]:
    parts, at = [], 0
    while at < len(data):
        size, at = read_varint(data, at)
        parts.append(data[at : at + size])
        at += size
    return parts


def rewrite(message: bytes, path: tuple[int, ...], change) -> bytes:
    """Replaces each protobuf field at that path of field numbers with the values that change(value) lists."""
    out, at = b"", 0
    while at < len(message):
        tag, at = read_varint(message, at)
        value, at = read_varint(message, at)
        if tag & 7:
            value, at = message[at : at + value], at + value
        values = [value]
        if tag >> 3 == path[0]:
            values = [rewrite(value, path[1:], change)] if path[1:] else change(value)
        out += b"".join(varint(tag) + (varint(len(v)) + v if tag & 7 else varint(v)) for v in values)
    return out


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), None)
        self.target_port, self.port, self.connections = target_port, self.server_address[1], 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address) -> None:
        self.connections += 1
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target_port)) as server:
            for each in request, server:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.relay(request, server)


class Replica(Proxy):
    """`fault` strikes each connection once it has carried `fault_at` bytes: "stall", "reset" or "corrupt"."""

    def __init__(self, target_port: int) -> None:
        self.fault, self.fault_at, self.faults = None, FAULT_AT, 0
        super().__init__(target_port)

    def relay(self, client: socket.socket, server: socket.socket) -> None:
        def forward_requests() -> None:
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    server.sendall(data)
                server.shutdown(socket.SHUT_RDWR)

        requests = threading.Thread(target=forward_requests, daemon=True)
        requests.start()
        sent = 0
        while data := bytearray(server.recv(1 << 16)):
            at = self.fault_at - sent
            sent += len(data)
            if self.fault and 0 <= at < len(data):
                self.faults += 1
                if self.fault != "corrupt":
                    client.sendall(data[:at])
                    if self.fault == "stall":
                        requests.join()
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    break
                data[at] ^= 1
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)


class NameNode(Proxy):
    """Says that each block is on all of `replicas`, in that order."""

    def __init__(self, target_port: int, replicas: list[Replica]) -> None:
        self.replicas, self.methods = replicas, []
        super().__init__(target_port)

    @property
    def calls(self) -> Counter:
        return Counter(self.methods)

    def relocate(self, datanode: bytes) -> list[bytes]:
        return [rewrite(datanode, (1, 4), lambda _, port=each.port: [port]) for each in self.replicas]

    def relay(self, client: socket.socket, server: socket.socket) -> None:
        def read_frame(stream) -> list[bytes]:
            return split_delimited(stream.read(int.from_bytes(stream.read(4), "big")))

        def frame(parts: list[bytes]) -> bytes:
            body = b"".join(varint(len(part)) + part for part in parts)
            return len(body).to_bytes(4, "big") + body

        with client.makefile("rb") as requests, server.makefile("rb") as replies:
            server.sendall(requests.read(7) + frame(read_frame(requests)))
            while call := read_frame(requests):
                method = call[1][2 : 2 + call[1][1]].decode()
                self.methods.append(method)
                server.sendall(frame(call))
                reply = read_frame(replies)
                if method == "getBlockLocations" and reply[1:]:
                    reply[1] = rewrite(reply[1], (1, 2, 3), self.relocate)
                client.sendall(frame(reply))
