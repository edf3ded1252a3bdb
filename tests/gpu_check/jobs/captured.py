"""Captures a CUDA graph of Triton kernels and a norm, which with the word `op` is a kjudge.Op.

The norm's second call is first met during the capture. A CPU runs the same steps uncaptured.
"""

from collections.abc import Callable

import torch

import kjudge
from gpu_check.jobs import tuners
from gpu_check.jobs.cache_kernels import get, put
from gpu_check.jobs.measure import DEVICE, FLAGS, ON_GPU, measure, normal


def by_hand(x: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def fused(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=1e-6)


norm: Callable[[torch.Tensor], torch.Tensor] = by_hand
if FLAGS.words:
    norm = kjudge.Op("check.norm", {"by_hand": by_hand, "fused": fused})

torch.manual_seed(0)
count, width = (4096, 1024) if ON_GPU else (8, 512)
cache, real_rows = normal(4 * count, width), normal(count, width)
rows, slots = normal(count, width), torch.randperm(len(cache), device=DEVICE)[:count]
graph = torch.cuda.CUDAGraph() if ON_GPU else None
outputs: list[torch.Tensor] = []


def warmed() -> torch.Tensor:
    put(cache, slots, norm(rows))
    return get(cache, slots)


def whole() -> list[torch.Tensor]:
    return [read := warmed(), norm(read[1:] + 1)]


def step() -> list[torch.Tensor]:
    if not outputs:
        warmed()
        if graph is not None:
            with torch.cuda.graph(graph):
                outputs[:] = whole()
        rows.copy_(real_rows)  # So that only a replay can give the right results.
    if graph is None:
        outputs[:] = whole()
    else:
        graph.replay()
    return outputs


tuners.fit_the_time()
measure(step)
