"""Writes one layer of a cache that fills 90% of the free memory, and reads from all of it.

It does not name kjudge.
"""

import torch

from gpu_check.jobs import tuners
from gpu_check.jobs.cache_kernels import get, put
from gpu_check.jobs.measure import DEVICE, DTYPE, ON_GPU, measure, normal

LAYERS, WIDTH = 64, 1024
count = 4096 if ON_GPU else 8
room = int(0.9 * torch.cuda.mem_get_info()[0]) if ON_GPU else 64 << 20
slots_per_layer = room // (LAYERS * WIDTH * DTYPE.itemsize)

torch.manual_seed(0)
pool = torch.empty(LAYERS, slots_per_layer, WIDTH, dtype=DTYPE, device=DEVICE)
pattern = normal(slots_per_layer, WIDTH)
for layer in pool:
    layer.copy_(pattern)
torch.manual_seed(1)  # The pool's size may differ between runs, and the results must not.
rows = normal(count, WIDTH)
slots = torch.randperm(slots_per_layer, device=DEVICE)[:count]
WRITTEN = LAYERS - 2


def step() -> list[torch.Tensor]:
    put(pool[WRITTEN], slots, rows)
    return [get(pool, slots + WRITTEN * slots_per_layer)]


def damaged_layers() -> list[int]:
    pool[WRITTEN, slots] = pattern[slots]
    return [number for number, layer in enumerate(pool) if not torch.equal(layer, pattern)]


tuners.fit_the_time()
measure(step, damaged_layers=damaged_layers)
