"""Only a variant's own fault is remembered."""

import concurrent.futures
import contextlib
import errno
import signal
import time

import grpc
import numpy as np
import pytest
from callers import Asker
from harness import eventually, names
from postgres import Cluster, Postgres
from ranks import ask_together
from variants import double, slowly

import kjudge

X = np.arange(100, dtype=np.float32)
slow_double = slowly(double)


def wrapped():
    try:
        raise OSError(errno.ESTALE, "")
    except OSError as error:
        raise RuntimeError("the compiler failed") from error


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize("at_call", [1, 3])
@pytest.mark.parametrize("name", ["slow", "fast"])
@pytest.mark.parametrize(
    "fail",
    [
        raising(MemoryError()),
        raising(OSError(errno.ENOSPC, "")),
        raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")),
        raising(RuntimeError("ptxas: No space left on device")),
        wrapped,
    ],
)
def test_a_passing_error_costs_no_variant_its_place(serving, op_name, fail, name, at_call):
    calls = iter(range(1, 1 << 30))

    def troubled(x):
        if next(calls) == at_call:
            fail()
        return slow_double(x) if name == "slow" else double(x)

    variants = {"slow": slow_double, "fast": double} | {name: troubled}
    with kjudge.Client(serving.address) as client:
        pick = kjudge.Op(op_name, variants, client=client, revision="1").pick(X)
    assert (pick.name, pick.verified) == ("fast", True)
    assert next(calls) > at_call


def test_a_rank_that_is_short_of_memory_hands_the_lease_on(daemon, ranks):
    daemon.start()
    short = ranks.one(0, "slow hungry", KJUDGE_JOB="j", SHORT_OF_MEMORY=1)
    able = ranks.one(1, "slow hungry", KJUDGE_JOB="j")
    short.send(8)
    eventually(ranks.calls)
    assert able.pick(8) == short.answer()["name"] == "hungry"

    alone = short.ask(9)
    assert alone["name"] == "slow"
    assert "hungry is left out for now" in alone["warnings"][0]
    assert len(daemon.json("job show j")["picks"]) == 1
    assert able.pick(9) == "hungry"
    eventually(lambda: short.pick(9) == "hungry")
    assert [e["kind"] for e in daemon.json("job show j")["episodes"]] == ["guessed"]


def test_a_default_becomes_the_jobs_pick_unless_the_lease_was_handed_on(serving, op_name):
    ask = {"constraints": {"job": op_name}, "cannot_tune": True}
    assert Asker(serving, op_name, handed_on=True, **ask).pick().name == "a"
    assert serving.json("job show", op_name)["picks"] == []
    assert Asker(serving, op_name, **ask).pick().name == "a"
    assert names(serving.json("job show", op_name)["picks"]) == ["a"]


def test_a_slow_compile_on_ranks_with_different_shapes_is_no_fault(daemon, ranks):
    daemon.start("--lease-timeout", 0.3)
    crowd = ranks.start(3, "slow compiled", KJUDGE_JOB="j", COMPILE=2)
    for size, rank in enumerate(crowd, 8):
        rank.send(size)
    assert [rank.answer()["name"] for rank in crowd] == ["compiled"] * 3
    assert "lost its lease" not in daemon.log()


def test_a_variant_that_was_taken_to_hang_is_cleared_when_it_returns(daemon, ranks):
    daemon.start("--lease-timeout", 0.1)
    crowd = ranks.start(3, "slow compiled", KJUDGE_JOB="j", COMPILE=4)
    assert len({answer["name"] for answer in ask_together(crowd)}) == 1
    assert daemon.log().count("while running compiled") == 2
    assert daemon.json("explain test.double f32:8")["rejected"] == []
    later = ranks.one(3, "slow compiled", KJUDGE_JOB="k")
    assert later.pick(8) == later.pick(9) == "compiled"


def test_ranks_do_not_take_a_lease_from_each_other_for_ever(daemon, op_name):
    """Their one step takes longer than ten terms."""

    def tune(outlived=None):
        while True:
            asker = Asker(daemon, op_name, outlived=outlived)
            event = next(event for event in asker.events if not event.HasField("waiting"))
            if event.HasField("chosen"):
                return event.chosen.list.candidates[0].name
            time.sleep(2.5)
            with contextlib.suppress(grpc.RpcError):
                asker.report(event.lease.fence, a=9, b=5)
            outlived = {"fence": event.lease.fence}
            assert time.monotonic() < give_up

    daemon.start("--lease-timeout", 0.1)
    give_up = time.monotonic() + 60
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert list(pool.map(tune, [None] * 3)) == ["b"] * 3


def test_a_holder_that_outlives_its_daemon_need_not_wait_out_its_own_lease(op_name):
    with Postgres() as server, Cluster() as cluster:
        url = server.url(server.new_database())
        first, second = cluster.start(2, url, "--lease-timeout", 3600)
        holder = Asker(first, op_name)
        lease = holder.until("lease")
        first.stop(signal.SIGKILL)
        outlived = {"fence": lease.fence, "store_fence": lease.store_fence}
        returning = Asker(second, op_name, outlived=outlived, wait_seconds=20)
        assert returning.until("lease").entrants == ["a", "b"]


def test_a_frozen_daemon_blames_no_variant(daemon, ranks):
    daemon.start()
    for size in (8, 9):
        rank = ranks.one(0, "slow compiled", KJUDGE_JOB="j", COMPILE=1, TIMEOUT=0.5)
        ranks.forget_calls()
        rank.send(size)
        eventually(ranks.calls)
        daemon.halt(signal.SIGSTOP)
        time.sleep(2)
        daemon.process.send_signal(signal.SIGCONT)
        assert rank.answer()["name"] == "compiled"
    assert daemon.json("explain test.double f32:10")["rejected"] == []


@pytest.mark.parametrize(
    ("how", "settings", "status"),
    [
        (signal.SIGTERM, {}, -signal.SIGTERM),
        (signal.SIGHUP, {}, -signal.SIGHUP),
        (signal.SIGTERM, {"EXIT_ON_SIGTERM": 1}, 7),
    ],
)
def test_a_rank_that_is_stopped_from_outside_blames_no_variant(
    daemon, ranks, how, settings, status
):
    daemon.start()
    for rank in ranks.start(2, "slow hang", **settings):
        ranks.forget_calls()
        rank.send(8)
        eventually(lambda: any(call.variant == "hang" for call in ranks.calls()))
        rank.process.send_signal(how)
        assert rank.process.wait(30) == status
    eventually(lambda: daemon.log().count("lost its lease") == 2)
    assert "while running" not in daemon.log()
    assert daemon.json("explain test.double f32:8")["rejected"] == []


def test_a_rank_still_ends_at_a_signal_after_it_has_tuned(daemon, ranks):
    daemon.start()
    rank = ranks.one()
    rank.pick()
    rank.process.terminate()
    assert rank.process.wait(30) == -signal.SIGTERM
