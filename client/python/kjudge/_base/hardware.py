"""What this process can learn of its machine and devices."""

import contextlib
import copy
import ctypes
import functools
import os
import re
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from kjudge._base.problem import is_printable
from kjudge.v1 import types_pb2

_MOST_COMPILES = 16  # Each can take a gigabyte.
_MOST_THREADS = 4096

# Highway's targets, best first, so that a CPU's class is the one that workers report.
_X86_TARGETS = {
    "avx3": {"avx512f", "avx512vl", "avx512dq", "avx512bw"},
    "avx2": {"avx2", "fma", "bmi2", "f16c"},
    "sse4": {"sse4_2", "aes", "pclmulqdq"},
}


@dataclass(frozen=True)
class Device:
    name: str  # "cpu", "cuda:0".
    uuid: str
    device_class: types_pb2.DeviceClass

    @property
    def backend(self) -> str:
        return self.device_class.backend

    @property
    def class_name(self) -> str:
        """As DeviceClass::Name spells it."""
        kind = self.device_class
        parts = [_slug(kind.backend), _slug(kind.model), _slug(kind.architecture)]
        if kind.cache_bytes:
            parts.append(f"{kind.cache_bytes // 1024}k")
        if kind.multiprocessors:
            parts.append(f"{kind.multiprocessors}sm")
        return "/".join([*parts, _slug(kind.driver)] if kind.driver else parts)


def _slug(text: str) -> str:
    lower = text.encode().lower()  # Of ASCII letters alone.
    return re.sub(rb"[^a-z0-9._\x80-\xff]+", b"-", lower).strip(b"-").decode()


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def host_name() -> str:
    name = socket.gethostname()
    return name if name and is_printable(name) else "localhost"


@functools.cache
def machine_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id") or host_name()


def _cgroup_cpus() -> int:
    cpus = _MOST_THREADS
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "cpu", "cpu,cpuacct"):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (Path(group), *Path(group).parents):
            directory = f"/sys/fs/cgroup/{controllers}{level}"
            quota, _, period = " ".join(_read(f"{directory}/{f}") for f in files).partition(" ")
            if quota.isdecimal() and period.isdecimal() and int(period) > 0:
                cpus = min(cpus, max(int(quota) // int(period), 1))
    return cpus


def thread_budget() -> int:
    """OMP_NUM_THREADS, else the affinity, capped by the cgroup quota."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), _MOST_THREADS)
    return min(len(os.sched_getaffinity(0)), _cgroup_cpus())


def compile_threads() -> int:
    """This process's share of the CPUs. Under torchrun, OMP_NUM_THREADS is no guide to it."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    if not (ranks.isdecimal() and int(ranks) > 1):
        return min(thread_budget(), _MOST_COMPILES)
    cpus = min(len(os.sched_getaffinity(0)), _cgroup_cpus())
    return max(min(cpus // int(ranks), _MOST_COMPILES), 1)


@functools.cache
def cpu() -> Device:
    fields: dict[str, str] = {}
    for line in _read("/proc/cpuinfo").splitlines():
        name, _, value = line.partition(":")
        fields.setdefault(name.strip(), value.strip())
    parts = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    flags = set(fields.get("flags", "").split())
    other = "neon" if "asimd" in fields.get("Features", "") else "scalar"
    sizes = [_read(f"/sys/devices/system/cpu/cpu0/cache/index{i}/size") for i in range(8)]
    device_class = types_pb2.DeviceClass(
        backend="cpu",
        model=" ".join(fields[part] for part in parts if fields.get(part)) or "unknown",
        architecture=next((n for n, needs in _X86_TARGETS.items() if needs <= flags), other),
        cache_bytes=max((int(s[:-1]) << 10 for s in sizes if re.fullmatch(r"\d+K", s)), default=0),
    )
    return Device("cpu", machine_id(), device_class)


def _cuda_driver() -> str:
    version = ctypes.c_int(0)
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}" if version.value else ""


@functools.cache
def device_named(name: str) -> Device:
    """A device of torch's, such as "cuda:0". An empty name is the CPU."""
    if not name:
        return cpu()
    torch = sys.modules["torch"]
    backend = name.partition(":")[0]
    describe = getattr(getattr(torch, backend, None), "get_device_properties", None)
    properties = describe(name) if describe else None
    device_class = types_pb2.DeviceClass(
        backend=backend,
        model=getattr(properties, "name", cpu().device_class.model),
        multiprocessors=getattr(properties, "multi_processor_count", 0),
        driver=str(getattr(properties, "driver_version", "")),
    )
    if properties is not None and backend == "cuda":
        hip = torch.version.hip
        capability = f"sm_{properties.major}{properties.minor}"
        device_class.architecture = properties.gcnArchName if hip else capability
        device_class.cache_bytes = properties.L2_cache_size
        device_class.driver = hip or _cuda_driver()
    return Device(name, str(getattr(properties, "uuid", f"{machine_id()}/{name}")), device_class)


def without_gpu_cache(device: Device) -> Device:
    """As a coarse lock file names it."""
    device_class = copy.copy(device.device_class)
    if device_class.backend != "cpu":
        device_class.cache_bytes = 0
    return Device(device.name, device.uuid, device_class)
