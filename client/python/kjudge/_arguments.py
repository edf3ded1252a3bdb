"""Turns a call's arguments into a problem, and into a quick key for its cached pick.

Calls with equal keys must have equal problems.
"""

import dataclasses
import enum
import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from kjudge import _problem, _tensors
from kjudge._problem import Operand, Problem


def spell_value(value: Any) -> str:
    """An object with no plain value is spelled by its kind alone."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, enum.Enum):
        return _problem.spell_word(str(value.name))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63):
        return _problem.spell_number(value)
    if _is_integers(value):
        joined = ",".join(str(int(item)) for item in value)
        return joined if len(joined) <= _problem.LONGEST_NAME else _problem.spell_word(joined)
    return _problem.spell_word(_text_of(value))


def spell_built_in_value(value: Any) -> str:
    """A built-in op's attribute stands for its contents, where an external op's may be anything."""
    if value is int or value is float or (isinstance(value, type) and issubclass(value, np.number)):
        return str(np.dtype(value))
    if isinstance(value, range):
        value = list(value)
    elif _tensors.is_tensor(value):
        value = value.tolist()
    if isinstance(value, list | tuple) and not value:
        return "scalar"
    if isinstance(value, str) and re.fullmatch(r"[\w.,+\-]+", value, re.ASCII):
        return value
    return spell_value(value)


def _is_integers(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) > 0
        and all(isinstance(item, int | np.integer) and not isinstance(item, bool) for item in value)
    )


def _text_of(value: Any) -> str:
    kind = type(value)
    if value is None:
        return "none"
    if isinstance(value, int | str | bytes | complex | slice | range | np.dtype | np.generic):
        return str(value)
    if kind.__module__.partition(".")[0] in ("torch", "triton"):
        if kind.__name__ in ("dtype", "layout", "memory_format"):
            return str(value)
        if kind.__name__ == "constexpr":
            return spell_value(value.value)
        if kind.__name__ == "device":
            return str(value.type)  # The ordinal differs between ranks.
    if _tensors.is_module(value) and not value.training:
        return f"{kind.__name__}.eval"
    named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
    if named or kind.__module__.startswith("triton."):
        return str(getattr(value, "__name__", kind.__name__))
    return kind.__name__


class ProblemBuilder:
    """What a problem has no room for goes into a digest, so that no call is refused."""

    def __init__(self, op: str) -> None:
        self._op = op
        self._operands: list[Operand] = []
        self._attributes: dict[str, str] = {}
        self._rest: list[str] = []

    def add_operand(self, operand: Operand, tensor: Any) -> None:
        if len(operand.shape) > _problem.MOST_AXES or len(self._operands) == _problem.MOST_OPERANDS:
            self._rest.append(str(dataclasses.replace(operand.canonical(), device="")))
        else:
            self._operands.append(operand)
        if (dtype := _tensors.library_dtype(tensor)) not in _tensors.DTYPES:
            self.add_attribute(f"dtype{len(self._operands)}", dtype)

    def add_attribute(self, name: str, value: Any) -> None:
        name = re.sub(r"[^a-z0-9_.]", "_", name.lower())[:200] or "_"
        while name in self._attributes or name == "rest":
            name += "_"
        if len(self._attributes) < _problem.MOST_ATTRIBUTES - 1:
            self._attributes[name] = spell_value(value)
        else:
            self._rest.append(f"{name}={spell_value(value)}")

    def add_argument(self, name: str, value: Any, by_keyword: bool) -> None:
        if _is_integers(value):
            self.add_attribute(name, value)
            return
        for path, leaf in _tensors.leaves(value, name):
            if not _tensors.is_tensor(leaf):
                self.add_attribute(path, leaf)
                continue
            operand = _tensors.operand_of(leaf)
            if isinstance(leaf, np.ndarray):
                # NumPy promises no alignment, and reading an array's address is slow.
                operand = dataclasses.replace(operand, offset=operand.reach()[0])
            self.add_operand(operand, leaf)
            if by_keyword:
                self.add_attribute(path, "tensor")

    def build(self) -> Problem:
        rest = {"rest": "x" + _problem.digest(" ".join(self._rest))} if self._rest else {}
        return Problem(self._op, tuple(self._operands), self._attributes | rest)


def _odd_tensor_key(tensor: Any) -> Hashable:
    return type(tensor).__name__, tensor.dtype, _tensors.operand_of(tensor), tensor.requires_grad


def _numpy_key(array: Any) -> Hashable:
    return array.dtype, array.shape, array.strides


def _float_key(value: float) -> Hashable:
    return (float, value) if value == value else "nan"


def _nested_key(value: Any) -> Hashable:
    return tuple(
        (path, spell_value(leaf) if _tensors.is_module(leaf) else tuple(key_of((leaf,))))
        for path, leaf in _tensors.leaves(value)
    )


def _reader_for(value: Any) -> Callable[[Any], Hashable]:
    kind: Any = type(value)
    if isinstance(value, np.ndarray):
        return _numpy_key
    if _tensors.is_torch(value):
        torch = sys.modules["torch"]
        _plain_tensors.update((torch.Tensor, torch.nn.Parameter))
        return _odd_tensor_key
    if kind is float:
        return _float_key
    if kind in (bool, str, type(None)):
        return lambda value: (kind, value)
    if isinstance(value, list | tuple):
        return lambda items: tuple(key_of(items))
    if isinstance(value, dict) or dataclasses.is_dataclass(kind) or _tensors.is_module(value):
        return _nested_key
    return spell_value


_readers: dict[type, Callable[[Any], Hashable]] = {}
_plain_tensors: set[type] = set()


def key_of(values: Iterable[Any]) -> list[Hashable]:
    """Most of a warm call's time is here, so the common kinds are read in line."""
    key: list[Hashable] = []
    for value in values:
        kind = type(value)
        if kind in _plain_tensors:
            try:
                key += (
                    value.dtype,
                    value.shape,
                    value.is_contiguous() or value.stride(),
                    value.storage_offset() & 63,  # Its alignment follows from that.
                    value.get_device(),  # Quicker to compare than its `device`.
                    value.requires_grad,
                )
            except RuntimeError:  # Sparse and nested tensors have no strides.
                key.append(_odd_tensor_key(value))
        elif kind is int:
            key.append(value)
        elif kind in _readers:
            key.append(_readers[kind](value))
        else:
            _readers[kind] = _reader_for(value)
            key += key_of((value,))
    return key
