"""What a compiled function is called with, read as Dynamo's own guards read it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch._dynamo.guards import _get_closure_vars

Locals = Mapping[str, Any]


class Unknowable(Exception):
    """A value cannot be had before the graph runs. The text completes "since ..."."""


def spell(source: Any) -> str:
    """As an expression in L and G, the function's locals and globals."""
    return str(source.name() if callable(source.name) else source.name)  # A method in torch 2.8.


class Namespace:
    def __init__(self, function_globals: Mapping[str, Any]) -> None:
        self._names = {**_get_closure_vars(), "G": function_globals}

    def reader(self, expressions: Iterable[str]) -> Callable[[Locals], tuple[Any, ...]]:
        listed = "".join(f"{expression}, " for expression in expressions)
        return eval(f"lambda L: ({listed})", self._names)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Inputs:
    """Of one call."""

    namespace: Namespace
    locals: Locals

    def read(self, expression: str) -> Any:
        return self.namespace.reader([expression])(self.locals)[0]


@dataclass(frozen=True)
class Formula:
    """A number that follows from the inputs, such as a dynamic size."""

    kind: type
    expression: Any  # SymPy's.
    sources: tuple[tuple[Any, str], ...]  # Where each of its symbols is read.

    @staticmethod
    def of(number: Any) -> "Formula":
        """For a SymInt, SymFloat or SymBool, or a plain number."""
        if isinstance(number, int | float):
            return Formula(type(number), number, ())
        node, sources = number.node, []
        for symbol in node.expr.free_symbols:
            known = node.shape_env.var_to_sources.get(symbol, ())
            if not (lasting := [source for source in known if not source.is_ephemeral()]):
                raise Unknowable("a size or a number in the call depends on a tensor's values")
            sources.append((symbol, spell(lasting[0])))
        return Formula(node.pytype, node.expr, tuple(sources))

    def value(self, inputs: Inputs) -> Any:
        if not self.sources:
            return self.kind(self.expression)
        values = {symbol: inputs.read(source) for symbol, source in self.sources}
        return self.kind(self.expression.subs(values))
