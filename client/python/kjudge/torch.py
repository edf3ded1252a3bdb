"""Runs a PyTorch model's layers on kjudge's kernels, wherever those are the faster."""

from typing import TypeVar

import torch

from kjudge._adapters.layers import summary as _summary
from kjudge._adapters.layers.engine import Engine
from kjudge._adapters.layers.takeover import take_over
from kjudge._base import versions
from kjudge._client.client import Client, default_client
from kjudge.errors import InvalidArgument

__all__ = ["accelerate", "summary"]

_Model = TypeVar("_Model", bound=torch.nn.Module)


def accelerate(model: _Model, *, client: Client | None = None, quiet: bool = False) -> _Model:
    """Dispatches the model's supported layers in this process, and returns the same model.

    Its parameters, state_dict and hooks stay as they are. PyTorch's own op competes for every
    problem, and whatever is not supported runs as before.

    Args:
        model: Any module. Layers that are added to it later need another call.
        client: Otherwise `kjudge.default_client()`.
        quiet: Says nothing on standard error of what is left to PyTorch. `summary` still does.
    """
    if not isinstance(model, torch.nn.Module):
        raise InvalidArgument(f"accelerate takes a torch.nn.Module, got {type(model).__name__}")
    if client is not None and not isinstance(client, Client):
        raise InvalidArgument(f"client must be a kjudge.Client, got {client!r}")
    versions.require("torch")
    engine = Engine(client or default_client(), quiet)
    for layer in model.modules():
        take_over(layer, engine)
    engine.say(_summary.of_layers(model))
    return model


def summary(model: torch.nn.Module) -> str:
    """Which layers are taken over, what runs them so far, and what is left to PyTorch and why."""
    return "\n".join([_summary.of_layers(model), *_summary.of_calls(model)])
