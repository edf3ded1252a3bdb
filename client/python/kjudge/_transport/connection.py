"""Calls to the daemon, made through the relay."""

import contextlib
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection as Frames
from typing import Generic, TypeVar

from google.protobuf.message import DecodeError, Message

from kjudge._base import fork, memory_files
from kjudge._transport import relay
from kjudge._transport.address import Address
from kjudge._transport.failover import (
    LONGEST_START,
    Answer,
    Daemons,
    Denied,
    NoDaemon,
    Starting,
    StoreAway,
    away_error,
)
from kjudge.errors import Error, InvalidArgument, NotFound, Refused, Unreachable
from kjudge.v1 import dispatch_pb2

Response = TypeVar("Response", bound=Message)

RETRY_PAUSE = 0.02
_PROBE_TIMEOUT = 1.0


class Aborted(Error):
    """A lease is over, or a worker was lost."""


_ERRORS: dict[int, type[Error]] = {
    3: InvalidArgument,
    5: NotFound,
    7: Refused,
    8: Unreachable,
    9: Refused,
    10: Aborted,
    16: Denied,
}
_CANCELLED = 1
_UNAVAILABLE = 14


def _has_detail(details: bytes, kind: type[Message]) -> bool:
    try:
        rich = dispatch_pb2.StatusDetails.FromString(details)
    except DecodeError:  # Not the daemon's, but perhaps a proxy's.
        return False
    name = kind.DESCRIPTOR.full_name
    return any(detail.type_url == f"type.googleapis.com/{name}" for detail in rich.details)


def status_error(code: int, message: str, address: Address, details: bytes = b"") -> Error:
    if code == _UNAVAILABLE and _has_detail(details, dispatch_pb2.StoreOutage):
        return StoreAway(message)
    if code == _UNAVAILABLE and _has_detail(details, dispatch_pb2.DaemonStarting):
        return Starting(f"the daemon at {address} is starting")
    if code in (_CANCELLED, _UNAVAILABLE):
        return away_error(address)
    return _ERRORS.get(code, Error)(message)


class Call(Generic[Response]):
    """One call's responses. Closing it cancels the call."""

    def __init__(self, link: socket.socket, response: type[Response], address: Address) -> None:
        self._link = link
        self._frames = Frames(os.dup(link.fileno()))
        self._response = response
        self.address = address

    def send(self, requests: Iterable[Message]) -> None:
        for request in requests:
            self._frames.send_bytes(relay.MESSAGE + request.SerializeToString())
        self._frames.send_bytes(relay.END)

    def is_ready(self, seconds: float | None) -> bool:
        return self._frames.poll(None if seconds is None else max(seconds, 0))

    def read(self, seconds: float | None) -> Response | None:
        """The next response, or None after the last. Silence counts as a daemon that is away."""
        try:
            frame = self._frames.recv_bytes() if self.is_ready(seconds) else b""
        except (EOFError, OSError):
            frame = b""
        if not frame:
            raise away_error(self.address)
        if frame[:1] == relay.MESSAGE:
            return self._response.FromString(frame[1:])
        code, length = relay.STATUS.unpack_from(frame, 1)
        if code != 0:
            rest = frame[1 + relay.STATUS.size :]
            raise status_error(code, rest[:length].decode(), self.address, rest[length:])
        return None

    def interrupt(self) -> None:
        """Ends a read on another thread."""
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._frames.close()
        self._link.close()


class Connection:
    """Starts the relay on first use, and again after a fork or its death. Thread-safe."""

    def __init__(self, daemons: Daemons, timeout: float) -> None:
        self.daemons = daemons
        self.timeout = timeout  # For each daemon.
        self._lock = threading.RLock()  # The collector may close a client on any thread.
        self._relay: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._calls: weakref.WeakSet[Call[Message]] = weakref.WeakSet()
        self._closed = False
        self._has_compared_versions = False
        daemons.on_answer = self._compare_versions
        fork.register(self)

    def deadline(self) -> float:
        """When to stop waiting for the daemon. The relay's own start is not counted."""
        with self._lock:
            self._control()
        return time.monotonic() + self.timeout

    def open(
        self, address: Address, method: str, requests: Iterable[Message], response: type[Response]
    ) -> Call[Response]:
        # Waiting in gRPC would keep another daemon from being asked or started, and hide a failed
        # handshake.
        is_named_socket = address.path != "" and self.daemons.own is None
        wait = not self.daemons.has_several and (is_named_socket or method == "Watch")
        order = f"{self.daemons.addresses.index(address)} {wait:d} {method}"
        ours, theirs = socket.socketpair()
        with theirs:
            # socket.setdefaulttimeout would have made them non-blocking.
            ours.setblocking(True)
            theirs.setblocking(True)
            call = Call(ours, response, address)
            try:
                with self._lock:
                    self._calls.add(call)  # type: ignore[arg-type]
                    socket.send_fds(self._control(), [order.encode()], [theirs.fileno()])
                theirs.close()
                call.send(requests)
            except BaseException as error:
                call.close()
                if isinstance(error, OSError):
                    raise away_error(address) from error
                raise
        return call

    def persist(self, attempt: Callable[[Address], Answer], deadline: float) -> Answer:
        """Goes round the daemons until one answers, or the deadline has passed."""
        while True:
            try:
                return self.daemons.ask_each(attempt)
            except NoDaemon:
                if time.monotonic() + RETRY_PAUSE >= self.put_off(deadline):
                    raise
                time.sleep(RETRY_PAUSE)

    def put_off(self, deadline: float) -> float:
        """The time spent waiting for a daemon's start does not count against a deadline."""
        afresh = self.daemons.waited_for_start_until + self.timeout
        return max(deadline, min(afresh, deadline + LONGEST_START))

    def patience(self, deadline: float) -> float:
        """How long the next daemon may be silent."""
        if self.daemons.has_several:
            return self.timeout
        return self.put_off(deadline) - time.monotonic()

    def is_starting(self) -> bool:
        """Whether asking would mean waiting for a start. For a caller that can do without."""

        def attempt(address: Address) -> None:
            request, response = dispatch_pb2.EchoRequest(), dispatch_pb2.EchoResponse
            with contextlib.closing(self.open(address, "Echo", [request], response)) as call:
                call.read(min(self.timeout, _PROBE_TIMEOUT))

        try:
            self.daemons.ask_each(attempt, wait_for_start=False)
        except Error as error:
            return isinstance(error, Starting)
        return False

    def call(
        self, method: str, request: Message, response: type[Response], may_be_long: bool = False
    ) -> Response:
        """A unary call. One that loses its daemon is tried again until the deadline."""
        deadline = self.deadline()

        def attempt(address: Address) -> Response:
            with contextlib.closing(self.open(address, method, [request], response)) as call:
                answer = (
                    self.read_patiently(call) if may_be_long else call.read(self.patience(deadline))
                )
            if answer is None:
                raise Error(f"the daemon sent no answer to {method}")
            return answer

        return self.persist(attempt, deadline)

    def check_alive(self, address: Address) -> None:
        """For a run in hand there. No other daemon takes it over, as this one may yet write."""
        request, response = dispatch_pb2.EchoRequest(), dispatch_pb2.EchoResponse
        if not self.daemons.has_several:
            self.call("Echo", request, response)
            return
        try:
            with contextlib.closing(self.open(address, "Echo", [request], response)) as call:
                call.read(self.timeout)
        except NoDaemon:
            if address == self.daemons.current:
                self.daemons.settle(self.daemons.in_turn()[1])
            raise Unreachable(f"the daemon at {address} went away during the request") from None

    def read_patiently(self, call: Call[Response]) -> Response | None:
        """For work that may rightly take long: waits as long as the daemon answers other calls."""
        while not call.is_ready(self.timeout):
            self.check_alive(call.address)
        return call.read(0)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop_relay()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        # Held open here, these would keep the parent's lease alive after its death.
        for call in list(self._calls):
            call.close()
        if self._relay is not None:
            self._relay[0].returncode = 0  # It is the parent's to wait for.
            self._relay[1].close()
            self._relay = None

    def _compare_versions(self) -> None:
        if self._has_compared_versions or self._relay is None:  # It is not worth a relay's start.
            return
        self._has_compared_versions = True
        address, request = self.daemons.current, dispatch_pb2.GetStatusRequest()
        daemon, ours = None, sys.modules["kjudge"].__version__
        with contextlib.suppress(Error):
            call = self.open(address, "GetStatus", [request], dispatch_pb2.GetStatusResponse)
            with contextlib.closing(call):
                daemon = call.read(self.timeout)
        if daemon is not None and daemon.version != ours:
            text = (
                f"the daemon at {address} is version {daemon.version}, and this client is {ours}; "
                "install one version for both"
            )
            if self.daemons.own is not None:
                text += f", or let the next client start its own after: kill {daemon.pid}"
            logging.getLogger("kjudge").warning("kjudge: %s", Error(text))

    def _control(self) -> socket.socket:
        if self._closed:
            raise Error("the client is closed")
        if self._relay is not None and self._relay[0].poll() is not None:
            self._stop_relay()
        if self._relay is None:
            self._relay = _start_relay(self.daemons)
        return self._relay[1]

    def _stop_relay(self) -> None:
        if self._relay is not None:
            process, control = self._relay
            self._relay = None
            control.close()
            process.kill()
            process.wait()


def _send_settings(control: socket.socket, daemons: Daemons) -> None:
    """In a file of no name, so that no secret is on a command line."""
    targets = [
        {"target": at.grpc_target, "is_tcp": not at.path, "is_localhost": at.written_as_localhost}
        for at in daemons.addresses
    ]
    with open(memory_files.create("kjudge-relay"), "w+") as file:
        json.dump([targets, daemons.credentials.contents], file)
        file.seek(0)
        socket.send_fds(control, [relay.MESSAGE], [file.fileno()])


def _start_relay(daemons: Daemons) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        theirs.setblocking(True)
        ours.setblocking(True)
        try:
            _send_settings(ours, daemons)
            process = subprocess.Popen(
                [sys.executable, relay.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the program to handle.
            )
        except OSError as error:
            ours.close()
            raise Unreachable(f"cannot start kjudge's relay process: {error}") from error
    with contextlib.suppress(ConnectionResetError):
        if ours.recv(1):
            return process, ours
    ours.close()
    raise Unreachable(
        f"kjudge's relay process ended with status {process.wait()}; is grpcio installed?"
    )
