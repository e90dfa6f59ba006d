"""NumPy's indexing rules, turned into selections."""

import operator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays.selection import Axis, Box, Outer, Selection, points
from zarrjournal.errors import InvalidArgumentError, OutOfRangeError


class Reach(IntEnum):
    """How much an index's meaning rests on the array's shape, which another writer may have changed."""

    INSIDE = 0
    OPEN_ENDED = 1
    FROM_THE_END = 2


class Indexed(NamedTuple):
    selection: Selection
    shape: tuple[int, ...]  # of the result; the same cells in the same order as the selection's counts
    flipped: tuple[int, ...] = ()  # but for these axes of the result, which run backwards
    reach: Reach = Reach.FROM_THE_END

    def arrange(self, value: NDArray[Any]) -> NDArray[Any]:
        """Broadcast a value to the result's shape, in the selection's order."""
        if value.shape != self.shape:
            extra = max(0, value.ndim - len(self.shape))
            try:
                value = np.broadcast_to(value.reshape(value.shape[extra:]), self.shape)
            except ValueError:
                message = f"cannot assign a value of shape {value.shape} to a selection of shape {self.shape}"
                raise InvalidArgumentError(message) from None
        return np.flip(value, self.flipped) if self.flipped else value


def resolve(key: Any, shape: tuple[int, ...]) -> Indexed:
    return resolve_plain(key, shape) or _general(key if isinstance(key, tuple) else (key,), shape)


def resolve_plain(key: Any, shape: tuple[int, ...]) -> Indexed | None:
    """The common case, kept quick: integers and unstrided slices, inside the array."""
    items = key if type(key) is tuple else (key,)
    if len(items) > len(shape):
        return None
    start, counts, result = [], [], []
    reach = Reach.INSIDE
    for item, length in zip(items, shape, strict=False):
        if type(item) is slice:
            a, b = item.start, item.stop
            if a is None:
                a = 0
            if b is None:
                b, reach = length, Reach.OPEN_ENDED
            if item.step is not None or type(a) is not int or type(b) is not int or not 0 <= a <= b <= length:
                return None
            start.append(a)
            counts.append(b - a)
            result.append(b - a)
        elif type(item) is int and 0 <= item < length:
            start.append(item)
            counts.append(1)
        else:
            return None
    if rest := shape[len(items) :]:
        start += [0] * len(rest)
        reach = Reach.OPEN_ENDED
    return Indexed(Box(start, (*counts, *rest)), (*result, *rest), (), reach)


def resolve_points(key: Any, shape: tuple[int, ...]) -> Indexed | None:
    """The common case of points: a flat array of indices for each axis, all as long, and inside the array."""
    if type(key) is not tuple or not 0 < len(key) == len(shape):
        return None
    for item, length in zip(key, shape, strict=True):
        if type(item) is not np.ndarray or item.dtype != np.intp or item.ndim != 1 or item.shape != key[0].shape:
            return None
        if not item.size or item.min() < 0 or item.max() >= length:
            return None
    return Indexed(points(key), key[0].shape)


def _general(key: tuple[Any, ...], shape: tuple[int, ...]) -> Indexed:
    items, separated = _expand(key, shape)
    if any(isinstance(item, np.ndarray) for item in items):
        return _advanced(items, separated)
    start, counts, step, result, flipped = [], [], [], [], []
    for item in items:
        if item is None:
            result.append(1)
            continue
        if isinstance(item, range):
            if item.step < 0:
                flipped.append(len(result))
                item = item[::-1]
            result.append(len(item))
        else:
            item = range(item, item + 1)
        start.append(item.start)
        counts.append(len(item))
        step.append(item.step if len(item) > 1 else 1)
    return Indexed(Box(start, tuple(counts), step), tuple(result), tuple(flipped))


def _expand(key: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[list[Any], bool]:
    """Return None, a range, an int or an index array for each item, and whether slices part the last two kinds."""
    given = [item if item is None or item is ... or isinstance(item, slice) else _index_array(item) for item in key]
    arrays = [at for at, item in enumerate(given) if isinstance(item, np.ndarray)]
    used = sum(isinstance(item, slice) for item in given)
    used += sum(item.ndim if item.dtype == bool else 1 for item in given if isinstance(item, np.ndarray))
    ellipses = sum(item is ... for item in given)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis")
    if used > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} axes, but {used} were indexed")
    items: list[Any] = []
    axis = 0
    for item in given if ellipses else [*given, ...]:
        if item is None:
            items.append(None)
            continue
        if item is ...:
            taken: list[Any] = [range(n) for n in shape[axis : axis + len(shape) - used]]
        elif isinstance(item, slice):
            taken = [range(shape[axis])[item]]
        elif item.dtype != bool:
            taken = [_in_bounds(item, axis, shape[axis])]
        elif item.shape == shape[axis : axis + item.ndim]:
            taken = list(item.nonzero())
        else:
            raise OutOfRangeError(f"a mask of shape {item.shape} does not fit shape {shape} at axis {axis}")
        items += taken
        axis += len(taken)
    return items, bool(arrays) and arrays[-1] - arrays[0] >= len(arrays)


def _index_array(item: Any) -> NDArray[Any]:
    array = np.asarray(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.intp)
    if array.dtype.kind in "iu" or (array.dtype == bool and array.ndim > 0):
        return array
    raise IndexError(f"indices are integers, slices, ..., None, or arrays of integers or booleans; not {item!r}")


def _in_bounds(indices: NDArray[Any], axis: int, length: int) -> int | NDArray[np.intp]:
    for extreme in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -length <= extreme < length:
            raise OutOfRangeError(f"index {extreme} is out of bounds for axis {axis} with size {length}")
    indices = indices.astype(np.intp)
    indices = np.where(indices < 0, indices + length, indices)
    return indices if indices.ndim else operator.index(indices)


def _advanced(items: list[Any], separated: bool) -> Indexed:
    """Index arrays and integers broadcast to one block of axes: in their place if adjacent, or else first."""
    picking = [at for at, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    try:
        block = np.broadcast_shapes(*(np.shape(items[at]) for at in picking))
    except ValueError as error:
        raise IndexError(f"index arrays do not broadcast together: {error}") from None
    others = [item for at, item in enumerate(items) if at not in picking]
    lengths = [1 if item is None else len(item) for item in others]
    place = 0 if separated else picking[0]
    result = (*lengths[:place], *block, *lengths[place:])

    if not separated and sum(isinstance(item, np.ndarray) for item in items) == 1:
        return Indexed(Outer([_outer_axis(item) for item in items if item is not None]), result)
    coordinates = []
    seen = 0
    for at, item in enumerate(items):
        if at in picking:
            indices, after = np.asarray(item), len(lengths) - place
        else:
            seen += 1
            if item is None:
                continue
            indices = np.arange(item.start, item.stop, item.step)
            after = len(lengths) - seen + (len(block) if seen <= place else 0)
        coordinates.append(np.broadcast_to(indices.reshape(indices.shape + (1,) * after), result))
    return Indexed(points(coordinates), result)


def _outer_axis(item: int | range | NDArray[np.intp]) -> Axis:
    if isinstance(item, range):
        return item if item.step > 0 else np.arange(item.start, item.stop, item.step)
    return np.ravel(item)
