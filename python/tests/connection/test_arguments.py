"""Arguments of the wrong kind get an error that names them, and change nothing."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import zarrjournal
from zarrjournal import InvalidArgumentError


def test_an_argument_of_the_wrong_type_is_named(store):
    zarr.create_array(store, name="0", data=np.arange(4), dimension_names=["time"])
    version, array = store.compact(), store.array("0")
    day = xr.Dataset(coords={"time": [1]})
    for call, message in [
        (lambda: array.write(0, 1, combine="add", key=3), "a key is a string"),
        (lambda: array.write(0, 1, combine="add", key=""), "not empty"),
        (lambda: array.append([1], key=(0, 1)), "a key is a string"),
        (lambda: store.drop("time", slice(0, 1), key=1), "a key is a string"),
        (lambda: store.array(0), 'such as "0"'),
        (lambda: store.pyramid(array), 'such as "0"'),
        (lambda: store.remove_pyramid(0), 'such as "0"'),
        (lambda: store.tag(2026), "a tag is a string"),
        (lambda: store.delete_tag(2026), "a tag is a string"),
        (lambda: store.job(42), "name is a string"),
        (lambda: store.compact(5), "a message is a string"),
        (lambda: store.restore(0, 5), "a message is a string"),
        (lambda: store.gc(keep=7), r"timedelta\(days=7\)"),
        (lambda: zarrjournal.to_zarr(day, store, upsert_dim=["time"]), "one dimension"),
        (lambda: zarrjournal.rechunk(day, "copy.zarr"), "zarrjournal.to_zarr"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            call()
    assert (store.compact(), store.tags(), store.jobs()) == (version, {}, [])


def test_a_url_that_pathlib_has_flattened_makes_no_folder(store, tmp_path, monkeypatch):
    zarr.create_array(store, data=np.arange(4))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    url = Path("s3://bucket") / "data.zarr"
    for call in zarrjournal.open, store.export, lambda place: zarrjournal.rechunk(store, place):
        with pytest.raises(InvalidArgumentError, match=r"give s3://bucket/data\.zarr as a string"):
            call(url)
    assert list(Path().iterdir()) == []
