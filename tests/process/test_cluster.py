"""Several daemons on one PostgreSQL database."""

import itertools
import json
import signal

import grpc
import pytest
from callers import Asker, Reporter, refusal
from harness import eventually, names, reasons_for, run
from postgres import Cluster, Postgres, converge, together

PRODUCT = "matmul f32:96x96 f32:96x96"


@pytest.fixture(scope="module")
def server():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="module")
def trio(server):
    with Cluster() as shared:
        yield shared.start(3, server.url(server.new_database()))


@pytest.fixture
def cluster():
    with Cluster() as empty:
        yield empty


def tuning_runs(daemons):
    return sum(daemon.json("status")["tuning_runs"] for daemon in daemons)


def first(daemon, *words):
    return daemon.json(*words)["candidates"][0]


def test_a_problem_asked_of_three_daemons_at_once_is_tuned_once(trio):
    before = tuning_runs(trio)
    asking = [daemon.spawn_cli(f"tune {PRODUCT}") for daemon in trio]
    results = [json.loads(process.communicate()[0]) for process in asking]
    assert sorted(result["timed"] > 0 for result in results) == [False, False, True]
    assert tuning_runs(trio) == before + 1
    picks = [result["candidates"][0] for result in results]
    assert picks == [picks[0]] * 3
    assert picks[0]["evidence"] == "measured"


def test_telemetry_adds_up_every_daemons_picks(trio, op_name):
    trio[0].cli(
        "import - --device-class", op_name, input=f"problem,kernel,latency_ns\n{op_name},k,7"
    )
    converge(trio)
    for daemon in trio:
        daemon.cli("pick", op_name)
        daemon.cli("misses")  # It stores its own counts first.
    converge(trio)
    assert trio[0].json("misses --device-class", op_name)["total_ns"] == 3 * 7


def test_clients_of_three_daemons_get_one_lease_and_their_job_one_pick(trio, op_name):
    job = {"constraints": {"job": op_name}}
    askers = together(lambda daemon: Asker(daemon, op_name, **job), trio)
    events = together(Asker.next, askers)
    assert sorted(event.WhichOneof("event") for event in events) == ["lease", "waiting", "waiting"]
    fence, holder = max((e.lease.fence, i) for i, e in enumerate(events))
    askers[holder].report(fence, a=9, b=5)
    assert [asker.pick().name for asker in askers] == ["b"] * 3

    trio[0].cli("pin", op_name, "f32:8 a")
    converge(trio)
    assert [Asker(daemon, op_name).pick().name for daemon in trio] == ["a"] * 3
    assert [Asker(daemon, op_name, **job).pick().name for daemon in trio] == ["b"] * 3
    trio[1].cli("ban", op_name, "b")
    converge(trio)
    replacements = together(lambda daemon: Asker(daemon, op_name, **job).pick().name, trio)
    assert replacements == ["a"] * 3
    assert names(trio[2].json("job show", op_name)["picks"]) == ["a"]


def test_a_job_gets_one_pick_of_a_built_in_op_from_all(trio):
    problem = "pick --job built-in matmul f32:40x96 f32:96x96"
    before = tuning_runs(trio)
    picks = together(lambda daemon: first(daemon, problem), trio)
    assert len({pick["name"] for pick in picks}) == 1
    assert tuning_runs(trio) == before + 1


def test_other_device_classes_are_not_affected(trio, op_name):
    tuner = Asker(trio[0], op_name)
    other = Asker(trio[1], op_name, model="Other")
    fences = [asker.until("lease").fence for asker in (tuner, other)]
    tuner.report(fences[0], a=9, b=5)
    converge(trio)
    assert not Asker(trio[2], op_name, model="Third", cannot_tune=True).pick().verified
    other.report(fences[1], a=50, b=90)
    converge(trio)
    picks = [Asker(trio[2], op_name, model=model).pick() for model in ("Card", "Other")]
    assert [(pick.name, pick.total_ns) for pick in picks] == [("b", 5), ("a", 50)]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("only_the_slow_host_timed_it", [False, True])
def test_a_host_five_times_slower_does_not_change_the_winner(
    trio, order, only_the_slow_host_timed_it
):
    rows = 500 + int("".join(map(str, order))) + 1000 * only_the_slow_host_timed_it
    problem = {"line": f"matmul f32:{rows}x512 f32:512x512"}
    unmeasured = {"line": "matmul f32:1499x512 f32:512x512"}
    apis = [daemon.api() for daemon in trio]
    device_class = apis[0].ListDevices().devices[0].class_name
    true_ns = [800, 1000, 1200]
    for index in order:
        slowness = 5 if index == 0 else 1
        kernels = apis[index].Rank(problem=unmeasured).list.candidates[:3]
        findings = [
            {"impl_id": kernel.impl_id, "median_ns": ns * slowness, "samples": 9}
            for kernel, ns in zip(kernels, true_ns, strict=True)
        ]
        if only_the_slow_host_timed_it and slowness == 1:
            del findings[0]
        runs = [{"problem": problem, "findings": findings}]
        apis[index].Report(device_class=device_class, host=f"node-{index}", runs=runs)
    converge(trio)
    for api in apis:
        ranked = api.Rank(problem=problem).list.candidates[:3]
        assert [c.name for c in ranked] == [kernel.name for kernel in kernels]


def test_a_pin_on_one_daemon_reaches_the_cache_of_anothers_client(trio):
    events = trio[1].api().Watch()
    next(events)
    problem = "matmul f32:7x64 f32:64x64"
    last = trio[1].json("pick", problem)["candidates"][-1]["name"]
    key = trio[1].api().Rank(problem={"line": problem}).watch_key
    trio[0].cli("pin", problem, last)
    next(event for event in events if key in event.watch_keys)
    events.cancel()
    assert first(trio[1], "pick", problem)["name"] == last


def test_the_lease_of_a_killed_daemon_is_taken_over_and_its_variant_blamed(
    server, cluster, op_name
):
    url = server.url(server.new_database())
    doomed, survivor = cluster.start(2, url, "--devices", "none", "--lease-timeout", 1)
    holder = Asker(doomed, op_name)
    holder.api.RenewLease(fence=holder.until("lease").fence, variant="b")
    doomed.stop(signal.SIGKILL)
    heir = Asker(survivor, op_name)
    heir.report(heir.until("lease").fence, a=9, b=5)
    assert heir.pick().name == "b"
    assert "lost its lease on" in survivor.log()
    assert "while running b" in survivor.log()


def test_a_lapsed_holder_on_another_daemon_cannot_report(server, cluster, op_name):
    url = server.url(server.new_database())
    one, two = cluster.start(2, url, "--devices", "none", "--lease-timeout", 0.3)
    early = Asker(one, op_name)
    old = early.until("lease").fence
    late = Asker(two, op_name)
    new = late.until("lease").fence
    assert "lapsed" in refusal(lambda: early.report(old, a=1, b=9), grpc.StatusCode.ABORTED)
    late.report(new, a=9, b=1)
    assert late.pick().name == Asker(one, op_name).pick().name == "b"


def test_a_quarantine_is_shared(server, cluster):
    url = server.url(server.new_database())
    finder, other = (cluster.add().start_faulty("wrong", "--store", url) for _ in range(2))
    assert finder.negate(10).startswith("simd/")
    converge([finder, other])
    (reason,) = reasons_for("test/wrong", other.json("explain neg f32:11")["rejected"])
    assert reason.startswith("quarantined")


def test_daemons_serve_and_start_while_the_database_is_away(cluster, op_name):
    job = {"constraints": {"job": op_name}}
    with Postgres() as server:
        (old,) = cluster.start(1, server.url())
        old.cli("tune neg f32:50")
        asker = Asker(old, op_name, **job)
        asker.report(asker.until("lease").fence, a=9, b=5)
        assert asker.pick().name == "b"
        reporter = Reporter(old)
        server.crash()

        assert first(old, "pick neg f32:50")["evidence"] == "measured"
        assert old.negate(10).startswith("simd/")
        assert Asker(old, op_name, **job).pick().name == "b"
        assert "the store is unavailable" in old.json("tune relu f32:77")["not_stored"]
        assert first(old, "pick relu f32:77")["evidence"] == "measured"
        api = old.api()
        for write in (
            lambda: api.SetBan(op=op_name, kernel="b"),
            lambda: api.SetPin(problem={"line": f"{op_name} f32:8"}, kernel="a"),
            lambda: api.DeleteJob(name=op_name),
            lambda: reporter.report([1]),
            Asker(old, op_name, constraints={"job": "new"}).pick,
        ):
            assert "the store is unavailable" in refusal(write, grpc.StatusCode.UNAVAILABLE)
        assert "the store is unavailable" in old.cli("ban", op_name, "b", status=1).stderr
        state = old.json("status")
        assert state["unstored"] > 0
        assert "the store is unavailable" in state["store_error"]

        (new,) = cluster.start(1, server.url())
        assert new.negate(12).startswith("simd/")
        assert new.json("tune abs f32:33")["not_stored"]

        server.start()
        converge([old, new])
        old.restart(signal.SIGKILL)
        for daemon, problem in itertools.product([old, new], ["relu f32:77", "abs f32:33"]):
            assert first(daemon, "pick", problem)["evidence"] == "measured"
        assert Asker(new, op_name, **job).pick().name == "b"
        assert not new.json("tune relu f32:78")["not_stored"]


def test_daemons_follow_a_database_that_is_replaced_under_them(server, cluster):
    database = server.new_database()
    (daemon,) = cluster.start(1, server.url(database))
    reporter = Reporter(daemon)
    reporter.report([1, 2])
    dump = server.directory / "dump"
    server.run(server.psql(database)[0].with_name("pg_dump"), "-f", dump, server.url(database))
    reporter.report([3])
    server.sql(f"DROP DATABASE {database} WITH (FORCE)")
    restored = server.new_database()
    server.run(*server.psql(restored), "-f", dump)
    server.sql(f"ALTER DATABASE {restored} RENAME TO {database}")
    eventually(lambda: reporter.stored([1, 2, 3]) == {1, 2})
    reporter.report([4])
    assert reporter.stored([3, 4]) == {4}


@pytest.fixture(scope="module")
def guarded():
    """Takes the user `member` only with TLS and the password `right-secret`."""
    with Postgres() as server:
        for name in ("server", "stranger"):
            server.run(
                *["openssl", "req", "-x509", "-nodes", "-newkey", "ec"],
                *["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=127.0.0.1"],
                *["-keyout", server.data / f"{name}.key", "-out", server.data / f"{name}.crt"],
            )
        server.sql("CREATE USER member PASSWORD 'right-secret'")
        server.sql("CREATE DATABASE store OWNER member")
        (server.data / "pg_hba.conf").write_text(
            "host all kjudge 127.0.0.1/32 trust\nhostssl all member 127.0.0.1/32 scram-sha-256\n"
        )
        server.configure(ssl="on")
        yield server


def guarded_url(server, user="member:right-secret", database="store", root="server"):
    return f"{server.url(database, user)}?sslmode=verify-full&sslrootcert={server.data}/{root}.crt"


def test_an_ordinary_database_user_with_a_password_and_tls_is_enough(guarded, cluster):
    daemon = cluster.add().start(env={"KJUDGE_STORE": guarded_url(guarded)})
    assert not daemon.json("tune neg f32:9")["not_stored"]
    state = daemon.json("status")
    assert state["store"] == guarded.url("store", "member")
    assert "right-secret" not in daemon.log() + str(state)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"user": "member:wrong-secret"}, "password authentication failed"),
        ({"user": "member"}, "no password supplied"),
        ({"user": "member:wrong-secret%zz"}, "URL is malformed"),
        ({"user": "member:wrong@secret"}, "URL is malformed"),
        ({"user": "member:wrong/secret"}, "URL is malformed"),
        ({"database": "missing"}, 'database "missing" does not exist'),
        ({"database": "postgres"}, "permission denied"),
        ({"root": "stranger"}, "certificate verify failed"),
        ({"root": "missing"}, "missing.crt"),
    ],
)
def test_a_wrong_url_stops_the_daemon_with_the_cause_and_no_secret(guarded, daemon, change, cause):
    flags = ["--data-dir", daemon.data, "--listen", daemon.address]
    refused = run("kjudged", *flags, env={"KJUDGE_STORE": guarded_url(guarded, **change)})
    assert refused.returncode in (1, 2)
    assert cause in refused.stderr
    assert "secret" not in refused.stdout + refused.stderr
