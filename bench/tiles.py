"""Adding overlapping tiles into one array from four processes: combining writes against the correct ways with locks.

python bench/tiles.py [--runs 3] [--scale 1]

All store float32 in the same chunks with zstd. Each clock starts when every process has its tiles in memory and the
array open, and runs until the plain store is complete. Every cell is then compared with NumPy's sum. The real images
are scikit-image's photographs of a retina and of stained tissue, repeated to fill the mosaic.
"""

import argparse
import contextlib
import fcntl
import functools
import importlib
import itertools
import os
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorstore as ts
import zarr
from harness.processes import journald, new_store, race
from harness.verdicts import HEADINGS, Figure, Verdict, table
from numpy.typing import NDArray

import zarrjournal

WRITERS = 4
TARGET = 5

type Box = tuple[slice, ...]
type Tiles = list[tuple[Box, NDArray[Any]]]
type Work = Callable[[], None]


@dataclass(frozen=True)
class Mosaic:
    name: str
    image: str
    side: int
    chunk: int
    tile: int
    step: int

    def boxes(self) -> list[Box]:
        starts = range(0, self.side - self.tile + 1, self.step)
        return [np.s_[y : y + self.tile, x : x + self.tile] for y, x in itertools.product(starts, starts)]

    def tiles(self, boxes: list[Box]) -> Tiles:
        """Cut tiles from the image, and feather them. The weights are whole, so sums are exact in any order."""
        image, ramp = _image(self.image), np.minimum(np.arange(self.tile), np.arange(self.tile)[::-1])
        weights = (1 + 15 * np.minimum.outer(ramp, ramp) // ramp.max()).astype("f4")
        rows, columns = (np.arange(self.side) % length for length in image.shape)
        return [(box, image[rows[box[0]]][:, columns[box[1]]] * weights) for box in boxes]

    def expected(self) -> NDArray[Any]:
        total = np.zeros((self.side, self.side), "f4")
        for box, tile in self.tiles(self.boxes()):
            total[box] += tile
        return total


@functools.cache
def _image(name: str) -> NDArray[Any]:
    if name == "generated":
        y, x = np.ogrid[:2000, :2000]
        noise = np.random.default_rng(0).normal(0, 20, (2000, 2000))
        return np.asarray(np.rint(2000 + 1000 * np.sin(y / 90) * np.cos(x / 70) + noise), "f4")
    colours = getattr(importlib.import_module("skimage.data"), name)()
    return np.asarray(colours.sum(axis=2), "f4")


def mosaics(scale: int) -> list[Mosaic]:
    return [
        Mosaic("generated, patches of 256 that overlap by half", "generated", 3072 // scale, 512, 256, 128),
        Mosaic("tissue, patches of 256 that overlap by half", "immunohistochemistry", 3072 // scale, 512, 256, 128),
        Mosaic("retina, tiles of 1000 that overlap by a fifth", "retina", 5000 // scale, 1024, 1000, 800),
    ]


@contextlib.contextmanager
def chunks_locked(mosaic: Mosaic, path: str, box: Box) -> Iterator[None]:
    """Lock only the chunks that a box meets, in an order that cannot deadlock."""
    with contextlib.ExitStack() as locks:
        ranges = [range(side.start // mosaic.chunk, (side.stop - 1) // mosaic.chunk + 1) for side in box]
        for y, x in itertools.product(*ranges):
            fcntl.flock(locks.enter_context(open(f"{path}.locks/{y}.{x}", "w")), fcntl.LOCK_EX)
        yield


def with_zarr(pipeline: dict[str, Any], mosaic: Mosaic, path: str, tiles: Tiles) -> Work:
    zarr.config.set(pipeline)
    array: Any = zarr.open_array(path, mode="r+")

    def work() -> None:
        for box, tile in tiles:
            with chunks_locked(mosaic, path, box):
                array[box] += tile

    return work


def with_tensorstore(mosaic: Mosaic, path: str, tiles: Tiles) -> Work:
    spec = {"driver": "zarr3", "kvstore": f"file://{path}", "context": {"file_io_sync": False}}
    array = ts.open(spec).result()

    def work() -> None:
        for box, tile in tiles:
            with chunks_locked(mosaic, path, box):
                array[box].write(array[box].read().result() + tile).result()

    return work


def combining(is_buffered: bool, mosaic: Mosaic, path: str, tiles: Tiles) -> Work:
    array = zarrjournal.open(path, start=False, compact=False).array()

    def work() -> None:
        with array.buffered() if is_buffered else contextlib.nullcontext(array) as writer:
            for box, tile in tiles:
                writer.write(box, tile, combine="add")

    return work


type Way = Callable[[Mosaic, str, Tiles], Work]

OURS: dict[str, Way] = {
    "buffered": functools.partial(combining, True),
    "each write durable": functools.partial(combining, False),
}
# None of these syncs its files.
WITH_LOCKS: dict[str, Way] = {
    "zarr-python": functools.partial(with_zarr, {}),
    "zarrs": functools.partial(with_zarr, {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}),
    "TensorStore": with_tensorstore,
}


def prepare(way: Way, mosaic: Mosaic, path: str, writer: int) -> Work:
    """Each writer takes a band of the mosaic, so that writers seldom wait for each other's locks."""
    boxes = mosaic.boxes()
    return way(mosaic, path, mosaic.tiles(boxes[writer * len(boxes) // WRITERS : (writer + 1) * len(boxes) // WRITERS]))


def seconds(way: Way, mosaic: Mosaic, expected: NDArray[Any]) -> float:
    with new_store() as path, contextlib.ExitStack() as stack:
        zarr.create_array(path, shape=expected.shape, chunks=(mosaic.chunk,) * 2, dtype="f4")
        os.mkdir(f"{path}.locks")
        owner = stack.enter_context(journald(path)) if way in OURS.values() else None
        finish = race(functools.partial(prepare, way, mosaic, path, writer) for writer in range(WRITERS))
        if owner is not None:
            owner.store.compact()
        taken = finish.clock()
        if not np.array_equal(np.asarray(zarr.open_array(path, mode="r")[...]), expected):
            raise AssertionError(f"wrong sums in {mosaic.name}")
        return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1, help="divide the mosaics' sides by this, for a rehearsal")
    arguments = parser.parse_args()
    verdicts = []
    for mosaic in mosaics(arguments.scale):
        expected = mosaic.expected()
        times = {name: [seconds(way, mosaic, expected)] for name, way in (OURS | WITH_LOCKS).items()}
        fastest = min(WITH_LOCKS, key=lambda name: times[name])
        for _, name in itertools.product(range(arguments.runs - 1), [*OURS, fastest]):
            times[name].append(seconds((OURS | WITH_LOCKS)[name], mosaic, expected))
        median = {name: statistics.median(each) for name, each in times.items()}
        peers = ", ".join(f"{name} {median[name]:.2f} s" for name in WITH_LOCKS)
        for name in OURS:
            ratio = Figure.exactly(min(median[peer] for peer in WITH_LOCKS) / median[name])
            verdicts.append(Verdict(f"{mosaic.name}: {name}", ratio, TARGET, detail=f"{median[name]:.2f} s; {peers}"))
    print(table(HEADINGS, (verdict.row() for verdict in verdicts)))


if __name__ == "__main__":
    main()
