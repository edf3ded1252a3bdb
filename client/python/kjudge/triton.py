"""`autotune`, in place of `triton.autotune`: one process tunes, and all use its winner."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from triton.runtime.autotuner import Autotuner, Config

from kjudge._adapters.autotuner import native
from kjudge._adapters.autotuner.tuning import SharedTuning
from kjudge._adapters.external import ExternalOp
from kjudge._base import versions
from kjudge._client.client import Client
from kjudge._judging.compare import Check, Tolerance
from kjudge._picks.limits import Limits

__all__ = ["autotune"]


class _SharedAutotuner(Autotuner):  # type: ignore[misc]
    tuning: SharedTuning

    def run(self, *args: Any, **kwargs: Any) -> Any:
        configs = self.configs
        choice = self.tuning.choose(self, args, kwargs) if len(configs) > 1 else configs[0]
        if hasattr(choice, "launch"):
            return choice.launch(self, args, kwargs)
        return native.launch(self, choice, args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        return Autotuner.warmup(copy.copy(self), *args, **kwargs)


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
    client: Client | None = None,
    name: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check: Check | bool | None = None,
    revision: str | None = None,
    trials: int | None = None,
    budget: float | None = None,
) -> Callable[[Any], Any]:
    """Takes all of `triton.autotune`'s arguments, and those of `kjudge.Op` listed after them.

    The op is named `module.function`. Configs are checked against each other, by what they leave
    in the tensors. `check` gets those as two dicts by argument name.
    """
    versions.require("triton")
    tolerance, limits = Tolerance(rtol, atol, check), Limits(trials, budget)

    def decorate(kernel: Any) -> Any:
        tuner = _SharedAutotuner(
            kernel,
            kernel.arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook=pre_hook,
            post_hook=post_hook,
            prune_configs_by=prune_configs_by,
            warmup=warmup,
            rep=rep,
            use_cuda_graph=use_cuda_graph,
            do_bench=do_bench,
            cache_results=cache_results,
        )
        op = ExternalOp(name or native.name_of(tuner), "triton", client, tolerance, limits)
        tuner.tuning = SharedTuning(tuner, op, revision)
        return tuner

    return decorate
