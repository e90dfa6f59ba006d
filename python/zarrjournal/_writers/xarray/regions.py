"""Where a dataset lands along each dimension of a group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from zarrjournal._hook.store import fast_array
from zarrjournal._writers.encoding import Encoding, first, same
from zarrjournal.errors import InvalidArgumentError


def checked(region: Any, dims: set[str]) -> dict[str, Any]:
    """Return a slice or "auto" for each dimension that a region names."""
    if isinstance(region, str) and region == "auto":
        return dict.fromkeys(dims, "auto")
    if not isinstance(region, Mapping):
        raise InvalidArgumentError(f'region is "auto", or a mapping of dimensions to slices or "auto"; not {region!r}')
    for dim, part in region.items():
        if dim not in dims:
            raise InvalidArgumentError(f"the region names {dim!r}, but the data's dimensions are {sorted(dims)}")
        if isinstance(part, slice):
            ends = (part.start, part.stop)
            is_valid = part.step in (None, 1) and all(isinstance(end, int | np.integer | None) for end in ends)
        else:
            is_valid = isinstance(part, str) and part == "auto"
        if not is_valid:
            raise InvalidArgumentError(
                f'the region of {dim!r} is "auto" or a slice of positions with step 1, not {part!r}'
            )
    return dict(region)


def start_of_slice(dim: str, part: slice, length: int, stored_length: int) -> int:
    positions = range(stored_length)[part]
    if len(positions) != length:
        raise InvalidArgumentError(
            f"the data has {length} along {dim!r}, but {part} of the store's {stored_length} has {len(positions)}: "
            "give a slice of the data's length, or append_dim to make the store longer"
        )
    return positions.start


def start_of_labels(dim: str, labels: NDArray[Any], encoding: Encoding, array: zarr.Array[Any]) -> int:
    """Return the one place where the store has these labels, or else where it has the first of them."""
    if not len(labels):
        return 0
    cells = fast_array(array)[...]
    try:
        starts = np.flatnonzero(same(encoding.encode(labels[:1]), cells))
    except InvalidArgumentError:
        starts = np.zeros(0, int)
    if not len(starts):  # the slow way, which decodes every label
        starts = np.flatnonzero(~encoding.differs(np.repeat(labels[:1], len(cells)), cells))
    if not len(starts):
        raise InvalidArgumentError(
            f"the store has no label {first(labels, np.arange(len(labels)) == 0)} along {dim!r}: "
            f"a region is for labels that exist, and append_dim={dim!r} adds new ones"
        )
    fitting = [start for start in starts.tolist() if start + len(labels) <= len(cells)]
    if not fitting:
        raise InvalidArgumentError(
            f"the data's {len(labels)} labels of {dim!r} begin at index {starts[0]} of the store's {len(cells)}, and "
            "so are not a run of them: sort the data as the store is sorted, and append new labels with append_dim"
        )
    if len(fitting) > 1:
        runs = [start for start in fitting if not encoding.differs(labels, cells[start : start + len(labels)]).any()]
        if len(runs) > 1:
            raise InvalidArgumentError(
                f"the store has these labels of {dim!r} at {runs[0]} and at {runs[1]}: give a slice"
            )
        fitting = runs or fitting
    return int(fitting[0])
