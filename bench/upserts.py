"""Compare upserts with appends, and a drop of whole chunks with one that splits them. Run `make build` first."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from harness.verdicts import HEADINGS, Figure, Verdict, table

import zarrjournal

CHUNK_DAYS = 30


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(folder: Path, days: int, side: int) -> list[Verdict]:
    field = np.random.default_rng(1).normal(280, 5, (1, side, side)).astype("f4")
    encoding = {"tas": {"chunks": (CHUNK_DAYS, side // 2, side // 2)}}

    def write(store: zarrjournal.JournalStore, day: int, option: str) -> float:
        data = xr.Dataset({"tas": (("time", "y", "x"), field + day)}, {"time": [day]})
        along: dict[str, Any] = {option: "time"}
        return timed(lambda: zarrjournal.to_zarr(data, store, encoding=encoding, **along))

    with (
        zarrjournal.open(folder / "appended.zarr") as appended,
        zarrjournal.open(folder / "upserted.zarr") as upserted,
        zarrjournal.open(folder / "shuffled.zarr") as shuffled,
    ):
        # The three take turns, so that they share whatever else the machine does.
        calls = [
            (
                write(appended, day, "append_dim"),
                write(upserted, day, "upsert_dim"),
                write(shuffled, late, "upsert_dim"),
            )
            for day, late in enumerate(random.Random(1).sample(range(days), days))
        ]
        appends, upserts, inserts = zip(*calls, strict=True)
        compactions = [timed(store.compact) for store in (appended, upserted, shuffled)]
        whole = timed(lambda: (upserted.drop("time", slice(CHUNK_DAYS)), upserted.compact()))
        split = timed(lambda: (shuffled.drop("time", slice(1)), shuffled.compact()))
        for store, first in (upserted, CHUNK_DAYS), (shuffled, 1):
            np.testing.assert_array_equal(
                store.array("tas")[:], field + np.arange(first, days, dtype="f4")[:, None, None]
            )

    def ratio(what: str, ours: float, other: float, **target: Any) -> Verdict:
        return Verdict(what, Figure.exactly(ours / other), detail=f"{ours * 1e3:.1f} / {other * 1e3:.1f} ms", **target)

    in_order = sum(appends) + compactions[0]
    return [
        ratio("An upsert at the end / an append", statistics.median(upserts), statistics.median(appends), at_most=1.05),
        ratio("Shuffled upserts / appends, with compaction", sum(inserts) + compactions[2], in_order),
        ratio("Dropping a chunk / dropping a day, with compaction", whole, split),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help=f"at least {2 * CHUNK_DAYS}")
    parser.add_argument("--side", type=int, default=256, help="cells along each side of a day")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(table(HEADINGS, [verdict.row() for verdict in measure(Path(folder), options.days, options.side)]))


if __name__ == "__main__":
    main()
