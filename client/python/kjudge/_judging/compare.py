"""Whether a variant's results agree with the reference's."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kjudge import _tensors
from kjudge._judging import elements
from kjudge._judging.blame import callers_code
from kjudge._judging.yardstick import Precision, Yardstick
from kjudge.errors import InvalidArgument

Check = Callable[[Any, Any], object]

# What stands in for the one of `rtol` and `atol` that a caller leaves out, by the unit.
_USUAL_TOLERANCES = ((2**-34, 1e-9), (2**-17, 1e-4), (2**-11, 5e-3), (2**-8, 3e-2), (1, 0.25))
_GRADIENT = "the gradient"
_CANCELLED = 8


class Mismatch(Exception):
    """`excess` is finite if the values are merely too far apart.

    A gradient is often a small difference of large terms. So it `may_be_cancellation` if it is
    off by a few allowances, or by a few roundings of its largest element.
    """

    def __init__(
        self, reason: str, excess: float = math.inf, may_be_cancellation: bool = False
    ) -> None:
        super().__init__(reason)
        self.excess = excess
        self.may_be_cancellation = may_be_cancellation


@dataclass(frozen=True)
class Tolerance:
    """The caller's own `rtol`, `atol` and `check`."""

    rtol: float | None = None
    atol: float | None = None
    check: Check | bool | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (
                isinstance(value, numbers.Real) and 0 <= value < math.inf
            ):
                raise InvalidArgument(f"{name} must be a finite number of 0 or more, got {value!r}")
        if not (self.check is None or isinstance(self.check, bool) or callable(self.check)):
            raise InvalidArgument(f"check must be a function or False, got {self.check!r}")

    def apply_own_check(self, actual: Any, expected: Any) -> None:
        assert callable(self.check)
        try:
            with callers_code:
                verdict = self.check(actual, expected)
        except AssertionError as error:
            raise Mismatch(f"the op's own check refused its output: {error}") from None
        if verdict is not None and not verdict:
            raise Mismatch("the op's own check refused its output")


def gradient_name(path: str) -> str:
    return f"{_GRADIENT} of {path}"


def parts_of(value: Any, name: str, entered: frozenset[int] = frozenset()) -> dict[str, Any]:
    """The tensors and plain values in a result, by a name for messages. Numbers become arrays."""
    parts: dict[str, Any] = {}
    for path, leaf in _tensors.leaves(value):
        what = f"{name} {path}".strip()
        fields = {} if _tensors.is_tensor(leaf) or callable(leaf) else _tensors.fields_of(leaf)
        if isinstance(leaf, numbers.Number | np.generic):
            parts[what] = np.asarray(leaf)
        elif _tensors.is_module(leaf) or id(leaf) in entered:
            parts[what] = type(leaf)
        elif fields:
            parts |= {what: type(leaf)} | parts_of(fields, what, entered | {id(leaf)})
        else:
            parts[what] = leaf
    return parts


def _kind_of(tensor: Any) -> str:
    library, dtype = elements.library_of(tensor).__name__, _tensors.library_dtype(tensor)
    shape = _tensors.operand_of(tensor).shape
    return f"{library} {dtype} {shape} on {_tensors.device_of(tensor) or 'cpu'}"


def _compare_objects(what: str, got: Any, wanted: Any) -> None:
    try:
        equal = type(got) is type(wanted) and (got is wanted or bool(got == wanted))
    except (TypeError, ValueError, RuntimeError):
        equal = False
    if not equal:
        raise Mismatch(f"{what} is {got!r:.60}, and not {wanted!r:.60}")


def _special_values(what: str, got: Any, wanted: Any) -> None:
    """Checks all that the yardstick leaves: exact dtypes, missing writes, NaN and infinities."""
    xp, floats = elements.library_of(wanted), elements.is_float(wanted)
    for at in elements.blocks(wanted.shape):
        if floats:
            a, b = elements.wide(got[at]), elements.wide(wanted[at])
            if math.isfinite(float((a - b).sum())):
                continue
            differs = ~((a == b) | (xp.isfinite(a) & xp.isfinite(b)) | (xp.isnan(a) & xp.isnan(b)))
        else:
            differs = elements.bits(got[at]) != elements.bits(wanted[at])
        if xp is np and wanted.dtype.kind in "OSUV" and not floats:
            counted, missing = differs, False
        else:
            counted = differs & ~elements.unwritten(wanted[at])
            missing = bool((counted & elements.unwritten(got[at])).any())
        if missing:
            raise Mismatch(f"{what} is left unwritten in places where the reference writes")
        if bool(counted.any()):
            how = "has NaN or infinities in other places than" if floats else "differs from"
            raise Mismatch(f"{what} {how} the reference's")


class Expectation:
    """The reference's results by name, and how far from them a variant's may be.

    `unit` is that of the least exact input, since results are no more exact than what went in.
    """

    def __init__(self, parts: Mapping[str, Any], tolerance: Tolerance, unit: float) -> None:
        self.parts = parts
        self._tolerance = tolerance
        self._unit = unit
        self._yardsticks: dict[str, Yardstick] = {}

    def compare(self, actual: Mapping[str, Any], allow_cancellation: bool = False) -> float:
        """Returns the largest difference over the largest magnitude, or raises Mismatch."""
        error = 0.0
        with np.errstate(all="ignore"):
            for what, got in actual.items():
                try:
                    error = max(error, self._compare_part(what, got, self.parts[what]))
                except Mismatch as mismatch:
                    if not (allow_cancellation and mismatch.may_be_cancellation):
                        raise
        return error

    def note_movement(self, moved: Mapping[str, Any]) -> None:
        with np.errstate(all="ignore"):
            for what, wanted in self._floats():
                other = moved.get(what)
                if _tensors.is_tensor(other) and elements.real(other).shape == wanted.shape:
                    self._yardstick(what).note_movement(elements.real(other))

    def _floats(self) -> Iterator[tuple[str, Any]]:
        for what, part in self.parts.items():
            if _tensors.is_tensor(part) and elements.is_float(part):
                yield what, elements.real(part)

    def _compare_part(self, what: str, got: Any, wanted: Any) -> float:
        if not (_tensors.is_tensor(got) and _tensors.is_tensor(wanted)):
            _compare_objects(what, got, wanted)
            return 0
        if _kind_of(got) != _kind_of(wanted):
            raise Mismatch(f"{what} is {_kind_of(got)}, and not {_kind_of(wanted)}")
        got, wanted = elements.real(got), elements.real(wanted)
        if got.shape != wanted.shape:
            raise Mismatch(f"{what} has the shape {got.shape}, and not {wanted.shape}")
        if elements.are_identical(got, wanted):
            return 0
        _special_values(what, got, wanted)
        return self._measure(what, got) if elements.is_float(wanted) else 0

    def _measure(self, what: str, got: Any) -> float:
        yardstick = self._yardstick(what)
        reading = yardstick.read(got)
        differs = f"{what} differs from the reference's by up to {reading.largest_difference:.3g}"
        rtol, atol = self._tolerance.rtol, self._tolerance.atol
        unit = self._precision_of(got).unit
        if rtol is None and atol is None:
            if reading.excess > 1:
                how = f"{reading.excess:.3g} times what rounding explains {reading.where}"
                overall = reading.largest_difference / (unit * yardstick.largest or math.inf)
                small = reading.excess <= _CANCELLED or 0 < overall <= _CANCELLED
                raise Mismatch(
                    f"{differs}, {how}", reading.excess, small and what.startswith(_GRADIENT)
                )
        else:
            usual = next(usual for most, usual in _USUAL_TOLERANCES if unit <= most)
            rtol = usual if rtol is None else rtol
            if not yardstick.is_close(got, rtol, atol, min(rtol, usual)):
                limits = f"rtol={rtol:.3g}" + ("" if atol is None else f" and atol={atol:.3g}")
                raise Mismatch(f"{differs}, beyond {limits}")
        return min(reading.largest_difference / yardstick.largest, 1e30) if yardstick.largest else 0

    def _precision_of(self, tensor: Any) -> Precision:
        dtype = _tensors.library_dtype(tensor)
        unit = max(elements.unit_of(dtype), self._unit)
        return Precision(unit, elements.smallest_normal_of(dtype))

    def _yardstick(self, what: str) -> Yardstick:
        if what not in self._yardsticks:
            wanted = elements.real(self.parts[what])
            precision = self._precision_of(wanted)
            self._yardsticks[what] = (
                self._gradient_yardstick(wanted, precision)
                if what.startswith(_GRADIENT)
                else Yardstick(wanted, precision)
            )
        return self._yardsticks[what]

    def _gradient_yardstick(self, wanted: Any, precision: Precision) -> Yardstick:
        """A small gradient is often a difference of large terms, and has their rounding."""
        precision = replace(precision, least_row=1.0)
        yardstick = Yardstick(wanted, precision)
        others = [
            float(abs(elements.wide(part)).nan_to_num(0, 0, 0).mean())
            for what, part in self._floats()
            if what.startswith(_GRADIENT) and elements.count_of(part)
        ]
        largest = max(others, default=0.0)
        is_noise = yardstick.typical < largest * precision.unit / 64
        return Yardstick(wanted, precision, largest) if is_noise else yardstick
