"""One variant for both passes of a reentrant checkpoint, although they are two problems.

The forward pass has no gradients, and its recomputation has. So the forward pass takes the pick of
the recomputations that followed it before, or the default until there has been one.
"""

import sys
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from kjudge._picks.cache import Pick

_MOST_PROBLEMS = 4096


@dataclass(frozen=True)
class _Use:
    pick: Pick
    forward_key: Hashable
    checked_for: frozenset[Hashable]  # The keys of the recomputations that it is the pick of.


@dataclass
class _Tape:
    """One op's calls in one checkpoint."""

    uses: list[_Use] = field(default_factory=list)
    replayed: int = 0

    def next_use(self, skipped: int) -> _Use:
        return self.uses[(self.replayed + skipped) % len(self.uses)]  # It may be run back twice.


class ReentrantPicks:
    """For one op."""

    def __init__(self, default: str) -> None:
        self._default = default
        self._tapes: weakref.WeakKeyDictionary[Any, _Tape] = weakref.WeakKeyDictionary()
        # Kept here, since each rank's cache goes stale at a moment of its own.
        self._recomputed_as: dict[Hashable, dict[Hashable, Pick]] = {}

    def settle(self, key: Hashable, own: Pick) -> Pick:
        """What a call uses in place of its `own` pick, if it is in such a checkpoint."""
        recording, replaying = _checkpoints()
        tape = None if replaying is None else self._tapes.get(replaying)
        if tape is None and not recording:
            return own
        use = self._plan(key, own) if tape is None else tape.next_use(0)
        if tape is not None:
            tape.replayed += 1
        for checkpoint in recording:
            self._tapes.setdefault(checkpoint, _Tape()).uses.append(use)
        if recording:
            return use.pick
        if key != use.forward_key:
            if len(self._recomputed_as) >= _MOST_PROBLEMS:
                self._recomputed_as.clear()
            self._recomputed_as.setdefault(use.forward_key, {})[key] = own
        return self._repeated(use, key, own)

    def foresee(self, key: Hashable, own: Pick, calls_before: int) -> Pick:
        """What `settle` will give after that many other calls. It changes nothing."""
        recording, replaying = _checkpoints()
        tape = None if replaying is None else self._tapes.get(replaying)
        if tape is None:
            return self._plan(key, own).pick if recording else own
        use = tape.next_use(calls_before)
        return use.pick if recording else self._repeated(use, key, own)

    def _repeated(self, use: _Use, key: Hashable, own: Pick) -> Pick:
        name = use.pick.candidates[0].name
        is_right = key in use.checked_for or name == self._default or _has_passed(name, own)
        return use.pick if is_right else own

    def _plan(self, key: Hashable, own: Pick) -> _Use:
        later = self._recomputed_as.get(key, {})
        picks = [own, *later.values()]
        wanted = {pick.candidates[0].name for pick in later.values()}
        usable = sorted(name for name in wanted if all(_has_passed(name, p) for p in picks))
        for name in (*usable, self._default):
            if chosen := tuple(c for c in own.candidates if c.name == name):
                return _Use(replace(own, candidates=chosen), key, frozenset(later))
        return _Use(own, key, frozenset())  # The default is banned, or far behind.


def _has_passed(name: str, pick: Pick) -> bool:
    first = pick.candidates[0]
    return name == first.name or any(c.name == name and c.verified for c in pick.candidates)


def _checkpoints() -> tuple[list[Any], Any]:
    """Those whose forward pass the caller is in, and the one whose recomputation it is in, if any.

    Megatron's and DeepSpeed's are autograd functions of the same name as torch's.
    """
    recording: list[Any] = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        code = frame.f_code
        if code.co_name in ("forward", "backward") and code.co_varnames[:1] == ("ctx",):
            context = frame.f_locals["ctx"]
            if type(context).__name__ == "CheckpointFunctionBackward":
                if code.co_name == "backward":
                    return recording, context
                if any(context.needs_input_grad):
                    recording.append(context)
    return recording, None
