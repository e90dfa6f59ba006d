"""Every private name of zarr-python that this package relies on.

A Store sees only whole chunks and whole documents, which is too late to merge. So the functions that
still know what the caller meant are wrapped. For any other store, a wrapper calls the original.
"""

import copy
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
import zarr
import zarr.api.asynchronous
import zarr.core.array
import zarr.core.group
from zarr.buffer import default_buffer_prototype
from zarr.core import indexing
from zarr.core.chunk_grids import ChunkGrid
from zarr.core.common import parse_shapelike
from zarr.errors import ContainsArrayError, ContainsGroupError
from zarr.storage import StorePath
from zarr.storage._common import ensure_no_existing_node

from zarrjournal._arrays.indexing import Indexed, resolve_plain, resolve_points
from zarrjournal._arrays.layout import parse_document
from zarrjournal._arrays.selection import Axis, Outer, Selection, box, points
from zarrjournal._connection.threads import off_loop
from zarrjournal._hook.handle import Handle
from zarrjournal._hook.store import HANDLE, HookedStore, handle_of
from zarrjournal.errors import AlreadyExistsError, InvalidArgumentError, UnsupportedError

_LOST_RACE = "_zarrjournal_node_exists"
# Early releases make room for a new node themselves, and then save it as they save any other.
_CREATES_IN_ONE_STEP = hasattr(zarr.core.array, "save_new_metadata")

# Set while an array is being made, which has nothing to be tied to yet.
_creating = ContextVar("creating", default=False)
_installed: list[tuple[Any, str, Any]] = []


def displaced() -> list[str]:
    """Return the names that zarr-python lacks, or that another package has replaced since they were wrapped."""
    return [
        f"{owner.__name__}.{name}"
        for owner, name, wrapper in _installed
        if inspect.unwrap(getattr(owner, name, _missing), stop=lambda f: f is wrapper) is not wrapper  # noqa: B023
    ]


def _missing() -> None: ...


def _wraps(owner: Any, name: str, *, only_ours: bool = True, when: bool = True) -> Callable[[Any], Any]:
    """Install a function, which gets the original first. With `only_ours`, that is for journal stores only."""

    def install(ours: Any) -> Any:
        if not when:
            return ours
        original = getattr(owner, name, None)

        def pick(arguments: tuple[Any, ...]) -> Any:
            if only_ours:
                first = arguments[0] if arguments else None
                where = getattr(first, "store_path", first)
                if not isinstance(getattr(where, "store", where), HookedStore):
                    return original
            return functools.partial(ours, original)

        def call(*arguments: Any, **keywords: Any) -> Any:
            return pick(arguments)(*arguments, **keywords)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            return await pick(arguments)(*arguments, **keywords)

        wrapper = call_async if inspect.iscoroutinefunction(original) else call
        if original is not None:
            setattr(owner, name, functools.wraps(original)(wrapper))
        _installed.append((owner, name, wrapper))
        return ours

    return install


def _bind(metadata: Any, where: StorePath) -> Handle:
    assert isinstance(where.store, HookedStore)
    handle = Handle(where.store._client, where.path, copy.deepcopy(metadata.attributes))
    object.__setattr__(metadata, HANDLE, handle)
    return handle


@_wraps(zarr.AsyncArray, "__init__", only_ours=False)
@_wraps(zarr.AsyncGroup, "__init__", only_ours=False)
def _open_node(original: Any, node: Any, *arguments: Any, **keywords: Any) -> None:
    original(node, *arguments, **keywords)
    where = node.store_path
    if not isinstance(getattr(where, "store", None), HookedStore):
        return
    if (known := getattr(node.metadata, HANDLE, None)) is not None:
        if (known.client, known.path) == (where.store._client, where.path):
            return
        attributes = copy.deepcopy(node.metadata.attributes)
        object.__setattr__(node, "metadata", dataclasses.replace(node.metadata, attributes=attributes))
    handle = _bind(node.metadata, where)
    if isinstance(node, zarr.AsyncArray) and not _creating.get():
        handle.tie(node.metadata)


@_wraps(zarr.core.array, "_get_selection")
async def _get_selection(
    original: Any,
    where: StorePath,
    metadata: Any,
    pipeline: Any,
    config: Any,
    grid: Any,
    indexer: Any,
    *,
    prototype: Any,
    out: Any = None,
    fields: Any = None,
) -> Any:
    if not config.read_missing_chunks:
        return await original(
            where, metadata, pipeline, config, grid, indexer, prototype=prototype, out=out, fields=fields
        )
    handle: Handle = getattr(metadata, HANDLE)
    dtype = indexing.check_fields(fields, metadata.dtype.to_native_dtype())
    if out is not None and out.shape != indexer.shape:
        raise InvalidArgumentError(f"out has shape {out.shape}, but the selection has shape {indexer.shape}")
    order = metadata.order if metadata.zarr_format == 2 else config.order
    cells = await off_loop(lambda: handle.read(metadata, _indexed(indexer), order))
    if fields:
        cells = cells[fields if isinstance(fields, str) else [*fields]].astype(dtype)
    result = prototype.nd_buffer.from_numpy_array(cells)
    if out is not None:
        out[...] = result
        result = out
    is_scalar = isinstance(indexer, indexing.BasicIndexer) and indexer.shape == ()
    return result.as_scalar() if is_scalar else result.as_ndarray_like()


@_wraps(zarr.core.array, "_set_selection")
async def _set_selection(
    original: Any,
    where: StorePath,
    metadata: Any,
    pipeline: Any,
    config: Any,
    grid: Any,
    indexer: Any,
    value: Any,
    *,
    prototype: Any,
    fields: Any = None,
) -> None:
    where.store._check_writable()
    if fields:
        raise UnsupportedError("assigning one field would undo other writers' fields: assign whole records")
    await off_loop(lambda: getattr(metadata, HANDLE).assign(metadata, _indexed(indexer), value))


# A plain box skips zarr-python's indexers and event loop, which cost more than the call to journald.
@_wraps(zarr.Array, "__getitem__")
def _get_box(original: Any, array: Any, selection: Any) -> Any:
    indexed = resolve_plain(selection, array.shape)
    if indexed is None or not indexed.shape or not array.config.read_missing_chunks:
        return original(array, selection)
    cells = handle_of(array).read(array.metadata, indexed, array.order)
    return default_buffer_prototype().nd_buffer.from_numpy_array(cells).as_ndarray_like()


@_wraps(zarr.Array, "__setitem__")
def _set_box(original: Any, array: Any, selection: Any, value: Any) -> None:
    indexed = resolve_plain(selection, array.shape)
    if indexed is None or array.read_only:
        original(array, selection, value)
    else:
        handle_of(array).assign(array.metadata, indexed, value)


def _has_options(fields: Any = None, **options: Any) -> bool:
    return bool(fields) or any(option is not None for option in options.values())


def _fits(value: Any, shape: tuple[Any, ...]) -> bool:
    return np.isscalar(value) or (type(value) is np.ndarray and value.shape == shape)


def _plain_points(array: Any, selection: Any, **options: Any) -> Indexed | None:
    return None if _has_options(**options) else resolve_points(selection, array.shape)


# zarr-python would sort the points by chunk, which takes longer than all that journald does with them.
@_wraps(zarr.Array, "get_coordinate_selection")
def _get_points(original: Any, array: Any, selection: Any, **options: Any) -> Any:
    indexed = _plain_points(array, selection, **options)
    if indexed is None or not array.config.read_missing_chunks:
        return original(array, selection, **options)
    return handle_of(array).read(array.metadata, indexed, "C")


@_wraps(zarr.Array, "set_coordinate_selection")
def _set_points(original: Any, array: Any, selection: Any, value: Any, **options: Any) -> None:
    indexed = _plain_points(array, selection, **options)
    if indexed is None or not _fits(value, indexed.shape) or array.read_only:
        original(array, selection, value, **options)
    else:
        handle_of(array).assign(array.metadata, indexed, value)


def _plain_mask(array: Any, selection: Any, options: dict[str, Any]) -> np.ndarray[Any, Any] | None:
    (mask,) = selection if type(selection) is tuple and len(selection) == 1 else (selection,)
    is_plain = type(mask) is np.ndarray and mask.dtype == bool and mask.ndim and mask.shape == array.shape
    return mask if is_plain and not _has_options(**options) and mask.any() else None


@_wraps(zarr.Array, "get_mask_selection")
def _get_masked(original: Any, array: Any, mask: Any, **options: Any) -> Any:
    chosen = _plain_mask(array, mask, options)
    return original(array, mask, **options) if chosen is None else array.get_coordinate_selection(chosen.nonzero())


@_wraps(zarr.Array, "set_mask_selection")
def _set_masked(original: Any, array: Any, mask: Any, value: Any, **options: Any) -> None:
    chosen = _plain_mask(array, mask, options)
    if chosen is None or array.read_only or not _fits(value, (np.count_nonzero(chosen),)):
        original(array, mask, value, **options)
    else:
        handle_of(array).assign_masked(array.metadata, chosen, value)


def _indexed(indexer: Any) -> Indexed:
    selection: Selection
    if isinstance(indexer, indexing.CoordinateIndexer):
        selection = points([_unsorted(axis, indexer.sel_sort) for axis in indexer.selection])
    else:
        axes = [_axis(axis) for axis in indexer.dim_indexers]
        ranges = [axis for axis in axes if isinstance(axis, range)]
        selection = box(ranges) if len(ranges) == len(axes) else Outer(axes)
    return Indexed(selection, tuple(map(int, indexer.shape)))


def _axis(indexer: Any) -> Axis:
    if isinstance(indexer, indexing.SliceDimIndexer):
        return range(indexer.start, indexer.stop, indexer.step)
    if isinstance(indexer, indexing.IntDimIndexer):
        return range(indexer.dim_sel, indexer.dim_sel + 1)
    if isinstance(indexer, indexing.BoolArrayDimIndexer):
        return np.flatnonzero(indexer.dim_sel)
    return _unsorted(indexer.dim_sel, indexer.dim_out_sel)


def _unsorted(indices: Any, places: Any) -> np.ndarray[Any, np.dtype[np.intp]]:
    """Undo zarr-python's sorting of indices by chunk."""
    result = np.empty(len(indices), np.intp)
    result[slice(None) if places is None else places] = indices
    return result


@_wraps(zarr.core.array, "_resize")
async def _resize(original: Any, array: Any, new_shape: Any, delete_outside_chunks: bool = True) -> None:
    array.store._check_writable()
    shape, handle = parse_shapelike(new_shape), handle_of(array)
    if len(shape) != array.ndim:
        raise InvalidArgumentError(f"cannot resize shape {array.shape} to {shape}: the number of axes differs")
    await handle.client.briefly(lambda: handle.client.write([handle.layout(array.metadata).resize(shape)]))
    await _set_shape(array, shape)


@_wraps(zarr.core.array, "_append")
async def _append(original: Any, array: Any, data: Any, axis: int = 0) -> tuple[int, ...]:
    array.store._check_writable()
    shape = await off_loop(handle_of(array).append, array.metadata, data, axis)
    await _set_shape(array, shape)
    return shape


async def _set_shape(array: Any, shape: tuple[int, ...]) -> None:
    if array.metadata.zarr_format == 3 and hasattr(array.metadata.chunk_grid, "chunk_shapes"):
        # Only journald knows which chunks a rectilinear grid has gained, since others may have grown it too.
        # The handle may be from before a drop, and must not fail now that its append has applied.
        handle = handle_of(array)
        described = await off_loop(handle.client.describe, handle.path)
        grid = cast("Any", parse_document(described.document).metadata).chunk_grid
        metadata = dataclasses.replace(array.metadata, shape=shape, chunk_grid=grid)
    else:
        metadata = array.metadata.update_shape(shape)
    object.__setattr__(metadata, HANDLE, dataclasses.replace(handle_of(array), saved=None))
    object.__setattr__(array, "metadata", metadata)
    object.__setattr__(array, "_chunk_grid", ChunkGrid.from_metadata(metadata))


@_wraps(zarr.core.array, "save_metadata")
@_wraps(zarr.core.group, "save_metadata")
async def _save_metadata(original: Any, where: StorePath, metadata: Any, ensure_parents: bool = False) -> None:
    where.store._check_writable()
    if ensure_parents:  # only a new node needs them
        await _create_node(None, where, metadata, overwrite=False, ensure_parents=True)
    else:
        handle: Handle = getattr(metadata, HANDLE)
        await handle.client.briefly(handle.save, metadata)


@_wraps(zarr.Group, "update_attributes_async")
async def _replace_attributes(original: Any, group: Any, new_attributes: dict[str, Any]) -> Any:
    node = zarr.AsyncGroup(dataclasses.replace(group.metadata, attributes=new_attributes), group.store_path)
    handle_of(node).attributes = handle_of(group).attributes
    await node._save_metadata()
    return zarr.Group(node)


@_wraps(zarr.AsyncGroup, "delitem")
async def _delete_member(original: Any, group: Any, key: str) -> None:
    # The original also saves the group, with its stale attributes. journald derives the consolidated part.
    await (group.store_path / key).delete_dir()
    if group.metadata.consolidated_metadata is not None:
        group.metadata.consolidated_metadata.metadata.pop(key, None)


@_wraps(zarr.core.array, "save_new_metadata", when=_CREATES_IN_ONE_STEP)
@_wraps(zarr.core.group, "save_new_metadata", when=_CREATES_IN_ONE_STEP)
async def _create_node(
    original: Any, where: StorePath, metadata: Any, *, overwrite: bool, ensure_parents: bool = False
) -> None:
    where.store._check_writable()
    names = where.path.split("/") if where.path and ensure_parents else []
    parents = ["/".join(names[:depth]) for depth in range(len(names))]
    if not overwrite:
        await _ensure_room(ensure_no_existing_node, where, metadata.zarr_format)
    handle = _bind(metadata, where)
    try:
        await handle.client.briefly(lambda: handle.create(metadata, parents, overwrite=overwrite))
    except (AlreadyExistsError, InvalidArgumentError):
        # journald has refused it, and zarr-python's callers expect its own errors.
        for path in parents:
            try:
                await ensure_no_existing_node(StorePath(where.store, path), metadata.zarr_format, node_type="array")
            except ContainsArrayError as error:
                raise InvalidArgumentError(f"A parent of {where} is an array: only groups have members") from error
        if not overwrite:
            await _ensure_room(ensure_no_existing_node, where, metadata.zarr_format)
        raise


@_wraps(zarr.core.array, "init_array", only_ours=False)
async def _init_array(original: Any, *arguments: Any, **keywords: Any) -> Any:
    before = _creating.set(True)
    try:
        return await original(*arguments, **keywords)
    finally:
        _creating.reset(before)


@_wraps(zarr.core.array, "ensure_no_existing_node", when=not _CREATES_IN_ONE_STEP)
@_wraps(zarr.core.group, "ensure_no_existing_node", when=not _CREATES_IN_ONE_STEP)
async def _ensure_room(original: Any, *arguments: Any, **keywords: Any) -> None:
    try:
        await original(*arguments, **keywords)
    except (ContainsArrayError, ContainsGroupError) as error:
        setattr(error, _LOST_RACE, True)
        raise


@_wraps(zarr.api.asynchronous, "open_array", only_ours=False)
@_wraps(zarr.api.asynchronous, "open_group", only_ours=False)
@_wraps(zarr.AsyncGroup, "require_array")
@_wraps(zarr.AsyncGroup, "require_group")
async def _open_or_create(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """Open the node that another process created after this one found none."""
    try:
        return await original(*arguments, **keywords)
    except (ContainsArrayError, ContainsGroupError) as error:
        if not hasattr(error, _LOST_RACE):
            raise
    return await original(*arguments, **keywords)


@_wraps(zarr.core.group, "_store_nodes", when=hasattr(zarr.core.group, "_store_nodes"))
async def _store_nodes(original: Any, store: Any, *arguments: Any) -> AsyncIterator[Any]:
    async for path, node in original(store, *arguments):
        handle = _bind(node.metadata, node.store_path)  # it was tied before its document was written
        if isinstance(node, zarr.AsyncArray):
            await off_loop(handle.tie, node.metadata)
        yield path, node


@_wraps(zarr.core.group, "_build_node", only_ours=False, when=not hasattr(zarr.core.group, "_store_nodes"))
def _build_node(original: Any, *, store: Any, path: str, metadata: Any) -> Any:
    if isinstance(store, HookedStore):  # the caller may make other nodes from the same object
        metadata = dataclasses.replace(metadata, attributes=copy.deepcopy(metadata.attributes))
    return original(store=store, path=path, metadata=metadata)
