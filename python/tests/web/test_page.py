"""The live page in a real browser, and the same map in a terminal and a notebook."""

import base64
import io
import json
import os
import re
import shutil
from urllib.parse import urlencode

import numpy as np
import pytest
import zarr
from http_support import fetch, served, zj
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import zarrjournal

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
MARKUP = "<img src=x onerror=alert(1)> \"'&amp; #?%"
UNWRITTEN, PARTIAL, WAITING, COMPACTED = range(4)


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("ZJ_CHROMIUM") or shutil.which("chromium")
    assert executable, "run scripts/install-web-tools, or set ZJ_CHROMIUM"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def site(tmp_path):
    with served(tmp_path / "data.zarr") as store_and_url:
        yield store_and_url


@pytest.fixture
def page(browser, site):
    """A tab that must end without a script error, a dialog, a breach of policy or a request to anywhere else."""
    url, problems = site[1], []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda message: "Failed to load resource" in message.text or problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        yield page
    assert problems == []


def ask(url, name, **parameters):
    response = fetch(f"{url}/api/{name}?{urlencode(parameters)}")
    assert response.status == 200, response.body
    return json.loads(response.body)


def states(png):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))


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


def point_at(page, figure, down, across):
    canvas = page.locator(f"{figure} .frame canvas")
    box = canvas.bounding_box()
    canvas.hover(position={"x": across * box["width"], "y": down * box["height"]})
    return page.locator(f"{figure} .readout")


@pytest.mark.servers
def test_the_page_follows_a_store_from_empty_to_finished(page, site):
    store, url = site
    page.goto(url)
    expect(page.locator("#nothing")).to_be_visible()

    version = half_done(store)
    job = store.job("last row", commit=False)
    job.array("u")[3] = 7
    legend = page.locator("#legend li")
    expect(legend).to_have_text(["compacted46.9%", "waiting28.1%", "partly written", "never written25.0%"])
    expect(page.locator("#holes code")).to_have_text(["[3:4, 0:8]"])
    expect(page.locator("#state")).to_have_text("Writes waiting")
    expect(page.locator("#backlog-note")).to_contain_text("2 writes")
    expect(page.locator("#jobs")).to_contain_text("last row · 1 write")
    expect(page.locator("#range span")).to_have_text(["-5", "100"])
    expect(point_at(page, "#slice", 0.3, 0.3)).to_have_text("y [1] · x [2] = 10")
    pixels = page.locator("#map canvas").evaluate("c => [...c.getContext('2d').getImageData(0, 0, 8, 4).data]")
    colours = np.array(pixels, "u1").view("u4").reshape(4, 8)
    assert len(set(colours.flat)) == len(set(zip(colours.flat, HALF_DONE.flat, strict=True))) == 3

    job.commit()
    store.compact()
    expect(page.locator("#holes")).to_have_text("Every cell is written.")
    expect(legend.first).to_have_text("compacted100%")
    expect(page.locator("#state")).to_have_text("Plain view complete")

    page.locator("#history tr", has_text="the top half").get_by_role("button").click()
    expect(legend.first).to_have_text("compacted50.0%")
    expect(page.locator("#range span")).to_have_text(["0", "15"])
    expect(page.locator("#address")).to_have_text(f"{url}/v/{version}/u")
    page.select_option("#version", "0")
    expect(page.locator("#nothing")).to_be_visible()
    page.select_option("#version", "")
    expect(legend.first).to_have_text("compacted100%")


@pytest.mark.servers
def test_axes_and_slices_can_be_chosen(page, site):
    store, url = site
    zarr.create_array(store, name="cube", shape=(3, 4, 5), chunks=(1, 2, 2), dtype="f4", dimension_names=list("tyx"))
    store.array("cube")[:2] = np.arange(40).reshape(2, 4, 5)
    zarr.create_array(store, name="words", shape=(2,), dtype=str)
    page.goto(url)
    expect(page.locator("#range span")).to_have_text(["0", "19"])
    page.locator("#sliders input").fill("1")
    expect(page.locator("#range span")).to_have_text(["20", "39"])
    page.locator("#slice select").first.select_option(label="x")
    expect(page.locator("#slice .readout")).to_have_text("x [0:5] · y [0:4]")
    expect(point_at(page, "#slice", 0.9, 0.3)).to_have_text("x [4] · y [1] = 29")

    expect(page.locator("#map .readout")).to_have_text("t [0:3] · x [0:5]")
    page.locator("#map select").last.select_option(label="y")
    expect(page.locator("#map .readout")).to_have_text("t [0:3] · y [0:4]")
    page.locator("#map canvas").click(position={"x": 2, "y": 2})
    expect(page.locator("#range span")).to_have_text(["0", "19"])

    page.fill("#filter", "WOR")
    expect(page.locator("#arrays b")).to_have_text(["words"])
    expect(page.locator("#slice .message")).to_contain_text("have no picture")
    expect(page.locator("#holes code")).to_have_text(["[0:2]"])


@pytest.mark.servers
def test_markup_is_shown_as_text(page, site):
    store, url = site
    attributes = {MARKUP: f"</dd><script>alert(2)</script>{MARKUP}", "id": 2**63 - 1}
    zarr.create_array(store, name=MARKUP, data=np.ones((2, 2)), attributes=attributes, dimension_names=[MARKUP, "x"])
    store.compact(MARKUP)
    store.job(MARKUP, commit=False)
    page.goto(url)
    page.locator("#arrays button").click()
    page.reload()
    for selector in ("#path", "#arrays b", "#map option >> nth=0", "#history .wide >> nth=0"):
        expect(page.locator(selector)).to_have_text(MARKUP)
    expect(page.locator("#jobs")).to_contain_text(MARKUP)
    expect(page.locator("#attributes > *")).to_have_text([MARKUP, attributes[MARKUP], "id", str(2**63 - 1)])
    assert page.locator("main img, main script, .tiles img").count() == 0
    assert fetch(f"{page.inner_text('#address')}/zarr.json").status == 200


def test_what_the_page_is_sent_stays_small_for_a_trillion_chunks(site):
    store, url = site
    zarr.create_array(store, name="u", shape=(10**7, 10**7), chunks=(10, 10), dtype="u1")
    store.array("u")[5_000_003, 9_999_999] = 9
    answer = ask(url, "map", path="u")
    assert answer["counts"] == {"compacted": 0, "waiting": 1, "missing": 10**14 - 1}
    assert np.argwhere(states(answer["png"])).tolist() == [[255, 511]]
    answer = ask(url, "slice", path="u", at="5000003,9999999")
    assert len(answer["values"]) < 2 << 20
    assert answer["start"][0] <= 5_000_003 < answer["start"][0] + answer["rows"]["pixels"] * answer["rows"]["step"]


def test_a_preview_of_every_type_of_number(site):
    store, url = site
    for dtype in ("bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "M8[s]"):
        cells = np.array([-3, 0, 100]).astype(dtype)
        zarr.create_array(store, name=dtype, data=cells)
        values = np.frombuffer(base64.b64decode(ask(url, "slice", path=dtype, at="0")["values"]))
        np.testing.assert_array_equal(values, np.abs(cells) if cells.dtype.kind == "c" else cells.astype("f8"))


def test_bad_questions_are_refused(site):
    store, url = site
    half_done(store)
    for question in ("map?path=u&axes=0,0", "map?path=u&axes=x", "slice?path=u&at=1", "slice?path=u&at=0,-1"):
        assert fetch(f"{url}/api/{question}").status == 400, question
    assert fetch(f"{url}/api/map?path=absent").status == 410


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
        drawn = zj("coverage", store.location, "--map").splitlines()[1 : 1 + len(model)]
        assert drawn == ["  " + "".join(row) for row in model], step


def test_the_terminal_draws_the_same_map(site):
    store, url = site
    half_done(store)
    np.testing.assert_array_equal(states(ask(url, "map", path="u")["png"]), HALF_DONE)
    assert zj("coverage", store.location, "--map").split("\n")[1:5] == [
        "  #######+",
        "  ########",
        "  ++++++++",
        "  ........",
    ]
    assert zj("coverage", store.location, "u", "--axes=1,0").split("\n")[8] == "  +#+."


def test_a_notebook_shows_the_same_map(site):
    def drawn(array):
        return states(re.search(r'base64,([^"]+)', array._repr_html_())[1])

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
