"""`open` with a zarr-python whose private parts have changed, as a later release's may."""

import subprocess
import sys

import pytest

CHANGES = {
    "a name is gone": ("del zarr.core.common.parse_shapelike", "parse_shapelike"),
    "a function is no longer called": (
        "resize = zarr.core.array._resize; zarr.AsyncArray.resize = lambda self, *a, **k: resize(self, *a, **k)",
        "resizing fails",
    ),
    "a function has a new argument": (
        "zarr.AsyncArray.append = lambda self, data, axis: zarr.core.array._append(self, data, axis, novel=1)",
        "appending fails",
    ),
}
SCRIPT = """
import sys, zarr, zarr.core.array, zarr.core.common
{}
import zarrjournal
zarr.create_array({{}}, shape=(2,), dtype="i4")[0] = 1
try:
    zarrjournal.open(sys.argv[1])
except zarrjournal.UnsupportedError as error:
    print(error)
"""


@pytest.mark.parametrize("name", CHANGES)
def test_open_says_what_to_install(path, name):
    change, culprit = CHANGES[name]
    message = subprocess.check_output([sys.executable, "-c", SCRIPT.format(change), path], text=True)
    assert culprit in message
    assert 'install "zarr>=3.3,<' in message
    assert not path.parent.joinpath("data.zarr.journal").exists()
