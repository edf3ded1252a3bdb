"""kjudge.Client, on NumPy arrays and torch tensors."""

import copy
import gc
import os
import pickle
import random
import re
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import eventually

import kjudge
from kjudge._base import arrays, hardware
from kjudge._base import problem as _problem
from kjudge._picks.cache import Pick, PickCache, Revision


def random_view(rng):
    shape = [rng.choice([1, 2, 3, 8]) for _ in range(rng.randrange(4))]
    dtype = rng.choice([np.float32, np.float16])
    view = np.arange(np.prod(shape, dtype=int), dtype=dtype).reshape(shape)
    steps = tuple(slice(rng.choice([None, 1]), None, rng.choice([1, 1, 2, -1])) for _ in shape)
    view = view[(*steps, ...)].transpose(rng.sample(range(len(shape)), len(shape)))
    return np.broadcast_to(view, (3, *view.shape)) if rng.random() < 0.2 else view


@pytest.mark.parametrize(
    ("op", "attributes", "spelled"),
    [
        ("cast", {"to": int}, " to=i64"),
        ("cast", {"to": float}, " to=f64"),
        ("cast", {"to": bool}, " to=bool"),
        ("cast", {"to": np.longlong}, " to=i64"),
        ("reduce_sum_to", {"shape": torch.Size([])}, " shape=scalar"),
        ("reduce_sum_to", {"shape": "3x1"}, " shape=3,1"),
        ("reduce_max_to", {"shape": np.array([3, 1])}, " shape=3,1"),
        ("sum", {"axes": ()}, ""),
        ("sum", {"axes": range(1)}, " axes=0"),
        ("sum", {"axes": torch.tensor(-1)}, " axes=1"),
    ],
)
def test_attributes_of_built_in_ops_mean_what_they_do_in_python(client, op, attributes, spelled):
    picks = client.pick(op, torch.ones(3, 4), **attributes)
    assert picks[0].problem == f"{op} f32:3x4{spelled}"


def test_problems_have_the_real_strides_offset_and_dtype(client):
    a, b = np.ones((6, 8), np.float32), torch.ones(5, 8, dtype=torch.bfloat16)
    assert client.pick("matmul", a, a.T)[0].problem == "matmul f32:6x8 f32:8x6:T"
    assert client.pick("neg", a[::-1, 1::2])[0].problem == "neg f32:6x4:s=-8,2:o=41"
    assert client.pick("neg", b[1].expand(3, 8))[0].problem == "neg bf16:3x8:s=0,1:o=8"
    assert client.pick("sum", a, axes=(0, 1), keepdim=True)[0].problem.endswith("keepdim=true")
    assert client.pick("cast", b, to=torch.float32)[0].impl_id.dtypes == ("bf16", "f32")


def test_picks_are_the_command_lines(serving, client):
    line = "matmul f32:40x40 f32:40x40"
    listed = serving.json("tune", line)["candidates"]
    picks = client.pick(line)
    assert [(p.name, p.total_ns, p.evidence) for p in picks] == [
        (c["name"], c["total_ns"], "measured") for c in listed
    ]
    hexadecimal = listed[0]["impl_id"]["kernel_revision_hash"]
    assert picks[0].impl_id.kernel_revision_hash == int(hexadecimal, 16)
    assert hardware.cpu().class_name == serving.json("devices")["class"]


def test_canonical_lines_are_the_daemons(serving):
    rng = random.Random(1)
    reals = [0.0, -0.0, 1.0, 1e5, 1e-4, 1e-5, 123456.0, 0.1, 1e22, 2.0**70, 5e-324, float("inf")]
    reals += [struct.unpack("d", rng.randbytes(8))[0] for _ in range(30)]
    words = ["007", "TRUE", "nan", "a b#c", "", "1,2", "é", "x" * 300]
    values = [*map(_problem.spell_number, reals), *map(_problem.spell_word, words)]
    api = serving.api()
    for value in values:
        problem = _problem.Problem("a.b", (arrays.operand_of(random_view(rng)),), {"v": value})
        request = {
            "problem": {"line": problem.line()},
            "constraints": {"job": "lines"},
            "declaration": {
                "device_class": {"backend": "cpu", "model": "m"},
                "source": "test",
                "variants": [{"name": "a"}],
            },
        }
        list(api.Choose(**request, host="h", device_uuid="u", cannot_tune=True))
        (stored,) = serving.json("job show lines")["picks"]
        assert stored["problem"] == problem.key()
        serving.cli("job delete lines")


@pytest.fixture(params=["shared", "copied"])
def runner(request, daemon):
    daemon.start("--listen", "127.0.0.1:0")
    tcp = eventually(lambda: re.search(r"listening on (127\S+)", daemon.log()))[1]
    with kjudge.Client(daemon.address if request.param == "shared" else tcp) as connected:
        yield connected


def test_run_takes_any_view_and_returns_the_callers_kind_of_tensor(runner):
    rng = random.Random(2)
    for _ in range(60):
        view = random_view(rng)
        np.testing.assert_array_equal(runner.run("neg", view), -view, strict=True)
    a, b = torch.randn(700, 500), torch.randn(300, 500).T
    torch.testing.assert_close(runner.run("matmul", a, b), a @ b, rtol=1e-4, atol=1e-3)
    half = a.bfloat16()[::7, 3]
    torch.testing.assert_close(runner.run("add", half, half), half + half)
    assert runner.run("cast", a, to="f16").equal(a.half())
    assert runner.run("neg", np.arange(3, dtype=">f4")).tolist() == [0, -1, -2]
    assert runner.run("mul", np.ones(2, np.float32), np.float32(3)).tolist() == [3, 3]
    assert runner.run("neg", torch.empty(0, 3)).shape == (0, 3)


def test_run_fills_out_wherever_it_is(runner):
    shared = runner.empty((3, 4))
    shared[0] = [1, 2, 3, 4]
    for out in (shared[1], shared[0], np.zeros(8, np.float32)[::2], torch.zeros(4)):
        expected = (-shared[0]).tolist()
        assert runner.run("neg", shared[0], out=out) is out
        assert out.tolist() == expected
    assert not shared[2].any()
    with pytest.raises(kjudge.InvalidArgument, match="out must be f32:4, got f32:3"):
        runner.run("neg", shared[0], out=np.zeros(3, np.float32))


def test_shared_tensors_are_not_copied_and_are_freed_with_their_last_view(daemon):
    daemon.start()
    with kjudge.Client(daemon.address) as client:
        x, y = client.empty((64, 64), torch.float32), client.empty((64, 64), torch.float32)
        x.normal_()
        client.run("matmul", x, x.T, out=y)
        torch.testing.assert_close(y, x @ x.T, rtol=1e-4, atol=1e-4)
        assert daemon.json("status")["reserved_bytes"] == 2 * 64 * 64 * 4
        row = y[3]
        del x, y
        gc.collect()
        eventually(lambda: daemon.json("status")["reserved_bytes"] == 64 * 64 * 4)
        assert row.any()
    eventually(lambda: daemon.json("status")["reserved_bytes"] == 0)


def test_threads_can_share_a_client(client):
    def work(size):
        x = np.full(size, size, np.float32)
        return all(
            (client.run("neg", x) == -size).all() and client.pick("neg", x) for _ in range(20)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1000, 9000, 1000)))


def test_rules_take_effect_in_the_client_that_sets_them_at_once(daemon):
    daemon.start()
    with kjudge.Client(daemon.address) as client:
        line = "matmul f32:16x16 f32:16x16"
        best, second, *_ = (candidate.name for candidate in client.pick(line))
        for change, undo in [
            (lambda: client.pin(line, second), lambda: client.unpin(line)),
            (lambda: client.ban("matmul", best), lambda: client.unban("matmul", best)),
        ]:
            change()
            assert client.pick(line)[0].name == second
            undo()
            assert client.pick(line)[0].name == best


def test_run_uses_the_jobs_pick(daemon):
    daemon.start_faulty("slow")
    x = np.ones(64, np.float32)
    with kjudge.Client(daemon.address, job="j") as client:
        client.pin("neg f32:64", "test/slow")
        client.run("neg", x)
        client.unpin("neg f32:64")
        assert client.pick("neg", x)[0].name == "test/slow"
        assert client.jobs() == ["j"]
        client.delete_job("j")
        assert client.jobs() == []


ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda c: c.pick("matmull", ONES), kjudge.InvalidArgument, "did you mean matmul"),
        (lambda c: c.run("add", ONES, ONES[:3]), kjudge.InvalidArgument, "cannot broadcast"),
        (lambda c: c.run("sum", ONES, axis=0), kjudge.InvalidArgument, "did you mean axes"),
        (lambda c: c.run("neg", [1.0]), kjudge.InvalidArgument, "operand 1 of neg is a list"),
        (lambda c: c.run("neg", ONES.astype("c8")), kjudge.InvalidArgument, "complex64"),
        (lambda c: c.run("neg", ONES.astype("i1")), kjudge.NotFound, "available"),
        (lambda c: c.run("neg", ONES, kernel="x"), kjudge.InvalidArgument, "unknown kernel"),
        (lambda c: c.run("a.b", ONES), kjudge.InvalidArgument, "external"),
        (lambda c: c.export_job("none"), kjudge.NotFound, "no job"),
        (lambda c: c.set_epoch(-1), kjudge.InvalidArgument, "epoch"),
        (lambda c: kjudge.Client("http://x"), kjudge.InvalidArgument, "not an address"),
        (lambda c: kjudge.Client(on_unreachable="x"), kjudge.InvalidArgument, "fallback"),
        (lambda c: kjudge.Client(job="a\x1b"), kjudge.InvalidArgument, "job's name"),
    ],
)
def test_bad_input_names_its_cause(client, call, error, cause):
    with pytest.raises(error, match=cause):
        call(client)


def test_run_warns_that_it_cuts_gradients(client):
    with pytest.warns(kjudge.KjudgeWarning, match="no gradient"):
        client.run("neg", torch.ones(4, requires_grad=True))


def test_a_client_survives_pickling_and_the_death_of_its_relay(client):
    assert copy.deepcopy(client) is client
    with pickle.loads(pickle.dumps(client)) as twin:
        assert twin.pick("neg", ONES) == client.pick("neg", ONES)
        os.kill(twin._connection._relay[0].pid, signal.SIGKILL)
        assert twin.pick("relu", ONES)
    with pytest.raises(kjudge.Error, match="closed"):
        twin.pick("copy", ONES)


def test_a_late_reply_cannot_undo_an_invalidation():
    cache = PickCache()
    cache.reset(Revision(1, 5))
    cache.invalidate(Revision(1, 7), [42])
    for key, revision, watch_key in [
        ("late", Revision(1, 6), 42),
        ("current", Revision(1, 7), 42),
        ("unrelated", Revision(1, 6), 43),
        ("before the reset", Revision(1, 4), 43),
        ("of another daemon", Revision(2, 9), 43),
    ]:
        cache.put(key, Pick((), 0, revision, watch_key))
    assert set(cache.fresh) == {"current", "unrelated"}


def test_a_refused_run_leaves_the_client_working(client):
    small, n = np.ones(4, "f4"), 100_000
    with pytest.raises(kjudge.Error):
        client.run("add", np.ones((n, 1), "f4"), np.ones(n, "f4"))
    np.testing.assert_array_equal(client.run("neg", small), -small)


def test_a_masked_array_is_refused(client):
    masked = np.ma.array([1, 2, 100], "f4", mask=[0, 0, 1])
    with pytest.raises(kjudge.InvalidArgument, match="mask"):
        client.run("sum", masked)
    with pytest.raises(kjudge.InvalidArgument, match="mask"):
        client.run("neg", masked.data, out=masked)
