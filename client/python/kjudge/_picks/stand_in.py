"""The variant that all ranks use for a problem's first calls, when one of them cannot tune it.

It is not the job's pick. A rank without that reserves calls in the ranks' store before it makes
them. A rank with it ends the reserving, and every rank changes over after the calls reserved.
"""

import contextlib
import json
from dataclasses import replace
from typing import NamedTuple

from kjudge._picks.cache import Pick
from kjudge._picks.question import Question
from kjudge._picks.rank_store import RankStore, StoreLost

_AHEAD = 16  # It reserves this share of the calls so far, so that it seldom has to.


class _Term(NamedTuple):
    name: str
    calls: int
    is_closed: bool  # The job has its pick.


class StandIn:
    def __init__(self, store: RankStore, slot_key: str) -> None:
        self._store = store
        self._key = f"{slot_key}/stand-in"
        self._term = _Term("", 0, False)
        self._text = ""

    def cover(self, question: Question, pick: Pick) -> Pick | None:
        """The pick as it is to be used now. None if the job has made its own meanwhile."""
        assert question.external is not None
        try:
            self._close() if pick.is_jobs else self._reserve(pick.name, pick.calls)
        except StoreLost:
            return pick
        if pick.calls >= self._term.calls:
            return pick if pick.is_jobs else None
        first = [candidate for candidate in pick.candidates if candidate.name == self._term.name]
        if not first and pick.guessed:
            first = [question.external.untried(question.problem, self._term.name)]
        if not first:
            return pick  # It has been banned, or found to be wrong.
        rest = [candidate for candidate in pick.candidates if candidate is not first[0]]
        receipt = pick.receipt if first[0].name == pick.name else b""
        cover = replace(pick, candidates=(*first, *rest), receipt=receipt, covered=pick, due=-1)
        cover.move_has_come = lambda: self._is_over(cover.calls)
        return cover

    def _is_over(self, calls: int) -> bool:
        with contextlib.suppress(StoreLost):
            self._reserve(self._term.name, calls)
        return calls >= self._term.calls

    def _reserve(self, name: str, calls: int) -> None:
        while calls >= self._term.calls and not self._term.is_closed:
            self._swap(_Term(self._term.name or name, calls + 1 + calls // _AHEAD, False))

    def _close(self) -> None:
        while not self._term.is_closed:
            self._swap(self._term._replace(is_closed=True))

    def _swap(self, wanted: _Term) -> None:
        self._text = self._store.swap(self._key, self._text, json.dumps(wanted))
        self._term = _Term(*json.loads(self._text))
