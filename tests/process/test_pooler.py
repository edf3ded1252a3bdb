"""Daemons that reach PostgreSQL through PgBouncer."""

import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from callers import Asker
from harness import eventually, run
from postgres import ACCOUNT, Cluster, Postgres, converge, together, url_of

PGBOUNCER = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
NO_DEVICES = ("--devices", "none")


@pytest.fixture(scope="module")
def server():
    with Postgres() as started:
        yield started


@contextmanager
def pooled(server, database, mode="transaction"):
    """Gives the URL. The pooler has fewer connections than there are daemons."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    users, settings, log = (server.directory / name for name in ("users", "pooler.ini", "pooled"))
    users.write_text('"kjudge" ""\n')
    settings.write_text(f"""[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {users}
pool_mode = {mode}
default_pool_size = 3
server_round_robin = 1
server_login_retry = 1
""")
    with (
        open(log, "w") as output,
        subprocess.Popen([PGBOUNCER, settings], stderr=output, **ACCOUNT) as process,
    ):
        try:
            eventually(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield url_of(port, database=database)
        finally:
            process.kill()


def test_six_daemons_start_at_once_and_agree_in_transaction_mode(server, op_name):
    database = server.new_database()
    # Each transaction must override these, on whichever connection it gets.
    for setting in ("default_transaction_isolation = serializable", "synchronous_commit = off"):
        server.sql(f"ALTER DATABASE {database} SET {setting}")
    with pooled(server, database) as url, Cluster() as cluster:
        daemons = cluster.start(6, url, *NO_DEVICES)
        converge(daemons)
        server.sql(
            """CREATE TABLE seen (commits text);
            CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
              INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
            CREATE TRIGGER see AFTER INSERT ON kjudge_appends EXECUTE FUNCTION see()""",
            database,
        )
        askers = together(lambda d: Asker(d, op_name, constraints={"job": "j"}), daemons)
        events = together(Asker.next, askers)
        ((fence, holder),) = [(e.lease.fence, i) for i, e in enumerate(events) if e.lease.fence]
        askers[holder].report(fence, a=9, b=5)
        assert [asker.pick().name for asker in askers] == ["b"] * 6
        daemons[0].cli("pin", op_name, "f32:8 a")
        converge(daemons)
        assert Asker(daemons[5], op_name).pick().name == "a"

        assert server.sql("SELECT DISTINCT commits FROM seen", database) == "on"
        assert server.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0"
        for _ in range(3):  # Nothing is left behind for the pooler's other clients.
            left = "SELECT current_setting('lock_timeout'), count(*) FROM pg_listening_channels()"
            assert server.run(*server.psql(database)[:-1], url, "-c", left) == "0|0"


def test_a_database_that_is_away_behind_the_pooler_is_an_outage(server, daemon, op_name):
    with pooled(server, server.new_database()) as url:
        daemon.start("--store", url, *NO_DEVICES)
        server.crash()
        try:
            asker = Asker(daemon, op_name)
            asker.report(asker.until("lease").fence, a=9, b=5)
            daemon.restart(signal.SIGKILL)
            assert Asker(daemon, op_name).pick().name == "b"
        finally:
            server.start()
        converge([daemon])
        daemon.stop()


def test_statement_mode_is_refused(server, daemon):
    with pooled(server, server.new_database(), "statement") as url:
        flags = ["--data-dir", daemon.data, "--listen", daemon.address, "--store", url]
        refused = run("kjudged", *flags)
    assert refused.returncode == 1
    assert "set the pooler's pool_mode to transaction or session" in refused.stderr


def test_sigterm_ends_daemons_that_wait_for_anothers_migration(server, daemon, other_daemon):
    """One is starting. The other started without the database, and is now connecting."""
    database = server.new_database()
    waiters = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    server.crash()
    other_daemon.start("--store", server.url(database), *NO_DEVICES).halt(signal.SIGSTOP)
    server.start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(server.psql(database), **pipes) as holder:
        print("SELECT pg_advisory_lock(x'6B6A6467'::bigint);", file=holder.stdin, flush=True)
        holder.stdout.readline()
        other_daemon.process.send_signal(signal.SIGCONT)
        daemon.start("--store", server.url(database), *NO_DEVICES, wait=False)
        eventually(lambda: server.sql(waiters) == "2")
        assert daemon.json("status", status=3)["status"] == "starting"
        together(lambda each: each.stop(), [daemon, other_daemon])
    assert "without waiting" not in other_daemon.log()
