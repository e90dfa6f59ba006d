"""What a pyramid costs, beside the same write without one, dask's coarsen and TensorStore's downsample.

python bench/pyramids.py [--runs 3] [--scale 1]

All store the same chunks with zstd, and all clocks run until the plain store is complete. The real images are
nibabel's example of an MRI scan and scikit-image's photograph of a retina, each repeated to fill the shape.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import dask.array as da
import nibabel
import numpy as np
import skimage.data
import tensorstore as ts
import zarr
from numpy.typing import NDArray

import zarrjournal

LEVELS = 3


@dataclass(frozen=True)
class Image:
    name: str
    cells: NDArray[Any]
    chunks: tuple[int, ...]
    factor: tuple[int, ...]

    @property
    def blocks(self) -> da.Array:
        """Return the cells in dask blocks that each lie under one chunk of the first level."""
        block = tuple(length * factor for length, factor in zip(self.chunks, self.factor, strict=True))
        blocks: da.Array = da.from_array(self.cells, chunks=block, name=False)
        return blocks

    def create(self, store: Any, level: int = 0) -> zarr.Array[Any]:
        shape = tuple(-(-size // factor**level) for size, factor in zip(self.cells.shape, self.factor, strict=True))
        return zarr.create_array(store, name=str(level), shape=shape, chunks=self.chunks, dtype=self.cells.dtype)


def repeated(tile: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    counts = [-(-size // length) for size, length in zip(shape, tile.shape, strict=True)]
    return np.ascontiguousarray(np.tile(tile, counts)[tuple(map(slice, shape))])


def images(scale: int) -> list[Callable[[], Image]]:
    def generated() -> Image:
        z, y, x = np.ogrid[: 512 // scale, :512, :512]
        waves = (1000 + 300 * np.sin(z / 40) + 300 * np.sin(y / 30) * np.cos(x / 50)).astype("uint16")
        waves += np.random.default_rng(0).integers(0, 64, waves.shape, "uint16")
        return Image("generated volume", waves, (64, 64, 64), (2, 2, 2))

    def scan() -> Image:
        series = nibabel.Nifti1Image.from_filename(str(files("nibabel") / "tests/data/example4d.nii.gz"))
        volume = np.asarray(series.dataobj).T.reshape(48, 96, 128)
        return Image("MRI volume", repeated(volume, (384 // scale, 576, 640)), (48, 96, 64), (2, 2, 2))

    def photograph() -> Image:
        retina = np.moveaxis(skimage.data.retina(), 2, 0)  # type: ignore[no-untyped-call]
        return Image("retina, 2-D", repeated(retina, (3, 8192 // scale, 8192)), (1, 512, 512), (1, 2, 2))

    return [generated, scan, photograph]


def write(image: Image, path: str, *, pyramid: bool) -> float:
    with zarrjournal.open(path) as store:
        start = time.perf_counter()
        image.create(store)
        if pyramid:
            store.pyramid("0", LEVELS, image.factor)
        zarrjournal.to_zarr(image.blocks, store, "0")
        store.compact()
        return time.perf_counter() - start


def coarsen(image: Image, path: str) -> float:
    start, levels = time.perf_counter(), [image.blocks]
    for _ in range(LEVELS):
        coarser = da.coarsen(np.mean, levels[-1], dict(enumerate(image.factor))).round().astype(image.cells.dtype)
        levels.append(coarser.rechunk(image.blocks.chunksize))  # No two tasks may write to one chunk.
    targets: list[Any] = [image.create(path, level) for level in range(LEVELS + 1)]
    da.store(levels, targets, lock=False)
    return time.perf_counter() - start


def add(image: Image, path: str) -> float:
    with zarrjournal.open(path) as store:
        start = time.perf_counter()
        store.pyramid("0", LEVELS, image.factor)
        store.compact()
        return time.perf_counter() - start


def add_with_tensorstore(image: Image, path: str) -> float:
    def opened(level: int) -> Any:
        return ts.open({"driver": "zarr3", "kvstore": f"file://{path}/{level}"}).result()

    start = time.perf_counter()
    for level in range(1, LEVELS + 1):
        image.create(path, level)
        opened(level).write(ts.downsample(opened(level - 1), list(image.factor), "mean")).result()
    return time.perf_counter() - start


def edit(path: str) -> tuple[float, int]:
    """Change one cell, and return the time and how many chunks that rewrote."""
    with zarrjournal.open(path) as store:
        array, before = store.array("0"), store.version
        start = time.perf_counter()
        array[(1,) * array.ndim] = 99
        store.compact()
        return time.perf_counter() - start, sum(len(changed["chunks"]) for changed in store.diff(before)["arrays"])


def trial(image: Image) -> dict[str, float]:
    """The contenders take turns, so that all meet the same noise."""
    with tempfile.TemporaryDirectory() as folder:
        steps: dict[str, Callable[[str], float]] = {
            "with": lambda path: write(image, path, pyramid=True),
            "without": lambda path: write(image, path, pyramid=False),
            "coarsen": lambda path: coarsen(image, path),
            "add": lambda path: add(image, f"{folder}/without"),
            "tensorstore": lambda path: add_with_tensorstore(image, path),
        }
        os.mkdir(f"{folder}/tensorstore")
        times = {}
        for name, step in steps.items():
            if name == "tensorstore":
                os.symlink(f"{folder}/without/0", f"{folder}/tensorstore/0")
            os.sync()
            times[name] = step(f"{folder}/{name}")
        expected = zarr.open_array(f"{folder}/tensorstore/{LEVELS}")[...]
        for name in ("with", "without"):
            np.testing.assert_array_equal(zarr.open_array(f"{folder}/{name}/{LEVELS}")[...], expected)
        times["edit"], times["rewritten"] = edit(f"{folder}/with")
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1, choices=[1, 2, 4], help="divide each size by this")
    arguments = parser.parse_args()
    print("| Image | Task | zarrjournal | Beside | Ratio | Target |\n|---|---|---|---|---|---|")
    for make in images(arguments.scale):
        image = make()
        trials = [trial(image) for _ in range(arguments.runs)]
        t = {name: statistics.median(times[name] for times in trials) for name in trials[0]}
        rows = [
            ("write with a pyramid", t["with"], "without", t["without"], "under 1.3"),
            ("write with a pyramid", t["with"], "dask's coarsen", t["coarsen"], "under 0.5"),
            ("add a pyramid", t["add"], "TensorStore", t["tensorstore"], "under 1"),
        ]
        label = f"{image.name}, {image.cells.nbytes >> 20} MiB"
        for task, ours, other, theirs, target in rows:
            print(f"| {label} | {task} | {ours:.2f} s | {other}: {theirs:.2f} s | {ours / theirs:.2f} | {target} |")
        edited = f"{t['edit'] * 1000:.0f} ms | | {t['rewritten']:.0f} chunks | {LEVELS + 1} chunks"
        print(f"| {label} | change one cell | {edited} |", flush=True)


if __name__ == "__main__":
    main()
