"""Tells the daemon how often picks were given from the cache."""

import contextlib
import threading

from kjudge._base import fork
from kjudge._picks.cache import PickCache
from kjudge._transport.connection import Connection
from kjudge.errors import Error
from kjudge.v1 import dispatch_pb2

_PERIOD = 5.0
_TIMEOUT = 1.0
_COUNTS_PER_CALL = 1000


class HitReporter:
    def __init__(self, connection: Connection, cache: PickCache) -> None:
        self._connection = connection
        self._cache = cache
        self._closed = threading.Event()
        self._reporting = threading.RLock()
        self._started = False
        fork.register(self)

    def start(self) -> None:
        if not self._started:
            self._started = True
            threading.Thread(target=self._run, name="kjudge-hits", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        # Not for ever: the collector may close a client on a thread that a report is waiting for.
        if self._reporting.acquire(timeout=_TIMEOUT):
            try:
                if self._cache.has_hits() and self._connection.daemons.any_listening():
                    self._report()
            finally:
                self._reporting.release()

    def after_fork(self) -> None:
        self._closed = threading.Event()
        self._reporting = threading.RLock()
        self._started = False

    def _run(self) -> None:
        while not self._closed.wait(_PERIOD):
            if self._cache.is_watching():  # Otherwise the counts wait for a daemon.
                self._report()

    def _report(self) -> None:
        with self._reporting, contextlib.suppress(Error, OSError):
            hits = self._cache.take_hits()
            for first in range(0, len(hits), _COUNTS_PER_CALL):
                request = dispatch_pb2.CountPicksRequest()
                for receipt, calls in hits[first : first + _COUNTS_PER_CALL]:
                    request.counts.add(calls=calls).MergeFromString(receipt)
                self._send(request)

    def _send(self, request: dispatch_pb2.CountPicksRequest) -> None:
        """Tried once, since a second try might count twice."""
        address = self._connection.daemons.current
        reply = dispatch_pb2.CountPicksResponse
        call = self._connection.open(address, "CountPicks", [request], reply)
        with contextlib.closing(call):
            call.read(_TIMEOUT)
