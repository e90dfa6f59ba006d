"""The contenders that are dask graphs, on a cluster with a single-threaded worker for each writer."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import dask
import dask.array as da
import distributed
import icechunk
import icechunk.dask
import numpy as np
import xarray
import zarr

import zarrjournal
from harness.peers import ZARRS
from harness.processes import Stopwatch, journald, seconds
from harness.trial import Times, Trial
from harness.workloads import ARRAY, Source

icechunk.set_logs_filter("error")


class Cluster:
    """Is kept from one trial to the next, as it takes seconds to start."""

    def __init__(self) -> None:
        self._client: distributed.Client | None = None

    @contextmanager
    def limited(self, trial: Trial) -> Iterator[None]:
        """Raise TimeoutError at the trial's limit, and leave no task running after an error."""
        if self._client is None:
            dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
            self._client = distributed.Client(
                n_workers=trial.writers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
            self._client.run(_warm_up)
            da.ones(64, chunks=3).rechunk(4).sum().compute()
        signal.signal(signal.SIGALRM, _give_up)
        signal.setitimer(signal.ITIMER_REAL, trial.limit)
        try:
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()


def _warm_up() -> None:
    zarr.create_array({}, data=np.ones(1))


def _give_up(_signal: int, _frame: FrameType | None) -> None:
    raise TimeoutError


def _load_block(source: Source, block_info: Any = None) -> np.ndarray:
    return source.load()[tuple(slice(*ends) for ends in block_info[None]["array-location"])].copy()


def _blocks(trial: Trial) -> Any:
    work = trial.work
    chunks = da.core.normalize_chunks(work.block, work.shape)
    meta = np.empty((0,) * len(work.shape), work.dtype)
    return da.map_blocks(_load_block, source=trial.source, chunks=chunks, dtype=work.dtype, meta=meta)


def _target(store: Any) -> Any:
    return zarr.open_array(store, path=ARRAY, mode="r+")


def _rechunked(trial: Trial, blocks: Any) -> Any:
    """Round the blocks up to whole chunks. That is the least that is safe, and leaves aligned blocks alone."""
    sizes = zip(trial.work.block, trial.work.stored_chunks, strict=True)
    return blocks.rechunk(tuple(-(-block // chunk) * chunk for block, chunk in sizes))


def rechunk(cluster: Cluster, trial: Trial) -> Times:
    trial.work.create(trial.path)
    blocks, target = _blocks(trial), _target(trial.path)
    with cluster.limited(trial):
        spent = seconds(lambda: da.store(_rechunked(trial, blocks), target, lock=False))
    return Times(spent, spent)


def rechunk_zarrs(cluster: Cluster, trial: Trial) -> Times:
    with zarr.config.set(ZARRS):  # the array takes its pipeline to the workers
        return rechunk(cluster, trial)


def create_icechunk(path: str, create: Callable[[Any], object]) -> icechunk.Repository:
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(path))
    session = repository.writable_session("main")
    create(session.store)
    session.commit("create")
    return repository


def open_icechunk(path: str) -> icechunk.Repository:
    return icechunk.Repository.open(icechunk.local_filesystem_storage(path))


def read_icechunk(path: str) -> np.ndarray:
    return np.asarray(zarr.open_array(open_icechunk(path).readonly_session("main").store, path=ARRAY, mode="r")[...])


def rechunk_icechunk(cluster: Cluster, trial: Trial) -> Times:
    session = create_icechunk(trial.path, trial.work.create).writable_session("main")
    blocks, target = _blocks(trial), _target(session.fork().store)
    with cluster.limited(trial):
        clock = Stopwatch()
        session.merge(icechunk.dask.store_dask(sources=[_rechunked(trial, blocks)], targets=[target]))
        session.commit("write")
        spent = clock()
    return Times(spent, spent)


type Through = Callable[[xarray.Dataset, zarrjournal.JournalStore], object]


def journaled(write: Through, cluster: Cluster, trial: Trial) -> Times:
    trial.work.create(trial.path)
    dataset = xarray.Dataset({ARRAY: (trial.work.dimensions, _blocks(trial))})
    with journald(trial.path) as owner, cluster.limited(trial):
        clock = Stopwatch()
        write(dataset, owner.store)
        acked = clock()
        owner.store.compact()
        return Times(acked, clock())


def dask_store(dataset: xarray.Dataset, store: zarrjournal.JournalStore) -> None:
    da.store(dataset[ARRAY].data, _target(store), lock=False)


def dask_to_zarr(dataset: xarray.Dataset, store: zarrjournal.JournalStore) -> None:
    zarrjournal.to_zarr(dataset[ARRAY].data, store, ARRAY)


def xarray_store(dataset: xarray.Dataset, store: zarrjournal.JournalStore) -> None:
    dataset.to_zarr(store, mode="r+", safe_chunks=False, consolidated=False)


def xarray_to_zarr(dataset: xarray.Dataset, store: zarrjournal.JournalStore) -> None:
    zarrjournal.to_zarr(dataset, store, mode="r+", consolidated=False)
