"""What the layers of one accelerated model share."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch.autograd import forward_ad

from kjudge._adapters.layers.site import Kind, Site
from kjudge._base.warn import warn
from kjudge._client.client import Client
from kjudge._local import native
from kjudge.errors import Refused

_MOST_NOTES = 64
_has_dispatch_mode = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing
_is_deterministic = torch._C._get_deterministic_algorithms


class Engine:
    def __init__(self, client: Client, quiet: bool) -> None:
        self.sites: dict[Hashable, Site] = {}
        self.notes: dict[tuple[str, str], None] = {}  # Layers and reasons, in order.
        self.why_idle = ""
        self._client = client
        self._quiet = quiet
        try:
            native.load()
        except Refused as error:
            self.why_idle = str(error)
            warn(f"nothing is accelerated: {error}")

    def __deepcopy__(self, memo: object) -> "Engine":
        return self

    def site(self, describe: Callable[..., Kind], *settings: Any) -> Site:
        key = (describe, *settings)
        if (site := self.sites.get(key)) is None:
            site = self.sites[key] = Site(describe(*settings), self._client, self.note)
        return site

    def stands_aside(self) -> bool:
        """Whether something has to see each of PyTorch's ops, or to get the same bits each time."""
        if _has_dispatch_mode() or _has_function_mode() or _is_transformed() or _is_traced():
            self.note("every layer", "a mode, a tracer or a function transform is active")
        elif forward_ad._current_level >= 0:
            self.note("every layer", "forward-mode differentiation is active")
        elif _is_deterministic():
            self.note("every layer", "deterministic algorithms were asked for")
        else:
            return False
        return True

    def note(self, layer: str, reason: str) -> None:
        if (layer, reason) not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes[layer, reason] = None
            self.say(f"{layer} is left to PyTorch where {reason}")

    def say(self, text: str) -> None:
        if not self._quiet and sys.stderr is not None:
            sys.stderr.write("".join(f"kjudge: {line}\n" for line in text.splitlines()))
