#!python
"""Becomes the wheel's program of this file's name, without importing kjudge."""

import os
import signal
import sys


def become(program: str) -> None:
    """It undoes what Python did as it started, since a launch's command inherits all that."""
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        settings = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    os.execve(program, [program, *sys.argv[1:]], {key: value for key, _, value in settings if key})


name = os.path.basename(os.path.realpath(__file__))
# A checkout on PYTHONPATH may come first, and has no programs.
for folder in sys.path:
    if os.path.exists(path := os.path.join(folder, "kjudge/_native/bin", name)):
        become(path)
sys.exit(f"{name}: {sys.executable} has no platform wheel of kjudge; install it again")
