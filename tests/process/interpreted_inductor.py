"""Lets Inductor's Triton backend run on a CPU: what it compiles runs on Triton's interpreter.

Only Triton's compiler and driver are replaced. The generated kernels, the templates, the autotuner,
its launchers and its caches are Inductor's own.
"""

import collections
import contextlib
import hashlib
import importlib.util
import inspect
import os
import re
import sys
import time
import types

import torch
import torch.utils._triton
import triton
import triton.language as tl
from torch._dynamo.device_interface import CpuInterface
from torch._inductor import config, scheduler
from torch._inductor.codecache import PyCodeCache
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.benchmarking import benchmarker
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

launches = collections.Counter()  # By kernel and settings.
# Kernels with the wrong settings spoil that output, and cost nothing. By default the others cost
# three times as much as the one before.
plant = {"wrong": None, "output": "out_ptr", "cost": None}
_pretended = [0.0]


def use_pretended_time():
    """Whoever times a call then sees its pretended seconds, beside which load is nothing."""
    real = time.perf_counter
    time.perf_counter = lambda: real() + _pretended[0]
    time.perf_counter_ns = lambda: int(time.perf_counter() * 1e9)


def pretend(seconds):
    _pretended[0] += seconds


class Binary:
    n_regs = n_spills = 0
    function = packed_metadata = None

    def __init__(self, source, options):
        self.src = types.SimpleNamespace(fn=source.fn, constants=source.constants)
        self.name, self.path = source.fn.__name__, source.fn.fn.__code__.co_filename
        self.metadata = types.SimpleNamespace(
            shared=0, num_warps=options["num_warps"], num_ctas=1, cluster_dims=(1, 1, 1)
        )
        self.hash = hashlib.sha256(repr((source.fn.src, source.constants)).encode()).hexdigest()
        with open(os.environ["COMPILES"], "a") as log:  # A worker may be the one that compiles.
            print(self.name, file=log)

    def _init_handles(self):
        self.run = self._run

    def launch_metadata(self, *_):
        pass

    def _run(self, *given):
        kernel = self.src.fn
        if kernel.fn is None:  # A worker compiled it.
            with open(self.path) as file:
                kernel = getattr(PyCodeCache.load(file.read()), self.name).fn
        arguments = given[9:]
        named = dict(zip(kernel.arg_names, arguments, strict=True))
        settings = {n: v for n, v in named.items() if "BLOCK" in n}
        settings |= {
            n: int(v) for n, v in re.findall(r"(BLOCK_\w+) : tl.constexpr = (\d+)", kernel.src)
        }
        settings["num_warps"] = self.metadata.num_warps
        launch = (self.name, tuple(sorted(settings.items())))
        launches[launch] += 1
        InterpretedFunction(kernel.fn)[given[:3]](*arguments)
        if plant["wrong"] and plant["wrong"].items() <= settings.items():
            spoiled = [value for name, value in named.items() if plant["output"] in name]
            spoiled[-1].data.mul_(1.25)
        else:
            rivals = [other for other in launches if other[0] == self.name]
            pretend(plant["cost"](settings) if plant["cost"] else 10 * 3 ** rivals.index(launch))


def turn_on():
    config.cpu_backend = "triton"
    triton.compile = lambda source, target, options: Binary(source, options)
    target = GPUTarget("cuda", 80, 32)  # For torch's look at what the program's own kernels write.
    triton.runtime.driver.set_active(types.SimpleNamespace(get_current_target=lambda: target))
    triton_heuristics.CompiledKernel = Binary
    triton_helpers.libdevice.exp2 = lambda x: tl.math.exp2(x)
    triton_helpers.libdevice.log2 = lambda x: tl.math.log2(x)
    JITFunction.__call__ = lambda self, *args, **kw: InterpretedFunction(self.fn)(*args, **kw)
    triton_helpers.set_driver_to_cpu = triton_helpers.set_driver_to_gpu = lambda: None
    torch.utils._triton.triton_hash_with_backend = lambda: "interpreted"
    scheduler.has_triton = torch.utils._triton.has_triton = lambda *_, **__: True
    CpuInterface.raise_if_triton_unavailable = lambda *_: None
    CpuInterface.device = contextlib.nullcontext
    CpuInterface.exchange_device = CpuInterface.maybe_exchange_device = lambda *_: 0
    type(benchmarker).benchmark_gpu = lambda self, call, **_: self.benchmark_cpu(call, 0, 0)


def turn_on_attention():
    """Gives the CPU the GPU's templates, in place of its own, which has no rivals."""
    old = importlib.util.find_spec("torch._inductor.kernel.flex") is None
    module = importlib.import_module(
        f"torch._inductor.kernel.{'' if old else 'flex.'}flex_attention"
    )
    source = inspect.getsource(module.flex_attention)
    exec(source.replace('query.get_device().type == "cpu"', "False"), vars(module))
    decoding = sys.modules[module.__name__.replace("flex_attention", "flex_decoding")]
    decoding.get_split_k = lambda *_: 4
    attention = importlib.import_module("torch.nn.attention.flex_attention")
    source = inspect.getsource(attention._apply_kernel_options)
    exec(source.replace('.type == "cpu"', '.type == "none"'), vars(attention))
    attention._validate_device = lambda *_: None
