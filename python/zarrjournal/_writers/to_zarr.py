"""`to_zarr` and `write_elem`. dask, xarray and anndata are imported only once they are used."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import zarr
from zarr.errors import ArrayNotFoundError, GroupNotFoundError, NodeTypeValidationError

from zarrjournal._arrays.array import JournalArray
from zarrjournal._hook.wrappers import fast_array
from zarrjournal._store import JournalStore
from zarrjournal._writers.plan import Plan, is_lazy
from zarrjournal.errors import InvalidArgumentError

type Mode = Literal["w", "w-", "a", "a-", "r+"]
type Destination = JournalStore | str | os.PathLike[str]


def to_zarr(
    data: Any,
    store: Destination | JournalArray | zarr.Array[Any],
    path: str | None = None,
    *,
    mode: Mode | None = None,
    region: Any = None,
    append_dim: str | int | None = None,
    key: str | None = None,
    resume: bool = False,
    compute: bool = True,
    blocks_per_task: int | None = None,
    **options: Any,
) -> Any:
    """Write in parallel with no lock or rechunk, whatever the chunks on either side.

    Args:
        data: A dask or NumPy array; a mapping of paths to those, which is computed as one graph; an
            xarray Dataset, DataArray or DataTree; or an AnnData.
        store: A journal store or job; a location, which is opened and then compacted; or an array.
        path: The array or group to write. xarray's `group` means the same.
        mode: As in xarray. For arrays the default is "a": create the array unless it exists.
        region: Where to write in what exists: slices, or for xarray a mapping of them or "auto".
        append_dim: The dimension, or an array's axis, to append along. The journal picks the offset.
        key: Makes a repeated append apply once.
        resume: Keep what exists, and compute only the blocks that hold cells nobody has written.
        compute: If false, write the metadata and what is in memory, and return a Delayed for the rest.
        blocks_per_task: How many small blocks one task computes and writes. By default, by their size.
        options: For `zarr.create_array`, xarray's `to_zarr` or anndata's `dataset_kwargs`.

    Returns:
        The Delayed if compute is false; or else an append's slice; or else None.
    """
    if mode not in (None, "w", "w-", "a", "a-", "r+"):
        raise InvalidArgumentError(f'mode is "w", "w-", "a", "a-" or "r+", not {mode!r}')
    if append_dim is None and key is not None:
        raise InvalidArgumentError("key is for appends: give append_dim too")
    if append_dim is not None and (region is not None or mode in ("w", "w-")):
        raise InvalidArgumentError('append_dim goes with neither region nor mode "w" or "w-"')
    if append_dim is not None and resume and key is None:
        raise InvalidArgumentError("to resume an append, give both runs the same key")
    if region is not None and mode in ("w", "w-"):
        raise InvalidArgumentError(f"region writes into what exists, so it does not go with mode {mode!r}")
    if blocks_per_task is not None and blocks_per_task < 1:
        raise InvalidArgumentError("blocks_per_task is at least 1")
    if resume and mode in (None, "w", "w-") and region is None:
        mode = "a"

    plan = Plan(resume=resume, compute=compute, blocks_per_task=blocks_per_task)
    with _opened(store) as target, _advice(data):
        if _is(data, "xarray", "Dataset", "DataArray", "DataTree"):
            from zarrjournal._writers import xarray as _xarray

            group = options.pop("group", path)
            _xarray.add(plan, data, _store(target), group, mode, region, append_dim, key, options)
        elif _is(data, "anndata", "AnnData"):
            from zarrjournal._writers import anndata as _anndata

            if region is not None or append_dim is not None or resume or mode not in (None, "w", "w-"):
                raise InvalidArgumentError('an AnnData is written whole, with mode "w" or "w-"')
            _anndata.add_whole(plan, data, zarr.open_group(_store(target), path=path, mode=mode or "w-"), options)
        else:
            named = data if isinstance(data, Mapping) else {"": data}
            if isinstance(data, Mapping):
                _store(target)
            must_exist = region is not None or append_dim is not None
            pairs = []
            for name, source in sorted(named.items()):
                source = _sized(source)
                where = f"{path or ''}/{name}"
                pairs.append((source, _array(source, target, where, "r+" if must_exist else mode, options)))
            if append_dim is None:
                for source, array in pairs:
                    plan.add(source, array, region)
            elif isinstance(append_dim, int):
                plan.append([(source, array, append_dim) for source, array in pairs], key)
            else:
                raise InvalidArgumentError(f"for an array, append_dim is the number of an axis, not {append_dim!r}")
        return plan.finish()


def write_elem(
    group: zarr.Group | Destination, key: str, elem: Any, *, dataset_kwargs: Mapping[str, Any] | None = None
) -> None:
    """Like `anndata.io.write_elem`, but all dask arrays in `elem`, dense or sparse, are written in parallel."""
    from zarrjournal._writers import anndata as _anndata

    plan = Plan()
    with _opened(group) as target:
        parent = target if isinstance(target, zarr.Group) else zarr.open_group(_store(target), use_consolidated=False)
        _store(parent.store)
        _anndata.add(plan, parent, key, elem, dataset_kwargs or {})
        plan.finish()


@contextlib.contextmanager
def _opened(destination: Any) -> Iterator[Any]:
    if isinstance(destination, str | os.PathLike):
        with JournalStore(destination) as store:
            yield store
    else:
        yield destination


@contextlib.contextmanager
def _advice(data: Any) -> Iterator[None]:
    """Add the way out to zarr-python's errors, whose types callers know from xarray and dask."""
    try:
        yield
    except FileExistsError as error:
        if not _is(data, "anndata", "AnnData"):
            error.add_note("To finish an interrupted run, pass resume=True.")
        raise
    except (ArrayNotFoundError, GroupNotFoundError) as error:
        error.add_note('append_dim, region and mode "r+" write into what exists: first write once without them.')
        raise


def _store(target: Any) -> JournalStore:
    if not isinstance(target, JournalStore):
        raise InvalidArgumentError(f"expected a location or a store from zarrjournal.open, not {target!r}")
    return target


def _is(data: Any, module: str, *classes: str) -> bool:
    return module in sys.modules and isinstance(data, tuple(getattr(sys.modules[module], name) for name in classes))


def _sized(source: Any) -> Any:
    if not is_lazy(source):
        return np.asanyarray(source)
    if np.isnan(source.shape).any():
        raise InvalidArgumentError("the dask array's block sizes are unknown: call its compute_chunk_sizes()")
    return source


def _array(source: Any, target: Any, path: str, mode: Mode | None, options: dict[str, Any]) -> JournalArray:
    """Open or create the array for `source`."""
    if isinstance(target, JournalArray | zarr.Array):
        if options or path.strip("/") or mode in ("w", "w-"):
            raise InvalidArgumentError("the destination is an array already: give a store to create one")
        return target if isinstance(target, JournalArray) else fast_array(target)
    store = _store(target)
    if mode not in ("w", "w-"):
        try:
            return fast_array(zarr.open_array(store, path=path, mode="r+"))
        except ArrayNotFoundError:
            if mode == "r+":
                raise
        except NodeTypeValidationError:
            raise InvalidArgumentError(f"{'/' + path.strip('/')!r} is a group: give the path of an array") from None
    defaults = {"dtype": source.dtype}
    if is_lazy(source) and "shards" not in options:
        defaults["chunks"] = tuple(max(1, n) for n in source.chunksize)
    created = zarr.create_array(store, name=path, shape=source.shape, overwrite=mode == "w", **defaults | options)
    return fast_array(created)
