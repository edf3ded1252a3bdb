"""Two autotuned kernels of a paged cache, whose rows are found through a table of slots."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": block}, warps) for block in (128, 512) for warps in (2, 4)]


@triton.autotune(CONFIGS, key=["WIDTH"])
@triton.jit
def put_rows(cache, slots, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(rows + row * WIDTH + columns)
    tl.store(cache + tl.load(slots + row) * WIDTH + columns, values)


@triton.autotune(CONFIGS, key=["WIDTH"])
@triton.jit
def get_rows(cache, slots, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(cache + tl.load(slots + row) * WIDTH + columns)
    tl.store(rows + row * WIDTH + columns, values)


def put(cache: torch.Tensor, slots: torch.Tensor, rows: torch.Tensor) -> None:
    count, width = rows.shape
    put_rows[lambda meta: (count, width // meta["BLOCK"])](cache, slots, rows, WIDTH=width)


def get(cache: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
    count, width = len(slots), cache.shape[-1]
    rows = cache.new_empty(count, width)
    get_rows[lambda meta: (count, width // meta["BLOCK"])](cache, slots, rows, WIDTH=width)
    return rows
