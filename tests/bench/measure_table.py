"""Measures a table of matmul timings on this CPU, for replay_suite.py. See docs/benchmarks.md.

build/venv/bin/python tests/bench/measure_table.py models|scattered [RUNS] | gzip > TABLE.csv.gz

Each cell is the median of the runs. Standard error gets how well one run's winners do in another.
"""

import collections
import csv
import itertools
import math
import random
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "process"))

from harness import Daemon

# The k and n of the projections of BERT-mini, BERT-medium and GPT-2.
WEIGHTS = [(w * a, w * b) for w in (256, 512, 768) for a, b in ((1, 1), (1, 3), (1, 4), (4, 1))]
TOKENS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 80, 96, 128, 192, 256)


def models():
    for (k, n), m, layout in itertools.product(WEIGHTS, TOKENS, ("", ":T")):
        yield f"matmul f32:{m}x{k} f32:{k}x{n}{layout}"


def scattered():
    """600 products of up to 2 GFLOP. Half of the sizes are multiples of 16."""
    chance = random.Random(7)

    def extent(least, most):
        size = round(math.exp(chance.uniform(math.log(least), math.log(most))))
        return round(size / 16) * 16 if size >= 16 and chance.random() < 0.5 else size

    problems = {}
    while len(problems) < 600:
        m, n, k = extent(1, 2048), extent(8, 4096), extent(8, 4096)
        layout = ":T" if chance.random() < 1 / 3 else ""
        if 2 * m * n * k <= 2e9:
            problems[f"matmul f32:{m}x{k} f32:{k}x{n}{layout}"] = None
    return problems


def measure(problems):
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start()
        try:
            for problem in problems:
                daemon.cli("tune", problem)
            rows = csv.DictReader(daemon.cli("export --format csv").stdout.splitlines())
            times = collections.defaultdict(dict)
            for row in rows:
                times[row["problem"]][row["kernel"]] = float(row["latency_ns"])
            return times
        finally:
            daemon.stop()


def write_table(runs):
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["problem", "kernel", "latency_ns"])
    for problem, kernels in runs[0].items():
        for kernel in kernels:
            median = statistics.median(run[problem][kernel] for run in runs)
            writer.writerow([problem, kernel, f"{median:.0f}"])
    scores = [
        min(second[problem].values()) / second[problem][min(times, key=times.get)]
        for first, second in itertools.permutations(runs, 2)
        for problem, times in first.items()
    ]
    if scores:
        print(f"one run's winners score {statistics.geometric_mean(scores):.4f}", file=sys.stderr)


if __name__ == "__main__":
    shapes = list({"models": models, "scattered": scattered}[sys.argv[1]]())
    write_table([measure(shapes) for _ in range(int(sys.argv[2]) if sys.argv[2:] else 1)])
