"""Lets a graph run only while the variants in it are the picks for the call's problems."""

import time
import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch
from torch._dynamo.source import ShapeEnvSource
from torch._guards import CompileContext, Guard, TracingContext

from kjudge._adapters.dynamo.inputs import Locals
from kjudge._adapters.dynamo.site import AnyOp, Site
from kjudge._judging import torch_state
from kjudge._picks.cache import Pick

_Found = tuple[AnyOp, Hashable, Pick]


class _Interruption:
    """Dynamo takes a guard's exception for a failure, so the compile that follows raises it."""

    _LASTS = 1.0  # Seconds, in which Dynamo goes through its other guards.

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._when = 0.0

    def keep(self, error: BaseException) -> None:
        self.error, self._when = error, time.monotonic()

    def is_recent(self) -> bool:
        if time.monotonic() - self._when >= self._LASTS:
            self.error = None
        return self.error is not None

    def throw(self) -> None:
        error, self.error = self.error, None
        if error is not None:
            raise error


interruption = _Interruption()


class _AfterShapes(Guard):
    """Guards of one source run in the order of their names' lengths, and the shapes' has none."""

    @property
    def name(self) -> str:
        return "'kjudge'"


class PickGuard:
    """For one graph, with all its calls of ops."""

    def __init__(self) -> None:
        self._sites: list[Site] = []
        self._traced: list[_Found] = []  # For the call that compiles the graph.
        self._compiling = weakref.ref(CompileContext.get())
        self._matched_objects: dict[str, Any] = {}
        self._counts = True

    def install(self) -> None:
        # The guards are a set, which takes one with the same name and function for the same.
        guard = _AfterShapes(ShapeEnvSource(), lambda builder, _: self._build(builder))
        TracingContext.get().guards_context.dynamo_guards.add(guard)

    def pick_for(self, site: Site, frame: Locals, prefer: str) -> str:
        """Adds a site to the graph, and returns the variant to trace there."""
        self._sites.append(site)
        self._traced.append(site.look_up(frame, prefer))
        site.compiled = site.variant_for(self._traced[-1][0], _in_force(self._traced)[-1])
        return site.compiled

    def spare_the_limit(self) -> None:
        """Takes the graph out of the count for torch's recompile limit, which is the user's.

        That counts only the graphs whose matched objects are the call's, and no call has this one.
        """
        self._counts = False
        self._matched_objects["kjudge's pick"] = weakref.ref(PickGuard)

    def _build(self, builder: Any) -> None:
        self._matched_objects = builder.id_matched_objs
        if not self._counts:
            self.spare_the_limit()
        if self._traced:
            self._commit(self._traced, _in_force(self._traced))
            self._traced = []
        why = ["kjudge's pick for an op is not the variant in this graph"]
        builder.add_python_lambda_leaf_guard_to_root(["holds(L)"], why, {"holds": self._holds})

    def _holds(self, frame: Locals) -> bool:
        # Dynamo tries a new guard, and takes a failure for a bug. But a ban may come at any time.
        if (compiling := self._compiling()) is not None and compiling is CompileContext.try_get():
            return True
        if interruption.error is not None and interruption.is_recent():
            return False
        try:
            found = [site.look_up(frame) for site in self._sites]
        except BaseException as error:
            interruption.keep(error)
            return False
        picks = _in_force(found)
        for site, (op, _, _), pick in zip(self._sites, found, picks, strict=True):
            if site.variant_for(op, pick) != site.compiled:
                self.spare_the_limit()
                return False
        self._commit(found, picks)
        return True

    def _commit(self, found: list[_Found], picks: list[Pick]) -> None:
        region, is_reentrant = _checkpointing()
        for site, (op, key, own), pick in zip(self._sites, found, picks, strict=True):
            site.confirm(key, own)
            own.hits += 1
            if region is not None:
                region.setdefault(key, pick)
            elif is_reentrant:
                op._reentrant.settle(key, own)


def _checkpointing() -> tuple[dict[Hashable, Pick] | None, bool]:
    """Around the compiled function. A checkpoint inside it is part of the graph."""
    reader = torch_state.reader(torch)
    return reader.region(), reader.may_be_in_reentrant_checkpoint()


def _in_force(found: list[_Found]) -> list[Pick]:
    """A recomputation repeats the picks of its forward pass. This changes nothing."""
    region, is_reentrant = _checkpointing()
    if region is not None:
        return [region.get(key, pick) for _, key, pick in found]
    if not is_reentrant:
        return [pick for _, _, pick in found]
    picks: list[Pick] = []
    earlier: Counter[object] = Counter()
    for op, key, pick in found:
        picks.append(op._reentrant.foresee(key, pick, earlier[op._reentrant]))
        earlier[op._reentrant] += 1
    return picks
