"""Mapped files in memory, of which parts can be taken back from the processes that share them."""

import ctypes
import mmap
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kjudge._base import memory_files


def map_new_file(size: int) -> tuple[int, mmap.mmap]:
    file = memory_files.create("kjudge-buffer")
    try:
        memory_files.fix_size(file, size)
        return file, mmap.mmap(file, size)
    except BaseException:
        os.close(file)
        raise


@dataclass
class Buffer:
    start: int
    size: int
    file: int
    handle: int = 0  # 0 until it is shared on this connection.
    private: list[tuple[int, int]] = field(default_factory=list)  # Addresses no longer the file's.

    def shares(self, low: int, high: int) -> bool:
        inside = self.start <= low and high <= self.start + self.size
        return inside and not any(low < end and begin < high for begin, end in self.private)

    def withdraw(self, low: int, high: int) -> None:
        """From now on no other process can change these addresses. They keep their values.

        The whole buffer moves to a new file, to be shared again. Of a part, the pages become
        private, which loses nothing that another thread is writing beside it.
        """
        if high - low == self.size:
            try:
                file, mapping = map_new_file(self.size)
            except OSError:
                pass  # Private pages need no file.
            else:
                self._move_to(file, mapping)
                return
        if low < high:
            self._make_private(low, high)

    def _move_to(self, file: int, mapping: mmap.mmap) -> None:
        with mapping:
            try:
                mapping[:] = self._view(self.start, self.start + self.size).data
            finally:  # A second Ctrl-C is raised when the copy is done.
                memory_files.map_over(self.start, self.size, mmap.MAP_SHARED, file, 0)
                self.file, old = file, self.file
                os.close(old)

    def _make_private(self, low: int, high: int) -> None:
        page = mmap.PAGESIZE
        begin, end = low // page * page, -(-high // page) * page
        self.private.append((begin, end))
        offset = begin - self.start
        try:
            memory_files.map_over(begin, end - begin, mmap.MAP_PRIVATE, self.file, offset)
        finally:  # A page is copied at its first write.
            part = self._view(low, high)
            part[-1:] |= 0
            part[::page] |= 0

    @staticmethod
    def _view(low: int, high: int) -> "np.ndarray[Any, Any]":
        return np.asarray((ctypes.c_uint8 * (high - low)).from_address(low))
