"""The state of torch, and of the random-number generators, that tuning has to respect."""

import contextlib
import functools
import inspect
import random
import re
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from kjudge._base import versions
from kjudge._picks.cache import Pick


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured, in which nothing may be timed."""
    torch = sys.modules.get("torch")
    # Asking before CUDA is initialised would initialise it, and spoil it for forked children.
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def autocast_dtypes(torch: Any) -> tuple[str, ...]:
    kinds = [kind for kind in ("cpu", "cuda", "xpu", "mps") if torch.is_autocast_enabled(kind)]
    return tuple(str(torch.get_autocast_dtype(kind)).removeprefix("torch.") for kind in kinds)


def matmul_precision(torch: Any) -> str:
    try:
        return str(torch._C._get_float32_matmul_precision())
    except RuntimeError:  # The backends have been set apart.
        backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
        return ",".join(backend.fp32_precision for backend in backends)


def settings(torch: Any) -> dict[str, str]:
    """Those that change what torch computes, where they are not at their defaults."""
    matmul, deterministic = torch.backends.cuda.matmul, torch.get_deterministic_debug_mode()
    found = {
        "deterministic": ("", "warn", "error")[deterministic],
        "cudnn": "deterministic" if torch._C._get_cudnn_deterministic() else "",
        "matmul": matmul_precision(torch).removeprefix("highest"),
        "f16_sums": "" if matmul.allow_fp16_reduced_precision_reduction else "exact",
        "bf16_sums": "" if matmul.allow_bf16_reduced_precision_reduction else "exact",
    }
    return {f"torch.{name}": value for name, value in found.items() if value}


class StateReader:
    """What a warm call has to know of torch's state, read as quickly as can be."""

    def __init__(self, torch: Any) -> None:
        versions.require("torch")
        self._torch = torch
        self._precision = torch._C._get_float32_matmul_precision
        self._cudnn = torch._C._get_cudnn_deterministic
        self._hooks = torch._C._autograd._top_saved_tensors_default_hooks
        self._has_gradients = torch.is_grad_enabled
        self._has_forward_gradients = torch._C._is_fwd_grad_enabled
        self._graph_task = torch._C._current_graph_task_id
        self._known = [self._guarded_state()]  # The last few, since gradients come and go.

    def read(self) -> tuple[Hashable, "dict[Hashable, Pick] | None"]:
        """A key for the settings, gradient mode and autocast; and `_picks_in` any checkpoint."""
        unchanged, state = self._known[0]
        if not unchanged():
            state = self._look_again()
        try:
            precision = self._precision()
        except RuntimeError:
            precision = matmul_precision(self._torch)
        hooks = self._hooks(False)
        return (state, precision, self._cudnn()), hooks and _picks_in(hooks[0])

    def region(self) -> "dict[Hashable, Pick] | None":
        """As `read` gives it, but also while Dynamo traces, when torch hides the hooks."""
        hooks = self._hooks(True)
        return _picks_in(hooks[0]) if hooks else None

    def may_be_in_reentrant_checkpoint(self) -> bool:
        """In an autograd function's forward pass, or with gradients on in a backward pass."""
        if self._has_gradients():
            return bool(self._graph_task() != -1)
        return not (self._has_forward_gradients() or self._torch.is_inference_mode_enabled())

    def _look_again(self) -> str:
        known = self._known
        current = next((entry for entry in known if entry[0]()), None) or self._guarded_state()
        self._known = [current, *(entry for entry in known[:4] if entry is not current)]
        return current[1]

    def _guarded_state(self) -> tuple[Callable[[], bool], str]:
        torch = self._torch
        state = (torch.is_grad_enabled(), autocast_dtypes(torch), settings(torch))
        return torch._C._dynamo.guards.GlobalStateGuard().check, sys.intern(str(state))


reader = functools.cache(StateReader)


def reduced_precisions(torch: Any, device: str) -> list[str]:
    """The dtypes that the settings let torch compute in."""
    precision = matmul_precision(torch)
    allowed = ["tfloat32"] if device != "cpu" and re.search("high$|medium|tf32", precision) else []
    if device == "cpu" and re.search("medium|bf16", precision):
        allowed.append("bfloat16")
    return [*allowed, *autocast_dtypes(torch)]


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    torch = sys.modules.get("torch")
    with torch._C._DisableAutocast() if torch else contextlib.nullcontext():
        yield


_picks_by_region: "weakref.WeakKeyDictionary[Any, dict[Hashable, Pick]]" = (
    weakref.WeakKeyDictionary()
)


def _picks_in(pack_hook: Any) -> "dict[Hashable, Pick] | None":
    """Those made in a checkpointed region, which its recomputation has to repeat.

    In both passes, the hook for saved tensors holds the region's frame.
    """
    for cell in getattr(inspect.unwrap(pack_hook), "__closure__", None) or ():
        held = cell.cell_contents
        frame = held() if type(held) is weakref.ref else held
        if type(frame).__name__ == "_CheckpointFrame":
            return _picks_by_region.setdefault(frame, {})
    return None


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
