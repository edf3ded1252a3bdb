"""Judges Inductor's choices: against the library's call, or by a vote where there is none."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from kjudge._adapters.inductor.template_bench import OUTPUT, Bench, Site, is_library_call
from kjudge._base import arrays
from kjudge._judging import elements, torch_state, values, vote
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import Expectation, Mismatch, Tolerance
from kjudge._judging.jury import Jury
from kjudge._judging.subject import Finding, Probes, Subject
from kjudge._judging.timing import Sample
from kjudge._picks.choose import Lease, LeaseEnded
from kjudge.v1 import types_pb2

_HEARTBEAT = 1.0


class Choices(Subject):
    any_reference = True

    def __init__(self, site: Site, tolerance: Tolerance, device: str, lease: Lease) -> None:
        super().__init__(tolerance, device, lease)
        self._site = site
        self._bench = Bench(site)
        self._out: dict[str, Finding] = {}
        self._first_calls: dict[str, Sample] = {}
        self._error: Exception | None = None  # The first that a choice raised.
        self._last: tuple[str, dict[str, Any]] = ("", {})  # The results that are in memory.

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        names = [reference, *others]
        first = self._gather(self._prepare(names))
        has_oracle = bool(first.members) and is_library_call(self._site.choices[first.leader])
        spare = [name for name in self._lease.order.witnesses if name not in names]
        if spare and not has_oracle and len(first.members) <= max(len(first.dissents), 1):
            first = self._gather(names + self._prepare(spare))
        if not first.members:
            with callers_code:
                raise self._error or RuntimeError("none of Inductor's choices can be used")
        if has_oracle:
            refusals = {name: dissent.reason for name, dissent in first.dissents.items()}
            winner, is_sure = first, True
        else:
            decision = vote.decide(first, self._gather, _design_of, Jury())
            winner, refusals = decision.winner, decision.refusals
            is_sure = not decision.is_tied and len(winner.members) > 1
        is_sure &= winner.shows_something and not self._bench.has_blank_inputs
        for finding in winner.members.values():
            finding.unchecked = not is_sure or self.tolerance.check is False
        refused = {name: Finding.wrong(reason) for name, reason in refusals.items()}
        return refused | self._out | winner.members

    def most_calls(self) -> int:
        return self.timer.most_calls

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        return [self._bench.call(name)] * count

    def close(self) -> None:
        self._error = None
        try:
            self._bench.close()
        finally:
            super().close()

    def _prepare(self, names: list[str]) -> list[str]:
        with _renewing(self._lease):
            self._site.compile(names)
            for name in names:
                try:
                    if self._site.is_risky and not math.isfinite(self._site.inductors_time(name)):
                        reason = "it failed in Inductor's own process for benchmarks"
                        self._out[name] = Finding(failure=types_pb2.FAILURE_ERROR, reason=reason)
                    else:
                        self._bench.call(name)
                except Exception as error:
                    self._blame(name, error)
        return names

    def _blame(self, name: str, error: Exception) -> None:
        self._out[name] = self.blame(error)
        self._error = self._error or error

    def _gather(self, names: Sequence[str]) -> vote.Party:
        """Tries the choices against the first of them that runs."""
        party, compare = vote.Party(), None
        for name in names:
            if name in self._out:
                continue
            try:
                results = self._run(name)
            except Exception as error:
                self._blame(name, error)
                continue
            if self._bench.has_spoiled_inputs():
                self._out[name] = Finding.wrong("it wrote to one of its inputs")
                return self._gather(names)
            try:
                if compare is None:
                    party.shows_something = not values.is_constant(results[OUTPUT])
                    compare, seen = self._compare_with(name, results), 0.0
                else:
                    seen = compare(name)
                party.members[name] = Finding(seen, first_call=self._first_calls[name])
            except Mismatch as mismatch:
                party.dissents[name] = vote.Dissent(str(mismatch))
        return party

    def _run(self, name: str) -> dict[str, Any]:
        call = self._bench.call(name)
        self._bench.reset()
        returned, sample = self._run_once(name, call)
        self._first_calls.setdefault(name, sample)
        self._last = (name, self._bench.results(returned))
        return self._last[1]

    def _results_of(self, name: str) -> dict[str, Any]:
        return self._last[1] if self._last[0] == name else self._run(name)

    def _compare_with(self, leader: str, results: dict[str, Any]) -> Callable[[str], float]:
        """The function returns a choice's error, or raises Mismatch."""
        if self.tolerance.check is False:
            return lambda name: 0
        expected = {what: elements.copy_of(part) for what, part in results.items()}
        if callable(self.tolerance.check):
            return functools.partial(self._apply_own_check, expected)
        expectation = Expectation(expected, self.tolerance, self._unit())
        probes = Probes(expectation, functools.partial(self._probe, leader))
        return lambda name: probes.compare(functools.partial(self._results_of, name))

    def _apply_own_check(self, expected: dict[str, Any], name: str) -> float:
        self.tolerance.apply_own_check(self._results_of(name), expected)
        return 0

    def _probe(self, leader: str, draw: int | None) -> dict[str, Any]:
        if draw is None:
            return {}
        with self._bench.nudged(draw):
            return self._run(leader)

    def _unit(self) -> float:
        dtypes = [*map(arrays.library_dtype, self._bench.inputs.values())]
        dtypes += torch_state.reduced_precisions(torch, self.timer.device)
        # Convolutions on a GPU have a switch of their own, which is on by default.
        if self.timer.device != "cpu" and any(
            "ALLOW_TF32=True" in choice.description for choice in self._site.choices.values()
        ):
            dtypes.append("tfloat32")
        return max((elements.unit_of(d) for d in dtypes if not d.startswith("float8")), default=0)


def _design_of(name: str) -> str:
    return ",".join(part for part in name.split(",") if not part.startswith("num_"))


@contextlib.contextmanager
def _renewing(lease: Lease) -> Iterator[None]:
    """A compile may take longer than a lease, and is no sign that its holder is stuck."""
    done = threading.Event()

    def renew() -> None:
        with contextlib.suppress(LeaseEnded):  # The next choice to run finds that out.
            while not done.wait(_HEARTBEAT):
                lease.announce("")

    thread = threading.Thread(target=renew, name="kjudge-lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
