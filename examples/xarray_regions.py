"""Each task writes one time step into long chunks: first to a plain store, which loses cells, then to ours.

python examples/xarray_regions.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import delayed
from distributed import Client

import zarrjournal

STEPS, STATIONS = 24, 2000


def observations() -> xr.Dataset:
    return xr.Dataset(
        {"temperature": (("time", "station"), np.random.default_rng(0).normal(15, 5, (STEPS, STATIONS)))},
        coords={
            "time": np.datetime64("2026-01-01", "ns") + np.arange(STEPS) * np.timedelta64(1, "h"),
            "station": np.array([f"Zürich-{number}" for number in range(STATIONS)], dtype=object),
        },
    )


def write_step(store: Any, step: int) -> None:
    region = {"time": slice(step, step + 1)}
    observations().isel(region).drop_vars("station").to_zarr(store, region=region, safe_chunks=False)


def write_all(store: Any) -> None:
    template = observations().chunk(time=STEPS)
    template.to_zarr(store, compute=False, consolidated=True)
    delayed(list)([delayed(write_step)(store, step) for step in range(STEPS)]).compute()


def share_lost(path: Path) -> float:
    return float((xr.open_zarr(path, chunks=None) != observations()).temperature.mean())


def main(folder: Path) -> None:
    write_all(folder / "plain.zarr")
    with zarrjournal.open(folder / "journaled.zarr") as store:
        write_all(store)

    print(f"plain store: {share_lost(folder / 'plain.zarr'):.0%} of the cells lost")
    print(f"zarrjournal: {share_lost(folder / 'journaled.zarr'):.0%} of the cells lost")
    xr.testing.assert_equal(xr.open_zarr(folder / "journaled.zarr", chunks=None), observations())
    print("all cells are right")


if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None):
        main(Path(sys.argv[1]))
