"""Replays searches of tables of GPU timings through a daemon. See docs/benchmarks.md.

A table has a row for each config, and a column of milliseconds for each GPU. The baselines need
kernel_tuner, from PyPI.
"""

import argparse
import concurrent.futures
import csv
import gzip
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/process"), str(ROOT / "client/python")]

from harness import PYTHON_ENV, Daemon, run  # noqa: E402
from searches import Replay  # noqa: E402

import kjudge  # noqa: E402


def read_table(path):
    """By GPU, the milliseconds of each config that was tried on it."""
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    parameters = [name for name in rows[0] if all(row[name].isdecimal() for row in rows)]
    names = [",".join(f"{name}={row[name]}" for name in parameters) for row in rows]
    return {
        gpu: {name: float(row[gpu]) for name, row in zip(names, rows, strict=True) if row[gpu]}
        for gpu in rows[0]
        if gpu not in parameters
    }


@contextmanager
def new_daemon():
    with tempfile.TemporaryDirectory(prefix="kjudge-") as folder:
        daemon = Daemon(Path(folder)).start("--devices", "none")
        try:
            with kjudge.Client(daemon.address, timeout=60) as client:
                yield daemon, client
        finally:
            daemon.stop()


def import_others(daemon, table, gpu, shuffle):
    lines = ["problem,kernel,latency_ms,device_class"]
    for other in table.keys() - {gpu}:
        times = list(table[other].values())
        if shuffle:
            random.Random(gpu + other).shuffle(times)
        pairs = zip(table[other], times, strict=True)
        lines += [f'bench.op f32:8@cuda:0,"{name}",{time},{other}' for name, time in pairs]
    daemon.cli("import -", input="\n".join(lines))


def scores(table, gpu, prior, trials, seeds):
    """A search's seed follows its device class, so each has its own, and is then forgotten."""
    with new_daemon() as (daemon, client):
        if prior != "none":
            import_others(daemon, table, gpu, shuffle=prior == "shuffled")
        for seed in range(seeds):
            replay = Replay(client, "bench.op", table[gpu], model=f"{gpu} {seed}")
            yield replay.score(trials=trials)
            assert len(replay.tried) <= trials
            daemon.cli("forget", kjudge._base.hardware.host_name())


def at_random(times, trials, seed):
    return min(times.values()) / min(random.Random(seed).sample(list(times.values()), trials))


def show(name, **figures):
    if "--json" in sys.argv:
        print(json.dumps({"name": name} | figures), flush=True)
    else:
        print(
            f"{name:34}", *(f"{what} {value:.3f} " for what, value in figures.items()), flush=True
        )


def tables(flags):
    for path in flags.tables:
        yield Path(path).name.partition(".")[0], read_table(path)


def quality(flags):
    for name, table in tables(flags):
        for prior, trials in (("none", 100), ("others", 25), ("others", 100), ("shuffled", 100)):
            found = (s for gpu in table for s in scores(table, gpu, prior, trials, flags.seeds))
            chance = (at_random(t, trials, s) for t in table.values() for s in range(flags.seeds))
            figures = {"ours": statistics.mean(found), "random": statistics.mean(chance)}
            show(f"{name} {trials} trials, prior {prior}", **figures)


def kernel_tuner(flags):
    from tuner_baseline import STRATEGIES, Simulation

    for name, table in tables(flags):
        simulations = [Simulation(times) for times in table.values()]
        for strategy in flags.strategies or STRATEGIES:
            found = (
                s.score(strategy, 100, seed) for s in simulations for seed in range(flags.seeds)
            )
            show(f"{name} 100 trials, {strategy}", kernel_tuner=statistics.mean(found))


def pick_until_stopped(address, pipe):
    """In a process of its own, so that it shares no interpreter lock with the search."""
    with kjudge.Client(address) as client:
        small, seconds = Replay(client, "bench.other", {"a": 1, "b": 2}), []
        small.pick()
        pipe.send("ready")
        while not pipe.poll(0.002):
            start = time.perf_counter()
            small.pick()
            seconds.append(time.perf_counter() - start)
    pipe.send(seconds)


class Watched(Replay):
    """It notes the time from the end of each batch to the next."""

    ended = None

    def tune(self, lease):
        if self.ended is not None:
            self.gaps.append(time.perf_counter() - self.ended)
        results = super().tune(lease)
        self.ended = time.perf_counter()
        return results


def latency(_flags):
    """Each search has those before it as priors."""
    draws = random.Random(0)
    times = {
        ",".join(f"p{i}={2 ** (n // 3**i % 3)}" for i in range(9)): 1 + draws.random() + n % 7
        for n in range(18_000)
    }
    gaps, wholes = [], []
    with new_daemon() as (daemon, client):
        context = multiprocessing.get_context("spawn")
        pipe, its_end = context.Pipe()
        other = context.Process(target=pick_until_stopped, args=(daemon.address, its_end))
        other.start()
        pipe.recv()
        try:
            for card in range(5):
                large = Watched(client, "bench.op", times, model=f"Card {card}")
                large.gaps, start = gaps, time.perf_counter()
                large.pick(trials=128)
                wholes.append(time.perf_counter() - start)
        finally:
            pipe.send("stop")
        others = pipe.recv()
        other.join()
    show("a batch of 18,000, ms", median=statistics.median(gaps) * 1e3, most=max(gaps) * 1e3)
    show("a search of 128 trials, seconds", first=wholes[0], last=wholes[-1])
    show(
        "another op meanwhile, ms",
        median=statistics.median(others) * 1e3,
        p99=statistics.quantiles(others, n=100)[-1] * 1e3,
        most=max(others) * 1e3,
    )


def ranks(_flags):
    """A trial takes 20 ms. The cards differ in speed, and a timing has 1% of noise."""
    draws = random.Random(0)
    times = {
        f"a={a},b={b}": 1 + abs(a - 13) / 9 + abs(b - 4) / 7 for a in range(20) for b in range(10)
    }

    class Card(Replay):
        slowness = 1

        def measure(self, lease, name):
            lease.announce(name)
            time.sleep(0.02)
            return self.times[name] * self.slowness * draws.gauss(1, 0.01)

    def tune(count):
        with new_daemon() as (_, client), concurrent.futures.ThreadPoolExecutor(count) as pool:
            cards = [Card(client, "bench.op", times) for _ in range(count)]
            for number, card in enumerate(cards):
                card.slowness = 1 + number / 4
            start = time.perf_counter()
            found = list(pool.map(lambda card: card.score(trials=200), cards))
            return time.perf_counter() - start, min(found)

    (alone, _), (together, score) = tune(1), tune(4)
    show("200 variants on 4 ranks", seconds=together, share_of_one=together / alone, score=score)


def compiles(_flags):
    def seconds(threads):
        with tempfile.TemporaryDirectory() as cache:
            env = {
                "TRITON_INTERPRET": "0",
                "TRITON_CACHE_DIR": cache,
                "OMP_NUM_THREADS": str(threads),
            }
            done = run(
                sys.executable, ROOT / "tests/process/cuda_target.py", 32, env=PYTHON_ENV | env
            )
            return json.loads(done.stdout)["seconds"]

    pairs = [(seconds(1), seconds(len(os.sched_getaffinity(0)))) for _ in range(3)]
    one, every = map(statistics.median, zip(*pairs, strict=True))
    show("compiling 32 configs", seconds=every, speed=one / every)


SECTIONS = {f.__name__: f for f in (quality, kernel_tuner, latency, ranks, compiles)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE.csv.gz")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--strategies", nargs="+", help="of Kernel Tuner")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    os.environ["KJUDGE_PROGRESS"] = "0"
    for section in flags.only:
        SECTIONS[section](flags)


if __name__ == "__main__":
    main()
