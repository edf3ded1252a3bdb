"""Starts real daemons and drives them as a user would."""

import http.client
import importlib.util
import json
import os
import re
import signal
import subprocess
import time
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
from reflected_api import Api

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("KJUDGE_BIN", ROOT / "build" / "bin"))
TEST_WORKER = ["--worker", BIN / "kjudge-test-worker"]

# Tests name their own daemons and jobs, whatever the shell that runs them has set.
for variable in ("JOB", "LOCK", "ON_UNREACHABLE", "STORE"):
    os.environ.pop(f"KJUDGE_{variable}", None)
for variable in ("TLS_CA", "TLS_CERT", "TLS_KEY", "TOKEN", "TOKEN_FILE"):
    os.environ.pop(f"KJUDGE_{variable}", None)
# A client with no server would start the daemon of whoever runs the tests.
os.environ["KJUDGE_SERVER"] = "unix:/nonexistent/kjudged.sock"
if not Path("/dev/nvidiactl").exists():
    os.environ["TRITON_INTERPRET"] = "1"
PYTHON_ENV = os.environ | {"PYTHONPATH": str(ROOT / "client/python")}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def run(program, *arguments, env=None, **options):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | (env or {}),
        check=False,
        **options,
    )


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def names(entries):
    return [entry["name"] for entry in entries]


def reasons_for(prefix, rejected):
    """Of JSON rows or of messages. Other kernels may be rejected for their own limits."""
    pairs = [
        (r["name"], r["reason"]) if isinstance(r, dict) else (r.name, r.reason) for r in rejected
    ]
    return [reason for name, reason in pairs if name.startswith(prefix)]


def load_module(directory, source):
    path = directory / f"module_{uuid.uuid4().hex}.py"
    path.write_text(source)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


class Daemon:
    def __init__(self, directory):
        self.directory = directory
        self.data = directory / "data"
        self.store = self.data / "store.sqlite"
        self.socket = directory / "socket"
        self.fuse = directory / "fuse"
        self.address = f"unix:{self.socket}"
        self.process = None
        self._launch = None

    def start(self, *flags, env=None, idle=False, wrapper=(), every_device=False, wait=True):
        """On the CPU alone unless the test asks, so that it goes alike on every machine.

        Without `wait`, it returns once the daemon says that it is starting.
        """
        command = [*wrapper, BIN / "kjudged", "--data-dir", self.data, "--listen", self.address]
        command += flags
        if "--auto-tune" not in flags:
            command += ["--auto-tune", "idle" if idle else "off"]
        if not (every_device or {"--devices", "--worker"} & set(flags)):
            command += ["--devices", "cpu"]
        self._launch = (list(map(str, command)), os.environ | (env or {}))
        return self._spawn(wait)

    def start_faulty(self, behaviours, *flags, env=None, **options):
        env = {"KJUDGE_TEST_KERNELS": behaviours} | (env or {})
        return self.start(*TEST_WORKER, "--kernel-timeout", 2, *flags, env=env, **options)

    def start_with_test_gpus(self, *flags, cards=1, **variables):
        """See tests/support/test_gpu.h. Each keyword sets a $KJUDGE_TEST_ variable."""
        variables |= {"gpus": cards, "fuse": self.fuse}
        env = {f"KJUDGE_TEST_{name.upper()}": str(value) for name, value in variables.items()}
        return self.start(*TEST_WORKER, *flags, env=env)

    def _spawn(self, wait=True):
        command, env = self._launch
        with open(self.directory / "log", "w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=env)
        return self.until_logged("listening on" if wait else "starting at")

    def until_logged(self, words):
        eventually(lambda: words in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def halt(self, how):
        """Freezes or kills it, and waits: its threads can go on serving after kill has returned."""
        self.process.send_signal(how)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(60)
        self.process = None
        assert status == (-how if how == signal.SIGKILL else 0), self.log()
        assert not re.search("Sanitizer|runtime error", self.log()), self.log()
        if "postgresql://" not in self.log():  # Only a database may hold up a stop.
            assert "without waiting any longer" not in self.log(), self.log()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self._spawn()

    def log(self):
        return (self.directory / "log").read_text()

    def worker_pid(self, device=r"\S+"):
        return int(re.findall(rf"for {device} is process (\d+)", self.log())[-1])

    def tcp_address(self):
        return "127.0.0.1:" + re.search(r"listening on [\d.]+:(\d+)", self.log())[1]

    def metrics_port(self):
        return int(re.findall(r"metrics are at \S+:(\d+)/metrics", self.log())[-1])

    def metrics(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self.metrics_port())) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        rows = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in rows}

    def api(self):
        return Api(self.address)

    def cli(self, *words, status=0, **options):
        """Strings are split into words, and paths are not."""
        arguments = [p for w in words for p in (w.split() if isinstance(w, str) else [w])]
        result = run("kjudge", "--server", self.address, *arguments, **options)
        assert result.returncode == status, result.stderr
        return result

    def spawn_cli(self, line):
        command = [BIN / "kjudge", *line.split(), "--server", self.address, "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def rows(self, *words, **options):
        lines = self.cli(*words, "--json", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def json(self, *words, **options):
        (row,) = self.rows(*words, **options)
        return row

    def compute(self, op, *arrays, flags=""):
        """Returns the output of `kjudge run`, and the name of the kernel that ran."""
        paths = [self.directory / f"input{i}.npy" for i in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        ran = self.json("run", op, *paths, flags, "-o", self.directory / "output.npy")
        return np.load(self.directory / "output.npy"), ran["name"]

    def negate(self, count, flags=""):
        """Checks the result, and returns the name of the kernel that ran."""
        x = np.arange(1, count + 1, dtype=np.float32)
        y, name = self.compute("neg", x, flags=flags)
        np.testing.assert_array_equal(y, -x)
        return name
