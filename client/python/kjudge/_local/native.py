"""Loads the native module, and states its types. client/native has its source."""

import ctypes
import functools
import importlib.util
import os
import shutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import kjudge
from kjudge.errors import Refused

_NAME = "kjudge_kernels"
_FILE = f"{_NAME}.abi3.so"
_IN_THE_WHEEL = Path(__file__).parents[1] / "_native/lib/kjudge" / _FILE

Fields = dict[str, Any]  # Of a message.


class Plan(Protocol):
    """A kernel that is set up for a problem. It takes the addresses of first elements."""

    def run(self, inputs: Sequence[int], output: int, stream: int, /) -> None: ...
    def overlaps(self, inputs: Sequence[int], output: int, /) -> bool: ...
    def copies_inputs(self) -> bool: ...

    # Each of these gives a Finding's `failure`, `reason` and `error`.
    def check_edges(self) -> Fields: ...
    def verify(self, seeded: object, /) -> Fields: ...
    def check_run(self, inputs: Sequence[int], output: int, run_ns: int, /) -> Fields: ...


class Device(Protocol):
    def device_class(self) -> Fields: ...
    def calibrate(self) -> Fields: ...
    def kernels(self, op: str, /) -> list[Fields]: ...
    def offers(self, line: str, /) -> dict[str, int]: ...
    def plan(self, line: str, name: str, revision: int, /) -> Plan | None: ...


class WarmCalls(Protocol):
    def learn(self, kind: type, to_capsule: Callable[[Any], object] | None, /) -> None: ...
    def run(self, context: int, out: Any, tensors: tuple[Any, ...], /) -> Any: ...
    def put(
        self,
        context: int,
        out: Any,
        tensors: tuple[Any, ...],
        plan: Plan | None,
        allocate_stream_key_and_pick: tuple[Any, Any, Hashable, Any],
        /,
    ) -> None: ...


class Module(Protocol):
    version: str
    Device: Callable[[str, int], Device]
    SeededProblem: Callable[[str], object]
    WarmCalls: Callable[[Mapping[Hashable, Any], bool], WarmCalls]

    def output_of(self, line: str, /) -> tuple[str, list[int]]: ...
    def evict(self, address: int, size: int, /) -> None: ...


def _find() -> Path:
    """In the wheel, or else beside the daemon of a checkout's build."""
    daemon = shutil.which("kjudged")
    for path in (_IN_THE_WHEEL, *([Path(daemon).resolve().with_name(_FILE)] if daemon else [])):
        if path.exists():
            return path
    raise Refused(
        "this is kjudge's client alone, which has no kernels to run here; install its wheel, or "
        "put the build/bin that tests/run makes on PATH"
    )


def _share_torchs_threads() -> None:
    """With torch's OpenMP loaded first, there is one pool, whatever the order of imports."""
    torch = importlib.util.find_spec("torch")
    for library in Path(torch.origin).parent.glob("lib/libgomp*") if torch and torch.origin else ():
        ctypes.CDLL(str(library), os.RTLD_GLOBAL)


@functools.cache
def load() -> Module:
    """Raises Refused, with the cause."""
    path = _find()
    _share_torchs_threads()
    spec = importlib.util.spec_from_file_location(_NAME, path)
    assert spec is not None
    assert spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise Refused(f"cannot load {path}: {error}") from error
    if module.version != kjudge.__version__:
        raise Refused(f"{path} is of kjudge {module.version}, and this is {kjudge.__version__}")
    return cast(Module, module)
