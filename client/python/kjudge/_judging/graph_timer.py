"""Times short CUDA kernels as a graph replays them, with no gaps between launches."""

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kjudge._judging.timing import EventTimer, HostTimer, Sample

# Above it, what a launch and its two events add is a few percent.
_SHORT_NS = 50_000
_CALLS = 16


class _UsesTorch(Exception):
    pass


@functools.cache
def _refusing_torch() -> Any:
    dispatch = sys.modules["torch"].utils._python_dispatch

    class Refusing(dispatch.TorchDispatchMode):  # type: ignore[misc,name-defined]
        def __torch_dispatch__(self, *_args: Any, **_kwargs: Any) -> Any:
            raise _UsesTorch

    return Refusing


def _only_launches(call: Callable[[], object]) -> bool:
    """A grid or a heuristic may read a tensor, which would spoil a capture.

    That must not be left to fail, since torch's random numbers may then be unusable for good.
    """
    with contextlib.suppress(Exception), _refusing_torch()():
        call()
        return True
    return False


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A destructor of someone else's graph or event would spoil a capture too."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class GraphTimer(EventTimer):
    most_calls = _CALLS

    def time(self, calls: Sequence[Callable[[], object]]) -> Sample:
        """One that cannot be captured is timed as a long one is, which can only be slower."""
        graph = self.capture(calls[0], _CALLS)
        if graph is None:
            return super().time(calls[: EventTimer.most_calls])
        graph.replay()  # The first uploads it.
        return Sample(max(super().time([graph.replay]).nanoseconds / _CALLS, 1))

    def capture(self, call: Callable[[], object], count: int) -> Any:
        """None if it cannot. Other threads may go on using the GPU meanwhile."""
        if not _only_launches(call):
            return None
        side = self._backend.stream(self._backend.Stream())
        with contextlib.suppress(Exception), _without_collection(), side:
            graph = self._backend.CUDAGraph()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for _ in range(count):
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
    return timer if in_graph.capture(call, 1) is None else in_graph
