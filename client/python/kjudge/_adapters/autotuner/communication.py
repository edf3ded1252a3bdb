"""Recognises a kernel whose tuning needs every rank. One rank that tuned it alone would hang."""

import contextlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

from kjudge._base.revision import code_objects, is_foreign

IN_KERNELS = re.compile(r"(nv|roc|lib)shmem|symm_mem|signal_pad|multimem|heap_bases")
_IN_HOOKS = re.compile(r"all_?(reduce|gather)|barrier|broadcast_object|(nv|roc)shmem")


def sign_of_communication(tuner: Any) -> str:
    """A name in its code that shows it; empty if there is none."""
    hooks = [tuner.pre_hook, tuner.post_hook, tuner._do_bench, vars(tuner).get("do_bench")]
    hooks += [type(tuner)._bench, *(config.pre_hook for config in tuner.configs)]
    found = (
        *filter(IN_KERNELS.search, _names_under([tuner.base_fn])),
        *filter(_IN_HOOKS.search, _names_under(hooks)),
    )
    return min(found, default="")


def _names_under(pending: list[Any]) -> Iterator[str]:
    """In these functions, and in those that they name."""
    seen: set[Any] = set()
    while pending:
        function = pending.pop()
        for wrapped in ("func", "__func__", "fn"):  # A partial, a method, and a Triton function.
            function = getattr(function, wrapped, function)
        if not inspect.isfunction(function) or function in seen:
            continue
        seen.add(function)
        module = str(function.__module__)
        if is_foreign(module, function.__code__.co_filename, home=module.partition(".")[0]):
            yield from (module, function.__name__)
            continue
        for code in code_objects(function.__code__):
            yield from (*code.co_names, *code.co_varnames)
            pending += filter(callable, map(function.__globals__.get, code.co_names))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # An empty cell.
                pending += filter(callable, [cell.cell_contents])
