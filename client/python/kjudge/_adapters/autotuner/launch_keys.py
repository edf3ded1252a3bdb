"""What tells one launch of a kernel from another, read as quickly as can be."""

import functools
from collections.abc import Hashable
from types import NoneType
from typing import Any

from kjudge._base.arguments import spell_value
from kjudge._judging.kernel_access import kernel_function
from kjudge._judging.launch import tensor_in


def layout_of(tensor: Any) -> Hashable:
    """The axes from the longest stride to the shortest, and whether that one steps by 1."""
    if tensor.is_contiguous():
        return None
    strides = tensor.stride()
    return _layout_class(strides, tuple([size > 1 for size in tensor.shape]))


@functools.lru_cache(maxsize=4096)
def _layout_class(strides: tuple[int, ...], long: tuple[bool, ...]) -> str:
    axes = sorted((a for a, s in enumerate(strides) if long[a] and s), key=lambda a: -strides[a])
    dense = bool(axes) and strides[axes[-1]] == 1
    return ("axes" if dense else "strided") + "".join(map(str, axes))


def argument_key(value: Any) -> Hashable:
    """For one that is no tensor, and is not in the kernel's `key`."""
    if type(value) in (NoneType, float, bool):
        return value is None
    if isinstance(value, tuple):
        return tuple(map(argument_key, value))
    if (tensor := tensor_in(value)) is not None:
        return tensor.dtype, tensor.device, layout_of(tensor), str(getattr(value, "dtype", ""))
    return value if kernel_function(value) else False


def pruning_key(value: Any) -> Hashable:
    """All that a function which prunes could read of an argument."""
    if isinstance(value, tuple):
        return tuple(map(pruning_key, value))
    if (tensor := tensor_in(value)) is not None:
        return (
            tensor.dtype,
            tensor.shape,
            tensor.stride(),
            tensor.data_ptr() & 15,
            tensor.get_device(),
        )
    return value if isinstance(value, int | float | str | None) else spell_value(value)
