"""Which of a searched kernel's configs are believed, where they disagree."""

import itertools
import random
from collections import Counter

import pytest
import torch
import triton
import triton.language as tl

import kjudge
from kjudge._judging import vote
from kjudge._judging.jury import Jury, is_sure_lead
from kjudge._judging.subject import Finding

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


@pytest.mark.parametrize("risk", [1e-3, 1e-6])
def test_a_side_that_is_only_level_is_sure_of_a_lead_within_the_risk(risk):
    """Exactly, over every way in which 1,000 votes can fall."""
    chances = {0: 1.0}
    for asked in range(1, 1001):
        later = Counter()
        for ahead, chance in chances.items():
            later[ahead] += chance / 2
            later[ahead + 1] += chance / 2
        chances = {n: chance for n, chance in later.items() if not is_sure_lead(n, asked - n, risk)}
    assert risk / 2 < 1 - sum(chances.values()) < risk


def poll(results, most_jurors=None, design_of=str, batch=(0,)):
    """Each config gives one result. The first is the default, and the rest are jurors in order."""
    names = [str(place) for place in range(len(results))]
    jury = Jury(names[:most_jurors], names, is_whole=not most_jurors, is_due=True)

    def gather(tried):
        party = vote.Party()
        for name in tried:
            if not party.members or results[int(name)] == results[int(party.leader)]:
                party.members[name] = Finding()
            else:
                party.dissents[name] = vote.Dissent("it differs")
        return party

    def decide():
        return vote.decide(gather([*map(str, batch), *jury.roll()]), gather, design_of, jury)

    while (decision := decide()).needs_jurors:
        jury.call_more(decision.is_contested)
    return results[int(decision.winner.leader)], not decision.is_tied, len(list(jury.roll()))


@pytest.mark.parametrize(
    ("results", "outcome"),
    [
        ("r" * 1000, ("r", True, 25)),
        ("w" + "r" * 999, ("r", True, 25)),
        ("w" * 24 + "r" * 976, ("r", True, 123)),
        ("wwr" * 20 + "wr" * 200 + "r" * 21, ("r", True, 481)),
        ("wr" * 100, ("w", False, 200)),
        ("w" * 20 + "r" * 21, ("r", True, 41)),
        ("abcdef" + "r" * 3, ("r", True, 9)),
        (range(1000), (0, False, 25)),
    ],
    ids=["all", "default", "front", "close", "level", "small", "seventh", "scattered"],
)
def test_a_jury_grows_until_it_is_sure(results, outcome):
    assert poll(results) == outcome


@pytest.mark.parametrize("wrong", ["w" * 400, "w" * 490, "abcde" * 140])
def test_a_jury_agrees_with_a_vote_of_all_configs(wrong):
    draws = random.Random(0)
    for _ in range(100):
        others = draws.sample(wrong[1:].ljust(999, "r"), 999)
        assert poll([wrong[0], *others])[:2] == ("r", True)


def test_a_jury_that_is_cut_short_leans_to_the_default_and_is_not_sure():
    assert poll("rwwr" * 25, most_jurors=4) == ("r", False, 4)
    assert poll("w" + "r" * 99, most_jurors=13) == ("r", False, 13)
    assert poll("w" + "r" * 99, most_jurors=99) == ("r", True, 14)


def test_most_of_all_the_configs_are_sure_however_few():
    assert poll("w" + "r" * 9, most_jurors=9) == ("r", True, 9)


def test_a_large_jury_counts_configs_to_its_end_and_a_small_one_counts_designs():
    def design_of(name):
        return name if int(name) % 2 else "one"

    assert poll("ab" * 100 + "a", design_of=design_of) == ("a", True, 201)
    assert poll("ab" * 10 + "a", design_of=design_of) == ("b", True, 21)


def test_a_batch_in_which_all_differ_still_goes_to_the_jury():
    assert poll(["r"] * 980 + [*range(19), 0], batch=[*range(980, 1000), 0]) == ("r", True, 25)


@triton.jit
def total(x, out, N: tl.constexpr, BLOCK: tl.constexpr, A: tl.constexpr):
    sums = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, N - BLOCK + 1, BLOCK):  # It drops a tail.
        sums += tl.load(x + start + tl.arange(0, BLOCK))
    tl.store(out, tl.sum(sums))


def summer(tuned, settings, ran, kernel=total, **options):
    """Larger blocks are faster. It returns a function that says whether a size's sum is right."""

    def do_bench(call, quantiles):
        settings = dict(part.split("=") for part in call.args[0].split(","))
        return [1 + 64 / int(settings["BLOCK"]) + int(settings["A"]) / 100] * len(quantiles)

    def one_program(meta):
        ran[meta["BLOCK"], meta["A"]] += 1
        return (1,)

    space = [triton.Config({"BLOCK": block, "A": a}, *rest) for block, a, *rest in settings]
    kernel = tuned(kernel, space, do_bench=do_bench, **options)

    def is_right(size):
        ran.clear()
        x, out = torch.rand(size), torch.zeros(1)
        kernel[one_program](x, out, N=size)
        return torch.allclose(out, x.sum())

    return is_right


def tuner_of(client, op):
    def tuned(kernel, configs, **options):
        return kjudge.triton.autotune(configs, ["N"], name=op, client=client, **options)(kernel)

    return tuned


def is_verified(daemon, op):
    return daemon.json("explain", op, "f32:scalar f32:scalar N=192")["candidates"][0]["verified"]


# At a size of 192, the fastest are wrong.
BLOCKS = list(itertools.product((8, 16, 32, 64, 128), range(40)))[:170]


@pytest.mark.parametrize("trials", [8, 10, None])
def test_a_priors_favourites_cannot_outvote_the_default(serving, tuned, op_name, trials):
    is_right = summer(tuned, BLOCKS, ran := Counter(), trials=trials)
    assert all(map(is_right, (128, 256, 192)))
    assert len(ran) <= (trials or 170)
    assert trials or is_verified(serving, op_name)


def until_predicted(is_right, ran, most_runs, step=128):
    """Returns the first size on which no more configs than that are run."""
    for size in range(2048, 2048 + 16 * step, step):
        assert is_right(size)
        if len(ran) <= most_runs:
            return size
    pytest.fail("no size was predicted")


def test_a_predicted_favourite_cannot_outvote_the_default(tuned):
    is_right = summer(tuned, BLOCKS, ran := Counter(), trials=40)
    assert is_right(until_predicted(is_right, ran, 17) - 64)


def test_a_predicted_favourite_is_not_checked_against_a_default_that_is_like_it(tuned):
    is_right = summer(tuned, space(b128=2, b64=2, b32=2), ran := Counter())
    assert is_right(until_predicted(is_right, ran, 3) - 64)


def test_a_predicted_favourite_and_its_opposite_cannot_outvote_a_small_space(tuned):
    settings = [(32, 0), (16, 0), (64, 0), (8, 0), (128, 0), (256, 99, 8, 2)]
    is_right = summer(tuned, settings, ran := Counter())
    assert is_right(until_predicted(is_right, ran, 3, step=256) - 192)


@triton.jit
def frayed(x, out, N: tl.constexpr, BLOCK: tl.constexpr, A: tl.constexpr):
    tl.static_assert(A % 5 != 3)
    is_wrong = N % 128 != 0 and (A < 10 or A >= 90)
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 4096), tl.arange(0, 4096) < N, 0)) + is_wrong)


@pytest.mark.parametrize("limits", [{}, {"budget": 3600}])
def test_a_jury_sees_a_fault_that_a_predicted_favourite_shares_with_its_opposite(tuned, limits):
    is_right = summer(tuned, space(b64=100), ran := Counter(), kernel=frayed, **limits)
    assert is_right(until_predicted(is_right, ran, 57) - 64)


def test_a_jury_checks_a_jobs_predicted_pick_for_a_rank_with_another_check(
    serving, op_name, monkeypatch
):
    with kjudge.Client(serving.address, job=op_name) as client:
        is_right = summer(tuner_of(client, op_name), space(b64=65), ran := Counter())
        size = until_predicted(is_right, ran, 27)
    monkeypatch.setattr("kjudge._adapters.external.CHECK_VERSION", 999)
    with kjudge.Client(serving.address, job=op_name) as client:
        assert summer(tuner_of(client, op_name), space(b64=65), ran)(size)
    assert 25 <= len(ran) <= 27


def test_a_vote_that_was_cut_short_verifies_nothing_and_more_trials_take_it_again(
    serving, tuned, op_name
):
    settings = [(128, 0), *BLOCKS[:160]]
    with pytest.warns(kjudge.KjudgeWarning, match="too few could be tried"):
        assert summer(tuned, settings, Counter(), trials=3)(192)
    assert not is_verified(serving, op_name)
    assert summer(tuned, settings, Counter(), trials=30)(192)
    explained = serving.json("explain", op_name, "f32:scalar f32:scalar N=192")
    assert [row["name"].split(",")[0] for row in explained["rejected"]] == ["BLOCK=128"]
    assert is_verified(serving, op_name)


def space(**counts):
    """So many configs of each block, with the default in the first."""
    return [(int(block[1:]), a) for block, count in counts.items() for a in range(count)]


CLOSE = space(b128=90, b32=55, b64=55)


@pytest.mark.parametrize("limits", [{"trials": 130}, {"budget": 0.001}])
def test_a_launch_with_no_limit_finishes_a_vote_that_one_cut_short(daemon, op_name, limits):
    def launch(**limits):
        with kjudge.Client(daemon.address) as client:
            is_right = summer(tuner_of(client, op_name), CLOSE, ran := Counter(), **limits)
            return is_right(192), len(ran)

    daemon.start("--devices", "none")
    launch(**limits)
    assert "budget" in limits or not is_verified(daemon, op_name)  # Its two configs may agree.
    assert launch(**limits)[1] == 1
    daemon.restart()
    assert launch() > (True, 100)
    assert is_verified(daemon, op_name)
    assert launch() == (True, 1)


def test_the_trials_for_tuning_ahead_do_not_bind_the_jury(serving, tuned, op_name, monkeypatch):
    monkeypatch.setenv("KJUDGE_TUNE_ONLY", "1")
    monkeypatch.setattr("kjudge._picks.limits._TRIALS_AHEAD", 70)
    assert summer(tuned, CLOSE, Counter())(192)
    assert is_verified(serving, op_name)


@pytest.mark.parametrize("limits", [{}, {"trials": 200}, {"budget": 3600}])
def test_a_large_minority_with_the_default_in_it_is_outvoted(serving, tuned, op_name, limits):
    is_right = summer(tuned, CLOSE, ran := Counter(), **limits)
    assert is_right(192)
    explained = serving.json("explain", op_name, "f32:scalar f32:scalar N=192")
    assert explained["candidates"][0]["name"].startswith("BLOCK=64,A=0,")
    assert explained["candidates"][0]["verified"]
    assert ran.total() < 12 * 200


def test_a_level_vote_verifies_nothing_and_is_not_taken_for_each_batch(serving, tuned, op_name):
    with pytest.warns(kjudge.KjudgeWarning, match="none has a majority"):
        assert summer(tuned, space(b64=100, b128=100), ran := Counter())(192)
    assert not is_verified(serving, op_name)
    assert ran.total() < 12 * 200


def test_a_jury_is_asked_even_if_all_that_were_tried_agree(tuned):
    is_right = summer(tuned, space(b128=100, b64=110), Counter())
    assert all(map(is_right, (128, 256, 384, 192)))


@triton.jit
def spill(x, out, spare, A: tl.constexpr, SPILLS: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at) + A % 2)
    if SPILLS:
        tl.store(spare + at, tl.load(x + at))


def test_a_late_juror_that_writes_to_another_tensor_leaves_it_unchanged(tuned):
    """The vote is level, so all are asked, and most likely this one after the first 64."""
    configs = [triton.Config({"A": a, "SPILLS": a == 399}) for a in range(400)]
    kernel = tuned(spill, configs, key=(), do_bench=lambda call, quantiles: [1.0] * len(quantiles))
    x, out, spare = torch.rand(8), torch.zeros(8), torch.zeros(8)
    kernel[(1,)](x, out, spare)
    assert spare.any() == kernel.best_config.kwargs["SPILLS"]


@triton.jit
def ticketed(x, out, tickets, STEP: tl.constexpr, A: tl.constexpr):
    if tl.atomic_add(tickets, STEP) == 0:
        tl.store(out + tl.arange(0, 8), tl.load(x + tl.arange(0, 8)))


@pytest.mark.parametrize("steps", [(1, 2), (1, 1, 1, 1, 2, 3, 4, 5, 6, 7)])
def test_configs_that_differ_in_a_workspace_all_pass_by_one_vote(serving, tuned, op_name, steps):
    configs = [triton.Config({"STEP": steps[a % len(steps)], "A": a}) for a in range(150)]
    kernel = tuned(ticketed, configs, key=(), do_bench=lambda _, quantiles: [1.0] * len(quantiles))
    launches = itertools.count()
    x, out, tickets = torch.rand(8), torch.zeros(8), torch.zeros(1, dtype=torch.int32)
    kernel[lambda _: (1 + 0 * next(launches),)](x, out, tickets)
    assert torch.equal(out, x)
    (problem,) = serving.rows("problems", op_name)
    explained = serving.json("explain", problem["problem"])
    assert (explained["rejected"], explained["candidates"][0]["verified"]) == ([], True)
    assert next(launches) < 30 * 150
