"""The node against a scripted ResourceManager, for lost replies and for tokens that no real one signs."""

import hmac
import queue
import socketserver
import threading
import time
from contextlib import suppress

import pytest

from containers import alive, eventually
from hadoop_rpc import SASL_PREAMBLE, Connection, RemoteError, frame, message_class, new, read_frame
from testbed import Testbed

APPLICATION = {"id": 1, "cluster_timestamp": 1_700_000_000_000}
ATTEMPT = {"application_id": APPLICATION, "attempt_id": 1}
RM_IDENTIFIER, AN_HOUR_MS = 5, 3_600_000
REQUESTS = {
    "registerNodeManager": "yarn.RegisterNodeManagerRequest",
    "nodeHeartbeat": "yarn.NodeHeartbeatRequest",
    "unRegisterNodeManager": "yarn.UnRegisterNodeManagerRequest",
}


def key(number: int) -> dict:
    return {"key_id": number, "bytes": f"secret {number}".encode()}


def sign(identifier, number: int) -> tuple[bytes, bytes]:
    packed = identifier.SerializeToString()
    return packed, hmac.digest(key(number)["bytes"], packed, "sha1")


def container_id(number: int) -> dict:
    return {"app_attempt_id": ATTEMPT, "id": number}


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.rfile.read(7)
        with suppress(EOFError, ConnectionError):
            while True:
                header, *parts = read_frame(self.rfile)
                header = message_class("rpc.RpcRequestHeader").FromString(header)
                if header.call_id < 0:
                    continue
                method = message_class("rpc.RequestHeader").FromString(parts[0]).method_name
                reply = self.server.answer(method, message_class(REQUESTS[method]).FromString(parts[1]))
                if reply is None:
                    return
                fields = {"call_id": header.call_id, "client_id": header.client_id, "status": "SUCCESS"}
                self.wfile.write(frame(new("rpc.RpcResponseHeader", **fields), reply))


class ResourceManager(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(("127.0.0.1", testbed.port + 31), Handler)
        self.node, self.registrations, self.heartbeats, self.orders = testbed.node, [], [], queue.Queue()
        self.key_id, self.interval_ms, self.lose_reply_if = 1, 20, lambda request: False

    def answer(self, method: str, request):
        if method == "registerNodeManager":
            self.registrations.append(request)
            keys = {"container_token_master_key": key(self.key_id), "nm_token_master_key": key(self.key_id)}
            return new("yarn.RegisterNodeManagerResponse", rm_identifier=RM_IDENTIFIER, **keys)
        if method == "unRegisterNodeManager":
            return b""
        self.heartbeats.append(request)
        if self.lose_reply_if(request):
            return None
        order = {} if self.orders.empty() else self.orders.get()
        return new(
            "yarn.NodeHeartbeatResponse",
            response_id=request.node_status.response_id + 1,
            next_heart_beat_interval=self.interval_ms,
            **order,
        )

    def order(self, **fields) -> None:
        """Returns once the node has taken in a reply with these fields."""
        self.orders.put(fields)
        assert eventually(self.orders.empty)
        count = len(self.heartbeats)
        assert eventually(lambda: len(self.heartbeats) > count)

    def roll(self, number: int) -> None:
        self.key_id = number
        self.order(container_token_master_key=key(number), nm_token_master_key=key(number))

    def connect(self, key_id: int = 1, attempt: int = 1) -> Connection:
        node_id = {"host": "localhost", "port": self.node.port}
        token = new(
            "yarn.NMTokenIdentifier",
            app_attempt_id=ATTEMPT | {"attempt_id": attempt},
            node_id=node_id,
            app_submitter="alice",
            key_id=key_id,
        )
        return Connection(self.node.port).authenticate(*sign(token, key_id))

    def token(self, number: int, **grant) -> dict:
        grant = {
            "container_id": container_id(number),
            "nm_host_addr": self.node.id,
            "app_submitter": "alice",
            "resource": {"memory": 128, "virtual_cores": 1},
            "master_key_id": 1,
            "rm_identifier": RM_IDENTIFIER,
            "expiry_time_stamp": int(time.time() * 1000) + AN_HOUR_MS,
        } | grant
        identifier, password = sign(new("yarn.ContainerTokenIdentifier", **grant), grant["master_key_id"])
        return {"identifier": identifier, "password": password, "kind": "ContainerToken", "service": ""}

    def start(self, number: int, command: str = "true", context: dict | None = None, **grant) -> str:
        """Returns "" or the refusal."""
        one = {
            "container_token": self.token(number, **grant),
            "container_launch_context": {"command": [command], **(context or {})},
        }
        with self.connect() as connection:
            reply = connection.call(
                "startContainers",
                new("yarn.StartContainersRequest", start_container_request=[one]),
                "yarn.StartContainersResponse",
            )
        return "".join(
            f"{each.exception.class_name}: {each.exception.message}" for each in reply.failed_requests
        )

    def results(self) -> list[tuple[int, int]]:
        """(container's number, exit status) each time that a heartbeat has told of an end."""
        statuses = (status for beat in self.heartbeats for status in beat.node_status.containers_statuses)
        return [(status.container_id.id, status.exit_status) for status in statuses if status.state == 3]


@pytest.fixture
def rm(request):
    with Testbed.temporary(CLUSTER_NODE="ours") as testbed:
        testbed.run("configure")
        with ResourceManager(testbed) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            testbed.node.configure(getattr(request, "param", {}))
            yield server
            testbed.node.stop()
            server.shutdown()


def with_settings(settings: dict):
    return pytest.mark.parametrize("rm", [settings], indirect=True, ids=[""])


def test_end_is_reported_without_waiting_for_the_next_heartbeat(rm):
    rm.order()
    rm.interval_ms, count = AN_HOUR_MS, len(rm.heartbeats)
    assert rm.start(1, "sleep 0.2; exit 9") == ""
    assert eventually(lambda: rm.results() == [(1, 9)])
    assert len(rm.heartbeats) <= count + 2


def test_result_whose_reply_is_lost_is_sent_until_one_arrives(rm):
    rm.lose_reply_if = lambda request: 0 < len(rm.results()) < 5
    rm.start(1, "exit 9")
    assert eventually(lambda: len(rm.results()) == 5)
    rm.order()
    assert rm.results() == [(1, 9)] * 5


def test_result_is_kept_for_the_next_resource_manager_until_the_master_has_seen_it(rm):
    rm.start(1, "exit 1")
    rm.start(2, "exit 2")
    assert eventually(lambda: len(rm.results()) == 2)
    rm.order(containers_to_be_removed_from_nm=[container_id(1)])
    rm.order(node_action="RESYNC")
    assert [status.container_exit_status for status in rm.registrations[1].container_statuses] == [2]
    assert [each.id for each in rm.registrations[1].running_applications] == [1]


@pytest.mark.parametrize("count", [50, pytest.param(10_000, marks=pytest.mark.slow)])
def test_heartbeat_does_not_grow_with_the_containers_that_have_run(rm, count):
    def size_after(numbers: range) -> int:
        rm.heartbeats.clear()
        for number in numbers:
            assert rm.start(number) == ""
        assert eventually(lambda: len(rm.results()) == len(numbers))
        rm.order()
        rm.order()
        return rm.heartbeats[-1].ByteSize()

    sizes = [size_after(range(first, first + 25)) for first in range(1, count, 25)]
    # A few numbers in it take more bytes as they grow.
    assert max(sizes) <= sizes[0] + 16


def test_containers_of_a_finished_application_are_reported(rm):
    rm.start(1, "sleep 600")
    rm.order(applications_to_cleanup=[APPLICATION])
    assert eventually(lambda: rm.results() == [(1, -107)])


def test_growth_of_any_resource_type_is_confirmed(rm):
    def size(memory: int, licences: int) -> dict:
        types = [{"key": "licence", "value": licences}]
        return {"memory": memory, "virtual_cores": 1, "resource_value_map": types}

    rm.start(1, "sleep 600", resource=size(128, 1))
    for version, resource in enumerate([size(256, 1), size(256, 2), size(256, 1), size(128, 1)], 1):
        token = rm.token(1, resource=resource, version=version)
        rm.order(containers_to_update=[{"id": container_id(1), "container_token": token}])
    rm.order()
    grown = [each.resource for beat in rm.heartbeats for each in beat.node_status.increased_containers]
    assert [(each.memory, each.resource_value_map[0].value) for each in grown] == [(256, 1), (256, 2)]


@with_settings({"yarn.resourcemanager.work-preserving-recovery.enabled": "false"})
def test_resync_ends_containers_that_the_resource_manager_cannot_take_over(rm):
    rm.start(1, "sleep 600")
    rm.order(node_action="RESYNC")
    assert [
        (each.container_state, each.container_exit_status) for each in rm.registrations[1].container_statuses
    ] == [(3, -106)]


@pytest.mark.parametrize("when", ["never", "before the application", "after it"])
def test_resource_managers_credentials_are_used_for_fetches(rm, silent, when):
    port = silent.listener.getsockname()[1]
    token = {
        "identifier": b"id",
        "password": b"secret",
        "kind": "HDFS_DELEGATION_TOKEN",
        "service": f"127.0.0.1:{port}",
    }
    packed = frame(new("rpc.Credentials", tokens=[{"alias": "hdfs", "token": token}]))[4:]
    if when == "after it":
        rm.start(1)
    if when != "never":
        rm.order(
            system_credentials_for_apps=[{"app_id": APPLICATION, "credentials_for_app": b"HDTS\1" + packed}],
            token_sequence_no=7,
        )
        assert 7 in [beat.token_sequence_no for beat in rm.heartbeats]
    url = {"scheme": "hdfs", "host": "127.0.0.1", "port": port, "file": "/f"}
    resource = {"resource": url, "type": "FILE", "visibility": "APPLICATION"}
    rm.start(2, context={"local_resources": [{"key": "f", "value": resource}]})
    silent.await_call()
    assert (silent.connections[0].recv(len(SASL_PREAMBLE)) == SASL_PREAMBLE) == (when != "never")


def test_tokens_that_stock_refuses_are_refused(rm):
    assert "YarnException: Unauthorized request to start container.\nThis token is expired" in rm.start(
        1, expiry_time_stamp=1
    )
    assert "InvalidContainerException" in rm.start(1, rm_identifier=RM_IDENTIFIER - 1)
    with pytest.raises(RemoteError, match="ERROR .*InvalidToken: .* not valid for current Node manager"):
        rm.start(1, nm_host_addr="localhost:1")
    with pytest.raises(RemoteError, match="ERROR .*InvalidToken: .* illegally generated token"):
        rm.start(1, master_key_id=2)
    assert rm.start(1) == ""


def test_keys_and_used_tokens_outlive_rolls_and_a_crash(rm):
    rm.start(1)
    assert eventually(rm.results)
    rm.order(containers_to_be_removed_from_nm=[container_id(1)])
    rm.roll(2)
    assert rm.start(2) == ""
    rm.roll(3)
    assert rm.heartbeats[-1].last_known_nm_token_master_key.key_id == 3
    assert rm.start(3, master_key_id=2) == ""
    with rm.node.crashed():
        pass
    assert rm.start(4, master_key_id=3) == "", "the attempt keeps the key of its last start"
    assert "Attempt to relaunch" in rm.start(1, master_key_id=3)
    with pytest.raises(RemoteError, match="InvalidToken"):
        rm.connect(key_id=1, attempt=2)
    rm.order(applications_to_cleanup=[APPLICATION])

    def is_refused() -> bool:
        with suppress(RemoteError), rm.connect(key_id=1):
            return False
        return True

    assert eventually(is_refused)


@with_settings(
    {
        "yarn.nodemanager.resource-type.licence": "4",
        "yarn.nodemanager.resource-type.scratch": "2Gi",
        "yarn.nodemanager.opportunistic-containers-max-queue-length": 9,
    }
)
def test_resources_are_registered_and_can_be_changed(rm):
    types = rm.registrations[0].resource.resource_value_map
    assert [(each.key, each.value, each.units) for each in types] == [
        ("licence", 4, ""),
        ("scratch", 2, "Gi"),
    ]
    rm.order(resource={"memory": 4096, "virtual_cores": 3}, container_queuing_limit={"max_queue_length": 2})
    assert rm.heartbeats[-1].node_status.opportunistic_containers_status.opport_queue_capacity == 2
    rm.order(node_action="RESYNC")
    assert (rm.registrations[1].resource.memory, rm.registrations[1].resource.virtual_cores) == (4096, 3)


@with_settings(
    {
        "hadoop.security.authorization": "true",
        "security.containermanagement.protocol.hosts.blocked": "127.0.0.0/8",
    }
)
def test_blocked_host_is_refused_despite_its_token(rm):
    with pytest.raises(RemoteError, match="FATAL AuthorizationException: Host 127.0.0.1 is not authorized"):
        rm.start(1)


@with_settings(
    {"yarn.nodemanager.recovery.enabled": "false", "yarn.resourcemanager.connect.max-wait.ms": 500}
)
def test_node_without_a_resource_manager_ends_its_containers_and_itself(rm, tmp_path):
    pid = tmp_path / "pid"
    rm.start(1, f"echo \\$\\$ >{pid}; exec sleep 600")
    assert eventually(lambda: pid.exists() and pid.read_text())
    rm.lose_reply_if = lambda request: True
    assert eventually(lambda: not rm.node.home.is_running("nodemanager"))
    assert "giving up on the ResourceManager" in rm.node.home.log("nodemanager")
    assert not alive(int(pid.read_text()))
