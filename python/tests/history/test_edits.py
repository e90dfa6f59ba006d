"""Tools that write to the plain store beside the journal."""

import subprocess

import numpy as np
import pytest
import xarray as xr
import zarr

import zarrjournal
import zarrjournal_bin


def overwrite_in_place(path, values):
    """fsspec's local store opens a chunk's file and writes into it."""
    zarr.open_array(f"local://{path}", path="u")[:] = values


@pytest.fixture
def u(store, zarr_format):
    array = zarr.create_array(store, name="u", shape=(8,), chunks=(4,), dtype="i4", zarr_format=zarr_format)
    array[:] = np.arange(1, 9)
    return array


def test_a_tag_survives_a_store_that_writes_in_place(path, store, u):
    store.tag("good")
    overwrite_in_place(path, 0x55)
    store.restore("good")
    assert zarr.open_array(path, path="u")[:].tolist() == [*range(1, 9)]
    store.verify()


def test_a_compaction_warns_of_the_versions_that_lost_chunks(path, store, u):
    version = store.tag("shared", copy=False)
    if all(file.stat().st_nlink == 1 for file in path.rglob("0")):
        pytest.skip("with reflinks, no version shares a file")
    overwrite_in_place(path, 0x55)
    u[0] = 7
    with pytest.warns(UserWarning, match=rf"versions \[{version}\]"):
        store.compact()


def test_status_tag_and_export_see_an_edit(path, store, u, tmp_path):
    version = store.compact()
    plain = zarr.open_array(path, path="u")
    plain[0] = 10
    assert store.status().version == version + 1
    plain[0] = 20
    store.export(tmp_path / "exported.zarr")
    assert zarr.open_array(tmp_path / "exported.zarr", path="u")[0] == 20
    plain[0] = 30
    store.tag("edited")
    u[0] = 40
    store.restore("edited")
    assert plain[0] == 30


@pytest.mark.parametrize("running", [False, True], ids=["alone", "journald"])
def test_consolidated_metadata_follows_a_moved_array(path, zarr_format, running):
    tas = xr.Dataset({"tas": ("time", [280.0, 281.0])}, attrs={"title": "run 1"})
    with zarrjournal.open(path) as store:
        tas.to_zarr(store, zarr_format=zarr_format, consolidated=True)
        store.compact()
        if not running:
            store.close()
        (path / "tas").rename(path / "t2m")
        subprocess.run([zarrjournal_bin.find("compact"), path], check=True, capture_output=True)
        xr.testing.assert_identical(xr.open_zarr(path, consolidated=True).load(), tas.rename(tas="t2m"))
