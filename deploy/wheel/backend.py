"""scikit-build-core and then auditwheel, so that pip makes the very wheel that is published."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

# They must suit the driver, and PyTorch's wheels bring them.
_NVIDIA_LIBRARIES = "libcu*"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # The system's compilers, which suit its libraries, and not those that built this Python.
    os.environ.setdefault("CC", "cc")
    os.environ.setdefault("CXX", "c++")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            plain = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        except SystemExit:
            sys.exit(_advice())
        repair = [sys.executable, "-m", "auditwheel", "repair", "--exclude", _NVIDIA_LIBRARIES]
        subprocess.run([*repair, "--wheel-dir", Path(scratch, "repaired"), plain], check=True)
        (wheel,) = Path(scratch, "repaired").iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def _advice() -> str:
    script = 'source deploy/packages.sh && missing_among "${build_packages[@]}"'
    missing = " ".join(subprocess.check_output(["bash", "-c", script], text=True).split())
    lines = ["kjudge's programs could not be built."]
    if missing and shutil.which("dpkg-query"):
        lines += ["These packages are missing:", f"  sudo apt-get install {missing}"]
    elif missing:
        lines += ["They need what Debian 12 has in these packages:", f"  {missing}"]
    lines += ["The client alone needs no compiler: add #subdirectory=client/python to the URL."]
    return "\n".join(lines)
