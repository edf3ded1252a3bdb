"""Inductor's choice of whether to pad a product's operands to aligned sizes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.fx_passes import pad_mm

from kjudge._adapters.inductor import hooks
from kjudge._adapters.inductor.contest import ANY_SIZE, Contest, decide, spell_sizes
from kjudge._judging import elements, torch_state
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import Expectation, Mismatch, Tolerance
from kjudge._judging.subject import Finding, Subject
from kjudge._judging.timing import HostTimer, Sample, timer_for
from kjudge._picks.choose import Lease

_PLAIN, _PADDED = "plain", "padded"
_CALLS = 8
_inductor: Any = pad_mm


def should_pad(match: Any, mat1: Any, mat2: Any, op: Any, input: Any = None) -> bool | None:
    """Takes fake tensors. With None, Inductor is to choose."""
    if getattr(config, "deterministic", False):
        return None
    are_free = tuple(_inductor.should_exclude_padding_time(match, m) for m in ("mat1", "mat2"))
    product = _Product(op, [] if input is None else [input], mat1, mat2, are_free)
    contest = product.describe()
    timer = timer_for(contest.device or "cpu")
    name = decide(
        contest,
        functools.partial(_Paddings, product),
        lambda name: _time(timer, name, product.calls()[name]).nanoseconds,
    )
    hooks.early_picks[dataclasses.astuple(contest)] = name
    return name == _PADDED if name else None


@dataclasses.dataclass(frozen=True)
class _Product:
    op: Any
    bias: list[Any]  # Of at most one.
    left: Any
    right: Any
    are_free: tuple[bool, ...]  # For each operand, whether what makes it can pad it too.

    @property
    def kind(self) -> str:
        return str(self.op.__name__)

    @property
    def lengths(self) -> list[int]:
        """What is added to m, k and n."""
        sizes = (*self.left.shape[-2:], self.right.shape[-1])
        return [
            _inductor.get_padded_length(n, _inductor.get_alignment_size(self.left)) for n in sizes
        ]

    def describe(self) -> Contest:
        fakes = (*self.bias, self.left, self.right)
        operands = tuple((t.dtype, _spelled(t.shape), _spelled(t.stride()), 0) for t in fakes)
        attributes: dict[str, Any] = {"free": "x" + "".join("01"[free] for free in self.are_free)}
        if any(isinstance(size, torch.SymInt) for fake in fakes for size in fake.shape):
            attributes["dynamic"] = True
        attributes |= torch_state.settings(torch)
        device = "" if self.left.device.type == "cpu" else str(self.left.device)
        family = f"pad_{self.kind}"
        return Contest(family, (_PLAIN, _PADDED), device, tuple(attributes.items()), operands)

    def calls(self) -> dict[str, Callable[[], Any]]:
        """On random operands."""
        draws = torch.Generator(self.left.device).manual_seed(0)
        *bias, left, right = (_random(t, draws) for t in (*self.bias, self.left, self.right))
        (m, k, n), is_bmm = self.lengths, self.kind == "bmm"
        pad_left = functools.partial(_inductor.pad_mat1, m_padded_length=m, k_padded_length=k)
        pad_right = functools.partial(_inductor.pad_mat2, k_padded_length=k, n_padded_length=n)
        padded = functools.partial(
            getattr(_inductor, f"pad_{self.kind}"),
            *bias,
            pad_left(left, is_bmm=is_bmm) if self.are_free[0] else left,
            pad_right(right, is_bmm=is_bmm) if self.are_free[1] else right,
            m,
            k,
            n,
            mat1_pre_padded=self.are_free[0],
            mat2_pre_padded=self.are_free[1],
        )
        return {_PLAIN: functools.partial(self.op, *bias, left, right), _PADDED: padded}


class _Paddings(Subject):
    has_own_timing = True

    def __init__(self, product: _Product, tolerance: Tolerance, device: str, lease: Lease) -> None:
        super().__init__(tolerance, device, lease)
        self._calls = product.calls()

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        unchecked = self.tolerance.check is False
        findings = {_PLAIN: Finding(unchecked=unchecked)}
        wanted = {"the output": self._run_once(_PLAIN, self._calls[_PLAIN])[0]}
        narrow = torch_state.reduced_precisions(torch, self.timer.device)
        unit = max(map(elements.unit_of, narrow), default=0)
        try:
            with callers_code:
                got = {"the output": self._run_once(_PADDED, self._calls[_PADDED])[0]}
            error = 0.0
            if callable(self.tolerance.check):
                self.tolerance.apply_own_check(got, wanted)
            elif not unchecked:
                error = Expectation(wanted, self.tolerance, unit).compare(got)
            findings[_PADDED] = Finding(error, unchecked=unchecked)
        except Mismatch as mismatch:
            findings[_PADDED] = Finding.wrong(mismatch)
        except Exception as raised:
            findings[_PADDED] = self.blame(raised)
        return findings

    def own_timing(self, name: str) -> Sample:
        return _time(self.timer, name, self._calls[name])

    def most_calls(self) -> int:
        return _CALLS

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        return [self._calls[name]] * count


def _time(timer: HostTimer, name: str, call: Callable[[], Any]) -> Sample:
    """As Inductor does, it charges the padded product a tenth more, for its memory."""
    factor = config.post_grad_fusion_options.get("shape_padding_multiplier", {}).get("value", 1.1)
    sample = timer.time([call] * _CALLS)
    return Sample(sample.nanoseconds * (factor if name == _PADDED else 1), sample.contended)


def _spelled(sizes: Sequence[Any]) -> tuple[int, ...]:
    exact = (size.node.expr if isinstance(size, torch.SymInt) else size for size in sizes)
    return spell_sizes(exact)


def _random(fake: Any, draws: torch.Generator) -> Any:
    shape, strides = ([_hint(n) for n in sizes] for sizes in (fake.shape, fake.stride()))
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    flat = torch.randn(span, dtype=fake.dtype, device=fake.device, generator=draws)
    return flat.as_strided(shape, strides)


def _hint(size: Any) -> int:
    """Without the guard that `int` would add."""
    return int((size.node.hint or ANY_SIZE) if isinstance(size, torch.SymInt) else size)
