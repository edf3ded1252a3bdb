"""Times short CUDA kernels as a graph replays them, with no gaps between launches."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from kjudge._judging.timing import EventTimer, HostTimer, Sample

# Above it, what a launch and its two events add is a few percent.
_SHORT_NS = 50_000
_CALLS = 16


class GraphTimer(EventTimer):
    most_calls = _CALLS

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        """One that cannot be captured is timed as a long one is, which can only be slower."""
        graph = self.capture([calls[0]] * _CALLS)
        if graph is None:
            return super().time(calls)
        graph.replay()  # The first uploads it.
        return Sample(max(super().time([graph.replay]).nanoseconds / _CALLS, 1))

    def capture(self, calls: Sequence[Callable[[], object]]) -> Any:
        """None if it fails. Nothing runs meanwhile, and other threads may go on using the GPU."""
        graph = self._backend.CUDAGraph()
        with contextlib.suppress(Exception), self._backend.stream(self._backend.Stream()):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for call in calls:
                    call()
            finally:
                graph.capture_end()
            return graph
        return None


def timer_as_deployed(timer: HostTimer, call: Callable[[], object]) -> HostTimer:
    """For all the variants of a trial, going by a call of one that may be repeated."""
    if not timer.device.startswith("cuda") or timer.time([call]).nanoseconds >= _SHORT_NS:
        return timer
    assert isinstance(timer, EventTimer)
    in_graph = GraphTimer(timer.device, beside=timer)
    return timer if in_graph.capture([call]) is None else in_graph
