"""What kjudge.Op's check can see: which inputs it uses, and what a variant does with memory."""

import ctypes
import math
import time
import types

import numpy as np
import pytest
import torch
from harness import names
from variants import double, slowly

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")

LIBRARIES = pytest.mark.parametrize("library", [np, torch])


def normal(library, *shape):
    values = torch.randn(shape)
    return values if library is torch else values.numpy()


def test_one_large_activation_excuses_no_other_row(make_op):
    def first_row_only(x):
        return torch.cat([x[:1] * 2, x[1:] * 0])

    x = torch.randn(64, 64).bfloat16()
    x[0, 0] = 2000
    for options in ({}, {"rtol": 0.02}):
        assert (
            make_op(options, all_rows=slowly(double), first=first_row_only).pick(x).name
            == "all_rows"
        )


def test_a_sum_that_cancels_is_judged_by_how_far_the_reference_moves(make_op):
    x = torch.randn(4096)
    x = torch.cat([x, -x])[torch.randperm(8192)]
    op = make_op(
        exact=slowly(lambda x: x.double().sum().float()),
        drops_a_term=lambda x: x[1:].sum(),
        in_order=lambda x: time.sleep(0.001) or torch.from_numpy(x.numpy().cumsum())[-1],
    )
    assert op.pick(x).name == "in_order"


@pytest.mark.parametrize(
    "warm_up",
    [
        torch.zeros(8, 64),
        torch.full((8, 64), math.nan),
        torch.cat([torch.zeros(8, 63), torch.full((8, 1), math.inf)], 1),
        torch.cat([torch.randn(32), torch.zeros(32)]).repeat(8, 1),
    ],
)
def test_no_verdict_rests_on_a_warm_ups_activations(make_op, warm_up):
    op = make_op(
        whole=slowly(torch.mm),
        drops_half_of_k=lambda x, w: x[:, :32] @ w[:32],
        right=lambda x, w: time.sleep(0.001) or x @ w,
    )
    pick = op.pick(warm_up, torch.randn(64, 64))
    assert (pick.name, pick.verified) == ("right", True)


def test_no_timing_rests_on_them_either(make_op):
    def skips_empty_rows(x):
        time.sleep(0.001 * int(x.any(1).sum()))
        return x * 2

    assert (
        make_op(dense=slowly(double), sparse=skips_empty_rows).pick(torch.zeros(16, 8)).name
        == "dense"
    )


def test_a_mask_keeps_its_values_and_a_logarithm_gets_positive_ones(make_op):
    mask = torch.full((8, 8), -math.inf).triu(1)
    op = make_op(
        masked=slowly(lambda x, mask: (x.log() + mask).softmax(-1)),
        wrong=lambda x, mask: x.tril() / x.sum(-1, keepdim=True),
        causal=lambda x, mask: time.sleep(0.001) or x.tril() / x.tril().sum(-1, keepdim=True),
    )
    assert op.pick(torch.ones(8, 8), mask).name == "causal"


@pytest.mark.parametrize("job", ["", "warming"])
def test_constant_indices_keep_the_default_until_a_real_call(serving, op_name, job):
    variants = {
        "default": slowly(lambda table, at: table[at]),
        "first_only": lambda table, at: table[at[:1]].expand(len(at), -1),
        "fast": lambda table, at: time.sleep(0.001) or table[at],
    }
    table = torch.randn(16, 4)
    with kjudge.Client(serving.address, job=job) as client:
        op = kjudge.Op(op_name, variants, client=client)
        for _ in range(5):
            pick = op.pick(table, torch.zeros(8, dtype=torch.long))
            assert (pick.name, pick.verified) == ("default", False)
        pick = op.pick(table, torch.arange(8))
        assert (pick.name, pick.verified) == ("fast", True)


def test_a_position_of_zero_is_a_warm_up_too(make_op):
    op = make_op(default=slowly(lambda x, at: x[at]), first=lambda x, at: x[:1].clone())
    x = torch.randn(4, 4)
    assert not op.pick(x, torch.tensor([0])).verified
    pick = op.pick(x, torch.tensor([2]))
    assert (pick.name, pick.verified) == ("default", True)


def test_indices_that_stay_constant_are_named_in_a_warning(make_op):
    op = make_op(first=lambda x, at: x[at], second=lambda x, at: x[at])
    x, at = torch.randn(4), torch.ones(3, dtype=torch.long)
    with pytest.warns(kjudge.KjudgeWarning, match="constant argument at"):
        assert all(not op.pick(x, at=at).verified for _ in range(120))


def test_what_shows_nothing_is_not_verified_and_check_false_opts_out(make_op):
    variants = {"default": slowly(lambda x: None), "fast": lambda x: None}
    with pytest.warns(kjudge.KjudgeWarning, match="nothing that could be compared"):
        pick = make_op(**variants).pick(torch.randn(4))
    assert (pick.name, pick.verified) == ("default", False)
    pick = make_op({"check": False}, **variants).pick(torch.randn(4))
    assert (pick.name, pick.verified) == ("fast", False)


@LIBRARIES
@pytest.mark.parametrize("size", [24, 4096])
def test_a_missing_write_shows_in_recycled_memory(make_op, library, size):
    def skips_its_tail(x):
        answer = x * 2
        del answer
        out = library.empty_like(x)
        out[:-1] = x[:-1] * 2
        return out

    assert (
        make_op(good=slowly(double), bad=skips_its_tail).pick(normal(library, size)).name == "good"
    )


def test_a_missing_write_shows_in_a_gradient(make_op):
    class Short(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            answer = gradient * 2
            del answer
            out = torch.empty_like(gradient)
            out[:-1] = gradient[:-1] * 2
            return out

    x = torch.randn(4096, requires_grad=True)
    with pytest.warns(kjudge.KjudgeWarning, match="gradient of argument 0 is left unwritten"):
        assert make_op(good=slowly(double), bad=lambda x: Short.apply(x)).pick(x).name == "good"


@LIBRARIES
@pytest.mark.parametrize(
    "result", [lambda x, out: None, lambda x, out: out, lambda x, out: x.sum()]
)
def test_a_missing_write_shows_in_a_buffer_that_holds_the_answer(make_op, library, result):
    def writing(count, pause):
        def variant(x, out):
            time.sleep(pause)
            out[:count] = x[:count] * 2
            return result(x, out)

        return variant

    x = normal(library, 64)
    op = make_op(default=writing(64, 0.005), short=writing(63, 0), fast=writing(64, 0.001))
    assert op.pick(x, x * 2).name == "fast"


@LIBRARIES
def test_what_the_reference_leaves_unwritten_does_not_count(make_op, library):
    def padded(fill):
        def variant(x):
            scratch = library.full((64, 64), 1.0 + len(fill))
            del scratch
            out = library.empty((64, 64), dtype=x.dtype)
            out[:40] = x * 2
            out[40:][: len(fill)] = 7
            return out

        return variant

    op = make_op(slow=slowly(padded("")), fast=padded("some"))
    assert op.pick(normal(library, 40, 64)).name == "fast"


@pytest.mark.parametrize("view", [lambda pool: pool[:4], lambda pool: pool[:4, :6]])
def test_a_write_past_a_view_shows(make_op, view):
    def overruns(x, out):
        out.as_strided((1,), (1,), out.storage_offset() + (6 if out.shape[1] == 6 else 32)).zero_()
        out.copy_(x)

    pool = torch.zeros(8, 8)
    op = make_op(good=slowly(lambda x, out: out.copy_(x) is None or None), bad=overruns)
    with pytest.warns(kjudge.KjudgeWarning, match="outside an argument's view"):
        assert op.pick(torch.randn_like(view(pool)), view(pool)).name == "good"


def test_memory_behind_a_table_of_addresses_is_compared_and_restored(make_op):
    def adding(count, pause):
        def variant(table):
            time.sleep(pause)
            for address in table.tolist():
                np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))[:] += 1

        return variant

    tensors = [torch.randn(8) for _ in range(2)]
    expected = torch.cat(tensors) + 1
    table = torch.tensor([tensor.data_ptr() for tensor in tensors])
    op = make_op(default=adding(8, 0.005), short=adding(7, 0), fast=adding(8, 0.001))
    op(table)
    assert op.pick(table).name == "fast"
    assert torch.cat(tensors).equal(expected)


def test_tensors_inside_an_object_are_compared(make_op):
    def update(x, cache):
        cache.keys += x
        return x * 2

    op = make_op(good=slowly(update), forgets=lambda x, cache: x * 2)
    assert op.pick(torch.randn(8), types.SimpleNamespace(keys=torch.randn(8))).name == "good"


def test_the_gradient_of_a_weight_in_a_closure_is_checked(make_op):
    weight = torch.nn.Parameter(torch.randn(8))
    hooked = []
    weight.register_hook(lambda gradient: hooked.append(1))
    op = make_op(good=slowly(lambda x: x * weight), frozen=lambda x: x * weight.detach())
    assert (op.pick(torch.randn(8)).name, hooked, weight.grad) == ("good", [], None)
    with torch.no_grad():
        assert op.pick(torch.randn(8)).name == "frozen"


def test_an_argument_whose_storage_was_freed_is_left_alone(make_op):
    x, cache = torch.randn(64), torch.zeros(64)
    cache.untyped_storage().resize_(0)
    op = make_op(slow=slowly(lambda x, cache: x * 2), fast=lambda x, cache: x * 2)
    assert op(x, cache).equal(x * 2)
    assert op.pick(x, cache).name == "fast"


def test_a_result_that_cannot_be_examined_leaves_the_call_working(make_op):
    class Sealed(torch.Tensor):
        def detach(self):
            raise TypeError("sealed")

    op = make_op(first=lambda x: (x * 2).as_subclass(Sealed), second=lambda x: x)
    x = torch.randn(4)
    with pytest.warns(kjudge.KjudgeWarning, match="not tuned.*sealed"):
        assert op(x).equal(x * 2)
    assert not op.pick(x).verified


def test_packed_floats_are_compared_by_their_bytes(make_op):
    def packed(shift):
        return lambda x: (x.view(torch.uint8) >> shift).view(torch.float4_e2m1fn_x2)

    x = torch.arange(64, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    right = packed(1)
    op = make_op(slow=slowly(right), wrong=packed(2), fast=lambda x: time.sleep(0.001) or right(x))
    assert op.pick(x).name == "fast"


def master_step(weights, gradient, rate=1e-4):
    return weights.add_(gradient.float(), alpha=-rate)


def loss_of(logits, labels):
    return torch.nn.functional.cross_entropy(logits.float(), labels)


@pytest.mark.parametrize(
    ("make_inputs", "reference", "right", "wrong"),
    [
        (
            lambda: (torch.randn(64, 64) * 0.02, torch.randn(64, 64).bfloat16()),
            master_step,
            lambda weights, gradient: weights.sub_(gradient * 1e-4),
            lambda weights, gradient: master_step(weights, gradient, -1e-4),
        ),
        (
            lambda: (torch.randn(512, 2000).bfloat16(), torch.randint(2000, (512,))),
            loss_of,
            lambda logits, labels: torch.nn.functional.cross_entropy(logits, labels).float(),
            lambda logits, labels: loss_of(logits, labels.roll(1)),
        ),
        (
            lambda: (torch.randn(64, 8192).bfloat16(),),
            lambda x: x.float().logsumexp(-1),
            lambda x: x.exp().float().sum(-1).log(),
            lambda x: x[:, :7372].float().logsumexp(-1),
        ),
    ],
)
def test_half_inputs_do_not_excuse_a_slip_in_an_f32_result(
    serving, make_op, make_inputs, reference, right, wrong
):
    torch.manual_seed(0)
    pick = make_op(reference=reference, right=right, wrong=wrong).pick(*make_inputs())
    assert names(serving.json("explain", pick.problem)["rejected"]) == ["wrong"]


def test_a_small_gradient_must_not_be_missing(make_op):
    x, branch = (torch.randn(32, 64).bfloat16().requires_grad_() for _ in range(2))
    op = make_op(right=slowly(lambda x, b: x + 1e-5 * b), wrong=lambda x, b: x + 1e-5 * b.detach())
    assert op.pick(x, branch).name == "right"


def test_a_held_result_of_autograd_has_its_gradient_checked(make_op):
    weights = torch.randn(8, 8, requires_grad=True)
    held = weights.exp()
    op = make_op(right=slowly(lambda x: x @ held), wrong=lambda x: x @ held.detach())
    x = torch.randn(8, 8)
    op(x).sum().backward()
    torch.testing.assert_close(weights.grad, x.sum(0)[:, None] * held)


def test_a_held_layer_that_is_as_initialised_gets_fresh_weights(make_op):
    norm = torch.nn.LayerNorm(8)
    op = make_op(right=slowly(norm), wrong=lambda x: torch.nn.functional.layer_norm(x, (8,)))
    with torch.no_grad():
        assert op.pick(torch.randn(4, 8)).name == "right"
    assert norm.weight.equal(torch.ones(8))


def test_missing_writes_show_in_a_reused_buffer_of_integers(make_op):
    def argmax(x, out, rows=None):
        out[:rows] = x.argmax(-1)[:rows]
        return out

    x = torch.eye(16) + torch.rand(16, 16) / 2
    op = make_op(right=slowly(argmax), wrong=lambda x, out: argmax(x, out, 14))
    assert op.pick(x, x.argmax(-1)).name == "right"


def test_quantised_values_may_differ_only_on_a_boundary(serving, make_op):
    op = make_op(
        reference=lambda x: (x / 0.03).round().to(torch.int8),
        right=lambda x: (x.double() * (1 / 0.03) * (1 + 1e-6)).round().to(torch.int8),
        truncates=lambda x: (x / 0.03).to(torch.int8),
    )
    pick = op.pick(torch.randn(512, 512).clamp(-3, 3))
    assert names(serving.json("explain", pick.problem)["rejected"]) == ["truncates"]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_variant_must_move_a_caches_position(make_op, is_held):
    cache = types.SimpleNamespace(keys=torch.randn(64, 8), position=0)

    def forgets(x, cache=cache):
        cache.keys[cache.position] = x
        return x * 2

    def right(x, cache=cache):
        result = forgets(x, cache)
        cache.position += 1
        return result

    op = make_op(right=slowly(right), forgets=forgets)
    op(torch.randn(8)) if is_held else op(torch.randn(8), cache)
    assert cache.position == 1


def test_a_marker_is_the_same_object_in_a_trial(make_op):
    marker = object()
    op = make_op(right=slowly(lambda x, m: x * (2 if m is marker else 3)), wrong=lambda x, m: x * 3)
    assert op.pick(torch.randn(8), marker).name == "right"
