"""Programs that use torch.compile, for compile_host.py. Each returns what it saw."""

import collections
import gc
import importlib
import math
import os
import sys
import time
from pathlib import Path

import interpreted_inductor as interpreted
import torch
import triton
import triton.language as tl
from torch._dynamo.utils import counters
from torch._inductor import config, select_algorithm
from torch._inductor.kernel import mm
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.utils import clear_caches
from torch.multiprocessing.reductions import StorageWeakRef

calls = collections.Counter()
plant = {}


def _product(name, seconds, factor=1):
    def product(a, b, *, out):
        calls[name] += 1
        if name == plant.get("short_of_memory"):
            raise MemoryError
        interpreted.pretend(seconds)
        torch.mm(a, b, out=out).mul_(factor)
        if name == "vandal":
            a.mul_(2)
        if name == "raises":
            raise RuntimeError("no such kernel")

    return select_algorithm.ExternKernelChoice(product, name=name)


PRODUCTS = {
    choice.name: choice
    for choice in (
        _product("usual", 100),
        _product("quick", 10),
        _product("wrong", 0, factor=1.25),
        _product("vandal", 0),
        _product("raises", 0),
    )
}


def warm_up():
    config.cpp.vec_isa_ok = True  # Or it compiles a program for each instruction set.
    torch.compile(lambda a: a @ a, mode="max-autotune")(torch.ones(2, 2))
    torch._dynamo.reset()
    clear_caches()
    counters.clear()
    importlib.import_module("kjudge._adapters.external")
    gc.freeze()  # Or a collection in each fork would copy every page.


def run(case, arguments):
    torch.manual_seed(0)
    interpreted.use_pretended_time()
    if version := arguments.pop("version", None):
        torch.__version__ = version
    if arguments.pop("adopted", True):
        importlib.import_module("kjudge").install()
    if broken := arguments.pop("broken", None):
        module, name = broken.rsplit(".", 1)
        setattr(importlib.import_module(f"kjudge._adapters.inductor.{module}"), name, None)
    if group := arguments.pop("group", None):
        torch.distributed.init_process_group(
            "gloo", f"file://{group}", rank=int(os.environ["RANK"]), world_size=2
        )
    if os.environ.get("RANK") == "1" and group:
        torch.distributed.barrier()
    seen = globals()[case](**arguments)
    if os.environ.get("RANK") == "0" and group:
        torch.distributed.barrier()
    compiles = Path(os.environ["COMPILES"])
    return seen | {
        "hits": counters["inductor"]["fxgraph_cache_hit"],
        "timed_by_inductor": counters["inductor"]["select_algorithm_autotune"],
        "compiles": compiles.read_text().split() if compiles.exists() else [],
    }


def _is_close(got, wanted):
    pairs = zip(*(torch.utils._pytree.tree_leaves(side) for side in (got, wanted)), strict=True)
    return all(torch.allclose(a.float(), b.float(), rtol=1e-3, atol=1e-3) for a, b in pairs)


def _offer(names):
    def select(name, _choices, nodes, layout, **options):
        choices = [PRODUCTS[name].bind(nodes, layout) for name in names]
        return select_algorithm.autotune_select_algorithm(name, choices, nodes, layout, **options)

    mm.autotune_select_algorithm = select


def products(offered=("usual", "quick", "wrong"), rows=8, dynamic=False, bundled=False, **planted):
    """Two products of one shape forward, and one of another backward, with planted choices."""
    plant.update(planted)
    _offer(offered)
    torch._functorch.config.bundled_autograd_cache = bundled
    a, b = torch.randn(rows, 16), torch.randn(16, 16, requires_grad=True)
    c = torch.randn(16, 16)
    if dynamic:
        torch._dynamo.mark_dynamic(a, 0)

    def model(a, b, c):
        return a @ c @ b

    def step(function):
        result = function(a, b, c)
        return result, torch.autograd.grad(result, b, a)

    compiled, state = torch.compile(model, mode="max-autotune"), torch.get_rng_state()
    step(compiled)
    first = calls.copy()
    plant.clear()
    calls.clear()
    is_right = _is_close(step(compiled), step(model))
    assert state.equal(torch.get_rng_state())
    return {"tried": first - calls, "used": sorted(calls), "is_right": is_right}


def artifact(path):
    """Saves a compiled graph, or loads it if it is there, as a server does that compiles once."""
    _offer(("usual", "quick"))
    a = torch.randn(8, 8)
    if not os.path.exists(path):
        graph = torch.fx.experimental.proxy_tensor.make_fx(lambda a: (a @ a,))(a)
        options = {"config_patches": {"max_autotune": True}}
        saved = torch._inductor.standalone_compile(
            graph, [a], dynamic_shapes="from_example_inputs", options=options
        )
        saved.save(path=path)
    loaded = torch._inductor.CompiledArtifact.load(path=path)
    calls.clear()
    return {"is_right": _is_close(loaded(a), [a @ a]), "used": sorted(calls)}


def _on_the_interpreter(function, inputs, plain=None, finish=lambda output, *_: output, **options):
    """Calls it twice. What the second call launches is in use, and the rest was only tried."""
    interpreted.turn_on()
    compiled = torch.compile(function, options=options)
    copies = [
        [t.detach().clone().requires_grad_(t.requires_grad) for t in inputs] for _ in range(3)
    ]
    first_result = finish(compiled(*copies[0]), *copies[0])
    first = interpreted.launches.copy()
    interpreted.launches.clear()
    results = [(first_result, copies[0]), (finish(compiled(*copies[1]), *copies[1]), copies[1])]
    wanted = (finish((plain or function)(*copies[2]), *copies[2]), copies[2])
    is_right = all(_is_close(result, wanted) for result in results)
    # CUDA graphs fail if anything that a first launch was given is still alive.
    storages = [StorageWeakRef(tensor.untyped_storage()) for tensor in copies[0]]
    del results, copies, first_result
    gc.collect()
    return {
        "keeps_tensors": not all(storage.expired() for storage in storages),
        "tried": [[name, dict(s)] for name, s in first - interpreted.launches],
        "used": [[name, dict(s)] for name, s in interpreted.launches],
        "is_right": is_right,
    }


def triton_product(wrong):
    """With no library's call to compare with, and a ReLU to fuse. The wrong one is the fastest."""
    interpreted.plant.update(wrong=wrong)
    _keep_choices(mm, lambda choices: _one_of_each_design(choices)[:4])
    inputs = [torch.randn(32, 32), torch.randn(32, 32)]
    return _on_the_interpreter(
        lambda a, b: (a @ b).relu(),
        inputs,
        max_autotune_gemm=True,
        max_autotune_gemm_backends="TRITON",
    )


def awkward_products():
    """A bias, slices of one buffer, one operand twice, and 8-bit integers."""

    def function(x, bias, small):
        left, right = x[16:32, :16], x[:16, 16:].T
        integers = torch._int_mm(small, small.T)
        return torch.addmm(bias, left, right), x @ x, integers

    _keep_choices(mm, lambda choices: [choices[0], choices[-1]])
    inputs = [torch.randn(32, 32), torch.randn(16), torch.randint(-9, 9, (32, 32)).to(torch.int8)]
    return _on_the_interpreter(
        function, inputs, max_autotune_gemm=True, max_autotune_gemm_backends="ATEN,TRITON"
    )


def padding(wrong=False):
    """Inductor pads only on a GPU, and only large products. Padding is the slower here."""
    pad_mm = importlib.import_module("torch._inductor.fx_passes.pad_mm")
    pad_mm.check_device = pad_mm.is_mm_compute_bound = pad_mm.has_triton = lambda *_: True
    pad_mm._pad_pass_measured = pad_mm.has_triton_for_device = lambda *_: True
    padded = pad_mm.pad_mm

    def planted(*args, **options):
        calls["padded"] += 1
        interpreted.pretend(100)
        return padded(*args, **options) * 1.25 if wrong else padded(*args, **options)

    pad_mm.pad_mm = planted
    inputs = [torch.randn(shape) for shape in ((6, 7), (7, 5), (5,), (2, 7, 7))]
    seen = _on_the_interpreter(
        lambda a, b, bias, batch: (a @ b, torch.addmm(bias, a, b), batch @ batch), inputs
    )
    return seen | {"padded_calls": calls["padded"]}


def convolution(wrong):
    interpreted.plant.update(wrong=wrong)
    conv = importlib.import_module("torch._inductor.kernel.conv")
    _keep_choices(conv, _one_of_each_design)
    inputs = [torch.randn(1, 4, 6, 6), torch.randn(4, 4, 2, 2)]
    return _on_the_interpreter(
        lambda a, b: torch.conv2d(a, b), inputs, max_autotune_gemm=True, layout_optimization=False
    )


def _keep_choices(module, keep):
    """The interpreter is slow, so most are left out."""

    def select(name, choices, *args, **options):
        return select_algorithm.autotune_select_algorithm(name, keep(choices), *args, **options)

    module.autotune_select_algorithm = select


def _one_of_each_design(choices):
    return [*{choice.description.split("num_")[0]: choice for choice in choices}.values()]


def pointwise(wrong=None, in_place=False, mask=False, workers=False, descent=False):
    """A block of 256 with 4 warps is the fastest, and the cost rises with each doubling from it."""

    def cost(settings):
        steps = abs(math.log2(settings["XBLOCK"] / 256)) + abs(math.log2(settings["num_warps"] / 4))
        return 10 * 3**steps

    def function(x, kept):
        return x.mul_(kept) if in_place else x * kept + 1

    interpreted.plant.update(wrong=wrong, cost=cost)
    if workers:
        config.compile_threads, config.worker_start_method = 2, "fork"
        interpreted.turn_on()
        pool = torch._inductor.async_compile.AsyncCompile
        pool.warm_pool()
        while not pool().use_process_pool():
            time.sleep(0.01)
    inputs = [torch.randn(512), torch.ones(512, dtype=torch.int64) if mask else torch.randn(512)]
    seen = _on_the_interpreter(
        function, inputs, max_autotune_pointwise=True, coordinate_descent_tuning=descent
    )
    torch._inductor.async_compile.shutdown_compile_workers()
    return seen


def reduction(wrong):
    """On a device that has registers, for which Inductor would try half the winner's block too."""
    interpreted.plant.update(wrong=wrong)
    properties = DeviceProperties.create(torch.device("cpu"))._replace(regs_per_multiprocessor=1)
    DeviceProperties.create = lambda _: properties
    inputs = [torch.randn(1, 2, 4096)]
    return _on_the_interpreter(
        lambda x: (x * x).sum(2), inputs, max_autotune_pointwise=True, split_reductions=False
    )


@triton.jit
def add_up(x, SCALE: tl.constexpr, out_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out_ptr + at, SCALE * tl.load(x + at, at < n), at < n)


@triton.jit
def add_to_peer(x, SCALE: tl.constexpr, signal_pad, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(signal_pad + at, SCALE * tl.load(x + at, at < n), at < n)


def own_kernel(wrong, communicates=False):
    """The program's own autotuned kernel, which adds to what its output holds."""
    interpreted.plant.update(wrong=wrong)
    configs = [triton.Config({"BLOCK": size}) for size in (128, 64, 32)]
    tuned = triton.autotune(configs, ["n"])(add_to_peer if communicates else add_up)

    def function(x, total):
        tuned[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, 3, total, 100)
        return total

    inputs = [torch.randn(100), torch.randn(100)]
    return _on_the_interpreter(function, inputs, lambda x, total: total.add_(3 * x))


def cpp_templates(kind):
    """Inductor's real choices on a CPU: a library's call, and a template that it compiles."""
    config.freezing = True
    dtype = torch.bfloat16 if kind in ("bf16", "int8_weights") else torch.float32
    linear, x = torch.nn.Linear(96, 80, dtype=dtype), torch.randn(2, 24, 96, dtype=dtype)
    linear.register_buffer("small", torch.randint(-99, 99, (80, 96), dtype=torch.int8))
    linear.register_buffer("scales", torch.rand(80, dtype=dtype))
    function = {
        "bmm": lambda x: x[1:] @ x[:1].mT,
        "int8_weights": lambda x: torch._weight_int8pack_mm(x[0], linear.small, linear.scales),
    }.get(kind, lambda x: torch.nn.functional.gelu(linear(x)))
    options = {"max_autotune": True, "autotune_in_subproc": kind == "subprocess"}
    with torch.no_grad():
        got = torch.compile(function, dynamic=kind == "dynamic", options=options)(x)
        wanted = function(x)
    return {"is_right": bool((got - wanted).abs().max() < 0.02 * wanted.abs().max())}


def attention(queries, wrong, backward=False):
    """With under 128 queries it decodes, where each block size splits the keys in its own way."""
    from torch.nn.attention.flex_attention import flex_attention

    interpreted.turn_on_attention()
    interpreted.plant.update(wrong=wrong, output="arg_DQ" if backward else "out_ptr")
    choices = torch._inductor.virtualized.V.choices
    heuristics = sys.modules[type(choices.get_config_heuristics("cpu")).__module__]
    sizes = (128, 64, 32)
    forward = [heuristics.FlexConfig(128, n, 1, 4) for n in (sizes[:1] if backward else sizes)]
    if hasattr(heuristics, "FlexBwDConfig"):
        gradients = [heuristics.FlexBwDConfig(n, 128, 128, n, 1, 4) for n in sizes]
    else:
        gradients = [heuristics.FlexConfig(n, 128, 1, 4) for n in sizes]
    decoding = [heuristics.FlexDecodeConfig(n, 1, 2) for n in sizes]
    type(choices).get_flex_attention_fwd_configs = lambda *_, **__: list(forward)
    type(choices).get_flex_attention_bwd_configs = lambda *_, **__: gradients
    type(choices).get_flex_decode_configs = lambda *_, **__: decoding
    inputs = [torch.randn(1, 1, n, 16, requires_grad=backward) for n in (queries, 128, 128)]

    def finish(output, *given):
        return torch.autograd.grad(output, given, given[0]) if backward else output

    plain = torch.nn.functional.scaled_dot_product_attention
    return _on_the_interpreter(flex_attention, inputs, plain, finish, max_autotune_gemm=True)


def subgraphs():
    """The ways to compute a custom op, of which the fastest is wrong."""
    from torch._inductor.kernel.custom_op import CustomOpConfig, register_custom_op_autotuning

    @torch.library.custom_op("cases::square", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        interpreted.pretend(100)
        return x @ x

    def right(x):
        return x @ x

    def transposed(x):
        return x.T @ x

    square.register_fake(torch.empty_like)
    register_custom_op_autotuning(
        square, [CustomOpConfig(transposed), CustomOpConfig(right)], name="square"
    )
    x = torch.randn(8, 8)
    return {
        "is_right": _is_close(torch.compile(lambda x: square(x), mode="max-autotune")(x), x @ x)
    }
