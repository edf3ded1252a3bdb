"""One kind of call of a model's layers: finds its pick, and runs it."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kjudge._adapters.external import ExternalOp, Request
from kjudge._adapters.layers import kernels
from kjudge._adapters.layers.call import Call, Finish
from kjudge._adapters.layers.race import Race
from kjudge._adapters.layers.recipes import Recipe, Unsupported
from kjudge._base.arguments import ProblemBuilder
from kjudge._base.problem import Problem
from kjudge._base.warn import warn
from kjudge._client.client import Client
from kjudge._judging import torch_state
from kjudge._judging.compare import Tolerance
from kjudge._launch.guard import Guard
from kjudge._local import native, tensors
from kjudge._picks.cache import CAPACITY, Pick
from kjudge.errors import InvalidArgument

_thread_count = torch.get_num_threads

# For ChooseRequest. A job keeps its pick, so it needs a prediction that has seen every rival.
_TIMED, _ANY_PREDICTION, _INFORMED_PREDICTION = 2.0, 0.0, 1e-9


@dataclass(frozen=True)
class Kind:
    layer: str  # For people. It also tells PyTorch's ways to compute one op apart.
    describe: Callable[..., Recipe]  # Takes the tensors.
    finish: Finish | None = None  # Gives a kernel's output the layout of PyTorch's.


class Site:
    def __init__(self, kind: Kind, client: Client, note: Callable[[str, str], None]) -> None:
        self.picks: dict[str, str] = {}  # The variant for each key.
        self._kind = kind
        self._finish = kind.finish
        self._client = client
        self._note = functools.partial(note, kind.layer)
        self._fresh = client._picker.cache.fresh
        self._warm = native.load().WarmCalls(self._fresh, False)
        self._run_warm = self._warm.run
        self._timed_families: set[str] = set()
        self._worth_timing_at: dict[str, float] = {}  # In calls, for a pick that is predicted.
        self._faults: dict[tuple[str, str], str] = {}  # By problem and variant; empty if none.
        tensors.teach(self._warm, [torch.empty(0), torch.nn.Parameter()])

    def run(self, operands: tuple[Any, ...], pytorchs: Callable[..., Any], *args: Any) -> Any:
        """No gradient flows through it. `pytorchs(*args)` computes the same from the operands."""
        result = self._run_warm(_thread_count(), None, operands)
        if result is None:
            result = self._run_cold(operands, functools.partial(pytorchs, *args))
        elif self._finish is not None and result is not NotImplemented:
            return self._finish(result, operands)
        return pytorchs(*args) if result is NotImplemented else result

    def _run_cold(self, operands: tuple[Any, ...], pytorchs: Callable[[], Any]) -> Any:
        threads = _thread_count()
        with Guard() as guard:
            try:
                recipe = self._kind.describe(*operands)
                native.load().output_of(recipe.problem.line())
                return self._run_pick(Call(recipe, operands, threads, pytorchs, self._finish))
            except (Unsupported, InvalidArgument) as reason:
                self._note(str(reason))
        if guard.fault is not None:
            self._note(f"{type(guard.fault).__name__}: {guard.fault}")
        self._warm.put(threads, None, operands, None, (None, None, None, None))
        return NotImplemented

    def _run_pick(self, call: Call) -> Any:
        bucket = call.recipe.bucket()
        key = f"{self._kind.layer} {call.threads} {bucket.line()}"
        pick = self._fresh.get(key)
        if pick is None or pick.hits >= pick.due:
            pick = self._fetch(key, bucket, call)
        pick.hits += 1
        self.picks[key] = pick.name
        plan = kernels.plan_for(call.recipe.problem, pick.name, call.threads)
        start = time.perf_counter_ns()
        result = NotImplemented if plan is None else self._run_checked(call, plan, pick.name)
        if result is NotImplemented:
            plan, result = None, call.pytorchs()
        self._plan_to_time(key, pick, time.perf_counter_ns() - start)
        self._warm.put(call.threads, None, call.tensors, plan, (call.allocate, None, key, pick))
        return result

    def _run_checked(self, call: Call, plan: native.Plan, variant: str) -> Any:
        case = (call.recipe.problem.line(), variant)
        if case in self._faults:
            return NotImplemented if self._faults[case] else call.run(plan)
        if len(self._faults) >= CAPACITY:
            self._faults.clear()
        result, self._faults[case] = call.first_run(plan)
        if self._faults[case]:
            warn(f"{case[0]}: {variant} is not used for these sizes: {self._faults[case]}")
        return NotImplemented if self._faults[case] else result

    def _fetch(self, key: str, bucket: Problem, call: Call) -> Pick:
        if not (offered := kernels.offered(bucket, call.threads)):
            raise Unsupported("no kernel takes its sizes")
        picker, family = self._client._picker, f"{call.threads} {call.recipe.family()}"
        earlier = picker.cache.latest(key)
        is_hot = earlier is not None and earlier.calls >= self._worth_timing_at.get(key, math.inf)
        if is_hot:
            picker.cache.make_stale(key)
            self._worth_timing_at[key] = math.inf
        trust = _INFORMED_PREDICTION if picker.settings.job else _ANY_PREDICTION
        op = _op_for(bucket.op, self._client)
        request = Request(
            self._describe(op.name, bucket, call),
            {},
            "",
            functools.partial(kernels.revisions, bucket.op),
            functools.partial(Race, call),
            excluded=frozenset(kernels.revisions(bucket.op, True)) - offered - {kernels.PYTORCH},
            least_confidence=_TIMED if is_hot or family not in self._timed_families else trust,
        )
        pick = op.fetch(key, request)
        if pick.candidates[0].evidence == "measured":
            self._timed_families.add(family)
        return pick

    def _describe(self, name: str, bucket: Problem, call: Call) -> ProblemBuilder:
        builder = ProblemBuilder.like(name, bucket)
        builder.add_attribute("layer", self._kind.layer)
        builder.add_attribute("threads", f"t{call.threads}")  # As a word, so that it keeps apart.
        for setting, value in torch_state.settings(torch).items():
            builder.add_attribute(setting, value)
        return builder

    def _plan_to_time(self, key: str, pick: Pick, call_ns: float) -> None:
        """A predicted pick is timed once its calls have taken as long as that would, or longer."""
        first = pick.candidates[0]
        if first.evidence != "predicted" or pick.is_jobs or pick.revision is None:
            return
        call_ns = min(call_ns, first.kernel_ns or call_ns)
        tuning_ns = 50e6 + 8 * len(pick.candidates) * max(call_ns, 0.5e6)
        calls = tuning_ns / max(call_ns, 1) * (1 + 20 * first.confidence)
        pick.due = self._worth_timing_at.setdefault(key, calls) - pick.earlier_calls


def _op_for(built_in: str, client: Client) -> ExternalOp:
    return ExternalOp(f"torch.{built_in}", "layer", client, Tolerance(None, None, None))
