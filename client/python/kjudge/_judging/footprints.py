"""Two configs' results that differ in where they wrote, and not only in what."""

import math
from dataclasses import dataclass
from typing import Any

from kjudge._judging import elements

_LARGEST_PARTIALS = 2 << 20
_UNITS_ALLOWED = 3.5


@dataclass
class _Stretch:
    """Elements that only one of two results has."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf

    def add(self, values: Any) -> None:
        if len(values):
            self.count += len(values)
            self.low = min(self.low, float(values.min()))
            self.high = max(self.high, float(values.max()))


@dataclass
class Footprint:
    """Where a config wrote, against the leader.

    Elements are results if they vary: a store that lacks its mask writes one value over and over.
    They are not if the launch's arguments say that the tensor is only to be filled as far as both
    configs did.
    """

    stated_sizes: frozenset[int]
    lacks: str = ""  # The first tensor in which it left unwritten what the leader wrote.
    adds: str = ""  # The first in which it changed what the leader left alone.
    lacks_results: bool = False
    adds_results: bool = False
    is_whole: bool = True

    def take(self, name: str, got: Any, wanted: Any, before: Any) -> None:
        """Then fills the gaps in `got`, so that the rest of it can be compared."""
        got, wanted, before = (elements.distinct(elements.real(t)) for t in (got, wanted, before))
        missing, extra, shared = _Stretch(), _Stretch(), _Stretch()
        is_harmful, in_common = False, 0
        for at in elements.blocks(got.shape):
            ours, theirs = elements.unwritten(got[at]), elements.unwritten(wanted[at])
            self.is_whole &= not bool(ours.any())
            in_common += int((~ours & ~theirs).sum())
            if bool((ours == theirs).all()):
                shared.add(elements.bits(wanted[at])[~ours][:1024])
                continue
            a, b = elements.bits(got[at]), elements.bits(wanted[at])
            harmless = a == elements.bits(before[at])
            if elements.is_float(before):
                harmless |= elements.library_of(a).isnan(elements.wide(before[at]))
            missing.add(b[ours & ~theirs])
            extra.add(a[theirs & ~ours])
            is_harmful |= bool((theirs & ~ours & ~harmless).any())
            shared.add(b[~ours & ~theirs])
            a[ours] = b[ours]
        is_fill = shared.low >= shared.high
        is_due = in_common not in self.stated_sizes or elements.count_of(got) in self.stated_sizes
        if missing.count:
            self.lacks = self.lacks or name
            varies = missing.low < missing.high or missing.count == 1 or is_fill
            self.lacks_results |= is_due and varies
        are_results = is_due and extra.count > 0 and (extra.low < extra.high or is_fill)
        if is_harmful or (are_results and self.is_whole):
            self.adds = self.adds or name
            self.adds_results |= are_results


def are_other_partials(got: Any, wanted: Any, unit: float, may_be_dealt: bool) -> bool:
    """Whether they are the same sums, or extremes, split among blocks in two ways.

    Unless they `may_be_dealt` otherwise to as many blocks, one of them has to have fewer.
    """
    if not 1 < elements.count_of(wanted) <= _LARGEST_PARTIALS or not hasattr(wanted, "double"):
        return False
    pair = [elements.real(tensor) for tensor in (got, wanted)]
    written = [~elements.unwritten(tensor) for tensor in pair]
    if elements.unit_of(str(wanted.dtype).removeprefix("torch.")) == 0:
        unit, pair = 0, [elements.bits(tensor).double() for tensor in pair]
    a, b = (elements.wide(t).where(mask, 0) for t, mask in zip(pair, written, strict=True))
    both = (a != 0) & (b != 0)
    apart = both & (abs(a - b) > _UNITS_ALLOWED * unit * abs(b))
    if _are_grouped_extremes(a, b, *written):
        return bool(apart.any())
    # A config that only skips some writes agrees on the rest.
    if not bool(both.any()) or 2 * int(apart.sum()) < int(both.sum()):
        return False
    axes = [axis for axis, extent in enumerate(a.shape) if 1 < extent < a.numel()]
    fewer, more = sorted((a != 0, b != 0), key=lambda used: int(used.sum()))
    if not written[0].equal(written[1]) or (not fewer.equal(more) and bool(more[fewer].all())):
        return any(_sums_agree(a, b, axis, unit, is_split=True) for axis in (*axes, None))
    # With as many blocks, each has a row of its own. Sums along rows agree for a wrong softmax too.
    return (
        may_be_dealt
        and not _is_rearranged(a, b, unit)
        and any(
            _sums_agree(a, b, axis, unit, is_split=False) for axis in axes if axis < a.dim() - 1
        )
    )


def _sums_agree(a: Any, b: Any, axis: int | None, unit: float, is_split: bool) -> bool:
    ours, theirs = a.sum(axis), b.sum(axis)
    size = (a * a + b * b).sum(axis).sqrt()
    allowed = _UNITS_ALLOWED * unit * (size.maximum(size.mean()) + abs(theirs))
    # Normalised values always add up to the same, right or wrong.
    is_normalised = bool((abs(theirs - (0 if is_split else theirs.mean())) <= allowed).all())
    return not is_normalised and bool((abs(ours - theirs) <= allowed).all())


def _is_rearranged(a: Any, b: Any, unit: float) -> bool:
    ours, theirs = a.flatten().sort().values, b.flatten().sort().values
    return float((ours - theirs).norm()) <= _UNITS_ALLOWED * unit * float(theirs.norm())


def _are_grouped_extremes(a: Any, b: Any, a_written: Any, b_written: Any) -> bool:
    """Whether, along the last axis, each of the fewer is the extreme of a run of the others."""
    rows = a.numel() // a.shape[-1]
    fewer, more = sorted((a[a_written], b[b_written]), key=len)
    if not 0 < len(fewer) < len(more) or len(fewer) % rows or len(more) % rows:
        return False
    fewer, more = fewer.reshape(rows, -1), more.reshape(rows, -1)
    run = 1 << math.ceil(math.log2(more.shape[1] / fewer.shape[1]))
    runs = more.split(run, 1)
    return len(runs) == fewer.shape[1] and any(
        all(extreme(part, 1).equal(fewer[:, n]) for n, part in enumerate(runs))
        for extreme in (type(a).amax, type(a).amin)
    )
