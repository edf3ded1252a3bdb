"""Judges Python functions: by what they return, leave in their arguments and state, and derive."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kjudge._base import arrays
from kjudge._judging import allocations, elements, torch_state, values
from kjudge._judging.blame import may_pass
from kjudge._judging.compare import Expectation, Mismatch, Tolerance, is_gradient
from kjudge._judging.copies import Arguments
from kjudge._judging.function_bench import ARGUMENT, OUTPUT, STATE, Call, FunctionBench, Outcome
from kjudge._judging.reach import Reach
from kjudge._judging.subject import (
    NOTHING_OBSERVED,
    BackwardFailed,
    Finding,
    Probes,
    Subject,
    Unjudgeable,
)
from kjudge._picks.choose import Lease

_MOST_COPIES = 8
_MOST_COPIED_BYTES = 64 << 20


class Functions(Subject):
    def __init__(self, call: Call, tolerance: Tolerance, device: str, lease: Lease) -> None:
        super().__init__(tolerance, device, lease)
        self._call = call
        self._bench = FunctionBench(call, keeps_output=callable(tolerance.check))
        self._originals = self._bench.originals
        self._fresh: dict[str, Any] = {}  # What stands in for some of those.
        self._needs_new_copies = call.gradients
        self._reused: Arguments | None = None
        self._first_probe: Outcome | None = None  # If it was made before it was needed.
        self._could_not_widen = False  # So a difference in rounding could not be told from a slip.

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        expected = self._run_on_telling_values(reference)
        unchecked = self.tolerance.check is False
        if not unchecked:
            self._require_real_indices(expected)
            if others:
                expected = self._expose_missing_writes(reference, expected)
            if not expected.shows_something() and not callable(self.tolerance.check):
                raise Unjudgeable(NOTHING_OBSERVED)
        self._needs_new_copies |= any(name.startswith(ARGUMENT) for name in expected.changed)
        parts = self._originals | self._fresh | expected.changed | expected.results
        held = [name for name in self._originals if name.startswith(STATE)]
        expectation = Expectation(
            parts, self.tolerance, self._unit(self._originals), self._unit(held)
        )
        probes = Probes(expectation, functools.partial(self._probe, reference))
        findings = {reference: Finding(unchecked=unchecked, first_call=expected.sample)}

        def error_of(name: str, outcome: Outcome) -> float:
            compared = self._to_compare(name, outcome, reference, expected)
            try:
                return probes.compare(compared.copy)
            except Mismatch as mismatch:
                if not (mismatch.may_be_rounding and self._agree_when_widened(name, reference)):
                    raise
            return expectation.compare(compared, allow_rounding=True)

        for name in others:
            if len(findings) > 1 and self._lease.is_too_late_for(name):
                continue
            allocations.poison_recycled(expected.results.values())
            try:
                outcome = self._run(name)
            except Exception as error:
                findings[name] = self.blame(error)
                continue
            try:
                seen = 0 if unchecked else error_of(name, outcome)
                findings[name] = Finding(seen, unchecked=unchecked, first_call=outcome.sample)
            except Mismatch as mismatch:
                findings[name] = Finding.wrong(mismatch)
                findings[name].may_pass = self._could_not_widen and mismatch.may_be_rounding
            del outcome
        return findings

    def most_calls(self) -> int:
        if self._bench.state.moves:
            return 1
        if not self._needs_new_copies:
            return self.timer.most_calls
        return min(_MOST_COPIES, _MOST_COPIED_BYTES // (self._bench.copier.size + 1))

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        if self._bench.state.moves:
            self._bench.restore_state(self._fresh)
        if self._needs_new_copies:
            copies = [self._bench.copy(self._fresh) for _ in range(count)]
        else:
            self._reused = self._reused or self._bench.copy(self._fresh)
            copies = [self._reused] * count
        return [functools.partial(self._bench.invoke, name, copy) for copy in copies]

    def close(self) -> None:
        self._bench.state.restore()
        super().close()

    def _unit(self, inputs: Iterable[str]) -> float:
        """Of the least exact input or setting. 8-bit floats are widened before any arithmetic."""
        dtypes = [arrays.library_dtype(self._originals[name]) for name in inputs]
        if any(map(arrays.is_torch, self._originals.values())):
            dtypes += torch_state.reduced_precisions(sys.modules["torch"], self.timer.device)
        return max((elements.unit_of(d) for d in dtypes if not d.startswith("float8")), default=0)

    def _float_arguments(self) -> list[str]:
        return [
            name
            for name, tensor in self._originals.items()
            if name.startswith(ARGUMENT) and arrays.is_plain(tensor) and elements.is_float(tensor)
        ]

    def _with_fresh(self, ranges: Mapping[str, values.Range]) -> dict[str, Any]:
        fresh = dict(self._fresh)
        for name, within in ranges.items():
            fresh[name] = elements.copy_of(self._originals[name])
            values.fill_fresh(fresh[name], name, within, self._originals[name])
        return fresh

    def _run(
        self, name: str, inputs: Mapping[str, Any] | None = None, widen: bool = False
    ) -> Outcome:
        inputs = self._fresh if inputs is None else inputs
        return self._bench.run(name, inputs, widen, self._run_once)

    def _attempt(self, name: str, inputs: Mapping[str, Any], widen: bool = False) -> Outcome | None:
        """On values that we made up, which the variant may rightly refuse."""
        try:
            return self._run(name, inputs, widen)
        except Exception as error:
            self.timer.check_device()
            if not widen and (may_pass(error) or type(error) is BackwardFailed):
                raise
            self._could_not_widen |= may_pass(error)
            return None

    def _run_on_telling_values(self, reference: str) -> Outcome:
        """Puts fresh values in blank floats: the first kind on which the reference stays finite."""
        # Other state that is constant may be meant to be, as a workspace or a mask is.
        weights = [STATE + p for p, t in self._bench.state.tensors().items() if arrays.is_weight(t)]
        inputs = (*self._float_arguments(), *weights)
        blank = [name for name in inputs if values.is_blank(self._originals[name])]
        if not blank:
            return self._run(reference)
        usable: list[tuple[dict[str, Any], Outcome]] = []
        for within in values.Range:
            fresh = self._with_fresh(dict.fromkeys(blank, within))
            if (outcome := self._attempt(reference, fresh)) is None:
                continue
            if not any(map(values.has_overflowed, outcome.floats())):
                usable = [(fresh, outcome)]
                break
            usable = usable or [(fresh, outcome)]
        if usable:
            self._fresh, outcome = usable[0]
            return outcome
        if self.tolerance.check is False:
            return self._run(reference)
        raise Unjudgeable.for_blank([name.removeprefix(ARGUMENT) for name in blank])

    def _require_real_indices(self, expected: Outcome) -> None:
        blank = [
            path
            for path, tensor in self._bench.copier.tensors.items()
            if not elements.is_float(tensor)
            and ARGUMENT + path not in expected.changed
            and values.is_blank(tensor)
        ]
        if blank:
            raise Unjudgeable.for_blank(blank)

    def _expose_missing_writes(self, reference: str, expected: Outcome) -> Outcome:
        """Refills the buffers that the reference writes, where they may hold its answer already."""
        floats = self._float_arguments()
        written = expected.touched | expected.changed.keys()
        if not expected.shows_something():
            written |= set(floats)
        elif len(floats) > 1 and (moved := self._attempt(reference, self._nudged(0))):
            written |= moved.changed.keys()
            self._first_probe = moved
        stale, rotated = {}, {}
        for name in sorted((written & self._originals.keys()) - self._fresh.keys()):
            before = self._originals[name]
            after = expected.changed.get(name, before)
            if not (arrays.is_plain(before) and arrays.is_tensor(after)):
                continue
            # State that is constant is a workspace, which may have to start as it is.
            fillable = elements.is_float(before) and not values.is_blank(before)
            if (
                fillable
                and before.dtype == after.dtype
                and values.is_partly_unchanged(before, after)
            ):
                stale[name] = values.range_of(before)
            elif not elements.is_float(before) and name not in expected.changed:
                # Integers cannot be invented, but its own are as valid in other places.
                rotated[name] = elements.library_of(before).roll(before, 1)
        if not (stale or rotated):
            return expected
        fresh = self._with_fresh(stale) | rotated
        outcome = self._attempt(reference, fresh)
        overflows = [any(map(values.has_overflowed, o.floats())) for o in (expected, outcome) if o]
        if outcome is None or overflows == [False, True]:
            return expected
        self._fresh, self._first_probe = fresh, None
        return outcome

    def _nudged(self, draw: int) -> dict[str, Any]:
        nudged = dict(self._fresh)
        for name in self._float_arguments():
            nudged[name] = elements.copy_of(self._fresh.get(name, self._originals[name]))
            values.nudge(nudged[name], name, draw)
        return nudged

    def _widened(self, name: str) -> dict[str, Any]:
        """Its results in a higher precision, if it has one."""
        with torch_state.without_autocast():
            outcome = self._attempt(name, self._fresh, widen=True)
        return outcome.results | outcome.changed if outcome else {}

    def _probe(self, reference: str, draw: int | None) -> dict[str, Any]:
        if draw is None:
            return self._widened(reference)
        outcome, self._first_probe = self._first_probe, None
        outcome = outcome or self._attempt(reference, self._nudged(draw))
        return outcome.results | outcome.changed if outcome else {}

    def _agree_when_widened(self, name: str, reference: str) -> bool:
        """If so, they compute the same thing, and differ only by rounding."""
        ours, theirs = self._widened(name), self._widened(reference)
        if not ours or ours.keys() != theirs.keys():
            return False
        unit = self._unit(self._originals) / 8
        # Gradients cancel in the higher precision too.
        units = {True: unit, False: min(unit, elements.unit_of("float32"))}
        try:
            for part, result in ours.items():
                expectation = Expectation(theirs, self.tolerance, units[is_gradient(part)])
                expectation.compare({part: result})
        except Mismatch:
            return False
        return True

    def _to_compare(
        self, name: str, outcome: Outcome, reference: str, expected: Outcome
    ) -> dict[str, Any]:
        """Raises Mismatch for what is wrong whatever the values."""
        if outcome.strayed and not expected.strayed:
            raise Mismatch("it wrote outside an argument's view")
        if expected.changed:
            self._compare_positions(name, outcome, expected)
        results = outcome.results
        if callable(self.tolerance.check):
            self.tolerance.apply_own_check(outcome.output, expected.output)
        elif (ours := _output_parts(results)) != (theirs := _output_parts(expected.results)):
            raise Mismatch(f"the output has the parts {ours}, and not {theirs}")
        if added := (outcome.changed.keys() ^ expected.changed.keys()) - self._originals.keys():
            raise Mismatch(f"{min(added)} is there for only one of it and the reference")
        changed = outcome.changed.keys() | expected.changed.keys()
        before = self._originals | self._fresh
        compared = {part: outcome.changed.get(part, before.get(part)) for part in sorted(changed)}
        if any(part.startswith(STATE) for part in changed):
            for part in self._private_state(name, reference):
                compared.pop(part, None)
        own_check = callable(self.tolerance.check)
        return {
            n: p for n, p in results.items() if not (own_check and n.startswith(OUTPUT))
        } | compared

    def _compare_positions(self, name: str, outcome: Outcome, expected: Outcome) -> None:
        """A variant that fills a cache must move its position as the reference does."""
        for (part, holder), wanted in expected.positions.items():
            if outcome.positions.get((part, holder)) != wanted and (
                holder is None or holder in Reach([self._call.reached_from[name]]).holders
            ):
                raise Mismatch(f"{part} is not {wanted}, as the reference leaves it")

    def _private_state(self, name: str, reference: str) -> list[str]:
        """What only the variant holds, and what the reference holds in its place."""
        ours, theirs = (Reach([self._call.reached_from[n]]).tensors for n in (name, reference))
        private = ours.keys() - theirs.keys()
        own_names = {ours[key][0] for key in private}
        private |= {key for key in theirs.keys() - ours.keys() if theirs[key][0] in own_names}
        return [STATE + path for path, t in self._bench.state.tensors().items() if id(t) in private]


def _output_parts(results: Mapping[str, Any]) -> list[str]:
    return [name.removeprefix(OUTPUT).strip() for name in results if name.startswith(OUTPUT)]
