"""After a fault: Triton times the configs as it would have, and the ranks all take one winner."""

import math
import re
import time
from collections.abc import Callable
from typing import Any

from kjudge._adapters.autotuner import native
from kjudge._adapters.autotuner.native import Args, Kwargs
from kjudge._launch import ranks


def spell(value: Any) -> str:
    """Alike in every process."""
    text = str(getattr(value, "shape", value))
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def accord_on(tuner: Any, args: Args, kwargs: Kwargs) -> ranks.Accord:
    key = native.key_of(tuner, args, kwargs)
    return ranks.Accord(repr((native.name_of(tuner), *map(spell, (*tuner.configs, *key)))))


def choose(bench: Callable[..., Any], tuner: Any, args: Args, kwargs: Kwargs) -> Any:
    """`bench` is Triton's `_bench`."""
    key = native.key_of(tuner, args, kwargs)
    if key in tuner.cache:
        return tuner.cache[key]
    start, private = time.monotonic(), native.for_one_call(tuner, args)
    configs = list(private.prune_configs(kwargs))
    accord = accord_on(tuner, args, kwargs)
    timings = {config: [math.inf] * 3 for config in configs}
    best, name = configs[0], accord.read()
    if not name:
        can_agree = accord.is_shared or not ranks.has_other_ranks()
        if len(configs) > 1 and can_agree and _has_clock(private):
            timings = {c: bench(private, *args, config=c, **kwargs) for c in configs}
            best = min(configs, key=timings.__getitem__)
        name = accord.settle(spell(best))
    best = next((config for config in (best, *configs) if spell(config) == name), best)
    tuner.cache[key] = best
    native.note_timings(tuner, timings, start)
    if len(configs) > 1:
        tuner.pre_hook(private.nargs | kwargs | best.all_kwargs(), reset_only=True)
    return best


def _has_clock(tuner: Any) -> bool:
    """Triton's own needs a GPU's driver, which the interpreter does without."""
    try:
        return tuner.do_bench is not None
    except RuntimeError:
        return False
