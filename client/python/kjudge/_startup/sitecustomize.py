"""Does the work of kjudge.pth where the package is on PYTHONPATH, whose .pth files are not read.

Python runs only the first sitecustomize on its path, so this one also runs the one that it hides.
Any Python may come across it, so it uses no new syntax.
"""

import importlib.machinery
import importlib.util
import os
import sys

_OLDEST_PYTHON = (3, 10)


def _run_the_hidden_one() -> None:
    for folder in sys.path:
        spec = importlib.machinery.PathFinder.find_spec(__name__, [folder])
        if spec and spec.loader and not _is_ours(spec.origin or ""):
            sys.modules[__name__] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[__name__])
            return


def _is_ours(path: str) -> bool:
    return os.path.realpath(path).endswith("/kjudge/_startup/sitecustomize.py")


try:
    if os.environ.get("KJUDGE_INSTALL") == "1" and sys.version_info >= _OLDEST_PYTHON:
        importlib.import_module("kjudge._launch.install").adopt_at_start()
finally:
    _run_the_hidden_one()
