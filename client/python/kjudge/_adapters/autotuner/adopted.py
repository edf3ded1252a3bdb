"""Shared tuning for a kernel whose author did not ask for it, and so did not prepare it."""

import threading
from collections.abc import Hashable
from typing import Any

from triton.runtime.autotuner import Autotuner, Config

from kjudge._adapters.autotuner import native, unaided
from kjudge._adapters.autotuner.communication import sign_of_communication
from kjudge._adapters.autotuner.native import Args, Kwargs
from kjudge._adapters.autotuner.offers import Offer
from kjudge._adapters.autotuner.tuning import SharedTuning, Untried
from kjudge._adapters.external import ExternalOp
from kjudge._adapters.presence import require_daemon
from kjudge._base import versions
from kjudge._base.revision import revision_of
from kjudge._client.client import default_client
from kjudge._judging.compare import Tolerance
from kjudge._judging.kernels import Kernels
from kjudge._judging.launch import Launch
from kjudge._judging.subject import Subject
from kjudge._launch import guard
from kjudge._launch.settings import settings_for
from kjudge._picks.cache import Pick
from kjudge._picks.choose import Lease
from kjudge._picks.limits import Limits
from kjudge.errors import Refused

_LONGEST_PLAIN_NAME = 180  # It leaves room for what may be added.


def adopted(tuner: Any) -> "AdoptedTuning | None":
    """None if it is to be left alone."""
    versions.require("triton")
    plain = native.name_of(tuner)[-_LONGEST_PLAIN_NAME:]
    settings_of_configs = [config.all_kwargs() for config in tuner.configs]
    hooks = [config.pre_hook for config in tuner.configs]
    apart = f"{plain}.{revision_of(tuner.fn, None, settings_of_configs, hooks) >> 16:012x}"
    settings = settings_for(native.name_of(tuner), apart)
    if settings.leave:
        return None
    if settings.leave is None and (sign := sign_of_communication(tuner)):
        guard.say_once(
            f"{plain} is left to Triton, since `{sign}` suggests that its ranks must tune it "
            "together; if not, give it leave=false in a file of settings"
        )
        return None
    tolerance = Tolerance(settings.rtol, settings.atol, settings.check)
    return AdoptedTuning(tuner, plain if _owns_its_name(tuner) else apart, apart, tolerance)


def _owns_its_name(tuner: Any) -> bool:
    """Whether its function's name leads to it. A factory's kernels, for one, all share a name."""
    kernel = tuner.base_fn.__globals__.get(tuner.base_fn.__name__)
    while not isinstance(kernel, Autotuner) and hasattr(kernel, "arg_names"):
        kernel = getattr(kernel, "fn", None)
    # A subclass that only times through kjudge is known by a copy.
    return (
        isinstance(kernel, Autotuner) and kernel.fn is tuner.fn and kernel.configs is tuner.configs
    )


class _Guarded(SharedTuning):
    """What a program that never named kjudge needs of each request."""

    def __init__(self, tuner: Any, name: str, apart: str, tolerance: Tolerance) -> None:
        super().__init__(tuner, ExternalOp(name, "triton", None, tolerance, Limits()))
        self._apart = apart  # A name that no other code or configs have.
        self._meanwhile: dict[bool, _Meanwhile] = {}

    def _ask(self, key: Hashable, offer: Offer, launch: Launch) -> Pick:
        picker = default_client()._picker
        if picker.cache.latest(key) is None:
            require_daemon()
        if (lock := picker.settings.lock) is not None and lock.has_op(self._apart):
            self._op.name = self._apart
        with guard.printed_if_raised():
            name = self._op.name
            try:
                return super()._ask(key, offer, launch)
            except Refused as error:
                if lock is not None or name == self._apart or "other revisions" not in str(error):
                    raise
            guard.say_once(f"the job has other code named {name}, so this is {self._apart}")
            self._op.name = self._apart
            return super()._ask(key, offer, launch)

    def _in_place_of(
        self, untried: Untried, pick: Pick, tuner: Any, args: Args, kwargs: Kwargs
    ) -> Any:
        """Triton would have timed the configs, so the program must get more than the first."""
        if pick.postponement is None or self._op.tolerance.check is False:
            return untried
        if (can_compare := bool(pick.postponement.blank)) not in self._meanwhile:
            self._meanwhile[can_compare] = _Meanwhile(tuner, self, can_compare)
        return self._meanwhile[can_compare].choose(tuner, args, kwargs)


class _Meanwhile(_Guarded):
    """Until a call can be judged. It compares what it can, on the inputs that there are."""

    def __init__(self, tuner: Any, waiting: _Guarded, can_compare: bool) -> None:
        name = f"{waiting._apart}.{'unverified' if can_compare else 'unchecked'}"
        tolerance = waiting._op.tolerance if can_compare else Tolerance(check=False)
        super().__init__(tuner, name, name, tolerance)

    def _subject(self, launch: Launch, device: str, lease: Lease) -> Subject:
        return Kernels(launch, self._op.tolerance, device, lease, takes_blank_inputs=True)

    def _note(self, tuner: Any, key: Hashable, config: Config) -> None:
        """The cache is for the tuning that waits."""


class AdoptedTuning(_Guarded):
    """It leaves a call alone if the program has put a config for it in the tuner's cache."""

    def __init__(self, tuner: Any, name: str, apart: str, tolerance: Tolerance) -> None:
        super().__init__(tuner, name, apart, tolerance)
        # What Triton timed before kjudge was installed may differ between ranks.
        was_timed = hasattr(tuner, "configs_timings")
        self._tuned: dict[Hashable, Config] = dict(tuner.cache) if was_timed else {}
        self._lock = threading.Lock()
        self._review(tuner)

    def choose(self, tuner: Any, args: Args, kwargs: Kwargs) -> Any:
        cache = tuner.cache
        if cache is not self._seen_cache or len(cache) != self._seen_size:
            self._review(tuner)
        if self._has_given and not kwargs.get("warmup"):
            key = native.key_of(tuner, args, kwargs)
            if key in cache and cache[key] is not self._tuned.get(key):
                return cache[key]
        return SharedTuning.choose(self, tuner, args, kwargs)

    def _review(self, tuner: Any) -> None:
        with self._lock:
            entries = dict(tuner.cache)
            self._has_given = any(self._tuned.get(key) is not c for key, c in entries.items())
            self._seen_cache, self._seen_size = tuner.cache, len(entries)

    def _note(self, tuner: Any, key: Hashable, config: Config) -> None:
        with self._lock:
            self._seen_size += key not in tuner.cache
            self._tuned[key] = tuner.cache[key] = config

    def _ask(self, key: Hashable, offer: Offer, launch: Launch) -> Pick:
        """It follows a rank that met a fault and chose first, to any config that was verified."""
        pick = super()._ask(key, offer, launch)
        if pick.is_jobs:
            accord = unaided.accord_on(launch.tuner, launch.args, launch.kwargs)
            settled = accord.announce(unaided.spell(offer.configs[pick.name]))
            theirs = {n for n, config in offer.configs.items() if unaided.spell(config) == settled}
            followed = [c for c in pick.candidates if c.verified and c.name in theirs]
            pick.candidates = tuple(dict.fromkeys((*followed, *pick.candidates)))
        return pick
