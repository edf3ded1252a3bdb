"""kjudge.Op under torch.compile."""

import collections
import copy
import dataclasses
import gc
import json
import subprocess
import sys
import time
import warnings
import weakref
from pathlib import Path

import pytest
import torch
from compiled_ops import Backend, added, added_if_short, multiplied, multiplied_if_long, pause
from harness import PYTHON_ENV
from torch.utils.checkpoint import checkpoint

import kjudge


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


@pytest.fixture
def doubling(make_op):
    return make_op(add=added, mul=multiplied)


def compiled_with(function, inner="eager", **options):
    backend = Backend(inner)
    return torch.compile(function, backend=backend, **{"fullgraph": True} | options), backend


def train(compiled, length):
    """One step of a function that computes cos(2 sin x)."""
    x = torch.randn(length, requires_grad=True)
    compiled(x).sum().backward()
    torch.testing.assert_close(x.grad, -2 * (2 * x.sin()).sin() * x.cos())


def block_of(double, checkpointed=False):
    def block(x):
        return double(x.sin()).cos()

    return (lambda x: checkpoint(block, x, use_reentrant=False)) if checkpointed else block


@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_it_takes_as_many_graphs_as_plain_code(serving, doubling, checkpointed, fullgraph):
    counts = []
    for double in (multiplied, doubling):
        torch.compiler.reset()
        compiled, backend = compiled_with(block_of(double, checkpointed), fullgraph=fullgraph)
        for length in range(20, 30):
            train(compiled, length)
            assert backend.take() == "mul"
        counts.append(len(backend.graphs))
    assert counts == [2, 2]
    last = serving.json("explain", f"{doubling.name} f32:29 backward=1")["candidates"][0]
    assert (last["name"], last["verified"]) == ("mul", True)


def test_a_winner_by_a_little_is_not_worth_a_graph(make_op):
    op = make_op(add=added_if_short, mul=multiplied_if_long)
    compiled, backend = compiled_with(block_of(op), dynamic=True)
    for length in (4, 400, 5, 500):
        compiled(torch.randn(length))
    assert len(backend.graphs) == 1


def test_a_winner_by_far_gets_a_graph_of_its_own(make_op):
    def slow_if_long(x):
        if not torch.compiler.is_dynamo_compiling() and len(x) > 10:
            pause(60)
        return multiplied(x)

    compiled, backend = compiled_with(block_of(make_op(add=added, mul=slow_if_long)), dynamic=True)
    for length in (4, 400, 4, 400):
        compiled(torch.randn(length))
    assert (backend.take(), len(backend.graphs)) == ("mul add mul add", 2)


def test_a_graph_is_not_used_on_a_size_where_its_variant_is_wrong(make_op):
    def wrong_past_ten(x):
        return torch.mul(x, 2) * (torch.arange(x.shape[0]) < 10)

    compiled, backend = compiled_with(block_of(make_op(add=added, mul=wrong_past_ten)))
    for length in (8, 9, 10):
        train(compiled, length)
    with pytest.warns(kjudge.KjudgeWarning, match="mul is not used"):
        train(compiled, 11)
    assert backend.take() == "mul mul mul add"


def test_ranks_that_meet_lengths_in_opposite_orders_agree(serving):
    env = PYTHON_ENV | {"KJUDGE_SERVER": serving.address, "KJUDGE_JOB": "compiled"}
    lengths = ["4", "5", "6", "400", "500", "600"]
    command = [sys.executable, Path(__file__).with_name("compiled_rank.py")]
    ranks = [
        subprocess.Popen([*command, *order], env=env, stdout=subprocess.PIPE)
        for order in (lengths, lengths[::-1])
    ]
    first, second = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
    with kjudge.Client(serving.address, job="compiled") as client:
        variants = {"add": added_if_short, "mul": multiplied_if_long}
        eager = kjudge.Op("test.compiled", variants, client=client)
        assert first == second == {n: eager.pick(torch.randn(int(n))).name for n in lengths}


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_ban_reaches_a_graph_and_spares_the_recompile_limit(client, doubling, checkpointed):
    compiled, backend = compiled_with(block_of(doubling, checkpointed), "aot_eager", dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        train(compiled, 8)
        client.ban(doubling.name, "mul")
        train(compiled, 8)
        train(compiled, 9)
        client.unban(doubling.name, "mul")
        train(compiled, 8)
    assert (backend.take(), len(backend.graphs)) == ("mul add add mul", 2)


def test_a_ban_that_comes_during_a_compile_acts_on_the_next_call(client, doubling):
    backend = Backend()

    def banning(graph, inputs):
        client.ban(doubling.name, "mul")
        return backend(graph, inputs)

    compiled = torch.compile(block_of(doubling), backend=banning, fullgraph=True)
    train(compiled, 8)
    train(compiled, 8)
    assert backend.take() == "mul add"


def test_a_job_takes_up_a_pin_in_its_next_epoch(serving, op_name):
    with kjudge.Client(serving.address, job=op_name) as client:
        op = kjudge.Op(op_name, {"add": added, "mul": multiplied}, client=client)
        compiled, backend = compiled_with(block_of(op), dynamic=True)
        train(compiled, 8)
        train(compiled, 9)
        client.pin(f"{op_name} f32:9 backward=1", "add")
        train(compiled, 9)
        client.set_epoch(1)
        train(compiled, 8)
        train(compiled, 9)
    assert backend.take() == "mul mul mul mul add"


def test_a_lock_file_repeats_a_compiled_run(serving, op_name, tmp_path):
    def variants_used(**settings):
        torch.compiler.reset()
        with kjudge.Client(serving.address, on_unreachable="strict", **settings) as client:
            variants = {"add": added_if_short, "mul": multiplied_if_long}
            op = kjudge.Op(op_name, variants, client=client)
            compiled, backend = compiled_with(block_of(op), dynamic=True)
            for length in (4, 400):
                compiled(torch.randn(length))
        return backend.take()

    first = variants_used(job=op_name)
    serving.cli("job", "export", op_name, "-o", tmp_path / "lock")
    assert variants_used(lock=tmp_path / "lock") == first


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_a_graph_recomputes_with_the_same_variant(client, doubling, reentrant):
    compiled, backend = compiled_with(block_of(lambda x: doubling(doubling(x) / 2)))

    def banned_half_way(x):
        y = checkpoint(compiled, x, use_reentrant=reentrant)
        client.pin(f"{doubling.name} f32:8 backward=1", "add")
        return y

    for _ in range(2):
        train(lambda x: checkpoint(compiled, x, use_reentrant=reentrant), 8)
    assert backend.take() == ("add add mul mul" if reentrant else "mul mul mul mul")
    train(banned_half_way, 8)
    assert backend.take() == "mul mul"


@pytest.mark.skipif(not hasattr(torch._dynamo, "error_on_graph_break"), reason="torch is older")
def test_it_breaks_no_graph_where_that_is_an_error(doubling):
    compiled, backend = compiled_with(block_of(doubling), fullgraph=False)
    with torch._dynamo.error_on_graph_break(True):
        train(compiled, 8)
    assert (backend.take(), len(backend.graphs)) == ("mul", 1)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_winner_that_cannot_be_traced_gives_way_to_the_default(make_op, fullgraph):
    def untraceable(x):
        time.sleep(0)
        return x * 2

    op = make_op(add=added, fast=untraceable)
    compiled, backend = compiled_with(block_of(op, checkpointed=True), fullgraph=fullgraph)
    with pytest.warns(kjudge.KjudgeWarning, match="does without fast under torch.compile"):
        train(compiled, 8)
    train(compiled, 8)
    assert (backend.take(), len(backend.graphs)) == ("add add", 1)


def test_a_default_that_cannot_be_traced_breaks_the_graph_as_it_would_alone(client, make_op):
    def untraceable(x):
        time.sleep(0.005)
        return added(x)

    op = make_op(add=untraceable, mul=multiplied)
    client.ban(op.name, op.pick(torch.randn(8)).name)
    compiled, backend = compiled_with(block_of(op), fullgraph=False)
    train(compiled, 8)
    assert backend.take() == "add"
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match="sleep"):
        train(compiled_with(block_of(op))[0], 8)


def test_a_variant_that_takes_a_graph_for_each_size_does_not_use_up_the_limit(make_op):
    def unrolled(x):
        return torch.stack([torch.mul(x[n], 2) for n in range(len(x))])

    compiled, _ = compiled_with(block_of(make_op(add=added, mul=unrolled)), dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        for length in (2, 3, 4):
            train(compiled, length)


def test_a_trial_sees_the_real_values_and_disturbs_nothing(make_op):
    def gathered(table, rows):
        pause(5)
        return torch.add(table, table)[rows]

    def overflowing(table, rows):
        return torch.mul(table[rows].exp().log(), 2)

    def step(gather, norm, x, rows):
        return gather(torch.dropout(norm(x), 0.5, True) * 1000, rows.flip(0) - 1)

    op = make_op(add=gathered, mul=overflowing, right=lambda table, rows: table[rows] * 2)
    results = []
    for gather in (gathered, op):
        torch.manual_seed(0)
        norm = torch.nn.BatchNorm1d(4)
        compiled, backend = compiled_with(step, dynamic=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", kjudge.KjudgeWarning)
            outputs = [
                compiled(gather, norm, torch.randn(n, 4), torch.arange(n) + 1) for n in (8, 9)
            ]
        results.append((outputs, norm.state_dict(), torch.rand(1)))
    torch.testing.assert_close(*results)
    assert backend.take() == ""
    assert sum("mul is not used" in str(warning.message) for warning in caught) == 2


def test_what_could_have_effects_is_not_run_for_a_trial(doubling):
    calls = []

    @torch.library.custom_op("kjudge_test::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        return x.clone()

    counted.register_fake(torch.empty_like)
    compiled, backend = compiled_with(
        lambda x: doubling(counted(x)) - doubling(x.sub_(1)[1:] - 1)[0]
    )
    x = torch.arange(8.0)
    compiled(x)
    assert (calls, x.tolist(), backend.take()) == ([1], list(range(-1, 7)), "mul")


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda op, x: op(x[x > 0]), "depends on a tensor's values"),
        (lambda op, x: op(x.long().abs_()), "indices or masks"),
        (lambda op, x: torch.vmap(op)(x), "not a plain one"),
    ],
)
def test_a_call_that_cannot_be_tried_uses_the_default_and_says_so(doubling, function, why):
    compiled, backend = compiled_with(function)
    x = torch.randn(8) * 9
    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        pytest.warns(kjudge.KjudgeWarning, match=why),
    ):
        outputs = [compiled(doubling, x) for _ in range(2)]
    torch.testing.assert_close(outputs, [function(multiplied, x)] * 2)
    assert (backend.take(), len(backend.graphs)) == ("add add", 1)


def test_a_trial_that_fails_only_outside_the_graph_ends_nothing(make_op):
    def variant(double):
        def compute(x, cache):
            if not cache.is_open:
                raise ValueError("it is closed")
            return double(x)

        return compute

    op = make_op(add=variant(added), mul=variant(multiplied))

    def step(x, cache):
        cache.is_open = True
        return op(x.sin(), cache).cos()

    compiled, backend = compiled_with(step)
    with pytest.warns(kjudge.KjudgeWarning, match="it is closed"):
        train(lambda x: compiled(x, Cache()), 8)
    train(lambda x: compiled(x, Cache()), 8)
    assert (backend.take(), len(backend.graphs)) == ("add add", 1)


def test_a_warm_up_on_constant_indices_is_tuned_once_real_ones_come(make_op):
    op = make_op(add=lambda x, at: added(x)[at], mul=lambda x, at: multiplied(x)[at])
    compiled, backend = compiled_with(lambda x, at: op(x.sin(), at - 1))
    for at in (torch.ones(4), torch.ones(4), torch.arange(4) + 1):
        compiled(torch.randn(8), at.long())
    assert backend.take() == "add add mul"


class Cache:
    def __init__(self):
        self.is_open = False


@dataclasses.dataclass
class Scaled:
    tensor: torch.Tensor
    factor: int


Pair = collections.namedtuple("Pair", "left right")


def test_a_compiled_call_has_the_problem_of_an_eager_one(serving, op_name):
    def variant(double):
        def compute(pair, scaled, *, extra, rate, mode):
            return double(pair.left @ pair.right) * scaled.factor + extra["bias"][0] * rate

        return compute

    client = kjudge.Client(serving.address, job=op_name)
    variants = {"add": variant(added), "mul": variant(multiplied)}
    op = kjudge.Op(op_name, variants, client=client, ignore="rate")

    def step(call, x, rate):
        y = x.sin()
        with torch.autocast("cpu"), torch.no_grad():
            pair, bias = Pair(y[1:, 1:], y[1:].T[1:]), [x[:1, :1].expand(1, len(x) - 1)]
            return call(pair, Scaled(y, len(x)), extra={"bias": bias}, rate=rate, mode="x")

    compiled, backend = compiled_with(step, dynamic=True)
    with client:
        for size, rate in ((5, 0.5), (6, 0.25), (6, 0.125)):
            x = torch.randn(size, size, requires_grad=True)
            torch.testing.assert_close(compiled(op, x, rate), step(op, x, rate))
    assert len(serving.json("job show", op_name)["picks"]) == 2
    assert backend.take() == "mul mul mul"


class Layer(torch.nn.Module):
    def __init__(self, name, client):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)
        self.op = kjudge.Op(name, {"add": self.slow, "mul": self.fast}, client=client)

    def slow(self, x):
        return added(self.linear(x))

    def fast(self, x):
        return multiplied(self.linear(x))

    def forward(self, x):
        return self.op(x.sin())


def test_layers_with_ops_of_their_own_share_a_graph_that_keeps_none_alive(client, op_name):
    layers = [Layer(op_name, client) for _ in range(9)]
    layers.append(copy.deepcopy(layers[0]))
    backend, x = Backend(), torch.randn(3, 4)
    for layer in layers:
        y = torch.compile(layer, backend=backend, fullgraph=True)(x)
        torch.testing.assert_close(y, 2 * layer.linear(x.sin()))
    assert (backend.take().split(), len(backend.graphs)) == (["mul"] * 10, 1)
    weights = [weakref.ref(layer.linear.weight) for layer in layers]
    del layers, layer, y
    gc.collect()
    assert [weight() for weight in weights] == [None] * 10


def test_an_interrupt_during_a_new_sizes_trial_reaches_the_caller(make_op):
    def interrupted(x):
        if not torch.compiler.is_dynamo_compiling() and len(x) == 9:
            raise KeyboardInterrupt
        return multiplied(x)

    compiled, _ = compiled_with(block_of(make_op(add=added, mul=interrupted)), dynamic=True)
    train(compiled, 8)
    with pytest.raises(KeyboardInterrupt):
        train(compiled, 9)
    train(compiled, 10)


def test_an_export_for_all_sizes_holds_the_default(doubling):
    class Model(torch.nn.Module):
        def forward(self, x):
            return doubling(x.sin())

    sizes = [{0: torch.export.Dim("n")}]
    with pytest.warns(kjudge.KjudgeWarning, match="an exported graph"):
        program = torch.export.export(Model(), (torch.randn(8),), dynamic_shapes=sizes, strict=True)
    assert "aten.add" in program.graph_module.code
