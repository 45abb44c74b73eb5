"""Bad frames and tokens get stock's errors, and cost only their own connection."""

import base64
import os
import random
import struct
from contextlib import ExitStack, suppress

import pytest

from containers import eventually
from hadoop_rpc import (
    CONTEXT,
    PING,
    SASL,
    SASL_PREAMBLE,
    Connection,
    RemoteError,
    frame,
    header,
    message_class,
    new,
    request,
)

ours_only = pytest.mark.skipif(
    os.environ.get("CLUSTER_NODE") == "stock", reason="stock hangs up or has no such limit"
)
STATUS = "getContainerStatuses"


@pytest.fixture(scope="class")
def token(class_job) -> list[bytes]:
    """The identifier and password of a real NMToken."""
    class_job.reserve(1)
    return list(map(base64.b64decode, class_job.application.call("nm_token", container=class_job.spare[0])))


@pytest.fixture
def connect(node):
    with ExitStack() as stack:
        yield lambda *preamble: stack.enter_context(Connection(node.port, *preamble))


def is_served(connection: Connection) -> bool:
    reply = connection.call(STATUS, b"", "yarn.GetContainerStatusesResponse")
    return reply.IsInitialized() and not reply.failed_requests


def altered(identifier: bytes, **fields) -> bytes:
    message = message_class("yarn.NMTokenIdentifier").FromString(identifier)
    message.MergeFrom(new("yarn.NMTokenIdentifier", **fields))
    return message.SerializeToString()


class TestBadInput:
    @pytest.fixture(autouse=True)
    def bystander(self, connect, token):
        connection = connect().authenticate(*token)
        yield
        assert is_served(connection)

    def assert_fatal(self, connection: Connection, pattern: str) -> None:
        with pytest.raises(RemoteError, match=f"FATAL {pattern}"):
            connection.receive()
        assert connection.is_closed_after_replies()

    def test_client_without_a_token_is_told_to_bring_one(self, connect):
        self.assert_fatal(
            connect(b"hrpc\x09\0\0"), r"AccessControlException: SIMPLE .* not enabled.  Available:\[TOKEN\]"
        )

    def test_other_rpc_version_is_named(self, connect):
        self.assert_fatal(
            connect(b"hrpc\x0a\0\xdf"), r"RPC\$VersionMismatch: Server IPC version 9 .* version 10"
        )

    @pytest.mark.parametrize(
        "kind, message",
        [
            ("call", "Connection context not established"),
            ("context", "Connection header sent during SASL negotiation"),
            ("unknown", "Unknown out of band call"),
            ("garbage", "Error decoding RpcRequestHeaderProto"),
        ],
    )
    def test_frame_before_authentication_is_refused(self, connect, kind, message):
        frames = {
            "call": request(STATUS, b""),
            "context": frame(header(CONTEXT), b""),
            "unknown": frame(header(-9)),
            "garbage": frame(b"\xff" * 20),
        }
        self.assert_fatal(connect(SASL_PREAMBLE + frames[kind]), f".*{message}")

    @pytest.mark.parametrize("size", [(128 << 20) + 1, 0xFFFFFFFF])
    @pytest.mark.parametrize("authenticated", [False, True])
    def test_oversized_frame_is_refused_before_its_body(self, connect, token, size, authenticated):
        connection = connect().authenticate(*token) if authenticated else connect()
        connection.send(struct.pack(">I", size))
        assert connection.is_closed_after_replies()

    def test_wrong_password_is_refused(self, connect, token):
        with pytest.raises(RemoteError, match="FATAL SaslException"):
            connect().authenticate(token[0], bytes(20))

    @pytest.mark.parametrize(
        "fields, pattern",
        [
            ({"key_id": 12345}, "InvalidToken: .* seems to have been generated illegally"),
            ({"node_id": {"port": 1}}, "InvalidToken: .* is not valid for current node manager"),
            ({"app_attempt_id": {"application_id": {"id": 9999}}}, "SaslException"),
        ],
        ids=["key", "node", "application"],
    )
    def test_altered_token_is_refused(self, connect, token, fields, pattern):
        with pytest.raises(RemoteError, match=f"FATAL .*{pattern}"):
            connect().authenticate(altered(token[0], **fields), token[1])

    def test_holder_of_one_token_cannot_act_as_another(self, connect, token):
        other = altered(token[0], app_attempt_id={"application_id": {"id": 9999}})
        with pytest.raises(RemoteError, match="FATAL"):
            connect().authenticate(*token, act_as=other)

    def test_second_negotiation_is_refused(self, connect, token):
        connection = connect().authenticate(*token)
        connection.send(frame(header(SASL), new("rpc.RpcSasl", state="NEGOTIATE")))
        self.assert_fatal(connection, ".*Negotiation is already complete")

    @pytest.mark.parametrize(
        "arguments, pattern",
        [
            (("explode", b""), "RpcNoSuchMethodException: Unknown method explode"),
            (
                (STATUS, b"", "org.example.Other"),
                "RpcNoSuchProtocolException: Unknown protocol: org.example.Other",
            ),
        ],
        ids=["method", "protocol"],
    )
    def test_unknown_call_fails_alone(self, connect, token, arguments, pattern):
        connection = connect().authenticate(*token)
        connection.send(request(*arguments))
        with pytest.raises(RemoteError, match=f"ERROR {pattern}"):
            connection.receive()
        assert is_served(connection)

    def test_pings_and_a_request_sent_byte_by_byte_are_served(self, connect, token):
        connection = connect().authenticate(*token)
        for byte in frame(header(PING)) + request(STATUS, b""):
            connection.send(bytes([byte]))
        assert not connection.receive("yarn.GetContainerStatusesResponse").status

    def test_many_calls_in_one_write_are_all_answered(self, connect, token):
        connection = connect().authenticate(*token)
        connection.send(request("stopContainers", b"") * 300)
        assert not any(connection.receive("yarn.StopContainersResponse").failed_requests for _ in range(300))

    @ours_only
    def test_request_that_would_unpack_to_gigabytes_is_refused(self, connect, token):
        connection = connect().authenticate(*token)
        connection.send(request("startContainers", b"\x0a\x00" * 4_000_000))
        self.assert_fatal(connection, ".*Error decoding StartContainersRequestProto")

    def test_random_frames_end_their_connections(self, connect, token):
        pick = random.Random(1)
        for _ in range(50):
            connection, body = connect().authenticate(*token), pick.randbytes(pick.randrange(1, 200))
            connection.send(struct.pack(">I", len(body)) + body)
            assert connection.is_closed_after_replies()


@ours_only
class TestLimits:
    settings = {"ipc.server.max.connections": 20, "nmd.rpc.idle-timeout-ms": 3000}

    def test_silent_connections_push_out_one_another_and_not_a_client(self, connect, token):
        client = connect().authenticate(*token)
        assert is_served(client)
        silent = [connect(b"") for _ in range(100)]
        assert is_served(connect().authenticate(*token)) and is_served(client)
        assert silent[0].is_closed_after_replies()

    @pytest.mark.parametrize("authenticated", [False, True])
    def test_peer_that_drips_bytes_is_closed(self, connect, token, authenticated):
        connection = connect().authenticate(*token) if authenticated else connect()
        connection.send(struct.pack(">I", 16000))

        def drip_fails() -> bool:
            with suppress(ConnectionError):
                connection.send(b"\0")
                return False
            return True

        assert eventually(drip_fails)

    def test_peer_that_reads_no_reply_is_closed_and_holds_up_nobody(self, connect, token):
        deaf = connect().authenticate(*token)
        with pytest.raises(ConnectionError):
            for _ in range(2000):
                deaf.send(request("x" * 200, b"") * 1000)
        assert is_served(connect().authenticate(*token))
