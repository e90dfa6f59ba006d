"""The ops that add a sample's rows to an AnnData.

The *bulk* is the rows that are the same wherever they land. The *seam* is those that depend on the samples before: a
sparse matrix's row offsets, and the codes of categories. It conflicts if another sample has been appended meanwhile.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from zarrjournal._arrays import cells
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import put_document
from zarrjournal._writers.encoding import cast
from zarrjournal._writers.obs.sample import Sample
from zarrjournal._writers.obs.trees import NewTree, StoredTree
from zarrjournal.errors import InvalidArgumentError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops

_PLAIN = ("array", "string-array")
_NULLABLE = ("nullable-integer", "nullable-boolean", "nullable-string-array")

# How many cells each row has, for each sparse matrix.
type RowSizes = dict[str, list[NDArray[Any]]]


class TooNarrowError(Exception):
    """An array of codes or row offsets, as anndata made it, cannot count as far as the sample needs."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout


class Seam(NamedTuple):
    first: list[Part]  # These come before the bulk, so that the first append of a write is that of obs.
    last: list[Part]


class Rows:
    """Matches a sample's elements with the arrays that they grow."""

    def __init__(self, tree: StoredTree, sample: Sample) -> None:
        self.tree = tree
        self._sample = sample
        self._client = tree.hierarchy.store._client
        self._layouts: dict[str, Layout] = {}
        self._columns: dict[str, NDArray[Any]] = {}  # the cells of each array
        self._categoricals: dict[str, pd.Categorical] = {}
        self._sparse: dict[str, int] = {}  # the width of each
        self._labels: list[str] = []  # the arrays of the index of obs
        for name, table in sample.tables.items():
            self._add_table(name, table)
        for name, matrix in sample.matrices.items():
            self._add_matrix(name, tuple(matrix.shape[1:]))
        # Each sample's key is filed under this array, and its length is the number of observations.
        self.counter = self._layouts[self._labels[0]]

    @property
    def paths(self) -> list[str]:
        return [layout.path for layout in self._layouts.values()]

    @property
    def bulk_form(self) -> dict[str, Any]:
        """What a bulk that was made for other `Rows` must agree in, to serve for these."""
        return {name: (self._layouts[name].dtype, self._layouts[name].unit) for name in self._bulk_arrays()}

    def bulk(self, sizes: RowSizes) -> Iterator[list[Part]]:
        """Yield the bulk as appends that can be written one after another, and fill in `sizes`."""
        parts = self.tree.create_unless_there(self._bulk_paths()) if isinstance(self.tree, NewTree) else []
        columns = [name for name in self._columns if name not in self._labels]
        yield parts + [part for name in columns for part in self._append(name, self._columns[name])]
        for name in self._sample.matrices:
            for band in self._sample.bands(name):
                if name not in self._sparse:
                    yield self._append(name, band.toarray() if scipy.sparse.issparse(band) else band)
                    continue
                band = band if scipy.sparse.issparse(band) else scipy.sparse.csr_array(self._cast(f"{name}/data", band))
                sizes.setdefault(name, []).append(np.diff(band.indptr))
                yield [
                    *self._append(f"{name}/data", band.data[: band.nnz]),
                    *self._append(f"{name}/indices", band.indices[: band.nnz]),
                ]

    def count(self) -> int:
        """Return how many observations there are now."""
        return self._length(self._labels[0])

    def seam(self, start: int, sizes: RowSizes) -> Seam:
        """Return the ops that complete the bulk, if the AnnData has `start` observations before it."""
        end, is_new = start + self._sample.count, isinstance(self.tree, NewTree)
        first = self.tree.create_others(self._bulk_paths()) if isinstance(self.tree, NewTree) else []
        last, lengths = [], dict.fromkeys(self._layouts, end)
        for name in self._labels:
            first += self._append(name, self._columns[name])
        for name, values in self._categoricals.items():
            parts, lengths[f"{name}/categories"] = self._add_codes(name, values)
            last += parts
        for name, width in self._sparse.items():
            before = 0 if is_new else int(self._read(f"{name}/indptr", start))
            offsets = before + np.cumsum(np.concatenate(sizes[name]), dtype=np.int64)
            total = int(offsets[-1])
            last += [*self._append_counts(f"{name}/indptr", offsets, total), self._reshape(name, start, width)]
            lengths |= {f"{name}/indptr": end + 1, f"{name}/data": total, f"{name}/indices": total}
        guards = [self._with_length(name, length) for name, length in lengths.items()]
        return Seam(first, last + [layout.resize(layout.shape) for layout in guards])

    def _bulk_arrays(self) -> list[str]:
        sparse = [f"{name}/{member}" for name in self._sparse for member in ("data", "indices")]
        dense = [name for name in self._sample.matrices if name not in self._sparse]
        return [*sparse, *dense, *(name for name in self._columns if name not in self._labels)]

    def _bulk_paths(self) -> set[str]:
        return {self._layouts[name].path for name in self._bulk_arrays()}

    def _open(self, name: str, *members: str) -> None:
        for each in [f"{name}/{member}" for member in members] or [name]:
            self._layouts[each] = self.tree.layout(each)

    def _add_table(self, name: str, table: pd.DataFrame) -> None:
        index = self.tree.attributes(name)["_index"]
        if index in table and table[index].tolist() != table.index.tolist():
            raise InvalidArgumentError(f"{name + '/' + index!r} is the store's index too, but differs from the data's")
        before = len(self._columns)
        self._add_column(f"{name}/{index}", pd.Series(table.index))
        if name == "obs":
            self._labels = [*self._columns][before:]
            if not self._labels:
                raise UnsupportedError("cannot append: the index of obs is categorical. Make it strings")
        for column in table.columns.difference([index]):
            self._add_column(f"{name}/{column}", table[column])

    def _add_column(self, name: str, column: pd.Series) -> None:
        """Convert a column to the kind that the store has."""
        kind = self.tree.attributes(name).get("encoding-type")
        if kind == "categorical":
            self._open(name, "codes", "categories")
            self._categoricals[name] = pd.Categorical(column)
        elif kind in _NULLABLE:
            self._open(name, "values", "mask")
            absent = column.isna().to_numpy()
            values = np.zeros(len(column), self._layouts[f"{name}/values"].dtype)
            values[~absent] = self._cast(f"{name}/values", column[~absent].to_numpy())
            self._columns |= {f"{name}/values": values, f"{name}/mask": absent}
        elif kind in _PLAIN:
            self._open(name)
            self._columns[name] = self._cast(name, column.to_numpy())
        else:
            raise _cannot_grow(name, kind)

    def _add_matrix(self, name: str, others: tuple[int, ...]) -> None:
        attributes = self.tree.attributes(name)
        if (kind := attributes.get("encoding-type")) == "csr_matrix":
            self._open(name, "data", "indices", "indptr")
            stored, self._sparse[name] = tuple(attributes["shape"][1:]), attributes["shape"][1]
        elif kind in _PLAIN:
            self._open(name)
            stored = self._layouts[name].shape[1:]
        else:
            raise _cannot_grow(name, kind)
        if stored != others:
            raise InvalidArgumentError(
                f"cannot append {name!r}: its rows have shape {others}, and the store's {stored}"
            )

    def _add_codes(self, name: str, values: pd.Categorical) -> tuple[list[Part], int]:
        """Return the ops that add a column's new categories and its codes, and the number of categories then."""
        categories = f"{name}/categories"
        count = self._length(categories)
        given = pd.Index(self._cast(categories, values.categories.to_numpy()).astype(object))
        known = pd.Index(self._read(categories, slice(count)).astype(object) if count else [], object)
        if not given.is_unique:
            raise InvalidArgumentError(f"cannot append {name!r}: two of its categories are one as the store's type")
        new = given[~given.isin(known)]
        places = known.append(new).get_indexer(given)
        is_ordered = bool(self.tree.attributes(name).get("ordered"))
        keeps_order = (np.diff(places) > 0).all() and (new.empty or len(given) == count + len(new))
        if (values.ordered and not (is_ordered and keeps_order)) or (is_ordered and not values.ordered and len(new)):
            raise InvalidArgumentError(
                f"cannot append {name!r}: its categories {given.tolist()[:9]} do not keep to the order of the store's "
                f"{known.tolist()[:9]}. Make it ordered only if those are, and put new categories after all of them"
            )
        total = count + len(new)
        parts = self._append_counts(f"{name}/codes", np.append(places, -1)[values.codes], total)
        grown = self._with_length(categories, total)
        parts.append(self._with_length(categories, count).resize(grown.shape))
        added = self._cast(categories, new.to_numpy()) if len(new) else np.empty(0, grown.dtype)
        return parts + cells.assignment(self._client, grown, resolve(slice(count, total), grown.shape), added), total

    def _reshape(self, name: str, start: int, width: int) -> Part:
        is_v2 = self.tree.hierarchy.zarr_format(self.tree.root) == 2
        shapes = ({"shape": [rows, width]} for rows in (start, start + self._sample.count))
        before, after = (json.dumps(each if is_v2 else {"attributes": each}).encode() for each in shapes)
        key = self.tree.path(f"{name}/{'.zattrs' if is_v2 else 'zarr.json'}")
        return put_document(key, after, ops.PutDocument.MODE_MERGE, before)

    def _length(self, name: str) -> int:
        layout = self._layouts[name]
        return layout.describe(self._client).shape[0] if layout.generation else layout.shape[0]

    def _with_length(self, name: str, length: int) -> Layout:
        layout = self._layouts[name]
        return layout._replace(shape=(length, *layout.shape[1:]))

    def _read(self, name: str, index: int | slice) -> NDArray[Any]:
        layout = self._with_length(name, index.stop if isinstance(index, slice) else index + 1)
        return cells.read(self._client, layout, resolve(index, layout.shape))

    def _cast(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        dtype = self._layouts[name].dtype
        try:
            return cast(values, dtype) if values.size else np.empty(values.shape, dtype)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(
                f"cannot append {name!r}: {error}. Convert the data, or give the first sample a type that holds all"
            ) from None

    def _append(self, name: str, values: NDArray[Any]) -> list[Part]:
        return cells.append_parts([(self._layouts[name], 0, self._cast(name, values))], len(values))

    def _append_counts(self, name: str, values: NDArray[Any], greatest: int) -> list[Part]:
        if greatest > np.iinfo(self._layouts[name].dtype).max:
            raise TooNarrowError(self._layouts[name])
        return self._append(name, values)


def _cannot_grow(name: str, kind: Any) -> UnsupportedError:
    return UnsupportedError(
        f"cannot append {name!r}, which the store has as {kind or 'no element of anndata'}: "
        "first replace it with write_elem, by an array, a CSR matrix or a column"
    )
