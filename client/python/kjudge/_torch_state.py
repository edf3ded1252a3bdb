"""The state of torch, and of the random-number generators, that tuning has to respect."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured, in which nothing may be timed."""
    torch = sys.modules.get("torch")
    # Asking before CUDA is initialised would initialise it, and spoil it for forked children.
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def autocast_dtypes(torch: Any) -> tuple[str, ...]:
    kinds = [kind for kind in ("cpu", "cuda", "xpu", "mps") if torch.is_autocast_enabled(kind)]
    return tuple(str(torch.get_autocast_dtype(kind)).removeprefix("torch.") for kind in kinds)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides a trial from activation checkpointing, which would replay its tensors."""
    with contextlib.ExitStack() as stack:
        if (torch := sys.modules.get("torch")) is not None:
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
            if torch._C._autograd._top_saved_tensors_default_hooks(True) is not None:
                keep = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda t: t)
                stack.enter_context(keep)
        yield


def is_out_of_memory(error: BaseException) -> bool:
    named = type(error).__name__ == "OutOfMemoryError"
    return (
        isinstance(error, MemoryError)
        or named
        or any(words in str(error) for words in ("can't allocate memory", "out of memory"))
    )


class RandomState:
    """The global generators of Python, NumPy and torch, as they were when this was made."""

    def __init__(self, device: str) -> None:
        self._python = random.getstate()
        self._numpy = np.random.get_state()
        self._torch = sys.modules.get("torch")
        self._device = device
        if self._torch is not None:
            self._host_state = self._torch.get_rng_state()
            self._backend = (
                None if device == "cpu" else getattr(self._torch, device.partition(":")[0])
            )
            self._device_state = self._backend and self._backend.get_rng_state(device)

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        if self._torch is not None:
            self._torch.set_rng_state(self._host_state)
            if self._backend is not None:
                self._backend.set_rng_state(self._device_state, self._device)
