"""The coverage map in a terminal and a notebook."""

import base64
import io
import re

import numpy as np
import pytest
import zarr
from http_support import served, zj
from page_support import COMPACTED, HALF_DONE, MARKUP, UNWRITTEN, WAITING, ask, half_done, pixels_of
from PIL import Image

import zarrjournal


@pytest.fixture
def site(path):
    with served(path) as store_and_url:
        yield store_and_url


def drawn(array):
    png = base64.b64decode(re.search(r'base64,([^"]+)', array._repr_html_())[1])
    return np.asarray(Image.open(io.BytesIO(png)))


@pytest.mark.parametrize("shards", [None, (6, 8)], ids=["chunks", "shards"])
def test_the_map_agrees_with_a_model_through_writes_resizes_and_compactions(site, shards):
    store, _ = site
    random = np.random.default_rng(3)
    array = zarr.create_array(store, name="u", shape=(13, 17), chunks=(3, 4), shards=shards, dtype="i2")
    model = np.full(array.shape, ".")
    for step in range(30):
        if step % 7 == 6:
            store.compact()
            model[model == "+"] = "#"
        elif step % 5 == 4:
            rows, columns = (int(n) for n in random.integers(5, 17, 2))
            array.resize((rows, columns))
            model = np.pad(model, (0, 17), constant_values=".")[:rows, :columns]
        else:
            box = tuple(slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in model.shape)
            array[box], model[box] = step % 3, "+"
        lines = zj("coverage", store.location, "--map").splitlines()[1 : 1 + len(model)]
        assert lines == ["  " + "".join(row) for row in model], step


def test_the_terminal_draws_the_same_map(site):
    store, url = site
    half_done(store)
    np.testing.assert_array_equal(pixels_of(ask(url, "map", path="u"), "states"), HALF_DONE)
    assert zj("coverage", store.location, "--map").split("\n")[1:5] == [
        "  #######+",
        "  ########",
        "  ++++++++",
        "  ........",
    ]
    assert zj("coverage", store.location, "u", "--axes=1,0").split("\n")[8] == "  +#+."


def test_a_notebook_shows_the_same_map(site):
    store, _ = site
    version = half_done(store)
    u = store.array("u")
    np.testing.assert_array_equal(drawn(u), HALF_DONE)
    assert "never written: 8 cells" in u._repr_html_()
    with zarrjournal.open(store.location, version=version) as pinned:
        assert drawn(pinned.array("u"))[:, 7].tolist() == [COMPACTED, COMPACTED, UNWRITTEN, UNWRITTEN]
    job = store.job("last row", commit=False)
    job.array("u")[3] = 1
    assert drawn(job.array("u"))[3].tolist() == [WAITING] * 8

    zarr.create_array(store, name=MARKUP, shape=(), dtype="u1")
    assert "<img src=x" not in store.array(MARKUP)._repr_html_()
    del zarr.open_group(store)["u"]
    assert u._repr_html_() is None


def test_a_notebook_never_shrinks_the_map(store):
    for name, shape in {"square": (9600, 9600), "wide": (960, 96000), "tall": (96000, 960)}.items():
        zarr.create_array(store, name=name, shape=shape, chunks=(20, 20), dtype="u1")
        width, height = re.search(r"width:(\d+)px;height:(\d+)px", store.array(name)._repr_html_()).groups()
        assert np.all(np.array([height, width], int) >= drawn(store.array(name)).shape)
