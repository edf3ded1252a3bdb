"""Has Triton compile a product's configs for an A100 that is not there.

cuda_target.py COUNT prints, as JSON, the seconds and the threads that compiled them.
"""

import json
import sys
import threading
import time
import types

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from kjudge._judging.compile_ahead import compile_ahead
from kjudge._judging.launch import Launch
from kjudge._judging.timing import HostTimer
from kjudge.v1 import sharing_pb2


@triton.jit
def product(a, b, c, size, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)
    columns = tl.program_id(1) * N + tl.arange(0, N)
    sums = tl.zeros((M, N), tl.float32)
    for start in range(0, size, K):
        terms = start + tl.arange(0, K)
        left = tl.load(a + rows[:, None] * size + terms, terms[None, :] < size, other=0)
        right = tl.load(b + terms[:, None] * size + columns, terms[:, None] < size, other=0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows[:, None] * size + columns, sums.to(tl.float16))


def main():
    driver = types.SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 80, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    configs = [
        triton.Config({"M": m, "N": n, "K": k}, num_warps=warps, num_stages=stages)
        for stages in (3, 2)
        for warps in (4, 8)
        for k in (32, 64)
        for m in (64, 128)
        for n in (64, 128)
    ][: int(sys.argv[1])]
    tuner = triton.autotune(configs, ["size"])(product)
    arguments = (*torch.empty(3, 256, 256, dtype=torch.float16), 256)
    named = {
        str(config): config for config in [triton.Config({"M": 16, "N": 16, "K": 16}), *configs]
    }
    launch = Launch(tuner, named, arguments, {"grid": (1,)})
    anchor, *names = named
    launch.compile(anchor)  # It loads the compiler.
    threads = []
    triton.knobs.compilation.listener = lambda **_: threads.append(threading.get_ident())
    lease = types.SimpleNamespace(
        order=sharing_pb2.Lease(), seconds_left=60, announce=id, announce_compiles=int
    )
    start = time.perf_counter()
    compile_ahead(launch, [anchor, *names], HostTimer(), lease)
    for name in names:
        launch.compile(name)
    report = {"seconds": time.perf_counter() - start, "compiles": len(threads)}
    print(json.dumps(report | {"threads": len(set(threads))}))


if __name__ == "__main__":
    main()
