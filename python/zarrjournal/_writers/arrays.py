"""The plan for bare NumPy and dask arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.errors import ArrayNotFoundError, ContainsArrayError, ContainsGroupError

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.cells import append_axis
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout, parse_document
from zarrjournal._arrays.selection import Box
from zarrjournal._hook.store import layout_of
from zarrjournal._store import JournalStore
from zarrjournal._writers import combining
from zarrjournal._writers.copy import Copy, Target, is_lazy, sized
from zarrjournal._writers.encoding import Encoding
from zarrjournal._writers.filters import with_filters
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.modes import make_room
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal.errors import InvalidArgumentError

_WAY_OUT = "Convert the data first, or write it to a new array with a dtype that holds it"


def plan_for_array(data: Any, array: JournalArray, request: Request) -> Plan:
    """Plan to write into an array that the caller has opened."""
    if request.options or request.path or request.mode in ("w", "w-") or isinstance(data, Mapping):
        raise InvalidArgumentError("the destination is an array already: give a store to create one")
    layout = array._refresh()
    target = array_target(layout, parse_document(layout.describe(array._client).document))
    plan = Plan(copies=[array_copy(_source(data, layout.path), target, request.region, request.append_dim)])
    combining.apply_to(plan, request)
    return plan


def plan_for_store(data: Any, store: JournalStore, request: Request) -> Plan:
    options = dict(request.options)
    hierarchy = Hierarchy(store, options.pop("zarr_format", None))
    named = data if isinstance(data, Mapping) else {"": data}
    sources = {hierarchy.join(request.path, str(name)): source for name, source in named.items()}
    if len(sources) < len(named):
        raise InvalidArgumentError(f"two of the names {[*named]} stand for one path: rename one")
    plan = Plan(hierarchy)

    def taken(path: str) -> Exception:
        return (ContainsArrayError if isinstance(hierarchy.node(path), zarr.Array) else ContainsGroupError)(store, path)

    make_room(plan, request, [*sources], taken)
    for path, given in sorted(sources.items()):
        source = _source(given, path)
        target = _target(hierarchy, path, source, options, request)
        plan.copies.append(array_copy(source, target, request.region, request.append_dim))
    if len(counts := {copy.source.shape[copy.axis or 0] for copy in plan.appended}) > 1:
        raise InvalidArgumentError(f"arrays that are appended together must grow alike, and not by {sorted(counts)}")
    combining.apply_to(plan, request)
    return plan


def array_target(layout: Layout, array: Any) -> Target:
    """Return the target for a bare array, which zarr-python has opened or sketched."""
    return Target(layout, with_filters(Encoding(layout.dtype), array), _WAY_OUT)


def array_copy(source: Any, target: Target, region: Any = None, append_dim: Any = None) -> Copy:
    layout = target.layout
    if append_dim is not None:
        axis = append_axis(layout.shape, source.shape, _axis(append_dim))
        return Copy(source, target, (0,) * source.ndim, axis)
    box = resolve(... if region is None else region, layout.shape)
    if not isinstance(box.selection, Box) or box.flipped or any(r.step != 1 for r in box.selection.ranges()):
        raise InvalidArgumentError(f"a region is made of slices with step 1, not {region!r}")
    if source.shape != box.selection.counts:
        where = f"{'' if region is None else 'the region of '}{target.name}"
        raise InvalidArgumentError(
            f"the data has shape {source.shape}, but {where} has {box.selection.counts}: "
            'give a region of that shape, or replace the array with mode "w"'
        )
    return Copy(source, target, tuple(box.selection.start))


def _source(data: Any, path: str) -> Any:
    if is_lazy(data):
        return sized(data, path)
    if hasattr(data, "__array__") or isinstance(data, list | tuple | range) or np.isscalar(data):
        try:
            return data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
        except ValueError as error:
            raise InvalidArgumentError(f"the data for {'/' + path!r} is no array: {error}") from None
    way_out = (
        "open it with xarray, or give a mapping of names to arrays" if isinstance(data, zarr.Group) else "convert it"
    )
    raise InvalidArgumentError(f"the data for {'/' + path!r} is a {type(data).__name__}, and no array: {way_out}")


def _axis(append_dim: Any) -> int:
    if not isinstance(append_dim, int | np.integer):
        raise InvalidArgumentError(f"for an array, append_dim is the number of an axis, not {append_dim!r}")
    return int(append_dim)


def _target(hierarchy: Hierarchy, path: str, source: Any, options: Mapping[str, Any], request: Request) -> Target:
    """Return the target for `source`, whose array exists or is now planned."""
    node = hierarchy.node(path)
    if isinstance(node, zarr.Group):
        raise InvalidArgumentError(f"{'/' + path!r} is a group: give the path of an array")
    if node is not None:
        hierarchy.check_options(node, options)
        hierarchy.update_attributes(path, options.get("attributes") or {})
        is_first_write = request.mode != "r+" and request.region is None and request.append_dim is None
        if request.resume and is_first_write and "dtype" not in options and not _is_of_type(source, node.dtype):
            raise InvalidArgumentError(
                f"cannot resume: {'/' + path!r} holds {node.dtype}, but the data is {source.dtype}. "
                f'If that is meant, give dtype="{node.dtype}". To start again, give mode "w" without resume'
            )
        return array_target(layout_of(node), node)
    if request.region is not None or request.mode == "r+":
        error = ArrayNotFoundError(f"there is no array at {'/' + path!r} in {hierarchy.store}")
        error.add_note('region and mode "r+" write into what exists: first write once without them.')
        raise error
    defaults: dict[str, Any] = {"dtype": str if source.dtype.kind == "O" else source.dtype}
    if is_lazy(source) and "shards" not in options:
        defaults["chunks"] = tuple(max(1, n) for n in source.chunksize)
    sketch = hierarchy.sketch(path, source.shape, defaults | dict(options))
    if request.append_dim is not None:
        axis = append_axis(source.shape, source.shape, _axis(request.append_dim))
        sketch.resize(tuple(0 if each == axis else n for each, n in enumerate(source.shape)))
    return array_target(hierarchy.create_array(path, sketch), sketch)


def _is_of_type(source: Any, dtype: np.dtype[Any]) -> bool:
    return bool(np.can_cast(source.dtype, dtype, "equiv")) or (source.dtype.kind, dtype.kind) == ("O", "T")
