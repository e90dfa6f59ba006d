"""Finding, starting and losing journald, from many processes."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from connection_support import journalds_of

import zarrjournal

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def run_all(method, target, arguments):
    context = multiprocessing.get_context(method)
    processes = [context.Process(target=target, args=args, daemon=True) for args in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join(90)
    assert [process.exitcode for process in processes] == [0] * len(processes)


def write_cell(folder, spelling, cell):
    os.chdir(folder)
    with zarrjournal.open(spelling) as store:
        zarr.open_array(store, mode="a", shape=(8,), chunks=(8,), dtype="i4")[cell] = cell + 1


def test_processes_start_one_journald_by_any_spelling(tmp_path, path):
    (tmp_path / "link").symlink_to(tmp_path)
    spellings = [path, "data.zarr", "./link/data.zarr/", f"../{tmp_path.name}//data.zarr"] * 2
    run_all("fork", write_cell, [(tmp_path, spelling, cell) for cell, spelling in enumerate(spellings)])
    assert zarr.open_array(path)[:].tolist() == [*range(1, 9)]


def write_tiles(z, array, row):
    z[row, :4] = row + 1
    with array.buffered() as writer:
        writer[row, 4:] = row + 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_handles_work_in_child_processes(store, plain, method):
    z = zarr.create_array(store, shape=(2, 8), chunks=(2, 8), dtype="i4")
    run_all(method, write_tiles, [(z, store.array(), row) for row in range(2)])
    np.testing.assert_array_equal(plain()[:], np.arange(1, 3).repeat(8).reshape(2, 8))


def test_forking_while_threads_are_in_calls(store, path, plain):
    z = zarr.create_array(store, shape=(40, 8), chunks=(40, 8), dtype="i4")
    pinned = zarr.open_array(zarrjournal.open(path, version=store.compact()))
    array, done = store.array(), threading.Event()

    def repeat(action):
        while not done.is_set():
            action()

    with ThreadPoolExecutor() as pool:
        actions = (lambda: write_tiles(z, array, 0), lambda: write_tiles(z, array, 1), lambda: pinned[:])
        busy = [pool.submit(repeat, action) for action in actions]
        try:
            run_all("fork", write_tiles, [(z, array, row) for row in range(2, 40)])
        finally:
            done.set()
    for thread in busy:
        thread.result()
    pinned.store.close()
    np.testing.assert_array_equal(plain()[:], np.arange(1, 41).repeat(8).reshape(40, 8))


def test_pickles_hold_no_token(store):
    z = zarr.create_array(store, shape=(1,), dtype="i4")
    token = store._client.service.current.endpoint.token.encode()
    assert token not in pickle.dumps((store, z, store.array()))


def test_writes_are_resent_once_through_restarts(journald, path, eventually):
    with zarrjournal.open(path, start=False) as store:
        zarr.create_array(store, name="log", shape=(0,), chunks=(64,), dtype="i4")
        zarr.create_array(store, name="rows", shape=(64, 1 << 16), chunks=(16, 1 << 16), dtype="i8", compressors=None)
        log, rows = store.array("log"), store.array("rows")
        done = threading.Event()

        def append():
            count = 0
            while not done.is_set():
                assert log.append([count]) == slice(count, count + 1)
                count += 1
            return count

        def stream():
            sweep = 0
            with rows.buffered() as writer:
                while not done.wait(0.05):
                    sweep += 1
                    for row in range(64):
                        writer[row] = np.full(1 << 16, sweep) if row == sweep % 64 else sweep
            return sweep

        with ThreadPoolExecutor() as pool:
            appended, swept = pool.submit(append), pool.submit(stream)
            try:
                for _ in range(3):
                    goal = len(log) + 100
                    eventually(lambda: len(log) > goal or appended.done())  # noqa: B023
                    journald.restart()
            finally:
                done.set()
    assert zarr.open_array(path, path="log")[:].tolist() == [*range(appended.result())]
    assert (zarr.open_array(path, path="rows")[:] == swept.result()).all()


def test_closing_the_store_does_not_fail_other_threads(path):
    with zarrjournal.open(path) as store:
        zarr.create_array(store, shape=(0,), chunks=(64,), dtype="i4")
        array = store.array()
        with ThreadPoolExecutor() as pool:
            writer = pool.submit(lambda: [array.append([number]) for number in range(300)])
            store.close()
            while not writer.done():
                zarrjournal.open(path, compact=False).close()
        writer.result()
        assert array[:].tolist() == [*range(300)]


def test_a_dead_journald_is_replaced(journald, path):
    with zarrjournal.open(path) as store:
        z = zarr.create_array(store, shape=(2,), dtype="i4")
        z[0] = 1
        journald.kill()
        z[1] = 2
    assert zarr.open_array(path)[:].tolist() == [1, 2]


def test_a_keyed_append_applies_once_across_compaction_and_restart(journald, path, zarr_format):
    with zarrjournal.open(path, start=False) as store:
        zarr.create_array(store, shape=(2,), chunks=(4,), dtype="i4", zarr_format=zarr_format)
        array = store.array()
        assert array.append([1, 2, 3], key="K") == slice(2, 5)
        array.write(0, 7, key="W")
        store.compact()
        journald.restart()
        array.append([4])
        assert array.append([1, 2, 3], key="K") == slice(2, 5)
        with pytest.raises(zarrjournal.ConflictError, match='"W"'):
            array.write(0, 8, key="W")
    assert zarr.open_array(path)[:].tolist() == [7, 0, 1, 2, 3, 4]


def test_without_start_there_must_be_a_journald(path):
    with pytest.raises(zarrjournal.UnavailableError, match="journald"):
        zarrjournal.open(path, start=False, timeout=0.1)


def test_listening_for_other_hosts(path):
    with zarrjournal.open(path, listen="127.0.0.1:0") as store:
        zarr.create_array(store, data=np.arange(3))
        os.remove(store._client.service.current.endpoint.target.removeprefix("unix:"))  # as on another host
        with zarrjournal.open(path, start=False) as remote:
            assert "127.0.0.1:" in remote._client.service.current.endpoint.target
            remote.array()[0] = 7
    assert zarr.open_array(path)[:].tolist() == [7, 1, 2]


def test_nothing_outlives_a_script_that_closes_nothing(path, eventually):
    script = """
import sys, numpy, zarr, zarrjournal
assert not {"dask", "xarray", "anndata", "tqdm"} & sys.modules.keys()
zarr.create_array(zarrjournal.open(sys.argv[1]), data=numpy.arange(3))
pinned = zarrjournal.open(sys.argv[1], version="latest")
"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    eventually(lambda: not journalds_of(path))
    assert zarr.open_array(path)[:].tolist() == [0, 1, 2]


def test_only_the_opened_object_compacts_on_close(store):
    zarr.create_array(store, data=np.arange(3))
    for other in (store.with_read_only(False), pickle.loads(pickle.dumps(store))):
        other.close()
    zarrjournal.open(store.location, compact=False).close()
    assert "2 writes" in repr(store)
    store.close()
    assert store.status().complete


def test_removing_the_store_starts_afresh(store, path):
    zarr.create_array(store, data=np.arange(1, 5), chunks=(2,))
    store.compact()
    shutil.rmtree(path)
    with zarrjournal.open(path) as again:
        zarr.create_array(again, shape=(4,), chunks=(2,), dtype="i8")[0] = 9
    assert zarr.open_array(path)[:].tolist() == [9, 0, 0, 0]
