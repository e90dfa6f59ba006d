"""Sets of cells, and how each is cut into the pieces that the protocol carries.

A selection's values are laid out in its `counts`: one axis for each of the array's, or a single
axis for points. A piece comes with the index of its share of those values.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Axis = range | NDArray[np.intp]
type Index = tuple[slice | EllipsisType, ...]

# Below this many cells a box costs more, on the wire and in the index, than its cells as points.
_SMALLEST_BOX = 16


class Box(NamedTuple):
    start: Sequence[int]
    counts: tuple[int, ...]
    step: Sequence[int] | None = None

    def fields(self) -> dict[str, Any]:
        return {"start": self.start, "count": self.counts, "step": self.step}

    def ranges(self) -> list[range]:
        steps = self.step or (1,) * len(self.start)
        return [range(a, a + n * s, s) for a, n, s in zip(self.start, self.counts, steps, strict=True)]

    def is_chunk(self, chunks: Sequence[int], shape: Sequence[int]) -> bool:
        """Say whether the box is all that an array has of one chunk."""
        axes = zip(self.ranges(), chunks, shape, strict=True)
        return all(r.start % length == 0 and r == range(r.start, min(r.start + length, end)) for r, length, end in axes)

    def cut(self, unit: Sequence[int], most: int) -> Iterator[tuple["Box", Index]]:
        """Cut a box of over `most` cells along one axis: between units if it spans several."""
        axes = self.ranges()
        spanning = (i for i, r in enumerate(axes) if r.step == 1 and r[0] // unit[i] != r[-1] // unit[i])
        axis = next(spanning, None)
        grain = 1 if axis is None else unit[axis]
        if axis is None:
            axis = next(i for i, n in enumerate(self.counts) if n > 1)
        length = self.counts[axis]
        width = grain * max(1, most // (math.prod(self.counts) // length * grain))
        edges = [0, *range(width - self.start[axis] % grain, length, width), length]
        for a, b in itertools.pairwise(edges):
            piece = box([*axes[:axis], axes[axis][a:b], *axes[axis + 1 :]])
            yield piece, (slice(None),) * axis + (slice(a, b),)


class Points(NamedTuple):
    coordinates: Sequence[NDArray[Any]]  # a flat array for each axis

    @property
    def counts(self) -> tuple[int, ...]:
        return (len(self.coordinates[0]),)

    def fields(self) -> dict[str, Any]:
        return {"points": np.stack(self.coordinates, axis=-1).astype("<i8", copy=False).tobytes()}

    def take(self, index: slice | NDArray[np.bool_]) -> "Points":
        return Points([axis[index] for axis in self.coordinates])

    def cut(self, unit: Sequence[int], most: int) -> Iterator[tuple["Points", Index]]:
        for a in range(0, self.counts[0], most):
            yield self.take(slice(a, a + most)), (slice(a, a + most),)


class Outer(NamedTuple):
    """Every combination of the indices on each axis."""

    axes: Sequence[Axis]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))


type Piece = Box | Points
type Selection = Box | Points | Outer


def box(axes: Sequence[range]) -> Box:
    steps = [r.step for r in axes]
    return Box([r.start for r in axes], tuple(map(len, axes)), steps if any(s != 1 for s in steps) else None)


def points(coordinates: Sequence[NDArray[Any]]) -> Points:
    """The cells at coordinate arrays that broadcast together, in C order."""
    return Points([axis.reshape(-1) for axis in np.broadcast_arrays(*coordinates)])


def pieces(selection: Selection) -> tuple[tuple[int, ...], list[tuple[Piece, Index]]]:
    """Return a layout of the values, and the boxes or points that make up a selection, in order."""
    if not isinstance(selection, Outer):
        return selection.counts, [(selection, (...,))]
    cells = math.prod(selection.counts)
    starts = [_run_starts(axis) for axis in selection.axes]
    boxes = math.prod(map(len, starts))
    if boxes > 1 and cells < boxes * _SMALLEST_BOX:
        return (cells,), [(points(np.ix_(*map(np.asarray, selection.axes))), (...,))]
    runs = [_runs(axis, first) for axis, first in zip(selection.axes, starts, strict=True)]
    combinations = (zip(*combination, strict=True) for combination in itertools.product(*runs))
    return selection.counts, [(box(ranges), index) for ranges, index in combinations]


def _run_starts(axis: Axis) -> list[int]:
    return [0] if isinstance(axis, range) else [0, *(np.flatnonzero(np.diff(axis) != 1) + 1).tolist()]


def _runs(axis: Axis, starts: list[int]) -> list[tuple[range, slice]]:
    if isinstance(axis, range):
        return [(axis, slice(None))]
    ends = itertools.pairwise([*starts, len(axis)])
    return [(range(int(axis[a]), int(axis[a]) + b - a), slice(a, b)) for a, b in ends]
