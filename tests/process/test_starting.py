"""A daemon that is starting says so, and clients wait for it."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from callers import refusal
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import BIN, eventually, run

import kjudge
from kjudge._transport import failover

ONES = np.ones(4, np.float32)


def begin_slow_start(daemon):
    """Returns the file that lets the start finish."""
    go, worker = daemon.directory / "go", daemon.directory / "worker"
    worker.write_text(
        f"#!/bin/sh\nuntil [ -e {go} ]; do kill -0 $PPID || exit; sleep 0.05; done\n"
        f'exec {BIN / "kjudge-worker"} "$@"\n'
    )
    worker.chmod(0o700)
    daemon.start("--worker", worker, "--devices", "cpu", wait=False)
    return go


def test_every_call_and_the_health_check_say_so_until_it_is_ready(daemon):
    go = begin_slow_start(daemon)
    api = daemon.api()

    def health():
        stub = health_pb2_grpc.HealthStub(api.channel)
        asked = (health_pb2.HealthCheckRequest(service=name) for name in ("", "kjudge.v1.Dispatch"))
        return {stub.Check(request).status for request in asked}

    def call(path):
        return lambda: list(api.channel.unary_stream(path)(b"", timeout=60))

    for name in ("Dispatch", "Inventory", "Store", "Usage"):
        service = api.service.file.pool.FindServiceByName(f"kjudge.v1.{name}")
        for method in service.methods:
            path = f"/{service.full_name}/{method.name}"
            assert refusal(call(path), grpc.StatusCode.UNAVAILABLE) == "the daemon is starting"
    assert health() == {health_pb2.HealthCheckResponse.NOT_SERVING}
    assert daemon.json("status", status=3) == {"status": "starting"}
    assert "is starting" in daemon.cli("status --wait 0.1", status=3).stdout
    daemon.process.send_signal(signal.SIGHUP)
    go.touch()
    assert daemon.json("status --wait 60")["status"] == "serving"
    daemon.until_logged("listening on")
    assert health() == {health_pb2.HealthCheckResponse.SERVING}


def test_clients_wait_beyond_their_timeout(daemon, caplog):
    def slow(x):
        time.sleep(0.005)
        return x * 2

    go = begin_slow_start(daemon)
    command = daemon.spawn_cli("pick neg f32:4")
    with kjudge.Client(daemon.address, timeout=2) as client, ThreadPoolExecutor(3) as pool:
        op = kjudge.Op("test.double", {"slow": slow, "fast": lambda x: x * 2}, client=client)
        calls = [(op.pick, ONES), (client.pick, "neg", ONES), (client.run, "neg", ONES)]
        waiting = [pool.submit(*call) for call in calls]
        try:
            assert f"{daemon.address} is starting" in command.stderr.readline()
            eventually(lambda: caplog.text.count("is starting") == len(calls))
            time.sleep(0.5)
        finally:
            go.touch()
        external, built_in, output = (call.result() for call in waiting)
    assert (external.name, external.evidence) == ("fast", "measured")
    assert built_in
    np.testing.assert_array_equal(output, -ONES)
    assert json.loads(command.communicate()[0])["candidates"]


def test_clients_prefer_a_ready_daemon_and_do_not_wait_for_ever(daemon, serving, monkeypatch):
    begin_slow_start(daemon)
    both = f"{daemon.address},{serving.address}"
    status = run("kjudge", "status", "--json", "--server", both)
    assert json.loads(status.stdout)["server"] == serving.address
    with kjudge.Client(both) as client:
        assert client.status().server == serving.address
    monkeypatch.setattr(failover, "LONGEST_START", 0.3)
    with (
        kjudge.Client(daemon.address, timeout=2) as client,
        pytest.raises(kjudge.Unreachable, match="is starting"),
    ):
        client.pick("neg", ONES)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_start_that_would_never_finish(daemon, how):
    begin_slow_start(daemon)
    daemon.stop(how)
    assert not daemon.socket.exists()
