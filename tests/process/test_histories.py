"""The rule by which test_job_faults.py judges a job."""

import pytest
from histories import Ban, Call, is_split


@pytest.mark.parametrize(
    ("ranks", "bans", "split"),
    [
        ("aaa aaa", [], False),
        ("aaa bbb", [], True),
        ("abb abb", [], True),
        ("abb aab", [Ban("a", 0.6, 0.7)], False),
        ("abb aab", [Ban("b", 0.6, 0.7)], True),
        ("abb aab", [Ban("c", 0.6, 0.7)], True),
        ("abb aab", [Ban("a", -2, -1)], True),
        ("abb aab", [Ban("a", 1.6, 1.7)], True),
        ("abb aba", [Ban("a", 0.6, 0.7)], True),
        ("abb acc", [Ban("a", 0.6, 0.7)], True),
    ],
)
def test_only_a_ban_between_the_two_picks_excuses_a_difference(ranks, bans, split):
    calls = [[Call(name, at, at + 0.5) for at, name in enumerate(rank)] for rank in ranks.split()]
    assert is_split(calls, bans) == split
