"""Judges a Triton kernel's configs, by what they leave in memory."""

import contextlib
import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import triton

from kjudge._base import arrays
from kjudge._judging import elements, values, vote
from kjudge._judging.blame import callers_code, may_pass
from kjudge._judging.compare import Expectation, Mismatch, Tolerance
from kjudge._judging.compile_ahead import compile_ahead
from kjudge._judging.footprints import Footprint, are_other_partials
from kjudge._judging.jury import Jury
from kjudge._judging.kernel_bench import Bench
from kjudge._judging.kernel_memory import Start
from kjudge._judging.launch import Launch
from kjudge._judging.subject import NOTHING_OBSERVED, Finding, Probes, Subject, Unjudgeable
from kjudge._judging.timing import Sample
from kjudge._judging.workspaces import Workspaces, find_workspaces
from kjudge._picks.choose import Lease

_MOST_ANALYSED = 64  # Of more configs, only those that are likely to run.
_HAS_WORKSPACES = "workspaces"  # A lesson, which may have taken a jury of all the configs.
_OUTPUT = "the output "
_IF_RIGHT = "if the configs rightly differ, give check="


class _Bounds(enum.IntEnum):
    """Where configs may write. The next is tried if none keeps within one."""

    VIEWS = enum.auto()
    STORAGES = enum.auto()
    ANYWHERE = enum.auto()


class _Refused(Exception):
    """A config is out, whatever the others do."""


class Kernels(Subject):
    any_reference = True

    def __init__(
        self,
        launch: Launch,
        tolerance: Tolerance,
        device: str,
        lease: Lease,
        takes_blank_inputs: bool = False,  # Then no config is verified.
    ) -> None:
        super().__init__(tolerance, device, lease)
        self.has_own_timing = launch.has_own_clock
        self._takes_blank_inputs = takes_blank_inputs
        self._whole = launch
        self._jury, jurors = Jury(), []
        if lease.order.HasField("jury") and tolerance.check is not False:
            jurors, panel = lease.jurors, lease.order.jury
            self._jury = Jury(
                jurors, launch.configs, panel.is_whole, panel.is_due, lambda: lease.seconds_left > 0
            )
        self._out: dict[str, Finding] = {}
        self._first_calls: dict[str, Sample] = {}
        self._unfinished: str | None = None  # The config whose post_hook is still to run.
        if type(launch) is Launch and len(launch.configs) > _MOST_ANALYSED:
            likely = (*lease.names, *jurors[:_MOST_ANALYSED])
            launch = dataclasses.replace(launch, configs={n: launch.configs[n] for n in likely})
        self._set_bench(launch)

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        names = [reference, *others]
        self._compile_ahead(names)
        self._choose_values(names)
        decision = self._decide(names)
        while decision.needs_jurors:
            called = self._jury.call_more(decision.is_contested)
            if not self._configs.keys() >= set(called):
                self._analyse_all(names)
            self._compile_ahead([reference, *called])
            decision = self._decide(names)
        is_checked = self.tolerance.check is not False
        winner = decision.winner
        if is_checked and not winner.shows_something and not callable(self.tolerance.check):
            raise Unjudgeable(NOTHING_OBSERVED)
        if is_checked and self._bounds is _Bounds.ANYWHERE:
            self.warnings.append("every config writes past the end of a tensor's storage")
        if decision.is_tied and self._jury.is_cut_short:
            self.warnings.append(
                "its configs disagree, and too few could be tried to be sure which are right, so "
                f"its pick is not verified; raise its trials or budget, or {_IF_RIGHT}"
            )
        elif decision.is_tied:
            self.warnings.append(
                f"its configs disagree and none has a majority, so {winner.leader} is used but "
                f"not verified; {_IF_RIGHT}"
            )
        alone = len(winner.members) == 1 and not decision.refusals
        unseen = self._takes_blank_inputs or bool(self._workspaces and self._workspaces.scratch)
        for finding in winner.members.values():
            finding.unchecked = decision.is_tied or alone or unseen or not is_checked
        refused = {name: Finding.wrong(why) for name, why in decision.refusals.items()}
        findings = refused | self._out | winner.members
        if self._lease.order.check_only and not decision.is_tied:
            # A juror that fails is no reason to tune.
            jurors = set(self._jury.roll()) - set(names)
            return {name: finding for name, finding in findings.items() if name not in jurors}
        return findings

    def most_calls(self) -> int:
        repeatable = all(slot.start is Start.POISON for slot in self._bench.written.values())
        return self.timer.most_calls if repeatable else 1

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        self._reset()
        return [functools.partial(self._launch_for_timing, name)] * count

    def may_capture(self) -> bool:
        launch = self._bench.launch
        has_hooks = launch.tuner.user_defined_pre_hook or launch.tuner.user_defined_post_hook
        has_hooks = has_hooks or any(config.pre_hook for config in self._configs.values())
        return self.most_calls() > 1 and not (has_hooks or triton.knobs.runtime.interpret)

    def own_timing(self, name: str) -> Sample:
        launch = self.calls(name, 1)[0]
        with callers_code:
            timing = self._bench.launch.tuner.do_bench(launch, quantiles=(0.5, 0.2, 0.8))
            milliseconds = float(timing[0] if isinstance(timing, Sequence) else timing)
            if not 0 <= milliseconds < math.inf:
                raise ValueError(f"do_bench gave {milliseconds} ms")
        return Sample(max(milliseconds * 1e6, 1))

    def close(self) -> None:
        try:
            self._finish()
        finally:
            self._bench.close()
            super().close()

    def _set_bench(self, launch: Launch) -> None:
        check = self.tolerance.check
        self._configs = launch.configs
        self._bench = Bench(launch, check is not False, check is not False and not callable(check))
        self._bounds = _Bounds.ANYWHERE if check is False else _Bounds.VIEWS
        self._in_memory: str | None = None  # The config whose results the bench holds.
        self._workspaces: Workspaces | None = None  # Looked for only if the configs disagree.

    def _analyse_all(self, names: Sequence[str]) -> None:
        """Starts afresh, since other configs may write to tensors of which there is no copy."""
        self._finish()
        self._bench.close()
        self._set_bench(self._whole)
        self._forgive_strays()
        self._choose_values(names)

    def _forgive_strays(self) -> None:
        self._out = {name: finding for name, finding in self._out.items() if finding.is_error}

    def _compile_ahead(self, names: Sequence[str]) -> None:
        if type(self._bench.launch) is Launch and not triton.knobs.runtime.interpret:
            compile_ahead(self._bench.launch, names, self.timer, self._lease)

    def _decide(self, names: list[str]) -> vote.Decision:
        """With the jurors that have been called so far."""
        check = self.tolerance.check
        first = self._gather_within_bounds(names)
        spare = [name for name in self._lease.order.witnesses if name not in names]
        if check is not False and spare and len(first.members) <= max(len(first.dissents), 1):
            first = self._gather_within_bounds(names + spare)
        decision = vote.decide(first, self._gather, self._design_of, self._jury)
        if not decision.refusals or callable(check) or self._workspaces is not None:
            return decision
        is_settled = not decision.needs_jurors or self._lacks_a_majority(decision)
        if _HAS_WORKSPACES in self._lease.lessons or (is_settled and not decision.has_majority):
            return self._decide_without_workspaces(decision)
        return decision

    def _lacks_a_majority(self, strict: vote.Decision) -> bool:
        """As surely as can be known. A sample may have none, though all the configs do."""
        if _HAS_WORKSPACES in self._lease.lessons or not self._jury.can_grow:
            return True
        return not strict.is_contested or self._jury.is_sure(strict.refusals, strict.winner.members)

    def _design_of(self, name: str) -> str:
        return repr(sorted(self._configs[name].kwargs.items()))

    def _decide_without_workspaces(self, strict: vote.Decision) -> vote.Decision:
        """Where each config goes its own way, they may differ in their means and not their ends."""
        bench, leader = self._bench, strict.winner.leader
        starts = {path: slot.start for path, slot in bench.written.items()}
        with contextlib.suppress(_Refused):
            launch = functools.partial(self._launch, leader)
            self._workspaces = find_workspaces(bench.written, bench.access, launch)
            self._in_memory = None
            if (first := self._gather([*strict.winner.members, *strict.refusals])).members:
                lenient = vote.decide(first, self._gather, self._design_of, self._jury)
                grew = len(lenient.winner.members) > len(strict.winner.members)
                if grew and lenient.has_majority and lenient.winner.shows_something:
                    if self._lacks_a_majority(strict):
                        self._lease.lessons.add(_HAS_WORKSPACES)
                        return lenient
                    strict = dataclasses.replace(strict, needs_jurors=True)
        self._workspaces = self._in_memory = None
        for path, start in starts.items():
            bench.written[path].start = start
        return strict

    def _launch_for_timing(self, name: str) -> None:
        launch = self._bench.launch
        launch.begin(name)
        launch.end(name)
        for path in launch.tuner.restore_value if self.has_own_timing else ():
            if path in self._bench.written:
                self._bench.written[path].reset()

    def _finish(self) -> None:
        name, self._unfinished = self._unfinished, None
        if name is not None:
            self._bench.launch.end(name)

    def _reset(self) -> None:
        self._finish()
        self._in_memory = None
        self._bench.reset()

    def _launch(self, name: str, draw: int | None = None) -> None:
        """Raises _Refused if the config raises."""
        try:
            if name not in self._first_calls and not triton.knobs.runtime.interpret:
                self._lease.announce(name)
                self._bench.launch.compile(name)
            self._reset()
            if draw is not None:
                self._bench.nudge(draw)
            _, sample = self._run_once(name, functools.partial(self._bench.launch.begin, name))
        except Exception as error:
            if may_pass(error) and name in self._first_calls:
                raise  # Other configs' verdicts may rest on it by now.
            self._out[name] = self.blame(error)
            raise _Refused from None
        finally:
            if draw is not None:
                self._bench.reset_inputs()
        self._first_calls.setdefault(name, sample)
        self._unfinished, self._in_memory = name, name if draw is None else None

    def _launch_within_bounds(self, name: str) -> None:
        if self._in_memory != name:
            self._launch(name)
        strayed = self._bounds < _Bounds.ANYWHERE and self._bench.has_overrun()
        if not strayed and self._bounds is _Bounds.VIEWS and self._bench.has_gaps:
            strayed, self._in_memory = self._bench.has_strays(), None
        if strayed:
            self._out[name] = Finding.wrong("it wrote outside the tensors that it was given")
            raise _Refused

    def _launch_any(self, names: Sequence[str]) -> None:
        """The first that runs. If none does, the error is the caller's."""
        for name in names:
            with contextlib.suppress(_Refused):
                if name not in self._out:
                    return self._launch(name)
        self._reset()
        self._bench.launch.begin(names[0])

    def _choose_values(self, names: Sequence[str]) -> None:
        """Fresh ones where the caller's could hide a fault: the first kind that stays finite."""
        insists = self.tolerance.check is not False and not self._takes_blank_inputs
        blank = self._bench.claim_blank_inputs(insists)
        for within in (*values.Range, values.Range.ANY) if blank else ():
            for slot in blank:
                slot.start = within
            self._bench.reset_inputs()
            self._launch_any(names)
            if not self._has_overflowed():
                break
        if self.tolerance.check is False:
            return
        if self._in_memory is None:
            self._launch_any(names)
        if stale := list(self._bench.stale_slots()):
            had_overflowed = self._has_overflowed()
            for slot in stale:
                slot.start = values.range_of(slot.before)
            self._launch_any(names)
            if self._has_overflowed() and not had_overflowed:
                for slot in stale:
                    slot.start = Start.OWN
                self._in_memory = None

    def _has_overflowed(self) -> bool:
        views = [slot.view for slot in self._bench.written.values()]
        return any(values.has_overflowed(view) for view in views if elements.is_float(view))

    def _gather_within_bounds(self, names: Sequence[str]) -> vote.Party:
        while not (party := self._gather(names, self._jury.roll())).members:
            strays = [name for name in names if not self._out[name].is_error]
            if not strays:
                self._launch_any(names)
                raise Unjudgeable("its configs run only some of the time")
            self._forgive_strays()
            self._bounds = _Bounds(self._bounds + 1)
            self._in_memory = None
            self._bench.widen()
        return party

    def _gather(self, names: Sequence[str], jurors: Iterable[str] = ()) -> vote.Party:
        """Tries the configs against the first of them that runs."""
        party, judge = vote.Party(), None

        def in_time() -> Iterator[str]:
            for name in names:
                if len(party.members) < 2 or not self._lease.is_too_late_for(name):
                    yield name
            yield from jurors

        for name in in_time():
            if name in self._out or name in party.members or name in party.dissents:
                continue
            try:
                self._launch_within_bounds(name)
                if judge is None:
                    judge, error = self._judge_by(name, party), 0.0
                else:
                    error = judge(name)
                party.members[name] = Finding(error, first_call=self._first_calls[name])
            except _Refused:
                continue
            except _Dissents as dissents:
                party.dissents[name] = dissents.dissent
        return party

    def _results_of(self, name: str) -> dict[str, Any]:
        if self._in_memory != name:
            self._launch(name)
        return self._results()

    def _results(self) -> dict[str, Any]:
        means = self._workspaces or ()
        return {path: slot.view for path, slot in self._bench.written.items() if path not in means}

    def _judge_by(self, leader: str, party: vote.Party) -> Callable[[str], float]:
        """Keeps the leader's results. The function raises _Dissents for a config that differs."""
        if self.tolerance.check is False:
            return lambda name: 0
        expected = {path: elements.copy_of(t) for path, t in self._results_of(leader).items()}
        slots = self._bench.written
        party.shows_something = any(slots[path].differs(t) for path, t in expected.items())
        if callable(self.tolerance.check):
            return functools.partial(self._apply_own_check, expected)
        parts = {_OUTPUT + path: tensor for path, tensor in expected.items()}
        probes = Probes(
            Expectation(parts, self.tolerance, self._unit()), functools.partial(self._probe, leader)
        )
        return functools.partial(self._compare, expected, probes)

    def _unit(self) -> float:
        bench = self._bench
        tensors = (*bench.read.values(), *(slot.view for slot in bench.written.values()))
        dtypes = {*map(arrays.library_dtype, tensors), *bench.access.precisions}
        dtypes -= {"tfloat32"} if triton.knobs.runtime.interpret else set()
        return max((elements.unit_of(d) for d in dtypes if not d.startswith("float8")), default=0)

    def _probe(self, leader: str, draw: int | None) -> dict[str, Any]:
        if draw is None:
            return {}
        try:
            self._launch(leader, draw)
        except _Refused:
            del self._out[leader]
            return {}
        return {_OUTPUT + path: view for path, view in self._results().items()}

    def _apply_own_check(self, expected: dict[str, Any], name: str) -> float:
        inputs = self._bench.launch.tensors
        try:
            self.tolerance.apply_own_check(inputs | self._results_of(name), inputs | expected)
        except Mismatch as mismatch:
            raise _Dissents(str(mismatch)) from None
        return 0

    def _are_other_partials(self, path: str, got: Any, wanted: Any) -> bool:
        # A scatter to the wrong places keeps its total too, so there a majority knows better.
        if path in self._bench.accumulated and self._workspaces is None:
            return False
        return are_other_partials(got, wanted, self._unit(), path not in self._bench.accumulated)

    def _compare(self, expected: dict[str, Any], probes: Probes, name: str) -> float:
        footprints: list[Footprint] = []

        def results() -> dict[str, Any]:
            footprints[:] = [Footprint(self._bench.launch.stated_sizes)]
            parts = {}
            for path, got in self._results_of(name).items():
                slot, wanted = self._bench.written[path], expected[path]
                if elements.are_identical(got, wanted):
                    footprints[0].is_whole &= not elements.count_unwritten(got)
                elif not self._are_other_partials(path, got, wanted):
                    if slot.start is Start.POISON:
                        footprints[0].take(path, got, wanted, slot.before)
                    parts[_OUTPUT + path] = got
            self._in_memory = None
            return parts

        try:
            error = probes.compare(results)
        except Mismatch as mismatch:
            raise _Dissents(f"{mismatch}; {_IF_RIGHT}") from None
        (footprint,) = footprints
        if footprint.lacks:
            raise _Dissents(f"it leaves parts of {footprint.lacks} unwritten", footprint)
        if footprint.adds:
            raise _Dissents(
                f"it writes parts of {footprint.adds} that others leave alone", footprint
            )
        return error


class _Dissents(Exception):
    def __init__(self, reason: str, footprint: Footprint | None = None) -> None:
        self.dissent = vote.Dissent(reason, footprint)
