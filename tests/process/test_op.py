"""kjudge.Op: what it checks, and what it leaves undisturbed."""

import copy
import os
import pickle
import random
import signal
import time
import types

import numpy as np
import pytest
import torch
from variants import double, slowly

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


def with_nan(x):
    y = x * 2
    y[0] = np.nan
    return y


def scribble(x):
    y = x * 2
    x[0] = 9
    return y


def refuse(x):
    raise NotImplementedError("only on Tuesdays")


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        (lambda x: x * 2.01, "differs from the reference's"),
        (with_nan, "NaN"),
        (lambda x: (x * 2)[None], "(1, 8)"),
        (lambda x: x * 2 > 0, "bool"),
        (lambda x: None, "is None"),
        (lambda x: (x * 2, x), "parts"),
        (scribble, "after the call, argument 0"),
        (refuse, "it raised NotImplementedError: only on Tuesdays"),
    ],
)
def test_a_variant_that_disagrees_is_recorded_as_failed(serving, make_op, library, variant, cause):
    op = make_op(good=slowly(double), bad=variant)
    x = library.linspace(1, 2, 8, dtype=library.float32)
    with pytest.warns(kjudge.KjudgeWarning, match="bad is not used"):
        assert (op(x) == x * 2).all()
    assert x[0] == 1
    (rejection,) = serving.json("explain", op.pick(x).problem)["rejected"]
    assert cause in rejection["reason"]


def test_tolerances_follow_the_dtype_and_the_scale_and_can_be_set(make_op):
    variants = {"exact": slowly(double), "close": lambda x: x * 2.01}
    x = torch.linspace(-1e-6, 1e-6, 16)
    op = make_op(**variants)
    assert (op.pick(x).name, op.pick(x.bfloat16()).name) == ("exact", "close")
    for options in ({"rtol": 0.01}, {"atol": 1e-7}, {"check": False}, {"check": lambda a, b: True}):
        assert make_op(options, **variants).pick(x).name == "close"
    strict = {"check": lambda got, wanted: torch.testing.assert_close(got, wanted, rtol=0, atol=0)}
    assert make_op(strict, **variants).pick(x.bfloat16()).name == "exact"


def test_the_references_error_is_the_callers_and_records_nothing(serving, make_op):
    op = make_op(first=refuse, second=double)
    before = serving.json("status")["measurements"]
    for _ in range(3):
        with pytest.raises(NotImplementedError, match="Tuesdays"):
            op(np.ones(4))
    assert serving.json("status")["measurements"] == before


def test_a_new_reference_has_the_others_checked_again(make_op):
    others = {"twice": double, "thrice": lambda x: x * 3}
    x = np.ones(4)
    for _ in range(2):
        assert make_op(reference=slowly(double), **others).pick(x).name == "twice"
        assert make_op(reference=slowly(lambda x: 3 * x), **others).pick(x).name == "thrice"


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize("value", [0, 2, float("nan")])
def test_a_call_on_constant_inputs_still_tells_right_from_wrong(make_op, library, value):
    x = library.broadcast_to(library.full((4,), float(value)), (3, 4))
    assert make_op(good=slowly(double), bad=lambda x: x * x).pick(x).name == "good"
    assert make_op(good=slowly(double), also=lambda x: x + x).pick(x).name == "also"


def test_an_op_that_refuses_random_values_is_checked_on_the_real_ones(make_op):
    def nonnegative(x):
        assert (x >= 0).all()
        return x

    assert make_op(slow=slowly(nonnegative), fast=nonnegative).pick(np.ones(64)).name == "fast"


@pytest.mark.parametrize(
    "wrap", [lambda y: types.SimpleNamespace(y=y), lambda y: torch.cat([y, torch.full((9,), -1e9)])]
)
def test_an_error_is_found_inside_an_object_and_beside_a_mask(make_op, wrap):
    variants = {"good": slowly(lambda x: wrap(x * 2)), "bad": lambda x: wrap(x * 0)}
    assert make_op(**variants).pick(torch.randn(8)).name == "good"
    assert make_op(**variants, also=lambda x: wrap(x + x)).pick(torch.randn(8)).name == "also"


def test_gradients_are_checked_beside_an_own_check_and_through_a_module(make_op):
    linear = torch.nn.functional.linear
    op = make_op(
        {"check": torch.allclose},
        good=slowly(lambda layer, x: layer(x)),
        bad=lambda layer, x: linear(x, layer.weight.detach(), layer.bias),
    )
    layer = torch.nn.Linear(4, 3)
    pick = op.pick(layer, torch.randn(2, 4))
    assert (pick.name, layer.weight.grad) == ("good", None)
    assert pick.problem.endswith("f32:3x4 f32:3 f32:2x4 arg0=Linear backward=1,2")


def test_objects_that_hold_results_of_autograd_and_gradients_are_copied_too(make_op):
    def step(weight, cache):
        cache.entries.append(weight.sub_(weight.grad).clone())

    weight = torch.nn.Parameter(torch.zeros(4))
    weight.grad = torch.ones(4)
    cache = types.SimpleNamespace(entries=[weight * 2])
    with torch.no_grad():
        make_op(slow=slowly(step), fast=step)(weight, cache)
    assert (len(cache.entries), weight.tolist()) == (2, [-1] * 4)


def test_selective_checkpointing_does_not_replay_a_trial(make_op):
    from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

    a, b, x = torch.randn(3, 8, 8)

    def gradient(function):
        leaf = x.clone().requires_grad_()
        y = checkpoint(
            lambda x: (function(x, a).sin() @ b).sin(),
            leaf,
            use_reentrant=False,
            context_fn=lambda: create_selective_checkpoint_contexts([torch.ops.aten.mm.default]),
        )
        return torch.autograd.grad(y.sum(), leaf)

    op = make_op(slow=slowly(torch.mm), fast=torch.mm)
    torch.testing.assert_close(gradient(op), gradient(torch.mm))


def test_a_trial_that_runs_out_of_memory_records_nothing_and_takes_the_default(serving, make_op):
    calls = []

    def tight(x):
        calls.append(1)
        if len(calls) >= 3:
            raise MemoryError("no room")
        return x * 2

    before = serving.json("status")["measurements"]
    with pytest.warns(kjudge.KjudgeWarning, match="tight is left out for now.*no room"):
        assert make_op(default=slowly(double), tight=tight).pick(np.arange(4.0)).name == "default"
    assert serving.json("status")["measurements"] == before


@pytest.mark.parametrize("error", [MemoryError("no room"), OSError(28, "no room")])
def test_a_passing_shortage_is_not_held_against_a_variant(serving, op_name, error):
    both_tries = [error, error]

    def fast(x):
        if both_tries:
            raise both_tries.pop()
        return x * 2

    def pick(job):
        with kjudge.Client(serving.address, job=op_name + job) as client:
            variants = {"default": slowly(double), "fast": fast}
            return kjudge.Op(op_name, variants, client=client).pick(np.arange(4.0)).name

    with pytest.warns(kjudge.KjudgeWarning, match="fast is left out for now.*no room"):
        assert pick("monday") == "default"
    assert pick("tuesday") == "fast"


def test_a_variants_error_cannot_steer_a_terminal(make_op):
    def loud(x):
        raise ValueError("\x1b[2J")

    with pytest.warns(kjudge.KjudgeWarning, match=r"ValueError: \\x1b\[2J"):
        make_op(default=double, loud=loud).pick(np.arange(4.0))


@pytest.mark.parametrize("library", [np, torch])
def test_in_place_variants_act_once_and_see_real_strides_and_aliases(make_op, library):
    def add(target, source, alias):
        target += source
        return alias.sum(), target.stride() if library is torch else target.strides

    op = make_op(slow=slowly(add), fast=add, unaliased=lambda t, s, a: add(t, s, a * 1))
    whole, expected = library.zeros((4, 6)), library.zeros((4, 6))
    result = op(whole[1:, ::2], library.ones(3), whole[2])
    assert result == add(expected[1:, ::2], library.ones(3), expected[2])
    assert (whole == expected).all()
    assert op.pick(whole[1:, ::2], library.ones(3), whole[2]).name == "fast"
    assert (whole == expected).all()


def test_random_state_is_left_as_one_call_leaves_it(make_op):
    def noisy(x, generator, log):
        log.append("called")
        noise = random.random() + np.random.rand() + generator.random()
        return torch.nn.functional.dropout(x, 0.5) + noise

    def trace(function):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        generator, log = np.random.default_rng(1), []
        result = function(torch.ones(64), generator, log).tolist()
        return result, log, random.random(), np.random.rand(), generator.random(), torch.rand(1)

    op = make_op(slow=slowly(noisy), fast=noisy)
    assert trace(op) == trace(noisy)
    assert op.pick(torch.ones(64), np.random.default_rng(), []).name == "fast"


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor, pause):
        context.save_for_backward(x)
        context.factor, context.pause = factor, pause
        return x * x

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.pause)
        return gradient * context.saved_tensors[0] * context.factor, None, None


def test_the_backward_pass_is_checked_and_timed_only_when_it_is_needed(serving, make_op):
    op = make_op(
        steady=slowly(lambda x: x * x),
        slow_backward=lambda x: Square.apply(x, 2, 0.05),
        wrong_backward=lambda x: Square.apply(x, 3, 0),
        detached=lambda x: (x * x).detach(),
    )
    x = torch.randn(8, requires_grad=True)
    pick = op.pick(x)
    assert (pick.name, x.grad) == ("steady", None)
    rejected = serving.json("explain", pick.problem)["rejected"]
    assert [entry["name"] for entry in rejected] == ["wrong_backward", "detached"]
    assert all("gradient" in entry["reason"] for entry in rejected)
    with torch.no_grad():
        assert op.pick(x).name != "steady"
    with torch.inference_mode():
        assert op.pick(torch.randn(9)).name != "steady"


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_gradients_are_those_of_one_call_with_or_without_checkpointing(make_op, reentrant):
    held = torch.nn.Parameter(torch.randn(8))

    def scale(x, weight):
        return x.mul_(2).relu_() * weight * held

    def gradients(function):
        held.grad = None
        x, weight = (torch.linspace(-1, 1, 8).requires_grad_() for _ in range(2))
        hooked = []
        weight.register_hook(hooked.append)
        layer = lambda x: function(x.sin(), weight=weight)  # noqa: E731
        if reentrant is None:
            y = layer(x)
        else:
            y = torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=reentrant)
        y.sum().backward()
        return x.grad, weight.grad, held.grad, hooked

    op = make_op(slow=slowly(scale), fast=scale)
    torch.testing.assert_close(gradients(op), gradients(scale))


def test_each_kind_of_argument_has_a_spelling_that_the_command_line_reads(serving, make_op):
    op = make_op({"ignore": [1, "step"]}, only=lambda *args, **kwargs: 0)
    x = torch.ones(4, 6)
    for args, kwargs, spelled in [
        ((x.T, 5, 0.5), {"Window": 512, "step": 3}, "f32:6x4:T arg2=0.5 window=512"),
        ((x[:, 1],), {"mask": None, "mode": "a b"}, "f32:4:s=6:o=1 mask=none mode=a%20b"),
        (([x, x],), {"size": (2, 3), "to": torch.int8}, "f32:4x6 f32:4x6 size=2,3 to=torch.int8"),
        ((), {"bias": np.ones(3)[::-1]}, "f64:3:s=-1:o=2 bias=tensor"),
        ((x.cfloat(),), {"scale": float("nan")}, "i64:4x6 dtype1=complex64 scale=nan"),
        ((x.to_sparse(),), {}, "f32:4x6"),
    ]:
        pick = op.pick(*args, **kwargs)
        assert pick.problem == f"{op.name} {spelled}"
        assert serving.json("explain", pick.problem)["candidates"][0]["evidence"] == "measured"
    assert "rest=" in op.pick([x] * 40, 0, torch.ones([1] * 9), *range(40)).problem
    with torch.autocast("cpu", torch.bfloat16):
        assert op.pick(x).problem.endswith("autocast=bfloat16")


def test_a_variant_may_call_another_op(client, make_op):
    inner = kjudge.Op("test.inner", {"slow": slowly(double), "fast": double}, client=client)
    outer = make_op(plain=slowly(double), nested=lambda x: inner(x))
    assert outer.pick(np.ones(4)).name == "nested"


def test_a_warm_call_needs_no_daemon_at_all(daemon):
    daemon.start()
    with kjudge.Client(daemon.address, on_unreachable="strict", timeout=2) as client:
        op = kjudge.Op("test.warm", {"slow": slowly(double), "fast": double}, client=client)
        op(torch.ones(4))
        daemon.halt(signal.SIGSTOP)
        client._picker.fetch = None
        assert all(op(torch.ones(4))[0] == 2 for _ in range(100))
        daemon.process.send_signal(signal.SIGCONT)


def test_nothing_is_tuned_during_graph_capture_or_on_tensors_without_data(
    client, make_op, monkeypatch
):
    calls = []
    op = make_op(slow=slowly(double), fast=lambda x: calls.append(1) or x + x)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert op.pick(torch.ones(4)).name == "slow"
    assert op(torch.ones(4, device="meta")).is_meta
    assert torch.vmap(op)(torch.ones(3, 4)).shape == (3, 4)
    assert calls == []
    client.ban(op.name, "slow")
    with pytest.raises(kjudge.Refused, match="default is ruled out"):
        torch.vmap(op)(torch.ones(3, 4))
    assert op.pick(torch.ones(4)).name == "fast"


@pytest.mark.parametrize("fullgraph", [False, True])
def test_it_works_under_torch_compile(serving, client, make_op, fullgraph):
    def wasteful(x, factor):
        for _ in range(200):
            x = x.clone()
        return x * factor

    seen = []

    def backend(graph, _):
        seen.append(graph.code)
        return graph

    op = make_op(wasteful=wasteful, direct=lambda x, factor: x * factor)
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: op(x.sin(), factor=3) + 1, backend=backend, fullgraph=fullgraph
    )
    for size in (4, 5, 6, 4):
        x = torch.randn(size, requires_grad=True)
        compiled(x).sum().backward()
        torch.testing.assert_close(x.grad, 3 * x.cos())
        line = f"{op.name} f32:{size} backward=1 factor=3"
        assert serving.json("explain", line)["candidates"][0]["evidence"] == "measured"
    assert "* 3" in "".join(seen)
    assert "clone" not in "".join(seen)
    if not fullgraph:
        client.ban(op.name, "direct")
        compiled(x)
        assert "clone" in "".join(seen)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_in_forked_children_and_in_their_parent_afterwards(client, make_op):
    op = make_op(slow=slowly(double), fast=double)

    def works(size):
        x = np.full(size, size, np.float32)
        picked = op.pick(x).name == op.pick(np.ones(4)).name == "fast"
        return picked and all((client.run("neg", x) == -size).all() for _ in range(50))

    assert works(10)
    children = []
    for size in (11, 12, 13):
        if (child := os.fork()) == 0:
            signal.alarm(100)
            try:
                os._exit(0 if works(size) else 1)
            finally:
                os._exit(2)
        children.append(child)
    assert works(14)
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]


class Layer(torch.nn.Module):
    def __init__(self, make_op):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))
        self.norm = torch.nn.BatchNorm1d(4)
        self.op = make_op(slow=self.slow, frozen=self.frozen, fast=self.fast)

    def slow(self, x):
        time.sleep(0.005)
        return self.fast(x)

    def fast(self, x):
        return self.norm(x) * self.weight

    def frozen(self, x):
        return self.norm(x) * self.weight.detach()


def test_a_module_whose_methods_are_the_variants_is_protected_and_checked(serving, make_op):
    layer, x = Layer(make_op), torch.randn(8, 4)
    layer.op(x).square().sum().backward()
    assert layer.norm.num_batches_tracked == 1
    assert layer.weight.grad.all()
    pick = layer.op.pick(x)
    assert pick.name == "fast"
    assert "gradient" in serving.json("explain", pick.problem)["rejected"][0]["reason"]
    assert "self=Layer.eval" in layer.eval().op.pick(x).problem


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_model_runs_on_its_own_weights(make_op, duplicate):
    layer, x = Layer(make_op), torch.randn(8, 4)
    twin = duplicate(layer)
    twin.weight.data.zero_()
    assert layer.op(x).any()
    assert not twin.op(x).any()
    assert twin.op.pick(x) == layer.op.pick(x)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "attention"}, "needs a dot"),
        ({"name": "my team.x"}, "only letters"),
        ({"variants": {}}, "dict of functions"),
        ({"variants": [double]}, "dict of functions"),
        ({"variants": {"a": 3}}, "not callable"),
        ({"variants": {1: double}}, "variant's name"),
        ({"rtol": -1}, "rtol"),
        ({"atol": float("nan")}, "atol"),
        ({"revision": {"b": "2"}}, "not a variant"),
        ({"client": "unix:/x"}, "kjudge.Client"),
    ],
)
def test_a_bad_op_is_refused_when_it_is_made(arguments, cause):
    with pytest.raises(kjudge.InvalidArgument, match=cause):
        kjudge.Op(**{"name": "a.b", "variants": {"a": double}} | arguments)
