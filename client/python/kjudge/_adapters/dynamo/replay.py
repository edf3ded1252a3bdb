"""Computes the real values of an op's arguments, by running the part of the graph that makes them.

That is an extra run on one rank, so it takes only torch's own functions, on plain tensors that
nothing changes in place. Collectives, custom ops and checkpointed blocks are never run.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.node import map_aggregate, map_arg

from kjudge._adapters.dynamo.inputs import Formula, Inputs, Unknowable, spell

_HARMLESS_MODULES = frozenset(
    (
        *("builtins", "math", "_operator", "torch", "torch._tensor", "torch.functional"),
        *("torch.nn.functional", "torch._ops.aten"),
        *(f"torch._C._{name}" for name in ("nn", "fft", "linalg", "special")),
    )
)


@dataclass(eq=False, repr=False)
class Step:
    """A copy of a graph's node. It has no `target` if it may not be run."""

    place: int
    target: Any = None  # A function, a method's name, a Formula, or an `_Input`.
    arguments: Any = ((), {})
    needs: tuple["Step", ...] = ()


@dataclass(frozen=True)
class _Input:
    source: str


class Recorder:
    """Follows one graph, with its subgraphs, while Dynamo builds it."""

    def __init__(self) -> None:
        self._steps: dict[Any, Step] = {}

    def catch_up(self, tracer: Any) -> None:
        if tracer.parent is not None:
            self.catch_up(tracer.parent)
        outside = {inner.node: outer.node for outer, inner in tracer.lifted_freevars.items()}
        for node in tracer.graph.nodes:
            if node not in self._steps:
                self._steps[node] = self._steps.get(outside.get(node)) or self._copy(node)

    def step_for(self, node: Any) -> Step:
        return self._steps.get(node) or Step(-1)

    def runnable(self) -> set[Step]:
        """As of now, since a change in place is no input of the nodes that come after it."""
        changed = {step for node, step in self._steps.items() if not _is_pristine(node)}
        found: set[Step] = set()
        for step in self._steps.values():
            if step.target is not None and step not in changed and found.issuperset(step.needs):
                found.add(step)
        return found

    def _copy(self, node: Any) -> Step:
        step, example = Step(len(self._steps)), node.meta.get("example_value")
        if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
            with contextlib.suppress(Unknowable):
                step.target = Formula.of(example)
        elif node.op == "placeholder":
            given = node.meta.get("grapharg")
            if given is not None and given.source is not None:
                step.target = _Input(spell(given.source))
        elif node.op == "call_method" or (node.op == "call_function" and _is_harmless(node.target)):
            step.target = node.target
            step.arguments = map_arg((node.args, node.kwargs), self.step_for)  # type: ignore[arg-type]
            step.needs = tuple(map(self.step_for, node.all_input_nodes))
        return step


def _is_harmless(function: Any) -> bool:
    return getattr(function, "__module__", None) in _HARMLESS_MODULES


def _is_pristine(node: Any) -> bool:
    example = node.meta.get("example_value")
    if not isinstance(example, torch.Tensor):
        return True
    return type(example) is FakeTensor and not example.is_inference() and example._version == 0


def replay(wanted: Iterable[Step], inputs: Inputs) -> Iterator[tuple[Step, Any]]:
    """Each of them that could be computed, with its value. Values are freed as soon as can be."""
    goals = set(wanted)
    steps, unseen = set(goals), list(goals)
    while unseen:
        new = set(unseen.pop().needs) - steps
        steps |= new
        unseen += new
    uses = Counter(need for step in steps for need in step.needs)
    values: dict[Step, Any] = {}
    for step in sorted(steps, key=lambda step: step.place):
        # It may rest on a context that the graph enters, such as autocast or vmap.
        with contextlib.suppress(Exception), torch.no_grad():
            values[step] = _run(step, values, inputs)
        if step in goals and step in values:
            yield step, values[step]
        for need in step.needs:
            uses[need] -= 1
            if not uses[need]:
                values.pop(need, None)


def _run(step: Step, values: dict[Step, Any], inputs: Inputs) -> Any:
    if isinstance(step.target, Formula):
        return step.target.value(inputs)
    if isinstance(step.target, _Input):
        value = inputs.read(step.target.source)
        # A batch norm updates its statistics, and does not declare it.
        return value.clone() if isinstance(value, torch.Tensor) and value.dim() == 1 else value

    def value_of(argument: Any) -> Any:
        return values[argument] if isinstance(argument, Step) else argument

    args, kwargs = map_aggregate(step.arguments, value_of)
    if isinstance(step.target, str):
        return getattr(args[0], step.target)(*args[1:], **kwargs)
    return step.target(*args, **kwargs)
