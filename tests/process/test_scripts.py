import json
import os
import subprocess

from harness import BIN, ROOT, run


def test_quickstart_tunes_shows_picks_and_runs_the_winner():
    env = os.environ | {"KJUDGE_BIN": str(BIN)}
    shown = subprocess.check_output([ROOT / "deploy/quickstart"], env=env, text=True, timeout=600)
    assert "measured" in shown
    assert "cpu/matmul/f32,f32,f32/" in shown
    assert "\nran " in shown
    assert "Next" in shown


def test_the_tests_reuse_the_quickstarts_build(tmp_path):
    def commands(tests):
        script = f"source deploy/packages.sh; configure {tmp_path} -DKJUDGE_BUILD_TESTS={tests}"
        subprocess.run(["bash", "-c", script], cwd=ROOT, check=True, capture_output=True)
        listing = ["ninja", "-C", tmp_path, "-t", "commands", "kjudged", "kjudge-worker", "kjudge"]
        return set(subprocess.check_output(listing, text=True).splitlines())

    assert commands("OFF") == commands("ON")


def test_kernels_benchmark_prints_a_row_for_each_problem(tmp_path):
    problems = ["matmul f32:2x16x16:T f32:2x16x16", "softmax f32:8x64"]
    (tmp_path / "workload").write_text("\n".join([*problems, "neg i8:4"]))
    result = run("kjudge-bench", "kernels", "-f", tmp_path / "workload", "--threads", 1, "--json")
    assert result.returncode == 0, result.stderr
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["name"] for row in rows] == problems
    assert all(row["ours_ns"] > 0 and row["baseline"] and row["baseline_ns"] > 0 for row in rows)
    assert "skipped neg i8:4" in result.stderr
