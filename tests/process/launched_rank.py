"""A rank of a job that knows nothing of this project, on libraries' kernels and the interpreter.

launched_rank.py FOLDER WORKLOAD...

It writes FOLDER/RANK.pt. Its clock is noise that differs by rank, so ranks that tune alone differ.
"""

import os
import random
import sys
from pathlib import Path

import real_workloads
import torch
import torch.distributed as dist
from triton.runtime.autotuner import Autotuner
from triton.runtime.interpreter import InterpretedFunction

RANK = int(os.environ.get("RANK", "0"))
noise = random.Random(RANK)
launches, timed = [], []
interpret = InterpretedFunction.run


def recorded_run(self, *args, **kwargs):
    numbers = {name: value for name, value in kwargs.items() if isinstance(value, int)}
    shapes = [tuple(v.shape) for v in (*args, *kwargs.values()) if isinstance(v, torch.Tensor)]
    launches.append(f"{self.fn.__module__}.{self.fn.__name__} {shapes} {numbers}")
    return interpret(self, *args, **kwargs)


def noisy_clock(launch, quantiles):
    launch()
    timed.append(launches[-1])
    return [1 + noise.random()] * len(quantiles)


def step(names):
    launches.clear()
    torch.manual_seed(0)
    return {name: [t.detach() for t in getattr(real_workloads, name)()] for name in names}


def main():
    folder, *names = sys.argv[1:]
    real_workloads.import_fla()
    InterpretedFunction.run = recorded_run
    Autotuner.do_bench = staticmethod(noisy_clock)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    first = step(names)
    first_launches = len(launches)
    if dist.is_initialized():
        dist.barrier()
    second = step(names)
    report = {"steps": [first, second], "timed": timed, "launches": launches}
    torch.save(report | {"first_launches": first_launches}, Path(folder) / f"{RANK}.pt")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
