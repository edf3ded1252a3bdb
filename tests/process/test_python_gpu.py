"""The Python package on a real CUDA device."""

import pytest
import torch
from triton_helpers import blocks, double, grid, normal

from kjudge._judging.graph_timer import GraphTimer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def stalling(x):
    torch.cuda._sleep(20_000_000)  # It returns at once, so only the device's clock shows it.
    return x * 2


def many_launches(x):
    for _ in range(10):
        x = x + 0
    return x * 2


def test_variants_are_timed_on_the_device(serving, make_op):
    op = make_op(stalling=stalling, busy=many_launches)
    pick = op.pick(torch.ones(64, device="cuda", requires_grad=True))
    assert (pick.name, pick.device) == ("busy", "cuda:0")
    assert pick.problem.endswith("f32:64@cuda:0 backward=1")
    assert "on cuda/" in serving.json("explain", pick.problem)["decision"]


def test_a_short_kernel_is_timed_in_a_graph(tuned, monkeypatch):
    captured, capture = [], GraphTimer.capture
    monkeypatch.setattr(
        GraphTimer, "capture", lambda *a: captured.append(capture(*a)) or captured[-1]
    )
    x, out = normal(1024), normal(1024)
    tuned(double, blocks(128, 1024))[grid](x, out, N=1024)
    torch.testing.assert_close(out, 2 * x)
    assert len(captured) > 2
    assert None not in captured


def test_the_devices_random_state_is_left_as_one_call_leaves_it(make_op):
    def trace(function):
        torch.manual_seed(1)
        return function(torch.ones(64, device="cuda")), torch.rand(4, device="cuda")

    op = make_op(
        first=lambda x: torch.dropout(x, 0.5, True), second=lambda x: torch.dropout(x, 0.5, True)
    )
    torch.testing.assert_close(trace(op), trace(lambda x: torch.dropout(x, 0.5, True)))


def test_a_graph_captures_a_tuned_pick_and_tunes_nothing(serving, make_op):
    op = make_op(stalling=stalling, busy=many_launches)
    tuned, new = torch.ones(64, device="cuda"), torch.ones(65, device="cuda")
    op(tuned)
    before = serving.json("status")["tuning_runs"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        picks = [op.pick(x).name for x in (tuned, new)]
        total = op(tuned).sum() + op(new).sum()
    graph.replay()
    assert (picks, total.item()) == (["busy", "stalling"], 258)
    assert serving.json("status")["tuning_runs"] == before


def test_run_returns_its_output_to_the_inputs_device(client):
    x = torch.randn(8, device="cuda")
    torch.testing.assert_close(client.run("neg", x), -x)
