"""The plan for anndata's elements. anndata itself writes all but the dask arrays and what holds them."""

import functools
import hashlib
import posixpath
from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import scipy.sparse
import zarr
from anndata.experimental.backed import Dataset2D

from zarrjournal._connection.client import Client
from zarrjournal._hook.store import HookedStore, layout_of
from zarrjournal._store import JournalStore
from zarrjournal._writers.arrays import array_copy, array_target
from zarrjournal._writers.copy import is_lazy, sized
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.modes import make_room
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal._writers.sparse import MAJOR_AXIS, SparseBands
from zarrjournal.errors import InvalidArgumentError, UnsupportedError

_SPARSE_CHUNK = 1 << 18
_MEMBERS = {
    "anndata": ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns", "raw"),
    "raw": ("X", "var", "varm"),
}


def plan_whole(adata: Any, store: JournalStore, request: Request) -> Plan:
    if request.region is not None or request.mode not in ("w", "w-"):
        raise InvalidArgumentError(
            'an AnnData is written whole, with mode "w" or "w-", or appended with append_dim="obs"'
        )
    if request.combines:
        raise InvalidArgumentError("an AnnData takes neither combine nor where: write one of its arrays by itself")
    options = dict(request.options)
    planner = _Planner(store, options.pop("zarr_format", None))
    if options and adata.X is None:
        raise InvalidArgumentError(f"the options {sorted(options)} are for X, which this AnnData lacks")
    make_room(planner.plan, request, [request.path], lambda path: FileExistsError(f"{'/' + path!r} exists in {store}"))
    planner.add_members(request.path, adata, "anndata", {}, options)
    return planner.plan


def plan_element(elem: Any, store: JournalStore, request: Request) -> Plan:
    planner = _Planner(store, None)
    hierarchy, (parent, name) = planner.hierarchy, posixpath.split(request.path)
    if not name and not isinstance(elem, Mapping | anndata.AnnData):
        raise InvalidArgumentError(f"a {type(elem).__name__} cannot be the root of a store: give it a key")
    hierarchy.remove(request.path)
    planner.add(request.path, elem, request.options)
    table = hierarchy.node(parent)
    if table is not None and table.attrs.get("encoding-type") == "dataframe" and name != table.attrs["_index"]:
        hierarchy.update_attributes(parent, {"column-order": lambda order: [*dict.fromkeys([*order, name])]})
    return planner.plan


class _Planner:
    def __init__(self, store: JournalStore, zarr_format: int | None) -> None:
        self.hierarchy = Hierarchy(store, zarr_format)
        self.plan = Plan(self.hierarchy, is_whole=True)

    def add(self, path: str, elem: Any, options: Mapping[str, Any]) -> None:
        if isinstance(elem, Dataset2D):  # anndata cannot write the tables that its read_lazy gives
            elem = elem.to_memory()
        if isinstance(elem, anndata.AnnData | anndata.Raw):
            self.add_members(path, elem, "raw" if isinstance(elem, anndata.Raw) else "anndata", options, options)
        elif isinstance(elem, Mapping):
            self._add_group(path, {"encoding-type": "dict", "encoding-version": "0.1.0"})
            for name, member in elem.items():
                if not isinstance(name, str) or posixpath.split(self.hierarchy.join(path, name)) != (path, name):
                    raise InvalidArgumentError(f"{name!r} in {'/' + path!r} cannot name an element: rename it")
                self.add(self.hierarchy.join(path, name), member, options)
        elif not is_lazy(elem):
            self._add_for_anndata(path, elem, options)
        elif scipy.sparse.issparse(elem._meta):
            self._add_sparse(path, sized(elem, path), options)
        else:
            attributes = {"encoding-type": "array", "encoding-version": "0.2.0"}
            settings = {"dtype": elem.dtype, **options, "attributes": {**options.get("attributes", {}), **attributes}}
            self.plan.copies.append(array_copy(sized(elem, path), self._add_array(path, elem.shape, settings)))

    def add_members(
        self, path: str, whole: Any, kind: str, options: Mapping[str, Any], for_x: Mapping[str, Any]
    ) -> None:
        self._add_group(path, {"encoding-type": kind, "encoding-version": "0.1.0"})
        for name in _MEMBERS[kind]:
            elem = getattr(whole, name)
            if name == "layers":
                elem = {key: layer for key, layer in elem.items() if key is not None}  # layers[None] is X
            if elem is not None:
                self.add(self.hierarchy.join(path, name), elem, for_x if name == "X" else options)

    def _add_group(self, path: str, attributes: Mapping[str, Any]) -> None:
        if self.plan.continues:
            found = self._interrupted(path).attrs
            if any(found.get(name) != value for name, value in attributes.items()):
                raise _changed(path, "is of another kind or shape")
        else:
            self.hierarchy.require_group(path, attributes)

    def _add_array(self, path: str, shape: tuple[int, ...], settings: Mapping[str, Any], *, grows: bool = False) -> Any:
        sketch = self.hierarchy.sketch(path, shape, settings)
        if not self.plan.continues:
            return array_target(self.hierarchy.create_array(path, sketch), sketch)
        found = self._interrupted(path)
        if not isinstance(found, zarr.Array) or found.dtype != sketch.dtype or not (grows or found.shape == shape):
            raise _changed(path, f"is no longer {sketch.dtype} of the stored shape")
        return array_target(layout_of(found), found)

    def _add_sparse(self, path: str, matrix: Any, options: Mapping[str, Any]) -> None:
        kind, shape = matrix._meta.format, [*map(int, matrix.shape)]
        if kind not in MAJOR_AXIS:
            raise UnsupportedError(f"anndata stores csr and csc matrices, but {'/' + path!r} is {kind}: convert it")
        self._add_group(path, {"encoding-type": f"{kind}_matrix", "encoding-version": "0.1.0", "shape": shape})

        def add(member: str, length: int, dtype: Any) -> Any:
            settings = {"chunks": (min(length or _SPARSE_CHUNK, _SPARSE_CHUNK),), **options, "dtype": dtype}
            return self._add_array(self.hierarchy.join(path, member), (length,), settings, grows=not length)

        add("data", 0, options.get("dtype", matrix.dtype))
        add("indices", 0, np.int64)
        indptr = add("indptr", shape[MAJOR_AXIS[kind]] + 1, np.int64)
        self.plan.copies.append(array_copy(np.zeros(1, np.int64), indptr, slice(1)))
        self.plan.bands.append(SparseBands(matrix, path))
        self.plan.traits.append((path, kind, shape, matrix.dtype))

    def _add_for_anndata(self, path: str, elem: Any, options: Mapping[str, Any]) -> None:
        if "dtype" in options:  # anndata would cast without a check
            raise InvalidArgumentError(
                f"dtype is for dask arrays, and {'/' + path!r} is none: convert it with astype()"
            )
        labels = [*map(str, elem.index)] if hasattr(elem, "columns") else None
        self.plan.traits.append((path, getattr(elem, "shape", None), hashlib.sha256(repr(labels).encode()).digest()))
        if not self.plan.continues:
            self.hierarchy.require_group(posixpath.dirname(path))
            self.plan.library_writes.append(functools.partial(_write_elem, path, elem, options))
            return
        found = self._interrupted(path)
        if labels is not None:
            if not isinstance(found, zarr.Group) or "_index" not in found.attrs:
                raise _changed(path, "was no table")
            stored: Any = anndata.io.read_elem(found[str(found.attrs["_index"])])
            if [*map(str, stored)] != labels:
                raise _changed(path, "has other labels")

    def _interrupted(self, path: str) -> zarr.Array[Any] | zarr.Group:
        if (node := self.hierarchy.node(path)) is None:
            raise _changed(path, "is not in the store")
        return node


def _changed(path: str, how: str) -> InvalidArgumentError:
    return InvalidArgumentError(f'cannot resume: {"/" + path!r} {how}. To start again, give mode "w" without resume')


def _write_elem(path: str, elem: Any, options: Mapping[str, Any], client: Client) -> None:
    parent, name = posixpath.split(path)
    group = zarr.open_group(HookedStore(client), path=parent, mode="r+", use_consolidated=False)
    anndata.io.write_elem(group, name, elem, dataset_kwargs=options)
