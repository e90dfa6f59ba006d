"""Random pyramids and edits. After each step, every level must be what TensorStore makes of the one before."""

import os

import numpy as np
import pytest
import zarr
from pyramid_support import downsampled, mask_of

import zarrjournal

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES += ["float16", "float32", "float64", "complex64"]
METHODS = ["mean", "mode", "max", "min", "stride"]
FIRST_SEED = int(os.environ.get("ZJ_SEED", "0"))


class Run:
    """One pyramid in a group of a store, with a model of its first array."""

    def __init__(self, store, path, zarr_format, seed):
        self.store, self.path, self.group, self.g = store, path, f"g{seed}", np.random.default_rng(seed)
        g, rank = self.g, int(self.g.integers(1, 5))
        self.dtype = np.dtype(TYPES[seed % len(TYPES)])
        self.method = g.choice(["mean", "stride"] if self.dtype.kind == "c" else ["mean", *METHODS]).item()
        self.factor = g.choice([1, 2, 2, 2, 3, 4], rank).tolist()
        self.factor[-1] += max(self.factor) == 1
        self.longest, self.levels = [60, 24, 12, 7][rank - 1], int(g.integers(1, 4))
        self.fill = self.dtype.type(g.integers(2))
        chunks = g.integers(1, self.longest // 3 + 2, rank) + self.longest // 6
        layout = {"chunks": chunks.tolist()}
        if zarr_format == 3 and g.random() < 0.5:
            layout = {"chunks": (chunks // 2).tolist(), "shards": (chunks // 2 * g.integers(1, 4, rank)).tolist()}
        self.cells = np.full(self.shape(rank), self.fill)
        self.written = np.zeros(self.cells.shape, bool)
        options = {"dtype": self.dtype, "fill_value": self.fill, "zarr_format": zarr_format, **layout}
        zarr.create_array(store, name=self.name(0), shape=self.cells.shape, **options)
        self.versions = {}

    def name(self, level):
        return f"{self.group}/{level}"

    def shape(self, rank):
        return tuple(self.g.integers(1, self.longest, rank).tolist())

    def values(self, shape):
        g, dtype = self.g, self.dtype
        if dtype.kind in "iu" and self.method != "mode":
            return g.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        if dtype.kind == "b" or self.method == "mode":
            return g.integers(0, 2 if dtype.kind == "b" else 4, shape).astype(dtype)
        return (g.normal(size=shape) + (1j * g.normal(size=shape) if dtype.kind == "c" else 0)).astype(dtype)

    def region(self):
        starts = [self.g.integers(size) for size in self.cells.shape]
        steps = self.g.choice([1, 1, 1, 1, 2, 3], len(starts)).tolist()
        return tuple(slice(a, a + self.g.integers(1, self.longest), s) for a, s in zip(starts, steps, strict=True))

    def write(self, store=None):
        region = self.region()
        self.cells[region], self.written[region] = self.values(self.cells[region].shape), True
        (store or self.store).array(self.name(0))[region] = self.cells[region]

    def reshape_model(self, shape):
        cells, written = np.full(shape, self.fill), np.zeros(shape, bool)
        common = tuple(slice(min(a, b)) for a, b in zip(shape, self.cells.shape, strict=True))
        cells[common], written[common] = self.cells[common], self.written[common]
        self.cells, self.written = cells, written

    def resize(self):
        self.reshape_model(self.shape(self.cells.ndim))
        zarr.open_array(self.store, path=self.name(0)).resize(self.cells.shape)

    def append(self):
        axis, shape = int(self.g.integers(self.cells.ndim)), list(self.cells.shape)
        shape[axis] = int(self.g.integers(1, 4))
        block = self.values(shape)
        self.store.array(self.name(0)).append(block, axis)
        self.cells = np.concatenate([self.cells, block], axis)
        self.written = np.concatenate([self.written, np.ones(shape, bool)], axis)

    def job(self):
        with self.store.job("job") as job:
            self.write(job)
            self.check(job)

    def compact(self):
        self.versions[self.store.compact()] = self.cells.copy(), self.written.copy()
        self.check_cells(lambda name: zarr.open_array(self.path, path=name, mode="r")[...])

    def restore(self):
        if self.versions:
            version = self.g.choice(list(self.versions)).item()
            self.store.restore(version)
            self.cells, self.written = (part.copy() for part in self.versions[version])

    def edit(self):
        """Have plain zarr-python write to the first array or to a level, and perhaps resize that first."""
        self.compact()
        level = int(self.g.integers(self.levels + 1) * self.g.integers(2))
        array = zarr.open_array(self.path, path=self.name(level), mode="r+")
        if self.g.random() < 0.3:
            array.resize(self.shape(array.ndim))
        region = tuple(slice(self.g.integers(size), None) for size in array.shape)
        array[region] = self.values(array[region].shape)
        self.store.status()
        if level == 0:
            self.cells = array[...]
            self.written = ~mask_of(self.store.array(self.name(0)).missing(), array.shape)
            with zarrjournal.open(self.path, version="latest") as pinned:
                self.check(pinned)

    def check_cells(self, read):
        expected = [self.cells, *downsampled(self.cells, self.factor, self.method, self.levels)]
        for level, cells in enumerate(expected):
            np.testing.assert_array_equal(read(self.name(level)), cells, self.name(level), strict=True)

    def check(self, store):
        self.check_cells(lambda name: store.array(name)[...])
        covering = "stride" if self.method == "stride" else "max"
        for level, written in enumerate(downsampled(self.written, self.factor, covering, self.levels), 1):
            np.testing.assert_array_equal(~mask_of(store.array(self.name(level)).missing(), written.shape), written)

    def check_changed(self):
        for version, (earlier, _) in list(self.versions.items())[-2:]:
            both = [[cells, *downsampled(cells, self.factor, self.method, 1)] for cells in (earlier, self.cells)]
            for level, (then, now) in enumerate(zip(*both, strict=True)):
                differs = np.ones(now.shape, bool)
                common = tuple(slice(min(a, b)) for a, b in zip(then.shape, now.shape, strict=True))
                differs[common] = then[common] != now[common]
                assert mask_of(self.store.array(self.name(level)).changed(version), now.shape)[differs].all()


def test_levels_equal_tensorstores(store, path, zarr_format):
    zarr.create_group(store, zarr_format=zarr_format)
    count = 300 if os.environ.get("ZJ_SOAK") else len(TYPES)
    for seed in range(FIRST_SEED + 1000 * zarr_format, FIRST_SEED + 1000 * zarr_format + count):
        run, done = Run(store, path, zarr_format, seed), []
        for _ in range(run.g.integers(3)):
            run.write()
        if run.g.random() < 0.5:
            store.compact()
        declared = store.pyramid(run.name(0), run.levels, run.factor, run.method)
        assert declared == [run.name(level + 1) for level in range(run.levels)]
        steps = [run.write] * 3 + [run.resize, run.append, run.job, run.compact, run.restore, run.edit]
        try:
            for step in [*run.g.choice(steps, 8), run.compact]:
                done.append(step.__name__)
                step()
                run.check(store)
            run.check_changed()
        except Exception as error:
            error.add_note(f"seed {seed}: {run.dtype} {run.method} by {run.factor}, after {done}")
            raise
        del zarr.open_group(store)[run.group]


@pytest.mark.parametrize("method", METHODS)
def test_nan_and_infinity(store, method):
    cells = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, 2.0], (40, 40)).astype("float32")
    zarr.create_array(store, name="0", data=cells, chunks=(16, 16))
    store.pyramid("0", levels=1, method=method)
    np.testing.assert_array_equal(store.array("1")[...], downsampled(cells, (2, 2), method, 1)[0])
