"""Starts and drives the processes of rank.py."""

import json
import select
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

from harness import PYTHON_ENV

Call = namedtuple("Call", "rank variant size time")


class Rank:
    def __init__(self, env):
        script = Path(__file__).with_name("rank.py")
        self.process = subprocess.Popen(
            [sys.executable, script],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unanswered = 1  # It says when it is ready.

    def send(self, size=8, command="pick"):
        self.process.stdin.write(f"{command} {size}\n".encode())
        self._unanswered += 1
        return self

    def answer(self):
        """To the last command; None if the process died."""
        line = b"{}"
        while self._unanswered:
            assert select.select([self.process.stdout], [], [], 120)[0], "the rank hangs"
            line = self.process.stdout.readline()
            self._unanswered -= not line.startswith(b"[Gloo]")
        return json.loads(line) if line else None

    def is_waiting(self):
        return not select.select([self.process.stdout], [], [], 0)[0]

    def ask(self, size=8):
        return self.send(size).answer()

    def pick(self, size=8):
        answer = self.ask(size)
        assert "name" in answer, answer
        return answer["name"]

    def set_epoch(self, epoch):
        self.send(epoch, "epoch").answer()


class Ranks:
    def __init__(self, daemon):
        self._daemon = daemon
        self._log = daemon.directory / "calls"
        self._log.touch()
        self._all = []

    def start(self, count, variants="left right", first=0, **settings):
        env = PYTHON_ENV | {"KJUDGE_SERVER": self._daemon.address}
        env |= {"VARIANTS": variants, "CALL_LOG": str(self._log)}
        env |= {name: str(value) for name, value in settings.items()}
        started = [
            Rank(env | {"RANK": str(rank), "PYTHONHASHSEED": str(rank)})
            for rank in range(first, first + count)
        ]
        self._all += started
        for rank in started:
            assert rank.answer() == {}
        return started

    def one(self, rank=0, variants="left right", **settings):
        return self.start(1, variants, rank, **settings)[0]

    def calls(self):
        rows = map(str.split, self._log.read_text().splitlines())
        return [Call(int(rank), name, int(size), float(time)) for rank, name, size, time in rows]

    def forget_calls(self):
        self._log.write_text("")

    def stop(self):
        for rank in self._all:
            rank.process.kill()
            rank.process.communicate()


def ask_together(ranks, size=8):
    for rank in ranks:
        rank.send(size)
    return [rank.answer() for rank in ranks]
