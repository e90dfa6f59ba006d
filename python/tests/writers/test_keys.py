"""A key belongs to a whole append, and to its data."""

import numpy as np
import pytest
import xarray as xr
from writer_support import chunked, counted, lazy_or_not, read, refused, series

import zarrjournal
from zarrjournal import to_zarr

DAY = series([3.0, 4.0], start=2)


@pytest.fixture(autouse=True)
def first_days(store):
    to_zarr(series([1.0, 2.0]), store)


def append(data, store, key="day", **options):
    return to_zarr(data, store, append_dim="time", key=key, **options)


@lazy_or_not
def test_a_variable_that_was_added_since_does_not_hide_the_key(store, size, lazy):
    append(chunked(DAY, lazy), store)
    to_zarr(series([5, 6, 7, 8], "a"), store, mode="a")
    for repeat in (DAY, DAY.assign(a=("time", [7, 8]))):
        assert append(chunked(repeat, lazy), store) == slice(2, 4)
    with refused(store, r"lacks \['a'\]"):
        append(chunked(DAY, lazy), store, "next")
    xr.testing.assert_identical(read(store), series([1.0, 2, 3, 4]).assign(a=("time", [5, 6, 7, 8])))


@lazy_or_not
@pytest.mark.parametrize("first_is_lazy", [False, True])
def test_a_key_with_other_data_is_a_conflict(store, size, lazy, first_is_lazy):
    append(chunked(DAY, first_is_lazy), store)
    for other in (series([3.0, 4.5], start=2), series([3.0, 4.0], start=4), series([3.0], start=2)):
        with refused(store, "day", zarrjournal.ConflictError):
            append(chunked(other, lazy), store)
    assert append(chunked(DAY, lazy, 2), store) == slice(2, 4)
    xr.testing.assert_identical(read(store), series([1.0, 2, 3, 4]))


def test_a_repeat_does_not_undo_a_correction(store):
    append(DAY, store)
    to_zarr(DAY + 10, store, region="auto")
    assert append(DAY, store) == slice(2, 4)
    assert read(store).u.values.tolist() == [1, 2, 13, 14]


def test_a_key_is_for_one_group_and_ends_with_it(store):
    append(DAY, store)
    assert append(DAY, store, path="other") == slice(0, 2)
    to_zarr(series([9.0]), store, mode="w")
    assert append(DAY, store) == slice(1, 3)


@pytest.mark.parametrize("others_append", [False, True])
def test_an_interrupted_append_is_resumed(store, size, blocks, others_append):
    more = counted(series(np.arange(8.0), start=2), blocks)
    with blocks.failing_after(3):
        append(more, store)
    assert read(store).sizes["time"] == (10 if size == "huge" else 2)
    if others_append:
        append(series([8.0], start=10), store, "other")
    append(more, store, resume=True)
    assert len(blocks.computed) == (1 if size == "huge" or (size == "middling" and not others_append) else 4)
    assert read(store).sortby("time").u.values.tolist() == [1, 2, *range(8 + others_append)]
    assert store.jobs() == []
