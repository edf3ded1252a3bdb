"""What the jobs share: their flags, their clock, and the report that each rank leaves."""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

_parser = argparse.ArgumentParser()
_parser.add_argument("device", choices=["cuda", "cpu"])
_parser.add_argument("folder", type=Path, help="for the report, and the first run's results")
_parser.add_argument("words", nargs="*")
FLAGS = _parser.parse_args()
DEVICE: str = FLAGS.device
ON_GPU = DEVICE == "cuda"
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
RANK = int(os.environ.get("RANK", "0"))

Step = Callable[[], Sequence[torch.Tensor]]


def normal(*shape: int, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(DTYPE)


def _timed(step: Step) -> tuple[float, Sequence[torch.Tensor]]:
    wait = getattr(torch, DEVICE).synchronize
    wait()
    start = time.perf_counter()
    results = step()
    wait()
    return time.perf_counter() - start, results


def _peak_bytes() -> int:
    if ON_GPU:
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def difference(results: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """The largest of their errors' norms, each over its tensor's own. NaN if any is."""
    pairs = zip(results, expected, strict=True)
    errors = [(a.detach().float() - b.float()).norm() / b.float().norm() for a, b in pairs]
    return torch.stack(errors).max().item()


def measure(step: Step, **more: Callable[[], Any]) -> None:
    """The first run in a folder leaves its results, and the later ones are compared with those."""
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    first, results = _timed(step)
    peak = _peak_bytes()
    first_results = [tensor.detach().cpu() for tensor in results]
    del results
    later = [_timed(step)[0] for _ in range(30 if ON_GPU else 1)]
    last_results = [tensor.detach().cpu() for tensor in step()]
    path = FLAGS.folder / f"expected-{RANK}.pt"
    if not path.exists():
        torch.save(first_results, path)
    report = {
        "first_seconds": first,
        "step_seconds": statistics.median(later),
        "peak_bytes": peak,
        "difference": difference(first_results + last_results, torch.load(path) * 2),
    }
    report |= {name: read() for name, read in more.items()}
    (FLAGS.folder / f"report-{RANK}.json").write_text(json.dumps(report))
