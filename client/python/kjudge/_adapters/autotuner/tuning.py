"""Gets the config for each launch of one kernel from the daemon, in place of Triton's timing."""

import contextlib
import functools
import itertools
import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import triton
from torch import Tensor
from triton.runtime import autotuner
from triton.runtime.autotuner import Config

from kjudge._adapters.autotuner import native
from kjudge._adapters.autotuner.launch_keys import argument_key, layout_of, pruning_key
from kjudge._adapters.autotuner.native import Args, Kwargs
from kjudge._adapters.autotuner.offers import Offer, Offers
from kjudge._adapters.external import MOST_VARIANTS, ExternalOp, Request
from kjudge._base import arrays
from kjudge._base.arguments import ProblemBuilder, key_of
from kjudge._base.problem import Operand, digest
from kjudge._judging import torch_state
from kjudge._judging.kernel_access import kernel_function
from kjudge._judging.kernels import Kernels
from kjudge._judging.launch import Launch, constexpr_names, flattened, tensor_in
from kjudge._judging.subject import Subject
from kjudge._picks.cache import Pick
from kjudge._picks.choose import Lease
from kjudge.errors import InvalidArgument

_MOST_PRUNINGS = 4096
_TRUTHS = (object(), object())  # In a key, False and True would equal 0 and 1.


@dataclass(frozen=True)
class Untried:
    """A default, which may not compile. Every rank then passes it over alike."""

    default: Config
    offer: Offer
    key: Hashable
    stand_ins: dict[Hashable, Config]

    def launch(self, tuner: Any, args: Args, kwargs: Kwargs) -> Any:
        place = (self.key, id(self.default))
        try:
            return native.launch(tuner, self.stand_ins.get(place, self.default), args, kwargs)
        except triton.TritonError:
            for config in self.offer.configs.values():
                with contextlib.suppress(triton.TritonError):
                    if config is not self.default:
                        result = native.launch(tuner, config, args, kwargs)
                        self.stand_ins[place] = config
                        return result
            raise


class WarmUp:
    """Nothing is launched, so nothing can be judged."""

    def launch(self, tuner: Any, args: Args, kwargs: Kwargs) -> Any:
        """Returns the first kernel that compiles."""
        kernels = []
        configs = list(native.for_one_call(tuner, args).prune_configs(kwargs))
        for config in configs:
            with contextlib.suppress(triton.TritonError):
                kernels.append(tuner.fn.run(*args, **kwargs, **config.all_kwargs()))
        return kernels[0] if kernels else tuner.fn.run(*args, **kwargs, **configs[0].all_kwargs())


class SharedTuning:
    """For one of Triton's Autotuners, which it does not keep alive."""

    def __init__(self, tuner: Any, op: ExternalOp, revision: str | None = None) -> None:
        if len(tuner.configs) > MOST_VARIANTS:
            raise InvalidArgument(f"{op.name} has more configs than the limit of {MOST_VARIANTS}")
        self._op = op
        self._stated = revision
        # A config that compiles with one value of a constexpr may not with another.
        self._keys = frozenset((*tuner.keys, *constexpr_names(tuner.fn)))
        self._read_state = torch_state.reader(torch).read
        self._stand_ins: dict[Hashable, Config] = {}
        self._offers = Offers(tuner.configs)
        self._start_afresh(tuner)

    def _start_afresh(self, tuner: Any) -> None:
        """The program has replaced the configs or cleared the cache, to have it tune again."""
        self._op.token = object()
        self._seen_configs = tuner.configs
        self._prunings: dict[Hashable, Offer] = {}
        is_tritons = getattr(tuner.prune_configs, "__globals__", None) is vars(autotuner)
        prunes = tuner.early_config_prune or tuner.perf_model or not is_tritons
        self._unpruned = None if prunes else self._offers.of(tuner.configs)

    def choose(self, tuner: Any, args: Args, kwargs: Kwargs) -> Any:
        """A config, or else something to `launch`. It launches only in order to tune."""
        if kwargs.get("warmup"):
            return WarmUp()
        if tuner.configs is not self._seen_configs or not tuner.cache:
            self._start_afresh(tuner)
        op, keys = self._op, self._keys
        offer = self._unpruned or self._pruned(tuner, args, kwargs)
        state, region = self._read_state()
        parts: list[Hashable] = [op.token, offer, state]
        given: Iterable[tuple[str, Any]] = zip(tuner.arg_names, args)  # noqa: B905
        if len(kwargs) > 2:  # More than the grid and `warmup`.
            parts += kwargs
            given = itertools.chain(given, kwargs.items()) if args else kwargs.items()
        for name, value in given:
            if (kind := type(value)) is int:
                parts.append(name in keys and value)
            elif kind is bool:
                parts.append(name in keys and _TRUTHS[value])
            elif value is None:
                parts.append(None)
            elif name in keys:
                parts.append(tuple(key_of((value,))))
            elif isinstance(value, Tensor):
                parts += value.dtype, value.get_device(), value.is_contiguous() or layout_of(value)
            elif name != "grid":
                parts.append(argument_key(value))
        key = tuple(parts)
        pick = op.fresh.get(key)
        if region is not None and key in region:
            pick = region[key]
        elif pick is None or (pick.hits >= pick.due and pick.needs_a_look()):
            if len(offer.configs) == 1:  # Pruning has left nothing to choose.
                (config,) = offer.configs.values()
                self._note(tuner, (), config)
                return config
            pick = self._fetch(key, offer, Launch(tuner, offer.configs, args, kwargs))
        if region is not None:
            region[key] = pick
        pick.hits += 1
        chosen = pick.candidates[0]
        if chosen.verified or chosen.evidence == "measured":
            return offer.configs[chosen.name]
        untried = Untried(offer.configs[chosen.name], offer, key, self._stand_ins)
        return self._in_place_of(untried, pick, tuner, args, kwargs)

    def _in_place_of(
        self, untried: Untried, pick: Pick, tuner: Any, args: Args, kwargs: Kwargs
    ) -> Any:
        return untried

    def _pruned(self, tuner: Any, args: Args, kwargs: Kwargs) -> Offer:
        """Pruning may read more than the `key`, so it is asked about every new kind of call."""
        call = (
            *map(pruning_key, args),
            *((n, pruning_key(v)) for n, v in kwargs.items() if n != "grid"),
        )
        if (offer := self._prunings.get(call)) is None:
            if len(self._prunings) >= _MOST_PRUNINGS:
                self._prunings.clear()
            eligible = native.for_one_call(tuner, args).prune_configs(kwargs)
            offer = self._prunings[call] = self._offers.of(list(eligible))
        return offer

    def _revisions(self, tuner: Any, offer: Offer, builds: bool) -> dict[str, int]:
        if builds not in offer.revisions:
            # The interpreter's times say nothing of compiled code's.
            shared = (self._op.check_parameters(), bool(triton.knobs.runtime.interpret))
            revision = functools.partial(self._op.revision, builds=builds)
            kernel = str(revision(tuner.base_fn.__name__, tuner.fn, self._stated, shared))
            offer.revisions[builds] = {
                name: revision(name, None, kernel, config.pre_hook)
                for name, config in offer.configs.items()
            }
        return offer.revisions[builds]

    def _describe(self, launch: Launch, offer: Offer) -> ProblemBuilder:
        """Shapes count only through `key`, so each tensor stands as a scalar with a layout."""
        builder = ProblemBuilder(self._op.name)
        given = [(n, launch.named[n]) for n in launch.tuner.arg_names if n in launch.named]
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
                    if tensor is leaf and (layout := layout_of(tensor)):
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
        elif len(offer.configs) < len(self._offers.declared.configs):
            builder.add_attribute("pruned", "x" + digest(" ".join(offer.configs)))
        return builder

    def _subject(self, launch: Launch, device: str, lease: Lease) -> Subject:
        return Kernels(launch, self._op.tolerance, device, lease)

    def _fetch(self, key: Hashable, offer: Offer, launch: Launch) -> Pick:
        tuned = {name for config in offer.configs.values() for name in config.kwargs}
        if conflicts := launch.kwargs.keys() & tuned:
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))} are set by the "
                "configs, and must not be passed too"
            )
        start = time.monotonic()
        pick = self._ask(key, offer, launch)
        timed = [c for c in pick.candidates if c.kernel_ns and c.name in offer.configs]
        timings = {offer.configs[c.name]: [c.kernel_ns / 1e6] * 3 for c in timed}
        native.note_timings(launch.tuner, timings, start)
        self._note_as_tuned(launch, offer.configs[pick.name])
        if triton.knobs.autotuning.print:
            print(f"kjudge picked {pick.name} for {pick.candidates[0].problem}")
        return pick

    def _ask(self, key: Hashable, offer: Offer, launch: Launch) -> Pick:
        whole = self._offers.declared if offer.is_declared else offer
        request = Request(
            self._describe(launch, offer),
            launch.tensors,
            next(filter(None, map(arrays.device_of, launch.tensors.values())), ""),
            functools.partial(self._revisions, launch.tuner, whole),
            functools.partial(self._subject, launch),
            excluded=frozenset(whole.configs.keys() - offer.configs.keys()),
            compiles_ahead=not triton.knobs.runtime.interpret,
        )
        return self._op.fetch(key, request)

    def _note_as_tuned(self, launch: Launch, config: Config) -> None:
        """Triton zeroes `reset_to_zero` for the first launch with each key, and no other."""
        tuner = launch.tuner
        key = native.key_of(tuner, launch.args, launch.kwargs)
        is_first = key not in tuner.cache
        self._note(tuner, key, config)
        if is_first and tuner.user_defined_pre_hook:
            tuner.pre_hook(launch.named | config.all_kwargs(), reset_only=True)
        for name in launch.zeroed if is_first else ():
            launch.tensors[name].zero_()

    def _note(self, tuner: Any, key: Hashable, config: Config) -> None:
        tuner.cache[key] = config


def _compiler_variables() -> Iterator[tuple[str, str]]:
    """The environment's variables that change what Triton compiles."""
    for name, value in sorted(triton._C.libtriton.get_cache_invalidating_env_vars().items()):
        yield f"env.{name}", value
