"""Poisons the memory that a variant allocates, which may otherwise hold an earlier answer."""

import contextlib
import ctypes
import functools
import importlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._judging import elements

_UNINITIALISED = frozenset(
    ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
)
_RECYCLED_BLOCKS = 3

_Malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_SET_HANDLER, _GET_HANDLER = 304, 305  # In NumPy's C API.
_CAPSULE_NAME = b"mem_handler"


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", ctypes.c_void_p),
        ("malloc", _Malloc),
        ("others", ctypes.c_void_p * 3),
    )


@functools.cache
def _numpy_poisoner() -> tuple[Any, Any]:
    """NumPy's function to set an allocator, and its own allocator with a poisoning `malloc`."""
    anything, address, text = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p
    open_capsule = ctypes.PYFUNCTYPE(address, anything, text)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    make_capsule = ctypes.PYFUNCTYPE(anything, address, text, address)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    table = importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API
    api = ctypes.cast(open_capsule(table, None), ctypes.POINTER(address))
    current = ctypes.PYFUNCTYPE(anything)(api[_GET_HANDLER])()
    usual = _Handler.from_address(open_capsule(current, _CAPSULE_NAME))
    # With the GIL held, which guards NumPy's cache of small blocks.
    allocate = ctypes.PYFUNCTYPE(address, address, ctypes.c_size_t)(
        ctypes.cast(usual.malloc, address).value or 0
    )

    def malloc(context: int, size: int) -> Any:
        block = allocate(context, size)
        return block and ctypes.memset(block, 0xFF, size)

    handler = _Handler.from_buffer_copy(usual)
    handler.malloc = _Malloc(malloc)
    # Arrays point at it for as long as they live, which may be past this module's end.
    ctypes.pythonapi.Py_IncRef(anything((handler, current, _CAPSULE_NAME)))
    capsule = make_capsule(ctypes.addressof(handler), _CAPSULE_NAME, None)
    return ctypes.PYFUNCTYPE(anything, anything)(api[_SET_HANDLER]), capsule


@functools.cache
def _torch_poisoner() -> Any:
    torch = sys.modules["torch"]

    class Poisoning(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(
            self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **kwargs or {})
            if torch.compiler.is_compiling():
                return result
            name = getattr(function, "__name__", "")
            if name in _UNINITIALISED and arrays.is_torch(result) and arrays.is_plain(result):
                elements.poison(result.data)
            return result

    return Poisoning


@contextlib.contextmanager
def poisoned(in_torch: bool) -> Iterator[None]:
    """Meanwhile `numpy.empty` and its kin, and with `in_torch` torch's, give poisoned memory."""
    set_handler, handler = _numpy_poisoner()
    before = set_handler(handler)
    try:
        with (
            _torch_poisoner()() if in_torch and "torch" in sys.modules else contextlib.nullcontext()
        ):
            yield
    finally:
        set_handler(before)


def poison_recycled(outputs: Iterable[Any]) -> None:
    """For compiled code: poisons the blocks that torch would hand out next for such outputs."""
    plain = [output for output in outputs if arrays.is_torch(output) and arrays.is_plain(output)]
    blocks = [output.new_empty(output.shape) for output in plain * _RECYCLED_BLOCKS]
    for block in blocks:
        elements.poison(block)
