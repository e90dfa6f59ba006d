"""Sources with journals, mistakes, interruptions and Dask."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import zarr

import zarrjournal
import zarrjournal_bin

CELLS = np.arange(8 * 64 * 64, dtype="f8").reshape(8, 64, 64)
SERIES = {"time": -1, "y": 8, "x": 16}


@pytest.fixture
def maps(path):
    zarr.create_group(path).create_array("u", data=CELLS, chunks=(1, 64, 64), dimension_names=["time", "y", "x"])
    return path


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copies" / "copy.zarr"


def cells(location, name="u"):
    return zarr.open_array(location, path=name, mode="r")[...]


def files(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if "copies" not in file.parts}


@pytest.mark.parametrize("journaled", [False, True], ids=["plain", "journaled"])
def test_a_source_is_only_read(maps, copy, journaled):
    if journaled:
        with zarrjournal.open(maps) as store:
            store.array("u")[0] = CELLS[0]
        with zarrjournal.open(maps, spool=True) as store:
            store.array("u")[1] = CELLS[1]
            store.compact()
    before = files(maps.parent)
    zarrjournal.rechunk(maps, copy, SERIES, memory="64KiB")
    assert files(maps.parent) == before
    assert os.listdir(copy.parent) == ["copy.zarr"]
    np.testing.assert_array_equal(cells(copy), CELLS)


@pytest.mark.parametrize("how", ["closed", "open", "spooled", "one array"])
def test_waiting_writes_are_copied(maps, copy, how):
    zarrjournal.open(maps).close()
    with zarrjournal.open(maps, compact=False, spool=how == "spooled") as store:
        store.array("u")[0, 0, 0] = -1
        if how == "open":
            zarrjournal.rechunk(store, copy, SERIES)
    if how != "open":
        zarrjournal.rechunk(maps / "u" if how == "one array" else maps, copy, SERIES)
    assert cells(copy, "" if how == "one array" else "u")[0, 0, :2].tolist() == [-1, 1]


def test_a_version_is_copied_and_a_journal_is_left_if_asked_for(maps, copy):
    with zarrjournal.open(maps) as store:
        store.tag("first")
        store.array("u")[0] = -1
    with zarrjournal.open(maps, version="first") as pinned:
        zarrjournal.rechunk(pinned, copy, SERIES, journal=True)
    with zarrjournal.open(copy, version=0) as first:
        np.testing.assert_array_equal(first.array("u")[...], CELLS)
    with pytest.raises(zarrjournal.NotFoundError, match=r"store\.log"):
        zarrjournal.rechunk(maps, copy.parent / "other.zarr", SERIES, version="none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunks": {"tiem": 1}}, r'"tiem".*\["time" "x" "y"\]'),
        ({"chunks": {"time": 0}}, "0 long"),
        ({"chunks": {"time": -2}}, "-2 long"),
        ({"chunks": "auto"}, "whole numbers"),
        ({"chunks": (1, 2)}, "2 dimensions"),
        ({"chunks": {"y": 4}, "shards": {"y": 6}}, "whole chunks"),
        ({"shards": {"time": 2}, "zarr_format": 2}, "no shards"),
        ({"compressor": "zip"}, "no compressor"),
        ({"level": 3}, "needs a compressor"),
        ({"zarr_format": 4}, "no Zarr format"),
        ({"memory": 512}, "size of memory"),
        ({"storage_options": {"anon": True}}, "is a folder"),
    ],
    ids=str,
)
def test_a_mistake_creates_nothing(maps, copy, options, message):
    with pytest.raises(zarrjournal.InvalidArgumentError, match=message):
        zarrjournal.rechunk(maps, copy, **options)
    assert not copy.parent.exists()


def test_places_that_will_not_do(maps, copy):
    zarrjournal.rechunk(maps, copy)
    before = files(maps.parent)
    with pytest.raises(zarrjournal.AlreadyExistsError):
        zarrjournal.rechunk(maps, copy, SERIES)
    (copy.parent / "link").symlink_to(maps)
    for inside in (maps, maps / "u" / "copy", copy.parent / "link" / "copy"):
        with pytest.raises(zarrjournal.InvalidArgumentError, match="in the store itself"):
            zarrjournal.rechunk(maps, inside, SERIES)
    with pytest.raises(zarrjournal.NotFoundError):
        zarrjournal.rechunk(maps.parent / "none.zarr", copy.parent / "other.zarr")
    assert files(maps.parent) == before


def test_any_name_of_a_dimension_will_do(path, copy):
    names = ['a,b="c"', " d\n=1"]
    zarr.create_array(path, shape=(4, 4), dtype="u1", dimension_names=names)
    zarrjournal.rechunk(path, copy, dict(zip(names, np.array([1, 2]), strict=True)))
    assert zarr.open_array(copy).chunks == (1, 2)


@pytest.mark.parametrize("how", ["Ctrl-C", "Ctrl-C in Python", "kill"])
def test_an_interrupted_copy_cannot_be_opened_and_is_resumed(maps, copy, eventually, how):
    # In format 2 this array needs all its chunks, so the first run cannot end by itself.
    group = zarr.open_group(maps)
    group.create_array("slow", shape=1_000_000, chunks=(1,), dtype="u1", dimension_names=["cell"])
    line = [zarrjournal_bin.find("zj"), "rechunk", maps, copy, "--chunks", "time=-1,y=32", "--zarr-format", "2"]
    script = "import sys, zarrjournal; zarrjournal.rechunk(*sys.argv[1:], (-1, 32, None), zarr_format=2)"
    first = [sys.executable, "-c", script, maps, copy] if "Python" in how else line
    with subprocess.Popen(first, stderr=subprocess.PIPE, text=True) as process:
        eventually((copy / "u/0.1.0").exists)
        process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGINT)
        said = process.communicate()[1]
    assert {"Ctrl-C": "again to go on", "Ctrl-C in Python": "KeyboardInterrupt", "kill": ""}[how] in said
    for name in ("", "u"):
        with pytest.raises(FileNotFoundError):
            zarr.open(copy, path=name, mode="r")
    with pytest.raises(zarrjournal.InvalidArgumentError, match="is an unfinished copy"):
        zarrjournal.open(copy)
    assert "is an unfinished copy" in subprocess.run([line[0], "status", copy], capture_output=True, text=True).stderr
    del group["slow"]
    assert "from earlier runs" in subprocess.run(line, capture_output=True, text=True, check=True).stdout
    np.testing.assert_array_equal(cells(copy), CELLS)
    assert (os.listdir(copy.parent), sorted(os.listdir(copy))) == (["copy.zarr"], [".zattrs", ".zgroup", "u"])


def test_dask_workers_do_the_copying(maps, copy, cluster, monkeypatch):
    results, run = [], zarrjournal._rechunk._Copy.run
    monkeypatch.setattr("zarrjournal._rechunk._Copy.run", lambda *given: results.append(run(*given)) or results[-1])
    with zarrjournal.open(maps) as store:
        store.array("u")[0] = CELLS[0]
        zarrjournal.rechunk(store, copy, SERIES, memory="64KiB", client=cluster)
    assert (results[-1]["passes"], results[-1]["stored_keys"], results[-1]["reused_keys"]) == (2, 0, 32)
    np.testing.assert_array_equal(cells(copy), CELLS)
