"""The platform wheel, as an ordinary user gets it with pip and uses it outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest
import torch
from harness import BIN, ROOT
from installed import SYSTEM_PATH, Account, call, check_main_job, needs, public_folder
from launches import ON_LOOPBACK, torchrun
from own_daemon import daemons_under, stop_daemons_under
from test_tarball import DRIVER_WITH_ONE_GPU, mapped_libraries

import kjudge

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
LIBRARIES = re.findall(
    r"^(?:torch|triton|einops|fla-core|liger-kernel)==.*",
    (ROOT / "tests/requirements.txt").read_text(),
    re.MULTILINE,
)
LIBRARIES.append("transformers==5.27.1")
# How this machine reaches packages and models, and caches compiles.
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if re.match("PIP_|HF_HUB_|SSL_|REQUESTS_|CMAKE_|CCACHE_|(?i:https?_proxy|no_proxy)", name)
}
ON_EVERY_SYSTEM = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so.*")


def patiently(user, *command, status=0, **variables):
    """Returns its output and its errors together."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with user.spawn(*command, env=variables, **pipes) as process:
        try:
            printed = process.communicate(timeout=3600)[0]
        finally:
            process.terminate()
    assert process.returncode == status, printed
    return printed


def pip_install(user, *wanted, status=0):
    return patiently(
        user, "pip", "install", "--no-compile", "--no-cache-dir", *wanted, status=status
    )


def conda_create(prefix, *packages):
    command = ["micromamba", "create", "--yes", "--prefix", prefix, "--override-channels"]
    call(
        *command, "--channel", "conda-forge", "--always-copy", *packages, timeout=1800, umask=0o022
    )


def give(user, path):
    call("chown", "-R", "--reference", user.home, path)
    return path


def new_user(folder, kind="venv"):
    """With an empty environment of that kind on the PATH."""
    user = Account.ordinary(folder, **INHERITED, **ON_LOOPBACK)
    prefix = user.home / "env"
    if kind == "conda":
        conda_create(prefix, "python=3.12", "pip")
        give(user, prefix)
    else:
        user.call("/usr/bin/python3", "-m", "venv", prefix)
    user.env["PATH"] = f"{prefix}/bin:{SYSTEM_PATH}"
    return user


def repository_url(user):
    """Of a repository with the checkout's files as they are now."""
    repository = user.home / "repository"
    listing = call(
        "git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    for name in listing.stdout.split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name, follow_symlinks=False)
    git = [
        "git",
        "-C",
        give(user, repository),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@test",
    ]
    for step in (["init"], ["add", "."], ["commit", "--message", "all"]):
        user.call(*git, *step)
    return f"git+file://{repository}"


def installed_files(user):
    (record,) = user.home.glob("env/lib/python3.1?/site-packages/kjudge-*.dist-info/RECORD")
    return {line.split(",")[0] for line in record.read_text().splitlines()}


@pytest.fixture(scope="module")
def folder():
    with public_folder() as made:
        try:
            yield made
        finally:
            stop_daemons_under(made)


@pytest.fixture(scope="module")
def wheel(folder):
    call(ROOT / "deploy/package", "wheel", timeout=3600)
    made = ROOT.glob(f"dist/kjudge-{kjudge.__version__}-cp310-abi3-manylinux*.whl")
    copy = Path(shutil.copy(max(made, key=os.path.getmtime), folder))
    copy.chmod(0o644)
    return copy


@pytest.fixture(scope="module")
def without_torch(folder, wheel):
    user = new_user(folder)
    pip_install(user, wheel)
    return user


def test_the_programs_take_only_a_systems_basic_libraries_from_outside(without_torch, wheel):
    user = without_torch
    assert "started a daemon" in user.call("kjudge", "devices").stderr
    check_main_job(user)
    (daemon,) = daemons_under(user.home)
    (worker,) = call("pgrep", "--parent", daemon).stdout.split()
    libraries = mapped_libraries(daemon) | mapped_libraries(worker)
    outside = {path.name for path in libraries if user.home not in path.parents}
    assert not [name for name in outside if not ON_EVERY_SYSTEM.match(name)]
    stop_daemons_under(user.home)

    packed = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in packed if re.search("/lib(cu[db]|nv)", name)]
    assert "kjudge/_native/share/doc/kjudge/notices/libblis4-openmp" in packed


def test_python_starts_the_wheels_daemon_when_the_environment_is_not_activated(without_torch):
    user = without_torch
    source = "import numpy, kjudge; print(kjudge.Client().run('neg', numpy.ones(2, 'f4')))"
    ran = user.call(user.home / "env/bin/python", "-c", source, env={"PATH": SYSTEM_PATH})
    assert ran.stdout == "[-1. -1.]\n"
    assert "started a daemon" in ran.stderr
    stop_daemons_under(user.home)


def test_the_wheels_kernels_run_in_pythons_own_process(without_torch):
    run = "kjudge.Client().run('matmul', *numpy.ones((2, 2, 2), 'f4'), local=True).sum()"
    assert (
        without_torch.call("python", "-c", f"import numpy, kjudge; print({run})").stdout == "8.0\n"
    )
    stop_daemons_under(without_torch.home)


def test_a_launched_command_inherits_nothing_from_the_wheels_script(without_torch):
    show = ["sh", "-c", "grep SigIgn /proc/self/status; env | grep -v '^KJUDGE_\\|^PATH=' | sort"]
    launched = without_torch.call("kjudge", "launch", "--", *show)
    assert launched.stdout == without_torch.call(*show).stdout
    stop_daemons_under(without_torch.home)


@needs("micromamba", "patchelf")
def test_it_runs_on_the_glibc_that_its_name_promises(folder, wheel):
    """With the C++ library of RHEL 9 too."""
    assert "manylinux_2_34_x86_64" in wheel.name
    conda_create(
        old := folder / "old", "sysroot_linux-64=2.34", "libstdcxx-ng=11", "libgcc-ng=11", "zlib"
    )
    (glibc,) = old.glob("x86_64-*/sysroot/lib64")
    call("/usr/bin/python3", "-m", "zipfile", "--extract", wheel, folder / "unpacked", umask=0o022)
    programs = folder / "unpacked/kjudge/_native/bin"
    for program in programs.iterdir():
        program.chmod(0o755)
        call("patchelf", "--set-interpreter", glibc / "ld-linux-x86-64.so.2", program)
        call("patchelf", "--force-rpath", "--add-rpath", f"{glibc}:{old}/lib", program)
    user = Account.ordinary(folder, PATH=f"{programs}:{SYSTEM_PATH}", LD_BIND_NOW=1)
    user.call("kjudge", "devices")
    check_main_job(user)
    (daemon,) = daemons_under(user.home)
    (worker,) = call("pgrep", "--parent", daemon).stdout.split()
    assert all(
        folder in path.parents for path in mapped_libraries(daemon) | mapped_libraries(worker)
    )
    stop_daemons_under(user.home)


@pytest.mark.skipif(os.geteuid() != 0, reason="it hides a package in a private mount")
def test_pip_names_the_packages_that_a_build_lacks(folder):
    user = new_user(folder)
    url = repository_url(user)
    (user.home / "dpkg").mkdir()
    entries = Path("/var/lib/dpkg/status").read_text().split("\n\n")
    kept = [entry for entry in entries if not entry.startswith("Package: libcli11-dev\n")]
    (user.home / "dpkg/status").write_text("\n\n".join(kept))
    hide = 'mount -t tmpfs none /usr/share/cmake/CLI11 && exec "$@"'
    user.prefix = ["unshare", "--mount", "sh", "-c", hide, "sh", *user.prefix]
    user.env["DPKG_ADMINDIR"] = user.home / "dpkg"
    said = pip_install(user, url, status=1)
    assert "sudo apt-get install libcli11-dev\n" in said
    assert "#subdirectory=client/python" in said
    pip_install(user, f"{url}#subdirectory=client/python")
    assert not [name for name in installed_files(user) if "_native" in name]


def check_libraries_kernels(user):
    for name in ("launched_rank.py", "real_workloads.py"):
        give(user, shutil.copy(HERE / name, user.home))

    def run(name, *runner):
        user.call("mkdir", name)
        script = ["launched_rank.py", name, "softmax", "small_dyt"]
        said = patiently(user, *runner, *script, TRITON_INTERPRET=1)
        assert "KjudgeWarning" not in said
        reports = [torch.load(path) for path in sorted((user.home / name).iterdir())]
        shutil.rmtree(user.home / name)
        return reports

    (plain,) = run("plain", "python")
    first, second = (
        run(name, "kjudge", "launch", "--", "torchrun", *torchrun(4)[3:]) for name in ("1st", "2nd")
    )
    assert len(first) == len(second) == 4
    assert plain["timed"]
    assert Counter(t for rank in first for t in rank["timed"]) == Counter(plain["timed"])
    assert not any(rank["timed"] for rank in second)
    for rank in first + second:
        assert rank["launches"] == first[0]["launches"]
        torch.testing.assert_close(rank["steps"], plain["steps"], rtol=1e-4, atol=1e-4)


def check_compiled_model(user):
    script = give(user, shutil.copy(HERE / "compiled_model.py", user.home))

    def run(name, ranks):
        user.call("mkdir", name)
        launch = ["kjudge", "launch", "--", "torchrun", *torchrun(ranks)[3:]]
        assert "KjudgeWarning" not in patiently(user, *launch, script, name, "--layers", 1)
        return [json.loads(path.read_text()) for path in (user.home / name).glob("*.json")]

    (first, second), (fresh,) = run("both", 2), run("fresh", 1)
    tried = first["tried"] + second["tried"]
    assert len(tried) == len(set(tried)) >= 3
    assert fresh["tried"] == []
    assert first["bits"] == second["bits"] == fresh["bits"]
    assert fresh["error"] < 1e-4


def check_nvidias_libraries(user):
    (user.home / "driver.c").write_text(DRIVER_WITH_ONE_GPU)
    call("cc", "-shared", "-o", "libcuda.so.1", "driver.c", cwd=user.home, umask=0o022)
    trace = {"LD_LIBRARY_PATH": user.home, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "trace"}
    # It gets no further than loading the module, since the driver only lists a device.
    user.call("kjudged", "--devices", "cuda", env=trace, status=1)
    traces = "".join(path.read_text() for path in user.home.glob("trace.*"))
    loaded = {Path(path).resolve() for path in re.findall("calling init: (.*)", traces)}
    (cublas,) = user.home.glob("env/lib/python3.1?/site-packages/nvidia/cu13/lib/libcublas.so.13")
    assert cublas in loaded
    (module,) = [path for path in loaded if path.name == "libkjudge-cuda.so"]
    # cuDNN is opened only for a device that works, along the module's own path.
    folders = call("patchelf", "--print-rpath", module).stdout.strip().split(":")
    assert any(
        Path(f.replace("$ORIGIN", str(module.parent)), "libcudnn.so.9").exists() for f in folders
    )


ACCELERATED = """
import kjudge, torch
torch.set_num_threads(2)
plain, x = torch.nn.Linear(1024, 1024), torch.randn(8, 1024)
with torch.no_grad():
    wanted = plain(x)
    torch.testing.assert_close(kjudge.torch.accelerate(plain)(x), wanted)
print(kjudge.torch.summary(plain))
"""


def check_accelerated_model(user):
    said = patiently(
        user, "python", "-c", ACCELERATED, LD_DEBUG="bindings", LD_DEBUG_OUTPUT="bound"
    )
    assert "picks for the problems of Linear" in said
    bindings = max(user.home.glob("bound.*"), key=os.path.getsize).read_text()
    runtimes = re.findall(
        r"(?:kjudge_kernels|libdnnl|libblis)\S* .* to (\S+) .*`GOMP_parallel'", bindings
    )
    assert runtimes
    assert all("/torch/lib/" in path for path in runtimes), runtimes


def check_jobs(user):
    try:
        check_accelerated_model(user)
        check_libraries_kernels(user)
        check_compiled_model(user)
        assert len(daemons_under(user.home)) == 1
    finally:
        stop_daemons_under(user.home)
    if (BIN / "libkjudge-cuda.so").exists():
        check_nvidias_libraries(user)


@pytest.mark.parametrize("kind", ["venv", pytest.param("conda", marks=needs("micromamba"))])
def test_jobs_run_with_no_step_but_pip_install(folder, wheel, kind):
    user = new_user(folder, kind)
    pip_install(user, wheel, *LIBRARIES)
    check_jobs(user)
    shutil.rmtree(user.home)


def test_the_repositorys_url_gives_the_same(folder, without_torch):
    user = new_user(folder)
    pip_install(user, repository_url(user), *LIBRARIES)
    differing = installed_files(user) ^ installed_files(without_torch)
    assert not [name for name in differing if ".dist-info/" not in name]
    check_jobs(user)
