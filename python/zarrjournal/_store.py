"""The store that `open` returns, and its jobs."""

import copy
import os
import sys
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Literal, Self

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection import writes as _writes
from zarrjournal._connection.address import Address, Mode, StorageOptions
from zarrjournal._connection.arguments import node_path, text
from zarrjournal._connection.client import Client
from zarrjournal._connection.history import History, Version
from zarrjournal._connection.pyramids import Pyramids
from zarrjournal._connection.rearranging import Rearranging
from zarrjournal._connection.registry import close_at_exit, open_service
from zarrjournal._connection.service import LINK_ERRORS
from zarrjournal._hook.proof import check
from zarrjournal._hook.store import HookedStore
from zarrjournal.errors import InvalidArgumentError, JournalError, StaleHandleError, UnavailableError, UnsupportedError
from zarrjournal.v1 import service_pb2 as api

# Seconds to wait for a journald. NFS can hold a takeover up for over 90.
_PATIENCE = 300.0
# Seconds to wait, when opening, for somebody else to start one.
_PATIENCE_UNSTARTED = 2.0


class JournalStore(History, Rearranging, Pyramids, HookedStore):
    """A zarr Store on which any number of processes can write any cells at once. `zarrjournal.open` returns one.

    >>> zarr.open_array(store, path="u")[0, :2] = 7
    >>> u[0].tolist()
    [7, 7, 0, 0, 0, 0]
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        version: Version | None = None,
        read_only: bool = False,
        compact: bool = True,
        start: bool = True,
        spool: bool = False,
        listen: str | Literal[False] | None = None,
        timeout: float | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        check()
        pinned = version is not None
        if pinned and spool:
            raise InvalidArgumentError("a pinned version is read-only: give version or spool, not both")
        if version == "":
            raise InvalidArgumentError('a version is a number, a tag or "latest"')
        patience = _PATIENCE if timeout is None else timeout
        mode: Mode = "read-only" if pinned else "spool" if spool else "live"
        listen, options = "off" if listen is False else listen, StorageOptions.of(storage_options)
        address = Address(os.path.expanduser(location), mode, start, listen, patience, options)
        hold, chosen = object(), str(version) if pinned else ""
        impatient = timeout is None and not start
        try:
            address, number = open_service(address, _PATIENCE_UNSTARTED if impatient else patience, hold, chosen)
        except UnavailableError as error:
            if not impatient or error.reason != "owner_unreachable":
                raise
            address, number = open_service(address, patience, hold, chosen)  # It runs, on another host.
        super().__init__(Client(address, version=number if pinned else None), read_only=read_only or pinned)
        # Copies have no hold, so closing one neither compacts nor disconnects.
        self._hold: object | None = hold
        self._compact_on_close = compact and not (spool or self.read_only)
        close_at_exit(hold, self._close_at_exit)

    @property
    def location(self) -> str:
        """The store's canonical path or URL.

        >>> store.location
        '/.../data.zarr'
        """
        return self._client.address.location

    @property
    def version(self) -> int:
        """The number of the version that the store was opened at, or else of the newest.

        >>> store.version
        1
        """
        return self._status(api.StatusRequest()).version if self._client.version is None else self._client.version

    def array(self, path: str = "/") -> JournalArray:
        """Return the array at `path`, with NumPy's indexing and less cost per call than zarr-python's.

        >>> store.array("u")[1:3, ::2] = 5
        """
        path = node_path(self, path)
        return JournalArray(self._client, Layout.of(path, self._client.describe(path)), read_only=self.read_only)

    def job(self, name: str, *, commit: bool = True, base: int | str | None = None) -> "Job":
        """Begin the job of this name, or rejoin it if it is open.

        Its block commits it, or aborts it on an exception. With commit=False the block leaves it open.

        The commit raises ConflictError, and the job stays open, if it would replace, remove or shrink an array that
        others have written to since it began. With `base`, a version or a tag, it also does if others have changed
        since that version any cell that the job writes.

        >>> with store.job("run-42") as job:
        ...     job.array("u")[0] = 7
        ...     print(u[0, 0])  # Others do not see the write yet.
        0
        >>> print(u[0, 0])
        7
        """
        self._check_writable()
        if self._client.job:
            raise InvalidArgumentError("jobs do not nest: call job() on the store")
        if not text("a job's name", name):
            raise InvalidArgumentError("a job needs a name")
        if not commit and self._client.address.mode == "spool":
            raise UnsupportedError("in spool mode a job ends with its process, so commit=False would lose its writes")
        version = None if base is None else self._client.service.hello(str(base)).version
        return Job(self._client, name, commit=commit, base=version)

    def detach(self) -> int:
        """Compact, verify and remove the journal with all history. Close this store, and return the last version.

        >>> store.detach()
        1
        >>> zarr.open_array("data.zarr", path="u").shape
        (4, 6)
        """
        self._check_writable()
        version = self._client.ask("Detach", api.DetachRequest(), api.DetachResponse).version
        self._release()
        return version

    def with_read_only(self, read_only: bool = False) -> Self:
        if self._client.version is not None and not read_only:
            raise InvalidArgumentError("a pinned version is read-only: open the store without version to write")
        other = copy.copy(self)
        other._read_only, other._is_open = read_only, False
        return other

    def close(self) -> None:
        """Compact, if this is the object that `open` returned and it was not told otherwise.

        After the last close, the journald that `open` started has exited. A script that ends closes its stores.

        >>> u[0] = 7
        >>> store.close()
        >>> print(zarr.open_array("data.zarr", path="u")[0, 0])
        7
        """
        try:
            if self._hold is not None and self._compact_on_close:
                self._compact(api.CompactRequest(leaving=True))
        except StaleHandleError as error:
            if error.reason != "journal_replaced":  # Otherwise nothing is left to compact.
                raise
        finally:
            self._release()

    def _close_at_exit(self) -> None:
        # A prompt keeps its last exception, but only a script ends by it.
        self.__exit__(None if hasattr(sys, "ps1") else getattr(sys, "last_type", None), None, None)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is not None and not issubclass(kind, Exception):
            self._release()  # Ctrl-C does not wait; journald compacts when it is idle
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_hold": None}

    def __repr__(self) -> str:
        return f"<JournalStore {self.location!r}: {self._state()}>"

    def _state(self) -> str:
        """Never raises, waits long or starts journald: zarr-python puts a store's repr into its errors."""
        if self._client.version is not None:
            return f"pinned at version {self._client.version}"
        if self._client.address.mode == "spool":
            return "spooling"
        link = self._client.service.current
        if link is None:
            return "not connected"
        try:
            status = api.StatusResponse.FromString(link.call("Status", b"", timeout=1))
        except LINK_ERRORS:
            return "journald does not answer"
        waiting = f"{status.waiting_writes} write{'s' * (status.waiting_writes != 1)} ({status.waiting_bytes:,} bytes)"
        jobs = "".join(f", job {job.name!r} open" for job in status.jobs)
        return f"version {status.version}, {waiting if status.waiting_writes else 'nothing'} waiting{jobs}"

    def _release(self) -> None:
        hold, self._hold, self._is_open = self._hold, None, False
        if hold is not None:
            close_at_exit(hold, None)
            self._client.service.release(hold)


class Job(JournalStore):
    """A store whose writes become visible all at once, at its commit. Its own reads see them before.

    Attributes:
        name: The name by which any process can join the job with `JournalStore.job`.

    >>> with store.job("run-42") as job:
    ...     z = zarr.create_array(job, name="v", shape=(3,), dtype="int32")
    ...     z[:] = 7
    >>> store.array("v")[:].tolist()
    [7, 7, 7]
    """

    def __init__(
        self, client: Client, name: str, *, commit: bool, base: int | None = None, disposable: bool = False
    ) -> None:
        number = _writes.write(client.service, (), begin_job=name, job_base=base, job_disposable=disposable).job
        History.__init__(self, client._replace(job=number))
        self.name = name
        self._hold = None
        self._ends_with_block = commit

    def commit(self) -> None:
        """Apply all that any process wrote into the job, or none of it.

        >>> store.job("run-42").array("u")[0] = 7
        >>> store.job("run-42").commit()
        >>> print(u[0, 0])
        7
        """
        self._end(commit_job=self._client.job)

    def abort(self) -> None:
        """Drop all that any process wrote into the job.

        >>> store.job("run-42").array("u")[0] = 7
        >>> store.job("run-42").abort()
        >>> print(u[0, 0])
        0
        """
        self._end(abort_job=self._client.job)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._ends_with_block:
            return
        if error is None:
            self.commit()
            return
        try:
            self.abort()
        except JournalError as failure:
            error.add_note(f"The job {self.name!r} was not committed, but aborting it failed too: {failure}")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_ends_with_block": False}

    def __repr__(self) -> str:
        return f"<Job {self.name!r} of {self.location!r}>"

    def _end(self, **control: int) -> None:
        self._check_writable()
        self._ends_with_block = False
        _writes.write(self._client.service, (), **control)
