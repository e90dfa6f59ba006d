"""Writing with no service, as the tasks of a job array do."""

import subprocess

import zarr

import zarrjournal
import zarrjournal_bin


def test_spooled_writes_arrive_with_the_next_compaction(path):
    zarr.create_array(path, shape=(6,), chunks=(4,), dtype="i4")
    with zarrjournal.open(path, spool=True) as store:
        zarr.open_array(store)[0:2] = 1
    with zarrjournal.open(path, spool=True) as store, store.array().buffered() as writer:
        writer[2:5] = 2
    assert zarr.open_array(path)[:].tolist() == [0] * 6
    subprocess.run([zarrjournal_bin.find("compact"), path], check=True)
    assert zarr.open_array(path)[:].tolist() == [1, 1, 2, 2, 2, 0]
