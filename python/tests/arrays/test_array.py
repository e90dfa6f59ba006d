"""The fast path, against NumPy as the model."""

import pickle

import numcodecs
import numpy as np
import pytest
import zarr

import zarrjournal


def random_index(rng, shape):
    count = int(rng.integers(0, 5))
    items, axis = [], 0
    while axis < len(shape):
        n = shape[axis]
        match rng.integers(10):
            case 0:
                items.append(int(rng.integers(-n, n)))
            case 1:
                items.append(rng.integers(-n, n, count))
            case 2:
                items.append(rng.integers(-n, n, (2, 1)).tolist())
            case 3:
                mask = np.zeros(shape[axis : axis + rng.integers(1, 3)], bool)
                mask.flat[rng.choice(mask.size, count, replace=False)] = True
                items.append(mask)
                axis += mask.ndim - 1
            case 4:
                items.append(None)
                continue
            case 5 if not any(item is ... for item in items):
                items.append(...)
                axis += int(rng.integers(0, len(shape) - axis + 1)) - 1
            case 6:
                items.append(slice(*sorted(rng.integers(0, n + 1, 2).tolist())))
            case _:
                ends = [None if rng.random() < 0.5 else int(rng.integers(-n - 2, n + 2)) for _ in range(2)]
                items.append(slice(*ends, [None, 1, 2, -1, -3][rng.integers(5)]))
        axis += 1
    return tuple(items)


@pytest.mark.parametrize("layout", [{"zarr_format": 2, "order": "F"}, {"shards": (4, 6, 20)}], ids=["v2", "shards"])
def test_indexing_follows_numpy(store, plain, layout):
    model = np.zeros((7, 9, 40), "i4")
    zarr.create_array(store, shape=model.shape, chunks=(2, 3, 10), dtype="i4", **layout)
    array = store.array("/")
    rng = np.random.default_rng(0)
    for step in range(300):
        index = random_index(rng, model.shape)
        shape = model[index].shape
        value = rng.integers(1, 1 << 20, shape[rng.integers(len(shape) + 1) :] if step % 3 == 0 else shape)
        array[index] = model[index] = value
        index = random_index(rng, model.shape)
        np.testing.assert_array_equal(array[index], model[index], err_msg=repr(index), strict=True)
        if step == 150:
            store.compact()
    np.testing.assert_array_equal(plain()[...], model)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("?", [True, False, True]),
        (">u2", [258, 1, 2]),
        ("f2", [0.5, np.inf, -1]),
        ("c16", [1j, 2, 3]),
        ("M8[s]", ["2020-01-01", "NaT", "1900-01-01"]),
        ("m8[ms]", [1, 2, 3]),
        (">U3", ["ab", "größ"[:3], ""]),
        ("S3", [b"ab", b"c", b""]),
        ([("a", ">i2"), ("b", "f8")], [(1, 0.5), (2, 1.5), (3, 2.5)]),
        (str, ["ab", "größer", ""]),
        (zarr.dtype.VariableLengthBytes(), [b"a\0", b"", b"c"]),
    ],
    ids=lambda item: str(item)[:8],
)
def test_data_types(store, plain, zarr_format, dtype, values):
    z = zarr.create_array(store, shape=(9,), chunks=(4,), dtype=dtype, zarr_format=zarr_format)
    array = store.array()
    array[:3] = values
    z[3:6] = np.array(values, z.dtype)
    array[6:] = values[0]
    expected = np.array([*values, *values, *[values[0]] * 3], z.dtype)
    for cells in (array[:], z[:], plain()[:]):
        np.testing.assert_array_equal(cells, expected)


def test_bad_input_changes_nothing(store):
    zarr.create_array(store, shape=(4, 4), chunks=(2, 2), dtype="u1")
    array = store.array()
    for index, value, error in [
        (0, [1, 2, 3, 300], zarrjournal.InvalidArgumentError),
        (0, [1, 2, 3], zarrjournal.InvalidArgumentError),
        (0, np.ones((2, 4)), zarrjournal.InvalidArgumentError),
        (4, 1, zarrjournal.OutOfRangeError),
        ([0, -5], 1, zarrjournal.OutOfRangeError),
        (np.ones(3, bool), 1, zarrjournal.OutOfRangeError),
        ((0, 0, 0), 1, IndexError),
        (0.5, 1, IndexError),
    ]:
        with pytest.raises(error):
            array[index] = value
    assert array.missing() == [(slice(0, 4), slice(0, 4))]
    with pytest.raises(zarrjournal.NotFoundError, match="nothing"):
        store.array("nothing")


def test_scalars_and_empty_arrays(store, plain, zarr_format):
    zarr.create_array(store, name="scalar", shape=(), dtype="i4", zarr_format=zarr_format)
    zarr.create_array(store, name="empty", shape=(0, 3), chunks=(2, 3), dtype="i4", zarr_format=zarr_format)
    store.array("scalar")[()] = 5
    store.array("empty")[:] = np.empty((0, 3))
    assert store.array("empty").append([[1, 2, 3]]) == slice(0, 1)
    assert store.array("scalar")[()] == plain("scalar")[()] == 5
    assert plain("empty")[:].tolist() == [[1, 2, 3]]


def test_writes_of_many_frames(store, plain):
    model = np.random.default_rng(0).integers(0, 1 << 15, (3, 1500, 1500), "i2")
    zarr.create_array(store, name="u", shape=model.shape, chunks=(2, 400, 400), dtype="i2", compressors=None)
    array = store.array("u")
    array[...] = model.transpose(0, 2, 1).copy().transpose(0, 2, 1)
    array[:, 1::2] = model[:, 1::2] = model[:, ::2] + 1
    mask = model < 1000
    array[mask] = model[mask] = -model[mask]
    np.testing.assert_array_equal(array[...], model)
    np.testing.assert_array_equal(plain("u")[...], model)

    words = np.array(["é" * (n % 7 * 1000) for n in range(1000)], "T")
    zarr.create_array(store, name="words", shape=(1000,), chunks=(300,), dtype=str)
    store.array("words")[:] = words
    np.testing.assert_array_equal(plain("words")[:], words)


def test_buffered_writes_apply_in_order_from_reused_memory(store, plain):
    model = np.zeros((2200, 1024), "f8")
    zarr.create_array(store, shape=model.shape, chunks=(256, 1024), dtype="f8", compressors=None)
    scratch = np.empty_like(model)
    rng = np.random.default_rng(0)
    with store.array().buffered() as writer:
        for step, rows in enumerate([1] * 300 + [2200, 1, 700, 100, 1] + [60] * 50 + [1] * 5):
            first = int(rng.integers(len(model) - rows + 1))
            scratch[:rows] = step
            writer[first : first + rows] = model[first : first + rows] = scratch[:rows]
    np.testing.assert_array_equal(plain()[...], model)
    with pytest.raises(zarrjournal.InvalidArgumentError, match="inside its block"):
        writer[0] = 1


def test_buffered_block_raises_a_refusal_at_its_end(store):
    z = zarr.create_array(store, shape=(8,), chunks=(4,), dtype="i4")
    writer = store.array().buffered().__enter__()
    writer[6] = 1
    z.resize((4,))
    with pytest.raises(zarrjournal.OutOfRangeError):
        writer.__exit__(None, None, None)


def test_handle_follows_appends_but_not_a_replacement(store):
    zarr.create_array(store, shape=(2,), chunks=(4,), dtype="i4")
    handles = [pickle.loads(pickle.dumps(store.array())) for _ in range(5)]
    store.array().append([7, 8])
    assert handles[0][:].tolist() == [0, 0, 7, 8]
    handles[1][3] = 9
    handles[2][-2] = 6
    assert handles[3].shape == (4,)
    assert handles[3][2:4].tolist() == [6, 9]
    handles[4][:] = 1
    assert handles[0][:].tolist() == [1, 1, 1, 1]

    zarr.create_array(store, shape=(4,), chunks=(4,), dtype="i4", overwrite=True)
    for index in (0, ...):
        with pytest.raises(zarrjournal.StaleHandleError):
            handles[0][index] = 1


def test_missing_tells_written_fill_values_from_holes(store, plain, zarr_format):
    zarr.create_array(store, shape=(12,), chunks=(4,), dtype="f4", fill_value=np.nan, zarr_format=zarr_format)
    array = store.array()
    array[0:4] = 1
    store.compact()
    array[0:8] = np.nan
    assert array.missing() == [(slice(8, 12),)]
    assert np.isnan(plain()[:]).all()
    assert array.missing() == [(slice(8, 12),)]


def test_codec_that_journald_lacks_takes_whole_chunks_only(store, plain):
    z = zarr.create_array(store, shape=(10,), chunks=(4,), dtype="i4", zarr_format=2, compressors=numcodecs.LZMA())
    z[0:4] = [1, 2, 3, 4]
    store.array()[4:] = [5, 6, 7, 8, 9, 10]
    with pytest.raises(zarrjournal.UnsupportedError, match=r"lzma.*whole chunks"):
        z[1] = 0
    assert z[[9, 0]].tolist() == [10, 1]
    assert store.array()[::-1].tolist() == plain()[:][::-1].tolist() == [*range(10, 0, -1)]

    zarr.open_array(store).resize((12,))
    with pytest.raises(zarrjournal.JournalError):
        z[8:] = 0  # no longer a whole chunk
    assert plain()[8:].tolist() == [9, 10, 0, 0]
