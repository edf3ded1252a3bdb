from kjudge.v1 import store_pb2 as _store_pb2
from kjudge.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListMissesResponse(_message.Message):
    __slots__ = ["misses", "telemetry_off"]
    class Miss(_message.Message):
        __slots__ = ["count", "device_class", "impl_id", "name", "problem", "problems", "structure_key", "total_ns"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
        IMPL_ID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        PROBLEMS_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        STRUCTURE_KEY_FIELD_NUMBER: _ClassVar[int]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        count: int
        device_class: str
        impl_id: _types_pb2.ImplId
        name: str
        problem: str
        problems: int
        structure_key: str
        total_ns: int
        def __init__(self, structure_key: _Optional[str] = ..., device_class: _Optional[str] = ..., problem: _Optional[str] = ..., name: _Optional[str] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ..., problems: _Optional[int] = ..., count: _Optional[int] = ..., total_ns: _Optional[int] = ...) -> None: ...
    MISSES_FIELD_NUMBER: _ClassVar[int]
    TELEMETRY_OFF_FIELD_NUMBER: _ClassVar[int]
    misses: _containers.RepeatedCompositeFieldContainer[ListMissesResponse.Miss]
    telemetry_off: bool
    def __init__(self, misses: _Optional[_Iterable[_Union[ListMissesResponse.Miss, _Mapping]]] = ..., telemetry_off: bool = ...) -> None: ...

class UsageRequest(_message.Message):
    __slots__ = ["device_class"]
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    device_class: str
    def __init__(self, device_class: _Optional[str] = ...) -> None: ...
