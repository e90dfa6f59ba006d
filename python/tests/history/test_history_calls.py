"""The log, differences, tags and exports, from each kind of store."""

import json
import subprocess

import numpy as np
import pytest
import zarr

import zarrjournal
import zarrjournal_bin
from zarrjournal.v1 import service_pb2 as api


def zj(*arguments):
    return json.loads(subprocess.check_output([zarrjournal_bin.find("zj"), *map(str, arguments), "--json"]))


@pytest.mark.parametrize(
    ("options", "exported"), [({}, [9, 1]), ({"spool": True}, [9, 1]), ({"version": "first"}, [0, 1])], ids=str
)
def test_each_kind_of_store_reports_what_the_commands_do(store, path, tmp_path, monkeypatch, options, exported):
    zarr.create_array(store, data=np.arange(2))
    store.tag("first")
    with zarrjournal.open(path, **options) as other:
        assert (other.log(), other.tags()) == (zj("log", path), {"first": 1})
        assert other.diff(0, "first") == zj("diff", path, 0, "first")
        store.array()[0] = 9
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        other.export("copy.zarr")
    assert zarr.open_array(tmp_path / "elsewhere/copy.zarr")[:].tolist() == exported


def test_a_shared_journald_writes_nothing_outside_its_store(store, tmp_path):
    request = api.ExportRequest(version="latest", destination=str(tmp_path / "copy.zarr"))
    with pytest.raises(zarrjournal.PermissionDeniedError):
        store._client.ask("Export", request, api.ExportResponse)
    assert not (tmp_path / "copy.zarr").exists()
