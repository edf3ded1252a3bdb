from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BackupRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ["device_class", "format"]
    class Format(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_CSV: ExportRequest.Format
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_KJUDGE: ExportRequest.Format
    FORMAT_MOE: ExportRequest.Format
    FORMAT_TUNABLEOP: ExportRequest.Format
    device_class: str
    format: ExportRequest.Format
    def __init__(self, format: _Optional[_Union[ExportRequest.Format, str]] = ..., device_class: _Optional[str] = ...) -> None: ...

class FilePart(_message.Message):
    __slots__ = ["data"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class ForgetHostRequest(_message.Message):
    __slots__ = ["host"]
    HOST_FIELD_NUMBER: _ClassVar[int]
    host: str
    def __init__(self, host: _Optional[str] = ...) -> None: ...

class ForgetHostResponse(_message.Message):
    __slots__ = ["measurements", "quarantines"]
    MEASUREMENTS_FIELD_NUMBER: _ClassVar[int]
    QUARANTINES_FIELD_NUMBER: _ClassVar[int]
    measurements: int
    quarantines: int
    def __init__(self, measurements: _Optional[int] = ..., quarantines: _Optional[int] = ...) -> None: ...

class ImportPart(_message.Message):
    __slots__ = ["data", "decimal", "device_class", "last", "more_files", "name", "path", "skip_bad"]
    class Decimal(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    DATA_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_COMMA: ImportPart.Decimal
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_POINT: ImportPart.Decimal
    DECIMAL_UNSTATED: ImportPart.Decimal
    DEVICE_CLASS_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    MORE_FILES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    SKIP_BAD_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    decimal: ImportPart.Decimal
    device_class: str
    last: bool
    more_files: bool
    name: str
    path: str
    skip_bad: bool
    def __init__(self, data: _Optional[bytes] = ..., last: bool = ..., more_files: bool = ..., path: _Optional[str] = ..., device_class: _Optional[str] = ..., skip_bad: bool = ..., name: _Optional[str] = ..., decimal: _Optional[_Union[ImportPart.Decimal, str]] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ["bad", "complaints", "device_classes", "files", "imported", "notes", "skipped"]
    BAD_FIELD_NUMBER: _ClassVar[int]
    COMPLAINTS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASSES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    IMPORTED_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    bad: int
    complaints: _containers.RepeatedScalarFieldContainer[str]
    device_classes: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.RepeatedCompositeFieldContainer[ImportResponse]
    imported: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    skipped: int
    def __init__(self, imported: _Optional[int] = ..., skipped: _Optional[int] = ..., bad: _Optional[int] = ..., complaints: _Optional[_Iterable[str]] = ..., device_classes: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ..., files: _Optional[_Iterable[_Union[ImportResponse, _Mapping]]] = ...) -> None: ...
