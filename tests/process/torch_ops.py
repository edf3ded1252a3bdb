"""Each built-in op as the call that a PyTorch user would write. Tests and benchmarks share it."""

from functools import partial

import torch
import torch.nn.functional as F

DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u32": torch.uint32,
    "u8": torch.uint8,
    "bool": torch.bool,
}


def bind(op, tensors, attributes=None, out=None):
    """A function of no arguments that runs `op` in PyTorch and returns the result.

    Attributes are Python values under kjudge's names, such as {"axes": (0, 2), "to": "bf16"}.
    `out` has kjudge's output shape and dtype. It is ignored where PyTorch cannot write to one,
    so use the returned tensor. That is bool for the compares.
    """
    return OPS[op](*tensors, out=out, **attributes or {})


def _call(function, *arguments, out=None, **options):
    return partial(function, *arguments, **options, **({} if out is None else {"out": out}))


def _direct(function, **options):
    return partial(_call, function, **options)


def _compare(function):
    return lambda a, b, out: _call(function, a, b, out=out if out is None else out.view(torch.bool))


def _relu(x, out):
    return partial(torch.relu, x) if out is None else partial(torch.clamp_min, x, 0, out=out)


def _silu(x, out):
    return partial(F.silu, x) if out is None else partial(torch._C._nn.silu, x, out=out)


def _step(x, out):
    return (lambda: (x > 0).to(x.dtype)) if out is None else partial(torch.gt, x, 0, out=out)


def _integers(value):
    return () if value == "scalar" else (value,) if isinstance(value, int) else tuple(value)


def _reduce(function, x, out, axes=(), keepdim=False):
    return _call(function, x, _integers(axes) or tuple(range(x.ndim)), keepdim, out=out)


def _reduce_to(function, x, out, shape):
    shape = _integers(shape)
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis in range(x.ndim) if x.shape[axis] != padded[axis])
    if not axes:  # To PyTorch, no axes means all of them.
        return _copy(x.view(shape), out)
    if out is None:
        return lambda: function(x, axes, True).view(shape)
    padded_out = out.view(padded)
    return lambda: (function(x, axes, True, out=padded_out), out)[1]


def _matmul(a, b, out):
    out = out if a.ndim > 1 else None  # PyTorch would resize it, with a warning.
    if a.dtype != b.dtype:  # PyTorch has no mixed product, so its user pays to widen the weights.
        return lambda: torch.matmul(a, b.float(), out=out)
    return _call(torch.matmul, a, b, out=out)


def _linear(x, w, bias=None, *, out, act="none"):
    if x.dtype != w.dtype:

        def product():
            return F.linear(x, w.float().mT, None if bias is None else bias.float())
    elif x.ndim == 2 and bias is not None:
        product = _call(torch.addmm, bias, x, w, out=out)
    else:
        product = partial(F.linear, x, w.mT, bias)
    if act == "none":
        return product
    activate = {
        "relu": torch.relu_,
        "gelu": _call(F.gelu, out=out),
        "gelu_tanh": _call(F.gelu, approximate="tanh", out=out),
        "silu": partial(F.silu, inplace=True),
    }[act]
    return lambda: activate(product())


def _layer_norm(x, weight, bias, out, eps=1e-5):
    return partial(F.layer_norm, x, x.shape[-1:], weight, bias, eps)


def _rms_norm(x, weight, out, eps=1e-5):
    return partial(F.rms_norm, x, x.shape[-1:], weight, eps)


def _attention(q, k, v, mask=None, *, out, causal=False, scale=None):
    options = {"is_causal": causal, "scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
    return partial(F.scaled_dot_product_attention, q, k, v, mask, **options)


def _conv2d(x, w, bias=None, *, out, channels_last=False, **geometry):
    convolve = partial(F.conv2d, x, w, bias, **geometry)
    return (lambda: convolve().permute(0, 2, 3, 1)) if channels_last else convolve


def _copy(x, out):
    if out is None:
        return partial(x.clone, memory_format=torch.contiguous_format)
    return partial(out.copy_, x)


def _cast(x, out, to):
    return partial(x.to, DTYPES[to], copy=True) if out is None else partial(out.copy_, x)


def _where(condition, a, b, out):
    # A PyTorch user's mask is bool already, so converting it is no part of the call.
    return _call(torch.where, condition.bool(), a, b, out=out)


_SAME_NAME = "add sub mul div maximum minimum pow neg sqrt rsqrt abs tanh exp log sin cos sigmoid"
_SAME_NAME += " erf floor ceil round sign"
COMPARES = ("eq", "ne", "lt", "le", "gt", "ge")

OPS = {
    **{op: _direct(getattr(torch, op)) for op in _SAME_NAME.split()},
    **{op: _compare(getattr(torch, op)) for op in COMPARES},
    "rem": _direct(torch.remainder),
    "sqr": _direct(torch.square),
    "recip": _direct(torch.reciprocal),
    "relu": _relu,
    "silu": _silu,
    "gelu": _direct(F.gelu),
    "gelu_tanh": _direct(F.gelu, approximate="tanh"),
    "step": _step,
    "sum": partial(_reduce, torch.sum),
    "mean": partial(_reduce, torch.mean),
    "max": partial(_reduce, torch.amax),
    "min": partial(_reduce, torch.amin),
    "reduce_sum_to": partial(_reduce_to, torch.sum),
    "reduce_max_to": partial(_reduce_to, torch.amax),
    "matmul": _matmul,
    "linear": _linear,
    "softmax": _direct(torch.softmax, dim=-1),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "attention": _attention,
    "conv2d": _conv2d,
    "cast": _cast,
    "copy": _copy,
    "where": _where,
}
