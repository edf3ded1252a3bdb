"""The file of settings for kernels in code that one does not own.

client/cli/launch/settings_file.cc refuses the same files, before a launch begins.
"""

import atexit
import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from kjudge._base.files import read_text_file
from kjudge._launch import ranks
from kjudge._launch.guard import say_once
from kjudge.errors import InvalidArgument

_LARGEST_FILE = 16 << 20
_SETTING = re.compile(
    r"leave(=true|=false)?|check=(true|false|[\w.]+:[\w.]+)", re.ASCII | re.IGNORECASE
)
_SETTINGS = "leave, rtol=NUMBER, atol=NUMBER, check=false and check=MODULE:FUNCTION"


class KernelSettings(NamedTuple):
    leave: bool | None = None  # None if no line says.
    rtol: float | None = None
    atol: float | None = None
    check: Callable[[Any, Any], object] | bool | None = None


class _Line(NamedTuple):
    place: str
    pattern: str
    values: dict[str, str]

    def names(self, kernel: str) -> bool:
        return fnmatchcase(kernel, self.pattern) or fnmatchcase(kernel, f"*.{self.pattern}")


_lines: list[_Line] = []
_met: set[str] = set()


def use(path: str) -> None:
    """Raises InvalidArgument, and then changes nothing."""
    content = read_text_file(path, "file of settings", _LARGEST_FILE)
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError:
        raise InvalidArgument(f"{path} is not UTF-8 text; save it as that") from None
    rows = enumerate(
        (line.partition("#")[0].split() for line in text.replace("\ufeff", "").splitlines()), 1
    )
    lines = [_parse(f"{path}:{number}", *words) for number, words in rows if words]
    if not lines:
        raise InvalidArgument(f"{path} names no kernel; a line is like: my_kernel rtol=1e-2")
    _lines[:] = lines
    atexit.unregister(_complain_of_idle_lines)
    atexit.register(_complain_of_idle_lines, os.getpid())


def settings_for(*names: str) -> KernelSettings:
    """Of the kernel that goes by these names. A later line overrules an earlier one."""
    _met.update(names)
    values = {
        k: v for line in _lines if any(map(line.names, names)) for k, v in line.values.items()
    }
    leave = values["leave"].lower() != "false" if "leave" in values else None
    if leave:
        return KernelSettings(leave=True)
    rtol, atol = (float(values[name]) if name in values else None for name in ("rtol", "atol"))
    return KernelSettings(leave, rtol, atol, _check_named(values.get("check", "true")))


def _parse(place: str, pattern: str, *words: str) -> _Line:
    if "=" in pattern or pattern.lower() == "leave":
        raise InvalidArgument(f"{place}: the line names no kernel before {pattern!r}")
    if not words:
        raise InvalidArgument(f"{place}: {pattern!r} has no settings; there are {_SETTINGS}")
    for word in words:
        if not (_SETTING.fullmatch(word) or _is_tolerance(word)):
            raise InvalidArgument(f"{place}: {word!r} is not a setting; there are {_SETTINGS}")
    pairs = (word.partition("=") for word in words)
    return _Line(place, pattern, {name.lower(): value for name, _, value in pairs})


def _is_tolerance(word: str) -> bool:
    name, _, value = word.lower().partition("=")
    try:
        return name in ("rtol", "atol") and 0 <= float(value) < float("inf")
    except ValueError:
        return False


def _check_named(text: str) -> Any:
    import pkgutil

    if ":" not in text:
        return None if text.lower() == "true" else False
    try:
        return pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidArgument(f"the settings' check={text} cannot be loaded: {error}") from None


def _complain_of_idle_lines(process: int) -> None:
    """Only the end shows that a line was in vain. A process that tunes nothing cannot tell."""
    if not _met or process != os.getpid() or ranks.number_in("LOCAL_RANK"):
        return
    import difflib

    for line in _lines:
        if not any(map(line.names, _met)):
            known = {name.rpartition(".")[2] if "." not in line.pattern else name for name in _met}
            near = difflib.get_close_matches(line.pattern, sorted(known), 1)
            hint = f" (did you mean {near[0]}?)" if near else ""
            say_once(
                f"{line.place}: {line.pattern!r} names no kernel that this process tuned{hint}"
            )
