"""What one `to_zarr` has to write. It is gathered first, so that all dask arrays run as one graph."""

import sys
from collections.abc import Sequence
from typing import Any

from zarrjournal._arrays.array import JournalArray, append_together
from zarrjournal._arrays.casting import exact
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.selection import Box
from zarrjournal._writers.copy import Copy
from zarrjournal.errors import InvalidArgumentError

# An append of up to this much is computed first, so that it is a single write.
_ATOMIC_APPEND_BYTES = 64 << 20


class Plan:
    def __init__(self, *, resume: bool = False, compute: bool = True, blocks_per_task: int | None = None) -> None:
        self.resume = resume
        self.others: list[Any] = []  # dask Delayeds to run as well
        self._compute = compute
        self._blocks_per_task = blocks_per_task
        self._copies: list[Copy] = []
        self._appended: slice | None = None

    def add(self, source: Any, target: JournalArray, region: Any = None) -> None:
        """Copy `source` to a region of `target`: now if it is in memory, or else when the plan runs."""
        box = resolve(... if region is None else region, target.shape)
        if not isinstance(box.selection, Box) or box.flipped or any(r.step != 1 for r in box.selection.ranges()):
            raise InvalidArgumentError(f"a region is made of slices with step 1, not {region!r}")
        if source.shape != box.selection.counts:
            where = f"{'' if region is None else 'the region of '}{'/' + target.path!r}"
            raise InvalidArgumentError(f"the data has shape {source.shape}, but {where} has {box.selection.counts}")
        place = tuple(slice(r.start, r.stop) for r in box.selection.ranges())
        holes = [hole for hole in target.missing() if _overlap(hole, place)] if self.resume else None
        if holes == [] or 0 in source.shape:
            return
        if is_lazy(source):
            self._copies.append(Copy(source, target, box.selection.start, holes))
        else:
            target[place] = source

    def append(self, blocks: Sequence[tuple[Any, JournalArray, int]], key: str | None) -> None:
        """Append a (source, target, axis) to each of several arrays, at one offset."""
        sources = [source for source, _, _ in blocks]
        lazy = [source for source in sources if is_lazy(source)]
        is_small = sum(source.nbytes for source in lazy) <= _ATOMIC_APPEND_BYTES
        if lazy and is_small and self._compute and not self.resume:
            sources = sys.modules["dask"].compute(*sources)
        parts = [
            (target, axis, source.shape, None if is_lazy(source) else exact(source, target.dtype))
            for source, (_, target, axis) in zip(sources, blocks, strict=True)
        ]
        # A repeated append fills only the holes that its first run left.
        self._appended, self.resume = append_together(parts, key)
        for source, (_, target, axis) in zip(sources, blocks, strict=True):
            if self.resume or is_lazy(source):
                self.add(source, target, (slice(None),) * (axis % source.ndim) + (self._appended,))

    def finish(self) -> Any:
        """Run what is left and return an append's slice; or, unless computing, return a Delayed for it."""
        if self._copies or self.others or not self._compute:
            from zarrjournal._writers.dask import delayed_copies

            rest = delayed_copies(self._copies, self.others, self._blocks_per_task)
            if not self._compute:
                return rest
            rest.compute()
        return self._appended


def _overlap(one: tuple[slice, ...], other: tuple[slice, ...]) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))


def is_lazy(source: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(source, sys.modules["dask.array"].Array)
