"""Trains a layer of linear attention on fla-core's kernels. It does not name kjudge.

With the words `SHARE SHARES`, it only compiles that share of the kernels' configs.
"""

import os
from collections.abc import Iterator
from typing import Any

import fla.ops.common.chunk_h
import torch
import triton.language as tl
from fla.modules.activations import swiglu
from fla.modules.norm.fused_norm_gate import rms_norm_gated
from fla.modules.norm.l2norm import l2norm
from fla.ops.simple_gla import chunk_simple_gla

from gpu_check.jobs import tuners
from gpu_check.jobs.measure import FLAGS, ON_GPU, measure, normal

torch.manual_seed(0)
shape = (2, 2048, 8, 64) if ON_GPU else (1, 80, 1, 32)
inputs = [normal(*shape).requires_grad_() for _ in range(5)] + [normal(shape[-1]).requires_grad_()]
seed = normal(*shape)


def step() -> list[torch.Tensor]:
    q, k, v, gate, up, weight = inputs
    # With no decays, since fla refuses their gradient on Hopper before Triton 3.7.1.
    mixed, _ = chunk_simple_gla(l2norm(q), l2norm(k), v)
    output = swiglu(rms_norm_gated(mixed, gate, weight, None), up)
    return [output, *torch.autograd.grad(output, inputs, seed)]


def tensor_range(*bounds: Any) -> Iterator[Any]:
    """The interpreter counts in plain integers, which have no `to`."""
    in_kernel = any(isinstance(bound, tl.tensor) for bound in bounds)
    return (tl.full((), n, tl.int32) if in_kernel else n for n in range(*bounds))


if not ON_GPU:
    fla.ops.common.chunk_h.range = tensor_range
tuners.fit_the_time()
if FLAGS.words:
    tuners.compile_a_share(*map(int, FLAGS.words))
    step()
else:
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")  # NCCL takes only one rank on a card.
    measure(step, launches=lambda: tuners.launches_in(step))
    if "RANK" in os.environ:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
