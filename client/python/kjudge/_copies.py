"""Copies of a call's arguments, with the same strides, alignment and aliasing."""

import contextlib
import copy
import ctypes
import functools
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kjudge import _tensors
from kjudge._torch_state import is_out_of_memory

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

    def device(self) -> str:
        """The first that a tensor is on or an argument names; empty for the host."""
        for _, leaf in _tensors.leaves((self.args, self.kwargs)):
            tensor = leaf.base if type(leaf).__name__ == "TensorWrapper" else leaf
            if _tensors.is_tensor(tensor) and _tensors.device_of(tensor):
                return _tensors.device_of(tensor)
        if (torch := sys.modules.get("torch")) is None:
            return ""
        for name, value in (*enumerate(self.args), *self.kwargs.items()):
            named = isinstance(value, torch.device) or (name == "device" and isinstance(value, str))
            if named and str(value).startswith("cuda"):
                return str(torch.empty(0, device=value).device)
        return ""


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


@functools.cache
def _cloning_mode() -> Any:
    """Lets `deepcopy` pass the results of autograd, such as those in a cache of keys."""
    torch = sys.modules["torch"]

    class Cloning(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(
            self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return function(*args, **kwargs or {})

    return Cloning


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
        self.uncopied: set[str] = set()  # The kinds of object with state that calls have to share.

    def copy(self, scrambled: Iterable[Any] = ()) -> Arguments:
        """Copies of the `scrambled` tensors hold random numbers, which are the same each time."""
        memo = dict(self._shared)
        for stretch in self._stretches:
            numpy = isinstance(stretch.tensors[0], np.ndarray)
            copies = _copy_arrays(stretch) if numpy else _copy_tensors(stretch)
            memo.update(zip(map(id, stretch.tensors), copies, strict=True))
        for seed, tensor in enumerate(scrambled):
            if id(tensor) in memo:
                _scramble(memo[id(tensor)], seed)
        with _cloning_mode()() if "torch" in sys.modules else contextlib.nullcontext():
            leaves = self._finish_tensors(memo)
            for item in self._objects:
                self._copy_object(item, memo)
            args, kwargs = copy.deepcopy((self.original.args, self.original.kwargs), memo)
        return Arguments(args, kwargs, leaves)

    def _finish_tensors(self, memo: dict[int, Any]) -> tuple[Any, ...]:
        leaves = []
        for tensor in filter(_tensors.is_torch, self._tensors):
            twin = memo.get(id(tensor))
            if twin is None:
                twin = tensor.detach().clone()
            if self._gradients and tensor.requires_grad:
                leaves.append(twin.requires_grad_())
                twin = _writable_alias()(twin)
            elif tensor.is_leaf and tensor.grad is not None:
                twin.grad = tensor.grad.clone()  # For an optimiser's step.
            memo[id(tensor)] = twin
            for name, value in vars(tensor).items():
                vars(twin).setdefault(name, value.clone() if _tensors.is_torch(value) else value)
        return tuple(leaves)

    def _copy_object(self, item: Any, memo: dict[int, Any]) -> None:
        try:
            copy.deepcopy(item, memo)
        except Exception as error:  # Such as a lock or a file.
            if is_out_of_memory(error):
                raise
            self._shared[id(item)] = memo[id(item)] = item
            if getattr(item, "__dict__", None):
                self.uncopied.add(type(item).__name__)


def _scramble(tensor: Any, seed: int) -> None:
    """Through a flat view of its memory, since it may be broadcast or read-only."""
    operand, (low, high) = _tensors.operand_of(tensor), _tensors.span_of(tensor)
    values = np.random.default_rng(seed).standard_normal(sum(operand.reach()) + 1, np.float32)
    if isinstance(tensor, np.ndarray):
        typed = values.astype(tensor.dtype)
        ctypes.memmove(low, _tensors.address_of(typed), high - low)
    else:
        tensor.as_strided(values.shape, (1,)).copy_(sys.modules["torch"].from_numpy(values))
