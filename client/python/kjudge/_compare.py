"""Whether a variant's results agree with the reference's."""

import math
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge import _tensors
from kjudge.errors import InvalidArgument

Check = Callable[[Any, Any], object]

# Room for another order of summation. The C++ Op has the same figures.
_TOLERANCES = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 5e-3,
    "bfloat16": 3e-2,
}
_FLOAT8_TOLERANCE = 0.25
_MASK_MAGNITUDE = 9e3  # -1e4 is the smallest in common use, and bf16 rounds it down.
_CHUNK = 1 << 22  # Elements at a time, so that comparing needs little memory.


class Mismatch(Exception):
    pass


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


def default_tolerance(dtype: str) -> float:
    """0 for a dtype that does not round."""
    if dtype in _TOLERANCES:
        return _TOLERANCES[dtype]
    if dtype.startswith("float8"):
        return _FLOAT8_TOLERANCE
    return _TOLERANCES["float64"] if dtype.startswith(("float", "complex")) else 0


def _chunks(tensor: Any) -> Iterator[Any]:
    """Widened, if it is of floats."""
    name = _tensors.library_dtype(tensor)
    wide = "complex128" if "complex" in name else "float64" if name == "float64" else "float32"
    numpy = isinstance(tensor, np.ndarray)
    if numpy:
        flat = np.asarray(tensor).reshape(-1)
    else:
        dense = tensor.detach()
        flat = (dense.to_padded_tensor(0) if dense.is_nested else dense.to_dense()).reshape(-1)
    for start in range(0, len(flat), _CHUNK):
        part: Any = flat[start : start + _CHUNK]
        if default_tolerance(name):
            part = part.astype(wide) if numpy else part.to(getattr(sys.modules["torch"], wide))
        yield part


def _library_of(tensor: Any) -> Any:
    return np if isinstance(tensor, np.ndarray) else sys.modules["torch"]


def largest_magnitude(tensors: Iterable[Any]) -> float:
    """Of the finite floats."""
    largest = 0.0
    for tensor in tensors:
        if _tensors.is_tensor(tensor) and default_tolerance(_tensors.library_dtype(tensor)):
            xp = _library_of(tensor)
            for part in _chunks(tensor):
                largest = max(largest, float(xp.where(xp.isfinite(part), abs(part), 0).max()))
    return largest


def _scale_of(got: Any, wanted: Any) -> float:
    """The reference's largest magnitude, but for masks: huge values on which both agree."""
    xp, largest = _library_of(wanted), 0.0
    for a, b in zip(_chunks(got), _chunks(wanted), strict=True):
        counted = xp.isfinite(b) & ((a != b) | (abs(b) < _MASK_MAGNITUDE))
        largest = max(largest, float(xp.where(counted, abs(b), 0).max()))
    return largest


def is_varied(tensor: Any) -> bool:
    """Whether it has two different finite values, as a warm-up's zeros do not."""
    xp = _library_of(tensor)
    for part in _chunks(tensor):
        finite = part[xp.isfinite(part)]
        if len(finite) and bool((finite != finite[0]).any()):
            return True
    return False


def are_identical(first: Any, second: Any) -> bool:
    pairs = zip(_chunks(first), _chunks(second), strict=True)
    return first.shape == second.shape and all(
        bool(((a == b) | ((a != a) & (b != b))).all()) for a, b in pairs
    )


def _fields_of(value: Any) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    own = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return own | getattr(value, "__dict__", {})


class Comparison:
    """Raises Mismatch, and keeps the largest error that it let pass."""

    def __init__(self, tolerance: Tolerance, loosest_input: float) -> None:
        self._tolerance = tolerance
        self._loosest_input = loosest_input  # Results are no more exact than what went into them.
        self._entered: dict[tuple[int, int], Any] = {}
        self.error = 0.0

    def compare(self, what: str, actual: Any, expected: Any, least_scale: float = 0) -> None:
        ours, theirs = dict(_tensors.leaves(actual)), dict(_tensors.leaves(expected))
        if ours.keys() != theirs.keys():
            raise Mismatch(f"{what} has the parts {list(ours)}, and not {list(theirs)}")
        for path, wanted in theirs.items():
            self._compare_leaf(f"{what} {path}".strip(), ours[path], wanted, least_scale)

    def compare_output(self, actual: Any, expected: Any) -> None:
        check = self._tolerance.check
        if not callable(check):
            self.compare("the output", actual, expected)
            return
        try:
            verdict = check(actual, expected)
        except AssertionError as error:
            raise Mismatch(f"the op's own check refused its output: {error}") from None
        if verdict is not None and not verdict:
            raise Mismatch("the op's own check refused its output")

    def _compare_leaf(self, what: str, got: Any, wanted: Any, least_scale: float) -> None:
        if isinstance(got, numbers.Number | np.generic) and not _tensors.is_torch(wanted):
            got, wanted = np.asarray(got), np.asarray(wanted)
        elif isinstance(got, np.ndarray) and isinstance(wanted, numbers.Number | np.generic):
            wanted = np.asarray(wanted)
        if not (_tensors.is_tensor(got) and _tensors.is_tensor(wanted)):
            self._compare_objects(what, got, wanted, least_scale)
            return
        kinds = [
            f"{_library_of(t).__name__} {_tensors.library_dtype(t)} {_tensors.operand_of(t).shape}"
            f" on {_tensors.device_of(t) or 'cpu'}"
            for t in (got, wanted)
        ]
        if kinds[0] != kinds[1]:
            raise Mismatch(f"{what} is {kinds[0]}, and not {kinds[1]}")
        if are_identical(got, wanted):
            return
        if not default_tolerance(_tensors.library_dtype(wanted)):
            raise Mismatch(f"{what} differs from the reference's")
        with np.errstate(all="ignore"):
            self._compare_floats(what, got, wanted, least_scale)

    def _compare_objects(self, what: str, got: Any, wanted: Any, least_scale: float) -> None:
        if type(got) is not type(wanted):
            raise Mismatch(f"{what} is {got!r:.60}, and not {wanted!r:.60}")
        if got is wanted or _tensors.is_module(got) or (id(got), id(wanted)) in self._entered:
            return
        self._entered[id(got), id(wanted)] = (got, wanted)
        if fields := _fields_of(wanted):
            self.compare(what, _fields_of(got), fields, least_scale)
            return
        try:
            equal = bool(got == wanted)
        except (TypeError, ValueError, RuntimeError):
            equal = False
        if not equal:
            raise Mismatch(f"{what} is {got!r:.60}, and not {wanted!r:.60}; see check=")

    def _compare_floats(self, what: str, got: Any, wanted: Any, least_scale: float) -> None:
        usual = max(default_tolerance(_tensors.library_dtype(wanted)), self._loosest_input)
        scale = max(_scale_of(got, wanted), least_scale)
        rtol = usual if self._tolerance.rtol is None else self._tolerance.rtol
        atol = min(rtol, usual) * scale if self._tolerance.atol is None else self._tolerance.atol
        xp = _library_of(wanted)
        for a, b in zip(_chunks(got), _chunks(wanted), strict=True):
            finite = xp.isfinite(a) & xp.isfinite(b)
            if not bool((finite | (a == b) | (xp.isnan(a) & xp.isnan(b))).all()):
                raise Mismatch(f"{what} has NaN or infinities in other places than the reference's")
            difference = xp.where(finite, abs(a - b), 0)
            worst = float(difference.max())
            if bool((difference > atol + rtol * xp.where(finite, abs(b), 0)).any()):
                raise Mismatch(
                    f"{what} differs from the reference's by up to {worst:.3g}, "
                    f"beyond rtol={rtol:.3g} and atol={atol:.3g}"
                )
            self.error = max(self.error, min(worst / scale, 1e30) if scale else 0)
