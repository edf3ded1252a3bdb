"""The job of a launch that was given no name. client/cli/launch/environment.cc makes names alike.

KJUDGE_LAUNCH repeats a KJUDGE_JOB that was made up. Each node or rank may have made up its own, so
they settle on one of them.
"""

import contextlib
import functools
import os
import sys
import time

from kjudge._launch import ranks

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Such as the shell that salloc starts.


def begin() -> None:
    """Makes up a name for this process and its children, unless they have one."""
    if not os.environ.get("KJUDGE_JOB"):
        kind = "rank" if "RANK" in os.environ else "launch"
        unique = f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        os.environ["KJUDGE_JOB"] = os.environ["KJUDGE_LAUNCH"] = _slurm_step() or unique


def current_job() -> str:
    """Empty if there is none."""
    name = os.environ.get("KJUDGE_JOB", "")
    return _settle_on(name) if name and name == os.environ.get("KJUDGE_LAUNCH") else name


def _slurm_step() -> str:
    """Empty unless this is one of a step's several tasks. Launches may share any other step."""
    job, step = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_STEP_ID", "")
    tasks = ranks.number_in("SLURM_STEP_NUM_TASKS") or ranks.number_in("SLURM_NTASKS")
    is_shell = "SLURM_PTY_PORT" in os.environ
    if not (job and step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP) or tasks < 2 or is_shell:
        return ""
    return f"slurm-{job}.{step}.{ranks.number_in('SLURM_RESTART_COUNT')}"


@functools.cache
def _settle_on(name: str) -> str:
    if name.startswith("slurm-"):
        return name
    if (agreed := ranks.swap("job", name)) is not None:
        return agreed
    others_differ = name.startswith("rank-") or ranks.number_in("GROUP_WORLD_SIZE") > 1
    return _name_of_rendezvous() if others_differ and "MASTER_ADDR" in os.environ else name


def _name_of_rendezvous() -> str:
    """For ranks with no store yet. An address is used again, so the script counts too."""
    import hashlib

    variables = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID")
    mark = hashlib.sha256(ascii([os.environ.get(name) for name in variables]).encode())
    script = getattr(sys.modules.get("__main__"), "__file__", "")
    with contextlib.suppress(OSError), open(script, "rb") as file:
        mark.update(file.read())
    return f"ranks-{mark.hexdigest()[:16]}"
