"""The key-value store of torch.distributed, through which ranks agree without the daemon."""

import contextlib
import multiprocessing
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from kjudge._base import fork


class StoreLost(Exception):
    """The process that served it has gone, or the group was destroyed."""


def _world() -> Any:
    distributed: Any = sys.modules.get("torch.distributed")
    group = getattr(distributed, "group", None)  # It may be unavailable, or half imported.
    return None if group is None else group.WORLD


class RankStore:
    """Of one process group. It does not keep the group alive."""

    def __init__(self, world: Any, is_inherited: bool) -> None:
        self.world = weakref.ref(world)
        self.is_inherited = is_inherited  # So this process is a rank's child, and no rank.
        self.is_lost = False
        self._own_connection: Any = None

    def get(self, key: str) -> str:
        """Empty if it is not set."""
        with self._connection() as store:
            return str(store.get(key).decode()) if store.check([key]) else ""

    def swap(self, key: str, expected: str, desired: str) -> str:
        """Sets it if it is as expected, and returns what it then is."""
        with self._connection() as store:
            return str(store.compare_set(key, expected, desired).decode())

    def add(self, key: str, amount: int) -> int:
        with self._connection() as store:
            return int(store.add(key, amount))

    def collectives(self) -> int:
        """How many this rank has begun, which is a clock that all ranks share. -1 if unknown."""
        world = self.world()
        with contextlib.suppress(RuntimeError):
            if world is not None and not self.is_inherited:
                return int(world._get_sequence_number_for_group())
        return -1

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            if self.is_lost or _world() is not self.world():
                raise StoreLost
            store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
            # A forked child must not speak on its parent's socket.
            if self.is_inherited or multiprocessing.parent_process() is not None:
                store = self._own_connection = self._own_connection or store.clone()
            yield store
        except (RuntimeError, ValueError) as error:
            self.is_lost = True
            raise StoreLost from error


class _Finder:
    def __init__(self) -> None:
        self._found: RankStore | None = None
        fork.register(self)

    def find(self) -> RankStore | None:
        """None unless torch.distributed is running."""
        if (world := _world()) is None:
            return None
        if self._found is None or self._found.world() is not world:
            self._found = RankStore(world, is_inherited=False)
        return None if self._found.is_lost else self._found

    def after_fork(self) -> None:
        world = _world()
        self._found = None if world is None else RankStore(world, is_inherited=True)


running_store = _Finder().find
