"""The arguments of one `to_zarr`, checked against each other."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from zarrjournal._arrays.combining import Operator, check_operator
from zarrjournal._connection.arguments import check_key, text
from zarrjournal.errors import InvalidArgumentError

type Mode = Literal["w", "w-", "a", "a-", "r+"]


@dataclass(frozen=True)
class Request:
    path: str
    mode: Mode
    region: Any = None
    append_dim: str | int | None = None
    key: str | None = None
    resume: bool = False
    compute: bool = True
    message: str | None = None
    blocks_per_task: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # Another writer appended while an earlier attempt ran, so this one reserves its place first.
    contended: bool = False
    combine: Operator | None = None
    where: Any = None
    # The labels of `append_dim` say where the data goes.
    upserts: bool = False
    # It stands for the key of a combining call that has none.
    token: str = field(default_factory=lambda: os.urandom(12).hex())

    @property
    def combines(self) -> bool:
        return self.combine is not None or self.where is not None

    @property
    def dim_option(self) -> str:
        """The name by which the caller gave `append_dim`."""
        return "upsert_dim" if self.upserts else "append_dim"

    @property
    def names_positions(self) -> bool:
        """Whether the call could mean other cells once a drop or an insertion has shifted them."""
        parts = self.region.values() if isinstance(self.region, Mapping) else [self.region]
        return self.append_dim is None and not all(isinstance(part, str) for part in parts)

    def __post_init__(self) -> None:
        if self.upserts and (self.key is not None or self.resume):
            raise InvalidArgumentError(
                "an upsert is whole or not at all, and may be repeated: leave key and resume out"
            )
        if self.upserts and (self.combines or self.mode != "a" or self.region is not None):
            raise InvalidArgumentError(
                "upsert_dim writes whole rows at their labels: leave mode, region, combine and where out"
            )
        if isinstance(self.append_dim, list | set | dict):
            raise InvalidArgumentError(f"{self.dim_option} is one dimension, not {self.append_dim!r}")
        if self.mode not in ("w", "w-", "a", "a-", "r+"):
            raise InvalidArgumentError(f'mode is "w", "w-", "a", "a-" or "r+", not {self.mode!r}')
        if self.combine is not None:
            check_operator(self.combine)
        if self.combines and self.append_dim is not None:
            raise InvalidArgumentError("an append has only new cells, so it takes neither combine nor where")
        if self.combines and self.resume and self.key is None:
            raise InvalidArgumentError("to resume a call with combine or where, give both runs the same key")
        if self.append_dim is None and not self.combines and self.key is not None:
            raise InvalidArgumentError("key is for appends and combining writes: give append_dim or combine too")
        check_key(self.key)
        if self.append_dim is not None and (self.region is not None or self.mode in ("w", "w-")):
            raise InvalidArgumentError('append_dim goes with neither region nor mode "w" or "w-"')
        if self.append_dim is not None and self.resume and self.key is None:
            raise InvalidArgumentError("to resume an append, give both runs the same key")
        if self.region is not None and self.mode in ("w", "w-"):
            raise InvalidArgumentError(f"region writes into what exists, so it does not go with mode {self.mode!r}")
        if self.blocks_per_task is not None and self.blocks_per_task < 1:
            raise InvalidArgumentError("blocks_per_task is at least 1")
        if self.message is not None:
            text("a message", self.message)
