"""No acknowledged spool is lost or reordered, whatever happens to its journal or its owner."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import zarr
from cluster_support import Host, report

import zarrjournal
import zarrjournal_bin


def template(path, length=8):
    with zarrjournal.open(path) as store:
        zarr.create_array(store, shape=(length,), chunks=(length,), dtype="i4")


def plain(path):
    return zarr.open_array(path, mode="r")[:].tolist()


def test_a_spooler_that_outlives_its_journal_is_refused(path):
    template(path)
    with zarrjournal.open(path, spool=True) as spooled:
        array = spooled.array()
        array[0] = 1
        report("zj", "detach", path)
        with zarrjournal.open(path) as store:
            store.array()[1] = 2
            with pytest.raises(zarrjournal.JournalError, match="removed or replaced"):
                array[2] = 3
    assert plain(path)[:3] == [1, 2, 0]


def test_each_write_beside_a_detach_is_kept_or_refused(path):
    length, acknowledged, under_way = 100_000, [], threading.Event()
    template(path, length)

    def write(array, first):
        with pytest.raises(zarrjournal.JournalError, match="removed or replaced"):  # noqa: PT012
            for cell in range(first, length, 3):
                array[cell] = 1
                acknowledged.append(cell)
                under_way.set()

    with zarrjournal.open(path, spool=True) as store:
        writers = [threading.Thread(target=write, args=(store.array(), first)) for first in range(3)]
        for writer in writers:
            writer.start()
        under_way.wait(60)
        report("zj", "detach", path)
        for writer in writers:
            writer.join()
    assert np.flatnonzero(plain(path)).tolist() == sorted(acknowledged)
    assert not Path(f"{path}.journal").exists()


def write_cell(store, cell, value):
    zarr.open_array(store)[cell] = value


@pytest.mark.parametrize("spool", [True, False])
def test_workers_that_wrote_to_a_removed_store_write_to_its_successor(path, cluster, spool):
    for value in 1, 2:
        template(path)
        with zarrjournal.open(path, spool=spool) as store:
            cluster.gather([cluster.submit(write_cell, store, cell, value, pure=False) for cell in range(8)])
            store.compact()
        assert plain(path) == [value] * 8
        for folder in path, f"{path}.journal":
            shutil.rmtree(folder)


SPOOLER = """if True:
    import sys, zarrjournal
    with zarrjournal.open(sys.argv[1], spool=True) as store:
        array = store.array()
        while print(flush=True) or (line := sys.stdin.readline()):
            array[int(line)] = 1
"""


@pytest.fixture
def other_host():
    if os.geteuid() != 0 or not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs root, iproute2 and util-linux")
    try:
        host = Host(2)
    except PermissionError as refusal:
        pytest.skip(str(refusal))
    yield host
    host.close()


def test_a_spool_from_a_host_out_of_reach_stays_before_later_writes(path, other_host, monkeypatch, request):
    template(path)
    monkeypatch.setenv("ZJ_LEASE", "2s")
    spooler = other_host.start(sys.executable, "-c", SPOOLER, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def spool(cell):
        print(cell, file=spooler.stdin, flush=True)
        assert spooler.stdout.readline() == "\n"

    assert spooler.stdout.readline() == "\n"
    spool(7)
    journald = request.getfixturevalue("journald")
    with zarrjournal.open(path, start=False) as store:
        array = store.array()
        journald.pause()  # To the spooler, this is an owner that is too busy to look in its inbox.
        spool(0)
        journald.resume()
        array[0] = 2
        for cell in range(1, 7):
            spool(cell)
            array[cell] = 2
    spooler.communicate(timeout=60)
    assert plain(path) == [2] * 7 + [1]


def test_a_spool_whose_ticket_is_lost_is_reported_and_hides_no_other(path, tmp_path):
    template(path, 6)
    np.save(block := tmp_path / "block.npy", np.ones(1, "i4"))
    tickets = []
    for cell in range(6):
        report("zj", "write", path, "/", block, f"--at={cell}", "--spool")
        files = Path(f"{path}.journal/inbox").rglob("*")
        tickets += [
            f for f in files if f.is_file() and "/ticket" in str(f).removeprefix(str(path)) and f not in tickets
        ]
    tickets[1].unlink()

    def run(command, *words):
        return subprocess.run([zarrjournal_bin.find(command), *words, path, "--json"], capture_output=True, text=True)

    compaction = run("compact")
    assert plain(path) == [1, 0, 1, 1, 1, 1]
    assert compaction.returncode != 0
    assert "its ticket is missing" in compaction.stdout + compaction.stderr
    assert json.loads(run("zj", "status").stdout)["complete"] is False
    assert run("zj", "verify").returncode == 9


@pytest.mark.parametrize("spool", [True, False])
def test_a_job_that_replaces_an_array_keeps_an_append_that_came_meanwhile(path, spool):
    template(path, 2)
    with zarrjournal.open(path, spool=spool) as mine:
        job = mine.job("rewrite")
        zarr.create_array(job, shape=(1,), dtype="i4", overwrite=True)
        with zarrjournal.open(path) as theirs:
            theirs.array().append([7])
        with pytest.raises(zarrjournal.ConflictError, match="erase"):
            job.commit()
        job.abort()
        mine.compact()
    assert plain(path) == [0, 0, 7]


@pytest.mark.parametrize("spool", [True, False])
def test_a_job_with_a_base_does_not_write_over_newer_cells(path, spool):
    template(path, 3)
    with zarrjournal.open(path) as store:
        store.tag("read")
        store.array()[1] = 5
    with zarrjournal.open(path, spool=spool) as store:
        with store.job("beside", base="read") as job:
            job.array()[0] = 1
        job = store.job("over", base="read")
        job.array()[1:] = 1
        with pytest.raises(zarrjournal.ConflictError, match="since version"):
            job.commit()
        job.abort()
        store.compact()
    assert plain(path) == [1, 5, 0]
