"""Tells a variant's own errors from the trial's and the machine's, which must break no call."""

import errno
import os

_MARK = "_raised_by_callers_code"
_SYSTEM_ERRORS = ("ENOMEM", "ENOSPC", "EDQUOT", "EMFILE", "ENFILE", "ESTALE", "EROFS", "EIO")
# Native code and compilers report these in errors of any type.
_PASSING_WORDS = (
    *(os.strerror(getattr(errno, name)).lower() for name in _SYSTEM_ERRORS),
    "can't allocate memory",
    "out of memory",
    "outofmemory",
    "alloc_failed",
    "bad_alloc",
)
_MOST_CAUSES = 8


class _CallersCode:
    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            vars(error)[_MARK] = True


callers_code = _CallersCode()


def is_callers(error: Exception) -> bool:
    return _MARK in vars(error)


def may_pass(error: BaseException | None) -> bool:
    """Whether it comes from lack of memory or a file system, and so is nobody's fault."""
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        text = f"{type(error).__name__} {error}".lower()
        if isinstance(error, MemoryError | OSError) or any(w in text for w in _PASSING_WORDS):
            return True
        error = error.__cause__ or error.__context__
    return False
