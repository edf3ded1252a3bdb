import threading
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import eventually, reasons_for

F32 = "DTYPE_F32"
NEG = {"line": "neg f32:4"}
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def api(serving):
    return serving.api()


@contextmanager
def fails(code, words):
    with pytest.raises(grpc.RpcError) as raised:
        yield
    assert raised.value.code() == code, raised.value.details()
    assert words in raised.value.details()


def neg_of(**operand):
    return {"op": "neg", "inputs": [{"dtype": F32} | operand]}


def test_health(api):
    health = health_pb2_grpc.HealthStub(api.channel)
    for service in ("", "kjudge.v1.Dispatch"):
        reply = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_structured_and_spelled_problems_are_one(api):
    structured = api.Rank(problem=neg_of(shape=[4, 3], strides=[-3, 1], offset=9), detail=1)
    assert structured == api.Rank(problem={"line": "neg f32:4x3:s=-3,1:o=9"}, detail=1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "name is empty"),
        ({"problem": neg_of(shape=[2**62, 2**62])}, "overflows"),
        ({"problem": neg_of(shape=[-1])}, "negative extent"),
        ({"problem": neg_of(shape=[1] * 9)}, "limit of 8"),
        ({"problem": neg_of(shape=[4], strides=[-1])}, "outside its buffer"),
        ({"problem": neg_of(shape=[4], strides=[1, 1])}, "needs 1 strides"),
        ({"problem": neg_of(dtype=99)}, "unknown dtype"),
        ({"problem": neg_of(device="x" * 300)}, "limit of 256"),
        ({"problem": neg_of() | NEG}, "not both"),
        ({"problem": neg_of() | {"attributes": [{"name": "a"}]}}, "no value"),
        ({"problem": {"op": "add", "inputs": [{"dtype": F32}] * 33}}, "limit of 32"),
        ({"problem": NEG, "constraints": {"requirements": {"threads": -1}}}, "thread budget"),
        ({"problem": NEG, "constraints": {"placements": [{"device": "cpu"}] * 65}}, "limit of 64"),
        ({"problem": NEG, "detail": 9}, "unknown detail"),
    ],
)
def test_bad_requests_are_invalid_arguments(api, fields, cause):
    with fails(Code.INVALID_ARGUMENT, cause):
        api.Rank(**fields)


def test_bytes_that_are_no_request_are_an_invalid_argument(api):
    with fails(Code.INVALID_ARGUMENT, "not a kjudge.v1.RankRequest"):
        api.channel.unary_unary("/kjudge.v1.Dispatch/Rank")(b"\xff" * 9)


def test_batch_names_its_bad_problem_and_its_limit(api):
    with fails(Code.INVALID_ARGUMENT, "problem 2: unknown op"):
        api.RankBatch(problems=[NEG, {"line": "nge f32:4"}])
    with fails(Code.INVALID_ARGUMENT, "limit of 10000"):
        list(api.Tune(problems=[NEG] * 10_001))


def test_no_candidate_is_not_found_but_does_not_fail_a_batch(api):
    with fails(Code.NOT_FOUND, "available: bf16 -> bf16, f16"):
        api.Rank(problem={"line": "neg i8:4"})
    missing, found = api.RankBatch(problems=[{"line": "neg i8:4"}, NEG]).results
    assert missing.list.no_kernel
    assert found.list.candidates


def test_client_on_another_machine_is_answered_only_for_what_it_names(api):
    with fails(Code.FAILED_PRECONDITION, "another machine"):
        api.Rank(problem=NEG, machine_id="elsewhere")
    on_daemon = {"placements": [{"device": "cpu"}]}
    assert api.Rank(problem=NEG, machine_id="elsewhere", constraints=on_daemon).list.candidates


def test_quarantine_that_one_host_reports_applies_to_it_alone(api):
    problem = {"line": "relu f16:4"}
    device_class = api.ListDevices().devices[0].class_name
    kernel = api.Rank(problem=problem).list.candidates[0].impl_id
    crash = {"impl_id": kernel, "failure": "FAILURE_CRASH", "reason": "it crashed"}
    api.Report(device_class=device_class, host="there", checks=[crash])
    for host, reasons in [("there", ["quarantined: it crashed"]), ("elsewhere", [])]:
        constraints = {"placements": [{"device_class": device_class, "host": host}]}
        (result,) = api.RankBatch(problems=[problem], constraints=constraints, detail=1).results
        assert reasons_for("simd/relu-t", result.list.rejected) == reasons


def test_watch_starts_with_a_reset_and_then_names_what_changed(api):
    problem = {"line": "mul f32:31 f32:31"}
    list(api.Tune(problems=[{"line": "mul f32:1 f32:1"}]))
    before = api.Rank(problem=problem)
    watch = api.Watch()
    first = next(watch)
    assert first.reset
    assert first.revision == before.revision
    list(api.Tune(problems=[problem]))
    # News for predictions comes at its own pace, so the first tuning's may still be on its way.
    change = next(event for event in watch if set(event.watch_keys) != {before.neighbours_key})
    keys = set(change.watch_keys) - {before.neighbours_key}
    assert (change.reset, keys) == (False, {before.watch_key})
    assert before.revision.count < change.revision.count == api.Rank(problem=problem).revision.count
    watch.cancel()


def start(line, *sizes):
    return {"start": {"problem": {"line": line}, "buffer_bytes": sizes}}


def test_run_takes_chunks_of_any_size_across_buffers(api):
    data = np.arange(13, dtype=np.float32).tobytes()
    chunks = [{"chunk": data[i : i + 7]} for i in range(0, len(data), 7)]
    result, *output = api.Run([start("add f32:4:s=-2:o=7 f32:4", 36, 16), *chunks])
    assert result.result.kernel.verified
    assert list(result.result.outputs[0].shape) == [4]
    assert np.frombuffer(b"".join(part.chunk for part in output), np.float32).tolist() == [
        16,
        15,
        14,
        13,
    ]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([], "before its start"),
        ([{"chunk": b"x"}], "one start message"),
        ([start("neg f32:4", 16)] * 2, "one start message"),
        ([start("neg f32:4")], "needs 1 buffers"),
        ([start("neg f32:4:o=1", 16)], "outside its buffer"),
        ([start("neg f32:0", -1)], "outside its buffer"),
        ([start("neg f32:4", 2**63 - 1)], "above the limit"),
        ([start("neg f32:4@cuda:0", 16)], "host memory"),
        ([start("neg f32:999999999:s=0", 4)], "--max-memory"),
        ([start("neg f32:4", 16), {"chunk": bytes(15)}], "1 bytes short"),
        ([start("neg f32:4", 16), {"chunk": bytes(17)}], "1 bytes more"),
    ],
)
def test_bad_uploads_are_invalid_arguments_and_hold_no_memory(api, parts, cause):
    with fails(Code.INVALID_ARGUMENT, cause):
        list(api.Run(parts))
    eventually(lambda: api.GetStatus().reserved_bytes == 0)


def test_stalled_upload_holds_its_memory_only_until_it_expires(daemon):
    api = daemon.start("--max-memory", "12M", "--stall-timeout", 2).api()
    opening = start("neg f32:1048576", 4 << 20)
    resume = threading.Event()

    def stall():
        yield opening
        resume.wait(60)

    stalled = api.Run(stall())
    eventually(lambda: api.GetStatus().reserved_bytes > 0)
    with fails(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        list(api.Run([opening]))
    with fails(Code.DEADLINE_EXCEEDED, "stalled"):
        list(stalled)
    resume.set()
    eventually(lambda: api.GetStatus().reserved_bytes == 0)


def test_stalled_download_expires_too(daemon):
    api = daemon.start("--stall-timeout", 0.5).api()
    unread = api.Run([start("neg f32:30000000:s=0", 4), {"chunk": bytes(4)}])
    assert next(unread).result.kernel.name
    eventually(lambda: api.GetStatus().reserved_bytes == 0)
    with fails(Code.CANCELLED, ""):
        list(unread)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"median_ns": 0}, "above 0"),
        ({"error": float("nan")}, "finite"),
        ({"failure": "FAILURE_WRONG"}, "needs a reason"),
        ({"impl_id": {"op": "neg"}}, "no catalogue of this class has"),
    ],
)
def test_bad_report_stores_nothing(api, change, cause):
    good = {
        "impl_id": api.Rank(problem=NEG).list.candidates[0].impl_id,
        "median_ns": 5,
        "samples": 1,
    }
    runs = [{"problem": NEG, "findings": [good, good | change]}]
    before = api.GetStatus().measurements
    with fails(Code.INVALID_ARGUMENT, cause):
        api.Report(device_class=api.ListDevices().devices[0].class_name, host="h", runs=runs)
    assert api.GetStatus().measurements == before
