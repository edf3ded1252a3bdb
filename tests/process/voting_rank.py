"""A rank whose kernel has a wrong default, and a vote that outlasts the usual wait for tuning.

voting_rank.py OP
"""

import sys

import torch
import triton
import triton.language as tl

import kjudge
from kjudge._picks import limits

limits.USUAL_TIMEOUT = 0.01
CONFIGS = [triton.Config({"FACTOR": 3 if a < 40 else 2, "A": a}) for a in range(100)]


def clock(launch, quantiles):
    return [1.0] * len(quantiles)


@kjudge.triton.autotune(CONFIGS, [], do_bench=clock, name=sys.argv[1])
@triton.jit
def double(x, out, FACTOR: tl.constexpr, A: tl.constexpr):
    tl.store(out + tl.arange(0, 8), FACTOR * tl.load(x + tl.arange(0, 8)))


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    torch.distributed.barrier()
    x, out = torch.randn(8), torch.randn(8)
    double[(1,)](x, out)
    assert out.equal(2 * x)
    picks = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(picks, double.best_config.kwargs["A"])
    assert len(set(picks)) == 1
    torch.distributed.destroy_process_group()
