"""The OME-NGFF metadata, as a validator and two readers see it."""

import ngff_zarr
import numpy as np
import ome_zarr.io
import ome_zarr.reader
import ome_zarr.writer
import ome_zarr_models
import pytest
import zarr
from pyramid_support import create_image, downsampled, noise

import zarrjournal

# The validator warns of what it would refuse in another version.
pytestmark = pytest.mark.filterwarnings("error::ome_zarr_models.exceptions.ValidationWarning")


def check(path, cells, factor, levels, *, ome_zarr_reads=True):
    """Return the levels as ngff-zarr describes them."""
    assert type(ome_zarr_models.open_ome_zarr(zarr.open_group(path, mode="r"))).__name__ == "Image"
    expected, images = [cells, *downsampled(cells, factor, "mean", levels)], ngff_zarr.from_ngff_zarr(path).images
    readings = [[image.data for image in images]]
    if ome_zarr_reads:
        readings.append(next(ome_zarr.reader.Reader(ome_zarr.io.parse_url(path))()).data)
    for reading in readings:
        for level, wanted in zip(reading, expected, strict=True):
            np.testing.assert_array_equal(level, wanted)
    return images


@pytest.mark.parametrize("shape", [(21, 30), (5, 9, 11), (2, 5, 9, 11), (2, 2, 5, 9, 11)], ids=len)
def test_new_metadata(path, zarr_format, shape):
    with zarrjournal.open(path) as store:
        zarr.create_group(store, zarr_format=zarr_format, attributes={"sample": "liver"})
        create_image(store, shape, (4,) * len(shape), zarr_format=zarr_format)
        store.pyramid("0", levels=2)
    last = check(path, noise(shape), (1, 1, 2, 2, 2)[-len(shape) :], 2)[-1]
    assert (last.dims, last.scale["x"], last.translation["x"]) == (tuple("tczyx"[-len(shape) :]), 4, 1.5)
    assert zarr.open_group(path).attrs["sample"] == "liver"


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_an_image_of_ngff_zarrs_is_extended(path, version):
    cells = noise((2, 21, 30))
    image = ngff_zarr.to_ngff_image(
        cells, "cyx", {"y": 0.5, "x": 0.25}, {"y": 0.0, "x": 10.0}, axes_units={"x": "meter"}
    )
    ngff_zarr.to_ngff_zarr(path, ngff_zarr.to_multiscales(image, scale_factors=[], chunks=8), version=version)
    with zarrjournal.open(path) as store:
        assert store.pyramid("scale0/image", levels=2) == ["scale1/image", "scale2/image"]
    last = check(path, cells, (1, 2, 2), 2, ome_zarr_reads=version != "0.6")[-1]
    assert (last.scale["y"], last.scale["x"], last.translation["x"], last.axes_units["x"]) == (2, 1, 10.375, "meter")


def test_the_levels_of_ome_zarrs_are_taken_over(path):
    cells = noise((64, 64))
    ome_zarr.writer.write_image(cells, zarr.create_group(path), axes="yx", scale_factors=[2, 4])
    first, *others = (level["path"] for level in zarr.open_group(path).attrs["ome"]["multiscales"][0]["datasets"])
    with zarrjournal.open(path) as store:
        assert store.pyramid(first, levels=3)[:2] == others
        cells[:9] = store.array(first)[:9] = 3
    check(path, cells, (2, 2), 3)
