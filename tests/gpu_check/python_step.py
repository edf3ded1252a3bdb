"""Real PyTorch jobs, without kjudge and under `kjudge launch`."""

import dataclasses
import os

from gpu_check import round_trip
from gpu_check.python_cases import CASES, Case, Python, Run
from gpu_check.step import Outcome, Step, StepFailedError, limit_within

_PROBE = """
import importlib.util, sys
needed = "torch triton grpc google numpy einops fla".split()
if missing := ", ".join(name for name in needed if not importlib.util.find_spec(name)):
    sys.exit(print(f"skip: {sys.executable} cannot import {missing}; name another with --python"))
import torch, triton
if sys.argv[1] == "cuda" and not torch.cuda.is_available():
    sys.exit(print("skip: PyTorch finds no NVIDIA GPU"))
print(f"torch {torch.__version__}, Triton {triton.__version__}")
"""
_HEADINGS = ("CASE", "RUN", "FIRST STEP", "STEP", "PEAK MEMORY", "TUNED", "REUSED", "REFUSED")
_COLUMNS = "{:<10} {:<7} {:>10} {:>11} {:>11} {:>6} {:>6} {:>7}"
_REFUSALS_SHOWN = 5


def _python(step: Step) -> Python:
    env = {
        "PYTHONUNBUFFERED": "1",
        "TRITON_INTERPRET": "0" if step.target.backend == "cuda" else "1",
        "TRITON_CACHE_DIR": str(step.scratch / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(step.scratch / "inductor"),
        "FLA_CACHE_RESULTS": "0",  # Or a plain run would take its picks from the one before.
        "GLOO_SOCKET_IFNAME": "lo",
    }
    if step.target.backend == "cpu":
        env["OMP_NUM_THREADS"] = "1"  # The jobs are tiny there.
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        env["LD_LIBRARY_PATH"] = libraries
    return Python(step.target.installation.python, env)


def _row(case: str, run: Run) -> str:
    """Of several ranks, the slowest and the largest."""
    first, later, peak = (
        max(report[figure] for report in run.reports)
        for figure in ("first_seconds", "step_seconds", "peak_bytes")
    )
    counts = [(run.summary or {}).get(count, "-") for count in ("tuned", "reused", "refused")]
    figures = (f"{first:.2f} s", f"{later * 1e3:.3f} ms", f"{peak / 2**20:.0f} MiB")
    return _COLUMNS.format(case, run.name, *figures, *counts)


def _lines(name: str, case: Case) -> list[str]:
    first = [run.summary for run in case.runs if run.summary][:1]
    notes = [
        f"refused {refusal['name']} of {refusal['problem'].split()[0]}: {refusal['reason']}"
        for summary in first
        for refusal in summary["refusals"][:_REFUSALS_SHOWN]
    ]
    return [*(_row(name, run) for run in case.runs), *(f"  {n}" for n in (*notes, *case.notes))]


def _run_case(name: str, outer: Step, limit: float) -> tuple[bool, list[str]]:
    with Step(outer.target, outer.log.with_name(f"python-{name}.log"), limit) as step:
        case = Case(step, _python(outer))
        try:
            with round_trip.daemon(step, "cpu"):  # The jobs describe their own device.
                CASES[name][0](case)
        except StepFailedError as error:
            return False, [*_lines(name, case), f"{name:<10} FAILED: {error}"]
    return True, _lines(name, case)


def run(step: Step) -> Outcome:
    target = step.target
    if target.backend == "vulkan":
        return Outcome("skipped", "PyTorch does not run on Vulkan")
    path = [target.installation.packages, target.env.get("PYTHONPATH")]
    env = target.env | {"PYTHONPATH": ":".join(str(folder) for folder in path if folder)}
    step.target = dataclasses.replace(target, env=env)
    versions = step.output_of([*_python(step).command(), "-c", _PROBE, target.backend]).strip()
    if versions.startswith("skip: "):
        return Outcome("skipped", versions.removeprefix("skip: "))

    names = [name for name in CASES if name in (target.cases or CASES)]
    table, failed = [_COLUMNS.format(*_HEADINGS)], []
    for place, name in enumerate(names):
        shares = [CASES[later][1] for later in names[place:]]
        has_passed, lines = _run_case(name, step, limit_within(step.time_left(), shares))
        table += lines
        failed += [] if has_passed else [name]
        step.write(lines)
    if failed:
        return Outcome("FAILED", f"{', '.join(failed)}; {versions}", table)
    return Outcome("passed", f"{', '.join(names)}; {versions}", table)
