"""Norms and activations."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kjudge._adapters.layers import recipes
from kjudge._adapters.layers.engine import Engine
from kjudge._adapters.layers.products import is_trainable, wants_gradient
from kjudge._adapters.layers.site import Kind, Site

_LEAST_TRAINED = 1 << 17  # Elements.
_GRADIENTS: dict[str, Callable[..., Any]] = {
    "gelu": torch.ops.aten.gelu_backward,
    "gelu_tanh": functools.partial(torch.ops.aten.gelu_backward, approximate="tanh"),
    "silu": torch.ops.aten.silu_backward,
}


def _kind(layer: str, op: str, eps: float | None) -> Kind:
    return Kind(layer, functools.partial(recipes.by_rows, op, eps))


def norm(
    engine: Engine,
    own: Callable[..., Any],
    layer: Any,
    op: str,
    eps: Any,
    operands: tuple[Any, ...],
) -> Any:
    """`own` is the layer's forward."""
    if wants_gradient(*operands):
        engine.note(type(layer).__name__, "it needs a gradient")
        return NotImplemented
    return engine.site(_kind, type(layer).__name__, op, eps).run(operands, own, layer, operands[0])


def activation(engine: Engine, own: Callable[..., Any], layer: Any, op: str, x: Any) -> Any:
    name = type(layer).__name__
    site = engine.site(_kind, name, op, None)
    if not wants_gradient(x):
        return site.run((x,), own, layer, x)
    # One of PyTorch's own is a single pass already, which leaves too little to gain.
    is_worth_it = op in _GRADIENTS and not own.__module__.startswith("torch.")
    if is_worth_it and is_trainable(engine, name, x) and x.numel() >= _LEAST_TRAINED:
        return _Activation.apply(x, site, functools.partial(own, layer), op)
    return NotImplemented


class _Activation(torch.autograd.Function):
    """Its gradient is one of PyTorch's ops, where the layer's own formula would take a dozen."""

    @staticmethod
    def forward(ctx: Any, x: Any, site: Site, own: Callable[[Any], Any], op: str) -> Any:
        ctx.save_for_backward(x)
        ctx.op = op
        return site.run((x,), own, x)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        (x,) = ctx.saved_tensors
        if ctx.op == "silu" and torch.is_grad_enabled():  # That op has no derivative of its own.
            gate = x.sigmoid()
            return gradient * gate * (1 + x * (1 - gate)), None, None, None
        return _GRADIENTS[ctx.op](gradient, x), None, None, None
