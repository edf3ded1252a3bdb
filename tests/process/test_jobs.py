"""Jobs, epochs, operators' rules and lock files."""

import json
import signal
import time

import numpy as np
import pytest
from harness import eventually, names
from ranks import ask_together

PROBLEM = "test.double f32:8"
PRODUCT = "matmul f32:48x48 f32:48x48"


def first(daemon, *words):
    return daemon.json(*words)["candidates"][0]


def test_a_jobs_pick_moves_only_with_its_epoch(daemon, ranks):
    daemon.start()
    member, outsider = ranks.one(0, KJUDGE_JOB="j"), ranks.one(0)
    assert member.pick() == outsider.pick() == "left"
    daemon.cli("pin", PROBLEM, "right")
    eventually(lambda: outsider.pick() == "right")
    assert member.pick() == ranks.one(1, KJUDGE_JOB="j").pick() == "left"
    member.set_epoch(1)
    assert member.pick() == "right"
    member.set_epoch(0)
    assert member.pick() == "left"
    picks = daemon.json("job show j")["picks"]
    assert [(pick["epoch"], pick["name"]) for pick in picks] == [(0, "left"), (1, "right")]


def test_a_ban_reaches_running_ranks_and_stores_one_replacement(daemon, ranks):
    daemon.start()
    crowd = ranks.start(3, "slow left right", first=0, KJUDGE_JOB="j")
    assert crowd[0].pick() == "left"
    assert {answer["name"] for answer in ask_together(crowd)} == {"left"}
    daemon.cli("ban test.double left")
    assert daemon.json("job show j")["picks"][0]["ruled_out"] == "banned by an operator"
    assert "left out left" in daemon.cli("job export j").stderr
    eventually(lambda: {rank.pick() for rank in crowd} == {"right"})
    daemon.cli("unban test.double left")
    assert ranks.one(0, "slow left right", KJUDGE_JOB="j").pick() == "right"
    assert names(daemon.json("job show j")["picks"]) == ["right"]


def test_a_rank_with_other_revisions_is_refused_with_the_cause(daemon, ranks):
    daemon.start()
    ranks.one(0, KJUDGE_JOB="j").pick()
    stored = daemon.json("job show j")["picks"], daemon.rows("kernels test.double")
    edited = ranks.one(1, KJUDGE_JOB="j", EDITED="right")
    for size in (8, 9):
        answer = edited.ask(size)
        assert answer["error"] == "Refused"
        assert "right has revision" in answer["message"]
    assert "slow is new" in ranks.one(1, "left right slow", KJUDGE_JOB="j").ask()["message"]
    assert (daemon.json("job show j")["picks"], daemon.rows("kernels test.double")) == stored
    edited.set_epoch(1)
    assert edited.pick() in ("left", "right")


def test_a_job_has_one_thread_budget(daemon, ranks):
    daemon.start()
    assert ranks.one(0, KJUDGE_JOB="j", OMP_NUM_THREADS=1).pick() == "left"
    assert ranks.one(1, KJUDGE_JOB="j", OMP_NUM_THREADS=2).pick() == "left"
    wide = daemon.json("pick --job j --threads 2 --all", PRODUCT)
    assert all(name.endswith("-t1") for name in names(wide["candidates"]))
    assert daemon.json("job list")["threads"] == 1


def test_a_rank_without_the_threads_for_its_jobs_pick_is_refused(daemon):
    daemon.start()
    if "blis/gemm-t2" not in names(daemon.rows("kernels matmul")):
        pytest.skip("this machine has one CPU")
    daemon.cli("pin", PRODUCT, "blis/gemm-t2")
    assert first(daemon, "pick --job j --threads 2", PRODUCT)["name"] == "blis/gemm-t2"
    assert "one thread budget" in daemon.cli("pick --job j --threads 1", PRODUCT, status=1).stderr


def test_a_built_in_pick_waits_for_one_tuning_run_and_then_stands(daemon):
    daemon.start()
    assert first(daemon, "explain --job j", PRODUCT)["evidence"] == "estimated"
    assert daemon.rows("job list") == []
    calls = [daemon.spawn_cli(f"pick --job j {PRODUCT}") for _ in range(8)]
    picks = [json.loads(call.communicate()[0])["candidates"][0] for call in calls]
    assert all(pick == picks[0] for pick in picks)
    assert picks[0]["evidence"] == "measured"
    assert picks[0]["verified"]
    assert daemon.json("status")["tuning_runs"] == 1

    other = daemon.json("pick", PRODUCT)["candidates"][1]["name"]
    daemon.cli("pin", PRODUCT, other)
    daemon.restart(signal.SIGKILL)
    x = np.ones((48, 48), np.float32)
    for flags in ("--job j", "--job j --local"):
        assert daemon.compute("matmul", x, x, flags=flags)[1] == picks[0]["name"]
    assert first(daemon, "tune --force --job j", PRODUCT)["name"] == picks[0]["name"]
    assert "job's pick" in daemon.json("explain --job j", PRODUCT)["decision"]
    assert first(daemon, "pick --job j --epoch 1", PRODUCT)["name"] == other


def test_a_pick_at_its_deadline_is_checked_before_it_is_stored(daemon):
    daemon.start_faulty("wrong")
    assert first(daemon, "pick neg f32:64")["name"] == "test/wrong"
    request = {"problem": {"line": "neg f32:64"}, "constraints": {"job": "j"}, "wait_seconds": 0}
    *_, last = daemon.api().Choose(**request)
    pick = last.chosen.list.candidates[0]
    assert pick.verified
    assert pick.name != "test/wrong"
    assert names(daemon.json("job show j")["picks"]) == [pick.name]
    assert daemon.json("status")["tuning_runs"] == 0


def test_a_daemon_with_other_kernel_revisions_refuses_the_job_and_its_lock(daemon):
    daemon.start_faulty("good")
    daemon.cli("pin neg f32:64 test/good")
    assert daemon.negate(64, "--job j") == "test/good"
    lock = daemon.directory / "lock"
    daemon.cli("job export j -o", lock)
    assert daemon.negate(64, f"--lock {lock}") == "test/good"
    daemon.stop()
    daemon.start_faulty("good", env={"KJUDGE_TEST_REVISION": "2"})
    assert "does not offer that revision" in daemon.cli("pick --job j neg f32:64", status=1).stderr
    run = ("run neg", daemon.directory / "input0.npy", "-o /dev/null --lock", lock)
    assert "other revisions" in daemon.cli(*run, status=1).stderr
    assert "other revisions" in daemon.cli(*run, "--local", status=1).stderr


def test_a_job_can_be_deleted(daemon):
    daemon.start()
    for job in ("keep", "drop"):
        daemon.cli("pick neg f32:64 --job", job)
    assert daemon.json("job delete drop") == {"done": "deleted", "subject": "drop", "name": None}
    daemon.restart()
    assert [(row["job"], row["pick_count"]) for row in daemon.rows("job list")] == [("keep", 1)]
    assert "did you mean keep" in daemon.cli("job show kep", status=1).stderr
    assert "no job" in daemon.cli("job delete drop", status=1).stderr


def test_a_job_expires_once_its_last_rank_has_gone(daemon, ranks):
    daemon.start("--job-ttl", 2)
    rank = ranks.one(0, KJUDGE_JOB="j")
    rank.pick()
    time.sleep(4.5)
    assert daemon.json("job list")["pick_count"] == 1
    rank.process.kill()
    eventually(lambda: daemon.rows("job list") == [])
    assert daemon.json("status")["measurements"] == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("job shwo j", "did you mean show"),
        ("job show", "needs one job's name"),
        ("job list j", "takes no name"),
        ("pick neg f32:4 --epoch 1", "needs --job"),
        ("pick neg f32:4 --job j --epoch -1", "--epoch"),
        ("pick neg f32:4 --job " + "j" * 257, "limit of 256"),
        ("pick neg f32:4 --lock /nonexistent", "/nonexistent"),
    ],
)
def test_bad_job_arguments_name_their_cause(serving, words, cause):
    assert cause in serving.cli(words, status=2).stderr
    assert serving.rows("job list") == []


def test_a_problem_without_a_kernel_opens_no_job(serving):
    serving.cli("pick matmul i8:4x4 i8:4x4 --job j", status=1)
    assert serving.rows("job list") == []


def test_a_question_at_the_command_line_fixes_no_untuned_variant_on_a_job(daemon, ranks):
    daemon.start()
    ranks.one(1).pick(9)
    assert first(daemon, "pick --job j", PROBLEM)["evidence"] == "predicted"
    assert daemon.rows("job list") == []
    assert first(daemon, "pick --job j test.double f32:9")["name"] == "right"
    assert daemon.json("job list")["pick_count"] == 1
    assert ranks.one(1, KJUDGE_JOB="j").pick() == "right"


def test_a_repick_reaches_one_problem_of_one_job_in_its_next_epoch(daemon, ranks):
    daemon.start()
    rank, neighbour = (ranks.one(1, "left right wrong", KJUDGE_JOB=job) for job in "jk")
    assert rank.pick(8) == rank.pick(9) == neighbour.pick(8) == "right"
    for words, cause in (
        ("j test.double f32:8 lefft", "did you mean"),
        ("j test.double f32:8 wrong", "is ruled out"),
        ("j test.double f32:7 left", "has no pick"),
        ("x test.double f32:8 left", "there is no job"),
    ):
        assert cause in daemon.cli("job repick", words, status=1).stderr
    assert daemon.json("job repick j test.double f32:8 left")["replacement"] == "left"
    daemon.restart()
    assert "to be replaced by left" in daemon.cli("job show j").stdout
    assert "replacement" not in daemon.cli("job export j").stdout
    assert rank.pick(8) == "right"
    for epoch in (1, 2):
        for each in (rank, neighbour):
            each.set_epoch(epoch)
        assert (rank.pick(8), rank.pick(9), neighbour.pick(8)) == ("left", "right", "right")
    assert "from left to right" in daemon.cli("job repick j test.double f32:8").stdout
    rank.set_epoch(3)
    assert rank.pick(8) == "right"
