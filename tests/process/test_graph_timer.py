"""Timing in a graph, on a simulated card. test_python_gpu.py has a real one's test."""

import contextlib
import gc
import types

import pytest
import torch

from kjudge._judging.graph_timer import timer_as_deployed
from kjudge._judging.timing import EventTimer

GAP = 5000  # Before each launch, of a kernel or a graph.


class Card:
    """As much of torch.cuda as the timers use. As there, a spoilt capture does lasting harm."""

    def __init__(self):
        self.now, self.capturing, self.is_spoilt, self.is_on_the_side = 0, None, False, False

    def kernel(self, nanoseconds):
        if self.capturing is None:
            self.now += GAP + nanoseconds
        else:
            self.is_spoilt |= gc.isenabled()
            self.capturing.append(nanoseconds)

    def read_back(self):
        torch.ones(1).item()
        self.is_spoilt |= self.capturing is not None

    Stream = object

    @contextlib.contextmanager
    def stream(self, _):
        self.is_on_the_side = True
        yield
        self.is_on_the_side = False

    def Event(self, enable_timing):
        event = types.SimpleNamespace(synchronize=int)
        event.record = lambda: setattr(event, "at", self.now)
        event.elapsed_time = lambda end: (end.at - event.at) / 1e6
        return event

    def CUDAGraph(self):
        kernels = []

        def begin(capture_error_mode):
            assert self.is_on_the_side
            self.capturing = kernels

        return types.SimpleNamespace(
            capture_begin=begin,
            capture_end=lambda: setattr(self, "capturing", None),
            replay=lambda: self.kernel(sum(kernels)),
        )


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(torch, "cuda", card)
    monkeypatch.setattr(EventTimer, "_allocate", lambda *_: torch.empty(1))
    yield card
    assert (card.is_spoilt, gc.isenabled()) == (False, True)


def timed(call, going_by=None):
    timer = timer_as_deployed(EventTimer("cuda:0"), going_by or call)
    return timer.time([call] * timer.most_calls).nanoseconds


@pytest.mark.parametrize(("length", "gap"), [(2000, GAP / 16), (60_000, GAP)])
def test_only_a_short_kernel_is_timed_without_its_launch(card, length, gap):
    assert timed(lambda: card.kernel(length)) == pytest.approx(length + gap)


def test_a_launch_that_reads_a_tensor_is_never_captured(card):
    def reading():
        card.read_back()
        card.kernel(2000)

    assert timed(reading) == pytest.approx(2000 + GAP)
    assert timed(reading, going_by=lambda: card.kernel(2000)) == pytest.approx(2000 + GAP)


def test_a_card_without_graphs_is_timed_by_events(card):
    card.CUDAGraph = lambda: 1 / 0
    assert timed(lambda: card.kernel(2000)) == pytest.approx(2000 + GAP)
