"""What a zarr-python array or group knew when it was opened, and the writes that follow from it."""

import contextlib
import copy
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from zarr.buffer import default_buffer_prototype
from zarr.core.group import GroupMetadata

from zarrjournal._arrays import cells as _cells
from zarrjournal._arrays.indexing import Indexed
from zarrjournal._arrays.layout import Layout, replaced
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import delete_node, put_document
from zarrjournal.errors import JournalError
from zarrjournal.v1 import ops_pb2 as ops

_Mode = ops.PutDocument

# A store often has many arrays with equal metadata, and journald need describe only the first.
_created_layouts: dict[bytes, Layout] = {}
_REMEMBERED_LAYOUTS = 256


@dataclass
class Handle:
    """Lives on the node's metadata object, so it is shared and pickled along with the attributes."""

    client: Client
    path: str
    attributes: dict[str, Any]  # as last read or saved: the base of the next merge
    generation: int = 0
    described: Layout | None = None
    saved: dict[str, bytes] | None = None  # its documents, if this handle wrote them with these attributes
    created_from: bytes = b""  # a digest of the documents with which this handle created an array

    def layout(self, metadata: Any, *, just_read: bool = False) -> Layout:
        """Return the array's layout with the handle's shape. The first call ties the handle to one array."""
        layout = self.described
        if layout is None:
            layout = self.described = self._describe(metadata, just_read=just_read)
            self.generation = layout.generation
        return layout if layout.shape == metadata.shape else layout._replace(shape=metadata.shape)

    def _describe(self, metadata: Any, *, just_read: bool) -> Layout:
        dtype = metadata.dtype.to_native_dtype()  # its byte order may differ: v3 leaves that to a codec
        if (alike := _created_layouts.get(self.created_from)) is not None:
            return alike._replace(path=self.path, generation=self.generation, dtype=dtype)
        described = self.client.describe(self.path, as_known=just_read or self.generation != 0)
        if described.generation == self.generation:  # This handle created it, and so knows its type.
            layout = Layout.with_type(self.path, described, dtype)
        else:
            layout = Layout.of(self.path, described)
        same_kind = np.can_cast(dtype, layout.dtype, "equiv") and len(layout.shape) == len(metadata.shape)
        if not same_kind or self.generation not in (0, layout.generation):
            raise replaced(self.path)
        if self.created_from and not described.HasField("grid"):  # Appends change a rectilinear grid.
            if len(_created_layouts) >= _REMEMBERED_LAYOUTS:
                _created_layouts.clear()
            _created_layouts[self.created_from] = layout
        return layout._replace(dtype=dtype)

    def tie(self, metadata: Any) -> None:
        """Tie the handle to the array that is there now. If there is none yet, its first use reports why."""
        with contextlib.suppress(JournalError):
            self.layout(metadata, just_read=True)

    def read(self, metadata: Any, indexed: Indexed, order: Literal["C", "F"]) -> NDArray[Any]:
        return _cells.read(self.client, self.layout(metadata), indexed, order)

    def assign(self, metadata: Any, indexed: Indexed, value: Any) -> None:
        layout = self.layout(metadata)
        _cells.assign(self.client, layout, indexed, _as_cells(value, layout, metadata))

    def assign_masked(self, metadata: Any, mask: NDArray[np.bool_], value: Any) -> None:
        layout = self.layout(metadata)
        _cells.assign_masked(self.client, layout, mask, _as_cells(value, layout, metadata))

    def append(self, metadata: Any, value: Any, axis: int) -> tuple[int, ...]:
        """Return the shape that ends with `value`."""
        layout = self.layout(metadata)
        cells = _as_cells(value, layout, metadata)
        axis = _cells.append_axis(layout.shape, cells.shape, axis)
        landed = _cells.append(self.client, layout, axis, cells, None)
        return (*layout.shape[:axis], landed.stop, *layout.shape[axis + 1 :])

    def create(self, metadata: Any, parents: Sequence[str], *, overwrite: bool) -> None:
        """Write a new node and any missing parents, in place of what was there if `overwrite`."""
        parts = [delete_node(self.path)] if overwrite else []
        for path in parents:
            parts += _empty_group(path, metadata.zarr_format)
        own = documents(self.path, metadata)
        parts += [put_document(*item, _Mode.MODE_CREATE) for item in own.items()]
        outcome = self.client.write(parts)
        self.described, self.generation = None, max(outcome.generations[-len(own) :], default=0)
        self.saved = own if self.generation else None
        self.created_from = hashlib.sha256(b"".join(own.values())).digest() if self.generation else b""

    def save(self, metadata: Any) -> None:
        """Write how the attributes differ from the base; or, if they do not, a group's consolidated metadata."""
        try:
            parts, own = self._changes(metadata)
            if parts:
                self.saved = None
                self.client.write(parts)
        except BaseException:
            # zarr-python changed them in place, and would send the refused change along with the next.
            metadata.attributes.clear()
            metadata.attributes.update(copy.deepcopy(self.attributes))
            raise
        self.attributes, self.saved = copy.deepcopy(metadata.attributes), own

    def _changes(self, metadata: Any) -> tuple[list[Part], dict[str, bytes]]:
        """Also return the node's documents without consolidated metadata."""
        is_group = hasattr(metadata, "consolidated_metadata")
        bare = replace(metadata, consolidated_metadata=None) if is_group else metadata
        # The base is spelled by zarr-python too, so another writer's spelling never shows as a change.
        base = self.saved or documents(self.path, replace(bare, attributes=self.attributes))
        wanted = own = documents(self.path, bare)
        if is_group and wanted == base:
            wanted = documents(self.path, metadata)
        generation = 0 if is_group else self.layout(metadata).generation
        parts = [
            put_document(key, document, _Mode.MODE_MERGE, base[key], generation)
            if key in base
            else put_document(key, document, _Mode.MODE_OVERWRITE)
            for key, document in wanted.items()
            if document != base.get(key)
        ]
        return parts, own


def _as_cells(value: Any, layout: Layout, metadata: Any) -> NDArray[Any]:
    """Cast as zarr-python does. A masked cell becomes the fill value, and not what the mask hides."""
    if type(value) is np.ndarray and value.dtype == layout.dtype:
        return value  # NumPy would copy strings, whose types are equal but never the same.
    if not isinstance(value, np.ma.MaskedArray) or value.dtype.names:
        return np.asarray(value, layout.dtype)
    fill = metadata.dtype.default_scalar() if metadata.fill_value is None else metadata.fill_value
    cells, shown = np.full(value.shape, fill, layout.dtype), ~np.ma.getmaskarray(value)
    cells[shown] = value.data[shown]
    return cells


@functools.lru_cache(maxsize=1024)
def _empty_group(path: str, zarr_format: Literal[2, 3]) -> list[Part]:
    """Return the parts that make a path a group, unless it is a node already."""
    own = documents(path, GroupMetadata(zarr_format=zarr_format))
    return [put_document(*item, _Mode.MODE_IF_ABSENT) for item in own.items()]


def documents(path: str, metadata: Any) -> dict[str, bytes]:
    buffers = metadata.to_buffer_dict(default_buffer_prototype())
    return {f"{path}/{name}".lstrip("/"): buffer.to_bytes() for name, buffer in buffers.items()}
