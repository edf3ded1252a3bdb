"""Trains through attention, with PyTorch's choice of backend, or with the word `op`, kjudge's.

It ends by compiling the same call for several lengths, and counts the graphs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import kjudge
from gpu_check.jobs.measure import FLAGS, ON_GPU, difference, measure, normal

Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}


def automatic(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def only_with(backend: SDPBackend) -> Attention:
    def variant(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return automatic(q, k, v)

    return variant


attend: Attention = automatic
if FLAGS.words:
    variants = {name: only_with(backend) for name, backend in BACKENDS.items()}
    attend = kjudge.Op("check.attention", {"automatic": automatic, **variants})

torch.manual_seed(0)
batch, heads, length, width = (4, 16, 2048, 64) if ON_GPU else (1, 2, 64, 16)
whole = [normal(batch, heads, length, width) for _ in range(4)]


def train(function: Attention, tokens: int) -> list[torch.Tensor]:
    *inputs, seed = (tensor[:, :, :tokens].contiguous().detach() for tensor in whole)
    output = function(*(tensor.requires_grad_() for tensor in inputs))
    return [output, *torch.autograd.grad(output, inputs, seed)]


def compile_it() -> dict[str, float]:
    graphs = []

    def backend(graph: Any, inputs: Any) -> Any:
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(lambda q, k, v: attend(q * 0.5, k, v), backend=backend, fullgraph=True)
    results, expected = [], []
    for tokens in (length // 8, length // 4, length // 4 + 8):
        results += train(compiled, tokens)
        expected += train(lambda q, k, v: automatic(q * 0.5, k, v), tokens)
    return {"graphs": len(graphs), "difference": difference(results, expected)}


measure(lambda: train(attend, length), compiled=compile_it)
