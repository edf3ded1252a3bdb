"""A rank with a card of its own, which searches a kernel's 120 configs for each of some sizes.

searching_rank.py FOLDER SIZE...

It adds a line to FOLDER/RANK.timed for each timing, and to FOLDER/RANK.picks for each pick. The
cards differ in speed, and the wrong configs would be the fastest.
"""

import os
import sys
import time
from pathlib import Path

import torch
import triton
import triton.language as tl

import kjudge
from kjudge._base import hardware

RANK = int(os.environ["RANK"])
FOLDER = Path(sys.argv[1])
hardware.machine_id = lambda: f"card-{RANK}"
launched = {}


def note(kind, *words):
    with open(FOLDER / f"{RANK}.{kind}", "a") as file:
        print(*words, file=file)


def grid(meta):
    launched.update(meta)
    return (1,)


def clock(launch, quantiles):
    launch()
    time.sleep(0.02)
    size, a, b = (launched[name] for name in ("size", "A", "B"))
    note("timed", size, a, b)
    return [(30 + abs(a - size % 12) - 2 * b) * (1 + RANK)] * len(quantiles)


CONFIGS = [triton.Config({"A": a, "B": b}) for a in range(12) for b in range(10)]


@kjudge.triton.autotune(CONFIGS, ["size"], do_bench=clock, trials=80)
@triton.jit
def double(x, out, size: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(out + at, (3 if B > 8 else 2) * tl.load(x + at, at < size), at < size)


def main():
    if "WORLD_SIZE" in os.environ:
        torch.distributed.init_process_group("gloo")
        torch.distributed.barrier()
    for size in map(int, sys.argv[2:]):
        x, out = torch.randn(size), torch.randn(size)
        double[grid](x, out, size)
        assert out.equal(2 * x)
        note("picks", size, launched["A"], launched["B"])
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
