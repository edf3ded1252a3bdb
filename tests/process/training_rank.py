"""A rank that trains with default settings, and prints its history. training.py starts it.

Each step meets new problems and repeats old ones. After a line on standard input, it repeats them
all once more. It ends with its standard input.
"""

import json
import os
import random
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np

import kjudge

SETTINGS = json.loads(sys.argv[1])
PASSING = "a passing error"


def record(event, **fields):
    os.write(1, json.dumps({"event": event, **fields}).encode() + b"\n")


def fail_if_ordered(name):
    """Whichever rank removes the order carries it out, at some call of a trial."""
    if os.urandom(1)[0] % 4:
        return
    orders = Path(os.environ["ORDERS"])
    for error in (MemoryError(PASSING), OSError(28, PASSING)):
        try:
            (orders / f"{name}.{type(error).__name__}").unlink()
        except FileNotFoundError:
            continue
        raise error


def work(name, x, seconds):
    """The variant itself says that it served a call, so that kjudge's word is not taken for it."""
    caller = sys._getframe(2)
    if caller.f_code.co_name == "__call__" and caller.f_back.f_code.co_name == "call_op":
        record("served", variant=name, size=len(x), at=time.monotonic())
    else:
        fail_if_ordered(name)
        time.sleep(seconds)
    return x * 2


def default(x, kind):
    return work("default", x, 0.003)


# Ranks that each tuned for themselves would differ.
def left(x, kind):
    return work("left", x, 0.0015 if int(os.environ["RANK"]) % 2 else 0.0002)


def right(x, kind):
    return work("right", x, 0.0002 if int(os.environ["RANK"]) % 2 else 0.0015)


def wrong(x, kind):
    return work("wrong", x, 0) + 1


OP = kjudge.Op("test.train", {v.__name__: v for v in (default, left, right, wrong)})


def call_op(size):
    # Problems of one kind come to be predicted. The others have no neighbours, and are timed.
    x, kind = np.arange(size, dtype=np.float32), "common" if size % 3 == 0 else f"k{size}"
    record("began", size=size, at=time.monotonic())
    assert np.array_equal(OP(x, kind), x * 2)
    return x, kind


def meet(size):
    pick = OP.pick(*call_op(size))
    record("told", size=size, problem=pick.problem, evidence=pick.evidence)


def join_process_group():
    """Returns a function that says whether any rank wants to stop."""
    import torch
    import torch.distributed as dist

    rank, size = int(os.environ["RANK"]), SETTINGS["world_size"]
    listener = SETTINGS["listener"] if rank == 0 else None  # Its own would not be on loopback.
    store = dist.TCPStore("127.0.0.1", SETTINGS["port"], size, rank == 0, master_listen_fd=listener)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)

    def any_rank(wish):
        wishes = torch.tensor([int(wish)])
        dist.all_reduce(wishes)
        return bool(wishes)

    return any_rank


def show_warning(message, *_):
    if "only in the daemon's memory" in str(message):
        record("not stored")
    elif "wrong is not used" not in str(message):
        print(f"{time.monotonic():.3f} {message}", file=sys.stderr)


def follow_input(stop):
    for _ in sys.stdin:
        stop.set()
    os._exit(0)


def main():
    warnings.simplefilter("always", kjudge.KjudgeWarning)
    warnings.showwarning = show_warning
    stop = threading.Event()
    reader = threading.Thread(target=follow_input, args=[stop], daemon=True)
    reader.start()
    any_rank = join_process_group() if "world_size" in SETTINGS else bool
    dice = random.Random(SETTINGS["seed"])
    upcoming, met = iter(range(SETTINGS["first_size"], 1 << 30, SETTINGS["stride"])), []
    while not any_rank(stop.is_set()):
        new = [next(upcoming) for _ in range(SETTINGS["new_a_step"])]
        met += new
        for size in dice.sample(new, len(new)):
            time.sleep(dice.uniform(0, SETTINGS["pause"]))
            meet(size)
        for size in (dice.choice(met[-8:]), dice.choice(met)):
            call_op(size)
        record("step")
    for size in met:
        call_op(size)
    record("finished")
    reader.join()


if __name__ == "__main__":
    main()
