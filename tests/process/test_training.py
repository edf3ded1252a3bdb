"""The worked example, under torchrun on four gloo ranks."""

import json
import signal
import subprocess
import sys

import pytest
from harness import PYTHON_ENV, ROOT
from launches import ON_LOOPBACK

EXAMPLE = ROOT / "docs/examples/train_transformer.py"
THEN_LIST_THREADS = """
import pathlib, runpy, sys
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
print(*(name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm")))
"""


def train(daemon, *flags, on_step=lambda step: None, **settings):
    """Returns the exit status, the steps' reports, and standard error."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "4"]
    command += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command += [EXAMPLE, *flags]
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.address, "KJUDGE_JOB": "demo"} | settings
    env |= ON_LOOPBACK
    steps = []
    with open(daemon.directory / "errors", "w+") as errors:
        pipes = {"stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(["timeout", "600", *command], env=env, **pipes) as process:
            for line in process.stdout:
                if line.startswith(b"{"):
                    steps.append(json.loads(line))
                    on_step(steps[-1]["step"])
        errors.seek(0)
        return process.returncode, steps, errors.read()


@pytest.fixture(scope="module")
def plain_losses(serving):
    status, steps, errors = train(serving, "--plain")
    assert status == 0, errors
    losses = [step["loss"] for step in steps]
    assert losses[-1] < losses[0] / 10
    return pytest.approx(losses, rel=1e-3)


def test_the_loss_matches_plain_training_and_all_ranks_agree(daemon, plain_losses):
    daemon.start()
    status, steps, errors = train(daemon, KJUDGE_ON_UNREACHABLE="strict")
    assert status == 0, errors
    assert [step["loss"] for step in steps] == plain_losses
    assert all(step["picks"] == step["picks"][:1] * 4 for step in steps)
    picks = daemon.json("job show demo")["picks"]
    assert [pick["impl_id"]["op"] for pick in picks] == ["example.attention"] * 2 + ["matmul"] * 6
    assert daemon.json("status")["tuning_runs"] == len(picks)
    for pick in picks[:2]:
        candidates = daemon.json("explain --job demo", pick["problem"])["candidates"]
        assert [candidate["verified"] for candidate in candidates] == [True] * 3


def test_no_thread_of_gloo_is_left_to_abort_the_exit(serving):
    env = PYTHON_ENV | ON_LOOPBACK | {"KJUDGE_SERVER": serving.address}
    env |= {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    command = [sys.executable, "-c", THEN_LIST_THREADS, EXAMPLE, "--steps", "1"]
    step, threads = subprocess.check_output(command, env=env, text=True, timeout=300).split("}")
    assert '"step": 0' in step
    assert "python" in threads
    assert "gloo" not in threads


def killing(daemon):
    return lambda step: step == 1 and daemon.stop(signal.SIGKILL)


def test_by_default_training_goes_on_when_the_daemon_is_killed(daemon, plain_losses):
    status, steps, errors = train(daemon.start(), on_step=killing(daemon))
    assert status == 0, errors
    assert [step["loss"] for step in steps] == plain_losses
    assert steps[19]["picks"] == steps[0]["picks"]
    assert steps[-1]["picks"] == ["explicit"] * 4
    assert "example.attention falls back to explicit" in errors


def test_strict_raises_when_the_daemon_is_killed(daemon):
    status, steps, errors = train(
        daemon.start(), on_step=killing(daemon), KJUDGE_ON_UNREACHABLE="strict"
    )
    assert status == 1
    assert 2 <= len(steps) <= 20
    assert "no daemon answers" in errors
