"""Calls of fla-core's and liger-kernel's own code, each of which returns its results."""

import importlib
import sys

import torch
import triton
import triton.language as tl
from torch.nn import functional


def import_fla():
    """For the interpreter. Returns its modules."""
    importlib.import_module("fla.ops")
    importlib.import_module("fla.modules")
    modules = [module for name, module in sys.modules.items() if name.startswith("fla.")]
    for module in modules:
        if module.__name__.endswith(("common.chunk_h", "common.chunk_delta_h")):
            module.range = tensor_range
    return modules


def tensor_range(*bounds):
    """The interpreter counts in plain integers, which have no `to`."""
    in_kernel = any(isinstance(bound, tl.tensor) for bound in bounds)
    return (tl.full((), n, tl.int32) if in_kernel else n for n in range(*bounds))


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def with_gradients(function, *inputs, **options):
    output = function(*inputs, **options)
    outputs = [t for t in (output if isinstance(output, tuple) else [output]) if t is not None]
    needy = [t for t in inputs if isinstance(t, torch.Tensor) and t.requires_grad]
    seeds = [torch.randn_like(t) for t in outputs]
    return [*outputs, *torch.autograd.grad(outputs, needy, seeds)]


def activations():
    from fla.modules import activations

    return [
        *with_gradients(activations.swiglu, normal(3, 700), normal(3, 700)),
        *with_gradients(activations.sigmoid, normal(3, 700, dtype=torch.float16)),
        *with_gradients(activations.logsigmoid, normal(3, 700)),
    ]


def l2norm():
    from fla.modules.norm.l2norm import l2norm

    return [*with_gradients(l2norm, normal(40, 48)), *with_gradients(l2norm, normal(3, 600))]


def layer_norm():
    from fla.modules.norm.layernorm import layer_norm, rms_norm

    return [
        *with_gradients(layer_norm, normal(40, 48), normal(48), normal(48)),
        *with_gradients(rms_norm, normal(5, 600), normal(600), None),
    ]


def gated_norm():
    from fla.modules.norm.fused_norm_gate import rms_norm_gated

    return with_gradients(rms_norm_gated, normal(40, 48), normal(40, 48), normal(48), None)


def cumsum():
    from fla.ops.utils import chunk_global_cumsum, chunk_local_cumsum

    x = torch.randn(1, 80, 2, 24)
    return [chunk_local_cumsum(x, 16), chunk_local_cumsum(x[..., 0], 16), chunk_global_cumsum(x)]


def softmax():
    from fla.ops.utils import logsumexp_fwd, softmax_bwd, softmax_fwd

    x = torch.randn(6, 100)
    return [p := softmax_fwd(x), softmax_bwd(p, torch.randn(6, 100)), logsumexp_fwd(x)]


def decays(*shape):
    return functional.logsigmoid(torch.randn(shape) + 2).requires_grad_()


def hgrn():
    from fla.ops.hgrn import fused_recurrent_hgrn

    return with_gradients(fused_recurrent_hgrn, normal(1, 12, 40), decays(1, 12, 40))


def simple_gla():
    from fla.ops.simple_gla import chunk_simple_gla

    q, k, v = (normal(1, 80, 1, 48, dtype=torch.float16) for _ in range(3))
    return with_gradients(chunk_simple_gla, q, k, v, decays(1, 80, 1), output_final_state=True)


def gla():
    from fla.ops.gla import chunk_gla

    q, k, v = (normal(1, 70, 1, 48) for _ in range(3))
    return with_gradients(chunk_gla, q, k, v, decays(1, 70, 1, 48))


def delta_rule():
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    q, k, v = (normal(1, 80, 1, 48, dtype=torch.float16) for _ in range(3))
    beta = torch.rand(1, 80, 1).half().requires_grad_()
    return with_gradients(
        chunk_gated_delta_rule, q, k, v, decays(1, 80, 1), beta, use_qk_l2norm_in_kernel=True
    )


def packed_sequences():
    from fla.ops.simple_gla import chunk_simple_gla

    q, k, v = (normal(1, 90, 1, 32) for _ in range(3))
    state = torch.zeros(2, 1, 32, 32, requires_grad=True)
    options = {"cu_seqlens": torch.tensor([0, 20, 90]), "initial_state": state}
    return with_gradients(chunk_simple_gla, q, k, v, decays(1, 90, 1), **options)


def dyt(width=2500):
    from liger_kernel.ops import dyt

    dyt.tanh = tanh  # The interpreter has no libdevice.
    dyt.infer_device, dyt.get_npu_core_count = lambda: "npu", lambda: 2
    inputs = normal(3, width), normal(1), normal(width), normal(width)
    return with_gradients(dyt.LigerDyTFunction.apply, *inputs)


def small_dyt():
    return dyt(100)


def mlp():
    from liger_kernel.ops import mlp

    gate, up = (0.1 * torch.randn(2, 160, 96)).half()
    x = torch.randn(1, 80, 96).half()
    kept, _ = mlp.gemm_swiglu(x, gate, up, 1.0)
    return [
        kept,
        mlp.gemm_swiglu(x, gate, up, 1.0, False)[0],
        mlp.swiglu_backward_dI(gate, up, kept),
    ]


def mixture_of_experts():
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    gates, experts = torch.randn(24, 3).softmax(-1).topk(2)
    inputs = (
        normal(24, 32),
        normal(3, 64, 32),
        normal(3, 32, 32),
        experts.int(),
        gates.requires_grad_(),
    )
    return with_gradients(LigerFusedMoEFunction.apply, *inputs)


@triton.jit
def tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1
