from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
DETAIL_ALL: Detail
DETAIL_EXPLAINED: Detail
DETAIL_REJECTIONS: Detail
DETAIL_RETAINED: Detail
DTYPE_BF16: DType
DTYPE_BOOL: DType
DTYPE_F16: DType
DTYPE_F32: DType
DTYPE_F4: DType
DTYPE_F64: DType
DTYPE_F8E4M3: DType
DTYPE_F8E5M2: DType
DTYPE_I16: DType
DTYPE_I32: DType
DTYPE_I64: DType
DTYPE_I8: DType
DTYPE_U32: DType
DTYPE_U8: DType
DTYPE_UNSPECIFIED: DType
EVIDENCE_ESTIMATED: Evidence
EVIDENCE_MEASURED: Evidence
EVIDENCE_NONE: Evidence
EVIDENCE_PREDICTED: Evidence
FAILURE_CRASH: Failure
FAILURE_ERROR: Failure
FAILURE_HANG: Failure
FAILURE_NONE: Failure
FAILURE_WRONG: Failure

class Attribute(_message.Message):
    __slots__ = ["flag", "integer", "integers", "name", "real", "text"]
    class Integers(_message.Message):
        __slots__ = ["values"]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    flag: bool
    integer: int
    integers: Attribute.Integers
    name: str
    real: float
    text: str
    def __init__(self, name: _Optional[str] = ..., flag: bool = ..., integer: _Optional[int] = ..., real: _Optional[float] = ..., text: _Optional[str] = ..., integers: _Optional[_Union[Attribute.Integers, _Mapping]] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ["confidence", "device", "error_bound", "evidence", "impl_id", "kernel_ns", "layout_ns", "name", "provenance", "queue_ns", "total_ns", "transfer_ns", "verified", "workspace_bytes"]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ERROR_BOUND_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    KERNEL_NS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_NS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_NS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_NS_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_BYTES_FIELD_NUMBER: _ClassVar[int]
    confidence: float
    device: str
    error_bound: float
    evidence: Evidence
    impl_id: ImplId
    kernel_ns: int
    layout_ns: int
    name: str
    provenance: Provenance
    queue_ns: int
    total_ns: int
    transfer_ns: int
    verified: bool
    workspace_bytes: int
    def __init__(self, impl_id: _Optional[_Union[ImplId, _Mapping]] = ..., name: _Optional[str] = ..., device: _Optional[str] = ..., verified: bool = ..., evidence: _Optional[_Union[Evidence, str]] = ..., kernel_ns: _Optional[int] = ..., layout_ns: _Optional[int] = ..., transfer_ns: _Optional[int] = ..., total_ns: _Optional[int] = ..., error_bound: _Optional[float] = ..., workspace_bytes: _Optional[int] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., queue_ns: _Optional[int] = ..., confidence: _Optional[float] = ...) -> None: ...

class Catalogue(_message.Message):
    __slots__ = ["device_class", "kernels", "rates"]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    RATES_FIELD_NUMBER: _ClassVar[int]
    device_class: DeviceClass
    kernels: _containers.RepeatedCompositeFieldContainer[Kernel]
    rates: DeviceRates
    def __init__(self, device_class: _Optional[_Union[DeviceClass, _Mapping]] = ..., rates: _Optional[_Union[DeviceRates, _Mapping]] = ..., kernels: _Optional[_Iterable[_Union[Kernel, _Mapping]]] = ...) -> None: ...

class Constraints(_message.Message):
    __slots__ = ["epoch", "job", "placements", "requirements"]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    PLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    job: str
    placements: _containers.RepeatedCompositeFieldContainer[Placement]
    requirements: Requirements
    def __init__(self, requirements: _Optional[_Union[Requirements, _Mapping]] = ..., placements: _Optional[_Iterable[_Union[Placement, _Mapping]]] = ..., job: _Optional[str] = ..., epoch: _Optional[int] = ...) -> None: ...

class DeviceClass(_message.Message):
    __slots__ = ["architecture", "backend", "cache_bytes", "driver", "model", "multiprocessors"]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    CACHE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MULTIPROCESSORS_FIELD_NUMBER: _ClassVar[int]
    architecture: str
    backend: str
    cache_bytes: int
    driver: str
    model: str
    multiprocessors: int
    def __init__(self, backend: _Optional[str] = ..., model: _Optional[str] = ..., architecture: _Optional[str] = ..., cache_bytes: _Optional[int] = ..., multiprocessors: _Optional[int] = ..., driver: _Optional[str] = ...) -> None: ...

class DeviceRates(_message.Message):
    __slots__ = ["bytes_per_ns", "cached_bytes_per_ns", "contended", "flops_per_ns", "fork_ns", "peak_bytes_per_ns", "strided_bytes_per_ns", "threads", "transfer_bytes_per_ns", "transfer_latency_ns"]
    BYTES_PER_NS_FIELD_NUMBER: _ClassVar[int]
    CACHED_BYTES_PER_NS_FIELD_NUMBER: _ClassVar[int]
    CONTENDED_FIELD_NUMBER: _ClassVar[int]
    FLOPS_PER_NS_FIELD_NUMBER: _ClassVar[int]
    FORK_NS_FIELD_NUMBER: _ClassVar[int]
    PEAK_BYTES_PER_NS_FIELD_NUMBER: _ClassVar[int]
    STRIDED_BYTES_PER_NS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_BYTES_PER_NS_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_LATENCY_NS_FIELD_NUMBER: _ClassVar[int]
    bytes_per_ns: float
    cached_bytes_per_ns: float
    contended: bool
    flops_per_ns: float
    fork_ns: float
    peak_bytes_per_ns: float
    strided_bytes_per_ns: float
    threads: int
    transfer_bytes_per_ns: float
    transfer_latency_ns: float
    def __init__(self, threads: _Optional[int] = ..., flops_per_ns: _Optional[float] = ..., cached_bytes_per_ns: _Optional[float] = ..., bytes_per_ns: _Optional[float] = ..., peak_bytes_per_ns: _Optional[float] = ..., strided_bytes_per_ns: _Optional[float] = ..., fork_ns: _Optional[float] = ..., transfer_latency_ns: _Optional[float] = ..., transfer_bytes_per_ns: _Optional[float] = ..., contended: bool = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ["contended", "error", "failure", "impl_id", "layout_ns", "median_ns", "reason", "samples", "spread_ns"]
    CONTENDED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_NS_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_NS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_NS_FIELD_NUMBER: _ClassVar[int]
    contended: bool
    error: float
    failure: Failure
    impl_id: ImplId
    layout_ns: int
    median_ns: int
    reason: str
    samples: int
    spread_ns: int
    def __init__(self, impl_id: _Optional[_Union[ImplId, _Mapping]] = ..., median_ns: _Optional[int] = ..., spread_ns: _Optional[int] = ..., layout_ns: _Optional[int] = ..., samples: _Optional[int] = ..., error: _Optional[float] = ..., contended: bool = ..., failure: _Optional[_Union[Failure, str]] = ..., reason: _Optional[str] = ...) -> None: ...

class ImplId(_message.Message):
    __slots__ = ["backend", "dtypes", "kernel_revision_hash", "kernel_source", "op"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    KERNEL_REVISION_HASH_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SOURCE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    backend: str
    dtypes: _containers.RepeatedScalarFieldContainer[DType]
    kernel_revision_hash: int
    kernel_source: str
    op: str
    def __init__(self, backend: _Optional[str] = ..., op: _Optional[str] = ..., dtypes: _Optional[_Iterable[_Union[DType, str]]] = ..., kernel_source: _Optional[str] = ..., kernel_revision_hash: _Optional[int] = ...) -> None: ...

class Kernel(_message.Message):
    __slots__ = ["bit_stable", "call_ns", "compute_efficiency", "error_bound", "impl_id", "layout_limits", "memory_efficiency", "name", "piece_ns", "reduced_precision", "shape_limits", "threads", "workspace_bytes"]
    class Layout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class LayoutLimit(_message.Message):
        __slots__ = ["align_bytes", "copy_allowed", "input", "layout"]
        ALIGN_BYTES_FIELD_NUMBER: _ClassVar[int]
        COPY_ALLOWED_FIELD_NUMBER: _ClassVar[int]
        INPUT_FIELD_NUMBER: _ClassVar[int]
        LAYOUT_FIELD_NUMBER: _ClassVar[int]
        align_bytes: int
        copy_allowed: bool
        input: int
        layout: Kernel.Layout
        def __init__(self, input: _Optional[int] = ..., layout: _Optional[_Union[Kernel.Layout, str]] = ..., align_bytes: _Optional[int] = ..., copy_allowed: bool = ...) -> None: ...
    class ShapeLimit(_message.Message):
        __slots__ = ["extent", "least", "most"]
        EXTENT_FIELD_NUMBER: _ClassVar[int]
        LEAST_FIELD_NUMBER: _ClassVar[int]
        MOST_FIELD_NUMBER: _ClassVar[int]
        extent: str
        least: int
        most: int
        def __init__(self, extent: _Optional[str] = ..., least: _Optional[int] = ..., most: _Optional[int] = ...) -> None: ...
    BIT_STABLE_FIELD_NUMBER: _ClassVar[int]
    CALL_NS_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_EFFICIENCY_FIELD_NUMBER: _ClassVar[int]
    ERROR_BOUND_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_ANY: Kernel.Layout
    LAYOUT_BLAS_MATRIX: Kernel.Layout
    LAYOUT_CONTIGUOUS: Kernel.Layout
    LAYOUT_LIMITS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_ROW_MAJOR_MATRIX: Kernel.Layout
    MEMORY_EFFICIENCY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PIECE_NS_FIELD_NUMBER: _ClassVar[int]
    REDUCED_PRECISION_FIELD_NUMBER: _ClassVar[int]
    SHAPE_LIMITS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_BYTES_FIELD_NUMBER: _ClassVar[int]
    bit_stable: bool
    call_ns: float
    compute_efficiency: float
    error_bound: float
    impl_id: ImplId
    layout_limits: _containers.RepeatedCompositeFieldContainer[Kernel.LayoutLimit]
    memory_efficiency: float
    name: str
    piece_ns: float
    reduced_precision: bool
    shape_limits: _containers.RepeatedCompositeFieldContainer[Kernel.ShapeLimit]
    threads: int
    workspace_bytes: int
    def __init__(self, impl_id: _Optional[_Union[ImplId, _Mapping]] = ..., name: _Optional[str] = ..., shape_limits: _Optional[_Iterable[_Union[Kernel.ShapeLimit, _Mapping]]] = ..., layout_limits: _Optional[_Iterable[_Union[Kernel.LayoutLimit, _Mapping]]] = ..., compute_efficiency: _Optional[float] = ..., memory_efficiency: _Optional[float] = ..., call_ns: _Optional[float] = ..., piece_ns: _Optional[float] = ..., threads: _Optional[int] = ..., workspace_bytes: _Optional[int] = ..., error_bound: _Optional[float] = ..., bit_stable: bool = ..., reduced_precision: bool = ...) -> None: ...

class Neighbour(_message.Message):
    __slots__ = ["distance", "over_best", "problem", "total_ns"]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    OVER_BEST_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
    distance: float
    over_best: float
    problem: str
    total_ns: int
    def __init__(self, problem: _Optional[str] = ..., distance: _Optional[float] = ..., total_ns: _Optional[int] = ..., over_best: _Optional[float] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ["align_bytes", "device", "dtype", "offset", "shape", "strides"]
    ALIGN_BYTES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    align_bytes: int
    device: str
    dtype: DType
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    strides: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[_Union[DType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., strides: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., device: _Optional[str] = ..., align_bytes: _Optional[int] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ["catalogue", "device", "device_class", "host"]
    CATALOGUE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    catalogue: int
    device: str
    device_class: str
    host: str
    def __init__(self, device: _Optional[str] = ..., device_class: _Optional[str] = ..., catalogue: _Optional[int] = ..., host: _Optional[str] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ["attributes", "inputs", "line", "op"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    inputs: _containers.RepeatedCompositeFieldContainer[Operand]
    line: str
    op: str
    def __init__(self, op: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Operand, _Mapping]]] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., line: _Optional[str] = ...) -> None: ...

class Provenance(_message.Message):
    __slots__ = ["contended", "hosts", "neighbours", "newest_unix_seconds", "observed_error", "samples", "spread_ns"]
    CONTENDED_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    NEWEST_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_ERROR_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_NS_FIELD_NUMBER: _ClassVar[int]
    contended: bool
    hosts: _containers.RepeatedScalarFieldContainer[str]
    neighbours: _containers.RepeatedCompositeFieldContainer[Neighbour]
    newest_unix_seconds: int
    observed_error: float
    samples: int
    spread_ns: int
    def __init__(self, samples: _Optional[int] = ..., spread_ns: _Optional[int] = ..., newest_unix_seconds: _Optional[int] = ..., observed_error: _Optional[float] = ..., contended: bool = ..., hosts: _Optional[_Iterable[str]] = ..., neighbours: _Optional[_Iterable[_Union[Neighbour, _Mapping]]] = ...) -> None: ...

class RankResponse(_message.Message):
    __slots__ = ["list", "neighbours_key", "revision", "watch_key"]
    LIST_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_KEY_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    WATCH_KEY_FIELD_NUMBER: _ClassVar[int]
    list: RankedList
    neighbours_key: int
    revision: Revision
    watch_key: int
    def __init__(self, list: _Optional[_Union[RankedList, _Mapping]] = ..., revision: _Optional[_Union[Revision, _Mapping]] = ..., watch_key: _Optional[int] = ..., neighbours_key: _Optional[int] = ...) -> None: ...

class RankedList(_message.Message):
    __slots__ = ["candidates", "decision", "no_kernel", "problem", "rejected", "structure_key"]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    NO_KERNEL_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_KEY_FIELD_NUMBER: _ClassVar[int]
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    decision: str
    no_kernel: str
    problem: str
    rejected: _containers.RepeatedCompositeFieldContainer[Rejection]
    structure_key: str
    def __init__(self, problem: _Optional[str] = ..., structure_key: _Optional[str] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., rejected: _Optional[_Iterable[_Union[Rejection, _Mapping]]] = ..., decision: _Optional[str] = ..., no_kernel: _Optional[str] = ...) -> None: ...

class Rejection(_message.Message):
    __slots__ = ["device", "impl_id", "name", "reason"]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    device: str
    impl_id: ImplId
    name: str
    reason: str
    def __init__(self, impl_id: _Optional[_Union[ImplId, _Mapping]] = ..., name: _Optional[str] = ..., device: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Requirements(_message.Message):
    __slots__ = ["deterministic", "max_error", "max_workspace_bytes", "threads"]
    DETERMINISTIC_FIELD_NUMBER: _ClassVar[int]
    MAX_ERROR_FIELD_NUMBER: _ClassVar[int]
    MAX_WORKSPACE_BYTES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    deterministic: bool
    max_error: float
    max_workspace_bytes: int
    threads: int
    def __init__(self, max_error: _Optional[float] = ..., deterministic: bool = ..., max_workspace_bytes: _Optional[int] = ..., threads: _Optional[int] = ...) -> None: ...

class Revision(_message.Message):
    __slots__ = ["count", "instance"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    count: int
    instance: int
    def __init__(self, instance: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class DType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Evidence(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Detail(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Failure(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
