"""The globals and held objects' fields that variants read. They bear on a verdict alone.

Ranks of one job often hold different ones, and must still declare the same variants.
"""

import copy
import dis
import inspect
import itertools
import re
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from kjudge._base import arrays, revision
from kjudge._judging.inert_names import is_inert
from kjudge._judging.reach import Reach

# A value that changes more often than this in one process is a variable, and not a setting.
_MOST_CHANGES = 8
_LONGEST_CONTAINER = 256
_MOST_FIELDS = 32  # Each is read on every call.
_MISSING = object()
_MUTATION = (
    r"\b{}(?:(?:\[.*?\]|\.\w+)*\.(?:add|append|clear|extend|insert|pop|remove|setdefault|update)\("
    r"|(?:\[.*?\]|\.\w+)+\s*[-+*/|]?=(?!=))"
)

_Step = tuple[bool, Hashable]  # Whether it is a subscript, and the key or attribute.
_variables: set[tuple[int, str]] = set()  # Globals, by their scope's id and their name.


def _chains_in(code: types.CodeType) -> Iterator[tuple[str, list[_Step]]]:
    """Each read of a global, with the attributes and constant subscripts that follow it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        if step.opname != "LOAD_GLOBAL":
            continue
        chain: list[_Step] = []
        rest = steps[at + 1 :]
        while len(rest) > 1:
            if rest[0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain.append((False, rest.pop(0).argval))
            elif rest[1].opname == "BINARY_SUBSCR" and rest[0].opname == "LOAD_CONST":
                chain.append((True, rest[0].argval))
                rest = rest[2:]
            else:
                break
        yield step.argval, chain


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict):
        items = (*value, *value.values()) if type(value) is dict else value
        return len(value) <= _LONGEST_CONTAINER and all(map(_is_plain, items))
    return revision.is_constant(value)


@dataclass
class _Read:
    scope: dict[str, Any]
    name: str
    steps: tuple[_Step, ...]
    seen: Any = None
    changes: int = 0

    def value(self) -> Any:
        """As far along its steps as they lead through data."""
        value = self.scope.get(self.name, _MISSING)
        for is_subscript, key in self.steps:
            if is_subscript and isinstance(value, dict | list | tuple):
                value = value.get(key) if isinstance(value, dict) else value
            elif not is_subscript and (
                arrays.is_record(value) or isinstance(value, type | types.ModuleType)
            ):
                value = inspect.getattr_static(value, str(key), _MISSING)
        return value

    def setting(self) -> Any:
        value = self.value()
        return value if _is_plain(value) else _MISSING

    def is_variable(self) -> bool:
        return (id(self.scope), self.name) in _variables


class ModuleValues:
    def __init__(self, reach: Reach) -> None:
        fields = (_Read(scope, name, ()) for scope, name in reach.fields_read())
        settings = (read for read in fields if revision.is_constant(read.value()))
        reads: dict[Hashable, _Read] = dict(enumerate(itertools.islice(settings, _MOST_FIELDS)))
        for function in reach.functions:
            scope, source = function.__globals__, revision.source_of(function.__code__) or ""
            for code in revision.code_objects(function.__code__):
                stores = [s for s in dis.get_instructions(code) if s.opname == "STORE_GLOBAL"]
                _variables.update((id(scope), store.argval) for store in stores)
                for name, steps in _chains_in(code):
                    if re.search(_MUTATION.format(re.escape(name)), source):
                        _variables.add((id(scope), name))
                    if not (revision.is_library(scope.get(name)) or is_inert(function, name)):
                        reads[(id(scope), name, *steps)] = _Read(scope, name, tuple(steps))
        self._reads = [read for read in reads.values() if read.setting() is not _MISSING]
        self._refresh()

    def have_changed(self) -> bool:
        """Since the last call. It is on the path of warm calls."""
        for read in self._reads:
            value = read.value() if read.steps else read.scope.get(read.name)
            if value is not read.seen and not _equal(value, read.seen):
                self._note_changes(_MOST_CHANGES)
                return True
        return False

    def disown_changes(self) -> None:
        """After a trial: what the variants themselves change is their state."""
        self._note_changes(0)

    def _note_changes(self, allowed: int) -> None:
        for read in self._reads:
            if not _equal(read.value(), read.seen):
                read.changes += 1
                if read.changes > allowed or read.setting() is _MISSING:
                    _variables.add((id(read.scope), read.name))
        self._refresh()

    def _refresh(self) -> None:
        self._reads = [read for read in self._reads if not read.is_variable()]
        for read in self._reads:
            value = read.value()
            read.seen = copy.deepcopy(value) if type(value) in (list, set, dict) else value
        self.settings = [(read.name, read.steps, read.seen) for read in self._reads]


def _equal(first: Any, second: Any) -> bool:
    try:
        return first is second or (type(first) is type(second) and bool(first == second))
    except (ValueError, RuntimeError):  # It holds a tensor now.
        return False
