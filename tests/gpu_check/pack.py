"""One archive with the check, the programs, and all that they need but glibc, CUDA and PyTorch."""

import lzma
import os
import platform
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from gpu_check.installation import (
    CUDA_MODULE,
    PACKAGE,
    REQUIRED,
    TESTS,
    WORKLOADS,
    Installation,
    needed_libraries,
)

TOP = "kjudge-gpu-check"
MOST_BYTES = 40 << 20
# glibc works only with the loader that it came with, and that is the other machine's.
LEFT_OUT = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl)"
    r"|lib(cuda|cudart|cublas|cublasLt|cudnn.*|nvrtc.*|nvJitLink))\.so"
)


def libraries_of(binaries: list[Path], env: dict[str, str]) -> dict[str, Path]:
    libraries = {}
    for binary in binaries:
        for name, path in needed_libraries(binary, env).items():
            if LEFT_OUT.match(Path(name).name):
                continue
            if path is None:
                raise ValueError(f"{binary.name} needs {name}, which is not installed")
            libraries[name] = path
    return libraries


def files_under(folder: Path, name: str) -> dict[str, Path]:
    found = (path for path in sorted(folder.rglob("*")) if "__pycache__" not in path.parts)
    return {f"{name}/{path.relative_to(folder)}": path for path in found if path.is_file()}


def python_packages(installation: Installation) -> dict[str, Path]:
    """kjudge, and fla-core with its licence, which a machine with PyTorch seldom has."""
    script = "import importlib.metadata as m; print(m.distribution('fla-core').locate_file(''))"
    command = [installation.python, "-c", script]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    if found.returncode != 0:
        raise ValueError(f"{installation.python} has no fla-core; name another with --python")
    site = Path(found.stdout.strip())
    members: dict[str, Path] = {}
    for folder in (installation.packages / "kjudge", site / "fla", *site.glob("fla_core-*")):
        members |= files_under(folder, f"python/{folder.name}")
    return members


def members_of(installation: Installation, scratch: Path) -> dict[str, Path]:
    built = [installation.programs / name for name in (*REQUIRED, *TESTS.values(), CUDA_MODULE)]
    binaries = [binary for binary in built if binary.exists()]
    members = {"gpu-check": PACKAGE.parent / "gpu-check"}
    members |= files_under(PACKAGE, "gpu_check") | python_packages(installation)
    members |= {f"workloads/{name}": installation.workloads / name for name in WORKLOADS}
    for binary in binaries:
        stripped = members[f"bin/{binary.name}"] = scratch / binary.name
        if subprocess.run(["strip", "-o", stripped, binary], check=False).returncode != 0:
            raise ValueError(f"{binary} could not be stripped")
    libraries = libraries_of(binaries, installation.environment())
    return members | {f"lib/{name}": path for name, path in sorted(libraries.items())}


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack(installation: Installation, archive: Path) -> str:
    """The archive appears only when it is whole, and small enough."""
    if not archive.parent.is_dir():
        raise ValueError(f"there is no folder {archive.parent}")
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        partial = Path(scratch) / "archive"
        with (
            lzma.open(partial, "wb", preset=1) as compressed,
            tarfile.open(fileobj=compressed, mode="w", dereference=True) as tar,
        ):
            for name, path in members_of(installation, Path(scratch)).items():
                tar.add(path, f"{TOP}/{name}", filter=without_owner)
        size = partial.stat().st_size
        if size >= MOST_BYTES:
            raise ValueError(f"the archive would be {size / 2**20:.1f} MiB, and must be under 40")
        os.replace(partial, archive)
    return (
        f"Wrote {archive}, {size / 2**20:.1f} MiB. On a machine with Python 3.10 and "
        f"glibc {platform.libc_ver()[1]} or later:\n"
        f"  python3 -m tarfile -e {archive.name} && {TOP}/gpu-check"
    )
