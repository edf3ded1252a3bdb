"""The daemon and the CLI on a real Vulkan driver, under the validation layers."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import run

VALIDATED = {"KJUDGE_VULKAN_VALIDATE": "1"}


@pytest.fixture
def vulkan(daemon):
    daemon.start(every_device=True, env=VALIDATED)
    for absent in daemon.api().ListDevices().absent:
        if absent.name == "vulkan":
            pytest.skip(absent.reason)
    yield daemon
    assert "vulkan validation:" not in daemon.log()


def test_it_is_tuned_ranked_against_the_cpu_and_run_on_the_daemon_and_locally(vulkan):
    device = next(row for row in vulkan.rows("devices") if row["device"] == "vulkan:0")
    assert device["transfer_latency_ns"] > 0
    assert device["transfer_bytes_per_ns"] > 0
    tuned = vulkan.json("tune matmul f32:33x40 f32:40x17 --on vulkan:0")
    assert tuned["timed"] > 1
    assert vulkan.json("pick add f32:64 f32:64")["candidates"][0]["device"] == "cpu"
    resident = vulkan.json("pick add f32:64@vulkan:0 f32:64@vulkan:0")
    assert resident["candidates"][0]["device"] == "vulkan:0"

    random = np.random.default_rng(1)
    a, b = random.random((33, 40), np.float32), random.random((40, 17), np.float32)
    for where in ("", "--local"):
        product, name = vulkan.compute("matmul", a, b, flags=f"--on vulkan:0 {where}")
        np.testing.assert_allclose(product, a @ b, rtol=1e-5)
        assert name == tuned["candidates"][0]["name"]


def test_a_tensor_above_its_limit_is_refused_and_the_next_run_works(vulkan):
    device = next(row for row in vulkan.rows("devices") if row["device"] == "vulkan:0")
    count = device["largest_buffer_bytes"] // 4 + 1
    refused = vulkan.json(f"pick neg f32:{count} --on vulkan:0", status=1)
    assert all("for one tensor, above" in rejection["reason"] for rejection in refused["rejected"])
    assert vulkan.negate(1000, "--on vulkan:0").startswith("glsl/")


def test_refusals_name_the_device_and_a_mistyped_one_is_not_passed_over(vulkan):
    def refusal(line):
        result = vulkan.cli(line, status=1)
        return result.stdout + result.stderr

    assert "f64 -> f64 on vulkan:0" in refusal("pick neg f64:4 --on vulkan")
    assert "no device vulcan" in refusal("tune neg f32:4 --on cpu --on vulcan")
    deep = "f32:1x1x2x20000"
    assert "value_depth = 20000 is above" in refusal(
        f"pick attention {deep} {deep} {deep} --on vulkan"
    )


def test_a_software_gpu_joins_a_job_only_when_named(vulkan):
    if not any("llvmpipe" in row["class"] for row in vulkan.rows("devices")[1:2]):
        pytest.skip("the first Vulkan device is a real one")
    on_cpu = vulkan.negate(64, "--job j")
    on_vulkan = vulkan.negate(64, "--job j --on vulkan")
    assert vulkan.negate(64, "--job j --on cpu --on vulkan") == on_cpu
    hardware = [pick["hardware"] for pick in vulkan.json("job show j")["picks"]]
    assert vulkan.rows("devices")[0]["class"] in hardware

    vulkan.cli("job export j -o", lock := vulkan.directory / "lock")
    assert vulkan.negate(64, f"--lock {lock} --on cpu") == on_cpu
    assert vulkan.negate(64, f"--lock {lock} --local --on vulkan") == on_vulkan


def test_a_gpu_that_cuda_visible_devices_hides_is_left_out(vulkan, tmp_path, monkeypatch):
    ctypes.CDLL("libvulkan.so.1")
    loader = re.search(r"\S+/libvulkan\.so\S*", Path("/proc/self/maps").read_text())[0]
    source = Path(__file__).with_name("disguised_gpu.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "both.so"], check=True)
    for name in ("libvulkan.so.1", "libcuda.so.1"):
        (tmp_path / name).symlink_to("both.so")
    np.save(x := tmp_path / "x.npy", np.ones(4, np.float32))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    disguise = {"REAL_LOADER": loader, "LD_LIBRARY_PATH": str(tmp_path)}

    # Asking for a second device shows which there are, and starts none.
    for visible, is_there in [(None, True), ("1", True), ("0,1", True), ("0", False), ("", False)]:
        env = disguise | ({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
        said = vulkan.cli("run neg", x, "--local --on vulkan:1 -o", x, env=env, status=1).stderr
        assert ("available: vulkan:0" if is_there else "CUDA_VISIBLE_DEVICES hides") in said
    flags = ["--data-dir", tmp_path / "data", "--listen", f"unix:{vulkan.directory}/second"]
    assert (
        "CUDA_VISIBLE_DEVICES hides"
        in run("kjudged", *flags, "--devices", "vulkan", env=env).stderr
    )
    # It says nothing of other makers' devices.
    if "llvmpipe" in vulkan.rows("devices")[1]["class"]:
        vulkan.cli("run neg", x, "--local --on vulkan -o", x, env={"CUDA_VISIBLE_DEVICES": ""})


def test_without_drivers_the_daemon_says_why_and_serves(daemon):
    hidden = {"VK_ICD_FILENAMES": "/nonexistent", "CUDA_VISIBLE_DEVICES": ""}
    daemon.start(every_device=True, env=hidden)
    reasons = {absent.name: absent.reason for absent in daemon.api().ListDevices().absent}
    assert reasons.keys() == {"cuda", "vulkan"}
    assert all(reasons.values())
    assert daemon.negate(4).startswith("simd/")
