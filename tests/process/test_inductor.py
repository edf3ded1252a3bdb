"""torch.compile's choices go through kjudge. A long test runs these on the oldest torch."""

import os
import subprocess
import sys

import pytest
import torch
from compile_host import Host
from harness import PYTHON_ENV

from kjudge._adapters import inductor
from kjudge._base import versions

PYTHON = os.environ.get("KJUDGE_TORCH_PYTHON", sys.executable)
TWO_RANKS = {"WORLD_SIZE": "2"}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    started = Host(PYTHON, tmp_path_factory.mktemp("compiles"), PYTHON_ENV)
    yield started
    started.stop()


@pytest.fixture
def job(daemon):
    """The environment of a job's rank."""
    daemon.start()
    return lambda name="first", **more: {
        "KJUDGE_SERVER": daemon.address,
        "KJUDGE_JOB": name,
        **more,
    }


def problems(daemon):
    return [row["problem"] for row in daemon.rows("problems")]


def refusals(daemon):
    explained = [daemon.json("explain", problem) for problem in problems(daemon)]
    return {row["name"]: row["reason"] for each in explained for row in each["rejected"]}


def are_verified(daemon):
    explained = [daemon.json("explain", problem) for problem in problems(daemon)]
    return {each["candidates"][0]["verified"] for each in explained}


def ban(daemon, name):
    for op in {problem.split()[0] for problem in problems(daemon)}:
        daemon.cli("ban", op, name)


def settings_in_use(seen):
    ((_, settings),) = seen["used"]
    return settings


def test_ranks_tune_once_and_agree_and_a_later_process_runs_only_the_winner(host, daemon, job):
    offered = ["usual", "vandal", "wrong", "raises", "quick"]
    waits = [host.start("products", job(), offered=offered) for _ in range(2)]
    ranks = [wait() for wait in waits]
    later = host.run("products", job("later"), offered=offered)
    for seen in (*ranks, later):
        assert (seen["used"], seen["is_right"], seen["timed_by_inductor"]) == (["quick"], True, 0)
    assert len(problems(daemon)) == 2  # One forward, for both products, and one backward.
    assert sum(seen["tried"].get("raises", 0) for seen in ranks) == 2
    assert later["tried"] == {}
    reasons = refusals(daemon)
    assert "differs from the reference's" in reasons["extern.wrong"]
    assert "wrote to one of its inputs" in reasons["extern.vandal"]
    assert "no such kernel" in reasons["extern.raises"]
    assert are_verified(daemon) == {True}


@pytest.mark.parametrize("bundled", [False, True])
def test_a_cached_graph_is_used_only_while_its_picks_stand(host, daemon, job, tmp_path, bundled):
    def compiled(name):
        return host.run("products", job(name), tmp_path, bundled=bundled)

    assert compiled("first")["used"] == ["quick"]
    again = compiled("second")
    assert (again["used"], again["tried"]) == (["quick"], {})
    assert again["hits"] == 2 or bundled
    ban(daemon, "extern.quick")
    assert compiled("second")["used"] == ["usual"]


def test_a_cache_is_shared_safely_with_plain_torch(host, job, tmp_path):
    plain = host.run("products", cache=tmp_path / "theirs", adopted=False)
    assert (plain["used"], plain["is_right"]) == (["wrong"], False)
    assert host.run("products", job(), tmp_path / "theirs")["used"] == ["quick"]
    host.run("products", job(), tmp_path / "ours")
    plain = host.run("products", cache=tmp_path / "ours", adopted=False)
    assert (plain["used"], plain["hits"]) == (["quick"], 2)


def test_a_cached_graph_does_not_stand_in_for_tuning(host, job, other_daemon, tmp_path):
    host.run("products", job(), tmp_path)
    seen = host.run("products", job(KJUDGE_SERVER=other_daemon.start().address), tmp_path)
    assert (seen["used"], seen["hits"], "wrong" in seen["tried"]) == (["quick"], 0, True)


def test_tune_force_gets_past_a_cached_graph(host, daemon, job, tmp_path):
    host.run("products", job(), tmp_path)
    daemon.cli("tune", "--force", problems(daemon)[0], "--threads", "1")
    assert "usual" in host.run("products", job("later"), tmp_path)["tried"]


def test_a_saved_artifact_still_loads_after_a_ban(host, daemon, job, tmp_path):
    path = str(tmp_path / "artifact")
    assert host.run("artifact", job(), path=path)["used"] == ["quick"]
    ban(daemon, "extern.quick")
    assert host.run("artifact", job(), path=path)["is_right"]


def test_ranks_that_first_meet_other_dynamic_sizes_share_their_picks(host, job):
    first, second = (host.run("products", job(), rows=n, dynamic=True) for n in (5, 40))
    assert first["used"] == second["used"] == ["quick"]
    assert second["tried"] == {}


def test_a_default_that_is_compiled_in_for_lack_of_memory_becomes_the_jobs_pick(host, job):
    starved = host.run("products", job(), offered=["usual", "quick"], short_of_memory="quick")
    other = host.run("products", job(), offered=["usual", "quick"])
    assert starved["used"] == other["used"] == ["usual"]
    assert host.run("products", job("later"), offered=["usual", "quick"])["used"] == ["quick"]


@pytest.mark.parametrize("broken", ["templates.settle", "contest.Request"])
def test_a_fault_in_the_hook_leaves_one_process_to_inductor(host, job, broken):
    seen = host.run("products", job(), offered=["usual", "quick"], broken=broken)
    assert (seen["used"], seen["is_right"]) == (["quick"], True)
    assert seen["timed_by_inductor"] > 0
    assert seen["said"].count("cannot take over") == 1


def test_ranks_with_a_fault_and_no_store_all_take_the_default(host, job):
    for broken in ("templates.settle", "contest.Request"):
        assert host.run("products", job(**TWO_RANKS), broken=broken)["used"] == ["usual"]


@pytest.mark.parametrize("faulty", [0, 1])
def test_a_rank_with_a_fault_goes_on_like_the_other(host, job, tmp_path, faulty):
    """Rank 1 compiles after rank 0."""
    waits = [
        host.start(
            "products",
            job(RANK=str(rank), **TWO_RANKS),
            offered=["usual", "quick"] if faulty == 0 else ["usual", "quick", "wrong"],
            group=str(tmp_path / "group"),
            broken="contest.Request" if rank == faulty else None,
        )
        for rank in range(2)
    ]
    assert [wait()["used"] for wait in waits] == [["quick"], ["quick"]]


def test_with_every_choice_ruled_out_it_takes_the_default_and_not_the_fastest(host, daemon, job):
    host.run("products", job(), offered=["usual", "wrong"])
    ban(daemon, "extern.usual")
    assert host.run("products", job(), offered=["usual", "wrong"])["used"] == ["usual"]


def test_on_an_unknown_torch_it_stands_aside_and_says_so_once(host, daemon, job):
    seen = host.run("products", job(), offered=["usual", "quick"], version="2.99.0")
    assert seen["timed_by_inductor"] > 0
    assert seen["said"].count("this is torch 2.99.0") == 1
    assert problems(daemon) == []


def test_the_known_releases_run_from_the_oldest_supported_to_the_one_that_is_tested():
    assert versions._OLDEST["torch"] == inductor.OLDEST
    assert tuple(map(int, torch.__version__.split(".")[:2])) == inductor.NEWEST


def test_settings_leave_a_kind_alone_or_loosen_its_check(host, daemon, job, tmp_path):
    settings = tmp_path / "settings"
    settings.write_text("inductor.mm leave\n")
    assert host.run("products", job(KJUDGE_SETTINGS=str(settings)), tmp_path)["used"] == ["wrong"]
    assert problems(daemon) == []
    assert host.run("products", job(), tmp_path)["used"] == ["quick"]
    settings.write_text("inductor.mm rtol=0.5\n")
    assert host.run("products", job("loose", KJUDGE_SETTINGS=str(settings)))["used"] == ["wrong"]


def test_a_lock_file_repeats_the_picks_with_no_daemon(host, daemon, job, tmp_path):
    host.run("products", job())
    daemon.cli("job", "export", "first", "-o", tmp_path / "lock")
    locked = {"KJUDGE_LOCK": str(tmp_path / "lock"), "KJUDGE_SERVER": f"unix:{tmp_path}/none"}
    seen = host.run("products", locked)
    assert (seen["used"], seen["tried"]) == (["quick"], {})


def test_triton_products_outvote_a_wrong_one_and_keep_their_epilogue(host, daemon, job):
    wrong = {"BLOCK_M": 16, "BLOCK_N": 16, "BLOCK_K": 16}
    first, later = (host.run("triton_product", job(n), wrong=wrong) for n in ("first", "later"))
    assert first["is_right"]
    ((kernel, settings),) = first["used"]
    assert kernel.startswith("triton_tem_fused")
    assert not wrong.items() <= settings.items()
    assert later["used"] == first["used"]
    assert "triton_mm" not in later["compiles"]
    assert len(refusals(daemon)) == 1


def test_right_templates_pass_on_awkward_operands(host, daemon, job):
    assert host.run("awkward_products", job())["is_right"]
    kinds = {problem.split(".")[1] for problem in problems(daemon)}
    assert kinds == {"addmm", "mm", "int_mm"}
    assert (refusals(daemon), are_verified(daemon)) == ({}, {True})


def test_padding_is_decided_once_and_not_kept_by_a_cache(host, daemon, job, tmp_path):
    first, later = host.run("padding", job(), tmp_path), host.run("padding", job("later"))
    assert {problem.split(".")[1] for problem in problems(daemon)} >= {"pad_mm", "pad_bmm"}
    assert (refusals(daemon), are_verified(daemon)) == ({}, {True})
    assert first["padded_calls"] > 8 > later["padded_calls"]
    assert first["used"] == later["used"]
    assert host.run("padding", job(), tmp_path)["hits"] == 1
    ban(daemon, "plain")
    padded = host.run("padding", job(), tmp_path)
    assert (padded["hits"], padded["is_right"]) == (0, True)
    assert padded["used"] != first["used"]


def test_wrong_padding_is_refused(host, daemon, job):
    assert host.run("padding", job(), wrong=True)["is_right"]
    assert "differs from the reference's" in refusals(daemon)["padded"]


def test_a_convolutions_templates_are_checked_against_the_library(host, daemon, job):
    assert host.run("convolution", job(), wrong={"BLOCK_M": 32})["is_right"]
    ((name, reason),) = refusals(daemon).items()
    assert name.startswith("triton_convolution2d,BLOCK_M=32")
    assert "differs from the reference's" in reason


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("flex_attention", {"queries": 128, "wrong": {"BLOCK_N": 128}}),
        ("flex_decoding", {"queries": 4, "wrong": {"BLOCK_N": 128}}),
        pytest.param(
            "flex_attention_backward",
            {"queries": 128, "wrong": {"BLOCK_M1": 128}, "backward": True},
            marks=pytest.mark.long,
        ),
    ],
)
def test_attention_templates_outvote_a_wrong_default(host, daemon, job, op, arguments):
    assert host.run("attention", job(), **arguments)["is_right"]
    assert any(problem.startswith(f"inductor.{op}.") for problem in problems(daemon))
    ((name, reason),) = refusals(daemon).items()
    assert "=128" in name
    assert "outvote it" in reason
    assert are_verified(daemon) == {True}


def test_subgraphs_are_checked_too(host, daemon, job):
    module = "import torch._inductor.kernel.custom_op"
    if sys.executable != PYTHON and subprocess.run([PYTHON, "-c", module], check=False).returncode:
        pytest.skip("this torch cannot tune custom ops")
    assert host.run("subgraphs", job())["is_right"]
    (name,) = refusals(daemon)
    assert "transposed" in name


@pytest.mark.parametrize("workers", [False, True])
def test_the_descent_is_shared_and_a_later_process_compiles_only_its_end(host, job, workers):
    wrong = {"XBLOCK": 128, "num_warps": 4}
    first, later = (
        host.run("pointwise", job(name), descent=True, wrong=wrong, workers=workers)
        for name in ("first", "later")
    )
    assert settings_in_use(first) == settings_in_use(later) == {"XBLOCK": 256, "num_warps": 4}
    assert not first["keeps_tensors"]
    assert wrong in [settings for _, settings in first["tried"]]
    assert (later["tried"], len(later["compiles"]), later["is_right"]) == ([], 1, True)


def test_a_kernels_own_cache_does_not_keep_a_wrong_config(host, daemon, job, tmp_path):
    arguments = {"cache": tmp_path, "wrong": {"XBLOCK": 128}, "in_place": True}
    assert not host.run("pointwise", adopted=False, **arguments)["is_right"]
    checked = host.run("pointwise", job(), **arguments)
    assert (settings_in_use(checked)["XBLOCK"], checked["is_right"]) == (256, True)


def test_a_tie_between_two_configs_is_settled_by_others(host, daemon, job):
    seen = host.run("pointwise", job(), wrong={"XBLOCK": 256})
    assert (settings_in_use(seen)["XBLOCK"], seen["is_right"]) == (128, True)
    assert are_verified(daemon) == {True}


def test_a_kernel_that_communicates_is_left_to_inductor(host, daemon, job):
    seen = host.run("own_kernel", job(), wrong=None, communicates=True)
    assert seen["said"].count("seems to communicate") == 1
    assert problems(daemon) == []


def test_a_kernels_own_cache_does_not_keep_a_banned_config(host, daemon, job, tmp_path):
    assert settings_in_use(host.run("pointwise", job(), tmp_path))["XBLOCK"] == 256
    ban(daemon, "XBLOCK=256,num_warps=4,num_stages=1")
    after = host.run("pointwise", job(), tmp_path)
    assert (settings_in_use(after)["XBLOCK"], after["hits"]) == (128, 1)


def test_the_programs_own_kernel_is_tuned_without_harm_to_its_tensors(host, daemon, job):
    assert host.run("own_kernel", job(), wrong={"BLOCK": 128})["is_right"]
    assert list(refusals(daemon)) == ["BLOCK=128,num_warps=4,num_stages=3"]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["f32", "bf16", "dynamic", "bmm", "int8_weights", "subprocess"])
def test_no_real_choice_on_a_cpu_is_refused(host, daemon, job, kind):
    seen = host.run("cpp_templates", job(), kind=kind)
    assert (seen["is_right"], seen["timed_by_inductor"]) == (True, 0)
    assert (refusals(daemon), are_verified(daemon)) == ({}, {True})


def test_a_constant_mask_is_no_reason_to_wait_or_to_call_a_config_verified(host, daemon, job):
    seen = host.run("pointwise", job(), mask=True, wrong={"XBLOCK": 128})
    assert (settings_in_use(seen)["XBLOCK"], seen["is_right"]) == (256, True)
    assert are_verified(daemon) == {False}


def test_a_wrong_config_of_a_reduction_is_refused(host, daemon, job):
    assert host.run("reduction", job(), wrong={"R0_BLOCK": 2048})["is_right"]
    assert ["R0_BLOCK=2048" in name for name in refusals(daemon)] == [True]


@pytest.mark.parametrize("broken", ["autotuner.settle", "contest.Request"])
def test_a_fault_leaves_a_kernel_to_inductors_autotuner(host, job, broken):
    seen = host.run("pointwise", job(), broken=broken)
    assert (settings_in_use(seen)["XBLOCK"], seen["is_right"]) == (256, True)
    assert seen["said"].count("cannot take over") == 1
