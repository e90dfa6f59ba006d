from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Op(_message.Message):
    __slots__ = ("put_cells", "put_chunk", "put_key", "put_document", "resize", "append", "delete_key", "delete_node", "move", "drop", "upsert", "pyramid", "data_size")
    PUT_CELLS_FIELD_NUMBER: _ClassVar[int]
    PUT_CHUNK_FIELD_NUMBER: _ClassVar[int]
    PUT_KEY_FIELD_NUMBER: _ClassVar[int]
    PUT_DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    DELETE_KEY_FIELD_NUMBER: _ClassVar[int]
    DELETE_NODE_FIELD_NUMBER: _ClassVar[int]
    MOVE_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    UPSERT_FIELD_NUMBER: _ClassVar[int]
    PYRAMID_FIELD_NUMBER: _ClassVar[int]
    DATA_SIZE_FIELD_NUMBER: _ClassVar[int]
    put_cells: PutCells
    put_chunk: PutChunk
    put_key: PutKey
    put_document: PutDocument
    resize: Resize
    append: Append
    delete_key: DeleteKey
    delete_node: DeleteNode
    move: Move
    drop: Drop
    upsert: Upsert
    pyramid: Pyramid
    data_size: int
    def __init__(self, put_cells: _Optional[_Union[PutCells, _Mapping]] = ..., put_chunk: _Optional[_Union[PutChunk, _Mapping]] = ..., put_key: _Optional[_Union[PutKey, _Mapping]] = ..., put_document: _Optional[_Union[PutDocument, _Mapping]] = ..., resize: _Optional[_Union[Resize, _Mapping]] = ..., append: _Optional[_Union[Append, _Mapping]] = ..., delete_key: _Optional[_Union[DeleteKey, _Mapping]] = ..., delete_node: _Optional[_Union[DeleteNode, _Mapping]] = ..., move: _Optional[_Union[Move, _Mapping]] = ..., drop: _Optional[_Union[Drop, _Mapping]] = ..., upsert: _Optional[_Union[Upsert, _Mapping]] = ..., pyramid: _Optional[_Union[Pyramid, _Mapping]] = ..., data_size: _Optional[int] = ...) -> None: ...

class ArrayRef(_message.Message):
    __slots__ = ("path", "generation")
    PATH_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    path: str
    generation: int
    def __init__(self, path: _Optional[str] = ..., generation: _Optional[int] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("start", "count", "step", "points")
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    start: _containers.RepeatedScalarFieldContainer[int]
    count: _containers.RepeatedScalarFieldContainer[int]
    step: _containers.RepeatedScalarFieldContainer[int]
    points: bytes
    def __init__(self, start: _Optional[_Iterable[int]] = ..., count: _Optional[_Iterable[int]] = ..., step: _Optional[_Iterable[int]] = ..., points: _Optional[bytes] = ...) -> None: ...

class PutCells(_message.Message):
    __slots__ = ("array", "selection", "data_type", "repeat", "appended", "upsert", "combine", "where")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    APPENDED_FIELD_NUMBER: _ClassVar[int]
    UPSERT_FIELD_NUMBER: _ClassVar[int]
    COMBINE_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    array: ArrayRef
    selection: Selection
    data_type: str
    repeat: bool
    appended: bool
    upsert: int
    combine: str
    where: bytes
    def __init__(self, array: _Optional[_Union[ArrayRef, _Mapping]] = ..., selection: _Optional[_Union[Selection, _Mapping]] = ..., data_type: _Optional[str] = ..., repeat: _Optional[bool] = ..., appended: _Optional[bool] = ..., upsert: _Optional[int] = ..., combine: _Optional[str] = ..., where: _Optional[bytes] = ...) -> None: ...

class PutChunk(_message.Message):
    __slots__ = ("array", "key", "delete", "shape")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    array: ArrayRef
    key: str
    delete: bool
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, array: _Optional[_Union[ArrayRef, _Mapping]] = ..., key: _Optional[str] = ..., delete: _Optional[bool] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Grid(_message.Message):
    __slots__ = ("axes",)
    class Axis(_message.Message):
        __slots__ = ("lengths", "counts")
        LENGTHS_FIELD_NUMBER: _ClassVar[int]
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        lengths: _containers.RepeatedScalarFieldContainer[int]
        counts: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, lengths: _Optional[_Iterable[int]] = ..., counts: _Optional[_Iterable[int]] = ...) -> None: ...
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedCompositeFieldContainer[Grid.Axis]
    def __init__(self, axes: _Optional[_Iterable[_Union[Grid.Axis, _Mapping]]] = ...) -> None: ...

class PutKey(_message.Message):
    __slots__ = ("key", "if_absent")
    KEY_FIELD_NUMBER: _ClassVar[int]
    IF_ABSENT_FIELD_NUMBER: _ClassVar[int]
    key: str
    if_absent: bool
    def __init__(self, key: _Optional[str] = ..., if_absent: _Optional[bool] = ...) -> None: ...

class PutDocument(_message.Message):
    __slots__ = ("key", "document", "mode", "base", "generation")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[PutDocument.Mode]
        MODE_CREATE: _ClassVar[PutDocument.Mode]
        MODE_IF_ABSENT: _ClassVar[PutDocument.Mode]
        MODE_MERGE: _ClassVar[PutDocument.Mode]
        MODE_OVERWRITE: _ClassVar[PutDocument.Mode]
    MODE_UNSPECIFIED: PutDocument.Mode
    MODE_CREATE: PutDocument.Mode
    MODE_IF_ABSENT: PutDocument.Mode
    MODE_MERGE: PutDocument.Mode
    MODE_OVERWRITE: PutDocument.Mode
    KEY_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    key: str
    document: bytes
    mode: PutDocument.Mode
    base: bytes
    generation: int
    def __init__(self, key: _Optional[str] = ..., document: _Optional[bytes] = ..., mode: _Optional[_Union[PutDocument.Mode, str]] = ..., base: _Optional[bytes] = ..., generation: _Optional[int] = ...) -> None: ...

class Resize(_message.Message):
    __slots__ = ("array", "shape")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    FROM_FIELD_NUMBER: _ClassVar[int]
    array: ArrayRef
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, array: _Optional[_Union[ArrayRef, _Mapping]] = ..., shape: _Optional[_Iterable[int]] = ..., **kwargs) -> None: ...

class Append(_message.Message):
    __slots__ = ("targets", "count")
    class Target(_message.Message):
        __slots__ = ("array", "axis")
        ARRAY_FIELD_NUMBER: _ClassVar[int]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        array: ArrayRef
        axis: int
        def __init__(self, array: _Optional[_Union[ArrayRef, _Mapping]] = ..., axis: _Optional[int] = ...) -> None: ...
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedCompositeFieldContainer[Append.Target]
    count: int
    def __init__(self, targets: _Optional[_Iterable[_Union[Append.Target, _Mapping]]] = ..., count: _Optional[int] = ...) -> None: ...

class DeleteKey(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class DeleteNode(_message.Message):
    __slots__ = ("path",)
    PATH_FIELD_NUMBER: _ClassVar[int]
    path: str
    def __init__(self, path: _Optional[str] = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("to",)
    FROM_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    to: str
    def __init__(self, to: _Optional[str] = ..., **kwargs) -> None: ...

class Drop(_message.Message):
    __slots__ = ("group", "dimension", "start", "stop")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    DIMENSION_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    group: str
    dimension: str
    start: int
    stop: int
    def __init__(self, group: _Optional[str] = ..., dimension: _Optional[str] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...

class Upsert(_message.Message):
    __slots__ = ("targets", "count", "labels", "id")
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedCompositeFieldContainer[Append.Target]
    count: int
    labels: bytes
    id: int
    def __init__(self, targets: _Optional[_Iterable[_Union[Append.Target, _Mapping]]] = ..., count: _Optional[int] = ..., labels: _Optional[bytes] = ..., id: _Optional[int] = ...) -> None: ...

class Pyramid(_message.Message):
    __slots__ = ("array", "levels", "factor", "method")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    array: ArrayRef
    levels: int
    factor: _containers.RepeatedScalarFieldContainer[int]
    method: str
    def __init__(self, array: _Optional[_Union[ArrayRef, _Mapping]] = ..., levels: _Optional[int] = ..., factor: _Optional[_Iterable[int]] = ..., method: _Optional[str] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("code", "message", "appended", "generations", "repeated", "job", "key_digest", "key_generation", "shifted", "inserted", "dropped", "reason", "details", "levels")
    class DetailsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    APPENDED_FIELD_NUMBER: _ClassVar[int]
    GENERATIONS_FIELD_NUMBER: _ClassVar[int]
    REPEATED_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KEY_DIGEST_FIELD_NUMBER: _ClassVar[int]
    KEY_GENERATION_FIELD_NUMBER: _ClassVar[int]
    SHIFTED_FIELD_NUMBER: _ClassVar[int]
    INSERTED_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    appended: _containers.RepeatedCompositeFieldContainer[Span]
    generations: _containers.RepeatedScalarFieldContainer[int]
    repeated: bool
    job: int
    key_digest: bytes
    key_generation: int
    shifted: bool
    inserted: int
    dropped: int
    reason: str
    details: _containers.ScalarMap[str, str]
    levels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., appended: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., generations: _Optional[_Iterable[int]] = ..., repeated: _Optional[bool] = ..., job: _Optional[int] = ..., key_digest: _Optional[bytes] = ..., key_generation: _Optional[int] = ..., shifted: _Optional[bool] = ..., inserted: _Optional[int] = ..., dropped: _Optional[int] = ..., reason: _Optional[str] = ..., details: _Optional[_Mapping[str, str]] = ..., levels: _Optional[_Iterable[str]] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("start", "count")
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    start: int
    count: int
    def __init__(self, start: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...
