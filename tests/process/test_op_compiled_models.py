"""kjudge.Op as the attention of a Hugging Face model that is compiled whole."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PYTHON_ENV

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def transformers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder]
    subprocess.run([*install, "transformers==5.27.*"], check=True)
    return folder


@pytest.mark.parametrize("how", ["eager whole", "eager checkpointed", "inductor checkpointed"])
def test_a_llama_trains_on_as_many_graphs_as_without(serving, transformers, how):
    env = PYTHON_ENV | {"KJUDGE_SERVER": serving.address, "KJUDGE_JOB": how.replace(" ", "-")}
    env["PYTHONPATH"] += f":{transformers}"
    command = [sys.executable, Path(__file__).with_name("compiled_llama.py"), *how.split()]
    plain, ours = json.loads(subprocess.check_output(command, env=env, timeout=900))
    assert ours["graphs"] == plain["graphs"] == 2
    assert ours["losses"] == pytest.approx(plain["losses"], rel=1e-4)
    picks = serving.json("job show", env["KJUDGE_JOB"])["picks"]
    assert len(picks) == 10
    assert not any("traced" in pick["problem"] for pick in picks)
