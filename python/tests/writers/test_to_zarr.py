"""`to_zarr` and `write_elem`, on a distributed cluster wherever tasks could race."""

import warnings

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import xarray as xr
import zarr
from zarr.errors import ContainsArrayError, GroupNotFoundError

import zarrjournal

CELLS = np.arange(1, 60 * 40 + 1).reshape(60, 40)


def weather(hours, start="2026-01-01"):
    hours = np.asarray(hours)
    return xr.Dataset(
        {"u": (("time", "site"), np.outer(hours, [1.0, 2.0])), "v": ("time", -hours), "height": ("site", [3, 4])},
        {"time": np.datetime64(start, "ns") + hours * np.timedelta64(1, "h"), "site": np.array(["ab", "größer"], "O")},
        {"title": "weather"},
    )


def dataset(store, path, **options):
    store.compact()
    return xr.open_zarr(path, chunks=None, **options)


@pytest.mark.parametrize("blocks", [((7, 30, 0, 23), (11, 29)), (2, 8)], ids=["uneven", "tiny"])
@pytest.mark.parametrize("source", ["memory", "mapped", "persisted", "annotated"])
def test_dask_blocks_of_any_shape(store, plain, cluster, blocks, source):
    x = da.from_array(CELLS, chunks=blocks)
    if source == "mapped":
        x = (x - x.mean()).round() + x.mean().round()
    elif source == "persisted":
        x = x.persist()
    elif source == "annotated":
        with dask.annotate(retries=1):
            x = x + 1
    zarrjournal.to_zarr(x, store, "g/u", chunks=(16, 16))
    np.testing.assert_array_equal(plain("g/u")[...], x.compute())


def test_tiny_blocks_share_tasks(store, plain):
    x = da.arange(4096, chunks=1) + 1
    writes = zarrjournal.to_zarr(x, store, chunks=(100,), blocks_per_task=512, compute=False)
    assert len(writes.dask) == 8 + 1
    writes.compute()
    np.testing.assert_array_equal(plain()[:], np.arange(4096) + 1)


def test_modes_regions_and_destinations(path):
    x = da.from_array(CELLS, chunks=13)
    zarrjournal.to_zarr(x, path)
    np.testing.assert_array_equal(zarr.open_array(path)[:], CELLS)
    with zarrjournal.open(path) as store:
        with pytest.raises(ContainsArrayError):
            zarrjournal.to_zarr(x, store, mode="w-")
        with pytest.raises(zarrjournal.InvalidArgumentError, match="shape"):
            zarrjournal.to_zarr(x[:5], store)
        with pytest.raises(zarrjournal.InvalidArgumentError, match="cannot hold"):
            zarrjournal.to_zarr(x + 0.5, store)
        zarrjournal.to_zarr(-x[:10], store, mode="w", shards=(4, 8), chunks=(2, 4))
        zarrjournal.to_zarr(x[:3, :20], zarr.open_array(store), region=(slice(5, 8), slice(20, None)))
        assert zarrjournal.to_zarr(x[:2], store.array(), append_dim=0) == slice(10, 12)
    expected = np.concatenate([-CELLS[:10], CELLS[:2]])
    expected[5:8, 20:] = CELLS[:3, :20]
    np.testing.assert_array_equal(zarr.open_array(path)[:], expected)


def test_plain_stores_are_refused():
    with pytest.raises(zarrjournal.InvalidArgumentError, match=r"zarrjournal\.open"):
        zarrjournal.to_zarr(da.ones(2), zarr.create_array({}, shape=(2,), dtype="f8"))


def test_workers_write_a_quadrant_of_every_pyramid_level(store, plain, cluster, zarr_format):
    sizes = (16, 8, 4)
    levels = [
        zarr.create_array(store, name=str(n), shape=(n, n), chunks=(8, 8), dtype="i4", zarr_format=zarr_format)
        for n in sizes
    ]

    def write(quadrant):
        for level in levels:
            half = level.shape[0] // 2
            level[tuple(slice(i * half, (i + 1) * half) for i in divmod(quadrant, 2))] = quadrant + 1

    cluster.gather(cluster.map(write, range(4), pure=False))
    for n in sizes:
        np.testing.assert_array_equal(plain(str(n))[:], np.kron([[1, 2], [3, 4]], np.ones((n // 2, n // 2))))


def test_dataset_with_any_chunks_then_a_region(store, path, cluster, zarr_format):
    ds = weather(range(20))
    lazy = ds.chunk(time=(3, 9, 8), site=1)
    zarrjournal.to_zarr(lazy, store, encoding={"u": {"chunks": (16, 2)}}, zarr_format=zarr_format)
    xr.testing.assert_identical(dataset(store, path, consolidated=True), ds)
    for region in ({"time": slice(5, 11)}, "auto"):
        zarrjournal.to_zarr((2 * ds.u[5:11]).chunk(time=1).drop_vars("site"), store, region=region)
        ds.u[5:11] *= 2
        xr.testing.assert_identical(dataset(store, path), ds)


def test_datatree_then_a_region(store, path, cluster):
    def tree(ds):
        return xr.DataTree.from_dict({"a": ds[["u"]], "b/c": ds[["v"]]})

    ds = weather(range(8))
    zarrjournal.to_zarr(tree(ds.chunk(time=3)), store)
    ds["u"][2:4], ds["v"][2:4] = 7, 8
    part = ds.isel(time=slice(2, 4)).chunk(time=1)
    zarrjournal.to_zarr(tree(part.drop_vars("site")), store, region={"time": slice(2, 4)})
    store.compact()
    xr.testing.assert_identical(xr.open_datatree(path, engine="zarr", consolidated=True), tree(ds))


def test_appends_at_once_keep_labels_and_data_paired(store, path, cluster, zarr_format):
    zarrjournal.to_zarr(weather([0, 1]), store, zarr_format=zarr_format)

    def append(first):
        return zarrjournal.to_zarr(weather([first, first + 1]), store, append_dim="time")

    places = cluster.gather(cluster.map(append, range(2, 18, 2), pure=False))
    assert sorted(place.start for place in places) == [*range(2, 18, 2)]
    version = store.compact()
    for refused, cause in [
        (weather([30]).drop_vars("v"), "lacks .'v'."),
        (weather([30]).assign(w=("time", [1])), "store lacks .'w'."),
        (weather([30]).assign_coords(site=["ab", "other"]), "labels of 'site'"),
        (weather([30]).assign(height=("site", [3, 5])).chunk(), "'height' differs"),
        (weather([30]).assign(v=("time", [0.5])), "cannot hold"),
        (weather([30], start="2026-01-01T00:30"), "finer units"),
    ]:
        with pytest.raises(zarrjournal.InvalidArgumentError, match=cause), warnings.catch_warnings(action="ignore"):
            zarrjournal.to_zarr(refused, store, append_dim="time")
    assert store.compact() == version
    xr.testing.assert_identical(dataset(store, path).sortby("time"), weather(range(18)))


@pytest.mark.parametrize("packing", [{}, {"scale_factor": 0.5, "add_offset": 1.0}], ids=["masked", "packed"])
def test_appends_use_the_stored_encoding(store, path, zarr_format, packing):
    ds = xr.Dataset({"u": ("time", [1.0, np.nan, 3.0, np.nan]), "name": ("time", ["abc", "d", "e", "f"])})
    encoding = {"u": {"dtype": "i2", "_FillValue": -9, **packing}}
    zarrjournal.to_zarr(ds.head(time=2), store, encoding=encoding, zarr_format=zarr_format)
    zarrjournal.to_zarr(ds.tail(time=2).assign(name=("time", ["e", "f"])).chunk(time=1), store, append_dim="time")
    xr.testing.assert_equal(dataset(store, path), ds)


def test_a_keyed_append_of_dask_arrays_is_finished_by_its_retry(store, path, cluster):
    zarrjournal.to_zarr(weather([0, 1]), store)
    more = weather(range(2, 9)).chunk(time=2)
    zarrjournal.to_zarr(more, store, append_dim="time", key="day", compute=False)  # reserved, and never computed
    assert store.array("v").missing() == [(slice(2, 9),)]
    for _ in range(2):
        assert zarrjournal.to_zarr(more, store, append_dim="time", key="day") == slice(2, 9)
    xr.testing.assert_identical(dataset(store, path), weather(range(9)))


def test_resume_computes_only_blocks_with_holes(store, path):
    computed = []

    def note(block, block_id=None):
        computed.append(block_id[0])
        return block

    x = da.from_array(CELLS, chunks=(10, 40))
    ds = xr.Dataset({"u": (("y", "x"), x.map_blocks(note, meta=x._meta))})
    options = {"encoding": {"u": {"chunks": (25, 25)}}, "resume": True}
    zarrjournal.to_zarr(ds, store, compute=False, **options)
    store.array("u")[:25] = CELLS[:25]
    store.array("u")[40:50] = CELLS[40:50]
    for _ in range(2):
        zarrjournal.to_zarr(ds, store, **options)
        assert sorted(computed) == [2, 3, 5]
    np.testing.assert_array_equal(dataset(store, path).u, CELLS)


@pytest.mark.parametrize("finish", ["resume", "regions"])
def test_unwritten_times_of_any_calendar_can_be_filled(store, path, zarr_format, finish):
    times = xr.date_range("1860-01-01", periods=7, calendar="360_day", use_cftime=True).values
    ds = xr.Dataset({"bounds": (("time", "side"), np.stack([times[:-1], times[1:]], 1))}, {"time": times[:-1]})
    encoding = {"bounds": {"units": "hours since 1970-01-01", "dtype": "f8", "chunks": (4, 2)}}
    zarrjournal.to_zarr(ds.chunk(time=3), store, encoding=encoding, zarr_format=zarr_format, compute=False)
    if finish == "resume":
        zarrjournal.to_zarr(ds.chunk(time=3), store, encoding=encoding, resume=True)
    else:
        for part in (ds.tail(time=3), ds.head(time=3)):
            zarrjournal.to_zarr(part, store, region="auto")
    xr.testing.assert_identical(dataset(store, path), ds)


def test_an_append_does_not_drop_a_scalar_that_differs(store, path, zarr_format):
    scalars = {"level": 0.1, "unknown": np.nan, "model": "größer", "run": np.datetime64("2026-01-01", "ns")}
    encoding = {"level": {"dtype": "f4"}}
    zarrjournal.to_zarr(weather([0, 1]).assign_coords(scalars), store, encoding=encoding, zarr_format=zarr_format)
    for name, other in {"level": 0.2, "unknown": 1.0, "model": "gross", "run": np.datetime64("2026-01-02")}.items():
        with pytest.raises(zarrjournal.InvalidArgumentError, match=f"drop_vars..{name}"):
            zarrjournal.to_zarr(weather([2]).assign_coords(scalars | {name: other}), store, append_dim="time")
    zarrjournal.to_zarr(weather([2]).assign_coords(scalars), store, append_dim="time")
    zarrjournal.to_zarr(weather([3]), store, append_dim="time")
    xr.testing.assert_identical(dataset(store, path).drop_vars(scalars), weather(range(4)))


def test_common_mistakes_name_the_way_out(store):
    with pytest.raises(GroupNotFoundError, match="first write once"):
        zarrjournal.to_zarr(weather([0]), store, region="auto")
    zarrjournal.to_zarr(weather([0]), store)
    with pytest.raises(FileExistsError, match="resume=True"):
        zarrjournal.to_zarr(weather([0]), store)
    with pytest.raises(zarrjournal.InvalidArgumentError, match="'/' is a group"):
        zarrjournal.to_zarr(CELLS, store)


def test_to_zarr_into_a_job(store, path, cluster):
    with store.job("run") as job:
        zarrjournal.to_zarr(weather(range(6)).chunk(time=1), job)
        zarrjournal.to_zarr(weather([6]), job, append_dim="time")
        with pytest.raises(zarrjournal.NotFoundError):
            store.array("u")
    xr.testing.assert_identical(dataset(store, path), weather(range(7)))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata_with_dense_and_sparse_dask_arrays(store, path, cluster, kind):
    counts = np.where(CELLS % 7 == 0, CELLS, 0).astype("f4")
    counts[:25] = counts[:, :15] = 0  # a band with nothing in it
    x = da.from_array(counts, chunks=(25, 15))
    adata = ad.AnnData(x.map_blocks(kind), layers={"dense": x}, uns={"note": "größer"})
    zarrjournal.to_zarr(adata, store, "cells")
    zarrjournal.write_elem(store, "matrix", adata.X, dataset_kwargs={"chunks": (16,)})
    store.compact()
    result = ad.read_zarr(path / "cells")
    assert isinstance(result.X, kind)
    assert result.uns["note"] == "größer"
    for cells in (result.X.toarray(), result.layers["dense"], ad.io.read_elem(zarr.open(path)["matrix"]).toarray()):
        np.testing.assert_array_equal(cells, counts)


def test_anndata_files_concatenated_lazily(store, path, tmp_path):
    parts = [ad.AnnData(scipy.sparse.csr_matrix(CELLS * n), obs={"batch": [f"b{n}"] * 60}) for n in (1, 2)]
    files = [tmp_path / f"{n}.h5ad" for n in (1, 2)]
    for part, file in zip(parts, files, strict=True):
        part.raw = part.copy()
        part.write_h5ad(file)
    zarrjournal.to_zarr(ad.concat([*map(ad.experimental.read_lazy, files)], index_unique="-"), store)
    store.compact()
    result, expected = ad.read_zarr(path), ad.concat(parts, index_unique="-")
    np.testing.assert_array_equal(result.X.toarray(), expected.X.toarray())
    np.testing.assert_array_equal(result.raw.X.toarray(), expected.X.toarray())
    assert result.obs.to_dict() == expected.obs.to_dict()
