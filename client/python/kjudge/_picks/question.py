"""What a pick is asked for with."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from kjudge._base import hardware
from kjudge._base.problem import Problem, Requirements
from kjudge._picks.candidate import Candidate, ImplId
from kjudge._picks.choose import Tune
from kjudge._picks.limits import Limits
from kjudge.v1 import sharing_pb2, types_pb2


@dataclass(frozen=True)
class External:
    """What an op of the caller's own adds to a problem."""

    device: hardware.Device
    source: str
    revisions: Mapping[str, int]  # By variant, in order.
    tune: Tune | None  # None while its pick is built into a graph.
    context: int  # As in ChooseRequest.
    excluded: frozenset[str] = frozenset()
    any_reference: bool = False
    may_tune_later: bool = False  # So an untuned pick is not kept.
    in_graph: str = ""  # These two are as in ChooseRequest.
    least_confidence: float | None = None
    limits: Limits | None = None  # Without them, every variant is timed.
    parameters: Mapping[str, str] = field(default_factory=dict)  # As in Variant, by name.

    def untried(self, problem: Problem, name: str = "") -> Candidate:
        """With no name, the default."""
        name = name or next(name for name in self.revisions if name not in self.excluded)
        dtypes = tuple(operand.dtype for operand in problem.operands)
        impl_id = ImplId(self.device.backend, problem.op, dtypes, self.source, 0)
        return Candidate(name, problem.line(), impl_id, self.device.name)

    def declare(self) -> sharing_pb2.ChooseRequest:
        variants = [
            sharing_pb2.Variant(name=n, revision=r, parameters=self.parameters.get(n))
            for n, r in self.revisions.items()
        ]
        declaration = sharing_pb2.Declaration(
            device_class=self.device.device_class,
            source=self.source,
            variants=variants,
            any_reference=self.any_reference,
        )
        return sharing_pb2.ChooseRequest(
            declaration=declaration,
            excluded=sorted(self.excluded),
            host=hardware.host_name(),
            device_uuid=self.device.uuid,
            cannot_tune=self.tune is None,
            context=self.context,
            in_graph=self.in_graph,
            least_confidence=self.least_confidence,
            search=self.limits.message() if self.limits else None,
        )


@dataclass(frozen=True)
class Local:
    """A device on which this process runs built-in kernels itself."""

    device: hardware.Device
    placement: types_pb2.Placement


class Question:
    """One request for a pick, over all of its tries."""

    def __init__(
        self,
        key: Hashable,
        problem: Problem,
        requirements: Requirements,
        constraints: types_pb2.Constraints,
        external: External | None,
        for_run: bool = False,
        local: Local | None = None,
    ) -> None:
        self.key = key
        self.problem = problem
        self.requirements = requirements
        self.external = external
        self.device = external.device if external else local.device if local else hardware.cpu()
        self.epoch = constraints.epoch
        self.request = sharing_pb2.ChooseRequest(
            problem=types_pb2.Problem(line=problem.canonical().line()),
            constraints=constraints,
            machine_id="" if for_run else hardware.machine_id(),
            for_run=for_run,
        )
        if local is not None:
            self.request.constraints.placements.append(local.placement)
        self.on_waiting: Callable[[], None] = lambda: None  # About once a second. It may raise.
        self.slot_key = ""  # Equal on ranks that must have the same variant.
        if external is not None:
            self.request.MergeFrom(external.declare())
        if external is not None and constraints.job:
            variants = sorted(external.revisions.items()), sorted(external.excluded)
            place = (constraints.job, self.epoch, problem.key(), external.device.class_name)
            self.slot_key = "kjudge/" + hashlib.sha256(repr((place, variants)).encode()).hexdigest()
