"""The peers that are processes of their own. Each sets up one writer, and returns its work."""

import fcntl
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore
import tiledb
import zarr

from harness.processes import race
from harness.trial import Times, Trial
from harness.workloads import ARRAY, Region, Workload

type Writer = Callable[[Trial, int], Callable[[], object]]

ZARRS = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}


def open_tensorstore(path: str) -> Any:
    """Its file driver syncs each chunk by default."""
    driver = "zarr3" if Path(path, "zarr.json").exists() else "zarr"
    return tensorstore.open({"driver": driver, "kvstore": {"driver": "file", "path": f"{path}/{ARRAY}"}}).result()


def write_in_place(writer: Writer, trial: Trial) -> Times:
    trial.work.create(trial.path)
    spent = _race(writer, trial)
    return Times(spent, spent)


def _race(writer: Writer, trial: Trial) -> float:
    return race((partial(writer, trial, k) for k in range(trial.writers)), trial.limit).seconds


def floor(trial: Trial, _: int) -> Callable[[], object]:
    """One process that already holds the whole array: it encodes and writes, no more."""
    target, cells = open_tensorstore(trial.path), trial.source.load().copy()
    return lambda: target.write(cells).result()


def tensorstore_durable(trial: Trial, writer: int) -> Callable[[], object]:
    return partial(trial.share(writer), open_tensorstore(trial.path))


def tensorstore_transaction(trial: Trial, writer: int) -> Callable[[], object]:
    target, write_to = open_tensorstore(trial.path), trial.share(writer)

    def write() -> None:
        with tensorstore.Transaction() as transaction:
            write_to(target.with_transaction(transaction))

    return write


def zarr_unlocked(trial: Trial, writer: int) -> Callable[[], object]:
    return partial(trial.share(writer), zarr.open_array(trial.path, path=ARRAY, mode="r+"))


@dataclass(frozen=True)
class _Locked:
    """Locks only the chunks that a write touches: a byte of a file for each, in ascending order."""

    array: zarr.Array[Any]
    work: Workload
    file: int

    def __setitem__(self, region: Region, block: np.ndarray) -> None:
        sizes = self.work.stored_chunks
        grid = [-(-n // size) for n, size in zip(self.work.shape, sizes, strict=True)]
        spans = [range(s.start // size, -(-s.stop // size)) for s, size in zip(region, sizes, strict=True)]
        for chunk in itertools.product(*spans):
            fcntl.lockf(self.file, fcntl.LOCK_EX, 1, int(np.ravel_multi_index(chunk, grid)))
        self.array[region] = block
        fcntl.lockf(self.file, fcntl.LOCK_UN)


def zarrs_locked(trial: Trial, writer: int) -> Callable[[], object]:
    zarr.config.set(ZARRS)
    array = zarr.open_array(trial.path, path=ARRAY, mode="r+")
    locks = os.open(f"{trial.path}.locks", os.O_RDWR | os.O_CREAT)
    return partial(trial.share(writer), _Locked(array, trial.work, locks))


def tiledb_consolidated(trial: Trial) -> Times:
    """A dense array whose tiles are the chunks. Each write is a fragment, until the consolidation."""
    work = trial.work
    axes = zip(work.dimensions, work.shape, work.chunks, strict=True)
    domain = tiledb.Domain(*(tiledb.Dim(name, (0, n - 1), tile, dtype="int64") for name, n, tile in axes))
    filters = [tiledb.ByteShuffleFilter(), tiledb.LZ4Filter()] if work.v2_blosc else [tiledb.ZstdFilter(1)]
    attribute = tiledb.Attr(dtype=work.dtype, fill=0, filters=filters)
    tiledb.Array.create(trial.path, tiledb.ArraySchema(domain, attrs=[attribute]))
    acked = _race(_tiledb_writer, trial)
    try:
        return Times(acked, acked + race([partial(_tiledb_consolidator, trial.path)], trial.limit - acked).seconds)
    except TimeoutError:
        return Times(acked, None)


def _tiledb_writer(trial: Trial, writer: int) -> Callable[[], object]:
    array, write_to = tiledb.open(trial.path, "w"), trial.share(writer)

    def write() -> None:
        with array:
            write_to(array)

    return write


def _tiledb_consolidator(path: str) -> Callable[[], object]:
    tiledb.default_ctx()
    settings = {
        "sm.mem.total_budget": 2**30,  # under the default of 10 GiB, most of the time goes to preparing buffers
        "sm.consolidation.amplification": 1000,  # the default leaves some arrays unconsolidated
    }
    return partial(tiledb.consolidate, path, config=tiledb.Config(settings))


def read_tiledb(path: str) -> np.ndarray:
    """Drop the spent fragments, so that they do not count as stored, and read."""
    tiledb.vacuum(path)
    if (fragments := len(tiledb.array_fragments(path))) != 1:
        raise RuntimeError(f"TileDB's consolidation left {fragments} fragments")
    with tiledb.open(path) as array:
        return np.asarray(array[:])
