"""The memory that a trial's launches write, which is the only memory that it copies."""

import abc
import enum
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements, values
from kjudge._judging.guarded import GuardedCopy, Stretch, all_poison, is_dense

_SPARE_BYTES = 12 << 20  # For the parts of storages that lie outside their views.
_WATCHED_BYTES = 256 << 10
_WATCHED_AFTER_A_ROW = 1024


class Start(enum.Enum):
    OWN = enum.auto()
    POISON = enum.auto()


@dataclass
class Slot:
    """A tensor that the trial may write."""

    path: str
    view: Any  # What launches are given.
    before: Any  # The caller's values.
    start: Start | values.Range = Start.OWN  # What each check starts from.

    def reset(self) -> None:
        if self.start is Start.POISON:
            elements.poison(self.view)
        elif self.start is Start.OWN:
            elements.assign(self.view, self.before)
        else:
            values.fill_fresh(self.view, self.path, self.start, self.before)

    def differs(self, result: Any) -> bool:
        """Whether a launch's result has anything in it to compare."""
        if elements.is_float(result) and not values.has_finite(result):
            return False
        if self.start is Start.POISON:
            return elements.count_unwritten(result) < elements.count_of(elements.real(result))
        if self.start is Start.OWN:
            return not elements.are_identical(result, self.before)
        fresh = elements.copy_of(result)
        values.fill_fresh(fresh, self.path, self.start, self.before)
        return not elements.are_identical(result, fresh)


def storage_of(tensor: Any, dtype: Any = None) -> Any:
    """All of it, as a flat tensor of the same dtype unless another is given."""
    storage, dtype = tensor.untyped_storage(), dtype or tensor.dtype
    return tensor.new_empty(0, dtype=dtype).set_(storage, 0, (storage.nbytes() // dtype.itemsize,))


class Arena(abc.ABC):
    """One storage, with the tensors in it."""

    slots: dict[str, Slot]
    size = 0  # Of the copy, if there is one.
    has_gaps = True  # Whether the storage has more than the views.

    @abc.abstractmethod
    def stand_in(self, tensor: Any) -> Any:
        """What a launch gets in place of a tensor in the storage."""

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def has_strays(self) -> bool:
        """Whether the last launch wrote outside the views. This may spoil what it wrote in them."""

    def has_overrun(self) -> bool:
        """Whether it wrote outside the storage."""
        return False

    def close(self) -> None:  # noqa: B027
        """Leaves the caller's memory as it was."""

    def input_slot(self, path: str, tensor: Any) -> Slot | None:
        """For a tensor in the storage that is only read, if its values may be replaced."""
        return None

    def widen(self) -> None:  # noqa: B027
        """Makes its one slot the whole storage, if it has a copy of that."""

    def _reset_slots(self) -> None:
        """Where views overlap, fresh values go over the caller's."""
        for slot in sorted(self.slots.values(), key=lambda slot: slot.start is not Start.OWN):
            slot.reset()


class CopiedArena(Arena):
    """A copy of the whole storage, since a kernel may reach outside a view."""

    def __init__(self, tensors: Mapping[str, Any], is_read: bool) -> None:
        self._bytes = storage_of(next(iter(tensors.values())).detach(), _uint8())
        low = self._bytes.data_ptr()
        stretch = Stretch(low, low + len(self._bytes), list(tensors.values()))
        self._copy = GuardedCopy(stretch)
        self.has_gaps = not is_dense(stretch)
        self._is_read = is_read
        self.size = len(self._bytes)
        self._inputs: dict[str, Slot] = {}
        self._input_values: list[Any] = []  # As of the last reset.
        self.slots = {
            path: Slot(path, view, tensor.detach())
            for (path, tensor), view in zip(tensors.items(), self._copy.views, strict=True)
        }

    def stand_in(self, tensor: Any) -> Any:
        return self._copy.view_like(tensor)

    def reset(self) -> None:
        self._copy.repair()
        if self.has_gaps and self._is_read:
            self._copy.inside.copy_(self._bytes)
        elif self.has_gaps:
            elements.bits(self._copy.inside).fill_(-1)
        for slot in self._inputs.values():
            slot.reset()
        self._input_values = [elements.copy_of(slot.view) for slot in self._inputs.values()]
        self._reset_slots()

    def input_slot(self, path: str, tensor: Any) -> Slot | None:
        return self._inputs.setdefault(path, Slot(path, self.stand_in(tensor), tensor.detach()))

    def widen(self) -> None:
        if self.has_gaps:
            first = next(iter(self.slots.values()))
            whole = storage_of(first.before)
            start = first.start if len(self.slots) == 1 and not self._is_read else Start.OWN
            self.slots = {first.path: Slot(first.path, self.stand_in(whole), whole, start)}
            self.has_gaps = False
            self._inputs.clear()

    def has_overrun(self) -> bool:
        return not self._copy.bands_are_intact()

    def has_strays(self) -> bool:
        if not self.has_gaps:
            return False
        pairs = zip(self._inputs.values(), self._input_values, strict=False)
        if not all(elements.are_identical(slot.view, given) for slot, given in pairs):
            return True
        for slot in (*self._inputs.values(), *self.slots.values()):
            if self._is_read:
                elements.assign(slot.view, slot.before)
            else:
                elements.bits(elements.distinct(elements.real(slot.view))).fill_(-1)
        if self._is_read:
            return not elements.are_identical(self._copy.inside, self._bytes)
        return not all_poison(self._copy.inside)


class BorrowedArena(Arena):
    """The caller's own memory: views of a large pool, or tensors that are known by address.

    The views are saved and put back, and so is what lies just outside them if it changes.
    """

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self.slots = {}
        for path, tensor in tensors.items():
            view = tensor if isinstance(tensor, np.ndarray) else tensor.detach()
            saved = elements.copy_of(view)
            self.slots[path] = Slot(path, view, saved)
        margins = [m for t in tensors.values() if arrays.is_torch(t) for m in _margins_of(t)]
        self._margins = [(margin, margin.clone()) for margin in margins]

    def stand_in(self, tensor: Any) -> Any:
        return tensor

    def reset(self) -> None:
        self.close()
        self._reset_slots()

    def has_strays(self) -> bool:
        self._put_views_back()
        return not all(elements.are_identical(margin, saved) for margin, saved in self._margins)

    def close(self) -> None:
        self._put_views_back()
        for margin, saved in self._margins:
            if not elements.are_identical(margin, saved):
                elements.assign(margin, saved)

    def _put_views_back(self) -> None:
        for slot in self.slots.values():
            elements.assign(slot.view, slot.before)


def _uint8() -> Any:
    return sys.modules["torch"].uint8


def _margins_of(tensor: Any) -> list[Any]:
    """Of its storage: a little before and after the view, and after each of its rows."""
    whole, size = storage_of(tensor.detach()), tensor.dtype.itemsize
    first, reach = tensor.storage_offset(), arrays.operand_of(tensor).reach()[1]
    near = _WATCHED_BYTES // size
    margins = [whole[max(first - near, 0) : first], whole[first + reach + 1 :][:near]]
    run = 1  # The length of a row.
    outer: list[tuple[int, int]] = []
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if extent > 1 and stride == run and not outer:
            run *= extent
        elif extent > 1 and stride:
            outer.append((extent, stride))
    if outer:
        rows = elements.count_of(tensor) // run
        room = len(whole) - first - reach - 1
        gap = min(
            outer[0][1] - run, _WATCHED_AFTER_A_ROW // size, _SPARE_BYTES // 4 // size // rows
        )
        extents, strides = zip(*outer, strict=True)
        if gap > room:  # The last rows end the storage.
            extents = (*extents[:-1], extents[-1] - 1)
        if gap > 0:
            margins.append(whole.as_strided((*extents, gap), (*strides, 1), first + run))
    return margins


def storage_key(tensor: Any) -> Any:
    if isinstance(tensor, np.ndarray):
        return id(tensor)
    return tensor.device, tensor.untyped_storage().data_ptr()


def arenas_for(
    written: Mapping[str, Any], read: Mapping[str, Any], by_address: bool
) -> dict[Any, Arena]:
    """By storage. With `by_address`, a table may point at any of them, so none can be moved."""
    groups: dict[Any, dict[str, Any]] = {}
    for path, tensor in written.items():
        groups.setdefault(storage_key(tensor), {})[path] = tensor
    read_storages = {storage_key(tensor) for tensor in read.values()}
    arenas: dict[Any, Arena] = {}
    spare = _SPARE_BYTES
    for key, tensors in groups.items():
        if not by_address:
            size = next(iter(tensors.values())).untyped_storage().nbytes()
            outside = max(size - sum(map(elements.bytes_of, tensors.values())), 0)
        # A device could not reach a copy of pinned memory.
        if by_address or outside > spare or next(iter(tensors.values())).is_pinned():
            arenas[key] = BorrowedArena(tensors)
        else:
            arenas[key] = CopiedArena(tensors, key in read_storages)
            spare -= outside
    return arenas
