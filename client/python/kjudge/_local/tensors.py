"""A caller's tensors, as the native module's kernels take them."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from kjudge._base import arrays, run_tensors
from kjudge._base.problem import Operand
from kjudge._local import native
from kjudge.errors import InvalidArgument

_GPU_ALIGNMENT = 256


def device_of(tensors: Sequence[Any]) -> str:
    devices = sorted({arrays.device_of(tensor) or "cpu" for tensor in tensors})
    if len(devices) > 1 or devices[0].partition(":")[0] not in ("cpu", "cuda"):
        raise InvalidArgument(
            "a local run needs its tensors on the CPU or on one CUDA device, and got "
            + " and ".join(devices)
        )
    return devices[0]


def usable(tensor: Any) -> Any:
    """The tensor itself, unless it takes a copy."""
    run_tensors.refuse_a_mask(tensor)
    return tensor if run_tensors.is_usable(tensor) else run_tensors.dense_copy(tensor)


def operand_of(tensor: Any) -> Operand:
    """Its offset says only what kernels on its device need to know of its address."""
    view = arrays.operand_of(tensor)
    if not view.device:
        return dataclasses.replace(view, offset=view.reach()[0])
    past_alignment = arrays.address_of(tensor) % _GPU_ALIGNMENT
    return dataclasses.replace(view, offset=past_alignment // view.item_bytes).canonical()


def allocator(like: Any, output: Operand) -> Callable[[], Any]:
    """Of outputs in `like`'s library, and on its device."""
    dtype = run_tensors.dtype_like(like, output)
    if isinstance(like, np.ndarray):
        return functools.partial(np.empty, output.shape, dtype)
    return functools.partial(
        sys.modules["torch"].empty, output.shape, dtype=dtype, device=like.device
    )


def stream_getter(device: str) -> Callable[[], int] | None:
    if device == "cpu":
        return None
    current = sys.modules["torch"]._C._cuda_getCurrentRawStream
    return functools.partial(current, int(device.partition(":")[2]))


def teach(calls: native.WarmCalls, tensors: Iterable[Any]) -> None:
    """Takes only tensors that are `usable` as they are."""
    for tensor in tensors:
        is_torch = arrays.is_torch(tensor)
        calls.learn(type(tensor), sys.modules["torch"]._C._to_dlpack if is_torch else None)
