"""The built-in kernels that compete with PyTorch's op, as the variants of an external op."""

import functools

from kjudge._base.problem import Problem
from kjudge._base.revision import revision_of
from kjudge._local import native

PYTORCH = "pytorch"
_ONE_THREAD = "-t1"
_WORTH_ALL_THREADS = 1 << 20  # Bytes of operands.


def _variant_of(kernel: str) -> str:
    """One that takes all of torch's threads has the same name however many those are."""
    return kernel if kernel.endswith(_ONE_THREAD) else kernel.rpartition("-t")[0]


@functools.cache
def _device(threads: int) -> native.Device:
    return native.load().Device("cpu", threads)


@functools.cache
def revisions(op: str, builds: bool) -> dict[str, int]:
    """Of every variant, for any dtypes and threads, since a job has one set for each op."""
    hashes: dict[str, list[int]] = {}
    for kernel in _device(2).kernels(op):
        if kernel["bit_stable"] and not kernel["reduced_precision"] and "f64" not in kernel["name"]:
            own = kernel["impl_id"]["kernel_revision_hash"]
            hashes.setdefault(_variant_of(kernel["name"]), []).append(own)
    stated = {PYTORCH: PYTORCH} | {name: str(own) for name, own in hashes.items()}
    return {name: revision_of(None, text, builds=builds) for name, text in stated.items()}


def offered(problem: Problem, threads: int) -> set[str]:
    names = set(map(_variant_of, _device(threads).offers(problem.line())))
    size = sum((sum(view.reach()) + 1) * view.item_bytes for view in problem.operands)
    if threads > 1 and size >= _WORTH_ALL_THREADS:
        names = {name for name in names if not name.endswith(_ONE_THREAD)}
    return names & revisions(problem.op, True).keys()


def plan_for(problem: Problem, variant: str, threads: int) -> native.Plan | None:
    """None for PyTorch's op, or a kernel that does not take these very sizes."""
    if variant == PYTORCH:
        return None
    device, line = _device(threads), problem.line()
    name = variant if variant.endswith(_ONE_THREAD) else f"{variant}-t{threads}"
    revision = device.offers(line).get(name)
    return None if revision is None else device.plan(line, name, revision)
