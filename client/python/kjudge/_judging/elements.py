"""A tensor's elements, in either library, taken a block at a time so as to need little memory."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from kjudge._base import arrays

# A unit is how exact one step of arithmetic can be expected to be. For the half types that is a
# rounding. Wider types get room for long sums and fast functions, and narrower ones are only ever
# rounded to. kernels/judge/yardstick.cc has the same figures.
_UNITS = {
    "float64": 2.0**-34,
    "float32": 2.0**-17,
    "tfloat32": 2.0**-11,
    "float16": 2.0**-11,
    "bfloat16": 2.0**-8,
    "float8_e4m3": 2.0**-5,
    "float8_e5m2": 2.0**-4,
}
_SMALLEST_NORMALS = {"float64": 2.0**-1022, "float16": 2.0**-14, "float8_e4m3": 2.0**-6}
_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
_BLOCK = 1 << 18

Block = tuple[Any, ...]  # An index.


def _family(dtype: str) -> str:
    if dtype.startswith("float8"):
        return dtype[:11]
    return "float64" if dtype in ("float128", "complex256") else _PARTS.get(dtype, dtype)


def unit_of(dtype: str) -> float:
    """0 for a dtype that is compared by its bytes: integers, and packed or exponent-only floats."""
    return _UNITS.get(_family(dtype), 0)


def smallest_normal_of(dtype: str) -> float:
    family = _family(dtype).replace("float8_e5m2", "float16")
    return _SMALLEST_NORMALS.get(family, 2.0**-126)


def is_float(tensor: Any) -> bool:
    return unit_of(arrays.library_dtype(tensor)) > 0


def library_of(tensor: Any) -> Any:
    return np if isinstance(tensor, np.ndarray) else sys.modules["torch"]


def count_of(tensor: Any) -> int:
    return math.prod(tensor.shape)


def bytes_of(tensor: Any) -> int:
    return count_of(tensor) * arrays.item_bytes(tensor)


def real(tensor: Any) -> Any:
    """Strided and real, with no gradient: a view of it, if it is plain."""
    if isinstance(tensor, np.ndarray):
        array = np.asarray(tensor)
        return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array
    dense = tensor.detach()
    if not arrays.is_plain(dense):
        dense = dense.to_local() if hasattr(dense, "to_local") else dense
        dense = dense.to_padded_tensor(0) if dense.is_nested else dense.to_dense()
        dense = dense.dequantize() if dense.is_quantized else dense.resolve_conj().resolve_neg()
    return sys.modules["torch"].view_as_real(dense) if dense.is_complex() else dense


def distinct(tensor: Any) -> Any:
    """A view of it without the repeats that broadcasting makes, so that it can be written."""
    strides = tensor.strides if isinstance(tensor, np.ndarray) else tensor.stride()
    return tensor[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]


def bits(tensor: Any) -> Any:
    """A view of a real tensor as integers of the same width."""
    size = arrays.item_bytes(tensor)
    if isinstance(tensor, np.ndarray):
        plain = size in (1, 2, 4, 8) and not tensor.dtype.hasobject
        return tensor.view(f"i{size}") if plain else tensor
    return tensor.view(getattr(sys.modules["torch"], f"int{8 * size}"))


def wide(block: Any) -> Any:
    """In a dtype that has arithmetic: float64 if it is that, else float32."""
    name = "float64" if arrays.item_bytes(block) >= 8 else "float32"
    if isinstance(block, np.ndarray):
        return block.astype(name, copy=False)
    return block.to(getattr(sys.modules["torch"], name))


def copy_of(tensor: Any) -> Any:
    if isinstance(tensor, np.ndarray):
        return tensor.copy()
    if "_x2" in arrays.library_dtype(tensor):  # An older torch cannot copy packed floats.
        return bits(tensor.detach()).clone().view(tensor.dtype)
    return tensor.detach().clone()


def assign(target: Any, source: Any) -> None:
    """Bit for bit, unseen by autograd. `source` has the shape of `target`."""
    ours, theirs = distinct(real(target)), real(source)
    theirs = theirs[(*(slice(0, extent) for extent in ours.shape), ...)]
    if isinstance(ours, np.ndarray):
        ours[...] = theirs
        return
    with sys.modules["torch"].inference_mode(ours.is_inference()):
        bits(ours.data).copy_(bits(theirs))


def blocks(shape: tuple[int, ...]) -> Iterator[Block]:
    """Indices that cover the shape in order. Each gives whole rows, or part of one long row."""
    if math.prod(shape) <= _BLOCK:
        yield from [(...,)] if math.prod(shape) else []
    elif (inner := math.prod(shape[1:])) <= _BLOCK:
        step = _BLOCK // inner
        yield from ((slice(at, at + step),) for at in range(0, shape[0], step))
    else:
        yield from ((at, *rest) for at in range(shape[0]) for rest in blocks(shape[1:]))


def are_identical(first: Any, second: Any) -> bool:
    ours, theirs = real(first), real(second)
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    ours, theirs = bits(ours), bits(theirs)
    if isinstance(ours, np.ndarray):
        return all(np.array_equal(ours[at], theirs[at]) for at in blocks(ours.shape))
    return all(ours[at].equal(theirs[at].to(ours.device)) for at in blocks(ours.shape))


def _poison_of(tensor: Any) -> int:
    """NaN in every float dtype, and an unlikely integer."""
    if is_float(tensor):
        return -1
    return int.from_bytes(b"\xa5" * arrays.item_bytes(tensor), "little", signed=True)


def poison(tensor: Any) -> None:
    """Marks every element as unwritten."""
    parts = distinct(real(tensor))
    bits(parts)[...] = _poison_of(parts)


def unwritten(block: Any) -> Any:
    """Which elements of a real block still hold their poison."""
    return bits(block) == _poison_of(block)


def count_unwritten(tensor: Any) -> int:
    parts = real(tensor)
    return sum(int(unwritten(parts[at]).sum()) for at in blocks(parts.shape))
