"""Store dask blocks that do not line up with the chunks. The one changed line is `zarrjournal.open`.

python examples/dask_store.py FOLDER
"""

import sys
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from distributed import Client

import zarrjournal


def main(folder: Path) -> None:
    expected = np.arange(300 * 300).reshape(300, 300)
    blocks = da.from_array(expected, chunks=(70, 45))

    with zarrjournal.open(folder / "data.zarr") as store:
        for name, lock in (("unlocked", False), ("locked", True)):  # a lock does no harm, and no good
            target = zarr.create_array(store, name=name, shape=(300, 300), chunks=(128, 128), dtype="int64")
            blocks.store(target, lock=lock)

    for name in ("unlocked", "locked"):
        np.testing.assert_array_equal(zarr.open_array(folder / "data.zarr", path=name)[...], expected)
    print("all cells are right")


if __name__ == "__main__":
    with Client(n_workers=2, dashboard_address=None):
        main(Path(sys.argv[1]))
