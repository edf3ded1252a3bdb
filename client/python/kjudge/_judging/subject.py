"""What a trial tests, and the steps that functions and kernels are judged by alike."""

import abc
import functools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kjudge._judging import torch_state
from kjudge._judging.blame import is_callers, may_pass
from kjudge._judging.compare import Expectation, Mismatch, Tolerance
from kjudge._judging.timing import SECONDS, Sample, timer_for
from kjudge._picks.choose import Lease, Postponed
from kjudge.v1 import types_pb2

NOTHING_OBSERVED = (
    "its default variant left nothing that could be compared; if that is as it should be, "
    "give check=False"
)


class Unjudgeable(Postponed):
    """This call could show no fault. It may once the `blank` tensors, by path, hold real values."""

    def __init__(self, reason: str, blank: Collection[str] = ()) -> None:
        super().__init__(reason)
        self.blank = frozenset(blank)

    @staticmethod
    def for_blank(paths: Collection[str]) -> "Unjudgeable":
        names = " and ".join(sorted(paths))
        return Unjudgeable(f"no values can be invented for its constant argument {names}", paths)


class KeyedByIdentity(Exception):
    """A variant looked an argument up in a table, which knows the original and not our copy."""


class BackwardFailed(Exception):
    pass


@dataclass
class Finding:
    """What a variant's check showed."""

    error: float = 0
    failure: types_pb2.Failure = types_pb2.FAILURE_NONE
    reason: str = ""
    unchecked: bool = False  # It may be used, though a wrong result would not have been seen.
    first_call: Sample | None = None
    may_pass: bool = False  # The failure is not the variant's fault, and is not reported.
    is_expected: bool = False  # The failure is worth no warning.

    @property
    def is_error(self) -> bool:
        return self.failure == types_pb2.FAILURE_ERROR

    @staticmethod
    def wrong(reason: object) -> "Finding":
        return Finding(failure=types_pb2.FAILURE_WRONG, reason=str(reason))

    @staticmethod
    def raised(error: Exception) -> "Finding":
        reason = f"it raised {type(error).__name__}: {error}"
        return Finding(failure=types_pb2.FAILURE_ERROR, reason=reason, may_pass=may_pass(error))


class Probes:
    """Finds how far the reference itself moves, only when a variant would otherwise be refused.

    `run(draw)` gives the reference's results on nudged inputs, or with None in a higher precision.
    It gives nothing if it cannot.
    """

    # Each stage is for errors under its limit, in allowances. The last is only for quick calls.
    _STAGES = ((1e9, (0, 1)), (50.0, (None, 2, 3)), (4.0, (4, 5, 6, 7)))
    _QUICK = 0.25

    def __init__(
        self, expectation: Expectation, run: Callable[[int | None], Mapping[str, Any]]
    ) -> None:
        self._expectation = expectation
        self._run = run
        self._stages = list(self._STAGES)
        self._spent = 0.0

    def compare(self, results: Callable[[], Mapping[str, Any]]) -> float:
        """As Expectation.compare. `results` is called again after the reference has run."""
        while True:
            try:
                return self._expectation.compare(results())
            except Mismatch as mismatch:
                slow = len(self._stages) == 1 and self._spent > self._QUICK
                if not self._stages or slow or mismatch.excess > self._stages[0][0]:
                    raise
            start = time.monotonic()
            for draw in self._stages.pop(0)[1]:
                self._expectation.note_movement(self._run(draw))
            self._spent += time.monotonic() - start


class Subject(abc.ABC):
    """One call's variants. It must leave nothing changed, once it is closed."""

    # Whether the first variant is only the default, and no oracle.
    any_reference = False
    has_own_timing = False
    timing_seconds = SECONDS  # No sample starts after so many.

    def __init__(self, tolerance: Tolerance, device: str, lease: Lease) -> None:
        self.tolerance = tolerance
        self.timer = timer_for(device)
        self.warnings: list[str] = []
        self._lease = lease
        self._random_state = torch_state.RandomState(device)

    @abc.abstractmethod
    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        """Raises what the reference raises, or Unjudgeable. It may judge more than was asked."""

    @abc.abstractmethod
    def most_calls(self) -> int:
        """How many one sample may have."""

    @abc.abstractmethod
    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        """Ready to be timed."""

    def may_capture(self) -> bool:
        """Whether its calls may be timed in a CUDA graph."""
        return False

    def own_timing(self, name: str) -> Sample:
        """With `has_own_timing`: the caller's own benchmark, in place of all sampling."""
        raise NotImplementedError

    def blame(self, error: Exception) -> Finding:
        """For a variant's run that raised. It raises the error again if the trial is at fault."""
        self.timer.check_device()
        if not is_callers(error):
            raise error
        return Finding.raised(error)

    def close(self) -> None:
        self._random_state.restore()

    def _run_once(self, name: str, call: Callable[[], Any]) -> tuple[Any, Sample]:
        """With the random numbers that every other variant gets."""
        self._random_state.restore()
        self._lease.announce(name)
        results: list[Any] = []
        sample = self.timer.time([functools.partial(_keep, results, call)])
        return results[0], sample


def _keep(results: list[Any], call: Callable[[], Any]) -> None:
    results.append(call())
