"""Reading and writing selections of one array: what the fast path and zarr-python's arrays share."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays import foreign
from zarrjournal._arrays.combining import Mask, Operator, check_mask
from zarrjournal._arrays.indexing import Indexed
from zarrjournal._arrays.layout import Layout
from zarrjournal._arrays.selection import Box, Piece, Points, pieces, points
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import FRAME_BYTES, LONE_CHUNK_BYTES, Data, Part, Reply
from zarrjournal.errors import InvalidArgumentError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

# "anyone" includes other tools, whose chunks count as written in full. "job" is the client's own.
type Writers = Literal["anyone", "journal", "job"]

_SAMPLE_CELLS = 256
# From this share of the cells on, a mask travels faster than its points.
_DENSE_SHARE = 0.25
_WRITERS = {"anyone": "WRITERS_UNSPECIFIED", "journal": "WRITERS_JOURNAL", "job": "WRITERS_JOB"}


def read(client: Client, layout: Layout, indexed: Indexed, order: Literal["C", "F"] = "C") -> NDArray[Any]:
    """Return the cells, all from one instant."""
    if 0 in indexed.shape:
        return np.empty(indexed.shape, layout.dtype)
    counts, shares = pieces(indexed.selection)
    out = np.empty(counts, layout.dtype, order)

    def consume(replies: Iterator[Reply]) -> None:
        for head, data in replies:
            tile = api.ReadResponse.FromString(head)
            index = tuple([slice(a, a + n) for a, n in zip(tile.start, tile.count, strict=True)])
            out[shares[tile.selection][1]][index or ...] = layout.decode(data, tuple(tile.count))

    if layout.unreadable:
        foreign.read(client, layout, shares, out)
    else:
        selections = [ops.Selection(**piece.fields()) for piece, _ in shares]
        client.fetch("Read", api.ReadRequest(view=client.view, array=layout.ref, selections=selections), consume)
    result = out.reshape(indexed.shape)
    return np.flip(result, indexed.flipped) if indexed.flipped else result


def assign(
    client: Client,
    layout: Layout,
    indexed: Indexed,
    value: NDArray[Any],
    combine: Operator | None = None,
    where: Mask | None = None,
    key: str | None = None,
) -> None:
    """Write a value of the array's type. Strings and points are encoded while journald works on the earlier ones."""
    is_costly = not layout.item_size or (isinstance(indexed.selection, Points) and where is None)
    if not is_costly or layout.unwritable or 0 in indexed.shape:
        if parts := assignment(client, layout, indexed, value, combine, where):
            client.write(parts, key)
    else:
        client.write(lambda: _assigning(client, layout, indexed, value, combine, where), key)


def assign_masked(client: Client, layout: Layout, mask: NDArray[np.bool_], value: NDArray[Any]) -> None:
    """Write one value, or one for each, to the cells that a mask of the array's shape selects."""
    count = np.count_nonzero(mask)
    if not layout.item_size or layout.unwritable or count < _DENSE_SHARE * mask.size:
        assign(client, layout, Indexed(points(mask.nonzero()), (int(count),)), value)
        return
    if value.ndim:
        value, chosen = np.zeros(mask.shape, value.dtype), value
        value[mask] = chosen
    assign(client, layout, Indexed(Box((0,) * mask.ndim, mask.shape), mask.shape), value, where=mask)


def assignment(
    client: Client,
    layout: Layout,
    indexed: Indexed,
    value: NDArray[Any],
    combine: Operator | None = None,
    where: Mask | None = None,
) -> list[Part]:
    """Return the parts that assign a value of the array's type. They may refer to its memory."""
    return [*_assigning(client, layout, indexed, value, combine, where)]


def _assigning(
    client: Client, layout: Layout, indexed: Indexed, value: NDArray[Any], combine: Operator | None, where: Mask | None
) -> Iterator[Part]:
    if where is not None:
        check_mask(where, indexed.shape)
    arranged = indexed.arrange(value)
    if arranged.size == 0:
        return
    counts, shares = pieces(indexed.selection)
    if layout.unwritable:
        if combine is not None or where is not None:
            raise UnsupportedError(f"{layout.unwritable}; write whole chunks, with neither combine nor where")
        yield from foreign.whole_chunks(client, layout, shares, arranged.reshape(counts))
        return
    if value.dtype != layout.wire_dtype:
        arranged = indexed.arrange(value.astype(layout.wire_dtype))
    cells = arranged.reshape(counts)
    repeat = value.size == 1 and where is None
    mask = None if where is None else indexed.arrange(where).reshape(counts)
    for piece, index in shares:
        if mask is None:
            yield from _puts(layout, piece, cells[index], repeat=repeat, combine=combine)
        elif isinstance(piece, Box):
            yield from _puts(layout, piece, cells[index], combine=combine, where=mask[index])
        elif mask[index].any():
            yield from _puts(layout, piece.take(mask[index]), cells[index][mask[index]], combine=combine)


def append(client: Client, layout: Layout, axis: int, value: NDArray[Any], key: str | None) -> slice:
    """Add cells at the end of an axis, and return where they landed."""
    outcome = client.write(append_parts([(layout, axis, value)], value.shape[axis]), key)
    if not outcome.appended:
        raise InvalidArgumentError(f"the key {key!r} was used for a write that did not append: choose another")
    span = outcome.appended[0]
    return slice(span.start, span.start + span.count)


def append_parts(blocks: Sequence[tuple[Layout, int, NDArray[Any] | None]], count: int) -> list[Part]:
    """Return the parts that grow each (array, axis) by `count`, and fill in the values that are given."""
    targets = [ops.Append.Target(array=layout.ref, axis=axis) for layout, axis, _ in blocks]
    parts = [Part(ops.Op(append=ops.Append(targets=targets, count=count)))]
    for layout, _, value in blocks:
        if value is not None:
            parts += appended_cells(layout, (0,) * value.ndim, value)
    return parts


def appended_cells(layout: Layout, start: tuple[int, ...], value: NDArray[Any]) -> list[Part]:
    """Return the parts that write a box whose start counts from where an append lands."""
    if not value.size:
        return []
    return [*_puts(layout, Box(start, value.shape), value.astype(layout.wire_dtype, copy=False), appended=True)]


def missing(client: Client, layout: Layout, writers: Writers = "anyone") -> list[tuple[slice, ...]]:
    """Return disjoint regions that hold exactly the cells that those writers have not written."""
    request = api.MissingRequest(view=client.view, array=layout.ref, writers=_WRITERS[writers])
    return client.stream("Missing", request, lambda responses: _regions(map(api.MissingResponse.FromString, responses)))


def changed(client: Client, layout: Layout, since: str) -> list[tuple[slice, ...]]:
    """Return disjoint regions that hold the cells that may differ from what they were in a version."""
    request = api.ChangedRequest(view=client.view, array=layout.ref, since=since)
    return client.stream("Changed", request, lambda responses: _regions(map(api.ChangedResponse.FromString, responses)))


def _regions(responses: Iterator[api.MissingResponse | api.ChangedResponse]) -> list[tuple[slice, ...]]:
    boxes = (box for response in responses for box in response.boxes)
    return [tuple(slice(a, a + n) for a, n in zip(box.start, box.count, strict=True)) for box in boxes]


def append_axis(shape: tuple[int, ...], block: tuple[int, ...], axis: int) -> int:
    """Check that a block can be appended, and return the axis counted from the front."""
    if not -len(shape) <= axis < len(shape):
        raise InvalidArgumentError(f"an array of shape {shape} has no axis {axis}")
    axis %= len(shape)
    if len(block) != len(shape) or block[:axis] + block[axis + 1 :] != shape[:axis] + shape[axis + 1 :]:
        raise InvalidArgumentError(f"cannot append shape {block} to shape {shape}: only axis {axis} may differ")
    return axis


def _puts(
    layout: Layout,
    piece: Piece,
    cells: NDArray[Any],
    repeat: bool = False,
    appended: bool = False,
    combine: Operator | None = None,
    where: Mask | None = None,
    limit: int = FRAME_BYTES,
) -> Iterator[Part]:
    """Yield the ops for one piece, cut so that each has at most `limit` bytes or is a whole chunk."""
    # A slice of .flat would be shorter, but NumPy 2.3 corrupts long strings in one.
    sent = np.atleast_1d(cells)[(slice(1),) * max(1, cells.ndim)] if repeat else cells
    data: Data = sent
    size = sent.nbytes if layout.item_size else _estimated_size(layout, sent)
    if not layout.item_size and size <= limit:
        data = layout.encode(sent)
        size = len(data)
    points_size = 0 if where is None else where.size
    if isinstance(piece, Points):
        points_size = 8 * len(piece.coordinates) * cells.size
    divisible = points_size + (0 if repeat else size)
    cut = None
    if divisible > limit and cells.size > 1:
        chunk_bytes = math.prod(layout.chunks) * layout.item_size
        is_plain = not (points_size or appended or combine) and layout.chunks == layout.unit
        alone = is_plain and chunk_bytes in LONE_CHUNK_BYTES
        smaller_limit = min(chunk_bytes, limit) if alone else limit

        def cut() -> Iterator[Part]:
            # Pieces of variable-length cells get room to spare, or many would be encoded only to be cut again.
            most = max(1, math.floor(cells.size * smaller_limit / divisible * (1 if layout.item_size else 0.8)))
            for smaller, index in piece.cut(layout.unit, most):
                mask = None if where is None else where[index]
                yield from _puts(layout, smaller, cells[index], repeat, appended, combine, mask, smaller_limit)

        if not (alone and isinstance(piece, Box) and piece.is_chunk(layout.chunks, layout.shape)):
            yield from cut()
            return
    array = {"path": layout.path, "generation": layout.generation}
    put = {"array": array, "selection": piece.fields(), "repeat": repeat, "appended": appended}
    if combine is not None or where is not None:
        put.update(combine=combine, where=None if where is None else where.tobytes())
    yield Part(ops.Op(put_cells=put, data_size=size), data, points_size, cut)


def _estimated_size(layout: Layout, cells: NDArray[Any]) -> int:
    """Guess the bytes of many variable-length cells from a sample. A few count as none, and are simply encoded."""
    if cells.size < 16 * _SAMPLE_CELLS:
        return 0
    sample = cells[np.unravel_index(np.linspace(0, cells.size - 1, _SAMPLE_CELLS).astype(np.intp), cells.shape)]
    return len(layout.encode(sample)) * cells.size // _SAMPLE_CELLS
