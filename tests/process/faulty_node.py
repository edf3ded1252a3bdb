"""A daemon with a small disk of its own, which can be filled, and a start that can be held up."""

import itertools
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BIN

MOUNT = 'mount -t tmpfs -o size=192m none "$0" && echo mounted && exec cat'
WORKER = '#!/bin/sh\nwhile [ -e "{gate}" ]; do sleep 0.05; done\nexec "{worker}" "$@"\n'


class FaultyNode:
    def __init__(self, daemon, flags, log):
        self.daemon = daemon
        self._log = log
        self._gate = daemon.directory / "gate"
        worker = daemon.directory / "worker"
        worker.write_text(WORKER.format(gate=self._gate, worker=BIN / "kjudge-worker"))
        worker.chmod(0o755)
        self._flags = [*flags, "--worker", worker]
        self._has_room = threading.Lock()

    def __enter__(self):
        """The disk belongs to a process of its own, so that it outlasts each daemon."""
        self.daemon.data.mkdir()
        isolate = ["unshare", "--user", "--map-root-user", "--mount"]
        self._disk = subprocess.Popen(
            [*isolate, "sh", "-c", MOUNT, self.daemon.data],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._disk.stdout.readline():
            self._disk.communicate()
            pytest.skip("a small file system cannot be mounted here")
        return self

    def __exit__(self, *_):
        self._keep_log()
        self._disk.communicate()

    def start(self, devices="none"):
        """A daemon may refuse to start on a full disk, and is then started again, as by systemd."""
        try:
            self._start(devices)
        except AssertionError:
            if "disk is full" not in self.daemon.log():
                raise
            self._keep_log()
            with self._has_room:
                self._start(devices)

    @contextmanager
    def stopped(self, how):
        self._stop(how)
        try:
            yield
        finally:
            self.start()

    def restart_slowly(self, seconds):
        """It has a device this time, whose worker waits before it starts."""
        self._stop(signal.SIGKILL)
        self._gate.touch()
        opener = threading.Timer(seconds, self._gate.unlink)
        opener.start()
        self.start("cpu")
        opener.join()

    @contextmanager
    def frozen(self):
        self.daemon.halt(signal.SIGSTOP)
        try:
            yield
        finally:
            self.daemon.process.send_signal(signal.SIGCONT)

    @contextmanager
    def full(self):
        filler = Path(f"/proc/{self._disk.pid}/root{self.daemon.data}/filler")
        with self._has_room, open(filler, "ab", buffering=0) as file:
            try:
                with pytest.raises(OSError, match="No space"):
                    file.writelines(itertools.repeat(bytes(1 << 20)))
                yield
            finally:
                filler.unlink()

    def _stop(self, how):
        self.daemon.stop(how)
        self._keep_log()

    def _start(self, devices):
        enter = ["nsenter", "--target", self._disk.pid, "--user", "--mount"]
        flags = [*self._flags, "--devices", devices]
        self.daemon.start(*flags, wrapper=[*enter, "--preserve-credentials"])

    def _keep_log(self):
        if (self.daemon.directory / "log").exists():
            with open(self._log, "a") as log:
                log.write(self.daemon.log())
