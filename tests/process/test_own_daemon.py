"""The daemon that the first client starts, when no server is named and none runs."""

import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import BIN, eventually, is_alive
from installed import Account, call, public_folder
from own_daemon import own_home, stop_daemons_under

import kjudge

OPS = [BIN / "kjudge", "ops"]
STATUS = "import kjudge; print(kjudge.Client(timeout=60).status().store)"
CLIENTS = {"cli": OPS, "python": [sys.executable, "-c", STATUS]}
each_client = pytest.mark.parametrize("command", CLIENTS.values(), ids=CLIENTS)

# For each line of its input, it asks for the pick of a new problem.
PICKS = """
import sys, kjudge
client = kjudge.Client(on_unreachable="strict", timeout=float(sys.argv[1]))
for size, _ in enumerate(sys.stdin, 1):
    try:
        print(client.pick(f"neg f32:{size}")[0].problem, flush=True)
    except kjudge.Unreachable as error:
        print(error, flush=True)
"""

# The real statfs, but that home is on a file system of the type TYPE.
STATFS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
int statfs(const char* path, struct statfs* system) {
  int result = ((int (*)(const char*, struct statfs*))dlsym(RTLD_NEXT, "statfs"))(path, system);
  if (strstr(path, getenv("HOME")) == path) system->f_type = TYPE;
  return result;
}
"""


@pytest.fixture
def home():
    with own_home() as made:
        made.configure("devices = none\n")  # It starts sooner.
        yield made


def finish(process, status=0):
    """It would wait for ever if the daemon held the process's pipes."""
    printed, said = process.communicate(timeout=120)
    assert process.returncode == status, said
    return printed, said


def ask(picker):
    print(file=picker.stdin, flush=True)
    return picker.stdout.readline()


def the_daemon(home, **variables):
    status = home.spawn(BIN / "kjudge", "status", "--json", "--wait", 60, **variables)
    return json.loads(finish(status)[0])["pid"]


def end(pid, how=signal.SIGTERM):
    os.kill(pid, how)
    eventually(lambda: not is_alive(pid))


def test_racing_clients_start_exactly_one(home):
    """Whatever their runtime directories: a login has one, and a cron job another."""
    waiting = f"import kjudge; kjudge.Client; print(flush=True); input(); {STATUS}"
    ranks = [home.python(waiting, XDG_RUNTIME_DIR=home.folder / f"run{n % 2}") for n in range(4)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    others = [home.spawn(*OPS, XDG_RUNTIME_DIR=home.folder / f"run{n % 3}") for n in range(12)]
    results = [finish(process) for process in ranks + others]
    assert {printed for printed, _ in results[:4]} == {f"{home.data}/store.sqlite\n"}
    (pid,) = home.daemons()
    started = re.findall("kjudge: started.*", "".join(said for _, said in results))
    assert started == [f"kjudge: started a daemon, process {pid}, with its store in {home.data}"]


def test_it_has_only_the_cpu_and_nothing_of_the_rank_that_started_it(home):
    home.configure("")
    run = "import numpy, kjudge; print(kjudge.Client(timeout=60).run('neg', numpy.ones(2, 'f4')))"
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    held = ["sh", "-c", 'exec "$@" 7>&1', "sh"]
    starter = home.spawn(*one_cpu, *held, *OPS, OMP_NUM_THREADS=1)
    finish(starter)
    (pid,) = home.daemons()
    assert os.getsid(pid) == pid
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    assert Path(f"/proc/{pid}/cwd").readlink() == Path("/")
    elsewhere = home.python(run, XDG_RUNTIME_DIR=home.folder / "other")
    assert finish(elsewhere) == ("[-1. -1.]\n", "")
    workers = re.findall(r"for (\S+) is process (\d+)", (home.data / "kjudged.log").read_text())
    assert [device for device, _ in workers] == ["cpu"]
    assert b"OMP_NUM_THREADS" not in Path(f"/proc/{workers[0][1]}/environ").read_bytes()


def test_it_stays_for_a_quiet_client_comes_back_for_it_and_exits_when_unused(home):
    home.configure("idle-exit = 1\n")
    picker = home.spawn(sys.executable, "-c", PICKS, 60)
    assert ask(picker) == "neg f32:1\n"
    (first,) = home.daemons()
    time.sleep(2.5)
    assert is_alive(first)
    end(first, signal.SIGKILL)
    assert ask(picker) == "neg f32:2\n"
    finish(picker)
    eventually(lambda: not home.daemons())
    assert "--idle-exit" in (home.data / "kjudged.log").read_text()


def test_one_that_was_started_by_hand_is_used_and_not_replaced_while_it_restarts(home):
    finish(home.spawn(*OPS))
    refused = finish(home.spawn(BIN / "kjudged"), status=1)[1]
    end(int(re.search(r"which a client started; to stop it, run: kill (\d+)", refused)[1]))
    with home.spawn(BIN / "kjudged", "--data-dir", home.folder / "own", "--devices", "cpu") as hand:
        try:
            assert the_daemon(home) == hand.pid
            picker = home.spawn(sys.executable, "-c", PICKS, 3)
            eventually(lambda: ask(picker).startswith("neg"))
        finally:
            hand.terminate()
    assert ask(picker).startswith("no daemon answers")
    finish(picker)
    assert not home.daemons()


def test_status_a_named_server_and_an_unused_client_start_nothing(home):
    finish(home.spawn(BIN / "kjudge", "status"), status=3)
    named = f"unix:{home.folder}/run/kjudge/kjudged.sock"
    finish(home.spawn(*OPS, KJUDGE_SERVER=named), status=3)
    finish(home.python(STATUS.replace("60", "0.2"), KJUDGE_SERVER=named), status=1)
    finish(home.python("import kjudge; kjudge.Client().close()"))
    assert not home.data.exists()


def test_a_pickled_client_still_starts_it(home):
    source = "import kjudge, pickle; pickle.loads(pickle.dumps(kjudge.Client(timeout=60))).jobs()"
    assert "started a daemon" in finish(home.python(source))[1]


def test_it_exits_when_its_store_is_deleted(home):
    finish(home.spawn(*OPS))
    shutil.rmtree(home.data)
    eventually(lambda: not home.daemons())
    assert "started a daemon" in finish(home.spawn(*OPS))[1]


def test_both_clients_pass_over_a_runtime_directory_that_this_node_lacks(home):
    lacking = {"XDG_RUNTIME_DIR": home.folder / "run/user/1000"}
    where = "from kjudge._transport.address import Address; print(Address.default())"
    usual = f"unix:/tmp/kjudge-{os.getuid()}/kjudged.sock"
    assert finish(home.python(where, **lacking))[0] == f"{usual}\n"
    if os.geteuid() == 0:  # In a /tmp of its own, since the real one may have a daemon.
        script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /dev/fd/3 status'
        hidden = home.spawn("unshare", "--mount", "sh", "-c", script, BIN / "kjudge", **lacking)
        assert usual in finish(hidden, status=3)[1]


@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts a /var/tmp of its own")
@pytest.mark.parametrize(("name", "magic"), [("NFS", 0x6969), ("WEKA", 0x18031977)])
def test_the_store_goes_on_a_local_disk_when_home_is_a_network_one(home, tmp_path, name, magic):
    shim, local = tmp_path / "statfs.so", tmp_path / "local"
    call(
        "cc",
        "-shared",
        "-fPIC",
        f"-DTYPE={magic}",
        "-xc",
        "-o",
        shim,
        "-",
        input=STATFS,
        stdin=None,
    )
    local.mkdir()
    private = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/tmp && exec "$@"', local]
    preload = {"LD_PRELOAD": shim, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    printed, said = finish(home.spawn(*private, *CLIENTS["python"], **preload))
    assert f"with its store in /var/tmp/kjudge-0, since {home.folder} is on {name}" in said
    assert printed == "/var/tmp/kjudge-0/store.sqlite\n"
    assert (local / "kjudge-0/store.sqlite").exists()
    assert not home.data.exists()

    # A store that was made there before stays in use, unless SQLite is known to be unsafe there.
    stop_daemons_under(home.folder)
    finish(home.spawn(*OPS))
    stop_daemons_under(home.folder)
    printed, _ = finish(home.spawn(*private, *CLIENTS["python"], **preload))
    assert printed.startswith("/var/tmp" if name == "NFS" else str(home.data))


def test_a_client_without_kjudged_says_how_to_get_one_and_an_op_goes_on(home):
    source = """
import numpy, kjudge
client = kjudge.Client(timeout=1000)
op = kjudge.Op("test.neg", {"plain": numpy.negative}, client=client, revision="1")
print(op(numpy.ones(2)))
"""
    printed, said = finish(home.python(source, PATH="/nonexistent"))
    assert printed == "[-1. -1.]\n"
    assert re.search("none can be started: .* kjudged is not on PATH; pip install", said)
    alone = shutil.copy(BIN / "kjudge", home.folder)
    said = finish(home.spawn(alone, "ops", PATH="/nonexistent"), status=3)[1]
    assert "kjudged is not on PATH; install" in said


def test_an_unwritable_data_directory_is_named():
    with public_folder() as folder:
        for program in ("kjudge", "kjudged"):
            shutil.copy(BIN / program, folder)
        user = Account.ordinary(folder)
        (closed := folder / "closed").mkdir(0o555)
        try:
            said = user.call(folder / "kjudge", "ops", env={"XDG_STATE_HOME": closed}, status=3)
        finally:
            stop_daemons_under(folder)
    assert f"cannot create {closed}/kjudge: Permission denied" in said.stderr
    assert "XDG_STATE_HOME" in said.stderr


@each_client
@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (".local", "", "Not a directory; the data directory must be writable"),
        (".local/state/kjudge/store.sqlite", "precious" * 100, "store.sqlite"),
        (".config/kjudge/kjudged.conf", "idle-exit = -1", "kjudged.conf:1: idle-exit must be"),
        (".config/kjudge/kjudged.conf", "worker = /bin/false", "did not answer as a kjudge worker"),
    ],
    ids=["no folder", "damaged store", "bad setting", "bad worker"],
)
def test_why_it_cannot_start_reaches_the_client(home, command, file, text, cause):
    (home.folder / file).parent.mkdir(parents=True, exist_ok=True)
    (home.folder / file).write_text(text)
    said = finish(home.spawn(*command), status=3 if command is OPS else 1)[1]
    assert re.search(f"none can be started: .*{cause}", said)
    assert (home.folder / file).read_text() == text
    eventually(lambda: not home.daemons())


def test_a_daemon_of_another_version_is_named_once_and_used(home):
    finish(home.spawn(*OPS))
    source = """
import kjudge
kjudge.__version__ = "99.0"
client = kjudge.Client(timeout=60)
print(client.jobs(), client.jobs())
"""
    printed, said = finish(home.python(source))
    assert printed == "[] []\n"
    told = r"kjudge: the daemon at \S+ is version [\d.]+, and this client is 99.0; .*kill (\d+)\n"
    assert int(re.fullmatch(told, said)[1]) == the_daemon(home)


def test_a_launch_names_a_daemon_of_another_version(home):
    version = kjudge.__version__.encode()
    other = home.folder / "kjudged"
    other.write_bytes(
        (BIN / "kjudged").read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0")
    )
    other.chmod(0o755)
    finish(
        home.spawn(other, "--on-demand", "--listen", f"unix:{home.folder}/run/kjudge/kjudged.sock")
    )
    pid = the_daemon(home)
    printed, said = finish(home.spawn(BIN / "kjudge", "launch", "--", "echo", "ran"))
    assert printed == "ran\n"
    assert re.search(
        rf"is version 9[\d.]+, and this client is {kjudge.__version__};.*kill {pid}", said
    )


def test_a_launch_starts_it_and_runs_on_if_it_cannot(home):
    launch = [BIN / "kjudge", "launch", "--", "echo", "ran"]
    (home.folder / "file").touch()
    printed, said = finish(home.spawn(*launch, XDG_STATE_HOME=home.folder / "file"))
    assert printed == "ran\n"
    assert "the data directory must be writable" in said
    assert "started a daemon" in finish(home.spawn(*launch))[1]


def test_a_job_does_not_wait_for_a_daemon_that_cannot_be_started(home):
    source = "import kjudge; kjudge.Client(job='j', tuning_timeout=1000).pick('neg f32:4')"
    assert "none can be started" in finish(home.python(source, PATH="/nonexistent"), status=1)[1]
