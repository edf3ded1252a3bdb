"""Looks in on Triton's autotuners, and makes them usable where there is no GPU."""

import gc
import time
from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from gpu_check.jobs.measure import ON_GPU, Step


def _once(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    start = time.perf_counter()
    launch()
    return [(time.perf_counter() - start) * 1e3] * len(quantiles)


def fit_the_time() -> None:
    """Thins out the configs of the kernels imported so far. fla's 300 would take minutes a run."""
    most = 8 if ON_GPU else 2
    for tuner in gc.get_objects():
        if issubclass(type(tuner), Autotuner) and (count := len(tuner.configs)) > most:
            tuner.configs = [tuner.configs[n * (count - 1) // (most - 1)] for n in range(most)]
    if not ON_GPU:
        Autotuner.do_bench = staticmethod(_once)  # Triton's own clock needs a GPU.


def compile_a_share(share: int, shares: int) -> None:
    """Makes the tuners launch only this process's share of their configs, and time none."""
    bench = Autotuner._bench

    def bench_if_ours(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
        is_ours = tuner.configs.index(config) % shares == share % len(tuner.configs) % shares
        return bench(tuner, *args, config=config, **meta) if is_ours else [float("inf")] * 3

    Autotuner.do_bench = staticmethod(_once)
    Autotuner._bench = bench_if_ours


def launches_in(step: Step) -> list[str]:
    """Each kernel that a step launches, with its config."""
    kind = JITFunction
    if not ON_GPU:
        from triton.runtime.interpreter import InterpretedFunction

        kind = InterpretedFunction
    run, launches = kind.run, []

    def recorded_run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        numbers = {name: value for name, value in kwargs.items() if isinstance(value, int)}
        launches.append(f"{kernel.fn.__name__} {sorted(numbers.items())}")
        return run(kernel, *args, **kwargs)

    kind.run = recorded_run
    try:
        step()
    finally:
        kind.run = run
    return launches
