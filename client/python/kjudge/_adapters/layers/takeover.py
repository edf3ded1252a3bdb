"""Gives a layer a subclass of its own class, whose forward asks kjudge first."""

import copy
import copyreg
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from kjudge._adapters.layers import attention
from kjudge._adapters.layers.engine import Engine
from kjudge._adapters.layers.recognition import ATTENTION, Left, way_of

STATE = "_kjudge"  # The attribute of a layer that has its engine, and its way.
_is_compiling = torch.compiler.is_compiling


def own_class(layer: nn.Module) -> type[nn.Module]:
    return vars(type(layer)).get("_kjudge_own_class", type(layer))  # type: ignore[no-any-return]


def take_over(layer: nn.Module, engine: Engine) -> None:
    if engine.why_idle:
        return
    kind = own_class(layer)
    try:
        way = way_of(layer, kind)
    except Left:
        return
    vars(layer)[STATE] = (engine, way)
    layer.__class__ = _subclass(kind, way == ATTENTION)  # type: ignore[arg-type]


def _forward_of_layer(own: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Compiled code is left to the compiler, which fuses what lies around the layer.
        if not _is_compiling() and len(args) == 1 and not kwargs:
            engine, way = self._kjudge
            if not engine.stands_aside():
                result = way(engine, own, self, args[0])
                if result is not NotImplemented:
                    return result
        return own(self, *args, **kwargs)

    return forward


def _forward_of_attention(own: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_compiling():
            result = attention.within(self._kjudge[0], own, self, *args, **kwargs)
            if result is not NotImplemented:
                return result
        return own(self, *args, **kwargs)

    return forward


def _without_kjudge(layer: Any) -> Any:
    """It shares the layer's parameters and children."""
    plain = object.__new__(own_class(layer))
    vars(plain).update(vars(layer))
    del vars(plain)[STATE]
    return plain


def _pickle(layer: Any, _protocol: int) -> tuple[Any, ...]:
    """As the plain layer, so that a saved model loads without kjudge."""
    rebuild = copyreg._reconstructor  # type: ignore[attr-defined]
    return rebuild, (own_class(layer), object, None), _without_kjudge(layer).__getstate__()


def _deep_copy(layer: Any, memo: dict[int, Any]) -> Any:
    twin = memo[id(layer)] = object.__new__(type(layer))
    twin.__setstate__(copy.deepcopy(layer.__getstate__(), memo))
    return twin


@functools.cache
def _subclass(kind: type[nn.Module], is_attention: bool) -> type[nn.Module]:
    """With the same names, by which other libraries know a layer."""
    forward = (_forward_of_attention if is_attention else _forward_of_layer)(kind.forward)
    members = {
        "forward": functools.wraps(kind.forward)(forward),
        "_kjudge_own_class": kind,
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__reduce_ex__": _pickle,
        "__deepcopy__": getattr(kind, "__deepcopy__", _deep_copy),
        "__prepare_scriptable__": _without_kjudge,
    }
    return type(kind)(kind.__name__, (kind,), members)  # type: ignore[misc,no-any-return]
