from kjudge.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ChooseEvent(_message.Message):
    __slots__ = ["chosen", "is_jobs_pick", "lease", "replacement", "waiting"]
    class Waiting(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    CHOSEN_FIELD_NUMBER: _ClassVar[int]
    IS_JOBS_PICK_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    chosen: _types_pb2.RankResponse
    is_jobs_pick: bool
    lease: Lease
    replacement: str
    waiting: ChooseEvent.Waiting
    def __init__(self, waiting: _Optional[_Union[ChooseEvent.Waiting, _Mapping]] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., chosen: _Optional[_Union[_types_pb2.RankResponse, _Mapping]] = ..., is_jobs_pick: bool = ..., replacement: _Optional[str] = ...) -> None: ...

class ChooseRequest(_message.Message):
    __slots__ = ["agreed", "awaits_check", "cannot_tune", "constraints", "context", "declaration", "device_uuid", "episode", "excluded", "for_run", "handed_on", "host", "in_graph", "is_repeat", "least_confidence", "machine_id", "outlived", "problem", "provisional", "search", "wait_seconds", "within_lease"]
    AGREED_FIELD_NUMBER: _ClassVar[int]
    AWAITS_CHECK_FIELD_NUMBER: _ClassVar[int]
    CANNOT_TUNE_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    DECLARATION_FIELD_NUMBER: _ClassVar[int]
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    FOR_RUN_FIELD_NUMBER: _ClassVar[int]
    HANDED_ON_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    IN_GRAPH_FIELD_NUMBER: _ClassVar[int]
    IS_REPEAT_FIELD_NUMBER: _ClassVar[int]
    LEAST_CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    MACHINE_ID_FIELD_NUMBER: _ClassVar[int]
    OUTLIVED_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    PROVISIONAL_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WITHIN_LEASE_FIELD_NUMBER: _ClassVar[int]
    agreed: str
    awaits_check: bool
    cannot_tune: bool
    constraints: _types_pb2.Constraints
    context: int
    declaration: Declaration
    device_uuid: str
    episode: JobEpisode
    excluded: _containers.RepeatedScalarFieldContainer[str]
    for_run: bool
    handed_on: bool
    host: str
    in_graph: str
    is_repeat: bool
    least_confidence: float
    machine_id: str
    outlived: OutlivedLease
    problem: _types_pb2.Problem
    provisional: bool
    search: SearchLimits
    wait_seconds: float
    within_lease: int
    def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., machine_id: _Optional[str] = ..., wait_seconds: _Optional[float] = ..., declaration: _Optional[_Union[Declaration, _Mapping]] = ..., excluded: _Optional[_Iterable[str]] = ..., host: _Optional[str] = ..., device_uuid: _Optional[str] = ..., cannot_tune: bool = ..., within_lease: _Optional[int] = ..., for_run: bool = ..., context: _Optional[int] = ..., provisional: bool = ..., handed_on: bool = ..., agreed: _Optional[str] = ..., episode: _Optional[_Union[JobEpisode, _Mapping]] = ..., outlived: _Optional[_Union[OutlivedLease, _Mapping]] = ..., is_repeat: bool = ..., in_graph: _Optional[str] = ..., least_confidence: _Optional[float] = ..., search: _Optional[_Union[SearchLimits, _Mapping]] = ..., awaits_check: bool = ...) -> None: ...

class Declaration(_message.Message):
    __slots__ = ["any_reference", "device_class", "source", "variants"]
    ANY_REFERENCE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    any_reference: bool
    device_class: _types_pb2.DeviceClass
    source: str
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    def __init__(self, device_class: _Optional[_Union[_types_pb2.DeviceClass, _Mapping]] = ..., source: _Optional[str] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ..., any_reference: bool = ...) -> None: ...

class DeleteJobRequest(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteJobResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class EndLeaseRequest(_message.Message):
    __slots__ = ["fence", "results"]
    class Result(_message.Message):
        __slots__ = ["contended", "error", "failure", "median_ns", "passed", "reason", "samples", "spread_ns", "unchecked", "variant"]
        CONTENDED_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        FAILURE_FIELD_NUMBER: _ClassVar[int]
        MEDIAN_NS_FIELD_NUMBER: _ClassVar[int]
        PASSED_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        SAMPLES_FIELD_NUMBER: _ClassVar[int]
        SPREAD_NS_FIELD_NUMBER: _ClassVar[int]
        UNCHECKED_FIELD_NUMBER: _ClassVar[int]
        VARIANT_FIELD_NUMBER: _ClassVar[int]
        contended: bool
        error: float
        failure: _types_pb2.Failure
        median_ns: float
        passed: bool
        reason: str
        samples: int
        spread_ns: float
        unchecked: bool
        variant: str
        def __init__(self, variant: _Optional[str] = ..., median_ns: _Optional[float] = ..., spread_ns: _Optional[float] = ..., samples: _Optional[int] = ..., error: _Optional[float] = ..., contended: bool = ..., failure: _Optional[_Union[_types_pb2.Failure, str]] = ..., reason: _Optional[str] = ..., passed: bool = ..., unchecked: bool = ...) -> None: ...
    FENCE_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    fence: int
    results: _containers.RepeatedCompositeFieldContainer[EndLeaseRequest.Result]
    def __init__(self, fence: _Optional[int] = ..., results: _Optional[_Iterable[_Union[EndLeaseRequest.Result, _Mapping]]] = ...) -> None: ...

class EndLeaseResponse(_message.Message):
    __slots__ = ["not_stored"]
    NOT_STORED_FIELD_NUMBER: _ClassVar[int]
    not_stored: str
    def __init__(self, not_stored: _Optional[str] = ...) -> None: ...

class GetJobRequest(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class GetJobResponse(_message.Message):
    __slots__ = ["job"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ["created_unix_seconds", "episodes", "name", "ops", "pick_count", "picks", "summary", "threads", "used_unix_seconds"]
    CREATED_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    PICKS_FIELD_NUMBER: _ClassVar[int]
    PICK_COUNT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    USED_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    created_unix_seconds: int
    episodes: _containers.RepeatedCompositeFieldContainer[JobEpisode]
    name: str
    ops: _containers.RepeatedCompositeFieldContainer[JobVariants]
    pick_count: int
    picks: _containers.RepeatedCompositeFieldContainer[JobPick]
    summary: JobSummary
    threads: int
    used_unix_seconds: int
    def __init__(self, name: _Optional[str] = ..., threads: _Optional[int] = ..., created_unix_seconds: _Optional[int] = ..., used_unix_seconds: _Optional[int] = ..., pick_count: _Optional[int] = ..., picks: _Optional[_Iterable[_Union[JobPick, _Mapping]]] = ..., ops: _Optional[_Iterable[_Union[JobVariants, _Mapping]]] = ..., episodes: _Optional[_Iterable[_Union[JobEpisode, _Mapping]]] = ..., summary: _Optional[_Union[JobSummary, _Mapping]] = ...) -> None: ...

class JobEpisode(_message.Message):
    __slots__ = ["began_unix_seconds", "ended_unix_seconds", "epoch", "host", "id", "kind", "name", "problem"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    BEGAN_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ENDED_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_AGREED: JobEpisode.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    KIND_GUESSED: JobEpisode.Kind
    KIND_REPICKED: JobEpisode.Kind
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    began_unix_seconds: int
    ended_unix_seconds: int
    epoch: int
    host: str
    id: int
    kind: JobEpisode.Kind
    name: str
    problem: str
    def __init__(self, id: _Optional[int] = ..., kind: _Optional[_Union[JobEpisode.Kind, str]] = ..., name: _Optional[str] = ..., began_unix_seconds: _Optional[int] = ..., ended_unix_seconds: _Optional[int] = ..., epoch: _Optional[int] = ..., problem: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class JobPick(_message.Message):
    __slots__ = ["epoch", "hardware", "impl_id", "name", "problem", "replacement", "requirements", "ruled_out", "spellings"]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    IMPL_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENT_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    RULED_OUT_FIELD_NUMBER: _ClassVar[int]
    SPELLINGS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    hardware: str
    impl_id: _types_pb2.ImplId
    name: str
    problem: str
    replacement: str
    requirements: str
    ruled_out: str
    spellings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, epoch: _Optional[int] = ..., problem: _Optional[str] = ..., hardware: _Optional[str] = ..., requirements: _Optional[str] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ..., name: _Optional[str] = ..., spellings: _Optional[_Iterable[str]] = ..., ruled_out: _Optional[str] = ..., replacement: _Optional[str] = ...) -> None: ...

class JobSummary(_message.Message):
    __slots__ = ["kernel_saved_ns", "predicted", "refusals", "refused", "reused", "tuned", "tuning_ns", "tuning_saved_ns", "untuned", "waiting_ns"]
    class Refusal(_message.Message):
        __slots__ = ["name", "problem", "reason"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        name: str
        problem: str
        reason: str
        def __init__(self, problem: _Optional[str] = ..., name: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
    KERNEL_SAVED_NS_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    REUSED_FIELD_NUMBER: _ClassVar[int]
    TUNED_FIELD_NUMBER: _ClassVar[int]
    TUNING_NS_FIELD_NUMBER: _ClassVar[int]
    TUNING_SAVED_NS_FIELD_NUMBER: _ClassVar[int]
    UNTUNED_FIELD_NUMBER: _ClassVar[int]
    WAITING_NS_FIELD_NUMBER: _ClassVar[int]
    kernel_saved_ns: int
    predicted: int
    refusals: _containers.RepeatedCompositeFieldContainer[JobSummary.Refusal]
    refused: int
    reused: int
    tuned: int
    tuning_ns: int
    tuning_saved_ns: int
    untuned: int
    waiting_ns: int
    def __init__(self, tuned: _Optional[int] = ..., predicted: _Optional[int] = ..., reused: _Optional[int] = ..., untuned: _Optional[int] = ..., refused: _Optional[int] = ..., refusals: _Optional[_Iterable[_Union[JobSummary.Refusal, _Mapping]]] = ..., tuning_ns: _Optional[int] = ..., waiting_ns: _Optional[int] = ..., tuning_saved_ns: _Optional[int] = ..., kernel_saved_ns: _Optional[int] = ...) -> None: ...

class JobVariants(_message.Message):
    __slots__ = ["epoch", "op", "variants"]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    op: str
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    def __init__(self, epoch: _Optional[int] = ..., op: _Optional[str] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ...) -> None: ...

class Jury(_message.Message):
    __slots__ = ["is_due", "is_whole", "members"]
    IS_DUE_FIELD_NUMBER: _ClassVar[int]
    IS_WHOLE_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    is_due: bool
    is_whole: bool
    members: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, members: _Optional[_Iterable[int]] = ..., is_whole: bool = ..., is_due: bool = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ["after_loss", "anchor", "check_only", "entrants", "fence", "is_batch", "jury", "rechecks", "reference", "retake", "seconds_left", "store_fence", "witnesses"]
    AFTER_LOSS_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    CHECK_ONLY_FIELD_NUMBER: _ClassVar[int]
    ENTRANTS_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    IS_BATCH_FIELD_NUMBER: _ClassVar[int]
    JURY_FIELD_NUMBER: _ClassVar[int]
    RECHECKS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    RETAKE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    STORE_FENCE_FIELD_NUMBER: _ClassVar[int]
    WITNESSES_FIELD_NUMBER: _ClassVar[int]
    after_loss: bool
    anchor: str
    check_only: bool
    entrants: _containers.RepeatedScalarFieldContainer[str]
    fence: int
    is_batch: bool
    jury: Jury
    rechecks: _containers.RepeatedScalarFieldContainer[str]
    reference: str
    retake: bool
    seconds_left: float
    store_fence: int
    witnesses: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fence: _Optional[int] = ..., reference: _Optional[str] = ..., entrants: _Optional[_Iterable[str]] = ..., anchor: _Optional[str] = ..., rechecks: _Optional[_Iterable[str]] = ..., check_only: bool = ..., retake: bool = ..., witnesses: _Optional[_Iterable[str]] = ..., store_fence: _Optional[int] = ..., is_batch: bool = ..., seconds_left: _Optional[float] = ..., after_loss: bool = ..., jury: _Optional[_Union[Jury, _Mapping]] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ["jobs"]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ...) -> None: ...

class LockFile(_message.Message):
    __slots__ = ["check_version", "job", "kjudge_lock"]
    CHECK_VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KJUDGE_LOCK_FIELD_NUMBER: _ClassVar[int]
    check_version: int
    job: Job
    kjudge_lock: int
    def __init__(self, kjudge_lock: _Optional[int] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., check_version: _Optional[int] = ...) -> None: ...

class OutlivedLease(_message.Message):
    __slots__ = ["fence", "store_fence", "variants"]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    STORE_FENCE_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    fence: int
    store_fence: int
    variants: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fence: _Optional[int] = ..., variants: _Optional[_Iterable[str]] = ..., store_fence: _Optional[int] = ...) -> None: ...

class RenewLeaseRequest(_message.Message):
    __slots__ = ["compiles_several", "fence", "variant"]
    COMPILES_SEVERAL_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    compiles_several: bool
    fence: int
    variant: str
    def __init__(self, fence: _Optional[int] = ..., variant: _Optional[str] = ..., compiles_several: bool = ...) -> None: ...

class RenewLeaseResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RepickRequest(_message.Message):
    __slots__ = ["job", "kernel", "problem"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    job: str
    kernel: str
    problem: _types_pb2.Problem
    def __init__(self, job: _Optional[str] = ..., problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., kernel: _Optional[str] = ...) -> None: ...

class RepickResponse(_message.Message):
    __slots__ = ["picks"]
    PICKS_FIELD_NUMBER: _ClassVar[int]
    picks: _containers.RepeatedCompositeFieldContainer[JobPick]
    def __init__(self, picks: _Optional[_Iterable[_Union[JobPick, _Mapping]]] = ...) -> None: ...

class SearchLimits(_message.Message):
    __slots__ = ["budget_seconds", "parallel_compiles", "spares_jury", "trials"]
    BUDGET_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PARALLEL_COMPILES_FIELD_NUMBER: _ClassVar[int]
    SPARES_JURY_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    budget_seconds: float
    parallel_compiles: int
    spares_jury: bool
    trials: int
    def __init__(self, trials: _Optional[int] = ..., budget_seconds: _Optional[float] = ..., parallel_compiles: _Optional[int] = ..., spares_jury: bool = ...) -> None: ...

class Variant(_message.Message):
    __slots__ = ["name", "parameters", "revision"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    name: str
    parameters: str
    revision: int
    def __init__(self, name: _Optional[str] = ..., revision: _Optional[int] = ..., parameters: _Optional[str] = ...) -> None: ...
