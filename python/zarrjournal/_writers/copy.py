"""One source, and the place where it is to be stored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from zarrjournal._arrays.array import JournalArray


class Copy(NamedTuple):
    source: Any
    target: JournalArray
    start: Sequence[int]
    holes: list[tuple[slice, ...]] | None  # if given, blocks that touch none of these are left out
