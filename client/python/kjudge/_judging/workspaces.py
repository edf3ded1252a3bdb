"""Which of the tensors that a kernel writes are only its means, so that configs may differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kjudge._judging import elements, values
from kjudge._judging.kernel_access import Access
from kjudge._judging.kernel_memory import Slot, Start


@dataclass(frozen=True)
class Workspaces:
    counters: frozenset[str]  # Locks and tickets: integers whose atomics steer the kernel.
    scratch: frozenset[str]  # Floats that it fills, and reads back to compute another tensor.

    def __contains__(self, path: str) -> bool:
        return path in self.counters or path in self.scratch


def find_workspaces(
    written: Mapping[str, Slot], access: Access, launch: Callable[[], None]
) -> Workspaces:
    """It also poisons, from now on, each tensor that the kernel reads only after writing it."""
    floats = {path for path, slot in written.items() if elements.is_float(slot.view)}
    filled = floats & access.accumulated
    for path in sorted((floats & access.loaded) - filled):
        if _poison_if_harmless(written, path, launch):
            filled.add(path)
    feeders = {source for source, target in access.flows if target in written and target != source}
    counters = (written.keys() - floats) & access.consulted
    return Workspaces(frozenset(counters), frozenset(filled & feeders))


def _poison_if_harmless(written: Mapping[str, Slot], path: str, launch: Callable[[], None]) -> bool:
    """Poison spreads from a tensor that is updated in place, such as a residual."""

    def finite_counts() -> dict[str, int]:
        launch()
        views: dict[str, Any] = {other: slot.view for other, slot in written.items()}
        return {other: values.count_finite(t) for other, t in views.items() if elements.is_float(t)}

    slot, before = written[path], finite_counts()
    start, slot.start = slot.start, Start.POISON
    after = finite_counts()
    if after[path] and after | {path: before[path]} == before:
        return True
    slot.start = start
    return False
