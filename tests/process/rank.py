"""One rank of a job, which answers a command a line. ranks.py starts and drives it."""

import json
import os
import signal
import sys
import time
import warnings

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


def main():
    client = kjudge.Client(timeout=float(os.environ.get("TIMEOUT", 30)))
    variants = {name: globals()[name] for name in os.environ["VARIANTS"].split()}
    edited = dict.fromkeys(os.environ.get("EDITED", "").split(), "edited")
    op = kjudge.Op("test.double", variants, client=client, revision=edited)
    print("{}", flush=True)
    for line in sys.stdin:
        command, number = line.split()
        if command == "epoch":
            client.set_epoch(int(number))
            print("{}", flush=True)
            continue
        x = np.arange(int(number), dtype=np.float32)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                pick = op.pick(x)
                answer = {"name": pick.name, "hash": pick.impl_id.kernel_revision_hash}
            except kjudge.Error as error:
                kind = next(k for k in type(error).__mro__ if k.__module__ == "kjudge.errors")
                answer = {"error": kind.__name__, "message": str(error)}
        print(json.dumps(answer | {"warnings": [str(w.message) for w in caught]}), flush=True)


if __name__ == "__main__":
    main()
