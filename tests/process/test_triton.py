"""kjudge.triton.autotune, on a GPU if there is one, and on Triton's interpreter otherwise."""

import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from harness import PYTHON_ENV, names
from triton_helpers import DEVICE, blocks, grid

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


@triton.jit
def add(x, y, out, N, BLOCK: tl.constexpr, SIGN: tl.constexpr = 1):
    tl.static_assert(BLOCK < 4096)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < N) + SIGN * tl.load(y + at, at < N), at < N)


@triton.jit
def accumulate(x, total, N, BLOCK: tl.constexpr, FACTOR: tl.constexpr = 1):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, FACTOR * tl.sum(tl.load(x + at, at < N, other=0)))


def check_add(kernel, size=64, dtype=torch.float32):
    x, y = torch.randn(2, size, device=DEVICE, dtype=dtype)
    out = torch.zeros_like(x)
    kernel[grid](x, y, out, N=size)
    torch.testing.assert_close(out, x + y)
    return kernel.best_config


def scripted(*milliseconds):
    """A do_bench that gives these times in turn."""
    left = list(milliseconds)

    def do_bench(launch, quantiles):
        launch()
        return [left.pop(0)] * len(quantiles)

    return do_bench


def runs(daemon):
    return daemon.json("status")["tuning_runs"]


def test_it_tunes_once_for_each_key_dtype_and_layout(serving, client):
    configs = blocks(16, 64)
    kernel = kjudge.triton.autotune(configs=configs, key=["N"], client=client)(add)
    assert isinstance(kernel, triton.runtime.Autotuner)
    before = runs(serving)
    assert any(check_add(kernel) is config for config in configs)
    check_add(kjudge.triton.autotune(configs=blocks(16, 64), key=["N"], client=client)(add))
    larger = torch.zeros(3, 8, 16, device=DEVICE)
    kernel[grid](*larger, 64)
    assert runs(serving) == before + 1
    kernel[grid](larger[0].T, larger[1], larger[2], 64)
    check_add(kernel, 65)
    check_add(kernel, dtype=torch.float16)
    assert runs(serving) == before + 4

    explained = serving.json("explain test_triton.add f32:scalar f32:scalar f32:scalar n=64")
    assert {candidate["evidence"] for candidate in explained["candidates"]} == {"measured"}
    assert "BLOCK=16,num_warps=4,num_stages=3" in names(explained["candidates"])


def test_a_wrong_config_loses_and_one_that_cannot_run_is_passed_over(serving, tuned, op_name):
    wrong = triton.Config({"BLOCK": 64, "SIGN": -1})
    configs = [*blocks(4096, 16), wrong, *blocks(32)]
    with pytest.warns(kjudge.KjudgeWarning, match="SIGN=-1.* the output out differs"):
        assert check_add(tuned(add, configs, do_bench=scripted(2, 1))) is configs[3]
    explained = serving.json("explain", op_name, "f32:scalar f32:scalar f32:scalar n=64")
    assert [c["kernel_ns"] for c in explained["candidates"]] == [1_000_000, 2_000_000]
    assert "it raised" in explained["rejected"][0]["reason"]


def test_when_no_config_runs_the_error_is_the_callers(tuned):
    with pytest.raises(triton.TritonError):
        check_add(tuned(add, blocks(4096, 8192)))


@pytest.mark.parametrize("guard", [{}, {"restore_value": ["total"]}, {"reset_to_zero": ["total"]}])
def test_a_kernel_that_accumulates_acts_once_and_is_still_checked(tuned, guard):
    configs = [*blocks(16), triton.Config({"BLOCK": 64, "FACTOR": 2})]
    kernel = tuned(accumulate, configs, do_bench=scripted(2, 1), **guard)
    x, total = torch.ones(64, device=DEVICE), torch.zeros(1, device=DEVICE)
    kernel[grid](x, total, 64)
    assert total.item() == 64


def test_the_callers_own_config_comes_back_with_its_pre_hook(tuned):
    def clear(arguments):
        arguments["total"].zero_()

    configs = blocks(16, 64, pre_hook=clear)
    kernel = tuned(accumulate, configs, do_bench=scripted(2, 1))
    x, total = torch.ones(64, device=DEVICE), torch.full((1,), 5.0, device=DEVICE)
    for _ in range(2):
        kernel[grid](x, total, 64)
        assert total.item() == 64
    assert kernel.best_config is configs[1]


def test_pruning_and_heuristics_work_within_a_job(serving, op_name):
    def prune(configs, positional, **keywords):
        if keywords["N"] == 100:
            return blocks(128, 256)
        return [config for config in configs if config.kwargs["BLOCK"] <= keywords["N"]]

    with kjudge.Client(serving.address, job=op_name) as client:
        kernel = kjudge.triton.autotune(
            blocks(16, 32, 64),
            ["N"],
            {"early_config_prune": prune},
            do_bench=scripted(2, 1, 3, 2, 1, 2, 1),
            client=client,
            name=op_name,
        )(triton.heuristics({"SIGN": lambda arguments: 1})(add))
        assert [check_add(kernel, n).kwargs["BLOCK"] for n in (40, 64, 100)] == [32, 64, 256]


def test_a_ban_reaches_a_running_kernel(client, tuned, op_name):
    kernel = tuned(add, blocks(16, 64), do_bench=scripted(2, 1))
    assert check_add(kernel).kwargs["BLOCK"] == 64
    client.ban(op_name, "BLOCK=64,num_warps=4,num_stages=3")
    assert check_add(kernel).kwargs["BLOCK"] == 16


def test_tritons_own_errors_are_kept(tuned):
    x = torch.zeros(8, device=DEVICE)
    with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
        tuned(add, blocks(16, 64))[grid](x, x, x, 8, BLOCK=8)
    with pytest.raises(TypeError, match="colour"):
        tuned(add, blocks(16), colour="red")


SCRIPT = """
import sys, torch, triton, triton.language as tl, kjudge

def do_bench(launch, quantiles, left=[1, 2] if sys.argv[1] == "even" else [2, 1]):
    return left.pop(0)

@kjudge.triton.autotune([triton.Config({"B": b}) for b in (8, 16)], key=["N"], do_bench=do_bench)
@triton.jit
def fill(x, N, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + at, 1.0, at < N)

x = torch.zeros(32, device=sys.argv[2])
fill[lambda meta: (32 // meta["B"],)](x, 32)
print(fill.best_config.kwargs["B"], x.sum().item())
"""


def test_processes_whose_timings_disagree_launch_the_same_config(daemon, tmp_path):
    daemon.start()
    (tmp_path / "fill.py").write_text(SCRIPT)
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.address}
    commands = [[sys.executable, tmp_path / "fill.py", kind, DEVICE] for kind in ("even", "odd")]
    processes = [subprocess.Popen(c, env=env, stdout=subprocess.PIPE, text=True) for c in commands]
    assert {p.communicate(timeout=300)[0] for p in processes} in ({"8 32.0\n"}, {"16 32.0\n"})
    assert runs(daemon) == 1


def test_without_a_daemon_a_default_that_cannot_run_is_passed_over(daemon):
    with kjudge.Client(daemon.address, timeout=0.2) as away:
        kernel = kjudge.triton.autotune(blocks(4096, 32, 16), ["N"], client=away)(add)
        assert [check_add(kernel).kwargs["BLOCK"] for _ in range(2)] == [32, 32]


def test_a_constexpr_outside_the_key_is_part_of_the_problem(serving, tuned):
    kernel, x = tuned(add, blocks(16, 64)), torch.randn(3, 16, device=DEVICE)
    before = runs(serving)
    for sign in (1, -1, 1):
        kernel[grid](*x, 16, SIGN=sign)
    assert runs(serving) == before + 2


def test_a_new_size_takes_the_predicted_config_after_a_check_alone(tuned, serving):
    sizes = range(32, 161, 16)

    def by_block(launch, quantiles):
        launch()
        return [9 if launch.args[0].startswith("BLOCK=16,") else 1] * len(quantiles)

    # The first config never compiles, so the second is the reference.
    kernel = tuned(add, blocks(4096, 16, 256), do_bench=by_block)
    for size in sizes:
        check_add(kernel, size)
    before = runs(serving)
    assert check_add(kernel, 176).kwargs == {"BLOCK": 256}
    assert runs(serving) == before


def test_the_environment_can_bound_the_wait_for_a_check(serving, op_name, monkeypatch):
    monkeypatch.setenv("KJUDGE_TUNING_TIMEOUT", " 0 ")
    before = runs(serving)
    with kjudge.Client(serving.address) as hurried:
        check_add(
            kjudge.triton.autotune(blocks(16, 64), ["N"], client=hurried, name=op_name)(add), 80
        )
    assert runs(serving) == before
    for text in ("soon", "-1", "nan"):
        monkeypatch.setenv("KJUDGE_TUNING_TIMEOUT", text)
        with pytest.raises(kjudge.InvalidArgument, match=f"KJUDGE_TUNING_TIMEOUT .* got '{text}'"):
            kjudge.Client()


def test_a_caller_that_cannot_check_gets_no_config_that_was_wrong_nearby(tuned, serving, op_name):
    configs = [*blocks(16, 64), triton.Config({"BLOCK": 128, "SIGN": -1})]
    kernel = tuned(add, configs)
    for size in (32, 48):
        check_add(kernel, size)
    serving.cli("ban", op_name, "BLOCK=16,num_warps=4,num_stages=3")
    with kjudge.Client(serving.address, tuning_timeout=0) as hurried:
        untuned = kjudge.triton.autotune(configs, ["N"], client=hurried, name=op_name)(add)
        assert check_add(untuned, 80).kwargs == {"BLOCK": 64}
