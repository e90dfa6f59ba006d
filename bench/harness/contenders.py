"""Who takes part, and on what terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import zarr

from harness import graphs, ours, peers
from harness.trial import Times, Trial
from harness.workloads import ARRAY

# The most telling first, so that a run that is cut short has them. Only "dask" has a cluster up.
STAGES = ("core", "dask", "slow", "rest")


def read_zarr(path: str) -> np.ndarray:
    return np.asarray(zarr.open_array(path, path=ARRAY, mode="r")[...])


@dataclass(frozen=True)
class Contender:
    label: str
    side: Literal["floor", "ours", "peer"]
    stage: str
    run: Callable[[Trial], Times]
    # A multiple of --give-up. It is more where a target needs the time itself, and not only who is fastest.
    patience: float = 10
    writers: int = 4
    read: Callable[[str], np.ndarray] = read_zarr
    ends_in_zarr: bool = True
    has_v2: bool = True


def contenders(cluster: graphs.Cluster) -> dict[str, Contender]:
    def journaled(label: str, write: graphs.Through) -> Contender:
        return Contender(f"zarrjournal, {label}", "ours", "dask", partial(graphs.journaled, write, cluster), 3)

    def in_place(writer: peers.Writer) -> Callable[[Trial], Times]:
        return partial(peers.write_in_place, writer)

    return {
        "floor": Contender("floor: one process has it all", "floor", "core", in_place(peers.floor), writers=1),
        "buffered": Contender("zarrjournal, buffered", "ours", "core", ours.buffered),
        "durable": Contender("zarrjournal, each write durable", "ours", "core", ours.durable),
        "buffered-16": Contender("zarrjournal, buffered, 16 writers", "ours", "slow", ours.buffered, writers=16),
        "go-pipelined": Contender("zarrjournal, Go, pipelined", "ours", "rest", ours.go_pipelined),
        "go-durable": Contender("zarrjournal, Go, each write durable", "ours", "rest", ours.go_durable),
        "dask-store": journaled("dask.array.store", graphs.dask_store),
        "dask-to-zarr": journaled("our to_zarr of a dask array", graphs.dask_to_zarr),
        "xarray-store": journaled("xarray's to_zarr", graphs.xarray_store),
        "xarray-to-zarr": journaled("our to_zarr of a Dataset", graphs.xarray_to_zarr),
        "tensorstore-txn": Contender(
            "TensorStore, a transaction per writer", "peer", "core", in_place(peers.tensorstore_transaction), 2
        ),
        "tensorstore": Contender(
            "TensorStore, each write durable", "peer", "slow", in_place(peers.tensorstore_durable), 8
        ),
        "dask-rechunk": Contender("dask rechunk", "peer", "dask", partial(graphs.rechunk, cluster), 3),
        "zarrs-rechunk": Contender("zarrs, dask rechunk", "peer", "dask", partial(graphs.rechunk_zarrs, cluster), 1),
        "zarrs-lock": Contender("zarrs, a lock per chunk", "peer", "core", in_place(peers.zarrs_locked), 1),
        "icechunk": Contender(
            "Icechunk, dask rechunk",
            "peer",
            "dask",
            partial(graphs.rechunk_icechunk, cluster),
            1,
            read=graphs.read_icechunk,
            has_v2=False,
        ),
        "tiledb": Contender(
            "TileDB (not Zarr)",
            "peer",
            "rest",
            peers.tiledb_consolidated,
            1,
            read=peers.read_tiledb,
            ends_in_zarr=False,
        ),
        "zarr": Contender("zarr-python, no lock", "peer", "rest", in_place(peers.zarr_unlocked), 1),
    }
