"""What scripts ordinarily do with a store: no two writers meet, and no write is unaligned on purpose."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

import dask.array as da
import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

from harness.workloads import ARRAY, Shape, smooth_field

# Opens the store for a block. A chore that stands for several runs of a script calls it for each.
type Run = Callable[[], AbstractContextManager[Any]]
type Work = Callable[[Run], None]


class Chore(NamedTuple):
    prepare: Callable[[], Work]  # makes the data, before any clock starts
    target: float = 1
    zarr_format: Literal[2, 3] = 3


@functools.cache
def _field() -> np.ndarray:
    return smooth_field((128, 512, 512), "float32")


def _segments() -> np.ndarray:
    shape, sizes = (256, 512, 512), (23, 31, 17)
    numbers = [indices // size for indices, size in zip(np.indices(shape, np.uint64, sparse=True), sizes, strict=True)]
    return np.asarray((numbers[0] * 100 + numbers[1]) * 100 + numbers[2])


def _barcodes() -> np.ndarray:
    return np.array([f"cell-{number:09}-ACGT" for number in range(2_000_000)], "T")


def _assigning(make: Callable[[], np.ndarray], chunks: Shape, target: float = 1, **layout: Any) -> Chore:
    def assign(cells: np.ndarray, run: Run) -> None:
        with run() as store:
            zarr.create_array(store, name=ARRAY, shape=cells.shape, dtype=cells.dtype, chunks=chunks, **layout)[:] = (
                cells
            )

    return Chore(lambda: functools.partial(assign, make()), target, layout.get("zarr_format", 3))


def _small_variables(count: int, run: Run) -> None:
    maps = {f"v{number}": (["y", "x"], _field()[0, number:][:10, :10]) for number in range(count)}
    with run() as store:
        xr.Dataset(maps).to_zarr(store, consolidated=False)


def _wells(run: Run) -> None:
    with run() as store:
        plate = zarr.create_group(store)
        for number, (row, column) in enumerate(np.ndindex(16, 24), 1):
            image = plate.create_group(f"{row}/{column}").create_array("0", shape=(64, 64), dtype="u2", chunks=(64, 64))
            image[:] = np.uint16(number)


def _points(run: Run) -> None:
    side = 4096
    places = tuple(np.random.default_rng(0).integers(side, size=(2, 1_000_000)))
    with run() as store:
        array = zarr.create_array(store, name=ARRAY, shape=(side, side), dtype="f4", chunks=(256, 256))
        array.vindex[places] = np.float32(1.5)


def _aligned_blocks(run: Run) -> None:
    blocks = da.from_array(_field(), (16, 128, 128), name=False)
    with run() as store:
        array = zarr.create_array(store, name=ARRAY, shape=blocks.shape, dtype=blocks.dtype, chunks=blocks.chunksize)
        blocks.store(array, lock=False)


def _a_month_of_days(run: Run) -> None:
    for day, cells in enumerate(_field()[:30]):
        today = xr.Dataset(dict.fromkeys("abc", (["time", "y", "x"], cells[None])), coords={"time": [day]})
        year_long = {name: {"chunks": (365, 64, 64)} for name in today.data_vars}
        with run() as store:
            today.to_zarr(
                store, consolidated=False, append_dim="time" if day else None, encoding={} if day else year_long
            )


def _a_cell_a_run(run: Run) -> None:
    with run() as store:
        zarr.create_array(store, name=ARRAY, shape=(64, 64), dtype="f4", chunks=(32, 32))
    for place in range(5):
        with run() as store:
            zarr.open_array(store, path=ARRAY)[place, place] = np.float32(5)


def _on_the_field(work: Work) -> Chore:
    def prepare() -> Work:
        _field()
        return work

    return Chore(prepare)


_volume = functools.partial(_assigning, _field, (32, 128, 128))

IN_FOLDER = {
    "default": _volume(),
    "zstd-3": _volume(compressors=ZstdCodec(level=3)),
    "blosc-zstd": _volume(compressors=BloscCodec(cname="zstd", clevel=5, shuffle="bitshuffle")),
    "blosc-lz4-v2": _volume(compressors=numcodecs.Blosc(), zarr_format=2),
    "gzip": _volume(compressors=GzipCodec(level=5)),
    "raw": _volume(compressors=None),
    "labels": _assigning(_segments, (64, 64, 64)),
    "strings": _assigning(_barcodes, (100_000,)),
    "small-chunks": _assigning(lambda: _field()[:8], (1, 16, 16)),
    "variables": _on_the_field(functools.partial(_small_variables, 300)),
    "plate": Chore(lambda: _wells),
    "scatter": Chore(lambda: _points),
    "dask-aligned": _on_the_field(_aligned_blocks),
    "daily-appends": _on_the_field(_a_month_of_days),
}
IN_BUCKET = {
    "default": _assigning(lambda: _field()[:64, :256, :256], (16, 32, 32), target=2),
    "variables": _on_the_field(functools.partial(_small_variables, 30)),
    "one-cell-a-run": Chore(lambda: _a_cell_a_run),
}
