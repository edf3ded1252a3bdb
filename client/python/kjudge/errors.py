"""What kjudge raises. Each message names its cause."""

import re

# As in kernels/base/utf8.cc, but for newline and tab.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)


def _printable(text: str) -> str:
    """Others' text is in many messages, and must not steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class Error(RuntimeError):
    """The base of kjudge's errors."""

    def __str__(self) -> str:
        return _printable(super().__str__())


class InvalidArgument(Error, ValueError):
    """Bad input, or input past a limit."""


class NotFound(Error, LookupError):
    """No kernel, job or locked pick. The message says what there is."""


class Refused(Error):
    """The request cannot be met as things stand: other revisions, or wrong credentials, say."""


class Unreachable(Error):
    """The daemon or its store is away, or it has no room for the request at present."""


class KjudgeWarning(RuntimeWarning):
    """kjudge went on in a way that the caller should know of."""

    def __str__(self) -> str:
        return _printable(super().__str__())
