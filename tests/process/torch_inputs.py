"""Seeded operands: awkward values, laid out as awkward views."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch_ops import DTYPES

_SAME_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# Ties, the ends of exp's range in each dtype, multiples of pi/2, and the integer types' limits.
_REALS = [0, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 4, 10, 20, 11.09, 17.3, 87.3, 88.7, 88.8, 103.9, 709.7]
_REALS += [710, 745, math.pi / 2, math.pi, 1e5 * math.pi, 1e10, 1e19, 1e22, 1e30, 1e-20, 1e200]
_REALS += [0.5 - 2**-25, 0.5 - 2**-54, 1 + 2**-23, 1 - 2**-24, 2**23 - 0.5, 2**23 + 1, 2**52 + 1]
_REALS += [127.5, 128, 129, 255.9, 256, 32768, 65519.99, 65520, 2**31, 2**32, 2**63, 2**64]
# These go the wrong way if they are rounded to f32 first and to a half type after.
_REALS += [1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, 2**-25 + 2**-60, 1 + 2**-8, 1 + 2**-11]
_INTEGERS = [0, 1, 2, 3, 2049, 65519, 65520, 2**24 + 1, 2**53 + 1]
_INTEGERS += [2**30 + 2**22 + 1, 2**60 + 2**52 + 1, 2**60 + 2**36 + 1]
_INTEGERS += [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63) for step in (-1, 0)]


def bits_of(tensor):
    return tensor.view(_SAME_WIDTH[tensor.itemsize])


@cache
def specials(name):
    dtype = DTYPES[name]
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        wrapped = np.array([n * sign % 2**64 for n in _INTEGERS for sign in (1, -1)], np.uint64)
        return torch.from_numpy(wrapped.view(np.int64)).to(dtype)
    info = torch.finfo(dtype)
    limits = [info.tiny * info.eps, info.tiny * (1 - info.eps), info.tiny, info.max]
    positive = torch.tensor([*_REALS, *limits, math.inf, math.nan], dtype=torch.float64)
    return torch.cat([positive, -positive]).to(dtype)


def _pick(rng, pool, count):
    return bits_of(pool)[torch.from_numpy(rng.integers(len(pool), size=count))].view(pool.dtype)


@cache
def _mixture(name):
    """A quarter each of specials, any bits at all, moderate values and small whole numbers."""
    dtype, rng, count = DTYPES[name], np.random.default_rng(0), 1 << 16
    if dtype == torch.bool:
        return specials(name)
    moderate = torch.from_numpy(rng.standard_normal(count) * 2 ** rng.uniform(-6, 7, count))
    parts = [
        _pick(rng, specials(name), count),
        torch.from_numpy(rng.integers(256, size=count * dtype.itemsize, dtype="u1")).view(dtype),
        (moderate if dtype.is_floating_point else moderate.long()).to(dtype),
        torch.from_numpy(rng.integers(-4, 5, count)).to(dtype),
    ]
    return torch.cat([bits_of(part) for part in parts]).view(dtype)


def values(rng, name, shape, kind):
    dtype, count = DTYPES[name], math.prod(shape)
    if kind == "mixed" or not dtype.is_floating_point:
        return _pick(rng, _mixture(name), count).view(shape)
    info, x = torch.finfo(dtype), rng.standard_normal(count)
    match kind:
        case "normal":
            pass
        case "spiked":  # So few that most sums stay finite.
            for spike in (0.0, -0.0, math.inf, -math.inf, math.nan) if count else ():
                x[rng.integers(count)] = spike
        case "masked":
            x[rng.random(count) < 0.5] = -math.inf
        case "wide":
            x *= 30
        case "spread":
            x *= 2 ** rng.uniform(-30, 60, count)
        case "shifted":  # A naive variance cancels, and a naive long sum drifts.
            x += 1000
        case "negative":
            x = -1 - abs(x)
        case "huge":  # With room to add up, since the order decides whether a sum overflows.
            x *= info.max / (8 if name == "f16" else 2**24)
        case "largest":
            x = rng.uniform(0.75, 1, count) * info.max
        case "denormal":
            x *= info.tiny / 4
        case "zeros":
            x *= 0
        case "negative zeros":
            x = np.full(count, -0.0)
        case _:
            raise ValueError(kind)
    return torch.from_numpy(x).to(dtype).view(shape)


@dataclass
class View:
    values: torch.Tensor  # Dense, since torch has no negative strides.
    storage: np.ndarray
    spelling: str


def view_of(rng, name, tensor, layout="dense"):
    """The layouts are dense, offset, T and random. Only the last may change the values."""
    shape, axes = tuple(tensor.shape), list(range(tensor.ndim))
    steps, pads, offset = [1] * len(shape), [0] * len(shape), 0
    if layout == "offset":
        offset = 1
    elif layout == "T":
        axes[-2:] = reversed(axes[-2:])
    elif layout == "random":
        axes = rng.permutation(axes).tolist() if rng.random() < 0.5 else axes
        steps = rng.choice([1, 2, -1, -3, 0], len(shape), p=[0.6, 0.1, 0.15, 0.05, 0.1]).tolist()
        pads = rng.choice([0, 0, 1, 5], len(shape)).tolist()
        offset = int(rng.choice([0, 1, 3, 16]))
    strides, size = [0] * len(shape), 1
    for axis in reversed(axes):
        strides[axis] = size * steps[axis]
        size *= max(shape[axis], 1) * abs(steps[axis]) + pads[axis] if steps[axis] else 1
    size += offset
    offset -= sum(min(stride, 0) * max(n - 1, 0) for n, stride in zip(shape, strides, strict=True))

    # The gaps are all ones, which is NaN in every float type, so that reading one shows.
    source = bits_of(tensor).numpy()
    storage = np.full(size, -1, source.dtype)
    byte_strides = [stride * source.itemsize for stride in strides]
    view = np.lib.stride_tricks.as_strided(storage[offset:], shape, byte_strides)
    view[...] = source
    spelling = f"{name}:{'x'.join(map(str, shape)) or 'scalar'}"
    spelling += f":s={','.join(map(str, strides))}" if shape and layout in ("T", "random") else ""
    spelling += f":o={offset}" if offset else ""
    return View(torch.tensor(view.copy()).view(tensor.dtype), storage.view(np.uint8), spelling)
