"""Finding out whether a dask graph reads from a store."""

import functools
import gc
import os
import types
from collections.abc import Iterator, Sequence
from typing import Any

import zarr
from zarr.storage import LocalStore

from zarrjournal._arrays.array import JournalArray
from zarrjournal._connection.keys import KeyStore

# The search stays among the objects that hold a graph's inputs, or it would reach all of the process's memory.
_CONTAINERS = (dict, list, tuple, set, frozenset, functools.partial, types.CellType, types.MethodType)
_LIBRARIES = {"anndata", "dask", "xarray", "zarr"}


def reads_from(collections: Sequence[Any], location: str, paths: Sequence[str]) -> bool:
    """Report whether the graphs hold an array that lies at or below one of a store's paths."""
    wanted = tuple(f"{location}/{path}".rstrip("/") + "/" for path in paths)
    for each in _contents([collection.__dask_graph__() for collection in collections]):
        if isinstance(each, JournalArray):
            found = each._client.version is None and each._client.address.location
        elif not isinstance(each, zarr.AsyncArray):
            continue
        elif isinstance(each.store, KeyStore):
            found = each.store._client.version is None and str(each.store)
        elif isinstance(each.store, LocalStore):
            found = os.path.realpath(each.store.root)
        else:  # other stores spell their places in many ways, and a false alarm does no harm
            found = location if location.rpartition("/")[2] in str(each.store) else ""
        if found and (f"{found}/{each.path}".rstrip("/") + "/").startswith(wanted):
            return True
    return False


def _contents(root: Any) -> Iterator[Any]:
    seen, pending = {}, [root]
    while pending:
        each = pending.pop()
        if id(each) in seen or isinstance(each, type):
            continue
        seen[id(each)] = each
        yield each
        if isinstance(each, types.FunctionType):
            pending += [each.__closure__, each.__defaults__]
            pending += [each.__globals__.get(name) for name in each.__code__.co_names if each.__module__ == "__main__"]
        elif isinstance(each, _CONTAINERS) or type(each).__module__.partition(".")[0] in _LIBRARIES:
            pending += gc.get_referents(each)
