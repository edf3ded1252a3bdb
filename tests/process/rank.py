"""One rank of a job, which answers a command a line. ranks.py starts and drives it."""

import json
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import kjudge

RANK = int(os.environ["RANK"])
FAULT = os.environ.get("FAULT", "")


def work(name, x, seconds):
    global FAULT
    with open(os.environ["CALL_LOG"], "a") as log:
        log.write(f"{RANK} {name} {len(x)} {time.monotonic()}\n")
    if name == "right" and FAULT:
        fault, FAULT = FAULT, ""
        os.kill(os.getpid(), getattr(signal, fault))
    time.sleep(seconds)
    return x * 2


# Even ranks find the left one faster, and odd ranks the right one.
def left(x):
    return work("left", x, 0.02 if RANK % 2 else 0.002)


def right(x):
    return work("right", x, 0.002 if RANK % 2 else 0.02)


def slow(x):
    return work("slow", x, 0.04)


def wrong(x):
    return work("wrong", x, 0) + (np.arange(len(x)) == 3).astype(x.dtype)


def crash(x):
    work("crash", x, 0)
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(x):
    return work("hang", x, 3600)


def compiled(x):
    """Its first call in a process is slow."""
    time.sleep(float(os.environ.pop("COMPILE", 0)))
    return work("compiled", x, 0)


def hungry(x):
    if os.environ.get("SHORT_OF_MEMORY"):
        work("hungry", x, 0.2)
        raise MemoryError
    return work("hungry", x, 0)


def take_slowly(x, indices):
    return slow(x)[indices]


def take(x, indices):
    return work("take", x, 0)[indices]


def join():
    import torch.distributed as dist

    port, world = Path(os.environ["GROUP_FILE"]), int(os.environ["WORLD_SIZE"])
    while RANK and not port.exists():
        time.sleep(0.02)
    number = int(port.read_text()) if RANK else 0
    store = dist.TCPStore("127.0.0.1", number, world, RANK == 0, wait_for_workers=False)
    if RANK == 0:
        port.with_suffix(".new").write_text(str(store.port))
        port.with_suffix(".new").rename(port)
    dist.init_process_group("gloo", store=store, rank=RANK, world_size=world)


def reduce():
    import torch

    torch.distributed.all_reduce(torch.ones(1))


def pick_in_child(op, x):
    if (child := os.fork()) == 0:
        warnings.simplefilter("ignore")
        print(json.dumps({"name": op.pick(x).name}), flush=True)
        os._exit(0)
    os.waitpid(child, 0)


def main():
    client = kjudge.Client(
        timeout=float(os.environ.get("TIMEOUT", 30)),
        tuning_timeout=float(os.environ.get("TUNING_TIMEOUT", 300)),
    )
    variants = {name: globals()[name] for name in os.environ["VARIANTS"].split()}
    edited = dict.fromkeys(os.environ.get("EDITED", "").split(), "edited")
    op = kjudge.Op("test.double", variants, client=client, revision=edited)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, it comes ignored.
    if "EXIT_ON_SIGTERM" in os.environ:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    print("{}", flush=True)
    for line in sys.stdin:
        command, number = line.split()
        if command in ("epoch", "join", "reduce"):
            client.set_epoch(int(number)) if command == "epoch" else globals()[command]()
            print("{}", flush=True)
            continue
        x = np.arange(int(number), dtype=np.float32)
        if command == "fork":
            pick_in_child(op, x)
            continue
        indices = {"take": (np.arange(len(x)),), "warm_up": (np.zeros(len(x), int),)}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                pick = op.pick(x, *indices.get(command, ()))
                answer = {"name": pick.name, "hash": pick.impl_id.kernel_revision_hash}
            except kjudge.Error as error:
                kind = next(k for k in type(error).__mro__ if k.__module__ == "kjudge.errors")
                answer = {"error": kind.__name__, "message": str(error)}
        print(json.dumps(answer | {"warnings": [str(w.message) for w in caught]}), flush=True)


if __name__ == "__main__":
    main()
