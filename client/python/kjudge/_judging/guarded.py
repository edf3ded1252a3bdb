"""Copies of memory between bands of poison, which show a write outside the tensors in it."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements

_ALIGNMENT = 256
_NARROWEST_BAND, _WIDEST_BAND = 64 << 10, 1 << 20
_POISON = 0xFF


@dataclass
class Stretch:
    """Memory that one or more tensors lie in."""

    low: int
    high: int
    tensors: list[Any]


def stretches_of(tensors: list[Any]) -> list[Stretch]:
    """Of plain tensors. Those that overlap share one."""
    by_owner: dict[Any, list[Stretch]] = {}
    for tensor in tensors:
        owner = None if isinstance(tensor, np.ndarray) else tensor.device
        by_owner.setdefault(owner, []).append(Stretch(*arrays.span_of(tensor), [tensor]))
    merged: list[Stretch] = []
    for group in by_owner.values():
        first, *rest = sorted(group, key=lambda stretch: stretch.low)
        merged.append(first)
        for stretch in rest:
            if stretch.low < merged[-1].high:
                merged[-1].high = max(merged[-1].high, stretch.high)
                merged[-1].tensors += stretch.tensors
            else:
                merged.append(stretch)
    return merged


def is_dense(stretch: Stretch) -> bool:
    """Whether one of its tensors covers it all."""
    sizes = (elements.bytes_of(elements.distinct(tensor)) for tensor in stretch.tensors)
    return stretch.high - stretch.low in sizes


def all_poison(memory: Any) -> bool:
    return all(int(memory[at].min()) == _POISON for at in elements.blocks(memory.shape))


class GuardedCopy:
    """`views` are as the stretch's tensors, but in new memory that is poison outside them."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        size, first = stretch.high - stretch.low, stretch.tensors[0]
        band = min(max(size, _NARROWEST_BAND), _WIDEST_BAND)
        length = size + 2 * band + _ALIGNMENT
        if isinstance(first, np.ndarray):
            self._memory: Any = np.empty(length, np.uint8)
        else:
            self._memory = first.new_empty(length, dtype=sys.modules["torch"].uint8)
        self._start = band + (stretch.low - arrays.address_of(self._memory) - band) % _ALIGNMENT
        self.inside = self._memory[self._start : self._start + size]
        self._bands = (self._memory[: self._start], self._memory[self._start + size :])
        self.repair()
        if not is_dense(stretch):
            self.inside[...] = _POISON
        self.views = [self.view_like(tensor) for tensor in stretch.tensors]

    def view_like(self, tensor: Any, memory: Any = None) -> Any:
        """Of a tensor in the stretch."""
        memory = self._memory if memory is None else memory
        offset = self._start + arrays.address_of(tensor) - self._stretch.low
        if isinstance(tensor, np.ndarray):
            return np.ndarray(tensor.shape, tensor.dtype, memory.data, offset, tensor.strides)
        return memory.new_empty(0, dtype=tensor.dtype).set_(
            memory.untyped_storage(), offset // tensor.dtype.itemsize, tensor.shape, tensor.stride()
        )

    def repair(self) -> None:
        for band in self._bands:
            band[...] = _POISON

    def bands_are_intact(self) -> bool:
        return all(map(all_poison, self._bands))

    def is_intact(self) -> bool:
        """Outside the views, and between their rows too."""
        if is_dense(self._stretch):
            return self.bands_are_intact()
        memory = elements.copy_of(self._memory)
        for tensor in self._stretch.tensors:
            elements.bits(elements.distinct(elements.real(self.view_like(tensor, memory))))[
                ...
            ] = -1
        return all_poison(memory)
