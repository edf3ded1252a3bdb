"""Searches that whole processes share. $KJUDGE_FAULTS asks for more faults."""

import os
import random
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import eventually
from launches import finish, launch, start, torchrun
from postgres import Cluster, Postgres

RANK = Path(__file__).with_name("searching_rank.py")
FAULTS = int(os.environ.get("KJUDGE_FAULTS", "0")) // 20 or 3


def lines_of(folder, kind):
    """By rank."""
    return {
        int(path.stem): [tuple(map(int, line.split())) for line in path.read_text().splitlines()]
        for path in folder.glob(f"*.{kind}")
    }


def test_a_torchrun_job_shares_a_search_and_its_next_launch_times_nothing(daemon, tmp_path):
    env = {"KJUDGE_SERVER": daemon.start("--devices", "none").address, "TRITON_INTERPRET": "1"}
    launch(*torchrun(4), RANK, tmp_path, 64, env=env)
    timed = lines_of(tmp_path, "timed")
    assert len(timed) > 1
    assert len({line for lines in timed.values() for line in lines}) <= 80
    launch(*torchrun(2), RANK, tmp_path, 64, env=env)
    assert lines_of(tmp_path, "timed") == timed
    best = (64, 4, 8)
    assert lines_of(tmp_path, "picks") == {0: [best] * 2, 1: [best] * 2, 2: [best], 3: [best]}


def test_ranks_wait_for_a_long_vote_and_never_take_its_wrong_default(serving, op_name):
    env = {"KJUDGE_SERVER": serving.address, "TRITON_INTERPRET": "1"}
    launch(*torchrun(2), RANK.with_name("voting_rank.py"), op_name, env=env)
    explained = serving.json("explain", op_name, "f32:scalar f32:scalar")
    assert explained["candidates"][0]["verified"]


def test_ranks_agree_on_right_picks_while_they_and_their_daemons_are_killed(tmp_path):
    dice, sizes = random.Random(FAULTS), range(16, 16 + FAULTS)
    with ExitStack() as stack:
        database = stack.enter_context(Postgres())
        daemons = stack.enter_context(Cluster()).start(
            2, database.url(), "--devices", "none", "--lease-timeout", "5"
        )

        def start_rank(rank):
            # Ranks 0 to 2 use one daemon, and rank 3 the other. No size is predicted.
            addresses = [daemon.address for daemon in daemons][:: -1 if rank == 3 else 1]
            env = {"KJUDGE_SERVER": ",".join(addresses), "KJUDGE_JOB": "j", "RANK": str(rank)}
            env |= {"TRITON_INTERPRET": "1", "KJUDGE_TUNE_ONLY": "1"}
            process = start(sys.executable, RANK, tmp_path, *sizes, flags=None, env=env)
            stack.callback(process.kill)
            return process

        def timers_of(size):
            timed = lines_of(tmp_path, "timed").items()
            return [rank for rank, lines in timed for line in lines if line[0] == size]

        ranks = [start_rank(rank) for rank in range(4)]
        for number, size in enumerate(sizes):
            count = dice.randrange(1, 50)
            eventually(lambda size=size, count=count: len(timers_of(size)) >= count, 300)
            victim = dice.choice(timers_of(size))
            if number % 2:
                daemons[victim == 3].restart(signal.SIGKILL)
            else:
                ranks[victim].kill()
                ranks[victim].communicate()
                ranks[victim] = start_rank(victim)
        for rank in ranks:
            finish(rank)
        picks = lines_of(tmp_path, "picks")
        assert len(picks) == 4
        assert all(set(lines) == set(picks[0]) for lines in picks.values())
        assert sorted(size for size, _, _ in set(picks[0])) == list(sizes)
        assert all(b == 8 and abs(a - size % 12) <= 1 for size, a, b in picks[0])
        assert daemons[0].rows("rules") == []
