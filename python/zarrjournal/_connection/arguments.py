"""Checks of the arguments that go into requests, since protobuf's own errors do not say which one is wrong."""

from zarr.abc.store import Store
from zarr.storage import StorePath

from zarrjournal.errors import InvalidArgumentError


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidArgumentError(f"{what} is a string, not {value!r}")
    return value


def check_key(key: object) -> None:
    if key is not None and not (isinstance(key, str) and key):
        raise InvalidArgumentError(f"a key is a string that is not empty, not {key!r}")


def node_path(store: Store, path: str) -> str:
    """Return a path within a store as requests spell it."""
    try:
        return StorePath(store, path).path
    except (TypeError, ValueError) as error:
        reason = error if isinstance(path, str) else 'give a string, such as "0" or "image/0"'
        raise InvalidArgumentError(f"{path!r} is no path in a store: {reason}") from None
