"""What the tests of the Triton autotuner share."""

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def double(x, out, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < N), at < N)


def grid(arguments):
    return (triton.cdiv(arguments["N"], arguments["BLOCK"]),)


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def normal(*shape):
    return torch.randn(shape, device=DEVICE)


def larger_is_faster(launch, quantiles):
    """A do_bench, which knows a config by the name in its launch."""
    launch()
    return [1e4 / int(launch.args[0].split(",")[0].removeprefix("BLOCK="))] * len(quantiles)
