"""A journald that `open` starts lasts while somebody has the store open, and a handle while its journal does."""

import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from connection_support import journalds_of, run_script, stamps

import zarrjournal
import zarrjournal_bin

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def no_timer_ends_journald(monkeypatch):
    monkeypatch.setenv("ZJ_LINGER", "10m")


def zj(*arguments):
    return json.loads(subprocess.check_output([zarrjournal_bin.find("zj"), *map(str, arguments), "--json"]))


def test_a_temporary_directory_around_a_block_is_removed():
    with tempfile.TemporaryDirectory() as folder:
        with zarrjournal.open(f"{folder}/data.zarr") as store:
            zarr.create_array(store, data=np.arange(1, 2501), chunks=(1,))
            (journald,) = journalds_of(folder)
        assert not journald.is_running()
    assert not os.path.exists(folder)


def test_a_loop_over_stores_leaves_no_process_and_no_descriptor(tmp_path):
    def write(number):
        with zarrjournal.open(tmp_path / f"{number}.zarr") as store:
            zarr.create_array(store, data=np.arange(3))

    write(0)
    me = psutil.Process()
    children, descriptors, untouched = set(me.children()), me.num_fds(), stamps(tmp_path)
    for number in range(1, 12):
        write(number)
        assert set(me.children()) <= children
    assert me.num_fds() <= descriptors + 2  # gRPC closes its last socket in the background.
    assert untouched.items() <= stamps(tmp_path).items()


def test_journald_stays_for_another_process_and_exits_when_that_closes(path):
    script = """
from connection_support import journalds_of
with zarrjournal.open(sys.argv[1]) as store:
    print(flush=True)
    sys.stdin.readline()
    store.array()[1] = 2
print(journalds_of(sys.argv[1]))
"""
    line = [sys.executable, "-c", f"import sys, zarrjournal{script}", path]
    store = zarrjournal.open(path)
    zarr.create_array(store, data=np.array([1, 0]))
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parent
    ) as other:
        assert other.stdout.readline() == "\n"
        store.close()
        assert len(journalds_of(path)) == 1
        assert other.communicate("\n", timeout=60)[0] == "[]\n"
    assert zarr.open_array(path)[:].tolist() == [1, 2]
    assert sorted(os.listdir(f"{path}.journal/owner")) == ["1"]


def test_writes_that_are_left_waiting_keep_journald_until_they_are_compacted(path, eventually, monkeypatch):
    monkeypatch.setenv("ZJ_COMPACT_AFTER", "3s")
    with zarrjournal.open(path, compact=False) as store:
        zarr.create_array(store, data=np.arange(3))
    assert len(journalds_of(path)) == 1
    eventually(lambda: not journalds_of(path))
    assert zarr.open_array(path)[:].tolist() == [0, 1, 2]


def test_an_open_job_outlasts_its_journald(path):
    with zarrjournal.open(path) as store, store.job("run", commit=False) as job:
        zarr.create_array(job, data=np.arange(3))
    assert not journalds_of(path)
    with zarrjournal.open(path) as store:
        store.job("run").commit()
    assert zarr.open_array(path)[:].tolist() == [0, 1, 2]


def test_a_standing_journald_stays(journald, path):
    zarrjournal.open(path).close()
    with zarrjournal.open(path, start=False, timeout=0) as store:
        assert store.version == 0
    assert journald.process.poll() is None


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3), ("raise ValueError", 1)])
def test_a_script_that_ends_without_close_has_compacted_and_left_nothing(path, ending, status):
    script = f"zarr.create_array(zarrjournal.open(sys.argv[1]), data=numpy.arange(3))\n{ending}"
    done = run_script(script, path)
    assert (done.returncode, journalds_of(path)) == (status, [])
    assert "atexit" not in done.stderr
    assert zarr.open_array(path)[:].tolist() == [0, 1, 2]


def test_the_end_of_a_script_does_not_bring_a_removed_store_back(tmp_path, path):
    script = """import shutil
zarr.create_array(zarrjournal.open(sys.argv[1]), data=numpy.arange(3))
shutil.rmtree(sys.argv[1] + ".journal"), shutil.rmtree(sys.argv[1])"""
    done = run_script(script, path)
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", [])


def test_a_forked_child_that_exits_leaves_its_parents_store_open(path):
    script = """
store = zarrjournal.open(sys.argv[1])
zarr.create_array(store, data=numpy.arange(3))
if os.fork() == 0:
    store.array()[0] = 7
    sys.exit()
os.wait()
print(store.status().waiting_writes, len(os.listdir(sys.argv[1] + ".journal/owner")))"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZJ_COMPACT_AFTER", "0")
        assert run_script(script, path).stdout == "3 1\n"
    assert zarr.open_array(path)[:].tolist() == [7, 1, 2]


def write_unclosed(path):
    zarr.create_array(zarrjournal.open(path), data=np.arange(3))


def test_a_spawned_process_that_ends_without_close_compacts(path):
    process = multiprocessing.get_context("spawn").Process(target=write_unclosed, args=[path])
    process.start()
    process.join(120)
    assert (process.exitcode, journalds_of(path)) == (0, [])
    assert zarr.open_array(path)[:].tolist() == [0, 1, 2]


def test_a_handle_works_after_its_store_was_closed(path):
    with zarrjournal.open(path) as store:
        z = zarr.create_array(store, data=np.arange(3))
    z[0] = 7
    store.compact()
    zarrjournal.open(path).close()
    assert (zarr.open_array(path)[:].tolist(), journalds_of(path)) == ([7, 1, 2], [])


@pytest.mark.usefixtures("cluster")
def test_the_same_code_runs_again_on_the_same_workers_after_both_folders_are_removed(path):
    for run in (1, 2, 3):
        with zarrjournal.open(path) as store:
            z = zarr.create_array(store, shape=(40,), chunks=(16,), dtype="i4")
            da.store(da.full(40, run, chunks=3, dtype="i4"), z, lock=False)
        assert not journalds_of(path), "idle workers do not keep it"
        assert zarr.open_array(path)[:].tolist() == [run] * 40
        shutil.rmtree(path)
        shutil.rmtree(f"{path}.journal")


@pytest.mark.parametrize("how", ["removed", "detached"])
@pytest.mark.parametrize("reopened", [False, True])
def test_a_handle_does_not_outlive_its_journal(path, how, reopened):
    old = zarrjournal.open(path)
    zarr.create_array(old, data=np.arange(3))
    old.compact()
    array = old.array()
    if how == "removed":
        shutil.rmtree(f"{path}.journal")
    else:
        zj("detach", path)
    if reopened:
        zarrjournal.open(path).close()
    for handle in array, pickle.loads(pickle.dumps(array)):
        with pytest.raises(zarrjournal.StaleHandleError, match=r"zarrjournal\.open") as refusal:
            handle[0] = 7
        assert refusal.value.reason == "journal_replaced"
    old.close()
    assert (os.path.exists(f"{path}.journal"), zarr.open_array(path)[:].tolist()) == (reopened, [0, 1, 2])


def test_detach_leaves_no_process(path):
    store = zarrjournal.open(path)
    zarr.create_array(store, data=np.arange(3))
    store.detach()
    assert (os.listdir(path.parent), journalds_of(path)) == (["data.zarr"], [])


def test_status_points_to_what_journald_logged(path, tmp_path, monkeypatch, eventually):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with zarrjournal.open(path):
        quiet = Path(zj("status", path)["journald_log"])
        assert quiet.read_text() == ""
    assert not quiet.exists()
    assert "journald_log" not in zj("status", path)

    with zarrjournal.open(path):
        (journald,) = journalds_of(path)
        journald.send_signal(signal.SIGQUIT)
        eventually(lambda: not journalds_of(path))
        assert "goroutine" in Path(zj("status", path)["journald_log"]).read_text()
