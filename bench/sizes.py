#!/usr/bin/env python3
"""Compare the bytes that a journal store and plain zarr-python store for the same arrays, with the same metadata."""

import argparse
import statistics
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from harness.arrays import generate
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, GzipCodec
from zarr.errors import UnstableSpecificationWarning

import zarrjournal

CODECS: dict[str, Any] = {
    "default": "auto",
    "blosc-lz4": BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"),
    "blosc-zstd": BloscCodec(cname="zstd", clevel=5, shuffle="shuffle"),
    "gzip": GzipCodec(level=5),
}
WORST_TARGET, MEAN_TARGET = 1.25, 1.05


def write(store: Any, name: str, cells: NDArray[Any], codec: str) -> None:
    zarr.create_array(store, name=name, data=cells, chunks=cells.shape, compressors=CODECS[codec])


def chunk_bytes(array: Path) -> int:
    return sum(file.stat().st_size for file in (array / "c").rglob("*") if file.is_file())


def measure(seeds: range, codecs: list[str]) -> dict[tuple[str, str], list[tuple[float, int]]]:
    """Return the ratio and the seed of each array, by codec and kind."""
    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, zarrjournal.open(ours := Path(folder, "ours.zarr")) as store:
        theirs = Path(folder, "theirs.zarr")
        for seed in seeds:
            kind, cells = generate(seed)
            for codec in codecs:
                name = f"{codec}-{seed}"
                write(store, name, cells, codec)
                write(theirs, name, cells, codec)
                store.compact()
                np.testing.assert_array_equal(zarr.open_array(ours, path=name, mode="r")[...], cells)
                ratio = max(chunk_bytes(ours / name), 1) / max(chunk_bytes(theirs / name), 1)
                ratios[codec, kind].append((ratio, seed))
                ratios[codec, "all"].append((ratio, seed))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrays", type=int, default=360)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first array")
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UnstableSpecificationWarning)
    ratios = measure(range(arguments.first, arguments.first + arguments.arrays), arguments.codecs)
    print(f"| Codec | Data | Arrays | Mean (target {MEAN_TARGET}) | Worst (target {WORST_TARGET}) | Seeds over it |")
    print("|---|---|--:|--:|--:|---|")
    for (codec, kind), found in sorted(ratios.items()):
        mean, worst = statistics.mean(ratio for ratio, _ in found), max(found)[0]
        over = [str(seed) for ratio, seed in found if ratio > WORST_TARGET]
        print(f"| {codec} | {kind} | {len(found)} | {mean:.2f} | {worst:.2f} | {' '.join(over)} |")


if __name__ == "__main__":
    main()
