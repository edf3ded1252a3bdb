"""Takes over Triton's Autotuner in place, so that its subclasses and its instances come too.

This runs while Triton is being imported, so the rest is loaded at the first launch.
"""

import contextlib
import copy
import functools
import math
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from kjudge._adapters.autotuner import native, unaided
from kjudge._adapters.autotuner.native import Args, Kwargs
from kjudge._launch import guard

# It returns a config, or None to leave the launch to Triton, or an object that has `launch`.
_Chooser = Callable[[Any, Args, Kwargs], Any]
_Kept = TypeVar("_Kept")

_tritons: dict[str, Any] = {}  # The methods that were replaced.
# By the tuner's id, and not in the tuner, which others copy and pickle.
_choosers: dict[int, _Chooser] = {}
_stand_ins: dict[int, Any] = {}


def adopt(module: ModuleType) -> None:
    tuner = module.Autotuner
    _tritons.update(run=tuner.run, bench=tuner._bench)
    tuner.run = functools.update_wrapper(_run, tuner.run)
    tuner._bench = functools.update_wrapper(_bench, tuner._bench)


def hide_from_dynamo(_: ModuleType) -> None:
    """After a graph break at a launch, it would go on to compile kjudge's own frames."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for function in (_run, _bench):
        frames.set_code_exec_strategy(function.__code__, skip)
        vars(function)["_torchdynamo_disable"] = True


def _run(self: Any, *args: Any, **kwargs: Any) -> Any:
    choice = _choose(self, args, kwargs) if len(self.configs) > 1 else None
    if choice is None:
        return _tritons["run"](self, *args, **kwargs)
    if hasattr(choice, "launch"):
        return choice.launch(self, args, kwargs)
    return native.launch(self, choice, args, kwargs)


def _bench(self: Any, *args: Any, config: Any, **meta: Any) -> Any:
    """A subclass with a `run` of its own takes the least of these times, so that is the pick's."""
    if (tuner := _stand_ins.get(id(self))) is None:
        tuner = _keep(_stand_ins, self, copy.copy(self))
        tuner.cache = {}
    tuner.configs = self.configs
    is_ours = not meta.get("warmup") and config in self.configs
    if not is_ours or (choice := _choose(tuner, args, meta)) is None:
        return _tritons["bench"](self, *args, config=config, **meta)
    pick = getattr(choice, "default", choice)
    times = {c: timing[0] for c, timing in getattr(tuner, "configs_timings", {}).items()}
    least = min([1.0, *times.values()]) if math.isinf(times.get(pick, math.inf)) else times[pick]
    return [least if config == pick else max(times.get(config, math.inf), least * 1.001)] * 3


def _choose(tuner: Any, args: Args, kwargs: Kwargs) -> Any:
    try:
        return (_choosers.get(id(tuner)) or _chooser_for(tuner))(tuner, args, kwargs)
    except Exception as error:
        if guard.is_demanded(error):
            raise
        fault = guard.without_frames(error)
    # If the kernel or its caller is at fault, this fails too, and Triton then raises it.
    with contextlib.suppress(Exception):
        config = _unaided(tuner, args, kwargs)
        guard.report(fault, native.name_of(tuner), "it is tuned without kjudge's check or store")
        return config
    return None


def _unaided(tuner: Any, args: Args, kwargs: Kwargs) -> Any:
    return None if kwargs.get("warmup") else unaided.choose(_tritons["bench"], tuner, args, kwargs)


def _left_alone(_tuner: Any, _args: Args, _kwargs: Kwargs) -> None:
    pass


def _chooser_for(tuner: Any) -> _Chooser:
    if "torch" not in sys.modules:  # Its arguments are another library's.
        return _left_alone
    from kjudge._launch.settings import settings_for

    chooser: _Chooser = _left_alone
    try:
        if not settings_for(native.name_of(tuner)).leave:
            from kjudge._adapters.autotuner.adopted import adopted

            tuning = adopted(tuner)
            chooser = _left_alone if tuning is None else tuning.choose
    except Exception as error:
        if not guard.is_demanded(error):
            _keep(_choosers, tuner, _unaided)
        raise
    return _keep(_choosers, tuner, chooser)


def _keep(table: dict[int, _Kept], tuner: Any, value: _Kept) -> _Kept:
    """For as long as the tuner lives. Of two threads' values, both get the first."""
    weakref.finalize(tuner, table.pop, id(tuner), None).atexit = False
    return table.setdefault(id(tuner), value)
