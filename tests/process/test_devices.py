"""Ranking, tuning and running across devices, on the test worker's cards."""

import queue
import subprocess
import time

import grpc
import numpy as np
import pytest
from harness import BIN, TEST_WORKER, eventually, is_alive, names, reasons_for, run

CARD_CLASS = "testgpu/test-card-100/t1/1024k/8sm/1.0"
SMALL_PRODUCT = "matmul f32:16x16@testgpu f32:16x16@testgpu"
MIB = 1 << 20


def winner(daemon, line):
    return daemon.json("pick", line)["candidates"][0]


def evidence_by_device(row):
    return {c["device"]: c["evidence"] for c in reversed(row["candidates"])}


def card(daemon, name="testgpu:0"):
    return next(row for row in daemon.rows("devices") if row["device"] == name)


def test_absent_backends_and_broken_cards_say_why_and_the_daemon_serves(daemon):
    daemon.start_with_test_gpus(cards=0)
    assert "testgpu is absent: no test card is fitted" in daemon.cli("devices").stdout
    for command in ("pick", "tune"):
        refusal = daemon.cli(command, "neg f32:4 --on testgpu", status=1)
        assert "no device testgpu (no test card is fitted)" in refusal.stdout + refusal.stderr
    assert winner(daemon, "neg f32:4 --on testgpu --on cpu")["device"] == "cpu"
    daemon.stop()

    daemon.start_with_test_gpus(cards=2, broken=0)
    assert [row["device"] for row in daemon.rows("devices")] == ["cpu", "testgpu:1"]
    (absent,) = daemon.api().ListDevices().absent
    assert absent.name == "testgpu:0"
    assert "fell off the bus" in absent.reason
    assert daemon.negate(4, "--on testgpu") == "test/gpu"
    daemon.stop()

    flags = ["--data-dir", daemon.data, "--listen", daemon.address, "--devices", "testgpu"]
    named = run("kjudged", *TEST_WORKER, *flags)
    assert named.returncode == 2
    assert "absent: no test card is fitted" in named.stderr


def test_the_programs_start_without_any_gpu_library():
    for program in ("kjudged", "kjudge-worker", "kjudge"):
        linked = subprocess.check_output(["ldd", BIN / program], text=True)
        assert "libc.so" in linked
        assert not [name for name in ("libcud", "libcublas", "libvulkan") if name in linked]


def test_work_goes_where_its_data_is_unless_moving_pays(daemon):
    daemon.start_with_test_gpus(cards=2, slow_link=1)
    assert card(daemon)["transfer_latency_ns"] >= 200_000
    assert card(daemon, "testgpu:1")["transfer_latency_ns"] >= 10_000_000
    for line, device in [
        ("add f32:64 f32:64", "cpu"),
        ("add f32:64@testgpu:0 f32:64@testgpu:0", "testgpu:0"),
        ("add f32:64@testgpu:1 f32:64@testgpu:1", "testgpu:1"),
        ("add f32:4000000@testgpu:1 f32:scalar", "testgpu:1"),
        ("matmul f32:4096x4096 f32:4096x4096 --on cpu --on testgpu:0", "testgpu:0"),
        ("exp f32:64@testgpu:0", "cpu"),
    ]:
        assert winner(daemon, line)["device"] == device, line

    explained = daemon.json("explain add f32:64 f32:64")
    assert "runs on cpu, and the best on testgpu:0 takes" in explained["decision"]
    for c in explained["candidates"]:
        assert c["total_ns"] == c["kernel_ns"] + c["layout_ns"] + c["transfer_ns"]
        assert (c["transfer_ns"] > 0) == (c["device"] != "cpu")
    assert "transfer  queue" in daemon.cli("explain add f32:64 f32:64").stdout


def test_a_card_that_cannot_win_is_tuned_only_when_named(daemon):
    daemon.start_with_test_gpus()
    daemon.cli("tune add f32:64 f32:64")
    listed = daemon.json("pick --all add f32:64 f32:64")
    assert evidence_by_device(listed) == {"cpu": "measured", "testgpu:0": "estimated"}
    daemon.cli("tune add f32:64 f32:64 --on testgpu")
    assert winner(daemon, "add f32:64@testgpu f32:64@testgpu")["evidence"] == "measured"


@pytest.mark.quiet
@pytest.mark.parametrize(("mode", "expected"), [("idle", "estimated"), ("all", "measured")])
def test_idle_tuning_takes_a_card_only_when_told_to(daemon, mode, expected):
    daemon.start_with_test_gpus("--auto-tune", mode)
    winner(daemon, "neg f32:64@testgpu")
    eventually(lambda: winner(daemon, "neg f32:32")["evidence"] == "measured")
    eventually(lambda: winner(daemon, "neg f32:64@testgpu")["evidence"] == expected)


def test_a_librarys_configurations_compete_and_are_stored_by_name(daemon):
    daemon.start_with_test_gpus()
    daemon.cli("tune", SMALL_PRODUCT, "--on testgpu")
    listed = daemon.json("pick --all", SMALL_PRODUCT, "--on testgpu")
    assert names(listed["candidates"]) == ["test/gpu@tile16", "test/gpu", "test/gpu@tile8"]
    assert "the tile is too large" in reasons_for("test/gpu@tile32", listed["rejected"])[0]

    daemon.restart()
    assert daemon.json("tune", SMALL_PRODUCT, "--on testgpu")["timed"] == 0
    a = np.arange(256, dtype=np.float32).reshape(16, 16)
    product, name = daemon.compute("matmul", a, a, flags="--on testgpu")
    np.testing.assert_array_equal(product, a @ a)
    assert name == "test/gpu@tile16"
    daemon.cli("pin", SMALL_PRODUCT, "test/gpu@tile8")
    assert winner(daemon, SMALL_PRODUCT)["name"] == "test/gpu@tile8"
    daemon.cli("ban matmul test/gpu@tile8")
    assert winner(daemon, SMALL_PRODUCT)["name"] == "test/gpu@tile16"


def test_a_daemon_without_the_card_ranks_for_its_stored_class(daemon):
    daemon.start_with_test_gpus()
    daemon.cli("tune", SMALL_PRODUCT, "--on testgpu")
    measured = winner(daemon, SMALL_PRODUCT)
    daemon.stop()

    daemon.start()
    assert CARD_CLASS in [row["class"] for row in daemon.rows("devices --all")]
    stored = winner(daemon, f"{SMALL_PRODUCT} --device-class card-100")
    for field in ("name", "impl_id", "evidence", "total_ns"):
        assert stored[field] == measured[field]
    on_host = winner(daemon, "add f32:64 f32:64 --device-class card-100")
    assert (on_host["evidence"], on_host["transfer_ns"] >= 400_000) == ("estimated", True)
    elsewhere = {"placements": [{"device_class": CARD_CLASS}]}
    with pytest.raises(grpc.RpcError, match="can only rank for it"):
        list(daemon.api().Tune(problems=[{"line": "neg f32:4"}], constraints=elsewhere))


def test_a_lost_card_restarts_only_its_own_worker(daemon):
    daemon.start_with_test_gpus(cards=2)
    devices = ("cpu", "testgpu:0", "testgpu:1")
    for device in devices:
        daemon.negate(4, f"--on {device}")
    before = {device: daemon.worker_pid(device) for device in devices}

    daemon.fuse.touch()
    assert daemon.negate(6000, "--on testgpu:0") == "test/gpu"
    assert not daemon.fuse.exists()
    assert "an illegal memory access" in daemon.log()
    assert [device for device in devices if not is_alive(before[device])] == ["testgpu:0"]
    assert daemon.json("pick neg f32:6000 --on testgpu:0")["rejected"] == []


def test_a_kernel_that_always_loses_the_card_is_quarantined(daemon):
    daemon.start_with_test_gpus()
    tuned = daemon.json("tune neg f32:5000 --on cpu --on testgpu")
    assert "an illegal memory access" in reasons_for("test/gpu", tuned["rejected"])[0]
    assert daemon.negate(5000).startswith("simd/")
    refused = daemon.json("pick neg f32:4 --on testgpu", status=1)
    assert "quarantined: lost its device" in refused["rejected"][0]["reason"]
    daemon.cli("unban neg test/gpu")
    assert daemon.negate(4, "--on testgpu") == "test/gpu"


def test_a_declined_run_moves_on_and_spoils_no_other(daemon):
    daemon.start_with_test_gpus()
    daemon.cli("pin neg f32:8000 test/gpu")
    assert daemon.negate(8000).startswith("simd/")
    assert daemon.negate(4, "--on testgpu") == "test/gpu"


def test_too_large_a_tensor_and_a_full_card_are_refused_and_the_next_run_works(daemon):
    others = daemon.directory / "others"
    daemon.start_with_test_gpus(others=others)
    refusal = daemon.json("pick neg f32:20000000 --on testgpu", status=1)
    assert "for one tensor, above the limit of 64" in refusal["rejected"][0]["reason"]

    daemon.negate(4, "--on testgpu")
    others.write_text(str(255 * MIB))
    np.save(x := daemon.directory / "x.npy", np.ones(MIB, np.float32))
    failed = daemon.cli("run neg", x, "--on testgpu -o", daemon.directory / "y.npy", status=1)
    assert "testgpu:0: out of device memory" in failed.stderr
    assert "out of device memory" in daemon.cli(f"tune neg f32:{MIB} --on testgpu", status=1).stderr
    daemon.cli(f"pin neg f32:{MIB} test/gpu")
    assert daemon.negate(MIB).startswith("simd/")

    others.unlink()
    assert daemon.negate(MIB, "--on testgpu") == "test/gpu"


@pytest.mark.parametrize("bound", ["--job j", "--deterministic"])
def test_a_full_card_does_not_change_the_kernel_of_a_run_that_must_repeat(daemon, bound):
    others = daemon.directory / "others"
    daemon.start_with_test_gpus(others=others).cli(f"pin neg f32:{MIB} test/gpu")
    assert daemon.negate(MIB, bound) == "test/gpu"
    others.write_text(str(255 * MIB))
    np.save(x := daemon.directory / "x.npy", np.ones(MIB, np.float32))
    for _ in ("before the daemon knows that it is full", "after"):
        failed = daemon.cli("run neg", x, bound, "-o", daemon.directory / "y.npy", status=1)
        assert "testgpu:0: out of device memory" in failed.stderr


def test_a_full_card_spoils_nothing_that_can_do_without_it(daemon):
    others = daemon.directory / "others"
    daemon.start_with_test_gpus(cards=2, others=others)
    daemon.stop()
    # The class's rate, and not the card's own, which is a second and noisy measurement.
    stored = daemon.start_with_test_gpus(cards=0).rows("devices --all")
    (bandwidth,) = (row["transfer_bytes_per_ns"] for row in stored if CARD_CLASS in row.values())
    daemon.stop()
    others.write_text(str(256 * MIB))
    daemon.start_with_test_gpus(cards=2, others=others)
    assert card(daemon)["transfer_bytes_per_ns"] == bandwidth

    api, neg = daemon.api(), {"line": "neg f32:64"}
    listed = api.Rank(problem=neg, constraints={"placements": [{"device": "testgpu"}]}).list
    checked = api.Check(device_class=CARD_CLASS, impl_id=listed.candidates[0].impl_id, problem=neg)
    assert checked.outcome == checked.OUTCOME_NOT_HERE
    assert daemon.json("tune", SMALL_PRODUCT, "--on testgpu")["timed"] > 0
    assert "did not tune on testgpu:0: out of device memory" in daemon.log()


def test_a_lock_file_serves_after_the_daemon_gains_a_card(daemon):
    name = daemon.start().negate(64, "--job j")
    daemon.cli("job export j -o", lock := daemon.directory / "lock")
    daemon.stop()
    assert daemon.start_with_test_gpus().negate(64, f"--lock {lock}") == name


def test_a_hung_device_does_not_hold_up_the_shutdown_of_one_that_shares_its_hardware(daemon):
    env = {"KJUDGE_TEST_KERNELS": "hang-late", "KJUDGE_TEST_DEVICES": "cpu:0,cpu:1"}
    api = daemon.start(*TEST_WORKER, "--kernel-timeout", 3600, env=env).api()
    requests = queue.Queue()
    replies = api.Buffers(iter(requests.get, None))
    extents = []
    for _ in range(2):
        requests.put({"allocate": {"device": "cpu:1", "bytes": 20_000}})
        extents.append({"handle": next(replies).handle, "bytes": 20_000})
    hang = {"problem": {"line": "neg f32:5000"}, "kernel": "test/hang-late"}
    requests.put({"run": hang | {"inputs": extents[:1], "outputs": extents[1:]}})
    time.sleep(1)
    waiting = api.Buffers([{"allocate": {"device": "cpu:0", "bytes": 1}}])
    time.sleep(0.5)
    assert not waiting.done()
    daemon.stop()  # It fails after a minute.
    requests.put(None)


def test_runs_go_round_a_cards_backlog_and_picks_do_not(daemon):
    daemon.start_with_test_gpus(cards=2)
    first = winner(daemon, "neg f32:64 --on testgpu")["device"]
    upload = queue.Queue()
    admitted = daemon.api().Run(iter(upload.get, None))
    start = {"problem": {"line": "neg f32:64"}, "buffer_bytes": [256]}
    upload.put({"start": start | {"constraints": {"placements": [{"device": "testgpu"}]}}})
    daemon.fuse.touch()
    np.save(x := daemon.directory / "x.npy", np.ones(7000, np.float32))
    stuck = daemon.spawn_cli(f"run neg {x} --on {first} -o {daemon.directory / 'stuck.npy'}")
    try:
        line = "explain neg f32:64 --on testgpu"
        eventually(lambda: daemon.json(line)["candidates"][0]["queue_ns"] > 0)
        explained = daemon.json(line)
        assert explained["candidates"][0]["device"] == first
        assert "whose queue is shorter" in explained["decision"]
        np.save(y := daemon.directory / "y.npy", np.ones(64, np.float32))
        ran = daemon.json("run neg", y, "--on testgpu -o", daemon.directory / "z.npy")
        upload.put({"chunk": bytes(256)})
        assert next(admitted).result.kernel.device != first
    finally:
        upload.put(None)
        daemon.fuse.unlink()
        stuck.communicate(timeout=60)
    assert (stuck.returncode, ran["device"] != first) == (0, True)
    assert daemon.json(line)["candidates"][0]["queue_ns"] == 0


def test_buffers_are_freed_when_their_client_goes(daemon):
    api = daemon.start_with_test_gpus().api()
    requests = queue.Queue()
    replies = api.Buffers(iter(requests.get, None))

    def ask(**request):
        requests.put(request)
        return next(replies)

    handle = ask(allocate={"device": "testgpu", "bytes": 50 * MIB}).handle
    part = {"handle": handle, "offset": 5, "bytes": 3}
    assert ask(write={"buffer": part, "data": b"abc"}).code == 0
    assert "3" in ask(write={"buffer": part, "data": b"abcd"}).message
    assert ask(read={"buffer": part | {"bytes": 4}}).data == b"abc\0"
    assert "in parts" in ask(read={"buffer": part | {"bytes": 3 * MIB}}).message
    # A misaligned input is copied for the kernel, and that copy must go too.
    quarter = {"handle": handle, "bytes": 4 * MIB}
    sides = {"inputs": [quarter | {"offset": 4}], "outputs": [quarter | {"offset": 8 * MIB}]}
    assert ask(run={"problem": {"line": f"neg f32:{MIB}"}} | sides).code == 0
    assert card(daemon)["free_bytes"] <= 206 * MIB
    (stranger,) = api.Buffers([{"read": {"buffer": part}}])
    assert "another connection" in stranger.message

    replies.cancel()
    requests.put(None)
    eventually(lambda: card(daemon)["free_bytes"] > 255 * MIB)
