"""Warnings that point at the caller's own code."""

import inspect
import warnings

from kjudge.errors import KjudgeWarning


def warn(text: str) -> None:
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("kjudge", "triton"):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, KjudgeWarning, stacklevel=level)
