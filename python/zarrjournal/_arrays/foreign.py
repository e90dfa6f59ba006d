"""Arrays whose codecs journald lacks. zarr-python decodes and encodes their chunks, which travel whole."""

from collections.abc import Iterable
from typing import Any

import zarr
from numpy.typing import NDArray
from zarr.storage import MemoryStore, StorePath

from zarrjournal._arrays.layout import Layout, parse_document
from zarrjournal._arrays.selection import Box, Index, Piece
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import KeyStore
from zarrjournal.errors import UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops


def read(client: Client, layout: Layout, shares: Iterable[tuple[Piece, Index]], out: NDArray[Any]) -> None:
    array = _array(layout.describe(client).document, layout, StorePath(KeyStore(client, read_only=True), layout.path))
    for piece, index in shares:
        cells = array[_slices(piece)] if isinstance(piece, Box) else array.vindex[tuple(piece.coordinates)]
        out[index] = cells


def whole_chunks(
    client: Client, layout: Layout, shares: Iterable[tuple[Piece, Index]], cells: NDArray[Any]
) -> list[Part]:
    """Return the parts that replace the selected chunks, or refuse a selection that holds part of one."""
    encoded: dict[str, Any] = {}
    described = layout.describe(client)
    scratch = _array(described.document, layout, StorePath(MemoryStore(encoded)))
    for piece, index in shares:
        if not isinstance(piece, Box) or not _is_whole(piece, layout, described.grid):
            which = "its rectilinear grid" if described.grid.axes else f"shape {layout.chunks}"
            raise UnsupportedError(f"{layout.unwritable}; write whole chunks of {which}")
        scratch[_slices(piece)] = cells[index]
    parts = []
    for key, buffer in encoded.items():
        data = buffer.to_bytes()
        put = ops.PutChunk(array=layout.ref, key=key, shape=layout.shape)
        parts.append(Part(ops.Op(put_chunk=put, data_size=len(data)), data))
    return parts


def _is_whole(box: Box, layout: Layout, rectilinear: ops.Grid) -> bool:
    axes = rectilinear.axes or [ops.Grid.Axis(lengths=[length], counts=[0]) for length in layout.chunks]
    return all(
        r.step == 1 and _starts_chunk(axis, r.start) and (_starts_chunk(axis, r.stop) or r.stop == length)
        for r, axis, length in zip(box.ranges(), axes, layout.shape, strict=True)
    )


def _starts_chunk(axis: ops.Grid.Axis, position: int) -> bool:
    for length, count in zip(axis.lengths, axis.counts, strict=True):
        if count == 0 or position <= length * count:
            return position % length == 0
        position -= length * count
    return False


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(r.start, r.stop, r.step) for r in box.ranges())


def _array(document: bytes, layout: Layout, where: StorePath) -> zarr.Array[Any]:
    metadata = parse_document(document).metadata.update_shape(layout.shape)
    return zarr.Array(zarr.AsyncArray(metadata, where, {"write_empty_chunks": True}))
