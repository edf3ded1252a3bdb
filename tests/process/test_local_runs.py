"""client.run(local=True), and runs by ImplId."""

import dataclasses
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import BIN, PYTHON_ENV, eventually

import kjudge

pytestmark = pytest.mark.usefixtures("native_module")
EITHER_PLACE = pytest.mark.parametrize("local", [False, True])


def python(script, daemon, **variables):
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.address, "PATH": str(BIN)} | variables
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, check=False
    )


def twice(client, *call, **options):
    """Cold, and then warm."""
    first, second = (client.run(*call, local=True, **options) for _ in range(2))
    np.testing.assert_array_equal(np.asarray(first, float), np.asarray(second, float))
    return second


VIEWS = {
    "dense": lambda x: x,
    "flipped": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "empty": lambda x: x[:0],
    "scalar": lambda x: x[1, 1],
    "torch": lambda x: torch.from_numpy(x).T[1:],
    "negated": lambda x: torch.from_numpy(x).T[1:]._neg_view(),
    "parameter": lambda x: torch.nn.Parameter(torch.from_numpy(x), requires_grad=False),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_gives_its_own_values(client, view):
    for _ in range(3):
        x = VIEWS[view](np.random.rand(6, 8).astype("f"))
        result = client.run("neg", x, local=True)
        assert isinstance(result, torch.Tensor) == isinstance(x, torch.Tensor)
        assert result.tolist() == (-x).tolist()


def test_attributes_and_dtypes_keep_warm_calls_apart(client):
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float32):
        x = torch.randint(9, (4, 4)).to(dtype)
        for axes in (0, 1, [0], (0, 1), 0):
            assert torch.equal(client.run("sum", x, axes=axes, local=True), x.sum(axes))


def test_out_is_written_whatever_it_overlaps(client):
    a, b, out = (np.random.rand(9, 9).astype("f") for _ in range(3))
    assert twice(client, "matmul", a, b, out=out) is out
    np.testing.assert_allclose(out, a @ b, 1e-5)
    wanted = a @ b
    assert client.run("matmul", a, b, out=a, local=True) is a
    np.testing.assert_allclose(a, wanted, 1e-5)
    client.run("matmul", a, b, out=out.T, local=True)
    np.testing.assert_allclose(out.T, a @ b, 1e-5)
    out.flags.writeable = False
    with pytest.raises(kjudge.InvalidArgument, match="read-only"):
        client.run("matmul", a, b, out=out, local=True)


def test_bad_calls_name_their_cause(client):
    x = torch.ones(3, 4)
    freed = torch.ones(3, 4)
    twice(client, "neg", x)
    freed.untyped_storage().resize_(0)
    for call, options, words in [
        (("matmul", x, x), {}, "matching inner sizes"),
        (("neg", x), {"out": torch.ones(4)}, "out must be"),
        (("neg", freed), {}, "freed"),
        (("neg", np.ma.masked_all(3)), {}, "mask"),
        (("nge", x), {}, "unknown op"),
    ]:
        with pytest.raises(kjudge.InvalidArgument, match=words):
            client.run(*call, local=True, **options)
    with pytest.warns(kjudge.KjudgeWarning, match="no gradient"):
        client.run("neg", x.requires_grad_(), local=True)


def test_the_ops_take_what_models_give_them(client):
    x, w, bias = torch.randn(2, 8, 9, 7), torch.randn(16, 8, 3, 3), torch.randn(16)
    last = x.contiguous(memory_format=torch.channels_last)
    result = twice(client, "conv2d", last, w, bias, padding=1, channels_last=True)
    close = {"rtol": 1e-4, "atol": 1e-4}
    torch.testing.assert_close(result.permute(0, 3, 1, 2), F.conv2d(x, w, bias, padding=1), **close)
    mask = torch.rand(9, 9) > 0.3
    wanted = F.scaled_dot_product_attention(x, x, x, mask)
    torch.testing.assert_close(twice(client, "attention", x, x, x, mask), wanted, **close)
    weights = torch.randn(5, 7)
    wanted = F.linear(x, weights).relu()
    torch.testing.assert_close(twice(client, "linear", x, weights.T, act="relu"), wanted, **close)


def test_a_warm_call_needs_no_daemon_and_follows_a_ban(daemon):
    daemon.start()
    a, b = torch.randn(4, 64), torch.randn(64, 64)
    with kjudge.Client(daemon.address, on_unreachable="strict", timeout=2) as client:
        name = client.pick("matmul", a, b)[0].name
        twice(client, "matmul", a, b, kernel=name)
        twice(client, "matmul", a, b)
        daemon.halt(signal.SIGSTOP)
        try:
            torch.testing.assert_close(twice(client, "matmul", a, b), a @ b, rtol=1e-4, atol=1e-4)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        daemon.cli("ban matmul", name)

        def is_refused():
            try:
                client.run("matmul", a, b, kernel=name, local=True)
            except kjudge.NotFound as error:
                return "banned" in str(error)

        eventually(is_refused)
        torch.testing.assert_close(twice(client, "matmul", a, b), a @ b, rtol=1e-4, atol=1e-4)


def test_a_jobs_pick_is_run_from_its_lock_file(daemon, tmp_path):
    daemon.start()
    x = np.random.rand(40, 40).astype("f")
    with kjudge.Client(daemon.address, job="local") as client:
        first = twice(client, "matmul", x, x)
        (tmp_path / "lock").write_text(client.export_job("local"))
    with kjudge.Client(lock=tmp_path / "lock") as locked:
        np.testing.assert_array_equal(twice(locked, "matmul", x, x), first)


def test_threads_run_one_plan_at_once_without_the_gil(client):
    pairs = [(torch.randn(300, 300), torch.randn(300, 600)[:, ::2]) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda pair: client.run("matmul", *pair, local=True), pairs * 8)
        for (a, b), result in zip(pairs * 8, results, strict=True):
            torch.testing.assert_close(result, a @ b, rtol=1e-3, atol=1e-3)
    big, ticks, done = torch.randn(1500, 1500), [], threading.Event()
    twice(client, "matmul", big, big)

    def tick():
        while not done.wait(0.001):
            ticks.append(time.monotonic())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # So only a call that lets go of the GIL gives the other a turn.
    try:
        threading.Thread(target=tick).start()
        start = time.monotonic()
        for _ in range(5):
            client.run(
                "matmul", big, big, out=torch.from_numpy(np.empty((1500, 1500), "f")), local=True
            )
        assert any(moment > start for moment in ticks)
    finally:
        sys.setswitchinterval(interval)
        done.set()


def test_a_forked_child_runs_threaded_kernels(client):
    x = torch.randn(400, 400)
    name = max((c.name for c in client.pick("matmul", x, x)), key=lambda name: name[-1])
    wanted = twice(client, "matmul", x, x, kernel=name)

    def child():
        sys.exit(0 if torch.equal(twice(client, "matmul", x, x, kernel=name), wanted) else 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
    assert torch.equal(twice(client, "matmul", x, x, kernel=name), wanted)


def test_it_shares_torchs_threads_and_links_no_grpc(serving):
    script = """
import os, re, sys, kjudge, numpy as np
x, client = np.ones((500, 500), "f"), kjudge.Client(threads=2)
client.run("matmul", x, x, local=True)
assert "torch" not in sys.modules
import torch
torch.ones(1 << 20).sum()
threads = len(os.listdir("/proc/self/task"))
client.run("matmul", x, x, local=True), torch.ones(1 << 20).sum()
assert len(os.listdir("/proc/self/task")) == threads
mapped = {line.split()[-1] for line in open("/proc/self/maps")}
print(*set(re.findall(r"lib(gomp|grpc)", "".join(mapped))))
print(sum("libgomp" in path for path in mapped))
"""
    done = python(script, serving)
    assert done.stdout.split() == ["gomp", "1"], done.stderr


def test_the_client_alone_says_what_to_install(serving):
    script = "import kjudge, numpy; kjudge.Client().run('neg', numpy.ones(3), local=True)"
    assert "install its wheel" in python(script, serving, PATH="").stderr


@EITHER_PLACE
def test_an_impl_id_runs_that_kernel_or_is_refused_with_the_cause(daemon, local):
    daemon.start()
    x, big = np.random.rand(8, 8).astype("f"), np.ones((200, 200), "f")
    with kjudge.Client(daemon.address) as client:
        few = next(c for c in client.pick("matmul", x, x) if "few" in c.name)
        result = client.run("matmul", x, x, kernel=few.impl_id, local=local)
        np.testing.assert_array_equal(result, client.run("matmul", x, x, kernel=few.name))
        unknown = dataclasses.replace(few.impl_id, kernel_revision_hash=5)
        for call, kernel, error, words in [
            (("matmul", x, x), unknown, kjudge.NotFound, "unknown ImplId"),
            (("add", x, x), few.impl_id, kjudge.InvalidArgument, "for another problem"),
            (("matmul", big, big), few.impl_id, kjudge.NotFound, "m = 200 is above"),
        ]:
            with pytest.raises(error, match=words):
                client.run(*call, kernel=kernel, local=local)
        flags = f"--kernel {few.impl_id}" + " --local" * local
        assert daemon.compute("matmul", x, x, flags=flags)[1] == few.name
        client.ban("matmul", few.name)
        with pytest.raises(kjudge.NotFound, match="banned"):
            client.run("matmul", x, x, kernel=few.impl_id, local=local)
    files = [daemon.directory / "input0.npy"] * 2
    for kernel, words in [(few.impl_id, "banned"), ("cpu/matmul/f32/simd/12", "is not an ImplId")]:
        with pytest.raises(AssertionError, match=words):
            daemon.cli(
                "run matmul", *files, f"--kernel {kernel}", "--local" * local, "-o", files[0]
            )


def test_the_run_rpc_takes_the_impl_id_that_rank_gave(serving):
    api, problem = serving.api(), {"line": "neg f32:2"}
    last = api.Rank(problem=problem).list.candidates[-1]
    start = {"problem": problem, "buffer_bytes": [8], "impl_id": last.impl_id}
    result, output = api.Run([{"start": start}, {"chunk": np.float32([1, 2]).tobytes()}])
    assert result.result.kernel.impl_id == last.impl_id
    assert output.chunk == np.float32([-1, -2]).tobytes()
    with pytest.raises(grpc.RpcError, match="not both"):
        list(api.Run([{"start": start | {"kernel": last.name}}]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_cuda_run_follows_the_current_stream_and_can_be_captured(client):
    a, b = (torch.randn(64, 64, device="cuda") for _ in range(2))
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            torch.testing.assert_close(client.run("add", a * 2, b, local=True), a * 2 + b)
    with torch.cuda.graph(graph):
        captured = client.run("add", a, b, local=True)
    a.normal_()
    graph.replay()
    torch.testing.assert_close(captured, a + b)
