"""The nodes of the AnnData that a sample joins: those in the store, or else those to create."""

import json
import math
import posixpath
from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import zarr
from zarr.storage import MemoryStore

from zarrjournal._arrays import cells
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import put_document
from zarrjournal._hook.handle import documents
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.obs.sample import Sample, is_sparse
from zarrjournal.errors import InvalidArgumentError
from zarrjournal.v1 import ops_pb2 as ops

_DOCUMENTS = {"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"}
_FOLDERS = ("layers", "obsm", "obsp", "varm", "varp", "uns")
# Chunks are sized for all the samples to come, and not for the first. These count cells.
_COLUMN_CHUNK = 1 << 16
_SPARSE_CHUNK = 1 << 18
_DENSE_CHUNK = 1 << 20
_WIDEST_CHUNK = 1 << 11


class StoredTree:
    """Reads the store. Names are paths within the AnnData."""

    def __init__(self, hierarchy: Hierarchy, root: str) -> None:
        self.hierarchy = hierarchy
        self.root = root
        self._client = hierarchy.store._client

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name).strip("/")

    def members(self, name: str) -> list[str]:
        prefix = f"{self.path(name)}/".lstrip("/")
        keys = self._client.keys(prefix, shallow=True)
        return sorted({key.removeprefix(prefix).rstrip("/") for key in keys} - _DOCUMENTS)

    def attributes(self, name: str) -> Mapping[str, Any]:
        """Return none for a node that is not there."""
        if found := self._client.get(self.path(posixpath.join(name, "zarr.json"))):
            return dict(json.loads(found[0]).get("attributes") or {})
        found = self._client.get(self.path(posixpath.join(name, ".zattrs")))
        return dict(json.loads(found[0])) if found else {}

    def layout(self, name: str) -> Layout:
        return Layout.of(self.path(name), self._client.describe(self.path(name)))


class NewTree(StoredTree):
    """An AnnData with no observations, which has a sample's elements and is not in the store yet."""

    def __init__(self, hierarchy: Hierarchy, root: str, sample: Sample, options: Mapping[str, Any]) -> None:
        super().__init__(hierarchy, root)
        self._cells: dict[str, Any] = {}  # by path
        self._add_group("", "anndata")
        hierarchy.update_attributes(root, _encoding("anndata"))  # The group may be there already.
        for name in _FOLDERS:
            self._add_group(name, "dict")
        if "raw/var" in sample.shared:
            self._add_group("raw", "raw")
            self._add_group("raw/varm", "dict")
        for name, elem in sample.shared.items():
            for each, node in self._add_groups_of(name, elem):
                hierarchy.create_array(self.path(each), node)
                self._cells[self.path(each)] = np.asarray(node[...], node.dtype)
        for name, table in sample.tables.items():
            for each, node in self._add_groups_of(name, table.iloc[:0]):
                is_codes = self.attributes(posixpath.dirname(each))["encoding-type"] == "categorical"
                dtype = np.int32 if is_codes and each.endswith("/codes") else node.dtype
                self._add_array(each, (0,), {"dtype": dtype, "chunks": (_COLUMN_CHUNK,), "attributes": {**node.attrs}})
        for name, matrix in sample.matrices.items():
            self._add_matrix(name, matrix, options if name == "X" else {})

    def members(self, name: str) -> list[str]:
        below = (path for path in self.hierarchy.created if path and posixpath.dirname(path) == self.path(name))
        return sorted(map(posixpath.basename, below))

    def attributes(self, name: str) -> Mapping[str, Any]:
        node = self.hierarchy.created.get(self.path(name))
        return _encoding("anndata") if not name else {} if node is None else node.attrs

    def layout(self, name: str) -> Layout:
        array: Any = self.hierarchy.created[self.path(name)]
        return Layout.intended(self.path(name), array)

    def create_unless_there(self, paths: set[str]) -> list[Part]:
        """Return the ops that create some of the arrays. Another first sample's serve as well, if they are alike."""
        found = (documents(path, self.hierarchy.created[path].metadata) for path in sorted(paths))
        return [put_document(*item, ops.PutDocument.MODE_IF_ABSENT) for each in found for item in each.items()]

    def create_others(self, paths: set[str]) -> list[Part]:
        """Return the ops that create all nodes but those. They clash if another first sample has been appended."""
        structure = self.hierarchy.structure_ops()
        parts = [part for part in structure if posixpath.dirname(part.op.put_document.key) not in paths]
        for path, values in self._cells.items():
            array: Any = self.hierarchy.created[path]
            layout = Layout.intended(path, array)
            parts += cells.assignment(self._client, layout, resolve(..., layout.shape), values)
        return parts + self.hierarchy.attribute_ops(self._client, with_structure=True)

    def _add_group(self, name: str, kind: str, **attributes: Any) -> None:
        self.hierarchy.require_group(self.path(name), _encoding(kind) | attributes)

    def _add_array(self, name: str, shape: tuple[int, ...], settings: Mapping[str, Any]) -> None:
        self.hierarchy.create_array(self.path(name), self.hierarchy.sketch(self.path(name), shape, settings))

    def _add_groups_of(self, name: str, elem: Any) -> list[tuple[str, zarr.Array[Any]]]:
        """Plan the groups in which anndata stores an element, and return its arrays."""
        top = in_memory(name, elem, self.hierarchy.zarr_format(self.root))
        below = sorted(top.members(max_depth=None)) if isinstance(top, zarr.Group) else []
        nodes = [(name, top), *((f"{name}/{each}", node) for each, node in below)]
        for each, node in nodes:
            if isinstance(node, zarr.Group):
                self.hierarchy.require_group(self.path(each), {**node.attrs})
        return [(each, node) for each, node in nodes if isinstance(node, zarr.Array)]

    def _add_matrix(self, name: str, matrix: Any, options: Mapping[str, Any]) -> None:
        others = tuple(map(int, matrix.shape[1:]))
        if not is_sparse(matrix):
            is_text = matrix.dtype.kind in "OUT"
            across = tuple(min(max(1, n), _WIDEST_CHUNK) for n in others)
            chunks = (min(max(1, _DENSE_CHUNK // math.prod(across)), _COLUMN_CHUNK), *across)
            encoding = {"encoding-type": "string-array" if is_text else "array", "encoding-version": "0.2.0"}
            settings = {"dtype": str if is_text else matrix.dtype, "chunks": chunks, **options}
            self._add_array(
                name, (0, *others), settings | {"attributes": {**options.get("attributes", {}), **encoding}}
            )
            return
        self._add_group(name, "csr_matrix", shape=[0, *others])
        settings = {"chunks": (_SPARSE_CHUNK,), "dtype": matrix.dtype, **options}
        self._add_array(f"{name}/data", (0,), settings)
        self._add_array(f"{name}/indices", (0,), settings | {"dtype": np.int32 if others[0] < 1 << 31 else np.int64})
        self._add_array(f"{name}/indptr", (1,), {"dtype": np.int64, "chunks": (_COLUMN_CHUNK,)})
        self._cells[self.path(f"{name}/indptr")] = np.zeros(1, np.int64)


def in_memory(name: str, elem: Any, zarr_format: Any) -> zarr.Array[Any] | zarr.Group:
    """Return an element as anndata stores it."""
    group = zarr.create_group(MemoryStore(), zarr_format=zarr_format)
    try:
        anndata.io.write_elem(group, "elem", elem, dataset_kwargs={"shards": None})
    except Exception as error:  # anndata's own errors have no common class
        raise InvalidArgumentError(f"anndata cannot store {name!r}: {error}") from error
    return group["elem"]


def _encoding(kind: str) -> dict[str, Any]:
    return {"encoding-type": kind, "encoding-version": "0.1.0"}
