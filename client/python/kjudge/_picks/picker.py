"""Gets picks from the daemon or a lock file, and decides what to do when neither has one."""

import contextlib
import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from kjudge._base import hardware
from kjudge._base.problem import Problem, Requirements
from kjudge._base.warn import warn
from kjudge._picks.cache import Pick, PickCache, Revision
from kjudge._picks.candidate import Candidate, ImplId, candidates_from, impl_id_from
from kjudge._picks.choose import Tune, TuningFailed, choose
from kjudge._picks.hits import HitReporter
from kjudge._picks.lock import LockFile
from kjudge._picks.watcher import Watcher
from kjudge._transport.connection import Connection
from kjudge._transport.failover import Denied, NoDaemon, StoreAway, away_error
from kjudge.errors import NotFound, Refused, Unreachable
from kjudge.v1 import dispatch_pb2, sharing_pb2, types_pb2

# Refusals this many seconds apart are one outage, which a fallback waits for only once.
_STORE_OUTAGE = 60


@dataclass(frozen=True)
class External:
    """What an op of the caller's own adds to a problem."""

    device: hardware.Device
    source: str
    revisions: Mapping[str, int]  # By variant, in order.
    tune: Tune | None  # None while it must not tune.
    context: int  # As in ChooseRequest.
    excluded: frozenset[str] = frozenset()
    any_reference: bool = False
    may_tune_later: bool = False  # So an untuned pick is not kept.

    def default_for(self, problem: Problem) -> Candidate:
        name = next(name for name in self.revisions if name not in self.excluded)
        dtypes = tuple(operand.dtype for operand in problem.operands)
        impl_id = ImplId(self.device.backend, problem.op, dtypes, self.source, 0)
        return Candidate(name, problem.line(), impl_id, self.device.name)


@dataclass(frozen=True)
class Settings:
    job: str
    lock: LockFile | None
    strict: bool
    tuning_timeout: float
    threads: int


@dataclass
class Picker:
    connection: Connection
    settings: Settings
    cache: PickCache = field(default_factory=PickCache)

    def __post_init__(self) -> None:
        self.watcher = Watcher(self.connection, self.cache, self.settings.job)
        self.reporter = HitReporter(self.connection, self.cache)
        self._store_away_until = 0.0

    def constraints(self, requirements: Requirements, epoch: int) -> types_pb2.Constraints:
        wanted = types_pb2.Requirements(
            threads=self.settings.threads,
            deterministic=requirements.deterministic,
            max_error=requirements.max_error,
        )
        return types_pb2.Constraints(requirements=wanted, job=self.settings.job, epoch=epoch)

    @contextlib.contextmanager
    def reaching_the_daemon(self) -> Iterator[None]:
        """Unless the client is strict, it waits for a daemon that is away only once."""
        if not self.settings.strict and self.watcher.is_away():
            raise Unreachable(str(away_error(*self.connection.daemons.addresses)))
        try:
            yield
        except NoDaemon as error:
            self.watcher.note_away()
            raise Unreachable(str(error)) from None

    def fetch(
        self,
        key: Hashable,
        problem: Problem,
        requirements: Requirements,
        external: External | None = None,
        for_run: bool = False,
    ) -> Pick:
        """For a key with no fresh pick. One `for_run` is for the daemon's hardware, anywhere."""
        epoch = self.cache.epoch
        try:
            if self.settings.lock is None:
                pick = self._ask_or_recall(key, problem, requirements, external, epoch, for_run)
            else:
                pick = _look_up(self.settings.lock, problem, requirements, external, epoch)
        except TuningFailed as failed:
            raise failed.cause from failed.cause.__cause__
        except (NotFound, Unreachable) as error:
            has_no_answer = isinstance(error, Unreachable) or self.settings.lock is not None
            if external is None or self.settings.strict or not has_no_answer:
                raise
            earlier = self.cache.latest(key)
            candidates = earlier.candidates if earlier else (external.default_for(problem),)
            revision = None if self.settings.lock else Revision(0, 0)
            pick = Pick(candidates, epoch, revision, guessed=True)
            self.cache.put(key, pick)
            _warn_of_guess(problem.op, pick, self.settings.lock, error)
            return pick
        provisional = not (pick.candidates[0].verified or pick.guessed)
        if not (provisional and external is not None and external.may_tune_later):
            self.cache.put(key, pick)
        return pick

    def _ask_or_recall(
        self,
        key: Hashable,
        problem: Problem,
        requirements: Requirements,
        external: External | None,
        epoch: int,
        for_run: bool,
    ) -> Pick:
        self.watcher.start()
        self.reporter.start()
        stale = self.cache.latest(key)
        if stale is not None and stale.epoch != epoch:
            stale = None
        if stale is not None:
            if self.watcher.is_away():
                return stale
            if not self.connection.daemons.any_listening():
                self.watcher.note_away()
                return stale
        try:
            with self.reaching_the_daemon():
                if stale is not None and stale.guessed:
                    before = self.cache.current()
                    if not self._is_banned(problem.op, stale.candidates[0].name):
                        return replace(stale, revision=before)
                constraints = self.constraints(requirements, epoch)
                response = self._ask(problem, constraints, external, for_run, stale is not None)
        # Picks that a job already runs outlast a certificate that expires under it.
        except (Unreachable, Denied):
            if stale is None:
                raise
            return stale
        except (NotFound, Refused):
            self.cache.forget(key)
            raise
        for rejection in response.list.rejected:
            if "leases were lost" in rejection.reason:
                warn(
                    f"{problem.op} does without {rejection.name}, since two processes died or hung "
                    f"in it; to try it again, run: kjudge unban {problem.op} {rejection.name}"
                )
        revision = Revision(response.revision.instance, response.revision.count)
        receipt = dispatch_pb2.CountPicksRequest.Count(
            problem=types_pb2.Problem(line=problem.line()),
            constraints=constraints,
            pick=response.list.candidates[0],
            device_class=external.device.class_name if external else "",
        )
        return Pick(
            candidates_from(response.list),
            epoch,
            revision,
            response.watch_key,
            neighbours_key=response.neighbours_key,
            receipt=b"" if for_run else receipt.SerializeToString(),  # The daemon counts a run.
            hits=-1,  # And this answer, which its caller is about to count as well.
        )

    def _is_banned(self, op: str, variant: str) -> bool:
        request = dispatch_pb2.ListKernelsRequest(op=op)
        try:
            listed = self.connection.call("ListKernels", request, dispatch_pb2.ListKernelsResponse)
        except NotFound:
            return False
        return any(entry.banned and entry.kernel.name == variant for entry in listed.kernels)

    def _ask(
        self,
        problem: Problem,
        constraints: types_pb2.Constraints,
        external: External | None,
        for_run: bool,
        has_stale: bool,
    ) -> types_pb2.RankResponse:
        if external is None and not constraints.job:
            rank = dispatch_pb2.RankRequest(
                problem=types_pb2.Problem(line=problem.line()),
                constraints=constraints,
                detail=types_pb2.DETAIL_REJECTIONS,
                machine_id=hardware.machine_id(),
            )
            return self.connection.call("Rank", rank, types_pb2.RankResponse)
        request = sharing_pb2.ChooseRequest(
            problem=types_pb2.Problem(line=problem.canonical().line()),
            constraints=constraints,
            machine_id="" if for_run else hardware.machine_id(),
            for_run=for_run,
        )
        if external is not None:
            request.MergeFrom(_declare(external))
        tune = external.tune if external else None
        waited = not self.settings.strict and time.monotonic() < self._store_away_until
        try:
            wait = self.settings.tuning_timeout
            return choose(self.connection, request, wait, tune, not (has_stale or waited))
        except StoreAway:
            self._store_away_until = time.monotonic() + _STORE_OUTAGE
            raise


def _declare(external: External) -> sharing_pb2.ChooseRequest:
    variants = [sharing_pb2.Variant(name=n, revision=r) for n, r in external.revisions.items()]
    declaration = sharing_pb2.Declaration(
        device_class=external.device.device_class,
        source=external.source,
        variants=variants,
        any_reference=external.any_reference,
    )
    return sharing_pb2.ChooseRequest(
        declaration=declaration,
        excluded=sorted(external.excluded),
        host=hardware.host_name(),
        device_uuid=external.device.uuid,
        cannot_tune=external.tune is None,
        context=external.context,
    )


def _look_up(
    lock: LockFile,
    problem: Problem,
    requirements: Requirements,
    external: External | None,
    epoch: int,
) -> Pick:
    device = external.device if external else hardware.cpu()
    if external is not None:
        lock.check_variants(problem.op, None, external.revisions)
    locked = lock.find(problem.key(), requirements, epoch, device.class_name)[0]
    if external is not None:
        lock.check_variants(problem.op, locked.epoch, external.revisions)
        if locked.name not in external.revisions or locked.name in external.excluded:
            raise Refused(
                f"the lock file {lock.path} picks {locked.name}, which is not offered here"
            )
    line = problem.canonical().line()
    impl_id, verified = impl_id_from(locked.impl_id), external is None or not lock.is_coarse
    return Pick((Candidate(locked.name, line, impl_id, device.name, verified),), epoch)


def _warn_of_guess(op: str, pick: Pick, lock: LockFile | None, error: Exception) -> None:
    # Without the shape, so that Python shows it once for each op.
    cause = f"the lock file {lock.path} has no pick for it" if lock else error
    warn(f"{op} falls back to {pick.candidates[0].name} for a problem, in this epoch: {cause}")
