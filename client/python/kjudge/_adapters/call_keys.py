"""The key of a warm call's positional arguments, read in bulk when many are torch tensors."""

import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any

from kjudge._base.arguments import key_of

_FEWEST_TENSORS = 3  # With fewer, reading each one's properties is as quick.
_MOST_KNOWN = 16_384
_MOST_GUARDS = 8  # For calls whose first tensors have one shape.

_Reader = Callable[[tuple[Any, ...]], list[Hashable]]


class _TensorBatch:
    """For one list of argument types. torch's guards compare a list of tensors in one call."""

    def __init__(self, places: list[int], others: list[int]) -> None:
        self._tensors_in = operator.itemgetter(*places)
        self._others = others
        self._guards: dict[Any, list[tuple[Callable[..., bool], object]]] = {}
        self._tokens: dict[Hashable, object] = {}

    def read(self, args: tuple[Any, ...]) -> list[Hashable]:
        tensors = self._tensors_in(args)
        try:
            shape = tensors[0].shape
            key: list[Hashable] = [tensor.storage_offset() & 63 for tensor in tensors]
            for matches, token in self._guards.get(shape, ()):  # noqa: B007
                if matches(*tensors):
                    break
            else:
                token = self._learn(shape, tensors)
        except RuntimeError:  # Sparse and nested tensors have no strides.
            return key_of(args)
        key.append(token)
        return key + key_of([args[place] for place in self._others]) if self._others else key

    def _learn(self, shape: Any, tensors: tuple[Any, ...]) -> object:
        if len(self._tokens) >= _MOST_KNOWN:
            self._tokens, self._guards = {}, {}
        described = tuple(
            (t.dtype, t.shape, t.stride(), t.device, t.requires_grad) for t in tensors
        )
        token = self._tokens.setdefault(described, object())
        guards = sys.modules["torch"]._C._dynamo.guards.TensorGuards(
            *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
        )
        self._guards[shape] = [(guards.check, token), *self._guards.get(shape, ())][:_MOST_GUARDS]
        return token


_readers: dict[tuple[type, ...], _Reader] = {}


def positional_key(args: tuple[Any, ...]) -> list[Hashable]:
    if len(args) < _FEWEST_TENSORS:
        return key_of(args)
    kinds = tuple(map(type, args))
    return (_readers.get(kinds) or _readers.setdefault(kinds, _reader_for(kinds)))(args)


def _reader_for(kinds: tuple[type, ...]) -> _Reader:
    torch = sys.modules.get("torch")
    plain = (torch.Tensor, torch.nn.Parameter) if torch else ()
    places = [place for place, kind in enumerate(kinds) if kind in plain]
    if len(places) < _FEWEST_TENSORS:
        return key_of
    return _TensorBatch(places, [n for n, kind in enumerate(kinds) if kind not in plain]).read
