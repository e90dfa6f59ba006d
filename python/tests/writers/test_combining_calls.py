"""to_zarr with combine and where: each call and each dask block counts once."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from writer_support import chunked, lazy_or_not, read, refused

import zarrjournal
from zarrjournal._writers import combining

VALUES = np.arange(1.0, 7.0)


def values(lazy=True, chunks=2):
    return da.from_array(VALUES, chunks=chunks) if lazy else VALUES


@pytest.fixture
def u(store):
    zarr.create_array(store, name="u", shape=(8,), chunks=(3,), dtype="f4", fill_value=np.nan)
    return store.array("u")


def add(data, destination, **options):
    return zarrjournal.to_zarr(data, destination, "u", combine="add", region=np.s_[1:7], **options)


def check(u, expected):
    np.testing.assert_array_equal(u[:], [np.nan, *expected, np.nan])


@pytest.fixture(params=["store", "job", "spool"])
def destination(request, store, path, u):
    """Yields what to write to, and a function after which its writes can be read."""
    if request.param == "spool":
        store.compact()
        with zarrjournal.open(path, spool=True) as spooler:
            yield spooler, lambda: None
    else:
        job = store.job("all") if request.param == "job" else None
        yield (store, lambda: None) if job is None else (job, job.commit)


@lazy_or_not
def test_calls_add_up_but_for_those_that_repeat_a_key(destination, u, lazy):
    target, finish = destination
    for key in None, None, "tile", "tile":
        add(values(lazy), target, key=key)
    finish()
    check(u, 3 * VALUES)


@pytest.mark.parametrize("compute", [True, False])
def test_a_block_that_is_retried_counts_once_even_if_it_comes_out_differently(destination, u, monkeypatch, compute):
    def twice(*arguments, write=combining.write_blocks):
        write(*arguments)
        write(*arguments[:-1], [block + 1e-3 for block in arguments[-1]])

    monkeypatch.setattr(combining, "write_blocks", twice)
    target, finish = destination
    dask.compute(add(values(), target, compute=compute, blocks_per_task=2))
    finish()
    check(u, VALUES)


def test_calls_for_the_same_cells_run_side_by_side_on_a_cluster(store, u, cluster):
    cluster.gather(cluster.compute([add(values(), store, compute=False) for _ in range(3)]))
    check(u, 3 * VALUES)
    assert store.jobs() == []


def test_calls_at_once_create_the_array_and_all_count(store):
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda _: zarrjournal.to_zarr(values(), store, "new", combine="add"), range(4))]
    np.testing.assert_array_equal(store.array("new")[:], 4 * VALUES)


def test_a_key_with_other_data_or_other_blocks_is_refused(store, u):
    add(values(), store, key="tile")
    for other in values() + 1, values(chunks=3), values(lazy=False):
        with refused(store, "tile", zarrjournal.ConflictError):
            add(other, store, key="tile")


@pytest.mark.parametrize("resume", [False, True])
def test_a_call_that_failed_is_finished_under_its_key(store, u, blocks, resume):
    data = {"u": blocks.wrap(values()), "v": VALUES}
    zarr.create_array(store, name="v", shape=(8,), dtype="f4", fill_value=np.nan)
    options = {"combine": "add", "region": np.s_[1:7], "key": "tile"}
    with blocks.failing_after(2):
        zarrjournal.to_zarr(data, store, **options)
    check(u, [np.nan] * 6)
    zarrjournal.to_zarr(data, store, resume=resume, **options)
    assert len(blocks.computed) < 3 if resume else len(blocks.computed) == 3
    check(u, VALUES)
    check(store.array("v"), VALUES)
    assert store.jobs() == []


def test_a_call_without_a_key_that_failed_leaves_nothing(store, u, blocks):
    with blocks.failing_after(2):
        add(blocks.wrap(values()), store)
    assert store.jobs() == []
    check(u, [np.nan] * 6)


@lazy_or_not
@pytest.mark.parametrize("lazy_mask", [False, True])
def test_a_mask_broadcasts_and_hides_values_that_do_not_fit(store, lazy, lazy_mask):
    zarr.create_array(store, name="n", shape=(2, 3), dtype="i4", fill_value=-1)
    data, where = np.array([[1, np.nan, 3], [4, 0.5, 6]]), np.array([True, False, True])
    data, where = da.from_array(data, (1, 2)) if lazy else data, da.from_array(where, 1) if lazy_mask else where
    zarrjournal.to_zarr(data, store.array("n"), where=where)
    zarrjournal.to_zarr(data, store, "n", where=where, combine="add")
    assert store.array("n")[...].tolist() == [[2, -1, 6], [8, -1, 12]]


@lazy_or_not
def test_datasets_combine_by_label_and_their_coordinates_do_not(store, lazy):
    def tile(start, width):
        x = np.arange(start, start + width)
        return xr.Dataset({"u": (("y", "x"), np.ones((2, width)))}, {"x": x, "lon": ("x", x / 2)})

    zarrjournal.to_zarr(tile(0, 5).assign(u=tile(0, 5).u.variable.chunk()), store, compute=False)
    for start in 0, 1:
        part = chunked(tile(start, 3), lazy)
        zarrjournal.to_zarr(part.transpose(), store, region="auto", combine="add", where=part.x != 1)
    expected = tile(0, 5)
    expected.u[:] = [1, np.nan, 2, 1, np.nan]
    xr.testing.assert_identical(read(store), expected)
    with refused(store, "the data's labels"):
        zarrjournal.to_zarr(tile(0, 3), store, region="auto", where=tile(1, 3).x > 0)


def test_refusals(store, u, blocks):
    packed = xr.Dataset({"p": ("x", VALUES)})
    zarrjournal.to_zarr(packed, store, "g", encoding={"p": {"dtype": "i4", "add_offset": 5}})
    with refused(store, "whose cells are packed"):
        zarrjournal.to_zarr(packed, store, "g", mode="r+", combine="add")
    with refused(store, "could overflow"):
        zarrjournal.to_zarr(blocks.wrap(values().astype("u2")), store, "small", combine="add")
    assert blocks.computed == []
    with refused(store, "neither combine nor where"):
        zarrjournal.to_zarr(VALUES, store, "u", append_dim=0, combine="add")
    with refused(store, "the same key"):
        add(values(), store, resume=True)
    with refused(store, "does not broadcast"):
        add(values(), store, where=np.ones(8, bool))
