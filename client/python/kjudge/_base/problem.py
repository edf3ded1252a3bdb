"""Problems, and their spelling on one line."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kjudge.errors import InvalidArgument

MOST_AXES = 8
MOST_OPERANDS = 32
MOST_ATTRIBUTES = 32
LONGEST_NAME = 256

_CANONICAL_ALIGNMENT = 64
_OP_NAME = re.compile(r"[A-Za-z0-9_.\-\x80-\U0010ffff]+")
# As in kernels/base/utf8.cc.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


def _swap_last(values: tuple[int, ...]) -> tuple[int, ...]:
    return (*values[:-2], values[-1], values[-2])


@dataclass(frozen=True)
class Operand:
    """Strides and the offset count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    device: str = ""  # Empty for host memory.

    @staticmethod
    def contiguous(dtype: str, shape: tuple[int, ...], device: str = "") -> "Operand":
        return Operand(dtype, shape, _row_major(shape), 0, device)

    @property
    def item_bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return int(bits[0]) // 8 if bits else 1

    def reach(self) -> tuple[int, int]:
        """How many elements the view extends before and after its first."""
        steps = [max(n - 1, 0) * s for n, s in zip(self.shape, self.strides, strict=True)]
        return -sum(step for step in steps if step < 0), sum(step for step in steps if step > 0)

    def canonical(self) -> "Operand":
        """As Canonical in kernels/core/operand.h, but it keeps the device."""
        dense = Operand.contiguous(self.dtype, self.shape, self.device)
        if 0 in self.shape:
            return dense
        axes = zip(self.shape, self.strides, dense.strides, strict=True)
        view = replace(dense, strides=tuple(own if n != 1 else usual for n, own, usual in axes))
        alignment = math.gcd(_CANONICAL_ALIGNMENT, self.offset * self.item_bytes)
        step = alignment // self.item_bytes
        offset = -(-view.reach()[0] // step) * step
        overaligned = alignment < _CANONICAL_ALIGNMENT and offset % (2 * step) == 0
        return replace(view, offset=offset + step if overaligned else offset)

    def __str__(self) -> str:
        word = f"{self.dtype}:{'x'.join(map(str, self.shape)) or 'scalar'}"
        if self.strides != _row_major(self.shape):
            swapped = len(self.shape) > 1 and _swap_last(_row_major(_swap_last(self.shape)))
            word += ":T" if self.strides == swapped else ":s=" + ",".join(map(str, self.strides))
        if self.offset:
            word += f":o={self.offset}"
        return f"{word}@{self.device}" if self.device else word


@dataclass(frozen=True)
class Problem:
    op: str
    operands: tuple[Operand, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)  # Already spelled.

    def line(self) -> str:
        pairs = (f"{name}={value}" for name, value in sorted(self.attributes.items()))
        return " ".join((self.op, *map(str, self.operands), *pairs))

    def canonical(self) -> "Problem":
        return replace(self, operands=tuple(operand.canonical() for operand in self.operands))

    def key(self) -> str:
        """The line that a lock file has it under."""
        operands = tuple(replace(operand.canonical(), device="") for operand in self.operands)
        return replace(self, operands=operands).line()


@dataclass(frozen=True)
class Requirements:
    deterministic: bool = False
    max_error: float | None = None

    def is_spelled(self, text: str) -> bool:
        """Whether these are the requirements of a job's pick."""
        words = ["deterministic"] if self.deterministic else []
        if self.max_error is not None:
            words.append(f"max_error={spell_number(self.max_error)}")
        return text == " ".join(words)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def spell_number(value: float) -> str:
    """As C++ writes it: the shorter of the fixed and scientific forms that read back exactly."""
    if isinstance(value, int) or not math.isfinite(value):
        return str(value)
    digits = next(n for n in range(17) if float(f"{value:.{n}e}") == value)
    scientific = f"{value:.{digits}e}"
    fixed = f"{value + 0.0:.{max(digits - int(scientific.partition('e')[2]), 0)}f}"
    return fixed if len(fixed) <= len(scientific) else scientific


def spell_word(text: str) -> str:
    """One short word for any text, which reads back as text and not as a number or a flag."""
    word = re.sub(r"[^A-Za-z0-9_.,:+\-/]", lambda found: f"%{ord(found[0]):02X}", text) or "%"
    if re.match(r"[\d+\-.,]|(true|false|inf|infinity|nan)$", word, re.IGNORECASE):
        word = f"%{ord(word[0]):02X}{word[1:]}"
    return word if len(word) <= 64 else f"{word[:47]}~{digest(text)}"


def check_op_name(name: object) -> str:
    if not isinstance(name, str) or not _OP_NAME.fullmatch(name) or "." not in name:
        raise InvalidArgument(
            "an op's name needs a dot, and may have only letters, digits and _.- "
            f'as in "myteam.attention"; got {name!r}'
        )
    return check_name("the op's name", name)


def is_printable(text: str) -> bool:
    return not _UNPRINTABLE.search(text)


def check_name(what: str, name: object) -> str:
    if not (isinstance(name, str) and name and is_printable(name)):
        raise InvalidArgument(f"{what} must be printable UTF-8 text, got {name!r}")
    if len(name.encode()) > LONGEST_NAME:
        raise InvalidArgument(f"{what} is above the limit of {LONGEST_NAME} bytes")
    return name
