"""The arguments `combine` and `where` of a write."""

import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays.casting import exact
from zarrjournal.errors import InvalidArgumentError

Operator = Literal["add", "max", "min"]
type Mask = NDArray[np.bool_]


def check_operator(combine: Any) -> None:
    if not (isinstance(combine, str) and combine in get_args(Operator)):
        raise InvalidArgumentError(f'combine is "add", "max" or "min", not {combine!r}')


def check_mask(where: Any, shape: tuple[int, ...]) -> None:
    """Refuse a NumPy or dask array that cannot choose among cells of a shape."""
    if where.dtype != bool or np.ma.is_masked(where):
        kind = "a masked array" if where.dtype == bool else where.dtype
        raise InvalidArgumentError(f"where is an array of booleans, and not {kind}: give a comparison, such as x > 0")
    if where.ndim > len(shape) or any(n not in (1, m) for n, m in zip(where.shape[::-1], shape[::-1], strict=False)):
        raise InvalidArgumentError(f"where has shape {where.shape}, which does not broadcast to {shape}")


def converted(value: Any, dtype: np.dtype[Any], combine: Any, where: Any) -> tuple[NDArray[Any], Mask | None]:
    """Check a write's arguments, and return its value in the array's type, and its mask as an array."""
    if combine is not None:
        check_operator(combine)
    if where is None:
        return exact(value, dtype), None
    where = np.asanyarray(where)
    check_mask(where, where.shape)
    return chosen(value, where, functools.partial(exact, dtype=dtype)), where


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return valid cells to send in the place of those that a mask leaves out."""
    return np.full(shape, b"", dtype) if dtype.kind == "O" else np.zeros(shape, dtype)


def chosen(value: Any, where: Mask, convert: Callable[[Any], NDArray[Any]]) -> NDArray[Any]:
    """Convert values to an array's type. Those that the mask leaves out need not fit it."""
    try:
        return convert(value)
    except InvalidArgumentError as refusal:
        try:
            values = np.asanyarray(value)
            indexes, where = np.broadcast_arrays(np.arange(values.size).reshape(values.shape), where)
        except ValueError:
            raise refusal from None
    kept = convert(values.ravel()[indexes[where]])
    cells = blank(where.shape, kept.dtype)
    cells[where] = kept
    return cells
