import os
import re
import signal

import numpy as np
import pytest
from harness import eventually, is_alive, names, reasons_for

LATE = "neg f32:5000"
FAULTS = {
    "wrong": "wrong result",
    "overrun": "past its output",
    "crash": "crashed with SIGSEGV",
    "hang": "hung",
}


def assert_ruled_out(daemon, problem, suffix=""):
    explained = daemon.json("explain", problem)
    assert not [name for name in names(explained["candidates"]) if name.startswith("test/")]
    reasons = {entry["name"]: entry["reason"] for entry in explained["rejected"]}
    for behaviour, words in FAULTS.items():
        assert reasons[f"test/{behaviour}{suffix}"].startswith("quarantined")
        assert words in reasons[f"test/{behaviour}{suffix}"]


def test_faulty_kernels_never_give_a_result_even_before_tuning(daemon):
    daemon.start_faulty(",".join(FAULTS))
    first = daemon.json("pick neg f32:100")["candidates"][0]
    assert (first["name"], first["verified"]) == ("test/wrong", False)
    assert daemon.negate(100).startswith("simd/")
    assert_ruled_out(daemon, "neg f32:100")
    path = daemon.directory / "input0.npy"
    refusal = daemon.cli("run neg", path, "--kernel test/wrong -o", path, status=1)
    assert "quarantined" in refusal.stderr


@pytest.mark.parametrize("suffix", ["", "-late"])
def test_tuning_rules_out_faulty_kernels_for_every_problem_and_durably(daemon, suffix):
    daemon.start_faulty(",".join(fault + suffix for fault in FAULTS))
    winner = daemon.json("tune", LATE)["candidates"][0]
    assert (winner["impl_id"]["kernel_source"], winner["evidence"]) == ("simd", "measured")
    assert_ruled_out(daemon, LATE, suffix)
    daemon.restart(signal.SIGKILL)
    assert_ruled_out(daemon, "neg f32:7x3", suffix)
    assert daemon.negate(5000) == winner["name"]
    assert daemon.json("tune --force", LATE)["timed"] > 0
    assert "crashed" not in daemon.log()


def test_fault_on_a_callers_own_problem_moves_the_run_to_the_next_kernel(daemon):
    daemon.start_faulty("overrun-late,crash-late,hang-late,declines-late")
    assert daemon.negate(100) == "test/overrun-late"
    assert daemon.negate(5000).startswith("simd/")
    # Declining one problem is no reason to distrust a kernel on others.
    assert daemon.negate(100) == "test/declines-late"


def test_a_first_run_on_an_unchecked_problem_is_checked_on_its_own_outputs(daemon):
    daemon.start_faulty("wrong-late")
    assert daemon.negate(100) == "test/wrong-late"
    assert daemon.negate(5000).startswith("simd/")
    (reason,) = reasons_for("test/", daemon.json("explain neg f32:100")["rejected"])
    assert "wrong result" in reason


def test_tuning_finds_one_wrong_output_among_millions(daemon):
    daemon.start_faulty("one-in-millions").cli("tune neg f32:8000000")
    (reason,) = reasons_for("test/", daemon.json("explain neg f32:100")["rejected"])
    assert "output 2666667 is" in reason


@pytest.mark.parametrize(("fault", "serves"), [("subtle-late", False), ("good", True)])
def test_what_another_host_found_wrong_is_checked_again_before_it_serves(daemon, fault, serves):
    daemon.start_faulty(fault)
    assert daemon.negate(100) == f"test/{fault}"
    api = daemon.api()
    kernel = api.Rank(problem={"line": "neg f32:100"}).list.candidates[0].impl_id
    finding = {"impl_id": kernel, "failure": "FAILURE_WRONG", "reason": "gave a wrong result"}
    api.Report(
        device_class=api.ListDevices().devices[0].class_name,
        host="another",
        runs=[{"problem": {"line": LATE}, "findings": [finding]}],
    )
    assert not daemon.json("pick neg f32:100")["candidates"][0]["verified"]
    assert (daemon.negate(100) == f"test/{fault}") == serves
    first = daemon.json("pick neg f32:100")["candidates"][0]
    assert (first["name"] == f"test/{fault}", first["verified"]) == (serves, True)


@pytest.mark.parametrize(("fault", "serves"), [("subtle-late", False), ("good", True)])
def test_a_finding_that_there_is_no_room_to_repeat_leaves_no_failure(daemon, fault, serves):
    api = daemon.start_faulty(fault).api()
    kernel = api.Rank(problem={"line": LATE}).list.candidates[0].impl_id
    finding = {"impl_id": kernel, "failure": "FAILURE_WRONG", "reason": "gave a wrong result"}
    api.Report(
        device_class=api.ListDevices().devices[0].class_name,
        host="another",
        runs=[{"problem": {"line": f"neg f32:{2**50}"}, "findings": [finding]}],
    )
    assert (daemon.negate(5000) == f"test/{fault}") == serves
    assert "no room" not in str(daemon.json("explain", LATE)["rejected"])
    if serves:
        assert not daemon.json("pick", LATE)["candidates"][0]["verified"]
        daemon.cli("pin neg f32:7 test/good")
        assert daemon.negate(7, "--job j") == "test/good"


def test_quarantine_ends_with_the_revision_or_when_an_operator_clears_it(daemon):
    def is_candidate():
        return "test/wrong-late" in names(daemon.json("explain", LATE)["candidates"])

    daemon.start_faulty("wrong-late").cli("tune", LATE)
    assert not is_candidate()
    daemon.cli("unban neg test/wrong-late")
    assert is_candidate()
    daemon.cli("tune", LATE)
    assert not is_candidate()
    daemon.stop()
    daemon.start_faulty("wrong-late", env={"KJUDGE_TEST_REVISION": "2"})
    assert is_candidate()


@pytest.mark.parametrize("behaviour", ["crash-once", "crash-once-late"])
def test_crash_that_does_not_recur_blames_no_kernel(daemon, behaviour):
    fuse = daemon.directory / "fuse"
    fuse.touch()
    daemon.start_faulty(behaviour, env={"KJUDGE_TEST_FUSE": str(fuse)})
    evidence = {c["name"]: c["evidence"] for c in daemon.json("tune", LATE)["candidates"]}
    assert "crashed" in daemon.log()
    assert evidence[f"test/{behaviour}"] == "measured"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_signals_from_outside_blame_no_kernel(daemon, how):
    daemon.start_faulty("slow")
    tuning = daemon.api().Tune(problems=[{"line": LATE}])
    next(tuning)
    for _ in range(2):
        worker = daemon.worker_pid()
        os.kill(worker, how)
        eventually(lambda old=worker: daemon.worker_pid() != old)
    ranked = list(tuning)[-1].result.ranked.list
    assert "test/slow" in [candidate.name for candidate in ranked.candidates]
    assert not reasons_for(("test/", "simd/neg-t"), ranked.rejected)


def test_lack_of_memory_blames_no_kernel(daemon):
    daemon.start_faulty("no-memory-late")
    assert "no memory" in daemon.cli("tune", LATE, status=1).stderr
    assert not reasons_for(("test/", "simd/neg-t"), daemon.json("explain", LATE)["rejected"])


@pytest.mark.parametrize("behaviour", ["gives-up", "null", "vague", "vague-late"])
def test_library_that_fails_for_lack_of_memory_blames_no_kernel(daemon, behaviour):
    daemon.start_faulty(behaviour)
    assert re.search("ran out of memory|memory ran out", daemon.cli("tune", LATE, status=1).stderr)
    assert not reasons_for(("test/", "simd/neg-t"), daemon.json("explain", LATE)["rejected"])


def test_reference_is_the_last_resort(daemon):
    daemon.start()
    for name in set(names(daemon.rows("kernels matmul"))):
        daemon.cli("ban matmul", name)
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    product, name = daemon.compute("matmul", a, a.T)
    assert name == "reference"
    np.testing.assert_array_equal(product, a @ a.T)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_worker_dies_with_the_daemon_even_inside_a_kernel(daemon, how):
    daemon.start_faulty("hang", "--devices", "cpu")
    worker = daemon.worker_pid()
    tuning = daemon.api().Tune(problems=[{"line": LATE}])
    assert next(tuning).progress.kernel == "test/hang"
    daemon.stop(how)
    eventually(lambda: not is_alive(worker), 10)
