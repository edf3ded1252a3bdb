"""Tune once, check the result, and give every process the same pick."""

import importlib
from types import ModuleType

from kjudge._adapters.op import Op
from kjudge._client.client import Client, Status, default_client
from kjudge._picks.candidate import Candidate, ImplId
from kjudge.errors import Error, InvalidArgument, KjudgeWarning, NotFound, Refused, Unreachable

__version__ = "0.1.0"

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
]


def __getattr__(name: str) -> ModuleType:
    # On first use, since Triton is optional and slow to import.
    if name == "triton":
        return importlib.import_module("kjudge.triton")
    raise AttributeError(f"module 'kjudge' has no attribute {name!r}")
