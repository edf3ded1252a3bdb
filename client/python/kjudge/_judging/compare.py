"""Whether a variant's results agree with the reference's."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements
from kjudge._judging.blame import callers_code
from kjudge._judging.yardstick import Precision, Reading, Yardstick
from kjudge.errors import InvalidArgument

Check = Callable[[Any, Any], object]

# What stands in for the one of `rtol` and `atol` that a caller leaves out, by the unit.
_USUAL_TOLERANCES = ((2**-34, 1e-9), (2**-17, 1e-4), (2**-11, 5e-3), (2**-8, 3e-2), (1, 0.25))
_GRADIENT = "the gradient"
_CANCELLED = 16
_FINE_MOVEMENTS_ALLOWED = 10


class Mismatch(Exception):
    """`excess` is finite if the values are merely too far apart.

    If it `may_be_rounding`, a run of both in a higher precision can settle that. A gradient that
    is slightly off may, since it is often a small difference of large terms.
    """

    def __init__(
        self, reason: str, excess: float = math.inf, may_be_rounding: bool = False
    ) -> None:
        super().__init__(reason)
        self.excess = excess
        self.may_be_rounding = may_be_rounding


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


def is_gradient(name: str) -> bool:
    return name.startswith(_GRADIENT)


def parts_of(value: Any, name: str, entered: frozenset[int] = frozenset()) -> dict[str, Any]:
    """The tensors and plain values in a result, by a name for messages. Numbers become arrays."""
    parts: dict[str, Any] = {}
    for path, leaf in arrays.leaves(value):
        what = f"{name} {path}".strip()
        fields = {} if arrays.is_tensor(leaf) or callable(leaf) else arrays.fields_of(leaf)
        if isinstance(leaf, numbers.Number | np.generic):
            parts[what] = np.asarray(leaf)
        elif arrays.is_module(leaf) or id(leaf) in entered:
            parts[what] = type(leaf)
        elif fields:
            parts |= {what: type(leaf)} | parts_of(fields, what, entered | {id(leaf)})
        else:
            parts[what] = leaf
    return parts


def _kind_of(tensor: Any) -> str:
    library, dtype = elements.library_of(tensor).__name__, arrays.library_dtype(tensor)
    shape = arrays.operand_of(tensor).shape
    return f"{library} {dtype} {shape} on {arrays.device_of(tensor) or 'cpu'}"


def _compare_objects(what: str, got: Any, wanted: Any) -> None:
    try:
        equal = type(got) is type(wanted) and (got is wanted or bool(got == wanted))
    except (TypeError, ValueError, RuntimeError):
        equal = False
    if not equal:
        raise Mismatch(f"{what} is {got!r:.60}, and not {wanted!r:.60}")


def _is_quantised(tensor: Any) -> bool:
    return arrays.is_plain(tensor) and arrays.library_dtype(tensor) in ("int8", "uint8")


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
    `fine_unit` leaves out the inputs that get nudged. A result in a finer dtype than those, such as
    a loss or a master weight, must also keep to it, or to what their rounding is seen to move.
    """

    def __init__(
        self, parts: Mapping[str, Any], tolerance: Tolerance, unit: float, fine_unit: float = 1
    ) -> None:
        self.parts = parts
        self._tolerance = tolerance
        self._unit = unit
        self._fine_unit = fine_unit
        self._yardsticks: dict[str, Yardstick] = {}
        self._fine_yardsticks: dict[str, Yardstick | None] = {}
        self._on_a_boundary: dict[str, Any] = {}  # The quantised elements that a nudge has moved.

    def compare(self, actual: Mapping[str, Any], allow_rounding: bool = False) -> float:
        """Returns the largest difference over the largest magnitude, or raises Mismatch."""
        error = 0.0
        with np.errstate(all="ignore"):
            for what, got in actual.items():
                try:
                    error = max(error, self._compare_part(what, got, self.parts[what]))
                except Mismatch as mismatch:
                    if not (allow_rounding and mismatch.may_be_rounding):
                        raise
        return error

    def note_movement(self, moved: Mapping[str, Any]) -> None:
        with np.errstate(all="ignore"):
            for what, wanted in self._floats():
                other = moved.get(what)
                if arrays.is_tensor(other) and elements.real(other).shape == wanted.shape:
                    other = elements.real(other)
                    if is_gradient(what) and _mean(other - wanted) > _mean(wanted) / 4:
                        self._allow_for_noise(what)
                    self._yardstick(what).note_movement(other)
                    if fine := self._fine_yardstick(what):
                        fine.note_movement(other)
        for what, wanted in self.parts.items():
            other = moved.get(what)
            both = all(arrays.is_tensor(t) and _is_quantised(t) for t in (wanted, other))
            if both and _kind_of(other) == _kind_of(wanted):
                self._on_a_boundary[what] = (other != wanted) | self._on_a_boundary.get(what, False)

    def _floats(self) -> Iterator[tuple[str, Any]]:
        for what, part in self.parts.items():
            if arrays.is_tensor(part) and elements.is_float(part):
                yield what, elements.real(part)

    def _compare_part(self, what: str, got: Any, wanted: Any) -> float:
        if not (arrays.is_tensor(got) and arrays.is_tensor(wanted)):
            _compare_objects(what, got, wanted)
            return 0
        if _kind_of(got) != _kind_of(wanted):
            raise Mismatch(f"{what} is {_kind_of(got)}, and not {_kind_of(wanted)}")
        got, wanted = elements.real(got), elements.real(wanted)
        if got.shape != wanted.shape:
            raise Mismatch(f"{what} has the shape {got.shape}, and not {wanted.shape}")
        if elements.are_identical(got, wanted):
            return 0
        if self._unit and _is_quantised(wanted) and self._is_rounded_otherwise(what, got, wanted):
            return 0
        _special_values(what, got, wanted)
        return self._measure(what, got) if elements.is_float(wanted) else 0

    def _is_rounded_otherwise(self, what: str, got: Any, wanted: Any) -> bool:
        """Quantised floats may be one step apart, where the reference's own are on a boundary."""
        if int(wanted.max()) <= 1:  # Flags are decisions, and a step between them is no rounding.
            return False
        known = self._on_a_boundary.get(what)
        for at in elements.blocks(wanted.shape):
            differs = got[at] != wanted[at]
            is_step = (got[at] - wanted[at] == 1) | (wanted[at] - got[at] == 1)
            if bool((differs & ~is_step).any()):
                return False
            if bool((differs if known is None else differs & ~known[at]).any()):
                raise Mismatch(f"{what} differs from the reference's", excess=2)
        return True

    def _measure(self, what: str, got: Any) -> float:
        yardstick = self._yardstick(what)
        reading = yardstick.read(got)
        differs = f"{what} differs from the reference's by up to {reading.largest_difference:.3g}"
        rtol, atol = self._tolerance.rtol, self._tolerance.atol
        unit = self._precision_of(got).unit
        if rtol is None and atol is None:
            if reading.excess > 1:
                overall = reading.largest_difference / (unit * yardstick.largest or math.inf)
                small = reading.excess <= _CANCELLED or 0 < overall <= _CANCELLED
                raise _beyond_rounding(differs, reading, small and is_gradient(what))
            fine = self._fine_yardstick(what)
            if fine and not _was_rounded(got) and (closer := fine.read(got)).excess > 1:
                raise _beyond_rounding(differs, closer, may_be_rounding=True)
        else:
            usual = next(usual for most, usual in _USUAL_TOLERANCES if unit <= most)
            rtol = usual if rtol is None else rtol
            if not yardstick.is_close(got, rtol, atol, min(rtol, usual)):
                limits = f"rtol={rtol:.3g}" + ("" if atol is None else f" and atol={atol:.3g}")
                raise Mismatch(f"{differs}, beyond {limits}")
        return min(reading.largest_difference / yardstick.largest, 1e30) if yardstick.largest else 0

    def _precision_of(self, tensor: Any) -> Precision:
        dtype = arrays.library_dtype(tensor)
        unit = max(elements.unit_of(dtype), self._unit)
        return Precision(unit, elements.smallest_normal_of(dtype))

    def _yardstick(self, what: str) -> Yardstick:
        if what not in self._yardsticks:
            wanted = elements.real(self.parts[what])
            self._yardsticks[what] = Yardstick(wanted, self._precision_for(what))
            if is_gradient(what) and not self._yardsticks[what].largest:
                self._allow_for_noise(what)
        return self._yardsticks[what]

    def _precision_for(self, what: str) -> Precision:
        """A small row of a gradient is often a difference of large terms, with their rounding."""
        precision = self._precision_of(elements.real(self.parts[what]))
        return replace(precision, least_row=1.0) if is_gradient(what) else precision

    def _fine_yardstick(self, what: str) -> Yardstick | None:
        if what not in self._fine_yardsticks:
            wanted, usual = elements.real(self.parts[what]), self._precision_for(what)
            unit = max(elements.unit_of(arrays.library_dtype(wanted)), self._fine_unit)
            fine = replace(usual, unit=unit, movements_allowed=_FINE_MOVEMENTS_ALLOWED)
            applies = unit < usual.unit and not _was_rounded(wanted)
            self._fine_yardsticks[what] = Yardstick(wanted, fine) if applies else None
        return self._fine_yardsticks[what]

    def _allow_for_noise(self, what: str) -> None:
        """A gradient that should be 0, if it is tiny beside the others, has their rounding."""
        largest = max(_mean(part) for name, part in self._floats() if is_gradient(name))
        wanted, precision = elements.real(self.parts[what]), self._precision_for(what)
        if self._yardstick(what).typical < largest * precision.unit / 64:
            self._yardsticks[what] = Yardstick(wanted, precision, largest)
            self._fine_yardsticks[what] = None


def _mean(gradient: Any) -> float:
    total = float(abs(elements.wide(gradient)).nan_to_num(0, 0, 0).sum())
    return total / max(elements.count_of(gradient), 1)


def _was_rounded(tensor: Any) -> bool:
    """Whether it has come through a half type, so that its own dtype overstates its precision."""
    xp = elements.library_of(tensor)
    parts = (elements.wide(tensor[at]) for at in elements.blocks(tensor.shape))
    digits = (xp.nan_to_num(xp.frexp(part)[0], nan=0, posinf=0, neginf=0) * 2048 for part in parts)
    return all(bool((part == part.round()).all()) for part in digits)


def _beyond_rounding(differs: str, reading: Reading, may_be_rounding: bool) -> Mismatch:
    how = f"{reading.excess:.3g} times what rounding explains {reading.where}"
    return Mismatch(f"{differs}, {how}", reading.excess, may_be_rounding)
