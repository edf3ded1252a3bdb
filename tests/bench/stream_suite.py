"""Sends an Op a stream of new sequence lengths, and tunes them all too. See docs/benchmarks.md.

build/venv/bin/python tests/bench/stream_suite.py [--json]
"""

import collections
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/process"), str(ROOT / "client/python")]
os.environ["OMP_NUM_THREADS"] = "1"  # As torchrun sets it.

import torch  # noqa: E402
from harness import Daemon  # noqa: E402

import kjudge  # noqa: E402

CALLS = 2000
LONGEST = 8192
WIDTH = 32


# Causal linear attention, whose best form depends on the length.
def quadratic(q, k, v):
    """In bands, so that the longest needs no square matrix."""
    bands = [
        (q[at : at + 1024] @ k[: at + 1024].T).tril_(at) @ v[: at + 1024]
        for at in range(0, len(q), 1024)
    ]
    return bands[0] if len(bands) == 1 else torch.cat(bands)


def chunked(q, k, v, chunk):
    length = len(q)
    if padding := -length % chunk:
        q, k, v = (torch.nn.functional.pad(x, (0, 0, 0, padding)) for x in (q, k, v))
    q, k, v = (x.view(-1, chunk, WIDTH) for x in (q, k, v))
    states = k.mT @ v
    out = (q @ k.mT).tril_() @ v + q @ (states.cumsum(0) - states)
    return out.view(-1, WIDTH)[:length]


def chunks_of_32(q, k, v):
    return chunked(q, k, v, 32)


def chunks_of_64(q, k, v):
    return chunked(q, k, v, 64)


def chunks_of_256(q, k, v):
    return chunked(q, k, v, 256)


VARIANTS = {f.__name__: f for f in (chunks_of_32, quadratic, chunks_of_64, chunks_of_256)}


def median_times(names, inputs):
    """In nanoseconds, taking turns."""
    samples = {name: [] for name in names}
    for _ in range(31):
        for name, times in samples.items():
            start = time.perf_counter_ns()
            VARIANTS[name](*inputs)
            times.append(time.perf_counter_ns() - start)
    return {name: statistics.median(times) for name, times in samples.items()}


def compare(client):
    chance = random.Random(0)
    calls = collections.Counter(round(LONGEST ** chance.random()) for _ in range(CALLS))
    longest = torch.randn(3, LONGEST, WIDTH)
    stream = kjudge.Op("bench.stream", VARIANTS, client=client)
    total_ns = collections.Counter()
    tuned = 0
    for length, count in calls.items():  # In the order of their first calls.
        inputs = [x[:length] for x in longest]
        ours = stream.pick(*inputs)
        tuned += ours.evidence == "measured"
        # An op of its own has no neighbours, so it is always tuned.
        alone = kjudge.Op(f"bench.alone{length}", VARIANTS, client=client).pick(*inputs)
        picks = {"ours": ours.name, "all": alone.name, "default": next(iter(VARIANTS))}
        times = median_times(set(picks.values()), inputs)
        total_ns.update({policy: count * times[name] for policy, name in picks.items()})
    return {
        "name": "stream",
        "ours_ns": total_ns["ours"],
        "baseline": "tuning them all",
        "baseline_ns": total_ns["all"],
        "default_ns": total_ns["default"],
        "distinct": len(calls),
        "tuned": tuned,
    }


def main():
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start()
        try:
            with kjudge.Client(daemon.address, on_unreachable="strict") as client:
                row = compare(client)
        finally:
            daemon.stop()
    if "--json" in sys.argv:
        print(json.dumps(row))
        return
    print(
        f"tuned {row['tuned']} of {CALLS} lengths, {row['distinct']} of them distinct; kernel time "
        f"x{row['ours_ns'] / row['baseline_ns']:.3f} of tuning them all, and with the default "
        f"x{row['default_ns'] / row['baseline_ns']:.3f}"
    )


if __name__ == "__main__":
    main()
