"""The exceptions of zarrjournal. Those that journald causes carry its message."""

from collections.abc import Mapping
from string import Template
from types import MappingProxyType

from zarrjournal._advice import ADVICE


class JournalError(Exception):
    """The base of all that follow.

    Attributes:
        reason: Why it happened, more exactly than the class says, such as "edit_conflict". It may be None.
        details: The values that go with the reason, such as a job's name.
    """

    reason: str | None = None
    details: Mapping[str, str] = MappingProxyType({})


class InvalidArgumentError(JournalError, ValueError):
    """Bad input, such as a value that the array's type cannot hold. Nothing changed."""


class OutOfRangeError(JournalError, IndexError):
    """A selection outside the array."""


# Neither a KeyError nor a FileNotFoundError, which zarr-python would take for an absent node.
class NotFoundError(JournalError, LookupError):
    """No such array, version, tag or job."""


class AlreadyExistsError(JournalError):
    """Another node or tag is there."""


class ConflictError(JournalError):
    """Another writer, or another tool, changed the same thing."""


class StaleHandleError(JournalError):
    """The array was replaced or removed after it was opened."""


class UnsupportedError(JournalError):
    """A codec, type or operation that cannot be handled exactly."""


class DamagedError(JournalError):
    """A damaged or missing file."""


class NoSpaceError(JournalError):
    """The disk or the log is full."""


class PermissionDeniedError(JournalError, PermissionError):
    """The file system refused, or the store is read-only."""


class OutcomeUnknownError(JournalError):
    """A resent write that may or may not have been applied."""


class UnavailableError(JournalError, ConnectionError):
    """No journald could be reached. A write that raises this may have been applied."""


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
