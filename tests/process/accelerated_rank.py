"""A rank that trains a model and its accelerated twin under DDP: accelerated_rank.py FOLDER."""

import copy
import sys

import torch
import torch.distributed.nn  # If DDP imports it, it holds the group, which can abort the exit.
from torch import distributed, nn

import kjudge


def train(rank):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256))
    fast = kjudge.torch.accelerate(copy.deepcopy(plain))
    for model in map(nn.parallel.DistributedDataParallel, (plain, fast)):
        torch.manual_seed(rank)
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for rows in (150, 170, 300):
            optimiser.zero_grad()
            model(torch.randn(rows + rank, 256)).square().mean().backward()
            optimiser.step()
    weights = {"plain": plain[0].weight, "fast": fast[0].weight}
    torch.save(weights | {"summary": kjudge.torch.summary(fast)}, f"{sys.argv[1]}/{rank}.pt")


distributed.init_process_group("gloo")
train(distributed.get_rank())
distributed.barrier()
distributed.destroy_process_group()
