"""Stores that zarr-python made stay its own: adopted, written in parallel, and edited behind the journal's back."""

import itertools
import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import tensorstore
import zarr

import zarrjournal
import zarrjournal_bin
from zarrjournal import errors

SHAPE, CHUNKS, TILE = (23, 17), (5, 6), (4, 3)
WRITERS = 4


def command(name, *args):
    return [zarrjournal_bin.find(name), *map(str, args)]


def run(name, *args):
    return subprocess.run(command(name, *args), capture_output=True, text=True, timeout=120, check=False)


def succeed(name, *args):
    result = run(name, *args)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


@pytest.fixture
def serve(path):
    """Start a journald that compacts only when it is asked to."""
    started = []

    def start():
        started.append(subprocess.Popen(command("journald", path, "--compact-after=0", "--linger=0")))
        succeed("zj", "connect", path, "--wait=1m")
        return started[-1]

    yield start
    for journald in started:
        stop(journald)


def stop(journald):
    journald.kill()
    journald.wait()


@pytest.fixture(params=["one journald", "a journald for each step"])
def session(request, path, serve):
    """Run a function on the store. Other tools' edits happen beside a journald, or while there is none."""
    running = []

    def use(work):
        if not running:
            running.append(serve())
        try:
            with zarrjournal.open(path, start=False, compact=False) as store:
                return work(store)
        finally:
            if request.param != "one journald":
                stop(running.pop())

    return use


@pytest.fixture(scope="module")
def writers():
    with ProcessPoolExecutor(WRITERS, mp_context=multiprocessing.get_context("spawn")) as pool:
        yield pool


def write_tiles(path, name, tiles):
    with zarrjournal.open(path, start=False, compact=False) as store:
        array = zarr.open_array(store, path=name)
        for region, values in tiles:
            array[region] = values


def assert_plain(path, zarr_format, expected):
    spec = {"driver": {2: "zarr", 3: "zarr3"}[zarr_format], "kvstore": {"driver": "file", "path": str(path)}}
    np.testing.assert_array_equal(zarr.open_array(path, mode="r")[...], expected)
    np.testing.assert_array_equal(tensorstore.open(spec, read=True).result().read().result(), expected)


@pytest.mark.parametrize("name", ["", "group/u"], ids=["root", "nested"])
@pytest.mark.parametrize(("zarr_format", "shards"), [(2, None), (3, None), (3, (10, 12))], ids=["v2", "v3", "sharded"])
def test_parallel_writes_to_an_existing_store(path, serve, writers, name, zarr_format, shards):
    rng = np.random.default_rng(zarr_format)
    old = rng.random(SHAPE)
    old[15:] = -1  # chunks that were never stored
    zarr.create_array(path, name=name, data=old, chunks=CHUNKS, shards=shards, fill_value=-1, zarr_format=zarr_format)

    expected, tiles = old.copy(), []
    for corner in itertools.product(*(range(0, size, step) for size, step in zip(SHAPE, TILE, strict=True))):
        if rng.random() < 0.7:
            region = tuple(slice(start, start + step) for start, step in zip(corner, TILE, strict=True))
            expected[region] = rng.random(expected[region].shape)
            tiles.append((region, expected[region]))
    journald = serve()
    for writing in [writers.submit(write_tiles, path, name, tiles[i::WRITERS]) for i in range(WRITERS)]:
        writing.result()
    assert_plain(path / name, zarr_format, old)

    succeed("compact", path)
    assert_plain(path / name, zarr_format, expected)
    stop(journald)
    with zarrjournal.open(path, version=0) as adopted:
        np.testing.assert_array_equal(zarr.open_array(adopted, path=name, mode="r")[...], old)
    succeed("zj", "verify", path)
    shutil.rmtree(f"{path}.journal")
    assert_plain(path / name, zarr_format, expected)


def assign(index, values):
    return lambda store: zarr.open_array(store, path="u").__setitem__(index, values)


def create(store, zarr_format):
    return zarr.create_array(store, name="u", shape=(8,), chunks=(4,), dtype="i4", zarr_format=zarr_format)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_edit_by_zarr_python_is_kept(path, session, zarr_format):
    session(lambda store: create(store, zarr_format).__setitem__(..., np.arange(1, 9)))
    succeed("compact", path)
    plain = zarr.open_array(path, path="u")
    plain[0] = 10
    plain.attrs["by"] = "zarr-python"
    session(assign(1, 20))
    succeed("compact", path)
    assert_plain(path / "u", zarr_format, [10, 20, 3, 4, 5, 6, 7, 8])
    assert zarr.open_array(path, path="u").attrs["by"] == "zarr-python"


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("removal", ["rmtree", "mode w"])
def test_a_script_run_again_leaves_only_its_new_data(path, session, zarr_format, removal):
    session(lambda store: create(store, zarr_format).__setitem__(..., np.arange(1, 9)))
    succeed("compact", path)
    if removal == "rmtree":
        shutil.rmtree(path)
    else:
        zarr.open_group(path, mode="w", zarr_format=zarr_format)
    session(lambda store: create(store, zarr_format).__setitem__(1, 42))
    succeed("compact", path)
    assert_plain(path / "u", zarr_format, [0, 42, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(("zarr_format", "key"), [(2, "u/0"), (3, "u/c/0")])
def test_a_chunk_cut_short_is_named_and_its_writes_are_kept(path, session, zarr_format, key):
    create(path, zarr_format)[...] = np.arange(1, 9)
    (path / key).write_bytes((path / key).read_bytes()[:-5])
    session(assign(slice(3, 5), [40, 50]))
    with pytest.raises(errors.DamagedError, match=key):
        session(lambda store: store.compact())
    session(assign(slice(0, 4), [11, 12, 13, 14]))
    succeed("compact", path)
    assert_plain(path / "u", zarr_format, [11, 12, 13, 14, 50, 6, 7, 8])
