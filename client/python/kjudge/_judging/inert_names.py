"""Which names a function only logs or waits by, so that they cannot change its result."""

import ast
import functools
import inspect
import types

from kjudge._base import revision

_REPORTS = frozenset(
    [
        "print",
        "sleep",
        "write",
        "write_text",
        "flush",
        "debug",
        "info",
        "warning",
        "warn",
        "error",
        "log",
    ]
)
_PURE = frozenset(
    ["str", "repr", "int", "float", "len", "format", "getpid", "time", "monotonic", "perf_counter"]
)


def is_inert(function: types.FunctionType, name: str) -> bool:
    """Of a global or a parameter. In doubt, it is not."""
    uses = _uses_in(function)
    return uses is not None and uses.is_inert(name, frozenset())


@functools.lru_cache(maxsize=1024)
def _uses_in(function: types.FunctionType) -> "_Uses | None":
    try:
        return _Uses(function, ast.parse(revision.source_of(function.__code__) or "?"))
    except SyntaxError:  # It has no source, or is a lambda in the middle of a statement.
        return None


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _only_reports(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and _name_of(call) in _REPORTS


class _Uses:
    def __init__(self, function: types.FunctionType, tree: ast.AST) -> None:
        self._function = function
        self._parents = {c: node for node in ast.walk(tree) for c in ast.iter_child_nodes(node)}
        self._reads = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        ]

    def is_inert(self, name: str, entered: frozenset[tuple[int, str]]) -> bool:
        if (id(self), name) in entered:
            return True
        entered |= {(id(self), name)}
        return all(self._ends_inertly(node, entered) for node in self._reads if node.id == name)

    def _ends_inertly(self, node: ast.AST, entered: frozenset[tuple[int, str]]) -> bool:
        """Follows a value outwards, to the call or statement that takes it."""
        parent = self._parents[node]
        if isinstance(parent, ast.keyword):
            return self._ends_inertly(parent, entered)
        if isinstance(parent, ast.Call) and _name_of(parent) not in _PURE:
            return (
                _name_of(parent) in _REPORTS and isinstance(self._parents[parent], ast.Expr)
            ) or (node is not parent.func and self._is_inert_argument(parent, node, entered))
        if isinstance(parent, ast.If):
            return all(map(_only_reports, (*parent.body, *parent.orelse)))
        if isinstance(parent, ast.Assign):
            names = [getattr(target, "id", "") for target in parent.targets]
            local = self._function.__code__.co_varnames
            return all(name in local and self.is_inert(name, entered) for name in names)
        return (
            isinstance(parent, ast.expr)
            and not isinstance(parent, ast.Lambda)
            and self._ends_inertly(parent, entered)
        )

    def _is_inert_argument(
        self, call: ast.Call, argument: ast.AST, entered: frozenset[tuple[int, str]]
    ) -> bool:
        callee = self._function.__globals__.get(getattr(call.func, "id", ""))
        if not inspect.isfunction(callee) or ast.Starred in map(type, call.args):
            return False
        code = callee.__code__
        positional = dict(
            zip(map(id, call.args), code.co_varnames[: code.co_argcount], strict=False)
        )
        name = argument.arg if isinstance(argument, ast.keyword) else positional.get(id(argument))
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        uses = _uses_in(callee)
        return name in named and uses is not None and uses.is_inert(str(name), entered)
