"""One source, and the place where it is to be stored."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays.array import JournalArray
from zarrjournal._arrays.cells import Writers, missing
from zarrjournal._arrays.combining import Mask, Operator, chosen
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.client import Client
from zarrjournal._writers.encoding import Encoding
from zarrjournal.errors import InvalidArgumentError

type Spans = tuple[tuple[int, int], ...]  # where a box starts and stops on each axis
type Boxes = NDArray[np.int64]  # many Spans, with the shape (boxes, axes, 2)


class Target(NamedTuple):
    """An array, and how values are stored in it. It travels to dask's workers."""

    layout: Layout  # its generation is zero until the array exists
    encoding: Encoding
    way_out: str  # what to do about a value that the encoding refuses

    @property
    def name(self) -> str:
        return repr("/" + self.layout.path)

    def encode(self, block: Any, spans: Spans, where: Mask | None = None) -> NDArray[Any]:
        values = self.values(block, spans)
        try:
            return self.encoding.encode(values) if where is None else chosen(values, where, self.encoding.encode)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"cannot write {self.name}: {error}. {self.way_out}") from None

    def values(self, block: Any, spans: Spans) -> NDArray[Any]:
        """Return a block as a NumPy array, which may be masked."""
        values = block if isinstance(block, np.ma.MaskedArray) else np.asarray(block)
        if values.shape != (declared := tuple([stop - start for start, stop in spans])):
            raise InvalidArgumentError(
                f"cannot write {self.name}: the dask block at {[start for start, _ in spans]} has shape "
                f"{values.shape}, but its array declares {declared}. Give map_blocks or from_delayed the true chunks"
            )
        return values

    def array(self, client: Client) -> JournalArray:
        return JournalArray(client, self.layout, read_only=False)


class Combining(NamedTuple):
    """How a copy's values meet the stored cells, if they do not simply replace them."""

    operator: Operator | None
    key: str  # the call's, with which those of its blocks begin
    is_compared: bool  # whether a repeat with other data is refused
    where: Mask | None  # for a source in memory. A dask array has its mask in its blocks


class Upsert(NamedTuple):
    """What the copies have in common that go by the same labels."""

    id: int
    labels: str  # the path of their array


@dataclass(frozen=True)
class Copy:
    source: Any  # a NumPy or dask array
    target: Target
    start: tuple[int, ...]
    axis: int | None = None  # if given, the source is appended along it, and `start` counts from there
    is_label: bool = False  # it says where the other sources belong
    holes: Boxes | None = None  # if given, blocks that touch none of these are left out
    encoded: NDArray[Any] | None = None  # the cells, if they have been worked out already
    combining: Combining | None = None
    upsert: Upsert | None = None  # if given, `start` counts in its labels along `axis`, wherever those land

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.source)

    @property
    def spans(self) -> Spans:
        return tuple((a, a + n) for a, n in zip(self.start, self.source.shape, strict=True))

    def with_cells(self) -> Self:
        """Encode a source that is in memory, once."""
        if self.is_lazy or self.encoded is not None:
            return self
        where = self.combining.where if self.combining else None
        return replace(self, encoded=self.target.encode(self.source, self.spans, where))

    def placed(self, offset: int) -> Self:
        """Return an appended copy at the place where it landed."""
        assert self.axis is not None
        layout = self.target.layout
        end = max(layout.shape[self.axis], offset + self.source.shape[self.axis])
        target = self.target._replace(layout=layout._replace(shape=_with(layout.shape, self.axis, end)))
        return replace(self, target=target, start=_with(self.start, self.axis, offset), axis=None)

    def find_holes(self, client: Client, writers: Writers = "anyone") -> Boxes:
        """Return the parts of this copy's place that those writers have not written."""
        return clipped(as_boxes(missing(client, self.target.layout, writers), self.source.ndim), self.spans)

    def blocks(self) -> Iterator[tuple[Any, Spans]]:
        """Yield the key of each dask block to write, and its place in the target."""
        source = self.source
        edges = [np.cumsum([start, *sizes]) for start, sizes in zip(self.start, source.chunks, strict=True)]
        needed = np.full(source.numblocks, self.holes is None)
        for hole in () if self.holes is None else self.holes:
            first = [np.searchsorted(e[1:], start, "right") for e, (start, _) in zip(edges, hole, strict=True)]
            last = [np.searchsorted(e[:-1], stop, "left") for e, (_, stop) in zip(edges, hole, strict=True)]
            needed[tuple(map(slice, first, last))] = True
        spans = [list(itertools.pairwise(e.tolist())) for e in edges]
        for index in np.argwhere(needed).tolist():
            yield (source.name, *index), tuple(axis[i] for axis, i in zip(spans, index, strict=True))


def is_lazy(source: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(source, sys.modules["dask.array"].Array)


def sized(source: Any, path: str) -> Any:
    """Return a dask array, unless its shape is unknown."""
    if np.isnan(source.shape).any():
        raise InvalidArgumentError(f"the block sizes of {'/' + path!r} are unknown: call its compute_chunk_sizes()")
    return source


def slices(spans: Spans) -> tuple[slice, ...]:
    return tuple(itertools.starmap(slice, spans))


def as_boxes(regions: Sequence[tuple[slice, ...]], axes: int) -> Boxes:
    spans = [[(side.start, side.stop) for side in region] for region in regions]
    return np.array(spans, np.int64).reshape(len(regions), axes, 2)


def clipped(boxes: Boxes, spans: Spans) -> Boxes:
    """Return the parts of the boxes that lie in one box."""
    limits = np.array(spans, np.int64).reshape(-1, 2)
    inside = np.clip(boxes, limits[:, :1], limits[:, 1:])
    kept: Boxes = inside[(inside[..., 0] < inside[..., 1]).all(axis=1)]
    return kept


def count_cells(boxes: Boxes) -> int:
    return int(np.prod(boxes[..., 1] - boxes[..., 0], axis=1).sum())


def _with(items: tuple[int, ...], axis: int, item: int) -> tuple[int, ...]:
    return (*items[:axis], item, *items[axis + 1 :])
