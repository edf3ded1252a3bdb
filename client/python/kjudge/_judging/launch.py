"""One call of a tuned Triton kernel: its tensors, what it does with them, and how to repeat it."""

import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kjudge._base import arrays
from kjudge._judging.blame import callers_code
from kjudge._judging.kernel_access import Access, Value, access_of, argument_value, kernel_function
from kjudge._judging.kernel_memory import storage_key

_NOT_SET = object()


def tensor_in(value: Any) -> Any:
    """Itself, or that of a tensor descriptor or of a tensor read as another dtype; else None."""
    tensor = value if arrays.is_torch(value) else getattr(value, "base", None)
    return tensor if arrays.is_torch(tensor) else None


def flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, tuple):
        yield path, value
        return
    for place, item in enumerate(value):
        yield from flattened(item, f"{path}.{place}")


def constexpr_names(kernel: Any) -> frozenset[str]:
    function = kernel_function(kernel)
    hints = function.__annotations__ if function else {}
    return frozenset(name for name, hint in hints.items() if "constexpr" in str(hint))


def _substituted(value: Any, stand_in: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        items = [_substituted(item, stand_in) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if (tensor := tensor_in(value)) is None:
        return value
    if tensor is value:
        return stand_in(value)
    wrapper = copy.copy(value)
    wrapper.base = stand_in(tensor)
    return wrapper


@dataclass(frozen=True)
class Launch:
    tuner: Any  # Triton's Autotuner.
    configs: Mapping[str, Any]  # By name.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        return dict(zip(self.tuner.arg_names, self.args, strict=False)) | self.kwargs

    @functools.cached_property
    def leaves(self) -> dict[str, Any]:
        return {path: leaf for n, value in self.named.items() for path, leaf in flattened(value, n)}

    @functools.cached_property
    def tensors(self) -> dict[str, Any]:
        found = {path: tensor_in(leaf) for path, leaf in self.leaves.items()}
        return {path: tensor for path, tensor in found.items() if tensor is not None}

    @functools.cached_property
    def stated_sizes(self) -> frozenset[int]:
        """The counts of elements that its integer arguments give, alone or in pairs."""
        extents = [leaf for leaf in self.leaves.values() if type(leaf) is int and leaf > 1]
        return frozenset((*extents, *(a * b for a, b in itertools.combinations(extents, 2))))

    @property
    def zeroed(self) -> list[str]:
        """As in Triton, a hook of the caller's own takes the place of `reset_to_zero`."""
        names = [] if self.tuner.user_defined_pre_hook else self.tuner.reset_to_zero
        return [name for name in names if name in self.tensors]

    @property
    def has_own_clock(self) -> bool:
        """Whether it has a `do_bench` from an argument, a subclass or an assignment."""
        found = inspect.getattr_static(self.tuner, "do_bench", None)
        is_tritons = isinstance(found, functools.cached_property) and (
            found.func.__module__ == "triton.runtime.autotuner"
        )
        return self.tuner._do_bench is not None or not (found is None or is_tritons)

    def with_tensors(self, stand_in: Callable[[Any], Any]) -> "Launch":
        args = _substituted(self.args, stand_in)
        kwargs = {name: _substituted(value, stand_in) for name, value in self.kwargs.items()}
        return Launch(self.tuner, self.configs, args, kwargs)

    def access(self, names: list[str]) -> Access:
        """What any of these configs may do."""
        first, *rest = (self._settings(name) for name in names)
        kernel, constexprs = self.tuner.fn, constexpr_names(self.tuner.fn)
        while kernel_function(kernel.fn):
            kernel = kernel.fn
        given = {n: argument_value(n, value, n in constexprs) for n, value in self.named.items()}
        for name in set(first).union(*rest):
            value, *others = (settings.get(name, _NOT_SET) for settings in (first, *rest))
            if views := [t for t in map(tensor_in, (value, *others)) if t is not None]:
                given[name] = Value(pointers=frozenset(self._sharing_storage(views)))
            elif value is not _NOT_SET and all(other == value for other in others):
                given[name] = argument_value(name, value, True)
            else:
                given[name] = Value()
        return access_of(kernel, given)

    def begin(self, name: str) -> None:
        """Runs the hooks that come before a launch, and the launch."""
        with callers_code:
            self._begin(name)

    def _begin(self, name: str) -> None:
        tuner, config = self.tuner, self.configs[name]
        chosen = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook(self.named | chosen)
        if tuner.user_defined_pre_hook:
            tuner.pre_hook(self.named | chosen)
        for path in self.zeroed:
            self.tensors[path].data.zero_()
        try:
            tuner.fn.run(*self.args, **self.kwargs, **chosen)
        except Exception as error:
            self.end(name, error)
            raise

    def end(self, name: str, error: Exception | None = None) -> None:
        """Runs the hook that comes after, which may undo the results."""
        if self.tuner.user_defined_post_hook:
            self.tuner.post_hook(self.named | self.configs[name].all_kwargs(), exception=error)

    def compile(self, name: str) -> None:
        config = self.configs[name]
        with callers_code:
            if config.pre_hook is not None:  # It may set a descriptor's block shape.
                config.pre_hook(self.named | config.all_kwargs())
            self.tuner.fn.run(*self.args, **self.kwargs | {"warmup": True}, **config.all_kwargs())

    def _sharing_storage(self, views: list[Any]) -> list[str]:
        """The arguments that a heuristic has made these views of."""
        plain = {path: t for path, t in self.tensors.items() if arrays.is_plain(t)}
        storages = {storage_key(view) for view in views if arrays.is_plain(view)}
        return [path for path, tensor in plain.items() if storage_key(tensor) in storages]

    def _settings(self, name: str) -> dict[str, Any]:
        """The arguments that a config sets, and then the decorators under the tuner."""
        settings, inner = dict(self.configs[name].kwargs), self.tuner.fn
        while kernel_function(inner.fn):
            for config in getattr(inner, "configs", ()):
                settings |= dict.fromkeys(config.kwargs, _NOT_SET)
            for key, heuristic in getattr(inner, "values", {}).items():
                value = _NOT_SET
                with contextlib.suppress(Exception):  # The launch will raise it again.
                    value = heuristic(self.named | self.configs[name].all_kwargs() | settings)
                settings[key] = value
            inner = inner.fn
        return settings
