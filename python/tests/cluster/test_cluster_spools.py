"""Tasks that write with no service, and compaction on other processes."""

import math
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from cluster_support import CHECKOUT, report
from distributed import Client

import zarrjournal
import zarrjournal_bin

CELLS = np.random.default_rng(0).integers(1, 1000, (200, 12, 12), dtype="int32")
LAYOUT = {"shape": CELLS.shape, "chunks": (64, 5, 5), "dtype": CELLS.dtype}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


def plain(path, name="u"):
    return zarr.open_array(path, path=name, mode="r")[...]


def task(path, step, dies):
    os.setpgid(0, 0)
    with zarrjournal.open(path, spool=True) as store:
        zarr.open_group(store).require_array("u", **LAYOUT)
        with store.job("step") as job:
            u = job.array("u")
            u[step, :6] = CELLS[step, :6]
            if dies:
                u[...] = -1
                os.killpg(0, signal.SIGKILL)
            u[step, 6:] = CELLS[step, 6:]


def test_200_tasks_of_which_some_are_killed_and_run_again_compact_to_the_exact_array(path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["distributed", "pytest", "xarray", "zarrjournal"])

    def start(step, *, dies=False):
        process = context.Process(target=task, args=(path, step, dies))
        process.start()
        return process

    def status(process):
        process.join(120)
        return process.exitcode

    moments = random.Random(0)
    for first in range(0, len(CELLS), 10):
        dying, killed = start(first, dies=True), start(first + 1)
        tasks = [start(step) for step in range(first + 2, first + 10)]
        time.sleep(moments.uniform(0, 0.5))
        killed.kill()
        assert status(dying) == -signal.SIGKILL
        assert status(killed) in (0, -signal.SIGKILL)
        assert [status(process) for process in [*tasks, start(first), start(first + 1)]] == [0] * 10
    assert not (path / "u").exists()
    report("compact", path)
    np.testing.assert_array_equal(plain(path), CELLS)
    assert report("zj", "verify", path)["problems"] == []


def test_every_way_to_write_can_be_spooled(path):
    with zarrjournal.open(path, spool=True) as store:
        z = zarr.create_array(store, name="u", **LAYOUT)
        z[:70] = CELLS[:70]
        z.attrs["units"] = "K"
        u = store.array("u")
        u[70:100] = CELLS[70:100]
        with u.buffered() as writer:
            for step in range(100, 150):
                writer[step] = CELLS[step]
        u.write(np.s_[150:], CELLS[150:], key="rest")
        u.write(np.s_[150:], CELLS[150:], key="rest")
        with pytest.raises(zarrjournal.ConflictError, match='"rest"'):
            u.write(np.s_[150:], 0, key="rest")
        assert store.status().waiting_writes > 0
        assert not (path / "u").exists()
        assert store.compact() == 1
        np.testing.assert_array_equal(z[...], CELLS)
    np.testing.assert_array_equal(plain(path), CELLS)
    assert zarr.open_array(path, path="u").attrs["units"] == "K"


def test_what_a_spool_cannot_do_is_refused_by_name(path):
    with zarrjournal.open(path, spool=True) as store:
        z = zarr.create_array(store, name="u", **LAYOUT)
        z[0] = 1
        for refused, words in [
            (lambda: z[0], "cannot read back"),
            (lambda: store.array("u")[0], "cannot read back"),
            (lambda: z.append(CELLS), "append"),
            (lambda: store.array("u").append(CELLS), "append"),
            (lambda: store.job("run", commit=False), "commit=False"),
            (lambda: store.tag("name"), "spool mode"),
        ]:
            with pytest.raises(zarrjournal.UnsupportedError, match=words):
                refused()


def test_dask_workers_spool_xarray_regions_and_merge_them(path, tmp_path):
    times = np.datetime64("2026-01-01", "ns") + np.arange(len(CELLS)) * np.timedelta64(1, "h")
    data = xr.Dataset({"u": (("time", "y", "x"), CELLS)}, coords={"time": times})

    def write(store, region):
        data.isel(region).to_zarr(store, region=region, safe_chunks=False)

    def fail_once(flag=tmp_path / "failed"):
        start = subprocess.Popen

        def flaky(*arguments, **options):
            if arguments[0][0] == "compact" and not flag.exists():
                flag.touch()
                raise OSError("a part fails")
            return start(*arguments, **options)

        subprocess.Popen = flaky

    with zarrjournal.open(path) as store:
        data.chunk(time=64, y=5, x=5).to_zarr(store, compute=False)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        with zarrjournal.open(path, spool=True) as store:
            regions = [{"time": slice(start, start + 25)} for start in range(0, len(CELLS), 25)]
            client.gather([client.submit(write, store, region) for region in regions])
            zarrjournal.to_zarr(data.chunk(time=30).u.data, store, "v", dimension_names=data.u.dims)
            client.run(fail_once)
            version = store.compact("on dask", client=client)
            assert store.compact(client=client) == version
        assert (tmp_path / "failed").exists()
    xr.testing.assert_equal(xr.open_zarr(path, chunks=None, consolidated=False, drop_variables="v"), data)
    np.testing.assert_array_equal(plain(path, "v"), CELLS)


def test_a_journald_leaves_a_large_backlog_of_spools_to_the_plan_and_carries_none_of_it(path):
    shape = (64, 1 << 20)
    line = [zarrjournal_bin.find("journald"), path, "--compact-after=200ms", "--linger=0"]
    with subprocess.Popen(line) as journald:
        try:
            with zarrjournal.open(path, start=False, timeout=60) as store:
                zarr.create_array(store, name="u", shape=shape, chunks=(64, 1 << 16), dtype="uint8")
            with zarrjournal.open(path, spool=True) as store:
                store.array("u")[1:] = np.broadcast_to(np.arange(shape[1]).astype("uint8"), shape)[1:]
            time.sleep(1)
            assert report("compact", "plan", path) == {"keys": 16, "parts": 16}
            assert report("compact", "run", path, "--part", "0/2")["keys"] == 8
            if sys.platform == "linux":
                moved = re.findall(r"[rw]char: (\d+)", Path(f"/proc/{journald.pid}/io").read_text())
                assert sum(map(int, moved)) < math.prod(shape) / 100
        finally:
            journald.terminate()
    assert report("compact", "run", path, "--part", "1/2")["keys"] == 8
    assert report("compact", "commit", path)["reused_keys"] == 16


def test_a_store_named_plan_and_bad_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report("zj", "create", "plan", "u", "--shape=4", "--chunks=2", "--dtype=int8")
    assert report("compact", "./plan")["version"] == 1
    for part, status in ("2/2", 2), ("0/0", 2), ("1", 2), ("-1/2", 2), ("0/2", 3):
        assert subprocess.run([zarrjournal_bin.find("compact"), "run", "./plan", f"--part={part}"]).returncode == status


# It runs each job at once, and each task of an array twice, as if it had been requeued.
SBATCH = """#!/bin/bash
set -e
last=0
for option; do
    case $option in --array=*) last=${option##*-} ;; --*) ;; *) break ;; esac
    shift
done
for task in $(seq 0 $last) $(seq 1 $last); do
    SLURM_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "$@" >&2
done
echo "7;cluster"
"""


def test_the_slurm_scripts(tmp_path):
    path, sbatch = tmp_path / "my data.zarr", tmp_path / "sbatch"
    sbatch.write_text(SBATCH)
    sbatch.chmod(0o755)
    folders = [tmp_path, zarrjournal_bin.find("zj").parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    subprocess.run([CHECKOUT / "examples/slurm/submit.sh", path, "2", "3"], env=environment, check=True)
    expected = [np.random.default_rng(step).random((64, 64), dtype="float32") for step in range(2)]
    np.testing.assert_array_equal(plain(path), expected)
