"""Takes over the choices that torch.compile's Inductor would time in each process."""

import sys
from types import ModuleType

from kjudge._adapters.inductor import hooks
from kjudge._launch.guard import Guard, say_once
from kjudge._launch.imports import when_imported

# Inductor's hooks are private, so no release is trusted beyond these two, which are tested.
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
        when_imported("torch._inductor.fx_passes.pad_mm", _adopt_padding)
    else:
        hooks.take_autotuner(module)


def _adopt_padding(module: ModuleType) -> None:
    with Guard() as guard:
        hooks.take_padding(module)
    guard.report(module.__name__, "it is left as it is")
