"""Kernels that use Triton's own Autotuner, once kjudge has taken that over."""

import copy
import gc
import warnings
import weakref

import pytest
import torch
import torch._dynamo
import triton
import triton.language as tl
from harness import load_module
from triton.runtime import autotuner
from triton.runtime.autotuner import Autotuner
from triton_helpers import DEVICE, blocks, double, grid, normal

import kjudge
from kjudge._adapters import presence
from kjudge._adapters.autotuner import adopted, hook, tuning
from kjudge._launch import guard, settings

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")

KERNEL = """
import triton, triton.language as tl

configs = [triton.Config({{"BLOCK": block}}) for block in (16, 32)]

@triton.autotune(configs, ["N"], do_bench=lambda f, **_: 1)
@triton.jit
def kernel(x, out, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, {factor} * tl.load(x + at))
"""


@pytest.fixture(autouse=True)
def job(serving, op_name, monkeypatch):
    """As under a launch, but undone afterwards, since other tests compare with Triton's own."""
    for method in ("run", "_bench"):
        monkeypatch.setattr(Autotuner, method, getattr(Autotuner, method))
    for module, name, empty in ((guard, "_said", set()), (guard, "_reported", set())):
        monkeypatch.setattr(module, name, empty)
    monkeypatch.setattr(settings, "_lines", [])
    monkeypatch.setattr(adopted, "require_daemon", presence._Presence().require)
    hook.adopt(autotuner)
    with kjudge.Client(serving.address, job=op_name, timeout=60) as client:
        monkeypatch.setattr("kjudge._client.client._default", client)
        yield op_name


class Clock:
    """A do_bench under which each config is faster than the one before."""

    def __init__(self):
        self.calls = 0

    def __call__(self, launch, quantiles):
        launch()
        self.calls += 1
        return [1 / self.calls] * len(quantiles)


def tuner_of(kernel, configs, kind=Autotuner, **options):
    return kind(kernel, kernel.arg_names, configs, ["N"], None, None, **options)


def multiplies(kernel, factor, size=64):
    x, out = normal(2, size)
    kernel[grid](x, out, size)
    return out.equal(factor * x)


def ops_of(serving, job):
    return sorted(pick["problem"].split()[0] for pick in serving.json("job show", job)["picks"])


def use_settings(tmp_path, text):
    (tmp_path / "settings.txt").write_text(text)
    settings.use(str(tmp_path / "settings.txt"))


@triton.jit
def scaled(x, out, N, BLOCK: tl.constexpr, FACTOR: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, FACTOR * tl.load(x + at))


def with_a_wrong_one(factor, wrong):
    """The wrong one is last, so that a Clock finds it fastest."""
    pairs = ((16, factor), (32, factor), (64, wrong))
    return [triton.Config({"BLOCK": block, "FACTOR": f}) for block, f in pairs]


class Delegating(Autotuner):
    def run(self, *args, **kwargs):
        result = super().run(*args, **kwargs)
        self.noted = (self.bench_time, min(self.configs_timings, key=self.configs_timings.get))
        return result


class WithItsOwnRun(Autotuner):
    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        times = [self._bench(*args, config=config, **kwargs) for config in self.configs]
        self.best_config = self.configs[times.index(min(times))]
        return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())


@pytest.mark.parametrize(("kind", "factor"), [(Autotuner, 2), (Delegating, 3), (WithItsOwnRun, 4)])
def test_every_kind_of_tuner_is_checked_and_tuned_once(kind, factor):
    clock = Clock()
    for _ in range(2):
        kernel = tuner_of(scaled, with_a_wrong_one(factor, 0), kind, do_bench=clock)
        assert multiplies(kernel, factor)
        assert (clock.calls, kernel.best_config) == (2, kernel.configs[1])


def test_a_subclass_prunes_and_times_in_its_own_way():
    class Particular(Autotuner):
        do_bench = Clock()

        def prune_configs(self, kwargs):
            return [c for c in self.configs if c.kwargs["BLOCK"] <= self.nargs["N"]]

    kernel = tuner_of(double, blocks(8, 16, 32, 64), Particular)
    assert multiplies(kernel, 2, size=32)
    assert (Particular.do_bench.calls, kernel.best_config.kwargs["BLOCK"]) == (3, 32)


def test_a_config_that_the_program_put_in_the_cache_is_kept(serving, job):
    kernel, given = tuner_of(double, blocks(4, 8), do_bench=Clock()), blocks(32)[0]
    assert multiplies(kernel, 2, size=32)
    kernel.cache[64, "torch.float32", "torch.float32"] = given
    assert multiplies(kernel, 2, size=64)
    assert kernel.best_config is given
    assert multiplies(kernel, 2, size=32)
    assert kernel.best_config in kernel.configs
    assert len(ops_of(serving, job)) == 1


def test_what_triton_chose_before_the_takeover_is_not_kept():
    kernel, (x, out) = tuner_of(scaled, with_a_wrong_one(5, 0), do_bench=Clock()), normal(2, 64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Autotuner, "_bench", Autotuner._bench.__wrapped__)
        Autotuner.run.__wrapped__(kernel, x, out, 64, grid=grid, warmup=False)
    assert not out.any()
    assert multiplies(kernel, 5)


def test_a_factorys_kernels_stay_apart_in_any_order(serving, job):
    def make(factor):
        return tuner_of(scaled, with_a_wrong_one(factor, factor), do_bench=clock)

    clock = Clock()
    for factors in ((6, 7), (7, 6)):
        assert all(multiplies(make(factor), factor) for factor in factors)
    first, second = ops_of(serving, job)
    assert first.rpartition(".")[0] == second.rpartition(".")[0] == "test_adoption.scaled"
    assert (first != second, clock.calls) == (True, 6)


def test_other_code_under_one_name_stays_apart(serving, job, tmp_path, capsys):
    for factor in (2, 3, 2):
        source = "__name__ = 'lib'" + KERNEL.format(factor=factor)
        assert multiplies(load_module(tmp_path, source).kernel, factor)
    plain, apart = ops_of(serving, job)
    assert (plain, apart.rpartition(".")[0]) == ("lib.kernel", "lib.kernel")
    assert f"other code named lib.kernel, so this is {apart}" in capsys.readouterr().err

    lock = tmp_path / "job.lock"
    serving.cli("job export", job, "-o", lock)
    with kjudge.Client(lock=lock, on_unreachable="strict") as locked:
        kjudge._client.client._default = locked
        for factor in (3, 2):
            source = "__name__ = 'lib'" + KERNEL.format(factor=factor)
            assert multiplies(load_module(tmp_path, source).kernel, factor)
    assert "cannot take over" not in capsys.readouterr().err


def loosely(got, wanted):
    return torch.allclose(got["out"], wanted["out"], rtol=0.1)


@pytest.mark.parametrize(
    ("line", "block", "is_shared"),
    [
        ("other leave", 32, True),
        ("scaled leave", 64, False),
        ("* leave\ntest_adoption.sc* leave=false", 32, True),
        ("scaled rtol=0.1", 64, True),
        ("scaled check=false", 64, True),
        ("scaled check=test_adoption:loosely", 64, True),
    ],
)
def test_settings_reach_the_kernel_that_they_name(client, job, tmp_path, line, block, is_shared):
    use_settings(tmp_path, line)
    kernel = tuner_of(scaled, with_a_wrong_one(8, 8.25), do_bench=Clock())
    assert multiplies(kernel, 8 if block == 32 else 8.25)
    assert (job in client.jobs()) == is_shared


@triton.jit
def gather(x, index, out, N, BLOCK: tl.constexpr, SHIFT: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + tl.load(index + at)) + SHIFT)


def test_a_call_that_cannot_be_judged_yet_still_gets_a_timed_config(serving, job):
    pairs = ((16, 0), (32, 0), (64, 1))
    configs = [triton.Config({"BLOCK": block, "SHIFT": shift}) for block, shift in pairs]
    kernel, (x, out) = tuner_of(gather, configs, do_bench=Clock()), normal(2, 64)
    for index in (torch.zeros(64, dtype=torch.int32), torch.arange(64, dtype=torch.int32)):
        kernel[grid](x, index.to(DEVICE), out, 64)
        assert out.equal(x[index])
        assert kernel.best_config is configs[1]
    judged, meanwhile = ops_of(serving, job)
    assert meanwhile == f"{judged}.unverified"


@triton.jit
def wait_for_peers(signal_pad):
    pass


@triton.jit
def collective(x, out, N, BLOCK: tl.constexpr):
    wait_for_peers(out)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))


def in_step(launch, quantiles):
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    return [1.0] * 3


@pytest.mark.parametrize(
    ("kernel", "clock", "sign"), [(collective, Clock(), "signal_pad"), (double, in_step, "barrier")]
)
def test_what_needs_every_rank_is_left_to_triton(
    client, job, tmp_path, capsys, kernel, clock, sign
):
    assert multiplies(tuner_of(kernel, blocks(16, 32), do_bench=clock), 2)
    assert f"is left to Triton, since `{sign}`" in capsys.readouterr().err
    assert job not in client.jobs()
    use_settings(tmp_path, "* leave=false")
    assert multiplies(tuner_of(kernel, blocks(16, 32), do_bench=clock), 2)
    assert job in client.jobs()


def test_dynamo_does_not_compile_the_takeover():
    hook.hide_from_dynamo(torch._dynamo.eval_frame)
    kernel, graphs = tuner_of(scaled, with_a_wrong_one(10, 0), Delegating, do_bench=Clock()), []
    kernel.configs[0].pre_hook = lambda arguments: None  # Dynamo breaks its graph at such a kernel.

    @torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
    def model(x):
        out = torch.empty_like(x)
        kernel[grid](x + 1, out, 64)
        return out - 1

    x = normal(64)
    assert model(x).equal(10 * (x + 1) - 1)
    assert len(graphs) == 2


def test_a_warning_that_is_an_error_does_not_end_the_call(capsys):
    kernel = tuner_of(scaled, with_a_wrong_one(9, 0), do_bench=Clock())
    with warnings.catch_warnings():
        warnings.simplefilter("error", kjudge.KjudgeWarning)
        assert multiplies(kernel, 9)
    assert "FACTOR=0,num_warps=4,num_stages=3 is not used" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [Autotuner, WithItsOwnRun])
@pytest.mark.parametrize("part", ["__init__", "choose", "_describe", "_note_as_tuned"])
def test_after_a_fault_triton_tunes_once(monkeypatch, capsys, kind, part):
    monkeypatch.setattr(tuning.SharedTuning, part, lambda *_: 1 / 0)
    clock = Clock()
    kernel = tuner_of(double, blocks(16, 32, 64), kind, do_bench=clock)
    assert multiplies(kernel, 2)
    calls = clock.calls
    assert multiplies(kernel, 2)
    assert (clock.calls, kernel.best_config) == (calls, kernel.configs[-1])
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_a_strict_job_gets_the_error(monkeypatch):
    monkeypatch.setenv("KJUDGE_ON_UNREACHABLE", "strict")
    with kjudge.Client("unix:/nonexistent/socket", timeout=0.1) as away:
        monkeypatch.setattr("kjudge._client.client._default", away)
        with pytest.raises(kjudge.Unreachable):
            multiplies(tuner_of(double, blocks(16, 32), do_bench=Clock()), 2)


def test_with_no_daemon_triton_tunes(monkeypatch, capsys):
    with kjudge.Client("unix:/nonexistent/socket", job="away", timeout=0.1) as away:
        monkeypatch.setattr("kjudge._client.client._default", away)
        kernel = tuner_of(double, blocks(16, 32), do_bench=Clock())
        for size in (32, 64):
            x, out = normal(size), normal(size)
            kernel[grid](x, out, size)
            assert out.equal(2 * x)
            reference, x = weakref.ref(x), None
            gc.collect()
            assert reference() is None
    assert kernel.best_config is kernel.configs[-1]
    assert capsys.readouterr().err.count("/nonexistent/socket") == 1


def test_the_callers_own_errors_are_tritons(capsys):
    def prune(configs, named, **_):
        raise LookupError("mine")

    with pytest.raises(LookupError, match="mine"):
        multiplies(
            tuner_of(double, blocks(16, 32), prune_configs_by={"early_config_prune": prune}), 2
        )
    with pytest.raises(ValueError, match="Conflicting meta-parameters"):
        tuner_of(double, blocks(16, 32), do_bench=Clock())[grid](*normal(2, 32), 32, BLOCK=16)
    assert "cannot take over" not in capsys.readouterr().err


def test_a_tuner_can_be_copied_and_is_not_kept_alive():
    kernel = tuner_of(double, blocks(2, 64), do_bench=Clock())
    assert multiplies(kernel, 2)
    assert multiplies(copy.copy(kernel), 2)
    reference = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert reference() is None
