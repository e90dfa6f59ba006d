"""MinIO takes conditions on a put alone. Under KMS encryption it also gives the same bytes a new ETag each time."""

import json
import subprocess

import numpy as np
import obstore
import pytest
import zarr
from cluster_support import CHECKOUT
from obstore.store import S3Store

import zarrjournal

pytestmark = pytest.mark.servers

KMS = {"s3_additional_kwargs": {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "test-key"}}


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    line = ["go", "run", "./tests/testservers/cmd/testserver", "minio"]
    with subprocess.Popen(line, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        for name, value in json.loads(server.stdout.readline())["env"].items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
        yield S3Store("test", prefix="data.zarr", client_options={"allow_http": True})


def test_new_etags_change_no_handle_key_or_version(bucket):
    def cells():
        return zarr.open_array(zarr.storage.ObjectStore(bucket, read_only=True), mode="r")[...].tolist()

    def opened():
        return zarrjournal.open("s3://test/data.zarr", storage_options=KMS)

    with opened() as store:
        zarr.create_array(store, data=np.arange(1, 4), chunks=(2,))
        handle = store.array()
        assert handle.append(np.array([4, 5]), key="day-1") == slice(3, 5)
        store.tag("first")
        first_etag = obstore.head(bucket, "c/0")["e_tag"]
        handle[0] = 7
    assert cells() == [7, 2, 3, 4, 5]

    with opened() as store:
        versions = len(store.log())
        assert store.array().append(np.array([4, 5]), key="day-1") == slice(3, 5)
        store.status()
        store.compact()
        assert len(store.log()) == versions
        store.restore("first")
    assert cells() == [1, 2, 3, 4, 5]
    assert obstore.head(bucket, "c/0")["e_tag"] != first_etag
