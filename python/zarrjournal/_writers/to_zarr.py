"""`to_zarr` and `write_elem`. dask, xarray and anndata are imported only once they are used."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import zarr

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.combining import Operator
from zarrjournal._connection.client import Client
from zarrjournal._hook.store import fast_array
from zarrjournal._store import JournalStore
from zarrjournal._writers import arrays
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Mode, Request
from zarrjournal._writers.run import run
from zarrjournal._writers.steps import OutdatedPlanError
from zarrjournal.errors import InvalidArgumentError

type Destination = JournalStore | str | os.PathLike[str]

# A plan is outdated only when another writer has succeeded, so few calls need more than two.
_MOST_PLANS = 20


def to_zarr(
    data: Any,
    store: Destination | JournalArray | zarr.Array[Any],
    path: str | None = None,
    *,
    mode: Mode | None = None,
    region: Any = None,
    append_dim: str | int | None = None,
    upsert_dim: str | None = None,
    combine: Operator | None = None,
    where: Any = None,
    key: str | None = None,
    resume: bool = False,
    compute: bool = True,
    message: str | None = None,
    blocks_per_task: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Write in parallel with no lock or rechunk, whatever the chunks on either side.

    What is stored reads back as the data, under the data's labels. Otherwise the call is refused, and changes nothing.

    Args:
        data: A dask or NumPy array; a mapping of paths to those, which is computed as one graph; an
            xarray Dataset, DataArray or DataTree; or an AnnData.
        store: A journal store or job; a location, which is opened and then compacted; or an array.
        path: The array or group to write. xarray's `group` means the same.
        mode: As in xarray. For arrays the default is "a": create the array unless it exists.
        region: Where to write in what exists: slices, or for xarray a mapping of them or "auto".
        append_dim: The dimension, or an array's axis, to append along. The journal picks the offset.
            An AnnData takes "obs".
        upsert_dim: For xarray, a dimension to write by label, in one write. Labels that the store has are
            replaced, and new ones are inserted in sorted order. The call creates what is not there yet.
        combine: "add", "max" or "min" combines the data with what is stored, as `JournalArray.write` does.
            Each dask block counts once, however often it is retried.
        where: Booleans that broadcast to the data, or for xarray a DataArray. Only the true cells are written.
        key: Makes a repeated append or combining call apply once. The same key with other data raises ConflictError.
        resume: Finish an interrupted call with the same arguments, and compute only the blocks that it lacks.
        compute: If false, write the metadata and what is in memory, and return a Delayed for the rest.
        message: Compact afterwards, and label the version with this.
        blocks_per_task: How many small blocks one task computes and writes. By default, by their size.
        storage_options: For a location in a bucket, as in `zarrjournal.open`.
        options: For `zarr.create_array`, xarray's `to_zarr` or anndata's `dataset_kwargs`.

    Returns:
        The Delayed if compute is false; or else an append's slice; or else None.

    >>> import xarray as xr
    >>> day = xr.Dataset({"rain": ("time", [0.5])}, {"time": [1]})
    >>> zarrjournal.to_zarr(day, "rain.zarr", chunks={"time": 365})
    >>> zarrjournal.to_zarr(day.assign_coords(time=[2]), "rain.zarr", append_dim="time", key="day-2")
    slice(1, 2, None)
    >>> xr.open_zarr("rain.zarr").time.values.tolist()
    [1, 2]
    """
    planner: Callable[[Any, JournalStore, Request], Plan] = arrays.plan_for_store
    if _is(data, "xarray", "Dataset", "DataArray", "DataTree"):
        from zarrjournal._writers.xarray.groups import plan_groups as planner

        if path is not None and options.get("group") is not None:
            raise InvalidArgumentError("path and group mean the same: give one")
        path = options.pop("group", None) or path
    elif _is(data, "anndata", "AnnData"):
        from zarrjournal._writers.anndata import plan_whole as planner
    if upsert_dim is not None:
        if append_dim is not None or not _is(data, "xarray", "Dataset", "DataArray", "DataTree"):
            raise InvalidArgumentError(
                "upsert_dim is for xarray's data, which has labels, and takes append_dim's place"
            )
        append_dim = upsert_dim
    if mode is None:
        is_bare = planner is arrays.plan_for_store
        mode = "r+" if region is not None and append_dim is None else "a" if is_bare or append_dim is not None else "w-"
    request = Request(
        path or "",
        mode,
        region,
        append_dim,
        key,
        resume,
        compute,
        message,
        blocks_per_task,
        options,
        combine=combine,
        where=where,
        upserts=upsert_dim is not None,
    )
    if storage_options and not isinstance(store, str | os.PathLike):
        raise InvalidArgumentError("the destination is open already: give storage_options to zarrjournal.open")

    if isinstance(store, JournalArray | zarr.Array) and planner is arrays.plan_for_store:
        array = store if isinstance(store, JournalArray) else fast_array(store)
        array._check_writable()
        request = replace(request, path=request.path.strip("/"))
        return _write(array._client, request, functools.partial(arrays.plan_for_array, data, array))
    with _opened(store, storage_options) as opened:
        request = replace(request, path=Hierarchy(opened).join(request.path))
        if append_dim is not None and _is(data, "anndata", "AnnData"):
            from zarrjournal._writers.obs.append import append

            return _retried(opened._client, request, functools.partial(append, data, opened))
        return _write(opened._client, request, functools.partial(planner, data, opened))


def write_elem(
    group: zarr.Group | Destination, key: str, elem: Any, *, dataset_kwargs: Mapping[str, Any] | None = None
) -> None:
    """Like `anndata.io.write_elem`, but all dask arrays in `elem`, dense or sparse, are written in parallel.

    An element that is there already stays until the new one is complete.

    >>> import anndata, dask.array as da, scipy.sparse
    >>> zarrjournal.write_elem(store, "X", da.eye(4, chunks=2).map_blocks(scipy.sparse.csr_matrix))
    >>> anndata.io.read_elem(zarr.open_group(store)["X"]).nnz
    4
    """
    from zarrjournal._writers.anndata import plan_element

    parent = group.path if isinstance(group, zarr.Group) else ""
    with _opened(group.store if isinstance(group, zarr.Group) else group) as store:
        path = Hierarchy(store).join("" if key.startswith("/") else parent, key)
        if not f"{path}/".startswith(f"{parent}/".lstrip("/")):
            raise InvalidArgumentError(f"{key!r} is outside the group {'/' + parent!r}: give a key within it")
        request = Request(path, "w", options=dataset_kwargs or {})
        _write(store._client, request, functools.partial(plan_element, elem, store))


def _write(client: Client, request: Request, make_plan: Callable[[Request], Plan]) -> Any:
    return _retried(client, request, lambda each: run(client, make_plan(each), each))


def _retried(client: Client, request: Request, attempt: Callable[[Request], Any]) -> Any:
    if request.message is not None and (client.job or client.address.mode == "spool"):
        raise InvalidArgumentError(
            "a write into a job or a spool makes no version of its own: give the message to store.compact()"
        )
    for _ in range(_MOST_PLANS):
        try:
            return attempt(request)
        except OutdatedPlanError as outdated:
            cause, request = outdated.cause, replace(request, contended=request.contended or outdated.contended)
            if cause.reason == "edit_conflict":  # no plan helps until somebody has chosen a side
                break
            if cause.reason == "shifted" and request.names_positions:
                break
    raise cause


@contextlib.contextmanager
def _opened(destination: Any, storage_options: Mapping[str, Any] | None = None) -> Iterator[JournalStore]:
    if isinstance(destination, str | os.PathLike):
        with JournalStore(destination, storage_options=storage_options) as store:
            yield store
    elif isinstance(destination, JournalStore):
        destination._check_writable()
        yield destination
    else:
        raise InvalidArgumentError(f"expected a location or a store from zarrjournal.open, not {destination!r}")


def _is(data: Any, module: str, *classes: str) -> bool:
    return module in sys.modules and isinstance(data, tuple(getattr(sys.modules[module], name) for name in classes))
