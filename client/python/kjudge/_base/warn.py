"""Warnings that point at the caller's own code."""

import contextlib
import contextvars
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FrameType

from kjudge.errors import KjudgeWarning

_diversion = contextvars.ContextVar[Callable[[str], None] | None]("diversion", default=None)


def warn(text: str) -> None:
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("kjudge", "triton"):
        level, frame = level + 1, frame.f_back
    try:
        warnings.warn(text, KjudgeWarning, stacklevel=level)
    except KjudgeWarning:
        if (take := _diversion.get()) is None:
            raise
        take(text)


@contextlib.contextmanager
def diverted_from_raising(take: Callable[[str], None]) -> Iterator[None]:
    """`take` gets the text of each warning that a filter would make into an error."""
    token = _diversion.set(take)
    try:
        yield
    finally:
        _diversion.reset(token)
