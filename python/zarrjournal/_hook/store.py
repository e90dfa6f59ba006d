"""The kind of store to which the wrappers apply, and the way from its zarr-python nodes to their handles."""

from typing import Any

import zarr

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.keys import KeyStore
from zarrjournal._hook.handle import Handle
from zarrjournal.errors import InvalidArgumentError

# The attribute of a node's metadata object that holds its Handle.
HANDLE = "_zarrjournal"


class HookedStore(KeyStore):
    """On a bare KeyStore, unlike on this one, zarr-python reads whole chunks as usual."""


def handle_of(node: Any) -> Handle:
    handle: Handle = getattr(node.metadata, HANDLE)
    return handle


def layout_of(array: zarr.Array[Any]) -> Layout:
    """Return the layout of an array on a journal store, as its handle knows it."""
    return handle_of(array).layout(array.metadata)


def fast_array(array: zarr.Array[Any]) -> JournalArray:
    """Return the fast path to the very array that a zarr-python handle is tied to."""
    if not isinstance(array.store, HookedStore):
        raise InvalidArgumentError(f"{array!r} is not on a journal store: open it through zarrjournal.open")
    return JournalArray(handle_of(array).client, layout_of(array), read_only=array.read_only)
