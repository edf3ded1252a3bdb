"""One lease's work: checks variants against the reference, then times them, all on copies."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kjudge import _tensors, _torch_state
from kjudge._choose import DeviceLost, Lease, Result
from kjudge._compare import (
    Comparison,
    Mismatch,
    Tolerance,
    are_identical,
    default_tolerance,
    is_varied,
)
from kjudge._copies import Arguments
from kjudge._subject import BackwardFailed, Outcome, Subject
from kjudge._timing import Sample, Times, schedule, timer_for
from kjudge._warn import warn
from kjudge.v1 import types_pb2

_SAMPLE_NS = 1e6
_MOST_COPIES = 8
_MOST_COPIED_BYTES = 64 << 20


class _ReferenceRefused(Exception):
    """Random values are no valid input for this op."""


class Trial:
    def __init__(
        self,
        problem: str,
        subject: Subject,
        tolerance: Tolerance,
        device: str,
        autocast: tuple[str, ...],
    ) -> None:
        self._problem = problem
        self._subject = subject
        self._tolerance = tolerance
        self._device = device
        self._timer = timer_for(device)
        self._originals = subject.copier.original.tensors()
        dtypes = (*map(_tensors.library_dtype, self._originals.values()), *autocast)
        # 8-bit floats are widened before any arithmetic.
        tolerances = [default_tolerance(d) for d in dtypes if not d.startswith("float8")]
        self._loosest_input = max(tolerances, default=0)
        self._failures: dict[str, Result] = {}
        self._errors: dict[str, float] = {}  # Of those that passed.
        self._warnings: list[str] = []
        self._needs_fresh_copies = False
        self._batches: dict[str, int] = {}
        self._reused: Arguments | None = None

    def run(self, lease: Lease) -> list[Result]:
        """Raises what the reference raises, since then nothing can be checked."""
        random_state = _torch_state.RandomState(self._device)
        try:
            with self._timer.in_use(), _torch_state.unobserved():
                times = self._check_and_time(lease, random_state)
        except DeviceLost:
            raise
        except Exception as error:
            if not isinstance(error, BackwardFailed) and not _torch_state.is_out_of_memory(error):
                raise
            self._failures.clear()
            self._warnings.append(f"this problem is not tuned, since trying it failed: {error}")
            return []
        if lease.order.check_only:
            passed = [name for name in lease.order.entrants if name in self._errors]
            return [*self._failures.values(), *(Result(variant=n, passed=True) for n in passed)]
        timings = [
            Result(
                variant=name,
                median_ns=entry.median(),
                spread_ns=entry.spread(),
                samples=len(entry.usable()),
                error=self._errors[name],
                contended=entry.contended,
            )
            for name, entry in times.items()
        ]
        return [*self._failures.values(), *timings]

    def give_warnings(self) -> None:
        """For after the lease, since a warning may be turned into an error."""
        expected_of_configs = types_pb2.FAILURE_ERROR if self._subject.any_reference else None
        failures = [f for f in self._failures.values() if f.failure != expected_of_configs]
        texts = [f"{f.variant} is not used for this problem: {f.reason}" for f in failures[:3]]
        for kind in self._subject.copier.uncopied:
            texts.append(f"its {kind} argument cannot be copied, so tuning may have changed it")
        for text in (*self._warnings, *texts):
            warn(f"{self._problem}: {text}")

    def _check_and_time(
        self, lease: Lease, random_state: _torch_state.RandomState
    ) -> dict[str, Times]:
        order = lease.order
        timed = [order.anchor, *order.entrants]  # The likeliest winner leads.
        wanted = {*timed, *order.rechecks}
        others = [n for n in self._subject.variants if n in wanted and n != order.reference]
        try:
            changed = self._check(lease, [order.reference, *others], random_state)
            self._needs_fresh_copies |= bool(changed)
            self._check_on_random_values(lease, changed, random_state)
            if order.check_only:
                return {}
            return self._time_all(lease, [name for name in timed if name in self._errors])
        finally:
            self._timer.check_device()
            random_state.restore()

    def _check(
        self,
        lease: Lease,
        names: list[str],
        random_state: _torch_state.RandomState,
        scrambled: Sequence[Any] = (),
    ) -> set[str]:
        """Returns the arguments that the reference changed."""
        expected: Outcome | None = None
        changed: set[str] = set()
        first_error: Exception | None = None
        for name in names:
            arguments = self._subject.copier.copy(scrambled)
            random_state.restore()
            lease.announce(name)
            try:
                outcome = self._subject.observe(name, arguments)
                self._timer.finish()
            except Exception as error:
                if expected is None and scrambled:
                    raise _ReferenceRefused from error
                if expected is None and not self._subject.any_reference:
                    raise
                first_error = first_error or error
                self._fail_by(name, error)
                continue
            if expected is None:
                expected = outcome
                self._errors.setdefault(name, 0)
                self._needs_fresh_copies |= bool(arguments.gradient_leaves)
                changed = self._changed_in(arguments)
            else:
                self._judge(name, outcome, expected)
            del outcome
        if expected is None and first_error is not None:
            raise first_error
        return changed

    def _check_on_random_values(
        self, lease: Lease, changed: set[str], random_state: _torch_state.RandomState
    ) -> None:
        """On a warm-up's zeros, or an overflow's NaNs, any two variants would agree."""
        floats = {
            path: tensor
            for path, tensor in self._originals.items()
            if default_tolerance(_tensors.library_dtype(tensor)) and _tensors.is_plain(tensor)
        }
        # What a kernel writes may have to start as it is.
        inputs = [
            t for p, t in floats.items() if not (p in changed and self._subject.any_reference)
        ]
        inputs = [tensor for tensor in inputs if math.prod(tensor.shape) > 1]
        checking = self._tolerance.check is not False and len(self._errors) > 1
        if checking and inputs and not any(map(is_varied, inputs)):
            with contextlib.suppress(_ReferenceRefused), np.errstate(all="ignore"):
                self._check(lease, list(self._errors), random_state, scrambled=inputs)

    def _changed_in(self, arguments: Arguments) -> set[str]:
        after = arguments.tensors()
        return {
            path
            for path in after.keys() | self._originals.keys()
            if not (path in after and path in self._originals)
            or not are_identical(after[path], self._originals[path])
        }

    def _judge(self, name: str, outcome: Outcome, expected: Outcome) -> None:
        comparison = Comparison(self._tolerance, self._loosest_input)
        try:
            if self._tolerance.check is not False:
                outcome.compare(expected, comparison)
        except Mismatch as mismatch:
            self._fail(name, types_pb2.FAILURE_WRONG, str(mismatch))
        else:
            self._errors[name] = max(comparison.error, self._errors.get(name, 0))

    def _time_all(self, lease: Lease, names: list[str]) -> dict[str, Times]:
        times = {name: Times() for name in names}
        for name in names if self._subject.has_own_timing else schedule(times):
            lease.announce(name)
            try:
                times[name].samples.append(self._sample(name))
            except Exception as error:
                is_reference = name == lease.order.reference and not self._subject.any_reference
                if is_reference or _torch_state.is_out_of_memory(error):
                    raise
                self._fail_by(name, error)
                del times[name]
                self._reused = None
        return times

    def _sample(self, name: str) -> Sample:
        if self._subject.has_own_timing:
            return self._subject.own_timing(name, self._subject.copier.copy())
        if name not in self._batches:
            most = self._timer.most_calls
            if self._needs_fresh_copies:
                most = min(_MOST_COPIES, _MOST_COPIED_BYTES // (self._subject.copier.size + 1))
            # A power of two, so that noise seldom changes it.
            calls = 2 ** max(math.floor(math.log2(_SAMPLE_NS / self._time(name, 1).nanoseconds)), 0)
            self._batches[name] = max(min(calls, most), 1)
        return self._time(name, self._batches[name])

    def _time(self, name: str, count: int) -> Sample:
        if self._needs_fresh_copies:
            copies = [self._subject.copier.copy() for _ in range(count)]
        else:
            self._reused = self._reused or self._subject.copier.copy()
            copies = [self._reused] * count
        return self._timer.time([functools.partial(self._subject.call, name, c) for c in copies])

    def _fail_by(self, name: str, error: Exception) -> None:
        self._timer.check_device()
        self._fail(name, types_pb2.FAILURE_ERROR, f"it raised {type(error).__name__}: {error}")

    def _fail(self, name: str, failure: types_pb2.Failure, reason: str) -> None:
        self._errors.pop(name, None)
        printable = " ".join(reason.split()).encode("ascii", "backslashreplace").decode()
        self._failures[name] = Result(variant=name, failure=failure, reason=printable[:1000])
