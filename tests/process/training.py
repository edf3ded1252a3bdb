"""Starts and follows the processes of training_rank.py."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import PYTHON_ENV, eventually
from histories import History

OP = "test.train"
PATIENCE = 120


class TrainingRank:
    def __init__(self, path, env, settings):
        self.name = path.name
        self._log = path.with_suffix(".log")
        self.history = History(path.with_suffix(".history"))
        command = [sys.executable, Path(__file__).with_name("training_rank.py")]
        with open(path.with_suffix(".history"), "w") as history, open(self._log, "w") as log:
            self.process = subprocess.Popen(
                [*command, json.dumps(settings)],
                env=PYTHON_ENV | env,
                stdin=subprocess.PIPE,
                stdout=history,
                stderr=log,
                pass_fds=[settings["listener"]] if "listener" in settings else [],
                bufsize=0,
            )

    def read(self):
        assert self.process.poll() is None, f"{self.name} ended:\n{self._log.read_text()[-3000:]}"
        self.history.update()


class Training:
    """Two jobs with ranks on every daemon, and on each daemon a process that is in no job."""

    def __init__(self, directory, daemons, seed):
        self._directory, self._daemons, self._seed = directory, daemons, seed
        self._reading = threading.RLock()
        self.orders = directory / "orders"
        self.orders.mkdir()
        self.jobs, self.loners = {}, []

    def __enter__(self):
        # The jobs have half of their problems in common, so they also meet under one lease.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            group = {"listener": listener.fileno(), "port": listener.getsockname()[1]}
            self._start_job("distributed", first_size=8, stride=4, world_size=3, **group)
        self._start_job("plain", first_size=10, stride=2)
        for node in range(len(self._daemons)):
            sizes = {"first_size": 9 + 2 * node, "stride": 4, "new_a_step": 1}
            self.loners.append(self._start("", node, pause=0.8, **sizes))
        return self

    def __exit__(self, *_):
        for rank in self.ranks():
            rank.process.kill()
            rank.process.communicate()

    def ranks(self):
        return [rank for ranks in (*self.jobs.values(), self.loners) for rank in ranks]

    def await_steps(self, count, *jobs):
        """Of every rank of these jobs, or else of every process."""
        ranks = [rank for job in jobs for rank in self.jobs[job]] or self.ranks()
        self._read()
        goals = {rank: rank.history.steps + count for rank in ranks}
        self.await_that(lambda: all(rank.history.steps >= goals[rank] for rank in ranks))

    def await_loner_timing(self, node):
        """Until a problem that it meets from now on has been timed."""
        now, told = time.monotonic(), self.loners[node].history.told
        self.await_that(
            lambda: any(t.began > now and t.evidence == "measured" for t in told.values())
        )

    def finish(self):
        for rank in self.ranks():
            rank.process.stdin.write(b"finish\n")
        self.await_that(lambda: all(rank.history.finished for rank in self.ranks()))

    def await_that(self, condition):
        """It fails at once if a rank has ended."""

        def holds():
            with self._reading:
                self._read()
                return condition()

        eventually(holds, PATIENCE)

    def _read(self):
        with self._reading:
            for rank in self.ranks():
                rank.read()

    def _start_job(self, job, **settings):
        self.jobs[job] = [
            self._start(job, rank, new_a_step=2, pause=0.2, **settings) for rank in range(3)
        ]

    def _start(self, job, rank, **settings):
        name = f"{job or 'loner'}-{rank}"
        env = {
            "KJUDGE_SERVER": self._daemons[rank % len(self._daemons)].address,
            "KJUDGE_JOB": job,
            "RANK": str(rank),
            "ORDERS": str(self.orders),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        settings["seed"] = f"{self._seed} {name}"
        return TrainingRank(self._directory / name, env, settings)
