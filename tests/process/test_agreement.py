"""Ranks that have torch.distributed, and so can agree on picks without the daemon."""

import signal

import pytest
from harness import eventually
from ranks import ask_together

PROBLEM = "test.double f32:8"


def picks(crowd, size=8):
    return [answer["name"] for answer in ask_together(crowd, size)]


def everyone(crowd, command):
    for rank in crowd:
        rank.send(0, command)
    assert [rank.answer() for rank in crowd] == [{}] * len(crowd)


def moved_together(pair, new):
    """Takes one step of training."""
    used = {rank.pick(8) for rank in (*pair, *pair)}
    assert len(used) == 1
    everyone(pair, "reduce")
    return used == {new}


def episodes(daemon):
    return sorted((e["kind"], e["problem"], e["name"]) for e in shown(daemon)["episodes"])


def shown(daemon):
    return daemon.json("job show j")


def group(daemon):
    port = daemon.directory / "port"
    return {"KJUDGE_JOB": "j", "GROUP_FILE": port, "WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture
def pair(daemon, ranks):
    """The first finds `right` faster. They have yet to join their group."""
    daemon.start()
    return ranks.start(2, TIMEOUT=1.5, **group(daemon))[::-1]


def test_ranks_neither_stop_nor_split_and_the_daemon_takes_their_picks_in(daemon, ranks, pair):
    first, second = pair
    assert first.pick(6) == "right"
    everyone(pair, "join")
    assert first.pick(7) == "right"
    outsider = ranks.one(1, KJUDGE_JOB="j")
    assert outsider.pick(9) == "right"
    daemon.stop(signal.SIGKILL)

    assert (second.pick(7), second.pick(6)) == ("right", "right")
    assert picks(pair, 8) == picks(pair, 9) == ["left", "left"]
    assert second.send(10, "fork").answer() == {"name": "left"}

    daemon.start()
    agreed = [("agreed", f"test.double f32:{size}", "left") for size in (8, 9)]
    eventually(lambda: episodes(daemon) == agreed)
    stored = {pick["problem"].partition(":")[2]: pick["name"] for pick in shown(daemon)["picks"]}
    assert stored == {"6": "right", "7": "right", "8": "left", "9": "left"}
    eventually(lambda: outsider.pick(9) == "left")
    assert picks(pair, 8) == picks(pair, 9) == picks(pair, 10) == ["left", "left"]
    assert first.pick(11) == second.pick(11) == "right"
    assert "agreed" in daemon.cli("job show j").stdout

    daemon.cli("job repick j", PROBLEM, "right")  # Nobody has checked it yet.
    eventually(lambda: moved_together(pair, "right"))
    assert first.pick(9) == "left"

    daemon.cli("ban test.double left")
    eventually(lambda: picks(pair, 9) == ["right", "right"])
    daemon.cli("unban test.double left")
    daemon.restart()
    assert picks(pair, 9) == ["right", "right"]
    daemon.cli("job delete j")
    daemon.cli("pin test.double f32:9 left")
    assert picks(pair, 9) == ["right", "right"]


def test_ranks_move_to_a_repick_after_the_same_collective(daemon, ranks, pair):
    first = pair[0]
    everyone(pair, "join")
    assert first.pick(8) == first.pick(9) == "right"
    assert picks(pair, 8) == picks(pair, 9) == ["right", "right"]
    for old, new in (("right", "left"), ("left", "right")):
        assert f"from {old} to {new}" in daemon.cli("job repick j", PROBLEM, new).stdout
        assert shown(daemon)["picks"][0]["replacement"] == new
        for _ in range(3):  # One rank alone never moves.
            assert first.pick(8) == old
            everyone(pair, "reduce")
        eventually(lambda new=new: moved_together(pair, new))
        assert [(p["name"], p["replacement"]) for p in shown(daemon)["picks"]] == [
            (new, None),
            ("right", None),
        ]
    assert episodes(daemon) == [("repicked", PROBLEM, name) for name in ("left", "right")]
    assert picks(pair, 9) == ["right", "right"]


def test_a_default_stands_in_on_every_rank_for_the_calls_that_one_could_not_tune(daemon, ranks):
    daemon.start()
    short = ranks.one(0, "slow hungry", SHORT_OF_MEMORY=1, **group(daemon))
    able = ranks.one(1, "slow hungry", **group(daemon))
    everyone((short, able), "join")
    ahead = [short.pick(8) for _ in range(3)]
    assert shown(daemon)["picks"] == []
    behind = [able.pick(8) for _ in range(5)]
    ahead += [short.pick(8) for _ in range(2)]
    assert ahead == behind == ["slow"] * 3 + ["hungry"] * 2
    assert [pick["name"] for pick in shown(daemon)["picks"]] == ["hungry"]

    assert {short.pick(9) for _ in range(3)} == {able.pick(9)} == {"slow"}
    daemon.cli("ban test.double slow")
    daemon.restart()
    assert able.pick(9) == "hungry"


def test_ranks_whose_warm_up_ends_at_different_calls_change_over_together(daemon, ranks):
    daemon.start()
    early, late = ranks.start(2, "take_slowly take", **group(daemon))
    everyone((early, late), "join")

    def calls(rank, *commands):
        return [rank.send(8, command).answer()["name"] for command in commands]

    blank = calls(late, "warm_up", "warm_up")
    real = calls(early, "take", "take", "take", "take")
    blank += calls(late, "warm_up", "take")
    assert blank == real == ["take_slowly"] * 2 + ["take"] * 2
