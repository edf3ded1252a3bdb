"""Triton's own ways with a tuner. It imports little, so as to work when the rest does not."""

import copy
import re
import time
from collections.abc import Hashable
from typing import Any

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def name_of(tuner: Any) -> str:
    module = str(tuner.base_fn.__module__).replace("__mp_main__", "__main__")
    return re.sub(r"[^A-Za-z0-9_.]", "_", f"{module}.{tuner.base_fn.__name__}")


def key_of(tuner: Any, args: Args, kwargs: Kwargs) -> tuple[Hashable, ...]:
    """In the tuner's `cache`."""
    named = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
    given = {name: value for name, value in named.items() if name in tuner.arg_names}
    return (
        *(given[name] for name in tuner.keys if name in given),
        *(str(value.dtype) for value in given.values() if hasattr(value, "dtype")),
    )


def for_one_call(tuner: Any, args: Args) -> Any:
    """A copy, since pruning and timing read the arguments from a tuner that threads share."""
    private = copy.copy(tuner)
    private.nargs = dict(zip(tuner.arg_names, args, strict=False))
    return private


def launch(tuner: Any, config: Any, args: Args, kwargs: Kwargs) -> Any:
    tuner.best_config = config
    if config.pre_hook is not None:
        named = dict(zip(tuner.arg_names, args, strict=False))
        config.pre_hook(named | kwargs | config.all_kwargs())
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def note_timings(tuner: Any, milliseconds: dict[Any, list[float]], start: float) -> None:
    """Subclasses read these after a launch that added to the cache."""
    tuner.configs_timings, tuner.bench_time = milliseconds, time.monotonic() - start
