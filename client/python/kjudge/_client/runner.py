"""Runs built-in ops on the daemon: in shared memory on its host, and over gRPC otherwise."""

import contextlib
import ctypes
import dataclasses
import importlib
import math
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kjudge._base import arrays, fork
from kjudge._base.problem import Operand, Problem
from kjudge._client.buffers import BufferChannel
from kjudge._client.shared_memory import Buffer
from kjudge._picks.candidate import dtype_name
from kjudge._transport.address import Address
from kjudge._transport.connection import Connection
from kjudge._transport.failover import away_error
from kjudge.errors import Error, InvalidArgument
from kjudge.v1 import buffers_pb2, dispatch_pb2, types_pb2

_ALIGNMENT = 256
_CHUNK_BYTES = 1 << 20
_LIBRARY_DTYPES = {ours: theirs for theirs, ours in arrays.DTYPES.items()}


@dataclasses.dataclass
class Input:
    """A tensor in host memory. `operand` counts from `low`, or from the start of `buffer`."""

    tensor: Any
    operand: Operand
    low: int
    high: int
    buffer: Buffer | None


def _dense_on_host(tensor: Any) -> Any:
    if isinstance(tensor, np.ndarray):
        return np.array(tensor, tensor.dtype.newbyteorder("="), order="C")
    dense = tensor.detach().to_dense().resolve_neg().cpu().contiguous()
    if type(dense).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        kind = type(tensor).__name__
        raise InvalidArgument(f"a {kind}'s values are not in its own memory; pass a plain tensor")
    return dense


def _new_like(example: Any, output: Operand) -> Any:
    name = _LIBRARY_DTYPES.get(output.dtype, output.dtype)
    if not isinstance(example, np.ndarray):
        torch = sys.modules["torch"]
        return torch.empty(output.shape, dtype=getattr(torch, name), device="cpu")
    try:
        if not hasattr(np, name) and name != "bool":
            importlib.import_module("ml_dtypes")
    except ImportError:
        raise InvalidArgument(
            f"NumPy has no {name}; install ml_dtypes, or pass torch tensors"
        ) from None
    return np.empty(output.shape, name)


def _refuse_a_mask(tensor: Any) -> None:
    if isinstance(tensor, np.ma.MaskedArray):
        raise InvalidArgument("kernels would ignore a masked array's mask; pass its filled()")
    if arrays.is_torch(tensor) and isinstance(tensor, sys.modules["torch"].masked.MaskedTensor):
        raise InvalidArgument("kernels would ignore a masked tensor's mask; pass its to_tensor()")


def _check_out(out: Any, output: Operand) -> None:
    _refuse_a_mask(out)
    fits = arrays.is_tensor(out) and arrays.DTYPES.get(arrays.library_dtype(out)) == output.dtype
    if not fits or tuple(out.shape) != output.shape:
        got = arrays.operand_of(out) if arrays.is_tensor(out) else type(out).__name__
        raise InvalidArgument(f"out must be {output}, got {got}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InvalidArgument("out is read-only")


def _is_dense_on_host(tensor: Any) -> bool:
    if not arrays.is_plain(tensor) or arrays.device_of(tensor):
        return False
    if isinstance(tensor, np.ndarray):
        return tensor.flags.c_contiguous and tensor.dtype.isnative
    return bool(tensor.is_contiguous())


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
        _refuse_a_mask(tensor)
        usable = arrays.is_plain(tensor) and not arrays.device_of(tensor)
        if usable and isinstance(tensor, np.ndarray):
            usable = tensor.dtype.isnative and tensor.flags.aligned
        if not usable:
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
            _check_out(out, output)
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
            _check_out(out, output)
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
