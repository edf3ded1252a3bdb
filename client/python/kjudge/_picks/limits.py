"""How much tuning one problem may take."""

import contextlib
import math
import numbers
import os
from dataclasses import dataclass

from kjudge._base import hardware
from kjudge.errors import InvalidArgument
from kjudge.v1 import sharing_pb2

USUAL_TIMEOUT = 300.0
_DEFAULT_TRIALS = 128  # The daemon's.
_TRIALS_AHEAD = 1024
_MOST_TRIALS = 1 << 62


@dataclass(frozen=True)
class Limits:
    """One that is None comes from the environment, when a problem is met."""

    trials: int | None = None
    budget: float | None = None
    parallel_compiles: int = 1
    spares_jury: bool = False  # As in SearchLimits.

    def __post_init__(self) -> None:
        if self.trials is not None:
            _check_trials("trials", self.trials)
        if self.budget is not None:
            _check_budget("budget", self.budget)

    def in_effect(self, compiles_ahead: bool = False) -> "Limits":
        trials, budget = self.trials, self.budget
        if trials is None and (text := os.environ.get("KJUDGE_TRIALS", "").strip()):
            trials = _check_trials(
                "KJUDGE_TRIALS", int(text) if text.removeprefix("+").isdecimal() else text
            )
        if budget is None and (text := os.environ.get("KJUDGE_BUDGET", "").strip()):
            budget = _check_budget("KJUDGE_BUDGET", _number_or_text(text))
        compiles = hardware.compile_threads() if compiles_ahead else 1
        if trials is None and budget is None and tunes_ahead():
            return Limits(_TRIALS_AHEAD, None, compiles, spares_jury=True)
        return Limits(trials, budget, compiles)

    def message(self) -> sharing_pb2.SearchLimits:
        return sharing_pb2.SearchLimits(
            trials=self.trials and min(int(self.trials), _MOST_TRIALS),
            budget_seconds=self.budget and float(self.budget),
            parallel_compiles=self.parallel_compiles,
            spares_jury=self.spares_jury,
        )


def tunes_ahead() -> bool:
    """Under `kjudge launch --tune-only`, where no prediction takes the place of timing."""
    return os.environ.get("KJUDGE_TUNE_ONLY") == "1"


def timeout_from_environment() -> float | None:
    if not (text := os.environ.get("KJUDGE_TUNING_TIMEOUT", "").strip()):
        return None
    seconds = _number_or_text(text)
    if isinstance(seconds, str) or not 0 <= seconds <= 1e6:
        raise InvalidArgument(f"KJUDGE_TUNING_TIMEOUT must be from 0 to 1e6 seconds, got {text!r}")
    return seconds


def timeout_in_effect(given: float | None) -> float:
    return USUAL_TIMEOUT if given is None else given


def wait_for(search: sharing_pb2.SearchLimits, timeout: float | None) -> float:
    """A rank that gave up sooner would make its job's pick before the search has ended."""
    usual = timeout_in_effect(timeout)
    if search.HasField("budget_seconds") and usual:
        return min(usual + search.budget_seconds, 1e6)
    return min(usual * max(search.trials / _DEFAULT_TRIALS, 1), 1e6)


def _number_or_text(text: str) -> float | str:
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def _check_trials(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InvalidArgument(f"{name} must be a whole number above 0, got {value!r}")
    return int(value)


def _check_budget(name: str, value: object) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 < float(value) < math.inf):  # type: ignore[arg-type]
        raise InvalidArgument(f"{name} must be a number of seconds above 0, got {value!r}")
    return float(value)  # type: ignore[arg-type]
