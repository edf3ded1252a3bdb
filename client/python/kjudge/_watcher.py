"""Follows the daemon's invalidations, and knows whether it is away."""

import contextlib
import threading
import time

from kjudge import _fork
from kjudge._cache import PickCache, Revision
from kjudge._connection import Call, Connection, NoDaemon
from kjudge.errors import Error
from kjudge.v1 import dispatch_pb2


class Watcher:
    def __init__(self, connection: Connection, cache: PickCache, job: str) -> None:
        self._connection = connection
        self._cache = cache
        self._job = job
        self._closed = False
        self._away = False
        self._frozen = False
        self._lock = threading.RLock()
        self._started = False
        self._call: Call[dispatch_pb2.Invalidation] | None = None
        _fork.register(self)

    def start(self) -> None:
        with self._lock:
            if not self._started and not self._closed:
                self._started = True
                threading.Thread(target=self._run, name="kjudge-watch", daemon=True).start()

    def is_away(self) -> bool:
        """Whether the daemon failed a call, and has shown no sign of life since."""
        return self._away and (self._frozen or not self._connection.address.is_listening())

    def note_away(self) -> None:
        """Watches afresh, so that the first message means that the daemon is back."""
        frozen = self._connection.address.is_listening()
        with self._lock:
            self._away, self._frozen = True, frozen
            self._hang_up()
        self.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._hang_up()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._started = False
        self._call = None

    def _hang_up(self) -> None:
        self._cache.stop_watching()
        if self._call is not None:
            self._call.interrupt()
            self._call = None

    def _run(self) -> None:
        while not self._closed:
            pause = 0.05
            try:
                self._follow()
            except NoDaemon:
                pass
            except (Error, OSError):
                pause = 5
            time.sleep(pause)

    def _follow(self) -> None:
        request = dispatch_pb2.WatchRequest(job=self._job)
        call = self._connection.open("Watch", [request], dispatch_pb2.Invalidation)
        with contextlib.closing(call):
            with self._lock:
                self._call = call
            try:
                while (message := call.read(None)) is not None:
                    self._apply(call, message)
            finally:
                with self._lock:
                    self._hang_up()

    def _apply(
        self, call: Call[dispatch_pb2.Invalidation], message: dispatch_pb2.Invalidation
    ) -> None:
        revision = Revision(message.revision.instance, message.revision.count)
        with self._lock:
            if self._call is not call:
                return
            self._away = False
            if message.reset:
                self._cache.reset(revision)
            self._cache.invalidate(revision, message.watch_keys)
