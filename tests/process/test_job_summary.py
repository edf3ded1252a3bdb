"""What a job says of the tuning that it did, and was spared."""

import time

import numpy as np
import pytest
from callers import Asker
from harness import eventually
from ranks import ask_together
from variants import double, slowly

import kjudge
from kjudge._picks import progress


def summary(daemon, job):
    return daemon.json("job show", job)["summary"]


def counts(daemon, job):
    return [summary(daemon, job)[kind] for kind in ("tuned", "predicted", "reused", "untuned")]


def test_a_job_counts_what_it_tuned_refused_and_reused(daemon, ranks):
    daemon.start()
    crowd = ranks.start(3, "slow wrong compiled", KJUDGE_JOB="first", COMPILE=1)
    assert {answer["name"] for answer in ask_together(crowd)} == {"compiled"}
    first = summary(daemon, "first")
    assert counts(daemon, "first") == [1, 0, 0, 0]
    assert first["tuning_seconds"] > 1
    assert first["waiting_seconds"] > 0
    assert first["tuning_seconds_saved"] > 2
    (refusal,) = first["refusals"]
    assert (first["refused"], refusal["name"]) == (1, "wrong")
    assert refusal["reason"] in daemon.cli("job show first").stdout
    daemon.cli("report -o", page := daemon.directory / "report.html")
    assert "wrong" in page.read_text().partition("Refused variant")[2][:400]

    crowd[0].set_epoch(1)
    crowd[0].pick()
    assert summary(daemon, "first")["tuning_seconds_saved"] == first["tuning_seconds_saved"]

    assert ranks.one(3, "slow wrong compiled", KJUDGE_JOB="second").pick() == "compiled"
    second = summary(daemon, "second")
    assert counts(daemon, "second") == [0, 0, 1, 0]
    assert second["tuning_seconds"] == second["waiting_seconds"] == 0
    assert second["tuning_seconds_saved"] == pytest.approx(first["tuning_seconds_saved"] / 2)

    daemon.restart()
    assert summary(daemon, "second")["tuning_seconds_saved"] == second["tuning_seconds_saved"]
    assert "summary" not in daemon.cli("job export second").stdout
    daemon.cli("job delete second")
    ranks.one(4, "slow wrong compiled", KJUDGE_JOB="second").pick()
    assert counts(daemon, "second") == [0, 0, 1, 0]


def test_a_pick_that_nobody_could_tune_and_a_built_in_one_are_counted(serving, op_name):
    Asker(serving, op_name, constraints={"job": op_name}, cannot_tune=True).pick()
    serving.cli("pick --job", op_name, "neg f32:7777")
    assert counts(serving, op_name) == [1, 0, 0, 1]


def test_kernel_time_saved_is_the_calls_times_the_lead_over_the_default(serving, op_name):
    x = np.arange(8, dtype=np.float32)
    with kjudge.Client(serving.address, job=op_name) as client:
        op = kjudge.Op(op_name, {"slow": slowly(double), "fast": double}, client=client)
        for _ in range(50):
            op(x)
    fast, slow = serving.json("explain", op_name, "f32:8")["candidates"]
    saved = pytest.approx(50 * (slow["kernel_ns"] - fast["kernel_ns"]) / 1e9)
    eventually(lambda: summary(serving, op_name)["kernel_seconds_saved"] == saved)


@pytest.mark.parametrize("setting", ["", "0"])
def test_a_long_tuning_shows_its_progress(serving, op_name, monkeypatch, capsys, setting):
    monkeypatch.setenv("KJUDGE_PROGRESS", setting)
    monkeypatch.setenv("RANK", "5")
    monkeypatch.setattr(progress.progress, "_due", progress.progress._busy + 0.05)

    def sleepy(x):
        time.sleep(0.06)
        return x * 2

    with kjudge.Client(serving.address) as client:
        kjudge.Op(op_name, {"a": sleepy, "b": double}, client=client)(np.arange(8.0))
    lines = capsys.readouterr().err.splitlines()
    start = f"kjudge [rank 5]: tuning {op_name} f64:8, at "
    assert [line.startswith(start) for line in lines] == ([] if setting else [True])
