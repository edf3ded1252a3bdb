"""Kernel Tuner's strategies in its simulation mode, on one GPU's column of a table."""

import json
import math
import random
import tempfile
import warnings
from pathlib import Path

import kernel_tuner
import numpy as np

STRATEGIES = (
    "bayes_opt",
    "hybrid_vndx",
    "genetic_algorithm",
    "simulated_annealing",
    "dual_annealing",
    "pso",
    "diff_evo",
    "greedy_ils",
)


class Simulation:
    def __init__(self, times):
        settings = [dict(part.split("=") for part in name.split(",")) for name in times]
        names = list(settings[0])
        configs = [tuple(map(int, each.values())) for each in settings]
        self._times = dict(zip(configs, times.values(), strict=True))
        self._parameters = {n: sorted({c[i] for c in configs}) for i, n in enumerate(names)}
        cache = {
            ",".join(map(str, config)): dict(zip(names, config, strict=True)) | _outcome(time)
            for config, time in self._times.items()
        }
        header = {
            "device_name": "GPU",
            "kernel_name": "k",
            "problem_size": [1],
            "objective": "time",
        }
        header |= {"tune_params_keys": names, "tune_params": self._parameters}
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name, "cache.json")
        self._path.write_text(json.dumps(header | {"cache": cache}))

    def score(self, strategy, trials, seed):
        random.seed(seed)
        np.random.seed(seed)
        times, names = self._times, list(self._parameters)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results, _ = kernel_tuner.tune_cache(
                str(self._path),
                strategy=strategy,
                strategy_options={"max_fevals": trials},
                quiet=True,
            )
        tried = list(dict.fromkeys(tuple(result[name] for name in names) for result in results))
        return min(times.values()) / min(times.get(config, math.inf) for config in tried[:trials])


def _outcome(time):
    return {"time": time} if math.isfinite(time) else {"__error__": "RuntimeFailedConfig"}
