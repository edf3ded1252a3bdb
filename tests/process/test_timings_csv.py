"""Importing and exporting the timings CSV."""

import csv
import uuid
from pathlib import Path

import pytest
from harness import ROOT, names

SAMPLE = ROOT / "tests/data/exchange/timings.csv"
HEADER = "problem,kernel,latency_us\n"
LARGE = "team.gemm f16:4096x512 f16:512x512"


@pytest.fixture
def load(serving, tmp_path):
    """Imports text under a class of its own, and returns the result and the times by kernel."""
    name = uuid.uuid4().hex

    def load(text, *flags, status=0, file="t.csv"):
        path = tmp_path / file
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = serving.cli("import", path, "--device-class", name, *flags, status=status)
        rows = csv.DictReader(serving.cli("export --format csv").stdout.splitlines())
        return result, {r["kernel"]: r["latency_ns"] for r in rows if name in r["device_class"]}

    return load


def test_rows_rank_under_their_own_class_and_say_where_they_came_from(daemon):
    daemon.start()
    counts = daemon.json("import", SAMPLE)
    assert (counts["imported"], counts["skipped"]) == (6, 0)
    assert counts["device_classes"] == ["cuda/test-gpu/imported"]
    answer = daemon.json("explain", LARGE, "--device-class test-gpu")
    assert [(c["name"], c["total_ns"], c["hosts"]) for c in answer["candidates"]] == [
        ("BLOCK=128,warps=8", 1_234_500, [f"import:{SAMPLE}"]),
        ("BLOCK=32,warps=2", 2_400_750, [f"import:{SAMPLE}"]),
    ]
    assert names(answer["rejected"]) == ["split-k"]
    product = "matmul f16:8x64 f16:64x32:T"
    (vendor,) = daemon.json("pick", product, "--device-class gpu")["candidates"]
    assert (vendor["total_ns"], vendor["evidence"], vendor["verified"]) == (1125, "measured", False)
    assert {c["evidence"] for c in daemon.json("pick", product)["candidates"]} == {"estimated"}


def test_importing_twice_changes_nothing_and_an_export_comes_back_the_same(daemon, other_daemon):
    daemon.start("--devices", "none").cli("import", SAMPLE)
    revision = daemon.json("status")["store_revision"]
    exported = daemon.cli("export --format csv").stdout
    for text in (SAMPLE.read_text(), exported):
        counts = daemon.json("import -", input=text)
        assert (counts["imported"], counts["skipped"]) == (0, 6)
    assert daemon.json("status")["store_revision"] == revision
    other_daemon.start("--devices", "none").cli("import -", input=exported)
    assert other_daemon.cli("export --format csv").stdout == exported
    assert daemon.json("forget", Path(f"import:{SAMPLE}"))["measurements"] == 6


def test_a_daemons_own_timings_serve_another_with_the_same_kernels(daemon, other_daemon):
    problem = "matmul f32:24x40:T f32:40x32"
    tuned = daemon.start().json("tune", problem)["candidates"]
    exported = daemon.cli("export --format csv").stdout
    assert daemon.json("import -", input=exported)["imported"] == 0
    other_daemon.start().cli("import -", input=exported)
    best = other_daemon.json("pick", problem)["candidates"][0]
    assert (best["evidence"], best["total_ns"]) == ("measured", tuned[0]["total_ns"])


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "x.y f32:8,a,1234.5\nx.y f32:8,b,1.125",
        "\ufeffMy timings;;\r\n;;\r\nKERNEL;Latency (µs);Problem;;\r\n"
        "a;1.234,5;x.y f32:8;;\r\n\r\nb;1,125;x.y F32:8\r\n;;\r\n",
        "sep=;\nproblem;kernel;latency_ms\nx.y f32:8;a;1,2345\nx.y f32:8;b;1,125E-03\n",
        'problem\tkernel\tlatency-ns\tnotes\nx.y f32:8\ta\t1\u202f234\u202f500\t"two\nlines"\n'
        "x.y f32:8\t b \t1125\n",
        HEADER + '"x.y f32:8", "a", "1,234.50"\n# joined\n' + "kernel,problem,latency_ns\n"
        'b,x.y f32:8,"1,125"\n',
        HEADER + "x.y f32:8,a,1\nx.y f32:8,a,1234.5\nx.y f32:8,a,9999\nx.y f32:8,b,1.125\n",
    ],
    ids=["clean", "german", "exponent", "tabs", "joined", "repeats"],
)
def test_what_spreadsheets_save_reads_like_the_clean_file(load, text):
    assert load(text)[1] == {"a": "1234500", "b": "1125"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("matmul f32:2x3 f32:4x5,k,1", "matching inner sizes"),
        ("x.y f32:8,k,-1", "negative"),
        ("x.y f32:8,k,0", "above 0"),
        ("x.y f32:8,k,nan", "not a number"),
        ("x.y f32:8,k,1e99", "below three years"),
        ("x.y f32:8,k,", "missing"),
        ("x.y f32:8,,1", "name is empty"),
        ("x.y f32:8,k,1,5", "4 fields"),
        ('x.y f32:8,"k,1', "quote"),
        ("x.y f32:8,\x1b[2Jk,1", r"'\x1b[2Jk' must be printable"),
        ("x.y f32:8,\x9b2Jk,1", r"'\xc2\x9b2Jk' must be printable"),
    ],
)
def test_a_bad_row_names_its_line_and_stops_the_import_unless_skipped(load, row, cause):
    text = f"{HEADER}x.y f32:8,before,1\n\n{row}\nx.y f32:8,after,2\n"
    refused, stored = load(text, status=2)
    assert all(words in refused.stderr for words in ("t.csv: line 4: ", cause, "--skip-bad"))
    assert stored == {}
    skipped, stored = load(text, "--skip-bad --json")
    assert '"imported":2,"skipped":1,"bad":1' in skipped.stdout
    assert "line 4: " in skipped.stderr
    assert stored == {"before": "1000", "after": "2000"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("problem,kernel,time\n", "no column latency_ns"),
        ("problem,kernel,latency_us,latency_ms\n", "'latency_ms' says what an earlier"),
        ("a,b\n1,2\n", "columns problem, kernel"),
        (HEADER.encode("utf-16"), "not UTF-8 text: line 1 "),
        (f"{HEADER}x.y,réf,1\n".encode("cp1252"), "not UTF-8 text: line 2 "),
        (f"{HEADER}x.y,a,1\n# problem,kernel,latency_ms\nx.y,b,1\n", "line 3: it may be a comment"),
        (b"PK\3\4", "workbook"),
        ("problem,kernel,latency_us,device_class\nx.y,a,1,one\nx.y,a,1,two\n", "several device"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(load, text, cause):
    assert cause in load(text, status=2)[0].stderr


@pytest.mark.parametrize(
    ("separator", "unit", "cell", "by_point", "by_comma"),
    [
        ("\t", "us", "12.500", "12500", "12500000"),
        (";", "us", "12,500", "12500000", "12500"),
        (";", "us", "12.500", "12500", "12500000"),
        (",", "ns", "12.400", "12", "12400"),
        (",", "us", '"12,500"', "12500000", "12500"),
    ],
)
def test_a_column_that_reads_two_ways_is_never_guessed(
    load, separator, unit, cell, by_point, by_comma
):
    rows = [("problem", "kernel", f"latency_{unit}"), ("x.y", "a", "640"), ("x.y", "b", cell)]
    text = "".join(separator.join(row) + "\n" for row in rows)
    refused, stored = load(text, "--skip-bad", status=2)
    assert all(words in refused.stderr for words in ("line 3: ", "ambiguous", "--decimal comma"))
    assert stored == {}
    assert load(text, "--decimal point")[1]["b"] == by_point
    assert load(text, "--decimal ,")[1]["b"] == by_comma


def test_a_stated_mark_is_not_forced_on_a_cell_that_has_the_other(load):
    refused, _ = load("problem;kernel;latency_us\nx.y;a;0,500\n", "--decimal point", status=2)
    assert "line 2: the time '0,500' is not a number" in refused.stderr


@pytest.mark.parametrize(
    "text",
    [
        "PR,problem,kernel,latency_us\n#101,x.y,a,1.5\n,x.y,b,9\n",
        "owner,problem,kernel,latency_us\n#N/A,x.y,a,1.5\n# again, later\nbob,x.y,b,9\n",
        "#,problem,kernel,latency_us\n1,x.y,a,1.5\n#,kernel,problem,latency_ns\n#2,b,x.y,9000\n",
        "# problem,kernel,latency_us\nx.y,a,1.5\n# problem,kernel,latency_ns\nx.y,b,9000\n",
        "# problem,kernel,latency_ms\nkernel;problem;latency_us\na;x.y;1,5\nb;x.y;9\n",
        HEADER + '# note,"open\nx.y,a,1.5\n# closed"\n# ' + HEADER + "x.y,b,9\n",
    ],
    ids=["number", "error", "heading", "numpy", "legend", "comments"],
)
def test_a_hash_hides_no_row_and_no_header(load, text):
    assert load(text)[1] == {"a": "1500", "b": "9000"}


def test_a_hashed_row_is_never_dropped_in_silence(load):
    refused, _ = load("PR,problem,kernel,latency_us\n#1,x.y,a,\n#2,x.y f9:8,a,1\n", status=2)
    assert "line 2: " in refused.stderr
    assert "line 3: " in refused.stderr
    result, times = load(HEADER + "#x.y,a,1\nx.y,b,2\n")
    assert times == {"b": "2000"}
    assert "comments out were left out: 1" in result.stderr


def test_later_files_add_kernels_and_revisions_and_update_their_own_rows(load):
    load(HEADER + "neg f32:8,a,1\nx.y f32:8,b,2\n")
    load(HEADER + "neg f32:8,c,3\nx.y f32:8,d,4\n", file="other.csv")
    times = load(HEADER + "neg f32:8,a,5\n")[1]
    assert times == {"a": "5000", "b": "2000", "c": "3000", "d": "4000"}


def test_a_time_that_two_files_share_ties_them_together(load):
    load(HEADER + "x.y,x,10\nx.y,y,20\n")
    newer = HEADER + "x.y,x,10\nx.y,y,2\n"
    result, times = load(newer, file="new.csv")
    assert "imported 2" in result.stdout
    assert int(times["y"]) < int(times["x"])
    assert "imported 0" in load(newer, file="new.csv")[0].stdout


def test_files_of_one_name_with_and_without_a_backend_import_once(serving, op_name, tmp_path):
    paths = [tmp_path / folder / "t.csv" for folder in "ab"]
    for path, row in zip(paths, ("1,", "2,cuda"), strict=True):
        path.parent.mkdir()
        path.write_text(f"problem,kernel,latency_us,backend\n{op_name},k,{row}\n")
    for expected in (1, 0):
        counts = serving.rows("import", *paths, "--device-class", op_name)
        assert [file["imported"] for file in counts] == [expected] * 2
    (kernel,) = serving.json("explain", op_name, "--device-class", op_name)["candidates"]
    assert kernel["hosts"] == [f"import:{path}" for path in paths]


def test_a_job_keeps_an_imported_pick(serving, load, op_name):
    for rival_us in (9, 1):
        load(f"{HEADER}{op_name},first,5\n{op_name},rival,{rival_us}\n")
        assert serving.json("pick --job", op_name, op_name)["candidates"][0]["name"] == "first"


def test_revisions_of_one_name_share_no_timing(serving, op_name):
    rows = f"problem,kernel,latency_ns,revision\n{op_name},k,5,old\n{op_name},k,3,new\n"
    assert "names no device" in serving.cli("import -", input=rows).stderr
    assert [c["total_ns"] for c in serving.json("pick", op_name)["candidates"]] == [3, 5]


def test_a_class_is_found_by_its_model_though_another_name_contains_it(daemon):
    daemon.start("--devices", "none")
    for name in ("H100", "H100 PCIe"):
        rows = f"problem,kernel,latency_us,device_class\nneg f32:8,{name},1,{name}\n"
        daemon.cli("import -", input=rows)
    for asked, kernel in (("h100", "H100"), ("pcie", "H100 PCIe")):
        assert names(daemon.json("pick neg f32:8 --device-class", asked)["candidates"]) == [kernel]
    daemon.cli("supports neg f32 f32", status=1)


def test_names_that_a_spreadsheet_would_run_stay_text(daemon, other_daemon):
    kernels = ['=HYPERLINK("a","b")', "@b", "-c", "+d", "\uff1d1+1", " =e", "'=f"]
    quoted = [f"'{name}".replace('"', '""') for name in kernels]
    rows = "".join(f'\'-x.y,"{name}",{time}\n' for time, name in enumerate(quoted, 1))
    daemon.start("--devices", "none").cli("import - --device-class=-gpu", input=HEADER + rows)
    exported = daemon.cli("export --format csv").stdout
    cells = list(csv.DictReader(exported.splitlines()))
    assert {row["kernel"] for row in cells} == {f"'{name}" for name in kernels}
    assert {row["problem"] for row in cells} == {"'-x.y"}
    other_daemon.start("--devices", "none").cli("import -", input=exported)
    ranked = other_daemon.api().Rank(problem={"line": "-x.y"}).list.candidates
    assert [candidate.name for candidate in ranked] == kernels
