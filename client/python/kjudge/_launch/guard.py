"""Keeps a fault of kjudge's own from ending a program that never asked for kjudge."""

import contextlib
import os
import sys

from kjudge._base import warn
from kjudge.errors import Error, KjudgeWarning

_MOST_FAULTS_REPORTED = 8
_said: set[str] = set()
_reported: set[str] = set()


def say_once(text: str) -> None:
    """On standard error, since a program may have made warnings into errors."""
    if text not in _said:
        _said.add(text)
        with contextlib.suppress(OSError, ValueError, AttributeError):  # It may be closed, or None.
            sys.stderr.write(f"kjudge: {KjudgeWarning(text)}\n")


def is_demanded(error: BaseException) -> bool:
    """Whether the user would rather have this error than other picks."""
    is_strict = os.environ.get("KJUDGE_ON_UNREACHABLE") == "strict"
    return isinstance(error, Error) and (is_strict or bool(os.environ.get("KJUDGE_LOCK")))


def without_frames(fault: Exception) -> Exception:
    """They would keep a call's tensors alive."""
    fault.__traceback__ = fault.__cause__ = fault.__context__ = None
    return fault


def report(fault: Exception, subject: str, instead: str) -> None:
    """Once for each cause, which many kernels may share."""
    cause = str(fault) if isinstance(fault, Error) else f"{type(fault).__name__}: {fault}"
    if cause not in _reported and len(_reported) < _MOST_FAULTS_REPORTED:
        _reported.add(cause)
        say_once(f"cannot take over {subject}, so {instead}: {cause}")


def printed_if_raised() -> contextlib.AbstractContextManager[None]:
    """Within it, a warning that the program's filters make into an error is only printed."""
    return warn.diverted_from_raising(say_once)


class Guard:
    """Holds the exception that ends its block, unless that `is_demanded`."""

    def __init__(self) -> None:
        self.fault: Exception | None = None
        self._warnings = printed_if_raised()

    def __enter__(self) -> "Guard":
        self._warnings.__enter__()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        self._warnings.__exit__(None, None, None)
        if isinstance(error, Exception) and not is_demanded(error):
            self.fault = without_frames(error)
        return self.fault is not None

    def report(self, subject: str, instead: str) -> None:
        """If there was a fault."""
        if self.fault is not None:
            report(self.fault, subject, instead)
