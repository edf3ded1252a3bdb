"""Times `kjudge launch` against the plain command. See docs/benchmarks.md.

build/venv/bin/python tests/bench/launch_suite.py [--json] [start|warm|given_clock|default_clock]...
"""

import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "process"))

from harness import Daemon, eventually, is_alive, run  # noqa: E402
from launches import launch, torchrun  # noqa: E402


def job(mode, env, runner=(sys.executable,), **options):
    """What each rank reports."""
    with tempfile.TemporaryDirectory() as folder:
        launch(*runner, HERE / "launch_rank.py", mode, folder, env=env, **options)
        return [json.loads(path.read_text()) for path in Path(folder).iterdir()]


def empty_program(env, **options):
    start = time.perf_counter()
    launch(sys.executable, "-c", "", env=env, **options)
    return time.perf_counter() - start


def one_step(env, **options):
    start = time.perf_counter()
    job("start", env, **options)
    return time.perf_counter() - start


def with_a_new_daemon():
    with tempfile.TemporaryDirectory(prefix="kjudge-") as home:
        places = ("HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
        env = dict.fromkeys(places, home) | {"KJUDGE_SERVER": ""}
        taken = empty_program(env)
        daemon = json.loads(run("kjudge", "status", "--json", "--wait", 60, env=env).stdout)["pid"]
        os.kill(daemon, signal.SIGTERM)
        eventually(lambda: not is_alive(daemon))
        return taken


def start_rows(env):
    plain = statistics.median(empty_program(env, flags=None) for _ in range(9))
    yield "start", statistics.median(empty_program(env) for _ in range(9)), plain
    cold = statistics.median(with_a_new_daemon() for _ in range(3))
    yield "start_with_no_daemon", cold, plain
    one_step(env)
    pairs = [(one_step(env), one_step(env, flags=None)) for _ in range(5)]
    yield "start_and_one_step", *map(statistics.median, zip(*pairs, strict=True))


def warm_rows(env):
    for name, times in job("warm", env)[0].items():
        yield name, times["ours"], times["baseline"]


def tuning_rows(clock, env):
    (plain,), ranks = job(clock, env, flags=None), job(clock, env, torchrun(4))
    ours = {figure: sum(rank[figure] for rank in ranks) for figure in plain}
    calls = {"calls": ours["launches"], "baseline_calls": plain["launches"]}
    yield f"tuning_4_ranks_{clock}", ours["cpu_seconds"], plain["cpu_seconds"], calls


def show(name, ours, baseline, calls=None):
    if "--json" in sys.argv:
        times = {"ours_ns": ours * 1e9, "baseline": "plain", "baseline_ns": baseline * 1e9}
        print(json.dumps({"name": name} | times | (calls or {})), flush=True)
        return
    counts = "  {calls} launches against {baseline_calls}".format(**calls) if calls else ""
    times = f"{ours * 1e3:12.3f} ms{baseline * 1e3:12.3f} ms  time x{ours / baseline:.3f}"
    print(f"{name:30}{times}{counts}", flush=True)


SECTIONS = {
    "start": start_rows,
    "warm": warm_rows,
    "given_clock": lambda env: tuning_rows("given_clock", env),
    "default_clock": lambda env: tuning_rows("default_clock", env),
}


def main():
    for section in [word for word in sys.argv[1:] if word != "--json"] or SECTIONS:
        with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
            daemon = Daemon(Path(directory)).start()
            try:
                env = {"KJUDGE_SERVER": daemon.address, "TRITON_INTERPRET": "1"}
                env["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
                for row in SECTIONS[section](env):
                    show(*row)
            finally:
                daemon.stop()


if __name__ == "__main__":
    main()
