"""The job that launch_suite.py times: libraries' kernels on the interpreter, with no kjudge in it.

launch_rank.py warm|given_clock|default_clock|start FOLDER
"""

import inspect
import json
import os
import statistics
import sys
import time
import types
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "process"))

import real_workloads
import torch
from triton.runtime import autotuner
from triton.runtime.interpreter import InterpretedFunction

launches = [0]
interpret = InterpretedFunction.run


def counted_run(self, *args, **kwargs):
    launches[0] += 1
    return interpret(self, *args, **kwargs)


def seconds(call, clock=time.perf_counter):
    start = clock()
    call()
    return clock() - start


def as_triton_would(launch, quantiles):
    """The launches that triton.testing.do_bench makes, with the host's clock for a GPU's."""
    launch()
    estimate = statistics.mean(seconds(launch) for _ in range(5))
    for _ in range(max(int(0.025 / estimate), 1)):
        launch()
    times = [seconds(launch) for _ in range(max(int(0.1 / estimate), 1))]
    return [statistics.median(times) * 1e3] * len(quantiles)


def step():
    real_workloads.softmax()
    real_workloads.small_dyt()


def tuning():
    """What the first step takes beyond the second."""
    first = seconds(step, time.process_time), launches[0]
    second = seconds(step, time.process_time), launches[0] - first[1]
    return {"cpu_seconds": first[0] - second[0], "launches": first[1] - second[1]}


def in_turns(rounds):
    """Steps with and without the takeover, in one process and so with the same configs."""
    ours = autotuner.Autotuner.run
    assert inspect.unwrap(ours) is not ours.__wrapped__, "kjudge has not taken over"
    autotuner.Autotuner.run = inspect.unwrap(ours)
    sys.modules["fla.utils.env"].serialize_autotune()  # Its lock is around both.
    runs = {"ours": ours, "baseline": autotuner.Autotuner.run}
    times = {name: [] for name in runs}
    for number in range(rounds):
        for name in sorted(runs, reverse=number % 2 == 1):
            autotuner.Autotuner.run = runs[name]
            times[name].append(seconds(step))
    autotuner.Autotuner.run = ours
    ratio = statistics.median(a / b for a, b in zip(*times.values(), strict=True))
    baseline = statistics.median(times["baseline"])
    return {"ours": ratio * baseline, "baseline": baseline}


def warm():
    step()
    interpreted = in_turns(100)
    InterpretedFunction.run = lambda *args, **kwargs: None
    return {"warm_step": interpreted, "warm_step_of_launches_only": in_turns(3000)}


def main():
    mode, folder = sys.argv[1:]
    InterpretedFunction.run = counted_run
    if mode == "default_clock":
        gpu = types.SimpleNamespace(get_benchmarker=lambda: as_triton_would)
        autotuner.driver = types.SimpleNamespace(active=gpu)
    elif mode == "given_clock":
        autotuner.Autotuner.do_bench = staticmethod(as_triton_would)
    else:  # Tuning takes no time.
        autotuner.Autotuner.do_bench = staticmethod(lambda launch, quantiles: [1.0] * 3)
    import fla.ops.utils  # noqa: F401
    import liger_kernel.ops.dyt  # noqa: F401

    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    result = {"start": step, "warm": warm}.get(mode, tuning)()
    Path(folder, f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(result))
    if "RANK" in os.environ:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
