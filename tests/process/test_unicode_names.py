"""Names outside ASCII, in files and in jobs, hosts and classes."""

import json
from pathlib import Path

import numpy as np
import pytest
from callers import Asker
from harness import names

import kjudge
from kjudge._base.hardware import Device
from kjudge.v1 import types_pb2


def test_a_files_names_come_back_as_they_were(serving, tmp_path):
    path = tmp_path / ("é" * 120) / "mesurés.csv"
    path.parent.mkdir()
    kernels = ["réf", "瓦片 64\u00d764"]
    rows = "".join(f"équipe.gemm f32:8\u00d78,{name},{len(name)}\n" for name in kernels)
    path.write_text("problem,kernel,latency_us\n" + rows)
    for model in ("昇腾", "壁仞"):
        counts = serving.json("import", path, "--device-class", model)
        assert counts["device_classes"] == [f"unknown/{model}/imported"]
    question = "explain équipe.gemm f32:8x8 --device-class 昇腾"
    candidates = serving.json(question)["candidates"]
    assert names(candidates) == kernels
    assert kernels[1] in serving.cli(question).stdout
    assert f",{kernels[1]}," in serving.cli("export --format csv").stdout
    (host,) = candidates[0]["hosts"]
    assert host.endswith("éé/mesurés.csv")
    assert serving.json("forget", Path(host))["measurements"] == 4


def test_a_job_a_host_and_a_class_may_have_any_letters(serving, op_name):
    job = {"job": "entraînement"}
    asker = Asker(serving, op_name, ("é", "β"), model="Ü 卡", host="nœud", constraints=job)
    asker.report(asker.until("lease").fence, é=9, β=5)
    assert asker.pick().name == "β"
    (pick,) = serving.json("job export entraînement")["job"]["picks"]
    in_python = Device("cuda:0", "", types_pb2.DeviceClass(backend="cuda", model="Ü 卡"))
    assert pick["hardware"] == in_python.class_name == "cuda/Ü-卡/"
    assert names(serving.json("pick --job entraînement", op_name, "f32:8@cuda:1")["candidates"])
    assert "entraînement" in serving.cli("job show entraînement").stdout
    assert serving.json("forget nœud")["measurements"] == 2


def test_pythons_jobs_ops_and_variants_reach_a_lock_file(serving, tmp_path):
    x = np.ones(8, np.float32)
    variants = {"dédoublé": lambda x: x + x}
    lock = tmp_path / "tâche.lock"
    with kjudge.Client(serving.address, job="訓練") as client:
        np.testing.assert_array_equal(kjudge.Op("équipe.double", variants, client=client)(x), 2 * x)
    serving.cli("job export 訓練 -o", lock)
    assert names(json.loads(lock.read_text())["job"]["picks"]) == ["dédoublé"]
    with kjudge.Client(lock=lock) as client:
        np.testing.assert_array_equal(kjudge.Op("équipe.double", variants, client=client)(x), 2 * x)


@pytest.mark.parametrize("name", ["a\x1bb", "a\x9bb", "a\u202eb", "a\udcffb", "é" * 129])
def test_controls_other_bytes_and_long_names_are_refused_by_both_clients(serving, name):
    cause = "limit of 256" if name.startswith("é") else "must be printable UTF-8 text"
    with pytest.raises(kjudge.InvalidArgument, match=cause):
        kjudge.Client(serving.address, job=name)
    error = serving.cli("job show", Path(name), status=2).stderr
    assert cause in error
    assert error.rstrip("\n").isprintable()
