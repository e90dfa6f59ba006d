"""Writes with combine and where, against NumPy."""

import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numcodecs
import numpy as np
import pytest
import zarr

import zarrjournal
import zarrjournal_bin

UFUNCS = {"add": np.add, "max": np.maximum, "min": np.minimum}
NUMBERS = [f"{kind}{size}" for kind, sizes in {"i": "1248", "u": "1248", "f": "248"}.items() for size in sizes]
TYPES = ["?", *NUMBERS, "c8", "c16", "m8[s]", "M8[ns]", ">i4", ">u8", ">f2", ">f8", ">c8", "U2", "T"]


def operators(dtype):
    if dtype.kind in "UT":
        return [None]
    adds = dtype.kind in "fcm" or (dtype.kind in "iu" and dtype.itemsize >= 4)
    return [None, "max", "min", *["add"] * 3 * adds]


def random_values(rng, shape, dtype):
    """Return values of any size, with the awkward ones among them."""
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "UT":
        return np.asarray(rng.integers(100, size=shape)).astype(str).astype(dtype)
    if dtype.kind in "iu":
        native = dtype.newbyteorder("=")
        return rng.integers(np.iinfo(native).min, np.iinfo(native).max, shape, native, endpoint=True).astype(dtype)
    is_odd = rng.random(shape) < 0.04
    if dtype.kind in "mM":
        return np.where(is_odd, np.iinfo("i8").min, rng.integers(-(2**55), 2**55, shape)).astype(dtype)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (
            random_values(rng, shape, np.dtype("f2")).round(),
            random_values(rng, shape, np.dtype("f4")),
        )
        return values
    odd = rng.choice([np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal], shape)
    return np.where(is_odd, odd, rng.normal(size=shape)).astype(dtype)


def random_index(rng, shape):
    match rng.integers(5):
        case 0:  # points, of which some come twice
            return tuple(rng.integers(n, size=12) for n in shape)
        case 1:
            return rng.integers(shape[0], size=3), slice(None)
        case 2:
            return np.s_[:: rng.choice([-2, 2]), 1 :: rng.integers(1, 4)]
    return tuple(slice(rng.integers(n) * rng.integers(2), n - rng.integers(3)) for n in shape)


class Model:
    def __init__(self, shape, dtype, fill):
        self.cells, self.written = np.full(shape, fill, dtype), np.zeros(shape, bool)
        self.left_at_nan = np.zeros(shape, bool)  # by another tool

    def write(self, index, value, combine=None, where=None):
        places = np.arange(self.cells.size).reshape(self.cells.shape)[index]
        value, where = (
            np.broadcast_to(value, places.shape),
            np.broadcast_to(where if where is not None else True, places.shape),
        )
        cells, written, left_at_nan = (each.reshape(-1) for each in (self.cells, self.written, self.left_at_nan))
        with np.errstate(all="ignore"):
            for at, new in zip(places[where], value[where], strict=True):
                cells[at] = UFUNCS[combine](cells[at], new) if combine and written[at] and not left_at_nan[at] else new
                written[at], left_at_nan[at] = True, False

    def check(self, cells, missing=None):
        for part in (np.real, np.imag) if self.cells.dtype.kind == "c" else (np.asarray,):
            np.testing.assert_array_equal(part(cells), part(self.cells), err_msg=str(self.cells.dtype))
        if missing is not None:
            written = np.ones_like(self.written)
            for region in missing:
                written[region] = False
            np.testing.assert_array_equal(written, self.written)


class Subject:
    """An array that another tool has made, and its model."""

    def __init__(self, path, name, dtype, rng):
        self.name, self.dtype, self.rng, shape = name, np.dtype(dtype), rng, (7, 10)
        self.fill = (
            np.array("nat" if self.dtype.kind in "mM" else "nan").astype(dtype)[()]
            if self.dtype.kind in "fcmM" and rng.integers(3)
            else random_values(rng, (), self.dtype)[()]
        )
        self.outer = [(2, 3), (4, 6)][rng.integers(2)]
        options = {"shards": self.outer} if self.outer != (2, 3) else {}
        if self.dtype.byteorder == ">":
            options["serializer"] = zarr.codecs.BytesCodec(endian="big")
        zarr.create_array(path, name=name, shape=shape, chunks=(2, 3), dtype=dtype, fill_value=self.fill, **options)
        self.model = Model(shape, self.dtype, self.fill)
        self.store_a_chunk(path)

    def store_a_chunk(self, path):
        """Another tool writes a part of a chunk, all of which then counts as written."""
        corner = [self.rng.integers(2) * n for n in self.outer]
        part = np.s_[corner[0] : corner[0] + 2, corner[1] : corner[1] + 2]
        array = zarr.open_array(path, path=self.name).with_config({"write_empty_chunks": True})
        before = array[part]
        while repr((values := random_values(self.rng, (2, 2), self.dtype)).tolist()) == repr(before.tolist()):
            pass  # The same bytes would be no edit.
        array[part] = self.model.cells[part] = values
        chunk = tuple(slice(a, a + n) for a, n in zip(corner, self.outer, strict=True))
        self.model.written[chunk] = True
        if self.fill != self.fill:
            stored, fill = array[chunk], np.array(array.fill_value, array.dtype).tobytes()
            self.model.left_at_nan[chunk] = [
                [row[at : at + 1].tobytes() == fill for at in range(len(row))] for row in stored
            ]

    def write(self, writer):
        rng = self.rng
        index = random_index(rng, self.model.cells.shape)
        shape = self.model.cells[index].shape
        value = random_values(rng, shape[rng.integers(3) :] if rng.integers(3) == 0 else shape, self.dtype)
        where = rng.random(shape[rng.integers(2) :]) < 0.6 if rng.integers(3) == 0 else None
        combine = rng.choice(operators(self.dtype))
        writer.write(index, value, combine=combine, where=where)
        self.model.write(index, value, combine, where)


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("seed", range(2))
def test_every_type_combines_as_in_numpy(path, seed):
    rng = np.random.default_rng(seed)
    subjects = [Subject(path, f"a{number}", dtype, rng) for number, dtype in enumerate(TYPES)]
    with zarrjournal.open(path) as store:
        for way in "direct", "job", "buffered", "direct":
            with store.job("round") as job:
                for subject in subjects:
                    array = (job if way == "job" else store).array(subject.name)
                    with array.buffered() as buffered:
                        for _ in range(rng.integers(1, 7)):
                            subject.write(buffered if way == "buffered" else array)
                    subject.model.check(array[...], array.missing())
            if way == "job":
                continue
            with zarrjournal.open(path, version=store.compact()) as pinned:
                for subject in subjects:
                    subject.model.check(pinned.array(subject.name)[...], pinned.array(subject.name).missing())
                    subject.model.check(zarr.open_array(path, path=subject.name)[...])
            for subject in subjects[rng.integers(2) :: 2]:
                subject.store_a_chunk(path)


def add_tiles(path, spool):
    with zarrjournal.open(path, spool=spool) as store:
        for start in range(0, 40, 4):
            store.array().write(np.s_[start : start + 10], 1, combine="add")
            store.array().write(np.s_[start : start + 10], 100, combine="add", key=f"tile-{start}")


def test_processes_and_spools_add_to_the_same_cells_and_a_compaction_in_parts_keeps_the_sums(path, store):
    zarr.create_array(store, shape=(50,), chunks=(7,), dtype="f4", fill_value=np.nan)
    store.array()[:5] = 0.5
    store.compact()
    with zarrjournal.open(path, spool=True) as spooler:
        spooler.array().write(np.s_[:6], 0.25, combine="add", where=np.arange(6) % 2 == 1)
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        assert [*pool.map(add_tiles, [path] * 3, [False, False, True])] == [None] * 3
    compact = zarrjournal_bin.find("compact")
    for step in ["plan"], ["run", "--part=0/2"], ["run", "--part=1/2"], ["run", "--part=1/2"]:
        subprocess.run([compact, step[0], path, *step[1:]], check=True)
    store.array().write(0, 1000, combine="add")  # This one is not in the plan.
    subprocess.run([compact, "commit", path], check=True)
    expected = np.zeros(50)
    expected[:6] = [1000.5, 0.75, 0.5, 0.75, 0.5, 0.25]
    for start in range(0, 40, 4):
        expected[start : start + 10] += 103
    expected[46:] = np.nan
    np.testing.assert_array_equal(store.array()[:], expected)
    np.testing.assert_array_equal(zarr.open_array(path)[1:], expected[1:])


@pytest.mark.parametrize("compacts", [False, True])
def test_the_nan_that_another_tool_left_is_a_hole_and_one_that_was_written_spreads(path, compacts):
    zarr.create_array(path, shape=(5,), chunks=(5,), dtype="f4", fill_value=np.nan)[0] = 1
    with zarrjournal.open(path) as store:
        for index, value in (1, np.nan), (2, 2), (np.s_[:4], 10), (np.s_[1:], 100):
            store.array().write(index, value, combine="add")
            if compacts:
                store.compact()
    np.testing.assert_array_equal(zarr.open_array(path)[:], [11, np.nan, 112, 110, 100])


@pytest.mark.parametrize("compacts", [False, True])
def test_the_nan_that_another_tool_left_is_still_a_hole_after_a_drop(path, compacts):
    zarr.create_array(path, shape=(6,), chunks=(3,), dtype="f4", fill_value=np.nan, dimension_names=["t"])[::5] = 1
    with zarrjournal.open(path) as store:
        store.array()[2] = np.nan
        store.drop("t", slice(0, 1))
        if compacts:
            store.compact()
        store.array().write(..., 10, combine="add")
    np.testing.assert_array_equal(zarr.open_array(path)[:], [10, np.nan, 10, 10, 11])


def test_a_pyramid_and_old_versions_follow_the_sums(store, path):
    zarr.create_array(store, name="0", shape=(8, 8), chunks=(4, 4), dtype="i4")
    store.pyramid("0", levels=1, method="max")
    total, versions = np.zeros((8, 8), "i4"), {}
    for box, where in (np.s_[:4, :4], True), (np.s_[:, :], np.eye(8, dtype=bool)), (np.s_[:4, :], True):
        store.array("0").write(box, 1, combine="add", where=where)
        total[box] += where
        np.testing.assert_array_equal(store.array("1")[...], total.reshape(4, 2, 4, 2).max(axis=(1, 3)))
        versions[store.compact()] = total.copy()
    for version, expected in versions.items():
        with zarrjournal.open(path, version=version) as pinned:
            np.testing.assert_array_equal(pinned.array("0")[...], expected)
            np.testing.assert_array_equal(pinned.array("1")[...], expected.reshape(4, 2, 4, 2).max(axis=(1, 3)))


def test_a_cell_that_a_shrink_cleared_takes_its_value_as_it_is(store):
    array = zarr.create_array(store, shape=(4,), chunks=(4,), dtype="i4", fill_value=50)
    array[:] = 1
    store.compact()
    store.array().write(..., 2, combine="add")
    array.resize((2,))
    array.resize((5,))
    store.array().write(np.s_[1:4], 4, combine="add")
    assert array[:].tolist() == [3, 7, 4, 4, 50]


def test_a_sum_of_rounded_bits_does_not_depend_on_when_it_is_compacted(store):
    results = []
    for name in "eager", "late":
        zarr.create_array(store, name=name, shape=(1,), dtype="f4", zarr_format=2, filters=[numcodecs.BitRound(2)])
        for value in 1.1, 0.1, 0.1, 0.4:
            store.array(name).write(0, value, combine="add")
            if name == "eager":
                store.compact()
        results.append(store.array(name)[0])
    assert results == [1.5, 1.5]


def test_a_large_mask_is_split_with_its_cells(store):
    zarr.create_array(store, shape=(1500, 1000), chunks=(400, 300), dtype="f4", compressors=None)
    where = np.random.default_rng(0).random((1500, 1000)) < np.linspace(-1, 2, 1000)
    store.array().write(..., 2, combine="min", where=where)
    np.testing.assert_array_equal(store.array()[...], 2 * where)


def test_values_that_the_mask_leaves_out_need_not_fit(store):
    zarr.create_array(store, shape=(3,), dtype="i4")
    values = np.array([1, np.nan, 3])
    store.array().write(..., values, where=~np.isnan(values))
    hidden = np.ma.masked_invalid(values)
    store.array().write(..., hidden, combine="add", where=~hidden.mask)
    assert store.array()[:].tolist() == [2, 0, 6]
    assert store.array().missing() == [(slice(1, 2),)]
    with pytest.raises(zarrjournal.InvalidArgumentError, match="cannot hold this value: nan"):
        store.array().write(..., values, where=[False, True, True])


def test_a_scalar_array_combines(store):
    zarr.create_array(store, shape=(), dtype="f8", fill_value=np.nan)
    for where in True, False, None:
        store.array().write((), 2, combine="add", where=where)
    assert store.array()[()] == 4


def test_a_job_with_a_base_conflicts_only_over_the_cells_that_its_mask_selects(store):
    zarr.create_array(store, shape=(6,), chunks=(2,), dtype="i4")
    base = store.compact()
    store.array()[2] = 9
    with store.job("beside", base=base) as job:
        job.array().write(..., 1, where=np.arange(6) > 2)
    job = store.job("over", base=base)
    job.array().write(..., 1, where=np.arange(6) == 2)
    with pytest.raises(zarrjournal.ConflictError, match="cells that it writes"):
        job.commit()
    job.abort()
    assert store.array()[:].tolist() == [0, 0, 9, 1, 1, 1]


@pytest.mark.parametrize(
    ("dtype", "arguments", "cause"),
    [
        ("?", {"combine": "add"}, "booleans cannot be added"),
        *((dtype, {"combine": "add"}, "could overflow") for dtype in ("i1", "u1", "i2", "u2")),
        ("M8[s]", {"combine": "add"}, "dates cannot be added"),
        ("T", {"combine": "max"}, "only numbers"),
        ("f4", {"combine": np.add}, '"add", "max" or "min"'),
        ("f4", {"combine": ""}, '"add", "max" or "min"'),
        ("f4", {"where": [0, 1, 2]}, "array of booleans"),
        ("f4", {"where": [True, False]}, "does not broadcast"),
    ],
)
def test_refusals(store, dtype, arguments, cause):
    zarr.create_array(store, shape=(3,), dtype=dtype)
    with pytest.raises(zarrjournal.InvalidArgumentError, match=cause):
        store.array().write(..., np.zeros(3, dtype), **arguments)
    assert store.array().missing() == [(slice(0, 3),)]
