"""The fast path: an array with NumPy's indexing, and none of zarr-python's cost per call."""

import math
import threading
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zarrjournal._arrays import cells as _cells
from zarrjournal._arrays import display
from zarrjournal._arrays.casting import exact
from zarrjournal._arrays.combining import Operator, converted
from zarrjournal._arrays.indexing import Reach, resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.writes import Pipeline
from zarrjournal.errors import InvalidArgumentError, JournalError, OutOfRangeError, PermissionDeniedError
from zarrjournal.v1 import service_pb2 as api

# Buffered assignments share a message until it is this large.
_BATCH_BYTES = 1 << 20
# A larger assignment is not worth the extra copy that waiting for others takes.
_SHARED_BYTES = 256 << 10
_COPIED_BYTES = 16 << 20


class JournalArray:
    """An array of a journal store. It pickles, and threads may share it.

    Each assignment is one atomic write, durable when it returns. A value that the array's type
    cannot hold is refused.

    >>> u[1, ::2] = [7, 8, 9]
    >>> u[1].tolist()
    [7, 0, 8, 0, 9, 0]
    """

    def __init__(self, client: Client, layout: Layout, *, read_only: bool) -> None:
        self._client = client
        self._layout = layout
        self._read_only = read_only

    @property
    def path(self) -> str:
        """The array's path within the store.

        >>> u.path
        'u'
        """
        return self._layout.path

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape now, with other writers' appends.

        >>> u.shape
        (4, 6)
        """
        return self._refresh().shape

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of a chunk, or of a shard's inner chunk.

        >>> u.chunks
        (2, 3)
        """
        return self._layout.unit

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of a cell.

        >>> u.dtype.name
        'int32'
        """
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> u.ndim
        2
        """
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of cells now, with other writers' appends.

        >>> u.size
        24
        """
        return math.prod(self.shape)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        location = f"{self._client.address.location}/{self.path}".rstrip("/")
        return f"<JournalArray {location} shape={self._layout.shape} chunks={self.chunks} dtype={self.dtype}>"

    def _repr_html_(self) -> str | None:
        """Show a notebook what is compacted, waiting and never written."""
        client = self._client
        request = api.MapRequest(view=client.view, array=self._layout.ref, height=display.HEIGHT, width=display.WIDTH)
        try:
            self._refresh()
            return display.array_html(repr(self), client.ask("Map", request, api.MapResponse))
        except JournalError:
            return None  # the notebook shows the plain repr

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("reading a JournalArray always copies")
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any) -> Any:
        layout = self._layout
        try:
            indexed = resolve(index, layout.shape)
        except OutOfRangeError:
            indexed = None
        if indexed is None or (indexed.reach != Reach.INSIDE and self._client.version is None):
            layout = self._refresh()
            indexed = resolve(index, layout.shape)
        cells = _cells.read(self._client, layout, indexed)
        return cells if cells.ndim else cells[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.write(index, value)

    def write(
        self, index: Any, value: Any, *, combine: Operator | None = None, where: Any = None, key: str | None = None
    ) -> None:
        """Assign `value` at `index`, or combine it with what is there. Nothing is read, and no lock is taken.

        Args:
            index: Any NumPy index.
            value: What to write. It broadcasts to the selection.
            combine: "add", "max" or "min", as NumPy does them in the array's type. A cell that nobody has written
                takes the value as it is. A cell that the index names twice counts twice, as in `np.add.at`.
            where: Booleans that broadcast to the selection. Only the cells where they are true are written.
            key: Of all writes to this array with one key, only the first applies.

        Example:
            >>> u.write(np.s_[0, 0:4], 1, combine="add", key="tile-1")
            >>> u.write(np.s_[0, 2:6], 1, combine="add", where=[True, True, True, False])
            >>> u[0].tolist()
            [1, 1, 2, 2, 1, 0]
        """
        self._check_writable()
        layout = self._layout
        cells, where = converted(value, layout.dtype, combine, where)
        try:
            indexed = resolve(index, layout.shape)
        except OutOfRangeError:
            indexed = None
        # A value that fills an open-ended slice exactly says itself where the slice ends.
        if indexed is None or indexed.reach > (Reach.OPEN_ENDED if cells.shape == indexed.shape else Reach.INSIDE):
            layout = self._refresh()
            indexed = resolve(index, layout.shape)
        _cells.assign(self._client, layout, indexed, cells, combine, where, key)

    def buffered(self) -> "BufferedWriter":
        """Return a context manager whose assignments do not wait for the disk, and are durable when its block ends.

        >>> with u.buffered() as w:
        ...     for row in range(4):
        ...         w[row] = row
        >>> u[:, 0].tolist()
        [0, 1, 2, 3]
        """
        self._check_writable()
        return BufferedWriter(self._client, self._refresh())

    def append(self, value: Any, axis: int = 0, *, key: str | None = None) -> slice:
        """Add `value` at the end that the array has when the write takes effect, and return where that was.

        With a `key` that was used before, nothing is added, and the first append's slice comes back.

        >>> u.append(np.ones((2, 6)), key="day-17")
        slice(4, 6, None)
        >>> u.append(np.ones((2, 6)), key="day-17")
        slice(4, 6, None)
        """
        self._check_writable()
        cells = exact(value, self.dtype)
        try:
            axis = _cells.append_axis(self._layout.shape, cells.shape, axis)
        except InvalidArgumentError:  # another writer may have changed the shape
            axis = _cells.append_axis(self.shape, cells.shape, axis)
        return _cells.append(self._client, self._layout, axis, cells, key)

    def missing(self) -> list[tuple[slice, ...]]:
        """Return disjoint regions that hold exactly the cells that nobody has written.

        >>> u[:3] = 0
        >>> u.missing()
        [(slice(3, 4, None), slice(0, 6, None))]
        """
        return _cells.missing(self._client, self._layout)

    def changed(self, since: int | str) -> list[tuple[slice, ...]]:
        """Return disjoint regions that hold every cell that may differ from what it was in a version or a tag.

        They are the chunks that were written to, waiting writes included, and all that the array has grown by.

        >>> u[3, 4] = 7
        >>> u.changed(since=1)
        [(slice(2, 4, None), slice(3, 6, None))]
        """
        return _cells.changed(self._client, self._layout, str(since))

    def _refresh(self) -> Layout:
        layout = self._layout
        if self._client.version is None:
            layout = self._layout = layout._replace(shape=tuple(layout.describe(self._client).shape))
        return layout

    def _check_writable(self) -> None:
        if self._read_only:
            raise PermissionDeniedError(f"{self._client.address.location} was opened read-only")


class BufferedWriter:
    """Assignments that apply in order, each whole, without waiting for the disk.

    A value is copied at once, so its memory may be reused. A refusal by journald is raised by a later
    assignment, or at the block's end.

    >>> with u.buffered() as w:
    ...     w[0] = 7
    ...     w[0, 0] = 8
    >>> u[0].tolist()
    [8, 7, 7, 7, 7, 7]
    """

    def __init__(self, client: Client, layout: Layout) -> None:
        self._client = client
        self._layout = layout
        self._pipeline: Pipeline | None = None
        self._batch: list[Part] = []
        self._batch_bytes = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._pipeline = Pipeline(self._client.service, self._client.job)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        pipeline = self._open_pipeline()
        try:
            if kind is None or issubclass(kind, Exception):  # Ctrl-C does not wait
                self.flush()
        finally:
            self._pipeline = None
            pipeline.close()

    def __setitem__(self, index: Any, value: Any) -> None:
        self.write(index, value)

    def write(self, index: Any, value: Any, *, combine: Operator | None = None, where: Any = None) -> None:
        """Queue a write with the arguments of `JournalArray.write`.

        Example:
            >>> with u.buffered() as w:
            ...     for value in 3, 9, 4:
            ...         w.write(np.s_[0, :2], value, combine="max")
            >>> u[0, :2].tolist()
            [9, 9]
        """
        layout = self._layout
        cells, where = converted(value, layout.dtype, combine, where)
        parts = _cells.assignment(self._client, layout, resolve(index, layout.shape), cells, combine, where)
        size = sum([part.size for part in parts])
        with self._lock:
            pipeline = self._open_pipeline()
            if size <= _SHARED_BYTES:
                for op, data, points_size, _ in parts:
                    self._batch.append(Part(op, data if isinstance(data, bytes) else data.copy(), points_size))
                self._batch_bytes += size
                if self._batch_bytes >= _BATCH_BYTES:
                    self._send_batch(pipeline)
                return
            self._send_batch(pipeline)
            if size <= _COPIED_BYTES:
                pipeline.send(parts)
            else:  # too large to keep a copy of
                pipeline.drain()
                self._client.write(parts)

    def flush(self) -> None:
        """Return once every assignment so far is durable.

        >>> with u.buffered() as w:
        ...     w[0] = 7
        ...     w.flush()
        ...     print(u[0, 0])
        7
        """
        with self._lock:
            pipeline = self._open_pipeline()
            try:
                self._send_batch(pipeline)
            finally:
                pipeline.drain()

    def _send_batch(self, pipeline: Pipeline) -> None:
        if self._batch:
            batch, self._batch, self._batch_bytes = self._batch, [], 0
            pipeline.send(batch)

    def _open_pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise InvalidArgumentError("a buffered writer works only inside its block: `with array.buffered() as w:`")
        return self._pipeline
