"""The oldest libraries that kjudge works with."""

import re
import sys

from kjudge.errors import Refused

_OLDEST = {"torch": (2, 8), "triton": (3, 4)}


def require(package: str) -> None:
    """Of one that has been imported."""
    version = str(sys.modules[package].__version__)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST[package]:
        oldest = ".".join(map(str, _OLDEST[package]))
        raise Refused(f"kjudge needs {package} {oldest} or later, and this is {version}")
