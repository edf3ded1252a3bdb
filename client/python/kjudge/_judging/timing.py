"""Takes timing samples, and decides how many."""

import contextlib
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kjudge._picks.choose import DeviceLost

# The number of rounds is fixed, so that tuning costs the same however noisy the machine is.
_ROUNDS = 15
_ROUNDS_FOR_ALL = 3
_DISTANT = 2.0
SECONDS = 5.0


@dataclass(frozen=True)
class Sample:
    nanoseconds: float  # Of one call, less the time for which it waited for a CPU.
    contended: bool = False


def _run_queue_wait() -> int:
    """How long this thread has been ready to run while others held its CPU."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as file:
            return int(file.read().split()[1])
    except (OSError, IndexError):
        return 0


def _spin() -> None:
    """For longer than a scheduler's time slice."""
    stop = time.thread_time() + 0.02
    while time.thread_time() < stop:
        pass


class HostTimer:
    most_calls = 4096
    device = "cpu"

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def is_quiet(self) -> bool:
        """Whether a timing would now be clean."""
        return not self.time([_spin]).contended

    def check_device(self) -> None:
        """Raises DeviceLost if an error has stuck."""

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        waited = _run_queue_wait()
        start = time.perf_counter_ns()
        for call in calls:
            call()
        elapsed = max(time.perf_counter_ns() - start, 1)
        waited = _run_queue_wait() - waited
        if waited <= elapsed / 20 + 30_000:
            return Sample(elapsed / len(calls))
        # The wait may include some from just outside the calls.
        return Sample((elapsed - waited if waited < elapsed else elapsed) / len(calls), True)


class EventTimer(HostTimer):
    """Times each call between two events, after flushing the device's cache."""

    most_calls = 8

    def __init__(self, device: str, beside: "EventTimer | None" = None) -> None:
        """It shares the buffer for flushes with the timer `beside` it."""
        self._torch = sys.modules["torch"]
        self.device = device
        self._backend = getattr(self._torch, device.partition(":")[0])
        self._flush: Any = beside._flush if beside else None

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        select = getattr(self._backend, "device", None)
        return select(self.device) if select else contextlib.nullcontext()

    def check_device(self) -> None:
        try:
            # Not the whole device: another stream may be waiting for ranks that are waiting for us.
            event = self._backend.Event()
            event.record()
            event.synchronize()
        except RuntimeError as error:
            raise DeviceLost(f"a variant left {self.device} unusable: {error}") from error

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        if self._flush is None:
            # Clearing it also keeps the device busy while the call is being launched.
            self._flush = self._allocate(256 << 20)
        events = [[self._backend.Event(enable_timing=True) for _ in range(2)] for _ in calls]
        for call, (start, end) in zip(calls, events, strict=True):
            self._flush.zero_()
            start.record()
            call()
            end.record()
        events[-1][1].synchronize()
        milliseconds = statistics.median(start.elapsed_time(end) for start, end in events)
        return Sample(max(milliseconds * 1e6, 1))

    def _allocate(self, size: int) -> Any:
        """Less, on a device that is nearly full."""
        try:
            return self._torch.empty(size, dtype=self._torch.uint8, device=self.device)
        except self._torch.OutOfMemoryError:
            return self._allocate(size // 4)


def timer_for(device: str) -> HostTimer:
    return HostTimer() if device == "cpu" else EventTimer(device)


@dataclass(frozen=True)
class Timing:
    median_ns: float
    spread_ns: float
    samples: int
    contended: bool


class Heat:
    """Variants that are timed together. It is fed samples, and says whom to sample next.

    They are compared on like terms: by their clean samples if each has one, and otherwise all by
    all of their samples, as a contended result.
    """

    def __init__(self, first_calls: Mapping[str, Sample | None]) -> None:
        """A variant's first call stands in if the time runs out before it is sampled."""
        self._first_calls = {name: call or Sample(1) for name, call in first_calls.items()}
        self._samples: dict[str, list[Sample]] = {name: [] for name in first_calls}

    def add(self, name: str, sample: Sample) -> None:
        self._samples[name].append(sample)

    def withdraw(self, name: str) -> None:
        del self._samples[name]

    def schedule(
        self, clock: Callable[[], float] = time.monotonic, seconds: float = SECONDS
    ) -> Iterator[str]:
        """It goes in rounds, so that drift hits all alike, and leaves out those far behind."""
        stop, has_begun = clock() + seconds, False
        for number in range(_ROUNDS):
            names = list(self._samples)
            if number >= _ROUNDS_FOR_ALL and names:
                lead = min(statistics.median(self._times(name, clean=False)) for name in names)
                names = [name for name in names if not self._is_distant(name, lead)]
            for name in reversed(names) if number % 2 else names:
                if clock() > stop and has_begun:
                    return
                has_begun = True
                yield name

    def timing_of(self, name: str) -> Timing | None:
        """For when the sampling is over."""
        if name not in self._samples:
            return None
        times = self._times(name, self._all_have_clean_samples)
        spread = times[len(times) * 3 // 4] - times[len(times) // 4]
        return Timing(
            statistics.median(times), spread, len(times), not self._all_have_clean_samples
        )

    @functools.cached_property
    def _all_have_clean_samples(self) -> bool:
        return all(self._times(name, clean=True) for name in self._samples)

    def _is_distant(self, name: str, lead: float) -> bool:
        """By its best clean sample, since noise only ever adds time."""
        return min(self._times(name, clean=True), default=0) > _DISTANT * lead

    def _times(self, name: str, clean: bool) -> list[float]:
        samples = self._samples[name] or [self._first_calls[name]]
        return sorted(s.nanoseconds for s in samples if not (clean and s.contended))
