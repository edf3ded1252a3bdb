"""Puts a question to the daemon, and knows how long that is worth waiting for."""

import contextlib
import time
from collections.abc import Callable, Iterator

from kjudge._base.warn import warn
from kjudge._picks.cache import CAPACITY, Pick, Revision
from kjudge._picks.candidate import Candidate, candidates_from
from kjudge._picks.choose import choose
from kjudge._picks.episode import GUESSED, Episode
from kjudge._picks.limits import wait_for
from kjudge._picks.question import Question
from kjudge._picks.watcher import Watcher
from kjudge._transport.connection import Connection
from kjudge._transport.failover import NoDaemon, StoreAway, away_error
from kjudge.errors import NotFound, Unreachable
from kjudge.v1 import dispatch_pb2, sharing_pb2, types_pb2

# Refusals this many seconds apart are one outage, which a caller in a hurry waits for only once.
_STORE_OUTAGE = 60


class Asker:
    def __init__(
        self, connection: Connection, watcher: Watcher, tuning_timeout: float | None
    ) -> None:
        self._connection = connection
        self._watcher = watcher
        self._tuning_timeout = tuning_timeout
        self._store_away_until = 0.0
        self._answered: set[str] = set()  # Problems, for the job's summary.

    @contextlib.contextmanager
    def reaching(self, patiently: bool) -> Iterator[None]:
        """Otherwise it waits for a daemon that is away only once."""
        if not patiently and self._watcher.was_waited_for and self._watcher.is_away():
            raise self._away()
        try:
            yield
        except NoDaemon as error:
            self._watcher.note_away()
            self._watcher.was_waited_for = True
            raise Unreachable(str(error)) from None

    def require_sign_of_life(self) -> None:
        """For a caller that would rather not wait at all."""
        if self._watcher.is_away():
            raise self._away()
        if not self._connection.daemons.any_listening():
            self._watcher.note_away()
            raise self._away()
        if not self._watcher.is_watching() and self._connection.is_starting():
            raise Unreachable("the daemon is starting")

    def is_banned(self, op: str, variant: str) -> bool:
        request = dispatch_pb2.ListKernelsRequest(op=op)
        try:
            listed = self._connection.call("ListKernels", request, dispatch_pb2.ListKernelsResponse)
        except NotFound:
            return False
        return any(entry.banned and entry.kernel.name == variant for entry in listed.kernels)

    def ask(self, question: Question, hurried: bool, can_do_without: bool) -> tuple[Pick, str]:
        """The pick, and the variant that an operator wants in its place, if any."""
        request, external = question.request, question.external
        if external is None and not request.constraints.job:
            event = sharing_pb2.ChooseEvent(
                chosen=self._rank(question, types_pb2.DETAIL_REJECTIONS)
            )
        else:
            request.is_repeat = request.problem.line in self._answered
            event = self._choose(question, hurried, can_do_without)
        _warn_of_quarantines(question.problem.op, event.chosen.list)
        pick = _pick_from(question, event.chosen)
        pick.is_jobs = event.is_jobs_pick
        if request.constraints.job and request.handed_on and not pick.is_jobs:
            pick.episode = Episode.begin(GUESSED)
        if external is not None and request.constraints.job and pick.candidates[0].verified:
            if len(self._answered) >= CAPACITY:
                self._answered.clear()
            self._answered.add(request.problem.line)
        return pick, event.replacement

    def ask_for_one(
        self, question: Question, choose: Callable[[types_pb2.RankedList], Candidate]
    ) -> Pick:
        response = self._rank(question, types_pb2.DETAIL_ALL)
        name = choose(response.list).name
        candidates = response.list.candidates
        candidates.sort(key=lambda candidate: candidate.name != name)
        del candidates[1:]
        return _pick_from(question, response)

    def tell(self, news: sharing_pb2.ChooseRequest) -> None:
        news.awaits_check = False
        choose(self._connection, news, wait=0, tune=None, wait_for_store=False)
        if news.HasField("episode"):
            self._store_away_until = 0  # That took the store.

    def _rank(self, question: Question, detail: types_pb2.Detail) -> types_pb2.RankResponse:
        request = dispatch_pb2.RankRequest(
            problem=types_pb2.Problem(line=question.problem.line()),
            constraints=question.request.constraints,
            detail=detail,
            machine_id=question.request.machine_id,
        )
        return self._connection.call("Rank", request, types_pb2.RankResponse)

    def _choose(
        self, question: Question, hurried: bool, can_do_without: bool
    ) -> sharing_pb2.ChooseEvent:
        tune = question.external.tune if question.external else None
        has_waited = hurried and time.monotonic() < self._store_away_until
        request, patient = question.request, not can_do_without
        wait = wait_for(request.search, self._tuning_timeout)
        is_triton = request.declaration.source == "triton"  # Its default may be outvoted.
        request.awaits_check = is_triton and self._tuning_timeout is None
        try:
            return choose(
                self._connection,
                request,
                wait,
                tune,
                patient and not has_waited,
                question.on_waiting,
            )
        except StoreAway:
            if patient:
                self._store_away_until = time.monotonic() + _STORE_OUTAGE
            raise

    def _away(self) -> Unreachable:
        return Unreachable(str(away_error(*self._connection.daemons.addresses)))


def _pick_from(question: Question, response: types_pb2.RankResponse) -> Pick:
    receipt = dispatch_pb2.CountPicksRequest.Count(
        problem=types_pb2.Problem(line=question.problem.line()),
        constraints=question.request.constraints,
        pick=response.list.candidates[0],
        device_class=question.device.class_name if question.external else "",
    )
    return Pick(
        candidates_from(response.list),
        question.epoch,
        Revision(response.revision.instance, response.revision.count),
        response.watch_key,
        neighbours_key=response.neighbours_key,
        # The daemon counts a run, and this answer, which its caller is about to count as well.
        receipt=b"" if question.request.for_run else receipt.SerializeToString(),
        hits=-1,
    )


def _warn_of_quarantines(op: str, ranked: types_pb2.RankedList) -> None:
    for rejection in ranked.rejected:
        if "leases were lost" in rejection.reason:
            warn(
                f"{op} does without {rejection.name}, since two processes died or hung in it; to "
                f"try it again, run: kjudge unban {op} {rejection.name}"
            )
