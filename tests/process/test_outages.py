"""Clients while the daemon is away, and when it returns."""

import signal
import threading
import time

import numpy as np
import pytest
from harness import eventually
from searches import Replay

import kjudge


def test_by_default_a_rank_waits_out_a_restart_and_says_why(daemon, ranks):
    daemon.start()
    tuner, other = ranks.start(2, KJUDGE_JOB="j", TIMEOUT=0.5)[::-1]
    assert tuner.pick(8) == tuner.pick(9) == other.pick(8) == "right"
    daemon.cli("ban neg simd/neg-t1")  # It outdates every cached pick.
    daemon.stop(signal.SIGKILL)
    assert other.pick(8) == "right"
    other.send(9)
    time.sleep(1.5)
    assert other.is_waiting()
    daemon.start()
    answer = other.answer()
    assert answer["name"] == "right"
    assert "so that ranks do not differ: no daemon answers" in answer["warnings"][0]
    assert daemon.json("job show j")["episodes"] == []


def test_a_rank_that_has_waited_its_time_raises(daemon, ranks):
    answer = ranks.one(1, KJUDGE_JOB="j", TIMEOUT=0.2, TUNING_TIMEOUT=1).ask()
    assert answer["error"] == "Unreachable"
    assert "waiting for the pick" in answer["warnings"][0]


def test_time_spent_waiting_for_tuning_is_not_taken_from_an_outage(daemon, op_name, monkeypatch):
    monkeypatch.setattr("kjudge._picks.limits.USUAL_TIMEOUT", 4)
    daemon.start("--devices", "none")
    leases = []

    class Interrupted(Replay):
        def measure(self, lease, name):
            leases.append(lease)
            if len(leases) == 1:
                time.sleep(4)
                daemon.stop(signal.SIGKILL)
                threading.Timer(1.5, daemon.start, ("--devices", "none")).start()
            return super().measure(lease, name)

    with (
        kjudge.Client(daemon.address, job="j", timeout=0.5) as client,
        pytest.warns(kjudge.KjudgeWarning, match="waiting for the pick"),
    ):
        assert Interrupted(client, op_name, {"a": 2, "b": 1}).pick().name == "b"


def test_a_rank_that_chose_to_fall_back_rejoins_its_job(daemon, ranks):
    daemon.start()
    assert ranks.one(1, KJUDGE_JOB="j").pick(9) == "right"
    rank = ranks.one(1, KJUDGE_JOB="j", TIMEOUT=1, KJUDGE_ON_UNREACHABLE="fallback")
    assert rank.pick() == "right"
    daemon.stop(signal.SIGKILL)
    assert rank.ask()["warnings"] == []
    answer = rank.ask(9)
    assert answer["name"] == rank.pick(10) == "left"
    assert "no daemon answers" in answer["warnings"][0]

    daemon.start()
    eventually(lambda: len(daemon.json("job show j")["episodes"]) == 2)
    shown = daemon.json("job show j")
    assert {(e["kind"], e["name"]) for e in shown["episodes"]} == {("guessed", "left")}
    assert [pick["name"] for pick in shown["picks"]] == ["right", "right"]
    assert rank.pick(9) == rank.pick(10) == "right"
    assert len(daemon.json("job show j")["episodes"]) == 2
    daemon.cli("job delete j")
    assert rank.pick(11) == "right"
    assert daemon.json("job show j")["episodes"] == []


def test_a_fallback_waits_out_a_short_restart_that_it_has_already_noticed(daemon, ranks):
    daemon.start()
    rank = ranks.one(1)
    assert rank.pick(8) == rank.pick(9) == "right"
    daemon.cli("ban neg simd/neg-t1")
    time.sleep(0.2)  # For its cached picks to go stale.
    daemon.stop()
    assert rank.pick(8) == "right"
    rank.send(10)
    time.sleep(0.3)
    daemon.start()
    assert rank.answer()["name"] == "right"


def test_outside_a_job_a_fallback_lasts_for_the_epoch(daemon, ranks):
    rank = ranks.one(1, TIMEOUT=1)
    assert rank.pick(9) == "left"
    daemon.start()
    assert rank.pick(10) == "right"
    assert rank.pick(9) == "left"
    rank.set_epoch(1)
    assert rank.pick(9) == "right"


def test_fallback_waits_for_a_missing_daemon_only_once(daemon, ranks):
    daemon.start()
    rank = ranks.one(1, TIMEOUT=2)
    assert rank.pick() == "right"
    for how in (signal.SIGSTOP, signal.SIGKILL):
        daemon.halt(how)
        started = time.monotonic()
        assert {rank.pick(size + 100 * how) for size in range(30)} == {"left"}
        assert time.monotonic() - started < 30  # Of the 60 that waiting each time would take.
    daemon.stop(signal.SIGKILL)


def test_a_new_epoch_without_a_daemon_keeps_the_last_pick_unless_strict(daemon, ranks):
    daemon.start()
    lenient = ranks.one(1, KJUDGE_JOB="j", TIMEOUT=2, KJUDGE_ON_UNREACHABLE="fallback")
    strict = ranks.one(1, KJUDGE_JOB="j", TIMEOUT=2, KJUDGE_ON_UNREACHABLE="strict")
    assert lenient.pick() == strict.pick() == "right"
    daemon.stop()
    for rank in (lenient, strict):
        rank.set_epoch(1)
    assert lenient.pick() == "right"
    assert strict.ask()["error"] == "Unreachable"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_strict_raises_at_its_deadline_and_recovers(daemon, ranks, how):
    daemon.start()
    rank = ranks.one(1, TIMEOUT=2, KJUDGE_ON_UNREACHABLE="strict")
    assert rank.pick() == "right"
    daemon.halt(how)
    started = time.monotonic()
    answer = rank.ask(9)
    assert 1.5 < time.monotonic() - started < 20
    assert answer["error"] == "Unreachable"
    assert daemon.address in answer["message"]
    assert rank.pick() == "right"
    daemon.restart(signal.SIGKILL)
    assert rank.pick(9) == "right"


def test_a_rank_that_is_waiting_for_a_tuner_notices_a_frozen_daemon(daemon, ranks):
    daemon.start("--lease-timeout", 3600)
    ranks.one(0, "left hang").send()
    eventually(lambda: "hang" in [call.variant for call in ranks.calls()])
    waiter = ranks.one(1, "left hang", TIMEOUT=1, KJUDGE_ON_UNREACHABLE="strict").send()
    time.sleep(4)  # Well past its timeout, which applies only to silence.
    assert waiter.is_waiting()
    daemon.halt(signal.SIGSTOP)
    assert waiter.answer()["error"] == "Unreachable"
    daemon.stop(signal.SIGKILL)


def test_a_ban_made_while_a_client_was_cut_off_reaches_it(daemon, ranks):
    daemon.start()
    rank = ranks.one(1)
    assert rank.pick() == "right"
    rank.process.send_signal(signal.SIGSTOP)
    daemon.restart()
    daemon.cli("ban test.double right")
    daemon.restart()
    rank.process.send_signal(signal.SIGCONT)
    eventually(lambda: rank.pick() == "left")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_run_raises_without_a_daemon_and_its_buffers_outlive_a_restart(daemon, how):
    daemon.start()
    with kjudge.Client(daemon.address, timeout=2) as client:
        x, y = client.empty(5), client.empty(5)
        x[:] = 3
        client.run("neg", x, out=y)
        daemon.halt(how)
        with pytest.raises(kjudge.Unreachable, match="no daemon answers"):
            client.run("neg", x, out=y)
        daemon.restart(signal.SIGKILL)
        x[:] = 4

        def runs():
            try:
                return client.run("neg", x, out=y) is y
            except kjudge.Unreachable:
                return False

        eventually(runs)
        np.testing.assert_array_equal(y, -x)


def test_a_ban_moves_a_fallback_too(daemon, ranks):
    rank = ranks.one(1, TIMEOUT=0.5)
    assert rank.pick() == "left"
    daemon.start()
    assert ranks.one(0).pick() == rank.pick() == "left"
    daemon.cli("ban test.double left")
    eventually(lambda: rank.pick() == "right")
