"""Checks and times a layer's kernels against PyTorch's op, on the tensors of the call in hand."""

import functools
from collections.abc import Callable, Sequence

from kjudge._adapters.layers import kernels
from kjudge._adapters.layers.call import Call
from kjudge._base import arrays
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import Tolerance
from kjudge._judging.subject import Finding, Subject
from kjudge._judging.timing import HostTimer, Sample
from kjudge._local import native
from kjudge._picks.choose import Lease
from kjudge.v1 import types_pb2


class _ColdTimer(HostTimer):
    """Each call reads the weights from memory, as it does once a model's other layers have run."""

    def __init__(self, low: int, high: int) -> None:
        self._evict = functools.partial(native.load().evict, low, high - low)

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        samples = []
        for call in calls:
            self._evict()
            samples.append(super().time([call]))
        return sorted(samples, key=lambda s: (s.contended, s.nanoseconds))[(len(calls) - 1) // 2]


class Race(Subject):
    timing_seconds = 1.0

    def __init__(self, call: Call, device: str, lease: Lease) -> None:
        super().__init__(Tolerance(None, None, None), device, lease)
        self._call = call
        self._runs: dict[str, Callable[[], object]] = {kernels.PYTORCH: call.pytorchs}
        if call.recipe.has_weights:
            self.timer = _ColdTimer(*arrays.span_of(call.tensors[1]))

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        findings = {name: self._check(name) for name in (reference, *others)}
        for name, finding in findings.items():
            if not (finding.failure or self._lease.order.check_only):
                finding.first_call = self._run_once(name, self._runs[name])[1]
        return findings

    def most_calls(self) -> int:
        return 4 if self._call.recipe.has_weights else 64

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        return [self._runs[name]] * count

    def _check(self, name: str) -> Finding:
        if name == kernels.PYTORCH:
            return Finding()
        call = self._call
        if (plan := kernels.plan_for(call.recipe.problem, name, call.threads)) is None:
            # It takes the bucket's sizes, which are a little larger than the call's.
            return Finding(
                failure=types_pb2.FAILURE_ERROR, reason="it declined these sizes", is_expected=True
            )
        self._lease.announce(name)
        self._runs[name] = functools.partial(call.run, plan)
        try:
            with callers_code:
                fault = (
                    call.first_run(plan)[1] if self._lease.order.check_only else call.verify(plan)
                )
        except Exception as error:
            return self.blame(error)
        return Finding.wrong(fault) if fault else Finding()
