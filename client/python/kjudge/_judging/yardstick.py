"""The measure of error. kernels/judge/yardstick.cc is its twin, and one file tests both."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge._judging import elements
from kjudge._judging.elements import Block

_UNITS_ALLOWED = 3.5
_WORST_ELEMENT = 6.0  # In allowances.
_SLACK = 4.0  # For each root of a row's or column's length, since short ones scatter more.
_SHORTEST = 8  # A shorter row or column has no size of its own.
_TO_DEVIATION = 1.48  # Makes the typical size of normal values their standard deviation.
_MASK_MAGNITUDE = 9e3  # -1e4 is the smallest in common use, and bf16 rounds it down.


@dataclass(frozen=True)
class Precision:
    unit: float
    smallest_normal: float
    # No row counts as smaller than this share of a typical one.
    least_row: float = 1 / 8
    movements_allowed: float = 1.25


@dataclass(frozen=True)
class Reading:
    excess: float  # The error in allowances: above 1 is wrong.
    where: str
    largest_difference: float


@dataclass(frozen=True)
class _Tile:
    """Where a block lies when its tensor is seen as a matrix."""

    index: Block
    rows: slice
    columns: slice

    def of(self, tensor: Any) -> Any:
        return tensor[self.index].reshape(-1, self.columns.stop - self.columns.start)


class _Sums:
    """Of a matrix: in all, and along those of its rows and columns that are long enough."""

    def __init__(self, height: int, width: int, like: Any) -> None:
        xp = elements.library_of(like)
        place = {} if xp is np else {"device": like.device}
        self.by_row, self.by_column = (
            xp.zeros(count, dtype=like.dtype, **place) if length >= _SHORTEST else None
            for count, length in ((height, width), (width, height))
        )
        self.total = 0.0

    def add(self, tile: _Tile, values: Any) -> None:
        across = values.sum(1)
        self.total += float(across.sum())
        if self.by_row is not None:
            self.by_row[tile.rows] += across
        if self.by_column is not None:
            self.by_column[tile.columns] += values.sum(0)


@dataclass
class _Sizes:
    """How large a matrix's elements typically are, which a few outliers hardly change."""

    overall: float
    by_row: Any  # None if all rows count as `overall`.
    by_column: Any  # Factors of 1 or more, or None.

    def at(self, tile: _Tile) -> Any:
        rows = self.overall if self.by_row is None else self.by_row[tile.rows, None]
        return rows if self.by_column is None else rows * self.by_column[None, tile.columns]


def _typical(roots: Any, squares: Any, counts: Any) -> Any:
    """The root mean square, or less: by the mean square root, which outliers hardly raise."""
    if roots is None:
        return None
    xp: Any = np if isinstance(roots, np.generic) else elements.library_of(roots)
    counts = counts.clip(1, None)
    robust, plain = _TO_DEVIATION * (roots / counts) ** 2, xp.sqrt(squares / counts)
    return xp.where(plain > 0, xp.minimum(robust, plain), robust)  # Squares may underflow.


def _at_least(values: Any, least: Any) -> Any:
    xp = elements.library_of(values)
    return values.clip(least, None) if isinstance(least, float) else xp.maximum(values, least)


class Yardstick:
    """How far each element of a result may be from the reference's.

    That is a few units of the element's size, or of a typical element in its row and column if that
    is larger. Where the reference itself is seen to move further, it is that far.
    """

    def __init__(self, expected: Any, precision: Precision, least_size: float = 0) -> None:
        """`expected` is real. `least_size` is for a result that should be 0, and is only noise."""
        self._expected = expected
        self._precision = precision
        self._xp = elements.library_of(expected)
        self._width = next((extent for extent in reversed(expected.shape) if extent > 1), 1)
        self._height = elements.count_of(expected) // self._width
        self._movement: Any = None
        self._movement_sizes: _Sizes | None = None
        self._all_finite = True
        self._mask = self._find_mask()
        self._sizes = self._sizes_of(expected)
        self._least_size = max(least_size, precision.smallest_normal)

    @property
    def typical(self) -> float:
        return self._sizes.overall

    def note_movement(self, moved: Any) -> None:
        """Takes a result of the reference on nudged inputs, or in a higher precision."""
        xp = self._xp
        if self._movement is None:
            narrow = xp is not np and self._expected.dtype.itemsize <= 2
            self._movement = xp.zeros_like(
                self._expected, dtype=xp.bfloat16 if narrow else self._working_dtype()
            )
        for at in elements.blocks(self._expected.shape):
            step = abs(elements.wide(moved[at]) - elements.wide(self._expected[at]))
            self._movement[at] = xp.maximum(self._finite(step), self._movement[at])
        self._movement_sizes = self._sizes_of(self._movement, count_zeros=True)

    def read(self, actual: Any) -> Reading:
        """Elements that are not finite in either are left to the caller."""
        squares = self._sums()
        worst, worst_place, largest = 0.0, 0, 0.0
        for tile, wanted in self._tiles(self._expected):
            difference = self._finite(abs(elements.wide(tile.of(actual)) - wanted))
            errors = (difference / self._allowance(tile, wanted)).clip(None, 1e9)
            squares.add(tile, errors * errors)
            largest = max(largest, float(difference.max()))
            if (top := float(errors.max())) > worst:
                worst = top
                worst_place = tile.rows.start * self._width + tile.columns.start
                worst_place += int(errors.argmax())
        count = max(self._height * self._width, 1)
        excesses = {
            "as a whole": math.sqrt(squares.total / count),
            f"at element {worst_place}": worst / _WORST_ELEMENT,
        }
        lines = (("row", squares.by_row, self._width), ("column", squares.by_column, self._height))
        for kind, sums, length in lines:
            if sums is not None and len(sums):
                mean = float(sums.max()) / (length + _SLACK * math.sqrt(length))
                excesses[f"in {kind} {int(sums.argmax())}"] = math.sqrt(mean)
        where = max(excesses, key=excesses.__getitem__)
        return Reading(excesses[where], where, largest)

    def is_close(self, actual: Any, rtol: float, atol: float | None, share: float) -> bool:
        """As `allclose`. With no `atol`, that is `share` of a large element of the row."""
        for tile, wanted in self._tiles(self._expected):
            difference = self._finite(abs(elements.wide(tile.of(actual)) - wanted))
            near = share * 4 * self._typical_at(tile, wanted) if atol is None else atol
            if bool((difference > near + rtol * self._finite(abs(wanted))).any()):
                return False
        return True

    def _typical_at(self, tile: _Tile, wanted: Any) -> Any:
        typical = self._sizes.at(tile)
        if isinstance(typical, float):
            return max(typical, self._least_size)
        return _at_least(typical, self._least_size)

    def _allowance(self, tile: _Tile, wanted: Any) -> Any:
        own = abs(wanted) if self._all_finite else self._finite(abs(wanted))
        size = _at_least(own, self._typical_at(tile, wanted))
        allowance = size * (_UNITS_ALLOWED * self._precision.unit)
        if self._movement_sizes is None:
            return allowance
        # One element's movement may be small by chance, so its neighbours' count too.
        moved = _at_least(elements.wide(tile.of(self._movement)), self._movement_sizes.at(tile))
        return self._xp.maximum(allowance, moved * self._precision.movements_allowed)

    def _find_mask(self) -> tuple[float, float]:
        """Values outside this range are masks, such as -1e9: huge, and at an extreme."""
        low, high = 0.0, 0.0
        for _, values in self._tiles(self._expected):
            if not math.isfinite(float(values.sum())):
                self._all_finite = False
                values = self._finite(values)
            low, high = min(low, float(values.min())), max(high, float(values.max()))
        self.largest = max(high, -low)
        return (
            0.99 * low if low <= -_MASK_MAGNITUDE else -math.inf,
            0.99 * high if high >= _MASK_MAGNITUDE else math.inf,
        )

    def _sizes_of(self, tensor: Any, count_zeros: bool = False) -> _Sizes:
        """Of the elements where the reference is not 0 or a mask."""
        roots, squares, counts = self._sums(), self._sums(), self._sums()
        low, high = self._mask
        for tile, wanted in self._tiles(self._expected):
            counted = wanted != 0
            if count_zeros:
                values = elements.wide(tile.of(tensor))
                counted |= values != 0
            else:
                values = wanted
            if not self._all_finite or (low, high) != (-math.inf, math.inf):
                counted &= (wanted > low) & (wanted < high)
                values = self._xp.where(counted, values, 0)
            roots.add(tile, self._xp.sqrt(abs(values)))
            squares.add(tile, values * values)
            counts.add(tile, counted)
        overall = float(_typical(*(np.float64(sums.total) for sums in (roots, squares, counts))))
        by_row = _typical(roots.by_row, squares.by_row, counts.by_row)
        by_column = _typical(roots.by_column, squares.by_column, counts.by_column)
        return _Sizes(
            overall,
            None if by_row is None else by_row.clip(self._precision.least_row * overall, None),
            None if by_column is None or not overall else (by_column / overall).clip(1, None),
        )

    def _tiles(self, tensor: Any) -> Iterator[tuple[_Tile, Any]]:
        start = 0
        for at in elements.blocks(tensor.shape):
            count = elements.count_of(tensor[at])
            row, column = divmod(start, self._width)
            rows = slice(row, row + max(count // self._width, 1))
            tile = _Tile(at, rows, slice(column, column + min(count, self._width)))
            yield tile, elements.wide(tile.of(tensor))
            start += count

    def _working_dtype(self) -> Any:
        return self._xp.float64 if self._expected.dtype.itemsize >= 8 else self._xp.float32

    def _sums(self) -> _Sums:
        nothing = elements.wide(self._expected[None][:0])
        return _Sums(self._height, self._width, nothing)

    def _finite(self, values: Any) -> Any:
        return self._xp.nan_to_num(values, nan=0.0, posinf=0.0, neginf=0.0)
