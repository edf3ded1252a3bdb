"""Imports files of one size and of ten times that, and compares the costs. See docs/benchmarks.md.

build/venv/bin/python tests/bench/import_suite.py [--rows N] [--repeats N] [--json] [SHAPE...]
"""

import argparse
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/process"))

from harness import Daemon  # noqa: E402

MOST_GROWTH = 12
COSTS = ("seconds", "cpu_seconds", "peak_mb", "written_mb")


def timings(folder: Path, rows: int, kernels: int, op: str) -> list[Path]:
    chance = random.Random(0)
    sizes = [(8 * (1 + at % 500), 8 * (1 + at // 500)) for at in range(rows // kernels)]
    lines = [
        f"{op} f16:{m}x512 f16:512x{n},kernel-{kernel},{chance.uniform(1, 1000):.2f}\n"
        for m, n in sizes
        for kernel in range(kernels)
    ]
    chance.shuffle(lines)
    path = folder / "timings.csv"
    path.write_text("problem,kernel,latency_us\n" + "".join(lines))
    return [path]


def problems(folder: Path, rows: int) -> list[Path]:
    """More problems, with ten kernels each."""
    return timings(folder, rows, 10, "matmul")


def kernels(folder: Path, rows: int) -> list[Path]:
    """More kernels, on a hundred problems."""
    return timings(folder, rows, rows // 100, "team.gemm")


def ranks(folder: Path, rows: int) -> list[Path]:
    """More ranks' TunableOp files, each with the same 2,000 products."""
    chance = random.Random(0)
    paths = [folder / f"tunableop_results{rank}.csv" for rank in range(rows // 4000)]
    for path in paths:
        lines = (
            f"GemmTunableOp_Half_TN,tn_{8 * m}_64_512,Gemm_Rocblas_{m % 50},{chance.random():.5f}\n"
            for m in range(1, 2001)
        )
        path.write_text("Validator,PT_VERSION,2.9.0\n" + "".join(lines))
    return paths


def export(folder: Path, rows: int) -> list[Path]:
    """The export of a store with more problems."""
    (folder / "source").mkdir()
    source = Daemon(folder / "source").start("--devices", "none")
    try:
        source.cli("import", *problems(folder, rows))
        source.cli("export -o", folder / "all.jsonl")
    finally:
        source.stop()
    return [folder / "all.jsonl"]


SHAPES: dict[str, Callable[[Path, int], list[Path]]] = {
    make.__name__: make for make in (problems, kernels, ranks, export)
}


def counter(daemon: Daemon, file: str, name: str) -> int:
    text = Path(f"/proc/{daemon.process.pid}/{file}").read_text()
    return int(re.findall(rf"{name}:\s+(\d+)", text)[0])


def cpu_seconds(daemon: Daemon) -> float:
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def measure(paths: list[Path]) -> dict[str, float]:
    """Memory and bytes are the daemon's, above what it had before the import."""
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start("--devices", "none")
        try:
            idle_kb, wrote = counter(daemon, "status", "VmRSS"), counter(daemon, "io", "wchar")
            started, spent = time.perf_counter(), cpu_seconds(daemon)
            daemon.cli("import", *paths)
            costs = {
                "seconds": time.perf_counter() - started,
                "cpu_seconds": cpu_seconds(daemon) - spent,
                "peak_mb": (counter(daemon, "status", "VmHWM") - idle_kb) * 1024 / 1e6,
            }
            daemon.halt(signal.SIGTERM)  # The last pages reach the store as it closes.
            costs["written_mb"] = (counter(daemon, "io", "wchar") - wrote) / 1e6
        finally:
            daemon.stop()
        return costs | {"store_mb": daemon.store.stat().st_size / 1e6}


def least_costs(shape: str, rows: int, repeats: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        paths = SHAPES[shape](Path(directory), rows)
        runs = [measure(paths) for _ in range(repeats)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--rows", type=int, default=100_000, help="records of the smaller import")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    linear = True
    for shape in flags.shapes:
        small, large = (least_costs(shape, flags.rows * n, flags.repeats) for n in (1, 10))
        growth = {name: large[name] / small[name] for name in COSTS}
        linear &= max(growth.values()) <= MOST_GROWTH
        if flags.json:
            print(json.dumps({"shape": shape, "small": small, "large": large, "growth": growth}))
            continue
        cells = (f"{n} {small[n]:.1f} -> {large[n]:.1f} (x{growth[n]:.1f})" for n in COSTS)
        print(f"{shape:9}", *cells, f"store_mb {large['store_mb']:.0f}", sep="  ", flush=True)
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
