"""An archive that grows and is corrected: its history is small, and every version reads as it did."""

import os
from datetime import timedelta

import numpy as np
import pytest
import tensorstore
import zarr
from http_support import fetch, served
from zarr.codecs import BloscCodec

DAYS, STEP = 24, (96, 128)
LAYOUTS = {
    "zstd": {},
    "blosc": {"compressors": BloscCodec(cname="zstd", shuffle="shuffle")},
    "shards": {"shards": (DAYS, *STEP), "chunks": (DAYS, 48, 128)},
}


def size_of(*folders):
    files = {
        file.stat().st_ino: file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file()
    }
    return sum(files.values())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_version_keeps_its_bytes_at_little_cost(path, tmp_path, layout):
    days = np.random.default_rng(0).normal(280, 5, (DAYS, *STEP)).astype("f4")
    with served(path) as (store, url):
        options = {"chunks": (DAYS, *STEP)} | LAYOUTS[layout]
        archive = zarr.create_array(store, name="u", shape=(0, *STEP), dtype="f4", fill_value=np.nan, **options)
        seen = {}
        for day in range(DAYS):
            archive.append(days[day : day + 1])
            if day == 12:
                archive[3, 5, 5] = days[3, 5, 5] = 0
            version = store.compact()
            seen[version] = (
                days[: day + 1].copy(),
                (path / "u/c/0/0/0").read_bytes(),
                fetch(f"{url}/v/{version}/u/c/0/0/0"),
            )

        journal = path.with_name("data.zarr.journal")
        if os.stat(path / "u/c/0/0/0").st_nlink > 1:  # Blocks that reflinks share would count twice.
            assert size_of(path, journal / "chunks", journal / "tables") < 1.25 * size_of(path)
        for version, (cells, stored, first) in seen.items():
            again = fetch(f"{url}/v/{version}/u/c/0/0/0")
            assert (again.body, again.headers["ETag"]) == (stored, first.headers["ETag"])
            assert fetch(f"{url}/v/{version}/u/c/0/0/0", Range="bytes=-3000").body == stored[-3000:]
            theirs = tensorstore.open({"driver": "zarr3", "kvstore": f"{url}/v/{version}/u/"}).result()
            np.testing.assert_array_equal(theirs.read().result(), cells)
        np.testing.assert_array_equal(zarr.open_array(path, path="u", mode="r")[:], days)

        old = min(seen) + 8
        store.tag("old", old)
        store.gc(timedelta(0))
        assert store.verify().versions == 2
        store.export(tmp_path / "old.zarr", version="old")
        store.restore("old")
        for folder in path, tmp_path / "old.zarr":
            assert (folder / "u/c/0/0/0").read_bytes() == seen[old][1]
            np.testing.assert_array_equal(zarr.open_array(folder, path="u", mode="r")[:], seen[old][0])
