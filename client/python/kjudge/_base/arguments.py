"""Turns a call's arguments into a problem, and into a quick key for its cached pick.

Calls with equal keys must have equal problems.
"""

import copy
import dataclasses
import enum
import functools
import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from kjudge._base import arrays, problem
from kjudge._base.problem import Operand, Problem

_SCALARS = (bool, int, float, complex, str, bytes, type(None), enum.Enum, np.generic)
_NO_SETTINGS = frozenset(("training", "in_features", "out_features"))
_PLACE_IN_MODEL = re.compile(r"(layer|block)_(idx|id|index|number)")


def spell_value(value: Any) -> str:
    """An object with no plain value is spelled by its kind alone."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, enum.Enum):
        return problem.spell_word(str(value.name))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63):
        return problem.spell_number(value)
    if _is_integers(value):
        joined = ",".join(str(int(item)) for item in value)
        return joined if len(joined) <= problem.LONGEST_NAME else problem.spell_word(joined)
    return problem.spell_word(_text_of(value))


def spell_built_in_value(value: Any) -> str:
    """A built-in op's attribute stands for its contents, where an external op's may be anything."""
    if value is int or value is float or (isinstance(value, type) and issubclass(value, np.number)):
        return str(np.dtype(value))
    if isinstance(value, range):
        value = list(value)
    elif arrays.is_tensor(value):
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
    if arrays.is_module(value) and not value.training:
        return f"{kind.__name__}.eval"
    named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
    if named or kind.__module__.startswith("triton."):
        return str(getattr(value, "__name__", kind.__name__))
    return kind.__name__


class ProblemBuilder:
    """What a problem has no room for goes into a digest, so that no call is refused."""

    def __init__(self, op: str) -> None:
        self.op = op
        self._operands: list[Operand] = []
        self._attributes: dict[str, str] = {}
        self._rest: list[str] = []
        self._refinements: list[tuple[str, Any]] = []
        self._tensor_counts: dict[str, int] = {}  # By positional argument, if it has tensors.
        self._has_nested_tensors = False

    @staticmethod
    def like(op: str, other: Problem) -> "ProblemBuilder":
        """With the operands and attributes of another op's problem."""
        builder = ProblemBuilder(op)
        builder._operands, builder._attributes = list(other.operands), dict(other.attributes)
        return builder

    def add_operand(self, operand: Operand, tensor: Any) -> None:
        if len(operand.shape) > problem.MOST_AXES or len(self._operands) == problem.MOST_OPERANDS:
            self._rest.append(str(dataclasses.replace(operand.canonical(), device="")))
        else:
            self._operands.append(operand)
        if (dtype := arrays.library_dtype(tensor)) not in arrays.DTYPES:
            self.add_attribute(f"dtype{len(self._operands)}", dtype)

    def add_attribute(self, name: str, value: Any) -> None:
        name = re.sub(r"[^a-z0-9_.]", "_", name.lower())[:200] or "_"
        while name in self._attributes or name == "rest":
            name += "_"
        if len(self._attributes) < problem.MOST_ATTRIBUTES - 1:
            self._attributes[name] = spell_value(value)
        else:
            self._rest.append(f"{name}={spell_value(value)}")

    def refine(self, name: str, value: Any) -> None:
        """Adds an attribute or an operand that a coarse lock file's problems lack."""
        self._refinements.append((name, value))

    def leave_out_fields(self, names: set[str]) -> None:
        """Numbers that the call itself assigns, such as a cache's position, change every time."""
        self._refinements = [
            (path, value)
            for path, value in self._refinements
            if not (path.rpartition(".")[2] in names and type(value) in (int, float))
        ]

    def add_keyed(self, name: str, value: Any) -> None:
        """A value of a Triton kernel's `key`, where a tensor stands for its shape."""
        self.add_attribute(name, value.shape if arrays.is_torch(value) else value)
        for path, leaf in () if _is_integers(value) else arrays.leaves(value, name):
            if path != name:
                self.refine(path, leaf.shape if arrays.is_torch(leaf) else leaf)
            self._refinements += _inside(path, leaf)

    def add_argument(self, name: str, value: Any, by_keyword: bool) -> None:
        if _is_integers(value):
            self.add_attribute(name, value)
            return
        for path, leaf in arrays.leaves(value, name):
            if not arrays.is_tensor(leaf):
                self.add_attribute(path, leaf)
                self._refinements += _inside(path, leaf) if name != "self" else ()
                continue
            self.add_operand(_operand_for(leaf), leaf)
            if by_keyword:
                self.add_attribute(path, "tensor")
            elif isinstance(value, dict):
                self.refine(path, "tensor")
            if not by_keyword and not arrays.is_module(value):
                self._tensor_counts[name] = self._tensor_counts.get(name, 0) + 1
                self._has_nested_tensors |= path != name

    def build(self, refined: bool = True) -> Problem:
        whole = copy.copy(self)
        whole._operands, whole._rest = list(self._operands), list(self._rest)
        whole._attributes = dict(self._attributes)
        for name, value in self._refinements if refined else ():
            if isinstance(value, tuple) and value and isinstance(value[0], Operand):
                whole.add_operand(*value)
                value = "tensor"
            whole.add_attribute(name, value)
        if refined and self._has_nested_tensors and len(self._tensor_counts) > 1:
            whole.add_attribute("groups", list(self._tensor_counts.values()))
        rest = {"rest": "x" + problem.digest(" ".join(whole._rest))} if whole._rest else {}
        return Problem(self.op, tuple(whole._operands), whole._attributes | rest)


def _operand_for(tensor: Any) -> Operand:
    operand = arrays.operand_of(tensor)
    # NumPy promises no alignment, and reading an array's address is slow.
    is_array = isinstance(tensor, np.ndarray)
    return dataclasses.replace(operand, offset=operand.reach()[0]) if is_array else operand


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, _SCALARS) or type(value).__name__ == "dtype"


def _settings_of(module: Any) -> list[tuple[str, Any]]:
    """Of it and its submodules, but for what shapes say and which of a model's layers they are."""
    return [
        (f"{path}.{name}", value)
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if name[0] != "_" and name not in _NO_SETTINGS and _is_immutable(value)
        if not _PLACE_IN_MODEL.fullmatch(name)
    ]


def _inside(path: str, value: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """An object's immutable fields and its tensors. A list of plain values is a log."""
    if arrays.is_module(value):
        if settings := _settings_of(value):
            yield f"{path}.settings", "x" + problem.digest(repr(settings))
    elif isinstance(value, functools.partial):
        parts = {"function": value.func, "args": value.args, **value.keywords}
        yield from _inside(path, types.SimpleNamespace(**parts), depth)
    elif isinstance(value, types.FunctionType) and value.__name__ == "<lambda>":
        code = value.__code__
        constants = [constant for constant in code.co_consts if _is_immutable(constant)]
        yield f"{path}.code", "x" + problem.digest(repr((code.co_code, code.co_names, constants)))
    elif isinstance(value, frozenset | set):
        yield f"{path}.members", " ".join(sorted(map(spell_value, value)))
    elif depth and arrays.is_record(value):
        for name, field in sorted(arrays.fields_of(value).items()):
            is_fixed = not isinstance(field, list | dict | set)
            for place, leaf in arrays.leaves(field, f"{path}.{name}"):
                if arrays.is_tensor(leaf):
                    yield place, (_operand_for(leaf), leaf)
                elif is_fixed and (_is_immutable(leaf) or isinstance(leaf, types.FunctionType)):
                    yield place, leaf
                elif not isinstance(leaf, set):
                    yield from _inside(place, leaf, depth - 1)


def _odd_tensor_key(tensor: Any) -> Hashable:
    return type(tensor).__name__, tensor.dtype, arrays.operand_of(tensor), tensor.requires_grad


def _numpy_key(array: Any) -> Hashable:
    return array.dtype, array.shape, array.strides


def _float_key(value: float) -> Hashable:
    return (float, value) if value == value else "nan"


def _object_key(value: Any) -> Hashable:
    inside = [
        (path, *key_of((item[1] if type(item) is tuple else item,)))
        for path, item in _inside("", value)
    ]
    return spell_value(value), *inside


def _nested_key(value: Any) -> Hashable:
    return tuple(
        (path, _object_key(leaf) if arrays.is_module(leaf) else tuple(key_of((leaf,))))
        for path, leaf in arrays.leaves(value)
    )


def _reader_for(value: Any) -> Callable[[Any], Hashable]:
    kind: Any = type(value)
    if isinstance(value, np.ndarray):
        return _numpy_key
    if arrays.is_torch(value):
        torch = sys.modules["torch"]
        _plain_tensors.update((torch.Tensor, torch.nn.Parameter))
        return _odd_tensor_key
    if kind is float:
        return _float_key
    if kind in (bool, str, type(None)):
        return lambda value: (kind, value)
    if isinstance(value, list | tuple):
        return lambda items: tuple(key_of(items))
    if isinstance(value, dict) or dataclasses.is_dataclass(kind) or arrays.is_module(value):
        return _nested_key
    has_inside = isinstance(value, functools.partial | types.FunctionType | frozenset | set)
    return _object_key if has_inside or arrays.is_record(value) else spell_value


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
