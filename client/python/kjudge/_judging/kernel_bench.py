"""The tensors that a trial launches a kernel on, and the values that each check starts from."""

import math
from collections.abc import Iterator
from typing import Any

from kjudge._base import arrays
from kjudge._judging import elements, values
from kjudge._judging.addresses import LiveTensors, addresses_in
from kjudge._judging.kernel_memory import Arena, CopiedArena, Slot, Start, arenas_for, storage_key
from kjudge._judging.launch import Launch
from kjudge._judging.subject import NOTHING_OBSERVED, Unjudgeable

# For copies of tensors that are only read, so as to give them fresh or nudged values.
_INPUT_BYTES = 24 << 20


def _may_share(first: Any, second: Any) -> bool:
    """Whether they may have elements in common. Slices of one buffer's rows have none."""
    (a, b), (c, d) = arrays.span_of(first), arrays.span_of(second)
    if max(a, c) >= min(b, d):
        return False
    rows = [_rows_of(tensor) for tensor in (first, second)]
    period = math.gcd(rows[0][1], rows[1][1])
    return not period or (c - a) % period < rows[0][0] or (a - c) % period < rows[1][0]


def _rows_of(tensor: Any) -> tuple[int, int]:
    """In bytes: the length of its last axis, and a step that divides all the other axes'."""
    operand, size = arrays.operand_of(tensor), arrays.item_bytes(tensor)
    axes = [
        (n, abs(s) * size) for n, s in zip(operand.shape, operand.strides, strict=True) if n > 1
    ]
    count, step = axes.pop() if axes else (1, 0)
    return (count - 1) * step + size, math.gcd(*(step for _, step in axes))


class Bench:
    def __init__(self, launch: Launch, is_checked: bool, may_poison: bool) -> None:
        self._original = launch
        self.access = access = launch.access(list(launch.configs))
        self._is_checked = is_checked
        # The kernel's author says that it writes these, so it reaches them from another pointer.
        hidden = set(launch.tuner.restore_value) & launch.tensors.keys()
        hidden -= access.stored | access.accumulated
        self._by_address = bool(hidden) or any(
            path.startswith("*") for path in access.loaded | access.stored | access.accumulated
        )
        self._live = LiveTensors() if self._by_address else None
        self.read = self._tensors_at(access.loaded | access.accumulated | hidden)
        self.accumulated = self._tensors_at(access.accumulated).keys()
        stored = access.stored | access.accumulated | hidden | set(launch.zeroed)
        written = self._tensors_at(stored, must_find=True)
        self._targets, self._live = written, None
        if is_checked and not written:
            raise Unjudgeable(NOTHING_OBSERVED)
        self._outputs = arenas_for(written, self.read, self._by_address)
        self._inputs: dict[Any, Arena] = {}
        self.written = {
            p: slot for arena in self._outputs.values() for p, slot in arena.slots.items()
        }
        for path, slot in self.written.items():
            if may_poison and not any(_may_share(written[path], t) for t in self.read.values()):
                slot.start = Start.POISON
        self.launch = launch.with_tensors(self._stand_in)

    def claim_blank_inputs(self, insists: bool) -> list[Slot]:
        """Those that need fresh values. `insists` raises Unjudgeable if some can get none."""
        blank = [path for path, tensor in self.read.items() if values.is_blank(tensor)]
        aliases = {path: self._written_over(path) for path in blank if path not in self.written}
        in_place = {*blank, *(other for others in aliases.values() for other in others)}
        slots = [
            slot
            for path, slot in self.written.items()
            if path in in_place and self._may_start_fresh(path)
        ]
        inputs = {path: self._input_slot(path) for path, others in aliases.items() if not others}
        if insists and (stuck := [path for path, slot in inputs.items() if slot is None]):
            raise Unjudgeable.for_blank(stuck)
        return slots + [slot for slot in inputs.values() if slot is not None]

    def stale_slots(self) -> Iterator[Slot]:
        """After a launch: those that are read too, and may have held its answer already."""
        for path, slot in self.written.items():
            refillable = slot.start is Start.OWN and path not in self._original.zeroed
            if not refillable or not elements.is_float(slot.view) or values.is_blank(slot.before):
                continue
            if values.is_partly_unchanged(slot.before, slot.view):
                yield slot

    def reset(self) -> None:
        for arena in self._outputs.values():
            arena.reset()

    def reset_inputs(self) -> None:
        for arena in self._inputs.values():
            arena.reset()

    def nudge(self, draw: int) -> None:
        """After `reset`; `reset_inputs` undoes it. Inputs that are too large stay as they are."""
        for path in sorted(self.read, key=lambda path: elements.bytes_of(self.read[path])):
            slot = self.written.get(path) or self._input_slot(path)
            if slot is not None and elements.is_float(slot.view):
                values.nudge(slot.view, path, draw)

    def has_overrun(self) -> bool:
        return any(arena.has_overrun() for arena in self._outputs.values())

    @property
    def has_gaps(self) -> bool:
        return any(arena.has_gaps for arena in self._outputs.values())

    def has_strays(self) -> bool:
        """If it `has_gaps`, this spoils the results."""
        return any(arena.has_strays() for arena in self._outputs.values())

    def widen(self) -> None:
        """For a kernel that is meant to write outside its views: compares whole storages."""
        for arena in self._outputs.values():
            arena.widen()
        self.written = {
            p: slot for arena in self._outputs.values() for p, slot in arena.slots.items()
        }

    def close(self) -> None:
        for arena in self._outputs.values():
            arena.close()

    def _written_over(self, path: str) -> list[str]:
        """The written tensors that may share elements with one that is read."""
        return [
            other for other, tensor in self._targets.items() if _may_share(tensor, self.read[path])
        ]

    def _may_start_fresh(self, path: str) -> bool:
        """Unless it is an accumulator, which has to start as it is."""
        is_accumulator = path in self.accumulated or path in self._original.zeroed
        if is_accumulator or not elements.is_float(self.written[path].view):
            return False
        if path not in self.access.loaded:
            return True  # Another argument reads its memory.
        return all(path in self._original.access([name]).loaded for name in self._original.configs)

    def _input_slot(self, path: str) -> Slot | None:
        """A copy of a float tensor that is only read, if there is room for one."""
        tensor = self.read[path]
        key = storage_key(tensor)
        if not elements.is_float(tensor) or path.startswith("*") or self._written_over(path):
            return None
        if key in self._outputs:
            return self._outputs[key].input_slot(path, tensor)
        if key not in self._inputs:
            if tensor.is_pinned():
                return None
            used = sum(arena.size for arena in self._inputs.values())
            if used + tensor.untyped_storage().nbytes() > _INPUT_BYTES:
                return None
            sharing = {p: t for p, t in self.read.items() if storage_key(t) == key}
            self._inputs[key] = CopiedArena(sharing, is_read=True)
            self._inputs[key].reset()
            self.launch = self._original.with_tensors(self._stand_in)
        return self._inputs[key].slots[path]

    def _stand_in(self, tensor: Any) -> Any:
        if not arrays.is_plain(tensor) or not tensor.numel():
            return tensor
        key = storage_key(tensor)
        arena = self._outputs.get(key) or self._inputs.get(key)
        return tensor if arena is None else arena.stand_in(tensor)

    def _tensors_at(self, paths: set[str], must_find: bool = False) -> dict[str, Any]:
        tensors = self._original.tensors
        found = {path: tensors[path] for path in tensors if path in paths}
        tables = sorted(path[1:] for path in paths if path.startswith("*"))
        behind = {f"*{table}.{n}": t for table in tables for n, t in enumerate(self._behind(table))}
        if any(tensor is not None for tensor in behind.values()):
            # Beside a real table, a large number that is no tensor's address is a stride.
            numbers = {f"*{t}.0" for t in tables if type(self._original.leaves.get(t)) is int}
            behind = {p: t for p, t in behind.items() if t is not None or p not in numbers}
        is_lost = (tables and not behind) or any(tensor is None for tensor in behind.values())
        is_opaque = any(not (arrays.is_plain(t) or arrays.is_freed(t)) for t in found.values())
        if must_find and self._is_checked and (is_lost or is_opaque):
            raise Unjudgeable(
                "it writes to memory that belongs to no plain tensor, which cannot be compared or "
                "restored; give check=False to tune it all the same"
            )
        return {
            path: tensor
            for path, tensor in (found | behind).items()
            if tensor is not None and arrays.is_plain(tensor) and elements.count_of(tensor)
        }

    def _behind(self, table: str) -> list[Any]:
        """None stands for an address that is no tensor's. A table may lead to more tables."""
        assert self._live is not None
        pending, seen, found = [self._original.leaves.get(table)], set[int](), []
        while pending:
            addresses = addresses_in(pending.pop()) - seen
            seen |= addresses
            tensors = [self._live.holding(address) for address in sorted(addresses)]
            found += tensors
            pending += [t for t in tensors if self._leads_on(t)]
        return list({id(tensor): tensor for tensor in found}.values())

    def _leads_on(self, tensor: Any) -> bool:
        assert self._live is not None
        return all(self._live.starting_at(address) is not None for address in addresses_in(tensor))
