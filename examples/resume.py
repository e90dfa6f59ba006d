"""Kill a dask run halfway, show the holes, and compute only what is missing.

python examples/resume.py FOLDER
"""

import multiprocessing
import os
import signal
import sys
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

import zarrjournal

BLOCKS, ROWS, COLUMNS = 20, 30, 100


def simulate(folder: Path, fatal: int | None, block_id: tuple[int, ...] = (0, 0)) -> Any:
    """Compute one block and note that in a file. The process dies once `fatal` blocks are noted."""
    if len(list(folder.glob("computed-*"))) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    (folder / f"computed-{block_id[0]}").touch()
    return np.full((ROWS, COLUMNS), block_id[0])  # block 0 is all fill values, and still counts as written


def run(folder: Path, fatal: int | None = None) -> None:
    chunks = ((ROWS,) * BLOCKS, (COLUMNS,))
    blocks = da.map_blocks(simulate, folder, fatal, chunks=chunks, meta=np.empty((0, 0), int))
    writes = zarrjournal.to_zarr(blocks, folder / "data.zarr", chunks=(128, 128), resume=True, compute=False)
    writes.compute(scheduler="synchronous")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    doomed = multiprocessing.get_context("spawn").Process(target=run, args=(folder, BLOCKS // 2))
    doomed.start()
    doomed.join()
    for note in folder.glob("computed-*"):
        note.unlink()

    with zarrjournal.open(folder / "data.zarr") as store:
        holes = np.zeros((BLOCKS * ROWS, COLUMNS), bool)
        for region in store.array().missing():
            holes[region] = True
        print("after the kill:", "".join("." if hole else "#" for hole in holes[::ROWS, 0]))

        run(folder)
        computed = sorted(int(note.name.removeprefix("computed-")) for note in folder.glob("computed-*"))
        print(f"the second run computed {len(computed)} of {BLOCKS} blocks")
        assert computed == np.flatnonzero(holes[::ROWS, 0]).tolist()
        assert store.array().missing() == []

    expected = np.arange(BLOCKS).repeat(ROWS * COLUMNS).reshape(-1, COLUMNS)
    np.testing.assert_array_equal(zarr.open_array(folder / "data.zarr")[...], expected)
    print("all cells are right")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
