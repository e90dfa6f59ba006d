"""Versions: pinned stores, and upkeep."""

import os
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
import zarr

import zarrjournal


@pytest.fixture
def versions(store):
    """Two versions of the variable u: [1, 1, 1, 1], then [1, 1, 1, 2]."""
    xr.Dataset({"u": ("x", np.ones(4, "i4"))}).to_zarr(store, encoding={"u": {"chunks": (2,)}})
    first = store.compact("ones")
    store.array("u")[3] = 2
    return first, store.compact()


def test_pinned_stores_work_wherever_stores_do(store, path, versions, cluster):
    store.tag("first", versions[0])
    with zarrjournal.open(path, version="first") as pinned, zarrjournal.open(path, version="latest") as latest:
        store.array("u")[:] = 3
        store.compact()
        assert (pinned.version, latest.version) == versions
        assert f"version {versions[0]}" in repr(pinned)
        assert pinned != latest
        assert xr.open_zarr(pinned).u.compute().values.tolist() == [1, 1, 1, 1]
        assert pickle.loads(pickle.dumps(latest)).array("u")[:].tolist() == [1, 1, 1, 2]
        with pytest.raises(zarrjournal.PermissionDeniedError):
            pinned.array("u")[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            zarr.open_array(pinned, path="u", mode="r+")
    with pytest.raises(zarrjournal.NotFoundError, match="nightly"):
        zarrjournal.open(path, version="nightly")


def test_pinning_needs_no_write_permission(store, path, versions):
    store.close()
    script = """
import sys, xarray, zarrjournal
try:
    open(sys.argv[1] + "/probe", "w")
except PermissionError:
    print(xarray.open_zarr(zarrjournal.open(sys.argv[1], version=sys.argv[2]), chunks=None).u.values)
"""
    # Root ignores permissions unless it gives up the capability to.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", path.parent], check=True)
    try:
        output = subprocess.check_output([*as_user, sys.executable, "-c", script, path, str(versions[0])])
    finally:
        subprocess.run(["chmod", "-R", "u+w", path.parent], check=True)
    assert output.strip() == b"[1 1 1 1]"


def test_log_diff_tag_restore_and_export(store, plain, versions, tmp_path):
    first, second = versions
    assert store.tag("good", first) == first
    assert store.tags() == {"good": first}
    assert [(entry["version"], entry["message"]) for entry in store.log()[:2]] == [(second, ""), (first, "ones")]
    assert "u" in str(store.diff("good", second))
    store.export(tmp_path / "copy.zarr", second)
    assert store.restore("good") == store.version == second + 1
    store.delete_tag("good")
    assert store.tags() == {}
    assert plain("u")[:].tolist() == [1, 1, 1, 1]
    assert zarr.open_array(tmp_path / "copy.zarr", path="u")[:].tolist() == [1, 1, 1, 2]


def test_gc_and_reading_a_collected_version(store, path, versions):
    store.array("u")[:] = 3  # A partial write alone would leave nothing to free.
    store.compact()
    assert store.gc().versions == []
    assert versions[0] in store.gc(timedelta(0), dry_run=True).versions
    assert store.gc(timedelta(0)).freed_bytes > 0
    with pytest.raises(zarrjournal.NotFoundError, match="collected"):
        zarrjournal.open(path, version=versions[0])
    assert store.verify().files > 0


def test_damage_is_an_error_not_fill_values(store, path, versions):
    with open(path / "u/c/1", "r+b") as chunk:  # a hard link to the version's file
        chunk.write(b"junk")
    with zarrjournal.open(path, version="latest") as pinned, pytest.raises(zarrjournal.DamagedError):
        zarr.open_array(pinned, path="u")[:]


@pytest.mark.parametrize(("keep", "expected"), [("writes", [7, 5]), ("edits", [1, 5])])
def test_resolve_a_conflict_with_another_tool(store, path, plain, versions, keep, expected):
    store.array("u")[0] = 7
    zarr.open_array(path, path="u")[1] = 5
    with pytest.raises(zarrjournal.ConflictError):
        store.compact()
    assert store.status().conflicts == ["u/c/0"]
    store.resolve(keep)
    assert plain("u")[:2].tolist() == expected


def test_detach_leaves_a_plain_store(store, path, versions):
    store.array("u")[0] = 9
    store.detach()
    store.close()
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]
    assert zarr.open_array(path, path="u")[:].tolist() == [9, 1, 1, 2]


def test_repr_shows_the_version_and_what_waits(store, versions):
    assert f"version {versions[1]}, nothing waiting" in repr(store)
    store.array("u")[0] = 9
    assert f"version {versions[1]}, 1 write (" in repr(store)


@pytest.mark.parametrize("watched", [True, False])
def test_compaction_shows_progress_only_to_a_person(store, capsys, monkeypatch, watched):
    zarr.create_array(store, data=np.arange(8), chunks=(1,))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    store.compact()
    assert ("compacting" in capsys.readouterr().err) == watched


def test_the_log_counts_what_an_append_adds_and_not_its_whole_chunk(store):
    z = zarr.create_array(store, shape=(0, 20_000), chunks=(100, 20_000), dtype="u1")
    for row in np.random.default_rng(0).integers(256, size=(12, 1, 20_000), dtype="u1"):
        z.append(row)
        store.compact()
    assert sum(version["added_bytes"] for version in store.log()) < 1.5 * z.nbytes
