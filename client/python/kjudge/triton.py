"""`autotune`, in place of `triton.autotune`: one process tunes, and all use its winner."""

import contextlib
import dataclasses
import functools
import inspect
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
import triton
from triton import TritonError, knobs
from triton.runtime.autotuner import Autotuner, Config

from kjudge import _tensors
from kjudge._arguments import ProblemBuilder, key_of, spell_value
from kjudge._cache import Pick
from kjudge._client import Client
from kjudge._compare import Check, Tolerance
from kjudge._copies import Arguments, Copier
from kjudge._external import MOST_VARIANTS, ExternalOp
from kjudge._problem import LONGEST_NAME, Operand, digest
from kjudge._subject import Outcome, Subject
from kjudge._timing import Sample
from kjudge.errors import InvalidArgument

__all__ = ["autotune"]


def _layout_of(tensor: Any) -> Hashable:
    """The axes from the longest stride to the shortest, and whether that one steps by 1."""
    if tensor.is_contiguous():
        return None
    strides = tensor.stride()
    return _layout_class(strides, tuple([size > 1 for size in tensor.shape]))


@functools.lru_cache(maxsize=4096)
def _layout_class(strides: tuple[int, ...], long: tuple[bool, ...]) -> str:
    axes = sorted((a for a, s in enumerate(strides) if long[a] and s), key=lambda a: -strides[a])
    dense = bool(axes) and strides[axes[-1]] == 1
    return ("axes" if dense else "strided") + "".join(map(str, axes))


def _wrapper_key(wrapper: Any) -> Hashable:
    """For a tensor descriptor, or a tensor that is read as another dtype."""
    if not isinstance(wrapper.base, torch.Tensor):
        return None
    return wrapper.base.dtype, wrapper.base.device, str(getattr(wrapper, "dtype", ""))


def _named(configs: Sequence[Config]) -> dict[str, Config]:
    named: dict[str, Config] = {}
    for config in configs:
        name = ",".join(f"{k}={spell_value(v)}" for k, v in config.all_kwargs().items())
        name = name.removesuffix(",num_ctas=1").replace(",num_ctas=1,", ",")
        if len(name) > LONGEST_NAME - 8 or not name.isascii():
            name = f"{name.encode('ascii', 'replace').decode()[:200]}~{digest(name)}"
        # Configs can differ in their hooks alone.
        options = (name if copy == 1 else f"{name}~{copy}" for copy in range(1, len(configs) + 1))
        named[next(option for option in options if option not in named)] = config
    return named


def _identity(config: Config) -> Hashable:
    return tuple(
        sorted((k, spell_value(v)) for k, v in config.all_kwargs().items())
    ), config.pre_hook


class _Launches(Subject):
    """A kernel's result is what it leaves in its arguments."""

    any_reference = True

    def __init__(self, tuner: "_SharedAutotuner", configs: Mapping[str, Config], copier: Copier):
        super().__init__(dict.fromkeys(configs, tuner.fn.run), copier)
        self._tuner = tuner
        self._configs = configs
        self.has_own_timing = tuner._do_bench is not None

    def observe(self, name: str, arguments: Arguments) -> Outcome:
        named = dict(zip(self._tuner.arg_names, arguments.args, strict=False)) | arguments.kwargs
        tensors = Arguments((), named).tensors()
        undone = self._tuner.user_defined_post_hook or self._tuner.restore_value

        def keep() -> None:
            tensors.update({path: tensor.clone() for path, tensor in tensors.items() if undone})

        self._launch(name, arguments, before_post_hook=keep)
        return Outcome(tensors, {})

    def call(self, name: str, arguments: Arguments) -> None:
        self._launch(name, arguments, before_post_hook=lambda: None)

    def own_timing(self, name: str, arguments: Arguments) -> Sample:
        launch = functools.partial(self.call, name, arguments)
        timing = self._tuner._do_bench(launch, quantiles=(0.5, 0.2, 0.8))
        milliseconds = float(timing[0] if isinstance(timing, Sequence) else timing)
        if not 0 <= milliseconds < math.inf:
            raise ValueError(f"do_bench gave {milliseconds} ms")
        return Sample(max(milliseconds * 1e6, 1))

    def _launch(
        self, name: str, arguments: Arguments, before_post_hook: Callable[[], None]
    ) -> None:
        tuner, config = self._tuner, self._configs[name]
        kwargs = arguments.kwargs | config.all_kwargs()
        named = dict(zip(tuner.arg_names, arguments.args, strict=False)) | kwargs
        if config.pre_hook is not None:
            config.pre_hook(named)
        tuner.pre_hook(named)
        try:
            tuner.fn.run(*arguments.args, **kwargs)
        except Exception as error:
            tuner.post_hook(named, exception=error)
            raise
        before_post_hook()
        tuner.post_hook(named, exception=None)


class _SharedAutotuner(Autotuner):  # type: ignore[misc]
    def share(
        self, name: str | None, client: Client | None, tolerance: Tolerance, revision: str | None
    ) -> None:
        module = self.base_fn.__module__.replace("__mp_main__", "__main__")
        name = name or re.sub(r"[^A-Za-z0-9_.]", "_", f"{module}.{self.base_fn.__name__}")
        if len(self.configs) > MOST_VARIANTS:
            raise InvalidArgument(f"{name} has more configs than the limit of {MOST_VARIANTS}")
        self._op = ExternalOp(name, "triton", client, tolerance)
        self._stated = revision
        # A config that compiles with one value of a constexpr may not with another.
        hints = self.base_fn.__annotations__
        constexprs = [name for name, hint in hints.items() if "constexpr" in str(hint)]
        self._keys = frozenset((*self.keys, *constexprs))
        self._stand_ins: dict[Hashable, Config] = {}
        self._declared = _named(self.configs)
        self._name_of = {_identity(c): name for name, c in reversed(self._declared.items())}
        self._by_name = dict(self._declared)  # With any that pruning has made up.

    @functools.cached_property
    def _revisions(self) -> dict[str, int]:
        return self._revisions_of(self._declared)

    def _revisions_of(self, configs: Mapping[str, Config]) -> dict[str, int]:
        # The interpreter's times say nothing of compiled code's.
        shared = (self._op.check_parameters(), bool(knobs.runtime.interpret))
        kernel = self._op.revision(self.base_fn.__name__, self.fn, self._stated, shared)
        return {
            name: self._op.revision(name, None, str(kernel), config.pre_hook)
            for name, config in configs.items()
        }

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if len(self.configs) == 1:
            return self._launch(self.configs[0], args, kwargs)
        op, keys, tensor = self._op, self._keys, torch.Tensor
        parts: list[Hashable] = [op.token, *kwargs]
        for name, value in (*zip(self.arg_names, args), *kwargs.items()):  # noqa: B905
            if name in keys:
                parts.append(value if type(value) is int else tuple(key_of((value,))))
            elif isinstance(value, tensor):
                parts += (
                    value.dtype,
                    value.get_device(),
                    value.is_contiguous() or _layout_of(value),
                )
            else:
                parts.append(_wrapper_key(value) if hasattr(value, "base") else None)
        key = tuple(parts)
        cached = op.fresh.get(key) or self._fetch(key, args, kwargs)
        cached.hits += 1
        pick = cached.candidates[0]
        if pick.verified:
            return self._launch(self._by_name[pick.name], args, kwargs)
        return self._launch_first_that_fits(key, self._by_name[pick.name], args, kwargs)

    def _launch(self, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.best_config = config
        chosen = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(self.arg_names, args, strict=False)) | kwargs | chosen)
        return self.fn.run(*args, **kwargs, **chosen)

    def _launch_first_that_fits(
        self, key: Hashable, default: Config, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """An untuned default may not compile. Every rank then passes it over alike."""
        try:
            return self._launch(self._stand_ins.get(key, default), args, kwargs)
        except TritonError:
            for config in self._eligible(args, kwargs):
                with contextlib.suppress(TritonError):
                    if config is not default:
                        result = self._launch(config, args, kwargs)
                        self._stand_ins[key] = config
                        return result
            raise

    def _eligible(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Config]:
        self.nargs: Any = dict(zip(self.arg_names, args, strict=False))  # Where pruning reads them.
        try:
            return list(self.prune_configs(kwargs))
        finally:
            self.nargs = None

    def _describe(self, named: Mapping[str, Any]) -> ProblemBuilder:
        """Shapes count only through `key`, so each tensor stands as a scalar with a layout."""
        builder = ProblemBuilder(self._op.name)
        for name in self.arg_names:
            if name in self._keys and name in named:
                value = named[name]
                builder.add_attribute(name, value.shape if _tensors.is_torch(value) else value)
        for name in self.arg_names:
            value = named.get(name, ())
            tensor = value if _tensors.is_torch(value) else getattr(value, "base", None)
            if _tensors.is_torch(tensor):
                real = _tensors.operand_of(tensor)
                builder.add_operand(Operand.contiguous(real.dtype, (), real.device), tensor)
            if tensor is value and (layout := _layout_of(value)):
                builder.add_attribute(f"{name}.layout", layout)
            elif type(value).__name__ == "TensorWrapper":
                builder.add_attribute(f"{name}.dtype", value.dtype)
        return builder

    def _fetch(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Pick:
        builder = self._describe(dict(zip(self.arg_names, args, strict=False)) | kwargs)
        eligible = self._eligible(args, kwargs)
        if conflicts := kwargs.keys() & {name for config in eligible for name in config.kwargs}:
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))} are set by the "
                "configs, and must not be passed too"
            )
        names = {self._name_of.get(_identity(config)) for config in eligible}
        if None in names:
            # A job's ranks must declare one set of variants for an op, so this set is another op.
            offered = _named(eligible)
            self._by_name = offered | self._by_name
            problem = builder.build()
            problem = dataclasses.replace(problem, op=f"{problem.op}.{digest(' '.join(offered))}")
            revisions = self._revisions_of(offered)
        else:
            offered = {name: config for name, config in self._declared.items() if name in names}
            if len(offered) < len(self._declared):  # Pruning may read more than the key.
                builder.add_attribute("pruned", "x" + digest(" ".join(offered)))
            problem, revisions = builder.build(), self._revisions
        arguments = Arguments(args, kwargs)
        pick = self._op.fetch(
            key,
            problem,
            arguments,
            revisions,
            lambda: _Launches(self, offered, Copier(arguments, for_kernel=True, gradients=False)),
            excluded=frozenset(revisions.keys() - offered.keys()),
        )
        if knobs.autotuning.print:
            print(f"kjudge picked {pick.candidates[0].name} for {problem.line()}")
        return pick


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    *args: Any,
    client: Client | None = None,
    name: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check: Check | bool | None = None,
    revision: str | None = None,
    **kwargs: Any,
) -> Callable[[Any], Any]:
    """Takes all of `triton.autotune`'s arguments, and those of `kjudge.Op` listed here.

    The op is named `module.function`. Each config is checked against the first that runs, by what
    it leaves in the tensors. `check` gets those as two dicts by argument name.
    """
    tolerance = Tolerance(rtol, atol, check)
    # Triton's constructor and its decorator order these differently.
    by_name = inspect.signature(triton.autotune).bind(configs, key, *args, **kwargs).arguments
    options = {"reset_to_zero": None, "restore_value": None, **by_name}

    def decorate(kernel: Any) -> Any:
        tuner = _SharedAutotuner(kernel, kernel.arg_names, **options)
        tuner.share(name, client, tolerance, revision)
        return tuner

    return decorate
