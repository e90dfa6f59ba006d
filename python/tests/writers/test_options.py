"""An option that `to_zarr` accepts takes effect, and the calls that users expect to work do."""

from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from writer_support import chunked, dates, lazy_or_not, read, refused, series
from zarr.codecs import BloscCodec

import zarrjournal
from zarrjournal import to_zarr

GRID = xr.Dataset({"u": (("time", "lat"), np.arange(72.0).reshape(12, 6))}, {"time": np.arange(12)})


def grid_of(store, name="u"):
    array = zarr.open_array(store, path=name)
    return (array.chunks, array.shards) if array.shards else array.chunks


@pytest.mark.parametrize(
    ("stored", "change", "expected"),
    [
        ({}, lambda ds: ds.chunk(time=-1, lat=1), (12, 1)),
        ({}, lambda ds: ds.isel(time=slice(1, None)), (2, 3)),
        ({}, lambda ds: ds.head(time=1), (2, 3)),
        ({}, lambda ds: ds.transpose(), (3, 2)),
        ({}, lambda ds: ds.compute().isel(time=0), (3,)),
        ({"shards": (4, 6)}, lambda ds: ds, ((2, 3), (4, 6))),
        ({"shards": (4, 6)}, lambda ds: ds.chunk(time=5, lat=1), (5, 1)),
    ],
)
def test_inherited_chunks_last_until_the_data_is_rechunked(store, tmp_path, stored, change, expected):
    GRID.to_zarr(tmp_path / "a.zarr", encoding={"u": {"chunks": (2, 3), **stored}})
    data = change(xr.open_zarr(tmp_path / "a.zarr"))
    to_zarr(data, store)
    assert grid_of(store) == expected
    xr.testing.assert_identical(read(store), data.compute())


def test_chunks_that_the_caller_put_into_an_encoding_stand(store, tmp_path):
    GRID.to_zarr(tmp_path / "a.zarr", encoding={"u": {"chunks": (2, 3)}})
    data = xr.open_zarr(tmp_path / "a.zarr")
    data.u.encoding["chunks"] = (6, 2)
    to_zarr(data, store)
    assert grid_of(store) == (6, 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chunks": {"time": -1, "lat": 2}}, (12, 2)),
        ({"chunks": {"time": 5}}, (5, 3)),
        ({"chunks": (5, 2)}, (5, 2)),
        ({"chunks": 2, "shards": {"time": 4}}, ((2, 2), (4, 6))),
        ({"shards": (6, 4)}, ((3, 4), (6, 4))),
        ({"chunks": 2, "encoding": {"u": {"chunks": (-1, 1)}}}, (12, 1)),
    ],
)
def test_chunks_and_shards_for_a_dataset(store, options, expected):
    for mode in ("w", "r+"):
        to_zarr(GRID.chunk(3), store, mode=mode, **options)
        assert grid_of(store) == expected
    xr.testing.assert_identical(read(store), GRID)


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (3, 3)},
        {"shards": (4, 6)},
        {"dtype": "f4"},
        {"fill_value": 7},
        {"compressors": None},
        {"zarr_format": 2},
        {"dimension_names": ("a", "b")},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_an_existing_array_lacks_are_refused(store, options):
    usual = {"chunks": (2, 3), "dtype": "f8", "fill_value": np.nan, "compressors": BloscCodec(), "zarr_format": 3}
    for note in ("first", "second"):
        to_zarr(GRID.u.values, store, "u", attributes={note: 1}, **usual)
    assert dict(zarr.open_array(store, path="u").attrs) == {"first": 1, "second": 1}
    with refused(store, next(iter(options))):
        to_zarr(-GRID.u.values, store, "u", **options)


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"chunks": {"time": 3}}, "chunks"),
        ({"chunks": {"tiem": 3}}, "tiem"),
        ({"encoding": {"u": {"chunks": (3, 3)}}}, "chunks"),
        ({"encoding": {"u": {"dtype": "f4"}}}, "dtype"),
        ({"encoding": {"u": {"scale_factor": 0.1}}}, "scale_factor"),
        ({"encoding": {"u": {"_FillValue": -1}}}, "_FillValue"),
        ({"encoding": {"u": {"chunk": (3, 3)}}}, "chunk'"),
        ({"encoding": {"w": {}}}, "'w'"),
        ({"zarr_format": 2}, "format 3"),
        ({"chunk": 3}, "unknown options"),
        ({"path": "a", "group": "b"}, "give one"),
    ],
)
def test_options_that_an_existing_dataset_lacks_are_refused(store, options, culprit):
    to_zarr(GRID, store, chunks=(2, 3))
    with refused(store, culprit):
        to_zarr(-GRID, store, mode="a", **options)


def test_empty_chunks_cannot_be_asked_for(store):
    for data, options in [(GRID, {"write_empty_chunks": True}), (np.ones(2), {"config": {"write_empty_chunks": True}})]:
        with refused(store, "write_empty_chunks", zarrjournal.UnsupportedError):
            to_zarr(data, store, **options)


def test_metadata_is_consolidated_as_asked(store, zarr_format):
    to_zarr(GRID, store, "g", consolidated=False, zarr_format=zarr_format)
    to_zarr(GRID, store, "g", region="auto")
    assert zarr.open_group(store, mode="r").metadata.consolidated_metadata is None
    to_zarr(GRID, store, "g", append_dim="time", consolidated=True)
    assert read(store, group="g", consolidated=True).sizes["time"] == 24


@lazy_or_not
def test_one_call_serves_the_first_append_and_all_later_ones(store, zarr_format, lazy):
    def day(number):
        variables = {"u": ("time", [280.0 + number]), "name": ("time", ["x" * (number + 1)]), "depth": ("z", [1, 2])}
        time = dates("2026-01-01") + number * np.timedelta64(90, "m")
        return xr.Dataset(variables, {"time": time}, {"title": "days"})

    encoding = {"u": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1, "chunks": (100,)}}

    def append(number):
        return to_zarr(
            chunked(day(number), lazy),
            store,
            append_dim="time",
            encoding=encoding,
            zarr_format=zarr_format,
            key=str(number % 6),
        )

    with ThreadPoolExecutor(4) as pool:
        places = [*pool.map(append, [0, 0, 1, 2, 3, 4, 5])]
    assert sorted({place.start for place in places}) == [*range(6)]
    expected = xr.concat(map(day, range(6)), "time", data_vars="minimal")
    xr.testing.assert_identical(read(store, consolidated=True).sortby("time"), expected)


def test_an_append_creates_an_array(store):
    assert to_zarr(np.ones((2, 3)), store, "u", append_dim=1) == slice(0, 3)
    assert to_zarr(da.zeros((2, 1)), store, "u", append_dim=-1) == slice(3, 4)
    assert store.array("u")[0].tolist() == [1, 1, 1, 0]


def test_an_append_may_state_its_fill_value(store, zarr_format):
    to_zarr(series([1.0, -9.0], _FillValue=-9.0), store, zarr_format=zarr_format)
    to_zarr(series([-9.0, 2.0], start=2, _FillValue=-9.0), store, append_dim="time")
    to_zarr(series([-1.0, 3.0], start=4, _FillValue=-1.0), store, append_dim="time")
    np.testing.assert_array_equal(read(store).u, [1, np.nan, np.nan, 2, np.nan, 3])


def test_a_source_of_the_other_format(store, tmp_path, zarr_format):
    ds = GRID.assign(name=("lat", np.array([*"abcdef"], object)))
    other = (
        {"compressors": BloscCodec(), "shards": (4, 6)}
        if zarr_format == 2
        else {"compressors": numcodecs.Blosc(), "filters": numcodecs.Delta("f8")}
    )
    ds.to_zarr(tmp_path / "a.zarr", zarr_format=5 - zarr_format, encoding={"u": {"chunks": (2, 3), **other}})
    to_zarr(xr.open_zarr(tmp_path / "a.zarr"), store, zarr_format=zarr_format)
    xr.testing.assert_identical(read(store, zarr_format=zarr_format), ds)


def test_new_nodes_take_the_store_s_format(store):
    to_zarr(GRID, store, zarr_format=2)
    to_zarr(GRID, store, "g")
    to_zarr(np.ones(2), store, "h/u")
    assert zarr.open_group(store)["h/u"].metadata.zarr_format == zarr.open_group(store)["g"].metadata.zarr_format == 2


@lazy_or_not
def test_a_codec_that_journald_lacks(store, lazy):
    encoding = {"u": {"compressors": numcodecs.LZMA(), "chunks": (3, 3)}}
    to_zarr(chunked(GRID, lazy, 3), store, encoding=encoding, zarr_format=2)
    xr.testing.assert_identical(read(store), GRID)
    with refused(store, "whole chunks", zarrjournal.UnsupportedError):
        to_zarr(-GRID.chunk(2), store, encoding=encoding, zarr_format=2, mode="w")


def test_a_message_labels_the_version(store, path):
    to_zarr(GRID, path, message="first")
    to_zarr(GRID.chunk(3), store, mode="w", message="second")
    to_zarr(GRID.chunk(3), store, "g", compute=False, message="third").compute()
    assert [version.get("message") for version in store.log()[:3]] == ["third", "second", "first"]
    with store.job("run") as job, refused(store, r"store\.compact"):
        to_zarr(GRID, job, mode="w", message="lost")


@pytest.mark.parametrize(
    ("data", "culprit"),
    [
        (GRID.assign_attrs(when=np.datetime64("2026")), "attribute 'when'"),
        (GRID.assign(u=GRID.u.assign_attrs(raw=b"x")), "attribute 'raw' of '/u'"),
        (GRID.rename(u="a/b"), "'a/b'"),
        (GRID.rename(u=3), "3 cannot name"),
        (GRID.stack(cell=["time", "lat"]), "reset_index"),
    ],
)
def test_what_zarr_cannot_spell_is_refused(store, data, culprit):
    with refused(store, culprit):
        to_zarr(data, store)
