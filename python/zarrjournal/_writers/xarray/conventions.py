"""The encoding that an array's attributes stand for, under the CF conventions as xarray reads them."""

import contextlib
import math
import struct
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from numpy.typing import NDArray
from xarray.backends.zarr import FillValueCoder
from xarray.conventions import decode_cf_variable

from zarrjournal._arrays.casting import exact
from zarrjournal._writers.encoding import Encoding, cast, first, same
from zarrjournal._writers.xarray import times
from zarrjournal._writers.xarray.numbers import Packing
from zarrjournal.errors import InvalidArgumentError

MARKERS = ("_FillValue", "missing_value")
PACKING = (*MARKERS, "scale_factor", "add_offset", "_Unsigned")
# The attributes that change what a cell means.
ATTRIBUTES = (*PACKING, "units", "calendar", "dtype", "_Encoding")

# What xarray, pandas and cftime raise for times that they cannot convert.
TIME_ERRORS = (ValueError, TypeError, OverflowError, KeyError, ImportError)
_NOT_A_TIME = np.iinfo(np.int64).min


class Convention(Encoding):
    def __init__(self, dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> None:
        super().__init__(dtype)
        self.attributes = {name: attributes[name] for name in ATTRIBUTES if attributes.get(name) is not None}
        self.packing = _packing(dtype, self.attributes)

    def __repr__(self) -> str:
        return f"Convention({self.packing}, {[self.attributes.get(name) for name in ('units', 'calendar')]})"

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.dtype.kind in "USTO":
            return self._encode_text(values)
        values = natively_typed(values)
        if self.dtype.kind in "mM":
            if values.dtype.kind != self.dtype.kind:
                raise InvalidArgumentError(f"it is stored as {self.dtype}, but the data is {_kind(values)}")
            return exact(np.ma.filled(values, np.array("NaT", values.dtype)[()]), self.dtype)
        if values.dtype.kind in "mM" or holds_cftime(values):
            return self._encode_times(values)
        if self.dtype.kind == "V":
            return exact(values, self.dtype)
        if values.size and values.dtype.kind in "USTO" and times.counts_dates(self.attributes.get("units")):
            raise InvalidArgumentError(
                f"it is stored as dates, but the data is {_kind(values)}: "
                "convert it with pandas.to_datetime(), and remove any time zone with tz_convert(None)"
            )
        if self.attributes.get("dtype") == "bool":
            values = exact(values, np.dtype(bool))
        cells = self.packing.encode(values)
        if not times.counts_dates(self.attributes.get("units")):
            self.packing.check_readable(cells)
        return self._as_stored(cells)

    def decode(self, cells: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        """Decode with xarray itself, as a reader does."""
        dates: Any = False
        if holds_cftime(like):
            dates = xr.coders.CFDatetimeCoder(use_cftime=True)
        elif like.dtype.kind == "M":
            dates = True
        variable = xr.Variable("cell", cells.reshape(-1), self.attributes)
        with warnings.catch_warnings(action="ignore"):
            decoded = decode_cf_variable(
                "", variable, stack_char_dim=False, decode_times=dates, decode_timedelta=like.dtype.kind == "m"
            ).to_numpy()
        return (times.as_datetime64(decoded) if like.dtype.kind == "M" else decoded).reshape(cells.shape)

    def differs(self, values: NDArray[Any], cells: NDArray[Any]) -> NDArray[np.bool_]:
        """A cell stands for a value if a write of the value would store it, or if it reads as the value."""
        differs = np.ones(cells.shape, bool)
        with contextlib.suppress(InvalidArgumentError):
            differs = super().differs(values, cells)
        if differs.any():
            with contextlib.suppress(*TIME_ERRORS):
                differs[differs] = ~_same_values(values[differs], self.decode(cells[differs], values))
        return differs

    def keeps_values(self, dtype: np.dtype[Any]) -> bool:
        return self.packing == Packing(self.dtype) and (dtype.kind in "biufc" or self.dtype.kind in "mM")

    def reads_as_missing(self, cell: Any, like: NDArray[Any]) -> bool:
        try:
            # Beside a valid date, since that can change the way in which xarray decodes.
            return bool(pd.isna(self.decode(np.array([cell, np.zeros((), self.dtype)[()]], self.dtype), like)[0]))
        except TIME_ERRORS:
            return False

    def _as_stored(self, cells: NDArray[Any]) -> NDArray[Any]:
        return cells if cells.dtype == self.dtype else cells.astype(self.dtype)  # _Unsigned wraps around

    def _encode_text(self, values: NDArray[Any]) -> NDArray[Any]:
        markers = self.packing.markers
        missing = np.ma.getmaskarray(values)
        values = np.ma.getdata(values)
        if values.dtype.kind == "O" or hasattr(values.dtype, "na_object"):
            values = values.astype(object, copy=False)
            missing = missing | pd.isna(values)
        if missing.any() and not markers:
            raise InvalidArgumentError('a string is missing, which would read as "": use fillna("") if that is meant')
        present = values[~missing]
        if (codec := self.attributes.get("_Encoding")) and present.dtype.kind != "S":
            present = np.array([text.encode(codec) if isinstance(text, str) else text for text in present], object)
        present = exact(present, self.dtype)
        for marker in markers:
            if (present == marker).any():
                raise InvalidArgumentError(f"the value {marker!r} marks a missing value")
        if not missing.any():
            return present.reshape(values.shape)
        cells = np.full(values.shape, markers[0], self.dtype)
        cells[~missing] = present
        return cells

    def _encode_times(self, values: NDArray[Any]) -> NDArray[Any]:
        """Count the times, and check the result by decoding it."""
        units = self.attributes.get("units")
        missing = np.ma.getmaskarray(values) | pd.isna(np.ma.getdata(values))
        present = np.ma.getdata(values)[~missing]
        try:
            if values.dtype.kind == "m":
                counts = times.count_durations(present, units)
            else:
                counts = times.count_dates(present, units, self.attributes.get("calendar"))
        except InvalidArgumentError:
            raise
        except TIME_ERRORS as error:
            raise InvalidArgumentError(f"the times cannot be counted in {units!r}: {error}") from None
        cells = self._cells_for_counts(counts, present)
        if not missing.any():
            return cells.reshape(values.shape)
        marker = self.missing_cell(values)
        if marker is None:
            raise InvalidArgumentError(f"a time is missing, but {self.dtype} in {units!r} cannot say so")
        result = np.full(values.shape, marker, self.dtype)
        result[~missing] = cells
        return result

    def missing_cell(self, like: NDArray[Any]) -> Any:
        """Return a cell that reads as a missing value of the same kind as `like`, or None if there is none."""
        cells: list[Any] = [
            self._as_stored(np.array(marker, self.packing.dtype))[()] for marker in self.packing.markers
        ]
        if self.dtype.kind in "fc":
            cells.append(np.nan)
        if like.dtype.kind not in "mM" and not holds_cftime(like):
            return next(iter(cells), None)
        if self.dtype.kind == "i" and self.dtype.itemsize == 8:
            cells.append(_NOT_A_TIME)
        return next((cell for cell in cells if self.reads_as_missing(cell, like)), None)

    def _cells_for_counts(self, counts: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
        form = f"{self.dtype} in {self.attributes.get('units')!r}"
        if self.packing.dtype.kind in "iu" and not self.packing.is_packed:
            if (partial := counts % 1 != 0).any():
                raise InvalidArgumentError(
                    f"it is stored as {form}, which cannot hold {first(given, partial)}: that needs finer units"
                )
            limits = np.iinfo(self.packing.dtype)
            if (outside := (counts < limits.min) | (counts > limits.max)).any():
                raise InvalidArgumentError(f"it is stored as {form}, which does not reach {first(given, outside)}")
        elif not self.packing.is_packed:
            counts = counts.astype(np.float64)
        cells = self._as_stored(self.packing.encode(counts))
        wrong = self._misread(cells, given)
        # Decoding a float rounds too, so the cell that reads right may be a neighbour of the nearest.
        nearest = cells.copy()
        for towards in (np.inf, -np.inf) if self.dtype.kind == "f" else ():
            if wrong.any():
                cells[wrong] = np.nextafter(nearest[wrong], self.dtype.type(towards))
                wrong[wrong] = self._misread(cells[wrong], given[wrong])
        if wrong.any():
            raise InvalidArgumentError(
                f"it is stored as {form}, in which {first(given, wrong)} would not read back exactly: "
                "that needs integers in finer units"
            )
        return cells

    def _misread(self, cells: NDArray[Any], given: NDArray[Any]) -> NDArray[np.bool_]:
        try:
            return ~same(given, self.decode(cells, given)) if cells.size else np.zeros(0, bool)
        except TIME_ERRORS:
            return np.ones(cells.shape, bool)


class Recoding(Encoding):
    """For data that is still encoded, and has attributes that say how."""

    def __init__(self, given: Convention, stored: Convention, like: NDArray[Any]) -> None:
        super().__init__(stored.dtype)
        self._given, self._stored, self._like = given, stored, like
        self._is_as_stored = given.packing == stored.packing and like.dtype.kind not in "mMO"

    def __repr__(self) -> str:
        return repr(self._stored) if self._is_as_stored else f"Recoding({self._given}, {self._stored})"

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        if self._is_as_stored and not np.ma.is_masked(values):
            return cast(np.ma.getdata(values), self.dtype)
        return self._stored.encode(self._meaning(values))

    def decode(self, cells: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        return cells if self._is_as_stored else self._stored.decode(cells, self._like)

    def differs(self, values: NDArray[Any], cells: NDArray[Any]) -> NDArray[np.bool_]:
        return self._stored.differs(self._meaning(values), cells)

    def _meaning(self, values: NDArray[Any]) -> NDArray[Any]:
        cells, packing = np.ma.getdata(values), self._given.packing
        if cells.dtype.kind in "iu" and not packing.is_packed and self._like.dtype.kind not in "mMO":
            # A mask, unlike NaN, leaves large integers as they are.
            cells = cells.astype(packing.dtype) if "_Unsigned" in self._given.attributes else cells
            return np.ma.masked_array(cells, np.ma.getmaskarray(values) | np.isin(cells, packing.markers))
        try:
            decoded = self._given.decode(cells, self._like)
        except TIME_ERRORS as error:
            raise InvalidArgumentError(f"its attributes {self._given.attributes} do not decode it: {error}") from None
        return np.ma.masked_array(decoded, values.mask) if isinstance(values, np.ma.MaskedArray) else decoded


def stored_attributes(array: zarr.Array[Any]) -> dict[str, Any]:
    """Return an array's attributes, with the _FillValue that xarray would find."""
    attributes: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 2 and array.fill_value is not None:
        attributes["_FillValue"] = array.fill_value
    elif isinstance(fill := attributes.get("_FillValue"), str | list) and array.dtype.kind in "fc":
        with contextlib.suppress(ValueError, TypeError, struct.error):  # another writer has spelled it as it is
            attributes["_FillValue"] = FillValueCoder.decode(fill, array.dtype)
    return attributes


def encoding_between(dtype: np.dtype[Any], attributes: Mapping[str, Any], stored: Convention) -> Encoding:
    """Return the encoding that takes data of a type, and with some attributes, to an array's cells."""
    if dtype.kind in "mMO" or not attributes.keys() & ATTRIBUTES:
        return stored
    given = Convention(dtype, attributes)
    ours, theirs = given.attributes.get("units"), stored.attributes.get("units")
    like: NDArray[Any] = np.zeros(0)
    if times.counts_dates(ours):
        if (ours, given.attributes.get("calendar")) != (theirs, stored.attributes.get("calendar")):
            like = times.sample_date(given.attributes.get("calendar"))
    elif stored.dtype.kind == "m" and ours in times.UNITS:
        like = np.zeros(0, "m8[ns]")
    elif ours is not None and theirs is not None and ours != theirs:
        raise InvalidArgumentError(
            f"the data has units={ours!r}, but the store has {theirs!r}: convert the data, and its attribute with it"
        )
    is_encoded = like.dtype.kind != "f" or given.attributes.keys() & PACKING
    return Recoding(given, stored, like) if is_encoded else stored


def natively_typed(values: NDArray[Any]) -> NDArray[Any]:
    """Turn an object array of numbers or times into a masked array of those. Return any other as it is."""
    if values.dtype.kind != "O" or not values.size:
        return values
    missing = np.ma.getmaskarray(values) | pd.isna(np.ma.getdata(values))
    present = np.ma.getdata(values)[~missing]
    kind = pd.api.types.infer_dtype(present)
    try:
        if kind in ("datetime", "datetime64", "timedelta", "timedelta64"):
            present = pd.Index(present.tolist()).to_numpy()
        elif kind in ("integer", "floating", "mixed-integer-float", "boolean", "complex", "empty"):
            typed = np.array(present.tolist())
            present = typed if (typed.astype(object) == present).all() else present
    except (ValueError, TypeError, OverflowError):
        return values
    if present.dtype.kind == "O":
        return values
    typed = np.zeros(values.shape, present.dtype)
    typed[~missing] = present
    return np.ma.masked_array(typed, missing) if missing.any() else typed


def holds_cftime(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "O" and times.is_cftime(first_present(values))


def first_present(objects: NDArray[Any]) -> Any:
    return next((value for value in np.ma.getdata(objects).flat if pd.isna(value) is not True), None)


def _packing(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> Packing:
    read_as = dtype
    if (dtype.kind, attributes.get("_Unsigned")) in (("i", "true"), ("u", "false")):
        read_as = np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")
    markers = []
    for name in MARKERS if dtype.kind not in "mMV" else ():
        for marker in np.ravel(attributes.get(name, [])).tolist():
            # xarray takes _FillValue for a stored cell, and missing_value for one as it is read.
            with contextlib.suppress(InvalidArgumentError):  # no cell equals such a marker
                cell = exact(marker, dtype if name == "_FillValue" else read_as).astype(read_as)[()]
                if cell == cell and cell not in markers:
                    markers.append(cell)
    try:
        scale, offset = (
            np.asarray(attributes[name], float).item() if name in attributes else None for name in PACKING[2:4]
        )
    except (ValueError, TypeError) as error:
        raise InvalidArgumentError(f"scale_factor and add_offset must be single numbers: {error}") from None
    if scale == 0 or not math.isfinite((scale or 0) + (offset or 0)):
        raise InvalidArgumentError(f"scale_factor={scale} with add_offset={offset} cannot pack any value")
    return Packing(read_as, tuple(markers), scale, offset)


def _same_values(given: NDArray[Any], read: NDArray[Any]) -> NDArray[np.bool_]:
    if given.dtype.kind == read.dtype.kind == "f":  # floats agree to the lesser precision
        coarser = min(given.dtype, read.dtype, key=lambda dtype: dtype.itemsize)
        given, read = given.astype(coarser), read.astype(coarser)
    return same(given, read)


def _kind(values: NDArray[Any]) -> str:
    return type(first_present(values)).__name__ if values.dtype.kind == "O" else str(values.dtype)
