"""Measure the peak memory of changing one cell of a 1 GiB shard. Run `make build` first."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from harness.peak import peak_mib

BIN = Path(__file__).resolve().parents[1] / "bin"
SHAPE, INNER, CELL = (16384, 16384), (512, 512), (9000, 9000)
LIMIT_MIB = 200


def create(store: Path) -> None:
    """Fill one shard with cells that do not compress."""
    array = zarr.create_array(store, shape=SHAPE, shards=SHAPE, chunks=INNER, dtype="uint32")
    array[...] = np.random.default_rng(1).integers(2**32, size=SHAPE, dtype="uint32")


def main() -> None:
    """Print the peaks, and fail if one is over the limit."""
    with tempfile.TemporaryDirectory() as folder:
        store, cell = Path(folder, "data.zarr"), Path(folder, "cell.npy")
        create(store)
        np.save(cell, np.array([[7]], "uint32"))
        peaks = {
            "zj write": peak_mib(BIN / "zj", "write", store, "/", cell, "--at", ",".join(map(str, CELL))),
            "compact": peak_mib(BIN / "compact", store),
        }
        if zarr.open_array(store, mode="r")[CELL] != 7:
            sys.exit("the cell did not change")
        print(f"shard: {(store / 'c/0/0').stat().st_size / 2**20:.0f} MiB")
    for name, peak in peaks.items():
        print(f"{name}: at most {peak:.0f} MiB")
    if max(peaks.values()) >= LIMIT_MIB:
        sys.exit(f"over the limit of {LIMIT_MIB} MiB")


if __name__ == "__main__":
    main()
