"""The arrays to fill, the blocks that they arrive in, and their cells."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr

type Shape = tuple[int, ...]
type Region = tuple[slice, ...]

ARRAY = "u"  # every store is a group with one array, as xarray needs


def smooth_field(shape: Shape, dtype: str) -> np.ndarray:
    """Waves plus noise, which zstd shrinks 1.4 to 2.7 times, as it does measured data."""
    values = np.random.default_rng(0).standard_normal(shape, dtype="f4")
    values *= 0.05
    for i, axis in enumerate(np.ix_(*(np.arange(n, dtype="f4") for n in shape))):
        values += np.sin(axis / (17 + 9 * i))
    if dtype == "float32":
        return np.asarray(np.round((values + 10) * 256) / 256, dtype)
    return np.asarray((values + 4) * (25 if dtype == "uint8" else 400), dtype)


def photograph(shape: Shape, dtype: str) -> np.ndarray:
    """Matplotlib's sample portrait, tiled. It is larger than a chunk, so no chunk holds a repeat."""
    from matplotlib import cbook, image

    pixels = image.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    wrapped = np.ix_(*(np.arange(n) % m for n, m in zip(shape, pixels.shape, strict=True)))
    return np.asarray(pixels[wrapped], dtype)


@dataclass(frozen=True)
class Workload:
    shape: Shape
    chunks: Shape
    block: Shape
    dtype: str
    shards: Shape | None = None
    v2_blosc: bool = False
    values: Callable[[Shape, str], np.ndarray] = smooth_field

    @property
    def stored_chunks(self) -> Shape:
        return self.shards or self.chunks

    @property
    def dimensions(self) -> list[str]:
        return [f"d{axis}" for axis in range(len(self.shape))]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def shrunk(self, scale: int) -> "Workload":
        def divide(lengths: Shape) -> Shape:
            return tuple(max(1, n // scale) for n in lengths)

        shards = self.shards and divide(self.shards)
        return replace(
            self, shape=divide(self.shape), chunks=divide(self.chunks), block=divide(self.block), shards=shards
        )

    def regions(self) -> list[Region]:
        cuts = [
            [slice(start, min(start + step, n)) for start in range(0, n, step)]
            for n, step in zip(self.shape, self.block, strict=True)
        ]
        return list(itertools.product(*cuts))

    def create(self, store: Any) -> None:
        """Create the empty array, with zarr-python's default of zstd unless it is v2 with Blosc."""
        options: dict[str, Any] = {"dimension_names": self.dimensions, "shards": self.shards}
        if self.v2_blosc:
            options = {"attributes": {"_ARRAY_DIMENSIONS": self.dimensions}, "compressors": numcodecs.Blosc("lz4", 5)}
        group = zarr.create_group(store, zarr_format=2 if self.v2_blosc else 3)
        group.create_array(ARRAY, shape=self.shape, chunks=self.chunks, dtype=self.dtype, fill_value=0, **options)


REFERENCE = {
    "timesteps": Workload((256, 512, 512), (64, 128, 128), (1, 512, 512), "float32"),
    "pyramid": Workload((512, 512, 512), (64, 64, 64), (32, 32, 32), "uint8"),
    "tiles": Workload((8192, 8192), (512, 512), (700, 700), "uint16"),
    "rows": Workload((8192, 1024), (256, 1024), (1, 1024), "float32"),
    "shards": Workload((512, 512, 512), (32, 32, 32), (100, 100, 100), "uint8", shards=(256, 256, 256)),
    "aligned": Workload((8192, 8192), (512, 512), (1024, 1024), "uint16"),
}
FURTHER = {
    "columns": Workload((8192, 1024), (1024, 256), (8192, 1), "float32"),
    "levels": Workload((16, 16, 180, 360), (8, 4, 90, 90), (1, 3, 180, 360), "float32"),
    "blosc-v2": Workload((128, 512, 512), (32, 128, 128), (3, 512, 512), "uint16", v2_blosc=True),
    "photo": Workload((4096, 4096, 3), (256, 256, 3), (300, 400, 3), "uint8", values=photograph),
}
WORKLOADS = REFERENCE | FURTHER


@dataclass(frozen=True)
class Source:
    """A file of cells, which every process maps."""

    file: str
    shape: Shape
    dtype: str

    def load(self) -> np.ndarray:
        return np.asarray(np.memmap(self.file, self.dtype, "r", shape=self.shape))


def cut(cells: np.ndarray, region: Region) -> np.ndarray:
    """Return a block of cells that repeat without end along the first axis."""
    first, count = region[0].start % len(cells), region[0].stop - region[0].start
    if first + count <= len(cells):
        return cells[first : first + count, *region[1:]]
    return cells[:, *region[1:]][np.arange(first, first + count) % len(cells)]


class Sources:
    """Generates each kind of cells once."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._made: dict[object, Source] = {}

    def of(self, work: Workload) -> Source:
        kind = work.shape, work.dtype, work.values
        if kind not in self._made:
            self._made[kind] = Source(f"{self._folder}/{len(self._made)}", work.shape, work.dtype)
            work.values(work.shape, work.dtype).tofile(self._made[kind].file)
        return self._made[kind]


@contextmanager
def sources() -> Iterator[Sources]:
    """Keep sources in memory where the system can, so that the disk serves only the contenders."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
        yield Sources(folder)
