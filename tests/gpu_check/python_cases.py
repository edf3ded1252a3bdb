"""The cases of the `python` step. Each runs a job of jobs/ without kjudge and with it."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check import round_trip
from gpu_check.step import Command, Step, StepFailedError

MOST_DIFFERENCE = {"cuda": 0.03, "cpu": 0.001}  # In bf16, and in f32.
RANKS = 4


@dataclass(frozen=True)
class Python:
    program: str
    env: dict[str, str]

    def command(self, **variables: str) -> list[str]:
        """It gets its own libraries, and not those that kjudge's programs need."""
        settings = [f"{name}={value}" for name, value in (self.env | variables).items()]
        return ["env", "-u", "LD_LIBRARY_PATH", *settings, self.program]


@dataclass(frozen=True)
class Run:
    name: str
    reports: list[Any]  # Each rank's.
    summary: Any  # The job's, or None without kjudge.


@dataclass
class Case:
    """It has a daemon of its own, with an empty store."""

    step: Step
    python: Python
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def on_gpu(self) -> bool:
        return self.step.target.backend == "cuda"

    def command(self, job: str, *words: str, ranks: int = 1, **variables: str) -> Command:
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        return [
            *self.python.command(**variables),
            *([*launcher, f"--nproc-per-node={ranks}"] if ranks > 1 else []),
            *("-m", f"gpu_check.jobs.{job}", self.step.target.backend, str(self.step.scratch)),
            *words,
        ]

    def run(self, name: str, command: Command) -> Run:
        """Under `kjudge launch`, but for the run named plain."""
        step, summary = self.step, None
        launch = [str(step.program("kjudge")), "launch", "--server", round_trip.address(step)]
        step.output_of(command if name == "plain" else [*launch, "--job", name, "--", *command])
        for line in step.logged().splitlines():
            if "kjudge: cannot take over" in line:
                raise StepFailedError(line)
        if name != "plain":
            summary = round_trip.ask(step, "job", "show", name)[0]["summary"]
        paths = sorted(step.scratch.glob("report-*.json"))
        if not paths:
            raise StepFailedError(f"the {name} run left no report")
        self.runs.append(Run(name, [json.loads(path.read_text()) for path in paths], summary))
        for path in paths:
            path.unlink()
        for report in self.runs[-1].reports:
            self.require_close(report["difference"], f"the {name} run")
        return self.runs[-1]

    def require_close(self, difference: float, what: str) -> None:
        if not difference <= MOST_DIFFERENCE[self.step.target.backend]:
            raise StepFailedError(f"{what} is {difference:.2%} off the plain results")

    def compare(self, command_for: Callable[[str], Command], *, again: bool = False) -> Run:
        """Returns the first run with kjudge. A run `again` is a new job on the same store."""
        self.run("plain", command_for("plain"))
        first = self.run("kjudge", command_for("kjudge"))
        if not first.summary["tuned"]:
            raise StepFailedError("kjudge tuned nothing")
        retuned = self.run("again", command_for("again")).summary["tuned"] if again else 0
        if retuned and self.on_gpu:  # On a busy CPU, timings are rightly taken again.
            raise StepFailedError(f"a second launch tuned {retuned} problems again")
        return first


def compile_fla(case: Case) -> None:
    """On all the cores, since one would take minutes, and so that no run pays for the others."""
    if Path(case.python.env["TRITON_CACHE_DIR"]).exists():
        return
    shares = min(len(os.sched_getaffinity(0)), 12) if case.on_gpu else 1
    commands = [case.command("fla_layer", str(share), str(shares)) for share in range(shares)]
    for process in [case.step.start(command) for command in commands]:
        if case.step.wait(process) != 0:
            raise StepFailedError(f"fla-core fails without kjudge: {case.step.last_line()}")


def fla(case: Case) -> None:
    compile_fla(case)
    case.compare(lambda _: case.command("fla_layer"), again=True)


def ranks(case: Case) -> None:
    compile_fla(case)
    command = case.command("fla_layer", ranks=RANKS)
    if differing := _differing_launches(case.compare(lambda _: command)):
        raise StepFailedError(f"the ranks differ in {len(differing)} launches: {differing[0]}")
    plain = case.runs[0]
    count, launches = len(_differing_launches(plain)), len(plain.reports[0]["launches"])
    case.notes.append(f"ranks differ in {count} of {launches} launches without kjudge, and 0 with")


def _differing_launches(run: Run) -> list[str]:
    lists = [report["launches"] for report in run.reports]
    if len(lists) != RANKS or len({len(launches) for launches in lists}) != 1 or not lists[0]:
        raise StepFailedError(f"the ranks made {[len(launches) for launches in lists]} launches")
    return [same[0] for same in zip(*lists, strict=True) if len(set(same)) > 1]


def block(case: Case) -> None:
    def command_for(run: str) -> Command:
        cache = case.step.scratch / run  # So each run compiles all that it needs.
        return case.command(
            "compiled_block",
            TORCHINDUCTOR_CACHE_DIR=str(cache),
            TRITON_CACHE_DIR=str(cache / "triton"),
            TORCHINDUCTOR_FREEZING="0" if case.on_gpu else "1",
        )

    case.compare(command_for, again=True)


def _with_an_op(case: Case, job: str) -> Run:
    return case.compare(lambda run: case.command(job, *([] if run == "plain" else ["op"])))


def attention(case: Case) -> None:
    ours = _with_an_op(case, "attention").reports[0]["compiled"]
    case.require_close(ours["difference"], "the compiled op")
    plain = case.runs[0].reports[0]["compiled"]
    case.notes.append(f"three lengths compile to {ours['graphs']} graphs; plain, {plain['graphs']}")


def capture(case: Case) -> None:
    _with_an_op(case, "captured")
    if not case.on_gpu:
        case.notes.append("nothing was captured, since a CPU has no graphs")


def memory(case: Case) -> None:
    run = case.compare(lambda _: case.command("big_cache"))
    if damaged := run.reports[0]["damaged_layers"]:
        raise StepFailedError(f"tuning changed the cache's layers {damaged}")
    if (tuned := run.summary["tuned"]) < 2:
        raise StepFailedError(f"only {tuned} of the 2 kernels could be tuned beside the cache")


# Most important first, each with the seconds that are kept for it.
CASES: dict[str, tuple[Callable[[Case], None], float]] = {
    "fla": (fla, 80),
    "block": (block, 80),
    "ranks": (ranks, 55),
    "attention": (attention, 30),
    "memory": (memory, 25),
    "capture": (capture, 20),
}
