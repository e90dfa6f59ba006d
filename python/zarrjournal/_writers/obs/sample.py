"""An AnnData that is to be appended, taken apart into elements. Their names are paths within the AnnData."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import dask.base
import numpy as np
import pandas as pd
import scipy.sparse
from anndata.experimental.backed import Dataset2D
from dask.system import CPU_COUNT

from zarrjournal._writers.copy import is_lazy, sized
from zarrjournal.errors import InvalidArgumentError, UnsupportedError

# A matrix is converted and sent in bands of rows with at most so many cells, counted as if it were dense.
_BAND_CELLS = 1 << 25


class Sample:
    """Tables and matrices have a row for each observation. All that has none is shared with the other samples."""

    def __init__(self, adata: Any, *, is_digested: bool) -> None:
        if len(adata.obsp):
            raise UnsupportedError(
                f"cannot append {_named('obsp', adata.obsp)}: a pairwise matrix says nothing of the pairs across "
                "samples. Delete it from the data, and compute it once all are appended"
            )
        self.count: int = adata.n_obs
        rows = {"X": adata.X, "obs": adata.obs, **_members(adata, "layers"), **_members(adata, "obsm")}
        shared = {"var": adata.var, **_members(adata, "varm"), **_members(adata, "varp"), **_members(adata, "uns")}
        if adata.raw is not None:
            rows["raw/X"] = adata.raw.X
            shared |= {"raw/var": adata.raw.var, **_members(adata.raw, "varm", "raw/")}
        rows = {name: _loaded(elem) for name, elem in rows.items() if elem is not None}
        self.shared: dict[str, Any] = {name: _computed(elem) for name, elem in shared.items()}
        self.tables = {name: _table(name, elem) for name, elem in rows.items() if isinstance(elem, pd.DataFrame)}
        self.matrices = {name: _matrix(name, elem) for name, elem in rows.items() if name not in self.tables}
        self._is_digested = is_digested
        self._digests: dict[str, bytes] = {}

    def bands(self, name: str) -> Iterator[Any]:
        """Yield all rows of a matrix, as NumPy arrays or CSR matrices."""
        streams = [hashlib.sha256() for _ in range(3)]
        for band in _bands(name, self.matrices[name]):
            if self._is_digested:
                for stream, cells in zip(streams, _canonical(band), strict=False):
                    stream.update(cells)
            yield band
        self._digests[name] = b"".join(stream.digest() for stream in streams)

    def digest(self) -> bytes:
        """Return what tells this sample from other data, however its matrices are divided into blocks."""
        for name in self.matrices.keys() - self._digests.keys():
            for _ in self.bands(name):
                pass
        digest = hashlib.sha256(repr(sorted(self._digests.items())).encode())
        for name, table in sorted(self.tables.items()):
            digest.update(repr((name, sorted(table.columns))).encode())
            digest.update(pd.util.hash_pandas_object(table[sorted(table.columns)]).to_numpy().tobytes())
        return digest.digest()


def is_sparse(matrix: Any) -> bool:
    """Report it for a matrix in memory, in dask or in a file."""
    return bool(scipy.sparse.issparse(matrix._meta) if is_lazy(matrix) else hasattr(matrix, "format"))


def _named(folder: str, elements: Mapping[str, Any]) -> list[str]:
    return [f"{folder}/{name}" for name in elements]


def _check_name(name: Any, folder: str) -> None:
    if not isinstance(name, str) or not name.strip(".") or {"/", "\\"} & set(name):
        raise InvalidArgumentError(f"{name!r} in {folder!r} cannot name an element: rename it")


def _members(whole: Any, folder: str, prefix: str = "") -> dict[str, Any]:
    members = {name: elem for name, elem in getattr(whole, folder).items() if (folder, name) != ("layers", None)}
    for name in members:
        _check_name(name, prefix + folder)
    return dict(zip(_named(prefix + folder, members), members.values(), strict=True))


def _loaded(elem: Any) -> Any:
    return elem.to_memory() if isinstance(elem, Dataset2D) else elem


def _computed(elem: Any) -> Any:
    if isinstance(elem := _loaded(elem), Mapping):
        return {name: _computed(member) for name, member in elem.items()}
    return elem.compute() if is_lazy(elem) else elem


def _table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    for column in table.columns:
        _check_name(column, name)
    if not table.columns.is_unique:
        raise InvalidArgumentError(f"{name!r} has two columns of one name: rename one")
    return table


def _matrix(name: str, matrix: Any) -> Any:
    if not (hasattr(matrix, "shape") and isinstance(getattr(matrix, "dtype", None), np.dtype)):
        raise UnsupportedError(
            f"cannot append {name!r}, which is a {type(matrix).__name__}: make it an array, a CSR matrix or a table"
        )
    return sized(matrix, name) if is_lazy(matrix) else matrix


def _bands(name: str, matrix: Any) -> Iterator[Any]:
    if scipy.sparse.issparse(matrix):
        matrix = matrix.tocsr()
    height = max(1, _BAND_CELLS // max(1, math.prod(matrix.shape[1:])))
    for block in _blocks(name, matrix) if is_lazy(matrix) else [matrix]:
        for first in range(0, block.shape[0], height):
            fits = block.shape[0] <= height and scipy.sparse.issparse(block)  # A slice would copy it.
            band = block if fits else block[first : first + height]
            yield band.tocsr() if scipy.sparse.issparse(band) else np.asanyarray(band)


def _blocks(name: str, matrix: Any) -> Iterator[Any]:
    """Compute the rows of dask blocks in order, a few at a time."""
    rows = (matrix.blocks[number] for number in range(matrix.numblocks[0]))
    for batch in itertools.batched(rows, 2 * CPU_COUNT):
        for declared, block in zip(batch, dask.base.compute(*batch), strict=True):
            if block.shape != declared.shape:
                raise InvalidArgumentError(
                    f"cannot append {name!r}: a row of dask blocks has shape {block.shape}, but its array declares "
                    f"{declared.shape}. Give map_blocks or from_delayed the true chunks"
                )
            yield block.tocsr() if scipy.sparse.issparse(block) else block


def _canonical(band: Any) -> list[Any]:
    if scipy.sparse.issparse(band):
        parts = band.data[: band.nnz], band.indices[: band.nnz].astype("<i8"), np.diff(band.indptr).astype("<i8")
    else:
        parts = (pd.util.hash_array(band.astype(object).ravel()) if band.dtype.kind in "OUT" else band,)  # type: ignore[assignment]
    return [np.ascontiguousarray(part).reshape(-1).view("u1") for part in parts]
