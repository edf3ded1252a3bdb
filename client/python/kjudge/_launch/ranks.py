"""What the ranks of a launch can settle among themselves, with no daemon."""

import contextlib
import functools
import os
import sys
from typing import Any

_COUNTS = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_STORE_SECONDS = 10
_ANNOUNCED, _SETTLED = "announced ", "settled "


def number_in(variable: str) -> int:
    """0 if it is not set to one."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def has_other_ranks() -> bool:
    return any(number_in(variable) > 1 for variable in _COUNTS)


@functools.cache
def _torchruns_store(_process: int) -> Any:
    """It is there before any process group, and for one launch. A forked child connects anew."""
    import datetime

    address = os.environ["MASTER_ADDR"], number_in("MASTER_PORT")
    timeout = datetime.timedelta(seconds=_STORE_SECONDS)
    with contextlib.suppress(RuntimeError):
        return sys.modules["torch.distributed"].TCPStore(*address, timeout=timeout)
    return None


def swap(key: str, desired: str) -> str | None:
    """Sets it unless it is set, and returns what it then is. None if the ranks share no store."""
    from kjudge._picks.rank_store import StoreLost, running_store

    key = f"kjudge/{key}"
    is_served = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    with contextlib.suppress(StoreLost, RuntimeError, KeyError):
        if is_served and "torch.distributed" in sys.modules:
            if (store := _torchruns_store(os.getpid())) is None:
                return None
            if not desired:
                return str(store.get(key).decode()) if store.check([key]) else ""
            return str(store.compare_set(key, "", desired).decode())
        if (group := running_store()) is not None:
            return group.swap(key, "", desired) if desired else group.get(key)
    return None


class Accord:
    """One choice, on which ranks agree whether or not they met a fault.

    The first to write wins, and nobody waits.
    """

    def __init__(self, choice: str) -> None:
        import hashlib

        self._key = hashlib.sha256(choice.encode(errors="backslashreplace")).hexdigest()

    @property
    def is_shared(self) -> bool:
        return swap(self._key, "") is not None

    def read(self) -> str:
        """What any rank has chosen; empty if none has."""
        return (swap(self._key, "") or "").partition(" ")[2]

    def settle(self, name: str) -> str:
        """Offers a choice that was made without the daemon, and returns the winner."""
        return (swap(self._key, _SETTLED + name) or _SETTLED + name).partition(" ")[2]

    def announce(self, name: str) -> str:
        """Offers the daemon's pick. Returns what a rank settled before that, if any did."""
        first = swap(self._key, _ANNOUNCED + name) or ""
        return first.removeprefix(_SETTLED) if first.startswith(_SETTLED) else ""
