"""Searches of real variants: an Op's, and Triton's configs."""

import functools
import itertools
import json
import math
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness import PYTHON_ENV, run
from launches import launch
from triton_helpers import grid, normal

import kjudge
from kjudge._adapters import external
from kjudge._judging.trial import Trial

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


@triton.jit
def scale(x, out, N, BLOCK: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    tl.static_assert(A >= 0, "A is negative")
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    factor = 3 if B > 7 else 2
    tl.store(out + at, factor * tl.load(x + at, at < N), at < N)


def configs(a_values=range(10), b_values=range(10)):
    pairs = itertools.product(a_values, b_values)
    return [triton.Config({"BLOCK": 64, "A": a, "B": b}) for a, b in pairs]


def clock(timed):
    """The wrong configs would be the fastest."""

    def do_bench(call, quantiles):
        settings = dict(part.split("=") for part in call.args[0].split(","))
        timed.add(call.args[0])
        return [20 + abs(int(settings["A"]) - 3) - int(settings["B"])] * len(quantiles)

    return do_bench


def call(kernel):
    x, out = normal(64), normal(64)
    kernel[grid](x, out, N=64)
    torch.testing.assert_close(out, 2 * x)
    return kernel.best_config.kwargs["A"], kernel.best_config.kwargs["B"]


def test_a_search_that_is_drawn_to_wrong_configs_takes_none(tuned):
    timed = set()
    assert call(tuned(scale, configs(), do_bench=clock(timed))) == (3, 7)
    assert not [name for name in timed if "B=8" in name or "B=9" in name]


def test_a_search_goes_on_past_batches_in_which_nothing_runs(tuned):
    kernel = tuned(scale, configs(range(-98, 1), [0]), do_bench=clock(set()))
    assert call(kernel) == (0, 0)


@pytest.mark.parametrize("trials", [20, None])
def test_where_every_trial_fails_the_first_error_is_raised_and_nothing_is_kept(
    serving, tuned, op_name, trials
):
    kernel = tuned(scale, configs(range(-7, 0)), trials=trials)
    for _ in range(2):
        with pytest.raises(Exception, match="A is negative"):
            call(kernel)
    assert not any(row["measurements"] for row in serving.rows("problems", op_name))


def test_a_clock_that_always_fails_raises_its_first_error(tuned):
    def do_bench(call, quantiles):
        raise RuntimeError(call.args[0])

    with pytest.raises(RuntimeError, match=r"(?s)A=0,B=0.*tried 12 of the 70 configs"):
        call(tuned(scale, configs(b_values=range(7)), do_bench=do_bench, trials=12))


ran = set()


def doubled(x, number):
    ran.add(number)
    return x * (2 if number % 5 < 4 else 3)


def many():
    ran.clear()
    return {f"v{n}": functools.partial(doubled, number=n) for n in range(100)}


def test_an_op_runs_no_more_variants_than_its_trials(make_op, monkeypatch):
    monkeypatch.setenv("KJUDGE_TRIALS", "9")
    x = np.random.rand(8)
    for options, count in (({}, 9), ({"trials": 14}, 14)):
        op = make_op(options | {"revision": "1"}, **many())
        np.testing.assert_array_equal(op(np.arange(count, dtype=float)), 2 * np.arange(count))
        assert len(ran) == count
    assert pickle.loads(pickle.dumps(kjudge.Op("a.b", many(), trials=3)))._op.limits.trials == 3
    monkeypatch.setenv("KJUDGE_BUDGET", "soon")
    with pytest.raises(kjudge.InvalidArgument, match=r"KJUDGE_BUDGET must be .* got 'soon'"):
        op(x)


def test_a_wrong_variant_is_never_the_last_hope(serving, make_op, op_name):
    variants = {f"v{n}": functools.partial(doubled, number=n) for n in (0, 4, 9, 14, 19)}
    op, x = make_op({"trials": 2, "revision": "1"}, **variants), np.random.rand(8)
    op(x[:4])
    serving.cli("ban", op_name, "v0")
    with pytest.raises(kjudge.Error, match="default is ruled out"):
        op(x)


def stalls_later(x, number):
    """Past the first batch, it uses up the budget."""
    if number not in ran and len(ran) >= 2:
        time.sleep(2)
    ran.add(number)
    return x * 2


def test_a_budget_cuts_a_batch_short(make_op):
    ran.clear()
    variants = {f"v{n}": functools.partial(stalls_later, number=n) for n in range(100)}
    assert make_op({"budget": 2, "revision": "1"}, **variants).pick(np.random.rand(8)).verified
    assert len(ran) <= 3


def test_a_budget_cuts_a_clock_of_the_callers_short(tuned):
    timed = set()

    def do_bench(call, quantiles):
        timed.add(call.args[0])
        time.sleep(3 if len(timed) > 2 else 0)
        return [1.0] * len(quantiles)

    call(tuned(scale, configs(b_values=range(7)), do_bench=do_bench, budget=3))
    assert len(timed) <= 3


@pytest.mark.parametrize("name", ["trials", "budget"])
@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf, "9", True])
def test_bad_limits_are_refused(name, value):
    cause = f"{name} must be a .* above 0, got {value!r}"
    with pytest.raises(kjudge.InvalidArgument, match=cause):
        kjudge.Op("team.op", {"a": doubled}, **{name: value})
    with pytest.raises(kjudge.InvalidArgument, match=cause):
        kjudge.triton.autotune(configs(), ["N"], **{name: value})


@pytest.mark.parametrize("variable", ["KJUDGE_TRIALS", "KJUDGE_BUDGET"])
@pytest.mark.parametrize("value", ["0", "-3", "nan", "many"])
def test_a_launch_refuses_bad_limits_before_it_starts(serving, variable, value):
    done = serving.cli("launch -- echo started", env={variable: value}, status=2)
    assert f"{variable} must be" in done.stderr
    assert (value in done.stderr, done.stdout) == (True, "")


SCRIPT = """
import torch, triton, triton.language as tl
timed = set()

def do_bench(call, quantiles):
    timed.add(call.args[0])
    return [1.0] * len(quantiles)

@triton.autotune([triton.Config({"A": a}) for a in range(150)], [], do_bench=do_bench)
@triton.jit
def copy(x, out, A: tl.constexpr):
    tl.store(out + tl.arange(0, 8), tl.load(x + tl.arange(0, 8)))

copy[(1,)](torch.randn(8), torch.randn(8))
print(len(timed))
"""


def test_tuning_ahead_leaves_production_nothing_to_tune(daemon, tmp_path):
    env = {"KJUDGE_SERVER": daemon.start("--devices", "none").address, "TRITON_INTERPRET": "1"}
    (script := tmp_path / "train.py").write_text(SCRIPT)
    assert launch(sys.executable, script, env=env, flags=["--tune-only"])[0] == "150\n"
    assert launch(sys.executable, script, env=env)[0] == "0\n"


def slow(x):
    return sum(x + 0 for _ in range(40)) * 0 + x * 2


def quick(x):
    return x * 2


@pytest.mark.parametrize("job", ["", "hot"])
def test_a_predicted_problem_is_timed_once_it_is_hot(serving, op_name, monkeypatch, job):
    def evidence():
        return serving.json("explain", pick.problem)["candidates"][0]["evidence"]

    with kjudge.Client(serving.address, job=job) as client:
        op = kjudge.Op(op_name, {"slow": slow, "quick": quick}, client=client)
        monkeypatch.setattr(external, "_WORTH_TIMING_NS", 1e6)
        for size in range(1024, 2048, 16):
            if (pick := op.pick(x := np.random.rand(size))).evidence == "predicted":
                break
        calls = 1e6 / max(1 - pick.confidence, 0.01) / pick.kernel_ns
        for _ in range(int(calls / 2)):
            op(x)
        assert evidence() == "predicted"
        for _ in range(int(calls) + 2):
            op(x)
        assert (evidence(), op.pick(x).name) == ("measured", "quick")


def test_a_hot_prediction_that_cannot_be_timed_still_serves(serving, make_op, op_name, monkeypatch):
    op = make_op(slow=slow, quick=quick)
    monkeypatch.setattr(external, "_WORTH_TIMING_NS", 1e3)
    for size in range(1024, 2048, 16):
        if (pick := op.pick(x := np.random.rand(size))).evidence == "predicted":
            break
    monkeypatch.setattr(Trial, "run", lambda *_: 1 / 0)
    for _ in range(2000):
        np.testing.assert_array_equal(op(x), 2 * x)
    assert serving.json("explain", pick.problem)["candidates"][0]["evidence"] == "predicted"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one CPU")
def test_configs_are_compiled_side_by_side_and_once(tmp_path):
    env = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "2"}
    script = Path(__file__).with_name("cuda_target.py")
    done = run(sys.executable, script, 4, env=PYTHON_ENV | env)
    report = json.loads(done.stdout or pytest.fail(done.stderr))
    assert (report["compiles"], report["threads"]) == (4, 2)
