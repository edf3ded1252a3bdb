"""Where the programs and their libraries are: in a build, or in an unpacked archive."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CUDA_MODULE = "libkjudge-cuda.so"
REQUIRED = ("kjudged", "kjudge-worker", "kjudge", "kjudge-bench")
TESTS = {
    "cuda": "kjudge-cuda-tests",
    "vulkan": "kjudge-vulkan-tests",
    "cpu": "kjudge-conformance-tests",
}
WORKLOADS = ("gpu-products.txt", "gpu-bandwidth.txt")


def needed_libraries(binary: Path, env: dict[str, str]) -> dict[str, Path | None]:
    """None for one that the loader does not find."""
    listed = subprocess.run(["ldd", binary], capture_output=True, text=True, env=env, check=False)
    lines = re.findall(r"^\s*(\S+) => (?:not found|(.+) \(0x\w+\))$", listed.stdout, re.MULTILINE)
    return {name: Path(path) if path else None for name, path in lines}


def toolkit_folders() -> list[Path]:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [Path(home) for home in homes if home]
    if nvcc := shutil.which("nvcc"):
        folders.append(Path(nvcc).resolve().parents[1])
    return folders


def nvidia_library_folders() -> list[Path]:
    """Of a toolkit, then of the wheels that PyTorch brings."""
    folders = [home / name for home in toolkit_folders() for name in ("lib64", "lib")]
    folders += [folder for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))]
    wanted = ("libcublas.so.*", "libcudnn.so.*", "libnvrtc.so.*")
    return [folder for folder in folders if any(any(folder.glob(name)) for name in wanted)]


@dataclass(frozen=True)
class Installation:
    programs: Path
    workloads: Path
    libraries: Path | None  # Those of an archive.
    packages: Path  # Holds Python's kjudge, and in an archive fla.
    python: str  # One with PyTorch.

    @staticmethod
    def find(programs: Path | None, python: str | None) -> "Installation":
        home = PACKAGE.parent
        if (home / "bin").is_dir():
            folders = (programs or home / "bin", home / "workloads", home / "lib", home / "python")
            found = Installation(*folders, python or sys.executable)
        else:
            built = Path(os.environ.get("KJUDGE_BIN", home.parent / "build/bin"))
            venv = home.parent / "build/venv/bin/python"
            found = Installation(
                programs or built,
                home.parent / "deploy/workloads",
                None,
                home.parent / "client/python",
                python or (str(venv) if venv.exists() else sys.executable),
            )
        if shutil.which(found.python) is None:
            raise ValueError(f"there is no program {found.python}")
        for name in REQUIRED:
            if not (found.programs / name).is_file():
                raise ValueError(
                    f"{found.programs} has no {name}; build with -DKJUDGE_BUILD_TESTS=ON, "
                    "or name the folder with --bin"
                )
        return found

    def environment(self, *, with_nvidia: bool = False) -> dict[str, str]:
        # The check has its own daemon, whatever the shell is set up for.
        own: tuple[str, ...] = ("KJUDGE_SERVER", "KJUDGE_JOB", "KJUDGE_LOCK", "KJUDGE_CUDA_MODULE")
        own += ("KJUDGE_INSTALL", "KJUDGE_SETTINGS", "KJUDGE_ON_UNREACHABLE")
        env = {name: value for name, value in os.environ.items() if name not in own}
        path = [self.libraries, env.get("LD_LIBRARY_PATH")]
        path += nvidia_library_folders() if with_nvidia else []
        if any(path):
            env["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in path if folder)
        return env
