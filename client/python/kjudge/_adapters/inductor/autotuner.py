"""Inductor's autotuner of pointwise kernels, reductions and the program's own Triton kernels."""

import math
import weakref
from collections.abc import Mapping
from typing import Any

from torch._inductor.codecache import PyCodeCache

from kjudge._adapters.inductor import hooks
from kjudge._adapters.inductor.contest import Contest, decide, known_pick
from kjudge._adapters.inductor.launchers import GeneratedKernels, Launchers
from kjudge._adapters.inductor.search import Search, name_of
from kjudge._judging.compare import Tolerance
from kjudge._launch.guard import say_once
from kjudge._picks.choose import Lease

_looked_at: "weakref.WeakSet[Any]" = weakref.WeakSet()


def compile_only_the_winner(kernel_name: str, source: str) -> None:
    """Before a kernel is compiled. It only gives a hint, since the first launch decides."""
    tuner = getattr(PyCodeCache.load(source), kernel_name)
    if tuner in _looked_at or not tuner.configs or not hooks.is_shared(tuner):
        return
    _looked_at.add(tuner)
    search = Search(tuner)
    if search.has_choices and not search.communicates and (winner := search.run(_known)):
        tuner.configs = [winner]
        _tell_inductors_cache(tuner, winner, search)  # Which is where its workers look.


def settle(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """At a kernel's first launch. Leaves it one launcher, unless Inductor is to choose."""
    # One that came from a worker or a cache has lost its function and its other configs.
    origin = tuner._reload_kernel() if hasattr(tuner, "_reload_kernel") else tuner
    search = Search(origin)
    if not (search.has_choices or (search.halves and _was_halved(tuner, search))):
        return
    if search.communicates:
        say_once(f"{origin.fn.__name__} seems to communicate between ranks, so Inductor tunes it")
        return
    if tuner.fn.fn is None:
        tuner.fn = origin.fn
    launchers = Launchers(tuner)

    def choose(contest: Contest, configs: Mapping[str, Any]) -> str:
        def time(name: str) -> float:
            try:
                return float(tuner.bench(launchers.of(configs[name]), *args, **kwargs))
            except Exception:  # Inductor passes over a config that does not compile or fit.
                return math.inf
            finally:
                tuner.reset_to_zero_args(*args, **kwargs)

        def subject(tolerance: Tolerance, device: str, lease: Lease) -> GeneratedKernels:
            witnesses = search.witnesses(configs)
            launch = launchers.launch({**configs, **witnesses}, args, kwargs)
            return GeneratedKernels(launch, list(witnesses), tolerance, device, lease)

        return decide(contest, subject, time)

    if (winner := search.run(choose)) is not None:
        launchers.keep_only(winner)
        tuner.reset_to_zero_args(*args, **kwargs)  # As Inductor does after it has tuned.
        _tell_inductors_cache(tuner, winner, search)


def _known(contest: Contest, _configs: Mapping[str, Any]) -> str:
    return "" if contest.settings.leave else known_pick(contest)


def _was_halved(tuner: Any, search: Search) -> bool:
    """Whether Inductor has found a rival for the only config, now or in an earlier process."""
    was_cached = (tuner.autotune_cache_info or {}).get("autotune_cache_state") == "hit"
    names = {name_of(launcher.config) for launcher in tuner.launchers}
    return was_cached or names != search.offered.keys()


def _tell_inductors_cache(tuner: Any, winner: Any, search: Search) -> None:
    if tuner.save_cache_hook:
        tuner.save_cache_hook(winner, 0, found_by_coordesc=search.descends)
