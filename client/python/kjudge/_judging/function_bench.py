"""Runs a Python variant on copies of its arguments, and collects all that it did."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kjudge._base import arrays
from kjudge._judging import allocations, elements, values
from kjudge._judging.addresses import tensors_behind
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import parts_of
from kjudge._judging.copies import Arguments, Copier, deep_copy
from kjudge._judging.gradients import Backward
from kjudge._judging.held_state import HeldState
from kjudge._judging.reach import Reach
from kjudge._judging.subject import KeyedByIdentity, Unjudgeable
from kjudge._judging.timing import Sample

OUTPUT, ARGUMENT, STATE = "the output", "after the call, argument ", "after the call, the state "
RunOnce = Callable[[str, Callable[[], Any]], tuple[Any, Sample]]


@dataclass(frozen=True)
class Call:
    variants: Mapping[str, Callable[..., Any]]
    arguments: Arguments
    reached_from: Mapping[str, Any]  # By variant: where to look for the state that it holds.
    gradients: bool


@dataclass
class Outcome:
    """Its tensors are copies, which later calls leave alone."""

    output: Any
    results: dict[str, Any]  # The parts of the output, and the gradients.
    changed: dict[str, Any]  # The arguments and state that differ from before.
    touched: set[str]  # Those that were written or returned, whether they differ or not.
    positions: dict[tuple[str, int | None], int]  # Integers beside tensors, by name and holder.
    strayed: bool
    sample: Sample

    def floats(self) -> list[Any]:
        parts = (*self.results.values(), *self.changed.values())
        return [part for part in parts if arrays.is_tensor(part) and elements.is_float(part)]

    def shows_something(self) -> bool:
        return any(map(_can_differ, (*self.results.values(), *self.changed.values())))


def _can_differ(part: Any) -> bool:
    if not arrays.is_tensor(part):
        return part is not None and not isinstance(part, type)
    return values.has_finite(part) if elements.is_float(part) else elements.count_of(part) > 0


def _require_repeatable(inputs: Iterable[Any]) -> None:
    for value in inputs:
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            raise Unjudgeable("an argument is an iterator, which a trial would use up")
        if arrays.is_lazy(value):
            raise Unjudgeable("a lazy module has not made its weights yet")


def _are_indices_on_a_device(part: Any) -> bool:
    return arrays.is_torch(part) and bool(arrays.device_of(part)) and not elements.is_float(part)


def _version_of(tensor: Any) -> int:
    return tensor._version if arrays.is_torch(tensor) and not tensor.is_inference() else 0


def _kept(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: elements.copy_of(p) if arrays.is_tensor(p) else p for name, p in parts.items()}


class FunctionBench:
    def __init__(self, call: Call, keeps_output: bool) -> None:
        """With `keeps_output`, the output itself is wanted, and not only its parts."""
        self._call = call
        self._keeps_output = keeps_output
        _require_repeatable(call.arguments.tensors().values())
        self.copier = Copier(call.arguments, call.gradients)
        self._reach = Reach((*call.reached_from.values(), *self.copier.uncopied))
        _require_repeatable((*self.copier.uncopied, *(t for _, t in self._reach.tensors.values())))
        self.state = HeldState(self._reach, tensors_behind(self.copier.tensors.values()))
        self._backward = Backward(self._reach if call.gradients else None)
        # The values before the call, by the name of their part.
        self.originals = {ARGUMENT + path: t for path, t in self.copier.tensors.items()}
        self.originals |= {STATE + path: t for path, t in self.state.values_before().items()}

    def copy(self, inputs: Mapping[str, Any], widen: bool = False) -> Arguments:
        by_path = {name.removeprefix(ARGUMENT): tensor for name, tensor in inputs.items()}
        return self.copier.copy(by_path, widen)

    def restore_state(self, inputs: Mapping[str, Any]) -> None:
        self.state.restore()
        for path, tensor in self.state.tensors().items():
            if STATE + path in inputs:
                elements.assign(tensor, inputs[STATE + path])

    def invoke(self, name: str, arguments: Arguments) -> tuple[Any, dict[str, Any]]:
        with callers_code:
            try:
                output = self._call.variants[name](*arguments.args, **arguments.kwargs)
            except KeyError as error:
                if arguments.holds(error.args[0] if error.args else None):
                    raise KeyedByIdentity from error
                raise
            return output, self._backward.gradients(output, arguments)

    def run(self, name: str, inputs: Mapping[str, Any], widen: bool, once: RunOnce) -> Outcome:
        """With `inputs` in place of those originals, and perhaps in a higher precision."""
        self.restore_state(inputs)
        arguments = self.copy(inputs, widen)
        given = {ARGUMENT + path: tensor for path, tensor in arguments.tensors().items()}
        given |= {STATE + path: tensor for path, tensor in self.state.tensors().items()}
        versions = {part: _version_of(tensor) for part, tensor in given.items()}
        positions_before = arguments.positions()

        def call() -> Any:
            with allocations.poisoned(in_torch=not self._reach.is_compiled):
                return self.invoke(name, arguments)

        (output, gradients), sample = once(name, call)
        results = parts_of(output, OUTPUT) | gradients
        # Indices that are only handed back must keep their order, or a device could fault.
        returned = {id(p) for p in results.values() if not _are_indices_on_a_device(p)}
        changed = self._changes(arguments, {**self.originals, **inputs}, given)
        positions: dict[Any, int] = {
            (STATE + path, holder): n for path, holder, n in self.state.positions()
        }
        moved = arguments.positions().items() - positions_before.items()
        if self._keeps_output and any(part.startswith(STATE) for part in changed):
            with contextlib.suppress(TypeError):  # It may be in a buffer that is soon restored.
                output = deep_copy(output, {})
        return Outcome(
            output,
            _kept(results),
            changed,
            {p for p, t in given.items() if id(t) in returned or _version_of(t) != versions[p]},
            {**positions, **{(ARGUMENT + path, None): n for path, n in moved}},
            not all(memory.is_intact() for memory in arguments.memory),
            sample,
        )

    def _changes(
        self, arguments: Arguments, before: Mapping[str, Any], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        after = {ARGUMENT + path: tensor for path, tensor in arguments.tensors().items()}
        after |= {STATE + path: value for path, value in self.state.now().items()}
        changed = dict.fromkeys(before.keys() - after.keys())
        for part, value in after.items():
            if part not in before and value is given.get(part):
                continue  # It is freed, or it is another path to a tensor that has one.
            readable = arrays.is_tensor(value) and part in before
            if not (readable and elements.are_identical(value, before[part])):
                changed[part] = value
        return _kept(changed)
