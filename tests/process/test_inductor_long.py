"""torch.compile under kjudge: a whole model, and the oldest torch. They install what they need."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BIN, PYTHON_ENV

from kjudge._adapters.inductor import OLDEST

pytestmark = pytest.mark.long

HERE = Path(__file__).parent


def run(*command, env=None):
    words = list(map(str, command))
    done = subprocess.run(words, env=env, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def transformers():
    """On the path of one command, so that the other tests' environment stays as it is."""
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "pip", "install", "--target", folder, "transformers==5.27.1")
        yield folder


@pytest.fixture
def launch(daemon, transformers, tmp_path_factory):
    """Each launch is a new job, and each rank has an empty cache. It returns what they saw."""
    daemon.start()
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.address, "OMP_NUM_THREADS": "1"}
    env["PYTHONPATH"] += os.pathsep + transformers
    env.pop("TRITON_INTERPRET", None)

    def launched(ranks, *flags):
        folder = tmp_path_factory.mktemp("launch")
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        script = ["--nproc-per-node", ranks, HERE / "compiled_model.py", folder, *flags]
        run(BIN / "kjudge", "launch", "--", *torchrun, *script, env=env)
        return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]

    return launched


def test_a_models_choices_are_timed_once_for_two_ranks_and_never_again(daemon, launch):
    first, second = launch(2)
    problems = daemon.rows("problems")
    tried = first["tried"] + second["tried"]
    assert len(tried) == len(set(tried)) == len(problems) >= 3
    assert {problem["measurements"] for problem in problems} == {2}
    (fresh,) = launch(1)
    assert fresh["tried"] == []
    assert daemon.rows("problems") == problems
    assert first["bits"] == second["bits"] == fresh["bits"]
    assert first["templates"] == second["templates"] == fresh["templates"]
    assert fresh["error"] < 1e-4


def test_a_wrong_template_in_a_model_is_refused(daemon, launch):
    for seen in launch(2, "--plant", "--layers", 1):
        assert (seen["templates"], seen["error"] < 1e-4) == (0, True)
    explained = [daemon.json("explain", row["problem"]) for row in daemon.rows("problems")]
    assert len(explained) >= 3
    for (rejected,) in (each["rejected"] for each in explained):
        assert rejected["name"].startswith("cpp_")
        assert "differs from the reference's" in rejected["reason"]


def test_every_hook_works_on_the_oldest_torch():
    with tempfile.TemporaryDirectory() as folder:
        python = f"{folder}/bin/python"
        run(sys.executable, "-m", "venv", folder)
        torch = f"torch=={OLDEST[0]}.{OLDEST[1]}.0"
        # The interpreter of that torch's Triton fails with a later NumPy.
        packages = [torch, "numpy==2.2.*", "grpcio", "protobuf"]
        run(python, "-m", "pip", "install", "--no-compile", *packages)
        tests = [
            sys.executable,
            "-m",
            "pytest",
            "-m",
            "long or not long",
            HERE / "test_inductor.py",
        ]
        run(*tests, env=os.environ | {"KJUDGE_TORCH_PYTHON": python})
