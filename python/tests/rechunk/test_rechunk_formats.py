"""What zarr-python, xarray and TensorStore read from a copy."""

import json
import os

import numcodecs
import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr

import zarrjournal

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning")


def weather():
    rng, dims = np.random.default_rng(1), ("time", "y", "x")
    cells = rng.normal(280, 5, (6, 4, 5))
    cells[2] = cells[:, 1, 1] = np.nan
    counts = rng.integers(0, 3, (6, 4, 5))
    counts[:2] = 0  # These chunks are left out of format 3, and 0 must not become a missing value.
    dataset = xr.Dataset(
        {
            "tas": (dims, cells.astype("f4"), {"units": "K", "range": [float("nan"), 2**70]}),
            "packed": (dims, cells),
            "marked": (dims, cells.astype("f4")),
            "counts": (dims, counts),
            "wet": (dims, counts > 0),
            "wave": ("x", np.arange(5) * 1j),
            "site": ("x", np.array(["", "ab", "é", "d", "e"], object)),
            "code": ("y", np.array(["", "bb", "ç", "d"])),
            "tag": ("y", np.array([b"", b"bb", b"c", b"d"])),
            "lead": ("time", np.arange(6).astype("m8[h]")),
            "crs": ((), 0, {"name": "plate carrée"}),
            "empty": (("none", "x"), np.zeros((0, 5))),
        },
        {"time": np.arange("2000-01-01", "2000-01-07", dtype="M8[D]"), "y": [0.0, 1, 2, 3], "height": 2.0},
        {"title": "a test", "nested": {"list": [1, None]}},
    )
    encoding = {name: {"chunks": (1, 4, 5)} for name in ("tas", "packed", "marked", "counts", "wet")}
    encoding["packed"] |= {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32768}
    encoding["marked"] |= {"_FillValue": -9999.0}
    return dataset, encoding | {"time": {"chunks": (1,)}}


@pytest.mark.parametrize("new_format", [2, 3], ids=["to v2", "to v3"])
def test_xarray_reads_an_identical_tree(path, tmp_path, zarr_format, new_format):
    dataset, encoding = weather()
    tree = xr.DataTree.from_dict({"/": dataset, "a/b": xr.Dataset({"u": ("x", [0, 1, 2, 3, 4])}, attrs={"deep": 1})})
    tree.to_zarr(path, zarr_format=zarr_format, encoding={"/": encoding}, consolidated=True)
    copy = tmp_path / "copy.zarr"
    zarrjournal.rechunk(path, copy, chunks={"time": -1, "y": 2, "x": 2}, zarr_format=new_format)
    assert sorted(os.listdir(tmp_path)) == ["copy.zarr", "data.zarr"]
    for consolidated in (True, False):
        xr.testing.assert_identical(
            xr.open_datatree(copy, engine="zarr", consolidated=consolidated), xr.open_datatree(path, engine="zarr")
        )
    group = zarr.open_group(copy, mode="r", use_consolidated=True)
    assert group.metadata.zarr_format == new_format
    assert {name: group[name].chunks for name in ("tas", "time", "y", "a/b/u", "crs")} == {
        "tas": (6, 2, 2),
        "time": (6,),
        "y": (4,),
        "a/b/u": (2,),
        "crs": (),
    }
    assert len([*copy.rglob("zarr.json" if new_format == 2 else ".z*")]) == 0


@pytest.mark.parametrize(
    ("dtype", "fill"), [("i4", 0), ("u8", 2**64 - 1), ("f2", 1.5), ("c8", 1j), ("?", True), ("U2", "é"), ("S2", b"a")]
)
def test_xarray_hides_the_same_cells_in_both_formats(path, tmp_path, dtype, fill):
    group = zarr.create_group(path, zarr_format=2)
    attributes = {"_ARRAY_DIMENSIONS": ["x"], "_nczarr_attr": {}}
    u = group.create_array("u", shape=4, chunks=(2,), dtype=dtype, fill_value=fill, attributes=attributes)
    u[:2] = np.array([fill, "b" if dtype[0] in "US" else 0], dtype)
    zarrjournal.rechunk(path, tmp_path / "3.zarr", zarr_format=3)
    zarrjournal.rechunk(tmp_path / "3.zarr", tmp_path / "2.zarr", zarr_format=2)
    for name in ("3.zarr", "2.zarr"):
        assert zarr.open_array(tmp_path / name, path="u").fill_value == u.fill_value
        xr.testing.assert_identical(
            xr.open_zarr(tmp_path / name, consolidated=False).load(), xr.open_zarr(path, consolidated=False).load()
        )


NUMBERS = np.arange(24).reshape(4, 6)
ARRAYS = {
    "order F": {"zarr_format": 2, "order": "F"},
    "big-endian": {"zarr_format": 2, "dtype": ">i4", "filters": [numcodecs.Delta(">i4")]},
    "delta": {"zarr_format": 2, "filters": [numcodecs.Delta("<i4"), numcodecs.Shuffle(4)]},
    "delta on floats": {"zarr_format": 2, "dtype": "f4", "filters": [numcodecs.Delta("<f4")]},
    "bitround": {"zarr_format": 2, "dtype": "f4", "filters": [numcodecs.BitRound(2)]},
    "blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc("zstd", 3, shuffle=-1)},
    "zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "no fill": {"zarr_format": 2, "fill_value": None, "compressors": None},
    "dates": {"zarr_format": 2, "dtype": "M8[s]"},
    "records": {"zarr_format": 2, "dtype": [("a", "<i2"), ("b", "<f4")]},
    "text": {"dtype": str, "fill_value": "?"},
    "transposed shards": {"shards": (4, 6), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    "checksum": {"compressors": [zarr.codecs.BloscCodec(shuffle="bitshuffle"), zarr.codecs.Crc32cCodec()]},
    "big-endian bytes": {"serializer": zarr.codecs.BytesCodec(endian="big"), "compressors": zarr.codecs.GzipCodec()},
}


@pytest.mark.parametrize("options", ARRAYS.values(), ids=ARRAYS)
def test_cells_attributes_and_fills_carry_over(path, tmp_path, options):
    options = {"dtype": "i4", "attributes": {"a": 1}} | options
    source = zarr.create_array(path, shape=(5, 6), chunks=(2, 3), **options)
    source[:4] = NUMBERS.astype(options["dtype"])
    for number, change in enumerate([{"zarr_format": 2}, {"zarr_format": 3}, {"compressor": "gzip", "level": 1}]):
        zarrjournal.rechunk(path, tmp_path / str(number), (3, None), **change)
        copy = zarr.open_array(tmp_path / str(number), mode="r")
        np.testing.assert_array_equal(copy[...], source[...], strict=source.dtype.isnative)
        assert (copy.chunks, copy.shards, dict(copy.attrs)) == ((3, 3), None, {"a": 1})
    assert "gzip" in json.dumps(copy.metadata.to_dict(), default=str).lower()


def test_codecs_carry_over_and_tensorstore_reads_both_formats(path, tmp_path):
    blosc = numcodecs.Blosc("zstd", 3, shuffle=2)
    zarr.create_array(path, data=NUMBERS, chunks=(1, 6), zarr_format=2, compressors=blosc, order="F")
    zarrjournal.rechunk(path, tmp_path / "3", (2, 2), shards=(-1, 4), zarr_format=3)
    zarrjournal.rechunk(tmp_path / "3", tmp_path / "2", zarr_format=2)
    sharded, back = zarr.open_array(tmp_path / "3"), zarr.open_array(tmp_path / "2")
    assert (sharded.chunks, sharded.shards, back.chunks, back.compressors) == ((2, 2), (4, 4), (2, 2), (blosc,))
    for name, driver in (("2", "zarr"), ("3", "zarr3")):
        opened = tensorstore.open({"driver": driver, "kvstore": f"file://{tmp_path / name}"}).result()
        np.testing.assert_array_equal(opened.read().result(), NUMBERS)


def test_a_codec_that_is_unknown_is_copied_or_refused_by_name(path, tmp_path):
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("odd", data=NUMBERS[0], compressors=numcodecs.LZMA())
    group.create_array("u", data=NUMBERS)
    with pytest.raises(zarrjournal.UnsupportedError, match=r'"/odd".*lzma'):
        zarrjournal.rechunk(path, tmp_path / "copy.zarr", 2)
    assert os.listdir(tmp_path) == ["data.zarr"]
    zarrjournal.rechunk(path, tmp_path / "copy.zarr", (2, 2))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "copy.zarr", path="odd")[:], NUMBERS[0])
