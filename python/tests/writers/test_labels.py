"""Data lands under its own labels, and leaves the store's labels and attributes as they are."""

import numpy as np
import pytest
import xarray as xr
import zarr
from writer_support import chunked, dates, lazy_or_not, read, read_tree, refused, series

from zarrjournal import to_zarr


def field():
    return xr.Dataset(
        {"u": (("time", "lat"), np.arange(12.0).reshape(4, 3)), "mask": ("lat", [1, 0, 1])},
        {
            "time": dates("2026-01-01", "2026-01-02", "2026-01-03", "2026-01-04"),
            "lat": [10.1, 20.2, 30.3],
            "run": ("time", [7, 7, 8, 8]),
            "area": ("lat", [1.0, 2.0, 3.0]),
            "height": 2.0,
        },
        {"title": "field"},
    )


def tree():
    ds = field()
    return xr.DataTree.from_dict(
        {
            "/": ds[["time"]].drop_vars("run"),
            "a": ds[["u"]].drop_vars("time"),
            "a/b": ds.u.copy().drop_vars(ds.coords).to_dataset(name="v"),
        }
    )


@lazy_or_not
@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        (lambda ds: ds.isel(time=[2, 1]), r"labels of 'time'.*2026-01-03.*2026-01-02.*index \[1\]"),
        (lambda ds: ds.isel(time=[2, 3]), "labels of 'time'"),
        (lambda ds: ds.isel(time=[1, 2], lat=[2, 1, 0]), "labels of 'lat'.*30.3.*10.1"),
        (lambda ds: ds.isel(time=[1, 2]).assign_coords(run=("time", [7, 9])), "coordinate 'run'.*9.*8"),
        (lambda ds: ds.isel(time=[1, 2]).assign_coords(area=("lat", [1, 2, 4])), "coordinate 'area'"),
        (lambda ds: ds.isel(time=[1, 2]).assign_coords(height=10), "coordinate 'height'"),
        (lambda ds: ds.isel(time=[1, 2]).assign(mask=("lat", [1, 1, 1])), "'mask' differs"),
        (lambda ds: ds.isel(time=[1, 2]).assign_coords(lat=ds.lat.assign_attrs(units="rad")), "'/lat'.*'rad'"),
        (lambda ds: ds.isel(time=[1, 2], lat=0), "expand_dims"),
        (lambda ds: ds.isel(time=[1]), "has 1 along 'time'"),
    ],
)
def test_a_region_with_other_labels_is_refused(store, lazy, change, culprit):
    ds = field()
    ds.lat.attrs["units"] = "degrees_north"
    to_zarr(ds, store)
    with refused(store, culprit):
        to_zarr(chunked(change(ds.assign(u=-ds.u)), lazy), store, region={"time": slice(1, 3)})


@lazy_or_not
@pytest.mark.parametrize("region", ["auto", {"time": "auto"}, {"time": slice(1, -1)}])
def test_a_region_may_bring_all_that_is_equal(store, zarr_format, lazy, region):
    ds = field()
    to_zarr(ds, store, zarr_format=zarr_format, encoding={"lat": {"dtype": "f4"}})
    ds["u"][1:3] = -1
    part = ds.isel(time=slice(1, 3)).transpose("lat", "time")
    to_zarr(chunked(part.assign_coords(time=part.time.astype("M8[s]")), lazy), store, region=region)
    xr.testing.assert_identical(read(store), ds.assign_coords(lat=ds.lat.astype("f4")))


@pytest.mark.parametrize(
    ("times", "culprit"),
    [
        ([0, 2], "labels of 'time'"),
        ([1, 0], "labels"),
        ([5], "no label 5"),
        ([3, 4], "not a run"),
        ([1], "at 1 and at 2"),
    ],
)
def test_an_automatic_region_needs_one_run_of_labels(store, times, culprit):
    to_zarr(series([1, 2, 3, 4]).assign_coords(time=[0, 1, 1, 3]), store)
    with refused(store, culprit):
        to_zarr(series(np.zeros(len(times), int)).assign_coords(time=times), store, region="auto")


def test_an_automatic_region_does_not_guess_without_labels(store):
    to_zarr(series([1, 2, 3]), store)
    with refused(store, "give the region as a slice"):
        to_zarr(series([9]).drop_vars("time"), store, region="auto")


def test_regions_fill_the_coordinates_that_a_template_left_empty(store):
    ds = field()
    to_zarr(ds.chunk(time=2), store, compute=False)
    for start in (2, 0):
        to_zarr(ds.isel(time=slice(start, start + 2)).chunk(), store, region={"time": "auto"})
    xr.testing.assert_identical(read(store), ds)


def test_a_label_that_equals_the_fill_value_is_still_a_label(store, path):
    series([5]).assign_coords(level=0).to_zarr(path)
    assert not (path / "time/c").exists()
    for other in ({"time": [1]}, {"level": 1}):
        with refused(store, "differ"):
            to_zarr(series([6]).assign_coords(other), store, region={"time": slice(1)})


@lazy_or_not
def test_a_new_variable_must_have_the_labels_that_are_there(store, lazy):
    ds = field()
    to_zarr(ds, store)
    for other, culprit in [
        (ds.isel(lat=[2, 1, 0]), "labels of 'lat'"),
        (ds.head(lat=2).drop_vars("lat"), "has 2 along 'lat'"),
    ]:
        with refused(store, culprit):
            to_zarr(chunked(other.u.rename("v"), lazy), store, mode="a")


@lazy_or_not
def test_additions_keep_the_attributes_and_coordinates_that_are_there(store, zarr_format, lazy):
    ds = field().assign_coords(alone=("other", [1, 2]))
    ds.lat.attrs["long_name"] = "latitude"
    to_zarr(ds, store, zarr_format=zarr_format)
    lat = ("lat", ds.lat.values, {"long_name": "y"})
    to_zarr(chunked(xr.Dataset({"v": ("lat", [4, 5, 6])}, {"lat": lat}, {"source": "model"}), lazy), store, mode="a")
    to_zarr(chunked(xr.Dataset(coords={"zone": ("lat", ["a", "b", "c"])}), lazy), store, mode="a")
    to_zarr(chunked(ds.u.assign_coords(week=("time", [1, 1, 1, 2])).assign_attrs(note="new"), lazy), store, mode="a")
    ds = ds.assign(v=("lat", [4, 5, 6]), u=ds.u.assign_attrs(note="new")).assign_attrs(source="model")
    expected = ds.assign_coords(zone=("lat", ["a", "b", "c"]), week=("time", [1, 1, 1, 2]))
    xr.testing.assert_identical(read(store, consolidated=True), expected)


def test_a_new_variable_in_a_region_has_the_store_s_shape(store):
    to_zarr(series([1, 2, 3]), store)
    to_zarr(series([5.0], "v", start=1), store, mode="a", region="auto")
    np.testing.assert_array_equal(read(store).v, [np.nan, 5, np.nan])


@lazy_or_not
def test_a_region_of_a_tree_follows_inherited_labels(store, lazy):
    whole = tree()
    to_zarr(whole, store)
    whole["a/u"][2:], whole["a/b/v"][2:] = -1, -2
    part = chunked(whole.isel(time=slice(2, 4)), lazy, {"time": 1})
    with refused(store, "labels of 'time'"):
        to_zarr(part, store, region={"time": slice(2)})
    to_zarr(part, store, region="auto")
    xr.testing.assert_identical(read_tree(store), whole)


def test_one_group_of_a_tree_follows_the_labels_above_it(store):
    whole = tree()
    to_zarr(whole, store)
    whole["a/b/v"][2:] = -2
    part = whole["a/b"].to_dataset().isel(time=slice(2, 4))
    with refused(store, "labels of 'time'"):
        to_zarr(part, store, group="a/b", region={"time": slice(2)})
    with refused(store, "labels of 'lat'"):
        to_zarr(whole["a/b"].to_dataset().isel(lat=[2, 1, 0]).rename(v="w"), store, group="a/b", mode="a")
    to_zarr(part, store, group="a/b", region="auto")
    xr.testing.assert_identical(read_tree(store), whole)


@lazy_or_not
def test_a_tree_grows_as_a_whole(store, lazy):
    whole = tree()
    to_zarr(whole.isel(time=slice(2)), store)
    rest = chunked(whole.isel(time=slice(2, 4)), lazy, {"time": 1})
    with refused(store, r"lacks \['a/b/v', 'a/run', 'a/u'\]"):
        to_zarr(rest.to_dataset(), store, append_dim="time")
    for inherit in (True, False):
        with refused(store, "'/time'.*DataTree"):
            to_zarr(rest["a/b"].to_dataset(inherit=inherit), store, group="a/b", append_dim="time")
    assert to_zarr(rest, store, append_dim="time") == slice(2, 4)
    xr.testing.assert_identical(read_tree(store), whole)


def test_groups_may_have_labels_of_their_own(store):
    to_zarr(series([1, 2, 3]), store)
    to_zarr(series([4], start=7), store, "coarse")
    to_zarr(series([5], start=8), store, "coarse", append_dim="time")
    to_zarr(series([6], start=3), store, append_dim="time")
    xr.testing.assert_identical(read(store, group="coarse"), series([4, 5], start=7))
    xr.testing.assert_identical(read(store), series([1, 2, 3, 6]))


def test_the_mode_a_minus_leaves_static_variables_alone(store):
    ds = field()
    to_zarr(ds.head(time=2), store)
    with refused(store, "labels of 'lat'"):
        to_zarr(ds.tail(time=2).isel(lat=[2, 1, 0]), store, append_dim="time", mode="a-")
    to_zarr(ds.tail(time=2).assign(mask=("lat", [9, 9, 9])), store, append_dim="time", mode="a-")
    xr.testing.assert_identical(read(store), ds)


def test_labels_that_another_tool_rounded_agree_with_what_they_read_as(store, path):
    time = ("time", 60000 + np.arange(5) / 24, {"units": "days since 1850-01-01"})
    xr.Dataset({"u": ("time", np.zeros(5))}, {"time": time}).to_zarr(path)
    to_zarr(read(store).isel(time=slice(1, 3)) + 1, store, region="auto")
    assert zarr.open_array(store, path="u")[:].tolist() == [0, 1, 1, 0, 0]
