"""Which arguments a Triton kernel reads and writes, found by following pointers through its source.

It reads source, and not IR, so that it works alike with the compiler and with the interpreter,
which makes none. It takes the branches that constexprs decide, and errs towards a write.
"""

import ast
import builtins
import contextlib
import functools
import inspect
import itertools
import re
import textwrap
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_UNKNOWN: Any = object()
_DEEPEST_CALL = 12
_POINTERS = ("pointer", "block_pointer", "desc")
_NARROW = {"bf16": "bfloat16", "fp16": "float16"}
_POINTER_TYPE = object()
_EQUALITIES = {ast.Is: True, ast.Eq: True, ast.IsNot: False, ast.NotEq: False}


@dataclass
class Access:
    """Arguments by path, such as "out" or "tensors.1". "*table" is what the table points to."""

    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    accumulated: set[str] = field(default_factory=set)  # By atomics, which read and write.
    consulted: set[str] = field(default_factory=set)  # By atomics whose result it uses.
    flows: set[tuple[str, str]] = field(default_factory=set)  # From what it read to what it wrote.
    precisions: set[str] = field(default_factory=set)  # Narrow dtypes that it computes in.


@dataclass(frozen=True)
class Value:
    """What is known of a value in a kernel."""

    pointers: frozenset[str] = frozenset()  # The arguments that it may point into.
    sources: frozenset[str] = frozenset()  # Those that a number may have come from.
    constant: Any = _UNKNOWN
    items: Mapping[Any, "Value"] | None = None  # Of a tuple, by position and by name.

    @staticmethod
    def of_tuple(items: Mapping[Any, "Value"]) -> "Value":
        whole = _joined(*items.values())
        return Value(whole.pointers, whole.sources, items=items)

    def targets(self) -> frozenset[str]:
        """As an address. One that is made of numbers alone came from a table."""
        return self.pointers or self.as_pointer().pointers

    def as_pointer(self) -> "Value":
        return Value(self.pointers | {"*" + source.lstrip("*") for source in self.sources})


def _joined(*values: Value) -> Value:
    nothing = frozenset[str]()
    return Value(
        nothing.union(*(value.pointers for value in values)),
        nothing.union(*(value.sources for value in values)),
    )


def _either(first: Value, second: Value) -> Value:
    return first if first is second else _joined(first, second)


def kernel_function(value: Any) -> types.FunctionType | None:
    """The Python function inside a jit function, or inside a tuner or heuristics around one."""
    inner = value
    while any(kind.__module__.startswith("triton") for kind in type(inner).__mro__):
        inner = getattr(inner, "fn", None)
    return inner if inner is not value and inspect.isfunction(inner) else None


@functools.lru_cache(maxsize=1024)
def _parsed(function: types.FunctionType, source: str | None) -> Any:
    text = source or textwrap.dedent(inspect.getsource(function))
    return ast.parse(text[next(re.finditer(r"^def\s", text, re.MULTILINE)).start() :]).body[0]


def access_of(kernel: Any, arguments: Mapping[str, Value]) -> Access:
    access = Access()
    _Frame(kernel, access, 0).call([], arguments)
    return access


class _Frame:
    """One call of a jit function."""

    def __init__(self, kernel: Any, access: Access, depth: int) -> None:
        function = kernel_function(kernel)
        assert function is not None
        self._function = function
        self._tree = _parsed(function, getattr(kernel, "src", None))
        self._scope = {**vars(builtins), **inspect.getclosurevars(function).nonlocals}
        self._access = access
        self._depth = depth
        self._locals: dict[str, Value] = {}
        self._results: list[Value] = []
        self._discarded: ast.expr | None = None  # The expression that is a statement by itself.

    def call(self, positional: list[Value], keywords: Mapping[str, Value]) -> Value:
        rest = list(positional)
        for name, parameter in inspect.signature(self._function).parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                self._locals[name], rest = Value.of_tuple(dict(enumerate(rest))), []
            elif rest:
                self._locals[name] = rest.pop(0)
            else:
                missing = parameter.default is parameter.empty
                self._locals[name] = keywords.get(
                    name, Value() if missing else _known(parameter.default)
                )
        self._block(self._tree.body)
        return functools.reduce(_either, self._results) if self._results else Value()

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            value = self._evaluate(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._bind(target, value)
        elif isinstance(node, ast.AugAssign):
            self._bind(
                node.target, _joined(self._evaluate(node.target), self._evaluate(node.value))
            )
        elif isinstance(node, ast.If):
            self._branch(node)
        elif isinstance(node, ast.For | ast.While):
            self._loop(node)
        elif isinstance(node, ast.Return):
            self._results.append(self._evaluate(node.value) if node.value else Value())
        else:
            self._discarded = node.value if isinstance(node, ast.Expr) else None
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.stmt):
                    self._statement(child)
                else:
                    self._evaluate(child)

    def _branch(self, node: ast.If) -> None:
        if (test := self._evaluate(node.test).constant) is not _UNKNOWN:
            self._block(node.body if test else node.orelse)
            return
        before = dict(self._locals)
        self._block(node.body)
        taken, self._locals = self._locals, before
        self._block(node.orelse)
        self._merge(taken)

    def _loop(self, node: ast.For | ast.While) -> None:
        """Until another pass would teach nothing."""
        while True:
            before = dict(self._locals)
            if isinstance(node, ast.For):
                self._bind(node.target, _joined(self._evaluate(node.iter)))
            else:
                self._evaluate(node.test)
            self._block(node.body)
            self._merge(before)
            if _summary(self._locals) == _summary(before):
                return

    def _merge(self, other: Mapping[str, Value]) -> None:
        for name, value in other.items():
            self._locals[name] = _either(self._locals.get(name, value), value)

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._locals[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for place, part in enumerate(target.elts):
                self._bind(part, (value.items or {}).get(place, _joined(value)))
        elif isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
            self._bind(target.value, _joined(self._evaluate(target.value), value))

    def _evaluate(self, node: ast.AST) -> Value:
        if isinstance(node, ast.Constant):
            return Value(constant=node.value)
        if isinstance(node, ast.Name):
            outer = self._function.__globals__.get(node.id, self._scope.get(node.id, _UNKNOWN))
            return self._locals[node.id] if node.id in self._locals else _known(outer)
        if isinstance(node, ast.Attribute):
            return self._attribute(self._evaluate(node.value), node.attr)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.NamedExpr):
            self._bind(node.target, value := self._evaluate(node.value))
            return value
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            for loop in node.generators:
                self._bind(loop.target, _joined(self._evaluate(loop.iter)))
            return _joined(self._evaluate(node.elt))
        if (
            isinstance(node, ast.IfExp)
            and (test := self._evaluate(node.test).constant) is not _UNKNOWN
        ):
            return self._evaluate(node.body if test else node.orelse)
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        parts = [self._evaluate(child) for child in children]
        if isinstance(node, ast.Tuple | ast.List) and ast.Starred not in map(type, children):
            return Value.of_tuple(dict(enumerate(parts)))
        if isinstance(node, ast.Subscript) and type(parts[1].constant) is int and parts[0].items:
            return parts[0].items.get(parts[1].constant, _joined(parts[0]))
        if isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp):
            return _decided(node, parts)
        return _joined(*parts)

    def _attribute(self, owner: Value, name: str) -> Value:
        if owner.items and name in owner.items:
            return owner.items[name]
        if name in ("dtype", "type"):  # A pointer's type is one to cast addresses to.
            return Value(constant=_POINTER_TYPE) if owner.pointers else Value()
        if name in ("shape", "block_shape", "element_ty") or owner.constant is _POINTER_TYPE:
            return Value()
        if owner.constant is not _UNKNOWN:
            return _known(getattr(owner.constant, name, _UNKNOWN))
        return _joined(owner)

    def _call(self, node: ast.Call) -> Value:
        positional = [self._evaluate(argument) for argument in node.args]
        keywords = {str(keyword.arg): self._evaluate(keyword.value) for keyword in node.keywords}
        callee = self._evaluate(node.func)
        function = callee.constant
        name = getattr(function, "__name__", "<lambda>")
        if name == "<lambda>":  # An older interpreter leaves those in place of Triton's functions.
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        is_method = function is _UNKNOWN and isinstance(node.func, ast.Attribute)
        if is_method:
            positional.insert(0, callee)
        inner = kernel_function(function)
        package = str(getattr(inner or function, "__module__", "")).partition(".")[0]
        everything = [*positional, *keywords.values()]
        if inner is not None and package != "triton":
            unpacks = "None" in keywords or ast.Starred in map(type, node.args)
            if self._depth < _DEEPEST_CALL and not unpacks:
                with contextlib.suppress(OSError):  # It has no source.
                    return _Frame(function, self._access, self._depth + 1).call(
                        positional, keywords
                    )
        elif package in ("triton", "builtins", "math") or (is_method and name in _pure_methods()):
            first = [keywords[key] for key in _POINTERS if key in keywords] or everything[:1]
            if name.startswith("atomic_") and node is not self._discarded:
                self._access.consulted |= _joined(*first).targets()
            return self._primitive(name, _joined(*first), everything)
        return self._anything(everything)

    def _primitive(self, name: str, first: Value, everything: list[Value]) -> Value:
        access, whole = self._access, _joined(*everything)
        if name == "pointer_type":
            return Value(constant=_POINTER_TYPE)
        if name in ("to", "cast") and any(value.constant is _POINTER_TYPE for value in everything):
            return first if first.pointers else first.as_pointer()
        if name in ("to", "cast"):
            dtypes = {getattr(value.constant, "name", None) for value in everything}
            access.precisions |= {dtype for short, dtype in _NARROW.items() if short in dtypes}
        if name == "constexpr" and everything:
            return everything[0]
        if name.startswith("atomic_"):
            access.accumulated |= first.targets()
            access.flows.update(itertools.product(whole.sources, first.targets()))
        elif name in ("store", "scatter", "store_tensor_descriptor"):
            access.stored |= first.targets()
            access.flows.update(itertools.product(whole.sources, first.targets()))
            return Value()
        elif name in ("load", "load_tensor_descriptor") or (name == "gather" and first.pointers):
            access.loaded |= first.targets()
        elif re.search("store|scatter|asm|extern|async|copy|specialize", name):
            return self._anything(everything)
        else:
            if name == "dot" and all(value.constant != "ieee" for value in everything):
                access.precisions.add("tfloat32")
            return whole
        return Value(sources=first.targets())

    def _anything(self, everything: list[Value]) -> Value:
        whole = _joined(*everything)
        self._access.accumulated |= whole.pointers
        self._access.loaded |= whole.pointers
        return whole


@functools.cache
def _pure_methods() -> frozenset[str]:
    """And those of tensor descriptors, which `_primitive` tells apart."""
    import triton.language as tl

    return frozenset((*dir(tl.tensor), *dir(tl.tensor_descriptor)))


def _known(value: Any) -> Value:
    if type(value).__name__ == "pointer_type":
        return Value(constant=_POINTER_TYPE)
    return Value(constant=value.value if type(value).__name__ == "constexpr" else value)


def _summary(variables: Mapping[str, Value]) -> dict[str, Any]:
    return {
        name: (value.pointers, value.sources, value.constant is _UNKNOWN, value.items is None)
        for name, value in variables.items()
    }


def _decided(node: ast.Compare | ast.BoolOp | ast.UnaryOp, parts: list[Value]) -> Value:
    """A condition's outcome, if its constants settle it."""
    constants = [part.constant for part in parts]
    plain = [c for c in constants if isinstance(c, bool | int | float | str | None)]
    if isinstance(node, ast.BoolOp):
        settles = isinstance(node.op, ast.Or)
        if any(bool(constant) == settles for constant in plain) and all(
            type(constant) is bool for constant in plain
        ):
            return Value(constant=settles)
        if len(plain) == len(parts):
            return Value(constant=next((c for c in plain if bool(c) == settles), plain[-1]))
    elif isinstance(node, ast.UnaryOp):
        if isinstance(node.op, ast.Not) and plain:
            return Value(constant=not plain[0])
    elif len(parts) == len(plain) == 2 and type(node.ops[0]) in _EQUALITIES:
        return Value(constant=(plain[0] == plain[1]) == _EQUALITIES[type(node.ops[0])])
    return Value() if isinstance(node, ast.Compare) else _joined(*parts)


def argument_value(path: str, value: Any, is_constexpr: bool) -> Value:
    """Of an argument of a launch."""
    if isinstance(value, tuple):
        items = {n: argument_value(f"{path}.{n}", v, is_constexpr) for n, v in enumerate(value)}
        names = dict(zip(getattr(value, "_fields", ()), items.values(), strict=False))
        return Value.of_tuple({**items, **names})
    if hasattr(value, "data_ptr") or hasattr(value, "base"):
        return Value(pointers=frozenset([path]))
    sources = frozenset([path] if type(value) is int else [])
    if (
        is_constexpr
        or value is None
        or kernel_function(value)
        or type(value).__name__ == "constexpr"
    ):
        return Value(sources=sources, constant=_known(value).constant)
    return Value(sources=sources)
