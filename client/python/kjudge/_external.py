"""What kjudge.Op and the Triton autotuner share: a named set of variants, and its picks."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from kjudge import _hardware, _tensors, _torch_state
from kjudge._cache import Pick
from kjudge._choose import Lease, Result
from kjudge._client import Client, default_client
from kjudge._compare import Tolerance
from kjudge._copies import Arguments
from kjudge._picker import External
from kjudge._problem import Problem, Requirements, check_op_name
from kjudge._revision import UnreadableSource, revision_of
from kjudge._subject import Subject
from kjudge._trial import Trial
from kjudge.errors import InvalidArgument

MOST_VARIANTS = 16_384


class ExternalOp:
    """Keys start with `token`, which keeps them apart from other ops' in the client's cache."""

    def __init__(self, name: str, source: str, client: Client | None, tolerance: Tolerance) -> None:
        if client is not None and not isinstance(client, Client):
            raise InvalidArgument(f"client must be a kjudge.Client, got {client!r}")
        self.name = check_op_name(name)
        self.token = object()
        self.fresh: Mapping[Hashable, Pick] = {}  # The client's, once there is a client.
        self.client = client
        self.tolerance = tolerance
        self._source = source

    def revision(self, name: str, code: Any, stated: str | None, *parameters: Any) -> int:
        try:
            return revision_of(code, stated, *parameters)
        except UnreadableSource:
            raise InvalidArgument(
                f"the source of {name!r} in {self.name} cannot be read, so an edit would go "
                "unnoticed; give revision=, and change it when the code changes"
            ) from None

    def check_parameters(self) -> tuple[Any, ...]:
        """A verdict depends on these, so they are part of the revision of what they judge."""
        own = (self.tolerance.rtol, self.tolerance.atol, self.tolerance.check)
        return () if own in ((None, None, None), (None, None, True)) else own

    def fetch(
        self,
        key: Hashable,
        problem: Problem,
        arguments: Arguments,
        revisions: Mapping[str, int],
        make_subject: Callable[[], Subject],
        *,
        autocast: tuple[str, ...] = (),
        excluded: frozenset[str] = frozenset(),
    ) -> Pick:
        tensors = arguments.tensors().values()
        traced = not all(map(_tensors.has_data, tensors))
        if traced:
            # A problem of its own, since it cannot be tuned and a job's pick would be for good.
            key = (key, "traced")
            problem = dataclasses.replace(
                problem, attributes={**problem.attributes, "traced": "true"}
            )
        shapes_only = any(_tensors.device_of(tensor) == "meta" for tensor in tensors)
        device = _hardware.device_named("" if shapes_only else arguments.device())
        trials: list[Trial] = []

        def tune(lease: Lease) -> list[Result]:
            trials.append(
                Trial(problem.line(), make_subject(), self.tolerance, device.name, autocast)
            )
            return trials[-1].run(lease)

        capturing = _torch_state.is_capturing()
        external = External(
            device,
            self._source,
            revisions,
            None if traced or capturing else tune,
            excluded,
            any_reference=self._source == "triton",
            may_tune_later=capturing,
        )
        if shapes_only:
            return Pick((external.default_for(problem),), 0)
        picker = (self.client or default_client())._picker
        self.fresh = picker.cache.fresh
        pick = self.fresh.get(key) or picker.fetch(key, problem, Requirements(), external)
        if trials:
            trials[-1].give_warnings()
        return pick
