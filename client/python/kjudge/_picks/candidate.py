"""The values of a ranked list."""

from dataclasses import dataclass

from kjudge.errors import InvalidArgument, NotFound
from kjudge.v1 import types_pb2


@dataclass(frozen=True)
class ImplId:
    """Names one kernel exactly, in every process."""

    backend: str
    op: str
    dtypes: tuple[str, ...]
    kernel_source: str
    kernel_revision_hash: int

    def __str__(self) -> str:
        """As `kjudge pick` prints it, and `kjudge run --kernel` takes it."""
        fields = (self.backend, self.op, ",".join(self.dtypes), self.kernel_source)
        return "/".join((*fields, f"{self.kernel_revision_hash:016x}"))


@dataclass(frozen=True)
class Candidate:
    """A kernel or variant for a problem. Its times are 0 when `evidence` is "none"."""

    name: str
    problem: str
    impl_id: ImplId
    device: str
    verified: bool = False
    evidence: str = "none"
    kernel_ns: int = 0
    layout_ns: int = 0
    transfer_ns: int = 0
    total_ns: int = 0
    confidence: float = 0  # Of a prediction: the chance that no rival is over 5% faster.


def dtype_name(number: int) -> str:
    known = types_pb2.DESCRIPTOR.enum_types_by_name["DType"].values_by_number
    return str(known[number].name[6:].lower()) if number in known else "unknown"


def impl_id_from(message: types_pb2.ImplId) -> ImplId:
    dtypes = tuple(dtype_name(number) for number in message.dtypes)
    return ImplId(
        message.backend, message.op, dtypes, message.kernel_source, message.kernel_revision_hash
    )


def impl_id_message(impl_id: ImplId) -> types_pb2.ImplId:
    try:
        dtypes = [f"DTYPE_{name.upper()}" for name in impl_id.dtypes]
        return types_pb2.ImplId(**vars(impl_id) | {"dtypes": dtypes})  # type: ignore[arg-type]
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{impl_id!r} is not a valid ImplId: {error}") from None


def named_among(kernel: str | ImplId, ranked: types_pb2.RankedList) -> Candidate:
    """From a list of every candidate. Like kernels/core/selection.h, it says why there is none."""
    candidates = candidates_from(ranked)
    for candidate in candidates:
        if kernel in (candidate.name, candidate.impl_id):
            return candidate
    others = [(impl_id_from(rejection.impl_id), rejection) for rejection in ranked.rejected]
    for impl_id, rejection in others:
        if kernel in (rejection.name, impl_id):
            raise NotFound(f"{rejection.name} cannot be used: {rejection.reason}")
    if isinstance(kernel, str):
        names = " ".join(candidate.name for candidate in candidates)
        raise InvalidArgument(f"unknown kernel {kernel!r}; the candidates are {names}")
    known = [*(candidate.impl_id for candidate in candidates), *(pair[0] for pair in others)]
    if all((kernel.op, tuple(kernel.dtypes)) != (other.op, other.dtypes) for other in known):
        raise InvalidArgument(f"'{kernel}' is for another problem: this one is {ranked.problem}")
    raise NotFound(f"unknown ImplId '{kernel}': this process does not have that revision")


def candidates_from(ranked: types_pb2.RankedList) -> tuple[Candidate, ...]:
    evidence = dict(enumerate(("none", "estimated", "predicted", "measured")))
    return tuple(
        Candidate(
            message.name,
            ranked.problem,
            impl_id_from(message.impl_id),
            message.device,
            message.verified,
            evidence.get(message.evidence, "none"),
            message.kernel_ns,
            message.layout_ns,
            message.transfer_ns,
            message.total_ns,
            message.confidence,
        )
        for message in ranked.candidates
    )
