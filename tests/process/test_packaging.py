"""The Python package alone, as pip builds it. test_wheel.py has the platform wheel."""

import filecmp
import re
import shutil
import subprocess
import sys
import zipfile

import tomllib
from harness import PYTHON_ENV, ROOT

import kjudge

PACKAGE = ROOT / "client/python"

USE = """
import sys, numpy, kjudge
assert kjudge.__file__.startswith(sys.argv[1])
result = kjudge.Client().run("neg", numpy.ones(2, "f4"))
print(result, {"torch", "triton", "grpc"} & set(sys.modules))
"""


def pip(*arguments):
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)


def test_the_wheel_is_pure_typed_and_complete(tmp_path):
    pip("wheel", PACKAGE, "--wheel-dir", tmp_path)
    (wheel,) = tmp_path.glob(f"kjudge-{kjudge.__version__}-py3-none-any.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = (PACKAGE / "kjudge").rglob("*.*")
    assert packed - {"kjudge.pth"} == {
        str(p.relative_to(PACKAGE)) for p in sources if p.suffix != ".pyc"
    }
    assert {"kjudge/py.typed", "kjudge.pth"} <= packed
    assert re.search(rf"VERSION {kjudge.__version__} ", (ROOT / "CMakeLists.txt").read_text())


def test_both_wheels_describe_one_project():
    alone, whole = (tomllib.loads((at / "pyproject.toml").read_text()) for at in (PACKAGE, ROOT))
    whole["project"]["dependencies"].remove("nanobind-backend>=1.0")  # For its native module.
    assert alone["project"] == whole["project"]


def test_pip_installs_it_from_the_repositorys_url(serving, tmp_path):
    repository, target = tmp_path / "repository", tmp_path / "site"
    shutil.copytree(PACKAGE, repository / "client/python")
    shutil.copy(ROOT / "pyproject.toml", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "all"]):
        subprocess.run([*git, *step], check=True)
    pip("install", f"git+file://{repository}#subdirectory=client/python", "--target", target)
    env = PYTHON_ENV | {"PYTHONPATH": str(target), "KJUDGE_SERVER": serving.address}
    printed = subprocess.check_output([sys.executable, "-c", USE, target], env=env, text=True)
    assert printed == "[-1. -1.] set()\n"


def test_the_generated_messages_are_current(tmp_path):
    subprocess.run([PACKAGE / "generate", tmp_path], check=True)
    fresh = sorted(path.name for path in (tmp_path / "kjudge/v1").iterdir())
    same, *_ = filecmp.cmpfiles(tmp_path / "kjudge/v1", PACKAGE / "kjudge/v1", fresh, shallow=False)
    assert same == fresh, "run client/python/generate"
