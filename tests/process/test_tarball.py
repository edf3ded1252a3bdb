"""The tarball, unpacked and moved, and its Slurm script."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BIN, eventually
from installed import (
    PRODUCT,
    SYSTEM_PATH,
    Account,
    call,
    check_main_job,
    make_packages,
    needs,
    needs_plain_build,
    public_folder,
)

pytestmark = [needs_plain_build, needs("dpkg-query", "patchelf")]

GLIBC = re.compile(r"ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|nss_\w+)\.so.*")
DRIVER_WITH_ONE_GPU = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = 99000; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) { *value = 9; return 0; }
int cuGetErrorString(int error, const char** text) { return 1; }
"""


@pytest.fixture(scope="module")
def prefix():
    with public_folder() as folder:
        make_packages("TZST", folder / "made")
        (tarball,) = folder.glob("made/kjudge-*-linux-*.tar.zst")
        call("cmake", "-E", "tar", "xf", tarball, cwd=folder)
        shutil.rmtree(folder / "made")
        (unpacked,) = folder.iterdir()
        yield unpacked.rename(folder / "moved here")


@pytest.fixture
def user(prefix):
    return Account.ordinary(prefix.parent, PATH=f"{prefix}/bin:{SYSTEM_PATH}")


def mapped_libraries(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return set(map(Path, re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)))


def test_an_ordinary_user_runs_the_main_job_on_the_bundled_libraries(prefix, user):
    # A cluster's modules put other builds of the same libraries on the path.
    decoy = user.home / "libabsl_status.so.20220623"
    decoy.write_text("not a library")
    user.env["LD_LIBRARY_PATH"] = user.home
    with user.serving("kjudged", "--devices", "cpu") as daemon:
        check_main_job(user)
        (worker,) = call("pgrep", "--parent", daemon.pid).stdout.split()
        assert Path(f"/proc/{worker}/exe").readlink() == prefix / "bin/kjudge-worker"
        libraries = mapped_libraries(daemon.pid) | mapped_libraries(worker)
    assert {path.parent for path in libraries if not GLIBC.match(path.name)} == {
        prefix / "lib/kjudge"
    }


def test_it_has_notices_and_neither_glibc_nor_nvidias_libraries(prefix):
    bundled = [path.name for path in (prefix / "lib/kjudge").iterdir()]
    assert not [name for name in bundled if GLIBC.match(name) or re.match("libcu[db]|libnv", name)]
    notices = prefix / "share/doc/kjudge/notices"
    listed = re.findall(r"^(\S+): \S+ \S+$", (notices / "README").read_text(), re.MULTILINE)
    assert {"libstdc++6", "libsqlite3-0", "libblis4-openmp", "libxsmm-dev"} <= set(listed)
    assert all((notices / package).stat().st_size > 100 for package in listed)
    assert (notices / "common-licenses/Apache-2.0").is_file()


@pytest.mark.skipif(not (BIN / "libkjudge-cuda.so").exists(), reason="built without CUDA")
def test_a_worker_finds_the_moved_cuda_module(prefix, user):
    (user.home / "driver.c").write_text(DRIVER_WITH_ONE_GPU)
    call("cc", "-shared", "-o", "libcuda.so.1", "driver.c", cwd=user.home, umask=0o022)
    trace = {"LD_LIBRARY_PATH": user.home, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "trace"}
    # It gets no further than loading the module, since the driver only lists a device.
    user.call("kjudged", "--devices", "cuda", env=trace, status=1)
    traces = "".join(path.read_text() for path in user.home.glob("trace.*"))
    assert f"calling init: {prefix}/bin/../lib/kjudge/libkjudge-cuda.so" in traces


SRUN = """#!/bin/sh
case $1 in --cpus-per-task=*) export TASK_CPUS="${1#*=}" && shift ;; esac
exec "$@"
"""


class Cluster:
    """A stand-in for srun starts one task, in this process's place."""

    def __init__(self, prefix, user):
        self.user = user
        self.script = prefix / "share/kjudge/job.sbatch"
        self.exports = user.home / "kjudge-exports"
        self.local = user.home / "local"
        user.call("mkdir", self.local)
        srun = user.home / "srun"
        srun.write_text(SRUN)
        srun.chmod(0o755)
        user.env |= {"PATH": f"{user.home}:{user.env['PATH']}", "TMPDIR": self.local}
        # Tasks use the CPU only, and a daemon starts sooner without the software GPU.
        user.env["VK_ICD_FILENAMES"] = "/dev/null"

    def submit(self, number, task, **allocation):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = {"SLURM_JOB_ID": number, "SLURM_JOB_NUM_NODES": 1} | allocation
        command = [self.script, "sh", "-c", task]
        return self.user.spawn(*command, env=env, start_new_session=True, **pipes)


def test_slurm_jobs_pass_their_measurements_on_even_when_cancelled(prefix, user):
    cluster = Cluster(prefix, user)
    tunes = [f"kjudge tune {p} --threads 1 --budget 2 --json" for p in (PRODUCT, "neg f32:64")]
    cancelled = cluster.submit(1, f"{tunes[0]} && touch tuned && exec sleep 60")
    try:
        eventually(lambda: (user.home / "tuned").exists() or cancelled.poll() is not None)
        assert list(cluster.local.glob("*/store/store.sqlite"))
        failed = cluster.submit(2, f"{tunes[1]} && exit 7")
        assert failed.communicate(timeout=120)[0].count('"timed":0') == 0
        assert failed.returncode == 7
    finally:
        os.killpg(cancelled.pid, signal.SIGTERM)
        log = cancelled.communicate(timeout=60)[1]
    assert cancelled.returncode == 143, log
    assert len(list(cluster.exports.iterdir())) == 2, log

    damaged = cluster.exports / "damaged.jsonl"
    damaged.write_text("{")
    task = f'{tunes[0]} && {tunes[1]} && echo "job $KJUDGE_JOB on $TASK_CPUS CPUs"'
    last = cluster.submit(3, task, SLURM_CPUS_PER_TASK=6)
    printed, log = last.communicate(timeout=120)
    assert last.returncode == 0, log
    assert printed.count('"timed":0') == 2
    assert "job slurm-3 on 6 CPUs" in printed
    assert sorted(path.name[:2] for path in cluster.exports.iterdir()) == ["3-", "da"]
    assert not list(cluster.local.iterdir())


def test_the_slurm_script_refuses_several_nodes_before_it_starts_anything(prefix, user):
    cluster = Cluster(prefix, user)
    refused = cluster.submit(1, "echo ran", SLURM_JOB_NUM_NODES=2)
    printed, log = refused.communicate(timeout=60)
    assert (refused.returncode, printed) == (2, "")
    assert "has 2 nodes" in log
    assert "--nodes=1" in log
    assert not cluster.exports.exists()


def test_the_slurm_script_says_how_to_use_it(prefix, user):
    assert "usage" in user.call(prefix / "share/kjudge/job.sbatch", status=2).stderr
