"""A line on the standard error now and then, while this process tunes or waits."""

import contextlib
import os
import sys
import time

_FIRST_AFTER = 3.0
_PERIOD = 10.0


class _Progress:
    """It counts time over all problems, since many quick ones also make a long silence."""

    def __init__(self) -> None:
        self._busy = 0.0
        self._due = _FIRST_AFTER
        self._noted = 0.0

    def begin(self) -> None:
        self._noted = time.monotonic()

    def note(self, activity: str) -> None:
        now = time.monotonic()
        self._busy += now - self._noted
        self._noted = now
        if self._busy < self._due or os.environ.get("KJUDGE_PROGRESS") == "0":
            return
        self._due = self._busy + _PERIOD
        rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID")
        line = f"kjudge{f' [rank {rank}]' if rank else ''}: {activity}; {self._busy:.0f} s in all"
        with contextlib.suppress(OSError, ValueError):
            if sys.stderr is not None:
                sys.stderr.write("".join(c if c.isprintable() else "?" for c in line) + "\n")


progress = _Progress()
