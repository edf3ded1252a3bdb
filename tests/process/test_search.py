"""The search of large spaces, through the daemon. Tables stand in for the devices."""

import concurrent.futures
import itertools
import json
import math
import random
import threading

import grpc
import pytest
from callers import Asker, refusal
from harness import eventually
from searches import OpReplay, Replay

import kjudge
from kjudge._picks.choose import Result

SIZES = (1, 2, 4, 8, 16, 32)


def landscape(best=(16, 4, 2), layouts=("rows", "tiles", "columns")):
    """648 variants, of which the largest blocks do not fit."""
    times = {}
    for *sizes, layout in itertools.product(SIZES, SIZES, SIZES, layouts):
        distance = sum(abs(math.log2(a / b)) for a, b in zip(sizes, best, strict=True))
        time = (1 + 0.2 * distance) * (1 if layout == "tiles" else 1.3)
        name = "M={},N={},K={},layout={}".format(*sizes, layout)
        times[name] = time if math.prod(sizes) < 4096 else math.inf
    return times


TIMES = landscape()
BEST = min(TIMES, key=TIMES.get)


def test_a_large_space_is_searched_once_and_a_small_one_is_timed_whole(serving, client, op_name):
    large = Replay(client, op_name, TIMES)
    pick = large.pick()
    assert (pick.name, pick.verified) == (BEST, True)
    assert 64 < len(large.tried) <= 128
    assert large.tried[0] == next(iter(TIMES))
    assert len({order.anchor for order in large.orders[1:]} - {""}) == 1
    explained = serving.json("explain", pick.problem)
    assert f"a search tried {len(large.tried)} of its 648 variants" in explained["decision"]
    later = Replay(client, op_name, TIMES)
    assert (later.pick().name, later.orders) == (BEST, [])

    small = Replay(client, f"{op_name}.small", dict(list(TIMES.items())[:64]))
    assert small.score() == 1
    assert [len(order.entrants) for order in small.orders] == [64]


def test_equal_stores_give_equal_searches(daemon, client, op_name):
    with kjudge.Client(daemon.start("--devices", "none").address) as other:
        first, second = Replay(client, op_name, TIMES), Replay(other, op_name, TIMES)
        first.pick(trials=30), second.pick(trials=30)
    assert first.tried == second.tried


def test_more_trials_go_on_from_there_also_after_a_restart(daemon):
    daemon.start("--devices", "none")
    tried = []
    for trials, new in ((1, 1), (10, 9), (10, 0), (5, 0), (40, 30), (648, 608), (None, 0)):
        with kjudge.Client(daemon.address) as client:
            replay = Replay(client, "team.op", TIMES)
            replay.pick(trials=trials)
        assert len(set(replay.tried) - set(tried)) == new, trials
        assert new or not replay.orders
        tried += replay.tried
        if trials == 10:
            daemon.restart()


def test_a_budget_ends_a_search_and_a_default_launch_adds_nothing(client, op_name):
    class Slow(OpReplay):
        def measure(self, lease, name):
            threading.Event().wait(0.02)
            return self.times[name]

    first, default, larger = (Slow(client, op_name, TIMES) for _ in range(3))
    assert first.pick(budget=0.4).verified
    assert 2 <= len(first.tried) <= 20
    assert all(order.seconds_left <= 0.4 for order in first.orders)
    default.pick()
    assert not default.orders
    larger.pick(budget=first.orders[0].seconds_left + 30, trials=30)
    assert len({*first.tried, *larger.tried}) == 30


@pytest.mark.parametrize("least_tried", [1, 128])
def test_a_default_launch_calls_once_the_jury_that_no_budget_had_room_for(
    client, op_name, least_tried
):
    class Slow(Replay):
        def measure(self, lease, name):
            threading.Event().wait(0.005)
            return 0.99 ** len(tried)  # It never stops gaining.

    def calls_jury(**limits):
        replay = Slow(client, op_name, TIMES)
        replay.pick(**limits)
        tried.update(replay.tried)
        return any(order.jury.is_due for order in replay.orders)

    tried, budget = set(), 0
    while len(tried) < least_tried:
        assert not calls_jury(budget=(budget := budget + 0.2))
    assert (calls_jury(), calls_jury()) == (True, False)


def test_a_jury_that_was_interrupted_is_called_again(client, op_name):
    class Interrupted(Replay):
        def tune(self, lease):
            if self.orders:
                raise KeyboardInterrupt
            return super().tune(lease)

    Replay(client, op_name, TIMES).pick(budget=1e-9)
    with pytest.raises(KeyboardInterrupt):
        Interrupted(client, op_name, TIMES).pick()
    (resumed := Replay(client, op_name, TIMES)).pick()
    assert resumed.orders[0].jury.is_due


def test_a_limit_that_a_search_did_not_reach_is_still_of_use(client, op_name):
    def tried(**limits):
        replay = OpReplay(client, op_name, TIMES)
        replay.pick(**limits)
        return set(replay.tried)

    first = tried(trials=600, budget=1e-9)
    assert (len(first), tried(budget=1e-9), tried()) == (2, set(), set())
    second = tried(trials=10, budget=600)
    assert len(first | second) == 10
    assert tried(budget=1e-6) == set()
    assert len(tried(budget=600) - first - second) >= 128


def test_variants_that_a_budget_left_untried_are_left_for_a_larger_one(client, op_name):
    class Stalling(Replay):
        def tune(self, lease):
            results = super().tune(lease)
            if len(self.tried) == 10:
                threading.Event().wait(lease.seconds_left)
                del results[0]
            return results

    first, second = Stalling(client, op_name, TIMES), Replay(client, op_name, TIMES)
    first.pick(trials=10, budget=2)
    second.pick(trials=10, budget=600)
    assert len(second.orders[0].entrants) == 1


def test_a_search_that_had_no_more_to_gain_is_enough_for_any_budget(client, op_name):
    first, second = Replay(client, op_name, TIMES), Replay(client, op_name, TIMES)
    first.pick(trials=600)
    second.pick(budget=600)
    assert (len(first.tried) < 600, second.orders) == (True, [])


def test_a_budget_ends_no_search_before_some_variant_runs(client, op_name):
    times = {f"v{n}": 1 if n == 77 else math.inf for n in range(200)}
    assert Replay(client, op_name, times).pick(budget=1e-9).name == "v77"


def test_a_resumed_search_keeps_its_anchor(client, op_name):
    first, second = Replay(client, op_name, TIMES), Replay(client, op_name, TIMES)
    first.pick(trials=30)
    second.pick(trials=60)
    assert {order.anchor for order in second.orders} == {first.orders[-1].anchor}


def test_a_search_starts_afresh_when_all_that_it_tried_is_banned(serving, client, op_name):
    first = Replay(client, op_name, TIMES)
    first.pick(trials=3)
    for name in first.tried:
        serving.cli("ban", op_name, name)
    pick = Replay(client, op_name, TIMES).pick(trials=3)
    assert (pick.verified, pick.evidence) == (True, "measured")


def test_by_default_a_search_goes_on_until_some_variant_runs(client, op_name):
    names = [f"v{n}" for n in range(2000)]
    times = dict.fromkeys(names, math.inf) | {"v1234": 1}
    assert Replay(client, op_name, times).pick().name == "v1234"


@pytest.mark.parametrize("other", [{"model": "Other"}, {"size": 16}, {"revision": 2}], ids=str)
def test_a_prior_orders_the_trials_and_is_no_evidence(client, op_name, other):
    Replay(client, op_name, TIMES, **other).pick()
    informed = Replay(client, op_name, TIMES | {BEST: 50})
    assert informed.pick(trials=8).name != BEST
    assert BEST in informed.tried[:3]


def import_times(daemon, op, times):
    rows = (f'{op} f16:99,"{name.lower()}",{time},H100\n' for name, time in times.items())
    daemon.cli("import -", input="".join(["problem,kernel,latency_ms,device_class\n", *rows]))


@pytest.mark.parametrize("op", ["{}.gemm_{}", "triton.gemm_{1}"])
def test_imported_timings_are_a_prior_where_their_parameters_match(serving, client, op_name, op):
    unique = op_name.partition(".")[2]
    import_times(serving, op.format(op_name, unique), TIMES)
    with_warps = {f"{name},num_warps=4": time for name, time in TIMES.items()}
    assert Replay(client, f"{op_name}.gemm_{unique}", with_warps).score(trials=3) == 1


def test_an_moe_config_is_a_prior(serving, client, op_name, tmp_path):
    path = tmp_path / "E=8,N=64,device_name=NVIDIA_H200.json"
    path.write_text(json.dumps({"8": {"M": 16, "N": 4, "K": 2, "layout": "tiles"}}))
    serving.cli("import", path)
    assert Replay(client, f"{op_name}.fused_moe", TIMES).score(trials=3) == 1


@pytest.mark.parametrize("how", ["shuffled", "opposite"])
def test_a_bad_prior_is_no_trap(serving, client, how):
    times = random.Random(0).sample(list(TIMES.values()), len(TIMES))
    prior = dict(zip(TIMES, times, strict=True)) if how == "shuffled" else landscape((1, 32, 32))
    import_times(serving, f"team.{how}", prior)
    assert Replay(client, f"team.{how}", TIMES).score(trials=80) == 1


def test_a_pin_of_an_untried_variant_has_it_checked(serving, client, op_name):
    replay = Replay(client, op_name, TIMES)
    problem = replay.pick(trials=8).problem
    untried = next(name for name in TIMES if name not in replay.tried)
    serving.cli("pin", problem, untried)
    pick = replay.pick(trials=8)
    assert (pick.name, pick.verified, replay.orders[-1].entrants) == (untried, True, [untried])


class Overturning(Replay):
    """Its third batch outvotes the anchor, and it may be killed before its fourth."""

    is_killed = False

    def tune(self, lease):
        if self.is_killed and len(self.orders) == 3:
            raise KeyboardInterrupt
        results = super().tune(lease)
        if len(self.orders) == 3:
            results[-1] = Result(variant=lease.order.anchor, failure="FAILURE_WRONG", reason="no")
        return results


def test_doubts_outlast_the_launch_that_raised_them(serving, client, op_name):
    first, second = Overturning(client, op_name, TIMES), Replay(client, op_name, TIMES)
    first.is_killed = True
    with pytest.raises(KeyboardInterrupt):
        first.pick(trials=16)
    earlier = {name for order in first.orders[:2] for name in order.entrants}
    doubted = {name for name in earlier if TIMES[name] < math.inf} - {first.orders[2].anchor}
    assert second.pick(trials=16).verified
    # Both sides of the vote may be run too, to have it taken again.
    opponents = {first.orders[2].anchor, *first.orders[2].entrants}
    assert set(second.orders[0].rechecks) - opponents == doubted
    assert second.orders[0].reference in first.orders[2].entrants


def test_those_that_an_outvoted_anchor_refused_are_let_back_in(serving, client, op_name):
    class Refusing(Overturning):
        def tune(self, lease):
            results = super().tune(lease)
            if len(self.orders) == 2:
                results[0] = Result(
                    variant=results[0].variant, failure="FAILURE_WRONG", reason="no"
                )
            return results

    replay = Refusing(client, op_name, {n: t for n, t in TIMES.items() if t < math.inf})
    rejected = serving.json("explain", replay.pick(trials=30).problem)["rejected"]
    assert [row["name"] for row in rejected] == [replay.orders[2].anchor]


def test_when_the_anchor_is_outvoted_all_that_agreed_with_it_are_checked_again(client, op_name):
    replay = Overturning(client, op_name, TIMES)
    replay.pick(trials=30)
    first, second, third, fourth = replay.orders[:4]
    jurors = [name for name in first.entrants if TIMES[name] < math.inf]
    assert [list(TIMES)[place] for place in third.jury.members[: len(jurors)]] == jurors
    passed = {name for name in (*first.entrants, *second.entrants) if TIMES[name] < math.inf}
    assert passed - {third.anchor} <= set(fourth.rechecks)
    assert fourth.reference == fourth.anchor in third.entrants


def test_new_shapes_of_a_searched_op_come_to_be_predicted(client, op_name):
    sizes = random.Random(0).sample(range(1024, 2048, 16), 24)
    picks = [Replay(client, op_name, TIMES, size=size).pick() for size in sizes]
    assert {pick.name for pick in picks} == {BEST}
    assert "predicted" in {pick.evidence for pick in picks}


class Teammate(Replay):
    """None gets past its second batch before all have one."""

    def __init__(self, client, op, meeting, slowness):
        super().__init__(client, op, TIMES)
        self.meeting, self.slowness, self.has_met = meeting, slowness, False

    def measure(self, lease, name):
        if lease.order.anchor and not self.has_met:
            self.has_met = True
            self.meeting.wait(60)
        return self.times[name] * self.slowness


def test_waiting_ranks_take_batches_and_a_slow_card_changes_no_order(serving, op_name):
    meeting = threading.Barrier(4)
    with kjudge.Client(serving.address, job=op_name) as client:
        ranks = [Teammate(client, op_name, meeting, slowness) for slowness in (1, 3, 0.3, 10)]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            picks = list(pool.map(lambda rank: rank.pick(trials=200), ranks))
    assert {pick.name for pick in picks} == {BEST}
    assert all(rank.tried for rank in ranks)
    assert len({name for rank in ranks for name in rank.tried}) <= 200
    assert sum(len(rank.tried) for rank in ranks) <= 204  # With the final.


def test_ranks_share_an_op_that_is_ranked_on_another_thread(serving, op_name):
    times = {f"a={n // 50},b={n % 50}": 1 + abs(n - 1025) / 1e3 for n in range(3000)}
    with kjudge.Client(serving.address, job=op_name) as client:
        ranks = [Replay(client, op_name, times, size=8 + n % 2) for n in range(8)]
        for rank in ranks[4:]:
            rank.device = ranks[0].device
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            picks = list(pool.map(lambda rank: rank.pick(trials=40), ranks))
    shown = serving.json("job show", op_name)["picks"]
    assert {(p.problem, p.name) for p in picks} == {
        (f"{p['problem']}@cuda:0", p["name"]) for p in shown
    }
    assert (len(shown), {pick.verified for pick in picks}) == (2, {True})
    assert all(len({name for rank in ranks[n::2] for name in rank.tried}) <= 40 for n in (0, 1))


def searcher(daemon, trials=39, **fields):
    names = [f"size={n}" for n in range(1, 41)]
    return Asker(daemon, "team.op", names, search={"trials": trials}, **fields)


def work(asker, lease):
    names = filter(None, (*lease.entrants, lease.anchor))
    asker.report(lease.fence, **{name: 1000 * int(name.partition("=")[2]) for name in names})
    return set(lease.entrants)


@pytest.mark.parametrize("fate", ["dies", "hangs"])
@pytest.mark.parametrize("victim", ["leader", "helper"])
def test_a_rank_that_is_lost_loses_only_its_batch(daemon, victim, fate):
    daemon.start("--devices", "none", "--lease-timeout", "1" if fate == "hangs" else "60")
    ranks = {"leader": searcher(daemon)}
    done = work(ranks["leader"], ranks["leader"].until("lease"))
    leases = {"leader": ranks["leader"].until("lease")}
    ranks["helper"] = searcher(daemon)
    leases["helper"] = ranks["helper"].until("lease")
    assert not set(leases["leader"].entrants) & set(leases["helper"].entrants)
    lost = ranks.pop(victim)
    if fate == "dies":
        lost.events.cancel()
        eventually(lambda: "lost its lease" in daemon.log())
    ((role, survivor),) = ranks.items()
    batches = [done, work(survivor, leases[role])]
    for event in survivor.events:
        if event.HasField("lease"):
            batches.append(work(survivor, event.lease))
    assert event.chosen.list.candidates[0].name == "size=1"
    assert sum(map(len, batches)) == len(set().union(*batches)) == 39


def team(daemon, **fields):
    """A leader and a helper, each with a batch."""
    leader = searcher(daemon, **fields)
    work(leader, leader.until("lease"))
    held = leader.until("lease")
    helper = searcher(daemon, **fields)
    return (leader, held), (helper, helper.until("lease"))


def test_ranks_that_are_killed_together_count_once_against_their_anchor(daemon):
    ranks = team(daemon.start("--devices", "none"))
    for rank, lease in ranks:
        rank.api.RenewLease(fence=lease.fence, variant=lease.anchor)
    for rank, _ in ranks:
        rank.events.cancel()
    eventually(lambda: daemon.log().count("lost its lease") == 2)
    assert not any(row["quarantine"] for row in daemon.rows("kernels", "team.op"))
    assert searcher(daemon).until("lease").anchor == lease.anchor


def test_a_batch_whose_anchor_was_outvoted_meanwhile_counts_for_nothing(daemon):
    daemon.start("--devices", "none")
    (leader, held), (helper, helped) = team(daemon, any_reference=True, context=1)
    results = [{"variant": name, "median_ns": 9000, "samples": 3} for name in held.entrants]
    results.append({"variant": held.anchor, "failure": "FAILURE_WRONG", "reason": "outvoted"})
    leader.api.EndLease(fence=held.fence, results=results)
    helper.report(helped.fence, **dict.fromkeys((*helped.entrants, helped.anchor), 1))
    explained = daemon.json("explain", "team.op f32:8@cuda:1")
    assert [row["name"] for row in explained["rejected"]] == [held.anchor]
    assert {c["name"] for c in explained["candidates"] if c["verified"]} == set(held.entrants)


def test_a_batch_that_is_handed_back_is_no_loss(daemon):
    (leader, held), (helper, helped) = team(daemon.start("--devices", "none"))
    helper.report(helped.fence)
    refusal(lambda: helper.until("chosen"), grpc.StatusCode.ABORTED)
    work(leader, held)
    assert not leader.until("lease").after_loss


def test_a_caller_with_smaller_limits_neither_helps_nor_waits_past_them(daemon):
    leader = searcher(daemon.start("--devices", "none"))
    work(leader, leader.until("lease"))
    leader.until("lease")
    events = list(searcher(daemon, trials=4).events)
    assert not any(event.HasField("lease") for event in events)
    assert events[-1].chosen.list.candidates[0].name == "size=1"


def test_a_leader_stops_when_another_rank_has_made_its_jobs_pick(daemon):
    leader = searcher(daemon.start("--devices", "none"), constraints={"job": "j"})
    work(leader, leader.until("lease"))
    held = leader.until("lease")
    hurried = searcher(daemon, constraints={"job": "j"}, wait_seconds=0).until("chosen")
    work(leader, held)
    (last,) = (event for event in leader.events if not event.HasField("waiting"))
    assert last.chosen.list.candidates[0].name == hurried.list.candidates[0].name


@pytest.mark.parametrize(("trials", "size"), [(24, 8), (120, 10), (999, 16)])
def test_a_batch_fills_a_ranks_compilers_only_where_enough_batches_remain(
    serving, op_name, trials, size
):
    limits = {"trials": trials, "parallel_compiles": 16}
    assert len(Asker(serving, op_name, TIMES, search=limits).until("lease").entrants) == size


def test_a_rank_on_the_same_device_only_waits(daemon):
    daemon.start("--devices", "none")
    leader = searcher(daemon, device="card")
    work(leader, leader.until("lease"))
    leader.until("lease")
    assert searcher(daemon, device="card").next().HasField("waiting")


def test_a_loss_among_several_compiles_blames_none_and_makes_the_next_careful(daemon):
    daemon.start("--devices", "none")
    first = Asker(daemon, "team.op")
    lease = first.until("lease")
    first.api.RenewLease(fence=lease.fence, compiles_several=True)
    first.events.cancel()
    again = Asker(daemon, "team.op").until("lease")
    assert (lease.after_loss, again.after_loss) == (False, True)
    assert "while running" not in daemon.log()


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"trials": 0}, "trials must be 1 or more, got 0"),
        ({"budget_seconds": -1}, "budget must be above 0 seconds, got -1"),
        ({"budget_seconds": math.nan}, "got nan"),
    ],
)
def test_the_daemon_refuses_bad_limits(serving, op_name, limits, cause):
    assert cause in refusal(Asker(serving, op_name, search=limits).next)


def test_an_op_may_have_100_000_variants(daemon):
    daemon.start("--devices", "none")
    times = {f"a={n // 100},b={n % 100}": 1 + abs(n - 5050) / 1e3 for n in range(100_000)}
    with kjudge.Client(daemon.address, timeout=60) as client:
        assert Replay(client, "team.op", times).pick(trials=12).verified
        with pytest.raises(kjudge.InvalidArgument, match="above the limit of 100000"):
            Replay(client, "team.op", times | {"more": 1}).pick()
