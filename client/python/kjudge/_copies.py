"""Copies of a call's arguments, with the same strides, alignment and aliasing."""

import copy
import ctypes
import functools
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge import _tensors

_ALIGNMENT = 256


@dataclass
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # A leaf for each tensor that needs gradients, for torch.autograd.grad.
    gradient_leaves: tuple[Any, ...] = ()

    def tensors(self) -> dict[str, Any]:
        """By position or keyword. Triton's wrappers stand for the tensors that they wrap."""
        found = {}
        for name, value in (*enumerate(self.args), *sorted(self.kwargs.items())):
            for path, leaf in _tensors.leaves(value, str(name)):
                if _tensors.is_tensor(leaf):
                    found[path] = leaf
                elif type(leaf).__name__ == "TensorWrapper":
                    found[path] = leaf.base
        return found


@dataclass
class _Stretch:
    """Memory that one or more tensors lie in."""

    low: int
    high: int
    tensors: list[Any]


def _stretches(tensors: list[Any], whole_storage: bool) -> list[_Stretch]:
    by_owner: dict[Any, list[_Stretch]] = {}
    for tensor in tensors:
        low, high = _tensors.span_of(tensor)
        owner = None
        if not isinstance(tensor, np.ndarray):
            storage = tensor.untyped_storage()
            owner = (tensor.device, storage.data_ptr())
            if whole_storage:
                low, high = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        by_owner.setdefault(owner, []).append(_Stretch(low, high, [tensor]))
    merged: list[_Stretch] = []
    for group in by_owner.values():
        first, *rest = sorted(group, key=lambda stretch: stretch.low)
        merged.append(first)
        for stretch in rest:
            if stretch.low < merged[-1].high:
                merged[-1].high = max(merged[-1].high, stretch.high)
                merged[-1].tensors += stretch.tensors
            else:
                merged.append(stretch)
    return merged


def _copy_arrays(stretch: _Stretch) -> list[Any]:
    size = stretch.high - stretch.low
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = (stretch.low - _tensors.address_of(memory)) % _ALIGNMENT
    ctypes.memmove(_tensors.address_of(memory) + start, stretch.low, size)
    copies = []
    for array in stretch.tensors:
        offset = start + _tensors.address_of(array) - stretch.low
        view = np.ndarray(array.shape, array.dtype, memory.data, offset, array.strides)
        view.flags.writeable = array.flags.writeable
        copies.append(view)
    return copies


def _copy_tensors(stretch: _Stretch) -> list[Any]:
    torch = sys.modules["torch"]
    storage = stretch.tensors[0].untyped_storage()
    start = (stretch.low - storage.data_ptr()) // _ALIGNMENT * _ALIGNMENT
    whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    memory = whole[start : stretch.high - storage.data_ptr()].clone().untyped_storage()
    return [
        torch.empty(0, dtype=t.dtype, device=t.device).set_(
            memory, t.storage_offset() - start // t.dtype.itemsize, t.shape, t.stride()
        )
        for t in stretch.tensors
    ]


@functools.cache
def _writable_alias() -> Any:
    """Autograd forbids changing a leaf in place, and `clone` would lose its strides."""

    class WritableAlias(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(_context: Any, leaf: Any) -> Any:
            return leaf.detach()

        @staticmethod
        def backward(_context: Any, gradient: Any) -> Any:
            return gradient

    return WritableAlias.apply


class Copier:
    def __init__(self, original: Arguments, *, for_kernel: bool, gradients: bool) -> None:
        """A kernel may reach outside a view, and takes no other objects that it could change."""
        self.original = original
        self._gradients = gradients
        self._tensors = list({id(t): t for t in original.tensors().values()}.values())
        plain = [t for t in self._tensors if _tensors.is_plain(t) and 0 not in t.shape]
        self._stretches = _stretches(plain, whole_storage=for_kernel)
        self.size = sum(stretch.high - stretch.low for stretch in self._stretches)
        self._objects = [
            leaf
            for _, leaf in _tensors.leaves((original.args, original.kwargs))
            if not _tensors.is_tensor(leaf) and type(leaf).__name__ != "TensorWrapper"
        ]
        self._shared = {id(leaf): leaf for leaf in self._objects} if for_kernel else {}

    def copy(self) -> Arguments:
        memo = dict(self._shared)
        for stretch in self._stretches:
            numpy = isinstance(stretch.tensors[0], np.ndarray)
            copies = _copy_arrays(stretch) if numpy else _copy_tensors(stretch)
            memo.update(zip(map(id, stretch.tensors), copies, strict=True))
        leaves = []
        for tensor in filter(_tensors.is_torch, self._tensors):
            if id(tensor) not in memo:
                memo[id(tensor)] = tensor.detach().clone()
            if self._gradients and tensor.requires_grad:
                leaves.append(memo[id(tensor)].requires_grad_())
                memo[id(tensor)] = _writable_alias()(leaves[-1])
        for item in self._objects:
            try:
                copy.deepcopy(item, memo)
            except Exception:  # Such as a lock or a file, which all calls have to share.
                self._shared[id(item)] = memo[id(item)] = item
        args, kwargs = copy.deepcopy((self.original.args, self.original.kwargs), memo)
        return Arguments(args, kwargs, tuple(leaves))
