"""Writing anndata elements. anndata writes all but the dask arrays, which go into the plan."""

import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
import zarr
from anndata.experimental import write_dispatched
from anndata.experimental.backed import Dataset2D
from dask.delayed import delayed

from zarrjournal._arrays.array import JournalArray, append_together
from zarrjournal._hook.wrappers import fast_array
from zarrjournal._writers.plan import Plan, is_lazy
from zarrjournal.errors import UnsupportedError

_SPARSE_CHUNK = 1 << 18
_MAJOR_AXIS = {"csr": 0, "csc": 1}
_MEMBERS = {
    "anndata": ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns"),
    "raw": ("X", "var", "varm"),
}


def add_whole(plan: Plan, adata: Any, group: zarr.Group, options: Mapping[str, Any]) -> None:
    """Write an AnnData as the empty `group`."""
    # anndata's own way, the key "/", clears the whole store and works only at the root.
    if adata.raw is not None:
        _add_members(plan, adata.raw, group.create_group("raw"), "raw", {})
    _add_members(plan, adata, group, "anndata", options)


def _add_members(plan: Plan, whole: Any, group: zarr.Group, kind: str, options: Mapping[str, Any]) -> None:
    for name in _MEMBERS[kind]:
        if (elem := _with_tables_read(getattr(whole, name))) is not None:
            add(plan, group, name, elem, options if name == "X" else {})
    group.update_attributes({"encoding-type": kind, "encoding-version": "0.1.0"})


def _with_tables_read(elem: Any) -> Any:
    """anndata cannot write the tables that its read_lazy gives."""
    if isinstance(elem, Dataset2D):
        return elem.to_memory()
    if isinstance(elem, Mapping):
        return {key: _with_tables_read(value) for key, value in elem.items() if key is not None}  # layers[None] is X
    return elem


def add(plan: Plan, group: zarr.Group, key: str, elem: Any, options: Mapping[str, Any]) -> None:
    def write(default: Any, parent: Any, name: str, value: Any, *, iospec: Any, dataset_kwargs: Any) -> None:
        if not is_lazy(value):
            default(parent, name, value, dataset_kwargs=dataset_kwargs)
        elif scipy.sparse.issparse(value._meta):
            _add_sparse(plan, parent, name, value, dataset_kwargs)
        else:
            attributes = {"encoding-type": "array", "encoding-version": "0.2.0"}
            settings = {"dtype": value.dtype, "attributes": attributes, **dataset_kwargs}
            plan.add(value, fast_array(parent.create_array(name, shape=value.shape, **settings)))

    write_dispatched(group, key, elem, write, dataset_kwargs=options)


def _add_sparse(plan: Plan, parent: zarr.Group, name: str, matrix: Any, options: Mapping[str, Any]) -> None:
    """Each band of rows (or columns) is computed once. Only reserving its place waits for the bands before."""
    kind = matrix._meta.format
    if kind not in _MAJOR_AXIS:
        raise UnsupportedError(f"anndata stores csr and csc matrices, not {kind}")
    axis = _MAJOR_AXIS[kind]
    attributes = {"encoding-type": f"{kind}_matrix", "encoding-version": "0.1.0", "shape": [*map(int, matrix.shape)]}
    group = parent.create_group(name, attributes=attributes)

    def create(member: str, length: int, dtype: Any) -> JournalArray:
        settings = {"chunks": (min(length or _SPARSE_CHUNK, _SPARSE_CHUNK),), **options, "dtype": dtype}
        return fast_array(group.create_array(member, shape=(length,), **settings))

    data, indices = create("data", 0, matrix.dtype), create("indices", 0, np.int64)
    indptr = create("indptr", matrix.shape[axis] + 1, np.int64)
    indptr[0] = 0
    blocks = matrix.to_delayed(optimize_graph=False)
    run, first, place = uuid.uuid4().hex, 0, None
    for number, (pieces, height) in enumerate(zip(blocks if axis == 0 else blocks.T, matrix.chunks[axis], strict=True)):
        band = delayed(_join)([*pieces], kind)
        place = delayed(_reserve)(data, indices, band.nnz, f"{run}-{number}", place)
        plan.others.append(delayed(_write_band)(data, indices, indptr, band, first, place))
        first += height


def _join(pieces: list[Any], kind: str) -> Any:
    stack = scipy.sparse.hstack if kind == "csr" else scipy.sparse.vstack
    return pieces[0].asformat(kind) if len(pieces) == 1 else stack(pieces, format=kind)


def _reserve(data: JournalArray, indices: JournalArray, count: int, key: str, _previous: slice | None) -> slice:
    return append_together([(data, 0, (count,), None), (indices, 0, (count,), None)], key)[0]


def _write_band(
    data: JournalArray, indices: JournalArray, indptr: JournalArray, band: Any, first: int, place: slice
) -> None:
    data[place] = band.data[: band.nnz]
    indices[place] = band.indices[: band.nnz]
    indptr[first + 1 : first + len(band.indptr)] = band.indptr[1:].astype(np.int64) + place.start
