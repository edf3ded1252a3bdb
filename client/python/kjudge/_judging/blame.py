"""Tells the errors of a caller's code from the trial's own, which must break no call."""

_MARK = "_raised_by_callers_code"


class _CallersCode:
    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            vars(error)[_MARK] = True


callers_code = _CallersCode()


def is_callers(error: Exception) -> bool:
    return _MARK in vars(error)
