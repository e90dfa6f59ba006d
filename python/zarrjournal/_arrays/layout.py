"""What a handle knows of an array, and its cells on the wire."""

import functools
import json
import math
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import MemoryStore, StorePath

from zarrjournal._arrays import variable_length
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal.errors import NotFoundError, StaleHandleError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api


class Layout(NamedTuple):
    path: str
    generation: int
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    unit: tuple[int, ...]
    dtype: np.dtype[Any]
    wire_dtype: np.dtype[Any]
    item_size: int  # zero for variable length
    unreadable: str
    unwritable: str

    @classmethod
    def of(cls, path: str, described: api.DescribeResponse) -> "Layout":
        try:
            dtype = parse_document(described.document).dtype
        except ValueError as error:  # such as a codec or a type that it lacks
            raise UnsupportedError(f"zarr-python cannot open the array {'/' + path!r}: {error}") from error
        return cls.with_type(path, described, dtype)

    @classmethod
    def intended(cls, path: str, array: zarr.Array[Any]) -> "Layout":
        """Return the layout of an array that is to be created. Its ops go to whichever array is at the path."""
        try:
            chunks, unit = array.shards or array.chunks, array.chunks
        except NotImplementedError:  # a rectilinear grid, of which journald describes the largest chunk
            chunks, unit = (
                tuple(max(axis, default=1) for axis in sizes)
                for sizes in (array.write_chunk_sizes, array.read_chunk_sizes)
            )
        return cls.with_type(path, api.DescribeResponse(shape=array.shape, chunks=chunks, unit=unit), array.dtype)

    @classmethod
    def with_type(cls, path: str, described: api.DescribeResponse, dtype: np.dtype[Any]) -> "Layout":
        variable = dtype.kind in "TO"
        return cls(
            path,
            described.generation,
            tuple(described.shape),
            tuple(described.chunks),
            tuple(described.unit),
            dtype,
            dtype if variable else dtype.newbyteorder("<"),
            0 if variable else dtype.itemsize,
            described.unreadable,
            described.unwritable,
        )

    @property
    def ref(self) -> ops.ArrayRef:
        return ops.ArrayRef(path=self.path, generation=self.generation)

    def describe(self, client: Client) -> api.DescribeResponse:
        """Describe the array as it is now, unless it is another one."""
        try:
            described = client.describe(self.path)
        except NotFoundError as error:
            raise StaleHandleError(f"the array {'/' + self.path!r} is gone: {error}") from None
        if described.generation != self.generation:
            raise replaced(self.path)
        return described

    def resize(self, shape: tuple[int, ...]) -> Part:
        """Return the op for a new shape. It conflicts if the array no longer has this layout's."""
        known: dict[str, Any] = {"from": self.shape}
        return Part(ops.Op(resize=ops.Resize(array=self.ref, shape=shape, **known)))

    def encode(self, cells: NDArray[Any]) -> bytes:
        """Return variable-length cells as they travel."""
        return variable_length.encode(cells, self.dtype)

    def decode(self, data: memoryview, shape: tuple[int, ...]) -> NDArray[Any]:
        if self.item_size:
            return np.frombuffer(data, self.wire_dtype).reshape(shape)
        return variable_length.decode(data, math.prod(shape), self.dtype).reshape(shape)


def replaced(path: str) -> StaleHandleError:
    return StaleHandleError(
        f"the array {'/' + path!r} was replaced after it was opened, or a drop or an insertion has shifted it: "
        "open it again"
    )


@functools.lru_cache(maxsize=256)
def parse_document(document: bytes) -> zarr.AsyncArray[Any]:
    """Return an array's metadata as zarr-python reads it, on a store that holds nothing."""
    return zarr.AsyncArray.from_dict(StorePath(MemoryStore(read_only=True)), json.loads(document))
