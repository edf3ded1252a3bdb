"""Which of a kernel's configs to believe when they disagree. The first is no oracle."""

from collections.abc import Callable, Hashable, Sequence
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


@dataclass(frozen=True)
class Decision:
    winner: Party
    refusals: dict[str, str]
    is_tied: bool  # So nothing says that the winner is right.
    has_majority: bool  # Of the designs.


def decide(
    first: Party, gather: Callable[[Sequence[str]], Party], design_of: Callable[[str], Hashable]
) -> Decision:
    """`gather` tries configs against the first of them.

    Configs of one design differ only in warps or stages, so they count for less than others.
    """

    def votes(names: Sequence[str]) -> tuple[int, int]:
        return len(set(map(design_of, names))), len(names)

    def standing(party: Party) -> tuple[bool, int, tuple[int, int]]:
        coverage = 0 if party is first else _coverage(first.dissents[party.leader])
        return party.shows_something, coverage, votes(list(party.members))

    parties = [first]
    rest = sorted(first.dissents, key=lambda name: -_coverage(first.dissents[name]))
    while rest and len(parties) < _MOST_PARTIES:
        best_case = (True, _coverage(first.dissents[rest[0]]), votes(rest))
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
    has_majority = votes(list(winner.members))[0] > votes(list(refusals))[0]
    return Decision(winner, refusals, is_tied, has_majority)


def _coverage(dissent: Dissent) -> int:
    """1 if it has results that the first lacks, and -1 if it lacks some. That goes before votes."""
    footprint = dissent.footprint
    if footprint is None:
        return 0
    return -1 if footprint.lacks_results else int(footprint.adds_results and footprint.is_whole)
