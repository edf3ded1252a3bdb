"""A job's picks in its ranks' own store. The first writer wins, and nobody waits for anybody.

Every pick is written there, so that a rank which meets a problem during an outage finds it.
"""

import contextlib
import json
import secrets
from collections.abc import Hashable
from typing import NamedTuple

from kjudge._picks.cache import CAPACITY, PickCache
from kjudge._picks.episode import REPICKED, Episode
from kjudge._picks.rank_store import RankStore, StoreLost, running_store


class Move(NamedTuple):
    """To another variant. It is made after the last collective at which any rank used the old."""

    name: str
    episode: Episode
    heard: int = 0  # How many ranks keep `last_use` up to date.
    last_use: int = -1
    is_final: bool = False  # All of them do, so it rises no more.


class Agreed(NamedTuple):
    name: str
    episode: Episode | None = None  # Unless it came from the daemon.
    move: Move | None = None
    stored_as: str = ""

    @staticmethod
    def parse(text: str) -> "Agreed":
        name, episode, move, _ = json.loads(text)
        move = move and Move(move[0], Episode(*move[1]), *move[2:])
        return Agreed(name, episode and Episode(*episode), move, text)

    def spell(self) -> str:
        """Differently each time, or two ranks that write the same would both seem to have won."""
        return json.dumps((self.name, self.episode, self.move, secrets.token_hex(8)))


class Slot:
    """One pick's place in the store. Its methods raise StoreLost."""

    def __init__(self, store: RankStore, key: str) -> None:
        self.store = store
        self._key = key
        self._heard_of: Episode | None = None
        self._count_users(0 if store.is_inherited else 1)

    def read(self) -> Agreed | None:
        text = self.store.get(self._key)
        return self._as_of_now(text) if text else None

    def write(self, seen: Agreed | None, wanted: Agreed) -> Agreed:
        """Unless another rank has changed it since `seen`. Returns the winner."""
        expected = seen.stored_as if seen else ""
        return self._as_of_now(self.store.swap(self._key, expected, wanted.spell()))

    def note_use(self, old: str, new: str) -> bool:
        """Works towards a move, and returns whether `old` is still the one to use."""
        while (agreed := self.read()) is not None and agreed.name == old:
            move, now = agreed.move, self.store.collectives()
            if now < 0 or (move is not None and move.is_final):
                return True
            if move is None or move.name != new:
                move = Move(new, Episode.begin(REPICKED))
            heard = move.heard + (move.episode != self._heard_of)
            last_use, is_final = max(move.last_use, now), heard >= self._count_users(0)
            move = move._replace(heard=heard, last_use=last_use, is_final=is_final)
            text = agreed._replace(move=move).spell()
            if self.store.swap(self._key, agreed.stored_as, text) == text:
                self._heard_of = move.episode
                return True
        return False

    def _count_users(self, more: int) -> int:
        return self.store.add(f"{self._key}/users", more)

    def _as_of_now(self, text: str) -> Agreed:
        agreed = Agreed.parse(text)
        move = agreed.move
        if (
            move is not None
            and move.is_final
            and not 0 <= self.store.collectives() <= move.last_use
        ):
            return Agreed(move.name, move.episode, stored_as=text)
        return agreed


class PendingMove:
    """Is asked at each call of a pick that is to be replaced."""

    def __init__(self, slot: Slot, old: str, new: str) -> None:
        self._slot = slot
        self._old, self._new = old, new
        self._noted_at: int | None = None

    def has_come(self) -> bool:
        if (now := self._slot.store.collectives()) != self._noted_at:
            with contextlib.suppress(StoreLost):
                if not self._slot.note_use(self._old, self._new):
                    return True
            self._noted_at = now
        return False


class Agreement:
    """One client's slots."""

    def __init__(self, cache: PickCache) -> None:
        self._cache = cache
        self._slots: dict[str, Slot] = {}
        self._known: dict[str, tuple[Hashable, str]] = {}  # A cache key and a variant.
        self._published_in: RankStore | None = None

    def slot(self, key: str) -> Slot | None:
        """None unless torch.distributed is running."""
        if (store := running_store()) is None:
            return None
        if key not in self._slots or self._slots[key].store is not store:
            if len(self._slots) >= CAPACITY:
                self._slots.clear()
            self._slots[key] = Slot(store, key)
        return self._slots[key]

    def remember(self, key: str, cache_key: Hashable, variant: str) -> None:
        if len(self._known) >= CAPACITY:
            self._known.clear()
        self._known[key] = (cache_key, variant)

    def publish(self) -> None:
        """The picks from before torch.distributed was started, or started again."""
        if (store := running_store()) is None or store is self._published_in:
            return
        self._published_in = store
        with contextlib.suppress(StoreLost):
            for key, (cache_key, variant) in self._known.copy().items():
                if (slot := self.slot(key)) and slot.write(None, Agreed(variant)).name != variant:
                    self._cache.make_stale(cache_key)
