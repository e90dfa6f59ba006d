"""A call that fails leaves the old data in place, and a resumed call finishes it."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import xarray as xr
import zarr
from writer_support import contents, counted, read, refused, series

import zarrjournal
from zarrjournal import to_zarr

OLD = series(np.arange(8.0))
NEW = series(np.arange(8.0) + 100)


@pytest.mark.parametrize("mode", ["w", "r+"])
@pytest.mark.parametrize("source", ["plain", "live"])
@pytest.mark.parametrize("compute", [True, False])
def test_a_store_is_rewritten_from_itself(store, path, size, mode, source, compute):
    to_zarr(OLD.chunk(2), store)
    store.compact()

    def slowly(block):
        store.compact()  # as journald does when it is idle
        xr.testing.assert_identical(read(store), OLD)
        return block

    old = xr.open_zarr(path if source == "plain" else store)
    new = old.copy(data={"u": old.u.data[::-1].map_blocks(slowly, meta=np.empty(0)) + 1})
    with dask.config.set(scheduler="synchronous"):
        dask.compute(to_zarr(new, store, mode=mode, compute=compute))
    np.testing.assert_array_equal(read(store).u, OLD.u[::-1] + 1)
    assert store.jobs() == []


def test_a_template_replaces_a_store_at_once(store):
    to_zarr(OLD, store)
    to_zarr(NEW.chunk(2), store, mode="w", compute=False)
    assert store.array("u").missing() == [(slice(0, 8),)]
    assert store.jobs() == []


def test_a_refused_replacement_leaves_the_old_data(store, size):
    to_zarr(OLD, store)
    for encoding, culprit in [({"chunk": (2,)}, "chunk"), ({"dtype": "i1", "scale_factor": 0.83}, "106")]:
        with refused(store, culprit), dask.config.set(scheduler="synchronous"):
            to_zarr(NEW.chunk(2), store, mode="w", encoding={"u": encoding})


@pytest.mark.parametrize("lazy", [False, True])
def test_a_refused_first_write_can_be_corrected(store, zarr_format, size, lazy):
    def write(name, dtype, **options):
        data = series(np.arange(8) * 40, name).assign_attrs({name: 1})
        to_zarr(
            data.chunk(2) if lazy else data,
            store,
            "g/h",
            encoding={name: {"dtype": dtype}},
            zarr_format=zarr_format,
            **options,
        )

    with refused(store, "280"):
        write("u", "u1")
    write("u", "i2")
    with refused(store, "280"):
        write("v", "u1", mode="a")


def test_a_refused_append_leaves_no_hole(store, size):
    to_zarr(series([1, 2]), store)
    with refused(store, "0.5"):
        to_zarr(series([3, 4, 0.5], start=2).chunk(1), store, append_dim="time")
    assert to_zarr(series([3, 4], start=2).chunk(1), store, append_dim="time") == slice(2, 4)
    xr.testing.assert_identical(read(store), series([1, 2, 3, 4]))


def test_a_failed_append_without_a_key_leaves_no_hole(store, size, blocks):
    to_zarr(OLD, store)
    before = contents(store)
    with blocks.failing_after(2):
        to_zarr(counted(NEW, blocks), store, append_dim="time")
    assert (contents(store), store.jobs()) == (before, [])


def test_one_refused_array_of_several_keeps_all_from_changing(store):
    to_zarr({"a": np.arange(2), "b": np.arange(2)}, store)
    with refused(store, "'/b'"):
        to_zarr({"a": np.ones(2), "b": np.full(2, 0.5), "c": np.ones(2)}, store)


CALLS = {
    "first": (False, {}),
    "first with w": (False, {"mode": "w"}),
    "replacement": (True, {"mode": "w"}),
    "update": (True, {"mode": "a"}),
    "region": (True, {"region": "auto"}),
}


@pytest.mark.parametrize("call", CALLS)
def test_resume_computes_what_the_interrupted_call_lacks(journald, store, size, blocks, call):
    has_old, options = CALLS[call]
    if has_old:
        to_zarr(OLD, store)
    before = contents(store)
    with blocks.failing_after(1):
        to_zarr(counted(NEW, blocks), store, **options)
    with blocks.failing_after(2):
        to_zarr(counted(NEW, blocks), store, resume=True, **options)
    if has_old or size != "huge":
        assert contents(store) == before
    store.compact()
    journald.restart()
    to_zarr(counted(NEW, blocks), store, resume=True, **options)
    assert len(blocks.computed) == 1
    xr.testing.assert_identical(read(store, consolidated=True), NEW)
    assert store.jobs() == []


@pytest.mark.parametrize("call", ["first", "first with w", "replacement"])
@pytest.mark.parametrize(
    "change",
    [lambda ds: ds.head(time=6), lambda ds: ds.astype("f4"), lambda ds: ds.assign_coords(time=ds.time + 1)],
    ids=["shape", "type", "labels"],
)
def test_resume_refuses_other_data(store, size, blocks, call, change):
    has_old, options = CALLS[call]
    if has_old:
        to_zarr(OLD, store)
    with blocks.failing_after(2):
        to_zarr(counted(NEW, blocks), store, **options)
    with refused(store, "resume"):
        to_zarr(change(NEW).chunk(2), store, resume=True, **options)
    to_zarr(change(NEW).chunk(2), store, mode="w")
    xr.testing.assert_identical(read(store), change(NEW))
    assert store.jobs() == []


@pytest.mark.parametrize("options", [{}, {"mode": "w"}, {"region": slice(0, 8)}])
@pytest.mark.parametrize("interruption", ["failure", "never computed", "never begun"])
def test_a_resumed_rewrite_of_an_array_leaves_no_old_value(store, blocks, options, interruption):
    to_zarr(OLD.u.values, store)
    new = counted(NEW, blocks).u.data
    if interruption == "failure":
        with blocks.failing_after(2):
            to_zarr(new, store, **options)
    elif interruption == "never computed":
        to_zarr(new, store, compute=False, **options)
    to_zarr(new, store, resume=True, **options)
    assert len(blocks.computed) == (2 if interruption == "failure" else 4)
    np.testing.assert_array_equal(store.array()[:], NEW.u)
    assert store.jobs() == []


@pytest.mark.parametrize("compacted", [False, True])
def test_resume_skips_only_what_the_journal_saw_written(store, path, blocks, compacted):
    NEW.chunk().to_zarr(path, encoding={"u": {"chunks": (4,)}}, compute=False)
    NEW.head(time=1).to_zarr(path, region="auto", mode="a")  # a quarter of the first chunk
    store.array("u")[2:6] = NEW.u[2:6]
    if compacted:
        store.compact()
    to_zarr(counted(NEW, blocks), store, resume=True)
    assert sorted(blocks.computed) == ([(0,), (1,), (3,)] if compacted else [(0,), (3,)])
    xr.testing.assert_identical(read(store), NEW)
    blocks.computed.clear()
    to_zarr(counted(NEW, blocks), store, resume=True)
    assert blocks.computed == []


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata_is_resumed(store, path, size, blocks, kind, replaces):
    cells = np.arange(64.0).reshape(8, 8) % 5

    def adata(names="abcdefgh"):
        x = da.from_array(cells, chunks=(8, 2) if kind is scipy.sparse.csc_matrix else (2, 8)).map_blocks(kind)
        return ad.AnnData(blocks.wrap(x), obs={"obs_names": [*names]}, layers={"twice": cells * 2}, uns={"a": {"b": 1}})

    mode = "w" if replaces else None
    if replaces:
        to_zarr(ad.AnnData(np.ones((2, 2))), store)
    before = contents(store)
    with blocks.failing_after(3):
        to_zarr(adata(), store, mode=mode)
    if replaces or size != "huge":
        assert contents(store) == before
    with refused(store, "cannot resume"):
        to_zarr(adata("hgfedcba"), store, mode=mode, resume=True)
    to_zarr(adata(), store, mode=mode, resume=True)
    assert len(blocks.computed) < 4
    store.compact()
    result = ad.read_zarr(path)
    np.testing.assert_array_equal(scipy.sparse.csr_matrix(result.X).toarray(), cells)
    np.testing.assert_array_equal(result.layers["twice"], cells * 2)
    assert (result.obs_names.tolist(), result.uns) == ([*"abcdefgh"], {"a": {"b": 1}})


def test_an_element_that_anndata_cannot_write_leaves_the_old_one(store):
    to_zarr(ad.AnnData(np.ones((2, 2))), store)
    with refused(store, "No method registered", Exception):
        to_zarr(ad.AnnData(np.zeros((2, 2)), uns={"bad": object()}), store, mode="w")
    with refused(store, "No method registered", Exception):
        zarrjournal.write_elem(store, "X", object())


def test_a_replacement_does_not_erase_what_was_appended_meanwhile(store):
    to_zarr(OLD, store)

    def append(block):
        to_zarr(series([8.0], start=8), store, append_dim="time")
        return block

    with pytest.raises(zarrjournal.ConflictError, match="another writer"):
        to_zarr(series(da.ones(8).map_blocks(append, meta=np.empty(0))), store, mode="w")
    xr.testing.assert_identical(read(store), series(np.arange(9.0)))
    assert store.jobs() == []


def test_large_appends_at_once_all_land(store, size):
    to_zarr(series([0.0]), store)
    together, waited = threading.Barrier(3, timeout=60), set()

    def append(start):
        def wait(block):
            if start not in waited:
                waited.add(start)
                together.wait()
            return block

        cells = da.arange(start, start + 2.0, chunks=-1).map_blocks(wait, meta=np.empty(0))
        return to_zarr(series(cells, start=start), store, append_dim="time")

    with dask.config.set(scheduler="synchronous"), ThreadPoolExecutor(3) as pool:
        assert sorted(place.start for place in pool.map(append, [1, 3, 5])) == [1, 3, 5]
    xr.testing.assert_identical(read(store).sortby("time"), series(np.arange(7.0)))
    assert store.jobs() == []


def test_calls_for_the_same_cells_at_once_all_succeed(store):
    to_zarr(OLD, store)
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda n: to_zarr((OLD * 0 + n).chunk(1), store, region="auto"), range(8))]
    assert len(set(read(store).u.values)) == 1
    assert store.jobs() == []


def test_a_refusal_leaves_the_caller_s_job_as_it_was(store):
    with store.job("run") as job:
        to_zarr(series([1, 2]), job)
        with refused(job, "0.5"):
            to_zarr(series([3, 0.5]).chunk(1), job, mode="a")
    xr.testing.assert_identical(read(store), series([1, 2]))


def test_spooled_calls_are_all_or_nothing(store, path, size):
    to_zarr(series([1, 2, 3]), path)
    with zarrjournal.open(path, spool=True) as spool:
        with pytest.raises(zarrjournal.InvalidArgumentError, match=r"0\.5"):
            to_zarr(series([7, 0.5]).chunk(1), spool, region="auto")
        with pytest.raises(zarrjournal.InvalidArgumentError, match="labels"):
            to_zarr(series([7]), spool, region={"time": slice(1, 2)})
        to_zarr(series([8, 9], start=1).chunk(1), spool, region="auto")
        to_zarr(NEW.chunk(2), spool, "g")
    xr.testing.assert_identical(read(store), series([1, 8, 9]))
    xr.testing.assert_identical(read(store, group="g"), NEW)


def test_workers_in_other_processes_refuse_and_replace(store, cluster):
    to_zarr(series([1, 2, 3]), store)
    with refused(store, r"'/u'.*0\.5"):
        to_zarr(series([7, 8, 0.5]).chunk(1), store, mode="a")
    to_zarr(xr.open_zarr(store).chunk(1) + 1, store, mode="w")
    assert zarr.open_array(store, path="u")[:].tolist() == [2, 3, 4]


def test_spooled_regions_fill_a_template_s_coordinates(store, path):
    ds = OLD.assign_coords(run=("time", np.arange(8) + 5), height=2)
    to_zarr(ds.chunk(), path, compute=False)
    with zarrjournal.open(path, spool=True) as spool:
        for start in (4, 0):
            to_zarr(ds.isel(time=slice(start, start + 4)), spool, region="auto")
    xr.testing.assert_identical(read(store), ds)


def test_a_failed_call_stands_in_nobody_s_way(path, blocks):
    to_zarr(OLD, path)
    with blocks.failing_after(2):
        to_zarr(counted(NEW, blocks), path, mode="w")
    shutil.rmtree(path)
    to_zarr(OLD, path)
    with blocks.failing_after(2):
        to_zarr(counted(NEW, blocks), path, mode="w")
    zarrjournal.open(path).detach()
    xr.testing.assert_identical(xr.load_dataset(path, engine="zarr"), OLD)


def test_a_killed_replacement_is_resumed(store, path, blocks):
    to_zarr(OLD, store)
    script = """if True:
        import os, sys, dask, dask.array as da, numpy as np, xarray as xr, zarrjournal
        done = []
        def dying(block):
            done.append(os.kill(os.getpid(), 9) if len(done) == 3 else None)
            return block
        cells = da.from_array(np.arange(8.0) + 100, chunks=2).map_blocks(dying, meta=np.empty(0))
        dask.config.set(scheduler="synchronous")
        zarrjournal.to_zarr(xr.Dataset({"u": ("time", cells)}, {"time": np.arange(8)}), sys.argv[1], mode="w")
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    xr.testing.assert_identical(read(store), OLD)
    to_zarr(counted(NEW, blocks), store, mode="w", resume=True)
    assert len(blocks.computed) == 1
    xr.testing.assert_identical(read(store), NEW)
