"""A bucket outlasts the machines that write to it, and their credentials stay secret."""

import json
import os
import pickle
import shutil
import subprocess

import dask.array as da
import numpy as np
import obstore
import psutil
import pytest
import zarr
from cluster_support import CHECKOUT, report
from distributed import Client
from obstore.store import S3Store

import zarrjournal
import zarrjournal_bin

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def server_environment():
    line = ["go", "run", "./tests/testservers/cmd/testserver", "s3"]
    with subprocess.Popen(line, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["env"]


@pytest.fixture
def state(server_environment, tmp_path, monkeypatch):
    """The folder that a container loses."""
    for name, value in server_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("ZJ_LINGER", "10m")
    return tmp_path / "state"


@pytest.fixture
def url(tmp_path):
    return f"s3://test/{tmp_path.name}/data.zarr"


@pytest.fixture
def bucket(state, tmp_path):
    return S3Store("test", prefix=tmp_path.name, client_options={"allow_http": True})


def journald_of(store):
    return psutil.Process(store._client.service.current.endpoint.pid)


def discard(journald, state):
    journald.kill()
    psutil.wait_procs([journald], timeout=60)
    shutil.rmtree(state)


def read(url, **options):
    with zarrjournal.open(url, **options) as store:
        return store.array()[:].tolist()


def test_a_container_that_finished_its_block_leaves_nothing_behind(state, url):
    with zarrjournal.open(url) as store:
        zarr.create_array(store, data=np.arange(3))
        journald = journald_of(store)
    assert not journald.is_running()
    assert [name for name in state.rglob("*") if name.name not in ("zarrjournal", "messages")] == []
    shutil.rmtree(state)
    assert read(url) == [0, 1, 2]


def test_an_owner_with_nothing_waiting_can_be_discarded_under_its_clients(state, url):
    with zarrjournal.open(url) as store:
        z = zarr.create_array(store, data=np.arange(3))
        for cell in range(2):
            store.compact()
            discard(journald_of(store), state)
            z[cell] = 7
    assert read(url) == [7, 7, 2]


def test_an_owner_with_a_waiting_write_is_missed(state, url, monkeypatch):
    monkeypatch.setenv("ZJ_COMPACT_AFTER", "0")
    with zarrjournal.open(url, compact=False) as store:
        z = zarr.create_array(store, data=np.arange(3))
        store.compact()
        z[0] = 7
        discard(journald_of(store), state)
    with pytest.raises(zarrjournal.ConflictError, match="--abandon-log") as refusal:
        zarrjournal.open(url)
    assert refusal.value.details["folder"].startswith(str(state))


@pytest.mark.parametrize("log", ["default", "chosen"])
@pytest.mark.parametrize("how", ["detached", "deleted", "deleted with a waiting write"])
def test_the_same_url_opens_after_its_journal_is_gone(bucket, url, tmp_path, monkeypatch, how, log):
    if log == "chosen":
        monkeypatch.setenv("ZJ_LOG_DIR", str(tmp_path / "log"))
    for _ in range(2):  # The later epochs are what a new journal would take for damage.
        with zarrjournal.open(url) as store:
            zarr.create_array(store, data=np.arange(3), overwrite=True)
    with zarrjournal.open(url, compact=False) as store:
        store.array()[0] = 7
        if how == "detached":
            store.detach()
        elif how == "deleted":
            store.compact()
        else:
            journald_of(store).kill()
    if how != "detached":
        for entry in obstore.list(bucket).collect():
            obstore.delete(bucket, entry["path"])
    with zarrjournal.open(url) as store:
        zarr.open_array(store, mode="a", shape=(3,), dtype="i8")[1] = 8
    assert read(url) == ([7, 8, 2] if how == "detached" else [0, 8, 0])


@pytest.fixture
def options(state, server_environment, monkeypatch):
    """The server's settings, which the environment then gets wrong."""
    given = server_environment
    for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
        monkeypatch.setenv(name, given[name] + "/wrong")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    keys = {"key": given["AWS_ACCESS_KEY_ID"], "secret": given["AWS_SECRET_ACCESS_KEY"]}
    return {"endpoint_url": given["AWS_ENDPOINT_URL"], **keys}


def test_storage_options_reach_workers_parts_pins_and_exports(url, options, tmp_path):
    cells = np.arange(1, 41)
    with Client(n_workers=1, dashboard_address=None) as client, zarrjournal.open(url, storage_options=options) as store:
        z = zarr.create_array(store, shape=cells.shape, chunks=(16,), dtype=cells.dtype)
        da.store(da.from_array(cells, chunks=7), z, lock=False)
        store.compact(client=client)
        store.export(tmp_path / "local.zarr")
        store.export(url + ".copy", storage_options=options)
    assert zarr.open_array(tmp_path / "local.zarr")[:].tolist() == cells.tolist()
    assert read(url, version="latest", storage_options=options) == cells.tolist()
    assert read(url + ".copy", storage_options=options) == cells.tolist()

    file = tmp_path / "options.json"
    file.write_text(json.dumps(options), encoding="utf-8-sig")
    report("zj", "export", url, url + ".other", "--storage-options-file", file, "--destination-options-file", file)
    assert report("compact", url + ".other", "--storage-options-file", file)["version"] == 0


def test_a_secret_is_in_no_command_line_log_repr_pickle_or_file(bucket, state, url, options, monkeypatch):
    monkeypatch.setenv("ZJ_LOG_LEVEL", "debug")
    with zarrjournal.open(url, storage_options=options) as store:
        z = zarr.create_array(store, data=np.arange(3))
        handles = store, z, store.array(), store._client
        shown = [repr(handles).encode(), pickle.dumps(handles), " ".join(journald_of(store).cmdline()).encode()]
        environment = os.environ | {"ZJ_STORAGE_OPTIONS": json.dumps(options)}
        shown.append(subprocess.check_output([zarrjournal_bin.find("zj"), "status", url], env=environment))
        shown += [name.read_bytes() for name in state.rglob("*") if name.is_file()]
    shown += [bytes(obstore.get(bucket, entry["path"]).bytes()) for entry in obstore.list(bucket).collect()]
    assert any(b"serving" in each for each in shown)
    assert [each for each in shown if options["secret"].encode() in each] == []


def test_a_relative_credentials_file_works(state, url, server_environment, tmp_path, monkeypatch):
    names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
    lines = [f"{name.lower()} = {server_environment[name]}" for name in names]
    (tmp_path / "credentials").write_text("\n".join(["[default]", *lines]))
    for name in names:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    with zarrjournal.open(url) as store:
        zarr.create_array(store, data=np.arange(3))
    assert read(url) == [0, 1, 2]
