"""Memory that the daemon's workers can map, and the socket of buffers.proto."""

import bisect
import collections
import os
import select
import socket
import threading
import weakref
from typing import Any

import numpy as np

from kjudge._base import arrays, fork
from kjudge._client.shared_memory import Buffer, map_new_file
from kjudge._transport.address import Address
from kjudge._transport.connection import Connection, status_error
from kjudge._transport.failover import away_error
from kjudge.errors import Error
from kjudge.v1 import buffers_pb2

_LARGEST_PACKET = 128 << 10


class BufferChannel:
    """Buffers are shared when a run first needs them, and again on each new connection.

    Enter it, which locks it, for everything but `allocate`.
    """

    def __init__(self, connection: Connection) -> None:
        self._lock = threading.RLock()
        self._connection = connection
        self._address = connection.daemons.current
        self._buffers: list[Buffer] = []  # By address.
        self._freed: collections.deque[Buffer] = collections.deque()
        self._socket: socket.socket | None = None
        self._depth = 0  # How many times this thread has entered.
        fork.register(self)

    def allocate(self, size: int) -> "np.ndarray[Any, Any]":
        """Zeroed bytes, which are freed with the last view of them."""
        size = max(size, 1)
        file, mapping = map_new_file(size)
        memory = np.frombuffer(mapping, np.uint8)
        buffer = Buffer(arrays.address_of(memory), size, file)
        with self:
            bisect.insort(self._buffers, buffer, key=lambda known: known.start)
        weakref.finalize(mapping, self._free, buffer).atexit = False
        return memory

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1
        self._release_freed()

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self._lock.release()

    def holding(self, low: int, high: int) -> Buffer | None:
        place = bisect.bisect_right(self._buffers, low, key=lambda known: known.start)
        buffer = self._buffers[place - 1] if place else None
        return buffer if buffer is not None and buffer.shares(low, high) else None

    def connect(self, address: Address) -> bool:
        if address != self._address:
            self.disconnect()
            self._address = address
        # With no request waiting, anything to read is the end of a daemon that has gone since.
        if self._socket is not None and _is_readable(self._socket, 0):
            self.disconnect()
        if self._socket is None and self._address.buffer_socket:
            fresh = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            fresh.setblocking(False)
            if fresh.connect_ex(self._address.buffer_socket) == 0:
                self._socket = fresh
            else:
                fresh.close()
        return self._socket is not None

    def disconnect(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
        for buffer in (*self._buffers, *self._freed):
            buffer.handle = 0

    def extent(self, buffer: Buffer, offset: int = 0) -> buffers_pb2.BufferRequest.Extent:
        if not buffer.handle:
            share = buffers_pb2.BufferRequest.Share(bytes=buffer.size)
            buffer.handle = self.exchange(
                buffers_pb2.BufferRequest(share=share), buffer.file
            ).handle
        return buffers_pb2.BufferRequest.Extent(
            handle=buffer.handle, offset=offset, bytes=buffer.size - offset
        )

    def exchange(self, request: buffers_pb2.BufferRequest, *files: int) -> buffers_pb2.BufferReply:
        """A run may rightly take long, so it waits for one as long as the daemon answers calls."""
        packet = b""
        try:
            if self._socket is not None:
                socket.send_fds(
                    self._socket, [request.SerializeToString()], files, socket.MSG_NOSIGNAL
                )
                while not _is_readable(self._socket, self._connection.timeout):
                    if not request.HasField("run"):
                        raise away_error(self._address)
                    self._connection.check_alive(self._address)
                packet = self._socket.recv(_LARGEST_PACKET)
        except OSError as error:
            if error.errno is None:  # The TimeoutError of a caller's own alarm, say.
                raise
        finally:
            if not packet:  # After Ctrl-C too, or its reply would answer the next request.
                self.disconnect()
        if not packet:
            raise away_error(self._address)
        reply = buffers_pb2.BufferReply.FromString(packet)
        if reply.code:
            raise status_error(reply.code, reply.message, self._address)
        return reply

    def run(self, run: buffers_pb2.BufferRequest.Run, output: Buffer, low: int, high: int) -> None:
        """However it ends, no worker can write the output's addresses afterwards."""
        try:
            self.exchange(buffers_pb2.BufferRequest(run=run))
        finally:
            # The daemon answers only when its worker has finished or is dead.
            if self._socket is None:
                output.withdraw(low, high)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0
        self.disconnect()

    def _free(self, buffer: Buffer) -> None:
        """The collector may call this on any thread, and in the middle of an exchange."""
        self._freed.append(buffer)
        if not fork.is_pending() and self._lock.acquire(blocking=False):
            try:
                if self._depth == 0:
                    with self:
                        pass
            finally:
                self._lock.release()

    def _release_freed(self) -> None:
        while self._freed:
            buffer = self._freed.popleft()
            self._buffers.remove(buffer)
            os.close(buffer.file)
            if buffer.handle:
                try:
                    self.exchange(buffers_pb2.BufferRequest(release=buffer.handle))
                except Error:
                    self.disconnect()  # Which frees it too.


def _is_readable(link: socket.socket, seconds: float) -> bool:
    poller = select.poll()
    poller.register(link, select.POLLIN)
    return bool(poller.poll(min(seconds, 3600) * 1000))
