"""Which of a list of daemons a client talks to."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from kjudge._transport.address import Address
from kjudge._transport.credentials import Credentials
from kjudge._transport.diagnosis import tls_fault
from kjudge._transport.own_daemon import OwnDaemon
from kjudge.errors import Refused, Unreachable

Answer = TypeVar("Answer")

LONGEST_START = 300.0
_UNREMARKABLE = 2.0
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.25


class NoDaemon(Unreachable):
    """Nothing answers, as opposed to a daemon that is only full."""


class Starting(NoDaemon):
    """The daemon answers, and says that it is not ready."""


class StoreAway(Unreachable):
    """The daemon answers, and its database does not."""


class Denied(Refused):
    """The client's TLS or credentials are wrong."""


def away_error(*addresses: Address) -> NoDaemon:
    return NoDaemon(
        f"no daemon answers at {', '.join(map(str, addresses))}; start kjudged, or name another "
        "with server= or KJUDGE_SERVER"
    )


class Daemons:
    """It stays with one daemon until that fails, and then with the next that answers."""

    def __init__(self, addresses: Sequence[Address], credentials: Credentials) -> None:
        """With no addresses, it is the user's own daemon."""
        self.own = None if addresses else OwnDaemon(Address.default())
        self.addresses = (self.own.address,) if self.own else tuple(dict.fromkeys(addresses))
        self.credentials = credentials
        self.current = self.addresses[0]
        self.has_several = len(self.addresses) > 1
        self.on_move: Callable[[], None] = lambda: None
        self.on_answer: Callable[[], None] = lambda: None
        self.waited_for_start_until = -math.inf
        self._diagnosis = ("", 0.0)  # And when it expires.

    def in_turn(self) -> tuple[Address, ...]:
        first = self.addresses.index(self.current)
        return self.addresses[first:] + self.addresses[:first]

    def any_listening(self) -> bool:
        return any(address.is_listening() for address in self.in_turn())

    def settle(self, address: Address) -> None:
        if address != self.current:
            self.current = address
            self.on_move()

    def ask_each(self, attempt: Callable[[Address], Answer], wait_for_start: bool = True) -> Answer:
        """Until one is there, has its store and takes this client's credentials.

        If none does and one is starting, it waits for that, whatever the client's timeout. A
        caller that would wait for a start also starts the user's own daemon.
        """
        began, pause, remarked = time.monotonic(), _FIRST_PAUSE, False
        while True:
            try:
                answer = self._ask_each_once(attempt)
            except Starting as starting:
                waited = time.monotonic() - began
                if not wait_for_start:
                    raise
                if waited > LONGEST_START:
                    self.waited_for_start_until = -math.inf
                    raise
                if waited > _UNREMARKABLE and not remarked:
                    remarked = True
                    logging.getLogger("kjudge").warning("kjudge: waiting, since %s", starting)
            except NoDaemon:
                if wait_for_start and self.own is not None and self.own.start():
                    self.waited_for_start_until = time.monotonic()
                raise
            else:
                self.on_answer()
                return answer
            # Ever more rarely, so that a thousand ranks do not slow the start down.
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            self.waited_for_start_until = time.monotonic()

    def _ask_each_once(self, attempt: Callable[[Address], Answer]) -> Answer:
        telling: Starting | StoreAway | Denied | None = None
        for skipped, address in enumerate(self.in_turn()):
            answered = True
            try:
                return attempt(address)
            except Starting as error:
                answered, telling = False, error
            except NoDaemon:
                answered = False
            except (StoreAway, Denied) as error:
                answered, telling = False, telling or error
            finally:
                if answered and self.own is not None:
                    self.own.has_answered = True
                if answered and skipped:
                    self.settle(address)
        raise telling or self.why_none_answers()

    def why_none_answers(self) -> NoDaemon | Denied:
        fault, expires = self._diagnosis
        if (started := time.monotonic()) >= expires:
            faults = (tls_fault(address, self.credentials) for address in self.addresses)
            fault = next(filter(None, faults), "")
            # Silent hosts make it slow, and it must not slow down a program that can do without.
            now = time.monotonic()
            self._diagnosis = (fault, now + 1 + 30 * (now - started))
        return Denied(fault) if fault else away_error(*self.addresses)
