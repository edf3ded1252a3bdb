"""Runs fla-core's and liger-kernel's own code on Triton's interpreter, under either autotuner.

real_kernels.py triton|kjudge RESULTS.pt [WORKLOAD...]
"""

import functools
import sys
import time
import warnings

import real_workloads
import torch
import triton

import kjudge

tuners = []


def once(launch, quantiles):
    """Triton's own benchmark needs a GPU."""
    start = time.perf_counter()
    launch()
    return [(time.perf_counter() - start) * 1e3] * len(quantiles)


def install(autotune):
    def on_the_interpreter(*args, **kwargs):
        decorate = autotune(*args, **kwargs | {"do_bench": once})
        return lambda kernel: tuners.append(decorate(kernel)) or tuners[-1]

    triton.autotune = on_the_interpreter
    for module in real_workloads.import_fla():
        for name, kernel in vars(module).items():
            if type(kernel).__name__ == "CachedAutotuner":
                setattr(module, name, with_plain_tuner(kernel))
            elif (
                type(kernel).__name__ == "Heuristics"
                and type(kernel.fn).__name__ == "CachedAutotuner"
            ):
                kernel.fn = with_plain_tuner(kernel.fn)


@functools.cache
def with_plain_tuner(tuner):
    """In place of fla's subclass of Triton's tuner, which reads configs from files."""
    pruning = {"early_config_prune": tuner.early_config_prune}
    options = (tuner.configs, tuner.keys, pruning, tuner.reset_to_zero, tuner.restore_value)
    return triton.autotune(*options)(tuner.fn)


def main():
    which, path, *names = sys.argv[1:]
    install(kjudge.triton.autotune if which == "kjudge" else triton.autotune)
    results = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", kjudge.KjudgeWarning)
        for name in names:
            torch.manual_seed(0)
            results[name] = [tensor.detach() for tensor in getattr(real_workloads, name)()]
    tuned = [t.base_fn.__name__ for t in tuners if t.cache]
    complaints = [str(w.message) for w in caught if w.category is kjudge.KjudgeWarning]
    torch.save({"results": results, "tuned": tuned, "complaints": complaints}, path)


if __name__ == "__main__":
    main()
