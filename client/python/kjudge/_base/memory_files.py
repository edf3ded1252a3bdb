"""Files in memory. Builds of Python for an old C library, such as conda-forge's, have no calls."""

import ctypes
import fcntl
import mmap
import os

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _SEAL_SEAL, _SEAL_SHRINK, _SEAL_GROW = 1033, 1, 2, 4
_MAP_FIXED = 0x10

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)


def create(name: str) -> int:
    file = int(_libc.memfd_create(name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING))
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def fix_size(file: int, size: int) -> None:
    os.ftruncate(file, size)
    fcntl.fcntl(file, _ADD_SEALS, _SEAL_SHRINK | _SEAL_GROW | _SEAL_SEAL)


def map_over(start: int, size: int, sharing: int, file: int, offset: int) -> None:
    """Replaces the pages that are mapped there, in one step."""
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if _libc.mmap(start, size, access, sharing | _MAP_FIXED, file, offset) != start:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
