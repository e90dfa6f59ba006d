"""Chunks of a megabyte or more, which travel whole to a journald on the same host."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import zarrjournal


@pytest.mark.parametrize("spool", [False, True])
@pytest.mark.parametrize(("dtype", "side"), [("u1", 1100), ("f4", 1100), ("M8[s]", 800), (">i2", 1500)])
def test_any_writes_match_numpy(path, dtype, side, spool):
    rng, shape = random.Random(side), (2 * side + side // 2, 2 * side)
    model = np.zeros(shape, dtype)
    zarr.create_array(path, name="a", shape=shape, chunks=(side, side), dtype=dtype, fill_value=0)
    zarrjournal.open(path).close()
    with zarrjournal.open(path, spool=spool) as store:
        array = store.array("a")
        for turn in range(6):
            edges = [sorted(rng.sample([0, 7, side, 2 * side - 1, 2 * side], 2)) for _ in shape]
            index = tuple(slice(*pair) for pair in edges) if turn else np.s_[:, :]
            cells = np.random.default_rng(turn).integers(0, 100, model[index].shape).astype(dtype)
            array[index] = model[index] = np.asfortranarray(cells) if turn % 3 == 2 else cells
    with zarrjournal.open(path) as store:
        store.compact()
    np.testing.assert_array_equal(zarr.open_array(path, path="a")[:], model)


@pytest.mark.parametrize("chunks_each", [1, 3])
def test_more_writers_than_there_is_room_for_all_finish(path, chunks_each):
    writers, length = 24, 9 << 20
    zarr.create_array(path, name="a", shape=(writers, chunks_each * length), chunks=(1, length), dtype="u1")
    row = (np.arange(chunks_each * length) // 1000).astype("u1")
    with zarrjournal.open(path) as store, ThreadPoolExecutor(writers) as threads:
        array = store.array("a")
        list(threads.map(lambda at: array.__setitem__(at, row + at), range(writers)))
    stored = zarr.open_array(path, path="a")
    for at in range(writers):
        assert np.array_equal(stored[at], row + at)
