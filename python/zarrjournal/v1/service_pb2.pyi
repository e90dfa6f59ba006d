import datetime

from google.protobuf import any_pb2 as _any_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from zarrjournal.v1 import ops_pb2 as _ops_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusDetails(_message.Message):
    __slots__ = ("details",)
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    details: _containers.RepeatedCompositeFieldContainer[_any_pb2.Any]
    def __init__(self, details: _Optional[_Iterable[_Union[_any_pb2.Any, _Mapping]]] = ...) -> None: ...

class HelloRequest(_message.Message):
    __slots__ = ("version", "passing", "may_own")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PASSING_FIELD_NUMBER: _ClassVar[int]
    MAY_OWN_FIELD_NUMBER: _ClassVar[int]
    version: str
    passing: bool
    may_own: bool
    def __init__(self, version: _Optional[str] = ..., passing: _Optional[bool] = ..., may_own: _Optional[bool] = ...) -> None: ...

class HelloResponse(_message.Message):
    __slots__ = ("mark", "version", "journal")
    MARK_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_FIELD_NUMBER: _ClassVar[int]
    mark: bytes
    version: int
    journal: int
    def __init__(self, mark: _Optional[bytes] = ..., version: _Optional[int] = ..., journal: _Optional[int] = ...) -> None: ...

class LeaveRequest(_message.Message):
    __slots__ = ("starter",)
    STARTER_FIELD_NUMBER: _ClassVar[int]
    starter: bool
    def __init__(self, starter: _Optional[bool] = ...) -> None: ...

class LeaveResponse(_message.Message):
    __slots__ = ("stopped",)
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    stopped: bool
    def __init__(self, stopped: _Optional[bool] = ...) -> None: ...

class WriteRequest(_message.Message):
    __slots__ = ("session", "counter", "answered", "resent_since", "more", "job", "key", "key_digests", "job_base", "job_disposable", "ops", "begin_job", "commit_job", "abort_job", "data")
    class KeyDigestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    SESSION_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    RESENT_SINCE_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    KEY_DIGESTS_FIELD_NUMBER: _ClassVar[int]
    JOB_BASE_FIELD_NUMBER: _ClassVar[int]
    JOB_DISPOSABLE_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    BEGIN_JOB_FIELD_NUMBER: _ClassVar[int]
    COMMIT_JOB_FIELD_NUMBER: _ClassVar[int]
    ABORT_JOB_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    session: bytes
    counter: int
    answered: int
    resent_since: bytes
    more: bool
    job: int
    key: str
    key_digests: _containers.ScalarMap[str, bytes]
    job_base: int
    job_disposable: bool
    ops: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Op]
    begin_job: str
    commit_job: int
    abort_job: int
    data: bytes
    def __init__(self, session: _Optional[bytes] = ..., counter: _Optional[int] = ..., answered: _Optional[int] = ..., resent_since: _Optional[bytes] = ..., more: _Optional[bool] = ..., job: _Optional[int] = ..., key: _Optional[str] = ..., key_digests: _Optional[_Mapping[str, bytes]] = ..., job_base: _Optional[int] = ..., job_disposable: _Optional[bool] = ..., ops: _Optional[_Iterable[_Union[_ops_pb2.Op, _Mapping]]] = ..., begin_job: _Optional[str] = ..., commit_job: _Optional[int] = ..., abort_job: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class WriteResponse(_message.Message):
    __slots__ = ("counter", "outcome", "mark")
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    counter: int
    outcome: _ops_pb2.Outcome
    mark: bytes
    def __init__(self, counter: _Optional[int] = ..., outcome: _Optional[_Union[_ops_pb2.Outcome, _Mapping]] = ..., mark: _Optional[bytes] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("version", "job")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    version: int
    job: int
    def __init__(self, version: _Optional[int] = ..., job: _Optional[int] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ("view", "path", "as_known")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    AS_KNOWN_FIELD_NUMBER: _ClassVar[int]
    view: View
    path: str
    as_known: bool
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., path: _Optional[str] = ..., as_known: _Optional[bool] = ...) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("generation", "zarr_format", "shape", "chunks", "unit", "data_type", "item_size", "fill", "document", "unreadable", "unwritable", "grid", "level")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    ZARR_FORMAT_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    ITEM_SIZE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    UNREADABLE_FIELD_NUMBER: _ClassVar[int]
    UNWRITABLE_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    generation: int
    zarr_format: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    chunks: _containers.RepeatedScalarFieldContainer[int]
    unit: _containers.RepeatedScalarFieldContainer[int]
    data_type: str
    item_size: int
    fill: bytes
    document: bytes
    unreadable: str
    unwritable: str
    grid: _ops_pb2.Grid
    level: bool
    def __init__(self, generation: _Optional[int] = ..., zarr_format: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., chunks: _Optional[_Iterable[int]] = ..., unit: _Optional[_Iterable[int]] = ..., data_type: _Optional[str] = ..., item_size: _Optional[int] = ..., fill: _Optional[bytes] = ..., document: _Optional[bytes] = ..., unreadable: _Optional[str] = ..., unwritable: _Optional[str] = ..., grid: _Optional[_Union[_ops_pb2.Grid, _Mapping]] = ..., level: _Optional[bool] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("view", "array", "selections")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    SELECTIONS_FIELD_NUMBER: _ClassVar[int]
    view: View
    array: _ops_pb2.ArrayRef
    selections: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Selection]
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., array: _Optional[_Union[_ops_pb2.ArrayRef, _Mapping]] = ..., selections: _Optional[_Iterable[_Union[_ops_pb2.Selection, _Mapping]]] = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ("selection", "start", "count", "data")
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    selection: int
    start: _containers.RepeatedScalarFieldContainer[int]
    count: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, selection: _Optional[int] = ..., start: _Optional[_Iterable[int]] = ..., count: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("view", "key", "offset", "length")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    view: View
    key: str
    offset: int
    length: int
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., key: _Optional[str] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("found", "size", "generation", "data")
    FOUND_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    found: bool
    size: int
    generation: int
    data: bytes
    def __init__(self, found: _Optional[bool] = ..., size: _Optional[int] = ..., generation: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("view", "prefix", "shallow")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    SHALLOW_FIELD_NUMBER: _ClassVar[int]
    view: View
    prefix: str
    shallow: bool
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., prefix: _Optional[str] = ..., shallow: _Optional[bool] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("keys",)
    KEYS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, keys: _Optional[_Iterable[str]] = ...) -> None: ...

class MissingRequest(_message.Message):
    __slots__ = ("view", "array", "writers")
    class Writers(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WRITERS_UNSPECIFIED: _ClassVar[MissingRequest.Writers]
        WRITERS_JOURNAL: _ClassVar[MissingRequest.Writers]
        WRITERS_JOB: _ClassVar[MissingRequest.Writers]
    WRITERS_UNSPECIFIED: MissingRequest.Writers
    WRITERS_JOURNAL: MissingRequest.Writers
    WRITERS_JOB: MissingRequest.Writers
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    WRITERS_FIELD_NUMBER: _ClassVar[int]
    view: View
    array: _ops_pb2.ArrayRef
    writers: MissingRequest.Writers
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., array: _Optional[_Union[_ops_pb2.ArrayRef, _Mapping]] = ..., writers: _Optional[_Union[MissingRequest.Writers, str]] = ...) -> None: ...

class MissingResponse(_message.Message):
    __slots__ = ("boxes",)
    BOXES_FIELD_NUMBER: _ClassVar[int]
    boxes: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Selection]
    def __init__(self, boxes: _Optional[_Iterable[_Union[_ops_pb2.Selection, _Mapping]]] = ...) -> None: ...

class ChangedRequest(_message.Message):
    __slots__ = ("view", "array", "since")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    view: View
    array: _ops_pb2.ArrayRef
    since: str
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., array: _Optional[_Union[_ops_pb2.ArrayRef, _Mapping]] = ..., since: _Optional[str] = ...) -> None: ...

class ChangedResponse(_message.Message):
    __slots__ = ("boxes",)
    BOXES_FIELD_NUMBER: _ClassVar[int]
    boxes: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Selection]
    def __init__(self, boxes: _Optional[_Iterable[_Union[_ops_pb2.Selection, _Mapping]]] = ...) -> None: ...

class MapRequest(_message.Message):
    __slots__ = ("view", "array", "axes", "height", "width")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    view: View
    array: _ops_pb2.ArrayRef
    axes: _containers.RepeatedScalarFieldContainer[int]
    height: int
    width: int
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., array: _Optional[_Union[_ops_pb2.ArrayRef, _Mapping]] = ..., axes: _Optional[_Iterable[int]] = ..., height: _Optional[int] = ..., width: _Optional[int] = ...) -> None: ...

class MapResponse(_message.Message):
    __slots__ = ("rows", "columns", "states", "png", "legend", "compacted_cells", "waiting_cells", "missing_cells")
    class Side(_message.Message):
        __slots__ = ("axis", "step", "pixels")
        AXIS_FIELD_NUMBER: _ClassVar[int]
        STEP_FIELD_NUMBER: _ClassVar[int]
        PIXELS_FIELD_NUMBER: _ClassVar[int]
        axis: int
        step: int
        pixels: int
        def __init__(self, axis: _Optional[int] = ..., step: _Optional[int] = ..., pixels: _Optional[int] = ...) -> None: ...
    class Key(_message.Message):
        __slots__ = ("name", "colour")
        NAME_FIELD_NUMBER: _ClassVar[int]
        COLOUR_FIELD_NUMBER: _ClassVar[int]
        name: str
        colour: str
        def __init__(self, name: _Optional[str] = ..., colour: _Optional[str] = ...) -> None: ...
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    PNG_FIELD_NUMBER: _ClassVar[int]
    LEGEND_FIELD_NUMBER: _ClassVar[int]
    COMPACTED_CELLS_FIELD_NUMBER: _ClassVar[int]
    WAITING_CELLS_FIELD_NUMBER: _ClassVar[int]
    MISSING_CELLS_FIELD_NUMBER: _ClassVar[int]
    rows: MapResponse.Side
    columns: MapResponse.Side
    states: bytes
    png: bytes
    legend: _containers.RepeatedCompositeFieldContainer[MapResponse.Key]
    compacted_cells: int
    waiting_cells: int
    missing_cells: int
    def __init__(self, rows: _Optional[_Union[MapResponse.Side, _Mapping]] = ..., columns: _Optional[_Union[MapResponse.Side, _Mapping]] = ..., states: _Optional[bytes] = ..., png: _Optional[bytes] = ..., legend: _Optional[_Iterable[_Union[MapResponse.Key, _Mapping]]] = ..., compacted_cells: _Optional[int] = ..., waiting_cells: _Optional[int] = ..., missing_cells: _Optional[int] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("look_for_edits",)
    LOOK_FOR_EDITS_FIELD_NUMBER: _ClassVar[int]
    look_for_edits: bool
    def __init__(self, look_for_edits: _Optional[bool] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("version", "published", "waiting_writes", "waiting_bytes", "complete", "log_bytes", "epoch", "jobs", "conflicts", "compaction_error", "url", "waiting_metadata", "compaction_failure")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    WAITING_WRITES_FIELD_NUMBER: _ClassVar[int]
    WAITING_BYTES_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    LOG_BYTES_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    CONFLICTS_FIELD_NUMBER: _ClassVar[int]
    COMPACTION_ERROR_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    WAITING_METADATA_FIELD_NUMBER: _ClassVar[int]
    COMPACTION_FAILURE_FIELD_NUMBER: _ClassVar[int]
    version: int
    published: int
    waiting_writes: int
    waiting_bytes: int
    complete: bool
    log_bytes: int
    epoch: int
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    conflicts: _containers.RepeatedScalarFieldContainer[str]
    compaction_error: str
    url: str
    waiting_metadata: bool
    compaction_failure: _ops_pb2.Outcome
    def __init__(self, version: _Optional[int] = ..., published: _Optional[int] = ..., waiting_writes: _Optional[int] = ..., waiting_bytes: _Optional[int] = ..., complete: _Optional[bool] = ..., log_bytes: _Optional[int] = ..., epoch: _Optional[int] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., conflicts: _Optional[_Iterable[str]] = ..., compaction_error: _Optional[str] = ..., url: _Optional[str] = ..., waiting_metadata: _Optional[bool] = ..., compaction_failure: _Optional[_Union[_ops_pb2.Outcome, _Mapping]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "name", "began", "writes", "bytes", "disposable")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    BEGAN_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    DISPOSABLE_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    began: _timestamp_pb2.Timestamp
    writes: int
    bytes: int
    disposable: bool
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., began: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., writes: _Optional[int] = ..., bytes: _Optional[int] = ..., disposable: _Optional[bool] = ...) -> None: ...

class CompactRequest(_message.Message):
    __slots__ = ("message", "resolution", "phase", "look_for_edits", "leaving")
    class Resolution(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RESOLUTION_UNSPECIFIED: _ClassVar[CompactRequest.Resolution]
        RESOLUTION_KEEP_WRITES: _ClassVar[CompactRequest.Resolution]
        RESOLUTION_KEEP_EDITS: _ClassVar[CompactRequest.Resolution]
    RESOLUTION_UNSPECIFIED: CompactRequest.Resolution
    RESOLUTION_KEEP_WRITES: CompactRequest.Resolution
    RESOLUTION_KEEP_EDITS: CompactRequest.Resolution
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PHASE_UNSPECIFIED: _ClassVar[CompactRequest.Phase]
        PHASE_PLAN: _ClassVar[CompactRequest.Phase]
        PHASE_COMMIT: _ClassVar[CompactRequest.Phase]
    PHASE_UNSPECIFIED: CompactRequest.Phase
    PHASE_PLAN: CompactRequest.Phase
    PHASE_COMMIT: CompactRequest.Phase
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RESOLUTION_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    LOOK_FOR_EDITS_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    message: str
    resolution: CompactRequest.Resolution
    phase: CompactRequest.Phase
    look_for_edits: bool
    leaving: bool
    def __init__(self, message: _Optional[str] = ..., resolution: _Optional[_Union[CompactRequest.Resolution, str]] = ..., phase: _Optional[_Union[CompactRequest.Phase, str]] = ..., look_for_edits: _Optional[bool] = ..., leaving: _Optional[bool] = ...) -> None: ...

class CompactResponse(_message.Message):
    __slots__ = ("done_keys", "total_keys", "result")
    DONE_KEYS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_KEYS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    done_keys: int
    total_keys: int
    result: Compaction
    def __init__(self, done_keys: _Optional[int] = ..., total_keys: _Optional[int] = ..., result: _Optional[_Union[Compaction, _Mapping]] = ...) -> None: ...

class Compaction(_message.Message):
    __slots__ = ("version", "writes", "changed_keys", "stored_bytes", "seconds", "parts", "planned_keys", "reused_keys", "damaged_versions")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    CHANGED_KEYS_FIELD_NUMBER: _ClassVar[int]
    STORED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    PLANNED_KEYS_FIELD_NUMBER: _ClassVar[int]
    REUSED_KEYS_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    version: int
    writes: int
    changed_keys: int
    stored_bytes: int
    seconds: float
    parts: int
    planned_keys: int
    reused_keys: int
    damaged_versions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, version: _Optional[int] = ..., writes: _Optional[int] = ..., changed_keys: _Optional[int] = ..., stored_bytes: _Optional[int] = ..., seconds: _Optional[float] = ..., parts: _Optional[int] = ..., planned_keys: _Optional[int] = ..., reused_keys: _Optional[int] = ..., damaged_versions: _Optional[_Iterable[int]] = ...) -> None: ...

class TagRequest(_message.Message):
    __slots__ = ("name", "version", "delete", "no_copy")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    NO_COPY_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    delete: bool
    no_copy: bool
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., delete: _Optional[bool] = ..., no_copy: _Optional[bool] = ...) -> None: ...

class TagResponse(_message.Message):
    __slots__ = ("version", "done_bytes", "total_bytes")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DONE_BYTES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    version: int
    done_bytes: int
    total_bytes: int
    def __init__(self, version: _Optional[int] = ..., done_bytes: _Optional[int] = ..., total_bytes: _Optional[int] = ...) -> None: ...

class RestoreRequest(_message.Message):
    __slots__ = ("version", "message")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    version: str
    message: str
    def __init__(self, version: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class RestoreResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class RemovePyramidRequest(_message.Message):
    __slots__ = ("path",)
    PATH_FIELD_NUMBER: _ClassVar[int]
    path: str
    def __init__(self, path: _Optional[str] = ...) -> None: ...

class RemovePyramidResponse(_message.Message):
    __slots__ = ("levels",)
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    levels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, levels: _Optional[_Iterable[str]] = ...) -> None: ...

class CollectRequest(_message.Message):
    __slots__ = ("keep_seconds", "dry_run")
    KEEP_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    keep_seconds: float
    dry_run: bool
    def __init__(self, keep_seconds: _Optional[float] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class CollectResponse(_message.Message):
    __slots__ = ("versions", "files", "freed_bytes")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    FREED_BYTES_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedScalarFieldContainer[int]
    files: int
    freed_bytes: int
    def __init__(self, versions: _Optional[_Iterable[int]] = ..., files: _Optional[int] = ..., freed_bytes: _Optional[int] = ...) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ("versions", "files", "bytes", "problems")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    versions: int
    files: int
    bytes: int
    problems: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, versions: _Optional[int] = ..., files: _Optional[int] = ..., bytes: _Optional[int] = ..., problems: _Optional[_Iterable[str]] = ...) -> None: ...

class DetachRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DetachResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class LogRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LogResponse(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: bytes
    def __init__(self, json: _Optional[bytes] = ...) -> None: ...

class DiffRequest(_message.Message):
    __slots__ = ("old_version", "new_version")
    OLD_VERSION_FIELD_NUMBER: _ClassVar[int]
    NEW_VERSION_FIELD_NUMBER: _ClassVar[int]
    old_version: str
    new_version: str
    def __init__(self, old_version: _Optional[str] = ..., new_version: _Optional[str] = ...) -> None: ...

class DiffResponse(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: bytes
    def __init__(self, json: _Optional[bytes] = ...) -> None: ...

class TagsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class TagsResponse(_message.Message):
    __slots__ = ("versions",)
    class VersionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.ScalarMap[str, int]
    def __init__(self, versions: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ("version", "destination", "storage_options")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    STORAGE_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    version: str
    destination: str
    storage_options: str
    def __init__(self, version: _Optional[str] = ..., destination: _Optional[str] = ..., storage_options: _Optional[str] = ...) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...
