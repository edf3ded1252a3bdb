"""Copies of a call's arguments, with the same strides, alignment and aliasing."""

import contextlib
import copy
import functools
import sys
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements
from kjudge._judging.blame import may_pass
from kjudge._judging.guarded import GuardedCopy, stretches_of

_WIDER = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}


@dataclass
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # A leaf for each tensor that needs gradients, for torch.autograd.grad, by path.
    gradient_leaves: dict[str, Any] = field(default_factory=dict)
    memory: list[GuardedCopy] = field(default_factory=list)

    def tensors(self, in_objects: bool = True) -> dict[str, Any]:
        """By position or keyword."""
        return {
            path: leaf
            for name, value in (*enumerate(self.args), *sorted(self.kwargs.items()))
            for path, leaf in arrays.all_leaves(value, str(name), 3 if in_objects else 0)
            if arrays.is_tensor(leaf)
        }

    def objects(self) -> dict[str, Any]:
        """All that is in it but the tensors."""
        leaves = arrays.all_leaves({**dict(enumerate(self.args)), **self.kwargs}, "")
        return {path: leaf for path, leaf in leaves if not arrays.is_tensor(leaf)}

    def positions(self) -> dict[str, int]:
        """The integers in objects that hold tensors, such as how far a cache is filled."""
        holders = {path.rpartition(".")[0] for path in self.tensors()} - {""}
        objects = self.objects().items()
        return {p: n for p, n in objects if type(n) is int and p.rpartition(".")[0] in holders}

    def holds(self, key: Any) -> bool:
        """Whether it is one of these arguments, or the id of one, and is no plain value."""
        items = (*self.tensors().values(), *filter(arrays.is_record, self.objects().values()))
        return any(key is item or (type(key) is int and key == id(item)) for item in items)

    def device(self) -> str:
        """The first that a tensor is on or an argument names; empty for the host."""
        for tensor in self.tensors().values():
            if arrays.device_of(tensor):
                return arrays.device_of(tensor)
        if (torch := sys.modules.get("torch")) is None:
            return ""
        for name, value in (*enumerate(self.args), *self.kwargs.items()):
            named = isinstance(value, torch.device) or (name == "device" and isinstance(value, str))
            if named and str(value).startswith("cuda"):
                return str(torch.empty(0, device=value).device)
        return ""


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


def deep_copy(value: Any, memo: dict[int, Any]) -> Any:
    with _cloning_mode()() if "torch" in sys.modules else contextlib.nullcontext():
        return copy.deepcopy(value, memo)


def _widened(tensor: Any) -> Any:
    if (wider := _WIDER.get(arrays.library_dtype(tensor))) is None:
        return elements.copy_of(tensor)
    if isinstance(tensor, np.ndarray):
        return tensor.astype(wider)
    return tensor.detach().to(getattr(sys.modules["torch"], wider))


def _is_only_itself(value: Any) -> bool:
    """A function, or a marker that is compared with `is`."""
    is_bare = type(value).__bases__ == (object,) and arrays.is_record(value)
    is_marker = is_bare and hasattr(value, "__dict__") and not arrays.fields_of(value)
    return type(value) in (object, types.FunctionType) or is_marker


class Copier:
    def __init__(self, original: Arguments, gradients: bool) -> None:
        self._original = original
        self._gradients = gradients
        paths = {id(tensor): path for path, tensor in reversed(original.tensors().items())}
        tensors = {paths[id(tensor)]: tensor for tensor in original.tensors().values()}
        # What has been freed cannot be read, so a variant that works does not touch it.
        self._shared = {id(t): t for t in tensors.values() if arrays.is_freed(t)}
        self.tensors = {path: t for path, t in tensors.items() if id(t) not in self._shared}
        plain = [t for t in self.tensors.values() if arrays.is_plain(t) and 0 not in t.shape]
        self._stretches = stretches_of(plain)
        self.size = sum(stretch.high - stretch.low for stretch in self._stretches)
        # Objects that calls have to share, such as functions and those with a lock.
        self.uncopied: list[Any] = []
        for _, leaf in arrays.leaves((original.args, original.kwargs)):
            if _is_only_itself(leaf) or not (arrays.is_tensor(leaf) or self._can_copy(leaf)):
                self._shared[id(leaf)] = leaf
                self.uncopied.append(leaf)

    def copy(self, values: Mapping[str, Any], widen: bool = False) -> Arguments:
        """With these values in the tensors at those paths, and perhaps in a higher precision."""
        memo = dict(self._shared)
        memory = [] if widen else [GuardedCopy(stretch) for stretch in self._stretches]
        for stretch, guarded in zip(self._stretches, memory, strict=False):
            memo.update(zip(map(id, stretch.tensors), guarded.views, strict=True))
        for path, tensor in self.tensors.items():
            if widen:
                memo[id(tensor)] = _widened(values.get(path, tensor))
            elif id(tensor) in memo:
                elements.assign(memo[id(tensor)], values.get(path, tensor))
                if isinstance(tensor, np.ndarray):
                    memo[id(tensor)].flags.writeable = tensor.flags.writeable
        leaves = self._finish_tensors(memo)
        args, kwargs = deep_copy((self._original.args, self._original.kwargs), memo)
        return Arguments(args, kwargs, leaves, memory)

    def _finish_tensors(self, memo: dict[int, Any]) -> dict[str, Any]:
        leaves = {}
        for path, tensor in self.tensors.items():
            if not arrays.is_torch(tensor):
                continue
            twin = memo[id(tensor)] if id(tensor) in memo else tensor.detach().clone()
            if self._gradients and tensor.requires_grad:
                leaves[path] = twin.requires_grad_()
                twin = _writable_alias()(twin)
            elif tensor.is_leaf and tensor.grad is not None:
                twin.grad = tensor.grad.to(twin.dtype, copy=True)  # For an optimiser's step.
            memo[id(tensor)] = twin
            for name, value in vars(tensor).items():
                vars(twin).setdefault(name, value.clone() if arrays.is_torch(value) else value)
        return leaves

    def _can_copy(self, item: Any) -> bool:
        try:
            deep_copy(item, {id(t): t for t in self._original.tensors().values()})
        except Exception as error:
            if may_pass(error):
                raise
            return False
        return True
