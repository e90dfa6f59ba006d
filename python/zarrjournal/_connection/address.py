"""What a process needs in order to reach a store. These values are pickled along with stores and arrays."""

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from zarrjournal.errors import InvalidArgumentError

type Mode = Literal["live", "read-only", "spool"]


@dataclass(frozen=True)
class StorageOptions:
    """A bucket's settings. They may hold secrets, so neither a repr nor a logged pickle shows them as text.

    Workers need them, so whoever has the pickle can decode them.
    """

    encoded: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, options: Mapping[str, Any] | None) -> "StorageOptions":
        if not options:
            return cls()
        try:
            text = json.dumps(dict(options), sort_keys=True, default=os.fspath)
        except (TypeError, ValueError):
            message = "storage_options is a mapping of names to strings, numbers, booleans, paths or such mappings"
            raise InvalidArgumentError(message) from None
        return cls(base64.b85encode(text.encode()))

    def as_json(self) -> str:
        """Return the options with their secrets, or "" if there are none."""
        return base64.b85decode(self.encoded).decode()


class Address(NamedTuple):
    location: str
    mode: Mode
    start: bool
    listen: str | None
    timeout: float
    options: StorageOptions = StorageOptions()
    # The id of the journal that the store was opened on, which no handle outlives. It is zero while opening.
    journal: int = 0
