"""Real ranks with default settings, while their daemons, disks and database fail.

$KJUDGE_FAULT_SEED picks other faults, and $KJUDGE_FAULTS asks for a long run with at least so many.
The seed fixes the faults, but not how they interleave with the ranks. The histories and all logs
are left in the test's temporary folder.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from fault_plan import long_plan, short_plan
from faulty_node import FaultyNode
from histories import is_split
from job_faults import JobFaults
from postgres import Cluster, Postgres, converge, together
from training import OP, Training

SEED = int(os.environ.get("KJUDGE_FAULT_SEED", "1"))
COUNT = int(os.environ.get("KJUDGE_FAULTS", "0"))
MEASURED, EVERY_CANDIDATE = 3, 2


def plan_for(store):
    dice = random.Random(SEED)
    if not COUNT:
        return short_plan(dice)
    if store == "postgres":
        return long_plan(dice, COUNT * 0.8, nodes=2, has_database=True)
    return long_plan(dice, COUNT * 0.2, nodes=1, has_database=False)


def start_nodes(stack, database, directory):
    flags = ["--store", database.url()] if database else []
    cluster = stack.enter_context(Cluster())
    nodes = [
        stack.enter_context(FaultyNode(cluster.add(), flags, directory / f"daemon-{number}.log"))
        for number in range(2 if database else 1)
    ]
    together(FaultyNode.start, nodes)
    return nodes


def inflict(burst, faults, log):
    def after_its_delay(fault):
        time.sleep(fault.delay)
        began = time.monotonic()
        try:
            getattr(faults, fault.name)(*fault.arguments)
        finally:
            log.write(f"{began:.3f} {time.monotonic():.3f} {fault.name} {fault.arguments}\n")

    together(after_its_delay, burst)


def splits_of(ranks, bans):
    sizes = sorted({size for rank in ranks for size in rank.history.calls})
    calls = {size: [rank.history.calls.get(size, []) for rank in ranks] for size in sizes}
    return {size: of_ranks for size, of_ranks in calls.items() if is_split(of_ranks, bans)}


def differences_from_job_show(daemon, job, ranks):
    shown = {pick["problem"]: pick["name"] for pick in daemon.json("job show", job)["picks"]}
    last_used = {
        (rank.name, told.problem): rank.history.calls[size][-1].variant
        for rank in ranks
        for size, told in rank.history.told.items()
    }
    return {
        (rank, problem): (variant, shown.get(problem))
        for (rank, problem), variant in last_used.items()
        if variant != shown.get(problem)
    }


def rankings(daemon, training):
    problems = sorted({t.problem for rank in training.ranks() for t in rank.history.told.values()})
    api, ranked = daemon.api(), {}
    for start in range(0, len(problems), 200):
        part = problems[start : start + 200]
        batch = api.RankBatch(problems=[{"line": line} for line in part], detail=EVERY_CANDIDATE)
        ranked |= {line: result.list for line, result in zip(part, batch.results, strict=True)}
    return ranked


def assert_no_job_split(training, daemons, bans):
    for job, ranks in training.jobs.items():
        assert splits_of(ranks, bans) == {}, job
        used = {c.variant for r in ranks for calls in r.history.calls.values() for c in calls}
        assert "wrong" not in used
        for daemon in daemons:
            # The daemons may still be taking in what ranks settled among themselves.
            deadline = time.monotonic() + 60
            while differences := differences_from_job_show(daemon, job, ranks):
                assert time.monotonic() < deadline, (job, differences)
                time.sleep(0.5)


def assert_no_timing_lost(training, ranked):
    histories = [rank.history for rank in training.ranks()]
    told = [(size, t) for history in histories for size, t in history.told.items()]
    timed = {size: t.problem for size, t in told if t.evidence == "measured"}
    not_stored = set().union(*(history.not_stored for history in histories))
    acknowledged = {problem for size, problem in timed.items() if size not in not_stored}
    kept = {p for p, r in ranked.items() if any(c.evidence == MEASURED for c in r.candidates)}
    assert acknowledged
    assert acknowledged - kept == set()
    unsure = set(timed.values()) - acknowledged
    print(f"{len(acknowledged)} timed problems were acknowledged, and none was lost")
    print(f"{len(unsure)} more were said not to be stored, and {len(unsure - kept)} of those lost")


def assert_only_the_wrong_variant_barred(daemon, ranked):
    barred = {(p, entry.name, entry.reason) for p, r in ranked.items() for entry in r.rejected}
    assert barred
    assert {entry for entry in barred if entry[1] != "wrong"} == set()
    rules = {(row["banned"], row["quarantine"]) for row in daemon.rows("kernels", OP)}
    assert rules == {(False, None)}


def print_summary(plan, training):
    names = Counter(fault.name for burst in plan for fault in burst)
    print(f"\nseed {SEED}: {names.total()} faults: {dict(names)}")
    for job, ranks in training.jobs.items():
        calls = [(s, c.variant) for r in ranks for s, cs in r.history.calls.items() for c in cs]
        problems = len({size for size, _ in calls})
        print(
            f"{job}: {len(calls)} calls of {problems} problems, of which "
            f"{len(set(calls)) - problems} changed their pick; {Counter(v for _, v in set(calls))}"
        )


@pytest.mark.parametrize("store", ["postgres", "sqlite"] if COUNT else ["postgres"])
def test_no_job_splits_nothing_is_lost_and_no_right_variant_stays_barred(store, tmp_path):
    plan = plan_for(store)
    with ExitStack() as stack:
        log = stack.enter_context(open(tmp_path / "faults.log", "w", buffering=1))
        database = stack.enter_context(Postgres()) if store == "postgres" else None
        nodes = start_nodes(stack, database, tmp_path)
        daemons = [node.daemon for node in nodes]
        training = stack.enter_context(Training(tmp_path, daemons, SEED))
        faults = JobFaults(nodes, database, training)
        training.await_steps(2)
        for burst in plan:
            inflict(burst, faults, log)
            training.await_steps(1, *training.jobs)
        converge(daemons)
        training.finish()
        converge(daemons)

        print_summary(plan, training)
        assert_no_job_split(training, daemons, faults.bans)
        for daemon in daemons:
            ranked = rankings(daemon, training)
            assert_no_timing_lost(training, ranked)
            assert_only_the_wrong_variant_barred(daemon, ranked)
