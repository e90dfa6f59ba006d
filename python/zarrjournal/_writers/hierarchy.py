"""The groups and arrays that a store has, and the changes to them that one call intends."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import zarr
from zarr.errors import ArrayNotFoundError, NodeTypeValidationError
from zarr.storage import MemoryStore, StorePath

from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import delete_node, put_document
from zarrjournal._hook.handle import documents
from zarrjournal._store import JournalStore
from zarrjournal.errors import InvalidArgumentError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops

type Node = zarr.Array[Any] | zarr.Group

_Mode = ops.PutDocument
_NODE_DOCUMENTS = {"zarr.json": 3, ".zarray": 2, ".zgroup": 2}
_GROUP_DOCUMENTS = {"zarr.json", ".zgroup", ".zattrs", ".zmetadata"}
_EMPTY_CONSOLIDATED = {"kind": "inline", "must_understand": False, "metadata": {}}
# Options that the data and the call decide, and not the caller.
_TAKEN_OPTIONS = {"data", "name", "overwrite", "shape", "write_data"}


class Hierarchy:
    """Reads the store as it would be after the intended removals. Nothing is written until its ops are sent."""

    def __init__(self, store: JournalStore, zarr_format: int | None = None) -> None:
        if zarr_format not in (None, 2, 3):
            raise InvalidArgumentError(f"zarr_format is 2 or 3, not {zarr_format!r}")
        self.store = store
        self.removed: list[str] = []  # the paths that held something, and are to be emptied
        self.created: dict[str, Node] = {}  # on stores in memory
        self._client = store._client
        self._asked_format = zarr_format
        self._emptied: set[str] = set()
        self._found_formats: dict[str, int | None] = {}
        self._nodes: dict[str, Node] = {}
        self._listed: dict[str, dict[str, Node]] = {}
        self._attributes: dict[str, dict[str, Any]] = {}
        self._consolidates = False
        self._reversals: list[Part] = []

    def join(self, *names: str) -> str:
        try:
            return StorePath(self.store, "/".join(names)).path
        except ValueError as error:
            raise InvalidArgumentError(f"{'/'.join(names)!r} is no path in a store: {error}") from None

    def is_empty(self, path: str) -> bool:
        if self._found_format(path) is not None:
            return False
        return self._is_emptied(path) or not self._client.keys(_prefix(path), shallow=True)

    def node(self, path: str) -> Node | None:
        """Return what the store has at a path, and not what is to be created there."""
        if self._found_format(path) is None:
            return None
        if path not in self._nodes:
            try:
                self._nodes[path] = zarr.open_array(self.store, path=path, mode="r+")
            except (ArrayNotFoundError, NodeTypeValidationError):
                self._nodes[path] = zarr.open_group(self.store, path=path, mode="r+", use_consolidated=False)
        return self._nodes[path]

    def members(self, path: str) -> dict[str, Node]:
        if path not in self._listed:
            group = self.node(path)
            self._listed[path] = dict(group.members()) if isinstance(group, zarr.Group) else {}
        return self._listed[path]

    def arrays(self, path: str) -> dict[str, zarr.Array[Any]]:
        return {name: node for name, node in self.members(path).items() if isinstance(node, zarr.Array)}

    def is_level(self, path: str) -> bool:
        """Say whether an array is a level of a pyramid, whose shape follows a finer array's."""
        return self._client.describe(path).level

    def arrays_below(self, path: str) -> Iterator[zarr.Array[Any]]:
        """Yield the array at a path, or all arrays below it."""
        if isinstance(node := self.node(path), zarr.Array):
            yield node
        for member in self.members(path).values():
            yield from [member] if isinstance(member, zarr.Array) else self.arrays_below(member.path)

    def zarr_format(self, path: str) -> Any:
        """Return the format of a node, old or new. It is that of the nearest one above it, if there is any."""
        for above in [path, *ancestors(path)]:
            planned = self.created.get(above)
            found = self._found_format(above) if planned is None else planned.metadata.zarr_format
            if found is not None:
                if self._asked_format not in (None, found):
                    raise InvalidArgumentError(
                        f"zarr_format is {self._asked_format}, but {'/' + above!r} has format {found}: "
                        'leave zarr_format out, or replace the whole store with mode "w"'
                    )
                return found
        return self._asked_format or int(zarr.config.get("default_zarr_format"))

    def remove(self, path: str) -> None:
        if not self.is_empty(path):
            self.removed.append(path)
        self._emptied.add(path)

    def require_group(self, path: str, attributes: Mapping[str, Any] | None = None) -> None:
        """Plan the groups that are lacking down to a path. The last gets the attributes, if it is new."""
        for each in [*reversed(ancestors(path)), path]:
            node = self.created[each] if each in self.created else self.node(each)
            if isinstance(node, zarr.Array):
                raise InvalidArgumentError(
                    f"{'/' + each!r} is an array, and only groups have members: choose another path"
                )
            if node is None:
                settings: dict[str, Any] = {"attributes": attributes if each == path else None}
                self.created[each] = zarr.create_group(MemoryStore(), zarr_format=self.zarr_format(each), **settings)
        self.zarr_format(path)

    def sketch(self, path: str, shape: tuple[int, ...], options: Mapping[str, Any]) -> zarr.Array[Any]:
        """Return the array that `zarr.create_array` would make at a path, on a store in memory."""
        if taken := sorted(options.keys() & _TAKEN_OPTIONS):
            raise InvalidArgumentError(f"the data and the other arguments decide {taken}: leave that out")
        config = options.get("config") or {}
        check_write_empty_chunks(
            (config if isinstance(config, Mapping) else config.to_dict()).get("write_empty_chunks")
        )
        settings: dict[str, Any] = {**options, "zarr_format": self.zarr_format(path)}
        try:
            settings["attributes"] = as_json(options.get("attributes") or {}, path)
            return zarr.create_array(MemoryStore(), shape=shape, **settings)
        except InvalidArgumentError:
            raise
        except (TypeError, ValueError, OverflowError, ZeroDivisionError) as error:
            raise InvalidArgumentError(f"cannot create {'/' + path!r}: {error}") from error

    def create_array(self, path: str, sketch: zarr.Array[Any]) -> Layout:
        if path in self.created:
            raise InvalidArgumentError(f"the data has two things named {'/' + path!r}: rename one")
        if path:
            self.require_group(posixpath.dirname(path))
        self.created[path] = sketch
        return Layout.intended(path, sketch)

    def check_options(self, array: zarr.Array[Any], options: Mapping[str, Any]) -> None:
        """Refuse options of `zarr.create_array` that an array, which exists already, does not have."""
        self.zarr_format(array.path)
        asked = {name: value for name, value in options.items() if not (isinstance(value, str) and value == "auto")}
        if not asked:
            return
        defaults = {"dtype": array.metadata.dtype}
        if "shards" in asked:
            defaults["chunks"] = array.chunks  # type: ignore[assignment]
        wanted = self.sketch(array.path, array.shape, defaults | asked)
        for name in sorted(asked.keys() - {"attributes", "config"}):
            has, wants = _setting(array, name), _setting(wanted, name)
            if name in ("chunks", "shards") and has == wanted.write_chunk_sizes:
                continue  # zarr 3.3 makes a regular grid of lengths that are all the same.
            if repr(has) != repr(wants):
                raise InvalidArgumentError(
                    f"{'/' + array.path!r} exists with {name}={has!r}, and not {options[name]!r}: "
                    f'leave {name} out, or replace the array with mode "w"'
                )

    def update_attributes(self, path: str, changes: Mapping[str, Any]) -> None:
        """Set some attributes and keep the others. A function among the values makes the new value from the old."""
        functions = {name: value for name, value in changes.items() if callable(value)}
        values = as_json({name: value for name, value in changes.items() if name not in functions}, path)
        if changes:
            self._attributes.setdefault(path, {}).update(values | functions)

    def consolidate(self) -> None:
        self._consolidates = True

    def structure_ops(self) -> list[Part]:
        """Return the ops that remove and create nodes."""
        parts = [delete_node(path) for path in sorted(self._emptied)]
        for path, node in self.created.items():
            mode = _Mode.MODE_CREATE if isinstance(node, zarr.Array) else _Mode.MODE_IF_ABSENT
            parts += [put_document(*item, mode) for item in documents(path, node.metadata).items()]
        return parts

    def attribute_ops(self, client: Client, *, with_structure: bool) -> list[Part]:
        """Return the ops that set attributes, merged with those that a view has now.

        `with_structure` says that they follow `structure_ops` in one write, so the view lacks the new nodes.
        """

        def document(path: str, name: str) -> dict[str, Any]:
            found = None if with_structure and self._is_emptied(path) else client.get(_prefix(path) + name)
            return dict(json.loads(found[0])) if found else {}

        parts, self._reversals = [], []
        for path, changes in self._attributes.items():
            is_v2 = self.zarr_format(path) == 2
            name = ".zattrs" if is_v2 else "zarr.json"
            old = document(path, name) if is_v2 else document(path, name).get("attributes") or {}
            new = {key: change(old.get(key)) if callable(change) else change for key, change in changes.items()}
            new = {key: value for key, value in new.items() if key not in old or _dump(value) != _dump(old[key])}
            if new:
                old = {key: old[key] for key in new if key in old}
                after, before = (_dump(side if is_v2 else {"attributes": side}) for side in (new, old))
                parts.append(put_document(_prefix(path) + name, after, _Mode.MODE_MERGE, before))
                self._reversals.append(put_document(_prefix(path) + name, before, _Mode.MODE_MERGE, after))
        # journald fills consolidated metadata in, once the root has any.
        if self._consolidates and self.zarr_format("") == 2:
            parts.append(put_document(".zmetadata", b'{"metadata": {}}', _Mode.MODE_IF_ABSENT))
        elif self._consolidates and not document("", "zarr.json").get("consolidated_metadata"):
            consolidated = _dump({"consolidated_metadata": _EMPTY_CONSOLIDATED})
            parts.append(put_document("zarr.json", consolidated, _Mode.MODE_MERGE, b"{}"))
        return parts

    def take_back(self, client: Client) -> None:
        """Reverse the attributes that were set, and remove the nodes that were created."""
        arrays = {path for path, node in self.created.items() if isinstance(node, zarr.Array)}
        if parts := [*self._reversals, *map(delete_node, arrays)]:
            client.write(parts)
        for path in reversed([path for path in self.created if path not in arrays]):
            # Another writer may have put something of its own into the group.
            if {posixpath.basename(key) for key in client.keys(_prefix(path), shallow=True)} <= _GROUP_DOCUMENTS:
                client.write([delete_node(path)])

    def _is_emptied(self, path: str) -> bool:
        return not self._emptied.isdisjoint([path, *ancestors(path)])

    def _found_format(self, path: str) -> int | None:
        if self._is_emptied(path):
            return None
        if path not in self._found_formats:
            found = (number for name, number in _NODE_DOCUMENTS.items() if self._client.get(_prefix(path) + name, 0, 0))
            self._found_formats[path] = next(found, None)
        return self._found_formats[path]


def ancestors(path: str) -> list[str]:
    """Return the paths above one, the nearest first."""
    return [posixpath.dirname(path), *ancestors(posixpath.dirname(path))] if path else []


def check_write_empty_chunks(value: Any) -> None:
    if value:
        raise UnsupportedError("a chunk that is all fill value is never stored: leave write_empty_chunks out")


def as_json(attributes: Mapping[Any, Any], path: str) -> dict[str, Any]:
    """Return attributes as a reader would get them back."""
    result = {}
    for name, value in attributes.items():
        try:
            if not isinstance(name, str):
                raise TypeError("its name is not a string")
            result[name] = json.loads(_dump(value))
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(
                f"cannot store the attribute {name!r} of {'/' + path!r}: {error}. Make it a string, a number or a list"
            ) from None
    return result


def _dump(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic) and other.dtype.kind in "biufUTO":
            return other.tolist()
        raise TypeError(f"JSON has no {type(other).__name__}, such as {other!r}")

    return json.dumps(value, default=plain).encode()


def _setting(array: zarr.Array[Any], name: str) -> Any:
    if name == "chunk_key_encoding":
        return getattr(array.metadata, name, None) or array.metadata.dimension_separator  # type: ignore[union-attr]
    if name == "dimension_names":
        return getattr(array.metadata, name, None)
    try:
        return getattr(array, name)
    except NotImplementedError:  # the chunks or shards of a rectilinear grid
        return array.write_chunk_sizes


def _prefix(path: str) -> str:
    return f"{path}/" if path else ""
