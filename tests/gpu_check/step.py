"""What the steps share: their outcomes, and processes that end with the step's time."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from gpu_check.installation import Installation

Command = Sequence[str | Path]

_GRACE = 3  # Seconds for processes to end.


class StepFailedError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    result: Literal["passed", "skipped", "FAILED", "MISSED"]
    detail: str
    table: Sequence[str] = ()


@dataclass(frozen=True)
class Target:
    installation: Installation
    device: str  # As the programs name it under `env`.
    env: dict[str, str]
    tests: str | None
    workloads: list[Path]
    cases: list[str]

    @staticmethod
    def of(
        installation: Installation,
        device: str,
        tests: str | None,
        workloads: list[Path],
        cases: list[str],
    ) -> "Target":
        backend, _, ordinal = device.partition(":")
        env = installation.environment(with_nvidia=backend == "cuda")
        # The CUDA tests take the first GPU, so the others are hidden.
        if backend == "cuda" and ordinal:
            visible = env.get("CUDA_VISIBLE_DEVICES")
            if visible is not None:
                ordinal = "".join(visible.split(",")[int(ordinal) :][:1])
            env["CUDA_VISIBLE_DEVICES"] = ordinal
            device = backend
        elif backend == "vulkan":
            device = f"vulkan:{ordinal or 0}"
        env |= {"KJUDGE_TEST_DEVICE": device, "KJUDGE_REQUIRE_GPU": "1"}
        return Target(installation, device, env, tests, workloads, cases)

    @property
    def backend(self) -> str:
        return self.device.partition(":")[0]


class Step:
    """All that its processes print goes to its log."""

    def __init__(self, target: Target, log: Path, limit: float) -> None:
        self.target = target
        self.log = log
        self._limit = limit
        self._deadline = time.monotonic() + limit
        self._processes: list[subprocess.Popen[bytes]] = []
        self._directory = tempfile.TemporaryDirectory(prefix="kjudge-", ignore_cleanup_errors=True)
        self.scratch = Path(self._directory.name)
        log.write_text("")

    def __enter__(self) -> "Step":
        return self

    def __exit__(self, *_: object) -> None:
        running = [process for process in self._processes if process.poll() is None]
        # Asked first, since only torchrun can end its ranks, which are in groups of their own.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            for process in running:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, ending)
            deadline = time.monotonic() + _GRACE
            for process in running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
        self._directory.cleanup()

    def program(self, name: str) -> Path:
        return (self.target.installation.programs / name).absolute()

    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def seconds_left(self) -> float:
        """As `time_left`, but it raises if there is none."""
        if (left := self.time_left()) <= 0:
            raise StepFailedError(f"it ran past its limit of {round(self._limit, 1):g} s")
        return left

    def start(self, command: Command, output: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {shlex.join(map(str, command))}\n".encode())
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output or log,
                stderr=log,
                env=self.target.env,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def wait(self, process: subprocess.Popen[bytes]) -> int:
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self.seconds_left())
        return process.returncode

    def output_of(self, command: Command) -> str:
        """It must succeed. Even if it does not, what it printed so far is kept."""
        with tempfile.TemporaryFile(dir=self.scratch) as output:
            try:
                status = self.wait(self.start(command, output))
                complaint = self.last_line()
            finally:
                output.seek(0)
                printed = output.read().decode(errors="replace")
                with self.log.open("a") as log:
                    log.write(printed)
        if status != 0:
            raise StepFailedError(f"{Path(command[0]).name} {ending(status)}: {complaint}")
        return printed

    def write(self, lines: Sequence[str]) -> None:
        with self.log.open("a") as log:
            log.writelines(f"{line}\n" for line in lines)

    def logged(self) -> str:
        return self.log.read_text(errors="replace")

    def last_line(self) -> str:
        return self.logged().strip().rpartition("\n")[2]


def limit_within(left: float, shares: Sequence[float]) -> float:
    """For the first of some tasks. It may take its own share, and a third of the later ones'."""
    return max(left, 0) * (shares[0] + sum(shares[1:]) / 3) / sum(shares)


def ending(status: int) -> str:
    return f"exited {status}" if status >= 0 else f"died of signal {-status}"
