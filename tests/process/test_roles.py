"""Who may call what, and how much of the daemon one caller can hold."""

import queue
import re

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import ROOT, eventually
from reflected_api import open_channel
from secured import Secured, certs

Code = grpc.StatusCode
ROLES = {"read": "reader", "write": "writer", "admin": "admin"}


def documented_roles():
    """By RPC, or by service for gRPC's own."""
    page = (ROOT / "docs/security.md").read_text()
    rows = re.findall(r"^\| `(read|write|admin)` \|.*\|(.*)\|$", page, re.MULTILINE)
    return {name: role for role, names in rows for name in re.findall(r"`(\S+)`", names)}


def every_rpc(daemon):
    """Each one's path, and its role in the docs."""
    roles = documented_roles()
    database = ProtoReflectionDescriptorDatabase(open_channel(daemon.address))
    pool = descriptor_pool.DescriptorPool(database)
    # gRPC serves its health service without a descriptor.
    rpcs = {
        f"/grpc.health.v1.Health/{name}": roles["grpc.health.v1.Health"]
        for name in ("Check", "Watch")
    }
    for service in set(database.get_services()) - {"grpc.health.v1.Health"}:
        for method in pool.FindServiceByName(service).methods:
            rpcs[f"/{service}/{method.name}"] = roles.get(service) or roles[method.name]
    return rpcs


def outcome(channel, path):
    """Of an empty request. On the wire, every kind of call is a stream."""
    call = channel.stream_stream(path)(iter([b""]), timeout=60)
    try:
        next(call, None)
    except grpc.RpcError as error:
        return error.code(), error.details()
    call.cancel()
    return Code.OK, ""


def test_every_rpc_is_refused_without_credentials_or_with_a_wrong_token(secured):
    rpcs = every_rpc(secured.daemon)
    assert {"/kjudge.v1.Dispatch/Rank", "/kjudge.v1.Store/Export"} <= set(rpcs)
    anonymous = secured.credentials(None)
    wrong = grpc.access_token_call_credentials("kjt_wrong")
    for credentials in (anonymous, grpc.composite_channel_credentials(anonymous, wrong)):
        with open_channel(secured.address, credentials) as channel:
            codes = {path: outcome(channel, path)[0] for path in rpcs}
        assert codes == dict.fromkeys(rpcs, Code.UNAUTHENTICATED)
    assert "kjt_" not in secured.daemon.log()


@pytest.mark.parametrize("role", ROLES)
def test_every_rpc_needs_its_documented_role_and_no_more(secured, role):
    order = list(ROLES)
    with open_channel(secured.address, secured.credentials(ROLES[role])) as channel:
        for path, needed in every_rpc(secured.daemon).items():
            code, message = outcome(channel, path)
            if order.index(role) < order.index(needed):
                assert code == Code.PERMISSION_DENIED, path
                assert f"needs the role {needed}, and the client {ROLES[role]} has" in message
            else:
                assert code in (Code.OK, Code.INVALID_ARGUMENT, Code.NOT_FOUND, Code.ABORTED), path
        assert outcome(channel, "/kjudge.v1.Dispatch/Unlisted")[0] == Code.PERMISSION_DENIED


def test_admin_actions_are_logged_with_who_did_them(secured):
    secured.cli("admin", "ban neg simd/neg-t1")
    secured.cli("admin", "export")
    secured.cli("admin", "job delete nothing", status=1)
    secured.cli("writer", "unban neg simd/neg-t1", status=1)
    secured.daemon.cli("unban neg simd/neg-t1")
    for line in [
        r'by admin \(ipv4:127.0.0.1:\d+\): SetBan {op: "neg" kernel: "simd/neg-t1" who: \S+}: OK',
        r"by admin .*: Export {}: OK",
        r'by admin .*: DeleteJob {name: "nothing"}: NOT_FOUND',
        r"by a local user \(unix.*lift: true}: OK",
    ]:
        assert re.search(line, secured.daemon.log()), line


class StalledRuns:
    """Runs that never send their tensors, and so keep their places."""

    def __init__(self):
        self._done = queue.Queue()
        self._calls = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for call in self._calls:
            call.cancel()
            self._done.put(None)

    def open(self, api, count, elements=4):
        start = {"problem": {"line": f"neg f32:{elements}"}, "buffer_bytes": [4 * elements]}

        def parts():
            yield {"start": start}
            self._done.get()

        run = api.Run
        calls = [run(parts()) for _ in range(count)]
        self._calls += calls
        return calls


def refusal_among(calls):
    (refused,) = eventually(lambda: [call for call in calls if call.done()])
    assert refused.code() == Code.RESOURCE_EXHAUSTED
    return refused.details()


def test_a_connection_that_floods_the_run_queue_leaves_room_for_others(serving):
    with StalledRuns() as runs:
        calls = runs.open(serving.api(), 257)
        assert "this connection is at its limit of 256 runs" in refusal_among(calls)
        assert serving.negate(8).startswith("simd/")


def test_a_client_with_many_connections_leaves_room_for_other_clients(daemon):
    secured = Secured(daemon)
    certs("add", secured.pki, "greedy", "--token")
    secured.start("--max-memory", "64M")
    mebibyte = 1 << 17  # Of input and output together.

    def others_can_run():
        with secured.client("writer") as client:
            return client.run("neg", client.empty(mebibyte) + 1)[0] == -1

    with StalledRuns() as runs:
        calls = runs.open(secured.api("greedy"), 4, 15 * mebibyte)
        assert "the client greedy's memory limit of 48" in refusal_among(calls)
        assert others_can_run()
    eventually(lambda: daemon.json("status")["reserved_bytes"] == 0)
    with StalledRuns() as runs:
        apis = [secured.api("greedy") for _ in range(4)]
        calls = [
            c for api, n in zip(apis, [256, 256, 256, 1], strict=True) for c in runs.open(api, n)
        ]
        assert "the client greedy is at its limit of 768 runs" in refusal_among(calls)
        assert others_can_run()
