"""Which of a kernel's configs to believe when they disagree. The first is no oracle."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from kjudge._judging.footprints import Footprint
from kjudge._judging.subject import Finding

_MOST_PARTIES = 4


@dataclass
class Dissent:
    reason: str
    footprint: Footprint | None = None  # If it agrees wherever both wrote.


@dataclass
class Party:
    """Configs that agree with their leader, and how the others that were tried differ from it."""

    members: dict[str, Finding] = field(default_factory=dict)  # The leader first.
    dissents: dict[str, Dissent] = field(default_factory=dict)
    shows_something: bool = True

    @property
    def leader(self) -> str:
        return next(iter(self.members))


class Jury:
    """In a search, the default and a random sample vote for all the configs.

    A batch's own have no say, since they were chosen to be fast, and may be fast by being wrong.
    """

    _DEFAULTS_VOTES = 2.5
    _DECISIVE = 9  # A lead at which no more are asked.
    _CONVINCING = 4
    _MOST_IN_A_HURRY = 8

    def __init__(self, jurors: Sequence[str] = (), default: str = "", is_sample: bool = False):
        """If they are no sample, they are all the configs, and vote as in any other trial."""
        self._jurors = jurors
        self._voters = frozenset(jurors if is_sample else ())
        self._default = default

    def votes(self, side: Collection[str]) -> float:
        """The default counts for more, once any other config agrees with it."""
        has_default = self._default in self._voters and self._default in side and len(side) > 1
        return len(self._voters.intersection(side)) + has_default * (self._DEFAULTS_VOTES - 1)

    def doubts(self, winners: Collection[str], rivals: Collection[str]) -> bool:
        against = self.votes(rivals)
        is_unanimous = not against and len(self._voters.intersection(winners)) > 1
        is_convinced = is_unanimous or self.votes(winners) - against >= self._CONVINCING
        return bool(self._voters and rivals) and not is_convinced

    def to_ask(self, party: Party, has_time: Callable[[], bool]) -> Iterator[str]:
        """For as long as they are needed. Each is to be tried before the next is taken."""
        for place, name in enumerate(self._jurors):
            lead = abs(self.votes(party.members) - self.votes(party.dissents))
            is_enough = lead >= self._DECISIVE or (
                not has_time() and (lead >= self._CONVINCING or place >= self._MOST_IN_A_HURRY)
            )
            if is_enough or (len(party.members) != 1 and not party.dissents):
                return
            if name not in party.members and name not in party.dissents:
                yield name


@dataclass(frozen=True)
class Decision:
    winner: Party
    refusals: dict[str, str]
    is_tied: bool  # So nothing says that the winner is right.
    has_majority: bool  # Of the designs.


def decide(
    first: Party,
    gather: Callable[[Sequence[str]], Party],
    design_of: Callable[[str], Hashable],
    jury: Jury,
) -> Decision:
    """`gather` tries configs against the first of them.

    Configs of one design differ only in warps or stages, so they count for less than others.
    """

    def votes(names: Sequence[str]) -> tuple[float, int, int]:
        return jury.votes(names), len(set(map(design_of, names))), len(names)

    def coverage(name: str) -> int:
        return _coverage(first.dissents[name]) if name in first.dissents else 0

    def standing(party: Party) -> tuple[bool, int, tuple[float, int, int]]:
        return party.shows_something, coverage(party.leader), votes(list(party.members))

    parties = [first]
    rest = sorted(first.dissents, key=lambda name: -coverage(name))
    while rest and len(parties) < _MOST_PARTIES:
        best_case = (True, coverage(rest[0]), votes(rest))
        if best_case < max(map(standing, parties)) or not (party := gather(rest)).members:
            break
        parties.append(party)
        rest = list(party.dissents)
    winner = max(parties, key=standing)
    is_tied = any(party is not winner and standing(party) == standing(winner) for party in parties)
    refusals = {name: dissent.reason for name, dissent in first.dissents.items()}
    if winner is not first:
        outvoted = (
            f"{winner.leader} and those that agree with it outvote it. With {first.leader} as "
            f"the reference for that config, {first.dissents[winner.leader].reason}"
        )
        refusals = dict.fromkeys((*first.members, *refusals), outvoted)
    refusals = {name: reason for name, reason in refusals.items() if name not in winner.members}
    has_majority = votes(list(winner.members))[:2] > votes(list(refusals))[:2]
    # Only a vote tells those apart from the winner.
    rivals = [name for name in refusals if coverage(name) == coverage(winner.leader)]
    is_tied |= jury.doubts(winner.members, rivals)
    return Decision(winner, refusals, is_tied, has_majority)


def _coverage(dissent: Dissent) -> int:
    """1 if it has results that the first lacks, and -1 if it lacks some. That goes before votes."""
    footprint = dissent.footprint
    if footprint is None:
        return 0
    return -1 if footprint.lacks_results else int(footprint.adds_results and footprint.is_whole)
