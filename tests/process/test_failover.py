"""Clients of several daemons, of a daemon on another machine, and of one without its store."""

import json
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import eventually, run
from postgres import Postgres
from secured import Secured

import kjudge

ONES = np.ones(4, np.float32)
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


def slow(x):
    time.sleep(0.005)
    return x * 2


def fast(x):
    return x * 2


def doubling(client):
    return kjudge.Op("test.double", {"slow": slow, "fast": fast}, client=client)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_the_cli_passes_over_absent_frozen_and_untrusted_daemons(daemon, secured, closed_port):
    def status(*servers):
        env = secured.env("reader") | {"KJUDGE_SERVER": ", ".join(servers)}
        return run("kjudge", "status", "--json", env=env)

    def answered_by(*servers):
        return json.loads(status(*servers).stdout)["server"]

    nobody = status(daemon.address, closed_port)
    assert nobody.returncode == 3
    assert f"no daemon answers at {daemon.address}, {closed_port};" in nobody.stderr
    assert status(closed_port, "").returncode == 2
    daemon.start("--devices", "none", "--listen", "127.0.0.1:0")
    assert answered_by(closed_port, daemon.address, secured.address) == daemon.address
    assert answered_by(daemon.tcp_address(), secured.address) == secured.address
    daemon.halt(signal.SIGSTOP)
    started = time.monotonic()
    assert answered_by(daemon.address, secured.address) == secured.address
    assert time.monotonic() - started < 9  # Well before a call's timeout.
    daemon.stop(signal.SIGKILL)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_python_moves_calls_runs_and_its_watch_to_the_next_daemon(
    daemon, serving, closed_port, how
):
    servers = [closed_port, daemon.start().socket, serving.address]
    with kjudge.Client(servers, timeout=2, on_unreachable="strict") as client:
        assert client.pick("neg", ONES)
        assert client.run("neg", ONES)[0] == -1
        assert client.status().server == daemon.address
        daemon.halt(how)
        assert doubling(client).pick(np.ones(how)).name == "fast"
        assert client.run("neg", ONES)[0] == -1
        daemon.restart(signal.SIGKILL)
        assert client.status().server == serving.address
        winner = client.pick("neg", ONES)[0].name
        serving.cli("ban neg", winner)
        eventually(lambda: client.pick("neg", ONES)[0].name != winner)
        serving.cli("unban neg", winner)


def test_tuning_that_loses_its_daemon_goes_on_with_the_next(daemon, serving):
    def fatal(x):
        daemon.process.kill()
        return x * 2

    with kjudge.Client(f"{daemon.start('--devices', 'none').address},{serving.address}") as client:
        op = kjudge.Op("test.fatal", {"slow": slow, "fatal": fatal}, client=client, revision="1")
        pick = op.pick(ONES)
    assert (pick.name, pick.evidence) == ("fatal", "measured")
    daemon.stop(signal.SIGKILL)


def test_a_central_daemon_without_devices_serves_clients_that_describe_their_own(daemon):
    central = Secured(daemon).start("--devices", "none")
    for _ in range(2):
        with central.client("writer", job="central", on_unreachable="strict") as client:
            assert doubling(client).pick(ONES).name == "fast"
    assert daemon.json("status")["tuning_runs"] == 1
    np.save(daemon.directory / "x.npy", ONES)
    files = f"{daemon.directory}/x.npy -o {daemon.directory}/y.npy"
    assert json.loads(central.cli("writer", f"run neg {files} --local --json").stdout)["local"]
    np.testing.assert_array_equal(np.load(daemon.directory / "y.npy"), -ONES)
    described = [row["class"] for row in daemon.rows("devices --all")]
    central.cli("reader", f"pick neg f32:4 --device-class {described[0]}")
    assert "no devices" in central.cli("reader", "pick neg f32:4", status=1).stderr


def test_another_machines_client_gets_the_daemons_hardware_only_by_asking_for_it(daemon):
    boot_id = daemon.directory / "boot_id"
    boot_id.write_text("another-machine\n")
    script = f'mount --bind {boot_id} /proc/sys/kernel/random/boot_id && exec "$@"'
    elsewhere = [*UNSHARE, "sh", "-c", script, "sh"]
    if subprocess.run([*elsewhere, "true"], check=False).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    daemon.start("--listen", "127.0.0.1:0", wrapper=elsewhere)
    daemon.address = daemon.tcp_address()
    (daemon.directory / "graph").write_text("x = f32:4\ny = neg x")
    for question in ("pick", "explain", "tune", "pick --job j"):
        assert "another machine" in daemon.cli(question, "neg f32:4", status=1).stderr
        assert daemon.json(question, "neg f32:4 --on cpu")["candidates"]
    assert "another machine" in daemon.cli("plan", daemon.directory / "graph", status=1).stderr
    assert daemon.negate(5, "--job j").startswith("simd/")
    with kjudge.Client(daemon.address, job="python") as client:
        assert client.run("neg", ONES)[0] == -1
        with pytest.raises(kjudge.Refused, match="another machine"):
            client.pick("neg", ONES)
        assert doubling(client).pick(ONES).name == "fast"


def test_clients_say_when_it_is_the_store_that_is_away(daemon, serving):
    def job_client(*servers, **options):
        return kjudge.Client([daemon.address, *servers], job="j", **options)

    with Postgres() as database, ThreadPoolExecutor() as pool:
        daemon.start("--store", database.url(), "--metrics", "127.0.0.1:0")
        with (
            job_client(timeout=1, on_unreachable="fallback") as lenient,
            job_client(timeout=1, on_unreachable="strict") as strict,
        ):
            op = doubling(lenient)
            assert op.pick(ONES).name == "fast"
            before = daemon.json("status")
            assert (before["unstored"], before["store_error"]) == (0, None)
            assert lenient.status().store_revision == before["store_revision"] > 0
            database.crash()

            assert "not stored yet: the store is unavailable" in daemon.cli("tune neg f32:7").stdout
            assert "records, in the journal" in daemon.cli("status").stdout
            assert lenient.status().unstored > 0
            assert "the store is unavailable" in lenient.status().store_error
            for line in ("job delete j", "pick neg f32:7 --job k"):
                assert "the store is unavailable" in daemon.cli(line, status=1).stderr
            assert doubling(strict).pick(ONES).name == "fast"
            with pytest.raises(kjudge.Unreachable, match="the store is unavailable"):
                doubling(strict).pick(np.ones(5))
            with pytest.warns(kjudge.KjudgeWarning, match="the store is unavailable"):
                assert op.pick(np.ones(5)).name == "slow"
        metrics = daemon.metrics()
        assert metrics["kjudge_store_up"] == 0
        assert metrics["kjudge_store_lag_seconds"] > 1
        assert metrics["kjudge_store_unstored_records"] > 0
        with job_client(serving.address) as two:
            assert doubling(two).pick(np.ones(5)).name == "fast"
            assert two.status().server == serving.address

        with job_client(timeout=60) as patient:
            waiting = pool.submit(doubling(patient).pick, np.ones(6))
            eventually(
                lambda: (
                    daemon.metrics()["kjudge_tuning_runs_total"]
                    > metrics["kjudge_tuning_runs_total"]
                )
            )
            database.start()
            assert waiting.result().name == "fast"
        eventually(lambda: daemon.metrics()["kjudge_store_lag_seconds"] < 1)
