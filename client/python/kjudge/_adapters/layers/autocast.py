"""Casts a layer's operands as autocast would have."""

import functools
import threading
from typing import Any

import torch

is_on = functools.partial(torch.is_autocast_enabled, "cpu")


class _Weights(threading.local):
    """As in autocast's own cache, a weight is cast once in a region, and let go at its end."""

    def __init__(self) -> None:
        self.casts: dict[int, tuple[torch.Tensor, int, torch.Tensor]] = {}


_weights = _Weights()


@functools.cache
def _follow_torchs_cache() -> None:
    clear = torch.clear_autocast_cache

    @functools.wraps(clear)
    def clear_both() -> None:
        clear()
        if not torch.compiler.is_compiling():
            _weights.casts.clear()

    torch.clear_autocast_cache = clear_both


def cast(tensor: Any) -> Any:
    """Whatever else it is given, it leaves to autocast itself."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if not (is_plain and tensor.is_cpu and tensor.is_floating_point() and tensor.itemsize < 8):
        return tensor
    dtype = torch.get_autocast_dtype("cpu")
    is_weight = type(tensor) is torch.nn.Parameter and not tensor.is_inference()
    if not is_weight or torch.is_grad_enabled() or not torch.is_autocast_cache_enabled():
        return tensor.to(dtype)
    _follow_torchs_cache()
    kept = _weights.casts.get(id(tensor))
    if kept is None or kept[1] != tensor._version or kept[2].dtype != dtype:
        kept = _weights.casts[id(tensor)] = (tensor, tensor._version, tensor.to(dtype))
    return kept[2]
