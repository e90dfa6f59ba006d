"""Write a five-level pyramid into 64³ chunks, although the coarse levels' blocks are smaller than a chunk.

python examples/pyramid.py FOLDER
"""

import sys
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from distributed import Client

import zarrjournal


def main(folder: Path) -> None:
    levels = [da.random.default_rng(0).integers(1, 256, (256, 256, 256), dtype="uint8", chunks=128)]
    while len(levels) < 5:
        levels.append(levels[-1][::2, ::2, ::2])  # blocks of 64³, 32³, 16³ and 8³

    with zarrjournal.open(folder / "pyramid.zarr") as store:
        named = {str(number): level for number, level in enumerate(levels)}
        writes = zarrjournal.to_zarr(named, store, chunks=(64, 64, 64), compute=False)
        assert not any("rechunk" in str(key) for key in writes.dask)
        writes.compute()  # each block of level 0 is computed once

    full = levels[0].compute()
    for number in range(5):
        step = 2**number
        stored = zarr.open_array(folder / "pyramid.zarr", path=str(number))
        assert np.array_equal(np.asarray(stored), full[::step, ::step, ::step])
    print("all cells are right")


if __name__ == "__main__":
    with Client(n_workers=2, dashboard_address=None):
        main(Path(sys.argv[1]))
