"""One call of a layer, on PyTorch's op or on a kernel, and the checks of the kernel's result."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kjudge._adapters.layers.recipes import Recipe
from kjudge._local import native

Finish = Callable[[torch.Tensor, tuple[Any, ...]], torch.Tensor]

_QUICK_TO_REPEAT_NS = 1e6


@dataclass
class Call:
    recipe: Recipe
    tensors: tuple[Any, ...]
    threads: int
    pytorchs: Callable[[], torch.Tensor]
    finish: Finish | None

    @functools.cached_property
    def allocate(self) -> Callable[[], torch.Tensor]:
        options = {"dtype": self.tensors[0].dtype, "memory_format": self.recipe.memory_format}
        like = torch.empty(self.recipe.shape, device="meta", **options)
        return functools.partial(torch.empty_strided, like.shape, like.stride(), dtype=like.dtype)

    @functools.cached_property
    def _addresses(self) -> list[int]:
        return [tensor.data_ptr() for tensor in self.tensors if tensor is not None]

    @functools.cached_property
    def _seeded(self) -> object:
        return native.load().SeededProblem(self.recipe.problem.line())

    @functools.cached_property
    def _wanted(self) -> tuple[torch.Tensor, float]:
        """PyTorch's result, and its largest magnitude."""
        result = self.pytorchs()
        return result, float(max(map(abs, torch.aminmax(result))))

    def run(self, plan: native.Plan) -> torch.Tensor:
        output = self.allocate()
        plan.run(self._addresses, output.data_ptr(), 0)
        return self.finish(output, self.tensors) if self.finish else output

    def first_run(self, plan: native.Plan) -> tuple[torch.Tensor, str]:
        """Its result, and why that is wrong if it is. The check takes milliseconds at most."""
        output, elapsed = self._run_on_poison(plan)
        if elapsed > _QUICK_TO_REPEAT_NS:
            fault = plan.check_run(self._addresses, output.data_ptr(), elapsed)["reason"]
        else:  # The values themselves may be to blame for a difference, and seeded ones are not.
            fault = "" if self._excess(output) <= 1 else plan.verify(self._seeded)["reason"]
        return self.finish(output, self.tensors) if self.finish else output, fault

    def verify(self, plan: native.Plan) -> str:
        """As the Judge does, and against all of PyTorch's result, which it may only sample."""
        if fault := plan.verify(self._seeded)["reason"]:
            return str(fault)
        excess = self._excess(self._run_on_poison(plan)[0])
        return "its result differs from PyTorch's" if excess > 30 else ""

    def _run_on_poison(self, plan: native.Plan) -> tuple[torch.Tensor, int]:
        output = self.allocate().fill_(math.nan)
        start = time.perf_counter_ns()
        plan.run(self._addresses, output.data_ptr(), 0)
        return output, time.perf_counter_ns() - start

    def _excess(self, output: torch.Tensor) -> float:
        """The largest difference, over what rounding explains. NaN if none could be seen."""
        wanted, largest = self._wanted
        if not 0 < largest < math.inf:
            return math.nan
        rounding = torch.finfo(output.dtype).eps * (2 if output.dtype.itemsize == 2 else 128)
        difference = float((output - wanted).abs_().max())
        return math.inf if math.isnan(difference) else difference / (largest * rounding)
