"""Whether a daemon is worth waiting for, in a program that would tune well enough without one."""

import os
import time

from kjudge._client.client import default_client
from kjudge._launch import ranks
from kjudge._picks.rank_store import running_store
from kjudge.errors import Error

_SECONDS_BETWEEN_TRIES = 60


class _Presence:
    def __init__(self) -> None:
        self._has_answered = False
        # Not the error itself, whose frames would keep a call's tensors alive.
        self._absence: tuple[type[Error], str] = (Error, "")
        self._next_try = 0.0

    def require(self) -> None:
        """Raises if no daemon answers, unless the client's own way through an outage is better."""
        client = default_client()
        if os.environ.get("KJUDGE_ON_UNREACHABLE") or client._picker.settings.lock is not None:
            return
        if self._has_answered and self._must_stay_with_ranks():
            return
        if time.monotonic() < self._next_try:
            kind, text = self._absence
            raise kind(text)
        try:
            client.status()
        except Error as error:
            self._absence = type(error), str(error)
            self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
            raise
        self._has_answered = True

    def _must_stay_with_ranks(self) -> bool:
        """The client agrees through a process group. With no store at all, only waiting agrees."""
        if running_store() is not None:
            return True
        return ranks.has_other_ranks() and not ranks.Accord("").is_shared


require_daemon = _Presence().require
