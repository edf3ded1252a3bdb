"""Tune once, check the result, and give every process the same pick."""

import importlib
from typing import TYPE_CHECKING, Any

from kjudge.errors import Error, InvalidArgument, KjudgeWarning, NotFound, Refused, Unreachable

if TYPE_CHECKING:
    from kjudge._adapters.op import Op
    from kjudge._client.client import Client, Status, default_client
    from kjudge._launch.install import install
    from kjudge._picks.candidate import Candidate, ImplId

__version__ = "0.2.0"

__all__ = [
    "Candidate",
    "Client",
    "Error",
    "ImplId",
    "InvalidArgument",
    "KjudgeWarning",
    "NotFound",
    "Op",
    "Refused",
    "Status",
    "Unreachable",
    "default_client",
    "install",
]

# Each is imported on first use. Every process of a launch imports this file as it starts, and must
# not get NumPy with it.
_HOMES = {
    "Candidate": "_picks.candidate",
    "Client": "_client.client",
    "ImplId": "_picks.candidate",
    "Op": "_adapters.op",
    "Status": "_client.client",
    "default_client": "_client.client",
    "install": "_launch.install",
}


def __getattr__(name: str) -> Any:
    if name in ("torch", "triton"):
        return importlib.import_module(f"kjudge.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'kjudge' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"kjudge.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
