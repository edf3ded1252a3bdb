"""Saves and restores the state that variants hold, which cannot be swapped for a copy."""

import collections
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements
from kjudge._judging.reach import Holder, Reach

_ABSENT = object()
_LARGEST_ON_A_DEVICE = 16 << 20  # A larger tensor is saved in host memory.


def _holds_tensors(value: Any) -> bool:
    leaves = arrays.all_leaves(value, "", depth=1)
    return any(arrays.is_tensor(leaf) or arrays.is_module(leaf) for _, leaf in leaves)


def _can_be_written(tensor: Any) -> bool:
    return arrays.is_plain(tensor) and (
        not isinstance(tensor, np.ndarray) or tensor.flags.writeable
    )


class _SavedTensor:
    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self._is_torch = arrays.is_torch(tensor)
        far = self._is_torch and elements.bytes_of(tensor) > _LARGEST_ON_A_DEVICE
        self.values = tensor.detach().to("cpu", copy=True) if far else elements.copy_of(tensor)
        if self._is_torch:
            self._memory = tensor.data
            self._was_leaf = tensor.is_leaf
            self._gradient = tensor.grad if tensor.is_leaf else None

    def has_changed(self) -> bool:
        return not elements.are_identical(self.tensor, self.values)

    def restore(self) -> None:
        tensor = self.tensor
        if self._is_torch:
            if self._was_leaf and not tensor.is_leaf and not tensor._is_view():
                tensor.detach_()
            if not tensor.is_set_to(self._memory):
                tensor.data = self._memory
            if tensor.is_leaf and tensor.grad is not self._gradient:
                tensor.grad = self._gradient
        if self.has_changed():
            elements.assign(tensor, self.values)


@dataclass
class _Rebinding:
    holder: Holder
    name: Any  # None for a whole list.
    old: Any
    new: Any

    def undo(self) -> None:
        container = self.holder.container
        if not isinstance(container, list | collections.deque):
            if self.old is _ABSENT:
                del container[self.name]
            else:
                container[self.name] = self.old
            return
        container.clear()
        container.extend(self.old)


def _contents_of(holder: Holder) -> Any:
    container = holder.container
    if isinstance(container, list | collections.deque):
        return list(container)
    names = list(container) if holder.names is None else holder.names
    return {name: container.get(name, _ABSENT) for name in names}


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


class HeldState:
    """Tensors, arrays, modules and generators, and the plain values that go with them.

    Other plain values, such as a log or a count of calls, are left as the trial leaves them.
    """

    def __init__(self, reach: Reach, others: Iterable[Any]) -> None:
        """`others` are tensors that are reached in some way that `reach` cannot see."""
        found = dict(reach.tensors) | {id(t): (f"at {arrays.address_of(t):#x}", t) for t in others}
        for path, tensor in list(found.values()):
            if arrays.is_torch(tensor) and tensor.is_leaf and tensor.grad is not None:
                found.setdefault(id(tensor.grad), (f"{path}.grad", tensor.grad))
        self._saved: dict[str, _SavedTensor] = {}
        for path, tensor in found.values():
            if _can_be_written(tensor):
                name = path if path not in self._saved else f"{path}~{len(self._saved)}"
                self._saved[name] = _SavedTensor(tensor)
        self._holders = [(holder, _contents_of(holder)) for holder in reach.holders.values()]
        self._keys = {id(holder): key for key, holder in reach.holders.items()}
        self._generators = [
            (generator, _generator_state(generator))
            for generator in reach.generators
            if not isinstance(generator, random.SystemRandom)
        ]
        self._counters = reach.counters
        self.moves = False  # Some call has changed it, beyond filling a cache.

    def tensors(self) -> dict[str, Any]:
        return {name: saved.tensor for name, saved in self._saved.items()}

    def values_before(self) -> dict[str, Any]:
        return {name: saved.values for name, saved in self._saved.items()}

    def now(self) -> dict[str, Any]:
        """What stands in each tensor's place, which a variant may have rebound."""
        replaced = {id(change.old): change.new for change in self._rebindings()}
        return {
            name: replaced.get(id(saved.tensor), saved.tensor)
            for name, saved in self._saved.items()
        }

    def positions(self) -> Iterator[tuple[str, int, int]]:
        """The integers beside tensors that have changed: a path, its holder's key, the value."""
        for change in self._rebindings():
            holder = change.holder
            is_field = type(change.new) is int and holder.names is None
            if is_field and change.new != change.old and self._has_changed_tensors(holder):
                yield f"{holder.path}.{change.name}", self._keys[id(holder)], change.new

    def _has_changed_tensors(self, holder: Holder) -> bool:
        saved = {id(saved.tensor): saved for saved in self._saved.values()}
        leaves = (leaf for _, leaf in arrays.leaves(dict(holder.container)))
        tensors = filter(arrays.is_tensor, leaves)
        return any(id(t) not in saved or saved[id(t)].has_changed() for t in tensors)

    def restore(self) -> None:
        changes = list(self._rebindings())
        of_tensors = [c for c in changes if _holds_tensors(c.old) or _holds_tensors(c.new)]
        self.moves |= any(c.old is not _ABSENT and c.old is not None for c in of_tensors)
        self.moves |= any(saved.has_changed() for saved in self._saved.values())
        with_tensors = {id(change) for change in of_tensors}
        with_tensors.update(id(c) for c in changes if self._goes_with_tensors(c, of_tensors))
        for change in changes:
            if id(change) in with_tensors:
                change.undo()
        for saved in self._saved.values():
            saved.restore()
        for generator, state in self._generators:
            _set_generator_state(generator, state)

    def _goes_with_tensors(self, change: _Rebinding, of_tensors: list[_Rebinding]) -> bool:
        """As the position in a cache does, or the flag that says that it has been filled."""
        holder = change.holder
        is_filled = any(other.name is not None for other in of_tensors)
        if holder.is_module or not (self.moves or is_filled) or change.name is None:
            return holder.is_module
        if holder.names is not None:
            return change.name not in self._counters
        outer = holder.path.rpartition(".")[0]
        near = [h for h, _ in self._holders if h is holder or (outer and h.path == outer)]
        mappings = (h.container for h in near if isinstance(h.container, Mapping) and not h.names)
        return any(_holds_tensors(value) for fields in mappings for value in fields.values())

    def _rebindings(self) -> Iterator[_Rebinding]:
        for holder, before in self._holders:
            now = _contents_of(holder)
            if isinstance(before, list):
                if len(now) != len(before) or any(
                    a is not b for a, b in zip(now, before, strict=True)
                ):
                    yield _Rebinding(holder, None, before, now)
                continue
            for name in before | now:
                old, new = before.get(name, _ABSENT), now.get(name, _ABSENT)
                if old is not new:
                    yield _Rebinding(holder, name, old, new)
