"""What a user meets after a mistake, and whether the way out that is named works."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import zarr

import zarrjournal
import zarrjournal_bin


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_removed_store_starts_afresh(path, interrupted, monkeypatch):
    monkeypatch.setenv("ZJ_COMPACT_AFTER", "0")
    zarrjournal.to_zarr({"u": np.arange(4), "old": np.arange(4)}, path)
    with zarrjournal.open(path, compact=False) as store:
        if interrupted:
            store.array("u")[0] = 9
        shutil.rmtree(path)
        if interrupted:
            with pytest.raises(zarrjournal.ConflictError, match=r'\.resolve\("edits"\) drops'):
                zarrjournal.to_zarr(np.ones(2), path, "u")
            zarrjournal.open(path).resolve("edits")
        zarrjournal.to_zarr(np.ones(2), path, "u")
    assert {name: array[:].tolist() for name, array in zarr.open_group(path).arrays()} == {"u": [1, 1]}


@pytest.mark.parametrize("earlier", [False, True], ids=["first run", "later run"])
@pytest.mark.parametrize("restarted", [False, True], ids=["same owner", "next owner"])
@pytest.mark.parametrize(("keep", "expected"), [("edits", {"new"}), ("writes", {"new", "old"})])
def test_an_open_job_does_not_outlive_a_removed_store_unasked(journald, path, earlier, restarted, keep, expected):
    def run():
        with zarrjournal.open(path) as store, store.job("run", commit=False) as job:
            zarrjournal.to_zarr(np.ones(2), job, "new")
            job.commit()

    if earlier:
        zarrjournal.to_zarr(np.zeros(2), path, "new")
    with zarrjournal.open(path) as store:
        zarrjournal.to_zarr(np.ones(2), store.job("run"), "old")
    shutil.rmtree(path)
    if restarted:
        journald.restart()
    with pytest.raises(zarrjournal.ConflictError, match="the whole store"):
        run()
    with zarrjournal.open(path) as store:
        store.resolve(keep)
    run()
    assert set(zarr.open_group(path)) == expected


def test_a_job_that_no_longer_fits_can_be_dropped(store):
    zarrjournal.to_zarr(np.arange(4), store, "u")
    store.job("run").array("u")[0] = 9
    zarrjournal.to_zarr(np.ones(2), store, "u", mode="w")
    with pytest.raises(zarrjournal.StaleHandleError, match=r"job\(name\)\.abort\(\)"):
        store.job("run").commit()
    store.job("run").abort()
    assert store.jobs() == []


@pytest.mark.parametrize("by", ["python", "zj"])
def test_a_tag_holds_the_writes_that_were_waiting(store, path, by):
    zarrjournal.to_zarr(np.arange(4), store, "u")
    if by == "python":
        store.tag("good")
    else:
        subprocess.run([zarrjournal_bin.find("zj"), "tag", path, "good"], check=True)
    store.array("u")[:] = 0
    store.restore("good")
    assert zarr.open_array(path, path="u")[:].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("by", ["python", "zj"])
def test_an_export_holds_the_writes_that_were_waiting(store, path, tmp_path, by):
    zarrjournal.to_zarr(np.arange(4), store, "u")
    if by == "python":
        store.export(tmp_path / "copy.zarr")
    else:
        subprocess.run([zarrjournal_bin.find("zj"), "export", path, tmp_path / "copy.zarr"], check=True)
    assert zarr.open_array(tmp_path / "copy.zarr", path="u")[:].tolist() == [0, 1, 2, 3]


def test_zj_compact_names_the_right_command(path):
    done = subprocess.run([zarrjournal_bin.find("zj"), "compact", path, "-m", "x"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "zj: compact is a command of its own: run `compact STORE`\n")


@pytest.mark.parametrize(
    ("zarr_format", "change"),
    [(2, {"compressor": {"id": "novel"}}), (3, {"codecs": [{"name": "novel"}]}), (3, {"data_type": "novel"})],
)
def test_what_neither_journald_nor_zarr_python_knows_is_unsupported(path, zarr_format, change):
    zarr.create_array(path, name="u", shape=(4,), dtype="i4", zarr_format=zarr_format)
    document = path / "u" / (".zarray" if zarr_format == 2 else "zarr.json")
    document.write_text(json.dumps(json.loads(document.read_text()) | change))
    with zarrjournal.open(path) as store, pytest.raises(zarrjournal.UnsupportedError, match=r"'/u'.*novel"):
        store.array("u")
