"""Times the Python package against baselines, with a daemon of its own. See docs/benchmarks.md.

build/venv/bin/python tests/bench/python_suite.py [--json]
"""

import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import types
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [
    str(ROOT / "tests/process"),
    str(ROOT / "client/python"),
    str(ROOT / "docs/examples"),
]
os.environ["OMP_NUM_THREADS"] = "1"  # As torchrun sets it.

import mutations  # noqa: E402
import torch  # noqa: E402
import train_transformer as example  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from harness import BIN, Daemon  # noqa: E402

import kjudge  # noqa: E402
from kjudge._judging.compare import Tolerance  # noqa: E402
from kjudge._judging.copies import Arguments  # noqa: E402
from kjudge._judging.function_bench import Call  # noqa: E402
from kjudge._judging.functions import Functions  # noqa: E402

LENGTHS = (64, 128, 256)
spent = {"cpu_ns": 0, "calls": 0}


def metered(function):
    def variant(q, k, v):
        start = time.thread_time_ns()
        result = function(q, k, v)
        spent["cpu_ns"] += time.thread_time_ns() - start
        spent["calls"] += 1
        return result

    return variant


def rank(address, name, barrier, results):
    variants = {
        f.__name__: metered(f) for f in (example.explicit, example.fused, example.blockwise)
    }
    with kjudge.Client(address, job=name, on_unreachable="strict", timeout=60) as client:
        op = kjudge.Op(name, variants, client=client)
        problems = [torch.randn(3, 4, 8, length, 64) for length in LENGTHS]
        client.jobs()  # Connected, so that all miss at once.
        barrier.wait()
        for problem in problems:
            op.pick(*problem)
        barrier.wait()  # A rank that exits would disturb one that is tuning.
    results.put(spent)


def launch(address, names):
    """A rank for each op name. Returns the CPU time and calls of all their variants."""
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(len(names)), context.Queue()
    ranks = [context.Process(target=rank, args=(address, n, barrier, results)) for n in names]
    for process in ranks:
        process.start()
    reports = [results.get(timeout=600) for _ in ranks]
    for process in ranks:
        process.join()
    return {figure: sum(report[figure] for report in reports) for figure in spent}


def tuning_rows(address):
    launches = {"one": [], "16_ranks": [], "second_launch": []}
    for repeat in range(5):
        launches["one"].append(launch(address, [f"bench.one{repeat}"]))
        for kind in ("16_ranks", "second_launch"):
            launches[kind].append(launch(address, [f"bench.many{repeat}"] * 16))
    launches["16_ranks_unshared"] = [launch(address, [f"bench.own{n}" for n in range(16)])]
    medians = {
        kind: {figure: statistics.median(run[figure] for run in runs) for figure in spent}
        for kind, runs in launches.items()
    }
    one = medians.pop("one")
    for kind, work in medians.items():
        row = {"name": f"tuning_{kind}", "ours_ns": work["cpu_ns"], "baseline": "one rank"}
        yield row | {
            "baseline_ns": one["cpu_ns"],
            "calls": work["calls"],
            "baseline_calls": one["calls"],
        }


@triton.jit
def narrow_kernel(a, b, c, N, BLOCK: tl.constexpr):
    pass


@triton.jit
def wide_kernel(a, b, c, d, e, f, g, h, N, BLOCK: tl.constexpr):
    pass


def nothing(*args, **kwargs):
    pass


def added_ns(pairs):
    """What each call takes beyond its bare twin: the median of interleaved rounds."""
    rounds = {name: [] for name in pairs}
    for _ in range(101):
        for name, calls in pairs.items():
            times = []
            for call in calls:
                start = time.perf_counter_ns()
                for _ in range(1000):
                    call()
                times.append((time.perf_counter_ns() - start) / 1000)
            rounds[name].append(times[0] - times[1])
    return {name: statistics.median(times) for name, times in rounds.items()}


def warm_rows_for(client, kernel):
    kernel.run = nothing  # Only what is added to a launch is timed.
    options = {
        "configs": [triton.Config({"BLOCK": size}) for size in (16, 32)],
        "key": ["N"],
        "do_bench": lambda launch, quantiles: [1.0] * 3,
    }
    count = len(kernel.arg_names) - 2
    arguments = (*torch.zeros(count, 64, 64), 64)
    op = kjudge.Op("bench.warm", {"a": nothing, "b": nothing}, client=client, check=False)

    def launching(target):
        return lambda: target.run(*arguments, grid=(1,), warmup=False)

    theirs = triton.autotune(**options)(kernel)
    ours = kjudge.triton.autotune(**options, client=client, check=False)(kernel)
    added = added_ns(
        {
            "baseline": (launching(theirs), launching(kernel)),
            f"warm_op_{count}": (lambda: op(*arguments), lambda: nothing(*arguments)),
            f"warm_autotune_{count}": (launching(ours), launching(kernel)),
        }
    )
    baseline = {"baseline": "triton.autotune", "baseline_ns": added.pop("baseline")}
    return [{"name": name, "ours_ns": ours_ns} | baseline for name, ours_ns in added.items()]


def warm_rows(address):
    with kjudge.Client(address, job="warm") as client:
        return warm_rows_for(client, narrow_kernel) + warm_rows_for(client, wide_kernel)


def local_rows(address):
    """The whole call, on one element, so the kernel's own time is counted against it too."""
    os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"
    x, y, out = torch.ones(3, 1).clone()
    with kjudge.Client(address) as client:
        client.run("add", x, y, out=out, local=True)
        added = added_ns(
            {
                "ours": (lambda: client.run("add", x, y, out=out, local=True), nothing),
                "torch.add": (lambda: torch.add(x, y, out=out), nothing),
            }
        )
    figures = {"ours_ns": added["ours"], "baseline": "torch.add", "baseline_ns": added["torch.add"]}
    return [{"name": "warm_local_run"} | figures]


def check_rows(_):
    """What checking a family's variants takes, against calling each of them once."""
    lease = types.SimpleNamespace(
        announce=lambda variant: None, is_too_late_for=lambda variant: False
    )
    wide = mutations.Family(((2048, 1024), (1024, 2048)), mutations.PRODUCT.right, {}, {})
    wide.right = {name: wide.right[name] for name in ("matmul", "transposed", "split_k")}
    families = {
        "large_product": wide,
        "attention": mutations.ATTENTION,
        "layer_norm": mutations.LAYER_NORM,
    }
    for name, family in families.items():
        variants, inputs = (
            family.right | family.slips,
            family.inputs(torch.float32, False, False, 0),
        )
        reference, *others = variants
        call = Call(variants, Arguments(tuple(inputs), {}), variants, False)
        times = []
        for _ in range(7):
            start = time.perf_counter_ns()
            Functions(call, Tolerance(), "cpu", lease).judge(reference, others)
            checked = time.perf_counter_ns()
            for variant in variants.values():
                variant(*inputs)
            times.append((checked - start, time.perf_counter_ns() - checked))
        ours_ns, baseline_ns = map(statistics.median, zip(*times, strict=True))
        yield {
            "name": f"check_{name}",
            "ours_ns": ours_ns,
            "baseline": "one call each",
            "baseline_ns": baseline_ns,
        }


def show(row):
    if "--json" in sys.argv:
        print(json.dumps(row), flush=True)
        return
    calls = f"  {row['calls']} calls against {row['baseline_calls']}" if "calls" in row else ""
    print(
        f"{row['name']:26}{row['ours_ns'] / 1e3:12.2f} us{row['baseline_ns'] / 1e3:12.2f} us  "
        f"{row['baseline']:16}time x{row['ours_ns'] / row['baseline_ns']:.2f}{calls}",
        flush=True,
    )


def main():
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start()
        try:
            for rows in (local_rows, warm_rows, check_rows, tuning_rows):
                for row in rows(daemon.address):
                    show(row)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
