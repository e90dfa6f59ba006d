import numpy as np
import tensorstore as ts
import zarr


def downsampled(cells, factor, method, levels):
    """Return TensorStore's levels, each made from the one before."""
    made = []
    for _ in range(levels):
        cells = ts.downsample(ts.array(np.ascontiguousarray(cells)), list(factor), method).read().result()
        made.append(cells)
    return made


def assert_current(store, factor=(2, 2), method="mean", levels=2, group=""):
    """Check the levels "1" and up of a journal store, or of the path of a plain one."""
    cells = [zarr.open_array(store, path=f"{group}/{number}", mode="r")[...] for number in range(levels + 1)]
    for number, expected in enumerate(downsampled(cells[0], factor, method, levels), 1):
        np.testing.assert_array_equal(cells[number], expected, f"level {number}", strict=True)


def noise(shape, seed=0, dtype="uint16"):
    return np.random.default_rng(seed).integers(1, 200, shape).astype(dtype)


def create_image(store, shape=(21, 30), chunks=(4, 4), name="0", **options):
    image = zarr.create_array(store, name=name, shape=shape, chunks=chunks, dtype="uint16", **options)
    image[...] = noise(shape)
    return image


def mask_of(regions, shape):
    """Return the cells of some regions, which must be disjoint and within the shape."""
    counts = np.zeros(shape, int)
    for region in regions:
        assert all(0 <= part.start < part.stop <= size for part, size in zip(region, shape, strict=True))
        counts[region] += 1
    assert counts.max(initial=0) <= 1
    return counts == 1
