"""Calls a function once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, callback: Callback) -> None:
        self._spec, self._callback = spec, callback
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._callback(module)


class _Finder:
    def __init__(self) -> None:
        self.callbacks: dict[str, Callback] = {}
        self._searching: set[str] = set()  # Another tool's finder may ask this one in its turn.

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._searching.remove(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self.callbacks[name])  # type: ignore[assignment]
        return spec


_finder = _Finder()


def when_imported(name: str, callback: Callback) -> None:
    """At once if it has been already. Asking again about a module does nothing."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if name not in _finder.callbacks:
        _finder.callbacks[name] = callback
        if (module := sys.modules.get(name)) is not None:
            callback(module)
