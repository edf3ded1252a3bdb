"""Tells which layers compute one of the built-in ops, and how to run each."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from kjudge._adapters.layers import products, rows
from kjudge._adapters.layers.engine import Engine

# Takes the engine, the layer's own forward, the layer and its input. It may return NotImplemented.
Way = Callable[[Engine, Callable[..., Any], Any, Any], Any]

ATTENTION = "attention"
_ACTIVATIONS = {nn.SiLU: "silu", nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
_TRANSFORMERS_ACTIVATIONS = {
    "GELUActivation": "gelu",
    "NewGELUActivation": "gelu_tanh",
    "GELUTanh": "gelu_tanh",
    "PytorchGELUTanh": "gelu_tanh",
    "FastGELUActivation": "gelu_tanh",
    "AccurateGELUActivation": "gelu_tanh",
    "SiLUActivation": "silu",
}


class Left(Exception):
    """Its text is the reason, for the summary."""


def _linear(engine: Engine, _own: Any, layer: Any, x: Any) -> Any:
    return products.linear(engine, x, layer.weight, layer.bias, True)


def _conv1d(engine: Engine, _own: Any, layer: Any, x: Any) -> Any:
    return products.linear(engine, x, layer.weight, layer.bias, False)


def _conv2d(engine: Engine, _own: Any, layer: Any, x: Any) -> Any:
    if layer.padding_mode != "zeros":
        engine.note("Conv2d", "it pads with other than zeros")
        return NotImplemented
    # A program may have put lists there.
    geometry = (layer.stride, layer.padding, layer.dilation)
    if not all(type(pair) is str or (type(pair) is tuple and len(pair) == 2) for pair in geometry):
        return NotImplemented
    return products.convolution(engine, x, layer.weight, layer.bias, (*geometry, layer.groups))


def _layer_norm(engine: Engine, own: Any, layer: Any, x: Any) -> Any:
    return rows.norm(engine, own, layer, "layer_norm", layer.eps, (x, layer.weight, layer.bias))


def _rms_norm(eps_name: str, engine: Engine, own: Any, layer: Any, x: Any) -> Any:
    return rows.norm(engine, own, layer, "rms_norm", getattr(layer, eps_name), (x, layer.weight))


def _activation(op: str, engine: Engine, own: Any, layer: Any, x: Any) -> Any:
    if vars(layer).get("inplace"):
        return NotImplemented
    return rows.activation(engine, own, layer, op, x)


def _gelu(engine: Engine, own: Any, layer: Any, x: Any) -> Any:
    op = {"none": "gelu", "tanh": "gelu_tanh"}.get(layer.approximate)
    return rows.activation(engine, own, layer, op, x) if op else NotImplemented


_WAYS: dict[type[nn.Module], Way] = {
    nn.Linear: _linear,
    nn.Conv2d: _conv2d,
    nn.LayerNorm: _layer_norm,
    nn.RMSNorm: functools.partial(_rms_norm, "eps"),
    nn.GELU: _gelu,
    **{kind: functools.partial(_activation, op) for kind, op in _ACTIVATIONS.items()},
}


def way_of(layer: nn.Module, kind: type[nn.Module]) -> Way | str:
    """For a layer of its own class. It returns a way or ATTENTION, or raises Left."""
    way = _way_by_class(layer, kind)
    if "forward" in vars(layer):
        raise Left("its forward was replaced")
    if parametrize.is_parametrized(layer) or isinstance(layer, nn.modules.lazy.LazyModuleMixin):
        raise Left("it is parametrized or lazy")
    if vars(layer).get("inplace"):
        raise Left("it works in place")
    return way


def _way_by_class(layer: nn.Module, kind: type[nn.Module]) -> Way | str:
    for known, way in _WAYS.items():
        if issubclass(kind, known):
            methods = ("forward", "_conv_forward")
            if any(getattr(kind, name, None) is not getattr(known, name, None) for name in methods):
                raise Left("it has a forward of its own")
            return way
    name = kind.__name__
    if kind.__module__.startswith("transformers."):
        if name == "Conv1D":
            return _conv1d
        if name in _TRANSFORMERS_ACTIVATIONS:
            return functools.partial(_activation, _TRANSFORMERS_ACTIVATIONS[name])
        if name.endswith("Norm") and (eps_name := _eps_of_rms_norm(layer, kind)):
            return functools.partial(_rms_norm, eps_name)
    is_torchs = kind.__module__.startswith("torch.") and kind is not nn.MultiheadAttention
    if not is_torchs and any(word in name.lower() for word in ("attention", "attn")):
        return ATTENTION
    raise Left("there is no kernel for it")


def _eps_of_rms_norm(layer: nn.Module, kind: type[nn.Module]) -> str:
    """transformers has a class for each model, and some compute otherwise, so a copy is tried."""
    names = [name for name in ("variance_epsilon", "eps") if type(vars(layer).get(name)) is float]
    parameters = dict(layer.named_parameters())
    if not names or list(parameters) != ["weight"] or parameters["weight"].dim() != 1:
        return ""
    width, draws = len(parameters["weight"]), torch.Generator().manual_seed(0)
    weight, *inputs = torch.randn(4, width, generator=draws, dtype=torch.float32, device="cpu")
    x = torch.stack([scale * (row + 1) for scale, row in zip((1e-3, 1, 1e3), inputs, strict=True)])
    probe = copy.copy(layer)
    vars(probe)["_parameters"] = {"weight": weight}
    wanted = nn.functional.rms_norm(x, (width,), weight, getattr(layer, names[0]))
    try:
        return names[0] if torch.allclose(kind.forward(probe, x), wanted, 1e-5, 1e-7) else ""
    except (RuntimeError, TypeError, ValueError, IndexError):
        return ""
