"""Tells a daemon that is back what this client did without it."""

import threading
from collections.abc import Callable, Hashable

from kjudge._base import fork
from kjudge._picks.asker import Asker
from kjudge._picks.cache import CAPACITY, PickCache
from kjudge._picks.watcher import Watcher
from kjudge.errors import Error, Unreachable
from kjudge.v1 import sharing_pb2

_PERIOD = 0.25


class Courier:
    def __init__(
        self, asker: Asker, cache: PickCache, watcher: Watcher, chore: Callable[[], None]
    ) -> None:
        """`chore` is done on each round too."""
        self._asker = asker
        self._cache = cache
        self._watcher = watcher
        self._chore = chore
        self._mail: dict[tuple[Hashable, int], sharing_pb2.ChooseRequest] = {}
        self._closed = threading.Event()
        self._in_chore = threading.RLock()
        self._started = False
        fork.register(self)

    def start(self) -> None:
        if not self._started:
            self._started = True
            threading.Thread(target=self._run, name="kjudge-courier", daemon=True).start()

    def post(self, key: Hashable, request: sharing_pb2.ChooseRequest) -> None:
        """Once it is delivered, the pick under `key` is asked for again."""
        news = sharing_pb2.ChooseRequest()
        news.CopyFrom(request)
        news.cannot_tune = news.provisional = True
        if len(self._mail) < CAPACITY:
            self._mail[key, request.constraints.epoch] = news
        self.start()

    def close(self) -> None:
        self._closed.set()
        # A thread that is inside torch when the interpreter ends would abort the process.
        if self._in_chore.acquire(timeout=1):
            self._in_chore.release()
        if self._mail and not self._watcher.is_away() and self._cache.is_watching():
            self._deliver()

    def after_fork(self) -> None:
        self._mail = {}
        self._closed = threading.Event()
        self._in_chore = threading.RLock()
        self._started = False

    def _run(self) -> None:
        while not self._closed.wait(_PERIOD):
            with self._in_chore:
                self._chore()
            if self._cache.is_watching():
                self._deliver()

    def _deliver(self) -> None:
        for (key, epoch), request in self._mail.copy().items():
            try:
                self._asker.tell(request)
            except Unreachable:
                return
            except Error:
                pass  # The rank's own request will meet the same refusal, and raise it.
            self._mail.pop((key, epoch), None)
            self._cache.make_stale(key)
