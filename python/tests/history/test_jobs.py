"""Jobs and parallel appends."""

import numpy as np
import pytest
import zarr

import zarrjournal


def contribute(store, cell):
    with store.job("run", commit=False) as job:
        job.array("u")[cell] = cell + 1


def test_workers_write_into_one_job_that_appears_at_once(store, plain, cluster):
    zarr.create_array(store, name="u", shape=(4,), dtype="i4")
    with store.job("run") as job:
        created = zarr.create_array(job, name="v", shape=(2,), dtype="i4", attributes={"a": 1})
        cluster.gather([cluster.submit(contribute, store, cell) for cell in range(4)])
        cluster.submit(created.set_basic_selection, 1, 5).result()
        assert job.array("u")[:].tolist() == [1, 2, 3, 4]
        assert store.array("u")[:].tolist() == [0, 0, 0, 0]
        assert list(plain()) == ["u"]
        assert [open_job.name for open_job in store.jobs()] == ["run"]
    assert store.jobs() == []
    assert plain("u")[:].tolist() == [1, 2, 3, 4]
    assert plain("v")[:].tolist() == [0, 5]
    with pytest.raises(zarrjournal.NotFoundError):
        created[0] = 1


@pytest.mark.parametrize("commit", [True, False])
def test_an_exception_commits_nothing(store, commit):
    zarr.create_array(store, shape=(2,), dtype="i4")

    def fail():
        with store.job("run", commit=commit) as job:
            job.array()[0] = 1
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert store.array()[:].tolist() == [0, 0]
    assert len(store.jobs()) == (0 if commit else 1)
    store.job("run").commit()
    assert store.array()[:].tolist() == [0 if commit else 1, 0]


def test_jobs_that_share_a_chunk_survive_a_restart_and_both_commit(journald, path):
    with zarrjournal.open(path, start=False) as store:
        zarr.create_array(store, shape=(3,), dtype="i4")
        with store.job("a") as a, store.job("b") as b:
            a.array()[0] = 1
            journald.restart()
            with b.array().buffered() as writer:
                writer[1] = 2
            a.array()[2] = 3
    assert zarr.open_array(path)[:].tolist() == [1, 2, 3]


def append_runs(store, worker):
    z, fast = zarr.open_array(store), store.array()
    for run in range(25):
        (z if run % 2 else fast).append(np.full(7, worker * 25 + run))


def test_workers_append_at_once(store, plain, cluster, zarr_format):
    zarr.create_array(store, shape=(0,), chunks=(10,), dtype="i8", zarr_format=zarr_format)
    cluster.gather([cluster.submit(append_runs, store, worker) for worker in range(4)])
    runs = plain()[:].reshape(100, 7)
    assert (runs == runs[:, :1]).all()
    assert sorted(runs[:, 0]) == [*range(100)]


def test_append_checks_the_other_axes(store):
    zarr.create_array(store, shape=(2, 0), chunks=(2, 2), dtype="i4")
    assert store.array().append([[1], [2]], axis=-1) == slice(0, 1)
    with pytest.raises(zarrjournal.InvalidArgumentError, match="only axis 1"):
        store.array().append([[1]], axis=1)
    assert store.array().shape == (2, 1)
