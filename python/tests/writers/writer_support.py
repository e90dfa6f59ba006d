"""Reading a store as its users do, and checking that a refusal changes nothing."""

import contextlib
import json
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import zarrjournal

lazy_or_not = pytest.mark.parametrize("lazy", [False, True], ids=["memory", "dask"])


def read(store, **options):
    """Compact, and load the plain store with plain xarray."""
    store.compact()
    with warnings.catch_warnings(action="ignore"):
        return xr.load_dataset(store.location, engine="zarr", **options)


def read_tree(store):
    store.compact()
    with warnings.catch_warnings(action="ignore"):
        return xr.open_datatree(store.location, engine="zarr").load()


def contents(store):
    found = {key: store.get_sync(key) for key in store._client.keys("")}
    # Only the meaning of metadata counts, and not its spelling. A chunk that is all fill value has no bytes.
    return {
        key: json.dumps(json.loads(value.to_bytes()), sort_keys=True)
        if ".z" in key or ".json" in key
        else value.to_bytes()
        for key, value in found.items()
        if value is not None
    }


@contextlib.contextmanager
def refused(store, match, error=zarrjournal.InvalidArgumentError):
    before, jobs = contents(store), store.jobs()
    with pytest.raises(error, match=match):
        yield
    after = contents(store)
    assert {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)} == {}
    assert store.jobs() == jobs


def series(values, name="u", start=0, **attributes):
    values = values if hasattr(values, "dtype") else np.asarray(values)
    return xr.Dataset({name: ("time", values, attributes)}, {"time": np.arange(start, start + len(values))})


def chunked(data, lazy, size=1):
    return data.chunk(size) if lazy else data


def dates(*texts, unit="ns"):
    return np.array(texts, f"M8[{unit}]")


class Blocks:
    """Wraps dask arrays, to count the blocks that are computed and to make the last of a number fail."""

    def __init__(self):
        self.computed = []
        self.allowed = None

    def __dask_tokenize__(self):
        return id(self)

    def __call__(self, block, block_id=None):
        if self.allowed is not None and len(self.computed) >= self.allowed:
            raise OSError("the source is gone")
        self.computed.append(block_id)
        return block

    def wrap(self, array):
        return array.map_blocks(self, meta=array._meta)

    @contextlib.contextmanager
    def failing_after(self, count):
        self.computed, self.allowed = [], count
        with dask.config.set(scheduler="synchronous"), pytest.raises(OSError, match="the source is gone"):
            yield
        self.computed, self.allowed = [], None


def counted(ds, blocks):
    return ds.assign(u=ds.u.copy(data=blocks.wrap(da.from_array(ds.u.values, chunks=2))))
