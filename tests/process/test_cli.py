import os
import pty
import re
import subprocess

import pytest
from harness import BIN, ROOT, names, run

PRODUCT = "matmul f32:48x40 f32:40x56"
COMMANDS = "status devices kernels pick explain tune plan run supports pin unpin ban unban"


def test_pick_has_the_documented_fields(serving):
    pick = serving.json("pick MatMul float32:512x768 FP32:768x3072")
    assert pick["problem"] == "matmul f32:512x768 f32:768x3072"
    assert pick["structure_key"]
    first = pick["candidates"][0]
    assert re.fullmatch("[0-9a-f]{16}", first["impl_id"].pop("kernel_revision_hash"))
    source = first["name"].split("/")[0]
    expected = {"backend": "cpu", "op": "matmul", "dtypes": ["f32"] * 3, "kernel_source": source}
    assert first["impl_id"] == expected
    assert (first["device"], first["evidence"]) == ("cpu", "estimated")
    assert first["total_ns"] == first["kernel_ns"] + first["layout_ns"] + first["transfer_ns"] > 0
    reasons = {entry["name"]: entry["reason"] for entry in pick["rejected"]}
    assert reasons["libxsmm/small-t1"] == "m = 512 is above 128"


def test_tables_show_impl_ids_and_reasons(serving):
    assert re.search(
        r"blis/gemm-t1 .* cpu/matmul/f32,f32,f32/blis/\w{16}",
        serving.cli("pick --all", PRODUCT).stdout,
    )
    assert "is below 129" in serving.cli("explain", PRODUCT).stdout


def test_listings(serving):
    (device,) = serving.rows("devices --all")
    assert device["device"] == "cpu"
    assert device["class"].startswith("cpu/")
    kernels = serving.rows("kernels matmul")
    assert {k["impl_id"]["kernel_source"] for k in kernels} == {"onednn", "blis", "libxsmm", "simd"}
    assert len(serving.rows("kernels")) == device["kernels"] > len(kernels)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("matmul f32 f32 f32", 0),
        ("Cast float32 bf16", 0),
        ("matmul i8 i8 i8", 1),
        ("neg f32", 1),
        ("nonesuch f32 f32", 1),
    ],
)
def test_supports_answers_by_exit_status(serving, words, status):
    assert serving.json("supports", words, status=status)["supported"] == (status == 0)


def test_thread_budget_defaults_from_the_environment_then_affinity(serving):
    def threads(*flags, **options):
        candidates = serving.json("pick --all", PRODUCT, *flags, **options)["candidates"]
        return {int(name.rsplit("-t")[-1]) for name in names(candidates)}

    one_cpu = {min(os.sched_getaffinity(0))}
    assert threads("--threads 1") == {1}
    assert threads(env={"OMP_NUM_THREADS": "1,4"}) == {1}
    assert threads(
        env={"OMP_NUM_THREADS": ""}, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)
    ) == {1}
    every = {kernel["threads"] for kernel in serving.rows("kernels matmul")}
    assert threads("--threads 4096", env={"OMP_NUM_THREADS": "1"}) == every


def test_device_class_takes_any_unique_part_of_a_name(serving):
    part = serving.json("devices")["class"][4:12].upper()
    assert serving.json("pick", PRODUCT, f"--device-class={part}") == serving.json("pick", PRODUCT)
    assert (
        "the store has cpu/" in serving.cli("pick", PRODUCT, "--device-class h100", status=1).stderr
    )


def test_no_kernel_exits_1_and_says_what_is_available(serving):
    assert (
        "f32 f32 -> f32"
        in serving.cli("pick matmul i8:2x2 i8:2x2", status=1).stderr.split("available:")[1]
    )
    casts = serving.cli("pick cast f32:4 to=f8e4m3", status=1).stderr
    assert "f32 -> bf16" in casts
    assert "i8 -> " not in casts
    assert "available: cpu" in serving.cli("pick --on cuda:0", PRODUCT, status=1).stderr
    assert "is above 1e-12" in serving.cli("pick --max-error 1e-12", PRODUCT, status=1).stderr
    assert serving.json("pick --on cuda:0 --on cpu --deterministic", PRODUCT)["candidates"]


def test_pins_and_bans_change_the_pick_until_they_are_lifted(serving):
    before = names(serving.json("pick --all", PRODUCT)["candidates"])
    serving.cli("pin", PRODUCT, before[-1])
    assert "pinned" in serving.json("explain", PRODUCT)["decision"]
    assert serving.json("pick", PRODUCT)["candidates"][0]["name"] == before[-1]
    serving.cli("ban matmul", before[-1])
    assert names(serving.json("pick --all", PRODUCT)["candidates"]) == before[:-1]
    serving.cli("unpin", PRODUCT)
    serving.cli("unban matmul", before[-1])
    assert names(serving.json("pick --all", PRODUCT)["candidates"]) == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pick matmul f32:512x768 f32:512x768", "did you mean 768x512:T?"),
        ("pick neg f32:4294967296x4294967296", "overflows"),
        ("pick neg f32:4x3:s=-3,1", "outside its buffer"),
        ("explain sofmax f32:4", "did you mean softmax?"),
        ("tune neg bf61:4", "did you mean bf16?"),
        ("pick neg f32:1x1x1x1x1x1x1x1x1", "limit of 8"),
        ("pick add" + " f32:1" * 33, "limit of 32"),
        ("tune neg f32:1000000000", "--max-memory limit of 1 GiB"),
        ("pick", "no problem given"),
        ("pick -f /nonexistent.txt", "No such file"),
        ("pick -f /dev/null", "no problems"),
        ("pick neg f32:4 --threads 0", "--threads"),
        ("pick neg f32:4 --threads many", "--threads"),
        ("pick neg f32:4 --max-error nan", "finite"),
        ("pick neg f32:4 --on cuda:x", "not a device"),
        ("tune neg f32:4 --budget 0", "above 0"),
        ("kernels matmull", "did you mean matmul?"),
        ("supports neg f33 f32", "unknown dtype"),
        ("ban matmul blis/gem-t1", "did you mean blis/gemm-t1?"),
        ("pik neg f32:4", "did you mean pick?"),
    ],
)
def test_bad_input_exits_2_with_the_cause(serving, line, cause):
    result = serving.cli(line, status=2)
    assert cause in result.stderr
    assert not result.stdout


def test_untidy_workload_reads_the_same_as_a_clean_one(serving, tmp_path):
    clean = ROOT / "deploy/workloads/gpt2-train.txt"
    untidy = tmp_path / "my workload.txt"
    text = clean.read_text().upper().replace(" ", "\t").replace("\n", "\r\n")
    untidy.write_bytes(text.encode("utf-8-sig"))
    rows = serving.rows("pick -f", clean)
    assert len(rows) == 23
    assert serving.rows("pick -f", untidy) == rows
    assert serving.rows("pick -f -", input=text) == rows


def test_workload_goes_on_past_a_row_without_a_kernel_but_not_past_a_bad_one(serving):
    rows = serving.rows("pick -f -", input="neg i8:4\nneg f32:4\n", status=1)
    assert [bool(row["candidates"]) for row in rows] == [False, True]
    assert (
        ":2: unknown op"
        in serving.cli("tune -f -", input="neg f32:4\nnge f32:4\n", status=2).stderr
    )


def test_no_daemon_exits_3(tmp_path):
    for words in (["status"], ["status", "--wait", "0.3"], ["tune", "neg", "f32:4"]):
        result = run("kjudge", *words, env={"KJUDGE_SERVER": f"unix:{tmp_path}/none"})
        assert result.returncode == 3
        assert f"no daemon answers at unix:{tmp_path}/none" in result.stderr


@pytest.mark.parametrize("command", ["", *COMMANDS.split()])
def test_help_has_an_example(command):
    result = run("kjudge", *command.split(), "--help")
    assert result.returncode == 0
    assert f"Example:\n  kjudge {command}" in result.stdout


def test_progress_bar_shows_only_on_a_terminal(serving):
    assert serving.cli("tune relu f32:100").stderr == ""
    ours, theirs = pty.openpty()
    command = [BIN / "kjudge", "--server", serving.address, "tune", "relu", "f32:101"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert b"1/1 timing simd/relu" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
