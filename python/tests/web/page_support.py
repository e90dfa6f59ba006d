"""What the tests of the page and of the map share."""

import base64
import json
from urllib.parse import urlencode

import numpy as np
import zarr
from http_support import fetch

MARKUP = "<img src=x onerror=alert(1)> \"'&amp; #?%"
UNWRITTEN, PARTIAL, WAITING, COMPACTED = range(4)


def ask(url, name, **parameters):
    response = fetch(f"{url}/api/{name}?{urlencode(parameters)}")
    assert response.status == 200, response.body
    return json.loads(response.body)


def pixels_of(answer, name):
    """Return the states of a map, or the shades of a slice."""
    return np.frombuffer(base64.b64decode(answer[name]), "u1").reshape(answer["rows"]["pixels"], -1)


def half_done(store):
    """Leave two rows compacted but for one overwritten cell, one waiting, and one never written."""
    zarr.create_array(store, name="u", shape=(4, 8), chunks=(2, 4), dtype="i4", dimension_names=["y", "x"])
    u = store.array("u")
    u[:2] = np.arange(16).reshape(2, 8)
    version = store.compact("the top half")
    u[2] = 100
    u[0, 7] = -5
    return version


HALF_DONE = np.array([[COMPACTED] * 7 + [WAITING], [COMPACTED] * 8, [WAITING] * 8, [UNWRITTEN] * 8])


def create_pyramid(store, name, zarr_format=3):
    """Return three empty levels of an image with two channels, as OME-NGFF 0.5 or 0.4 describes them."""
    space = {"type": "space", "unit": "micrometer"}
    image = {
        "axes": [{"name": "c", "type": "channel"}, {"name": "y", **space}, {"name": "x", **space}],
        "datasets": [
            {"path": f"s{n}", "coordinateTransformations": [{"type": "scale", "scale": [1, 0.1 * 2**n, 0.1 * 2**n]}]}
            for n in range(4)  # the last is not there yet
        ],
    }
    attributes = {"multiscales": [image], "omero": {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}}
    attributes = {"ome": attributes} if zarr_format == 3 else attributes
    group = zarr.create_group(store, path=name, attributes=attributes, zarr_format=zarr_format)
    return [
        group.create_array(f"s{n}", shape=(2, 1024 >> n, 1024 >> n), chunks=(1, 256, 256), dtype="u1") for n in range(3)
    ]
