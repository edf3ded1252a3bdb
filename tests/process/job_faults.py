"""The faults of test_job_faults.py. Each undoes itself, and has taken effect when it returns."""

import json
import signal
import time

from harness import eventually, run
from histories import Ban
from training import OP, PATIENCE

# `unban` also forgets a variant's failures, so the others are never banned, and theirs would show.
BANNED = "left"
# A client waits ten seconds for a daemon. If it did so at each step, these would outlast PATIENCE.
STEPS_WHILE_AWAY = 13


def ask(node, *words):
    """The rows that a command prints, or None if it fails."""
    done = run("kjudge", "--server", node.daemon.address, "--json", *words)
    if done.returncode != 0:
        time.sleep(0.1)
        return None
    return [json.loads(line) for line in done.stdout.splitlines()]


class JobFaults:
    def __init__(self, nodes, database, training):
        self._nodes, self._database, self._training = nodes, database, training
        self.bans = []

    def kill(self, node, seconds):
        with self._nodes[node].stopped(signal.SIGKILL):
            time.sleep(seconds / 2)

    def restart(self, node, seconds):
        with self._nodes[node].stopped(signal.SIGTERM):
            time.sleep(seconds / 2)

    def start_slowly(self, node, seconds):
        self._nodes[node].restart_slowly(seconds)

    def freeze(self, node, seconds):
        with self._nodes[node].frozen():
            time.sleep(seconds)

    def kill_for_long(self, node):
        with self._nodes[node].stopped(signal.SIGKILL):
            self._training.await_steps(STEPS_WHILE_AWAY, "distributed")

    def freeze_for_long(self, node):
        with self._nodes[node].frozen():
            self._training.await_steps(STEPS_WHILE_AWAY, "distributed")

    def crash_the_database(self, seconds):
        self._database.crash()
        time.sleep(seconds)
        self._database.start()

    def crash_the_database_for_long(self):
        self._database.crash()
        try:
            self._training.await_steps(STEPS_WHILE_AWAY, "distributed")
        finally:
            self._database.start()

    def kill_with_a_journal(self, node):
        """The database stays away until the daemon has taken timings, been killed, and started."""
        self._database.crash()
        try:
            self._training.await_loner_timing(node)
            self.kill(node, 0)
        finally:
            self._database.start()

    def fill_the_disk(self, node, seconds):
        with self._nodes[node].full():
            time.sleep(seconds)

    def raise_in_a_trial(self, variant, error):
        order = self._training.orders / f"{variant}.{error}"
        order.touch()
        self._training.await_that(lambda: not order.exists())

    def ban(self, node, seconds):
        began = time.monotonic()
        self._rule(node, "ban")
        time.sleep(seconds / 2)
        self._rule(node, "unban")
        self.bans.append(Ban(BANNED, began, time.monotonic()))

    def _rule(self, node, command):
        """Once it is acknowledged, it must reach every daemon."""

        def is_in_force(rows):
            return {row["banned"] for row in rows if row["name"] == BANNED} == {command == "ban"}

        self._until(node, [command, OP, BANNED], bool)
        for other in range(len(self._nodes)):
            self._until(other, ["kernels", OP], is_in_force)

    def _until(self, node, words, is_good):
        eventually(lambda: (rows := ask(self._nodes[node], *words)) and is_good(rows), PATIENCE)
