"""A real daemon on the device: tune, restart, pick and run."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpu_check import npy
from gpu_check.step import Outcome, Step, StepFailedError, ending

M, K, N = 16, 64, 32
PROBLEM = ("matmul", f"f32:{M}x{K}", f"f32:{K}x{N}")
# cuDNN compiles its kernels for this on their first calls, under the daemon's timeouts.
ATTENTION = ("attention", *["f16:1x2x64x64"] * 3)


class DeviceAbsentError(Exception):
    pass


def address(step: Step) -> str:
    return f"unix:{step.scratch}/socket"


@contextmanager
def daemon(step: Step, device: str = "") -> Iterator[None]:
    flags = ["--data-dir", str(step.scratch / "data"), "--listen", address(step)]
    flags += ["--devices", device or step.target.device, "--auto-tune", "off"]
    starts = step.logged().count("listening on")
    process = step.start([step.program("kjudged"), *flags])
    while step.logged().count("listening on") == starts:
        if process.poll() is not None:
            if absent := step.last_line().partition("which is absent: ")[2]:
                raise DeviceAbsentError(absent)
            raise StepFailedError(f"kjudged {ending(process.returncode)}: {step.last_line()}")
        time.sleep(min(0.02, step.seconds_left()))
    yield
    process.terminate()
    if (status := step.wait(process)) != 0:
        raise StepFailedError(f"kjudged {ending(status)} when it was stopped")


def ask(step: Step, *words: str | Path) -> list[Any]:
    printed = step.output_of([step.program("kjudge"), *words, "--server", address(step), "--json"])
    return [json.loads(line) for line in printed.splitlines()]


def describe_device(step: Step) -> str:
    """Its class, and the sources of its kernels, which show whether each library was found."""
    with daemon(step):
        device = ask(step, "devices")[0]
        sources = {kernel["impl_id"]["kernel_source"] for kernel in ask(step, "kernels")}
    return f"{device['class']}; {device['kernels']} kernels from {', '.join(sorted(sources))}"


def check_product(step: Step, wanted: str, *flags: str) -> None:
    """Of small whole numbers, so that every kernel's result is exact."""
    numbers = random.Random(1)
    a = [[float(numbers.randint(-8, 8)) for _ in range(K)] for _ in range(M)]
    b = [[float(numbers.randint(-8, 8)) for _ in range(N)] for _ in range(K)]
    paths = [step.scratch / f"{name}.npy" for name in "abc"]
    npy.save(paths[0], a)
    npy.save(paths[1], b)
    paths[2].unlink(missing_ok=True)
    where = ("--on", step.target.device, *flags)
    (ran,) = ask(step, "run", "matmul", paths[0], paths[1], "-o", paths[2], *where)
    if ran["name"] != wanted:
        raise StepFailedError(f"the pick is {wanted}, but {ran['name']} ran")
    exact = [sum(row[i] * b[i][column] for i in range(K)) for row in a for column in range(N)]
    if npy.load_values(paths[2]) != exact:
        raise StepFailedError(f"{wanted} gave a wrong product")


def tune(step: Step, problem: tuple[str, ...]) -> Any:
    (tuned,) = ask(step, "tune", *problem, "--on", step.target.device)
    for rejection in tuned["rejected"]:
        if rejection["reason"].startswith("quarantined"):
            raise StepFailedError(f"{rejection['name']} was {rejection['reason']}")
    if not tuned.get("timed"):
        raise StepFailedError(f"no kernel was timed for {problem[0]}")
    return tuned


def run(step: Step) -> Outcome:
    on = ("--on", step.target.device)
    with daemon(step):
        tuned = tune(step, PROBLEM)
        attention = tune(step, ATTENTION)
    pick = tuned["candidates"][0]
    with daemon(step):
        again = ask(step, "pick", *PROBLEM, *on)[0]["candidates"][0]
        if again["evidence"] != "measured" or again["impl_id"] != pick["impl_id"]:
            raise StepFailedError(f"the measured pick {pick['name']} did not survive a restart")
        check_product(step, pick["name"])
        check_product(step, pick["name"], "--local")
    timed = f"timed {tuned['timed']} kernels for a product and {attention['timed']} for attention"
    return Outcome("passed", f"{timed}; {pick['name']} ran on the daemon and locally")
