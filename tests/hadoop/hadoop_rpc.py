"""Hadoop RPC by hand, for what the stock client and ResourceManager cannot be made to do."""

import base64
import hashlib
import os
import re
import socket
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).resolve().parents[2]
PROTOCOL = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
SASL_PREAMBLE = b"hrpc\x09\x00\xdf"
CONTEXT, PING, SASL = -3, -4, -33


def describe(*names: str) -> descriptor_pb2.FileDescriptorSet:
    """Compiles files of ours, such as "yarn", with their imports."""
    with tempfile.NamedTemporaryFile() as out:
        files = [f"proto/{name}.proto" for name in names]
        subprocess.run(["protoc", "--include_imports", f"-o{out.name}", *files], cwd=ROOT, check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(out.read())


@cache
def message_class(name: str):
    descriptor = pool().FindMessageTypeByName(name)
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool()).GetPrototype(descriptor)


@cache
def pool() -> descriptor_pool.DescriptorPool:
    result = descriptor_pool.DescriptorPool()
    for file in describe("yarn_service").file:
        result.Add(file)
    return result


def new(name: str, /, **fields):
    return message_class(name)(**fields)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def frame(*parts) -> bytes:
    """Each part is a message, or bytes that stand in for one."""
    packed = (part if isinstance(part, bytes) else part.SerializeToString() for part in parts)
    body = b"".join(varint(len(part)) + part for part in packed)
    return struct.pack(">I", len(body)) + body


def read_frame(stream) -> list[bytes]:
    """The messages in the next frame. Raises EOFError once the peer has closed."""
    try:
        size = stream.read(4)
    except ConnectionResetError:
        size = b""
    if len(size) < 4:
        raise EOFError
    body, parts, at = stream.read(struct.unpack(">I", size)[0]), [], 0
    while at < len(body):
        length, shift, more = 0, 0, True
        while more:
            length, more = length | (body[at] & 127) << shift, body[at] & 128
            at, shift = at + 1, shift + 7
        parts.append(body[at : at + length])
        at += length
    return parts


def header(call_id: int):
    return new("rpc.RpcRequestHeader", rpc_kind=2, rpc_op=0, call_id=call_id, client_id=bytes(16))


def request(method: str, message, protocol: str = PROTOCOL, version: int = 1) -> bytes:
    names = {"method_name": method, "declaring_class_protocol_name": protocol}
    return frame(header(1), new("rpc.RequestHeader", **names, client_protocol_version=version), message)


class RemoteError(Exception):
    """Reads as "FATAL SecretManager$InvalidToken: the message"."""

    def __init__(self, reply) -> None:
        status = reply.RpcStatus.Name(reply.status)
        super().__init__(f"{status} {reply.exception_class_name.rsplit('.', 1)[-1]}: {reply.error_msg}")


def digest_response(challenge: str, identifier: bytes, password: bytes, act_as: bytes | None) -> bytes:
    """RFC 2831, without integrity or privacy."""

    def md5(*parts) -> hashlib._Hash:
        return hashlib.md5(b":".join(part if isinstance(part, bytes) else part.encode() for part in parts))

    user, secret = base64.b64encode(identifier).decode(), base64.b64encode(password)
    other = [base64.b64encode(act_as).decode()] if act_as else []
    nonce, own_nonce = re.search(r'nonce="([^"]+)"', challenge)[1], os.urandom(16).hex()
    first = md5(md5(user, "default", secret).digest(), nonce, own_nonce, *other).hexdigest()
    proof = md5(first, nonce, "00000001", own_nonce, "auth", md5("AUTHENTICATE", "/default").hexdigest())
    fields = f'username="{user}",realm="default",nonce="{nonce}",cnonce="{own_nonce}",nc=00000001,qop=auth'
    fields += "".join(f',authzid="{name}"' for name in other)
    return f'charset=utf-8,{fields},digest-uri="/default",response={proof.hexdigest()}'.encode()


class Connection:
    """A client of the node on this port."""

    def __init__(self, port: int, preamble: bytes = SASL_PREAMBLE) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.stream = self.socket.makefile("rb")
        self.send(preamble)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *unused) -> None:
        self.stream.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive(self, name: str = "yarn.CommitResponse"):
        parts = read_frame(self.stream)
        reply = message_class("rpc.RpcResponseHeader").FromString(parts[0])
        if reply.status != reply.SUCCESS:
            raise RemoteError(reply)
        return message_class(name).FromString(parts[1])

    def authenticate(self, identifier: bytes, password: bytes, act_as: bytes | None = None) -> Connection:
        self.send(frame(header(SASL), new("rpc.RpcSasl", state="NEGOTIATE")))
        auth = self.receive("rpc.RpcSasl").auths[0]
        token = digest_response(auth.challenge.decode(), identifier, password, act_as)
        auth.ClearField("challenge")
        self.send(frame(header(SASL), new("rpc.RpcSasl", state="INITIATE", token=token, auths=[auth])))
        self.receive("rpc.RpcSasl")
        self.send(frame(header(CONTEXT), new("rpc.IpcConnectionContext", protocol=PROTOCOL)))
        return self

    def call(self, method: str, message, response: str = "yarn.CommitResponse"):
        self.send(request(method, message))
        return self.receive(response)

    def is_closed_after_replies(self) -> bool:
        try:
            while read_frame(self.stream):
                pass
        except EOFError:
            return True
        return False
