"""What Dynamo traces in place of an op's call."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis, Unsupported
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import ConstantVariable

from kjudge._adapters.dynamo.guard import PickGuard, interruption
from kjudge._adapters.dynamo.inputs import Inputs, Namespace, Unknowable
from kjudge._adapters.dynamo.parts import Call, PartReader
from kjudge._adapters.dynamo.replay import Recorder
from kjudge._adapters.dynamo.site import AnyOp, Site
from kjudge._base.warn import warn

# The names of ops with a variant that takes a graph for each size.
_size_bound: set[str] = set()


def call(op: AnyOp, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`_trace_the_pick` reads these locals, and sets `results`."""
    run, results = _run, None
    _trace_the_pick()
    if results is None:
        return run(op, _name_outside_the_graph(op, args, kwargs), args, kwargs)[0]
    return results[0]


def _run(op: AnyOp, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any]:
    owner = () if op._owner is None else (op._owner,)
    return (op._functions[name](*owner, *args, **kwargs),)


@torch.compiler.disable
def _name_outside_the_graph(op: AnyOp, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return op._pick(args, kwargs).name


@dataclass
class _Graph:
    """One of Dynamo's attempts at a function."""

    namespace: Namespace
    guard: PickGuard = field(default_factory=PickGuard)
    recorder: Recorder = field(default_factory=Recorder)

    @staticmethod
    def of(output: Any) -> "_Graph":
        if "kjudge_graph" not in vars(output):
            output.kjudge_graph = _Graph(Namespace(output.global_scope))
            if not output.export:
                output.kjudge_graph.guard.install()
        return output.kjudge_graph  # type: ignore[no-any-return]


@torch.compiler.assume_constant_result
def _trace_the_pick() -> None:
    """Dynamo runs this for real, while it traces `call`."""
    root: Any = InstructionTranslator.current_tx()
    output, tracer = root.output, root.output.current_tx
    if tracer is root:
        return  # The graph has been broken here, since no usable variant could be traced.
    interruption.throw()
    graph, local = _Graph.of(output), tracer.symbolic_locals
    op, site = _site_of(local, output, graph)
    # What Dynamo keeps from one attempt to the next.
    untraceable = vars(root.speculation_log).setdefault("kjudge_untraceable", {})
    site.untraceable = frozenset(untraceable.get(op.name, ()))
    default = next(iter(op._variants))
    prefer = default if op.name in _size_bound and _dynamic_sizes(output) else ""
    name = graph.guard.pick_for(site, output.local_scope, prefer)
    fixed_before = _fixed_sizes(output)
    arguments = [local["op"], ConstantVariable.create(name), local["args"], local["kwargs"]]
    try:
        local["results"] = local["run"].call_function(tracer, arguments, {})
    except RestartAnalysis:
        raise
    except Exception as error:
        if name == default or name in site.untraceable:
            raise
        if isinstance(error, Unsupported):
            error.remove_from_stats()
        why = str(error).strip().partition("\n")[0] or type(error).__name__
        warn(f"{op.name} does without {name} under torch.compile, which cannot trace it: {why}")
        untraceable.setdefault(op.name, set()).add(name)
        root.speculation_log.clear()
        raise RestartAnalysis(restart_reason=f"{name} cannot be traced") from None
    if name != default and _fixed_sizes(output) > fixed_before:
        _size_bound.add(op.name)
        graph.guard.spare_the_limit()


def _site_of(local: dict[str, Any], output: Any, graph: _Graph) -> tuple[AnyOp, Site]:
    inputs = Inputs(graph.namespace, output.local_scope)
    reader = PartReader(output, graph.recorder, inputs)
    op, source = local["op"].realize().value, reader.source_of(local["op"])
    known: Call | None = None
    try:
        if output.export and _dynamic_sizes(output):
            raise Unknowable("an exported graph serves sizes on which nothing has been checked")
        known = reader.read_call(local["args"], local["kwargs"])
    except Unknowable as why:
        warn(f"{op.name} is not tuned under torch.compile, and uses its default, since {why}")
    return op, Site(graph.namespace, op, source, known)


def _dynamic_sizes(output: Any) -> bool:
    return bool(output.shape_env.var_to_range)


def _fixed_sizes(output: Any) -> int:
    """How many dynamic sizes the graph has come to hold for one value only."""
    return sum(value.is_number for value in output.shape_env.replacements.values())
