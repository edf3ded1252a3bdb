"""What kjudge.Op and the Triton autotuner share: a named set of variants, and its picks."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kjudge._base import arrays, hardware
from kjudge._base.arguments import ProblemBuilder
from kjudge._base.problem import Problem, Requirements, check_op_name
from kjudge._base.revision import UnreadableSource, fingerprint_of, revision_of
from kjudge._base.warn import warn
from kjudge._client.client import Client, default_client
from kjudge._judging import torch_state, values
from kjudge._judging.compare import Tolerance
from kjudge._judging.subject import Subject
from kjudge._judging.trial import Trial
from kjudge._picks.cache import Pick, Postponement
from kjudge._picks.choose import Lease, Result
from kjudge._picks.limits import Limits, tunes_ahead
from kjudge._picks.lock import CHECK_VERSION
from kjudge._picks.question import External
from kjudge.errors import Error, InvalidArgument

MOST_VARIANTS = 100_000
_WORTH_TIMING_NS = 5e9  # Calls, times doubt, times kernel time. The daemon's own ops have the same.
_TIMED = 2.0  # A least confidence that no prediction has.
_PATIENT_CALLS = 100  # A warm-up is over by then.


@dataclass(frozen=True)
class Request:
    """One call that has no pick yet."""

    builder: ProblemBuilder
    tensors: Mapping[str, Any]  # By path.
    device: str  # Empty for the host.
    revisions: Callable[[bool], Mapping[str, int]]  # It takes the `builds` of `revision_of`.
    make_subject: Callable[[str, Lease], Subject]  # It takes the device.
    context: tuple[Any, ...] = ()  # What else a verdict depends on.
    excluded: frozenset[str] = frozenset()
    is_compiled_in: bool = False  # The caller cannot move to another pick later.
    in_graph: str = ""  # These two are as in ChooseRequest.
    least_confidence: float | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)  # As in Variant, by name.
    compiles_ahead: bool = False  # Then larger batches take no longer.


class ExternalOp:
    """Keys start with `token`, which keeps them apart from other ops' in the client's cache."""

    def __init__(
        self,
        name: str,
        source: str,
        client: Client | None,
        tolerance: Tolerance,
        limits: Limits | None = None,
    ) -> None:
        """Without `limits` it is never searched."""
        if client is not None and not isinstance(client, Client):
            raise InvalidArgument(f"client must be a kjudge.Client, got {client!r}")
        self.name = check_op_name(name)
        self.token = object()
        self.fresh: Mapping[Hashable, Pick] = {}  # The client's, once there is a client.
        self.client = client
        self.tolerance = tolerance
        self.limits = limits
        self._source = source

    def revision(
        self, name: str, code: Any, stated: str | None, *parameters: Any, builds: bool
    ) -> int:
        try:
            return revision_of(code, stated, *parameters, builds=builds)
        except UnreadableSource:
            raise InvalidArgument(
                f"the source of {name!r} in {self.name} cannot be read, so an edit would go "
                "unnoticed; give revision=, and change it when the code changes"
            ) from None

    def check_parameters(self) -> tuple[Any, ...]:
        """A verdict depends on these, so they are part of the revision of what they judge."""
        own = (self.tolerance.rtol, self.tolerance.atol, self.tolerance.check)
        return () if own in ((None, None, None), (None, None, True)) else own

    def fetch(self, key: Hashable, request: Request) -> Pick:
        """For a key with no fresh pick, or with one that is due."""
        tensors = request.tensors.values()
        shapes_only = any(arrays.device_of(tensor) == "meta" for tensor in tensors)
        traced = not all(map(arrays.has_data, tensors))
        device = hardware.device_named("" if shapes_only else request.device)
        capturing = torch_state.is_capturing()
        trials: list[Trial] = []

        def tune(lease: Lease) -> list[Result]:
            trials.append(Trial(lambda lease: request.make_subject(device.name, lease)))
            return trials[-1].run(lease)

        external = External(
            device,
            self._source,
            request.revisions(True),
            None if traced or capturing else tune,
            fingerprint_of(CHECK_VERSION, request.context) or 1,
            request.excluded,
            any_reference=self._source != "python",
            may_tune_later=capturing,
            in_graph=request.in_graph,
            least_confidence=_TIMED if tunes_ahead() else request.least_confidence,
            limits=self.limits and self.limits.in_effect(request.compiles_ahead),
            parameters=request.parameters,
        )
        problem = request.builder.build()
        if shapes_only:
            return Pick((external.untried(_as_traced(problem)),), 0)
        picker = (self.client or default_client())._picker
        if picker.settings.lock is not None and picker.settings.lock.is_coarse:
            problem = request.builder.build(refined=False)
            external = dataclasses.replace(
                external,
                device=hardware.without_gpu_cache(device),
                revisions=request.revisions(False),
            )
        if traced:
            key, problem = (key, "traced"), _as_traced(problem)
        self.fresh = picker.cache.fresh
        earlier = picker.cache.latest(key)
        waiting = earlier.postponement if earlier else None
        calls = earlier.calls if earlier and earlier.epoch == picker.cache.epoch else 0
        is_hot = bool(earlier and calls and earlier.hits >= earlier.hot_at and external.tune)
        if is_hot:
            picker.cache.make_stale(key)
        if (pick := self.fresh.get(key)) is not None and not pick.is_over():
            if pick.hits >= pick.hot_at:  # It cannot be timed now, and a look is costly.
                pick.hot_at = 2 * pick.hits
            if waiting is None or external.tune is None or pick.hits < waiting.due:
                return pick
            if any(values.is_blank(request.tensors.get(path)) for path in waiting.blank):
                return _postponed(pick, waiting, problem)
            picker.cache.forget(key)
        pick = None
        if is_hot:
            timed = dataclasses.replace(external, least_confidence=_TIMED)
            with contextlib.suppress(Exception):  # The prediction serves as well as it did.
                pick = picker.fetch(key, problem, Requirements(), timed, calls=calls)
        with _naming_the_limit(external, trials):
            pick = pick or picker.fetch(key, problem, Requirements(), external, calls=calls)
        is_only_ours = picker.settings.job and trials and not (pick.is_jobs or pick.guessed)
        if request.is_compiled_in and is_only_ours:
            # It could not tune, so the other ranks have to keep its default too.
            untuned = dataclasses.replace(external, tune=None)
            pick = picker.fetch(key, problem, Requirements(), untuned, calls=calls)
        for trial in trials:
            for text in trial.warnings:
                warn(f"{problem.line()}: {text}")
        if trials and trials[-1].postponed:
            waited = waiting.calls if waiting else 0
            return _postponed(pick, Postponement(*trials[-1].postponed, waited), problem)
        if request.least_confidence is None and not request.is_compiled_in:
            _plan_to_time(pick, 2 * calls if is_hot else 0)
        return pick


@contextlib.contextmanager
def _naming_the_limit(external: External, trials: list[Trial]) -> Iterator[None]:
    """In the error of a search that has found no config that runs."""
    try:
        yield
    except Exception as error:
        limit = external.limits and external.limits.trials
        offered = len(external.revisions) - len(external.excluded)
        if limit and limit < offered and len(trials) > 1 and not isinstance(error, Error):
            note = (
                f"kjudge tried {limit} of the {offered} configs; more trials may find one that runs"
            )
            vars(error).setdefault("__notes__", []).append(note)
        raise


def _plan_to_time(pick: Pick, least_calls: int) -> None:
    """In a job the timings serve its next epoch, and other jobs."""
    first = pick.candidates[0]
    if first.evidence == "predicted" and first.kernel_ns and pick.revision is not None:
        calls = _WORTH_TIMING_NS / (max(1 - first.confidence, 0.01) * first.kernel_ns)
        pick.hot_at = max(calls, least_calls) - pick.earlier_calls
        pick.due = min(pick.due, pick.hot_at)


def _as_traced(problem: Problem) -> Problem:
    """A problem of its own, since it cannot be tuned and a job's pick would be for good."""
    return dataclasses.replace(problem, attributes={**problem.attributes, "traced": "true"})


def _postponed(pick: Pick, waiting: Postponement, problem: Problem) -> Pick:
    """Looks again ever more seldom, since a look costs a pass over the inputs, or a whole trial."""
    patience = _PATIENT_CALLS if waiting.blank and not tunes_ahead() else 0
    step = max(waiting.calls // 16 if waiting.blank else waiting.calls, 1)
    is_news = waiting.calls <= patience < waiting.calls + step
    waiting.calls += step
    pick.postponement, waiting.due = waiting, pick.hits + step
    pick.due = waiting.due if pick.move_has_come is None else -1
    if is_news:
        warn(f"{problem.line()}: this problem is not tuned or verified, since {waiting.reason}")
    return pick
