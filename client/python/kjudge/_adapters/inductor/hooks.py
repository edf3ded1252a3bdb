"""Every place where kjudge enters Inductor.

Compile workers import this too, so each hook imports what it needs when it is first called.
"""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from kjudge._launch.guard import Guard
from kjudge._launch.ranks import has_other_ranks

# On a graph that is being lowered, and on the compiled one: its contests and their winners.
RECORD = "_kjudge_picks"
UNKNOWN_PICK = (None, "")

# By the id of a kernel's metadata, which is kept too so that the id stays its own.
offered_configs: dict[int, tuple[Any, list[Any]]] = {}

# Picks that are made before there is a graph, for the next one to record.
early_picks: dict[Any, str] = {}

_Hook = Callable[..., Any]


def _around(owner: Any, name: str) -> Callable[[_Hook], None]:
    """Replaces a function with the hook, which gets the original as its first argument."""

    def replace(hook: _Hook) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs)

        is_static = inspect.ismethod(original) or isinstance(vars(owner).get(name), staticmethod)
        setattr(owner, name, staticmethod(hooked) if is_static else hooked)

    return replace


def record(contest: Any, winner: str) -> None:
    """Notes a pick on the graph that is being compiled, if there is one."""
    virtualized = sys.modules.get("torch._inductor.virtualized")
    graph: Any = virtualized and virtualized.V.graph
    while hasattr(graph, "parent"):
        graph = graph.parent
    if hasattr(graph, "sizevars"):
        vars(graph).setdefault(RECORD, []).append((contest, winner))


def take_templates(module: ModuleType) -> None:
    @_around(module.AlgorithmSelectorCache, "__call__")
    def _(original: _Hook, selector: Any, name: str, choices: Any, *args: Any, **kw: Any) -> Any:
        select = None
        if len(choices) > 1:
            with Guard() as guard:
                from kjudge._adapters.inductor import templates

                call = inspect.signature(original).bind(selector, name, choices, *args, **kw)
                select = templates.settle(original, call.arguments)
            if guard.fault is not None:
                record(*UNKNOWN_PICK)
                if has_other_ranks():
                    choices = choices[:1]
                guard.report(f"inductor.{name}", _instead())
        return select() if select else original(selector, name, choices, *args, **kw)


class _PaddingKey(str):
    """Carries a product from where Inductor names it to where it looks for an earlier decision."""

    product: tuple[Any, ...]


def take_padding(module: ModuleType) -> None:
    @_around(module, "should_pad_bench_key")
    def _(original: _Hook, *args: Any, **kwargs: Any) -> str:
        key = _PaddingKey(original(*args, **kwargs))
        key.product = args
        return key

    @_around(module, "get_cached_should_pad")
    def _(original: _Hook, key: Any) -> Any:
        decision = None
        with Guard() as guard:
            from kjudge._adapters.inductor import padding

            decision = padding.should_pad(*key.product)
        if guard.fault is not None:
            early_picks.update([UNKNOWN_PICK])
            decision = False if has_other_ranks() else None
            guard.report("inductor's padding", _instead())
        return original(key) if decision is None else decision


def take_graph_cache() -> None:
    cache = sys.modules["torch._inductor.codecache"].FxGraphCache

    def may_serve(graph: Any) -> bool:
        if getattr(graph, RECORD, None) == []:
            return True
        with Guard() as guard:
            from kjudge._adapters.inductor import graph_cache

            return graph_cache.may_serve(graph)
        guard.report("a cached graph", "it is used only if there are no other ranks")
        return not has_other_ranks()

    @_around(sys.modules["torch._inductor.output_code"].CompiledFxGraph, "__init__")
    def _(original: _Hook, compiled: Any, function: Any, graph: Any, *args: Any, **kw: Any) -> None:
        original(compiled, function, graph, *args, **kw)
        setattr(compiled, RECORD, [*getattr(graph, RECORD, ()), *early_picks.items()])
        early_picks.clear()

    @_around(cache, "iterate_over_candidates")
    def _(original: _Hook, *args: Any, **kwargs: Any) -> Iterator[Any]:
        return (entry for entry in original(*args, **kwargs) if may_serve(entry[0]))

    @_around(cache, "cache_hit_post_compile")
    def _(original: _Hook, graph: Any, cache_info: Any, *args: Any, **kwargs: Any) -> Any:
        # Such a graph lies inside AOTAutograd's entry, and is never looked up.
        is_bundled = sys.modules["torch._functorch.config"].bundled_autograd_cache
        if is_bundled and not may_serve(graph):
            return None, cache_info
        return original(graph, cache_info, *args, **kwargs)


def take_compiles() -> None:
    @_around(sys.modules["torch._inductor.async_compile"].AsyncCompile, "triton")
    def _(original: _Hook, pool: Any, kernel_name: str, source_code: str, *a: Any, **k: Any) -> Any:
        # It only saves compiles, and the first launch reports a fault that matters.
        with Guard():
            if "@triton_heuristics.template(" not in source_code:
                from kjudge._adapters.inductor import autotuner

                autotuner.compile_only_the_winner(kernel_name, source_code)
        return original(pool, kernel_name, source_code, *a, **k)


def take_autotuner(module: ModuleType) -> None:
    @_around(module, "check_autotune_cache")
    def _(
        original: _Hook, configs: Any, filename: Any, inductor_meta: Any, *a: Any, **k: Any
    ) -> Any:
        with Guard():
            offered_configs.setdefault(id(inductor_meta), (inductor_meta, copy.deepcopy(configs)))
        return original(configs, filename, inductor_meta, *a, **k)

    @_around(module.CachingAutotuner, "precompile")
    def _(original: _Hook, tuner: Any, *args: Any, **kwargs: Any) -> None:
        original(tuner, *args, **kwargs)
        # Inductor's own cache may have left one launcher, which nobody has agreed on. With two,
        # the first launch asks us, and later ones need no hook in their way.
        with Guard():
            if len(tuner.launchers) == 1 and is_shared(tuner) and not _has_settled(tuner):
                tuner.launchers = tuner.launchers * 2

    @_around(module.CachingAutotuner, "autotune_to_one_config")
    def _(original: _Hook, tuner: Any, *args: Any, **kwargs: Any) -> None:
        tuner.launchers = list(dict.fromkeys(tuner.launchers))
        with Guard() as guard:
            if is_shared(tuner):
                from kjudge._adapters.inductor import autotuner

                autotuner.settle(tuner, args, kwargs)
        if guard.fault is not None:
            record(*UNKNOWN_PICK)
            if has_other_ranks():
                tuner.launchers = tuner.launchers[:1]
                tuner.launchers[0].config.found_by_coordesc = True
            guard.report("inductor's autotuner", _instead())
        if len(tuner.launchers) > 1:
            original(tuner, *args, **kwargs)


def is_shared(tuner: Any) -> bool:
    """Not a template, nor a kernel whose config the program has stated or tunes in another way."""
    return not (
        tuner.heuristic_type.name in ("TEMPLATE", "FIXED")
        or tuner.triton_interpret
        or any(map(tuner.inductor_meta.get, ("combo_tuning_groups", "incremental_autotune")))
        or getattr(sys.modules["torch._inductor.config"], "autotune_lookup_table", None)
    )


def _has_settled(tuner: Any) -> bool:
    return getattr(tuner.launchers[0], "is_kjudges", False)


def _instead() -> str:
    return "every rank takes the first choice" if has_other_ranks() else "Inductor tunes by itself"
