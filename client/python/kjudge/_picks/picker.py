"""Gets picks from the daemon or a lock file, and decides what to do when neither has one."""

import contextlib
import math
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from kjudge._base.problem import Problem, Requirements
from kjudge._base.warn import warn
from kjudge._picks.agreement import Agreed, Agreement, PendingMove, Slot
from kjudge._picks.asker import Asker
from kjudge._picks.cache import Pick, PickCache
from kjudge._picks.candidate import Candidate, impl_id_from
from kjudge._picks.choose import TuningFailed
from kjudge._picks.courier import Courier
from kjudge._picks.episode import AGREED, GUESSED, Episode
from kjudge._picks.hits import HitReporter
from kjudge._picks.limits import timeout_in_effect
from kjudge._picks.lock import LockFile
from kjudge._picks.question import External, Local, Question
from kjudge._picks.rank_store import StoreLost, running_store
from kjudge._picks.stand_in import StandIn
from kjudge._picks.watcher import Watcher
from kjudge._transport.connection import Connection
from kjudge._transport.failover import Denied
from kjudge._transport.own_daemon import FailedStart
from kjudge.errors import NotFound, Refused, Unreachable
from kjudge.v1 import types_pb2

OnUnreachable = Literal["agree", "fallback", "strict"]

_BETWEEN_TRIES = 0.2


class _Overtaken(Exception):
    """Other ranks have settled the pick that this one is waiting for."""


@dataclass(frozen=True)
class Settings:
    job: str
    lock: LockFile | None
    on_unreachable: OnUnreachable
    tuning_timeout: float | None
    threads: int


@dataclass
class Picker:
    connection: Connection
    settings: Settings
    cache: PickCache = field(default_factory=PickCache)

    def __post_init__(self) -> None:
        self._watcher = Watcher(self.connection, self.cache, self.settings.job)
        self._reporter = HitReporter(self.connection, self.cache)
        self._asker = Asker(self.connection, self._watcher, self.settings.tuning_timeout)
        self._agreement = Agreement(self.cache)
        self._courier = Courier(self._asker, self.cache, self._watcher, self._agreement.publish)

    def close(self) -> None:
        self._courier.close()
        self._reporter.close()
        self._watcher.close()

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
        with self._asker.reaching(patiently=self.settings.on_unreachable == "strict"):
            yield

    def fetch(
        self,
        key: Hashable,
        problem: Problem,
        requirements: Requirements,
        external: External | None = None,
        for_run: bool = False,
        calls: int = 0,
        local: Local | None = None,
    ) -> Pick:
        """For a key with no fresh pick, after so many `calls` of it in this epoch.

        One `for_run` is for the daemon's hardware, anywhere.
        """
        constraints = self.constraints(requirements, self.cache.epoch)
        question = Question(key, problem, requirements, constraints, external, for_run, local)
        lock = self.settings.lock
        try:
            if lock is None:
                pick = self._with_stand_in(question, calls)
            else:
                pick = self._from_lock(question, lock)
        except TuningFailed as failed:
            raise failed.cause from failed.cause.__cause__
        except (NotFound, Refused) as error:
            if not isinstance(error, Denied):
                self.cache.forget(key)
            raise
        if question.slot_key and pick.is_jobs:
            self._agreement.remember(question.slot_key, key, (pick.covered or pick).name)
            self._courier.start()
        provisional = not (pick.candidates[0].verified or pick.guessed)
        if not (provisional and external is not None and external.may_tune_later):
            self.cache.put(key, pick)
        return pick

    def fetch_one(
        self,
        key: Hashable,
        problem: Problem,
        requirements: Requirements,
        choose: Callable[[types_pb2.RankedList], Candidate],
        local: Local,
    ) -> Pick:
        """The candidate that the caller takes from all of them, whatever its job's pick is."""
        constraints = self.constraints(requirements, self.cache.epoch)
        question = Question(key, problem, requirements, constraints, None, local=local)
        self._watcher.start()
        self._reporter.start()
        with self.reaching_the_daemon():
            pick = self._asker.ask_for_one(question, choose)
        self.cache.put(key, pick)
        return pick

    def _with_stand_in(self, question: Question, calls: int) -> Pick:
        for _ in range(2):  # The second time, the job's pick is missing only if it was ruled out.
            pick = self._wait_for(question)
            pick.earlier_calls = calls - pick.hits
            store = running_store() if question.slot_key else None
            if store is None or store.is_inherited:
                break
            if (cover := StandIn(store, question.slot_key).cover(question, pick)) is not None:
                return cover
        return pick

    def _wait_for(self, question: Question) -> Pick:
        self._watcher.start()
        self._reporter.start()
        give_up = math.inf  # An outage may begin after a long wait for tuning.
        while True:
            try:
                pick = self._decide(question)
                if not pick.is_over():
                    return pick
            except (StoreLost, _Overtaken):
                continue
            except Unreachable as error:
                waits = self.settings.on_unreachable == "agree" and not question.request.for_run
                patience = timeout_in_effect(self.settings.tuning_timeout) if waits else 0
                if not patience or isinstance(error, FailedStart) or time.monotonic() >= give_up:
                    raise
                if give_up == math.inf:
                    give_up = time.monotonic() + patience
                    line = question.problem.line()
                    warn(f"waiting for the pick for {line}, so that ranks do not differ: {error}")
                time.sleep(_BETWEEN_TRIES)

    def _decide(self, question: Question) -> Pick:
        """Raises Unreachable if it takes a daemon that is away."""
        stale = self.cache.latest(question.key)
        if stale is not None and stale.covered is not None:
            stale = replace(stale.covered, hits=stale.hits, reported=stale.hits)
        if stale is not None and stale.epoch != question.epoch:
            stale = None
        slot = self._agreement.slot(question.slot_key) if question.slot_key else None
        mode, before = self.settings.on_unreachable, self.cache.current()
        may_guess = question.external is not None and (
            mode == "fallback" or (mode == "agree" and slot is not None)
        )
        hurried = may_guess or mode == "fallback" or (mode == "agree" and question.request.for_run)
        try:
            if stale is not None:
                self._asker.require_sign_of_life()
            with self._asker.reaching(patiently=not hurried):
                if slot is not None:
                    return self._ask_with_ranks(question, slot, hurried, stale is not None)
                return self._ask_alone(question, stale, hurried)
        except Denied:
            if stale is None:
                raise
            return stale  # Picks that a job already runs outlast a certificate that expires.
        except Unreachable as error:
            if slot is not None:
                pick = self._settle_among_ranks(question, slot, stale, may_guess, error)
            elif stale is None and may_guess:
                episode = Episode.begin(GUESSED) if self.settings.job else None
                pick = replace(self._guess(question), episode=episode)
                until = "until the job's pick can be had" if episode else "in this epoch"
                _warn_of_guess(question, pick, f"{until}: {error}")
            elif stale is not None:
                pick = stale
            else:
                raise
        if pick.episode is not None:
            question.request.episode.CopyFrom(pick.episode.message(pick.name))
        if pick.episode is not None or question.request.HasField("outlived"):
            self._courier.post(question.key, question.request)
        # The courier makes it stale when the daemon can do better.
        return replace(pick, revision=before) if pick.guessed else pick

    def _ask_alone(self, question: Question, stale: Pick | None, hurried: bool) -> Pick:
        if stale is not None and stale.guessed and not self.settings.job:
            before = self.cache.current()
            if not self._asker.is_banned(question.problem.op, stale.name):
                return replace(stale, revision=before)
        if stale is not None and stale.episode is not None:
            question.request.episode.CopyFrom(stale.episode.message(stale.name))
        return self._asker.ask(question, hurried, can_do_without=stale is not None)[0]

    def _ask_with_ranks(
        self, question: Question, slot: Slot, hurried: bool, has_stale: bool
    ) -> Pick:
        """The daemon decides, but for a pick that the ranks made first."""
        if (agreed := slot.read()) is not None:
            self._asker.require_sign_of_life()

        def look_again() -> None:
            if agreed is None and not slot.store.is_lost and slot.read() is not None:
                raise _Overtaken

        question.on_waiting = look_again
        while True:
            _mention(agreed, question)
            pick, replacement = self._asker.ask(question, hurried, has_stale or agreed is not None)
            move = agreed.move if agreed else None
            if agreed and move and move.is_final and pick.name in (agreed.name, move.name):
                return _as_agreed(question, pick, slot, agreed)  # Others may have moved already.
            if not pick.is_jobs:
                return pick
            if agreed is None or agreed.name != pick.name:
                agreed = slot.write(agreed, Agreed(pick.name))
            elif move is not None and not replacement:
                agreed = slot.write(agreed, agreed._replace(move=None))
            if agreed.name == pick.name:
                return _as_agreed(question, pick, slot, agreed, replacement)

    def _settle_among_ranks(
        self, question: Question, slot: Slot, stale: Pick | None, may_guess: bool, why: Unreachable
    ) -> Pick:
        agreed = slot.read()
        if agreed is None and stale is not None and stale.is_jobs:
            agreed = slot.write(None, Agreed(stale.name))
        elif agreed is None and may_guess:
            agreed = slot.write(None, Agreed(self._guess(question).name, Episode.begin(AGREED)))
        elif agreed is None:
            raise why
        _mention(agreed, question)
        if stale is not None and stale.name == agreed.name:
            kept = replace(stale, episode=agreed.episode, reported=stale.hits)
            return _as_agreed(question, kept, slot, agreed)
        pick = replace(self._guess(question), episode=agreed.episode)
        pick = _as_agreed(question, pick, slot, agreed)
        if agreed.episode is not None and agreed.episode.kind == AGREED:
            _warn_of_guess(question, pick, f"on every rank, in this epoch: {why}")
        return pick

    def _guess(self, question: Question) -> Pick:
        """The last epoch's pick, or else the default."""
        assert question.external is not None
        earlier = self.cache.latest(question.key)
        default = (question.external.untried(question.problem),)
        return Pick(earlier.candidates if earlier else default, question.epoch, guessed=True)

    def _from_lock(self, question: Question, lock: LockFile) -> Pick:
        try:
            return _look_up(lock, question)
        except NotFound:
            if question.external is None or self.settings.on_unreachable == "strict":
                raise
        pick = self._guess(question)
        _warn_of_guess(
            question, pick, f"in this epoch: the lock file {lock.path} has no pick for it"
        )
        return pick


def _mention(agreed: Agreed | None, question: Question) -> None:
    question.request.agreed = agreed.name if agreed else ""
    question.request.ClearField("episode")
    if agreed is not None and agreed.episode is not None:
        question.request.episode.CopyFrom(agreed.episode.message(agreed.name))


def _as_agreed(
    question: Question, pick: Pick, slot: Slot, agreed: Agreed, replacement: str = ""
) -> Pick:
    """With the ranks' variant first, and watching for the moment to move to the next."""
    assert question.external is not None
    first = [candidate for candidate in pick.candidates if candidate.name == agreed.name]
    first = first or [question.external.untried(question.problem, agreed.name)]
    rest = [candidate for candidate in pick.candidates if candidate.name != agreed.name]
    pick = replace(pick, candidates=(*first, *rest), is_jobs=True)
    if replacement := replacement or (agreed.move.name if agreed.move else ""):
        pick.move_has_come, pick.due = PendingMove(slot, agreed.name, replacement).has_come, -1
    return pick


def _look_up(lock: LockFile, question: Question) -> Pick:
    problem, external, device = question.problem, question.external, question.device
    if external is not None:
        lock.check_variants(problem.op, None, external.revisions)
    locked = lock.find(problem.key(), question.requirements, question.epoch, device.class_name)[0]
    if external is not None:
        lock.check_variants(problem.op, locked.epoch, external.revisions)
        if locked.name not in external.revisions or locked.name in external.excluded:
            raise Refused(
                f"the lock file {lock.path} picks {locked.name}, which is not offered here"
            )
    line = problem.canonical().line()
    impl_id, verified = impl_id_from(locked.impl_id), external is None or not lock.is_coarse
    return Pick((Candidate(locked.name, line, impl_id, device.name, verified),), question.epoch)


def _warn_of_guess(question: Question, pick: Pick, terms: str) -> None:
    # Without the shape, so that Python shows it once for each op.
    warn(f"{question.problem.op} falls back to {pick.name} for a problem, {terms}")
