import os
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import torch
from harness import BIN, Daemon
from ranks import Ranks
from secured import Secured

import kjudge

# One file or two for each part, chosen for what they cover in a second.
QUICK = [
    "api",
    "cli",
    "client_vectors",
    "docs",
    "heat",
    "jobs",
    "layout",
    "leases",
    "op",
    "python_client",
    "run",
    "triton",
]


def pytest_configure():
    # gRPC's fork handlers can crash a child before its exec, and no child here uses this gRPC.
    # It reads the variable once, so the programs under test keep the default.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")
        grpc.insecure_channel("unix:never-connected").close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in QUICK:
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def _same_values_each_run():
    """Some draws rightly change a verdict, as when terms cancel to exactly zero."""
    np.random.seed(0)
    torch.manual_seed(0)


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


@pytest.fixture
def other_daemon():
    with _managed_daemon() as unstarted:
        yield unstarted


@pytest.fixture(scope="module")
def secured():
    """Started with TLS, and shared by a module's tests."""
    with _managed_daemon() as shared:
        yield Secured(shared).start()


@pytest.fixture(scope="module")
def serving():
    """Started, and shared by a module's tests."""
    with _managed_daemon() as shared:
        yield shared.start("--max-memory", "1G")


@pytest.fixture(scope="module")
def client(serving):
    with kjudge.Client(serving.address, on_unreachable="strict", timeout=60) as connected:
        yield connected


@pytest.fixture(scope="module")
def native_module():
    """It is found beside the daemon on PATH, which other tests must not have there."""
    if not (BIN / "kjudge_kernels.abi3.so").exists():
        pytest.skip("this build has no native module, as one with sanitizers has not")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(BIN), prepend=os.pathsep)
        yield


@pytest.fixture
def op_name():
    """One that no other test has tuned."""
    return f"test.op{uuid.uuid4().hex}"


@pytest.fixture
def make_op(client, op_name):
    return lambda options=None, **variants: kjudge.Op(
        op_name, variants, client=client, **options or {}
    )


@pytest.fixture
def tuned(client, op_name):
    def decorate(kernel, configs, key=("N",), **options):
        return kjudge.triton.autotune(configs, key, client=client, name=op_name, **options)(kernel)

    return decorate


@pytest.fixture
def ranks(daemon):
    group = Ranks(daemon)
    yield group
    group.stop()
