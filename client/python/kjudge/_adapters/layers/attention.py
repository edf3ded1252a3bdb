"""Attention is a function and not a layer, so it is replaced while an attention layer runs."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from kjudge._adapters.layers import autocast, recipes
from kjudge._adapters.layers.engine import Engine
from kjudge._adapters.layers.site import Kind

_PYTORCHS: Callable[..., Any] = torch._C._nn.scaled_dot_product_attention
_has_torch_function = torch._C._has_torch_function_variadic


class _Scope(threading.local):
    engine: Engine | None = None


_scope = _Scope()
_running: list[None] = []  # An item for each attention layer, on any thread.


def within(engine: Engine, own: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if torch.is_grad_enabled():
        engine.note("attention", "gradients are enabled")
        return NotImplemented
    outer, _scope.engine = _scope.engine, engine
    _running.append(None)
    _swap(_PYTORCHS, _attend)
    try:
        return own(*args, **kwargs)
    finally:
        _scope.engine = outer
        _running.pop()
        if not _running:
            _swap(_attend, _PYTORCHS)


def _swap(old: Callable[..., Any], new: Callable[..., Any]) -> None:
    """One that the program has put there stays."""
    if functional.scaled_dot_product_attention is old:
        functional.scaled_dot_product_attention = new


def _kind(*settings: Any) -> Kind:
    return Kind("attention", functools.partial(recipes.attention, settings), _as_the_queries_lie)


def _as_the_queries_lie(output: torch.Tensor, operands: tuple[Any, ...]) -> torch.Tensor:
    """As PyTorch's result does, which callers may rely on to view it."""
    q = operands[0]
    return (
        output
        if q.is_contiguous() or q.shape != output.shape
        else torch.empty_like(q).copy_(output)
    )


def _attend(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    **later: Any,
) -> Any:
    operands = (query, key, value, attn_mask)
    pytorchs = functools.partial(
        _PYTORCHS,
        dropout_p=dropout_p,
        is_causal=is_causal,
        scale=scale,
        enable_gqa=enable_gqa,
        **later,
    )
    if torch.compiler.is_compiling():
        return pytorchs(*operands)
    engine = _scope.engine
    if _has_torch_function(*operands) or engine is None or engine.stands_aside():
        _swap(_attend, _PYTORCHS)  # A subclass or a mode may know the function by its identity.
        return pytorchs(*operands)
    if dropout_p or later or torch.is_grad_enabled():
        engine.note("attention", "it has dropout or gradients")
        return pytorchs(*operands)
    if autocast.is_on():
        operands = tuple(map(autocast.cast, operands))
    return engine.site(_kind, is_causal, scale, enable_gqa).run(operands, pytorchs, *operands)
