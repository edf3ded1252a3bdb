"""One lease's work: has the variants checked, times those that pass, and words the results."""

import contextlib
import math
from collections.abc import Callable

from kjudge._judging import torch_state
from kjudge._judging.blame import is_callers, may_pass
from kjudge._judging.graph_timer import timer_as_deployed
from kjudge._judging.subject import BackwardFailed, Finding, KeyedByIdentity, Subject, Unjudgeable
from kjudge._judging.timing import Heat, Sample
from kjudge._picks.choose import DeviceLost, HandedOn, Lease, Postponed, Result
from kjudge.v1 import types_pb2

_SAMPLE_NS = 1e6
_MOST_WARNINGS = 3


class Trial:
    """It keeps only words once it has run, so that the copies go with the subject."""

    def __init__(self, make_subject: Callable[[Lease], Subject]) -> None:
        self._make_subject = make_subject
        self.warnings: list[str] = []  # For after the lease, since one may be made an error.
        self.postponed: tuple[str, frozenset[str]] | None = None  # As in Unjudgeable.

    def run(self, lease: Lease) -> list[Result]:
        """Raises what the reference raises, since then nothing can be checked."""
        try:
            with (
                torch_state.unobserved(),
                contextlib.closing(self._make_subject(lease)) as subject,
            ):
                if lease.order.retake and not subject.timer.is_quiet():
                    return []
                with subject.timer.in_use():
                    try:
                        return self._judge_and_time(subject, lease)
                    finally:
                        subject.timer.check_device()
        except Unjudgeable as why:
            self.postponed = (str(why), why.blank)
        except (DeviceLost, HandedOn):
            raise
        except Exception as error:
            if may_pass(error) and not lease.is_last_try:
                raise HandedOn from None
            trial_only = isinstance(error, BackwardFailed | KeyedByIdentity)
            if is_callers(error) and not (trial_only or may_pass(error)):
                raise
            self.warnings.append(f"this problem is not tuned, since trying it failed: {error!r}")
            return []
        raise Postponed

    def _judge_and_time(self, subject: Subject, lease: Lease) -> list[Result]:
        order = lease.order
        others = [name for name in (order.anchor, *order.entrants, *order.rechecks) if name]
        others = [name for name in dict.fromkeys(others) if name != order.reference]
        try:
            findings = subject.judge(order.reference, others)
        except Exception as error:
            is_opening = order.is_batch and not order.anchor and subject.any_reference
            if not (is_opening and is_callers(error)) or may_pass(error):
                raise
            # None of these configs runs, but the next batch's may.
            findings = dict.fromkeys(order.entrants, subject.blame(error))
        _hand_on_if_cut_short(lease, findings)
        passed = {name: finding for name, finding in findings.items() if not finding.failure}
        timed = [] if order.check_only else [name for name in order.entrants if name in passed]
        if timed and order.anchor in passed:
            timed.insert(0, order.anchor)  # The others are scaled by it, so it must have a sample.
        timings = _time(subject, lease, {name: passed[name] for name in timed}, findings)
        _hand_on_if_cut_short(lease, findings)
        left_out = {name: finding for name, finding in findings.items() if finding.may_pass}
        findings = {name: finding for name, finding in findings.items() if not finding.may_pass}
        for name, finding in list(left_out.items())[:_MOST_WARNINGS]:
            self.warnings.append(f"{name} is left out for now: {_printable(finding.reason)}")
        if left_out and len(findings) < 2:
            return []  # The default would become the job's pick for want of a rival.
        # Configs that do not fit a device are to be expected.
        expected = types_pb2.FAILURE_ERROR if subject.any_reference else None
        refusals = [
            f"{name} is not used for this problem: {_printable(finding.reason)}"
            for name, finding in findings.items()
            if finding.failure and finding.failure != expected and not finding.is_expected
        ]
        self.warnings += [*subject.warnings, *refusals[:_MOST_WARNINGS]]
        return [_result(name, finding, timings) for name, finding in findings.items()]


def _hand_on_if_cut_short(lease: Lease, findings: dict[str, Finding]) -> None:
    if not lease.is_last_try and any(finding.may_pass for finding in findings.values()):
        raise HandedOn


def _time(
    subject: Subject, lease: Lease, entrants: dict[str, Finding], findings: dict[str, Finding]
) -> Heat:
    """Notes in `findings` those that raise meanwhile, and drops those that it is too late for."""
    heat = Heat({name: finding.first_call for name, finding in entrants.items()})
    batches: dict[str, int] = {}
    timer, order = subject.timer, lease.order
    if entrants and not subject.has_own_timing and subject.may_capture():
        first = next(iter(entrants))
        lease.announce(first)
        timer = timer_as_deployed(timer, subject.calls(first, 1)[0])

    def sample(name: str) -> Sample:
        if subject.has_own_timing:
            return subject.own_timing(name)
        if name not in batches:
            single = timer.time(subject.calls(name, 1))
            # A power of two, so that noise seldom changes it.
            calls = 2 ** max(math.floor(math.log2(_SAMPLE_NS / single.nanoseconds)), 0)
            batches[name] = max(min(calls, subject.most_calls()), 1)
            if single.nanoseconds >= _SAMPLE_NS:
                return single
        return timer.time(subject.calls(name, batches[name]))

    schedule = heat.schedule(seconds=min(subject.timing_seconds, lease.seconds_left / 8))
    is_last_hope = list(order.entrants) == [order.reference] and not (
        order.is_batch or order.anchor
    )
    for place, name in enumerate(entrants if subject.has_own_timing else schedule):
        if subject.has_own_timing and place > 1 and not lease.seconds_left:
            heat.withdraw(name)  # Its first call was timed by another clock.
            del findings[name]
            continue
        lease.announce(name)
        try:
            heat.add(name, sample(name))
        except Exception as error:
            if name == order.reference and (is_last_hope or not subject.any_reference):
                raise
            findings[name] = subject.blame(error)
            heat.withdraw(name)
    return heat


def _printable(reason: str) -> str:
    escaped = (c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(reason.split())[:1000])
    return "".join(escaped)[:1000]


def _result(name: str, finding: Finding, heat: Heat) -> Result:
    if finding.failure:
        return Result(variant=name, failure=finding.failure, reason=_printable(finding.reason))
    if (timing := heat.timing_of(name)) is None:
        return Result(variant=name, passed=True, unchecked=finding.unchecked)
    return Result(
        variant=name,
        median_ns=timing.median_ns,
        spread_ns=timing.spread_ns,
        samples=timing.samples,
        contended=timing.contended,
        error=finding.error,
        unchecked=finding.unchecked,
    )
