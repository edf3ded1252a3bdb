"""Whether a graph from Inductor's cache may be used, given the picks that are compiled into it."""

import inspect
from typing import Any

import torch

from kjudge._adapters.inductor import hooks
from kjudge._adapters.inductor.contest import Contest, known_pick


def may_serve(graph: Any) -> bool:
    if not _can_compile_afresh():
        return True
    picks = getattr(graph, hooks.RECORD, None)
    if picks is None:  # It was compiled without kjudge.
        config = torch._inductor.config
        was_timed = (graph.counter_deltas or {}).get("select_algorithm_autotune")
        may_be_padded = config.shape_padding and set(graph.device_types) - {"cpu"}
        return not (config.max_autotune or config.max_autotune_gemm or was_timed or may_be_padded)
    return all(fields and _stands(Contest(*fields), winner) for fields, winner in picks)


def _stands(contest: Contest, winner: str) -> bool:
    return contest.settings.leave or (bool(winner) and known_pick(contest) == winner)


def _can_compile_afresh() -> bool:
    """A program that loads a saved artifact has no graph to compile, and a miss would end it."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "torch._inductor.compile_fx":
        frame = frame.f_back
    return frame is not None and not torch._functorch.config.strict_autograd_cache
