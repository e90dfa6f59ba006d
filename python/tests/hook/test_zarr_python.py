"""Unchanged zarr-python code on a journal store."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from zarr.errors import ContainsArrayError
from zarr.storage import WrapperStore

import zarrjournal


def test_every_kind_of_selection(store, plain, zarr_format):
    settings = {"shape": (20, 50), "chunks": (6, 7), "dtype": "i4", "zarr_format": zarr_format}
    ours, model = zarr.create_array(store, **settings), zarr.create_array({}, **settings)
    rng = np.random.default_rng(0)
    for _ in range(5):
        rows, columns = rng.permutation(20)[:6], rng.permutation(50)[:6]
        for kind, index in [
            ("basic", (slice(3, 17, 2), slice(5, 44))),
            ("basic", (int(rows[0]), ...)),
            ("basic", (3, -4)),
            ("basic", slice(5, 2)),
            ("orthogonal", (rows, slice(None))),
            ("orthogonal", (np.sort(rows)[::-1], columns)),
            ("orthogonal", (rng.random(20) < 0.5, 7)),
            ("coordinate", (rows.reshape(2, 3), columns.reshape(2, 3))),
            ("coordinate", (rows, columns)),
            ("coordinate", (rows - 20, columns)),
            ("coordinate", (rows[:1], columns)),
            ("mask", rng.random((20, 50)) < 0.1),
            ("mask", rng.random((20, 50)) < 0.7),
            ("mask", np.zeros((20, 50), bool)),
            ("block", (1, slice(2, 4))),
        ]:
            expected = getattr(model, f"get_{kind}_selection")(index)
            np.testing.assert_array_equal(getattr(ours, f"get_{kind}_selection")(index), expected, strict=True)
            value = rng.integers(1, 1000, np.shape(expected) if rng.random() < 0.8 else ())
            for array in (ours, model):
                getattr(array, f"set_{kind}_selection")(index, value)
    np.testing.assert_array_equal(plain()[...], model[...])


def test_points_are_refused_as_zarr_python_refuses_them(store):
    z, inside = zarr.create_array(store, shape=(4, 4), chunks=(2, 2), dtype="i4"), np.array([3, 0, 3])
    with pytest.raises(zarr.errors.BoundsCheckError):
        z[inside, inside + 1] = 1
    with pytest.raises(ValueError, match="3 elements with an array of 2"):
        z[inside, inside] = np.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        zarr.open_array(store, mode="r")[inside, inside] = 1
    z[inside, inside] = np.array([1, 2, 3])
    assert z[:].diagonal().tolist() == [2, 0, 0, 3]


def test_fields_are_read_but_not_assigned_alone(store):
    z = zarr.create_array(store, shape=(2,), dtype=[("a", "i2"), ("b", "f4")])
    z[:] = (1, 0.5)
    assert z["a"].tolist() == [1, 1]
    with pytest.raises(zarrjournal.UnsupportedError, match="whole records"):
        z["a"] = 2


def test_an_assignment_across_chunks_is_never_seen_in_part(store):
    z = zarr.create_array(store, shape=(8,), chunks=(4,), dtype="i4")

    def write(value):
        for _ in range(60):
            z[2:6] = value

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, value) for value in (1, 2)]
        while not all(writer.done() for writer in writers):
            assert len(set(z[2:6].tolist())) == 1
        for writer in writers:
            writer.result()


def test_stale_handle_keeps_what_another_appended(store, plain, zarr_format):
    zarr.create_array(store, shape=(6,), chunks=(4,), dtype="i4", zarr_format=zarr_format)
    a, b = zarr.open_array(store), zarr.open_array(store)
    assert b.append([7, 8]) == (8,)
    a[4:6] = 5
    a.attrs["by"] = "a"
    assert plain()[:].tolist() == [0, 0, 0, 0, 5, 5, 7, 8]
    assert plain().attrs["by"] == "a"


def test_shrink_clears_and_a_stale_resize_conflicts(store, plain, zarr_format):
    z = zarr.create_array(store, data=np.full(6, 9), chunks=(4,), zarr_format=zarr_format)
    stale = zarr.open_array(store)
    z.resize((1,))
    with pytest.raises(zarrjournal.ConflictError):
        stale.resize((8,))
    z.resize((6,))
    z.attrs["resized"] = True
    assert plain()[:].tolist() == [9, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("consolidated", [False, True])
def test_attributes_merge_and_the_same_one_conflicts(store, plain, zarr_format, consolidated):
    zarr.create_group(store, zarr_format=zarr_format, attributes={"old": 0}).create_group("member")
    if consolidated:
        zarr.consolidate_metadata(store)
    a = zarr.open_group(store)
    b = pickle.loads(pickle.dumps(a))
    a.attrs["a"] = 1
    b.attrs["b"] = 2
    a.attrs["same"] = "a"
    with pytest.raises(zarrjournal.ConflictError, match="same"):
        b.attrs["same"] = "b"
    del b.attrs["old"]
    del b["member"]
    assert dict(plain().attrs) == {"a": 1, "b": 2, "same": "a"}
    assert list(plain()) == []
    assert (plain().metadata.consolidated_metadata is not None) == consolidated


async def test_replacing_a_groups_attributes_keeps_another_writers(store, plain):
    stale = zarr.create_group(store, attributes={"old": 0})
    zarr.open_group(store).attrs["other"] = 1
    await stale.update_attributes_async({"new": 2})
    assert dict(plain().attrs) == {"other": 1, "new": 2}


def test_consolidated_metadata_follows_changes(store, plain, zarr_format):
    zarr.create_array(store, name="g/u", shape=(2,), chunks=(4,), dtype="i4", zarr_format=zarr_format)
    u = zarr.consolidate_metadata(store)["g/u"]
    u.append([1, 2])
    u.attrs["units"] = "K"
    for root in (zarr.open_consolidated(store), plain()):
        assert root.metadata.consolidated_metadata is not None
        assert root["g/u"][:].tolist() == [0, 0, 1, 2]
        assert root["g/u"].attrs["units"] == "K"


def test_overwrite_makes_old_handles_stale(store, plain, zarr_format):
    settings = {"name": "u", "shape": (4,), "dtype": "i4", "zarr_format": zarr_format}
    created = zarr.create_array(store, **settings)
    handles = [created, zarr.open_array(store, path="u"), zarr.consolidate_metadata(store)["u"]]
    zarr.open_array(store, path="u")[:] = 1
    with pytest.raises(ContainsArrayError):
        zarr.create_array(store, **settings)
    zarr.create_array(store, overwrite=True, **settings)[0] = 2
    for old in handles:
        with pytest.raises(zarrjournal.StaleHandleError):
            old[1] = 3
        with pytest.raises(zarrjournal.StaleHandleError):
            old.attrs["late"] = True
    assert plain("u")[:].tolist() == [2, 0, 0, 0]


def test_arrays_that_are_created_alike_stay_apart(store, plain, zarr_format):
    settings = {"shape": (5,), "chunks": (3,), "dtype": ">i2", "zarr_format": zarr_format}
    first, second, replaced, grown = (zarr.create_array(store, name=name, **settings) for name in "abcd")
    first[:], second[:] = 1, 2
    grown.append([3])
    zarr.create_array(store, name="c", overwrite=True, **settings)
    with pytest.raises(zarrjournal.StaleHandleError):
        replaced[0] = 4
    with pytest.raises(zarrjournal.StaleHandleError):
        replaced[0]
    assert [plain(name)[:].tolist() for name in "abcd"] == [[1] * 5, [2] * 5, [0] * 5, [0] * 5 + [3]]


def test_racing_threads_open_or_create_one_array(store, plain, zarr_format):
    barrier = threading.Barrier(8)

    def write(cell):
        barrier.wait()
        group = zarr.open_group(store, mode="a", zarr_format=zarr_format).require_group("g")
        group.require_array("u", shape=(8,), dtype="i4")[cell] = cell + 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert plain("g/u")[:].tolist() == [*range(1, 9)]


def test_hierarchy_from_one_metadata_object(store, plain):
    metadata = zarr.create_array({}, shape=(2,), dtype="i4").metadata
    for value in (1, 2):
        nodes = dict(zarr.create_hierarchy(store=store, nodes={"a": metadata, "b": metadata}, overwrite=True))
        nodes["a"][:] = value
        nodes["b"].attrs["value"] = value
    assert (plain("a")[:].tolist(), dict(plain("a").attrs)) == ([2, 2], {})
    assert (plain("b")[:].tolist(), dict(plain("b").attrs)) == ([0, 0], {"value": 2})


def test_a_chunk_written_past_the_hook_is_refused(store):
    zarr.create_array(store, data=np.arange(4), chunks=(2,))
    wrapped = zarr.open_array(WrapperStore(store))
    assert wrapped[:].tolist() == [0, 1, 2, 3]
    with pytest.raises(zarrjournal.InvalidArgumentError):
        wrapped[0] = 9


def test_open_refuses_when_the_hook_was_displaced(path, monkeypatch):
    monkeypatch.setattr(zarr.core.array, "_set_selection", zarr.core.array._set_selection.__wrapped__)
    with pytest.raises(zarrjournal.UnsupportedError, match="_set_selection"):
        zarrjournal.open(path)


def test_other_stores_and_settings_are_untouched(store, plain, tmp_path):
    other = zarr.create_array(tmp_path / "other.zarr", data=np.arange(4), chunks=(2,))
    assert (tmp_path / "other.zarr/c/1").exists()
    assert b"zarrjournal" not in pickle.dumps(other).replace(bytes(tmp_path), b"")
    with zarr.config.set({"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}):
        zarr.from_array(store, data=other)[1] = 7
    assert plain()[:].tolist() == [0, 7, 2, 3]


def test_read_only_copies_refuse_writes(store):
    zarr.create_array(store, shape=(2,), dtype="i4")
    z = zarr.open_array(store, mode="r")
    for change in (lambda: z.__setitem__(0, 1), lambda: z.resize((3,)), lambda: z.attrs.update(a=1)):
        with pytest.raises(ValueError, match="read-only"):
            change()
    with pytest.raises(zarrjournal.PermissionDeniedError):
        z.store.array()[0] = 1
