"""Three hosts that share a folder. Run as a script, this is the program that a user runs on the first."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr
from cluster_support import Host, connect

import zarrjournal
import zarrjournal_bin

CELLS = np.random.default_rng(0).integers(1, 1000, (90, 40, 40), dtype="int32")
JOURNALD, ZJ = zarrjournal_bin.find("journald"), zarrjournal_bin.find("zj")


@pytest.fixture
def hosts(monkeypatch):
    if os.geteuid() != 0 or not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs root, iproute2 and util-linux")
    monkeypatch.setenv("ZJ_LEASE", "2s")
    monkeypatch.delenv("ZJ_LINGER")
    try:
        hosts = [Host(number) for number in (1, 2, 3)]
    except PermissionError as refusal:
        pytest.skip(str(refusal))
    connect(*hosts)
    yield hosts
    for host in hosts:
        host.close()


def endpoint(host, path):
    return json.loads(host.run(ZJ, "connect", path, "--wait=60s"))


def drive(path, scheduler):
    from distributed import Client, as_completed

    def write(array, step, cells):
        time.sleep(0.05)
        array[step] = cells

    with Client(scheduler) as client, zarrjournal.open(path, start=False, compact=False) as store:
        client.wait_for_workers(3)
        array = zarr.create_array(store, name="u", shape=CELLS.shape, chunks=(45, 10, 10), dtype=CELLS.dtype)
        writes = [client.submit(write, array, step, cells) for step, cells in enumerate(CELLS)]
        for count, _ in enumerate(as_completed(writes, with_results=True)):
            if count == 12:
                print("under way", flush=True)
        store.compact(client=client)
        print(len(client.nthreads()), "workers")


def test_dask_writes_and_compacts_while_a_worker_is_killed_and_the_owner_is_cut_off(hosts, tmp_path):
    first, second, third = hosts
    path, scheduler = tmp_path / "data.zarr", f"tcp://{first.address}:8786"
    serve = JOURNALD, path, "--listen=0.0.0.0:0", "--compact-after=0"
    owner = third.start(*serve)
    found = endpoint(first, path)
    assert found["target"].startswith(third.address)
    assert "BEGIN CERTIFICATE" in found["certificate"]
    second.start(*serve, "--standby")

    dask, quiet = (sys.executable, "-m", "dask"), {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    first.start(*dask, "scheduler", "--host", first.address, "--no-dashboard", **quiet)
    worker = *dask, "worker", scheduler, "--nthreads=1", "--no-nanny", "--no-dashboard", "--local-directory=."
    workers = [host.start(*worker, "--host", host.address, **quiet) for host in hosts]
    driver = first.start(sys.executable, __file__, path, scheduler, stdout=subprocess.PIPE)
    assert driver.stdout.readline() == "under way\n"

    workers[2].kill()
    workers[2].wait()
    third.ip("link set lan down")
    owner.send_signal(signal.SIGSTOP)  # as it would hang on a shared file system
    assert driver.communicate(timeout=180)[0] == "2 workers\n"
    assert endpoint(first, path)["target"].startswith(second.address)

    third.ip("link set lan up")
    owner.send_signal(signal.SIGCONT)
    assert owner.wait(timeout=60) != 0
    np.testing.assert_array_equal(zarr.open_array(path, path="u", mode="r")[...], CELLS)
    assert json.loads(third.run(ZJ, "verify", path, "--json"))["problems"] == []


def test_a_worker_takes_over_from_the_journald_that_python_started_on_another_host(hosts, tmp_path):
    first, second, _ = hosts
    path = tmp_path / "data.zarr"
    program = """if True:
        import sys, zarr, zarrjournal
        with zarrjournal.open(sys.argv[1], listen="0.0.0.0:0") as store:
            u = zarr.open_group(store).require_array("u", shape=(4,), chunks=(4,), dtype="int8")
            while print(flush=True) or (line := sys.stdin.readline()):
                u[int(line)] = 1 + int(line)
    """

    def write(writer, index):
        print(index, file=writer.stdin, flush=True)
        assert writer.stdout.readline() == "\n"

    def kill_owner(epoch):
        record = tmp_path / f"data.zarr.journal/owner/{epoch}/record"
        os.kill(json.loads(record.read_text())["pid"], signal.SIGKILL)

    writers = []
    for index, host in enumerate([first, second]):
        writers.append(host.start(sys.executable, "-c", program, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert writers[-1].stdout.readline() == "\n"
        write(writers[-1], index)
    writers[0].kill()
    kill_owner(1)
    write(writers[1], 3)
    assert endpoint(first, path)["target"].startswith(second.address)
    writers[1].communicate(timeout=60)
    with pytest.raises(ProcessLookupError):
        kill_owner(2)
    assert zarr.open_array(path, path="u", mode="r")[...].tolist() == [1, 2, 0, 4]


def test_a_host_out_of_reach_is_told_what_to_change_and_can_still_spool(hosts, tmp_path):
    first, second, _ = hosts
    path, block = tmp_path / "data.zarr", tmp_path / "block.npy"
    np.save(block, np.array([5, 6], "int8"))
    first.run(ZJ, "create", path, "u", "--shape=4", "--chunks=4", "--dtype=int8")
    first.run(zarrjournal_bin.find("compact"), path)
    first.start(JOURNALD, path, "--listen=off")
    endpoint(first, path)

    program = "import sys, zarrjournal; zarrjournal.open(sys.argv[1])"
    for line in (ZJ, "write", path, "u", block), (sys.executable, "-c", program, path):
        _, complaint = second.start(*line, stderr=subprocess.PIPE).communicate(timeout=60)
        assert "--listen 0.0.0.0:0" in complaint
    second.run(ZJ, "write", path, "u", block, "--at=1", "--spool")
    first.run(ZJ, "read", path, "u", "-o", block)
    assert np.load(block).tolist() == [0, 5, 6, 0]


if __name__ == "__main__":
    drive(*sys.argv[1:])
