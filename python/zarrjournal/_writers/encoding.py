"""How the values that a user gives become an array's cells, with nothing lost on the way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays.casting import exact
from zarrjournal.errors import InvalidArgumentError


class Encoding:
    """The encoding of a bare array, which only casts. It pickles, and its repr tells it from any other."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"Encoding({self.dtype})"

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the cells that read back as `values`, or raise InvalidArgumentError."""
        return cast(values, self.dtype)

    def decode(self, cells: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        """Return what a reader makes of cells, as values of the same kind as `like`."""
        return cells

    def keeps_values(self, dtype: np.dtype[Any]) -> bool:
        """Report whether values of a type are stored as they are, so that cells can be added and compared."""
        return True

    def differs(self, values: NDArray[Any], cells: NDArray[Any]) -> NDArray[np.bool_]:
        """Return where stored cells do not stand for the values."""
        return ~same(self.encode(values), cells)


def cast(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast as an assignment does, but also refuse an integer that would be rounded to a float."""
    cells = exact(values, dtype)
    if values.dtype.kind in "iu" and dtype.kind in "fc":
        check_integers_survive(values, dtype)
    return cells


def check_integers_survive(integers: NDArray[Any], floats: np.dtype[Any]) -> None:
    limit = 2 ** (np.finfo(floats).nmant + 1)
    if np.iinfo(integers.dtype).max <= limit or not integers.size:
        return
    if int(integers.min()) < -limit or int(integers.max()) > limit:
        with np.errstate(invalid="ignore"):
            rounded = integers.astype(floats).real
            changed = (rounded.astype(integers.dtype) != integers) | (rounded >= float(np.iinfo(integers.dtype).max))
        if changed.any():
            raise InvalidArgumentError(f"the integer {first(integers, changed)} would be rounded as a {floats}")


def same(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Compare cell by cell. Two that are NaN, or NaT, are the same."""
    return np.asarray((one == other) | ((one != one) & (other != other)), bool)


def first(values: NDArray[Any], where: NDArray[np.bool_]) -> str:
    """Spell the first of the chosen values for a message."""
    value = values[where][0]
    value = value.item() if isinstance(value, np.character) else value
    return repr(value) if isinstance(value, str | bytes) else str(value)
