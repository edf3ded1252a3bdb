"""Replays tables of timings through a daemon, and scores its predictions. See docs/benchmarks.md.

build/venv/bin/python tests/bench/replay_suite.py [TABLE.csv ...] [--json]

A table is a timings CSV of matmul problems, or one of CUDA-L2's. The CPU tables are always added.
"""

import csv
import functools
import gzip
import itertools
import json
import re
import sys
import tempfile
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/process"))

import numpy as np  # noqa: E402
from harness import Daemon  # noqa: E402

CPU_TABLES = sorted((ROOT / "tests/data").glob("cpu-matmul-*.csv.gz"))
SEEDS = range(5)
CONFIDENT = 0.85
WORST = np.log(10)  # What a kernel that fails costs.


class Table:
    """Times by problem and kernel: NaN where there is none, and inf for a failure."""

    def __init__(self, path):
        self.name = re.sub(r"\.csv.*|_F32.*", "", path.name)
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            rows = list(csv.DictReader(file))
        cells = dict(cuda_l2_cells(rows) if "mnk" in rows[0] else timing_cells(rows))
        self.problems = list(dict.fromkeys(problem for problem, _ in cells))
        self.kernels = list(dict.fromkeys(kernel for _, kernel in cells))
        self.times = np.array(
            [[cells.get((p, k), np.nan) for k in self.kernels] for p in self.problems]
        )
        self.behind = np.log(self.times / np.nanmin(self.times, axis=1, keepdims=True))
        self.behind[np.isinf(self.behind)] = WORST
        sizes = [re.findall(r":(\d+)x(\d+)", problem) for problem in self.problems]
        self.octaves = np.log2([[int(m), int(n), int(k)] for (m, k), (_, n) in sizes])
        self.layouts = np.array([re.sub(r"\d+x\d+", "", problem) for problem in self.problems])

    def random_halves(self):
        for seed in SEEDS:
            yield np.array_split(np.random.default_rng(seed).permutation(len(self.problems)), 2)

    def largest_quarter(self):
        by_work = np.argsort(self.octaves.sum(axis=1), kind="stable")
        yield np.split(by_work, [len(by_work) * 3 // 4])

    def regret(self, test, order, tried=1):
        """The mean log of chosen over best, when the first few that have a time are tried."""
        behind = np.take_along_axis(self.behind[test], order, axis=1)
        return np.mean([row[~np.isnan(row)][:tried].min() for row in behind])


def timing_cells(rows):
    for row in rows:
        unit = next(unit for unit in ("ns", "us", "ms") if f"latency_{unit}" in row)
        scale = {"ns": 1, "us": 1e3, "ms": 1e6}[unit]
        yield (row["problem"], row["kernel"]), float(row[f"latency_{unit}"]) * scale


def cuda_l2_cells(rows):
    """Its cells are ratios to its own kernel, which is given a millisecond."""
    for row in rows:
        m, n, k = row.pop("mnk").split("_")
        for kernel, ratio in (row | {"cuda-l2": 1}).items():
            if not kernel.endswith("-max"):
                yield (f"matmul f16:{m}x{k} f16:{k}x{n}", kernel), float(ratio) * 1e6


def predicted_order(daemon, table, train, test):
    name = uuid.uuid4().hex
    path = daemon.directory / "train.csv"
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["problem", "kernel", "latency_ns"])
        for row, column in itertools.product(train, range(len(table.kernels))):
            if not np.isnan(time := table.times[row, column]):
                writer.writerow([table.problems[row], table.kernels[column], time])
    daemon.cli("import", path, "--device-class", name)
    asked = "\n".join(table.problems[row] for row in test)
    order, confident = [], []
    for answer in daemon.rows("pick --all -f - --device-class", name, input=asked):
        ranked = [candidate["name"] for candidate in answer["candidates"]]
        order.append([table.kernels.index(k) for k in dict.fromkeys(ranked + table.kernels)])
        confident.append(answer["candidates"][0]["confidence"] >= CONFIDENT)
    return np.array(order), np.array(confident)


def neighbours_order(table, train, test):
    """Five nearest of the same layout in log2(m, n, k), weighted by inverse distance."""
    apart = np.linalg.norm(table.octaves[test, None] - table.octaves[train], axis=2)
    apart += 1000 * (table.layouts[test, None] != table.layouts[train])
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :5]
    behind = table.behind[train][nearest]
    weights = ~np.isnan(behind) / (np.take_along_axis(apart, nearest, axis=1)[..., None] + 1e-9)
    with np.errstate(invalid="ignore"):
        means = np.nansum(behind * weights, axis=1) / weights.sum(axis=1)
    return np.argsort(means, axis=1, kind="stable")


def best_fixed_regret(table, train, test, count):
    """Of the kernels that did best together in training."""
    behind = np.nan_to_num(table.behind, nan=WORST)
    sets = map(list, itertools.combinations(range(len(table.kernels)), count))
    best = min(sets, key=lambda columns: behind[train][:, columns].min(axis=1).sum())
    return behind[test][:, best].min(axis=1).mean()


def regrets(daemon, table, splits):
    found = []
    for train, test in splits:
        ours, confident = predicted_order(daemon, table, train, test)
        behind = table.behind[test, ours[:, 0]]
        found.append(
            {
                "predicted": table.regret(test, ours),
                "five_neighbours": table.regret(test, neighbours_order(table, train, test)),
                "best_fixed": best_fixed_regret(table, train, test, 1),
                "top_three": table.regret(test, ours, tried=3),
                "confident": np.mean(confident & ~np.isnan(behind)),
                "confident_and_close": np.mean(confident & (behind <= np.log(1.05))),
            }
        )
        if len(table.kernels) <= 40:
            found[-1]["best_fixed_three"] = best_fixed_regret(table, train, test, 3)
    return {policy: np.mean([split[policy] for split in found]) for policy in found[0]}


def show(name, held_out, regret):
    scores = {
        p: round(float(np.exp(-value)), 4) for p, value in regret.items() if "confident" not in p
    }
    ratios = {"regret_over_neighbours": regret["predicted"] / regret["five_neighbours"]}
    if regret.get("best_fixed_three"):
        ratios["regret_over_fixed_three"] = regret["top_three"] / regret["best_fixed_three"]
    if regret.get("confident"):
        ratios["confident"] = regret["confident"]
        ratios["of_those_within_5_percent"] = regret["confident_and_close"] / regret["confident"]
    figures = scores | {key: round(float(value), 3) for key, value in ratios.items()}
    if "--json" in sys.argv:
        print(json.dumps({"name": name, "held_out": held_out} | figures), flush=True)
    else:
        print(f"{name:38}{held_out:17}", *(f"{k}={v}" for k, v in figures.items()), flush=True)


def main():
    given = [Table(Path(word)) for word in sys.argv[1:] if word != "--json"]
    own = [Table(path) for path in CPU_TABLES]
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start("--devices", "none")
        try:
            for splits in (Table.random_halves, Table.largest_quarter):
                report = functools.partial(show, held_out=splits.__name__)
                found = {t.name: regrets(daemon, t, splits(t)) for t in given + own}
                for name, regret in found.items():
                    report(name, regret=regret)
                for cpu in own if given else ():
                    together = [found[table.name] for table in (*given, cpu)]
                    policies = ("predicted", "five_neighbours")
                    means = {p: np.mean([regret[p] for regret in together]) for p in policies}
                    report(f"together with {cpu.name}", regret=means)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
