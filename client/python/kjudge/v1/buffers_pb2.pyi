from kjudge.v1 import sharing_pb2 as _sharing_pb2
from kjudge.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BufferReply(_message.Message):
    __slots__ = ["code", "data", "device", "handle", "kernel", "message", "outputs"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    code: int
    data: bytes
    device: str
    handle: int
    kernel: _types_pb2.Candidate
    message: str
    outputs: _containers.RepeatedCompositeFieldContainer[_types_pb2.Operand]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., handle: _Optional[int] = ..., outputs: _Optional[_Iterable[_Union[_types_pb2.Operand, _Mapping]]] = ..., kernel: _Optional[_Union[_types_pb2.Candidate, _Mapping]] = ..., device: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class BufferRequest(_message.Message):
    __slots__ = ["allocate", "describe", "read", "release", "run", "share", "write"]
    class Allocate(_message.Message):
        __slots__ = ["bytes", "device"]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        bytes: int
        device: str
        def __init__(self, device: _Optional[str] = ..., bytes: _Optional[int] = ...) -> None: ...
    class Extent(_message.Message):
        __slots__ = ["bytes", "handle", "offset"]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        HANDLE_FIELD_NUMBER: _ClassVar[int]
        OFFSET_FIELD_NUMBER: _ClassVar[int]
        bytes: int
        handle: int
        offset: int
        def __init__(self, handle: _Optional[int] = ..., offset: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...
    class Run(_message.Message):
        __slots__ = ["constraints", "impl_id", "inputs", "kernel", "locked", "outputs", "problem"]
        CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
        IMPL_ID_FIELD_NUMBER: _ClassVar[int]
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        LOCKED_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        PROBLEM_FIELD_NUMBER: _ClassVar[int]
        constraints: _types_pb2.Constraints
        impl_id: _types_pb2.ImplId
        inputs: _containers.RepeatedCompositeFieldContainer[BufferRequest.Extent]
        kernel: str
        locked: _sharing_pb2.JobPick
        outputs: _containers.RepeatedCompositeFieldContainer[BufferRequest.Extent]
        problem: _types_pb2.Problem
        def __init__(self, problem: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., constraints: _Optional[_Union[_types_pb2.Constraints, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[BufferRequest.Extent, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[BufferRequest.Extent, _Mapping]]] = ..., kernel: _Optional[str] = ..., locked: _Optional[_Union[_sharing_pb2.JobPick, _Mapping]] = ..., impl_id: _Optional[_Union[_types_pb2.ImplId, _Mapping]] = ...) -> None: ...
    class Share(_message.Message):
        __slots__ = ["bytes"]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        bytes: int
        def __init__(self, bytes: _Optional[int] = ...) -> None: ...
    class Transfer(_message.Message):
        __slots__ = ["buffer", "data", "shared"]
        BUFFER_FIELD_NUMBER: _ClassVar[int]
        DATA_FIELD_NUMBER: _ClassVar[int]
        SHARED_FIELD_NUMBER: _ClassVar[int]
        buffer: BufferRequest.Extent
        data: bytes
        shared: BufferRequest.Extent
        def __init__(self, buffer: _Optional[_Union[BufferRequest.Extent, _Mapping]] = ..., shared: _Optional[_Union[BufferRequest.Extent, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...
    ALLOCATE_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    allocate: BufferRequest.Allocate
    describe: _types_pb2.Problem
    read: BufferRequest.Transfer
    release: int
    run: BufferRequest.Run
    share: BufferRequest.Share
    write: BufferRequest.Transfer
    def __init__(self, share: _Optional[_Union[BufferRequest.Share, _Mapping]] = ..., release: _Optional[int] = ..., describe: _Optional[_Union[_types_pb2.Problem, _Mapping]] = ..., run: _Optional[_Union[BufferRequest.Run, _Mapping]] = ..., allocate: _Optional[_Union[BufferRequest.Allocate, _Mapping]] = ..., write: _Optional[_Union[BufferRequest.Transfer, _Mapping]] = ..., read: _Optional[_Union[BufferRequest.Transfer, _Mapping]] = ...) -> None: ...
