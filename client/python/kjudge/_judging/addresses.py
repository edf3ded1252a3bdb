"""Finds the tensors that a table of addresses leads to."""

import bisect
import gc
from collections.abc import Iterable
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements

_LOWEST, _HIGHEST = 1 << 22, 1 << 57  # No allocation lies outside these.
_LONGEST_TABLE = 1 << 20


def addresses_in(table: Any) -> set[int]:
    """The numbers in a tensor, or the one number, that could be addresses."""
    if type(table) is int:
        return {table} if _LOWEST <= table < _HIGHEST else set()
    if not (arrays.is_tensor(table) and arrays.is_plain(table)):
        return set()
    wide = arrays.library_dtype(table) in ("int64", "uint64")
    if not wide or elements.count_of(table) > _LONGEST_TABLE:
        return set()
    numbers = elements.bits(elements.real(table)).reshape(-1)
    return set(numbers[(numbers >= _LOWEST) & (numbers < _HIGHEST)].tolist())


class LiveTensors:
    """Every plain tensor and array that the collector can find, by address."""

    def __init__(self) -> None:
        tracked = gc.get_objects()
        found = {id(t): t for t in (*tracked, *gc.get_referents(*tracked)) if _is_candidate(t)}
        spans = [(*arrays.span_of(t), t) for t in found.values() if arrays.is_plain(t)]
        self._spans = sorted(spans, key=lambda span: (span[0], -span[1]))
        self._lows = [span[0] for span in self._spans]

    def starting_at(self, address: int) -> Any:
        """The largest that does, or None."""
        at = bisect.bisect_left(self._lows, address)
        starts = at < len(self._lows) and self._lows[at] == address
        return self._spans[at][2] if starts and self._spans[at][1] > address else None

    def holding(self, address: int) -> Any:
        """One that starts there, else the nearest that spans it, or None."""
        if (starting := self.starting_at(address)) is not None:
            return starting
        before = reversed(self._spans[: bisect.bisect_right(self._lows, address)])
        return next((tensor for _, high, tensor in before if address < high), None)


def _is_candidate(value: Any) -> bool:
    kind = type(value)  # Not `isinstance`, which wakes lazy proxies.
    return kind is np.ndarray or (
        kind.__name__ in ("Tensor", "Parameter") and kind.__module__.startswith("torch")
    )


def tensors_behind(arguments: Iterable[Any]) -> list[Any]:
    """Of those integer tensors in which every large number is where a live tensor starts."""
    tables = [addresses for addresses in map(addresses_in, arguments) if addresses]
    if not (tables := [table for table in tables if all(address % 2 == 0 for address in table)]):
        return []
    live = LiveTensors()
    groups = [[live.starting_at(address) for address in sorted(table)] for table in tables]
    return [tensor for group in groups if all(t is not None for t in group) for tensor in group]
