"""A year of daily runs, each of which opens the store and appends one step to chunks that are a year long.

python bench/daily.py [--days 365] [--grid 180 360] [--variables 2] [--codecs zstd blosc] [--timed-days 4]

All three stores get the same xarray code. Ours runs every day, and keeps every version. Plain zarr-python and Icechunk
would take half an hour, so they run on some evenly spaced days, whose mean stands for all, and get the days between
in one untimed append. `--timed-days 365` runs them all.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import icechunk
import numpy as np
import xarray as xr
import zarr
from harness.verdicts import HEADINGS, Figure, Verdict, table
from harness.workloads import smooth_field
from zarr.codecs import BloscCodec, ZstdCodec

import zarrjournal

CODECS = {
    "zstd": ZstdCodec(),
    "blosc": BloscCodec(cname="zstd", clevel=3, shuffle="shuffle"),
    "blosc-lz4": BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"),
}
TILE = (60, 60)

type Opener = Callable[[Path], AbstractContextManager[Any]]


@contextmanager
def plain(path: Path) -> Iterator[Any]:
    yield zarr.storage.LocalStore(path)


@contextmanager
def ice(path: Path) -> Iterator[Any]:
    repository = icechunk.Repository.open_or_create(icechunk.local_filesystem_storage(str(path)))
    session = repository.writable_session("main")
    yield session.store
    session.commit("days")


@dataclass(frozen=True)
class Year:
    data: xr.Dataset
    codec: str

    @property
    def days(self) -> int:
        return self.data.sizes["time"]

    def run(self, opener: Opener, path: Path, first: int, end: int) -> float:
        """Open the store, append some days and close it. Return the seconds."""
        encoding = {"chunks": (self.days, *TILE), "compressors": [CODECS[self.codec]]}
        encodings = dict.fromkeys(self.data, encoding) | {"time": {"chunks": (self.days,)}}
        how: dict[str, Any] = {"append_dim": "time"} if first else {"encoding": encodings}
        days = self.data.isel(time=slice(first, end))
        start = time.perf_counter()
        with opener(path) as store:
            days.to_zarr(store, consolidated=False, **how)
        return time.perf_counter() - start

    def estimate(self, opener: Opener, path: Path, timed_days: int) -> float:
        """Fill the store, and return the seconds that a run for each day would have taken."""
        times, done = [], 0
        for day in sorted({int((i + 0.5) * self.days / timed_days) for i in range(timed_days)}):
            if done < day:
                self.run(opener, path, done, day)
            times.append(self.run(opener, path, day, done := day + 1))
        if done < self.days:
            self.run(opener, path, done, self.days)
        return statistics.mean(times) * self.days

    def read(self, path: Path, version: int) -> float:
        """Return the least seconds to open a version and read a variable, whose cells are checked."""
        times = []
        for _ in range(3):
            start = time.perf_counter()
            with zarrjournal.open(path, version=version) as pinned:
                cells = np.asarray(zarr.open_array(pinned, path="v0")[:])
            times.append(time.perf_counter() - start)
        np.testing.assert_array_equal(cells, self.data["v0"].values[: len(cells)])
        return min(times)


def disk_bytes(*folders: Path) -> int:
    total = subprocess.run(["du", "-sck", *folders], capture_output=True, text=True, check=True).stdout.split()[-2]
    return 1024 * int(total)


def measure(year: Year, folder: Path, timed_days: int) -> list[Verdict]:
    path = folder / "ours.zarr"
    ours = sum(year.run(zarrjournal.open, path, day, day + 1) for day in range(year.days))
    peers = {opener.__name__: year.estimate(opener, folder / opener.__name__, timed_days) for opener in (plain, ice)}
    xr.testing.assert_equal(xr.open_zarr(path, consolidated=False), year.data)
    used, usual = disk_bytes(path, folder / "ours.zarr.journal"), disk_bytes(folder / "plain")

    with zarrjournal.open(path, version="latest") as latest:
        newest = latest.version
    reads = {version: year.read(path, version) for version in (1, newest // 4, newest // 2, newest - 2, newest)}
    slowest = max(list(reads)[:-1], key=reads.__getitem__)
    return [
        Verdict(
            f"Disk over the plain store's, {year.codec}",
            Figure.exactly(used / usual),
            at_most=1.25,
            detail=f"{used / 2**20:.1f} and {usual / 2**20:.1f} MiB, with {newest + 1} versions",
        ),
        Verdict(
            f"Speed over the faster peer's, {year.codec}",
            Figure.exactly(min(peers.values()) / ours),
            at_least=3,
            detail=f"{ours:.1f} s; zarr-python {peers['plain']:.1f} s, Icechunk {peers['ice']:.1f} s",
        ),
        Verdict(
            f"Reading an old version over the newest, {year.codec}",
            Figure.exactly(reads[slowest] / reads[newest]),
            at_most=3,
            detail=f"version {slowest}, {reads[slowest]:.3f} s",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=365, help="fewer make a rehearsal, with shorter chunks")
    parser.add_argument("--grid", type=int, nargs=2, default=(180, 360))
    parser.add_argument("--variables", type=int, default=2)
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=["zstd", "blosc"])
    parser.add_argument("--timed-days", type=int, default=4, help="on how many days the peers run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    icechunk.set_logs_filter("error")
    field = smooth_field((arguments.days, *arguments.grid), "float32")
    variables = {f"v{i}": (("time", "y", "x"), field + i) for i in range(arguments.variables)}
    data = xr.Dataset(variables, {"time": np.arange(arguments.days)})
    verdicts = []
    for codec in arguments.codecs:
        with tempfile.TemporaryDirectory() as folder:
            verdicts += measure(Year(data, codec), Path(folder), arguments.timed_days)
    print(table(HEADINGS, [verdict.row() for verdict in verdicts]))


if __name__ == "__main__":
    main()
