"""An import of one file or several happens whole or not at all, and writes each page once."""

import random
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, names

HEADER = "problem,kernel,latency_us\n"
RESULTS = ROOT / "tests/data/exchange/tunableop_results0.csv"


@pytest.fixture
def bare(daemon):
    return daemon.start("--devices", "none")


def save(path, text):
    path.write_text(text)
    return path


def many_rows(path, count):
    rows = [f"team.gemm f16:{at // 400}x512 f16:512x8,k{at % 400},1\n" for at in range(count)]
    random.Random(0).shuffle(rows)
    return save(path, HEADER + "".join(rows))


def test_an_empty_file_stops_no_other(bare, tmp_path):
    empty = save(tmp_path / "tunableop_results1.csv", "")
    result = bare.cli("import", empty, RESULTS, save(tmp_path / "blank.csv", "\ufeff\r\n"))
    assert f"{empty}: the file is empty" in result.stderr
    assert re.findall(r"imported (\d+)", result.stdout) == ["0", "8", "0"]
    assert bare.cli("export --format tunableop").stdout == RESULTS.read_text()


def test_one_bad_file_keeps_all_the_others_out(bare, tmp_path):
    good = [ROOT / "tests/data/export-v3.jsonl", RESULTS]
    bad = save(tmp_path / "bad.csv", HEADER + "x.y,k,soon\n")
    for last in (bad, tmp_path / "missing.csv"):
        assert str(last) in bare.cli("import", *good, last, status=2).stderr
    newer = save(tmp_path / "newer.csv", RESULTS.read_text().replace("2.9.0", "2.10.0"))
    refusal = bare.cli("import --device-class mine", RESULTS, newer, status=2).stderr
    assert f"{newer}: its validator PT_VERSION" in refusal
    assert bare.json("status")["store_revision"] == 0


def test_files_of_one_import_add_to_each_others_classes(bare, other_daemon, tmp_path):
    def rows(kernel, time):
        lines = (f"{problem},{kernel},{time},gpu\n" for problem in ("x.y", "neg f32:8"))
        return save(tmp_path / kernel, "problem,kernel,latency_us,device_class\n" + "".join(lines))

    other_daemon.start("--devices", "none").cli("import", rows("a", 1))
    exported = save(tmp_path / "all.jsonl", other_daemon.cli("export").stdout.rstrip())
    counts = bare.rows("import", rows("b", 2), exported, rows("c", 3), exported)
    assert [row["imported"] for row in counts] == [2, 4, 2, 0]
    for problem in ("x.y", "neg f32:8"):
        answer = bare.json("explain", problem, "--device-class gpu")
        assert names(answer["candidates"]) == ["a", "b", "c"]


def assert_fails_whole(daemon, path):
    daemon.cli("import", RESULTS)
    before = daemon.cli("export").stdout
    error = daemon.cli("import", path, status=1).stderr
    assert "nothing was imported" in error
    assert "disk is full" in error
    assert daemon.cli("export").stdout == before
    assert daemon.json("import -", input=HEADER + "x.y,k,1\n")["imported"] == 1


def test_an_import_that_fills_the_disk_changes_nothing_and_gives_the_room_back(daemon, tmp_path):
    isolate = ["unshare", "--user", "--map-root-user", "--mount"]
    mount = [*isolate, "sh", "-c", 'mount -t tmpfs -o size=3m none "$0" && exec "$@"', daemon.data]
    daemon.data.mkdir()
    if subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("a small file system cannot be mounted here")
    daemon.start("--devices", "none", wrapper=mount)
    assert_fails_whole(daemon, many_rows(tmp_path / "t.csv", 12_000))


def test_an_import_that_the_store_may_not_grow_for_changes_nothing(bare, tmp_path):
    resource.prlimit(bare.process.pid, resource.RLIMIT_FSIZE, (3 << 20, resource.RLIM_INFINITY))
    assert_fails_whole(bare, many_rows(tmp_path / "t.csv", 12_000))
    measurements = bare.json("status")["measurements"]
    bare.restart(signal.SIGKILL)
    assert bare.json("status")["measurements"] == measurements


def test_rows_in_any_order_are_written_to_the_log_once_and_to_the_store_once(bare, tmp_path):
    assert bare.json("import", many_rows(tmp_path / "t.csv", 80_000))["imported"] == 80_000
    counters = Path(f"/proc/{bare.process.pid}/io")
    if not counters.exists():
        pytest.skip("this kernel does not count the bytes that a process writes")
    written = int(re.search(r"wchar: (\d+)", counters.read_text())[1])
    bare.stop()
    assert written < 2.5 * bare.store.stat().st_size
