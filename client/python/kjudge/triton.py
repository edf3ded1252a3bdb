"""`autotune`, in place of `triton.autotune`: one process tunes, and all use its winner."""

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any

import torch
import triton
from torch import Tensor
from triton.runtime.autotuner import Autotuner, Config

from kjudge._adapters.external import MOST_VARIANTS, ExternalOp, Request
from kjudge._base import arrays, versions
from kjudge._base.arguments import ProblemBuilder, key_of, spell_value
from kjudge._base.problem import LONGEST_NAME, Operand, digest
from kjudge._client.client import Client
from kjudge._judging import torch_state
from kjudge._judging.compare import Check, Tolerance
from kjudge._judging.kernel_access import kernel_function
from kjudge._judging.kernels import Kernels
from kjudge._judging.launch import Launch, constexpr_names, flattened, tensor_in
from kjudge._picks.cache import Pick
from kjudge.errors import InvalidArgument

__all__ = ["autotune"]

_MOST_PRUNINGS = 4096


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


def _argument_key(value: Any) -> Hashable:
    """For one that is no tensor, and is not in the kernel's `key`."""
    if type(value) in (NoneType, float, bool):
        return value is None
    if isinstance(value, tuple):
        return tuple(map(_argument_key, value))
    if (tensor := tensor_in(value)) is not None:
        return tensor.dtype, tensor.device, _layout_of(tensor), str(getattr(value, "dtype", ""))
    return value if kernel_function(value) else False


def _pruning_key(value: Any) -> Hashable:
    """All that a function which prunes could read of an argument."""
    if isinstance(value, tuple):
        return tuple(map(_pruning_key, value))
    if (tensor := tensor_in(value)) is not None:
        return (
            tensor.dtype,
            tensor.shape,
            tensor.stride(),
            tensor.data_ptr() & 15,
            tensor.get_device(),
        )
    return value if isinstance(value, int | float | str | None) else spell_value(value)


def _spell_setting(value: Any) -> str:
    if isinstance(value, tuple | list) and spell_value(value) in ("tuple", "list"):
        return f"({':'.join(map(_spell_setting, value))})"
    return spell_value(value)


def _named(configs: Sequence[Config]) -> dict[str, Config]:
    named: dict[str, Config] = {}
    for config in configs:
        name = ",".join(f"{k}={_spell_setting(v)}" for k, v in config.all_kwargs().items())
        name = name.removesuffix(",num_ctas=1").replace(",num_ctas=1,", ",")
        if len(name) > LONGEST_NAME - 8 or not name.isascii():
            name = f"{name.encode('ascii', 'replace').decode()[:200]}~{digest(name)}"
        # Configs can differ in their hooks alone.
        options = (name if twin == 1 else f"{name}~{twin}" for twin in range(1, len(configs) + 1))
        named[next(option for option in options if option not in named)] = config
    return named


def _identity(config: Config) -> Hashable:
    settings = sorted((k, _spell_setting(v)) for k, v in config.all_kwargs().items())
    return tuple(settings), config.pre_hook


class _Offer:
    """The configs that a call may use. Equal ones are one object, so that it can be in a key."""

    def __init__(self, configs: dict[str, Config], is_declared: bool) -> None:
        self.configs = configs
        self.is_declared = is_declared  # They are among those that the kernel was made with.
        self.revisions: dict[bool, dict[str, int]] = {}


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
        self._keys = frozenset((*self.keys, *constexpr_names(self.fn)))
        self._read_state = torch_state.reader(torch).read
        self._stand_ins: dict[Hashable, Config] = {}
        self._declared = _Offer(_named(self.configs), True)
        self._name_of = {_identity(c): name for name, c in reversed(self._declared.configs.items())}
        self._offers: dict[Hashable, _Offer] = {}
        self._start_afresh()

    def _start_afresh(self) -> None:
        """The program has replaced the configs or cleared the cache, to have it tune again."""
        self._op.token = object()
        self._seen_configs = self.configs
        self._prunings: dict[Hashable, _Offer] = {}
        self._unpruned = (
            None if self.early_config_prune or self.perf_model else self._offer(self.configs)
        )

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if len(self.configs) == 1:
            return self._launch(self.configs[0], args, kwargs)
        if kwargs.get("warmup"):
            return self._compile_all(args, kwargs)
        if self.configs is not self._seen_configs or not self.cache:
            self._start_afresh()
        op, keys = self._op, self._keys
        offer = self._unpruned or self._pruned(args, kwargs)
        state, region = self._read_state()
        parts: list[Hashable] = [op.token, offer, state]
        given: Iterable[tuple[str, Any]] = zip(self.arg_names, args)  # noqa: B905
        if len(kwargs) > 2:  # More than the grid and `warmup`.
            parts += kwargs
            given = (*given, *(item for item in kwargs.items() if item[0] != "grid"))
        for name, value in given:
            if type(value) is int:
                parts.append(name in keys and value)
            elif name in keys:
                parts.append(tuple(key_of((value,))))
            elif isinstance(value, Tensor):
                parts += value.dtype, value.get_device(), value.is_contiguous() or _layout_of(value)
            else:
                parts.append(_argument_key(value))
        key = tuple(parts)
        pick = op.fresh.get(key)
        if region is not None and key in region:
            pick = region[key]
        elif pick is None or (pick.hits >= pick.due and pick.needs_a_look()):
            if len(offer.configs) == 1:
                return self._launch_only(offer, args, kwargs)
            pick = self._fetch(key, offer, args, kwargs)
        if region is not None:
            region[key] = pick
        pick.hits += 1
        chosen = pick.candidates[0]
        if chosen.verified or chosen.evidence == "measured":
            return self._launch(offer.configs[chosen.name], args, kwargs)
        return self._launch_first_that_fits(key, offer, offer.configs[chosen.name], args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        return Autotuner.warmup(copy.copy(self), *args, **kwargs)

    def _compile_all(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Nothing is launched, so nothing can be judged. Returns the first kernel that compiles."""
        kernels = []
        configs = self._eligible(args, kwargs)
        for config in configs:
            with contextlib.suppress(triton.TritonError):
                kernels.append(self.fn.run(*args, **kwargs, **config.all_kwargs()))
        return kernels[0] if kernels else self.fn.run(*args, **kwargs, **configs[0].all_kwargs())

    def _launch(self, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.best_config = config
        if config.pre_hook is not None:
            named = dict(zip(self.arg_names, args, strict=False))
            config.pre_hook(named | kwargs | config.all_kwargs())
        return self.fn.run(*args, **kwargs, **config.all_kwargs())

    def _launch_only(self, offer: _Offer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Pruning has left nothing to choose."""
        (config,) = offer.configs.values()
        self.cache.setdefault((), config)
        return self._launch(config, args, kwargs)

    def _launch_first_that_fits(
        self,
        key: Hashable,
        offer: _Offer,
        default: Config,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """An untuned default may not compile. Every rank then passes it over alike."""
        try:
            return self._launch(self._stand_ins.get((key, id(default)), default), args, kwargs)
        except triton.TritonError:
            for config in offer.configs.values():
                with contextlib.suppress(triton.TritonError):
                    if config is not default:
                        result = self._launch(config, args, kwargs)
                        self._stand_ins[key, id(default)] = config
                        return result
            raise

    def _eligible(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Config]:
        # Pruning reads the arguments from the tuner, which other threads share.
        private = copy.copy(self)
        private.nargs = dict(zip(self.arg_names, args, strict=False))
        return list(private.prune_configs(kwargs))

    def _pruned(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Offer:
        """Pruning may read more than the `key`, so it is asked about every new kind of call."""
        call = (
            *map(_pruning_key, args),
            *((n, _pruning_key(v)) for n, v in kwargs.items() if n != "grid"),
        )
        if (offer := self._prunings.get(call)) is None:
            if len(self._prunings) >= _MOST_PRUNINGS:
                self._prunings.clear()
            offer = self._prunings[call] = self._offer(self._eligible(args, kwargs))
        return offer

    def _offer(self, configs: Sequence[Config]) -> _Offer:
        identities = tuple(map(_identity, configs))
        if identities not in self._offers:
            names = {self._name_of.get(identity) for identity in identities}
            declared = {n: config for n, config in self._declared.configs.items() if n in names}
            self._offers[identities] = (
                _Offer(_named(configs), False) if None in names else _Offer(declared, True)
            )
        return self._offers[identities]

    def _revisions(self, offer: _Offer, builds: bool) -> dict[str, int]:
        if builds not in offer.revisions:
            # The interpreter's times say nothing of compiled code's.
            shared = (self._op.check_parameters(), bool(triton.knobs.runtime.interpret))
            revision = functools.partial(self._op.revision, builds=builds)
            kernel = str(revision(self.base_fn.__name__, self.fn, self._stated, shared))
            offer.revisions[builds] = {
                name: revision(name, None, kernel, config.pre_hook)
                for name, config in offer.configs.items()
            }
        return offer.revisions[builds]

    def _describe(self, named: Mapping[str, Any], offer: _Offer) -> ProblemBuilder:
        """Shapes count only through `key`, so each tensor stands as a scalar with a layout."""
        builder = ProblemBuilder(self._op.name)
        given = [(name, named[name]) for name in self.arg_names if name in named]
        for name, value in given:
            if name in self._keys:
                builder.add_keyed(name, value)
        for name, value in given:
            for path, leaf in flattened(value, name):
                add = builder.add_attribute if path == name else builder.refine
                if (tensor := tensor_in(leaf)) is not None:
                    real = arrays.operand_of(tensor)
                    operand = Operand.contiguous(real.dtype, (), real.device)
                    builder.add_operand(operand, tensor) if path == name else add(
                        path, (operand, tensor)
                    )
                    if tensor is leaf and (layout := _layout_of(tensor)):
                        add(f"{path}.layout", layout)
                    elif type(leaf).__name__ == "TensorWrapper":
                        add(f"{path}.dtype", leaf.dtype)
                elif name not in self._keys and (leaf is None or kernel_function(leaf)):
                    builder.refine(path, leaf)
        for name, value in (*torch_state.settings(torch).items(), *_compiler_variables()):
            builder.refine(name, value)
        if not offer.is_declared:
            # A job's ranks must declare one set of variants for an op, so this set is another op.
            builder.op += f".{digest(' '.join(offer.configs))}"
        elif len(offer.configs) < len(self._declared.configs):
            builder.add_attribute("pruned", "x" + digest(" ".join(offer.configs)))
        return builder

    def _fetch(
        self, key: Hashable, offer: _Offer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Pick:
        if conflicts := kwargs.keys() & {
            n for config in offer.configs.values() for n in config.kwargs
        }:
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))} are set by the "
                "configs, and must not be passed too"
            )
        launch = Launch(self, offer.configs, args, kwargs)
        whole = self._declared if offer.is_declared else offer
        request = Request(
            self._describe(launch.named, offer),
            launch.tensors,
            next(filter(None, map(arrays.device_of, launch.tensors.values())), ""),
            functools.partial(self._revisions, whole),
            functools.partial(Kernels, launch, self._op.tolerance),
            excluded=frozenset(whole.configs.keys() - offer.configs.keys()),
        )
        pick = self._op.fetch(key, request)
        self._note_as_tuned(launch, offer.configs[pick.candidates[0].name])
        if triton.knobs.autotuning.print:
            print(f"kjudge picked {pick.candidates[0].name} for {pick.candidates[0].problem}")
        return pick

    def _note_as_tuned(self, launch: Launch, config: Config) -> None:
        """Triton zeroes `reset_to_zero` for the first launch with each key, and no other."""
        given = {name: value for name, value in launch.named.items() if name in self.arg_names}
        key = (
            *(given[name] for name in self.keys if name in given),
            *(str(value.dtype) for value in given.values() if hasattr(value, "dtype")),
        )
        is_first = key not in self.cache
        self.cache[key] = config
        if is_first and self.user_defined_pre_hook:
            self.pre_hook(launch.named | config.all_kwargs(), reset_only=True)
        for name in launch.zeroed if is_first else ():
            launch.tensors[name].zero_()


def _compiler_variables() -> Iterator[tuple[str, str]]:
    """The environment's variables that change what Triton compiles."""
    for name, value in sorted(triton._C.libtriton.get_cache_invalidating_env_vars().items()):
        yield f"env.{name}", value


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
    client: Client | None = None,
    name: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check: Check | bool | None = None,
    revision: str | None = None,
) -> Callable[[Any], Any]:
    """Takes all of `triton.autotune`'s arguments, and those of `kjudge.Op` listed after them.

    The op is named `module.function`. Configs are checked against each other, by what they leave
    in the tensors. `check` gets those as two dicts by argument name.
    """
    versions.require("triton")
    tolerance = Tolerance(rtol, atol, check)

    def decorate(kernel: Any) -> Any:
        tuner = _SharedAutotuner(
            kernel,
            kernel.arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook=pre_hook,
            post_hook=post_hook,
            prune_configs_by=prune_configs_by,
            warmup=warmup,
            rep=rep,
            use_cuda_graph=use_cuda_graph,
            do_bench=do_bench,
            cache_results=cache_results,
        )
        tuner.share(name, client, tolerance, revision)
        return tuner

    return decorate
