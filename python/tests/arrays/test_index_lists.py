"""Reads of listed rows and columns, which journald gathers by chunk."""

import numpy as np
import pytest
import zarr


@pytest.mark.parametrize(
    ("dtype", "shape", "layout"),
    [
        ("i4", (60, 70, 50), {"chunks": (7, 16, 9)}),
        ("i4", (60, 70, 50), {"chunks": (5, 8, 10), "shards": (20, 32, 30)}),
        (str, (30, 40, 20), {"chunks": (7, 16, 9)}),
        ("i8", (24, 700, 600), {"chunks": (10, 300, 256), "compressors": None}),  # more than one batch
    ],
)
def test_listed_indices_read_as_in_numpy(store, dtype, shape, layout):
    rng = np.random.default_rng(0)
    array = zarr.create_array(store, name="a", shape=shape, dtype=dtype, **layout)
    array[...] = model = np.arange(np.prod(shape)).reshape(shape).astype(array.dtype)
    store.compact()
    array[3:9, 5:30] = model[3:9, 5:30] = model[10:16, 5:30].copy()  # These wait on top of the stored chunks.
    for axis in [0, 1, 2] * 3:
        index = [slice(rng.integers(3), None, rng.choice([1, 1, 3])) for _ in shape]
        index[axis] = rng.integers(0, shape[axis], rng.integers(2, shape[axis]))
        assert np.array_equal(array.oindex[*index], model[*index])
