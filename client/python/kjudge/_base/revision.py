"""A variant's revision: equal in every process, and different after an edit that could matter."""

import contextlib
import dis
import enum
import functools
import hashlib
import importlib.metadata
import inspect
import re
import sys
import sysconfig
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from kjudge._base.arguments import spell_value
from kjudge._base.arrays import is_module

LIBRARIES = ("numpy", "torch", "triton")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_SCALARS = (bool, int, float, complex, str, bytes, type(None), enum.Enum)


class UnreadableSource(Exception):
    pass


@functools.cache
def _installed_version(package: str) -> str:
    # torch's nightly and ROCm builds bring Triton under other names.
    for name in (package, f"pytorch-{package}", f"pytorch-{package}-rocm", f"{package}-rocm"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name)
    return ""


@functools.cache
def _is_as_installed(package: str, version: str) -> bool:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, OSError):
        file = importlib.metadata.distribution(package).locate_file(f"{package}/version.py")
        return re.search(f"['\"]{re.escape(version)}['\"]", file.read_text()) is not None
    return False


def _version_of(package: str) -> str:
    """With its build's suffix, and the same whether or not the package has been imported.

    PyPI has one build of a release and allows it no suffix, though `__version__` may have one.
    """
    installed = _installed_version(package)
    loaded = str(getattr(sys.modules.get(package), "__version__", None) or installed)
    release, _, build = loaded.partition("+")
    same_release = release == installed.partition("+")[0]
    return (
        installed if same_release and (not build or _is_as_installed(package, loaded)) else loaded
    )


def _package_of(value: Any) -> str:
    owner = getattr(value, "__objclass__", value)
    module = getattr(owner, "__module__", None) or type(owner).__module__
    return str(module).partition(".")[0]


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


# Kept, so that a file that is edited while the program runs does not change what was loaded.
_sources: dict[tuple[str, types.CodeType], str | None] = {}


def source_of(code: types.CodeType) -> str | None:
    key = (code.co_filename, code)
    if key not in _sources:
        try:
            _sources[key] = textwrap.dedent(inspect.getsource(code))
        except (OSError, TypeError, SyntaxError):
            _sources[key] = None
    return _sources[key]


@functools.lru_cache(maxsize=1024)
def _steps_of(code: types.CodeType) -> tuple[tuple[str, Any], ...]:
    """Each instruction and its argument. A library's kernels share most of their helpers."""
    steps = ((step.opname, step.argval) for step in dis.get_instructions(code))
    return tuple(step for step in steps if step[0] != "EXTENDED_ARG")


def _globals_read(function: types.FunctionType) -> Iterator[Any]:
    """Each global that it names, followed through modules as in `kernels.matmul`."""
    missing = object()
    closure = dict(_closure_of(function))
    for code in code_objects(function.__code__):
        value: Any = missing
        for step, name in _steps_of(code):
            if step == "LOAD_GLOBAL":
                value = function.__globals__.get(name, missing)
            elif step == "LOAD_DEREF":
                held = closure.get(name)
                value = held if inspect.ismodule(held) else missing
            elif step in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(value):
                foreign = value.__name__.partition(".")[0] in LIBRARIES
                value = missing if foreign else vars(value).get(name, missing)
            else:
                value = missing
            if value is not missing:
                yield value


def _closure_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Leaves out the variables that it assigns to, such as counters."""
    assigned = {
        name
        for code in code_objects(function.__code__)
        for step, name in _steps_of(code)
        if step == "STORE_DEREF"
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # An empty cell.
            if name not in assigned:
                yield name, cell.cell_contents


def _methods_of(kind: type) -> dict[str, types.FunctionType]:
    own = [b for b in kind.__mro__ if _package_of(b) not in (*LIBRARIES, "builtins", "kjudge")]
    members = {name: member for base in reversed(own) for name, member in vars(base).items()}
    plain = {n: getattr(m, "__func__", getattr(m, "fget", m)) for n, m in members.items()}
    return {name: method for name, method in plain.items() if inspect.isfunction(method)}


def _is_triton_kernel(value: Any) -> bool:
    ours = any(_package_of(kind) == "triton" for kind in type(value).__mro__)
    return ours and hasattr(value, "fn")


def home_of(variant: Any) -> str:
    """Its own package, which is read even if it is installed."""
    while isinstance(variant, functools.partial):
        variant = variant.func
    return _package_of(variant)


def is_foreign(module: str, file: str, home: str) -> bool:
    """Whether code is another package's than `home`, and so counts by its version alone."""
    package = module.partition(".")[0]
    installed = "-packages/" in file or file.startswith((_STANDARD_LIBRARY, "<frozen"))
    return package in (*LIBRARIES, "kjudge") or (installed and package != home)


def is_library(value: Any) -> bool:
    """Whether it is a Python module that came with Python, or is one of LIBRARIES."""
    return inspect.ismodule(value) and (
        value.__name__.partition(".")[0] in (*LIBRARIES, *sys.stdlib_module_names)
    )


def is_constant(value: Any) -> bool:
    kind = type(value)
    frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    return isinstance(value, (*_SCALARS, np.generic)) or frozen or kind.__name__ == "dtype"


class _Fingerprint:
    def __init__(self, home: str) -> None:
        self.hash = hashlib.sha256()
        self._home = home
        self._seen: dict[tuple[int, bool], Any] = {}

    def text(self, *parts: object) -> None:
        self.hash.update(ascii(parts).encode())

    def constant(self, value: Any, containers: bool = False) -> None:
        """Mutable objects are state, not constants; with `containers`, lists and dicts count."""
        kind = type(value)
        if isinstance(value, _SCALARS):
            self.text(kind.__name__, value.name if isinstance(value, enum.Enum) else value)
        elif isinstance(value, frozenset) or (containers and isinstance(value, set)):
            self.text(sorted(spell_value(item) for item in value))
        elif isinstance(value, tuple) or (containers and isinstance(value, list)):
            self.text(len(value))
            for item in value:
                self.constant(item, containers)
        elif containers and isinstance(value, dict):
            self.constant(sorted(value.items(), key=lambda item: str(item[0])), containers)
        elif getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
            self.constant(tuple(getattr(value, name) for name in value.__dataclass_fields__))
        elif kind.__name__ == "constexpr":
            self.constant(value.value)
        elif callable(value):
            self.code(value, required=False, own=True)
        else:
            self.text(spell_value(value) if _package_of(kind) in LIBRARIES else kind.__name__)

    def code(self, value: Any, required: bool, own: bool) -> None:
        """With `own`, its parameters and closure constants count too; a helper's do not."""
        if (id(value), own) in self._seen:
            return
        self._seen[id(value), own] = value
        if isinstance(value, functools.partial):
            self.code(value.func, required, own)
            self.constant((value.args, value.keywords) if own else (), containers=True)
        elif inspect.ismethod(value):
            self.code(value.__func__, required, own)
            if inspect.isclass(value.__self__):
                self._class(value.__self__)
            else:
                self._instance(value.__self__, {value.__name__}, False, own)
        elif _is_triton_kernel(value):
            self._triton_kernel(value, required)
        elif inspect.isfunction(value):
            self._function(value, required, own)
        elif inspect.isclass(value):
            self._class(value)
        else:
            self._object(value, required, own)

    def _triton_kernel(self, kernel: Any, required: bool) -> None:
        configs = [config.all_kwargs() for config in getattr(kernel, "configs", ())]
        self.constant((configs, getattr(kernel, "values", None)), containers=True)
        if not inspect.isfunction(kernel.fn):
            self.code(kernel.fn, required, own=True)
            return
        if hasattr(kernel, "src"):  # As it was when the kernel was made, whatever the file has now.
            _sources[kernel.fn.__code__.co_filename, kernel.fn.__code__] = kernel.src
        self._function(kernel.fn, required, own=True, always=True)
        # Triton compiles the globals that a kernel reads into it.
        for value in _globals_read(kernel.fn):
            if isinstance(value, _SCALARS) or type(value).__name__ in ("constexpr", "dtype"):
                self.constant(value)

    def _function(
        self, function: types.FunctionType, required: bool, own: bool, always: bool = False
    ) -> None:
        if hasattr(function, "__wrapped__"):
            self.code(function.__wrapped__, required, own)
        module = str(function.__globals__.get("__name__"))
        if is_foreign(module, function.__code__.co_filename, self._home) and not always:
            package = module.partition(".")[0]
            version = getattr(sys.modules.get(package), "__version__", "")
            self.text(
                function.__code__.co_name,
                "" if package in (*LIBRARIES, "kjudge") else str(version),
            )
            return
        source = source_of(function.__code__)
        if source is None and required:
            raise UnreadableSource
        if source is None or function.__code__.co_name == "<lambda>":
            # A lambda's source is its whole line, with any other variants on it.
            for code in code_objects(function.__code__):
                self.text(code.co_code, code.co_names)
                self.constant(tuple(c for c in code.co_consts if not inspect.iscode(c)))
        else:
            self.text(source)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for value in (*defaults, *dict(_closure_of(function)).values()):
            if own:
                self.constant(value)
            elif callable(value):
                self.code(value, required=False, own=False)
        for value in _globals_read(function):
            if callable(value):
                self.code(value, required=False, own=False)

    def _class(self, kind: type) -> None:
        self.text(kind.__name__)
        for _, method in sorted(_methods_of(kind).items()):
            self.code(method, required=False, own=False)

    def _instance(self, value: Any, entries: set[str], required: bool, own: bool) -> None:
        """Only the methods and attributes that its entry points name, and not `self.rank`."""
        self.text(type(value).__name__)
        methods = _methods_of(type(value))
        named, read = set(entries), set[str]()
        while unread := sorted((named & methods.keys()) - read):
            for name in unread:
                self.code(methods[name], required and name in entries, own=False)
                named.update(*(code.co_names for code in code_objects(methods[name].__code__)))
            read.update(unread)
        fields = getattr(value, "__dict__", {}) if own and (read or is_module(value)) else {}
        for name, attribute in sorted((fields | fields.get("_modules", {})).items()):
            # A library's own module, such as torch.nn.Conv2d, is all of its settings.
            public = not name.startswith("_") and name != "training"
            if public and (name in named or not read):
                self.constant(attribute)

    def _object(self, value: Any, required: bool, own: bool) -> None:
        if hasattr(value, "__wrapped__"):
            self.code(value.__wrapped__, required, own)
            return
        if not inspect.isfunction(
            inspect.getattr_static(type(value), "__call__", None)
        ) and callable(value):
            # Compiled code. torch's is covered by torch's version.
            if inspect.isclass(owner := getattr(value, "__self__", None)) and _methods_of(owner):
                self._class(owner)  # An autograd function's `apply`.
            elif required and _package_of(value) != "torch":
                raise UnreadableSource
            self.text(getattr(value, "__name__", type(value).__name__))
            return
        if type(value).__name__ == "CustomOpDef":
            self.constant((value._init_fn, value._backward_fn))
            return
        if isinstance(name := getattr(value, "__name__", None), str):
            self.text(name)
        self._instance(value, {"__call__", "forward"}, required, own)

    def number(self) -> int:
        return int.from_bytes(self.hash.digest()[:8], "little")


def revision_of(variant: Any, stated: str | None, *parameters: Any, builds: bool = True) -> int:
    """A stated revision takes the place of the variant's own code and constants.

    A lock file with no `check_version` has revisions that were made without `builds`.
    """
    fingerprint = _Fingerprint(home_of(variant))
    versions = [_version_of(package) for package in LIBRARIES]
    fingerprint.text([v if builds else v.partition("+")[0] for v in versions], stated)
    if stated is None:
        fingerprint.code(variant, required=True, own=True)
    fingerprint.constant(parameters, containers=True)
    return fingerprint.number()


def fingerprint_of(*values: Any) -> int:
    """Of plain values, and of lists, sets and dicts of them."""
    fingerprint = _Fingerprint("")
    fingerprint.constant(values, containers=True)
    return fingerprint.number()
