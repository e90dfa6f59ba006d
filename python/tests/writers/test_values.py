"""What `to_zarr` stores reads back as what it was given, or the call is refused."""

import json
import warnings

import anndata as ad
import dask.array as da
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
import zarr.codecs.numcodecs
from writer_support import chunked, dates, lazy_or_not, read, refused, series

import zarrjournal
from zarrjournal import to_zarr

PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}


def packed_file(path, low, high, start):
    step = (high - low) / 65000
    encoding = {"dtype": "i2", "scale_factor": step, "add_offset": (low + high) / 2, "_FillValue": -32768}
    series(np.linspace(low, high, 5), start=start).to_netcdf(path, encoding={"u": encoding})
    return path


@lazy_or_not
@pytest.mark.parametrize("kind", ["U", "S"])
def test_strings_are_never_cut(store, zarr_format, lazy, kind):
    to_zarr(series(np.array(["ab"], kind)), store, zarr_format=zarr_format)
    with refused(store, r"'/u'.*abcdef"):
        to_zarr(chunked(series(np.array(["abcdef"], kind), start=1), lazy), store, append_dim="time")
    to_zarr(chunked(series(np.array(["c"], f"{kind}9"), start=1), lazy), store, append_dim="time")
    assert read(store).u.values.tolist() == np.array(["ab", "c"], kind).tolist()


@lazy_or_not
def test_an_inherited_width_gives_way_and_an_explicit_one_refuses(store, lazy):
    ds = chunked(series(["ab", "abcdef"]), lazy)
    with refused(store, "abcdef"):
        to_zarr(ds, store, encoding={"u": {"dtype": "<U2"}})
    ds.u.encoding["dtype"] = np.dtype("<U2")
    to_zarr(ds, store)
    assert read(store).u.values.tolist() == ["ab", "abcdef"]


def test_files_that_are_packed_for_other_ranges(store, tmp_path):
    files = [packed_file(tmp_path / "a.nc", 260, 280, 0), packed_file(tmp_path / "b.nc", 275, 305, 5)]
    both = xr.open_mfdataset(files)
    with refused(store, r"'/u'.*cannot hold 2\d\d.*drop_encoding"):
        to_zarr(both, store)
    to_zarr(xr.open_dataset(files[0]), store)
    assert store.array("u").dtype == "i2"
    with refused(store, r"'/u'.*259.9\d* to 280.0\d*, which cannot hold 282.5"):
        to_zarr(xr.open_dataset(files[1]), store, append_dim="time")
    for data in (both.compute(), both.drop_encoding()):
        to_zarr(data, store, mode="w")
        xr.testing.assert_equal(read(store), both)


@lazy_or_not
@pytest.mark.parametrize(
    ("values", "encoding", "culprit"),
    [
        ([1, 300], {"dtype": "u1"}, "300"),
        ([1, -1], {"dtype": "u8"}, "-1"),
        ([1.0, 1.5], {"dtype": "i4"}, "1.5"),
        ([1.0, np.nan], {"dtype": "i4"}, "missing"),
        ([1.0, np.inf], PACKED, "inf"),
        ([1.0, 1e39], {"dtype": "f4"}, "1e.39"),
        ([1, 2**24 + 1], {"dtype": "f4"}, "16777217"),
        ([1, 2**53 + 1], {"_FillValue": -1}, "9007199254740993"),
        ([1.0, -9999.0], {"_FillValue": -9999.0}, "-9999.0.*missing"),
        ([1, -9], {"missing_value": -9}, "-9.*missing"),
        ([280.0, 280 - 327.68], PACKED, "-32768, which marks a missing"),
        ([1, 256], {"dtype": "i1", "_Unsigned": "true"}, "256"),
        ([1, 1j], {"dtype": "f8"}, "1j"),
        ([1, 2], {"dtype": "bool"}, "2"),
        ([1, 2], {"dtype": "u1", "_FillValue": -1}, "_FillValue is -1"),
        (["a", "b"], {"dtype": "f4"}, "numbers"),
        (np.array(["a", None]), {}, "missing"),
        (np.array(["a", 1], object), {}, "1 is not str"),
        (np.array([b"a", b"b\0"], object), {"dtype": "S2"}, "b"),
        (dates("2000", "2039"), {"dtype": "i4", "units": "seconds since 1970-01-01"}, "reach 2039"),
        (dates("2000", "NaT"), {"dtype": "i4", "units": "days since 1970-01-01"}, "missing"),
        (dates("2000", "2000-01-01T12"), {"dtype": "i4", "units": "days since 1970-01-01"}, "finer units"),
        (dates("2000", "2000-01-01T00:00:01"), {"dtype": "f4", "units": "days since 1970-01-01"}, "finer units"),
        (dates("2000", "2001"), {"calendar": "360_day"}, "calendar"),
        (np.array([1, 90], "m8[m]"), {"dtype": "i2", "units": "hours"}, "finer units"),
    ],
)
def test_an_explicit_encoding_refuses_what_it_cannot_hold(store, lazy, values, encoding, culprit):
    with refused(store, f"'/u'.*{culprit}"):
        to_zarr(chunked(series(values), lazy, 2), store, encoding={"u": encoding})


def test_an_inherited_type_gives_way(store):
    ds = series(np.array([1, 70000], "i4"))
    ds.u.encoding["dtype"] = np.dtype("i2")
    with refused(store, "70000.*drop_encoding"):
        to_zarr(ds.chunk(), store)
    to_zarr(ds, store)
    xr.testing.assert_identical(read(store), ds)


def calendar_dates(calendar):
    return xr.date_range("0999-12-29", periods=4, freq="7h", calendar=calendar, use_cftime=True).values


@lazy_or_not
@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        ([True, False, True, True], {}),
        ([True, False, True, True], {"dtype": "i1"}),
        (np.array([0, 2**64 - 1, 2**63, 1], "u8"), {}),
        (np.array([1, 2, 3, 4], ">i4"), {}),
        ([1 + 2j, np.nan, 0, -1j], {}),
        ([0.0, 254.0, np.nan, 128.0], {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1}),
        ([0.0, 254.0, np.nan, 128.0], {"dtype": "i1", "_Unsigned": "true", "_FillValue": 255}),
        (np.array([0, 255, 127, 128], "u1"), {"dtype": "i1", "_Unsigned": "true"}),
        ([0.0, 127.0, np.nan, 64.5], {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1, "scale_factor": 0.5}),
        ([0.0, 7.0, np.nan, -3.0], {"dtype": "i2", "missing_value": -9}),
        ([0.0, 7.0, np.nan, -3.0], {"dtype": "i2", "missing_value": -9, "_FillValue": -8}),
        ([0.5, np.inf, np.nan, -3.0], {"dtype": "f4", "_FillValue": 1e20}),
        (np.array(["größer", "", "a\0", "\N{SNOWMAN}"], object), {}),
        (np.array(["größer", "", "a", "b"], np.dtypes.StringDType()), {}),
        (np.array(["größer", "", "a", "b"]), {"dtype": "S1"}),
        (np.array([b"\xff\0a", b"", b"a", b"b"]), {}),
        (dates("1700", "NaT", "2200-01-01T00:00:00.000000001", "1970"), {"units": "nanoseconds since 1970-01-01"}),
        (dates("2000", "NaT", "2001", "NaT"), {"units": "days since 1999-01-01", "dtype": "i2", "_FillValue": -1}),
        (dates("2000", "2000-01-01T06", "NaT", "1850"), {"units": "days since 1850-01-01", "dtype": "f8"}),
        (dates("2000", "2001", "2002", "2003"), {"units": "hours since 1-1-1 00:00:0.0", "calendar": "standard"}),
        (dates("2000", "2001", "2002", "2003"), {"units": "hours since 2000-01-01 00:00:00 +02:00"}),
        (dates("2000", "2001", "2002", "NaT", unit="s"), {"dtype": "M8[s]"}),
        (np.array([1, "NaT", -5, 0], "m8[s]"), {"units": "seconds"}),
        (np.array([1, "NaT", -5, 0], "m8[ns]"), {}),
        (np.array([90, "NaT", -30, 0], "m8[m]"), {"units": "hours", "dtype": "f4"}),
        *(
            (calendar_dates(calendar), {"units": "hours since 0001-01-01"})
            for calendar in ("noleap", "360_day", "all_leap", "julian")
        ),
    ],
)
def test_values_read_back_from_a_first_write_an_append_and_a_region(store, zarr_format, lazy, values, encoding):
    ds = series(values)
    to_zarr(
        chunked(ds.isel(time=[0, 0]), lazy).drop_vars("time"), store, encoding={"u": encoding}, zarr_format=zarr_format
    )
    to_zarr(chunked(ds.isel(time=[2, 3]), lazy).drop_vars("time"), store, append_dim="time")
    to_zarr(chunked(ds.isel(time=[1]), lazy), store, region={"time": slice(1, 2)})
    found, expected = read(store).u.variable, ds.u.variable
    if expected.dtype.kind == "T":  # older releases of xarray cannot compare these
        found, expected = found.astype(object), expected.astype(object)
    xr.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Categorical(["a", "bc", "a"]), ["a", "bc", "a"]),
        (pd.Categorical([3, 1, 3]), [3, 1, 3]),
        (pd.array([1, None, 3], "Int64"), [1, np.nan, 3]),
        (pd.array([1, 2**62 + 1, 3], "Int64"), [1, 2**62 + 1, 3]),
        (pd.array(["a", "b", "c"], "string"), ["a", "b", "c"]),
        (np.array([1.5, None, 3], object), [1.5, np.nan, 3]),
        (np.array([b"a", b"bc", b""], object), [b"a", b"bc", b""]),
    ],
)
def test_the_types_of_pandas(store, values, expected):
    to_zarr(series(values), store)
    np.testing.assert_array_equal(read(store).u, expected)


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["a", None]),
        pd.array([2**62 + 1, None], "Int64"),
        pd.interval_range(0, 2).array,
        pd.date_range("2026", periods=2, tz="Europe/Oslo").array,
        np.array([{}, {}]),
    ],
)
def test_what_zarr_has_no_type_for_is_refused(store, values):
    with refused(store, "'/u'"):
        to_zarr(series(values), store)


@lazy_or_not
def test_a_stored_range_of_times_does_not_wrap(store, lazy):
    encoding = {"u": {"dtype": "i4", "units": "seconds since 1970-01-01"}}
    to_zarr(series(dates("2030")), store, encoding=encoding)
    for values, culprit in [
        (dates("2039"), "2039"),
        (calendar_dates("noleap"), "calendar"),
        (np.ones(1, "m8[s]"), "units"),
    ]:
        with refused(store, f"'/u'.*{culprit}"):
            to_zarr(chunked(series(values, start=1), lazy), store, append_dim="time")


@lazy_or_not
def test_undecoded_data_is_converted(store, lazy):
    def month(number, **packing):
        time = ("time", [0, 1], {"units": f"days since 2031-{number:02}-01", "bounds": "ends"})
        variables = {"u": ("time", np.array([10, -1], "i2"), {"units": "K", **packing}), "ends": ("time", [1, 2])}
        return xr.Dataset(variables, {"time": time})

    first = month(1, scale_factor=0.5, add_offset=200.0, _FillValue=-9)
    second = month(2, scale_factor=2.0, add_offset=100.0, _FillValue=-1)
    to_zarr(chunked(first, lazy), store)
    to_zarr(chunked(second, lazy), store, append_dim="time")
    to_zarr(chunked(second, lazy), store, region="auto")
    xr.testing.assert_equal(read(store), xr.concat([xr.decode_cf(first), xr.decode_cf(second)], "time"))
    with refused(store, "'/u'.*'degC'.*'K'"):
        to_zarr(chunked(month(3, units="degC"), lazy), store, append_dim="time")


@lazy_or_not
def test_times_go_into_an_array_of_native_times(store, lazy):
    zarr.create_array(store, name="u", shape=(3,), dtype="M8[s]", dimension_names=["time"])
    to_zarr(chunked(series(dates("2026", "2027")), lazy), store, region={"time": slice(1, 3)})
    np.testing.assert_array_equal(store.array("u")[:], dates("NaT", "2026", "2027"))
    for values in (dates("2026-01-01T00:00:00.5"), [3]):
        with refused(store, "'/u'"):
            to_zarr(chunked(series(values), lazy), store, region={"time": slice(1)})


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        ([281.0, 282.0], PACKED),
        ([1.0, 2.0], {"dtype": "i2", "missing_value": -9}),
        ([1.0, 2.0], {"dtype": "i1", "_Unsigned": "true", "_FillValue": 255}),
        ([1.0, 2.0], {"_FillValue": -9999.0}),
        ([1.0, 2.0], {}),
        ([1j, 2j], {}),
        (dates("2026", "2027"), {}),
        (np.array([1, 2], "m8[s]"), {}),
    ],
)
def test_cells_that_nobody_wrote_read_as_missing(store, zarr_format, values, encoding):
    ds = series(values)
    to_zarr(ds.chunk(), store, encoding={"u": encoding}, zarr_format=zarr_format, compute=False)
    to_zarr(ds.head(time=1), store, region="auto")
    xr.testing.assert_equal(read(store), ds.where(ds.time == 0))


def test_a_block_of_another_shape_than_declared_is_refused(store):
    short = da.ones((4, 3), chunks=(2, 3)).map_blocks(lambda block: block[:1], meta=np.empty((0, 0)))
    for data in (short, xr.Dataset({"u": (("y", "x"), short)})):
        with refused(store, r"shape \(1, 3\).*declares \(2, 3\)"):
            to_zarr(data, store, "g")


def test_what_is_no_array_is_refused(store):
    group = zarr.create_group({})
    group.create_array("u", data=np.arange(3))
    for data in (group, {"a": {"b": np.ones(2)}}, None, iter([1])):
        with refused(store, "no array"):
            to_zarr(data, store, "g")


def test_masked_cells_are_never_stored_as_what_they_hide(store):
    masked = np.ma.masked_array([1.0, 2.0, 3.0], [False, True, False])
    array = zarr.create_array(store, name="a", shape=(3,), dtype="i2", fill_value=-1)
    array[:] = masked
    array.append(masked)
    array.oindex[[0]] = np.ma.masked
    assert array[:].tolist() == [-1, -1, 3, 1, -1, 3]
    with refused(store, "masked"):
        to_zarr(da.from_array(masked, chunks=2), store, "b")
    to_zarr(series(da.from_array(masked, chunks=2)), store, "c")
    np.testing.assert_array_equal(read(store, group="c").u, [1, np.nan, 3])


@lazy_or_not
def test_the_metadata_is_what_xarray_writes(store, path, tmp_path, zarr_format, lazy):
    ds = xr.Dataset(
        {
            "plain": (("time", "x"), np.ones((3, 2), "f4"), {"units": "K", "range": np.array([1, 2])}),
            "packed": ("time", [280.0, 281.0, np.nan], {}, PACKED),
            "span": ("x", np.array([1, 2], "m8[h]")),
            "day": ("time", calendar_dates("noleap")[:3]),
        },
        {"time": dates("2026-01-01", "2026-01-02", "2026-01-03"), "name": ("x", ["a", "bc"]), "level": 2},
        {"title": "größer", "count": np.int32(3)},
    )
    chunked(ds, lazy, 2).to_zarr(tmp_path / "plain.zarr", zarr_format=zarr_format)
    to_zarr(chunked(ds, lazy, 2), store, zarr_format=zarr_format)
    store.compact()

    def described(folder):
        group = zarr.open_consolidated(folder, mode="r")
        arrays = {name: array.metadata.to_dict() | {"fill_value": None} for name, array in group.arrays()}
        for array in arrays.values():
            array["attributes"].pop("units" if " since " in array["attributes"].get("units", "") else "", None)
        return json.dumps([dict(group.attrs), arrays], default=repr, indent=1, sort_keys=True).splitlines()

    assert described(path) == described(tmp_path / "plain.zarr")
    xr.testing.assert_identical(read(store), xr.load_dataset(tmp_path / "plain.zarr", engine="zarr"))


def test_a_rectilinear_grid_is_written(store):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        cells = np.arange(24).reshape(6, 4)
        array = zarr.create_array(store, name="a", shape=(6, 4), chunks=[[1, 2, 3], [4]], dtype="i8")
        array[:] = cells
        zarrjournal.to_zarr(cells, store, "b", chunks=[[1, 2, 3], [4]])
        zarrjournal.to_zarr(da.from_array(cells, chunks=((1, 2, 3), 4)), store, "c", chunks=[[1, 2, 3], [4]])
        store.compact()
        for name in "abc":
            stored = zarr.open_array(store.location, path=name)
            assert stored.write_chunk_sizes == ((1, 2, 3), (4,))
            np.testing.assert_array_equal(stored[:], cells)


@lazy_or_not
def test_a_filter_that_narrows_the_type_does_not_wrap(store, zarr_format, lazy):
    kind = numcodecs.FixedScaleOffset if zarr_format == 2 else zarr.codecs.numcodecs.FixedScaleOffset
    options = {"filters": [kind(offset=280, scale=10, dtype="f8", astype="i1")], "chunks": (2,)}
    to_zarr(chunked(series([281.04, 290.0]), lazy, 2), store, encoding={"u": options}, zarr_format=zarr_format)
    for outside in (305.0, np.nan):
        data = chunked(series([281.0, outside]), lazy, 2)
        with refused(store, f"'/u'.*cannot hold {outside}"):
            to_zarr(data, store, mode="r+")
        with refused(store, f"'/u'.*cannot hold {outside}"):
            to_zarr(data.u.data, store.array("u"))
    np.testing.assert_allclose(read(store).u, [281, 290])


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (dates("2026-01-01"), dates("2026-01-01T00:00:01")),
        (dates("NaT", "NaT"), dates("2026-01-01T00:00:01")),
        (dates(), dates("2026-01-01T00:00:01")),
        (np.array([], object), np.array(["abc"], object)),
    ],
)
def test_a_first_write_that_shows_little_leaves_room_for_later_values(store, first, later):
    to_zarr(series(first), store)
    to_zarr(series(later, start=len(first)), store, append_dim="time")
    assert read(store).u.values.tolist() == np.concatenate([first, later]).tolist()


def test_variables_without_dimensions_or_with_one_twice(store, zarr_format):
    scalars = {"a": 1.5, "b": "x", "c": dates("2026")[0], "d": ((), da.ones(())), "e": calendar_dates("noleap")[0]}
    with warnings.catch_warnings(action="ignore"):  # xarray frowns on a dimension that comes twice
        ds = xr.Dataset(scalars | {"matrix": (("x", "x"), np.eye(2))})
        to_zarr(ds, store, zarr_format=zarr_format)
        to_zarr(ds.set_coords([*scalars]), store, mode="a")
        xr.testing.assert_equal(read(store).reset_coords(), ds)


@pytest.mark.parametrize("spool", [False, True])
def test_a_write_of_many_messages_creates_and_fills_its_arrays(store, path, spool):
    names = np.array([f"cell {n}" * (1 + 30 * (n % 1000 == 7)) for n in range(600_000)], object)
    ds = xr.Dataset({"u": ("time", np.arange(600_000.0)), "name": ("time", names)})
    with zarrjournal.open(path, spool=spool) as writer:
        to_zarr(ds, writer, append_dim=None if spool else "time")
    xr.testing.assert_identical(read(store), ds)


def test_anndata_does_not_wrap_its_matrix(store):
    for matrix in (
        np.array([[1, 300]]),
        da.array([[1, 300]]),
        da.array([[1, 300]]).map_blocks(scipy.sparse.csr_matrix),
    ):
        with refused(store, "'/X"):
            to_zarr(ad.AnnData(matrix), store, dtype="u1")


def test_one_long_string_fills_a_selection(store):
    to_zarr(np.array(["", "", ""], object), store)
    store.array()[1:] = "long " * 20
    assert store.array()[:].tolist() == ["", "long " * 20, "long " * 20]
