"""Writing a dask array of sparse blocks as anndata's data, indices and indptr."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from dask.delayed import delayed

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.cells import Writers, missing
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.client import Client
from zarrjournal._writers.copy import as_boxes, clipped
from zarrjournal._writers.encoding import cast
from zarrjournal.errors import InvalidArgumentError

MAJOR_AXIS = {"csr": 0, "csc": 1}
MEMBERS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class SparseBands:
    """Each band of rows (or columns) is computed once. Only finding its place waits for the bands before."""

    source: Any
    path: str

    def tasks(self, client: Client, done_by: Writers | None) -> list[Any]:
        layouts = [
            Layout.of(path, client.describe(path)) for path in (f"{self.path}/{name}".lstrip("/") for name in MEMBERS)
        ]
        data, indices, indptr = (JournalArray(client, layout, read_only=False) for layout in layouts)
        # A band's part of indptr is written last, so it shows that the band is done.
        holes = as_boxes(missing(client, layouts[2], done_by), 1) if done_by else None
        matrix, kind = self.source, self.source._meta.format
        axis = MAJOR_AXIS[kind]
        blocks = matrix.to_delayed(optimize_graph=False)
        tasks, first = [], 0
        start: Any = 0
        for pieces, height in zip(blocks if axis == 0 else blocks.T, matrix.chunks[axis], strict=True):
            if holes is None or len(clipped(holes, ((first + 1, first + 1 + height),))):
                start = int(indptr[first]) if start is None else start
                shape = (height, matrix.shape[1]) if axis == 0 else (matrix.shape[0], height)
                band = delayed(_join)([*pieces], kind, shape, self.path)
                stop = delayed(_make_room)(data, indices, start, band.nnz)
                tasks.append(delayed(_write_band)(data, indices, indptr, band, first, stop))
                start = stop
            elif height:
                start = None
            first += height
        return tasks


def _join(pieces: list[Any], kind: str, shape: tuple[int, int], path: str) -> Any:
    stack = scipy.sparse.hstack if kind == "csr" else scipy.sparse.vstack
    if not all(map(scipy.sparse.issparse, pieces)):
        raise InvalidArgumentError(f"cannot write {'/' + path!r}: a dask block is not sparse. Give the true meta")
    band = pieces[0].asformat(kind) if len(pieces) == 1 else stack(pieces, format=kind)
    if band.shape != shape:
        raise InvalidArgumentError(
            f"cannot write {'/' + path!r}: a band of dask blocks has shape {band.shape}, but its array declares "
            f"{shape}. Give map_blocks or from_delayed the true chunks"
        )
    return band


def _make_room(data: JournalArray, indices: JournalArray, start: int, count: int) -> int:
    """Grow both arrays to the band's end, unless an earlier try has, and return that."""
    layouts = [array._refresh() for array in (data, indices)]
    if parts := [layout.resize((start + count,)) for layout in layouts if layout.shape[0] < start + count]:
        data._client.write(parts)
    return start + count


def _write_band(
    data: JournalArray, indices: JournalArray, indptr: JournalArray, band: Any, first: int, stop: int
) -> None:
    start = stop - band.nnz
    try:
        values = cast(band.data[: band.nnz], data.dtype)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"cannot write {'/' + data.path!r}: {error}. Give a dtype that holds it") from None
    data[start:stop] = values
    indices[start:stop] = band.indices[: band.nnz]
    indptr[first + 1 : first + len(band.indptr)] = band.indptr[1:].astype(np.int64) + start
