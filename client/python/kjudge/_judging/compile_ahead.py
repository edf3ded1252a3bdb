"""Compiles a trial's configs side by side, so that their launches find them in Triton's cache."""

import concurrent.futures
import contextlib
from collections.abc import Sequence

from kjudge._base import hardware
from kjudge._judging.launch import Launch
from kjudge._judging.timing import HostTimer
from kjudge._picks.choose import Lease


def compile_ahead(launch: Launch, names: Sequence[str], timer: HostTimer, lease: Lease) -> None:
    """Errors are left for each config's own turn, which can blame it."""
    # A hook may set what all configs share, such as a descriptor's block shape.
    names = [name for name in names if launch.configs[name].pre_hook is None]
    threads = min(hardware.compile_threads(), len(names) - 1)
    if threads < 2 or lease.order.after_loss:
        return

    def compile_one(name: str) -> None:
        with contextlib.suppress(Exception), timer.in_use():  # Each thread has a current device.
            launch.compile(name)

    lease.announce(names[0])
    compile_one(names[0])  # Alone, since a kernel's first compile sets up what the others use.
    lease.announce_compiles()
    pool = concurrent.futures.ThreadPoolExecutor(threads, "kjudge-compile")
    try:
        for _ in concurrent.futures.as_completed([pool.submit(compile_one, n) for n in names[1:]]):
            lease.announce_compiles()
            if not lease.seconds_left:
                break
    finally:
        pool.shutdown(cancel_futures=True)
