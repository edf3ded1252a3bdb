"""Carries a Choose call through to its pick, tuning if this process is given the lease."""

import collections
import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable

from kjudge._base import fork
from kjudge._base.warn import warn
from kjudge._picks.progress import progress
from kjudge._picks.stop_signals import before_a_stop
from kjudge._transport.address import Address
from kjudge._transport.connection import RETRY_PAUSE, Aborted, Connection
from kjudge._transport.failover import NoDaemon, StoreAway
from kjudge.errors import Error, Unreachable
from kjudge.v1 import sharing_pb2

Result = sharing_pb2.EndLeaseRequest.Result

_HEARTBEAT = 1.0
_STORE_PAUSE = 0.2
_HAND_ON_PAUSE = 1.0  # For another rank to take the lease, and for the trouble to pass.


class LeaseEnded(BaseException):
    """Carries a failed renewal out through a trial, past its handlers for variants' errors."""

    def __init__(self, cause: Error) -> None:
        self.cause = cause


class DeviceLost(Error):
    """A variant left the device unusable, which counts as taking the process down."""


class Postponed(Exception):
    """This call's inputs are no use for tuning, so its pick is only for now."""


class HandedOn(Exception):
    """Something that may pass, such as lack of memory, is in this process's way."""


class Lease:
    def __init__(
        self,
        connection: Connection,
        order: sharing_pb2.Lease,
        request: sharing_pb2.ChooseRequest,
        is_last_try: bool,
        lessons: set[str],
    ) -> None:
        self.order = order
        self.lessons = lessons if order.is_batch else set()  # For its holder's later batches.
        self.is_last_try = is_last_try  # So its holder reports what it can, and hands nothing on.
        self.announced: collections.deque[str] = collections.deque(maxlen=2)
        self._connection = connection
        self._problem = request.problem.line
        self._request = request
        self._to_try = len({order.reference, *order.entrants, *order.rechecks})
        self._begun: set[str] = set()
        self._is_being_stopped = False
        self._renewing = threading.Lock()
        left = order.seconds_left if order.HasField("seconds_left") else math.inf
        self._deadline = time.monotonic() + left

    @property
    def seconds_left(self) -> float:
        """Of its search's budget."""
        return max(self._deadline - time.monotonic(), 0)

    def is_too_late_for(self, variant: str) -> bool:
        """Then it may go untried, once two others have passed."""
        is_new = variant not in self._begun
        return not self.seconds_left and is_new and variant in self.order.entrants

    @property
    def names(self) -> list[str]:
        """Of the variants that it may run, but for jurors."""
        order = self.order
        named = (order.reference, order.anchor, *order.entrants, *order.rechecks, *order.witnesses)
        return list(filter(None, dict.fromkeys(named)))

    @property
    def jurors(self) -> list[str]:
        excluded = set(self._request.excluded)
        names = [v.name for v in self._request.declaration.variants if v.name not in excluded]
        return [names[place] for place in self.order.jury.members]

    def announce_compiles(self) -> None:
        """Renews the lease while several variants are compiled, of which none could be blamed."""
        progress.note(f"compiling for {self._problem}")
        try:
            self._renew("", compiles_several=True)
        except Error as error:
            raise LeaseEnded(error) from None

    def announce(self, variant: str) -> None:
        """Renews the lease. The variant is blamed if this process is not heard from again."""
        self.announced.append(variant)
        self._begun |= {variant} - {""}
        count = max(self._to_try, len(self._begun))
        place = (
            "in a search" if self.order.is_batch else f"at {len(self._begun)} of {count} variants"
        )
        progress.note(f"tuning {self._problem}, {place}")
        try:
            self._renew(variant)
        except Error as error:
            raise LeaseEnded(error) from None

    def blame_nothing(self) -> None:
        self._is_being_stopped = True
        with contextlib.suppress(Error):
            self._renew("")

    def _renew(self, variant: str, compiles_several: bool = False) -> None:
        with self._renewing:
            request = sharing_pb2.RenewLeaseRequest(fence=self.order.fence)
            if not self._is_being_stopped:
                request.variant, request.compiles_several = variant, compiles_several
            self._connection.call("RenewLease", request, sharing_pb2.RenewLeaseResponse)

    def end(self, results: list[Result]) -> None:
        request = sharing_pb2.EndLeaseRequest(fence=self.order.fence, results=results)
        response = self._connection.call("EndLease", request, sharing_pb2.EndLeaseResponse)
        if response.not_stored:
            warn(f"timings are only in the daemon's memory so far: {response.not_stored}")


# No results mean that it cannot tune after all, and takes the best that is known.
Tune = Callable[[Lease], list[Result]]


class TuningFailed(Exception):
    """Wraps the caller's own exception, so that it is not taken for news of the daemon."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class _LeasesInHand:
    """So that an op which a variant calls can be tuned on the device that its caller holds."""

    def __init__(self) -> None:
        self.held: list[tuple[int, int]] = []  # A thread, and a fence.
        fork.register(self)

    def innermost(self) -> int:
        torch = sys.modules.get("torch")
        # A GPU's backward pass runs on a thread of its own.
        in_backward = torch is not None and torch._C._current_graph_task_id() != -1
        for thread, fence in reversed(self.held.copy()):
            if in_backward or thread == threading.get_ident():
                return fence
        return 0

    def after_fork(self) -> None:
        self.held = [entry for entry in self.held if entry[0] == threading.get_ident()]


_in_hand = _LeasesInHand()


def _run(lease: Lease, tune: Tune) -> list[Result]:
    entry = (threading.get_ident(), lease.order.fence)
    _in_hand.held.append(entry)
    try:
        with before_a_stop(lease.blame_nothing):
            return tune(lease)
    except (Postponed, HandedOn, DeviceLost):
        raise
    except (Exception, KeyboardInterrupt) as error:
        with contextlib.suppress(Error):
            lease.end([])
        if isinstance(error, Exception):
            raise TuningFailed(error) from None
        raise
    finally:
        _in_hand.held.remove(entry)


def _work(lease: Lease, tune: Tune, request: sharing_pb2.ChooseRequest) -> bool:
    """Returns whether it handed the lease on. It changes the request for the next try."""
    try:
        try:
            results = _run(lease, tune)
        except LeaseEnded as ended:
            raise ended.cause from None
        except Postponed:
            results, request.provisional = [], True
        except HandedOn:
            lease.end([])
            time.sleep(_HAND_ON_PAUSE if request.constraints.job else 0)
            return True
        lease.end(results)
    except (Aborted, Unreachable):
        outlived = sharing_pb2.OutlivedLease(
            fence=lease.order.fence, store_fence=lease.order.store_fence, variants=lease.announced
        )
        request.outlived.CopyFrom(outlived)
        raise
    request.cannot_tune = request.handed_on = not results
    return False


def choose(
    connection: Connection,
    request: sharing_pb2.ChooseRequest,
    wait: float,
    tune: Tune | None,
    wait_for_store: bool,
    on_waiting: Callable[[], None] = lambda: None,
) -> sharing_pb2.ChooseEvent:
    """Waits up to `wait` for tuning, but for a daemon or store only the connection's timeout."""
    deadline = connection.deadline()
    wait_until = time.monotonic() + wait
    store_deadline = math.inf if wait_for_store else 0
    request.within_lease = _in_hand.innermost()
    has_handed_on = False
    lessons: set[str] = set()
    if not request.within_lease:
        progress.begin()

    def attempt(address: Address) -> sharing_pb2.ChooseEvent:
        nonlocal deadline, has_handed_on
        request.wait_seconds = max(wait_until - time.monotonic(), 0)
        call = connection.open(address, "Choose", [request], sharing_pb2.ChooseEvent)
        silence = connection.patience(deadline)
        with contextlib.closing(call):
            while (event := call.read(silence)) is not None:
                if event.HasField("chosen"):
                    return event
                if event.HasField("waiting"):
                    progress.note(f"waiting while {request.problem.line} is tuned")
                    on_waiting()
                if event.HasField("lease") and tune is not None:
                    connection.daemons.settle(address)  # Only this daemon knows the lease.
                    deadline = 0  # Its own calls wait for a daemon that goes away.
                    lease = Lease(connection, event.lease, request, has_handed_on, lessons)
                    has_handed_on |= _work(lease, tune, request)
                deadline = time.monotonic() + connection.timeout
                silence = connection.timeout + _HEARTBEAT
        raise Error("the daemon sent no pick")

    while True:
        try:
            return connection.daemons.ask_each(attempt)
        except Aborted:
            if tune is None:
                raise
            deadline = time.monotonic() + connection.timeout
        except StoreAway:
            # Ranks that gave up at once would differ after every failover of the database.
            store_deadline = min(store_deadline, time.monotonic() + connection.timeout)
            if time.monotonic() + _STORE_PAUSE >= store_deadline:
                raise
            time.sleep(_STORE_PAUSE)
            deadline = time.monotonic() + connection.timeout
        except NoDaemon:
            if time.monotonic() + RETRY_PAUSE >= connection.put_off(deadline):
                raise
        time.sleep(RETRY_PAUSE)
