"""Times the tuned picks against PyTorch eager, taking turns. See docs/benchmarks.md."""

import argparse
import ast
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/process"))
BIN = Path(os.environ.get("KJUDGE_BIN", ROOT / "build/bin"))
BURST_NS = 4e6
# Longer than OpenMP's threads spin, so that neither side's take a core from the other.
PAUSE_SECONDS = 0.015


def tensor_for(view):
    import torch
    from torch_ops import DTYPES

    dtype = DTYPES[view["dtype"]]
    values = torch.rand(view["elements"]) * 4 - 2  # As the Judge's operands are.
    values = values > 0 if dtype == torch.bool else values.to(dtype)
    return values.as_strided(view["shape"], view["strides"], view["offset"])


def attribute_from(text):
    try:
        return ast.literal_eval(text.capitalize())
    except ValueError:
        return text


def pytorch_timer(row):
    from torch_ops import bind

    attributes = {name: attribute_from(text) for name, text in row["attributes"].items()}
    inputs = [tensor_for(view) for view in row["inputs"]]
    call = bind(row["op"], inputs, attributes, out=tensor_for(row["output"]))

    def time_calls(calls):
        for _ in range(2):
            start = time.perf_counter_ns()
            for _ in range(calls):
                call()
        return (time.perf_counter_ns() - start) / calls

    return time_calls


def take_turns(timers, rounds):
    """Each timer's median. A turn is an untimed burst of calls and then a timed one."""
    calls = [math.ceil(BURST_NS / timer(1)) for timer in timers]
    samples = [[] for _ in timers]
    for turn in range(rounds):
        for side in (0, 1) if turn % 2 else (1, 0):
            time.sleep(PAUSE_SECONDS)
            samples[side].append(timers[side](calls[side]))
    return [statistics.median(times) for times in samples]


def run_once(workload, threads, rounds):
    """Tunes from an empty store, and times each row."""
    command = [BIN / "kjudge-bench", "turns", "-f", workload, "--threads", str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    rows = []
    with subprocess.Popen(command, **pipes) as bench:

        def ours(calls):
            print(calls, file=bench.stdin)
            return int(bench.stdout.readline()) / calls

        while line := bench.stdout.readline():
            row = json.loads(line)
            row["ours_ns"], row["baseline_ns"] = take_turns([ours, pytorch_timer(row)], rounds)
            rows.append(row)
            time.sleep(PAUSE_SECONDS)
            print(0, file=bench.stdin)
    if bench.returncode:
        sys.exit(bench.returncode)
    return rows


def speed(row):
    return row["baseline_ns"] / row["ours_ns"]


def summarise(rows):
    groups = {
        "all": rows,
        "matmul": [row for row in rows if row["op"] == "matmul"],
        "other ops": [row for row in rows if row["op"] != "matmul"],
    }
    for row in rows:
        groups.setdefault(row["inputs"][0]["dtype"], []).append(row)
    for name, group in groups.items():
        if not group:
            continue
        speeds = [speed(row) for row in group]
        ours, theirs = (
            sum(row["calls"] * row[side] for row in group) / 1e6
            for side in ("ours_ns", "baseline_ns")
        )
        print(
            f"{name:>9}: {len(group):2} rows, geometric mean "
            f"{statistics.geometric_mean(speeds):.2f}, lowest {min(speeds):.2f}; "
            f"weighted by calls {ours:.1f} ms against {theirs:.1f} ms, {theirs / ours:.2f} times"
        )


def main():
    cpus = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-f", "--file", action="append", help="a workload; repeatable")
    parser.add_argument("--threads", type=int, default=len(cpus))
    parser.add_argument("--runs", type=int, default=3, help="each row is its median run")
    parser.add_argument("--rounds", type=int, default=7, help="turns of each side in a run")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row")
    options = parser.parse_args()
    # Cores may differ in speed, so both sides get the same ones.
    os.sched_setaffinity(0, cpus[: options.threads])
    import torch

    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    baseline = f"PyTorch {torch.__version__}, BLAS {blas[1] if blas else 'unknown'}"
    defaults = [ROOT / f"deploy/workloads/{name}.txt" for name in ("gpt2-train", "llama-decode")]
    for workload in options.file or defaults:
        runs = [run_once(workload, options.threads, options.rounds) for _ in range(options.runs)]
        rows = [sorted(tries, key=speed)[len(tries) // 2] for tries in zip(*runs, strict=True)]
        if options.json:
            for row in rows:
                kept = ("name", "ours_ns", "baseline_ns", "kernel", "calls")
                print(json.dumps({key: row[key] for key in kept} | {"baseline": baseline}))
            continue
        print(f"{Path(workload).name} on {options.threads} threads, against {baseline}")
        for row in rows:
            print(
                f"{row['name']:<66} {row['kernel']:<24} {row['ours_ns'] / 1e3:9.1f} µs "
                f"{row['baseline_ns'] / 1e3:9.1f} µs {speed(row):6.2f}"
            )
        summarise(rows)


if __name__ == "__main__":
    main()
