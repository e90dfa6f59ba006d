"""The exceptions of zarrjournal. Those that journald causes carry its message."""

from collections.abc import Mapping
from string import Template
from types import MappingProxyType

from zarrjournal._advice import ADVICE


class JournalError(Exception):
    """The base of all of zarrjournal's exceptions.

    Attributes:
        reason: Why it happened, more exactly than the class says, such as "edit_conflict". It may be None.
        details: The values that go with the reason, such as a job's name.

    >>> try:
    ...     store.restore("no-such-tag")
    ... except zarrjournal.JournalError as error:
    ...     print(error.reason)
    no_such_version
    """

    reason: str | None = None
    details: Mapping[str, str] = MappingProxyType({})


class InvalidArgumentError(JournalError, ValueError):
    """The input is bad, such as a value that the array's type cannot hold. Nothing has changed.

    >>> u[0] = 1.5
    Traceback (most recent call last):
    zarrjournal.errors.InvalidArgumentError: ...
    """


class OutOfRangeError(JournalError, IndexError):
    """The selection lies outside the array.

    >>> u[4] = 1
    Traceback (most recent call last):
    zarrjournal.errors.OutOfRangeError: ...
    """


# Neither a KeyError nor a FileNotFoundError, which zarr-python would take for an absent node.
class NotFoundError(JournalError, LookupError):
    """There is no such array, version, tag or job.

    >>> store.array("absent")
    Traceback (most recent call last):
    zarrjournal.errors.NotFoundError: ...
    """


class AlreadyExistsError(JournalError):
    """Another array, group or tag has that name.

    >>> store.tag("checked")
    1
    >>> store.tag("checked", version=0)
    Traceback (most recent call last):
    zarrjournal.errors.AlreadyExistsError: ...
    """


class ConflictError(JournalError):
    """Another writer, or another tool, changed the same thing.

    >>> u.write(0, 1, key="task-3")
    >>> u.write(0, 2, key="task-3")
    Traceback (most recent call last):
    zarrjournal.errors.ConflictError: ...
    """


class StaleHandleError(JournalError):
    """The array, or the store's journal, was replaced or removed after you opened it. Open it again.

    >>> z = zarr.create_array(store, name="u", shape=(9,), dtype="float32", overwrite=True)
    >>> u[0] = 1
    Traceback (most recent call last):
    zarrjournal.errors.StaleHandleError: ...
    >>> store.array("u")[0] = 1
    """


class UnsupportedError(JournalError):
    """A codec, type or operation cannot be handled exactly.

    >>> with zarrjournal.open("data.zarr", spool=True) as spooling:
    ...     spooling.job("run-42", commit=False)
    Traceback (most recent call last):
    zarrjournal.errors.UnsupportedError: ...
    """


class DamagedError(JournalError):
    """A file is damaged or missing. The message names it.

    >>> import pathlib
    >>> store.tag("checked")
    1
    >>> for file in pathlib.Path("data.zarr.journal/tags").rglob("*"):
    ...     if file.is_file():
    ...         _ = file.write_bytes(b"nonsense")
    >>> store.verify()
    Traceback (most recent call last):
    zarrjournal.errors.DamagedError: ...
    """


class NoSpaceError(JournalError):
    """The disk or the log is full. The write has changed nothing, so you can repeat it once there is room.

    >>> try:
    ...     u[0] = 1
    ... except zarrjournal.NoSpaceError:
    ...     store.gc()
    ...     u[0] = 1
    """


class PermissionDeniedError(JournalError, PermissionError):
    """The file system refused, or the store is read-only.

    >>> with zarrjournal.open("data.zarr", version=1) as pinned:
    ...     pinned.array("u")[0] = 1
    Traceback (most recent call last):
    zarrjournal.errors.PermissionDeniedError: ...
    """


class OutcomeUnknownError(JournalError):
    """A write was sent again, and journald no longer knows whether it was applied. With a key, it is safe to repeat.

    >>> try:
    ...     place = u.append(np.ones((1, 6)), key="day-17")
    ... except zarrjournal.OutcomeUnknownError:
    ...     place = u.append(np.ones((1, 6)), key="day-17")
    """


class UnavailableError(JournalError, ConnectionError):
    """No journald could be reached. A write that raises this may have been applied.

    >>> zarrjournal.open("other.zarr", start=False, timeout=0)
    Traceback (most recent call last):
    zarrjournal.errors.UnavailableError: ...
    """


_BY_STATUS_CODE: dict[int, type[JournalError]] = {
    2: OutcomeUnknownError,
    3: InvalidArgumentError,
    5: NotFoundError,
    6: AlreadyExistsError,
    7: PermissionDeniedError,
    8: NoSpaceError,
    9: StaleHandleError,
    10: ConflictError,
    11: OutOfRangeError,
    12: UnsupportedError,
    14: UnavailableError,
    15: DamagedError,
    16: UnavailableError,
}


def from_status(code: int, message: str, reason: str = "", details: Mapping[str, str] | None = None) -> JournalError:
    """Return the exception for a gRPC status code, with the advice for its reason."""
    details = dict(details or {})
    if reason in ADVICE:
        message += "; " + Template(ADVICE[reason]).safe_substitute(details)
    error = _BY_STATUS_CODE.get(code, JournalError)(message)
    error.reason, error.details = reason or None, details
    return error
