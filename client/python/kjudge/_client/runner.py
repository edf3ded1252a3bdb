"""Runs built-in ops on the daemon: in shared memory on its host, and over gRPC otherwise."""

import contextlib
import ctypes
import dataclasses
import math
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kjudge._base import arrays, fork, run_tensors
from kjudge._base.problem import Operand, Problem
from kjudge._client.buffers import BufferChannel
from kjudge._client.shared_memory import Buffer
from kjudge._picks.candidate import dtype_name
from kjudge._transport.address import Address
from kjudge._transport.connection import Connection
from kjudge._transport.failover import away_error
from kjudge.errors import Error
from kjudge.v1 import buffers_pb2, dispatch_pb2, types_pb2

_ALIGNMENT = 256
_CHUNK_BYTES = 1 << 20


@dataclasses.dataclass
class Input:
    """A tensor in host memory. `operand` counts from `low`, or from the start of `buffer`."""

    tensor: Any
    operand: Operand
    low: int
    high: int
    buffer: Buffer | None


def _dense_on_host(tensor: Any) -> Any:
    return run_tensors.dense_copy(tensor.cpu() if arrays.device_of(tensor) else tensor)


def _new_like(example: Any, output: Operand) -> Any:
    dtype = run_tensors.dtype_like(example, output)
    if isinstance(example, np.ndarray):
        return np.empty(output.shape, dtype)
    return sys.modules["torch"].empty(output.shape, dtype=dtype, device="cpu")


def _is_dense_on_host(tensor: Any) -> bool:
    return run_tensors.is_dense(tensor) and not arrays.device_of(tensor)


def _operand_from(message: types_pb2.Operand) -> Operand:
    return Operand.contiguous(dtype_name(message.dtype), tuple(message.shape))


def _size_of(operand: Operand) -> int:
    return math.prod(operand.shape) * operand.item_bytes


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Runner:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.channel = BufferChannel(connection)
        self._staging: Any = None  # For tensors that are not in shared memory.
        self._outputs: dict[str, Operand] = {}  # By problem.
        fork.register(self)

    def after_fork(self) -> None:
        self._staging = None  # The parent is still using it.

    def close(self) -> None:
        with self.channel:
            self.channel.disconnect()
            self._staging = None

    def prepare(self, tensor: Any) -> Input:
        """Keeps the tensor's strides, unless most of what they step over would be sent too."""
        run_tensors.refuse_a_mask(tensor)
        if arrays.device_of(tensor) or not run_tensors.is_usable(tensor):
            tensor = _dense_on_host(tensor)
        low, high = arrays.span_of(tensor)
        operand = arrays.operand_of(tensor)
        with self.channel:
            buffer = self.channel.holding(low, high)
        if buffer is None and high - low > 2 * _size_of(operand):
            return self.prepare(_dense_on_host(tensor))
        start = low if buffer is None else buffer.start
        offset = (arrays.address_of(tensor) - start) // operand.item_bytes
        return Input(tensor, dataclasses.replace(operand, offset=offset), low, high, buffer)

    def run(
        self, problem: Problem, inputs: Sequence[Input], start: dict[str, Any], out: Any, like: Any
    ) -> Any:
        """`start` has the other fields of the message that starts a run."""
        start = start | {"problem": types_pb2.Problem(line=problem.line())}

        def attempt(address: Address) -> Any:
            with self.channel:
                try:
                    if self.channel.connect(address):
                        return self._run_shared(inputs, start, out, like)
                except BaseException:
                    # The daemon may refuse its size, or a worker may yet write there.
                    self._staging = None
                    raise
            if not address.is_listening():
                raise away_error(address)
            return self._run_copied(address, inputs, start, out, like)

        return self._connection.persist(attempt, time.monotonic() + self._connection.timeout)

    def _output_of(self, problem: types_pb2.Problem) -> Operand:
        if problem.line not in self._outputs:
            reply = self.channel.exchange(buffers_pb2.BufferRequest(describe=problem))
            if len(self._outputs) >= 16_384:
                self._outputs.clear()
            self._outputs[problem.line] = _operand_from(reply.outputs[0])
        return self._outputs[problem.line]

    def _stage(self, size: int) -> Buffer:
        if self._staging is None or len(self._staging) < size:
            self._staging = None
            self._staging = self.channel.allocate(size + size // 4)
        start = arrays.address_of(self._staging)
        buffer = self.channel.holding(start, start + size)
        assert buffer is not None
        return buffer

    def _shared_place_of(self, out: Any, inputs: Sequence[Input]) -> Buffer | None:
        """Where the worker can write `out` directly: not where it is still to read an input."""
        if out is None or not _is_dense_on_host(out):
            return None
        low, high = arrays.span_of(out)
        overlaps = any(item.low < high and low < item.high for item in inputs)
        return None if overlaps else self.channel.holding(low, high)

    def _run_shared(
        self, inputs: Sequence[Input], start: dict[str, Any], out: Any, like: Any
    ) -> Any:
        output = self._output_of(start["problem"])
        if out is not None:
            run_tensors.check_out(out, output)
        direct = self._shared_place_of(out, inputs)
        sizes = [0 if item.buffer else _padded(item.high - item.low) for item in inputs]
        needed = sum(sizes) + (0 if direct else _size_of(output))
        staging = direct if direct and all(i.buffer for i in inputs) else self._stage(needed)
        run = buffers_pb2.BufferRequest.Run(**start)
        offset = 0
        for item, size in zip(inputs, sizes, strict=True):
            if item.buffer is None:
                ctypes.memmove(staging.start + offset, item.low, item.high - item.low)
            run.inputs.append(
                self.channel.extent(item.buffer or staging, 0 if item.buffer else offset)
            )
            offset += size
        if direct:
            offset = arrays.address_of(out) - direct.start
        run.outputs.append(self.channel.extent(direct or staging, offset))
        if direct:
            self.channel.run(run, direct, *arrays.span_of(out))
            return out
        self.channel.exchange(buffers_pb2.BufferRequest(run=run))
        return _deliver(staging.start + offset, output, out, like)

    def _run_copied(
        self, address: Address, inputs: Sequence[Input], start: dict[str, Any], out: Any, like: Any
    ) -> Any:
        lows = [item.buffer.start if item.buffer else item.low for item in inputs]
        spans = [(low, item.high) for low, item in zip(lows, inputs, strict=True)]

        def requests() -> Iterator[dispatch_pb2.RunRequest]:
            sizes = [high - low for low, high in spans]
            yield dispatch_pb2.RunRequest(
                start=dispatch_pb2.RunRequest.Start(buffer_bytes=sizes, **start)
            )
            for low, high in spans:
                for at in range(low, high, _CHUNK_BYTES):
                    chunk = ctypes.string_at(at, min(_CHUNK_BYTES, high - at))
                    yield dispatch_pb2.RunRequest(chunk=chunk)

        output, content = None, bytearray()
        call = self._connection.open(address, "Run", requests(), dispatch_pb2.RunResponse)
        with contextlib.closing(call):
            while (response := self._connection.read_patiently(call)) is not None:
                if response.HasField("result"):
                    output = _operand_from(response.result.outputs[0])
                content += response.chunk
        if output is None or len(content) != _size_of(output):
            raise Error("the daemon sent an output of the wrong size")
        if out is not None:
            run_tensors.check_out(out, output)
        received = np.frombuffer(content, np.uint8)
        return _deliver(arrays.address_of(received), output, out, like)


def _deliver(address: int, output: Operand, out: Any, like: Any) -> Any:
    """Copies the output into `out`, or into a new tensor of `like`'s library and device."""
    direct = out is not None and _is_dense_on_host(out)
    result = out if direct else _new_like(like if out is None else out, output)
    ctypes.memmove(arrays.address_of(result), address, _size_of(output))
    if out is None:
        return result.to(like.device) if arrays.device_of(like) else result
    if not direct:
        out[...] = result
    return out
