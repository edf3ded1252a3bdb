"""tests/gpu-check and `kjudge-bench gpu`, on the devices that every machine has."""

import json
import os
import re
import subprocess
import sys
import tarfile

import pytest
from harness import BIN, ROOT, eventually, is_alive, run

sys.path.append(str(ROOT / "tests"))
from gpu_check import benchmark
from gpu_check.python_cases import CASES

SMALL = ["matmul f32:4x16 f32:16x8", "add f32:256 f32:256", "softmax f32:8x64"]
FIGURES = r" *[\d.]+ s +[\d.]+ ms +\d+ MiB"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def workload(tmp_path):
    (tmp_path / "workload").write_text("\n".join([*SMALL, "neg i8:4"]))
    return tmp_path / "workload"


def check(logs, *words, status=0, script=ROOT / "tests/gpu-check", env=None):
    """Returns each step's result and detail, and the process."""
    result = subprocess.run(
        [script, *map(str, words), "--logs", logs],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | {"KJUDGE_BIN": str(BIN)} | (env or {}),
        cwd=logs,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    rows = re.findall(r"^(\w+) +(\w+) +\d+ s  (.*)$", result.stdout, re.MULTILINE)
    return {step: (outcome, detail) for step, outcome, detail in rows}, result


def programs_with(tmp_path, scripts):
    """A folder of these shell scripts, and of others that only describe a device."""
    described = {"class": "card", "kernels": 1, "impl_id": {"kernel_source": "test"}}
    others = {
        "kjudged": "trap 'exit 0' TERM; echo listening on; while true; do sleep 0.02; done",
        "kjudge": f"echo '{json.dumps(described)}'",
        "kjudge-worker": "exit 1",
        "kjudge-bench": "exit 1",
    }
    (tmp_path / "bin").mkdir()
    for name, script in (others | scripts).items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    return tmp_path / "bin"


def reporting(*tests):
    """A test program that only writes its report."""
    cases = [{"classname": "Suite", "name": "Test", **test} for test in tests]
    return f"echo '{json.dumps({'testsuites': [{'testsuite': cases}]})}' >\"${{2#*json:}}\""


def test_the_archive_is_small_whole_and_runs_elsewhere(tmp_path, workload):
    if "libasan" in subprocess.check_output(["ldd", BIN / "kjudged"], text=True):
        pytest.skip("instrumented programs are too large to pack")
    archive = tmp_path / "check.tar.xz"
    check(tmp_path, "--pack", archive)
    assert archive.stat().st_size < 40 << 20
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "else where")
    home = tmp_path / "else where/kjudge-gpu-check"

    outside = set()
    for program in (home / "bin").iterdir():
        env = os.environ | {"LD_LIBRARY_PATH": str(home / "lib")}
        listed = subprocess.check_output(["ldd", program], env=env, text=True)
        outside |= set(re.findall(rf"(\S+)\.so\S* => (?!{re.escape(str(home))})", listed))
    glibc = {"libc", "libm", "libmvec", "libdl", "librt", "libpthread", "libresolv"}
    assert "libc" in outside
    assert outside <= glibc | {"libcublas", "libcublasLt"}

    device = "vulkan" if (BIN / "kjudge-vulkan-tests").exists() else "cpu"
    flags = ["--device", device, "--tests", "*.IsAValidCatalogue*", "-f", workload]
    flags += ["conformance", "sanitizer", "daemon", "bench"]
    steps, result = check(tmp_path, *flags, script=home / "gpu-check", env={"KJUDGE_BIN": "/none"})
    assert re.match(rf"{device}: {device}/.* kernels from ", result.stdout)
    assert steps["conformance"] == ("passed", "tests: 1 passed, 0 skipped")
    assert steps["sanitizer"] == ("skipped", "compute-sanitizer is only for CUDA")
    assert steps["daemon"][0] == "passed"
    assert re.search(r"[1-9]\d* for attention", steps["daemon"][1])
    assert steps["bench"][0] == "passed"
    assert re.fullmatch(r"3 rows: matmul mean .*; 1 skipped", steps["bench"][1])
    assert f"{home}/bin/kjudged" in (tmp_path / "daemon.log").read_text()

    assert (home / "python/fla/ops/simple_gla/chunk.py").is_file()
    assert list(home.glob("python/fla_core-*/licenses/LICENSE*"))
    flags = ["python", "--device", "cpu", "--case", "memory", "--python", sys.executable]
    env = {"KJUDGE_BIN": "/none", "PYTHONPATH": ""}
    steps, result = check(tmp_path, *flags, script=home / "gpu-check", env=env)
    assert steps["python"][0] == "passed"
    assert re.search(rf"memory +plain {FIGURES} +- +- +-$", result.stdout, re.MULTILINE)
    assert re.search(rf"memory +kjudge {FIGURES} +2 +0 +0$", result.stdout, re.MULTILINE)


def test_without_a_gpu_every_step_says_skipped_and_why(tmp_path):
    steps, _ = check(tmp_path, status=3, env=NO_GPU)
    assert list(steps) == ["python", "conformance", "daemon", "bench", "sanitizer"]
    for outcome, detail in steps.values():
        assert outcome == "skipped"
        assert re.search("NVIDIA|CUDA toolkit", detail)


@pytest.mark.parametrize(
    ("script", "status", "outcome", "detail"),
    [
        (reporting({"result": "SKIPPED"}), 3, "skipped", "tests: 0 passed, 1 skipped"),
        (reporting({"result": "COMPLETED", "failures": []}), 1, "FAILED", "first Suite.Test"),
        (reporting({"result": "COMPLETED"}) + "; exit 99", 1, "FAILED", "exited 99"),
        (reporting(), 1, "FAILED", "no test matches"),
        ("echo gone wrong; kill -KILL $$", 1, "FAILED", "died of signal 9: gone wrong"),
    ],
    ids=["skips", "fails", "exits", "has no test", "dies"],
)
def test_only_tests_that_ran_and_passed_count(tmp_path, script, status, outcome, detail):
    programs = programs_with(tmp_path, {"kjudge-conformance-tests": script})
    steps, _ = check(tmp_path, "conformance", "--device", "cpu", "--bin", programs, status=status)
    assert steps["conformance"][0] == outcome
    assert detail in steps["conformance"][1]


def test_a_step_past_its_limit_is_ended_and_the_next_one_runs(tmp_path):
    script = "sleep 60 & echo $! >sleeper; wait"
    programs = programs_with(tmp_path, {"kjudge-conformance-tests": script})
    flags = ["--device", "cpu", "--bin", programs, "--limit", 2]
    steps, _ = check(tmp_path, "conformance", "sanitizer", *flags, status=1)
    assert steps["conformance"] == ("FAILED", "it ran past its limit of 2 s")
    assert steps["sanitizer"][0] == "skipped"
    eventually(lambda: not is_alive(int((tmp_path / "sleeper").read_text())), seconds=10)


@pytest.mark.parametrize(
    ("behaviour", "status", "row"),
    [
        ("", 0, ("passed", "memcheck, racecheck, synccheck; tests: 1 passed, 0 skipped")),
        ("[[ $2 != racecheck ]] || exit 99", 1, ("FAILED", "racecheck: kjudge-cuda-tests exited")),
        ("echo Error: Device not supported; exit 99", 3, ("skipped", "compute-sanitizer does not")),
    ],
    ids=["silent", "finds a race", "refuses the device"],
)
def test_the_sanitizer_step_follows_its_tools(tmp_path, behaviour, status, row):
    scripts = {
        "kjudge-cuda-tests": reporting({"result": "COMPLETED"}),
        "compute-sanitizer": f'"${{@: -3}}"; {behaviour}',
    }
    programs = programs_with(tmp_path, scripts)
    env = {"PATH": f"{programs}:{os.environ['PATH']}"}
    steps, _ = check(tmp_path, "sanitizer", "--bin", programs, status=status, env=env)
    assert steps["sanitizer"][0] == row[0]
    assert steps["sanitizer"][1].startswith(row[1])


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_each_python_case_passes_on_the_cpu(tmp_path, case):
    steps, result = check(tmp_path, "python", "--device", "cpu", "--case", case, "--limit", 550)
    assert steps["python"][0] == "passed"
    assert re.search(rf"{case} +kjudge {FIGURES} +[1-9]", result.stdout)


def python_step_with(tmp_path, job, tuned=2):
    """The flags for a Python whose jobs are this script, in which `report` writes a rank's."""
    summary = {"tuned": tuned, "reused": 0, "refused": 0, "refusals": []}
    described = {"class": "card", "kernels": 1, "impl_id": {"kernel_source": "test"}}
    figures = '"first_seconds": 1, "step_seconds": 1, "peak_bytes": 1, "difference": 0'
    scripts = {
        "kjudge": f"""[[ $1 == launch ]] && LAUNCHED=1 exec "${{@:7}}"
            echo '{json.dumps(described | {"summary": summary})}'""",
        "python": f"""[[ $1 == -c ]] && exit
            for word; do [[ $word == /* ]] && cd "$word"; done
            report() {{ echo '{{{figures}, "damaged_layers": []'"$2}}" >"report-$1.json"; }}
            {job}""",
    }
    programs = programs_with(tmp_path, scripts)
    return ["python", "--bin", programs, "--python", programs / "python"]


@pytest.mark.parametrize(
    ("case", "job", "tuned", "complaint"),
    [
        ("memory", "report 0 ', \"difference\": NaN'", 2, "nan% off the plain results"),
        ("memory", "report 0 ', \"damaged_layers\": [3]'", 2, "changed the cache's layers [3]"),
        ("memory", "report 0", 1, "only 1 of the 2 kernels"),
        ("memory", "report 0; echo 'kjudge: cannot take over x' >&2", 2, "cannot take over x"),
        ("memory", "true", 2, "left no report"),
        ("capture", "report 0", 0, "kjudge tuned nothing"),
        ("block", "report 0", 2, "a second launch tuned 2 problems again"),
        (
            "ranks",
            "for n in 0 1 2 3; do report $n ', \"launches\": [\"'$((n / 3))'\"]'; done",
            2,
            "the ranks differ in 1 launches",
        ),
    ],
    ids=["wrong", "damage", "untuned", "fault", "silent", "idle", "tunes twice", "ranks differ"],
)
def test_what_a_python_case_is_there_to_find_fails_it(tmp_path, case, job, tuned, complaint):
    flags = python_step_with(tmp_path, job, tuned)
    steps, result = check(tmp_path, *flags, "--case", case, status=1)
    assert steps["python"][0] == "FAILED"
    assert complaint in result.stdout


def test_a_python_case_that_hangs_leaves_time_for_the_next(tmp_path):
    flags = python_step_with(tmp_path, "[[ $2 == *big_cache ]] && sleep 60; report 0")
    cases = ["--case", "memory", "--case", "capture", "--limit", 10]
    _, result = check(tmp_path, *flags, *cases, status=1)
    assert "memory     FAILED: it ran past its limit" in result.stdout
    assert re.search(rf"capture +kjudge {FIGURES}", result.stdout)


def test_an_attention_kernel_that_hangs_fails_the_daemon_step(tmp_path):
    fine = {"class": "card", "kernels": 1, "impl_id": {"kernel_source": "test"}}
    fine |= {"timed": 1, "rejected": []}
    hung = fine | {"rejected": [{"name": "cudnn/attention", "reason": "quarantined: it hung"}]}
    script = f"[[ $2 == attention ]] && echo '{json.dumps(hung)}' || echo '{json.dumps(fine)}'"
    programs = programs_with(tmp_path, {"kjudge": script})
    steps, _ = check(tmp_path, "daemon", "--bin", programs, status=1)
    assert steps["daemon"] == ("FAILED", "cudnn/attention was quarantined: it hung")


def test_a_missed_target_fails_the_check_on_cuda_only(tmp_path, workload):
    row = json.dumps({"name": "matmul", "speed": 1.05})
    flags = [
        "bench",
        "-f",
        workload,
        "--bin",
        programs_with(tmp_path, {"kjudge-bench": f"echo '{row}'"}),
    ]
    outcome, detail = check(tmp_path, *flags, status=1)[0]["bench"]
    assert (outcome, "mean 1.050 (target 1.10)" in detail) == ("MISSED", True)
    assert check(tmp_path, *flags, "--device", "cpu")[0]["bench"][0] == "passed"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["benchmark"], "there is no step 'benchmark'"),
        (["--device", "gpu"], "is not cuda[:N]"),
        (["--limit", "0"], "is not above 0"),
        (["-f", "missing"], "there is no workload"),
        (["--case", "flash"], "invalid choice: 'flash'"),
        (["--python", "missing"], "there is no program missing"),
        (["--bin", "."], "has no kjudged"),
        (["--pack", "missing/check.tar.xz"], "there is no folder"),
    ],
)
def test_bad_input_is_refused(tmp_path, words, complaint):
    assert complaint in check(tmp_path, *words, status=2)[1].stderr


@pytest.mark.parametrize(
    ("speeds", "share", "result"),
    [
        ([1.3, 0.97], 0.85, "passed"),
        ([1.2, 1.0], 0.9, "MISSED"),
        ([2.0, 0.96], 0.9, "MISSED"),
        ([1.3, 1.3], 0.84, "MISSED"),
    ],
)
def test_each_target_is_held(speeds, share, result):
    rows = [{"name": "matmul", "speed": speed} for speed in speeds]
    rows += [{"name": "add", "share": share}, {"name": "sum", "share": 1.0}]
    assert benchmark.judge(rows, with_targets=True).result == result


def test_the_benchmark_gives_each_row_its_baseline(workload):
    result = run("kjudge-bench", "gpu", "--device", "cpu", "--threads", 1, "-f", workload, "--json")
    assert result.returncode == 0, result.stderr
    product, *moves = rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["name"] for row in rows] == SMALL
    assert all(row["kernel"].endswith("-t1") for row in rows)
    assert product["speed"] == pytest.approx(product["baseline_ns"] / product["ours_ns"])
    assert product["candidates"] > 1
    assert all(row["baseline"] == "layout copy" and row["share"] > 0 for row in moves)
    assert "skipped neg i8:4" in result.stderr


def test_the_benchmark_is_skipped_without_a_gpu_unless_one_is_named():
    result = run("kjudge-bench", "gpu", env=NO_GPU)
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.startswith("skipped the gpu suite")
    assert run("kjudge-bench", "gpu", "--device", "cuda", env=NO_GPU).returncode == 1


def test_the_gpu_products_are_those_of_the_shared_workloads():
    def products(name):
        text = (ROOT / "deploy/workloads" / name).read_text()
        return re.findall(r"^matmul \S+ \S+", text, re.MULTILINE)

    shared = ["gpt2-train.txt", "llama-decode.txt", "deepbench-device.txt"]
    wanted = {line.replace("f32", "bf16") for name in shared for line in products(name)}
    assert sorted(products("gpu-products.txt")) == sorted(wanted)
