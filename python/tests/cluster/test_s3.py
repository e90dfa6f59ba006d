"""The Python package on a real S3 server."""

import json
import runpy
import subprocess

import numpy as np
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
