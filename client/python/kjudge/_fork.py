"""Lets objects start afresh in a forked child, which has the parent's memory but no threads."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_registered: "weakref.WeakSet[Forkable]" = weakref.WeakSet()


def register(item: Forkable) -> None:
    _registered.add(item)


def _in_child() -> None:
    for item in list(_registered):
        item.after_fork()


os.register_at_fork(after_in_child=_in_child)
