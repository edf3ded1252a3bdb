"""--max-error and --deterministic, on the real kernels."""

import os

import numpy as np
import pytest
from harness import reasons_for

RANDOM = np.random.default_rng(1)


def pick(daemon, problem, flags=""):
    return daemon.json(f"pick {flags}", problem)["candidates"][0]["name"]


def reason_against(daemon, problem, kernel, flags=""):
    (reason,) = reasons_for(kernel, daemon.json(f"pick {flags}", problem)["rejected"])
    return reason


def relative_error(actual, exact):
    return np.abs(actual - exact).max() / np.abs(exact).max()


def test_a_tight_error_picks_the_product_that_sums_in_f64(serving):
    problem = "matmul f32:200x2000 f32:2000x200"
    assert "f64" not in serving.json("tune", problem)["candidates"][0]["name"]
    assert "gemm-f64" in pick(serving, problem, "--max-error 1e-7")
    assert "is above 1e-07" in reason_against(serving, problem, "blis/gemm-t1", "--max-error 1e-7")

    a, b = (RANDOM.standard_normal(shape, np.float32) for shape in ((200, 2000), (2000, 200)))
    exact = a.astype(np.float64) @ b
    assert relative_error(serving.compute("matmul", a, b)[0], exact) > 1e-7
    precise, _ = serving.compute("matmul", a, b, flags="--max-error 1e-7")
    assert relative_error(precise, exact) < 1e-7


@pytest.mark.parametrize("op", ["sigmoid", "silu", "gelu_tanh", "softmax"])
def test_a_loose_error_admits_the_coarse_kernel(serving, op):
    problem, coarse = f"{op} f32:64x512", f"simd/{op}-coarse-t1"
    assert pick(serving, problem, "--threads 1") == f"simd/{op}-t1"
    assert "below its operands' precision" in reason_against(serving, problem, coarse)
    assert pick(serving, problem, "--threads 1 --max-error 1e-5") == f"simd/{op}-t1"
    assert pick(serving, problem, "--threads 1 --max-error 1e-3") == coarse

    x = RANDOM.standard_normal((64, 512), np.float32)
    rough, _ = serving.compute(op, x, flags=f"--max-error 1e-3 --kernel {coarse}")
    assert 1e-6 < relative_error(rough, serving.compute(op, x)[0]) < 1e-3


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one CPU adds in one order")
def test_deterministic_passes_over_the_unordered_sum(serving):
    problem, unordered = "sum f64:4000000", "simd/sum-unordered-t2"
    serving.cli("pin", problem, unordered)
    assert pick(serving, problem, "--threads 2") == unordered
    flags = "--threads 2 --deterministic"
    assert "unordered" not in pick(serving, problem, flags)
    assert "not bit-stable" in reason_against(serving, problem, unordered, flags)

    x = RANDOM.standard_normal(4_000_000)
    assert len({serving.compute("sum", x, flags=flags)[0].tobytes() for _ in range(5)}) == 1
