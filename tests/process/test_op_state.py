"""Tuning a kjudge.Op leaves what one call would."""

import collections
import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from harness import load_module
from variants import double, slowly

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


class Cache:
    def __init__(self):
        self.keys, self.length = torch.zeros(4, 8), 0
        self.history = np.zeros((0, 8), np.float32)
        self.lock = threading.Lock()

    def append(self, x):
        self.keys[self.length] = x
        self.length += 1
        self.history = np.concatenate([self.history, x[None]])
        return self.keys.sum(0)


def in_a_closure():
    total, position, parts = np.zeros(8), 0, collections.deque()

    def variant(x):
        nonlocal position
        total[position:] += x.numpy()[position:]
        position += 1
        parts.append(x + 1)
        return x * position

    return variant, lambda: (total, position, list(parts))


def in_an_object():
    cache = Cache()
    return lambda x: cache.append(x), lambda: (cache.keys, cache.length, cache.history)


def in_a_module():
    torch.manual_seed(0)
    layers = {"norm": torch.nn.BatchNorm1d(4), "noise": torch.Generator().manual_seed(1)}

    def variant(x):
        return layers["norm"](x.view(2, 4)) + torch.rand(4, generator=layers["noise"])

    return variant, lambda: (layers["norm"].state_dict(), layers["noise"].get_state())


def in_a_lazy_table():
    tables = {}

    def variant(x):
        tables.setdefault(len(x), torch.zeros(len(x))).add_(x)
        return x * 2

    return variant, lambda: tables


@pytest.mark.parametrize("make", [in_a_closure, in_an_object, in_a_module, in_a_lazy_table])
def test_state_that_variants_hold_is_left_as_one_call_leaves_it(make_op, make):
    x = torch.randn(8)
    plain, expected = make()
    variant, state = make()
    op = make_op(slow=slowly(variant), fast=variant)
    for _ in range(2):
        torch.testing.assert_close(op(x), plain(x))
    assert op.pick(x).name == "fast"
    torch.testing.assert_close(state(), expected())


GLOBALS = """
import torch
TOTAL, LAST = torch.zeros(8), None

class Meter:
    peak = torch.zeros(8)

def record(x):
    global LAST
    TOTAL.add_(x)
    LAST = x if LAST is None else LAST + x
    Meter.peak += 1

def recording(x):
    record(x)
    return x * 2

def forgetting(x):
    return x * 2
"""


def test_globals_are_restored_and_a_variant_that_forgets_them_is_refused(make_op, tmp_path):
    module, x = load_module(tmp_path, GLOBALS), torch.randn(8)
    op = make_op(slow=slowly(module.recording), forgetting=module.forgetting)
    op(x)
    assert op.pick(x).name == "slow"
    torch.testing.assert_close(
        (module.TOTAL, module.LAST, module.Meter.peak), (x, x, torch.ones(8))
    )


def test_an_argument_that_cannot_be_copied_is_restored(make_op):
    cache, x = Cache(), torch.randn(8)
    op = make_op(
        {"ignore": [1]}, slow=slowly(lambda x, c: c.append(x)), fast=lambda x, c: c.append(x)
    )
    op(x, cache)
    assert (cache.length, len(cache.history), op.pick(x, cache).name) == (1, 1, "fast")


def test_each_variant_may_have_a_workspace_of_its_own(make_op):
    def with_workspace(shift):
        workspace = torch.empty(8)
        return lambda x: workspace.copy_(x + shift) - shift + x

    op = make_op(slow=slowly(with_workspace(0)), fast=with_workspace(1))
    assert op.pick(torch.randn(8)).name == "fast"


@pytest.mark.parametrize("gradients", [False, True])
def test_copies_are_freed_on_return_without_the_collector(make_op, gradients):
    given = []

    def noting(function):
        return lambda x: given.append(weakref.ref(x)) or function(x)

    def unsupported(x):
        raise ValueError("not for this shape")

    op = make_op(first=noting(double), wrong=noting(torch.sin), unsupported=noting(unsupported))
    gc.disable()
    try:
        op.pick(torch.randn(8, requires_grad=gradients))
        assert len(given) > 3
        assert [alive for alive in given if alive() is not None] == []
    finally:
        gc.enable()
