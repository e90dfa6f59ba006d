"""Arrays whose chunks differ in length, as zarr-python makes them."""

import json

import numpy as np
import pytest
import zarr
from zarr.codecs.numcodecs import LZMA

from zarrjournal import UnsupportedError

LAYOUTS = {
    "chunks": {"chunks": ([3, 1, 4, 4], [2, 5])},
    "one-axis": {"chunks": ([3, 1, 4, 4], 3)},
    "shards": {"shards": ([2, 6, 4], 6), "chunks": (2, 3)},
}


@pytest.fixture(autouse=True)
def enabled():
    with zarr.config.set({"array.rectilinear_chunks": True}):
        yield


def create(store, **options):
    return zarr.create_array(store, name="u", shape=(12, 7), dtype="i4", fill_value=-1, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_work_agrees_with_numpy(store, plain, layout):
    z, random = create(store, **LAYOUTS[layout]), np.random.default_rng(1)
    model = np.full(z.shape, -1, "i4")
    for step in range(60):
        match random.integers(6):
            case 0:
                rows = np.full((random.integers(1, 4), z.shape[1]), step, "i4")
                z.append(rows)
                model = np.concatenate([model, rows])
            case 1:
                z.resize(random.integers(1, 16, 2).tolist())
                kept = model[: z.shape[0], : z.shape[1]]
                model = np.pad(kept, [(0, n) for n in np.subtract(z.shape, kept.shape)], constant_values=-1)
            case 2:
                points = tuple(random.integers(0, length, 5) for length in z.shape)
                z.vindex[points] = model[points] = step
            case _:
                box = tuple(slice(*sorted(random.integers(0, n + 1, 2)), random.integers(1, 3)) for n in z.shape)
                z[box] = model[box] = random.integers(0, 1000, model[box].shape)
        np.testing.assert_array_equal(z[:], model)
        missing = np.zeros(model.shape, bool)
        for region in store.array("u").missing():
            missing[region] = True
        np.testing.assert_array_equal(missing, model == -1)
        if step % 10 == 9:
            np.testing.assert_array_equal(plain("u")[:], model)


def test_the_grid_grows_as_on_a_plain_store(store, path, tmp_path):
    for z in create(store, **LAYOUTS["chunks"]), create(tmp_path / "other", **LAYOUTS["chunks"]):
        z[:] = 1
        z.append(np.ones((4, 7)))
        z.resize((5, 9))
        z.append(np.ones((20, 9)))
    store.compact()
    ours, theirs = (json.loads((folder / "u/zarr.json").read_text()) for folder in (path, tmp_path / "other"))
    assert ours == theirs


def test_handles_that_append_in_turn_agree(store, plain):
    first = create(store, **LAYOUTS["chunks"])
    second = zarr.open_array(store, path="u")
    first.append(np.full((2, 7), 1))
    second.append(np.full((3, 7), 2))
    first.attrs["note"] = "from a handle that knows fewer chunks"
    assert second.write_chunk_sizes[0] == (3, 1, 4, 4, 2, 3)
    assert second[12:, 0].tolist() == plain("u")[12:, 0].tolist() == [1, 1, 2, 2, 2]


@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr")
def test_a_foreign_codec_takes_exactly_the_whole_chunks(store, plain):
    z = create(store, compressors=LZMA(), chunks=([3, 2, 4, 3], [2, 5]))
    z[3:9, 2:] = 1
    with pytest.raises(UnsupportedError, match="whole chunks"):
        z[0:4] = 2  # as long as the longest chunk
    assert z[:, 2].tolist() == plain("u")[:, 2].tolist() == [-1] * 3 + [1] * 6 + [-1] * 3
