"""kjudge.torch.accelerate, on models of torch's own layers."""

import copy
import gc
import io
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from harness import BIN, PYTHON_ENV, eventually
from launches import ON_LOOPBACK, torchrun
from torch import nn
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import kjudge
from kjudge._adapters.layers import kernels

pytestmark = pytest.mark.usefixtures("native_module")
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(256, 768, bias=False)

    def forward(self, x, mask=None):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return (
            y.transpose(1, 2).reshape(x.shape)
            if y.requires_grad
            else y.transpose(1, 2).view(x.shape)
        )


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.norm = Attention(), nn.LayerNorm(256)
        self.mlp = nn.Sequential(nn.RMSNorm(256), nn.Linear(256, 256), nn.GELU())

    def forward(self, x, mask=None):
        return self.mlp(x + self.attention(self.norm(x), mask))


@pytest.fixture(scope="module")
def ours_win(serving, native_module):
    """A ban, so that these tests run kjudge's kernels on any machine."""
    with kjudge.Client(serving.address, timeout=60) as client:
        block = kjudge.torch.accelerate(Block(), client=client, quiet=True)
        convolution = kjudge.torch.accelerate(nn.Conv2d(3, 4, 1), client=client, quiet=True)
        with torch.no_grad():
            block(torch.randn(1, 2, 256)), convolution(torch.randn(1, 3, 2, 2))
        for op in {row["op"] for row in serving.rows("ops") if "." in row["op"]}:
            client.ban(op, kernels.PYTORCH)
        yield client


@pytest.fixture
def pair(ours_win):
    """Makes a model's accelerated twin."""
    return lambda plain: (plain, kjudge.torch.accelerate(copy.deepcopy(plain), client=ours_win))


def ops_called(call):
    with torch.profiler.profile() as profile:
        call()
    return {event.name.removeprefix("aten::") for event in profile.events()}


def gradients(model, x, forward=lambda model, x: model(x)):
    x = x.clone().requires_grad_()
    model.zero_grad()
    forward(model, x).mul_(2).float().square().sum().backward()
    return [x.grad, *(parameter.grad for parameter in model.parameters())]


def assert_alike(ours, theirs, tolerance=1e-4):
    for a, b in zip(ours, theirs, strict=True):
        assert (a.dtype, a.stride()) == (b.dtype, b.stride())
        assert (a - b).abs().max() <= tolerance * b.abs().max()


@pytest.mark.parametrize("masked", [False, True])
def test_inference_runs_no_op_of_pytorchs_that_was_taken_over(pair, masked):
    plain, fast = pair(Block())
    for length in (40, 40, 41, 1, 7):
        x, mask = torch.randn(2, length, 256), torch.rand(length, length) > 0.3 if masked else None
        with torch.inference_mode():
            torch.testing.assert_close(fast(x, mask), plain(x, mask), **CLOSE)
    with torch.no_grad():
        called = ops_called(lambda: fast(x, mask))
    assert not called & {"linear", "gelu", "layer_norm", "rms_norm", "scaled_dot_product_attention"}
    assert F.scaled_dot_product_attention is torch._C._nn.scaled_dot_product_attention


def test_gradients_use_our_kernels_and_an_update_is_seen_at_once(pair):
    (plain, fast), x = pair(Block()), torch.randn(2, 64, 256)
    for _ in range(2):
        assert_alike(gradients(fast, x), gradients(plain, x))
        for model in (plain, fast):
            torch.optim.SGD(model.parameters(), 1e-5).step()
            model.mlp[1].weight.data.mul_(0.5)
    assert not ops_called(lambda: gradients(fast, x)) & {"mm", "addmm", "linear"}
    for reentrant in (True, False):

        def again(model, x, reentrant=reentrant):
            return checkpoint(model, x, use_reentrant=reentrant) * 1

        assert_alike(gradients(fast, x, again), gradients(plain, x))

    def penalty(model, x):
        return torch.autograd.grad(model.mlp(x).square().sum(), x, create_graph=True)[0] * 1

    assert_alike(*(gradients(model, x, penalty)[:1] for model in (fast, plain)))


def test_autocast_gives_its_dtypes_and_sees_new_weights(pair):
    (plain, fast), x = pair(nn.Linear(256, 256)), torch.randn(128, 256)

    def cast(model, x):
        with torch.autocast("cpu"):
            return model(x)

    assert_alike(gradients(fast, x, cast), gradients(plain, x, cast), 2e-2)
    with torch.no_grad():
        for _ in range(2):
            assert_alike([cast(fast, x)], [cast(plain, x)], 2e-2)
            for model in (plain, fast):
                model.weight.data.neg_()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_keeps_pytorchs_layout(pair, layout):
    plain, fast = pair(nn.Conv2d(16, 32, 3, stride=(1, 2), padding=1).to(memory_format=layout))
    x = torch.randn(2, 16, 32, 32)
    with torch.no_grad():
        assert_alike([fast(x), fast(x)], [plain(x)] * 2)
        assert "conv2d" not in ops_called(lambda: fast(x))
    assert_alike(gradients(fast, x)[1:], gradients(plain, x)[1:])


def test_the_model_stays_what_it_was(ours_win):
    model, x, seen = Block(), torch.randn(1, 2, 256), []
    model.mlp[1].register_forward_hook(lambda *_: seen.append("hook"))
    parameters, state, text = list(model.parameters()), model.state_dict(), repr(model)
    assert (
        kjudge.torch.accelerate(kjudge.torch.accelerate(model, client=ours_win), client=ours_win)
        is model
    )
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert (list(model.state_dict()), repr(model)) == (list(state), text)
    with torch.no_grad():
        wanted = model(x)
        assert seen == ["hook"]
        assert torch.equal(copy.deepcopy(model)(x), wanted)
        model.mlp[1]._forward_hooks.clear()
        torch.save(model.mlp, saved := io.BytesIO())
        assert b"kjudge" not in saved.getvalue()
        loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
        torch.testing.assert_close(loaded(x), model.mlp(x), **CLOSE)
    gc.disable()
    try:
        weight = weakref.ref(model.mlp[1].weight)
        del model, parameters, state
        assert weight() is None
    finally:
        gc.enable()


def flops_of(model, x):
    with FlopCounterMode(display=False) as counter:
        model(x)
    return torch.tensor(counter.get_total_flops())


TRANSFORMS = {
    "vmap": lambda model, x: torch.vmap(model)(x),
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x,))[1],
    "fx": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "trace": lambda model, x: torch.jit.trace(model, x * 2)(x),
    "script": lambda model, x: torch.jit.script(model)(x),
    "export": lambda model, x: torch.export.export(model, (x * 2,)).module()(x),
    "flops": flops_of,
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_whatever_looks_inside_sees_pytorchs_ops(pair, name):
    if name in ("trace", "script") and not hasattr(torch.jit, name):
        pytest.skip("this torch has no TorchScript")
    (plain, fast), x = pair(nn.Sequential(nn.Linear(256, 256), nn.GELU())), torch.randn(2, 256)
    with torch.no_grad():
        fast(x)
        torch.testing.assert_close(TRANSFORMS[name](fast, x), TRANSFORMS[name](plain, x), **CLOSE)


def test_torch_compile_gets_the_graph_that_it_would_have(pair):
    graphs = []

    def backend(graph, _inputs):
        graphs.append([node.target for node in graph.graph.nodes if node.op == "call_function"])
        return graph

    for model in pair(Block()):
        torch._dynamo.reset()
        torch.compile(model, backend=backend, fullgraph=True)(torch.randn(1, 3, 256))
    assert len(graphs) == 2
    assert graphs[0] == graphs[1]


class Marked(torch.Tensor):
    pass


class Doubled(nn.Linear):
    def forward(self, x):
        return super().forward(x) * 2


def test_what_is_not_supported_runs_as_before_and_the_summary_says_why(pair, capsys):
    layers = {"own": Doubled(4, 4), "complex": nn.Linear(4, 4, dtype=torch.cfloat)}
    layers |= {"table": nn.Embedding(4, 4), "plain": nn.Linear(4, 4), "attention": Attention()}
    plain, fast = pair(nn.ModuleDict(layers))
    x, tokens = torch.randn(2, 4), torch.randn(1, 3, 256)
    with torch.no_grad():
        for name, given in [("own", x), ("complex", x.cfloat()), ("plain", x.as_subclass(Marked))]:
            for _ in range(2):
                ours, theirs = fast[name](given), plain[name](given)
                assert type(ours) is type(theirs)
                assert torch.equal(ours, theirs)
        bias = causal_lower_right(3, 3)
        torch.testing.assert_close(*(m["attention"](tokens, bias) for m in (fast, plain)), **CLOSE)
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            fast["plain"](torch.ones(2, 5))
    printed, summary = capsys.readouterr().err, kjudge.torch.summary(fast)
    for words in ("forward of its own: 1 Doubled", "1 Embedding", "complex64", "is a Marked"):
        assert words in summary
        assert printed.count(words) == 1
    with pytest.raises(kjudge.InvalidArgument, match=r"takes a torch\.nn\.Module, got str"):
        kjudge.torch.accelerate("gpt2")


def test_a_new_size_is_predicted_and_timed_only_once_it_is_hot(daemon):
    daemon.start()

    def timed():
        return [row["problem"] for row in daemon.rows("problems") if row["measurements"]]

    with kjudge.Client(daemon.address) as client, torch.no_grad():
        layer = kjudge.torch.accelerate(nn.Linear(512, 512), client=client)
        for rows in (100, 128, 33, 200, 5):
            x = torch.randn(rows, 512)
            torch.testing.assert_close(layer(x), F.linear(x, layer.weight, layer.bias), **CLOSE)
        (first,) = timed()
        assert "f32:128x512" in first
        assert kernels.PYTORCH in daemon.cli("explain", first).stdout
        eventually(lambda: [layer(x) for _ in range(500)] and len(timed()) == 2)
    runs = daemon.json("status")["tuning_runs"]
    with kjudge.Client(daemon.address) as client, torch.no_grad():
        kjudge.torch.accelerate(layer, client=client)(torch.randn(120, 512))
    assert daemon.json("status")["tuning_runs"] == runs


@pytest.mark.filterwarnings("error::kjudge.KjudgeWarning")
def test_a_kernel_that_takes_only_the_rounded_sizes_is_left_out_in_silence(daemon):
    with kjudge.Client(daemon.start().address) as client, torch.no_grad():
        x = torch.randn(3136, 64)  # Streaming stores begin at 4096 rows.
        assert torch.equal(kjudge.torch.accelerate(nn.ReLU(), client=client)(x), x.relu())


def test_a_wrong_kernel_is_refused(daemon, monkeypatch):
    daemon.start()
    real = kernels.plan_for

    def gelu_for_silu(problem, variant, threads):
        plan = real(
            type(problem)("gelu", problem.operands), variant.replace("silu", "gelu"), threads
        )
        assert plan is not None or variant == kernels.PYTORCH
        return plan

    monkeypatch.setattr(kernels, "plan_for", gelu_for_silu)
    with kjudge.Client(daemon.address) as client, torch.no_grad():
        layer, x = kjudge.torch.accelerate(nn.SiLU(), client=client), torch.randn(64)
        with pytest.warns(kjudge.KjudgeWarning, match="is not used for this problem"):
            assert torch.equal(layer(x), F.silu(x))


def test_ranks_under_ddp_keep_the_same_weights_and_picks(daemon, tmp_path):
    daemon.start()
    env = PYTHON_ENV | ON_LOOPBACK | {"KJUDGE_SERVER": daemon.address, "KJUDGE_JOB": "ddp"}
    env["PATH"] = f"{BIN}:{env['PATH']}"
    command = [*torchrun(2), Path(__file__).with_name("accelerated_rank.py"), tmp_path]
    done = subprocess.run(
        list(map(str, command)), env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert first["summary"] == second["summary"]
    assert "picks for the problems of Linear" in first["summary"]
    assert torch.equal(first["fast"], second["fast"])
    torch.testing.assert_close(first["fast"], first["plain"], **CLOSE)


def test_without_the_native_module_the_model_runs_as_it_did(serving):
    script = "import kjudge, torch; print(kjudge.torch.accelerate(torch.nn.ReLU())(torch.ones(1)))"
    env = PYTHON_ENV | {"KJUDGE_SERVER": serving.address, "PATH": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    )
    assert "install its wheel" in done.stderr
    assert done.stdout == "tensor([1.])\n"
