"""Inductor's search for a generated kernel's config, as a chain of contests.

Each step is tuned once, so a later process follows the chain and compiles only its end.
"""

import copy
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from triton.runtime.jit import JITFunction

from kjudge._adapters.autotuner.communication import IN_KERNELS
from kjudge._adapters.inductor import hooks
from kjudge._adapters.inductor.contest import Contest, code_of, variant_name

_MOST_STEPS = 16
_WITNESSES = 2
_SMALLEST_HALVED_BLOCK = 64
_REDUCTIONS = ("REDUCTION", "PERSISTENT_REDUCTION", "SPLIT_SCAN")

# Returns the winner's name, or "" to give up.
Choose = Callable[[Contest, Mapping[str, Any]], str]


def name_of(config: Any) -> str:
    options = {key: getattr(config, key, None) for key in ("maxnreg", "extra_options")}
    settings = dict(sorted(config.kwargs.items())) | {
        "num_warps": config.num_warps,
        "num_stages": config.num_stages,
        "num_ctas": config.num_ctas if config.num_ctas != 1 else None,
        **{key: value or None for key, value in options.items()},
    }
    return variant_name(",".join(f"{k}={v}" for k, v in settings.items() if v is not None))


def _field(config: Any, field: str) -> Any:
    return config.kwargs.get(field, getattr(config, field, None))


class Search:
    def __init__(self, tuner: Any) -> None:
        """The tuner must have been made in this process, so that all its configs are known."""
        self._tuner = tuner
        self._meta = meta = tuner.inductor_meta
        configs = copy.deepcopy(hooks.offered_configs[id(meta)][1])
        for config in configs if "XBLOCK" not in tuner.fn.arg_names else ():
            config.kwargs.pop("XBLOCK", None)
        self.offered = {name_of(config): config for config in configs}
        kind = tuner.heuristic_type.name
        keeps_order = meta.get("deterministic") or "strict_reduction_rblock" in meta
        self.descends = bool(
            meta.get("coordinate_descent_tuning")
            and kind != "USER_AUTOTUNE"
            and not (keeps_order and kind in _REDUCTIONS)
        )
        # Inductor tries a smaller block where registers are short, which takes a compile to see.
        self.halves = bool(
            kind == "REDUCTION"
            and meta.get("dynamic_scale_rblock", True)
            and tuner.device_props.regs_per_multiprocessor
            and not (keeps_order or meta.get("persistent_reduction"))
        )

    @property
    def has_choices(self) -> bool:
        return len(self.offered) > 1 or self.descends

    @property
    def communicates(self) -> bool:
        """Then every rank has to launch it as often as the others, or they would hang."""
        return any(map(IN_KERNELS.search, self._sources()))

    def run(self, choose: Choose) -> Any:
        """The winning config, or None if `choose` gave up."""
        configs, seen = self.offered, set(self.offered)
        name = choose(self._contest(configs), configs) if len(configs) > 1 else next(iter(configs))
        for _ in range(_MOST_STEPS if self.descends else int(self.halves)):
            if not name:
                break
            centre = name
            configs = {name_of(config): config for config in self._around(configs[centre])}
            if configs.keys() <= seen:
                break
            # One that has lost, or is ruled out, does not come back by another path.
            lost = tuple(other for other in configs if other in seen and other != centre)
            seen.update(configs)
            if (name := choose(self._contest(configs, lost), configs)) == centre:
                break
        return configs.get(name)

    def witnesses(self, configs: Mapping[str, Any]) -> dict[str, Any]:
        """Other configs of a generated kernel, to settle a tie between these."""
        if self._tuner.custom_kernel:
            return {}
        moved = (
            self._moved(config, {field: value})
            for config in configs.values()
            for field, values in self._steps(config).items()
            for value in values
            if field in config.kwargs
        )
        new = {name_of(c): c for c in filter(None, moved) if name_of(c) not in configs}
        return dict(itertools.islice(new.items(), _WITNESSES))

    def _around(self, centre: Any) -> list[Any]:
        steps = self._steps(centre)
        moves = [
            {field: value}
            for field, values in steps.items()
            for value in values
            if self.descends
            or (field[0] == "R" and _SMALLEST_HALVED_BLOCK <= value < _field(centre, field))
        ]
        if self.descends and self._meta.get("coordinate_descent_check_all_directions"):
            ranges = ([_field(centre, field), *values] for field, values in steps.items())
            moves = [dict(zip(steps, move, strict=True)) for move in itertools.product(*ranges)]
        return [centre, *filter(None, (self._moved(centre, move) for move in moves))]

    def _steps(self, config: Any) -> dict[str, list[int]]:
        """By field: the values that lie next to the config's own."""
        descent = self._tuner.coordesc_tuner
        return {
            field: descent.get_neighbour_values(field, own)
            for field in descent.tunable_fields
            if (own := _field(config, field)) is not None
        }

    def _moved(self, config: Any, move: Mapping[str, int]) -> Any:
        """None if Inductor would not try it."""
        config = copy.deepcopy(config)
        for field, value in move.items():
            (config.kwargs if field in config.kwargs else vars(config))[field] = value
        is_valid = getattr(self._tuner.coordesc_tuner, "is_valid_config", bool)
        return config if is_valid(config) else None

    def _sources(self) -> list[str]:
        """Of the kernel, less its name, which has its place in the graph; and of its helpers."""
        kernel = self._tuner.fn
        helpers = [f for f in kernel.fn.__globals__.values() if isinstance(f, JITFunction)]
        own = kernel.src.replace(kernel.__name__, "", 1)
        return [own, *(helper.src for helper in helpers if helper.src != kernel.src)]

    def _contest(self, configs: Mapping[str, Any], excluded: tuple[str, ...] = ()) -> Contest:
        tuner, kernel = self._tuner, self._tuner.fn
        stated = (repr(tuner.triton_meta.get(key)) for key in ("signature", "constants", "configs"))
        code = code_of([*self._sources(), *stated])
        sizes = tuner.size_hints if isinstance(tuner.size_hints, dict) else {}
        device = tuner.device_props.type.replace("hip", "cuda")
        if device != "cpu" and (ordinal := tuner.device_props.index) is None:
            ordinal = getattr(torch, device).current_device()
        return Contest(
            tuner.heuristic_type.name.lower(),
            tuple(configs),
            "" if device == "cpu" else f"{device}:{ordinal}",
            (("code", code), *sizes.items()),
            excluded=excluded,
            kernel=re.sub(r"_\d+$", "", kernel.__name__)[:200],
        )
