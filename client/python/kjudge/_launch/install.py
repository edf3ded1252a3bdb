"""kjudge.install."""

import functools
import importlib
import os
from types import ModuleType

from kjudge._launch import imports, job, settings
from kjudge._launch.guard import Guard, say_once
from kjudge.errors import InvalidArgument

# Another package's module, and the function in kjudge._adapters that is given it.
_ADAPTERS = (
    ("triton.runtime.autotuner", "autotuner.hook", "adopt"),
    ("torch._dynamo.eval_frame", "autotuner.hook", "hide_from_dynamo"),
    ("torch._inductor.select_algorithm", "inductor", "adopt"),
    ("torch._inductor.runtime.triton_heuristics", "inductor", "adopt"),
)
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_startup")


def install(*, settings: str | os.PathLike[str] | None = None) -> None:
    """Takes over Triton's and Inductor's tuning, in this process and in those that it starts.

    It imports neither, and may be called before or after they are imported, and more than once.

    Args:
        settings: A file of settings for single kernels; otherwise KJUDGE_SETTINGS.
    """
    _adopt(os.environ.get("KJUDGE_SETTINGS", "") if settings is None else os.fspath(settings))
    os.environ["KJUDGE_INSTALL"] = "1"
    _let_children_start_up()


def adopt_at_start() -> None:
    """For KJUDGE_INSTALL=1, where there is no caller to take an error."""
    try:
        _adopt(os.environ.get("KJUDGE_SETTINGS", ""))
    except InvalidArgument as error:
        say_once(f"{error}; this process runs without kjudge")


def _adopt(settings_path: str) -> None:
    if settings_path:
        settings.use(settings_path)
        os.environ["KJUDGE_SETTINGS"] = os.path.abspath(settings_path)
    job.begin()
    for module, adapter, function in _ADAPTERS:
        imports.when_imported(module, functools.partial(_hand_over, adapter, function))


def _hand_over(adapter: str, function: str, module: ModuleType) -> None:
    with Guard() as guard:
        getattr(importlib.import_module(f"kjudge._adapters.{adapter}"), function)(module)
    guard.report(module.__name__, "it is left as it is")


def _let_children_start_up() -> None:
    """They read kjudge.pth, unless the package is found through PYTHONPATH."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    home = os.path.dirname(os.path.dirname(_STARTUP_FOLDER))
    if _STARTUP_FOLDER not in folders and home in map(os.path.abspath, filter(None, folders)):
        os.environ["PYTHONPATH"] = os.pathsep.join((_STARTUP_FOLDER, *folders))
