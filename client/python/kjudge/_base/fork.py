"""Lets objects start afresh in a forked child, which has the parent's memory but no threads."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_registered: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
_process = os.getpid()


def register(item: Forkable) -> None:
    _registered.add(item)


def is_pending() -> bool:
    """True in a child until all start afresh: a finalizer would use the parent's sockets."""
    return os.getpid() != _process


def _in_child() -> None:
    global _process
    for item in list(_registered):
        item.after_fork()
    _process = os.getpid()


os.register_at_fork(after_in_child=_in_child)
