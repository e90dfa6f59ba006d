"""Writing by label with upsert_dim."""

import multiprocessing
import os
import random
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from writer_support import chunked, contents, counted, lazy_or_not, read, read_tree, refused, series

import zarrjournal
from zarrjournal import StaleHandleError, UnsupportedError, to_zarr

YEAR = pd.date_range("2031-01-01", periods=365).as_unit("ns")
ENCODING = {"tas": {"chunks": (30, 2), "dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}}


def days(numbers, revision=0):
    numbers = np.asarray(numbers, int)
    tas = numbers[:, None] * 8.0 + np.arange(3) / 2 + 2 * revision
    variables = {
        "tas": (("time", "x"), tas),
        "wind": (("x", "time"), tas.T.astype("f4")),
        "source": ("time", np.array([f"day {n}, revision {revision}" for n in numbers], object)),
    }
    return xr.Dataset(variables, {"time": YEAR[numbers], "x": [10, 20, 30]})


def upsert(data, store, **options):
    return to_zarr(data, store, upsert_dim="time", **options)


def assert_holds(store, expected):
    xr.testing.assert_equal(xr.load_dataset(store, engine="zarr", consolidated=False), expected)
    xr.testing.assert_equal(read(store, consolidated=True), expected)


@pytest.mark.parametrize("kind", ["v2", "v3", "shards", "months"])
def test_any_upserts_and_drops_agree_with_xarray(store, kind):
    encoding = {
        "shards": {"tas": {"chunks": (2, 2), "shards": (8, 4)}},
        "months": {"tas": {"chunks": ([7, 4, 7, 6], 2)}},
    }.get(kind, ENCODING)
    rng, revisions, versions = random.Random(1), {}, {}
    with zarr.config.set({"array.rectilinear_chunks": True}):
        for step in range(24):
            if step % 8 == 7:
                start = rng.randrange(len(revisions))
                gone = sorted(revisions)[start : start + 4]
                assert store.drop("time", slice(start, start + 4)) == len(gone)
                revisions = {day: revision for day, revision in revisions.items() if day not in gone}
            else:
                chosen = rng.sample(range(50), rng.randint(1, 5))
                upsert(days(chosen, step), store, encoding=encoding, zarr_format=2 if kind == "v2" else 3)
                revisions |= dict.fromkeys(chosen, step)
            if step % 6 == 5:
                expected = xr.concat([days([day], revisions[day]) for day in sorted(revisions)], "time")
                assert store.array("tas").missing() == []
                if kind == "months":  # xarray does not read such a grid
                    np.testing.assert_array_equal(store.array("tas")[:], expected.tas)
                    store.compact()
                    np.testing.assert_array_equal(zarr.open_array(store.location, path="tas")[:], expected.tas)
                else:
                    assert_holds(store, expected)
                versions[store.version] = expected
        for version, expected in versions.items():
            with zarrjournal.open(store.location, version=version) as old:
                np.testing.assert_array_equal(old.array("wind")[:], expected.wind)
    store.verify()


def test_a_rerun_changes_nothing(store):
    for data in days([5, 1]), days([3]):
        upsert(data, store, encoding=ENCODING)
    first, before, tas = store.compact(), contents(store), store.array("tas")
    for data in days([5, 1]), days([3]):
        upsert(data, store, encoding=ENCODING)
    assert contents(store) == before
    assert store.diff(first, store.compact())["arrays"] == []
    assert tas.shape == (3, 3)


def test_dask_blocks_follow_their_labels_when_another_writer_comes_first(store, size, blocks):
    upsert(series([10, 50], start=1).assign_coords(time=[1, 5]), store)
    mine, intruded = series([60, 20, 40, 51]).assign_coords(time=[6, 2, 4, 5]), threading.Lock()

    def intrude(block):
        if intruded.acquire(blocking=False):
            upsert(series([0, 30]).assign_coords(time=[0, 3]), store)
        return block

    data = counted(mine, blocks)
    upsert(data.assign(u=data.u.copy(data=data.u.data.map_blocks(intrude, meta=data.u.data._meta))), store)
    assert read(store).u.values.tolist() == [0, 10, 20, 30, 40, 51, 60]
    assert len(blocks.computed) == 2
    assert store.jobs() == []


def test_an_upsert_that_fails_halfway_changes_nothing(store, size, blocks):
    upsert(series([1, 2], start=4), store)
    before = contents(store)
    with blocks.failing_after(1):
        upsert(counted(series([7, 7, 7, 7], start=2), blocks), store)
    assert contents(store) == before
    assert store.jobs() == []


def test_a_delayed_upsert_creates_nothing_until_it_is_computed(store):
    later = upsert(days([2, 0]).chunk(time=1), store, compute=False)
    assert contents(store) == {}
    later.compute()
    assert_holds(store, days([0, 2]))


@pytest.mark.parametrize("other", [1, 9])
def test_a_jobs_upserts_meet_another_writers_after_a_drop_on_another_axis(store, other):
    upsert(days([4, 5]), store)
    store.drop("x", slice(0, 1))
    with store.job("late") as job:
        for day, target in (2, job), (7, job), (other, store):
            upsert(days([day]).isel(x=[1, 2]), target)
    assert_holds(store, days(sorted([2, 4, 5, 7, other])).isel(x=[1, 2]))


@lazy_or_not
def test_a_job_rolls_the_window_at_once(store, lazy, size):
    upsert(days([1, 2, 4]), store)
    with store.job("roll", base=store.compact()) as job:
        upsert(chunked(days([5, 3]), lazy), job)
        job.drop("time", slice(None, -4))
        upsert(chunked(days([0]), lazy), job)
        xr.testing.assert_equal(xr.load_dataset(job, engine="zarr"), days([0, 2, 3, 4, 5]))
        assert store.array("time").shape == (3,)
    assert_holds(store, days([0, 2, 3, 4, 5]))


def test_a_job_with_a_base_conflicts_only_over_the_labels_that_it_writes(store):
    upsert(days([1, 2]), store)
    base = store.compact()
    upsert(days([1], revision=1), store)
    with store.job("other day", base=base) as job:
        upsert(days([2], revision=2), job)
    with pytest.raises(zarrjournal.ConflictError, match="others have changed"), store.job("same", base=base) as job:
        upsert(days([1], revision=2), job)


@pytest.mark.parametrize(
    "labels",
    [["b", "ab", "é", "a"], [0.5, -1.5, 2.0, 0.25], np.array([3, 200, 1, 100], "u1"), np.array([3, -2, 9, 1], "m8[s]")],
    ids=["strings", "floats", "bytes", "durations"],
)
def test_labels_of_any_type_with_an_order_are_sorted(store, labels):
    data = series([1, 2, 3, 4]).assign_coords(time=labels)
    for index in range(4):
        upsert(data.isel(time=[index]), store)
    assert read(store).u.values.tolist() == data.sortby("time").u.values.tolist()


def test_labels_that_fall_go_on_falling(store):
    to_zarr(series([1, 3]).assign_coords(time=[1000, 500]), store)
    upsert(series([4, 2, 0]).assign_coords(time=[200, 850, 1013]), store)
    assert read(store).u.values.tolist() == [0, 1, 2, 3, 4]


def test_labels_that_are_out_of_order_can_only_be_corrected(store):
    to_zarr(series([3, 1, 2]).assign_coords(time=[3, 1, 2]), store)
    with refused(store, "out of order"):
        upsert(series([4], start=4), store)
    upsert(series([20, 30], start=2), store)
    assert read(store).u.values.tolist() == [30, 1, 20]


def test_one_variable_can_be_corrected_alone_but_not_added_to(store):
    upsert(days([1, 2]), store)
    upsert(days([2], revision=1)[["tas"]], store)
    with refused(store, "lacks array"):
        upsert(days([2, 3])[["tas"]], store)
    assert_holds(store, days([1, 2]).assign(tas=xr.concat([days([1]), days([2], revision=1)], "time").tas))


def test_the_groups_of_a_tree_follow_the_labels_that_they_go_by(store):
    def tree(inherited, own):
        root = series(inherited).assign_coords(time=inherited)
        nodes = {"/land": root.drop_vars("u"), "/land/soil": root, "/sea": series(own).assign_coords(time=own)}
        return xr.DataTree.from_dict(nodes)

    upsert(tree([5, 3], [8]), store)
    upsert(tree([4], [9, 7]), store)
    with refused(store, "drop from the group"):
        store.drop("time", slice(0, 1), group="land/soil")
    store.drop("time", slice(0, 1), group="land")
    xr.testing.assert_equal(read_tree(store), tree([4, 5], [7, 8, 9]))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (days([3, 3]), {}, "are the same"),
        (days([3]).assign_coords(time=[np.datetime64("NaT", "ns")]), {}, "NaT"),
        (days([3]).drop_vars("time"), {}, "has no labels"),
        (days([3]).isel(time=0), {}, "upsert_dim is 'time'"),
        (days([3]).assign_coords(x=[30, 20, 10]), {}, "labels of 'x' differ"),
        (days([3]), {"mode": "w"}, "leave mode, region"),
        (days([3]), {"region": "auto"}, "leave mode, region"),
        (days([3]).assign_coords(time=[20310104]), {}, "numbers without units"),
        (days([3]).assign_coords(time=["2031-01-04"]), {}, "stored as dates.*to_datetime"),
        (days([3]).assign_coords(time=[YEAR[3].date()]), {}, "stored as dates.*to_datetime"),
        (days([3]).assign_coords(time=YEAR[[3]].tz_localize("UTC")), {}, "time zone"),
        (days([3]), {"append_dim": "time"}, "append_dim's place"),
        (days([3]), {"key": "day 3"}, "may be repeated"),
        (np.zeros(3), {}, "for xarray"),
    ],
)
def test_what_has_no_one_place_is_refused(store, data, options, message):
    upsert(days([1, 5]), store)
    with refused(store, message):
        upsert(data, store, **options)


def test_a_spool_is_told_to_go_through_the_owner(store, path):
    upsert(days([1, 5]), store)
    store.compact()
    with zarrjournal.open(path, spool=True) as spool:
        for call in (
            lambda: upsert(days([3]), spool),
            lambda: spool.drop("time", slice(1)),
            lambda: spool.move("x", "y"),
        ):
            with pytest.raises(UnsupportedError, match="without spool"):
                call()


def test_a_region_that_is_shifted_while_it_is_computed_is_not_written(store, size):
    upsert(series([1, 2, 3], start=1), store)

    def intrude(block):
        upsert(series([0]), store)
        return block

    data = series([9]).drop_vars("time").chunk()
    data["u"] = data.u.copy(data=data.u.data.map_blocks(intrude, meta=data.u.data._meta))
    with pytest.raises((StaleHandleError, zarrjournal.ConflictError)):
        to_zarr(data, store, region={"time": slice(1, 2)})
    assert read(store).u.values.tolist() == [0, 1, 2, 3]


@lazy_or_not
def test_a_keyed_append_applies_once_across_a_drop(store, lazy, size):
    to_zarr(series([0, 1]), store, append_dim="time")
    for _ in range(2):
        to_zarr(chunked(series([2], start=2), lazy), store, append_dim="time", key="day 2")
        store.drop("time", slice(None, -2))
        store.compact()
    assert read(store).u.values.tolist() == [1, 2]


def work_through(path, tasks, done):
    with zarrjournal.open(path, start=False, compact=False, timeout=60) as store:
        for numbers, revision in tasks[done.value :]:
            upsert(days(numbers, revision), store, encoding=ENCODING)
            done.value += 1
    os._exit(0)


def test_six_processes_upsert_a_shuffled_year_with_repeats_corrections_and_kills(
    path, eventually, monkeypatch, request
):
    monkeypatch.delenv("ZJ_LINGER")  # journald must wait for workers that are slow to start.
    journald = request.getfixturevalue("journald")
    rng = random.Random(int(os.environ.get("ZJ_SEED", "0")))
    shuffled, batches = rng.sample(range(365), 365), []
    while shuffled:
        count = rng.choice([1, 1, 1, 2, 7])
        batches.append(shuffled[:count])
        del shuffled[:count]
    tasks, corrected = [[] for _ in range(6)], set()
    for number, batch in enumerate(batches):
        tasks[number % 6].append((batch, 0))
        if number % 7 == 0:  # A correction comes after its day, so it is the same worker's.
            tasks[number % 6].append((batch[::2], 1))
            corrected.update(batch[::2])
        elif number % 5 == 0:
            tasks[rng.randrange(6)].append((batch, 0))

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["xarray", "zarrjournal._writers.xarray.groups"])
    done = [context.Value("i", 0, lock=False) for _ in tasks]

    def start(worker):
        process = context.Process(target=work_through, args=(path, tasks[worker], done[worker]))
        process.start()
        return process

    workers = [start(worker) for worker in range(6)]
    try:
        for kill in range(1, 9):
            goal = kill * sum(map(len, tasks)) // 10
            eventually(lambda goal=goal: sum(each.value for each in done) >= goal)
            if kill % 3 == 0:
                journald.restart()
                continue
            worker = min(range(6), key=lambda each: done[each].value)
            workers[worker].kill()
            workers[worker].join()
            workers[worker] = start(worker)
        for process in workers:
            process.join(120)
        assert [process.exitcode for process in workers] == [0] * 6
    finally:
        for process in workers:
            process.kill()

    with zarrjournal.open(path) as store:
        store.compact()
        store.verify()
        assert store.array("tas").missing() == []
    expected = days(range(365), 1).where(xr.DataArray(np.isin(range(365), [*corrected]), dims="time"), days(range(365)))
    xr.testing.assert_equal(xr.open_zarr(path).load(), expected)
