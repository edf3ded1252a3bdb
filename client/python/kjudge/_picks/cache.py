"""A bounded cache of picks, and the rules for when one is out of date."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from kjudge._base import fork
from kjudge._picks.candidate import Candidate
from kjudge._picks.episode import Episode

CAPACITY = 16_384
_FLOORS = 4096  # Problems that share a floor are fetched again together, which costs only a call.


@dataclass(frozen=True)
class Revision:
    """A state of one run of one daemon."""

    instance: int
    count: int


@dataclass
class Postponement:
    reason: str
    blank: frozenset[str]  # The paths of tensors that have to hold real values first.
    calls: int = 0
    due: int = 0  # The pick's hits at which to look at the arguments again.


@dataclass(slots=True)
class Pick:
    candidates: tuple[Candidate, ...]
    epoch: int
    revision: Revision | None = None  # None for a lock file's, which nothing outdates.
    watch_key: int = 0
    guessed: bool = False  # Made without the daemon.
    is_jobs: bool = False  # Every rank has it.
    episode: Episode | None = None  # For the daemon to hear of.
    neighbours_key: int = 0
    receipt: bytes = b""  # A CountPicksRequest.Count. Without one, its hits are not reported.
    hits: int = 0  # Raised by warm calls, without a lock; `reported` trails it.
    reported: int = 0
    earlier_calls: int = 0  # With `hits`, the calls of its key in this epoch.
    due: float = math.inf  # The hits from which a call has to ask `needs_a_look`.
    hot_at: float = math.inf  # The hits from which a predicted pick is worth timing.
    postponement: Postponement | None = None  # For a default, until a call can be judged.
    covered: "Pick | None" = None  # The daemon's answer, if this is the ranks' stand-in.
    move_has_come: Callable[[], bool] | None = None  # With it, the pick is always due.

    @property
    def name(self) -> str:
        return self.candidates[0].name

    @property
    def calls(self) -> int:
        return self.earlier_calls + self.hits

    def needs_a_look(self) -> bool:
        """For one that is due."""
        is_due = self.postponement is not None and self.hits >= self.postponement.due
        return is_due or self.hits >= self.hot_at or self.is_over()

    def is_over(self) -> bool:
        return self.move_has_come is not None and self.move_has_come()

    def floors(self) -> set[int]:
        return {self.watch_key % _FLOORS, (self.neighbours_key or self.watch_key) % _FLOORS}


class PickCache:
    """Thread-safe. While nothing is being watched, nothing is known to be out of date."""

    def __init__(self) -> None:
        # Read without the lock by warm calls, so it is never replaced.
        self.fresh: dict[Hashable, Pick] = {}
        self.epoch = 0
        self._lock = threading.RLock()
        self._known: dict[Hashable, Pick] = {}  # Fresh or not, oldest first.
        self._by_floor: dict[int, set[Hashable]] = {}
        self._watched: Revision | None = None
        self._floors: dict[int, int] = {}
        self._saved_hits: Counter[bytes] = Counter()  # By receipt.
        fork.register(self)

    def latest(self, key: Hashable) -> Pick | None:
        return self._known.get(key)

    def current(self) -> Revision:
        """One with which a pick of watch key 0 is fresh until the next reset."""
        with self._lock:
            watched = self._watched or Revision(0, 0)
            return Revision(watched.instance, max(watched.count, self._floors.get(0, 0)))

    def put(self, key: Hashable, pick: Pick) -> None:
        """A reply that arrives after the invalidation which outdates it is stale from the start."""
        with self._lock:
            self.forget(key)
            if len(self._known) >= CAPACITY:
                self.forget(next(iter(self._known)))
            self._known[key] = pick
            for floor in pick.floors():
                self._by_floor.setdefault(floor, set()).add(key)
            if self._is_current(pick):
                self.fresh[key] = pick

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self.fresh.pop(key, None)
            if (pick := self._known.pop(key, None)) is not None:
                self._save_hits(pick)
                for floor in pick.floors():
                    self._by_floor[floor].discard(key)

    def make_stale(self, key: Hashable) -> None:
        with self._lock:
            self.fresh.pop(key, None)

    def take_hits(self) -> list[tuple[bytes, int]]:
        """Each receipt, with its hits since the last call."""
        with self._lock:
            for pick in self._known.values():
                if pick.hits > pick.reported:
                    self._save_hits(pick)
            saved, self._saved_hits = self._saved_hits, Counter()
            return list(saved.items())

    def has_hits(self) -> bool:
        with self._lock:
            return bool(self._saved_hits) or any(p.hits > p.reported for p in self._known.values())

    def is_watching(self) -> bool:
        return self._watched is not None

    def set_epoch(self, epoch: int) -> None:
        with self._lock:
            if epoch != self.epoch:
                self.epoch = epoch
                self.fresh.clear()

    def reset(self, revision: Revision) -> None:
        """A watch began, or had too much to say: what is older than `revision` is stale."""
        with self._lock:
            if self._watched is None or self._watched.instance != revision.instance:
                self._watched = revision
                self._floors.clear()
            elif self._watched.count < revision.count:
                self._watched = revision
            self._review(list(self.fresh))

    def invalidate(self, revision: Revision, watch_keys: Iterable[int]) -> None:
        with self._lock:
            for floor in {key % _FLOORS for key in watch_keys}:
                self._floors[floor] = max(self._floors.get(floor, 0), revision.count)
                self._review(self._by_floor.get(floor, ()))

    def outdate(self, revision: Revision) -> None:
        """This client changed something, and cannot wait for the watch to say so."""
        with self._lock:
            if self._watched is not None and self._watched.instance == revision.instance:
                self.reset(revision)
            else:
                self._drop_the_daemons()

    def stop_watching(self) -> None:
        with self._lock:
            self._watched = None

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._watched = None
        self.take_hits()  # They are the parent's to report.
        self._drop_the_daemons()  # So that the first use starts a watch.

    def _save_hits(self, pick: Pick) -> None:
        new = max(pick.hits - pick.reported, 0)
        pick.reported += new
        if new and pick.receipt and len(self._saved_hits) < 4 * CAPACITY:
            self._saved_hits[pick.receipt] += new

    def _drop_the_daemons(self) -> None:
        for key, pick in list(self.fresh.items()):
            if pick.revision is not None:
                del self.fresh[key]

    def _review(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            if not self._is_current(self._known[key]):
                self.fresh.pop(key, None)

    def _is_current(self, pick: Pick) -> bool:
        if pick.epoch != self.epoch:
            return False
        if pick.revision is None or self._watched is None:
            return True
        floor = max(self._watched.count, *(self._floors.get(at, 0) for at in pick.floors()))
        return pick.revision.instance == self._watched.instance and pick.revision.count >= floor
