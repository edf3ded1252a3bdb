"""Many processes, one tuning run, one pick."""

import itertools
import signal
import time
from pathlib import Path

import pytest
from harness import eventually, names
from ranks import ask_together

PROBLEM = "test.double f32:8"


def is_stopped(rank):
    return "State:\tT" in Path(f"/proc/{rank.process.pid}/status").read_text()


def rejected(daemon, problem=PROBLEM):
    return {entry["name"]: entry["reason"] for entry in daemon.json("explain", problem)["rejected"]}


@pytest.mark.parametrize("job", ["", "run-42"])
def test_32_processes_that_miss_at_once_tune_once_and_agree(daemon, ranks, job):
    daemon.start()
    crowd = ranks.start(32, KJUDGE_JOB=job)
    answers = ask_together(crowd)
    (tuner,) = {call.rank for call in ranks.calls()}
    winner = "right" if tuner % 2 else "left"
    assert [answer["name"] for answer in answers] == [winner] * 32
    assert len({answer["hash"] for answer in answers}) == 1
    assert daemon.json("status")["tuning_runs"] == 1

    ranks.forget_calls()
    assert ranks.one(tuner + 1, KJUDGE_JOB=job).pick() == winner
    daemon.restart(signal.SIGKILL)
    assert ranks.one(tuner + 1, KJUDGE_JOB=job).pick() == winner
    assert {rank.pick() for rank in crowd} == {winner}
    assert ranks.calls() == []


def test_ranks_that_share_a_device_take_turns_on_different_problems(daemon, ranks):
    daemon.start()
    crowd = ranks.start(4)
    for size, rank in enumerate(crowd, 10):
        rank.send(size)
    assert all("name" in rank.answer() for rank in crowd)
    turns = [size for size, _ in itertools.groupby(call.size for call in ranks.calls())]
    assert sorted(turns) == [10, 11, 12, 13]


def test_another_finishes_when_the_tuner_is_killed(daemon, ranks):
    daemon.start("--lease-timeout", 3600)
    tuner = ranks.one(0, FAULT="SIGSTOP").send()
    eventually(lambda: is_stopped(tuner))
    waiters = [rank.send() for rank in ranks.start(2, first=1)]
    tuner.process.kill()
    assert len({rank.answer()["name"] for rank in waiters}) == 1
    assert rejected(daemon) == {}


def test_another_finishes_when_the_tuner_is_frozen_and_its_return_does_no_harm(daemon, ranks):
    daemon.start("--lease-timeout", 1)
    tuner = ranks.one(0, FAULT="SIGSTOP").send()
    eventually(lambda: is_stopped(tuner))
    assert ranks.one(1).pick() == "right"
    before = [c["kernel_ns"] for c in daemon.json("explain", PROBLEM)["candidates"]]
    tuner.process.send_signal(signal.SIGCONT)
    assert tuner.answer()["name"] == "right"
    assert [c["kernel_ns"] for c in daemon.json("explain", PROBLEM)["candidates"]] == before
    assert daemon.json("status")["tuning_runs"] == 1


def test_a_slow_tuner_keeps_its_lease_while_nobody_waits(daemon, ranks):
    daemon.start("--lease-timeout", 0.1)
    tuner = ranks.one(1, FAULT="SIGSTOP").send()
    eventually(lambda: is_stopped(tuner))
    time.sleep(1.5)
    tuner.process.send_signal(signal.SIGCONT)
    assert tuner.answer()["name"] == "right"
    assert "lost its lease" not in daemon.log()


def test_tuning_survives_a_restart_of_the_daemon_and_blames_no_variant(daemon, ranks):
    daemon.start()
    tuner = ranks.one(1, FAULT="SIGSTOP").send()
    eventually(lambda: is_stopped(tuner))
    daemon.restart()
    tuner.process.send_signal(signal.SIGCONT)
    assert tuner.answer()["name"] == "right"
    assert rejected(daemon) == {}


def test_a_fast_wrong_variant_loses_and_is_not_tried_again(daemon, ranks):
    daemon.start()
    answers = ask_together(ranks.start(3, "slow wrong"))
    assert {answer["name"] for answer in answers} == {"slow"}
    assert "differs from the reference" in rejected(daemon)["wrong"]
    assert [call.variant for call in ranks.calls()].count("wrong") == 1
    assert sum("wrong is not used" in "".join(answer["warnings"]) for answer in answers) == 1
    # It is right where there is no fourth element.
    assert ranks.one(0, "slow wrong").pick(3) == "wrong"


def test_a_variant_that_kills_its_process_takes_down_two_ranks_and_no_more(daemon, ranks):
    daemon.start()
    crowd = ranks.start(6, "slow crash left", KJUDGE_JOB="j")
    answers = ask_together(crowd)
    survivors = [rank for rank, answer in zip(crowd, answers, strict=True) if answer]
    assert [answer["name"] for answer in answers if answer] == ["left"] * 4
    assert all("kjudge unban test.double crash" in a["warnings"][0] for a in answers if a)
    assert "two leases were lost" in rejected(daemon)["crash"]
    assert [answer["name"] for answer in ask_together(survivors, 9)] == ["left"] * 4
    assert "quarantined" in rejected(daemon, "test.double f32:9")["crash"]

    daemon.cli("unban test.double crash")
    assert rejected(daemon) == {}


def test_lost_leases_are_counted_across_launches_and_restarts(daemon, ranks):
    daemon.start()
    for _ in range(2):
        assert ranks.one(0, "left crash").ask() is None
        eventually(lambda: "lost its lease" in daemon.log())
        daemon.restart()
    assert ranks.one(0, "left crash").pick() == "left"


def test_a_variant_that_hangs_is_failed_after_two_leases(daemon, ranks):
    daemon.start("--lease-timeout", 0.5)
    for count in (1, 2):
        ranks.one(0, "left hang").send()
        eventually(lambda n=count: [call.variant for call in ranks.calls()].count("hang") == n)
    assert ranks.one(0, "left hang").pick() == "left"
    assert "hung" in rejected(daemon)["hang"]


def test_a_reference_that_kills_its_process_gives_the_rest_an_error(daemon, ranks):
    daemon.start()
    answers = [answer for answer in ask_together(ranks.start(3, "crash left")) if answer]
    assert [answer["error"] for answer in answers] == ["Refused"]
    assert "its reference crash has failed" in answers[0]["message"]


def test_editing_one_variant_retimes_only_it(daemon, ranks):
    daemon.start()
    variants = "slow left right"
    assert ranks.one(0, variants).pick() == "left"
    before = {c["name"]: c for c in daemon.json("explain", PROBLEM)["candidates"]}
    ranks.forget_calls()
    assert ranks.one(0, variants, EDITED="right").pick() == "left"
    after = {c["name"]: c for c in daemon.json("explain", PROBLEM)["candidates"]}
    assert {call.variant for call in ranks.calls()} == {"slow", "right"}
    assert after["right"]["impl_id"] != before["right"]["impl_id"]
    for name in ("slow", "left"):
        assert after[name]["impl_id"] == before[name]["impl_id"]
        assert after[name]["samples"] == before[name]["samples"]
    assert daemon.json("status")["measurements"] == 4

    ranks.forget_calls()
    assert ranks.one(1, variants).pick() == "left"
    assert ranks.calls() == []


def test_a_client_is_ranked_only_over_what_it_declares(daemon, ranks):
    daemon.start()
    assert ranks.one(0, "slow left").pick() == "left"
    assert ranks.one(0, "slow right").pick() == "right"


def test_timings_under_another_thread_budget_are_not_shared(daemon, ranks):
    daemon.start()
    assert ranks.one(0, OMP_NUM_THREADS=1).pick() == "left"
    assert ranks.one(1, OMP_NUM_THREADS=2).pick() == "right"
    for threads, winner in ((1, "left"), (2, "right")):
        assert names(daemon.json("pick", PROBLEM, "--threads", threads)["candidates"])[0] == winner


def test_forced_tuning_makes_the_next_client_retime(daemon, ranks):
    daemon.start()
    even = ranks.one(0)
    assert even.pick() == "left"
    assert daemon.json("tune", PROBLEM)["candidates"][0]["evidence"] == "measured"
    forced = daemon.json("tune --force", PROBLEM)
    assert forced["timed"] == 0
    assert {candidate["evidence"] for candidate in forced["candidates"]} == {"none"}
    assert ranks.one(1).pick() == "right"
    assert even.pick() == "right"


def test_the_command_line_knows_declared_ops(daemon, ranks):
    daemon.start("--devices", "none")
    assert "no client has declared" in daemon.cli("pick", PROBLEM, status=1).stderr
    ranks.one(0).pick()
    assert names(daemon.rows("kernels test.double")) == ["left", "right"]
    assert daemon.json("devices --all")["backend"] == "cpu"
    assert daemon.json("supports test.double f32")["supported"]
    unmeasured = daemon.json("pick test.double f32:99 --device-class cpu")["candidates"]
    assert [(c["evidence"], c["verified"]) for c in unmeasured] == [("predicted", False)] * 2
    unlike = daemon.json("pick test.double f32:9x9 --device-class cpu")["candidates"]
    assert [(c["name"], c["evidence"]) for c in unlike] == [("left", "none"), ("right", "none")]
    assert "available: f32 on cpu/" in daemon.cli("pick test.double f16:8", status=1).stderr
    assert "did you mean left" in daemon.cli("ban test.double lefd", status=2).stderr
    assert "external op" in daemon.cli("run test.double a.npy -o b.npy", status=2).stderr


def test_a_crashing_variant_takes_down_two_ranks_even_if_each_has_its_own_shape(daemon, ranks):
    daemon.start()
    crowd = ranks.start(5, "left crash")
    for size, rank in enumerate(crowd, 10):
        rank.send(size)
    assert [answer["name"] for rank in crowd if (answer := rank.answer())] == ["left"] * 3


def test_ranks_that_a_launcher_ends_after_a_crash_have_no_variant_blamed(daemon, ranks):
    daemon.start()
    crowd = [rank.send() for rank in ranks.start(3, "left crash")]
    eventually(lambda: any(rank.process.poll() for rank in crowd))
    for rank in crowd:
        rank.process.kill()
        rank.process.wait()
    assert [call.variant for call in ranks.calls()] == ["left", "crash"]
