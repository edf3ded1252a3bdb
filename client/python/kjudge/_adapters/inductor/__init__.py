"""Takes over the choices that torch.compile's Inductor would time in each process."""

import sys
from types import ModuleType

from kjudge._adapters.inductor import hooks
from kjudge._launch.guard import say_once

# Inductor's hooks are private, so only the releases that they were tried on are trusted.
OLDEST, NEWEST = (2, 8), (2, 16)


def adopt(module: ModuleType) -> None:
    """For Inductor's `select_algorithm` or `triton_heuristics`, once it has been imported."""
    version = str(sys.modules["torch"].__version__)
    if not OLDEST <= tuple(map(int, version.split(".")[:2])) <= NEWEST:
        if "compile_worker" not in sys.argv[0]:
            say_once(
                f"torch.compile tunes by itself, on each rank: this is torch {version}, and kjudge "
                f"knows Inductor from {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}"
            )
    elif module.__name__.endswith("select_algorithm"):
        hooks.take_templates(module)
        hooks.take_graph_cache()
        hooks.take_compiles()
    else:
        hooks.take_autotuner(module)
