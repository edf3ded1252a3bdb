import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import Daemon


@contextmanager
def _managed_daemon():
    # pytest's own temporary paths can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory))
        try:
            yield daemon
        finally:
            if daemon.process is not None:
                daemon.stop()


@pytest.fixture
def daemon():
    """Not started. It must be alive, and stop cleanly, when the test ends."""
    with _managed_daemon() as unstarted:
        yield unstarted


@pytest.fixture(scope="module")
def serving():
    """Started, and shared by a module's tests."""
    with _managed_daemon() as shared:
        yield shared.start("--max-memory", "1G")
