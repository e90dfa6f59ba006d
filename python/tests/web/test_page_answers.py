"""What journald tells the page, against NumPy, cftime and xarray."""

import json

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from http_support import fetch, served
from page_support import ask, create_pyramid, half_done, pixels_of


@pytest.fixture
def site(path):
    with served(path) as store_and_url:
        yield store_and_url


def test_what_the_page_is_sent_stays_small_for_a_trillion_chunks(site):
    store, url = site
    zarr.create_array(store, name="u", shape=(10**7, 10**7), chunks=(10, 10), dtype="u1")
    store.array("u")[5_000_003, 9_999_999] = 9
    answer = ask(url, "map", path="u")
    assert answer["counts"] == {"compacted": 0, "waiting": 1, "missing": 10**14 - 1}
    assert np.argwhere(pixels_of(answer, "states")).tolist() == [[255, 511]]
    answer = ask(url, "slice", path="u", at="5000003,9999999")
    assert len(json.dumps(answer)) < 2 << 20
    assert answer["narrowed"]
    assert answer["rows"]["start"] <= 5_000_003 < answer["rows"]["end"]


def test_every_type_reads_back_exactly_from_its_text(site):
    store, url = site
    random = np.random.default_rng(1)
    for dtype in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "M8[ns]"):
        cells = np.frombuffer(random.bytes(1024), dtype)[:384]
        zarr.create_array(store, name=dtype, data=cells)
        texts = ask(url, "slice", path=dtype, at="0")["texts"]
        parse = {"u": int, "i": int, "f": float, "c": complex, "M": str}[cells.dtype.kind]
        np.testing.assert_array_equal(np.array([parse(text) for text in texts], dtype), cells)


def test_dates_agree_with_cftime_in_every_calendar(site):
    store, url = site
    counts = np.random.default_rng(2).integers(-4 * 500_000, 4 * 300_000, 300) / 4
    for calendar in ("standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"):
        attributes = {"units": "days since 1500-2-28 06:00:00", "calendar": calendar}
        zarr.create_array(store, name=calendar, data=counts, attributes=attributes)
        expected = [str(date).removesuffix(" 00:00:00") for date in cftime.num2date(counts, **attributes)]
        assert ask(url, "slice", path=calendar, at="0")["texts"] == expected


def test_values_and_labels_agree_with_xarray(site, zarr_format):
    store, url = site
    cells = np.array([[271.35, np.nan, 0], [300, 285.49, 12.5]])
    coordinates = {"time": pd.to_datetime(["2024-02-29 06:00", "2024-03-01 00:00"]), "site": ["a", "bé", "c"]}
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768},
        "marked": {"dtype": "f4", "_FillValue": -9999.9},
        "plain": {},
    }
    variables = dict.fromkeys(encoding, (("time", "site"), cells))
    xr.Dataset(variables, coordinates).to_zarr(store, zarr_format=zarr_format, encoding=encoding)
    for name in encoding:
        answer = ask(url, "slice", path=name, at="0,0")
        assert pixels_of(answer, "shades")[0, 1] == 1
        assert answer["texts"][:1] + answer["texts"][2:] == ["271.35", "0", "300", "285.49", "12.5"]
        assert answer["range"] == ["0", "300"]
        assert answer["rows"]["labels"]["texts"][:2] == ["2024-02-29 06:00:00", "2024-03-01"]
        assert answer["columns"]["labels"]["texts"][:3] == ['"a"', '"bé"', '"c"']


def test_labels_come_only_from_a_written_coordinate_that_fits(site):
    store, url = site
    zarr.create_array(store, name="t", shape=(3,), dtype="i4", dimension_names=["t"])[::2] = [10, 30]
    zarr.create_array(store, name="g/x", data=np.arange(5), dimension_names=["x"])
    zarr.create_array(store, name="g/u", data=np.ones((3, 4)), dimension_names=["t", "x"])
    answer = ask(url, "slice", path="g/u", at="0,0")
    assert answer["rows"]["labels"]["texts"] == ["10", "", "30", "30"]
    assert answer["columns"]["labels"]["texts"] is None


LAYOUTS = {
    "chunks": {"chunks": (2, 3, 4)},
    "shards": {"chunks": (1, 3, 2), "shards": (2, 6, 8)},
    "rectilinear": {"chunks": ([1, 3], [5, 1, 7], 4)},
}


@pytest.fixture
def rectilinear_chunks():
    with zarr.config.set({"array.rectilinear_chunks": True}):
        yield


@pytest.mark.usefixtures("rectilinear_chunks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_slice_agrees_with_a_model(site, layout):
    store, url = site
    random = np.random.default_rng(3)
    array = zarr.create_array(store, name="u", shape=(4, 13, 17), dtype="i2", **LAYOUTS[layout])
    model = np.full(array.shape, "", object)
    for step in range(30):
        box = tuple(slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in model.shape)
        array[box], model[box] = step % 5, str(step % 5)
        if step % 8 == 7:
            store.compact()
        choices = {"axes": random.permutation(3)[:2], "at": random.integers(model.shape), "size": (5, 9)}
        spelled = {name: ",".join(map(str, numbers)) for name, numbers in choices.items()}
        answer = ask(url, "slice", path="u", zoom=1 + step % 3, **spelled)
        sides = [answer["rows"], answer["columns"], *answer["fixed"]]
        expected = model.transpose([side["axis"] for side in sides])
        expected = expected[tuple(slice(side["start"], side["end"], side["step"]) for side in sides)][..., 0]
        assert answer["texts"] == list(expected.flat)
        assert answer["fixed"][0]["start"] == choices["at"][answer["fixed"][0]["axis"]]
        np.testing.assert_array_equal(pixels_of(answer, "shades") == 0, expected == "")


def test_a_pyramid_is_read_at_the_coarsest_level_that_has_something_to_show(site, zarr_format):
    def shown(**parameters):
        return ask(url, "slice", path="", at="0,512,512", size="300,300", **parameters)

    store, url = site
    levels = create_pyramid(store, "", zarr_format)
    assert ask(url, "arrays")["arrays"] == [
        {"path": "", "shape": [2, 1024, 1024], "type": "uint8", "levels": ["s0", "s1", "s2"]}
    ]
    for level in levels:
        level[0] = 0
        assert (shown()["path"], shown()["range"]) == (level.path, ["0", "0"])
    assert [shown(zoom=zoom)["path"] for zoom in (2, 4, 64)] == ["s1", "s0", "s0"]
    assert shown(zoom=2)["rows"]["labels"]["texts"][:2] == ["25.6", "25.8"]


def test_a_declared_pyramid_is_one_image(site, path, zarr_format):
    store, url = site
    shape = (1024, 1024)
    zarr.create_array(store, name="0", shape=shape, chunks=(128, 128), dtype="u1", zarr_format=zarr_format)[:512] = 9
    store.pyramid("0", levels=2)
    assert ask(url, "arrays")["arrays"] == [{"path": "", "shape": [*shape], "type": "uint8", "levels": ["0", "1", "2"]}]
    shown = ask(url, "slice", path="", at="0,0", size="300,300")
    assert (shown["path"], shown["range"]) == ("2", ["9", "9"])

    store.compact()
    zarr.open_array(path, path="0", mode="r+")[:4] = 5
    edited = store.status().version
    assert zarr.open_array(f"{url}/v/{edited}/2", mode="r", zarr_format=zarr_format)[:2, 0].tolist() == [5, 9]


def test_multiscales_that_make_no_sense_leave_plain_arrays(site):
    store, url = site
    nonsense = [7, [], [None], [{"datasets": [{"path": "../0"}, {"path": ""}, {"path": 3}, "u"], "axes": 1}]]
    for n, multiscales in enumerate(nonsense):
        group = zarr.create_group(store, path=str(n), attributes={"multiscales": multiscales})
        group.create_array("u", data=np.ones(2))
        assert ask(url, "slice", path=f"{n}/u", at="0")["texts"] == ["1", "1"]
    assert [entry["path"] for entry in ask(url, "arrays")["arrays"]] == ["0/u", "1/u", "2/u", "3/u"]


def test_bad_questions_are_refused(site):
    store, url = site
    half_done(store)
    for question in (
        *("map?path=u&axes=0,0", "map?path=u&axes=x", "map?path=u&size=0,5", "map?path=u&holes=-1"),
        *("slice?path=u&at=1", "slice?path=u&at=0,-1", "slice?path=u&at=0,0&size=3", "history?before=x"),
    ):
        assert fetch(f"{url}/api/{question}").status == 400, question
    assert fetch(f"{url}/api/map?path=absent").status == 410
    assert ask(url, "arrays", filter=b"\xff ([\\")["total"] == 0
