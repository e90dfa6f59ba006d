"""What the checks of `zarrjournal.to_zarr` cost: its time over that of the same write without them.

python bench/checks.py [--runs 5] [--scale 1]

Without the checks, xarray's own encoder makes the cells, and the same kind of dask graph writes them straight to the
store, with no comparison and no job. Both clocks include the compaction.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import xarray as xr
import zarr
from harness.workloads import ARRAY, REFERENCE, Workload
from xarray.backends.zarr import encode_zarr_variable

import zarrjournal
from zarrjournal._writers.arrays import array_copy, array_target
from zarrjournal._writers.copy import Spans, slices
from zarrjournal._writers.dask import delayed_blocks

PACKED = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 10.0, "_FillValue": -32768}
# A workload, its encoding, and the most that the checks may cost.
ROWS: list[tuple[str, dict[str, Any], float]] = [
    ("timesteps", {}, 1.1),
    ("pyramid", {}, 1.1),
    ("rows", {}, 1.1),
    ("timesteps", PACKED, 1.3),
    ("rows", PACKED, 1.3),
]

type Write = Callable[[xr.Dataset, dict[str, Any], zarrjournal.JournalStore], None]


def checked(dataset: xr.Dataset, encoding: dict[str, Any], store: zarrjournal.JournalStore) -> None:
    zarrjournal.to_zarr(dataset, store, encoding={ARRAY: encoding}, consolidated=False)


def unchecked(dataset: xr.Dataset, encoding: dict[str, Any], store: zarrjournal.JournalStore) -> None:
    variable = dataset[ARRAY].variable.copy(deep=False)
    variable.encoding = dict(encoding)
    cells = encode_zarr_variable(variable).data
    created = zarr.create_array(store, name=ARRAY, shape=cells.shape, chunks=encoding["chunks"], dtype=cells.dtype)
    array = store.array(ARRAY)
    copy = array_copy(cells, array_target(array._layout, created))
    delayed_blocks([(copy, functools.partial(assign, array))], None).compute()


def assign(array: zarrjournal.JournalArray, places: Sequence[Spans], blocks: Sequence[Any]) -> None:
    if len(blocks) == 1:
        array[slices(places[0])] = blocks[0]
        return
    with array.buffered() as writer:
        for spans, block in zip(places, blocks, strict=True):
            writer[slices(spans)] = block


def seconds(write: Write, dataset: xr.Dataset, encoding: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder, zarrjournal.open(f"{folder}/data.zarr") as store:
        start = time.perf_counter()
        write(dataset, encoding, store)
        store.compact()
        return time.perf_counter() - start


def measure(work: Workload, encoding: dict[str, Any], runs: int) -> tuple[float, float]:
    """Return the median times with and without the checks. They take turns, so both meet the same noise."""
    blocks = da.from_array(work.values(work.shape, work.dtype), chunks=work.block, name=False)
    dataset, encoding = xr.Dataset({ARRAY: (work.dimensions, blocks)}), {**encoding, "chunks": work.chunks}
    pairs = [(seconds(checked, dataset, encoding), seconds(unchecked, dataset, encoding)) for _ in range(runs)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=int, default=1, help="divide every length by this, for a rehearsal")
    arguments = parser.parse_args()
    print("| Workload | Checked | Unchecked | Ratio | Target |\n|---|---|---|---|---|")
    for name, encoding, target in ROWS:
        ours, bare = measure(REFERENCE[name].shrunk(arguments.scale), encoding, arguments.runs)
        label = f"{name}, packed" if encoding else name
        print(f"| {label} | {ours:.2f} s | {bare:.2f} s | {ours / bare:.2f} | under {target} |", flush=True)


if __name__ == "__main__":
    main()
