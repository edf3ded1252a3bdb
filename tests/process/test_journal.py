"""What a daemon keeps on its own disk while PostgreSQL is away."""

import resource
import signal

import numpy as np
import pytest
from callers import Asker
from harness import eventually
from postgres import Postgres, converge

import kjudge

LESS_THAN_A_PAGE = 4000


@pytest.fixture(scope="module")
def shared_server():
    with Postgres() as started:
        yield started


@pytest.fixture
def server(shared_server):
    return shared_server if shared_server.process else shared_server.start()


def limit_files(daemon, size):
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def evidence(daemon, problem):
    return daemon.json("pick", problem)["candidates"][0]["evidence"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_timings_from_an_outage_outlive_the_daemon(server, daemon, other_daemon, how):
    url = server.url(server.new_database())
    daemon.start("--store", url, "--devices", "none")
    server.crash()
    with kjudge.Client(daemon.address) as client:
        op = kjudge.Op("test.add", {"a": lambda x: x + 1, "b": lambda x: 1 + x}, client=client)
        assert op.pick(np.arange(900, dtype=np.float32)).evidence == "measured"
    before = daemon.json("status")
    assert before["unstored"] >= before["measurements"] == 2
    assert before["only_in_memory"] == 0
    daemon.stop(how)

    server.start()
    for each in (daemon, other_daemon):
        each.start("--store", url, "--devices", "none")
    converge([daemon, other_daemon])
    assert other_daemon.json("status")["measurements"] == before["measurements"]


def test_counts_of_picks_outlive_a_stop_during_an_outage(server, daemon):
    daemon.start("--store", server.url(server.new_database())).cli("pick neg f32:50")
    daemon.restart()
    server.crash()
    for _ in range(2):
        daemon.cli("pick neg f32:50")
        daemon.restart()
    server.start()
    converge([daemon])
    assert [row["count"] for row in daemon.rows("telemetry") if "chosen" in row] == [3]


def test_a_daemon_starts_with_its_picks_during_an_outage(server, daemon, op_name):
    job = {"constraints": {"job": "j"}}
    daemon.start("--store", server.url(server.new_database())).cli("tune neg f32:50")
    asker = Asker(daemon, op_name, **job)
    asker.report(asker.until("lease").fence, a=9, b=5)
    assert asker.pick().name == "b"
    daemon.cli("pin", op_name, "f32:8 a")
    server.crash()
    daemon.cli("tune relu f32:50")
    daemon.restart(signal.SIGKILL)
    assert daemon.json("status")["status"] == "degraded"
    assert evidence(daemon, "neg f32:50") == evidence(daemon, "relu f32:50") == "measured"
    assert Asker(daemon, op_name, **job).pick().name == "b"
    assert Asker(daemon, op_name).pick().name == "a"


def test_a_full_disk_only_puts_the_copy_behind(server, daemon, op_name):
    daemon.start("--store", server.url(server.new_database()), "--devices", "none")
    limit_files(daemon, LESS_THAN_A_PAGE)
    asker = Asker(daemon, op_name)
    asker.report(asker.until("lease").fence, a=9, b=5)
    assert daemon.json("status")["status"] == "serving"
    assert "the local copy is out of date" in daemon.log()
    log = daemon.data / "copy.sqlite-wal"
    limit_files(daemon, resource.RLIM_INFINITY)
    eventually(lambda: op_name.encode() in log.read_bytes())
    daemon.cli("pin", op_name, "f32:8 a")
    server.crash()
    daemon.restart(signal.SIGKILL)
    assert daemon.json("status")["measurements"] == 2
    assert Asker(daemon, op_name).pick().name == "a"


def test_nothing_is_acknowledged_that_the_journal_cannot_take(server, daemon, op_name):
    daemon.start("--store", server.url(server.new_database()))
    server.crash()
    limit_files(daemon, LESS_THAN_A_PAGE)
    assert "the journal cannot be written" in daemon.cli("tune neg f32:50", status=1).stderr
    assert evidence(daemon, "neg f32:50") != "measured"
    asker = Asker(daemon, op_name)
    results = [{"variant": name, "median_ns": ord(name), "samples": 3} for name in "ab"]
    ended = asker.api.EndLease(fence=asker.until("lease").fence, results=results)
    assert "disk is full" in ended.not_stored
    assert "on no disk" in daemon.cli("status").stdout

    limit_files(daemon, resource.RLIM_INFINITY)
    eventually(lambda: daemon.json("status")["only_in_memory"] == 0)
    daemon.restart(signal.SIGKILL)
    assert daemon.json("status")["measurements"] == 2
