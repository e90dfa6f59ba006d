"""The Python package on a real S3 server."""

import json
import os
import runpy
import subprocess

import numpy as np
import obstore
import pytest
import xarray as xr
import zarr
from cluster_support import CHECKOUT
from distributed import Client
from obstore.store import S3Store

import zarrjournal

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Start the server, and then Dask workers that know of it."""
    line = ["go", "run", "./tests/testservers/cmd/testserver", "s3"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, cwd=CHECKOUT, **pipes) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in json.loads(server.stdout.readline())["env"].items():
            patch.setenv(name, value)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        with Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
            yield client


def plain(name):
    return zarr.storage.ObjectStore(S3Store("test", prefix=name, client_options={"allow_http": True}), read_only=True)


@pytest.mark.usefixtures("cluster")
def test_the_xarray_example_is_read_back_by_plain_zarr_python():
    example = runpy.run_path(str(CHECKOUT / "examples/xarray_regions.py"))
    with zarrjournal.open("s3://test/xarray.zarr") as store:
        example["write_all"](store)
    xr.testing.assert_equal(xr.open_zarr(plain("xarray.zarr"), chunks=None), example["observations"]())


def test_spools_are_merged_by_dask_workers(cluster):
    cells = np.random.default_rng(0).random((12, 30, 30))

    def write(array, step):
        array[step] = cells[step]

    with zarrjournal.open("s3://test/spooled.zarr", spool=True) as store:
        array = zarr.create_array(store, shape=cells.shape, chunks=(6, 10, 10), dtype=cells.dtype)
        cluster.gather([cluster.submit(write, array, step) for step in range(len(cells))])
        store.compact(client=cluster)
    np.testing.assert_array_equal(zarr.open_array(plain("spooled.zarr"), mode="r")[...], cells)


def test_a_rechunk_goes_into_and_out_of_a_bucket(cluster, tmp_path):
    dataset = xr.Dataset({"u": (("time", "x"), np.arange(16 * 2048.0).reshape(16, 2048))})
    dataset.to_zarr(tmp_path / "maps.zarr", encoding={"u": {"chunks": (1, 2048)}})
    options = {"memory": "64KiB", "storage_options": {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}}
    series = "s3://test/rechunk/series.zarr"
    zarrjournal.rechunk(tmp_path / "maps.zarr", series, (-1, 16), shards=(-1, 128), client=cluster, **options)
    xr.testing.assert_identical(xr.open_zarr(plain("rechunk/series.zarr")), dataset)
    zarrjournal.rechunk(series, tmp_path / "back.zarr", {"time": 1, "x": -1}, zarr_format=2, **options)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "back.zarr"), dataset)
    zarrjournal.rechunk(series, "s3://test/rechunk/same.zarr", destination_options={}, journal=True, **options)
    with zarrjournal.open("s3://test/rechunk/same.zarr", version=0) as first:
        xr.testing.assert_identical(xr.open_zarr(first), dataset)
    assert [*obstore.list(plain("rechunk/series.zarr.journal").store).collect()] == []
