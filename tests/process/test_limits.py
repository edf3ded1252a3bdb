"""What is too large is refused before it costs much memory."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import BIN, PYTHON_ENV

MOST_BYTES = 200e6
UNKNOWN_FIELD = b"\xfa\x7f\x00"  # Number 2047, and empty.
EMPTY_GROUP = b"\x7b\x7c"  # Protobuf would keep it too.


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def refusal(channel, path, request, **options):
    with pytest.raises(grpc.RpcError) as raised:
        list(channel.stream_stream(path)(iter([request]), timeout=60, **options))
    return raised.value


def is_sanitized():
    return b"__asan_init" in (BIN / "kjudged").read_bytes()


def test_no_rpc_parses_a_small_request_into_a_huge_message(daemon):
    channel = daemon.start("--devices", "none").api().channel
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = descriptor_pool.DescriptorPool(database)
    services = [name for name in database.get_services() if name.startswith("kjudge.")]
    methods = [method for name in services for method in pool.FindServiceByName(name).methods]
    assert len(methods) > 30
    for method in methods:
        path = f"/{method.containing_service.full_name}/{method.name}"
        error = refusal(channel, path, EMPTY_GROUP * 150_000)
        assert error.code() == grpc.StatusCode.INVALID_ARGUMENT, (path, error)
        assert f"not a {method.input_type.full_name}" in error.details()

    operands = field(2, b"") * 5_000_000
    for name, request, limit in [
        ("RankBatch", field(1, b"") * 10_000_000, "limit of 10000"),
        ("RankBatch", field(1, operands), "144 MiB"),
        ("Rank", field(1, field(2, field(2, bytes(20_000_000)))), "144 MiB"),
        ("Run", field(1, field(1, operands)), "144 MiB"),
        ("Plan", UNKNOWN_FIELD * 7_000_000, "144 MiB"),
    ]:
        assert limit in refusal(channel, f"/kjudge.v1.Dispatch/{name}", request).details()
    inflating = field(1, bytes(210_000_000))
    refusal(channel, "/kjudge.v1.Dispatch/Echo", inflating, compression=grpc.Compression.Gzip)
    assert is_sanitized() or peak_bytes(daemon) < MOST_BYTES


def test_the_largest_requests_that_make_sense_are_still_taken(serving):
    operand = {"dtype": "DTYPE_F32", "shape": [2] * 8, "strides": [2**i for i in range(8)]}
    problems = [{"op": "add", "inputs": [operand] * 2}] * 10_000
    api = serving.api()
    with pytest.raises(grpc.RpcError, match="thread"):  # Which is seen only after parsing.
        api.RankBatch(problems=problems, constraints={"requirements": {"threads": -1}})
    assert len(api.Echo(payload=bytes(63 << 20), reply_bytes=3).payload) == 3


# A child's peak includes that of the process that started it, so a small one does.
MEASURED = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
READ_LOCK = "import sys, kjudge; kjudge.Client(lock=sys.argv[1])"
READERS = {
    "graph": [BIN / "kjudge", "plan"],
    "workload": [BIN / "kjudge", "pick", "-f"],
    "lock": [BIN / "kjudge", "pick", "neg", "f32:4", "--lock"],
    "python's lock": [sys.executable, "-c", READ_LOCK],
    "authority": [BIN / "kjudge", "status", "--tls-ca"],
    "config": [BIN / "kjudged", "--config"],
}


def complaint_of(reader, path, stdin=None):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # A Unix socket needs no TLS.
        result = subprocess.run(
            [sys.executable, "-S", "-c", MEASURED, *READERS[reader], path],
            stdin=stdin,
            env=PYTHON_ENV | {"KJUDGE_SERVER": f"127.0.0.1:{silent.getsockname()[1]}"},
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
    status, peak = map(int, result.stdout.split())
    assert status in (1, 2), result.stderr
    assert is_sanitized() or peak < MOST_BYTES
    return result.stderr


@pytest.mark.parametrize("reader", READERS)
def test_an_oversized_file_or_an_endless_pipe_is_refused(reader, tmp_path):
    with open(path := tmp_path / "large", "wb") as file:
        file.truncate(1100 << 20)
    assert "above the limit of" in complaint_of(reader, path)
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "above the limit of" in complaint_of(reader, "/dev/stdin", endless.stdout)


@pytest.mark.parametrize("reader", ["lock", "python's lock"])
def test_a_large_file_that_is_no_text_is_not_read_to_its_end(reader, tmp_path):
    with open(path := tmp_path / "large", "wb") as file:
        file.truncate(1000 << 20)
    assert "not a whole lock file" in complaint_of(reader, path)


@pytest.mark.parametrize(
    ("text", "count", "cause"),
    [
        ("neg f32:4\n", 1_000_001, "limit of 1000000 problems"),
        ("x\n", 1_000_000, "at least 990 more bad lines"),
        ("a ", 15_000_000, "limit of 65536 bytes"),
    ],
)
def test_a_workload_that_would_grow_as_it_is_parsed_is_refused(text, count, cause, tmp_path):
    (path := tmp_path / "workload").write_text(text * count)
    assert cause in complaint_of("workload", path)
