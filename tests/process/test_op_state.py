"""Tuning a kjudge.Op leaves what one call would."""

import collections
import gc
import threading
import types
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


def in_an_optimizer():
    torch.manual_seed(0)
    layer = torch.nn.Linear(8, 8)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)

    def variant(x):
        optimizer.zero_grad()
        layer(x).square().sum().backward()
        optimizer.step()
        return x * 2

    variant(torch.ones(8))
    return variant, lambda: (layer.state_dict(), optimizer.state_dict()["state"])


def in_slots_and_a_class():
    class Rows:
        __slots__ = ("own",)
        shared = torch.ones(1, 8)

    rows = Rows()
    rows.own = torch.ones(1, 8)

    def variant(x):
        rows.own, Rows.shared = (torch.cat([kept, x[None]]) for kept in (rows.own, Rows.shared))
        return x * 2

    return variant, lambda: (rows.own, Rows.shared)


def in_a_hook():
    layer, total = torch.nn.ReLU(), torch.zeros(8)
    layer.register_forward_hook(lambda _, inputs, output: total.add_(output) * 1)
    return lambda x: layer(x), lambda: total


def in_a_cache_that_starts_empty():
    cache = types.SimpleNamespace(keys=None, length=0)

    def variant(x):
        cache.keys = x if cache.keys is None else torch.cat([cache.keys, x])
        cache.length += len(x)
        return x * 2

    return variant, lambda: vars(cache)


def in_a_dict_beside_a_tensor():
    cache = types.SimpleNamespace(keys=torch.zeros(512, 8), counts={"filled": 0})

    def variant(x):
        cache.keys[cache.counts["filled"]] = x
        cache.counts["filled"] += 1
        return x * 2

    return variant, lambda: vars(cache)


def in_a_lazy_table():
    tables = {}

    def variant(x):
        tables.setdefault(len(x), torch.zeros(len(x))).add_(x)
        return x * 2

    return variant, lambda: tables


@pytest.mark.parametrize(
    "make",
    [
        in_a_closure,
        in_an_object,
        in_a_module,
        in_an_optimizer,
        in_slots_and_a_class,
        in_a_hook,
        in_a_cache_that_starts_empty,
        in_a_dict_beside_a_tensor,
        in_a_lazy_table,
    ],
)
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


def test_what_a_function_among_the_arguments_holds_is_restored(make_op):
    total = torch.zeros(8)
    op = make_op(a=lambda x, add: add(x) * 2, b=lambda x, add: 2 * add(x))
    x = torch.randn(8)
    op(x, lambda x: total.add_(x))
    assert total.equal(x)


def test_a_call_that_cannot_be_repeated_on_copies_takes_the_default(make_op):
    x, lazy = torch.randn(8), torch.nn.LazyLinear(4)
    table = {x: 3}
    calls = [
        (lambda parts: sum(parts), (part for part in (x, x)), lambda: 2 * x),
        (lambda x: x * table[x], x, lambda: 3 * x),
        (lambda rows: lazy(rows), x[None], lambda: lazy(x[None])),
    ]
    for variant, argument, expected in calls:
        assert make_op(a=variant, b=variant)(argument).equal(expected())
