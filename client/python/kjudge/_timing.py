"""Takes timing samples, and decides how many."""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kjudge._choose import DeviceLost

# The number of rounds is fixed, so that tuning costs the same however noisy the machine is.
_ROUNDS = 15
_ROUNDS_FOR_ALL = 3
_DISTANT = 2.0
_SECONDS = 5.0


@dataclass(frozen=True)
class Sample:
    nanoseconds: float  # Of one call.
    contended: bool = False


def _run_queue_wait() -> int:
    """How long this thread has been ready to run while others held its CPU."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as file:
            return int(file.read().split()[1])
    except (OSError, IndexError):
        return 0


class HostTimer:
    most_calls = 4096

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def finish(self) -> None:
        """Waits for the device, so that an error comes out beside the variant that caused it."""

    def check_device(self) -> None:
        """Raises DeviceLost if an error has stuck."""

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        waited = _run_queue_wait()
        start = time.perf_counter_ns()
        for call in calls:
            call()
        elapsed = max(time.perf_counter_ns() - start, 1)
        contended = _run_queue_wait() - waited > elapsed / 20 + 30_000
        return Sample(elapsed / len(calls), contended)


class EventTimer(HostTimer):
    """Times each call between two events, after flushing the device's cache."""

    most_calls = 8

    def __init__(self, device: str) -> None:
        self._torch = sys.modules["torch"]
        self._device = device
        self._backend = getattr(self._torch, device.partition(":")[0])
        self._flush: Any = None

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        select = getattr(self._backend, "device", None)
        return select(self._device) if select else contextlib.nullcontext()

    def finish(self) -> None:
        # Not the whole device: another stream may be waiting for ranks that are waiting for us.
        event = self._backend.Event()
        event.record()
        event.synchronize()

    def check_device(self) -> None:
        try:
            self.finish()
        except RuntimeError as error:
            raise DeviceLost(f"a variant left {self._device} unusable: {error}") from error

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
            return self._torch.empty(size, dtype=self._torch.uint8, device=self._device)
        except self._torch.OutOfMemoryError:
            return self._allocate(size // 4)


def timer_for(device: str) -> HostTimer:
    return HostTimer() if device == "cpu" else EventTimer(device)


@dataclass
class Times:
    samples: list[Sample] = field(default_factory=list)

    @property
    def contended(self) -> bool:
        return all(sample.contended for sample in self.samples)

    def usable(self) -> list[float]:
        """Contended samples count only when there are no others."""
        return sorted(s.nanoseconds for s in self.samples if s.contended == self.contended)

    def median(self) -> float:
        return statistics.median(self.usable())

    def spread(self) -> float:
        ordered = self.usable()
        return ordered[len(ordered) * 3 // 4] - ordered[len(ordered) // 4]


def schedule(times: dict[str, Times], clock: Callable[[], float] = time.monotonic) -> Iterator[str]:
    """Whom to sample next. The caller adds to `times`, and removes those that fail.

    It goes in rounds, so that drift hits all alike, and leaves out those that are far behind.
    """
    stop = clock() + _SECONDS
    for number in range(_ROUNDS):
        names = list(times)
        if number >= _ROUNDS_FOR_ALL and times:
            lead = min(entry.median() for entry in times.values())
            # By its best sample, since noise only ever adds time.
            names = [name for name in names if times[name].usable()[0] <= _DISTANT * lead]
        if number > 0 and clock() > stop:
            return
        yield from reversed(names) if number % 2 else names
