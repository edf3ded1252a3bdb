"""The problems that each op is tried on."""

import itertools
import math
import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch_inputs import specials, values, view_of
from torch_ops import COMPARES, DTYPES

FLOATS = ("f32", "f64", "f16", "bf16")
_ALSO_ON_INTEGERS = ("add", "sub", "mul", "maximum", "minimum", *COMPARES)
_ARITY = dict.fromkeys((*_ALSO_ON_INTEGERS, "div", "pow", "rem", "matmul", "rms_norm", "conv2d"), 2)
_ARITY |= dict.fromkeys(("linear", "layer_norm", "attention"), 3)
_ACTIVATIONS = ("none", "relu", "gelu", "gelu_tanh", "silu")
_STREAMED_BYTES = 1 << 20  # Kernels that bypass the cache take no smaller output.


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict

    def __str__(self):
        pairs = (f"{name}={_spell(value)}" for name, value in self.attributes.items())
        return " ".join((self.op, *(view.spelling for view in self.inputs), *pairs))


def _spell(value):
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "scalar"
    return str(value).lower()


def promised_dtypes(op):
    """Each combination that must have a kernel: the inputs, then the output."""
    if op == "cast":
        return set(itertools.product(DTYPES, repeat=2))
    if op == "copy":
        return {(name, name) for name in DTYPES}
    if op == "where":
        return {(mask, name, name, name) for mask in ("u8", "bool") for name in DTYPES}
    names = (*FLOATS, "i32", "i64") if op in _ALSO_ON_INTEGERS else FLOATS
    promised = {(*[name] * _ARITY.get(op, 1), "u8" if op in COMPARES else name) for name in names}
    for name in FLOATS:
        promised |= {
            "linear": {(name,) * 3},
            "conv2d": {(name,) * 4},
            "attention": {(name,) * 5, (name, name, name, "bool", name)},
        }.get(op, set())
    for half in ("f16", "bf16"):
        if op in ("matmul", "linear"):
            promised.add(("f32", half, "f32"))
        if op == "linear":
            promised |= {("f32", half, "f32", "f32"), ("f32", half, half, "f32")}
    return promised


def cases(op, dtypes):
    """The same on every run, whichever other tests are selected."""
    make = _Maker(op, dtypes)
    if op == "linear" and len(make.inputs) == 2:
        return _unbiased_product(make)
    if op == "attention" and len(make.inputs) == 4:
        return _masked_attention(make)
    return _FAMILIES.get(op, _elementwise)(make)


class _Maker:
    def __init__(self, op, dtypes):
        self.op, self.inputs, self.output = op, dtypes[:-1], dtypes[-1]
        self.rng = np.random.default_rng(zlib.crc32(" ".join((op, *dtypes)).encode()))
        self.streamed_elements = _STREAMED_BYTES // DTYPES[self.output].itemsize

    def __call__(self, shapes, kinds="normal", layouts="dense", **attributes):
        """Each of the three is a list with an entry an input, or one entry for all of them."""
        shapes, kinds = self._each(shapes), self._each(kinds)
        tensors = [values(self.rng, *each) for each in zip(self.inputs, shapes, kinds, strict=True)]
        return self.of(tensors, layouts, **attributes)

    def of(self, tensors, layouts="dense", **attributes):
        operands = zip(self.inputs, tensors, self._each(layouts), strict=True)
        attributes |= {"to": self.output} if self.op == "cast" else {}
        return Case(self.op, [view_of(self.rng, *each) for each in operands], attributes)

    def _each(self, value):
        count = len(self.inputs)
        return value[:count] if isinstance(value, list) else [value] * count

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def shape(self, least_rank=0):
        rank = self.rng.integers(least_rank, 4)
        return (*(self.choice(1, 2, 3, 5) for _ in range(rank)), self.choice(1, 3, 8, 17, 33, 70))

    def broadcastable_to(self, shape):
        return tuple(self.choice(n, n, 1) for n in shape[self.choice(0, 0, 1, len(shape)) :])


def _elementwise(make):
    if len(make.inputs) == 1:
        yield make.of([specials(make.inputs[0])])
        if (dtype := DTYPES[make.inputs[0]]).itemsize == 2:
            yield make.of([torch.arange(1 << 16).short().view(dtype)])
    elif len(make.inputs) == 2:
        # Every pair, both as whole rows and with either operand broadcast.
        a, b = (specials(name) for name in make.inputs)
        yield make.of([a.repeat_interleave(len(b)), b.repeat(len(a))])
        yield make.of([a[:, None], b])
        yield make.of([a, b[:, None]])
        for scalar in (0, 0.5, 1, 2, 3, -0.5, -1, -2) if make.op == "pow" else ():
            yield make.of([a, b.new_tensor(scalar)])
    for shape in [(), (0,), (3, 0, 2), (1,), (7,), (31,), (64,)]:
        yield make(shape, "mixed")
    yield make((1031,), "normal", "offset")
    for kind in ("wide", "spread", "denormal") if make.inputs[-1] in FLOATS else ():
        yield make((4099,), kind)
    yield make((67, 35), "mixed", ["T", "dense", "T"])
    yield make([(130, 259), (), (130, 1)], "mixed", "random")
    for _ in range(3 if make.op == "cast" else 10):
        shape = make.shape()
        shapes = [shape, *(make.broadcastable_to(shape) for _ in make.inputs[1:])]
        yield make([shapes[i] for i in make.rng.permutation(len(shapes))], "mixed", "random")
    yield make((make.streamed_elements + 37,), "mixed", "offset")
    # Rows of an odd length start at every alignment.
    rows = make.streamed_elements // 1021 + 1
    if len(make.inputs) > 1:
        yield make([(rows, 1021), (1021,), (rows, 1)], "mixed")
    elif make.op in ("copy", "neg"):
        yield make((rows, 1021), "mixed", "T")
        yield make((rows, 1021), "mixed", "random")


def _reduction(make):
    def reduce(shape, axes, kind, layout="dense"):
        keep = make.choice(False, True)
        if not make.op.endswith("_to"):
            return make(shape, kind, layout, **({"axes": axes} if axes else {}), keepdim=keep)
        reduced = {axis % len(shape) for axis in axes} or range(len(shape))
        target = [1 if axis in reduced else n for axis, n in enumerate(shape)]
        while not keep and target[:1] == [1]:
            del target[0]
        return make(shape, kind, layout, shape=tuple(target))

    kinds = ["normal", "spiked", "masked", "negative", "huge", "largest", "denormal"]
    for kind in [*kinds, "zeros", "negative zeros"]:
        for shape, axes in [((), ()), ((67,), ()), ((9, 1), (1,)), ((35, 3), (1,))]:
            yield reduce(shape, axes, kind)
        for shape, axes in [((19, 131), (-1,)), ((19, 131), (0,)), ((5, 7, 9), (0, 2))]:
            yield reduce(shape, axes, kind)
    yield reduce((0, 3), (1,), "normal")
    if "sum" in make.op or make.op == "mean":
        yield reduce((0, 3), (0,), "normal")
        yield reduce((2, 0), (), "normal")
    for shape, axes in [((500_003,), ()), ((50_001, 3), (0,)), ((3, 50_001), (1,))]:
        yield reduce(shape, axes, "normal" if make.output == "f16" else "shifted")
    for axes in [(), (0,), (1,), (2,)]:
        yield reduce((13, 70, 131), axes, "spiked")
    for _ in range(25):
        shape = make.shape()
        axes = tuple(axis for axis in range(len(shape)) if make.choice(False, True))
        yield reduce(shape, axes, make.choice("normal", "spiked"), "random")


def _product(make):
    activations = itertools.cycle(_ACTIVATIONS)

    def product(a, b, kinds="normal", layouts="dense", act=None):
        attributes = {"act": act or next(activations)} if make.op == "linear" else {}
        return make([a, b, b[-1:]], kinds, layouts, **attributes)

    for weights in ("dense", "T"):
        layouts = ["dense", weights, "dense"]
        for m in range(1, 17):
            k, n = make.choice(8, 37, 64, 131), make.choice(5, 33, 64, 150)
            yield product((m, k), (k, n), make.choice("normal", "spiked"), layouts)
        for m, k, n in [(1, 1, 1), (1, 1031, 259), (4, 259, 1031), (5, 4099, 7), (33, 300, 17)]:
            yield product((m, k), (k, n), "normal", layouts)
        for m, k, n in [(17, 9, 21), (64, 64, 64), (131, 45, 33), (150, 270, 290)]:
            yield product((m, k), (k, n), "spiked", layouts)
        for m, kind in itertools.product((3, 21), ("huge", "denormal", "zeros", "wide")):
            yield product((m, 19), (19, 35), [kind, "normal", kind], layouts, "none")
            yield product((m, 19), (19, 35), ["normal", kind, "normal"], layouts)
    for m, act in itertools.product((2, 19), _ACTIVATIONS if make.op == "linear" else ["none"]):
        yield product((m, 7), (7, 41), ["normal", "normal", "spiked"], act=act)
        yield product((m, 0), (0, 9), act=act)
    for a, b in [((0, 5), (5, 2)), ((3, 5), (5, 0)), ((0, 3, 5), (5, 2)), ((33,), (33, 5))]:
        yield product(a, b)
    for a in [(3, 1, 40), (3, 5, 40), (2, 3, 20, 40), (2, 131, 40)]:
        yield product(a, (40, 19), "spiked")
    yield product((make.streamed_elements // 521 + 1, 3), (3, 521))
    if make.op == "matmul":
        yield product((7,), (7,))
        yield product((2, 9, 67), (67,))
        yield product((2, 1, 4, 6), (3, 6, 5), "spiked", "T")
        for m, weights in itertools.product((1, 4, 20), ("dense", "T")):
            yield product((5, m, 33), (5, 33, 18), "spiked", ["dense", weights])
    for _ in range(16):
        m, k, n = (make.choice(1, 2, 7, 16, 33) for _ in range(3))
        batch = make.choice((), (3,), (2, 3))
        weight_batch = make.broadcastable_to(batch) if make.op == "matmul" else ()
        yield product((*batch, m, k), (*weight_batch, k, n), layouts="random")


def _unbiased_product(make):
    for m, act, weights in zip((1, 3, 16, 21, 131), _ACTIVATIONS, itertools.cycle(("dense", "T"))):
        yield make([(m, 37), (37, 33)], "spiked", ["dense", weights], act=act)
        yield make([(2, m, 0), (0, 5)], act=act)


def _masked_attention(make):
    for queries, keys, depth in [(1, 531, 8), (3, 7, 5), (70, 200, 16), (5, 9, 1031)]:
        q, k = (2, 4, queries, depth), (2, 2, keys, depth)
        for mask in [(queries, keys), (2, 1, 1, keys), (2, 4, queries, keys), (queries, 1)]:
            kinds = ["normal", "normal", make.choice("normal", "spiked")]
            kinds.append("normal" if make.inputs[3] == "bool" else "masked")
            yield make([q, k, k, mask], kinds, ["dense"] * 3 + [make.choice("dense", "T")])


def _rows(make):
    def rows(shape, kind="normal", layout="dense", others="normal"):
        options = {} if make.op == "softmax" else make.choice({}, {"eps": 0.5}, {"eps": 1e-12})
        return make([shape, shape[-1:], shape[-1:]], [kind, others, others], layout, **options)

    kinds = ["normal", "spiked", "masked", "wide", "shifted", "huge", "largest", "denormal"]
    for kind, width in itertools.product([*kinds, "zeros"], (1, 2, 7, 64, 131, 5003)):
        yield rows((7, width), kind)
    for shape in [(0, 5), (3, 0), (67,), (2, 40_003), (make.streamed_elements // 1021 + 1, 1021)]:
        yield rows(shape)
    if make.op == "softmax":
        yield rows(())
        yield rows((300, 3), "mixed")
    else:
        yield rows((5, 35), others="spiked")
    for _ in range(16):
        yield rows(make.shape(), make.choice("normal", "spiked"), "random")


def _attention(make):
    def attend(batch, heads, key_heads, queries, keys, d, value_d, *rest, **attributes):
        q, k = (batch, heads, queries, d), (batch, key_heads, keys, d)
        return make([q, k, (*k[:3], value_d)], *rest, **attributes)

    for causal in (False, True):
        for sizes in [
            (1, 1, 1, 1, 1, 1, 1),
            (2, 4, 4, 1, 131, 64, 64),
            (1, 8, 2, 1, 1031, 32, 32),
            (1, 6, 1, 3, 70, 17, 5),
            (1, 4, 2, 8, 8, 128, 128),
            (2, 2, 2, 17, 17, 7, 19),
            (1, 4, 2, 70, 33, 40, 40),
            (1, 2, 1, 33, 600, 16, 24),
            (1, 2, 2, 300, 300, 64, 64),
            (1, 1, 1, 20, 20, 259, 259),
            (1, 1, 1, 5, 9, 1031, 3),
            (0, 2, 2, 3, 3, 4, 4),
            (1, 2, 2, 0, 3, 4, 4),
            (1, 2, 1, 3, 0, 4, 5),
            (1, 2, 2, 40, 0, 4, 4),
        ]:
            yield attend(*sizes, causal=causal)
        for queries in (1, 3, 37):
            sizes = (2, 4, 2, queries, 41, 9, 9)
            for kinds in [
                ["spiked", "normal", "normal"],
                ["normal", "spiked", "normal"],
                ["normal", "normal", "spiked"],
                ["wide", "wide", "normal"],
                ["normal", "normal", "huge"],
                ["denormal", "normal", "denormal"],
            ]:
                yield attend(*sizes, kinds, causal=causal)
            for scale in (0.5, 0.0, -2.0):
                yield attend(*sizes, causal=causal, scale=scale)
        # Keys that score -inf, and some rows with no other.
        for queries, keys in itertools.product((1, 20), (2, 150)):
            kinds = ["shifted", "masked", "normal"]
            yield attend(4, 2, 2, queries, keys, 1, 1, kinds, causal=causal, scale=1e-3)
    for _ in range(16):
        key_heads = make.choice(1, 2)
        heads = (make.choice(1, 2), key_heads * make.choice(1, 3), key_heads)
        sizes = (make.choice(1, 3, 16, 35) for _ in range(4))
        yield attend(*heads, *sizes, "normal", "random", causal=make.choice(False, True))


def _conv2d(make):
    def convolve(x, w, *rest, **attributes):
        return make([x, w, w[:1]], *rest, **attributes)

    for x, w, attributes in [
        ((1, 1, 1, 1), (1, 1, 1, 1), {}),
        ((2, 3, 9, 11), (5, 3, 3, 3), {}),
        ((1, 16, 14, 14), (32, 16, 3, 3), {"padding": 1}),
        ((1, 3, 33, 37), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 4, 12, 19), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 0), "groups": 2}),
        ((1, 5, 13, 21), (7, 5, 3, 3), {"dilation": (2, 3), "padding": 2}),
        ((2, 19, 7, 9), (21, 19, 1, 1), {}),
        ((1, 8, 7, 9), (4, 4, 1, 1), {"stride": 2, "padding": 1, "groups": 2}),
        ((2, 17, 10, 35), (17, 1, 3, 3), {"padding": 1, "groups": 17}),
        ((1, 8, 15, 41), (16, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 8}),
        ((1, 6, 9, 20), (6, 1, 3, 3), {"dilation": 2, "padding": 5, "groups": 6}),
        ((3, 7, 4, 5), (9, 7, 4, 5), {}),
    ]:
        odd = [["huge", "normal"], ["normal", "denormal"]] if len(make.inputs) == 2 else []
        for kinds in ["normal", "spiked", *odd]:
            yield convolve(x, w, kinds, **attributes)
        yield convolve(x, w, "normal", "random", **attributes)
        yield convolve(x, w, channels_last=True, **attributes)
    yield convolve((0, 2, 5, 5), (3, 2, 3, 3))
    yield convolve((1, 70, 20, 23), (67, 70, 3, 3), padding=1)
    side = math.isqrt(make.streamed_elements // 16) + 1
    yield convolve((1, 2, side, side), (16, 2, 3, 3), padding=1)
    for _ in range(12):
        groups, channels = make.choice(1, 1, 2, 5), make.choice(1, 3, 8)
        x = (make.choice(1, 2), groups * channels, make.choice(7, 10), make.choice(7, 20))
        w = (groups * make.choice(1, 3, 8), channels, make.choice(1, 2, 3), make.choice(1, 3, 4))
        ranges = {"stride": (1, 1, 2, 3), "padding": (0, 1, 4), "dilation": (1, 2)}
        pairs = {name: (make.choice(*some), make.choice(*some)) for name, some in ranges.items()}
        yield convolve(x, w, "normal", "random", groups=groups, **pairs)


_FAMILIES = {
    **dict.fromkeys(("sum", "mean", "max", "min", "reduce_sum_to", "reduce_max_to"), _reduction),
    **dict.fromkeys(("matmul", "linear"), _product),
    **dict.fromkeys(("softmax", "layer_norm", "rms_norm"), _rows),
    "attention": _attention,
    "conv2d": _conv2d,
}
