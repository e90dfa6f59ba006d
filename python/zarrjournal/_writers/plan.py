"""What one call is to change. It is worked out in full, from reads alone, before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from zarrjournal._arrays.cells import Writers
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._writers.copy import Copy
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal.errors import JournalError


class Expectation(NamedTuple):
    """Values that the store must have already. They are written only where it has none."""

    copy: Copy
    # Whether cells that nobody wrote are to be filled. If not, they count as holding the fill value.
    fills_holes: bool
    # Makes the error from a sentence that names the first difference.
    refusal: Callable[[str], JournalError]


class Bands(Protocol):
    """A dask collection whose blocks have no fixed places, such as a sparse matrix."""

    @property
    def source(self) -> Any: ...

    def tasks(self, client: Client, done_by: Writers | None) -> list[Any]:
        """Return Delayeds that write it, but for the parts that those writers have written."""
        ...


@dataclass
class Plan:
    hierarchy: Hierarchy | None = None  # there is none if the destination is an array
    copies: list[Copy] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    bands: list[Bands] = field(default_factory=list)
    # Ops that change nothing, but conflict if what the plan rests on has changed.
    guards: list[Part] = field(default_factory=list)
    # Writes that another library makes through zarr-python, once the nodes exist. They may be made twice.
    library_writes: list[Callable[[Client], None]] = field(default_factory=list)
    # Whether all that lies below the request's path is the call's own.
    is_whole: bool = False
    # Whether the arrays that exist are taken for those that an interrupted run of the call created.
    continues: bool = False
    # More that a resumed call must have in common with the interrupted one, beside its copies.
    traits: list[Any] = field(default_factory=list)
    # Why an append is refused, unless its key shows that it was made before.
    objection: JournalError | None = None

    @property
    def appended(self) -> list[Copy]:
        return [copy for copy in self.copies if copy.axis is not None]

    @property
    def copies_to_old_arrays(self) -> list[Copy]:
        """The copies that are meant for all of their place, in an array that exists."""
        return [
            copy for copy in self.copies if copy.target.layout.generation and copy.axis is None and copy.holes is None
        ]

    @property
    def creates(self) -> bool:
        return bool(self.hierarchy and self.hierarchy.created)

    @property
    def lazy_sources(self) -> list[Any]:
        return [copy.source for copy in self.copies if copy.is_lazy] + [bands.source for bands in self.bands]

    @property
    def lazy_bytes(self) -> int:
        return sum(int(source.nbytes) for source in self.lazy_sources)

    @property
    def removed(self) -> list[str]:
        return self.hierarchy.removed if self.hierarchy else []

    def encode(self) -> None:
        """Work out the cells of all that is in memory, which refuses a value that does not fit."""
        self.copies = [copy.with_cells() for copy in self.copies]
