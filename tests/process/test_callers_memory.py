"""No failure of a run, and no tuning, touches what a caller holds."""

import os
import queue
import signal
import threading
import time
from contextlib import contextmanager

import pytest
import torch
from harness import TEST_WORKER, eventually, reasons_for
from torch.testing._internal.two_tensor import TwoTensor

import kjudge

LATE = 5000  # Where the test worker's "-late" kernels go wrong.


@contextmanager
def once_written(out, action):
    """Acts from another thread, when the worker is in the middle of writing `out`."""
    thread = threading.Thread(target=lambda: (eventually(lambda: out[-1] == 42), action()))
    thread.start()
    try:
        yield
    finally:
        thread.join()


@contextmanager
def raising_on_signal(error):
    def handler(*_):
        raise error

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


def start_with_fuse(daemon, behaviour):
    daemon.fuse.touch()
    env = {"KJUDGE_TEST_KERNELS": behaviour, "KJUDGE_TEST_FUSE": str(daemon.fuse)}
    daemon.start(*TEST_WORKER, "--kernel-timeout", 60, env=env)


@pytest.fixture
def scribbling(daemon, error):
    """Its pick for LATE elements keeps writing its output for as long as the fuse exists."""
    start_with_fuse(daemon, "waits-late")
    timeout = 2 if error is kjudge.Unreachable else 60
    with kjudge.Client(daemon.address, timeout=timeout, on_unreachable="strict") as client:
        yield client


@pytest.mark.parametrize(
    ("error", "margin"), [(KeyboardInterrupt, 0), (TimeoutError, 100), (kjudge.Unreachable, 0)]
)
def test_no_worker_writes_the_output_of_a_run_that_has_raised(daemon, scribbling, error, margin):
    x, around = scribbling.empty(LATE), scribbling.empty(LATE + 2 * margin)
    x[:], around[:] = 1, 7
    out = around[margin : margin + LATE]
    with raising_on_signal(error) as interrupt:

        def cut_short():
            daemon.halt(signal.SIGSTOP)  # So that nothing stops the worker.
            if error is not kjudge.Unreachable:
                interrupt()

        try:
            with once_written(out, cut_short), pytest.raises(error):
                scribbling.run("neg", x, out=out)
            assert (out == 42).all()
            out[:] = 7
            time.sleep(0.1)
            assert (around == 7).all()
        finally:
            daemon.fuse.unlink()
            daemon.process.send_signal(signal.SIGCONT)

    with kjudge.Client(daemon.address, timeout=60) as other:
        other.run("neg", x[:4])  # It waits for the first run.
    assert (around == 7).all()
    scribbling.run("neg", x, out=out)
    assert (out == -1).all()
    assert (around == 7).sum() == 2 * margin
    assert (scribbling.run("neg", out) == 1).all()


def test_after_an_interrupt_the_tensors_are_the_callers_to_change_and_to_share_again(daemon):
    start_with_fuse(daemon, "lingers-late")
    with kjudge.Client(daemon.address, timeout=60) as client:
        x, out = client.empty(LATE), client.empty(LATE)
        x[:] = -42
        with (
            raising_on_signal(KeyboardInterrupt) as interrupt,
            once_written(out, interrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            client.run("neg", x, out=out)
        x[:] = 2  # The first run's check now sees an output that does not match.
        daemon.fuse.unlink()
        assert (client.run("neg", x, out=out) == -2).all()
        assert not reasons_for("test/", daemon.json(f"explain neg f32:{LATE}")["rejected"])
        eventually(lambda: daemon.json("status")["reserved_bytes"] == x.nbytes + out.nbytes)


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_a_tensor_whose_memory_is_not_its_values_is_refused(client):
    plain = torch.ones(3)
    masked = torch.masked.masked_tensor(plain, plain > 1)
    for operand, out, cause in [
        (masked, None, "mask"),
        (plain, masked, "mask"),
        (TwoTensor(plain, plain), None, "not in its own memory"),
    ]:
        with pytest.raises(kjudge.InvalidArgument, match=cause):
            client.run("neg", operand, out=out)
    assert client.run("neg", plain.as_subclass(type("Own", (torch.Tensor,), {}))).equal(-plain)


class Holder:
    """A client with four bytes on a device."""

    def __init__(self, daemon, device):
        self.requests = queue.Queue()
        self.replies = daemon.api().Buffers(iter(self.requests.get, None))
        self.part = {"handle": self.ask(allocate={"device": device, "bytes": 4}).handle, "bytes": 4}
        assert self.ask(write={"buffer": self.part, "data": b"kept"}).code == 0

    def ask(self, **request):
        self.requests.put(request)
        return next(self.replies)

    def read_and_close(self):
        reply = self.ask(read={"buffer": self.part})
        self.requests.put(None)
        return reply.message or reply.data


@pytest.mark.parametrize("fault", ["crash", "hang-late"])
def test_a_kernel_that_ends_its_worker_in_tuning_costs_no_buffer(daemon, fault):
    daemon.start(*TEST_WORKER, "--kernel-timeout", 0.5, env={"KJUDGE_TEST_KERNELS": fault})
    holder = Holder(daemon, "cpu")
    (reason,) = reasons_for("test/", daemon.json(f"tune neg f32:{LATE}")["rejected"])
    assert reason.startswith("quarantined")
    assert holder.read_and_close() == b"kept"


@pytest.mark.parametrize("in_a_run", [False, True], ids=["tuning", "a run on host memory"])
def test_a_kernel_that_loses_the_card_for_another_client_costs_no_buffer(daemon, in_a_run):
    holder = Holder(daemon.start_with_test_gpus(), "testgpu")
    if in_a_run:
        daemon.cli(f"pin neg f32:{LATE} test/gpu")
        daemon.negate(LATE)
    else:
        daemon.cli(f"tune neg f32:{LATE} --on cpu --on testgpu")
    assert "lost its device" in daemon.log()
    assert holder.read_and_close() == b"kept"


def test_a_buffer_made_in_the_middle_of_tuning_outlives_its_worker(daemon):
    daemon.start_faulty("slow")
    tuning = daemon.api().Tune(problems=[{"line": f"neg f32:{LATE}"}])
    next(tuning)
    holder = Holder(daemon, "cpu")
    os.kill(daemon.worker_pid("cpu"), signal.SIGKILL)
    assert list(tuning)[-1].HasField("result")
    assert holder.read_and_close() == b"kept"
