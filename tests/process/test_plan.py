import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import names, run

ROUNDED = "x = f32:4\nh = cast x to=bf16\ny = neg h\n"
PROTECTED = "x = f16:4\nw = cast x to=f32\ny = exp w\n"
WIDENED = "x = f32:1x2048\nw = bf16:2048x2048\nc = cast w to=f32\ny = matmul x c\n"


def plan(daemon, graph, flags="", **options):
    return daemon.rows("plan -", flags, input=graph, **options)


def problems(nodes):
    return [node["problem"] for node in nodes]


def execute(daemon, nodes, **values):
    """Runs each node with its pick, and returns the last one's result."""
    for node in nodes:
        op, *words = node["problem"].split()
        flags = " ".join([*words[len(node["inputs"]) :], "--kernel", node["candidates"][0]["name"]])
        inputs = [values[name] for name in node["inputs"]]
        values[node["value"]], _ = daemon.compute(op, *inputs, flags=flags)
    return values[nodes[-1]["value"]]


def test_json_is_a_pick_for_each_node(serving):
    cast, neg = plan(serving, ROUNDED)
    assert (cast["value"], cast["inputs"]) == ("h", ["x"])
    assert neg == serving.json("pick neg bf16:4") | {
        "value": "y",
        "inputs": ["h"],
        "dtype": "bf16",
        "written_dtype": "bf16",
        "dtype_changed": False,
    }


def test_exact_keeps_the_rounding(serving):
    nodes = plan(serving, ROUNDED + "z = cast y to=f32")
    assert execute(serving, nodes, x=np.full(4, 1.001, np.float32)).tolist() == [-1.0] * 4


def test_relaxed_drops_the_rounding_and_says_so(serving):
    (node,) = plan(serving, ROUNDED, "--fuse relaxed")
    assert (node["value"], node["problem"], node["inputs"]) == ("y", "neg f32:4", ["x"])
    assert (node["dtype"], node["written_dtype"], node["dtype_changed"]) == ("f32", "bf16", True)


@pytest.mark.parametrize("mode", ["exact", "relaxed"])
def test_a_widening_that_protects_range_stays(serving, mode):
    nodes = plan(serving, PROTECTED, f"--fuse {mode}")
    y = execute(serving, nodes, x=np.full(4, 12, np.float16))
    np.testing.assert_allclose(y, np.exp(12), rtol=1e-5)


def test_a_lossless_round_trip_goes_unless_fusion_is_off(serving):
    graph = "x = bf16:4\na = cast x to=f32\nb = cast a to=bf16\ny = neg b"
    assert problems(plan(serving, graph)) == ["neg bf16:4"]
    assert [node["value"] for node in plan(serving, graph, "--fuse OFF")] == ["a", "b", "y"]


def test_an_output_that_equals_an_input_is_still_produced(serving):
    nodes = plan(serving, "x = f16:4\na = cast x to=f32\ny = cast a to=f16")
    assert problems(nodes) == ["copy f16:4"]
    assert execute(serving, nodes, x=np.arange(4, dtype=np.float16)).tolist() == [0, 1, 2, 3]


def test_a_widening_folds_when_that_is_priced_lower(serving):
    def total(nodes):
        return sum(node["candidates"][0]["total_ns"] for node in nodes)

    written = plan(serving, WIDENED, "--fuse off")
    narrow = [serving.json("pick matmul f32:1x2048 bf16:2048x2048")]
    assert total(narrow) < total(written)
    assert problems(plan(serving, WIDENED)) == problems(narrow)


def test_a_ban_changes_the_next_plan(daemon):
    daemon.start()
    assert problems(plan(daemon, ROUNDED, "--fuse relaxed")) == ["neg f32:4"]
    for name in set(names(daemon.rows("kernels neg"))):
        daemon.cli("ban neg", name)
    nodes = plan(daemon, ROUNDED, "--fuse relaxed", status=1)
    assert problems(nodes) == ["cast f32:4 to=bf16", "neg bf16:4"]


def test_the_table_shows_picks_drops_changes_and_a_total(serving):
    text = serving.cli("plan - --fuse relaxed", input=ROUNDED).stdout
    assert re.search(r"^y +x +neg f32:4 +\S+ +cpu +[\d.]+ .s +estimated$", text, re.MULTILINE)
    assert re.search(r"^h +2 +its one consumer, y,", text, re.MULTILINE)
    assert re.search(r"^y +bf16 +f32$", text, re.MULTILINE)
    assert re.search(r"^total [\d.]+ .s for 1 node$", text, re.MULTILINE)


def test_constraints_apply_to_each_node(serving):
    graph = "a = f32:512x512\ny = matmul a a"
    flags = "--threads 1 --deterministic --max-error 0.01 --on cpu"
    (node,) = plan(serving, graph, flags)
    assert node["candidates"] == serving.json("pick", node["problem"], flags)["candidates"]
    assert plan(serving, graph, "--device-class cpu/")[0]["candidates"]
    for flag, cause in [
        ("--max-error 1e-30", ":2: no kernel for matmul"),
        ("--on cuda:7", ":2: no kernel for matmul: the daemon has no device cuda:7"),
        ("--device-class nonesuch", "no stored device class matches"),
    ]:
        assert cause in serving.cli("plan -", flag, input=graph, status=1).stderr


def test_a_node_without_a_kernel_names_its_line_and_the_others_still_show(serving, tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text("x = f32:4\nq = f8e4m3:4\n\ny = neg q\nz = neg x\n")
    result = serving.cli("plan", path, status=1)
    assert f"{path}:4: no kernel for neg f8e4m3" in result.stderr
    assert "for 1 node, leaving out 1 with no kernel" in result.stdout
    assert [bool(node["candidates"]) for node in serving.rows("plan", path, status=1)] == [0, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = neg z", "unknown name 'z'"),
        ("x = neg x", "already defined on line 1"),
        ("y = sum x axes=2", "axis"),
        ("y = my.op x", "external op"),
        ("w = f32:4", "no nodes"),
    ],
)
def test_a_bad_graph_is_reported_without_a_daemon(daemon, tmp_path, line, cause):
    path = tmp_path / "graph.txt"
    path.write_text(f"x = f32:4\n{line}\n")
    result = daemon.cli("plan", path, status=2)
    assert re.match(f"kjudge: {re.escape(str(path))}:2: .*{cause}", result.stderr)
    assert result.stdout == ""


def test_bad_arguments(daemon, tmp_path):
    assert "relaxed" in daemon.cli("plan - --fuse fast", input=ROUNDED, status=2).stderr
    assert "No such file" in daemon.cli("plan", tmp_path / "absent", status=2).stderr
    assert "GRAPH is required" in run("kjudge", "plan").stderr
    daemon.cli("plan -", input=ROUNDED, status=3)


def test_a_file_from_another_editor_gives_the_same_plan(serving, tmp_path):
    path = tmp_path / "graph.txt"
    path.write_bytes(
        b"\xef\xbb\xbfx=f32:4 # caf\xc3\xa9\r\n\r\nh\xc2\xa0= cast x to=bf16\r\ny =neg\th"
    )
    assert serving.rows("plan", path) == plan(serving, ROUNDED)


def test_the_rpc_gives_nodes_and_dropped_casts(serving):
    reply = serving.api().Plan(graph=ROUNDED.encode(), fusion="FUSION_RELAXED")
    assert [(n.value, n.line, n.list.problem) for n in reply.nodes] == [("y", 3, "neg f32:4")]
    assert [(cast.value, cast.line) for cast in reply.dropped] == [("h", 2)]


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"graph": b""}, "INVALID_ARGUMENT", "graph:1: the graph ends with no nodes"),
        ({"graph": b"x = f32:4\ny = neg z"}, "INVALID_ARGUMENT", "graph:2: unknown name"),
        ({"graph": b"x = f32:4\ny = neg \xff"}, "INVALID_ARGUMENT", "not UTF-8 text: line 2"),
        ({"fusion": 7}, "INVALID_ARGUMENT", "unknown fusion number 7"),
        ({"constraints": {"requirements": {"threads": -1}}}, "INVALID_ARGUMENT", "thread budget"),
        ({"machine_id": "elsewhere"}, "FAILED_PRECONDITION", "another machine"),
    ],
)
def test_the_rpc_refuses_bad_requests(serving, fields, code, cause):
    with pytest.raises(grpc.RpcError) as raised:
        serving.api().Plan(**{"graph": ROUNDED.encode()} | fields)
    assert raised.value.code().name == code
    assert cause in raised.value.details()


def test_rank_is_answered_while_a_graph_at_the_limit_is_planned(serving):
    graph = "".join(
        f"x{i} = f32:{i + 1}\nh{i} = cast x{i} to=bf16\ny{i} = neg h{i}\n" for i in range(5000)
    )
    api = serving.api()
    rank, answered = api.Rank, 0
    with ThreadPoolExecutor(1) as pool:
        planned = pool.submit(plan, serving, graph, "--fuse relaxed")
        while not planned.done():
            answered += bool(rank(problem={"line": "neg f32:4"}).list.candidates)
    assert problems(planned.result()) == [f"neg f32:{i + 1}" for i in range(5000)]
    assert answered > 1
    refused = serving.cli("plan -", input=graph + "z = neg x0", status=2)
    assert ":15001: the graph is above the limit of 10000 nodes" in refused.stderr
