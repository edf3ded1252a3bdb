"""One lease's work: checks variants against the reference, then times them, all on copies."""

import functools
import math
import warnings

from kjudge import _tensors, _torch_state
from kjudge._choose import Lease, Result
from kjudge._compare import Comparison, Mismatch, Tolerance, are_identical, default_tolerance
from kjudge._copies import Arguments
from kjudge._subject import Outcome, Subject
from kjudge._timing import Sample, Times, schedule, timer_for
from kjudge.errors import KjudgeWarning
from kjudge.v1 import types_pb2

_SAMPLE_NS = 1e6
_MOST_COPIES = 8
_MOST_COPIED_BYTES = 64 << 20


class _NoRoom(BaseException):
    """The trial's own copies do not fit, which is no variant's fault."""


class Trial:
    def __init__(
        self,
        op: str,
        subject: Subject,
        tolerance: Tolerance,
        device: str,
        autocast: tuple[str, ...],
    ) -> None:
        self._op = op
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
        self._needs_fresh_copies = False
        self._batches: dict[str, int] = {}
        self._reused: Arguments | None = None

    def run(self, lease: Lease) -> list[Result]:
        """Raises what the reference raises, since then nothing can be checked."""
        random_state = _torch_state.RandomState(self._device)
        try:
            with self._timer.in_use(), _torch_state.own_saved_tensors():
                self._check_all(lease, random_state)
                timed = {*lease.order.entrants, lease.order.anchor}
                times = self._time_all(lease, [name for name in self._errors if name in timed])
        except _NoRoom:
            self._warn("there is no memory for copies of its arguments, so it is not tuned here")
            return []
        finally:
            self._timer.check_device()
            random_state.restore()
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

    def warn_of_failures(self) -> None:
        for failure in list(self._failures.values())[:3]:
            if failure.failure == types_pb2.FAILURE_WRONG or not self._subject.any_reference:
                self._warn(f"{failure.variant} is not used for this problem: {failure.reason}")

    def _warn(self, text: str) -> None:
        warnings.warn(f"{self._op}: {text}", KjudgeWarning, stacklevel=2)

    def _copy(self) -> Arguments:
        try:
            return self._subject.copier.copy()
        except (MemoryError, RuntimeError) as error:
            if _torch_state.is_out_of_memory(error):
                raise _NoRoom from None
            raise

    def _check_all(self, lease: Lease, random_state: _torch_state.RandomState) -> None:
        order = lease.order
        wanted = {order.reference, order.anchor, *order.entrants, *order.rechecks}
        others = [n for n in self._subject.variants if n in wanted and n != order.reference]
        expected: Outcome | None = None
        first_error: Exception | None = None
        for name in (order.reference, *others):
            arguments = self._copy()
            random_state.restore()
            lease.announce(name)
            try:
                outcome = self._subject.observe(name, arguments)
                self._timer.finish()
            except Exception as error:
                if expected is None and not self._subject.any_reference:
                    raise
                first_error = first_error or error
                self._fail_by(name, error)
                continue
            if expected is None:
                expected = outcome
                self._errors[name] = 0
                self._needs_fresh_copies = bool(arguments.gradient_leaves) or self._changed(
                    arguments
                )
            else:
                self._judge(name, outcome, expected)
            del outcome
        if expected is None and first_error is not None:
            raise first_error

    def _changed(self, arguments: Arguments) -> bool:
        after = arguments.tensors()
        return after.keys() != self._originals.keys() or not all(
            are_identical(after[path], tensor) for path, tensor in self._originals.items()
        )

    def _judge(self, name: str, outcome: Outcome, expected: Outcome) -> None:
        check = self._tolerance.check
        comparison = Comparison(self._tolerance, self._loosest_input)
        try:
            if callable(check):
                verdict = check(outcome.output, expected.output)
                if verdict is not None and not verdict:
                    raise Mismatch("the op's own check refused its output")
            elif check is not False:
                outcome.compare(expected, comparison)
        except (Mismatch, AssertionError) as mismatch:
            self._fail(name, types_pb2.FAILURE_WRONG, str(mismatch) or "the op's own check failed")
        except (MemoryError, RuntimeError) as error:
            if _torch_state.is_out_of_memory(error):
                raise _NoRoom from None
            raise
        else:
            self._errors[name] = comparison.error

    def _time_all(self, lease: Lease, names: list[str]) -> dict[str, Times]:
        times = {name: Times() for name in names}
        for name in names if self._subject.has_own_timing else schedule(times):
            lease.announce(name)
            try:
                times[name].samples.append(self._sample(name))
            except Exception as error:
                self._fail_by(name, error)
                del times[name]
                self._reused = None
        return times

    def _sample(self, name: str) -> Sample:
        if self._subject.has_own_timing:
            return self._subject.own_timing(name, self._copy())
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
            copies = [self._copy() for _ in range(count)]
        else:
            self._reused = self._reused or self._copy()
            copies = [self._reused] * count
        return self._timer.time([functools.partial(self._subject.call, name, c) for c in copies])

    def _fail_by(self, name: str, error: Exception) -> None:
        self._timer.check_device()
        self._fail(name, types_pb2.FAILURE_ERROR, f"it raised {type(error).__name__}: {error}")

    def _fail(self, name: str, failure: types_pb2.Failure, reason: str) -> None:
        printable = " ".join(reason.split()).encode("ascii", "backslashreplace").decode()
        self._failures[name] = Result(variant=name, failure=failure, reason=printable[:1000])
