"""The arguments of a call in a graph, as a plan from which they can be made for any inputs."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo import variables
from torch._dynamo.variables.lazy import LazyVariableTracker
from torch._dynamo.variables.lists import BaseListVariable
from torch._dynamo.variables.tensor import SymNodeVariable
from torch._subclasses.fake_tensor import FakeTensor

from kjudge._adapters.dynamo.inputs import Formula, Inputs, Unknowable, spell
from kjudge._adapters.dynamo.replay import Recorder, Step
from kjudge._base.arguments import key_of


@dataclass(frozen=True)
class Given:
    """It exists before the graph runs."""

    source: str


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True, eq=False)
class Computed:
    """A tensor that the graph makes."""

    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    shape: tuple[Formula, ...]
    strides: tuple[Formula, ...]
    offset: Formula
    step: Step | None  # None if its values have to be invented.

    def layout(self, inputs: Inputs) -> tuple[list[int], list[int], int]:
        shape, strides = ([n.value(inputs) for n in part] for part in (self.shape, self.strides))
        return shape, strides, self.offset.value(inputs) % 64  # Only its alignment counts.

    def allocate(self, inputs: Inputs) -> torch.Tensor:
        shape, strides, offset = self.layout(inputs)
        last = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
        memory = torch.empty(offset + last + 1, dtype=self.dtype, device=self.device)
        return memory.as_strided(shape, strides, offset).detach().requires_grad_(self.requires_grad)


@dataclass(frozen=True)
class Nest:
    """A container, or a record that is made in the compiled function."""

    kind: Any
    items: tuple["Part", ...]
    names: tuple[Any, ...] | None = None

    def assemble(self, items: list[Any]) -> Any:
        if self.names is None:
            return self.kind(*items) if hasattr(self.kind, "_fields") else self.kind(items)
        named = dict(zip(self.names, items, strict=True))
        if self.kind is dict:
            return named
        record = object.__new__(self.kind)
        for name, value in named.items():
            object.__setattr__(record, name, value)
        return record


Part = Given | Constant | Formula | Computed | Nest
Call = tuple[tuple[Part, ...], dict[str, Part]]


def leaves(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        yield from leaves(part.items) if isinstance(part, Nest) else (part,)


def formulas(parts: Iterable[Part]) -> Iterator[Formula]:
    for leaf in leaves(parts):
        if isinstance(leaf, Computed):
            yield from (*leaf.shape, *leaf.strides, leaf.offset)
        elif isinstance(leaf, Formula):
            yield leaf


def describe(part: Part, inputs: Inputs) -> Any:
    """All but what is given. It is the same whether a size is static or dynamic."""
    if isinstance(part, Nest):
        return part.kind, part.names, [describe(item, inputs) for item in part.items]
    if isinstance(part, Computed):
        return part.dtype, part.device, part.requires_grad, part.layout(inputs)
    if isinstance(part, Given):
        return ...
    return key_of([part.value(inputs) if isinstance(part, Formula) else part.value])


def make(part: Part, inputs: Inputs, tensors: dict[Computed, torch.Tensor]) -> Any:
    """It adds the tensors that it makes, which have no values yet."""
    if isinstance(part, Nest):
        return part.assemble([make(item, inputs, tensors) for item in part.items])
    if isinstance(part, Computed):
        if part not in tensors:
            tensors[part] = part.allocate(inputs)
        return tensors[part]
    if isinstance(part, Given):
        return inputs.read(part.source)
    return part.value(inputs) if isinstance(part, Formula) else part.value


class PartReader:
    """Reads one call's arguments from Dynamo's variables. Its methods raise Unknowable."""

    def __init__(self, output: Any, recorder: Recorder, inputs: Inputs) -> None:
        self._output = output
        self._recorder = recorder
        self._inputs = inputs
        self._tensors: dict[Any, Computed] = {}

    def read_call(self, args: Any, kwargs: Any) -> Call:
        by_place, by_name = args.realize().items, kwargs.realize().items
        keywords = {self._constant(key.vt): self.read(value) for key, value in by_name.items()}
        return tuple(map(self.read, by_place)), keywords

    def read(self, variable: Any) -> Part:
        # Looking inside a lazy variable would make the graph depend on its value.
        is_lazy = issubclass(type(variable), LazyVariableTracker) and not variable.is_realized()
        if is_lazy and (source := self.source_of(variable)):
            return Given(source)
        variable = variable.realize()
        kind = _python_type(variable)
        is_sequence = isinstance(variable, BaseListVariable | variables.NamedTupleVariable)
        if is_sequence and _is_plain_sequence(kind):
            return Nest(kind, tuple(map(self.read, variable.items)))
        if isinstance(variable, variables.ConstDictVariable) and kind is dict:
            keys = tuple(self._constant(key.vt) for key in variable.items)
            return Nest(dict, tuple(map(self.read, variable.items.values())), keys)
        if source := self.source_of(variable):
            return Given(source)
        if isinstance(variable, SymNodeVariable):
            return Formula.of(variable.sym_num)
        if isinstance(variable, variables.TensorVariable) and issubclass(kind, torch.Tensor):
            node = variable.as_proxy().node
            return self._tensors.get(node) or self._tensors.setdefault(node, self._computed(node))
        if isinstance(variable, variables.UserDefinedObjectVariable) and _is_record(kind):
            fields = self._output.side_effects.store_attr_mutations.get(variable, {})
            return Nest(kind, tuple(map(self.read, fields.values())), tuple(fields))
        return Constant(self._constant(variable))

    def source_of(self, variable: Any) -> str:
        """Empty for a value that does not exist before the graph runs."""
        try:
            source = spell(variable.source)
            self._inputs.read(source)
        except Exception:  # It has no source, or one that only names it.
            return ""
        return source

    def _constant(self, variable: Any) -> Any:
        try:
            return variable.as_python_constant()
        except NotImplementedError:
            kind = _python_type(variable).__name__
            raise Unknowable(f"it is given a {kind} that the compiled code makes") from None

    @functools.cached_property
    def _runnable(self) -> set[Step]:
        self._recorder.catch_up(self._output.current_tracer)
        return self._recorder.runnable()

    def _computed(self, node: Any) -> Computed:
        fake = node.meta["example_value"]
        if type(fake) is not FakeTensor or fake.layout != torch.strided:
            raise Unknowable("it is given a tensor that is not a plain one, as under vmap")
        runnable, step = self._runnable, self._recorder.step_for(node)
        if step not in runnable and not (fake.is_floating_point() or fake.is_complex()):
            raise Unknowable("its indices or masks cannot be computed without running the graph")
        return Computed(
            fake.dtype,
            fake.device,
            fake.requires_grad,
            tuple(map(Formula.of, fake.shape)),
            tuple(map(Formula.of, fake.stride())),
            Formula.of(fake.storage_offset()),
            step if step in runnable else None,
        )


def _python_type(variable: Any) -> Any:
    try:
        return variable.python_type()
    except NotImplementedError:
        return object


def _is_plain_sequence(kind: type) -> bool:
    is_named = issubclass(kind, tuple) and hasattr(kind, "__match_args__")
    return is_named or kind in (list, tuple, torch.Size)


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and not issubclass(kind, dict)
