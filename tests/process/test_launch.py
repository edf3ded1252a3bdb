"""`kjudge launch` as a wrapper, and how Python processes come to adopt kjudge. None needs torch."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv

import pytest
from harness import BIN, ROOT, eventually, is_alive
from launches import finish, launch, start

PACKAGE = str(ROOT / "client/python")
PRINT_JOB = (sys.executable, "-c", "import os; print(os.environ['KJUDGE_JOB'])")
STEP = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "3", "SLURM_STEP_NUM_TASKS": "4"}
# Takes over a stand-in for Triton, since only the import matters.
IS_ADOPTED = """
import triton.runtime.autotuner as module
print(hasattr(module.Autotuner.run, "__wrapped__"), type(module.__loader__).__name__)
"""
ADOPTED = "True SourceFileLoader\n"


@pytest.fixture
def env(serving):
    return {"KJUDGE_SERVER": serving.address}


@pytest.fixture
def little_triton(tmp_path):
    (tmp_path / "triton/runtime").mkdir(parents=True)
    for package in ("triton", "triton/runtime"):
        (tmp_path / package / "__init__.py").touch()
    source = "class Autotuner:\n    def run(self): pass\n    def _bench(self): pass\n"
    (tmp_path / "triton/runtime/autotuner.py").write_text(source)
    return tmp_path


def test_the_command_gets_its_arguments_and_input_and_gives_its_status(env):
    words = ["", "[a,b]", "--", "++", "--job", "status", "-h", "a b", "é"]
    script = "import json, sys; print(json.dumps([input(), *sys.argv[1:]])); sys.exit(42)"
    process = start(sys.executable, "-c", script, *words, env=env, stdin=subprocess.PIPE)
    assert json.loads(process.communicate("typed\n")[0]) == ["typed", *words]
    assert process.returncode == 42
    launch("sh", "-c", "kill -KILL $$", env=env, status=137)
    launch("sh", "-c", "exit 130", env=env, status=130)
    script = "from signal import *; signal(SIGINT, SIG_DFL); raise_signal(SIGINT)"
    launch(sys.executable, "-c", script, env=env, status=-signal.SIGINT)


def test_the_dashes_may_be_left_out(env):
    output, _ = launch(BIN / "kjudge", "launch", "echo", "--json", "-h", flags=None, env=env)
    assert output == "--json -h\n"


def test_a_command_that_cannot_run_is_named(env, tmp_path):
    assert "no command 'trochrun' on PATH" in launch("trochrun", env=env, status=127)[1]
    assert "No such file" in launch(tmp_path / "absent", env=env, status=127)[1]
    (tmp_path / "train.py").touch()
    assert "Permission denied" in launch(tmp_path / "train.py", env=env, status=126)[1]
    assert "COMMAND is required" in launch(env=env, status=2)[1]
    assert "name is empty" in launch("true", flags=["--job", ""], env=env, status=2)[1]


def test_a_launch_ends_by_saying_what_it_gained(env):
    script = (
        "import kjudge, numpy\n"
        "kjudge.Op('test.sum', {'right': lambda x: x + x, 'wrong': lambda x: x}, revision='1')"
        "(numpy.arange(9.0))"
    )
    command = (sys.executable, "-c", script)
    output, errors = launch(*command, flags=["--job", "gains", "--json"], env=env)
    assert json.loads(output)["summary"]["refused"] == 1
    assert "kjudge: job gains\n  problems  1 tuned, 0 predicted, 0 reused" in errors
    assert "wrong for test.sum f64:9: " in errors
    assert "0 tuned, 0 predicted, 1 reused" in launch(*command, env=env)[1]
    assert "nothing was tuned through kjudge" in launch("true", env=env)[1]
    assert launch("true", env=env | STEP | {"SLURM_PROCID": "1"}) == ("", "")


def test_the_command_runs_when_the_daemon_is_away():
    output, errors = launch("echo", "ran")
    assert output == "ran\n"
    assert "/nonexistent/kjudged.sock" in errors


COUNT_SIGNALS = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (heard := signal.sigtimedwait(wanted, 60)).si_signo != signal.SIGTERM:
    print(heard.si_signo, heard.si_pid != 0, flush=True)
sys.exit(5)
"""


def test_signals_reach_the_command_once(env):
    keyboard, terminal = pty.openpty()
    command = [BIN / "kjudge", "launch", "--", sys.executable, "-c", COUNT_SIGNALS]
    process = start("setsid", "--ctty", *command, flags=None, env=env, stdin=terminal)
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == f"{signal.SIGINT:d} False\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == f"{signal.SIGUSR1:d} True\n"
    process.terminate()
    assert finish(process, status=5)[0] == ""
    os.close(keyboard)
    os.close(terminal)


def test_the_command_does_not_outlive_a_launch_that_is_killed(env):
    process = start(sys.executable, "-c", COUNT_SIGNALS, env=env)
    child = int(process.stdout.readline())
    process.kill()
    eventually(lambda: not is_alive(child), seconds=30)
    process.communicate()


@pytest.mark.parametrize("flags", [(), None], ids=["launch", "KJUDGE_INSTALL"])
def test_each_launch_is_a_job_but_the_tasks_of_a_slurm_step_share_one(env, flags):
    def job(**variables):
        return launch(*PRINT_JOB, flags=flags, env=env | {"KJUDGE_INSTALL": "1"} | variables)[0]

    assert job() != job()
    assert job(KJUDGE_JOB="mine") == "mine\n"
    assert job(**STEP, SLURM_PROCID="0") == job(**STEP, SLURM_PROCID="1") == "slurm-77.3.0\n"
    assert job(**STEP, SLURM_RESTART_COUNT="1") == "slurm-77.3.1\n"
    # In each of these, a person or a script may launch again and again.
    assert job(SLURM_JOB_ID="77", SLURM_NTASKS="4").startswith("launch-")
    assert job(**STEP | {"SLURM_STEP_NUM_TASKS": "1"}).startswith("launch-")
    assert job(**STEP | {"SLURM_STEP_ID": "4294967290"}).startswith("launch-")
    assert job(**STEP, SLURM_PTY_PORT="4000").startswith("launch-")


def test_a_launch_within_a_launch_keeps_only_a_name_that_was_given(env):
    nested = ("sh", "-c", f'echo $KJUDGE_JOB; "{BIN}/kjudge" launch -- printenv KJUDGE_JOB')
    assert len(set(launch(*nested, env=env)[0].split())) == 2
    assert launch(*nested, flags=["--job", "mine"], env=env)[0] == "mine\nmine\n"


def test_ranks_with_no_store_go_by_their_rendezvous_and_their_script(env, tmp_path):
    def job(rank, edit=""):
        script = tmp_path / "train.py"
        script.write_text(f"import kjudge; print(kjudge.Client().__reduce__()[0].keywords){edit}")
        place = {"RANK": rank, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
        return launch(sys.executable, script, env=env | place)[0]

    assert job("0") == job("1") != job("0", edit="  # Edited.")


def test_the_server_that_is_named_reaches_the_command(serving):
    output, _ = launch("printenv", "KJUDGE_SERVER", flags=["--server", serving.address])
    assert output == f"{serving.address}\n"


def test_a_process_gets_no_library_that_it_does_not_import(env):
    heavy = "{'torch', 'triton', 'numpy', 'google.protobuf', 'grpc'}"
    script = f"import sys; print('kjudge' in sys.modules, {heavy} & set(sys.modules))"
    assert launch(sys.executable, "-c", script, env=env)[0] == "True set()\n"
    assert launch(sys.executable, "-c", script, flags=None)[0] == "False set()\n"


@pytest.mark.parametrize("order", ["{0}:{1}", "{1}:{0}"])
def test_a_users_own_sitecustomize_still_runs_once(env, little_triton, order):
    (little_triton / "sitecustomize.py").write_text("print('mine'); MINE = 1")
    env |= {"PYTHONPATH": order.format(PACKAGE, little_triton)}
    script = IS_ADOPTED + "import sitecustomize; sitecustomize.MINE"
    assert launch(sys.executable, "-c", script, env=env)[0] == "mine\n" + ADOPTED


def test_install_works_before_and_after_the_import_and_in_children(little_triton):
    (little_triton / "sitecustomize.py").touch()  # It hides the checkout's.
    env = {"PYTHONPATH": f"{little_triton}:{PACKAGE}"}
    install = "import kjudge; kjudge.install(); kjudge.install()\n"
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {IS_ADOPTED!r}])"
    for script in (
        install + IS_ADOPTED,
        "import triton.runtime.autotuner\n" + install + IS_ADOPTED,
    ):
        assert launch(sys.executable, "-c", script, flags=None, env=env)[0] == ADOPTED
    assert launch(sys.executable, "-c", install + child, flags=None, env=env)[0] == ADOPTED


def test_the_variable_alone_is_enough_in_a_checkout(little_triton):
    env = {"KJUDGE_INSTALL": "1"}
    command = (sys.executable, "-c", IS_ADOPTED)
    assert launch(*command, flags=None, env=env, cwd=little_triton) == (ADOPTED, "")


def test_an_installed_package_needs_no_pythonpath(env, little_triton):
    venv.create(home := little_triton / "venv")
    packages = sysconfig.get_path("purelib", "venv", {"base": home, "platbase": home})
    shutil.copy(f"{PACKAGE}/kjudge.pth", packages)
    os.symlink(f"{PACKAGE}/kjudge", f"{packages}/kjudge")
    command = (home / "bin/python", "-c", IS_ADOPTED)
    options = {"env": env | {"PYTHONPATH": ""}, "cwd": little_triton}
    assert launch(*command, **options)[0] == ADOPTED
    assert launch(*command, flags=None, **options)[0].startswith("False")


def test_a_triton_that_cannot_be_taken_over_is_left_as_it_is(env, little_triton):
    (little_triton / "triton/runtime/autotuner.py").write_text("class Autotuner: run = 'theirs'")
    script = "from triton.runtime.autotuner import Autotuner; print(Autotuner.run)"
    output, errors = launch(sys.executable, "-W", "error", "-c", script, env=env, cwd=little_triton)
    assert output == "theirs\n"
    assert "cannot take over triton.runtime.autotuner, so it is left as it is" in errors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "settings.txt names no kernel"),
        (b"# Nothing yet.\n", "settings.txt names no kernel"),
        (b"\nrtol=1e-2\n", "settings.txt:2: the line names no kernel"),
        (b"leave my_kernel", "settings.txt:1: the line names no kernel"),
        (b"my_kernel", "has no settings; there are leave,"),
        (b"my_kernel rtol=1,5", "is not a setting"),
        (b"my_kernel rtol=-1", "is not a setting"),
        (b"my_kernel atol=inf", "is not a setting"),
        (b"my_kernel check=close", "is not a setting"),
        (b"my_kernel laeve", "is not a setting"),
        ("my_kernel leave".encode("utf-16"), "is not UTF-8 text"),
        (None, "No such file"),
    ],
)
def test_bad_settings_stop_a_launch_before_it_begins(env, tmp_path, text, message):
    path = tmp_path / "settings.txt"
    if text is not None:
        path.write_bytes(text)
    output, errors = launch("echo", "ran", flags=["--settings", path], env=env, status=2)
    assert (output, message in errors) == ("", True), errors
    script = "import kjudge; print('ran', flush=True); kjudge.install()"
    env = {"KJUDGE_INSTALL": "1", "KJUDGE_SETTINGS": str(path)}
    output, errors = launch(sys.executable, "-c", script, flags=None, env=env, status=1)
    at_start, *_, raised = errors.splitlines()
    assert (output, message in at_start, message in raised) == ("ran\n", True, True), errors
    assert "InvalidArgument" in raised


def test_settings_read_alike_however_they_were_saved_and_idle_lines_are_named(env, tmp_path):
    text = "\ufeff# Mine\r\nlib.*\trtol=1E-2  atol=.5\r\n\r\nsum\u00a0Check=False # Why\rsmu leave"
    (tmp_path / "settings.txt").write_text(text, newline="")
    script = (
        "import os; os.chdir('/'); from kjudge._launch.settings import settings_for\n"
        "print(*(tuple(settings_for(name)) for name in ('lib.ops.sum', 'other.checksum')))"
    )
    command = ("sh", "-c", 'cd /; exec "$@"', "sh", sys.executable, "-c", script)
    output, errors = launch(*command, flags=["--settings", "settings.txt"], env=env, cwd=tmp_path)
    assert output == "(None, 0.01, 0.5, False) (None, None, None, None)\n"
    assert (
        "settings.txt:5: 'smu' names no kernel that this process tuned (did you mean sum?)"
        in errors
    )
    assert errors.count("names no kernel") == 1
