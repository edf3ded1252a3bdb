"""Which of a kernel's configs to believe when they disagree. The first is no oracle."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from kjudge._judging.footprints import Footprint
from kjudge._judging.jury import Jury
from kjudge._judging.subject import Finding

_MOST_PARTIES = 16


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
    is_contested: bool  # Only a vote tells some others apart from the winner.
    needs_jurors: bool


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

    def best_case(names: Sequence[str]) -> tuple[bool, int, tuple[float, int, int]]:
        return True, coverage(names[0]), votes(names)

    parties = [winner := first]
    rest = sorted(first.dissents, key=lambda name: (-coverage(name), -jury.votes([name])))
    while rest and len(parties) < _MOST_PARTIES:
        could_rival = best_case(rest)[:2] == standing(winner)[:2]
        is_beaten = not could_rival or jury.is_sure(winner.members, rest)
        if best_case(rest) < standing(winner) and is_beaten:
            break
        party = gather(rest)
        parties += [party] if party.members else []
        winner, rest = max(parties, key=standing), list(party.dissents)
    others = [(standing(party), list(party.members)) for party in parties if party is not winner]
    others += [(best_case(rest), rest)] if rest else []
    rivals = [names for other, names in others if other[:2] == standing(winner)[:2]]
    is_tied = any(other >= standing(winner) for other, _ in others)
    is_tied |= not all(jury.is_sure(winner.members, rival) for rival in rivals)
    # With so many results, more jurors would bring only more of them.
    is_scattered = jury.has_sat and bool(rest) and best_case(rest) >= standing(winner)
    needs_jurors = not is_scattered and jury.needs_more(winner.members, rivals)
    refusals = {name: dissent.reason for name, dissent in first.dissents.items()}
    if winner is not first:
        outvoted = (
            f"{winner.leader} and those that agree with it outvote it. With {first.leader} as "
            f"the reference for that config, {first.dissents[winner.leader].reason}"
        )
        refusals = dict.fromkeys((*first.members, *refusals), outvoted)
    refusals = {name: reason for name, reason in refusals.items() if name not in winner.members}
    has_majority = votes(list(winner.members))[:2] > votes(list(refusals))[:2]
    return Decision(winner, refusals, is_tied, has_majority, bool(rivals), needs_jurors)


def _coverage(dissent: Dissent) -> int:
    """1 if it has results that the first lacks, and -1 if it lacks some. That goes before votes."""
    footprint = dissent.footprint
    if footprint is None:
        return 0
    return -1 if footprint.lacks_results else int(footprint.adds_results and footprint.is_whole)
