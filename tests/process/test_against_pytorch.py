"""Every CPU kernel of every built-in op, against PyTorch, element by element."""

import fcntl
import math
import mmap
import os
import socket

import grpc
import numpy as np
import pytest
import torch
from torch_cases import cases, promised_dtypes
from torch_expected import expect, expect_without_denormals
from torch_ops import DTYPES, OPS

from kjudge.v1 import buffers_pb2, types_pb2

ON_CPU = [{"device": "cpu"}]
ANY_PRECISION = {"placements": ON_CPU, "requirements": {"max_error": 1}}
BUFFER_BYTES = 128 << 20


class RunFailed(Exception):
    pass


class Kernels:
    """Runs kernels by name over buffers.proto. kjudge.Client cannot flip a bf16 tensor."""

    def __init__(self, daemon, link):
        self._link, self._api = link, daemon.api()
        self._rank = self._api.Rank
        file = os.memfd_create("operands", os.MFD_ALLOW_SEALING)
        os.ftruncate(file, BUFFER_BYTES)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self._memory = np.frombuffer(mmap.mmap(file, BUFFER_BYTES), np.uint8)
        self._handle = self._exchange(file, share={"bytes": BUFFER_BYTES}).handle
        os.close(file)

    def listed(self):
        return [entry.kernel for entry in self._api.ListKernels(placements=ON_CPU).kernels]

    def candidates(self, line):
        try:
            ranked = self._rank(
                problem={"line": line}, constraints=ANY_PRECISION, detail="DETAIL_ALL"
            )
        except grpc.RpcError as error:
            raise RunFailed(error.details()) from None
        if not ranked.list.candidates:
            raise RunFailed(ranked.list.no_kernel)
        return ranked.list.candidates

    def load(self, case):
        """Returns a function from a kernel's name to its output, which the next run overwrites."""
        problem, extents, offset = {"line": str(case)}, [], 0
        (output,) = self._exchange(describe=problem).outputs
        dtype, shape = DTYPES[dtype_name(output.dtype)], tuple(output.shape)
        unwritten = np.full(math.prod(shape) * dtype.itemsize, 0x5A, np.uint8)
        for content in (*(view.storage for view in case.inputs), unwritten):
            place = self._memory[offset : offset + len(content)]
            place[:] = content
            extents.append({"handle": self._handle, "offset": offset, "bytes": len(content)})
            offset += len(content) // 256 * 256 + 256
        request = {"problem": problem, "inputs": extents[:-1], "outputs": extents[-1:]}
        whole = torch.from_numpy(self._memory[extents[-1]["offset"] :]).view(dtype)

        def run(name):
            place[:] = unwritten
            ran = self._exchange(run=request | {"kernel": name, "constraints": ANY_PRECISION})
            assert ran.kernel.name == name
            return whole[: math.prod(shape)].view(shape), place.tobytes()

        return run

    def _exchange(self, *files, **request):
        packet = buffers_pb2.BufferRequest(**request).SerializeToString()
        socket.send_fds(self._link, [packet], files)
        packet = self._link.recv(1 << 17)
        assert packet, "the daemon hung up"
        reply = buffers_pb2.BufferReply.FromString(packet)
        if reply.code:
            raise RunFailed(reply.message)
        return reply


@pytest.fixture(scope="module")
def kernels(serving):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Its idle threads would spin against the worker's.
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.settimeout(120)
        link.connect(f"{serving.socket}.buffers")
        yield Kernels(serving, link)
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def listed(kernels):
    return kernels.listed()


def dtype_name(number):
    return types_pb2.DType.Name(number).removeprefix("DTYPE_").lower()


def identity(kernel):
    return tuple(map(dtype_name, kernel.impl_id.dtypes)), kernel.name


def inputs_at(case, index, shape):
    """The elements behind an output element; for ops that read many, the operands in short."""
    tensors = [view.values for view in case.inputs]
    if case.op not in ("matmul", "linear", "attention", "conv2d"):
        try:
            return [tensor.expand(shape)[index].item() for tensor in tensors]
        except RuntimeError:
            pass
    if case.op in ("matmul", "linear") and tensors[0].ndim == tensors[1].ndim == 2:
        tensors = [tensors[0][index[0]], *(other[..., index[1]] for other in tensors[1:])]
    arrays = (tensor.double().numpy() for tensor in tensors)
    return ", ".join(np.array2string(a, threshold=40, edgeitems=2) for a in arrays)


def difference(case, expected, result, declared_error):
    """Describes the worst element, or is None if all are right."""
    answer = expected.answers[0]
    if result.shape != answer.shape:
        return f"the shape is {tuple(result.shape)}, and PyTorch's is {tuple(answer.shape)}"
    wrong = expected.wrong(result, declared_error)
    if not wrong.any():
        return None
    tolerance = torch.zeros(()) if expected.tolerance is None else expected.tolerance
    tolerance = tolerance.expand(result.shape)
    error = (result.double() - answer.double()).abs() / tolerance.where(tolerance > 0, 1)
    worst = error.nan_to_num(math.inf).where(wrong, -1).argmax()
    index = tuple(int(i) for i in np.unravel_index(int(worst), result.shape))
    answers = " or ".join(dict.fromkeys(repr(a[index].item()) for a in expected.answers))
    return (
        f"{int(wrong.sum())} of {wrong.numel()} elements are wrong. At {index} it gave "
        f"{result[index].item()!r}, and PyTorch {answers} (tolerance {tolerance[index]:.3g}), "
        f"from {inputs_at(case, index, result.shape)}"
    )


def verdicts(kernels, case):
    """Each candidate, with what is wrong with its result, or None."""
    call = (case.op, [view.values for view in case.inputs], case.attributes)
    expected = {False: expect(*call)}
    candidates, run = kernels.candidates(str(case)), kernels.load(case)
    known = {}  # Most variants give the same bytes, and comparing costs more than running.
    for candidate in candidates:
        try:
            result, content = run(candidate.name)
        except RunFailed as error:
            yield candidate, str(error)
            continue
        declared_error = candidate.error_bound if "-coarse-" in candidate.name else 0
        is_onednns = candidate.name.startswith("onednn/") and call[1][0].dtype == torch.bfloat16
        if (pairs := is_onednns or "-pairs-" in candidate.name) not in expected:
            expected[pairs] = expect_without_denormals(*call)
        if (key := (content, declared_error, pairs)) not in known:
            known[key] = difference(case, expected[pairs], result, declared_error)
        yield candidate, known[key]


def test_the_table_has_exactly_the_daemons_ops(listed):
    assert set(OPS) == {kernel.impl_id.op for kernel in listed}


@pytest.mark.parametrize("op", OPS)
def test_every_kernel_matches_pytorch(kernels, listed, op):
    unreached = {identity(kernel): kernel for kernel in listed if kernel.impl_id.op == op}
    failures = {}  # The first of each kernel.
    for dtypes in sorted(promised_dtypes(op) | {dtypes for dtypes, _ in unreached}):
        for case in cases(op, dtypes):
            try:
                for candidate, fault in verdicts(kernels, case):
                    unreached.pop(identity(candidate), None)
                    if identity(candidate)[0] != dtypes:
                        fault = f"its dtypes are {identity(candidate)[0]}, and not {dtypes}"
                    if fault:
                        message = f"{case}\n  {candidate.name}: {fault}"
                        failures.setdefault(identity(candidate), message)
            except RunFailed as error:
                failures.setdefault(dtypes, f"{case}\n  no kernel ran: {error}")
    for key, kernel in unreached.items():
        limits = [(limit.extent, limit.least, limit.most) for limit in kernel.shape_limits]
        failures[key] = f"no case reached {kernel.name} for {key[0]}, whose limits are {limits}"
    if failures:
        pytest.fail("\n".join(failures.values()), pytrace=False)


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize("axes", ["", "axes=0"])
def test_the_extreme_of_nothing_is_an_error_as_in_pytorch(serving, op, axes):
    serving.cli("pick", op, "f32:1x3", axes)
    serving.cli("pick", op, "f32:0x3", axes, status=2)
