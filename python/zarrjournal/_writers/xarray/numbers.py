"""Numbers as cells: packed by a scale and an offset, with a marker for those that are missing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrjournal._writers.encoding import cast, check_integers_survive, first
from zarrjournal.errors import InvalidArgumentError

# So many cells at a time stay in the processor's cache through all the steps.
_SLAB_CELLS = 1 << 16


@dataclass(frozen=True)
class Packing:
    """Each step keeps the order of values, so a check of the extremes is as good as decoding every cell."""

    dtype: np.dtype[Any]  # as readers take the cells, which with _Unsigned is not the array's
    markers: tuple[Any, ...] = ()  # the cells that read as missing, beside NaN
    scale: float | None = None
    offset: float | None = None

    @property
    def is_packed(self) -> bool:
        return self.scale is not None or self.offset is not None

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        if not (self.is_packed or self.markers or isinstance(values, np.ma.MaskedArray)):
            try:
                return cast(values, self.dtype)
            except InvalidArgumentError:
                pass  # the long way names the cause better
        if values.dtype.kind not in "biufc":
            raise InvalidArgumentError(f"it is stored as numbers, but the data is {values.dtype}")
        cells = np.empty(values.shape, self.dtype)
        source, target = values.reshape(-1), cells.reshape(-1)
        with np.errstate(all="ignore"):
            for start in range(0, len(source), _SLAB_CELLS):
                self._encode_slab(source[start : start + _SLAB_CELLS], target[start : start + _SLAB_CELLS])
        return cells

    def _encode_slab(self, values: NDArray[Any], cells: NDArray[Any]) -> None:
        missing = None
        if isinstance(values, np.ma.MaskedArray):
            values, missing = values.data, np.ma.getmaskarray(values)
        if values.dtype.kind in "fc":
            missing = np.isnan(values) if missing is None else missing | np.isnan(values)
        if missing is None or not missing.any():
            cells[...] = self._encode_present(values)
            return
        if not self.markers and self.dtype.kind not in "fc":
            raise InvalidArgumentError(f"it has a missing value, but {self.dtype} without a _FillValue cannot say so")
        present = ~missing
        cells[...] = self.markers[0] if self.markers else np.nan
        if present.any():
            cells[present] = self._encode_present(values[present])

    def _encode_present(self, values: NDArray[Any]) -> NDArray[Any]:
        cells = self._pack(values) if self.is_packed else cast(values, self.dtype)
        for marker in self.markers:
            if (taken := cells == marker).any():
                raise InvalidArgumentError(
                    f"the value {first(values, taken)} would be stored as {marker}, which marks a missing value"
                )
        return cells

    def _pack(self, values: NDArray[Any]) -> NDArray[Any]:
        counts: NDArray[Any] = values.astype(np.result_type(values, np.float64))
        if self.offset is not None:
            counts -= self.offset
        if self.scale is not None:
            counts /= self.scale
        if self.dtype.kind not in "iu" or counts.dtype.kind == "c":
            return cast(counts, self.dtype)
        np.rint(counts, out=counts)
        limits = np.iinfo(self.dtype)
        low, high = float(limits.min), min(float(limits.max), math.nextafter(limits.max + 1, 0))
        if not (low <= counts.min() and counts.max() <= high):
            least, most = sorted(limit * (self.scale or 1) + (self.offset or 0) for limit in (low, high))
            raise InvalidArgumentError(
                f"it is packed into {self.dtype} for {least:.7g} to {most:.7g}, which cannot hold "
                + first(values, ~((low <= counts) & (counts <= high)))
            )
        return counts.astype(self.dtype)

    def check_readable(self, cells: NDArray[Any]) -> None:
        """Refuse integers that a reader rounds when it turns them into floats, to show the missing ones as NaN."""
        if self.markers and not self.is_packed and cells.dtype.kind in "iu" and cells.dtype.itemsize > 4:
            check_integers_survive(cells[~np.isin(cells, self.markers)], np.dtype(np.float64))
