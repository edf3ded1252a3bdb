"""`kjudge ops` and `kjudge problems`."""

import re

import grpc
import numpy as np
from harness import ROOT, eventually, names
from variants import double, slowly

import kjudge
from kjudge.v1 import inventory_pb2


def import_sizes(daemon, sizes):
    rows = "".join(f"team.scan f32:{size},only,1\n" for size in sizes)
    daemon.cli("import - --device-class test-gpu", input="problem,kernel,latency_us\n" + rows)


def test_problems_show_what_pick_gives_and_ops_count_them(daemon):
    daemon.start()
    assert daemon.rows("problems") == []
    daemon.cli("tune neg f32:64")
    daemon.cli("import", ROOT / "tests/data/exchange/timings.csv")
    daemon.cli("import", ROOT / "tests/data/exchange/tunableop_results0.csv")
    with kjudge.Client(daemon.address) as client:
        op = kjudge.Op("team.double", {"slow": slowly(double), "fast": double}, client=client)
        op(np.arange(8, dtype=np.float32))
    daemon.cli("pin team.double f32:8 slow")

    rows = daemon.rows("problems")
    assert [row["problem"] for row in rows] == sorted(row["problem"] for row in rows)
    assert sum(row["measurements"] for row in rows) == daemon.json("status")["measurements"]
    for row in rows:
        picked = daemon.json("pick", row["problem"], "--device-class", row["device_class"])
        assert row["pick"] == picked["candidates"][0]
    pinned = daemon.json("problems team.double")
    assert (pinned["pick"]["name"], pinned["pin"], pinned["measurements"]) == ("slow", "slow", 2)
    cells = re.split("  +", daemon.cli("problems team.double").stdout.splitlines()[1])
    assert (cells[:2], cells[-1]) == (["team.double f32:8", "slow"], "pinned")
    imported = [row for row in rows if row["device_class"] == "cuda/test-gpu/imported"]
    assert daemon.rows("problems --device-class test-gpu") == imported != []

    ops = {op.pop("op"): op for op in daemon.rows("ops")}
    assert ops["team.double"] == {
        "external": True,
        "kernels": 2,
        "problems": 1,
        "measurements": 2,
        "rules": 1,
        "device_classes": [pinned["device_class"]],
    }
    assert ops["neg"]["kernels"] == len(set(names(daemon.rows("kernels neg"))))
    assert (ops["neg"]["problems"], ops["relu"]["problems"]) == (1, 0)
    assert sum(op["problems"] for op in ops.values()) == len({row["problem"] for row in rows})
    of_class = daemon.rows("ops --device-class test-gpu")
    assert [op["op"] for op in of_class] == ["matmul", "team.gemm"]
    table = daemon.cli("ops").stdout
    assert re.search(r"^team.double +external +2 +1 +2 +1 +1$", table, re.MULTILINE)

    daemon.cli("tune --force team.double f32:8")
    assert daemon.json("problems team.double")["measurements"] == 0


def test_a_problem_without_a_pick_says_why_and_a_wrong_name_is_refused(daemon):
    import_sizes(daemon.start("--devices", "none"), [8])
    daemon.cli("ban team.scan only")
    row = daemon.json("problems")
    assert row["pick"] is None
    assert "banned" in row["no_kernel"]
    assert "did you mean team.scan" in daemon.cli("problems team.scam", status=1).stderr
    assert "did you mean matmul" in daemon.cli("problems matmull", status=2).stderr
    assert "no stored device class" in daemon.cli("ops --device-class h100", status=1).stderr


def test_a_listing_comes_in_parts_and_a_stalled_one_holds_up_nothing(daemon):
    sizes = range(1, 3001)
    import_sizes(daemon.start("--devices", "none"), sizes)
    # With so small a window, the daemon cannot send far ahead of the reader.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with grpc.insecure_channel(daemon.address, options) as channel:
        parts = channel.unary_stream(
            "/kjudge.v1.Inventory/ListProblems",
            response_deserializer=inventory_pb2.ListProblemsResponse.FromString,
        )(b"")
        first = next(parts)
        assert len(first.problems) < len(sizes)
        daemon.cli("pin team.scan f32:999 only")
        assert daemon.json("pick team.scan f32:8")["candidates"]
        assert len(daemon.rows("problems")) == len(sizes)
        entries = [entry for part in (first, *parts) for entry in part.problems]
    assert [entry.problem for entry in entries] == sorted(f"team.scan f32:{n}" for n in sizes)
    assert entries[-1].pin == "only"


def test_a_listing_is_no_use_of_a_problem(daemon):
    daemon.start("--devices", "none", "--max-measurements", 100)
    import_sizes(daemon, range(1000, 1040))
    import_sizes(daemon, range(2000, 2050))
    daemon.cli("pick -f -", input="".join(f"team.scan f32:{n}\n" for n in range(1000, 1040)))
    import_sizes(daemon, [3000])
    counted = daemon.cli("telemetry").stdout
    assert len(daemon.rows("problems")) == 91
    assert daemon.cli("telemetry").stdout == counted
    import_sizes(daemon, range(4000, 4030))
    eventually(lambda: daemon.json("status")["measurements"] <= 100)
    left = {row["problem"] for row in daemon.rows("problems")}
    assert {f"team.scan f32:{n}" for n in range(1000, 1040)} <= left
