"""In a search, a random sample votes for all the configs, and grows until its vote is sure."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

_RISK = 1e-6
_FIRST_CALL = 25  # The default, and the fewest whose agreement has that risk.
_RISK_IN_HASTE = 1e-3  # Under a limit.
_FIRST_CALL_IN_HASTE = 14
_MOST_ALL_ASKED = 64  # So few vote as in a trial of them all.
_DEFAULTS_VOTES = 2.5


def is_sure_lead(ahead: int, behind: int, risk: float) -> bool:
    """Whether so many random votes rule out that the sides are level, or the other way round.

    It weighs all other shares against a half. That ratio is a martingale if the sides are level, so
    the risk holds however often it is looked at. Half of its false alarms favour the other side.
    """
    asked = ahead + behind
    any_share = math.lgamma(ahead + 1) + math.lgamma(behind + 1) - math.lgamma(asked + 2)
    return ahead > behind and any_share - asked * math.log(0.5) >= -math.log(2 * risk)


class Jury:
    """A batch's own configs have no say: they were chosen to be fast, and may be so by being wrong.

    One with no jurors is complete, which leaves the vote to the configs that were tried.
    """

    def __init__(
        self,
        jurors: Sequence[str] = (),
        configs: Collection[str] = (),  # All that there are, with the default first.
        is_whole: bool = True,  # No limit has cut the jurors short.
        is_due: bool = False,  # They are asked even if the batch agrees.
        has_time: Callable[[], bool] = lambda: True,
    ) -> None:
        self._jurors, self._default, self._size = jurors, next(iter(configs), ""), len(configs)
        self._is_small = is_whole and len(jurors) <= _MOST_ALL_ASKED
        self._is_whole, self._is_due, self._has_time = is_whole, is_due, has_time
        self._called = 0
        self._seated: set[str] = set()

    @property
    def is_complete(self) -> bool:
        return self._is_whole and len(self._seated) == len(self._jurors)

    @property
    def is_cut_short(self) -> bool:
        is_late = self.has_sat and not self._has_time()
        return not self.is_complete and (is_late or len(self._seated) == len(self._jurors))

    @property
    def can_grow(self) -> bool:
        return not (self.is_complete or self.is_cut_short)

    @property
    def has_sat(self) -> bool:
        return len(self._seated) >= _FIRST_CALL_IN_HASTE

    def roll(self) -> Iterator[str]:
        """Those that have been called. Each is to be tried before the next is taken."""
        for name in self._jurors[: self._called]:
            if name not in self._seated and self.is_cut_short:
                return
            self._seated.add(name)
            yield name

    def votes(self, side: Collection[str]) -> float:
        """In a vote that is not sure, the default is the best guess once another agrees with it."""
        if self.is_complete:
            return 0 if self._is_small else len(side)
        has_default = self._default in self._seated and self._default in side
        return self._random_votes(side) + has_default * (_DEFAULTS_VOTES if len(side) > 1 else 1)

    def is_sure(self, side: Collection[str], rival: Collection[str]) -> bool:
        """That `side` is the larger among all configs. A small jury leaves that to the designs."""
        if self._is_small:
            return self.is_complete
        if self.is_complete or 2 * len(side) > self._size:
            return len(side) > len(rival)
        risk = _RISK_IN_HASTE if self._is_in_haste() else _RISK
        return is_sure_lead(self._random_votes(side), self._random_votes(rival), risk)

    def needs_more(self, winners: Collection[str], rivals: Sequence[Collection[str]]) -> bool:
        if not self.can_grow:
            return False
        if rivals:
            return not all(self.is_sure(winners, rival) for rival in rivals)
        is_due = self._is_due and self._has_time()
        return len(winners) == 1 or (is_due and not self.is_sure(winners, ()))

    def call_more(self, is_contested: bool) -> Sequence[str]:
        """Half as many again, since each round runs those of the rounds before it too."""
        earlier = self._called
        first_call = _FIRST_CALL_IN_HASTE if self._is_in_haste() else _FIRST_CALL
        least = first_call if is_contested or self._is_due else 0
        self._called = max(earlier * 3 // 2, least, earlier + 1)
        return self._jurors[earlier : self._called]

    def _is_in_haste(self) -> bool:
        return not (self._is_whole and self._has_time())

    def _random_votes(self, side: Collection[str]) -> int:
        return len(self._seated.intersection(side) - {self._default})
