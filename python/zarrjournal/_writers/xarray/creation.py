"""Choosing the type and the attributes of a new array: the first choice that holds the variable's values."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xarray.backends.zarr import DIMENSION_KEY, FillValueCoder
from xarray.coding.times import infer_datetime_units, infer_timedelta_units

from zarrjournal._arrays.casting import exact
from zarrjournal._writers.copy import is_lazy
from zarrjournal._writers.xarray import times
from zarrjournal._writers.xarray.conventions import (
    MARKERS,
    PACKING,
    TIME_ERRORS,
    Convention,
    first_present,
    holds_cftime,
)
from zarrjournal._writers.xarray.variables import Variable
from zarrjournal.errors import InvalidArgumentError

# The keys of an encoding that decide how values become cells.
VALUE_SETTINGS = (*PACKING, "dtype", "units", "calendar", "fill_value", "_Encoding")

_FOR_EXPLICIT = "Give it an encoding that holds it, or none"
_FOR_INHERITED = "That encoding came with the data: call drop_encoding() first, or give encoding= one that holds it"
_FOR_PLAIN = "Convert the data first"


class Form(NamedTuple):
    dtype: Any
    attributes: dict[str, Any]
    fill_value: Any  # Zarr's own, if the caller has chosen one


def choices(
    variable: Variable, explicit: Mapping[str, Any] | None, *, grows: bool
) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield settings to try in turn, each with the way out of its refusals. An inherited encoding can give way."""
    if explicit is not None:
        settings = {name: explicit[name] for name in VALUE_SETTINGS if name in explicit}
        yield from ((each, _FOR_EXPLICIT if settings else _FOR_PLAIN) for each in _completed(variable, settings, grows))
        return
    settings = {name: variable.inherited[name] for name in VALUE_SETTINGS if name in variable.inherited}
    if variable.data.dtype.kind in "USTO" and not holds_cftime(variable.sample):
        settings = {}  # the width of a file's strings says nothing about these
    elif variable.data.dtype.kind not in "mMO":
        settings = {name: value for name, value in settings.items() if name not in ("units", "calendar")}
    if "preferred_chunks" in variable.inherited:
        settings.pop("fill_value", None)  # a reader put it there, and it may not read as missing
    if settings:
        yield from ((each, _FOR_INHERITED) for each in _completed(variable, settings, grows))
    yield from ((each, _FOR_PLAIN) for each in _completed(variable, {}, grows))


def _completed(variable: Variable, settings: dict[str, Any], grows: bool) -> Iterator[dict[str, Any]]:
    """Fill in the units and the type of times, where the settings leave them open."""
    values = variable.sample if variable.data.dtype.kind in "mMO" else np.zeros(0)
    is_native = settings.get("dtype") is not None and np.dtype(settings["dtype"]).kind in "mM"
    if (values.dtype.kind not in "mM" and not holds_cftime(values)) or is_native:
        yield settings
        return
    if values.dtype.kind != "m":
        calendar = first_present(values).calendar if values.dtype.kind == "O" else "proleptic_gregorian"
        settings = {"calendar": calendar, **settings}
    if settings.get("units"):
        for dtype in [settings["dtype"]] if settings.get("dtype") else ["int64", "float64"]:
            yield settings | {"dtype": dtype}
        return
    for units in _units(values, is_known=not is_lazy(variable.data), grows=grows):
        yield {"dtype": "int64", **settings, "units": units}


def _units(values: NDArray[Any], *, is_known: bool, grows: bool) -> Iterator[str]:
    since = "" if values.dtype.kind == "m" else " since 1970-01-01"
    present = np.ma.getdata(values)[~np.ma.getmaskarray(values) & ~pd.isna(np.ma.getdata(values))]
    if is_known and (grows or present.size < 2):  # the first step does not show how finely the later ones are spaced
        yield f"seconds{since}"
    elif is_known:
        infer = infer_timedelta_units if values.dtype.kind == "m" else infer_datetime_units
        with contextlib.suppress(*TIME_ERRORS):  # times that lie centuries apart overflow in xarray's search
            yield infer(present)
    tick = "us" if values.dtype.kind == "O" else np.datetime_data(values.dtype)[0]
    yield next((name for name, unit in times.UNITS.items() if unit == tick), "nanoseconds") + since


def form(variable: Variable, settings: Mapping[str, Any], *, grows: bool) -> Form:
    values = variable.sample
    attributes = dict(variable.attributes)
    if values.dtype.kind in "mM" or holds_cftime(values):
        # These attributes are left from before the times were decoded.
        attributes = {name: value for name, value in attributes.items() if name not in VALUE_SETTINGS}
    elif (unfit := sorted(settings.keys() & {"units", "calendar"})) and not times.counts_dates(attributes.get("units")):
        raise InvalidArgumentError(f"its encoding has {unfit}, which are for times: put units in its attributes")
    attributes |= {name: value for name, value in settings.items() if name not in ("dtype", "fill_value")}
    dtype = _dtype(variable, values, settings.get("dtype"), attributes, grows)
    if values.dtype.kind == "m" and dtype.kind != "m":
        attributes["dtype"] = str(values.dtype)
    elif values.dtype.kind == "b" and dtype.kind in "iu" and not attributes.keys() & PACKING:
        attributes["dtype"] = "bool"
    if dtype.kind == "f":
        attributes.setdefault("_FillValue", np.nan)
    for name in MARKERS:
        if attributes.get(name) is not None:
            attributes[name] = _marker(name, attributes, dtype, is_stated=name not in settings)
    attributes = {name: value for name, value in attributes.items() if value is not None or name not in VALUE_SETTINGS}
    return Form(dtype, attributes, settings.get("fill_value"))


def _dtype(
    variable: Variable, values: NDArray[Any], asked: Any, attributes: dict[str, Any], grows: bool
) -> np.dtype[Any]:
    text = np.dtypes.StringDType()
    given = values.dtype
    if given.kind == "O":
        example = first_present(values)
        if isinstance(example, bytes) and not is_lazy(variable.data):
            given = np.dtype(f"S{max(1, *(len(each) for each in values.flat if isinstance(each, bytes)))}")
        elif isinstance(example, str) or (example is None and not values.size):
            given = text
        elif not times.is_cftime(example):
            raise InvalidArgumentError(f"Zarr has no type for {example!r}: convert it with astype() or reset_index()")
    elif given.kind == "T" or (given.kind == "U" and grows):  # later strings may be longer
        given = text
    elif isinstance(values, np.ma.MaskedArray) and given.kind in "biu" and not attributes.keys() & MARKERS:
        given = np.dtype(np.float64)
    if asked is None:
        return given
    try:
        dtype: np.dtype[Any] = np.dtype(asked)
    except TypeError:
        raise InvalidArgumentError(f"its encoding has dtype={asked!r}, which is no type") from None
    if dtype.kind in "OT" or dtype == np.dtype(str):
        return text
    if dtype in (np.dtype("S1"), np.dtype(bytes)) and given.kind in "UST":  # NetCDF's name for strings of any length
        if given.kind == "S":
            return given
        codec = attributes.setdefault("_Encoding", "utf-8")
        strings = np.asarray(variable.data, object).flat
        return np.dtype(f"S{max([1, *(len(each.encode(codec)) for each in strings if isinstance(each, str))])}")
    return dtype


def _marker(name: str, attributes: Mapping[str, Any], dtype: np.dtype[Any], *, is_stated: bool) -> Any:
    """Return a _FillValue or missing_value as the stored type spells it."""
    marker = attributes[name]
    if dtype.kind in "mM":
        return None
    if "_Unsigned" in attributes and dtype.kind in "iu":  # either sign's spelling is usual
        other = np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")
        for spelled in (dtype, other):
            try:
                return exact(marker, spelled).astype(dtype if name == "_FillValue" else other)[()]
            except InvalidArgumentError:
                pass
    try:
        return exact(marker, dtype)[()]
    except InvalidArgumentError:
        if is_stated and name == "missing_value":  # no cell equals it, so it does no harm
            return marker
        if is_stated and np.all(marker != marker):  # NaN described the data's floats, and not these cells
            return None
        raise InvalidArgumentError(f"its {name} is {marker!r}, which {dtype} cannot hold") from None


def array_options(
    variable: Variable, chosen: Form, settings: Mapping[str, Any], zarr_format: int, *, has_holes: bool
) -> dict[str, Any]:
    """Return the options for an array as xarray would describe it, but with a fill value that reads as missing."""
    dtype, attributes = chosen.dtype, dict(chosen.attributes)
    marker = attributes.pop("_FillValue", None)
    values = variable.sample
    missing = None if dtype.kind in "mM" else Convention(dtype, chosen.attributes).missing_cell(values)
    options = {**settings, "dtype": str if dtype.kind == "T" else dtype, "attributes": attributes}
    if zarr_format == 2:
        if chosen.fill_value is not None:
            raise InvalidArgumentError("in Zarr format 2, its encoding sets the fill value with _FillValue")
        attributes[DIMENSION_KEY] = variable.dims
        options.setdefault("compressors", {"id": "blosc"})  # as xarray has it, and every old reader knows
        # There the fill value is the _FillValue, which a reader sees, so one is made up only where it is needed.
        options["fill_value"] = missing if marker is None and has_holes else marker
    else:
        if marker is not None:
            attributes["_FillValue"] = FillValueCoder.encode(marker, dtype) if dtype.kind in "fcS" else marker
        usual = np.nan if dtype.kind == "f" else missing
        options |= {
            "dimension_names": variable.dims,
            "fill_value": usual if chosen.fill_value is None else chosen.fill_value,
        }
    return options
