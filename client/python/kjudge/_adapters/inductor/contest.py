"""One of Inductor's choices as a problem, and the ways to get its pick."""

import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy  # type: ignore[import-untyped]

from kjudge._adapters.external import ExternalOp, Request
from kjudge._adapters.inductor import hooks
from kjudge._adapters.presence import require_daemon
from kjudge._base import arrays
from kjudge._base.arguments import ProblemBuilder
from kjudge._base.problem import LONGEST_NAME, Operand, digest
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import Tolerance
from kjudge._judging.subject import Finding, Subject
from kjudge._judging.timing import HostTimer
from kjudge._launch.guard import Guard
from kjudge._launch.ranks import Accord, has_other_ranks
from kjudge._launch.settings import settings_for
from kjudge._picks.cache import Pick
from kjudge._picks.choose import Lease
from kjudge.errors import NotFound

# A dynamic size is spelled as this, since the ranks may each meet another one first.
ANY_SIZE = 256

MakeSubject = Callable[[Tolerance, str, Lease], Subject]


@dataclass(frozen=True)
class Contest:
    """Plain data, so that a cached graph can hold it and still be loaded without kjudge."""

    family: str  # "mm", "convolution", "reduction".
    variants: tuple[str, ...]  # The default first.
    device: str  # Empty for the host.
    attributes: tuple[tuple[str, Any], ...]
    operands: tuple[tuple[Any, tuple[int, ...], tuple[int, ...], int], ...] = ()
    excluded: tuple[str, ...] = ()
    kernel: str = ""  # Inductor's name for a kernel that it generated.

    @property
    def op(self) -> str:
        """A job's ranks must declare one set of variants for an op, so each set is another op."""
        family = re.sub(r"[^A-Za-z0-9_]", "_", self.family)[:200]
        return f"inductor.{family}.{digest(' '.join(self.variants))[:8]}"

    @property
    def settings(self) -> Any:
        names = [f"inductor.{name}" for name in (self.family, self.kernel) if name]
        return settings_for(self.op, *names)

    def describe(self) -> ProblemBuilder:
        builder, torch = ProblemBuilder(self.op), sys.modules["torch"]
        for dtype, shape, strides, offset in self.operands:
            like = torch.empty(0, dtype=dtype, device="meta")
            operand = Operand(arrays.operand_of(like).dtype, shape, strides, offset, self.device)
            builder.add_operand(operand, like)
        for name, value in self.attributes:
            builder.add_attribute(name, value)
        if self.kernel:
            builder.add_attribute("kernel", self.kernel)
        if self.excluded:
            builder.add_attribute("pruned", code_of(self.excluded))
        return builder


def code_of(texts: Iterable[str]) -> str:
    """An attribute that stands for generated code, less the addresses in it."""
    return "x" + digest(re.sub(r" at 0x[0-9a-f]+", "", "\n".join(texts)))


def spell_sizes(sizes: Iterable[Any]) -> tuple[int, ...]:
    fixed = (n.subs(dict.fromkeys(n.free_symbols, ANY_SIZE)) for n in map(sympy.sympify, sizes))
    return tuple(max(int(size), 0) for size in fixed)


def variant_name(text: str) -> str:
    word = re.sub(r"[^!-~]|['\"]", "", text)
    return word if len(word) <= LONGEST_NAME - 8 else f"{word[:200]}~{digest(word)}"


def decide(contest: Contest, make_subject: MakeSubject, time: Callable[[str], float]) -> str:
    """The variant to compile in, or "" where Inductor is to choose by itself.

    `time` is Inductor's own clock, for when kjudge is at fault and the ranks must still agree.
    """
    winner = _decide(contest, make_subject, time)
    hooks.record(dataclasses.astuple(contest), winner)
    return winner


def known_pick(contest: Contest) -> str:
    """The pick, or "" if it would take tuning. Then no default becomes the job's pick."""
    try:
        return _announce(contest, _fetch(contest, _NoTrial))
    except _NotTuned:
        return ""


def _decide(contest: Contest, make_subject: MakeSubject, time: Callable[[str], float]) -> str:
    with Guard() as guard:
        return "" if contest.settings.leave else _announce(contest, _fetch(contest, make_subject))
    names = [name for name in contest.variants if name not in contest.excluded]
    if isinstance(guard.fault, NotFound):  # All are ruled out, and the fastest may be a wrong one.
        guard.report(f"inductor.{contest.family}", "it takes the default")
        return names[0]
    if not has_other_ranks():
        guard.report(f"inductor.{contest.family}", "Inductor tunes by itself")
        return ""
    guard.report(f"inductor.{contest.family}", "the ranks settle it among themselves")
    accord = _accord(contest)
    if not accord.is_shared:
        return names[0]
    return str(accord.read() or accord.settle(min(names, key=time)))


def _accord(contest: Contest) -> Accord:
    return Accord(repr(dataclasses.replace(contest, device=contest.device.partition(":")[0])))


def _announce(contest: Contest, pick: Pick) -> str:
    """A rank that met a fault may have settled on another, which this one then follows."""
    settled = _accord(contest).announce(pick.name)
    is_sound = any(rival.name == settled and rival.verified for rival in pick.candidates)
    return settled if is_sound else pick.name


@functools.cache
def _op_named(name: str, tolerance: Tolerance) -> ExternalOp:
    return ExternalOp(name, "inductor", None, tolerance)


@functools.cache
def _revisions(op: ExternalOp, variants: tuple[str, ...], builds: bool) -> dict[str, int]:
    """Generated code differs from shape to shape, so it is part of the problem instead."""
    shared = op.revision(op.name, None, "inductor", op.check_parameters(), builds=builds)
    return dict.fromkeys(variants, shared)


def _fetch(contest: Contest, make_subject: MakeSubject) -> Pick:
    settings = contest.settings
    op = _op_named(contest.op, Tolerance(settings.rtol, settings.atol, settings.check))

    def subject_for(device: str, lease: Lease) -> Subject:
        # To time a contended result again, every loser would have to be compiled.
        return (_NoTrial if lease.order.retake else make_subject)(op.tolerance, device, lease)

    key = (op.token, contest)
    pick = op.fresh.get(key)
    if pick is None or (pick.hits >= pick.due and pick.needs_a_look()):
        require_daemon()
        request = Request(
            contest.describe(),
            {},
            contest.device,
            functools.partial(_revisions, op, contest.variants),
            subject_for,
            excluded=frozenset(contest.excluded),
            is_compiled_in=make_subject is not _NoTrial,
        )
        pick = op.fetch(key, request)
    pick.hits += 1
    return pick


class _NotTuned(Exception):
    pass


class _NeverQuiet(HostTimer):
    def is_quiet(self) -> bool:
        return False


class _NoTrial(Subject):
    """Gives its lease back unused."""

    def __init__(self, tolerance: Tolerance, _device: str, lease: Lease) -> None:
        super().__init__(tolerance, "cpu", lease)
        self.timer = _NeverQuiet()

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        with callers_code:
            raise _NotTuned

    def most_calls(self) -> int:
        return 0

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        return []
