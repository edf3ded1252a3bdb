"""Each kind of layer's call, as a problem of a built-in op."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from kjudge._base import arrays
from kjudge._base.problem import Operand, Problem, spell_number

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_EXACT_UP_TO = 16


class Unsupported(Exception):
    """Its text is the reason, for the summary."""


@dataclass(frozen=True)
class Recipe:
    problem: Problem
    varying: tuple[
        tuple[int, ...], ...
    ]  # For each operand, the axes that follow the model's input.
    shape: tuple[int, ...]  # Of the result, whose memory is the op's output.
    is_one_row: bool = False  # As in decoding, for which other kernels win.
    has_weights: bool = False  # Its second tensor, which a model reads from memory.
    memory_format: torch.memory_format = torch.contiguous_format

    def bucket(self) -> Problem:
        """Stands for the problems of nearly these sizes, which share a pick."""
        return self._with_sizes(_rounded_up)

    def family(self) -> str:
        """Equal for the problems whose picks are predicted from each other's."""
        return f"{self._with_sizes(lambda _: 2).line()} {self.is_one_row}"

    def _with_sizes(self, resize: Callable[[int], int]) -> Problem:
        def resized(view: Operand, axes: tuple[int, ...]) -> Operand:
            if not axes:
                return view
            shape = tuple(resize(n) if axis in axes else n for axis, n in enumerate(view.shape))
            if len(shape) == 2 and view.strides[0] == 1 and min(view.shape) > 1:
                return Operand(view.dtype, shape, (1, shape[0]))
            return Operand.contiguous(view.dtype, shape)

        return replace(
            self.problem, operands=tuple(map(resized, self.problem.operands, self.varying))
        )


def _rounded_up(size: int) -> int:
    """To 24, 32, 48, 64, 96 and so on."""
    step = 1 << max((size - 1).bit_length() - 2, 0)
    return size if size <= _EXACT_UP_TO else -(-size // step) * step


def why_unsupported(*tensors: Any) -> str:
    """Of floats that go into one kernel. Any but the first may be None."""
    for tensor in (tensor for tensor in tensors if tensor is not None):
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return f"a tensor is a {type(tensor).__name__}"
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device.type}, and only the CPU is supported"
        if not arrays.is_plain(tensor) or 0 in tensor.shape or not tensor.shape:
            return "a tensor is empty, a scalar, sparse or nested"
        if tensor.dtype not in _FLOATS:
            return f"there is no kernel for {tensor.dtype}"
        if tensor.dtype != tensors[0].dtype:
            return f"it mixes {tensors[0].dtype} and {tensor.dtype}"
    return ""


def _views(*tensors: Any) -> list[Operand]:
    if reason := why_unsupported(*tensors):
        raise Unsupported(reason)
    return [replace(arrays.operand_of(t), offset=0) for t in tensors if t is not None]


def _rows(x: torch.Tensor, view: Operand) -> Operand:
    """With its leading axes as one."""
    try:
        matrix = x.detach().view(-1, x.shape[-1])
    except RuntimeError:
        raise Unsupported("its input's rows are not evenly spaced") from None
    return Operand(view.dtype, tuple(matrix.shape), matrix.stride())


def _transposed(view: Operand) -> Operand:
    return Operand(view.dtype, view.shape[::-1], view.strides[::-1])


def product(is_transposed: bool, x: Any, weight: Any, bias: Any) -> Recipe:
    """Of x and the weights, or their transpose."""
    left, right, *added = _views(x, weight, bias)
    if len(right.shape) != 2:
        raise Unsupported("its weights are not a matrix")
    left, right = _rows(x, left), _transposed(right) if is_transposed else right
    problem = Problem("linear" if added else "matmul", (left, right, *added))
    shape = (*x.shape[:-1], right.shape[1])
    return Recipe(problem, ((0,), (), ()), shape, left.shape[0] == 1, has_weights=True)


def outer_product(a: Any, b: Any) -> Recipe:
    """Of the first's transpose and the second: a weight's gradient."""
    left, right = _views(a, b)
    problem = Problem("matmul", (_transposed(_rows(a, left)), _rows(b, right)))
    return Recipe(problem, ((1,), (0,)), (a.shape[-1], b.shape[-1]))


def convolution(settings: tuple[Any, ...], x: Any, weight: Any, bias: Any) -> Recipe:
    views = _views(x, weight, bias)
    stride, padding, dilation, groups = settings
    if isinstance(padding, str) or x.dim() != 4:
        raise Unsupported("its padding is a word, or its input has no batch")
    pairs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": (groups,)}
    attributes = {name: ",".join(map(str, pair)) for name, pair in pairs.items()}
    formats = {suggest_memory_format(tensor) for tensor in (x, weight)}
    layout = torch.channels_last if torch.channels_last in formats else torch.contiguous_format
    if layout == torch.channels_last:
        attributes["channels_last"] = "true"
    axes = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    sizes = [(n + 2 * pad - (taps - 1) * gap - 1) // step + 1 for n, taps, step, pad, gap in axes]
    problem, shape = Problem("conv2d", tuple(views), attributes), (len(x), len(weight), *sizes)
    return Recipe(problem, ((0, 2, 3), (), ()), shape, has_weights=True, memory_format=layout)


def by_rows(op: str, eps: float | None, x: Any, *parameters: Any) -> Recipe:
    """A norm over the last axis, or an activation."""
    view, *others = _views(x, *parameters)
    if len(others) < len(parameters) or any(len(other.shape) != 1 for other in others):
        raise Unsupported("it lacks a weight or a bias, or is over several axes")
    if not x.is_contiguous():
        raise Unsupported("its input is not contiguous")
    if parameters and eps is None:
        if x.dtype.itemsize < 4:
            raise Unsupported("it has no eps of its own")
        eps = torch.finfo(x.dtype).eps
    rows = Operand.contiguous(view.dtype, (x.numel() // x.shape[-1], x.shape[-1]))
    problem = Problem(op, (rows, *others), {} if eps is None else {"eps": spell_number(eps)})
    varying = (0,) if parameters else (0, 1)  # An activation's last axis may be an image's width.
    return Recipe(problem, (varying, (), ()), tuple(x.shape), rows.shape[0] == 1)


def attention(settings: tuple[Any, ...], q: Any, k: Any, v: Any, mask: Any) -> Recipe:
    is_causal, scale, shares_heads = settings
    has_flags = type(mask) is torch.Tensor and mask.dtype == torch.bool
    views = _views(q, k, v, None if has_flags else mask)
    if has_flags and mask.is_cpu and arrays.is_plain(mask):
        views.append(replace(arrays.operand_of(mask), offset=0))
    is_usual = all(t.dim() == 4 for t in (q, k, v)) and (shares_heads or q.shape[1] == k.shape[1])
    if not is_usual or (mask is not None and (is_causal or len(views) < 4 or mask.dim() < 2)):
        raise Unsupported("its tensors are not batch x heads x length x depth, with one mask")
    attributes = {"causal": "true"} if is_causal else {}
    if scale is not None:
        attributes["scale"] = spell_number(float(scale))
    of_mask = () if mask is None else tuple(a for a in range(mask.dim()) if a != mask.dim() - 3)
    problem = Problem("attention", tuple(views), attributes)
    shape = (*q.shape[:3], v.shape[3])
    return Recipe(problem, ((0, 2), (0, 2), (0, 2), of_mask), shape, q.shape[2] == 1)
