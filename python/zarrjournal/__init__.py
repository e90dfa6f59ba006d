"""Parallel writes to Zarr with no locks and no rechunking.

Workers add their writes to a log beside the store. A background process, journald, later compacts them: it builds
each chunk once, and records the result as a version. The store itself stays ordinary Zarr, which is its plain view.

Start with `open`, or with `to_zarr` for dask, xarray and anndata. Every example in this package follows on from this:

>>> import numpy as np, zarr, zarrjournal
>>> store = zarrjournal.open("data.zarr")
>>> z = zarr.create_array(store, name="u", shape=(4, 6), chunks=(2, 3), dtype="int32")
>>> u = store.array("u")
>>> store.compact()
1
"""

import os
from collections.abc import Mapping
from typing import Any, Literal

from zarrjournal._arrays.array import BufferedWriter, JournalArray
from zarrjournal._connection.history import Collected, OpenJob, Status, Verified
from zarrjournal._rechunk import rechunk
from zarrjournal._store import Job, JournalStore
from zarrjournal._writers.to_zarr import to_zarr, write_elem
from zarrjournal.errors import (
    AlreadyExistsError,
    ConflictError,
    DamagedError,
    InvalidArgumentError,
    JournalError,
    NoSpaceError,
    NotFoundError,
    OutcomeUnknownError,
    OutOfRangeError,
    PermissionDeniedError,
    StaleHandleError,
    UnavailableError,
    UnsupportedError,
)

__all__ = [
    "AlreadyExistsError",
    "BufferedWriter",
    "Collected",
    "ConflictError",
    "DamagedError",
    "InvalidArgumentError",
    "Job",
    "JournalArray",
    "JournalError",
    "JournalStore",
    "NoSpaceError",
    "NotFoundError",
    "OpenJob",
    "OutOfRangeError",
    "OutcomeUnknownError",
    "PermissionDeniedError",
    "StaleHandleError",
    "Status",
    "UnavailableError",
    "UnsupportedError",
    "Verified",
    "open",
    "rechunk",
    "to_zarr",
    "write_elem",
]


def open(
    location: str | os.PathLike[str],
    *,
    version: int | str | None = None,
    compact: bool = True,
    start: bool = True,
    spool: bool = False,
    listen: str | Literal[False] | None = None,
    timeout: float | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> JournalStore:
    """Open a Zarr store, new or existing, through its journal.

    Args:
        location: A path, or an s3://, gs:// or azblob:// URL.
        version: A number, a tag or "latest". Pins that version, read-only; needs no write permission.
        compact: Compact on close, so that the plain view is complete.
        start: Start a journald if none runs. It exits when its last client closes the store.
        spool: Write to the journal's inbox, with no service. A later compaction takes the writes in.
        listen: Where a journald that this call starts listens for other hosts. By default it opens a free port,
            with TLS, once a writer elsewhere asks for it. Give HOST:PORT to choose the port, or False for none.
        timeout: Seconds to wait for a journald, at first and whenever it is lost. By default 300,
            but only 2 at first if start is false and none runs.
        storage_options: A bucket's settings under fsspec's names, such as endpoint_url, key, secret or anon.

    >>> with zarrjournal.open("other.zarr") as other:
    ...     zarr.create_array(other, shape=(3,), dtype="int32")[1] = 7
    >>> zarr.open_array("other.zarr")[:].tolist()  # The end of the block has compacted.
    [0, 7, 0]
    """
    return JournalStore(
        location,
        version=version,
        compact=compact,
        start=start,
        spool=spool,
        listen=listen,
        timeout=timeout,
        storage_options=storage_options,
    )
