import multiprocessing
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
import zarr
from pyramid_support import assert_current, create_image, mask_of, noise

import zarrjournal
import zarrjournal_bin


@pytest.fixture
def image(store):
    image = create_image(store)
    assert store.pyramid("0", levels=2) == ["1", "2"]
    store.compact()
    return image


def members(store, group=""):
    return sorted(zarr.open_group(store, path=group, mode="r"))


def listed(store, group=""):
    attributes = zarr.open_group(store, path=group, mode="r").attrs
    return [[d["path"] for d in image["datasets"]] for image in attributes.get("ome", attributes)["multiscales"]]


def test_levels_read_through_zarr_python_while_writes_wait(store, image):
    assert store.array("1")[2, 3] == store.array("1")[2, 3] != 7  # The second read is cached.
    image[3:9, 5:] = 7
    assert store.array("1")[2, 3] == 7
    assert_current(store)
    assert zarr.open_array(store, path="2").nchunks_initialized == 4


def test_a_small_edit_rewrites_one_chunk_of_each_level_in_its_version(store, path, image):
    before = store.version
    image[9, 9] = 1000
    assert store.compact() == before + 1
    changed = [chunk["key"] for array in store.diff(before)["arrays"] for chunk in array["chunks"]]
    assert changed == ["0/c/2/2", "1/c/1/1", "2/c/0/0"]
    assert_current(path)


def test_writes_to_a_level_are_refused_until_the_declaration_is_removed(store, path, image):
    level, handle = zarr.open_array(store, path="1"), store.array("1")
    attempts = [
        lambda: level.__setitem__((0, 0), 1),
        lambda: handle.append(np.ones((1, 15), "uint16")),
        lambda: handle.write((0, 0), 1, combine="max"),
        lambda: level.resize((3, 3)),
        lambda: zarr.open_group(store).__delitem__("1"),
        lambda: store.pyramid("1"),
        lambda: store.remove_pyramid("2"),
    ]
    for attempt in attempts:
        with pytest.raises(zarrjournal.InvalidArgumentError, match="remove_pyramid") as refusal:
            attempt()
        assert (refusal.value.reason, refusal.value.details) == ("pyramid_level", {"array": "0"})
    level.attrs["units"] = "counts"
    image[:4] = 9
    declared = store.compact()
    image[4:8] = 11
    assert store.remove_pyramid("0") == ["1", "2"]
    assert_current(path)
    assert (store.remove_pyramid("0"), listed(path)) == ([], [["0", "1", "2"]])

    image[:] = 0
    handle[0, 0] = 3
    assert handle[0, :2].tolist() == [3, 9]
    store.restore(declared)
    with pytest.raises(zarrjournal.InvalidArgumentError):
        handle[0, 0] = 3


def test_declaring_again(store, path, image):
    version = store.version
    assert store.pyramid("0", levels=2, factor=(2, 2)) == ["1", "2"]
    assert store.compact() == version
    assert store.pyramid("0", levels=3) == ["1", "2", "3"]
    store.compact()
    assert [array["path"] for array in store.diff(version)["arrays"]] == ["3"]
    assert store.pyramid("0", levels=1, factor=(1, 3), method="max") == ["1"]
    assert_current(store, (1, 3), "max", 1)
    assert (members(store), listed(store)) == (["0", "1"], [["0", "1"]])
    assert store.remove_pyramid("0", delete=True) == ["1"]
    store.compact()
    assert (members(path), listed(path)) == (["0"], [["0"]])


def test_a_script_that_replaces_the_image_can_run_again(store, path, image):
    create_image(store, shape=(9, 9), overwrite=True)
    assert members(store) == ["0"]
    assert store.pyramid("0") == ["1", "2"]
    store.compact()
    assert_current(path)


def test_defaults_follow_the_axes_and_the_names(store):
    create_image(store, (3, 2, 40, 9), (1, 1, 8, 8), "a/s0", dimension_names=["time", "c", "y", "x"])
    assert store.pyramid("a/s0") == ["a/s1", "a/s2", "a/s3"]
    assert store.array("a/s3").shape == (3, 2, 5, 2)
    create_image(store, name="a/t2m")
    assert store.pyramid("/a/t2m/", levels=2, factor=3) == ["a/t2m_1", "a/t2m_2"]
    assert listed(store, "a") == [["s0", "s1", "s2", "s3"], ["t2m", "t2m_1", "t2m_2"]]


@pytest.mark.parametrize(
    "arguments",
    [{"levels": 0}, {"levels": -1}, {"levels": 1.5}, {"levels": 99}, {"method": "median"}, {"method": 3}]
    + [{"factor": factor} for factor in (1, 0, 2.5, (), (2, 2, 2), (-2, 2), "22", 2**70)],
    ids=str,
)
def test_bad_arguments_change_nothing(store, arguments):
    create_image(store, (4, 4))
    version = store.compact()
    with pytest.raises(zarrjournal.InvalidArgumentError):
        store.pyramid("0", **arguments)
    assert store.compact() == version


def test_what_cannot_have_a_pyramid(store, tmp_path):
    create_image(store)
    create_image(store, name="2")
    zarr.create_array(store, name="words", data=np.array(["a", "b", "c"], np.dtypes.StringDType()))
    with pytest.raises(zarrjournal.AlreadyExistsError, match='"/2" is in the way'):
        store.pyramid("0", levels=2)
    with pytest.raises(zarrjournal.InvalidArgumentError, match="stride"):
        store.pyramid("words")
    with pytest.raises(zarrjournal.NotFoundError):
        store.pyramid("absent")
    assert members(store) == ["0", "2", "words"]
    assert store.array(store.pyramid("words", method="stride")[0])[:].tolist() == ["a", "c"]
    with zarrjournal.open(tmp_path / "root.zarr") as root:
        create_image(root, name=None)
        with pytest.raises(zarrjournal.InvalidArgumentError, match="in a group"):
            root.pyramid("/")


def test_a_job_declares_a_pyramid_while_others_append(store, path):
    create_image(store)
    with store.job("pyramid") as job:
        job.pyramid("0", levels=2)
        store.array("0").append(noise((4, 30)))
        assert_current(job)
        assert members(store) == ["0"]
    store.compact()
    assert_current(path)


def write_rows(path, rows, spool):
    with zarrjournal.open(path, spool=spool, compact=False) as store:
        store.pyramid("0", levels=2)
        store.array("0")[rows : rows + 7] = noise((7, 30), rows)


@pytest.mark.parametrize("spool", [False, True], ids=["direct", "spooled"])
def test_separate_processes_each_declare_and_write(store, path, spool):
    zarr.create_array(store, name="0", shape=(21, 30), chunks=(4, 4), dtype="uint16")
    store.compact()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(write_rows, [(path, rows, spool) for rows in (0, 7, 14)])
    store.compact()
    assert store.array("2").missing() == []
    assert_current(path)


def test_a_spooler_does_not_read_a_level_over_its_own_spools(path, image):
    with zarrjournal.open(path, spool=True) as spooler:
        assert_current(spooler)
        spooler.array("0")[0] = 5
        with pytest.raises(zarrjournal.UnsupportedError, match="spooled writes"):
            spooler.array("2")[:]
        with pytest.raises(zarrjournal.InvalidArgumentError, match="level"):
            spooler.array("1")[0] = 5
        spooler.compact()
        assert_current(spooler)


def test_every_task_may_create_the_image_and_declare_its_pyramid(store, path, tmp_path):
    np.save(tmp_path / "rows.npy", noise((7, 30)))

    def zj(*arguments):
        subprocess.run([zarrjournal_bin.find("zj"), *map(str, arguments)], check=True)

    for rows in (0, 7):
        zj("create", path, "0", "--shape", "14,30", "--chunks", "4,4", "--dtype", "uint16")
        zj("pyramid", path, "0", "--levels", "2")
        zj("write", path, "0", tmp_path / "rows.npy", "--at", f"{rows},0", "--spool")
    store.compact()
    assert_current(path)


def test_a_damaged_chunk_of_the_image_is_named(store, path, image):
    (path / "0" / "c" / "0" / "0").unlink()
    (path / "0" / "c" / "0" / "0").write_bytes(b"no chunk")
    store.status()
    with pytest.raises(zarrjournal.DamagedError, match=r"chunk 0/c/0/0: .* writing all of the chunk"):
        store.compact()
    image[:4, :4] = 1
    store.compact()
    assert_current(path)


def test_compaction_on_dask_workers(store, path, image, cluster):
    image[5:, 3:] = noise((16, 27), 1)
    store.compact(client=cluster)
    assert_current(path)


def test_a_huge_sparse_volume_costs_what_is_written(store):
    shape = (10**6, 10**6, 10**6 + 1)
    volume = zarr.create_array(store, name="0", shape=shape, chunks=(8, 8, 8), dtype="float32", fill_value=np.nan)
    volume[:2, :2, :2] = 1
    store.compact()
    assert len(store.pyramid("0", method="max")) == 17
    volume[-1, -1, -1] = 2
    assert np.nansum(store.array("17")[:]) == 3
    store.compact()
    volume.resize((10**6, 10**6, 10**6 - 1))
    assert np.nansum(store.array("17")[:]) == 1
    store.compact()
    assert zarr.open_array(store, path="17").nchunks_initialized == 1
    assert np.isnan(store.array("17")[:]).sum() == 8**3 - 1


def test_a_rectilinear_grid(store, path):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        image = create_image(store, chunks=[[3, 1, 9, 8], [7, 2, 2, 19]])
        store.pyramid("0", levels=2)
        store.compact()
        image[2:5, 6:10] = 77
        store.array("0").append(noise((12, 30)))
        assert_current(store)
        store.compact()
        assert_current(path)


def test_an_edit_to_a_level_is_kept_in_a_version_and_then_rebuilt(store, path, image):
    zarr.open_array(path, path="1", mode="r+")[0, 0] = 5000
    (path / "2" / "c" / "0" / "0").unlink()
    (path / "2" / "c" / "0" / "0").write_bytes(b"no chunk")
    assert not store.status().complete
    with zarrjournal.open(path, version="latest") as edited:
        assert edited.array("1")[0, 0] == 5000
    assert_current(store)
    store.compact()
    assert_current(path)
    assert store.status().complete


def test_a_commit_finds_edits_to_the_chunks_that_it_reduces(store, path):
    image = create_image(store, chunks=(5, 5))
    store.pyramid("0", levels=2)
    store.compact()
    zarr.open_array(path, path="0", mode="r+")[5:10, 5:10] = 300
    image[4, 4] = 100
    store.compact()
    assert_current(path)


def test_another_tool_replaces_the_image_or_removes_a_level(store, path, image):
    create_image(path, shape=(12, 50), chunks=(3, 7), overwrite=True)
    store.status()
    store.compact()
    assert_current(path)
    shutil.rmtree(path / "2")
    store.status()
    store.array("0")[0] = 1
    store.compact()
    assert_current(path, levels=1)
    zarr.create_array(path, name="0", shape=(5,), dtype="int8", overwrite=True)
    store.status()
    store.array("1")[0] = 1
    assert store.remove_pyramid("0") == []


@pytest.mark.parametrize("keep", ["writes", "edits"])
def test_resolving_a_conflict(store, path, image, keep):
    image[:9, :2] = 500
    store.array("0").append(noise((2, 30)))
    zarr.open_array(path, path="0", mode="r+")[1, :4] = 900
    with pytest.raises(zarrjournal.ConflictError):
        store.compact()
    store.resolve(keep)
    assert store.array("0")[1, 0] == {"writes": 500, "edits": 900}[keep]
    assert_current(path)


@pytest.mark.parametrize("change", ["drop along t", "drop along x", "shrink", "move"])
def test_keeping_an_edit_undoes_a_change_of_place_for_the_levels_too(store, path, change):
    image = create_image(store, name="a/0", dimension_names=["t", "x"])
    store.pyramid("a/0", levels=2, factor=(1, 2))
    store.compact()
    if change == "move":
        store.move("a", "b")
    elif change == "shrink":
        image.resize((5, 5))
    else:
        store.drop(change[-1], slice(0, 13), group="a")
    zarr.open_array(path, path="a/0", mode="r+")[1, :4] = 900
    store.resolve("edits")
    assert store.array("a/0").shape == (21, 30)
    assert_current(path, (1, 2), group="a")
    store.array("a/0")[20] = 7
    assert_current(store, (1, 2), group="a")


def test_tags_collection_export_and_detach(store, path, image, tmp_path):
    store.tag("first")
    zarr.open_array(path, path="0", mode="r+")[:] = noise((21, 30), 5)
    edited = store.status().version
    store.tag("edited", edited)
    store.compact()
    store.gc(keep=np.timedelta64(0, "s").item())
    for tag in ("first", "edited"):
        with zarrjournal.open(path, version=tag) as pinned:
            assert_current(pinned)
        store.export(tmp_path / tag, tag)
        assert_current(tmp_path / tag)
        store.restore(tag)
        assert_current(path)
    image[0] = 8
    store.detach()
    assert_current(path)
    with zarrjournal.open(path) as adopted:
        adopted.array("1")[0] = 1
        assert adopted.pyramid("0", levels=2) == ["1", "2"]
    assert_current(path)


def test_moving_and_dropping(store, path):
    create_image(store, (6, 9, 9), (1, 4, 4), "a/0", dimension_names=["t", "y", "x"])
    store.pyramid("a/0", levels=2)
    store.compact()
    for member in ("a/0", "a/1"):
        with pytest.raises(zarrjournal.InvalidArgumentError, match="pyramid"):
            store.move(member, "a/other")
    store.move("a", "b/c")
    store.compact()
    assert store.log()[0]["added_bytes"] < 10_000
    store.array("b/c/0").append(noise((1, 9, 9)))
    store.drop("t", slice(0, 2), group="b/c")
    assert_current(store, (1, 2, 2), group="b/c")
    store.drop("y", slice(1, 4), group="b/c")
    assert_current(store, (1, 2, 2), group="b/c")
    store.compact()
    assert_current(path, (1, 2, 2), group="b/c")
    assert store.array("b/c/2").shape == (5, 2, 3)


def test_a_pyramid_is_declared_in_a_group_whose_move_is_waiting(store, path):
    create_image(store, name="a/0")
    store.compact()
    store.move("a", "b")
    store.pyramid("b/0", levels=2)
    assert_current(store, group="b")
    store.compact()
    assert_current(path, group="b")


def test_to_zarr_appends_and_adds_variables_beside_levels(store):
    image = xr.Dataset({"0": (("t", "y", "x"), noise((2, 9, 9)))})
    zarrjournal.to_zarr(image, store)
    store.pyramid("0", levels=2)
    zarrjournal.to_zarr(image, store, append_dim="t")
    zarrjournal.to_zarr(
        xr.Dataset({"mask": (("y", "x"), noise((2, 2)))}), store, region={"y": slice(2), "x": slice(2)}, mode="a"
    )
    assert (store.array("0").shape, store.array("mask").shape) == ((4, 9, 9), (9, 9))
    assert_current(store, (1, 2, 2))


def test_changed(store):
    zarr.create_array(store, name="u", shape=(8, 9), chunks=(2, 3), shards=(4, 9), dtype="int8")
    u, first = store.array("u"), store.compact()
    assert (u.changed(first), u.changed(since=0)) == ([], [np.s_[0:8, 0:9]])
    u[5, 4] = 1
    assert u.changed(first) == [np.s_[4:6, 3:6]]
    store.tag("second")
    assert (u.changed(first), u.changed("second")) == ([np.s_[4:6, 3:6]], [])
    u.append(np.zeros((1, 9), "int8"))
    assert mask_of(u.changed("second"), (9, 9)).sum(1).tolist() == [0] * 8 + [9]
    with zarrjournal.open(store.location, version="second") as pinned:
        assert pinned.array("u").changed(first) == [np.s_[4:6, 3:6]]
    with pytest.raises(zarrjournal.NotFoundError):
        u.changed("third")
