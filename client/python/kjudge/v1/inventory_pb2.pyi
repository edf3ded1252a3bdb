from kjudge.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListKeptPicksRequest(_message.Message):
    __slots__ = ["problems"]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    problems: _containers.RepeatedCompositeFieldContainer[_types_pb2.Problem]
    def __init__(self, problems: _Optional[_Iterable[_Union[_types_pb2.Problem, _Mapping]]] = ...) -> None: ...

class ListKeptPicksResponse(_message.Message):
    __slots__ = ["picks"]
    class Pick(_message.Message):
        __slots__ = ["epoch", "job", "name", "problem"]
        EPOCH_FIELD_NUMBER: _ClassVar[int]
        JOB_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        epoch: int
        job: str
        name: str
        problem: str
        def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., problem: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
    PICKS_FIELD_NUMBER: _ClassVar[int]
    picks: _containers.RepeatedCompositeFieldContainer[ListKeptPicksResponse.Pick]
    def __init__(self, picks: _Optional[_Iterable[_Union[ListKeptPicksResponse.Pick, _Mapping]]] = ...) -> None: ...

class ListOpsRequest(_message.Message):
    __slots__ = ["device_class"]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    device_class: str
    def __init__(self, device_class: _Optional[str] = ...) -> None: ...

class ListOpsResponse(_message.Message):
    __slots__ = ["ops"]
    class Op(_message.Message):
        __slots__ = ["device_classes", "kernels", "measurements", "name", "problems", "rules"]
        DEVICE_CLASSES_FIELD_NUMBER: _ClassVar[int]
        KERNELS_FIELD_NUMBER: _ClassVar[int]
        MEASUREMENTS_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        PROBLEMS_FIELD_NUMBER: _ClassVar[int]
        RULES_FIELD_NUMBER: _ClassVar[int]
        device_classes: _containers.RepeatedScalarFieldContainer[str]
        kernels: int
        measurements: int
        name: str
        problems: int
        rules: int
        def __init__(self, name: _Optional[str] = ..., device_classes: _Optional[_Iterable[str]] = ..., kernels: _Optional[int] = ..., problems: _Optional[int] = ..., measurements: _Optional[int] = ..., rules: _Optional[int] = ...) -> None: ...
    OPS_FIELD_NUMBER: _ClassVar[int]
    ops: _containers.RepeatedCompositeFieldContainer[ListOpsResponse.Op]
    def __init__(self, ops: _Optional[_Iterable[_Union[ListOpsResponse.Op, _Mapping]]] = ...) -> None: ...

class ListProblemsRequest(_message.Message):
    __slots__ = ["constraints", "device_class", "op"]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    constraints: _types_pb2.Constraints
    device_class: str
    op: str
    def __init__(self, op: _Optional[str] = ..., device_class: _Optional[str] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ...) -> None: ...

class ListProblemsResponse(_message.Message):
    __slots__ = ["problems"]
    class Entry(_message.Message):
        __slots__ = ["device_class", "measurements", "no_kernel", "pick", "pin", "problem"]
        DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
        MEASUREMENTS_FIELD_NUMBER: _ClassVar[int]
        NO_KERNEL_FIELD_NUMBER: _ClassVar[int]
        PICK_FIELD_NUMBER: _ClassVar[int]
        PIN_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        device_class: str
        measurements: int
        no_kernel: bytes
        pick: _types_pb2.Candidate
        pin: str
        problem: str
        def __init__(self, problem: _Optional[str] = ..., device_class: _Optional[str] = ..., measurements: _Optional[int] = ..., pick: _Optional[_Union[_types_pb2.Candidate, _Mapping]] = ..., no_kernel: _Optional[bytes] = ..., pin: _Optional[str] = ...) -> None: ...
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    problems: _containers.RepeatedCompositeFieldContainer[ListProblemsResponse.Entry]
    def __init__(self, problems: _Optional[_Iterable[_Union[ListProblemsResponse.Entry, _Mapping]]] = ...) -> None: ...

class ListRulesRequest(_message.Message):
    __slots__ = ["op"]
    OP_FIELD_NUMBER: _ClassVar[int]
    op: str
    def __init__(self, op: _Optional[str] = ...) -> None: ...

class ListRulesResponse(_message.Message):
    __slots__ = ["rules"]
    class Rule(_message.Message):
        __slots__ = ["authenticated", "impl_id", "kind", "name", "op", "problem", "reason", "unix_seconds", "who"]
        class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
            __slots__ = []
        AUTHENTICATED_FIELD_NUMBER: _ClassVar[int]
        IMPL_ID_FIELD_NUMBER: _ClassVar[int]
        KIND_BAN: ListRulesResponse.Rule.Kind
        KIND_FIELD_NUMBER: _ClassVar[int]
        KIND_PIN: ListRulesResponse.Rule.Kind
        KIND_QUARANTINE: ListRulesResponse.Rule.Kind
        KIND_UNSPECIFIED: ListRulesResponse.Rule.Kind
        NAME_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
        WHO_FIELD_NUMBER: _ClassVar[int]
        authenticated: bool
        impl_id: _types_pb2.ImplId
        kind: ListRulesResponse.Rule.Kind
        name: str
        op: str
        problem: str
        reason: bytes
        unix_seconds: int
        who: str
        def __init__(self, kind: _Optional[_Union[ListRulesResponse.Rule.Kind, str]] = ..., op: _Optional[str] = ..., name: _Optional[str] = ..., problem: _Optional[str] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ..., who: _Optional[str] = ..., authenticated: bool = ..., unix_seconds: _Optional[int] = ..., reason: _Optional[bytes] = ...) -> None: ...
    RULES_FIELD_NUMBER: _ClassVar[int]
    rules: _containers.RepeatedCompositeFieldContainer[ListRulesResponse.Rule]
    def __init__(self, rules: _Optional[_Iterable[_Union[ListRulesResponse.Rule, _Mapping]]] = ...) -> None: ...
