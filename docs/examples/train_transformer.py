"""Trains a small transformer on several CPU ranks. docs/training.md walks through it.

KJUDGE_JOB=demo torchrun --standalone --nproc-per-node 4 train_transformer.py
"""

import argparse
import json
import math
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # If DDP imports it, it holds the group, which can abort the exit.
import torch.nn.functional as F
from torch import Tensor, nn

import kjudge

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, LONGEST = 64, 64, 4, 2, 4, 128

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
Matmul = Callable[[Tensor, Tensor], Tensor]


def explicit(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal attention, for queries that are the last positions of the keys."""
    queries, keys = q.shape[-2], k.shape[-2]
    future = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
    scores = (q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(future, -math.inf)
    return scores.softmax(-1) @ v


def fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def blockwise(q: Tensor, k: Tensor, v: Tensor, block: int = 32) -> Tensor:
    """Never computes the scores of keys that a whole block of queries cannot see."""
    parts = [
        explicit(q[..., end - block : end, :], k[..., :end, :], v[..., :end, :])
        for end in range(block, q.shape[-2] + block, block)
    ]
    return torch.cat(parts, dim=-2)


# The first is the default, and the reference that the others are checked against.
attention = kjudge.Op(
    "example.attention", variants={"explicit": explicit, "fused": fused, "blockwise": blockwise}
)


def matmul_on_daemon(a: Tensor, b: Tensor) -> Tensor:
    try:
        product: Tensor = kjudge.default_client().run("matmul", a, b)
    except kjudge.Unreachable:
        if os.environ.get("KJUDGE_ON_UNREACHABLE") == "strict":
            raise
        return a @ b
    return product


class DaemonMatmul(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        return matmul_on_daemon(a, b)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        a, b = context.saved_tensors
        return matmul_on_daemon(gradients[0], b.T), matmul_on_daemon(a.T, gradients[0])


class Block(nn.Module):
    def __init__(self, attend: Attention) -> None:
        super().__init__()
        self.attend = attend
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.project = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def heads(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return q, k, v

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.project(self.attend(*self.heads(x)).transpose(1, 2).flatten(2))
        result: Tensor = x + self.mlp(x)
        return result


class Transformer(nn.Module):
    def __init__(self, attend: Attention, matmul: Matmul) -> None:
        super().__init__()
        self.matmul = matmul
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(LONGEST, WIDTH))
        self.blocks = nn.Sequential(*(Block(attend) for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        self.head = nn.Parameter(torch.randn(VOCABULARY, WIDTH) / math.sqrt(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.blocks(self.tokens(tokens) + self.positions[: tokens.shape[1]])
        return self.matmul(x.flatten(0, 1), self.head.T)


def counting_batch(length: int) -> tuple[Tensor, Tensor]:
    """Sequences that count upwards from anywhere, and the next token at each position."""
    tokens = (torch.randint(VOCABULARY, (BATCH, 1)) + torch.arange(length + 1)) % VOCABULARY
    return tokens[:, :-1], tokens[:, 1:].flatten()


def picks_of_all_ranks(block: Any, length: int) -> list[str]:
    picks = [""] * dist.get_world_size()
    own = attention.pick(*block.heads(torch.zeros(BATCH, length, WIDTH))).name
    dist.all_gather_object(picks, own)
    return picks


def train(steps: int, plain: bool) -> None:
    torch.manual_seed(dist.get_rank())
    attend, matmul = (explicit, torch.matmul) if plain else (attention, DaemonMatmul.apply)
    model = Transformer(attend, matmul)
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1, momentum=0.9)

    for step in range(steps):
        # Longer sequences for the last third, which are a new problem to tune.
        length = LONGEST if 3 * step >= 2 * steps else LONGEST // 2
        tokens, targets = counting_batch(length)
        loss = F.cross_entropy(parallel(tokens), targets)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()

        report = {"step": step, "length": length, "loss": loss.item()}
        picks = {} if plain else {"picks": picks_of_all_ranks(model.blocks[0], length)}
        if dist.get_rank() == 0:
            print(json.dumps(report | picks), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--plain", action="store_true", help="train without kjudge")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    train(options.steps, options.plain)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
