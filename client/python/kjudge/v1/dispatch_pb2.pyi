from kjudge.v1 import buffers_pb2 as _buffers_pb2
from kjudge.v1 import sharing_pb2 as _sharing_pb2
from kjudge.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Acknowledgement(_message.Message):
    __slots__ = ["nothing_to_lift", "revision"]
    NOTHING_TO_LIFT_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    nothing_to_lift: bool
    revision: _types_pb2.Revision
    def __init__(self, revision: _Optional[_Union[_types_pb2.Revision, _Mapping]] = ..., nothing_to_lift: bool = ...) -> None: ...

class AddCatalogueRequest(_message.Message):
    __slots__ = ["catalogue"]
    CATALOGUE_FIELD_NUMBER: _ClassVar[int]
    catalogue: _types_pb2.Catalogue
    def __init__(self, catalogue: _Optional[_Union[_types_pb2.Catalogue, _Mapping]] = ...) -> None: ...

class AddCatalogueResponse(_message.Message):
    __slots__ = ["needs_rates", "placement"]
    NEEDS_RATES_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    needs_rates: bool
    placement: _types_pb2.Placement
    def __init__(self, placement: _Optional[_Union[_types_pb2.Placement, _Mapping]] = ..., needs_rates: bool = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ["device_class", "host", "impl_id", "problem"]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    device_class: str
    host: str
    impl_id: _types_pb2.ImplId
    problem: _types_pb2.Problem
    def __init__(self, device_class: _Optional[str] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ..., problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., host: _Optional[str] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ["outcome", "reason", "suspect_problem"]
    class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    OUTCOME_FAILED: CheckResponse.Outcome
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_NOT_HERE: CheckResponse.Outcome
    OUTCOME_PASSED: CheckResponse.Outcome
    REASON_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    outcome: CheckResponse.Outcome
    reason: str
    suspect_problem: str
    def __init__(self, outcome: _Optional[_Union[CheckResponse.Outcome, str]] = ..., reason: _Optional[str] = ..., suspect_problem: _Optional[str] = ...) -> None: ...

class CountPicksRequest(_message.Message):
    __slots__ = ["counts"]
    class Count(_message.Message):
        __slots__ = ["calls", "constraints", "device_class", "pick", "problem"]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
        DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
        PICK_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        calls: int
        constraints: _types_pb2.Constraints
        device_class: str
        pick: _types_pb2.Candidate
        problem: _types_pb2.Problem
        def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., pick: _Optional[_Union[_types_pb2.Candidate, _Mapping]] = ..., device_class: _Optional[str] = ..., calls: _Optional[int] = ...) -> None: ...
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    counts: _containers.RepeatedCompositeFieldContainer[CountPicksRequest.Count]
    def __init__(self, counts: _Optional[_Iterable[_Union[CountPicksRequest.Count, _Mapping]]] = ...) -> None: ...

class CountPicksResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DaemonStarting(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class EchoRequest(_message.Message):
    __slots__ = ["payload", "reply_bytes"]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    REPLY_BYTES_FIELD_NUMBER: _ClassVar[int]
    payload: bytes
    reply_bytes: int
    def __init__(self, payload: _Optional[bytes] = ..., reply_bytes: _Optional[int] = ...) -> None: ...

class EchoResponse(_message.Message):
    __slots__ = ["payload"]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    payload: bytes
    def __init__(self, payload: _Optional[bytes] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ["host", "max_memory_bytes", "measurements", "only_in_memory", "pid", "queued", "reserved_bytes", "store", "store_error", "store_revision", "tuning_runs", "unstored", "uptime_seconds", "version"]
    HOST_FIELD_NUMBER: _ClassVar[int]
    MAX_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEASUREMENTS_FIELD_NUMBER: _ClassVar[int]
    ONLY_IN_MEMORY_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    RESERVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    STORE_ERROR_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    STORE_REVISION_FIELD_NUMBER: _ClassVar[int]
    TUNING_RUNS_FIELD_NUMBER: _ClassVar[int]
    UNSTORED_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    host: str
    max_memory_bytes: int
    measurements: int
    only_in_memory: int
    pid: int
    queued: int
    reserved_bytes: int
    store: str
    store_error: str
    store_revision: int
    tuning_runs: int
    unstored: int
    uptime_seconds: int
    version: str
    def __init__(self, version: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ..., uptime_seconds: _Optional[int] = ..., measurements: _Optional[int] = ..., queued: _Optional[int] = ..., tuning_runs: _Optional[int] = ..., reserved_bytes: _Optional[int] = ..., max_memory_bytes: _Optional[int] = ..., store_error: _Optional[str] = ..., store: _Optional[str] = ..., store_revision: _Optional[int] = ..., unstored: _Optional[int] = ..., only_in_memory: _Optional[int] = ...) -> None: ...

class Invalidation(_message.Message):
    __slots__ = ["reset", "revision", "watch_keys"]
    RESET_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    WATCH_KEYS_FIELD_NUMBER: _ClassVar[int]
    reset: bool
    revision: _types_pb2.Revision
    watch_keys: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, revision: _Optional[_Union[_types_pb2.Revision, _Mapping]] = ..., reset: bool = ..., watch_keys: _Optional[_Iterable[int]] = ...) -> None: ...

class ListDevicesRequest(_message.Message):
    __slots__ = ["all"]
    ALL_FIELD_NUMBER: _ClassVar[int]
    all: bool
    def __init__(self, all: bool = ...) -> None: ...

class ListDevicesResponse(_message.Message):
    __slots__ = ["absent", "devices"]
    class Absent(_message.Message):
        __slots__ = ["name", "reason"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        name: str
        reason: str
        def __init__(self, name: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
    class Device(_message.Message):
        __slots__ = ["class_name", "device", "device_class", "free_bytes", "kernels", "largest_buffer_bytes", "memory_bytes", "rates", "uuid"]
        CLASS_NAME_FIELD_NUMBER: _ClassVar[int]
        DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        FREE_BYTES_FIELD_NUMBER: _ClassVar[int]
        KERNELS_FIELD_NUMBER: _ClassVar[int]
        LARGEST_BUFFER_BYTES_FIELD_NUMBER: _ClassVar[int]
        MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
        RATES_FIELD_NUMBER: _ClassVar[int]
        UUID_FIELD_NUMBER: _ClassVar[int]
        class_name: str
        device: str
        device_class: _types_pb2.DeviceClass
        free_bytes: int
        kernels: int
        largest_buffer_bytes: int
        memory_bytes: int
        rates: _types_pb2.DeviceRates
        uuid: str
        def __init__(self, device: _Optional[str] = ..., class_name: _Optional[str] = ..., device_class: _Optional[_Union[_types_pb2.DeviceClass, _Mapping]] = ..., rates: _Optional[_Union[_types_pb2.DeviceRates, _Mapping]] = ..., uuid: _Optional[str] = ..., kernels: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., largest_buffer_bytes: _Optional[int] = ..., free_bytes: _Optional[int] = ...) -> None: ...
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    absent: _containers.RepeatedCompositeFieldContainer[ListDevicesResponse.Absent]
    devices: _containers.RepeatedCompositeFieldContainer[ListDevicesResponse.Device]
    def __init__(self, devices: _Optional[_Iterable[_Union[ListDevicesResponse.Device, _Mapping]]] = ..., absent: _Optional[_Iterable[_Union[ListDevicesResponse.Absent, _Mapping]]] = ...) -> None: ...

class ListKernelsRequest(_message.Message):
    __slots__ = ["op", "placements"]
    OP_FIELD_NUMBER: _ClassVar[int]
    PLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    op: str
    placements: _containers.RepeatedCompositeFieldContainer[_types_pb2.Placement]
    def __init__(self, op: _Optional[str] = ..., placements: _Optional[_Iterable[_Union[_types_pb2.Placement, _Mapping]]] = ...) -> None: ...

class ListKernelsResponse(_message.Message):
    __slots__ = ["kernels"]
    class Entry(_message.Message):
        __slots__ = ["banned", "device", "kernel", "quarantine", "verified"]
        BANNED_FIELD_NUMBER: _ClassVar[int]
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        QUARANTINE_FIELD_NUMBER: _ClassVar[int]
        VERIFIED_FIELD_NUMBER: _ClassVar[int]
        banned: bool
        device: str
        kernel: _types_pb2.Kernel
        quarantine: str
        verified: bool
        def __init__(self, kernel: _Optional[_Union[_types_pb2.Kernel, _Mapping]] = ..., device: _Optional[str] = ..., verified: bool = ..., banned: bool = ..., quarantine: _Optional[str] = ...) -> None: ...
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    kernels: _containers.RepeatedCompositeFieldContainer[ListKernelsResponse.Entry]
    def __init__(self, kernels: _Optional[_Iterable[_Union[ListKernelsResponse.Entry, _Mapping]]] = ...) -> None: ...

class PlanRequest(_message.Message):
    __slots__ = ["constraints", "fusion", "graph", "machine_id"]
    class Fusion(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    FUSION_EXACT: PlanRequest.Fusion
    FUSION_FIELD_NUMBER: _ClassVar[int]
    FUSION_OFF: PlanRequest.Fusion
    FUSION_RELAXED: PlanRequest.Fusion
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    MACHINE_ID_FIELD_NUMBER: _ClassVar[int]
    constraints: _types_pb2.Constraints
    fusion: PlanRequest.Fusion
    graph: bytes
    machine_id: str
    def __init__(self, graph: _Optional[bytes] = ..., fusion: _Optional[_Union[PlanRequest.Fusion, str]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., machine_id: _Optional[str] = ...) -> None: ...

class PlanResponse(_message.Message):
    __slots__ = ["dropped", "nodes"]
    class DroppedCast(_message.Message):
        __slots__ = ["line", "reason", "value"]
        LINE_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        line: int
        reason: str
        value: str
        def __init__(self, value: _Optional[str] = ..., line: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...
    class Node(_message.Message):
        __slots__ = ["dtype", "inputs", "line", "list", "value", "written_dtype"]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        LIST_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        WRITTEN_DTYPE_FIELD_NUMBER: _ClassVar[int]
        dtype: _types_pb2.DType
        inputs: _containers.RepeatedScalarFieldContainer[str]
        line: int
        list: _types_pb2.RankedList
        value: str
        written_dtype: _types_pb2.DType
        def __init__(self, value: _Optional[str] = ..., line: _Optional[int] = ..., inputs: _Optional[_Iterable[str]] = ..., list: _Optional[_Union[_types_pb2.RankedList, _Mapping]] = ..., dtype: _Optional[_Union[_types_pb2.DType, str]] = ..., written_dtype: _Optional[_Union[_types_pb2.DType, str]] = ...) -> None: ...
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    dropped: _containers.RepeatedCompositeFieldContainer[PlanResponse.DroppedCast]
    nodes: _containers.RepeatedCompositeFieldContainer[PlanResponse.Node]
    def __init__(self, nodes: _Optional[_Iterable[_Union[PlanResponse.Node, _Mapping]]] = ..., dropped: _Optional[_Iterable[_Union[PlanResponse.DroppedCast, _Mapping]]] = ...) -> None: ...

class RankBatchRequest(_message.Message):
    __slots__ = ["constraints", "detail", "machine_id", "problems"]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    MACHINE_ID_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    constraints: _types_pb2.Constraints
    detail: _types_pb2.Detail
    machine_id: str
    problems: _containers.RepeatedCompositeFieldContainer[_types_pb2.Problem]
    def __init__(self, problems: _Optional[_Iterable[_Union[_types_pb2.Problem, _Mapping]]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., detail: _Optional[_Union[_types_pb2.Detail, str]] = ..., machine_id: _Optional[str] = ...) -> None: ...

class RankBatchResponse(_message.Message):
    __slots__ = ["results"]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[_types_pb2.RankResponse]
    def __init__(self, results: _Optional[_Iterable[_Union[_types_pb2.RankResponse, _Mapping]]] = ...) -> None: ...

class RankRequest(_message.Message):
    __slots__ = ["constraints", "detail", "machine_id", "problem"]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    MACHINE_ID_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    constraints: _types_pb2.Constraints
    detail: _types_pb2.Detail
    machine_id: str
    problem: _types_pb2.Problem
    def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., detail: _Optional[_Union[_types_pb2.Detail, str]] = ..., machine_id: _Optional[str] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ["checks", "device_class", "host", "runs"]
    class TuningRun(_message.Message):
        __slots__ = ["findings", "problem"]
        FINDINGS_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        findings: _containers.RepeatedCompositeFieldContainer[_types_pb2.Finding]
        problem: _types_pb2.Problem
        def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., findings: _Optional[_Iterable[_Union[_types_pb2.Finding, _Mapping]]] = ...) -> None: ...
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    checks: _containers.RepeatedCompositeFieldContainer[_types_pb2.Finding]
    device_class: str
    host: str
    runs: _containers.RepeatedCompositeFieldContainer[ReportRequest.TuningRun]
    def __init__(self, device_class: _Optional[str] = ..., host: _Optional[str] = ..., runs: _Optional[_Iterable[_Union[ReportRequest.TuningRun, _Mapping]]] = ..., checks: _Optional[_Iterable[_Union[_types_pb2.Finding, _Mapping]]] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ["chunk", "start"]
    class Start(_message.Message):
        __slots__ = ["buffer_bytes", "constraints", "impl_id", "kernel", "locked", "problem"]
        BUFFER_BYTES_FIELD_NUMBER: _ClassVar[int]
        CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
        IMPL_ID_FIELD_NUMBER: _ClassVar[int]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        LOCKED_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        buffer_bytes: _containers.RepeatedScalarFieldContainer[int]
        constraints: _types_pb2.Constraints
        impl_id: _types_pb2.ImplId
        kernel: str
        locked: _sharing_pb2.JobPick
        problem: _types_pb2.Problem
        def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., buffer_bytes: _Optional[_Iterable[int]] = ..., kernel: _Optional[str] = ..., locked: _Optional[_Union[_sharing_pb2.JobPick, _Mapping]] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    start: RunRequest.Start
    def __init__(self, start: _Optional[_Union[RunRequest.Start, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ["chunk", "result"]
    class Result(_message.Message):
        __slots__ = ["kernel", "outputs"]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        kernel: _types_pb2.Candidate
        outputs: _containers.RepeatedCompositeFieldContainer[_types_pb2.Operand]
        def __init__(self, kernel: _Optional[_Union[_types_pb2.Candidate, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[_types_pb2.Operand, _Mapping]]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    result: RunResponse.Result
    def __init__(self, result: _Optional[_Union[RunResponse.Result, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class SetBanRequest(_message.Message):
    __slots__ = ["kernel", "lift", "op", "reason", "who"]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    LIFT_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    lift: bool
    op: str
    reason: str
    who: str
    def __init__(self, op: _Optional[str] = ..., kernel: _Optional[str] = ..., lift: bool = ..., reason: _Optional[str] = ..., who: _Optional[str] = ...) -> None: ...

class SetPinRequest(_message.Message):
    __slots__ = ["kernel", "problem", "reason", "who"]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    problem: _types_pb2.Problem
    reason: str
    who: str
    def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., kernel: _Optional[str] = ..., reason: _Optional[str] = ..., who: _Optional[str] = ...) -> None: ...

class StatusDetails(_message.Message):
    __slots__ = ["code", "details", "message"]
    class Detail(_message.Message):
        __slots__ = ["type_url", "value"]
        TYPE_URL_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        type_url: str
        value: bytes
        def __init__(self, type_url: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    details: _containers.RepeatedCompositeFieldContainer[StatusDetails.Detail]
    message: bytes
    def __init__(self, code: _Optional[int] = ..., message: _Optional[bytes] = ..., details: _Optional[_Iterable[_Union[StatusDetails.Detail, _Mapping]]] = ...) -> None: ...

class StoreOutage(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class SupportsRequest(_message.Message):
    __slots__ = ["dtypes", "op"]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    dtypes: _containers.RepeatedScalarFieldContainer[_types_pb2.DType]
    op: str
    def __init__(self, op: _Optional[str] = ..., dtypes: _Optional[_Iterable[_Union[_types_pb2.DType, str]]] = ...) -> None: ...

class SupportsResponse(_message.Message):
    __slots__ = ["supported"]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    supported: bool
    def __init__(self, supported: bool = ...) -> None: ...

class TuneEvent(_message.Message):
    __slots__ = ["problem", "progress", "result"]
    class Progress(_message.Message):
        __slots__ = ["kernel", "steps"]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        STEPS_FIELD_NUMBER: _ClassVar[int]
        kernel: str
        steps: int
        def __init__(self, kernel: _Optional[str] = ..., steps: _Optional[int] = ...) -> None: ...
    class Result(_message.Message):
        __slots__ = ["not_stored", "ranked", "timed"]
        NOT_STORED_FIELD_NUMBER: _ClassVar[int]
        RANKED_FIELD_NUMBER: _ClassVar[int]
        TIMED_FIELD_NUMBER: _ClassVar[int]
        not_stored: str
        ranked: _types_pb2.RankResponse
        timed: int
        def __init__(self, ranked: _Optional[_Union[_types_pb2.RankResponse, _Mapping]] = ..., timed: _Optional[int] = ..., not_stored: _Optional[str] = ...) -> None: ...
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    problem: int
    progress: TuneEvent.Progress
    result: TuneEvent.Result
    def __init__(self, problem: _Optional[int] = ..., progress: _Optional[_Union[TuneEvent.Progress, _Mapping]] = ..., result: _Optional[_Union[TuneEvent.Result, _Mapping]] = ...) -> None: ...

class TuneRequest(_message.Message):
    __slots__ = ["budget_seconds", "constraints", "force", "machine_id", "problems"]
    BUDGET_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    MACHINE_ID_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    budget_seconds: float
    constraints: _types_pb2.Constraints
    force: bool
    machine_id: str
    problems: _containers.RepeatedCompositeFieldContainer[_types_pb2.Problem]
    def __init__(self, problems: _Optional[_Iterable[_Union[_types_pb2.Problem, _Mapping]]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., budget_seconds: _Optional[float] = ..., force: bool = ..., machine_id: _Optional[str] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ["job"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...
