"""An error's reason reaches Python by each way that a failure travels, and gets Python's own advice."""

import json
import pickle
import shutil
import subprocess
from datetime import timedelta

import numpy as np
import pytest
import zarr

import zarrjournal
import zarrjournal_bin


def assert_python_advice(error, reason, advice):
    for each in error, pickle.loads(pickle.dumps(error)):
        assert each.reason == reason
        assert str(each).count(advice) == 1
        assert "zj" not in str(each).split("; ")[-1]
        assert "History." not in str(each)


def test_by_a_command(path):
    with pytest.raises(zarrjournal.UnavailableError) as refusal:
        zarrjournal.open(path, start=False, timeout=0)
    assert_python_advice(refusal.value, "no_owner", "start journald")


@pytest.mark.parametrize("call", [lambda s: s.restore("nope"), lambda s: s.diff("nope")], ids=["restore", "diff"])
def test_by_grpc(store, call):
    with pytest.raises(zarrjournal.NotFoundError) as refusal:
        call(store)
    assert_python_advice(refusal.value, "no_such_version", "store.log()")


def test_by_the_direct_socket(store, path):
    zarr.create_array(store, data=np.arange(3))
    store.compact()
    store.array()[0] = 7
    store.compact()
    store.gc(keep=timedelta(0))
    with pytest.raises(zarrjournal.NotFoundError) as refusal:
        store._client._replace(version=1).describe("")
    assert_python_advice(refusal.value, "version_collected", "store.tag(name)")


def test_by_the_outcome_of_a_write_with_details(store):
    zarr.create_array(store, data=np.arange(4))
    store.job("night ${run}").array()[0] = 9
    zarr.create_array(store, data=np.ones(2), overwrite=True)
    with pytest.raises(zarrjournal.JournalError) as refusal:
        store.job("night ${run}").commit()
    assert refusal.value.details["job"] == "night ${run}"
    assert_python_advice(refusal.value, "job_misfit", 'the name is "night ${run}"')
    store.job("night ${run}").abort()


def test_each_interface_words_the_failure_in_a_status(store, path):
    zarr.create_array(store, data=np.arange(4))
    store.compact()
    store.array()[0] = 9
    shutil.rmtree(path)
    with pytest.raises(zarrjournal.ConflictError):
        store.compact()
    assert '.resolve("edits")' in store.status().compaction_error

    def run(command, *arguments):
        return subprocess.run([zarrjournal_bin.find(command), *arguments, path, "--json"], capture_output=True)

    failure = json.loads(run("zj", "status").stdout)["compaction_error"]
    assert ("zj resolve" in failure, "KeepWrites" in failure) == (True, False)
    report = json.loads(run("compact").stderr)
    assert (report["reason"], report["error"]) == ("edit_conflict", failure)
    assert failure.startswith(report["cause"] + "; ")
    store.resolve("edits")


def test_an_error_without_a_reason_has_none(store):
    with pytest.raises(zarrjournal.NotFoundError) as refusal:
        store.array("absent")
    assert (refusal.value.reason, refusal.value.details) == (None, {})


@pytest.mark.parametrize("options", [{"secret": "hunter2"}, {"secret": b"hunter2"}])
def test_storage_options_that_cannot_apply_are_refused_without_their_values(path, options):
    with pytest.raises(zarrjournal.InvalidArgumentError, match=r"storage.options") as refusal:
        zarrjournal.open(path, storage_options=options)
    assert "hunter2" not in str(refusal.value)
    assert not path.exists()
