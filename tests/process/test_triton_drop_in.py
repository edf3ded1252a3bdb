"""What works under triton.autotune works under kjudge's."""

import inspect
import threading
import time

import pytest
import torch
import triton
import triton.language as tl
from triton_helpers import DEVICE, blocks, double, grid, larger_is_faster, normal

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


def runs(daemon):
    return daemon.json("status")["tuning_runs"]


def both_tuners(tuned, kernel, configs, **options):
    theirs = triton.autotune(configs, ["N"], do_bench=lambda f, quantiles: [1.0] * 3, **options)
    return theirs(kernel), tuned(kernel, configs, **options)


@triton.jit
def affine(x, scale, bias, out, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y = tl.load(x + at)
    if scale is not None:
        y *= tl.load(scale + at)
    if bias is not None:
        y += tl.load(bias + at)
    tl.store(out + at, y)


def test_none_is_an_argument_and_its_position_counts(serving, tuned):
    kernel, (x, y, out) = tuned(affine, blocks(16, 32), reset_to_zero=["bias"]), normal(3, 32)
    before = runs(serving)
    kernel[grid](x, y, None, out, 32)
    torch.testing.assert_close(out, x * y)
    kernel = tuned(affine, blocks(16, 32))
    kernel[grid](x, None, y, out, 32)
    torch.testing.assert_close(out, x + y)
    assert runs(serving) == before + 2


@triton.jit
def by_flags(tensors, out, N, FLAGS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y = tl.load(tensors[0] + at)
    if FLAGS[1]:
        y += tl.load(tensors[1] + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) % 16)
    tl.store(out + at, y)


def test_tuples_count_by_their_values_and_their_tensors(serving, tuned):
    kernel, (x, y, out) = (
        tuned(by_flags, blocks(16, 128), do_bench=larger_is_faster),
        normal(3, 128),
    )
    before = runs(serving)
    kernel[grid]((x, y), out, 128, (True, False))
    kernel[grid]((x, y.half()), out, 128, (True, False))
    kernel[grid]((x, y), out, 128, (False, True))
    torch.testing.assert_close(out, x + y)
    assert runs(serving) == before + 3


@triton.jit
def hinted(x, out, N, HINTS: tl.constexpr):
    tl.store(out + tl.arange(0, 16), tl.load(x + tl.arange(0, 16)))


def test_configs_may_differ_in_a_tuple_alone(tuned):
    configs = [triton.Config({"HINTS": hints}) for hints in ((True, False), (False, True))]
    times = [2, 1]
    kernel = tuned(hinted, configs, do_bench=lambda launch, quantiles: times.pop(0))
    kernel[(1,)](normal(16), normal(16), 16)
    assert kernel.best_config is configs[1]


@triton.jit
def shifted(x, out, N, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + BLOCK // 64)


def test_warmup_launches_nothing_and_stores_no_verdict(serving, tuned):
    tuner = tuned(shifted, blocks(16, 32, 64, 128, 256), do_bench=larger_is_faster)
    kernel, (x, out) = triton.heuristics({"EVEN": lambda _: True})(tuner), normal(2, 256)
    before = serving.json("status")["measurements"]
    kernel.run(x, out, 256, grid=grid, warmup=True)
    assert len(tuner.warmup(torch.float32, torch.float32, 256, EVEN=True, grid=grid)) == 5
    assert serving.json("status")["measurements"] == before
    kernel[grid](x, out, 256)
    assert out.equal(x)


@triton.jit
def scale_by(x, out, N, BLOCK: tl.constexpr, FACTOR: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, FACTOR * tl.load(x + at))


@pytest.mark.parametrize("in_place", [False, True])
def test_replaced_configs_take_effect(tuned, in_place):
    def configs(factor):
        return [triton.Config({"BLOCK": block, "FACTOR": factor}) for block in (16, 32)]

    kernel, (x, out) = tuned(scale_by, configs(2)), normal(2, 32)
    for factor in (2, 3, 2):
        if in_place:
            kernel.configs[:] = configs(factor)
        else:
            kernel.configs = configs(factor)
        kernel.cache.clear()
        kernel[grid](x, out, 32)
        torch.testing.assert_close(out, factor * x)


@triton.jit
def total(x, out, N, BLOCK: tl.constexpr):
    tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def test_reset_to_zero_zeroes_the_launches_that_triton_would_whoever_tuned(tuned):
    def sums(kernel):
        outs = torch.full((3, 1), 100.0, device=DEVICE)
        for out, size in zip(outs, (32, 32, 64), strict=True):
            kernel[grid](torch.ones(64, device=DEVICE), out, size)
        return outs.flatten().tolist()

    for _ in range(2):
        theirs, ours = both_tuners(tuned, total, blocks(16, 32), reset_to_zero=["out"])
        assert sums(ours) == sums(theirs) == [32, 132, 64]


def test_pruning_is_asked_about_each_kind_of_call(tuned):
    def prune(configs, named, **_):
        return [config for config in configs if config.kwargs["BLOCK"] <= len(named["x"])]

    options = {"prune_configs_by": {"early_config_prune": prune}, "do_bench": larger_is_faster}
    kernel = tuned(double, blocks(16, 32, 64), key=[], **options)
    for size in (64, 32, 16, 64):
        kernel[grid](normal(size), normal(size), size)
        assert kernel.best_config.kwargs["BLOCK"] == size


def test_threads_prune_with_their_own_arguments(tuned, monkeypatch):
    lock, interpret = threading.Lock(), double.run

    def one_at_a_time(*args, **kwargs):
        with lock:  # The interpreter is not thread-safe.
            return interpret(*args, **kwargs)

    def estimate(N, BLOCK, **_):
        time.sleep(0.05)
        return abs(N - BLOCK)

    monkeypatch.setattr(double, "run", one_at_a_time)
    kernel = tuned(
        double, blocks(16, 32, 64, 128), prune_configs_by={"perf_model": estimate, "top_k": 2}
    )
    right = []

    def launch(size):
        x, out = normal(2, size)
        kernel[grid](x, out, size)
        right.append(out.equal(2 * x))

    threads = [threading.Timer(delay, launch, [size]) for delay, size in ((0, 16), (0.12, 128))]
    for step in (threading.Timer.start, threading.Timer.join):
        for thread in threads:
            step(thread)
    assert right == [True, True]


def test_an_argument_whose_storage_was_freed_is_left_alone(serving, tuned):
    @triton.jit
    def maybe_add(x, cache, out, use_cache, N, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) + tl.load(cache + at, at < use_cache, other=0))

    class Passive:
        """The interpreter itself cannot take a freed tensor, as a GPU's launcher does."""

        fn, arg_names = maybe_add, maybe_add.arg_names
        __module__ = "triton.stand_in"

        def run(self, x, cache, *args, **kwargs):
            return maybe_add.run(x, x, *args, **kwargs)

    kernel, cache, (x, out) = tuned(Passive(), blocks(16, 32)), normal(32), normal(2, 32)
    cache.untyped_storage().resize_(0)
    before = runs(serving)
    kernel[grid](x, cache, out, 0, 32)
    assert (out.equal(x), runs(serving)) == (True, before + 1)


def test_a_variable_that_changes_what_is_compiled_makes_another_problem(
    serving, tuned, monkeypatch
):
    before = runs(serving)
    for value in ("ieee", "tf32"):
        monkeypatch.setenv("TRITON_F32_DEFAULT", value)
        tuned(double, blocks(16, 32))[grid](normal(32), normal(32), 32)
    assert runs(serving) == before + 2


def test_it_can_take_the_place_of_tritons(client, monkeypatch):
    theirs = list(inspect.signature(triton.autotune).parameters)
    monkeypatch.setattr(triton, "autotune", kjudge.triton.autotune)
    assert list(inspect.signature(triton.autotune).parameters)[: len(theirs)] == theirs
    x, out = normal(2, 32)
    triton.autotune(blocks(16, 32), ["N"], client=client)(double)[grid](x, out, 32)
    assert out.equal(2 * x)


def test_an_old_triton_is_refused_with_the_oldest_that_works(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.3.1")
    with pytest.raises(kjudge.Refused, match=r"needs triton 3\.4 or later, and this is 3\.3\.1"):
        kjudge.triton.autotune(blocks(16), ["N"])
