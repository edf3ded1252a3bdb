"""The daemon of a client that was given no server."""

import logging
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from kjudge._base import fork
from kjudge._transport.address import Address
from kjudge.errors import Unreachable

_IN_THE_WHEEL = Path(__file__).parents[1] / "_native/bin/kjudged"
_BETWEEN_FAILURES = 5.0
_ERROR_PREFIX = "kjudged: "


class FailedStart(Unreachable):
    """No daemon runs, and waiting will not bring one."""


class OwnDaemon:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.has_answered = False
        self._lock = threading.RLock()
        self._failure = ("", 0.0)  # And when it expires.
        fork.register(self)

    def start(self) -> bool:
        """Unless something listens there. Returns whether it did, or raises FailedStart."""
        with self._lock:
            if self.address.is_listening() or self._may_come_back():
                return False
            why, expires = self._failure
            if time.monotonic() >= expires:
                why = _run_on_demand(self.address)
                if not why:
                    return True
                self._failure = (why, time.monotonic() + _BETWEEN_FAILURES)
        raise FailedStart(
            f"no daemon answers at {self.address}, and none can be started: {why}. "
            "To use one that runs elsewhere, set KJUDGE_SERVER"
        )

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _may_come_back(self) -> bool:
        """One that was started by hand leaves that file empty, and may have another store."""
        try:
            return self.has_answered and os.path.getsize(f"{self.address.path}.lock") == 0
        except OSError:
            return False


def _run_on_demand(address: Address) -> str:
    """Returns why it failed, if it did. Any number of clients may do this at once."""
    program = str(_IN_THE_WHEEL) if _IN_THE_WHEEL.exists() else shutil.which("kjudged")
    if program is None:
        return (
            "this is the client alone, and kjudged is not on PATH; pip install kjudge's platform "
            "wheel, or its repository's URL without #subdirectory"
        )
    try:
        done = subprocess.run(
            [program, "--on-demand", f"--listen={address}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        return f"cannot run {program}: {error.strerror}"
    said = done.stdout.decode(errors="replace").strip()
    # A program that ignores SIGCHLD gets no status.
    if done.returncode != 0 or said.startswith(_ERROR_PREFIX):
        return said.removeprefix(_ERROR_PREFIX) or f"{program} failed"
    if said:
        logging.getLogger("kjudge").warning("kjudge: %s", said)
    return ""
