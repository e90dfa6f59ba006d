"""Dates and durations as counts of a unit."""

import functools
import warnings
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray.coding.times import decode_cf_datetime

from zarrjournal._arrays.casting import exact
from zarrjournal.errors import InvalidArgumentError

UNITS = {
    "days": "D",
    "hours": "h",
    "minutes": "m",
    "seconds": "s",
    "milliseconds": "ms",
    "microseconds": "us",
    "nanoseconds": "ns",
}
# Names that mean one calendar, at least for the dates since 1582.
_CALENDARS = {"gregorian": "standard", "proleptic_gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


def counts_dates(units: Any) -> bool:
    return isinstance(units, str) and " since " in units


def is_cftime(value: Any) -> bool:
    return type(value).__module__.startswith("cftime")


def sample_date(calendar: Any) -> NDArray[Any]:
    """Return an array of the kind in which xarray gives the dates of a calendar."""
    calendar = str(calendar or "standard").lower()
    if _CALENDARS.get(calendar, calendar) == "standard":
        return np.zeros(0, "M8[ns]")
    return np.asarray(decode_cf_datetime(np.zeros(1), "days since 2000-01-01", calendar, use_cftime=True))


def scale(attributes: Mapping[str, Any]) -> Any:
    """Return a value that is equal for two spellings of the same units and calendar."""
    units, calendar = attributes.get("units"), str(attributes.get("calendar") or "standard").lower()
    if not counts_dates(units):
        return units
    try:
        with warnings.catch_warnings(action="ignore"):
            dates = decode_cf_datetime(np.array([0, 1]), str(units), calendar)
    except (ValueError, KeyError, OverflowError, ImportError):
        return units, calendar
    return str(dates), _CALENDARS.get(calendar, calendar)


def count_durations(durations: NDArray[Any], units: Any) -> NDArray[Any]:
    """Return integers if all the durations, of which none is NaT, are whole units, and else floats."""
    if units not in UNITS:
        raise InvalidArgumentError(f"the data is {durations.dtype}, but it is stored as numbers with units={units!r}")
    return _count(durations, np.timedelta64(0, "s"), np.timedelta64(1, UNITS[units]))  # type: ignore[call-overload]


def count_dates(dates: NDArray[Any], units: Any, calendar: Any) -> NDArray[Any]:
    """Return integers if all the dates, of which none is missing, fall on whole units, and else floats."""
    if not counts_dates(units):
        raise InvalidArgumentError(f"the data is dates, but it is stored as numbers with units={units!r}")
    calendar = str(calendar or "standard").lower()
    if dates.dtype.kind == "O" and not all(map(is_cftime, dates)):
        raise InvalidArgumentError("the data mixes cftime's dates with other values")
    for ours in {date.calendar for date in dates} if dates.dtype.kind == "O" else {"standard"}:
        if _CALENDARS.get(ours, ours) != _CALENDARS.get(calendar, calendar):
            raise InvalidArgumentError(
                f"the dates have the calendar {ours!r}, but it is stored with {calendar!r}: see convert_calendar()"
            )
    if not dates.size:
        return np.zeros(0, np.int64)
    if dates.dtype.kind == "M" and (origin_and_step := _origin_and_step(units, calendar)) is not None:
        return _count(dates, *origin_and_step)
    import cftime

    if dates.dtype.kind == "M":
        dates = exact(dates, np.dtype("M8[us]")).astype(datetime)
    return np.asarray(cftime.date2num(dates, units, calendar))


def as_datetime64(dates: NDArray[Any]) -> NDArray[Any]:
    """Convert dates that xarray has decoded with cftime, since they lie outside its range of nanoseconds."""
    if dates.dtype.kind != "O":
        return dates
    return np.array([date.isoformat() for date in dates.flat], "M8[us]").reshape(dates.shape)


@functools.lru_cache(maxsize=256)
def _origin_and_step(units: str, calendar: str) -> tuple[Any, Any] | None:
    """Ask xarray what the units mean. It leaves some, such as an origin before 1582, to cftime."""
    try:
        origin, after = decode_cf_datetime(np.array([0, 1]), units, calendar, use_cftime=False, time_unit="s")
    except (ValueError, KeyError, OverflowError):
        return None
    return origin, after - origin


def _count(times: NDArray[Any], origin: Any, step: Any) -> NDArray[Any]:
    """Divide before subtracting, since the time from the origin may not fit 64 bits."""
    tick = np.datetime_data(np.result_type(times.dtype, origin.dtype, step.dtype))[0]
    ticks = exact(times, np.dtype(f"{times.dtype.kind}8[{tick}]")).view(np.int64)
    per_step = int(step.astype(f"m8[{tick}]").astype(np.int64))
    ticks_in_one = int(np.timedelta64(1, np.datetime_data(origin.dtype)[0]) // np.timedelta64(1, tick))  # type: ignore[call-overload]
    origin_steps, origin_rest = divmod(int(origin.astype(np.int64)) * ticks_in_one, per_step)
    steps, rest = np.divmod(ticks, per_step)
    steps, rest = steps - origin_steps, rest - origin_rest
    counts: NDArray[Any] = steps + rest / per_step if rest.any() else steps
    return counts
