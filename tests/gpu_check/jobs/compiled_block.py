"""A feed-forward block under torch.compile's max-autotune. It does not name kjudge."""

import torch
from torch import nn

from gpu_check.jobs.measure import DEVICE, DTYPE, ON_GPU, measure, normal

torch.manual_seed(0)
tokens, width = (4096, 1024) if ON_GPU else (16, 32)
layers = (nn.Linear(width, 4 * width, False), nn.GELU(), nn.Linear(4 * width, width, False))
block = nn.Sequential(nn.RMSNorm(width), *layers).to(DEVICE, DTYPE)
x, seed = normal(tokens, width).requires_grad_(ON_GPU), normal(tokens, width)
compiled = torch.compile(lambda x: x + block(x), mode="max-autotune")


def train() -> list[torch.Tensor]:
    torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    output = compiled(x)
    return [output, *torch.autograd.grad(output, [x, *block.parameters()], seed)]


def infer() -> list[torch.Tensor]:
    """On a CPU, Inductor has a choice of products only for frozen weights."""
    with torch.no_grad():
        return [compiled(x)]


measure(train if ON_GPU else infer)
