"""Follows the daemon's invalidations, and knows whether it is away."""

import contextlib
import threading
import time

from kjudge._base import fork
from kjudge._picks.cache import PickCache, Revision
from kjudge._transport.connection import Call, Connection
from kjudge._transport.failover import NoDaemon
from kjudge.errors import Error
from kjudge.v1 import dispatch_pb2


class Watcher:
    def __init__(self, connection: Connection, cache: PickCache, job: str) -> None:
        self._connection = connection
        self._daemons = connection.daemons
        self._daemons.on_move = self._move
        self._skipped = 0  # How many daemons have failed the watch since one answered.
        self._cache = cache
        self._job = job
        self._closed = False
        self._away = False
        self._frozen = False
        self.was_waited_for = False  # For a whole timeout, since its last sign of life.
        self._lock = threading.RLock()
        self._started = False
        self._call: Call[dispatch_pb2.Invalidation] | None = None
        fork.register(self)

    def start(self) -> None:
        with self._lock:
            if not self._started and not self._closed:
                self._started = True
                threading.Thread(target=self._run, name="kjudge-watch", daemon=True).start()

    def is_watching(self) -> bool:
        return self._cache.is_watching()

    def is_away(self) -> bool:
        """Whether the daemon failed a call, and has shown no sign of life since."""
        return self._away and (self._frozen or not self._daemons.any_listening())

    def note_away(self) -> None:
        """Watches afresh, so that the first message means that the daemon is back."""
        frozen = self._daemons.any_listening()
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

    def _move(self) -> None:
        """Revisions mean something only to their own daemon, so the watch goes where calls go."""
        with self._lock:
            self._skipped = 0
            self._hang_up()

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
        order = self._daemons.in_turn()
        address = order[self._skipped % len(order)]
        call = self._connection.open(address, "Watch", [request], dispatch_pb2.Invalidation)
        with contextlib.closing(call):
            with self._lock:
                if self._closed or order[0] != self._daemons.current:
                    return
                self._call = call
            try:
                message = call.read(self._connection.timeout if len(order) > 1 else None)
                self._skipped = 0
                if address != order[0]:
                    self._daemons.settle(address)  # It takes the calls along.
                while message is not None:
                    self._apply(call, message)
                    message = call.read(None)
            finally:
                with self._lock:
                    if self._call is call:  # So it was not this client that hung up.
                        self._skipped += 1
                    self._hang_up()

    def _apply(
        self, call: Call[dispatch_pb2.Invalidation], message: dispatch_pb2.Invalidation
    ) -> None:
        revision = Revision(message.revision.instance, message.revision.count)
        with self._lock:
            if self._call is not call:
                return
            self._away = self.was_waited_for = False
            if message.reset:
                self._cache.reset(revision)
            self._cache.invalidate(revision, message.watch_keys)
