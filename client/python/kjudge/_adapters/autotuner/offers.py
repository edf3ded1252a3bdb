"""Names a kernel's configs, and holds the sets of them that calls may use."""

from collections.abc import Hashable, Sequence
from typing import Any

from triton.runtime.autotuner import Config

from kjudge._base.arguments import spell_value
from kjudge._base.problem import LONGEST_NAME, digest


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


class Offer:
    """The configs that a call may use. Equal ones are one object, so that it can be in a key."""

    def __init__(self, configs: dict[str, Config], is_declared: bool) -> None:
        self.configs = configs
        self.is_declared = is_declared  # They are among those that the kernel was made with.
        self.revisions: dict[bool, dict[str, int]] = {}


class Offers:
    def __init__(self, configs: Sequence[Config]) -> None:
        self.declared = Offer(_named(configs), True)
        self._name_of = {_identity(c): name for name, c in reversed(self.declared.configs.items())}
        self._offers: dict[Hashable, Offer] = {}

    def of(self, configs: Sequence[Config]) -> Offer:
        identities = tuple(map(_identity, configs))
        if identities not in self._offers:
            names = {self._name_of.get(identity) for identity in identities}
            declared = {n: config for n, config in self.declared.configs.items() if n in names}
            self._offers[identities] = (
                Offer(_named(configs), False) if None in names else Offer(declared, True)
            )
        return self._offers[identities]
