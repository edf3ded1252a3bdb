"""A home in which clients may start the user's own daemon, which is stopped afterwards."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import BIN, PYTHON_ENV, eventually, is_alive


def daemons_under(folder):
    """The processes of `kjudged --on-demand` whose socket is in that folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            words = entry.read_bytes().split(b"\0")
            if b"--on-demand" in words and any(os.fsencode(f"{folder}/") in w for w in words):
                found.append(int(entry.parent.name))
    return found


def stop_daemons_under(folder):
    for pid in (running := daemons_under(folder)):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    eventually(lambda: not any(map(is_alive, running)))


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.data = folder / ".local/state/kjudge"
        self.env = PYTHON_ENV | {
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder / "run"),
            "XDG_STATE_HOME": "",
            "XDG_CONFIG_HOME": "",
            "KJUDGE_SERVER": "",
            "PATH": f"{BIN}:{os.environ['PATH']}",
        }

    def configure(self, text):
        (self.folder / ".config/kjudge").mkdir(parents=True, exist_ok=True)
        (self.folder / ".config/kjudge/kjudged.conf").write_text(text)

    def spawn(self, *command, **variables):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        env = self.env | {name: str(value) for name, value in variables.items()}
        return subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes)

    def python(self, source, **variables):
        return self.spawn(sys.executable, "-c", source, **variables)

    def daemons(self):
        return daemons_under(self.folder)


@contextmanager
def own_home():
    # pytest's own temporary paths can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="kjudge-") as folder:
        try:
            yield Home(Path(folder))
        finally:
            stop_daemons_under(folder)
