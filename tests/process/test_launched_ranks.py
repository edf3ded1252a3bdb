"""Whole launches under torchrun, of scripts that never name kjudge."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from launches import finish, free_port, launch, start, torchrun

RANK = Path(__file__).with_name("launched_rank.py")
QUICK = ["softmax", "small_dyt"]
EVERY = ["activations", "l2norm", "layer_norm", "gated_norm", "cumsum", "hgrn", "dyt", "simple_gla"]

# Each rank's clock favours another config. The ranks meet each size in the order that is given.
TRAIN = """
import json, os, pathlib, sys, time
import torch, triton, triton.language as tl

rank, launched = int(os.environ["RANK"]), []
if os.environ.get("BROKEN") == str(rank):
    sys.modules["google.protobuf"] = None
if os.environ.get("GROUP"):
    torch.distributed.init_process_group("gloo")

def clock(launch, quantiles):
    launch()
    return [1 + (launched[-1] != 16 << rank)] * 3

def grid(meta):
    launched.append(meta["B"])
    return (size // meta["B"],)

@triton.autotune([triton.Config({"B": b}) for b in (16, 32, 64)], ["N"], do_bench=clock)
@triton.jit
def double(x, out, N, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + at, 2 * tl.load(x + at))

blocks = []
for size, first in ((64, 0), (128, 1)):
    turn, deadline = pathlib.Path(f"{size}.done"), time.monotonic() + 300
    while rank != first and not turn.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    x, out = torch.randn(2, size, device="cpu" if os.environ.get("TRITON_INTERPRET") else "cuda")
    double[grid](x, out, size)
    assert out.equal(2 * x)
    blocks.append(double.best_config.kwargs["B"])
    turn.touch()
pathlib.Path(f"{rank}.json").write_text(json.dumps(blocks))
if os.environ.get("GROUP"):
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


def blocks_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


@pytest.mark.parametrize("workloads", [QUICK, pytest.param(EVERY, marks=pytest.mark.long)])
def test_four_ranks_tune_libraries_kernels_once_and_agree(daemon, tmp_path, workloads):
    assert "kjudge" not in RANK.read_text() + RANK.with_name("real_workloads.py").read_text()
    env = {"KJUDGE_SERVER": daemon.start().address, "TRITON_INTERPRET": "1"}

    def run(name, *runner, **options):
        (folder := tmp_path / name).mkdir()
        errors = launch(*runner, RANK, folder, *workloads, env=env, **options)[1]
        assert "KjudgeWarning" not in errors
        assert "cannot take over" not in errors
        return [torch.load(path) for path in sorted(folder.iterdir())]

    (plain,) = run("plain", sys.executable, flags=None)
    first, second = run("first", *torchrun(4)), run("second", *torchrun(4))

    assert len(first) == len(second) == 4
    assert {launch.split(".")[0] for launch in plain["timed"]} == {"fla", "liger_kernel"}
    assert Counter(t for rank in first for t in rank["timed"]) == Counter(plain["timed"])
    for rank in second:
        assert (rank["timed"], rank["first_launches"]) == ([], len(plain["launches"]))
    for rank in first + second:
        assert rank["launches"] == first[0]["launches"]
        for step in rank["steps"]:
            for name, results in plain["steps"][1].items():
                for got, wanted in zip(step[name], results, strict=True):
                    share = 1e-5 if wanted.dtype == torch.float32 and "gla" not in name else 2e-3
                    assert (got - wanted).float().norm() <= share * wanted.float().norm(), name
    jobs = sorted(daemon.rows("job list"), key=lambda job: job["created_unix_seconds"])
    gains = [daemon.json("job show", job["job"])["summary"] for job in jobs]
    problems = jobs[0]["pick_count"]
    assert [(g["tuned"], g["reused"], g["refused"]) for g in gains] == [
        (problems, 0, 0),
        (0, problems, 0),
    ]


def test_two_nodes_are_one_job_even_with_a_daemon_each(daemon, other_daemon, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    port, daemons = free_port(), [daemon.start(), other_daemon.start()]
    nodes = [
        start(
            *torchrun(1, nodes=2, node=node, port=port),
            "train.py",
            env={"KJUDGE_SERVER": own.address, "GROUP": "1"},
            cwd=tmp_path,
        )
        for node, own in enumerate(daemons)
    ]
    for node in nodes:
        finish(node)
    assert daemon.json("job list")["job"] == other_daemon.json("job list")["job"]
    assert blocks_in(tmp_path) == [[16, 32]] * 2


def test_ranks_go_on_alike_when_kjudge_breaks_on_one(daemon, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    env = {"KJUDGE_SERVER": daemon.start().address, "BROKEN": "0"}
    errors = launch(*torchrun(2), "train.py", env=env, cwd=tmp_path)[1]
    assert errors.count("cannot take over __main__.double") == 1
    assert blocks_in(tmp_path) == [[16, 32]] * 2
