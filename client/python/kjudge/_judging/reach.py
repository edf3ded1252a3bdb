"""What a variant can get at other than through its arguments, found from the names in its code."""

import collections
import dis
import functools
import inspect
import random
import types
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge._base import arrays, revision

_SEQUENCES = (list, tuple, collections.deque, set, frozenset)
_LONGEST_CONTAINER = 10_000  # A longer one is a data set, and not a variant's state.
_MODULE_PLUMBING = ("_hooks", "_hooks_with_kwargs", "_hooks_always_called")


class Cell(MutableMapping[str, Any]):
    """A closure's variable, as a mapping with one name."""

    def __init__(self, name: str, cell: types.CellType) -> None:
        self._name = name
        self._cell = cell

    def __getitem__(self, name: str) -> Any:
        try:
            return self._cell.cell_contents
        except ValueError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        self._cell.cell_contents = value

    def __delitem__(self, name: str) -> None:
        del self._cell.cell_contents

    def __iter__(self) -> Iterator[str]:
        return iter([self._name] if self._name in self else [])

    def __len__(self) -> int:
        return len(list(self))


class Attributes(MutableMapping[str, Any]):
    """Those of a class, or an object's slots, which have no dict that can be written."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def _all(self) -> Mapping[str, Any]:
        owner = self._owner
        return vars(owner) if inspect.isclass(owner) else arrays.fields_of(owner)

    def __getitem__(self, name: str) -> Any:
        return self._all()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self._owner, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


@dataclass
class Holder:
    """A mapping or a list, in which a variant could rebind something."""

    path: str
    container: Any
    names: set[str] | None = None  # Of a scope: the variables that are reached.
    is_module: bool = False


@dataclass(frozen=True)
class _Names:
    all: frozenset[str]
    of_globals: frozenset[str]
    counters: frozenset[str]  # Variables that are read only to be written back.
    assigned_fields: frozenset[str]


@functools.lru_cache(maxsize=4096)
def _names_in(function_code: types.CodeType) -> _Names:
    codes = list(revision.code_objects(function_code))
    uses = collections.Counter(
        (step.opname, step.argval)
        for code in codes
        for step in dis.get_instructions(code)
        if step.opname.endswith(("_GLOBAL", "_DEREF", "STORE_ATTR"))
    )
    texts = {text for code in codes for text in code.co_consts if isinstance(text, str)}
    return _Names(
        frozenset(texts.union(*(code.co_names for code in codes))),
        frozenset(name for step, name in uses if step.endswith("_GLOBAL")),
        frozenset(
            name
            for (step, name), count in uses.items()
            if step in ("STORE_GLOBAL", "STORE_DEREF")
            and uses[step.replace("STORE", "LOAD"), name] <= count
        ),
        frozenset(name for step, name in uses if step == "STORE_ATTR"),
    )


class Reach:
    """Follows closures, globals, containers, torch modules, and the attributes that code names.

    It does not enter other installed packages' functions, whose state is their own affair.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: dict[int, tuple[str, Any]] = {}  # By id, with a name for messages.
        self.holders: dict[int, Holder] = {}
        self.generators: list[Any] = []
        self.functions: list[types.FunctionType] = []
        self.counters: set[str] = set()
        self.assigned_fields: set[str] = set()  # They are state, and not settings.
        self.is_compiled = False  # By torch.compile, in some part.
        self._homes: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._names = {"__call__", "forward", "backward", "setup_context"}
        self._owners: list[tuple[str, Any, set[str]]] = []  # With the names followed so far.
        self._pending = collections.deque(("", root) for root in roots)
        self._homes.update(revision.home_of(root) for _, root in self._pending)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for path, owner, followed in self._owners:
                self._follow_attributes(path, owner, followed)

    def fields_read(self) -> Iterator[tuple[dict[str, Any], str]]:
        """The fields of reached objects that the program's own code names and never assigns."""
        named = set[str]().union(*(function.__code__.co_names for function in self.functions))
        for _, owner, _ in self._owners:
            if arrays.is_record(owner) or arrays.is_module(owner):
                fields = getattr(owner, "__dict__", {})
                for name in sorted((named & fields.keys()) - self.assigned_fields - {"training"}):
                    yield fields, name

    def _add(self, path: str, name: Any, value: Any) -> None:
        self._pending.append((f"{path}.{name}" if path else str(name), value))

    def _visit(self, path: str, value: Any) -> None:
        if isinstance(value, int | float | str | bytes | None) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if arrays.is_tensor(value):
            self.tensors[id(value)] = (path, value)
        elif isinstance(value, (dict, *_SEQUENCES)):
            self._container(path, value)
        elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random) or (
            type(value).__name__ == "Generator" and hasattr(value, "get_state")
        ):
            self.generators.append(value)
        elif inspect.isfunction(value):
            self._function(value)
        elif inspect.ismethod(value) or inspect.isbuiltin(value):
            self._add(path, "", getattr(value, "__func__", None))
            self._add("", "self", None if inspect.ismodule(value.__self__) else value.__self__)
        elif isinstance(value, functools.partial):
            self._pending += ((path, part) for part in (value.func, value.args, value.keywords))
        elif arrays.is_module(value):
            self._module(path, value)
        elif type(value).__module__ == "kjudge._adapters.op":
            self._pending.append((path, tuple(value._variants.values())))
        elif any(kind.__module__ == "torch.optim.optimizer" for kind in type(value).__mro__):
            self.holders[id(value.state)] = Holder(path, value.state)
            self._pending.append((path, (*value.state.values(), value.param_groups)))
        elif type(value).__name__ == "CustomOpDef":
            self._pending.append((path, (value._init_fn, value._backward_fn)))
        elif arrays.is_record(value) or self._is_own(value):
            self._owners.append((path, value, set()))
        elif isinstance(value, functools._lru_cache_wrapper):
            self._pending.append((path, value.__wrapped__))

    def _is_own(self, value: Any) -> bool:
        """Of a class or a Python module."""
        module = inspect.getmodule(value) if inspect.isclass(value) else value
        if not inspect.ismodule(module):
            return inspect.isclass(value) and value.__module__ != "builtins"
        file = vars(module).get("__file__")
        return file is not None and not self._is_foreign(module.__name__, file)

    def _is_foreign(self, module: str, file: str) -> bool:
        return all(revision.is_foreign(module, file, home) for home in self._homes)

    def _container(self, path: str, value: Any) -> None:
        if len(value) > _LONGEST_CONTAINER:
            return
        if isinstance(value, dict | list | collections.deque):
            self.holders.setdefault(id(value), Holder(path, value))
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            self._add(path, key, item)

    def _module(self, path: str, module: Any) -> None:
        fields = vars(module)
        self.is_compiled |= fields.get("_compiled_call_impl") is not None or "dynamo_ctx" in fields
        self.holders[id(fields)] = Holder(path, fields, is_module=True)
        for name, value in fields.items():
            if name in ("_parameters", "_buffers", "_modules"):
                self._pending.append((path, value))
            elif name in ("_forward_hooks", "_forward_pre_hooks"):
                self._pending += ((path, hook) for hook in value.values())
            elif not name.endswith(_MODULE_PLUMBING) and (
                isinstance(value, (dict, *_SEQUENCES)) or arrays.is_tensor(value)
            ):
                self._add(path, name, value)
        self._owners.append((path, module, set()))

    def _function(self, function: types.FunctionType) -> None:
        self.is_compiled |= hasattr(function, "_torchdynamo_orig_callable")
        self._add("", "", getattr(function, "__wrapped__", None))
        module = str(function.__globals__.get("__name__"))
        if module.partition(".")[0] in (*revision.LIBRARIES, "kjudge"):
            return
        names = _names_in(function.__code__)
        self._names |= names.all  # A library's methods, too, work on their object's attributes.
        if function.__name__ != "__init__":
            self.assigned_fields |= names.assigned_fields
        if self._is_foreign(module, function.__code__.co_filename):
            return
        self.functions.append(function)
        self.counters |= names.counters
        self._scope("", function.__globals__, names.of_globals)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            variable = self.holders.setdefault(id(cell), Holder("", Cell(name, cell), {name}))
            self._add("", name, variable.container.get(name))
        self._add("", "default", (function.__defaults__, function.__kwdefaults__))
        self._owners.append((function.__name__, function, set()))

    def _scope(self, path: str, scope: dict[str, Any], names: Iterable[str]) -> None:
        holder = self.holders.setdefault(id(scope), Holder(path, scope, set()))
        for name in sorted(names):
            if holder.names is not None:
                holder.names.add(name)
            self._add(path, name, scope.get(name))

    def _follow_attributes(self, path: str, owner: Any, followed: set[str]) -> None:
        if not (names := self._names - followed):
            return
        followed |= names
        if inspect.ismodule(owner):
            self._scope(path, vars(owner), names & vars(owner).keys())
            return
        kinds = owner.__mro__ if inspect.isclass(owner) else type(owner).__mro__
        kinds = tuple(kind for kind in kinds if not _is_plumbing(kind))
        scopes: list[Mapping[str, Any]] = [vars(kind) for kind in kinds]
        for kind in kinds:
            holder = self.holders.setdefault(id(kind), Holder(path, Attributes(kind), set()))
            holder.names = (holder.names or set()) | (names & vars(kind).keys())
        if not inspect.isclass(owner):
            scopes.append(arrays.fields_of(owner))
            fields = getattr(owner, "__dict__", None)
            key, container = (owner, Attributes(owner)) if fields is None else (fields, fields)
            self.holders.setdefault(id(key), Holder(path, container))
        for scope in scopes:
            for name in sorted((names | {"__getitem__"}) & scope.keys()):
                member = scope[name]
                if isinstance(member, property | staticmethod | classmethod):
                    member = member.fget if isinstance(member, property) else member.__func__
                self._add(path, name, member)


def _is_plumbing(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in (*revision.LIBRARIES, "builtins")
