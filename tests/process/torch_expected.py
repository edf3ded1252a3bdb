"""What each element of a result may be: PyTorch's answer, and how far from it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch_inputs import bits_of
from torch_ops import DTYPES, bind

_ULPS = 4  # For maths functions.
_SUM_EPSILONS = 16  # Whatever the length, since long sums must stay accurate.


@dataclass
class Expected:
    """An element is right if it is within the tolerance of any of the answers."""

    answers: list
    tolerance: torch.Tensor | None = None
    # "keep": not even the tolerance changes a sign. "zero": zero may have either.
    # "bits": every bit counts, even in a NaN.
    sign: str = ""

    def wrong(self, result, declared_error=0):
        """A mask of the wrong elements. A declared error is relative to the largest magnitude."""
        if self.sign == "bits" or not result.is_floating_point():
            return bits_of(result) != bits_of(self.answers[0].to(result.dtype))
        tolerance = self.tolerance
        if declared_error and result.numel():
            slack = declared_error * _finite(self.answers[0].double()).abs().max()
            tolerance = slack if tolerance is None else tolerance + slack
        place, wrong = _place(result), torch.ones(result.shape, dtype=torch.bool)
        for answer in self.answers:
            low = high = middle = _place(answer.to(result.dtype))
            if tolerance is not None:
                # The ends are rounded as the result is, so a half type gets no more room than f32.
                room = _finite(tolerance)
                low = _place((answer - room).to(result.dtype)).minimum(middle)
                high = _place(answer.where(room == 0, answer + room).to(result.dtype))
            if self.sign == "keep" and not declared_error:
                low = low.where(middle < 0, low.clamp(min=0))
                high = high.where(middle >= 0, high.clamp(max=-1))
            elif self.sign == "zero":
                low, high = low.where(low != 0, -1), high.where(high != -1, 0)
            wrong &= (place < low) | (place > high)
            if not wrong.any():
                break
        return wrong


def _place(x):
    """Integers in the floats' order: -0 is -1, +0 is 0, and every NaN is the largest."""
    bits = bits_of(x)
    largest = torch.iinfo(bits.dtype).max
    return (bits ^ (bits >> (8 * bits.itemsize - 1) & largest)).masked_fill(x.isnan(), largest)


def _finite(x):
    return x.nan_to_num(0, 0, 0)


def expect(op, tensors, attributes):
    return _RULES.get(op, _exact)(_Problem(op, tensors, attributes))


def expect_without_denormals(op, tensors, attributes):
    """Of the CPU's bf16 dot instruction, which takes a denormal factor or sum for zero."""
    tiny = torch.finfo(torch.float32).tiny
    factors = [t.where(~(t.abs() < tiny), t * 0) for t in tensors[:2]]
    expected = expect(op, [*factors, *tensors[2:]], attributes)
    if op == "attention":  # Only its scores use the instruction.
        return expected
    terms = tensors[1][0].numel() if op == "conv2d" else tensors[0].shape[-1]
    expected.tolerance = expected.tolerance + 1.13 * terms * tiny
    return expected


class _Problem:
    def __init__(self, op, tensors, attributes):
        self.op, self.given, self.attributes = op, tensors, attributes
        # Half types compute in f32 and round once.
        self.tensors = [
            t.float() if t.is_floating_point() and t.itemsize == 2 else t for t in tensors
        ]
        if self.tensors[0].is_floating_point():
            info = torch.finfo(self.tensors[0].dtype)
            self.eps, self.tiny, self.max = info.eps, info.tiny, info.max
            self.denormal = info.tiny * info.eps

    def call(self, *tensors, **attributes):
        return bind(self.op, tensors, self.attributes | attributes)()

    def wide(self):
        return [t.double() for t in self.tensors]

    def magnitudes(self):
        return [_finite(t).abs() for t in self.wide()]

    def answers(self):
        """In f64, the arbiter, and in f32, which overflows and underflows sooner."""
        own = [] if self.tensors[0].dtype == torch.float64 else [self.call(*self.tensors)]
        return [self.call(*self.wide()), *own]


def _exact(p):
    return Expected([p.call(*p.tensors)])


def _move(p):
    # As integers, since PyTorch has no `where` for u32.
    moved = p.call(*map(bits_of, p.given))
    return Expected([moved.view(p.given[-1].dtype)], sign="bits")


def _sqrt(p):
    # The correctly rounded value. PyTorch's, from MKL, is one place off on some processors.
    with np.errstate(invalid="ignore"):
        return Expected([torch.tensor(np.sqrt(p.tensors[0].numpy()))])


def _rem(p):
    # PyTorch's scalar formula. Its vector body gives NaN once the quotient overflows.
    a, b = p.tensors
    with np.errstate(invalid="ignore"):
        rest = torch.tensor(np.fmod(a.numpy(), b.numpy()))
    return Expected([torch.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)])


def _max_or_min(p):
    # Among zeros of both signs, PyTorch's choice depends on their positions.
    (x,) = p.tensors
    answer, direction = p.call(x), -1.0 if p.op == "min" else 1.0
    negative, positive = (p.call(((x == 0) & s) * direction) for s in (x.signbit(), ~x.signbit()))
    return Expected([answer, answer.where((answer != 0) | (negative * positive == 0), -answer)])


def _cast(p):
    (x,), to = p.tensors, DTYPES[p.attributes["to"]]
    if x.is_floating_point() and not to.is_floating_point and to != torch.bool:
        # PyTorch leaves NaN and values out of range undefined. Ours give 0, and saturate.
        info, whole = torch.iinfo(to), x.double().nan_to_num(0).trunc()
        answer = whole.clamp(info.min, info.max).long()
        return Expected([answer.masked_fill(whole >= float(info.max), info.max)])
    if to.is_floating_point and to.itemsize == 2 and x.dtype != torch.float32:
        # PyTorch rounds to f32 on the way. Rounding that step to odd makes it harmless.
        exact = x.numpy().astype(np.longdouble if x.dtype == torch.int64 else np.float64)
        near = x.float().numpy()
        inexact, beyond = (near < exact) | (near > exact), abs(near) > abs(exact)
        x = torch.tensor((near.view(np.int32) - beyond) | inexact).view(torch.float32)
    return Expected([p.call(x)])


def _function_tolerance(p, op, x, y):
    exponent = (bits_of(y) & 0x7FF << 52).view(torch.float64)
    # In f64 the arbiter has errors of its own.
    ulps = _ULPS + 2 * (p.tensors[0].dtype == torch.float64)
    tolerance = ulps * p.eps * exponent.clamp(min=p.tiny) * ((x != 0) | (y != 0))
    if op in ("gelu", "gelu_tanh"):  # 1 + erf and 1 + tanh cancel below zero.
        return tolerance + 2 * p.eps * (-x).clamp(0, 10)
    if op in ("sigmoid", "silu"):  # exp(-x) overflows about where the sigmoid stops being normal.
        factor = (-x).clamp(max=-math.log(p.denormal)) if op == "silu" else torch.ones_like(x)
        return tolerance + p.tiny * factor * ((x < math.log(p.tiny)) & x.isfinite())
    return tolerance


def _function(p):
    answers = p.answers()
    tolerance = _function_tolerance(p, p.op, p.tensors[0].double(), answers[0])
    # oneDNN's gelu, which PyTorch takes for dense f32, gives +0 where the native one gives -0.
    either_zero = p.op == "gelu" and p.tensors[0].dtype == torch.float32
    return Expected(answers, tolerance, "zero" if either_zero else "keep")


def _sum(p):
    (x,), answers = p.wide(), p.answers()
    tolerance = p.call(p.magnitudes()[0] * (_SUM_EPSILONS * p.eps))
    if p.op == "mean":
        tolerance += p.denormal * (answers[0] != 0).double()
    if answers[0].numel() == x.numel():  # With nothing to add, -0 is kept or made +0.
        answers += [x.view(answers[0].shape), x.view(answers[0].shape) + 0]
    return Expected(answers, tolerance)


def _dot_tolerance(p, terms, magnitude):
    return (4 + math.sqrt(terms)) * p.eps * magnitude + terms * p.denormal * (
        magnitude > 0
    ).double()


def _matmul(p):
    tolerance = _dot_tolerance(p, p.tensors[0].shape[-1], p.call(*p.magnitudes()))
    return Expected(p.answers(), tolerance, "zero")


def _linear(p):
    answers, act = p.answers(), p.attributes.get("act", "none")
    tolerance = _dot_tolerance(p, p.tensors[0].shape[-1] + 1, p.call(*p.magnitudes(), act="none"))
    if act not in ("none", "relu"):  # None has a slope above 1.13.
        before = p.call(*p.wide(), act="none")
        tolerance = 1.13 * tolerance + _function_tolerance(p, act, before, answers[0])
    return Expected(answers, tolerance, "zero")


def _softmax(p):
    (x,), answers = p.wide(), p.answers()
    if x.numel() == 0:
        return Expected(answers)
    # Subtracting the largest rounds, and exp turns that into a relative error.
    distance = _finite(x.amax(-1, keepdim=True) - x)
    tolerance = (_SUM_EPSILONS + distance) * p.eps * answers[0]
    underflows = (answers[0] < p.tiny) & x.isfinite()
    return Expected(answers, tolerance + p.tiny * underflows.double(), "keep")


def _layer_norm(p):
    (x, _, bias), answers = p.wide(), p.answers()
    size, weight_size, bias_size = p.magnitudes()
    variance = (x - x.mean(-1, keepdim=True)).square().mean(-1, keepdim=True)
    gain = _finite((variance + p.attributes.get("eps", 1e-5)).rsqrt()) * weight_size
    terms = _finite((size + size.mean(-1, keepdim=True)) * gain) + bias_size
    # Where squares overflow, PyTorch gives NaN or just the bias, by the row's length and values.
    overflows = (size.square().sum(-1, keepdim=True) > p.max) & x.isfinite().all(-1, keepdim=True)
    answers += [torch.where(overflows, other, answers[0]) for other in (math.nan, bias)]
    return Expected(answers, 8 * (p.eps * terms + p.denormal * (1 + gain)), "zero")


def _rms_norm(p):
    answers, (size, weight_size) = p.answers(), p.magnitudes()
    floor = p.denormal * (1 + weight_size) * (size != 0)
    return Expected(answers, _SUM_EPSILONS * p.eps * answers[0].abs() + floor, "keep")


def _attention(p):
    (q, k, v), (q_size, k_size, v_size) = p.wide()[:3], p.magnitudes()[:3]
    mask = [t.double() if t.is_floating_point() else t for t in p.tensors[3:]]
    queries, keys = q.shape[2], k.shape[2]
    if keys == 0 or q.numel() == 0:
        return Expected([q.new_zeros(*q.shape[:3], v.shape[3])], sign="zero")
    # PyTorch's plain formula and its flash kernel differ on NaN scores, and on masked keys.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        answers = [p.call(q, k, v, *mask)]
        weighted = _finite(p.call(q, k, v_size, *mask))
        weighted = weighted.maximum(p.call(_finite(q), _finite(k), v_size, *mask))
        if p.attributes.get("causal") and not k.isfinite().all():
            # Flash skips whole blocks of masked keys, so a NaN there may or may not be seen.
            seen = [(q[:, :, [i]], k[:, :, : i + 1], v[:, :, : i + 1]) for i in range(queries)]
            answers.append(torch.cat([p.call(*row, causal=False) for row in seen], 2))
    answers.append(p.call(*p.tensors))
    scale = abs(p.attributes.get("scale", q.shape[3] ** -0.5))
    scores = q_size @ k_size.repeat_interleave(q.shape[1] // k.shape[1], 1).mT * scale
    epsilons = _SUM_EPSILONS + math.sqrt(keys) + 2 * scores.amax(-1, keepdim=True)
    floor = keys * (p.denormal + p.tiny * v_size.max())
    return Expected(answers, epsilons * p.eps * weighted + floor, "zero")


def _conv2d(p):
    (x, w, *bias), answers = p.wide(), p.answers()
    if not w.isfinite().all():
        # PyTorch's native kernel multiplies the padding by an infinite weight. oneDNN skips it.
        total = _conv2d_skipping_padding(x, w, answers[0].shape, **p.attributes)
        answers.append(total + bias[0][:, None, None] if bias else total)
    return Expected(
        answers, _dot_tolerance(p, w[0].numel() + len(bias), p.call(*p.magnitudes())), "zero"
    )


def _conv2d_skipping_padding(x, w, shape, stride=1, padding=0, dilation=1, groups=1):
    (sy, sx), (py, px), (dy, dx) = (np.broadcast_to(n, 2) for n in (stride, padding, dilation))
    total = x.new_zeros(shape)
    for i, j in itertools.product(*map(range, w.shape[2:])):
        tap = F.pad(F.conv2d(x, w[:, :, i, j, None, None], groups=groups), (px, px, py, py))
        total += tap[:, :, i * dy :: sy, j * dx :: sx][:, :, : shape[2], : shape[3]]
    return total


_FUNCTIONS = "pow rsqrt tanh exp log sin cos sigmoid silu gelu gelu_tanh erf"
_RULES = {
    **dict.fromkeys(_FUNCTIONS.split(), _function),
    **dict.fromkeys(("sum", "mean", "reduce_sum_to"), _sum),
    **dict.fromkeys(("max", "min", "reduce_max_to"), _max_or_min),
    **dict.fromkeys(("copy", "where"), _move),
    "sqrt": _sqrt,
    "rem": _rem,
    "cast": _cast,
    "matmul": _matmul,
    "linear": _linear,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "attention": _attention,
    "conv2d": _conv2d,
}
