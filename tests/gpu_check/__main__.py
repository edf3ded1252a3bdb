"""Reads the flags, runs the steps and prints the table."""

import argparse
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gpu_check import benchmark, conformance, python_step, round_trip
from gpu_check.installation import Installation
from gpu_check.pack import pack
from gpu_check.python_cases import CASES
from gpu_check.step import Outcome, Step, StepFailedError, Target

# Most important first, each with its share of the seconds. What one leaves goes to the next.
STEPS: dict[str, tuple[Callable[[Step], Outcome], float]] = {
    "python": (python_step.run, 290),
    "conformance": (conformance.run_tests, 190),
    "daemon": (round_trip.run, 60),
    "bench": (benchmark.run, 220),
    "sanitizer": (conformance.run_sanitizer, 100),
}
# For naming the device, which makes it under 15 minutes. Any more comes out of the shares.
NAMING_SECONDS, MOST_NAMING_SECONDS = 30, 120


def device_name(text: str) -> str:
    if not re.fullmatch(r"cpu|(cuda|vulkan)(:(0|[1-9][0-9]*))?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cuda[:N], vulkan[:N] or cpu")
    return text


def seconds(text: str) -> float:
    if not 0 < float(text) <= 86_400:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most 86400")
    return float(text)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gpu-check",
        description="Checks kjudge on a GPU, and prints a table.",
        epilog="Exits 0 if a step passed and none failed, 1 if one failed or missed its target, "
        "2 on bad input, and 3 if every step was skipped.",
    )
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP", help=f"of {', '.join(STEPS)}; by default all")
    add("--device", type=device_name, default="cuda", help="cuda[:N], vulkan[:N] or cpu")
    add("--limit", type=seconds, metavar="SECONDS", help="for each step; by default its share")
    add("--tests", metavar="PATTERN", help="only these tests, as --gtest_filter takes them")
    add("-f", "--file", type=Path, action="append", default=[], help="a workload for bench")
    add("--case", choices=CASES, action="append", default=[], help="only this case of python")
    add("--python", metavar="PROGRAM", help="one with PyTorch; by default build/venv's, or this")
    add("--logs", type=Path, metavar="DIR", help="by default a new temporary folder")
    add("--bin", type=Path, metavar="DIR", help="the programs; by default build/bin")
    add("--pack", type=Path, metavar="FILE.tar.xz", help="only write an archive to run elsewhere")
    flags = parser.parse_intermixed_args()
    for step in flags.steps:
        if step not in STEPS:
            parser.error(f"there is no step {step!r}; the steps are {', '.join(STEPS)}")
    for workload in flags.file:
        if not workload.is_file():
            parser.error(f"there is no workload {workload}")
    return flags


def run_step(name: str, step: Step) -> Outcome:
    try:
        return STEPS[name][0](step)
    except (StepFailedError, round_trip.DeviceAbsentError, OSError) as error:
        return Outcome("FAILED", str(error))


def check(installation: Installation, flags: argparse.Namespace) -> int:
    logs = flags.logs or Path(tempfile.mkdtemp(prefix="kjudge-gpu-check-"))
    logs.mkdir(parents=True, exist_ok=True)
    target = Target.of(installation, flags.device, flags.tests, flags.file, flags.case)
    unusable, start = None, time.monotonic()
    try:
        with Step(target, logs / "device.log", flags.limit or MOST_NAMING_SECONDS) as step:
            print(f"{flags.device}: {round_trip.describe_device(step)}")
    except round_trip.DeviceAbsentError as error:
        unusable = Outcome("skipped", str(error))
    except StepFailedError as error:
        print(f"{flags.device}: FAILED: {error}")
        unusable = Outcome("FAILED", "the daemon could not name the device")

    results, allowed = set(), min(start + NAMING_SECONDS - time.monotonic(), 0)
    print(f"{'STEP':<12} {'RESULT':<8} {'TIME':>6}  DETAIL", flush=True)
    for name in dict.fromkeys(flags.steps or STEPS):
        start, allowed = time.monotonic(), allowed + STEPS[name][1]
        with Step(target, logs / f"{name}.log", flags.limit or allowed) as step:
            # PyTorch finds the device by itself.
            outcome = unusable if unusable and name != "python" else run_step(name, step)
        took = time.monotonic() - start
        allowed -= took
        print(f"{name:<12} {outcome.result:<8} {took:>4.0f} s  {outcome.detail}")
        print("".join(f"    {line}\n" for line in outcome.table), end="", flush=True)
        results.add(outcome.result)
    print(f"Logs are in {logs}")
    if results & {"FAILED", "MISSED"}:
        return 1
    return 0 if "passed" in results else 3


def main() -> int:
    flags = parse_flags()
    # As an exception, so that the step's processes are ended too.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        installation = Installation.find(flags.bin, flags.python)
        if flags.pack is None:
            return check(installation, flags)
        print(pack(installation, flags.pack))
    except (OSError, ValueError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return 2
    return 0


sys.exit(main())
