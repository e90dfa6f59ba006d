"""Moves and drops, where they meet handles, versions and other tools."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs.numcodecs import LZMA

import zarrjournal
from zarrjournal import (
    AlreadyExistsError,
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
    StaleHandleError,
    UnsupportedError,
    to_zarr,
)


def rows(start, stop):
    time = np.arange(start, stop)
    return xr.Dataset({"tas": (("time", "x"), time[:, None] * 10.0 + [1, 2])}, {"time": time, "x": [0, 1]})


@pytest.fixture
def archive(store):
    """Days 10 to 21, compacted, in chunks of four."""
    to_zarr(rows(10, 22), store, encoding={"tas": {"chunks": (4, 1)}, "time": {"chunks": (4,)}})
    store.compact()
    return store


def on_disk(store, **options):
    store.compact()
    return xr.load_dataset(store.location, engine="zarr", consolidated=True, **options)


def chunk_files(path):
    return {file.stat().st_ino for file in path.rglob("*") if file.is_file() and "c" in file.relative_to(path).parts}


def test_moving_and_dropping_or_inserting_whole_chunks_store_no_chunk(archive, path):
    before, first = chunk_files(path), archive.version
    if (path / "tas/c/0/0").stat().st_nlink == 1:
        pytest.skip("only hard links show that a file is the same")
    archive.drop("time", slice(0, 4))
    archive.move("tas", "t2m")
    xr.testing.assert_equal(on_disk(archive), rows(14, 22).rename(tas="t2m"))
    after = chunk_files(path)
    assert len(before - after) == 3
    assert after < before
    to_zarr(rows(0, 4).rename(tas="t2m"), archive, upsert_dim="time")
    xr.testing.assert_equal(on_disk(archive), xr.concat([rows(0, 4), rows(14, 22)], "time").rename(tas="t2m"))
    assert after < chunk_files(path)
    archive.restore(first)
    xr.testing.assert_equal(on_disk(archive), rows(10, 22))


def test_a_month_leaves_or_joins_a_rectilinear_grid_with_its_chunk(store, path):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        to_zarr(rows(31, 121), store, encoding={"tas": {"chunks": ([28, 31, 31], 2)}})
        store.compact()
        last = (path / "tas/c/2/0").read_bytes()
        to_zarr(rows(0, 31), store, upsert_dim="time")
        to_zarr(rows(121, 151), store, append_dim="time")
        store.drop("time", slice(31, 60))
        store.compact()
        tas = zarr.open_array(path, path="tas")
        assert tas.write_chunk_sizes[0] == (31, 30, 31, 30)
        assert (path / "tas/c/2/0").read_bytes() == last
        np.testing.assert_array_equal(tas[:], np.concatenate([rows(0, 31).tas, rows(60, 151).tas]))
        store.drop("time", slice(0, 1))
        tas = zarr.open_array(store, path="tas")
        store.drop("time", slice(0, 1))
        tas.append(rows(151, 152).tas.values)
        assert store.array("tas")[-1].tolist() == [1511, 1512]


def test_coverage_moves_with_the_cells(store):
    zarr.create_array(store, name="u", shape=(10,), chunks=(4,), dtype="i4", dimension_names=["t"])[3:6] = 0
    for compacts in False, True:
        store.drop("t", slice(0, 1))
        store.move("u", "v")
        store.move("v", "u")
        if compacts:
            store.compact()
        assert store.array("u").missing() == [(slice(0, 2 - compacts),), (slice(5 - compacts, 9 - compacts),)]


def test_a_write_that_a_shrink_cuts_off_after_a_move_hides_no_stored_cell(store, plain):
    zarr.create_array(store, name="u", data=np.array([1, 2, 3, 4]), chunks=(4,))
    store.compact()
    store.array("u")[2:] = 9
    store.move("u", "v")
    zarr.open_array(store, path="v").resize((2,))
    assert store.array("v")[:].tolist() == plain("v")[:].tolist() == [1, 2]


@pytest.mark.parametrize("shift", ["drop", "insert", "move"])
def test_no_handle_from_before_reads_or_writes_the_wrong_row(archive, shift):
    fast, python, lazy = archive.array("tas"), zarr.open_group(archive)["tas"], xr.open_zarr(archive, chunks=None)
    job = archive.job("earlier", commit=False)
    job.array("tas")[5] = 0
    match shift:
        case "drop":
            archive.drop("time", slice(0, 1))
        case "insert":
            to_zarr(rows(3, 4), archive, upsert_dim="time")
        case "move":
            archive.move("tas", "old")
            to_zarr(rows(10, 22), archive, mode="a")
    expected = on_disk(archive)
    for use in (
        lambda: fast.write(5, 0),
        lambda: python.__setitem__(5, 0),
        lambda: python.resize((3, 2)),
        lambda: fast[5],
        lambda: python[5],
        lambda: lazy.tas.sel(time=15).values,
        job.commit,
    ):
        with pytest.raises(StaleHandleError):
            use()
    job.abort()
    xr.testing.assert_equal(on_disk(archive), expected)


def test_a_handle_from_before_a_drop_appends_only_along_that_axis(archive):
    tas = archive.array("tas")
    archive.drop("time", slice(0, 2))
    with pytest.raises(StaleHandleError, match="shifted"):
        tas.append(np.zeros((12, 1)), axis=1)
    assert tas.append([[7, 8]]) == slice(10, 11)
    archive.drop("x", slice(0, 1))
    with pytest.raises(StaleHandleError):
        tas.append([[7, 8]])


def test_an_upsert_at_the_end_leaves_handles_as_they_are(archive):
    tas = archive.array("tas")
    to_zarr(rows(21, 24), archive, upsert_dim="time")
    assert tas[12].tolist() == [221, 222]


def test_a_spooled_write_is_refused_once_its_rows_have_shifted(archive, path):
    with zarrjournal.open(path, spool=True) as spool:
        tas = spool.array("tas")
        tas[5] = 0
        archive.drop("time", slice(0, 1))
        with pytest.raises(StaleHandleError):
            tas[6] = 0
    assert on_disk(archive).tas.sel(time=[15, 16], x=0).values.tolist() == [0, 161]


def test_a_job_does_not_drop_what_others_wrote_meanwhile(archive):
    job = archive.job("roll", commit=False)
    job.drop("time", slice(0, 2))
    to_zarr(rows(0, 1), archive, upsert_dim="time")
    with pytest.raises(ConflictError, match="would erase"):
        job.commit()


def test_a_drop_with_a_key_applies_once(archive):
    assert [archive.drop("time", slice(0, 2), key="monday") for _ in range(2)] == [2, 0]
    with pytest.raises(ConflictError, match="monday"):
        archive.drop("time", slice(0, 3), key="monday")
    assert archive.drop("time", slice(50, 2**70)) == 0
    xr.testing.assert_equal(on_disk(archive), rows(12, 22))


def test_a_group_moves_with_all_that_is_in_it(store, zarr_format):
    to_zarr(rows(0, 3).assign_attrs(title="sea"), store, "ocean", zarr_format=zarr_format)
    store.set_sync("ocean/README", zarr.buffer.default_buffer_prototype().buffer.from_bytes(b"hello"))
    store.move("/ocean", "2031/surface/")
    assert store.get_sync("2031/surface/README").to_bytes() == b"hello"
    xr.testing.assert_identical(on_disk(store, group="2031/surface"), rows(0, 3).assign_attrs(title="sea"))
    assert [*zarr.open_consolidated(store.location)] == ["2031"]
    assert not os.path.exists(f"{store.location}/ocean")


def test_a_tag_shares_no_file_with_the_chunks_that_were_moved(archive, path):
    archive.tag("before")
    archive.move("tas", "t2m")
    archive.compact()
    for file in (path / "t2m/c").rglob("*"):
        if file.is_file():
            file.write_bytes(bytes(file.stat().st_size))
    with zarrjournal.open(path, version="before") as old:
        xr.testing.assert_equal(xr.load_dataset(old, engine="zarr"), rows(10, 22))


def test_an_edit_before_a_drop_is_shifted_with_the_rest(archive, path):
    zarr.open_array(path, path="tas")[5] = 0
    archive.drop("time", slice(0, 1))
    assert on_disk(archive).tas.sel(time=15).values.tolist() == [0, 0]


@pytest.mark.parametrize("keep", ["writes", "edits"])
def test_an_edit_under_a_waiting_drop_keeps_all_of_the_drop_or_none(archive, path, keep):
    archive.drop("time", slice(0, 1))
    zarr.open_array(path, path="tas")[5] = 0
    with pytest.raises(ConflictError):
        archive.compact()
    archive.resolve(keep)
    edited = rows(10, 22)
    edited.tas[5] = 0
    xr.testing.assert_equal(on_disk(archive), edited if keep == "edits" else rows(11, 22))


def test_a_copy_of_the_store_goes_on_with_the_shifts_that_wait(archive, path, tmp_path):
    archive.drop("time", slice(0, 1))
    for suffix in "", ".journal":
        shutil.copytree(f"{path}{suffix}", tmp_path / f"copy.zarr{suffix}", ignore=shutil.ignore_patterns("*.sock"))
    with zarrjournal.open(tmp_path / "copy.zarr") as copy:
        xr.testing.assert_equal(on_disk(copy), rows(11, 22))


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
def test_chunks_in_a_foreign_codec_are_dropped_only_whole(store):
    settings = {"chunks": (2,), "compressors": LZMA(), "dimension_names": ["t"]}
    zarr.create_array(store, name="u", data=np.arange(7), **settings)
    with pytest.raises(UnsupportedError, match="drop whole chunks"):
        store.drop("t", slice(0, 3))
    store.drop("t", slice(2, 4))
    store.move("u", "v")
    store.compact()
    assert zarr.open_array(store.location, path="v")[:].tolist() == [0, 1, 4, 5, 6]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda store: store.move("tas", "time"), AlreadyExistsError, "already"),
        (lambda store: store.move("tas", "x/tas"), AlreadyExistsError, "only groups have members"),
        (lambda store: store.move("tas", "tas/old"), InvalidArgumentError, "into itself"),
        (lambda store: store.move("tas/c", "c"), NotFoundError, "no array or group"),
        (lambda store: store.move("/", "all"), InvalidArgumentError, "root"),
        (lambda store: store.move("tas", "../tas"), InvalidArgumentError, "no path"),
        (lambda store: store.move("tas", "zarr.json"), AlreadyExistsError, "both a file and a folder"),
        (lambda store: store.drop("date", slice(1)), NotFoundError, "no array"),
        (lambda store: store.drop("time", 3), InvalidArgumentError, "takes a slice"),
        (lambda store: store.drop("time", slice(0, 4, 2)), InvalidArgumentError, "takes a slice"),
        (lambda store: store.drop("time", slice("2031-01", "2031-02")), InvalidArgumentError, "slice_indexer"),
    ],
)
def test_bad_input_is_refused(archive, call, error, message):
    with pytest.raises(error, match=message):
        call(archive)
    assert archive.status().waiting_writes == 0


def test_every_version_of_a_rolling_archive_reads_exactly(store, path):
    """Its chunks are large enough for old ones to be kept as differences from those that are renamed."""
    fields = np.random.default_rng(1).normal(size=(20, 20_000)).round(2)
    name, first, versions = "tas", 0, {}
    for day in range(20):
        data = xr.Dataset({name: (("time", "x"), fields[day : day + 1])}, {"time": [day]})
        to_zarr(data, store, upsert_dim="time", encoding={name: {"chunks": (6, 20_000)}})
        if day in (8, 15):
            store.compact()
            first += store.drop("time", slice(0, 6))
        if day == 10:
            store.compact()
            store.move(name, name := "t2m")
        versions[store.compact()] = name, fields[first : day + 1]
    store.restore(restored := [*versions][7])
    versions[store.version] = versions[restored]
    store.gc()
    store.verify()
    for version, (name, expected) in versions.items():
        with zarrjournal.open(path, version=version) as old:
            np.testing.assert_array_equal(old.array(name)[:], expected)
