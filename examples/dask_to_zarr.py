"""dask's own `to_zarr` under the `processes` scheduler, with blocks that share chunks.

python examples/dask_to_zarr.py FOLDER
"""

import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import zarr

import zarrjournal


def main(folder: Path) -> None:
    expected = np.arange(200 * 200, dtype="float32").reshape(200, 200)
    blocks = da.from_array(expected, chunks=(30, 70))

    with zarrjournal.open(folder / "data.zarr") as store, dask.config.set(scheduler="processes", num_workers=2):
        da.to_zarr(blocks, store, chunks=(128, 128))

    np.testing.assert_array_equal(zarr.open_array(folder / "data.zarr")[...], expected)
    print("all cells are right")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
