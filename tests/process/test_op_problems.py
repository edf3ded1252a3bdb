"""Which calls of a kjudge.Op are different problems, and when a verdict is taken again."""

import dataclasses
import functools
import json
import sys
import time
import types

import numpy as np
import pytest
import torch
from callers import Asker
from harness import eventually, load_module
from torch.utils.checkpoint import checkpoint
from variants import double, slowly

import kjudge
from kjudge._base import hardware

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")

X = torch.randn(4)


@dataclasses.dataclass(frozen=True)
class Tiling:
    causal: bool


class Settings:
    def __init__(self, window):
        self.window, self.log = window, []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((X, None), (None, X)),
        ((X, X, X, None), (X, X, None, X)),
        ((X, X, X), (X, X, X.half())),
        ((X, X, X), (X, X, X[:2])),
        ((X, X, X[:2]), (X, X, X[::2])),
        ((X, X, X[:2]), (X, X, X[1:3])),
        ((X, X, X.to_sparse()), (X, X, X[:2].to_sparse())),
        ((X, X, X), (X, X, X.clone().requires_grad_())),
        (((X, X), X), (X, (X, X))),
        (((X, None),), ((None, X),)),
        (({"a": X},), ({"b": X},)),
        (((True, False),), ((False, True),)),
        ((Tiling(True),), (Tiling(False),)),
        ((Settings(4),), (Settings(8),)),
        (
            (types.SimpleNamespace(inner=Settings("a")),),
            (types.SimpleNamespace(inner=Settings("b")),),
        ),
        ((types.SimpleNamespace(keys=X),), (types.SimpleNamespace(keys=X[:2]),)),
        ((torch.nn.Conv1d(1, 1, 1, stride=1),), (torch.nn.Conv1d(1, 1, 1, stride=2),)),
        ((lambda x: x + 1,), (lambda x: x + 2,)),
        ((functools.partial(torch.sum, dim=0),), (functools.partial(torch.sum, dim=1),)),
        ((frozenset("a"),), (frozenset("b"),)),
    ],
)
def test_different_calls_are_different_problems(make_op, first, second):
    op = make_op(only=lambda *args: 0)
    assert op.pick(*first).problem != op.pick(*second).problem


def test_an_objects_log_is_no_part_of_its_problem(make_op):
    op, settings = make_op(only=lambda settings: settings.log.append(1) or 0), Settings(4)
    op(settings)
    assert op.pick(settings).problem.endswith("arg0=Settings arg0.window=4")


@pytest.fixture
def torch_defaults():
    yield
    torch.use_deterministic_algorithms(False)
    torch.set_float32_matmul_precision("highest")


def test_the_deterministic_flag_makes_another_problem(make_op, torch_defaults):
    op = make_op(
        ordered=slowly(lambda x, at, values: x.index_put((at,), values)),
        unordered=lambda x, at, values: x.clone().put_(at, values),
    )
    for size, flags in ((16, (False, True)), (17, (True, False))):
        for flag in flags:
            torch.use_deterministic_algorithms(flag)
            pick = op.pick(torch.randn(size), torch.arange(4), X)
            assert pick.name == ("ordered" if flag else "unordered")


def test_each_matmul_precision_makes_another_problem(make_op, torch_defaults):
    op, problems = make_op(only=double), set()
    for precision in ("highest", "high", "medium"):
        torch.set_float32_matmul_precision(precision)
        problems.add(op.pick(X).problem)
    assert len(problems) == 3


def test_a_builds_suffix_changes_the_revision(make_op, monkeypatch):
    hashes = {make_op(only=double).pick(X).impl_id}
    for build in ("+cu126", "+rocm7.0"):
        monkeypatch.setattr(torch, "__version__", torch.__version__.partition("+")[0] + build)
        hashes.add(make_op(only=double).pick(X).impl_id)
    assert len(hashes) == 3


def test_an_old_torch_is_refused_with_the_oldest_that_works(make_op, monkeypatch):
    old = types.ModuleType("torch")
    old.__version__, old.compiler = "2.7.1", torch.compiler
    op = make_op(only=double)
    monkeypatch.setitem(sys.modules, "torch", old)
    with pytest.raises(kjudge.Refused, match=r"needs torch 2\.8 or later, and this is 2\.7\.1"):
        op(np.ones(4))


SCALED = """
import time, types
FACTOR, TABLE, OPTIONS, STEP = 2, {"factor": 2}, types.SimpleNamespace(factor=2), 0
RANK, calls = 0, []

def slow(x):
    calls.append("slow")
    time.sleep(0.005)
    return x * 2

def fast(x):
    calls.append(STEP)
    if RANK == 0:
        print(f"rank {RANK}")
    return x * FACTOR * TABLE["factor"] * OPTIONS.factor / 4
"""


def scaled_op(module, name, client):
    return kjudge.Op(name, {"slow": module.slow, "fast": module.fast}, client=client)


@pytest.mark.parametrize("change", ["FACTOR = {}", "TABLE['factor'] = {}", "OPTIONS.factor = {}"])
def test_a_changed_module_level_value_causes_a_fresh_check(
    serving, client, op_name, tmp_path, change
):
    module = load_module(tmp_path, SCALED)
    op = scaled_op(module, op_name, client)
    assert op.pick(X).name == "fast"
    runs = serving.json("status")["tuning_runs"]
    for factor, name in ((3, "slow"), (2, "fast")):
        exec(change.format(factor), vars(module))
        assert op.pick(X).name == scaled_op(module, op_name, client).pick(X).name == name
    assert serving.json("status")["tuning_runs"] == runs


def test_a_variant_that_a_new_value_mends_gets_another_trial(client, op_name, tmp_path):
    picks = []
    for factor in (3, 2, 3):
        module = load_module(tmp_path, SCALED + f"FACTOR = {factor}")
        picks.append(scaled_op(module, op_name, client).pick(X).name)
    assert picks == ["slow", "fast", "slow"]


def test_a_value_that_keeps_changing_stops_causing_checks(client, op_name, tmp_path):
    module = load_module(tmp_path, SCALED)
    op = scaled_op(module, op_name, client)
    for step in range(30):
        module.STEP, module.calls[:] = step, []
        op(X)
    assert module.calls == [29]


def test_a_value_that_is_only_logged_causes_no_check(client, op_name, tmp_path):
    modules = [load_module(tmp_path, SCALED + f"RANK = {rank}") for rank in range(2)]
    assert [scaled_op(module, op_name, client).pick(X).name for module in modules] == ["fast"] * 2
    assert modules[1].calls == []


def test_ranks_that_hold_different_values_stay_on_one_pick(serving, op_name, tmp_path):
    def rank(settings):
        module = load_module(tmp_path, SCALED + settings)
        return scaled_op(module, op_name, kjudge.Client(serving.address, job=op_name))

    ranks = [rank("STEP = 0"), rank("STEP = 1")]
    assert [op.pick(X).name for op in ranks] == ["fast", "fast"]
    ranks.append(rank("FACTOR = 3"))
    assert ranks[2].pick(X).name == "slow"
    eventually(lambda: all(op.pick(X).name == "slow" for op in ranks))


def test_timings_from_before_the_check_stay_and_their_verdicts_are_taken_again(
    daemon, other_daemon, op_name
):
    """The first daemon only shows the revisions, under which an older client then reports."""
    variants = {"default": double, "wrong": lambda x: x * 2.01, "right": lambda x: x + x}
    with kjudge.Client(other_daemon.start().address, job="j") as client:
        kjudge.Op(op_name, variants, client=client).pick(X)
        declared = json.loads(client.export_job("j"))["job"]["ops"][0]["variants"]
    declared = [variant | {"revision": int(variant["revision"])} for variant in declared]
    device_class = {field.name: value for field, value in hardware.cpu().device_class.ListFields()}
    declaration = {"source": "python", "variants": declared, "device_class": device_class}
    older = Asker(
        daemon.start(),
        op_name,
        problem={"line": f"{op_name} f32:4"},
        declaration=declaration,
        constraints={"job": "j", "requirements": {"threads": hardware.thread_budget()}},
    )
    older.report(older.until("lease").fence, default=3000, wrong=1000, right=2000)
    assert older.pick().name == "wrong"
    for job in ("j", ""):
        with kjudge.Client(daemon.address, job=job) as client:
            pick = kjudge.Op(op_name, variants, client=client).pick(X)
        assert (pick.name, pick.kernel_ns, pick.verified) == ("right", 2000, True)
    assert daemon.json("status")["tuning_runs"] == 1


def test_a_lock_file_that_tells_fewer_problems_apart_still_gives_its_picks(
    serving, op_name, tmp_path, monkeypatch
):
    variants = {"slow": slowly(lambda x, settings: x * 2), "fast": lambda x, settings: x * 2}
    with kjudge.Client(serving.address, job=op_name) as client:
        kjudge.Op(op_name, variants, client=client).pick(X, Settings(4))
        lock = json.loads(client.export_job(op_name).replace(" arg1.window=4", ""))
    del lock["check_version"]
    (tmp_path / "lock").write_text(json.dumps(lock))
    monkeypatch.setattr(torch, "__version__", torch.__version__.partition("+")[0] + "+another")
    locked = kjudge.Client(lock=tmp_path / "lock", on_unreachable="strict")
    assert kjudge.Op(op_name, variants, client=locked).pick(X, Settings(4)).name == "fast"


def test_a_recomputation_repeats_its_forward_passs_pick(client, make_op):
    op = make_op(explicit=slowly(lambda x: x.exp() / x.exp().sum()), fused=lambda x: x.softmax(0))
    x = torch.randn(8, requires_grad=True)
    before = checkpoint(op, x, use_reentrant=False)
    client.ban(op.name, "fused")
    after = checkpoint(op, x, use_reentrant=False)
    assert op.pick(x).name == "explicit"
    torch.testing.assert_close(*(torch.autograd.grad(y[0], x) for y in (before, after)))


@pytest.mark.parametrize("nested", [False, True])
def test_both_passes_of_a_reentrant_checkpoint_use_one_variant(client, make_op, nested):
    def marked(mark, seconds_without_gradients, seconds_with):
        def variant(x):
            time.sleep(seconds_with if torch.is_grad_enabled() else seconds_without_gradients)
            return x * (2 + mark * 2**-21)

        return variant

    op = make_op(
        default=marked(0, 0.02, 0.02), inference=marked(1, 0, 0.01), training=marked(2, 0.01, 0)
    )
    x = torch.randn(8, requires_grad=True)
    layer = functools.partial(checkpoint, op, use_reentrant=True) if nested else op

    def step(between=lambda: None):
        y, x.grad = checkpoint(layer, x, use_reentrant=True), None
        between()
        y.sum().backward()
        assert torch.equal(y, x * x.grad)
        return round((x.grad[0].item() - 2) * 2**21)

    assert [step(), step()] == [0, 2]
    client.pin(op.pick(x).problem, "training")  # It outdates the cached picks.
    assert step(lambda: client.ban(op.name, "training")) == 2
    assert step() == 1


def test_a_retiming_keeps_the_winner_of_a_tie(daemon, op_name):
    def retime(**medians):
        asker = Asker(daemon, op_name)
        asker.report(asker.until("lease").fence, **medians)
        winner = asker.pick().name
        daemon.cli("tune --force", f"{op_name} f32:8@cuda:1")
        return winner

    daemon.start()
    assert [retime(a=a, b=1000) for a in (1001, 999, 980, 900, 1010)] == ["b", "b", "b", "a", "a"]


def test_a_contended_result_is_retaken_by_the_next_caller_at_most_three_times(daemon, op_name):
    daemon.start()
    for attempt in range(4):
        asker = Asker(daemon, op_name)
        lease = asker.until("lease")
        assert (lease.retake, len(lease.entrants)) == (attempt > 0, 2)
        results = [
            {"variant": name, "median_ns": 9, "samples": 3, "contended": True} for name in "ab"
        ]
        asker.api.EndLease(fence=lease.fence, results=results)
        asker.pick()
    assert Asker(daemon, op_name).pick().kernel_ns == 9


def test_slow_variants_are_called_once_each_and_then_only_until_the_time_is_up(
    make_op, monkeypatch
):
    monkeypatch.setattr("kjudge._judging.subject.Subject.timing_seconds", 0.25)
    calls = []

    def slow(x, seconds):
        calls.append(seconds)
        time.sleep(seconds)
        return x + 1

    op = make_op(**{f"v{n}": functools.partial(slow, seconds=0.3 - n / 25) for n in range(6)})
    assert op.pick(X).name == "v5"
    assert len(calls) == 7


def test_a_changed_field_of_a_held_object_causes_a_fresh_check(make_op):
    settings = Settings(2)
    op = make_op(general=slowly(lambda x: x * settings.window), special=double)
    assert op.pick(X).name == "special"
    settings.window = 3
    assert op.pick(X).name == "general"


def test_a_position_that_calls_move_makes_no_new_problem(make_op):
    def append(x, cache):
        cache.keys[cache.position] = x
        cache.position += 1

    cache = types.SimpleNamespace(keys=torch.randn(8, 4), position=0)
    op = make_op(a=append, b=append)
    first = op.pick(X, cache).problem
    op(X, cache)
    assert op.pick(X, cache).problem == first


def test_the_layers_of_a_model_share_a_problem(make_op):
    op = make_op(a=lambda layer, x: layer(x), b=lambda layer, x: layer.forward(x))
    layers = [torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)]
    for place, layer in enumerate(layers):
        layer.layer_idx = place
    assert len({op.pick(layer, X).problem for layer in layers}) == 1
