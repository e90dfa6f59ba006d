"""Small arrays at the corners of the Zarr formats, with the exact bytes and keys that must result."""

import json
from concurrent.futures import ThreadPoolExecutor

import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from numpy.testing import assert_array_equal
from zarr import codecs

import zarrjournal

both_formats = pytest.mark.parametrize("zarr_format", [2, 3])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


def write_in_parallel(store, writes):
    def write(region, values):
        store.array("/")[region] = values

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(write, *zip(*writes, strict=True)))


def write(path, *writes):
    with zarrjournal.open(path) as store:
        write_in_parallel(store, writes)


def read(path):
    return zarr.open_array(path, mode="r")[...]


def chunk_keys(path):
    keys = (str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    return sorted(key for key in keys if key not in ("zarr.json", ".zarray", ".zattrs"))


def edit_document(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_writers_share_a_shard_across_a_compaction(path):
    zarr.create_array(path, shape=(8, 8), shards=(8, 8), chunks=(2, 2), dtype="i4")
    expected = np.arange(1, 65, dtype="i4").reshape(8, 8)
    regions = [np.s_[y : y + 2, x : x + 2] for y in range(0, 8, 2) for x in range(0, 8, 2)]
    with zarrjournal.open(path) as store:
        for half in regions[::2], regions[1::2]:
            write_in_parallel(store, [(region, expected[region]) for region in half])
            store.compact()
    assert_array_equal(read(path), expected)


def test_files_do_not_grow_with_the_number_of_writes(path):
    zarr.create_array(path, shape=(10_000,), shards=(1000,), chunks=(10,), dtype="i4")
    with zarrjournal.open(path) as store:
        with store.array("/").buffered() as array:
            for cell in range(10_000):
                array[cell] = cell
        assert sum(file.is_file() for file in path.parent.rglob("*")) < 100
    assert_array_equal(read(path), np.arange(10_000))
    assert len(chunk_keys(path)) == 10


@pytest.mark.parametrize(
    ("dtype", "fill", "rest"), [("<f4", None, 0), ("<M8[s]", "NaT", "NaT"), ("<M8[s]", -(2**63), "NaT")]
)
def test_a_fill_value_keeps_its_meaning_and_spelling(path, dtype, fill, rest):
    zarr.create_array(path, shape=(4,), chunks=(4,), dtype=dtype, zarr_format=2)
    edit_document(path / ".zarray", fill_value=fill)
    document = (path / ".zarray").read_bytes()
    write(path, (np.s_[1:2], np.array([5], dtype)))
    assert_array_equal(read(path), np.array([rest, 5, rest, rest], dtype))
    assert (path / ".zarray").read_bytes() == document


@pytest.mark.parametrize(("fill", "keys"), [(0, []), (None, ["0"])])
def test_a_chunk_of_fill_values_is_left_out_unless_the_fill_is_null(path, fill, keys):
    zarr.create_array(path, shape=(4,), chunks=(4,), dtype="i4", fill_value=fill, zarr_format=2)[:2] = 1
    write(path, (np.s_[:2], 0))
    assert chunk_keys(path) == keys


@both_formats
def test_big_endian_chunks(path, zarr_format):
    layout = {"serializer": codecs.BytesCodec(endian="big")} if zarr_format == 3 else {}
    zarr.create_array(path, shape=(2,), dtype=">u2", fill_value=1, compressors=None, zarr_format=zarr_format, **layout)
    write(path, (np.s_[:1], np.array([258], "<u2")))
    assert (path / chunk_keys(path)[0]).read_bytes() == bytes([1, 2, 0, 1])


def test_fortran_order_chunks(path):
    zarr.create_array(path, shape=(2, 3), dtype="u1", order="F", compressors=None, zarr_format=2)
    write(path, (0, np.array([0, 1, 2], "u1")), (1, np.array([3, 4, 5], "u1")))
    assert (path / "0.0").read_bytes() == bytes([0, 3, 1, 4, 2, 5])


@pytest.mark.parametrize(("zarr_format", "name", "key"), [(2, "v2", "1/0"), (3, "default", "c.1.0")])
def test_the_other_key_separator(path, zarr_format, name, key):
    keys = {"name": name, "separator": key[1]}
    zarr.create_array(path, shape=(4, 4), chunks=(2, 2), dtype="i4", chunk_key_encoding=keys, zarr_format=zarr_format)
    write(path, (np.s_[2:4, 0:2], 1))
    assert chunk_keys(path) == [key]


def test_delta_on_integers_is_exact(path):
    zarr.create_array(path, shape=(8,), dtype="i4", filters=[numcodecs.Delta("i4")], zarr_format=2)
    values = [2**31 - 1, -(2**31), 7, -7]
    write(path, (np.s_[4:], np.array(values, "i4")))
    assert read(path).tolist() == [0, 0, 0, 0, *values]


@pytest.mark.parametrize("codec", [numcodecs.Delta("f8"), numcodecs.LZMA()], ids=lambda codec: codec.codec_id)
def test_an_inexact_or_unknown_codec_takes_only_whole_chunks(path, codec):
    zarr.create_array(path, shape=(8,), dtype="f8", fill_value=np.nan, filters=[codec], zarr_format=2)
    with zarrjournal.open(path) as store:
        with pytest.raises(zarrjournal.UnsupportedError, match=codec.codec_id):
            store.array("/")[4:] = np.arange(4.0)
        store.compact()
        assert chunk_keys(path) == []
        zarr.open_array(store)[:] = np.arange(8.0)
    assert_array_equal(read(path), np.arange(8.0))


def test_bitround_reads_the_same_before_and_after_compaction(path):
    codec = numcodecs.BitRound(5)
    zarr.create_array(path, shape=(64,), dtype="f4", fill_value=-9999, filters=[codec], zarr_format=2)
    values = np.random.default_rng(1).normal(size=40).astype("f4")
    expected = np.concatenate([codec.decode(codec.encode(values)), np.full(24, -9999)])
    with zarrjournal.open(path) as store:
        store.array("/")[:40] = values
        assert_array_equal(store.array("/")[...], expected)
    assert_array_equal(read(path), expected)


@both_formats
def test_an_empty_array_takes_an_empty_write_and_grows(path, zarr_format):
    zarr.create_array(path, shape=(0, 3), chunks=(2, 3), dtype="i4", zarr_format=zarr_format)
    with zarrjournal.open(path) as store:
        store.array("/")[:] = np.empty((0, 3), "i4")
        store.array("/").append(np.array([[1, 2, 3]], "i4"))
    assert read(path).tolist() == [[1, 2, 3]]


@both_formats
def test_an_array_without_dimensions(path, zarr_format):
    zarr.create_array(path, shape=(), dtype="i4", zarr_format=zarr_format)
    write(path, ((), 5))
    assert read(path) == 5


@both_formats
def test_writers_share_a_chunk_of_strings(path, zarr_format):
    zarr.create_array(path, shape=(3,), chunks=(3,), dtype=str, zarr_format=zarr_format)
    write(path, (0, "ab"), (2, "größer"))
    assert read(path).tolist() == ["ab", "", "größer"]


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 1, 0)])
@pytest.mark.filterwarnings("ignore:.*partial reads")
def test_a_transposed_shard(path, order):
    shard = codecs.ShardingCodec(
        chunk_shape=(2, 1, 3), codecs=[codecs.TransposeCodec(order=(1, 0, 2)), codecs.BytesCodec()]
    )
    layout = {"filters": [codecs.TransposeCodec(order=order)], "serializer": shard, "compressors": None}
    expected = np.arange(6 * 12 * 18, dtype="i2").reshape(6, 12, 18)
    zarr.create_array(path, shape=expected.shape, chunks=expected.shape, dtype="i2", **layout)[...] = expected
    expected[1:4, 5:, 2:9] *= -1
    write(path, (np.s_[1:4, 5:, 2:9], expected[1:4, 5:, 2:9]))
    assert_array_equal(read(path), expected)


@both_formats
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidated_metadata_follows_an_append(path, zarr_format):
    dataset = xarray.Dataset({"u": ("t", [1.0, 2.0], {"missing": np.nan, "id": 2**70})})
    xarray.DataTree.from_dict({"a/b": dataset}).to_zarr(path, zarr_format=zarr_format, consolidated=True)
    with zarrjournal.open(path) as store:
        store.array("a/b/u").append(np.array([3.0]))
    with xarray.open_datatree(path, engine="zarr", consolidated=True) as tree:
        assert tree["a/b/u"].values.tolist() == [1, 2, 3]
        assert tree["a/b/u"].attrs["id"] == 2**70
        assert np.isnan(tree["a/b/u"].attrs["missing"])


@both_formats
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_arrays_that_grow_in_one_batch_are_seen_together_with_their_consolidated_metadata(path, zarr_format):
    def rows(start, stop):
        return xarray.Dataset({name: ("t", np.arange(start, stop) + 1) for name in "ab"})

    def lengths(source, consolidated):
        group = zarr.open_group(source, mode="r", use_consolidated=consolidated)
        assert all(group[name][:].all() for name in "ab")
        return {group[name].shape for name in "ab"}

    rows(0, 4).to_zarr(path, zarr_format=zarr_format, consolidated=True)
    with zarrjournal.open(path) as store, ThreadPoolExecutor(1) as pool:
        appends = [pool.submit(zarrjournal.to_zarr, rows(n, n + 2), store, append_dim="t") for n in range(4, 24, 2)]
        for append in appends:
            while True:
                assert len(lengths(store, True)) == 1
                with zarrjournal.open(path, version=store.compact()) as pinned:
                    assert len(lengths(pinned, True) | lengths(pinned, False)) == 1
                if append.done():
                    break
            append.result()
    assert lengths(path, True) == lengths(path, False) == {(24,)}


def test_a_damaged_shard_is_named(path):
    zarr.create_array(path, shape=(8,), shards=(4,), chunks=(2,), dtype="i4")[:] = 1
    shard = path / "c/1"
    shard.write_bytes(shard.read_bytes()[:-1])
    with zarrjournal.open(path) as store, pytest.raises(zarrjournal.DamagedError, match="c/1"):
        store.array("/")[...]
