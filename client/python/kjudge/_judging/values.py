"""Input values: which ones could show no fault, and what to use in their place."""

import enum
import math
import sys
import zlib
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements

_SMALLEST_MASK = 6e4  # Nudged, it could overflow.
_NUDGE_UNITS = 1.5  # In a half type, that moves each value to a neighbour.


class Range(enum.Enum):
    """Of fresh values. An op that refuses one is tried on the next."""

    ANY = enum.auto()
    POSITIVE = enum.auto()  # Within 0 and 1, as probabilities and variances are.
    NEGATIVE = enum.auto()  # As the logarithms of those are.


def is_constant(tensor: Any) -> bool:
    parts = elements.bits(elements.distinct(elements.real(tensor)))
    first = parts[(0,) * len(parts.shape)]
    return all(bool((parts[at] == first).all()) for at in elements.blocks(parts.shape))


def is_blank(tensor: Any) -> bool:
    """Whether it is as in a warm-up or after an overflow, so that wrong variants could agree."""
    if tensor is None or not arrays.is_plain(tensor) or not (count := elements.count_of(tensor)):
        return False
    if not elements.is_float(tensor):
        numeric = not isinstance(tensor, np.ndarray) or tensor.dtype.kind in "biu"
        if numeric and count == 1:  # A position or a length of 0. A flag may well be off.
            return arrays.library_dtype(tensor) != "bool" and not bool(elements.bits(tensor).any())
        return numeric and is_constant(tensor)
    parts = elements.distinct(elements.real(tensor))
    low, high = math.inf, -math.inf
    for at in elements.blocks(parts.shape):
        block = elements.wide(parts[at])
        if not (top := float(block.max())) < math.inf:  # Minus infinity is a mask's.
            return True
        low, high = min(low, float(block.min())), max(high, top)
    if count == 1:
        return high in (0, -math.inf)
    return low == high or (low > -math.inf and _has_one_row(parts))


def _has_one_row(parts: Any) -> bool:
    """As the embeddings of a warm-up's tokens have. A mask's rows have only two values."""
    width = parts.shape[-1] if len(parts.shape) else 1
    if elements.count_of(parts) == width or width > 1 << 16:
        return False
    first = elements.bits(parts[(0,) * (len(parts.shape) - 1)])
    rows = elements.bits(parts)
    alike = all(bool((rows[at] == first).all()) for at in elements.blocks(parts.shape))
    return alike and len(elements.library_of(first).unique(first)) > 2


def has_finite(tensor: Any) -> bool:
    parts, xp = elements.real(tensor), elements.library_of(tensor)
    blocks = elements.blocks(parts.shape)
    return any(bool(xp.isfinite(elements.wide(parts[at])).any()) for at in blocks)


def count_finite(tensor: Any) -> int:
    parts, xp = elements.real(tensor), elements.library_of(tensor)
    blocks = elements.blocks(parts.shape)
    return sum(int(xp.isfinite(elements.wide(parts[at])).sum()) for at in blocks)


def has_overflowed(tensor: Any) -> bool:
    """Whether anything written is NaN or plus infinity."""
    parts = elements.real(tensor)
    return any(
        bool((~(elements.wide(parts[at]) < math.inf) & ~elements.unwritten(parts[at])).any())
        for at in elements.blocks(parts.shape)
    )


def is_partly_unchanged(before: Any, after: Any) -> bool:
    """If so, a variant that skipped a write there would pass: the buffer may hold the answer."""
    old, new = elements.real(before), elements.real(after)
    if old.shape != new.shape or arrays.device_of(old) != arrays.device_of(new):
        return False
    near = 8 * elements.unit_of(arrays.library_dtype(old))
    with np.errstate(all="ignore"):
        pairs = (
            (elements.wide(old[at]), elements.wide(new[at])) for at in elements.blocks(old.shape)
        )
        return any(bool((abs(a - b) <= near * abs(a)).any()) for a, b in pairs)


def range_of(tensor: Any) -> Range:
    """The one that its values keep to."""
    parts = elements.real(tensor)
    if is_blank(tensor):
        return Range.ANY
    blocks = [*elements.blocks(parts.shape)]
    if all(float(elements.wide(parts[at]).min()) >= 0 for at in blocks):
        return Range.POSITIVE
    negative = all(float(elements.wide(parts[at]).max()) <= 0 for at in blocks)
    return Range.NEGATIVE if negative else Range.ANY


class _Draws:
    """Normal values that are the same for the same name, and leave the global generators alone."""

    def __init__(self, name: str, like: Any) -> None:
        seed = zlib.crc32(name.encode())
        self._torch = None if isinstance(like, np.ndarray) else sys.modules["torch"]
        self._generator: Any = (
            self._torch.Generator(like.device).manual_seed(seed)
            if self._torch
            else np.random.default_rng(seed)
        )

    def like(self, block: Any) -> Any:
        if self._torch is None:
            return self._generator.standard_normal(block.shape, block.dtype)
        return self._torch.empty_like(block, memory_format=self._torch.contiguous_format).normal_(
            generator=self._generator
        )


def _scale_of(tensor: Any) -> float:
    """At most 1. Fresh values that dwarfed a tensor's own would hide a small update to it."""
    parts = elements.distinct(elements.real(tensor))
    sample = abs(elements.wide(parts[next(iter(elements.blocks(parts.shape)))]))
    size = float(sample.mean())
    return size if 0 < size < 1 and not is_blank(tensor) else 1


def fill_fresh(tensor: Any, name: str, within: Range, in_place_of: Any) -> None:
    parts, scale = elements.distinct(elements.real(tensor)), _scale_of(in_place_of)
    draws = _Draws(name, parts)
    for at in elements.blocks(parts.shape):
        values = draws.like(elements.wide(parts[at]))
        if within is not Range.ANY:
            values = (abs(values) / 3 + 0.05).clip(None, 0.95)
        parts[at] = values * (-scale if within is Range.NEGATIVE else scale)


def nudge(tensor: Any, name: str, draw: int) -> None:
    """Moves each value by about a rounding. An odd draw mirrors the one before it."""
    parts = elements.distinct(elements.real(tensor))
    step = _NUDGE_UNITS * elements.unit_of(arrays.library_dtype(parts)) * (-1) ** draw
    xp, factors = elements.library_of(parts), None
    with np.errstate(all="ignore"):
        for at in elements.blocks(parts.shape):
            values = elements.wide(parts[at])
            if factors is None:  # The first block is the largest.
                signs = xp.sign(_Draws(f"{name} {draw // 2}", parts).like(values))
                factors = (1 + step * signs).reshape(-1)
            # Whole numbers may be flags or indices.
            if not bool((values == values.round()).all()):
                moved = values * factors[: elements.count_of(values)].reshape(values.shape)
                has_masks = (
                    not -_SMALLEST_MASK
                    < float(values.min())
                    <= float(values.max())
                    < _SMALLEST_MASK
                )
                parts[at] = (
                    xp.where(abs(values) < _SMALLEST_MASK, moved, values) if has_masks else moved
                )
