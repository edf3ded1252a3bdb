"""`export`, `import`, `backup` and `forget`."""

import gzip
import json
import shutil

import pytest
from callers import Asker, Reporter
from harness import names
from postgres import Cluster, Postgres, converge

OP = "test.archived"


@pytest.fixture(scope="module")
def source():
    """On SQLite, with a record of every type."""
    with Cluster() as own:
        daemon = own.add().start_faulty("wrong")
        daemon.cli("tune neg f32:50")
        daemon.negate(10)
        daemon.cli("pin neg f32:8 simd/neg-t1")
        daemon.cli("ban relu simd/relu-t1")
        crashed = Asker(daemon, OP)
        crashed.api.RenewLease(fence=crashed.until("lease").fence, variant="b")
        crashed.events.cancel()
        asker = Asker(daemon, OP, constraints={"job": "run-1"})
        asker.report(asker.until("lease").fence, a=9, b=5)
        asker.pick()
        yield daemon


@pytest.fixture(scope="module")
def exported(source):
    path = source.directory / "export.jsonl"
    source.cli("export -o", path)
    return path


@pytest.fixture
def empty(daemon):
    return daemon.start("--devices", "none")


def records(daemon):
    """But for the jobs themselves, whose time of use an import renews."""
    rows = map(json.loads, daemon.cli("export").stdout.splitlines())
    return sorted(tuple(row.values()) for row in rows if row.get("type", "job") != "job")


def imported_and_skipped(daemon, path):
    counts = daemon.json("import", path)
    return counts["imported"], counts["skipped"]


def test_a_store_moves_whole_from_sqlite_to_postgres_and_back(source, exported):
    with Postgres() as server, Cluster() as cluster:
        one, two = cluster.start(2, server.url(), "--devices", "none")
        count = len(exported.read_text().splitlines()) - 2
        assert imported_and_skipped(one, exported) == (count, 0)
        converge([one, two])
        assert records(two) == records(source)
        assert len({record[0] for record in records(two)}) >= 9
        assert names(two.json("job show run-1")["picks"]) == ["b"]

        revision = two.json("status")["store_revision"]
        assert imported_and_skipped(two, exported) == (0, count)
        assert two.json("status")["store_revision"] == revision

        alone = cluster.add()
        alone.data.mkdir()
        two.cli("backup", alone.store)
        assert records(alone.start("--devices", "none")) == records(source)


def test_a_backup_is_a_store_and_never_replaces_a_live_one(source, daemon):
    assert "in use" in source.cli("backup", source.store, status=2).stderr
    copy = daemon.directory / "copy.sqlite"
    source.cli("backup", copy)
    daemon.data.mkdir()
    shutil.copy(copy, daemon.store)
    daemon.start("--devices", "none")
    assert daemon.cli("export").stdout == source.cli("export").stdout


def test_an_import_keeps_what_the_store_has(exported, empty):
    asker = Asker(empty, OP, constraints={"job": "run-1"})
    asker.report(asker.until("lease").fence, a=1, b=5)
    assert asker.pick().name == "a"
    counts = empty.json("import -", input=exported.read_text())
    assert counts["imported"] > 0
    assert counts["skipped"] > 0
    assert names(empty.json("job show run-1")["picks"]) == ["a"]
    assert Asker(empty, OP).pick().total_ns == 1


def test_an_export_as_windows_saves_it_imports_alike(source, exported, empty):
    path = empty.directory / "saved.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b"\r\n\r\n"))
    empty.cli("import", path)
    assert records(empty) == records(source)


def without_line(number):
    def damage(data):
        lines = data.splitlines(keepends=True)
        del lines[number]
        return b"".join(lines)

    return damage


def test_a_damaged_export_is_refused_with_the_cause_and_changes_nothing(exported, empty):
    path = empty.directory / "damaged"
    for damage, cause in [
        (lambda data: b"", "empty"),
        (lambda data: data[:-40], "cut short"),
        (without_line(-1), "cut short"),
        (without_line(2), "and here are"),
        (without_line(0), "not a kjudge export"),
        (lambda data: data.replace(b'"key":"', b'"key":"AAAA', 1), "line 2: the record is damaged"),
        (lambda data: data.replace(b'export":', b'export":9', 1), "from a newer kjudge"),
        (gzip.compress, "gunzip"),
    ]:
        path.write_bytes(damage(exported.read_bytes()))
        error = empty.cli("import", path, status=2).stderr
        assert cause in error
        assert str(path) in error
    assert "No such file" in empty.cli("import", empty.directory / "missing", status=2).stderr
    assert empty.json("status")["store_revision"] == 0


def test_forgetting_a_host_removes_its_measurements_and_no_others(daemon):
    reporter = Reporter(daemon.start())
    reporter.report([1, 2], host="good")
    reporter.report([2, 3, 4], host="bad")
    assert daemon.json("forget bad") == {"measurements": 3, "quarantines": 0}
    daemon.restart()
    assert Reporter(daemon).stored([1, 2, 3, 4]) == {1, 2}
    assert "nothing from the host 'bad'" in daemon.cli("forget bad", status=1).stderr
