"""Rechunking maps to time series: the time beside dask with zarrs and TensorStore, and the memory at a large size.

python bench/rechunk.py [--runs 3] [--scale 1] [--gib 1]

The peers hold the whole array in memory, and have their modules loaded before the clock starts. Our time includes
starting a process. We and TensorStore sync what we write. zarrs does not, so its time is also given with a sync.
The real data is the Met Office's air temperature over North America, from iris-sample-data.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import iris_sample_data
import numpy as np
import tensorstore
import xarray as xr
import zarr
from harness.arrays import field
from harness.peak import peak_mib
from harness.peers import ZARRS
from harness.processes import new_store, seconds
from numpy.typing import NDArray

import zarrjournal
import zarrjournal_bin

TARGET = 1.5
SIDE = 20  # of a time series' chunk
GLOBE = (360, 720)
# At 10 GiB the default budget must keep the process under 1 GiB. Smaller sizes get a share of the budget, and of
# what the limit leaves beside the program itself.
FULL_GIB, BUDGET_MIB, LIMIT_MIB, PROGRAM_MIB = 10, 768, 1024, 64

type Cells = NDArray[np.float32]


def generated(steps: int) -> Cells:
    """A climate with a season and noise."""
    random = np.random.default_rng(steps)
    climate = (280 + 10 * field(random, GLOBE, 3)).astype("f4")
    season = np.sin(np.arange(steps, dtype="f4") / 58)[:, None, None]
    return np.asarray(climate + 8 * season + random.standard_normal((steps, *GLOBE), "f4"))


def real(rows: int, columns: int) -> Cells:
    """Each tile of the mosaic starts in another year, so no map repeats itself."""
    file = Path(iris_sample_data.path, "A1B_north_america.nc")
    years = xr.load_dataset(file, decode_times=False).air_temperature.values
    return np.block([[np.roll(years, row * columns + at, 0) for at in range(columns)] for row in range(rows)])


def create_maps(path: str, shape: tuple[int, ...]) -> zarr.Array[Any]:
    return zarr.create_array(path, shape=shape, chunks=(1, *shape[1:]), dtype="f4", dimension_names=["time", "y", "x"])


def ours(source: str, destination: str) -> None:
    zarrjournal.rechunk(source, destination, {"time": -1, "y": SIDE, "x": SIDE})


def dask_with_zarrs(source: str, destination: str) -> None:
    """Each task reads many maps, or writes many series, which is faster than a task for each chunk."""
    with zarr.config.set(ZARRS):
        maps = zarr.open_array(source, mode="r")
        series: Any = zarr.create_array(
            destination, shape=maps.shape, chunks=(maps.shape[0], SIDE, SIDE), dtype=maps.dtype
        )
        cells = da.from_zarr(maps, chunks=("auto", -1, -1)).rechunk((-1, 4 * SIDE, -1))
        da.store(cells, series, lock=False)


def dask_synced(source: str, destination: str) -> None:
    dask_with_zarrs(source, destination)
    os.sync()


def tensorstore_in_memory(source: str, destination: str) -> None:
    maps = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{source}"}).result()
    grid = {"name": "regular", "configuration": {"chunk_shape": [maps.shape[0], SIDE, SIDE]}}
    metadata = maps.spec().to_json()["metadata"] | {"chunk_grid": grid}
    spec = {"driver": "zarr3", "kvstore": f"file://{destination}", "metadata": metadata}
    tensorstore.open(spec, create=True).result().write(maps.read().result()).result()


def times(cells: Cells, runs: int) -> list[float]:
    """Return each contender's median. They take turns, so all meet the same noise."""
    taken = {contender: list[float]() for contender in (ours, dask_with_zarrs, dask_synced, tensorstore_in_memory)}
    with new_store() as source:
        with zarr.config.set(ZARRS):
            create_maps(source, cells.shape)[...] = cells
        for run in range(runs):
            for contender, results in taken.items():
                with new_store() as destination, zarr.config.set(ZARRS):
                    results.append(seconds(partial(contender, source, destination)))
                    if run == 0:
                        np.testing.assert_array_equal(zarr.open_array(destination, mode="r")[...], cells)
    return [statistics.median(results) for results in taken.values()]


def report_memory(gib: float) -> None:
    slab, share = generated(64), min(gib / FULL_GIB, 1)
    slabs = max(round(gib * 2**30 / slab.nbytes), 1)
    budget, limit = int(BUDGET_MIB * share), PROGRAM_MIB + (LIMIT_MIB - PROGRAM_MIB) * share
    with new_store() as source, new_store() as destination, zarr.config.set(ZARRS):
        maps = create_maps(source, (slabs * len(slab), *GLOBE))
        for number in range(slabs):
            maps[number * len(slab) : (number + 1) * len(slab)] = slab + number
        line = [str(zarrjournal_bin.find("zj")), "rechunk", source, destination, f"--chunks=-1,{SIDE},{SIDE}"]
        peak: list[float] = []
        took = seconds(lambda: peak.append(peak_mib(*line, f"--memory={budget}MiB")))
        series = zarr.open_array(destination, mode="r")
        for y, x in np.random.default_rng(0).integers(GLOBE, size=(20, 2)).tolist():
            np.testing.assert_array_equal(series[:, y, x], np.concatenate([slab[:, y, x] + n for n in range(slabs)]))
    print(f"\n{gib:g} GiB with a budget of {budget} MiB took {took:.1f} s.")
    print(f"The process held at most {peak[0]:.0f} MiB, and the target is under {limit:.0f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3, help="0 leaves the times out")
    parser.add_argument("--scale", type=int, default=1, help="divide the timed arrays by this, for a rehearsal")
    parser.add_argument("--gib", type=float, default=1, help="the size for the memory: 10 in full, 0 for none")
    arguments = parser.parse_args()
    rows: dict[str, Callable[[], Cells]] = {
        "generated": lambda: generated(365 // arguments.scale),
        "NetCDF, as a mosaic": lambda: real(max(16 // arguments.scale, 1), 12),
        "NetCDF": lambda: real(1, 1),
    }
    print(
        "| Maps | MiB | Ours | dask with zarrs | The same, synced | TensorStore | Ratio | Target |\n" + "|---" * 8 + "|"
    )
    for name, make in rows.items() if arguments.runs else ():
        cells = make()
        medians = times(cells, arguments.runs)
        columns = " | ".join(f"{median:.3f} s" for median in medians)
        ratio = min(medians[1:]) / medians[0]
        print(f"| {name} | {cells.nbytes / 2**20:.0f} | {columns} | {ratio:.2f} | {TARGET} |", flush=True)
    if arguments.gib:
        report_memory(arguments.gib)


if __name__ == "__main__":
    main()
