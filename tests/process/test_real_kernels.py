"""Kernels from fla-core and liger-kernel give the same results as under triton.autotune."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from harness import PYTHON_ENV

QUICK = ["activations", "l2norm", "layer_norm", "gated_norm", "cumsum", "softmax", "hgrn", "dyt"]
SLOW = ["simple_gla", "gla", "delta_rule", "packed_sequences", "mlp", "mixture_of_experts"]


def test_real_kernels_agree_with_tritons_autotuner_and_no_config_is_refused(daemon, tmp_path):
    every = os.environ.get("KJUDGE_ALL_REAL_KERNELS") == "1"
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.start().address, "TRITON_INTERPRET": "1"}
    script, workloads = Path(__file__).with_name("real_kernels.py"), QUICK + SLOW * every
    paths = {tuner: tmp_path / f"{tuner}.pt" for tuner in ("triton", "kjudge")}
    commands = [[sys.executable, script, tuner, path, *workloads] for tuner, path in paths.items()]
    processes = [subprocess.Popen(command, env=env) for command in commands]
    assert [process.wait(1800) for process in processes] == [0, 0]
    theirs, ours = map(torch.load, paths.values())

    assert ours["complaints"] == []
    assert ours["tuned"] == theirs["tuned"]
    assert len(ours["tuned"]) == (55 if every else 26)
    rows = daemon.cli("export --format csv").stdout.splitlines()[1:]
    assert all(any(f".{kernel}" in row for row in rows) for kernel in ours["tuned"])
    assert not [row for row in rows if ",inf," in row]
    for name in workloads:
        for got, wanted in zip(ours["results"][name], theirs["results"][name], strict=True):
            share = 1e-5 if wanted.dtype == torch.float32 and name in QUICK else 2e-3
            assert (got - wanted).float().norm() <= share * wanted.float().norm(), name
