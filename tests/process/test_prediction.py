"""Predicted picks, and the tuning that they save."""

import collections
import time

import numpy as np
import pytest
from harness import eventually, names

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")

TUNED = range(32, 161, 16)
calls = collections.Counter()


def slow(x):
    calls["slow"] += 1
    time.sleep(0.003)
    return x * 2


def fast(x):
    calls["fast"] += 1
    return x * (3 if len(x) == 192 else 2)


def third(x):
    time.sleep(0.003)
    return x + x


def ones(length):
    return np.ones(length, np.float32)


@pytest.fixture
def trained(make_op):
    op = make_op(slow=slow, fast=fast)
    for length in TUNED:
        op(ones(length))
    calls.clear()
    return op


def test_a_new_length_is_checked_once_for_all_and_not_timed(trained, serving):
    before = serving.json("status")
    assert trained(ones(176))[0] == 2
    assert calls["slow"] <= 2  # On the caller's values, and on random ones since those are flat.
    pick = trained.pick(ones(176))
    assert (pick.name, pick.evidence, pick.verified) == ("fast", "predicted", True)
    assert pick.confidence >= 0.85
    calls.clear()
    with kjudge.Client(serving.address, job=trained.name) as other:
        kjudge.Op(trained.name, {"slow": slow, "fast": fast}, client=other)(ones(176))
    assert calls == {"fast": 1}
    after = serving.json("status")
    assert all(before[count] == after[count] for count in ("measurements", "tuning_runs"))
    assert "passed its check" in serving.json("explain", pick.problem)["decision"]


def test_a_predicted_variant_that_is_wrong_here_is_not_used(trained, serving):
    np.testing.assert_array_equal(trained(ones(192)), 2)
    pick = trained.pick(ones(192))
    assert (pick.name, pick.evidence) == ("slow", "measured")
    assert names(serving.json("explain", pick.problem)["rejected"]) == ["fast"]


def test_a_far_length_a_new_variant_and_force_each_bring_tuning(trained, make_op, serving):
    assert trained.pick(ones(1 << 16)).evidence == "measured"
    checked = trained.pick(ones(176))
    assert checked.evidence == "predicted"
    serving.cli("tune --force", checked.problem)
    eventually(lambda: trained.pick(ones(176)).evidence == "measured")
    assert trained.pick(ones(208)).evidence == "predicted"
    assert make_op(slow=slow, fast=fast, third=third).pick(ones(208)).evidence == "measured"


def test_a_checked_pick_outlasts_a_restart_but_not_an_edit_of_the_reference(daemon):
    daemon.start("--devices", "none")
    with kjudge.Client(daemon.address, on_unreachable="strict") as client:

        def declare(revision):
            variants = {"slow": slow, "fast": fast}
            return kjudge.Op("team.twice", variants, client=client, revision={"slow": revision})

        for length in (*TUNED, 176):
            declare("1")(ones(length))
        daemon.restart()
        calls.clear()
        declare("1")(ones(176))
        assert calls == {"fast": 1}
        declare("2")(ones(176))
        assert calls["slow"] > 0


def test_a_check_does_not_outlast_a_new_reference_put_first(trained, make_op):
    assert trained.pick(ones(176)).evidence == "predicted"
    corrected = make_op(right=lambda x: x * 5, slow=slow, fast=fast)
    for length in (208, 176):
        np.testing.assert_array_equal(corrected(ones(length)), 5)


def test_a_caller_that_cannot_check_keeps_the_default(trained, serving):
    with kjudge.Client(serving.address, tuning_timeout=0) as hurried:
        op = kjudge.Op(trained.name, {"slow": slow, "fast": fast}, client=hurried)
        assert op.pick(ones(176)).name == "slow"


def test_a_lease_names_the_likeliest_winner_first(make_op):
    op = make_op(slow=slow, fast=fast)
    op(ones(32))
    order = []

    class Noting(collections.Counter):
        def __setitem__(self, name, _):
            order.append(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "calls", Noting())
        op.pick(np.arange(48, dtype=np.float32))
    assert order[:3] == ["slow", "fast", "fast"]  # Both checks, and then the first timing.


def scan_table(path, sizes, winner, device_class="test"):
    rows = [
        f"team.scan f32:{size},{name},{size * (1 if name == winner else 2)},{device_class}\n"
        for size in sizes
        for name in "ab"
    ]
    path.write_text("problem,kernel,latency_us,device_class\n" + "".join(rows))
    return path


def test_explain_shows_the_neighbours_and_a_cache_follows_new_ones(daemon, tmp_path):
    daemon.start("--devices", "none")
    daemon.cli("import", scan_table(tmp_path / "far.csv", [16, 32], "a"))
    best = daemon.json("explain team.scan f32:1024")["candidates"][0]
    assert (best["name"], best["evidence"], best["verified"]) == ("a", "predicted", False)
    assert best["confidence"] < 0.1
    assert best["neighbours"][0] == {
        "problem": "team.scan f32:32",
        "distance": pytest.approx(5),
        "total_ns": 32_000,
        "over_best": 1,
    }
    assert "rests on" in daemon.cli("explain team.scan f32:1024").stdout
    with kjudge.Client(daemon.address) as client:
        assert client.pick("team.scan f32:1024")[0].name == "a"
        daemon.cli("import", scan_table(tmp_path / "near.csv", range(800, 1300, 48), "b"))
        eventually(lambda: client.pick("team.scan f32:1024")[0].name == "b")


@pytest.mark.quiet
def test_idle_tuning_and_jobs_skip_what_is_confidently_predicted(daemon):
    # With one candidate there is no rival, so noise cannot decide this test.
    daemon.start(idle=True)
    line = "sum f64:{} --threads 1".format
    for loser in names(daemon.json("explain", line(1024))["candidates"])[1:]:
        daemon.cli("ban sum", loser)
    burst = "\n".join(f"sum f64:{length}" for length in range(1024, 4096, 16))
    daemon.cli("pick -f - --threads 1", input=burst)
    eventually(lambda: daemon.json("status")["queued"] == 0)
    runs = daemon.json("status")["tuning_runs"]
    assert 8 <= runs < 30
    pick = daemon.json("pick --job j", line(4112))["candidates"][0]
    assert (pick["evidence"], pick["verified"]) == ("predicted", True)
    assert daemon.json("status")["tuning_runs"] == runs
    assert daemon.json("tune", line(4112))["timed"] == 1
