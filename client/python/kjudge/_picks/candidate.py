"""The values of a ranked list."""

from dataclasses import dataclass

from kjudge.v1 import types_pb2


@dataclass(frozen=True)
class ImplId:
    """Names one kernel exactly, in every process."""

    backend: str
    op: str
    dtypes: tuple[str, ...]
    kernel_source: str
    kernel_revision_hash: int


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
