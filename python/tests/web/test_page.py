"""The page in a real browser. The tests are in one file so that they share that browser."""

import io
import os
import re
import shutil

import numpy as np
import pytest
import zarr
from http_support import fetch
from page_support import HALF_DONE, MARKUP, create_pyramid, half_done
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import zarrjournal

pytestmark = pytest.mark.servers

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
BLUE, RED, GREY = (0x2F, 0x7D, 0xD8), (0xE5, 0x48, 0x6B), (0xC9, 0xCD, 0xD4)
LOWEST, HIGHEST = (22, 18, 66), (252, 240, 150)


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("ZJ_CHROMIUM") or shutil.which("chromium")
    assert executable, "run scripts/install-web-tools, or set ZJ_CHROMIUM"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def site(path, journald):
    with zarrjournal.open(path, start=False, compact=False) as store:
        yield store, store.status().url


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


def point_at(page, figure, down, across):
    canvas = page.locator(f"{figure} .frame canvas")
    box = canvas.bounding_box()
    canvas.hover(position={"x": across * box["width"], "y": down * box["height"]})
    return page.locator(f"{figure} .readout")


def on_screen(page, figure):
    """Return the colours that the browser really shows for a picture, once it answers the newest choice."""
    # The page learns of a new size in one frame, and asks for a picture in the next.
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }")
    expect(page.locator(f"body:not(.silent) {figure}[aria-busy=false] .message:empty")).to_be_attached()
    png = page.locator(f"{figure} .frame canvas").screenshot()
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def colour_at(screen, down, across):
    return tuple(screen[int(down * screen.shape[0]), int(across * screen.shape[1])])


def create_cube(store):
    zarr.create_array(store, name="cube", shape=(3, 4, 5), chunks=(1, 2, 2), dtype="f4", dimension_names=list("tyx"))
    store.array("cube")[:2] = np.arange(40).reshape(2, 4, 5)


def choose(page, name):
    page.locator(f"#arrays [name='{name}']").click()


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
    expect(page.locator("#arrays .pill")).to_have_text("25.0% missing")
    expect(page.locator("#state")).to_have_text("Writes waiting")
    expect(page.locator("#backlog-note")).to_contain_text("2 writes")
    expect(page.locator("#jobs")).to_contain_text("last row · 1 write")
    expect(page.locator("#range span")).to_have_text(["-5", "100"])
    expect(point_at(page, "#slice", 0.3, 0.3)).to_have_text("y [1] · x [2] = 10")
    screen = on_screen(page, "#map")
    colours = [colour_at(screen, (y + 0.5) / 4, (x + 0.5) / 8) for y, x in np.ndindex(4, 8)]
    assert len(set(colours)) == len(set(zip(colours, HALF_DONE.flat, strict=True))) == 3

    job.commit()
    store.compact()
    expect(page.locator("#holes-note")).to_have_text("Every cell is written.")
    expect(page.locator("#arrays .pill")).to_have_count(0)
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


def test_a_missing_row_column_or_cell_reaches_the_screen_at_any_width(page, site):
    store, url = site
    holes = {"row": np.s_[102], "column": np.s_[:, 511], "corner": np.s_[0, 0]}
    for name, hole in holes.items():
        written = np.ones((512, 512), bool)
        written[hole] = False
        zarr.create_array(store, name=name, shape=(512, 512), chunks=(64, 64), dtype="u1")[written] = 1
    store.compact()
    page.goto(url)
    for name in holes:
        choose(page, name)
        for width in (1280, 320):
            page.set_viewport_size({"width": width, "height": 900})
            screen = on_screen(page, "#map")
            red = np.argwhere((screen == RED).all(axis=2)) / screen.shape[:2]
            assert colour_at(screen, 0.5, 0.5) == BLUE
            middle = {"row": (0.2, 0.5), "column": (0.5, 1), "corner": (0, 0)}[name]
            assert len(red) >= 4
            np.testing.assert_allclose(red.mean(axis=0), middle, atol=0.04)
            assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("#rings .ring")).to_have_count(1)


def test_every_hole_is_listed_and_leads_to_its_cells(page, site):
    store, url = site
    zarr.create_array(store, name="whole", data=np.ones(3))
    zarr.create_array(store, name="striped", shape=(2, 500, 4), dtype="u1")[:, ::2] = 1
    page.goto(url)
    expect(page.locator("#array-count")).to_have_text("· 2 · 1 with holes")
    page.check("#only-holed")
    expect(page.locator("#arrays b")).to_have_text(["striped"])
    for first in (0, 100, 200):
        rows = range(2 * first + 1, min(2 * first + 200, 500), 2)
        expect(page.locator("#holes code")).to_have_text([f"[0:2, {y}:{y + 1}, 0:4]" for y in rows])
        page.locator("#later-holes").click(force=True)
    page.locator("#holes button").last.click()
    expect(page.locator("#slice .readout")).to_have_text("axis 1 [499] · axis 2 [2] = never written (reads as 0)")


def test_a_suspended_journald_leaves_nothing_that_looks_current(page, site, journald):
    store, url = site
    create_cube(store)
    store.compact()
    page.goto(url)
    expect(page.locator("#state")).to_have_text("Plain view complete")
    expect(page.locator("#range span")).to_have_text(["0", "19"])
    assert colour_at(on_screen(page, "#slice"), 0.1, 0.1) == LOWEST
    journald.pause()
    try:
        page.locator("#sliders [type=range]").fill("1")
        expect(page.locator("#slice .caption")).to_be_hidden()
        screen = np.asarray(Image.open(io.BytesIO(page.locator("#slice .frame").screenshot())).convert("L"))
        assert np.mean(screen < 200) < 0.01  # only the word that says so
        expect(page.locator("#slice .readout")).to_be_hidden()
        expect(page.locator("#range")).to_be_hidden()
        expect(page.locator("#state")).to_have_text("Not connected")
        expect(page.locator("#alarm")).to_contain_text("What you see is from")
    finally:
        journald.resume()
    expect(page.locator("#range span")).to_have_text(["20", "39"])
    expect(page.locator("#state")).to_have_text("Plain view complete")
    expect(page.locator("#alarm")).to_be_hidden()


def test_the_value_under_a_resting_pointer_follows_the_step_and_the_data(page, site):
    store, url = site
    create_cube(store)
    page.goto(url)
    page.locator("#sliders [type=range]").focus()
    readout = point_at(page, "#slice", 0.3, 0.5)
    expect(readout).to_have_text("y [1] · x [2] = 7")
    page.keyboard.press("ArrowRight")
    expect(readout).to_have_text("y [1] · x [2] = 27")
    store.array("cube")[1, 1, 2] = 0.25
    expect(readout).to_have_text("y [1] · x [2] = 0.25")


def test_values_are_exact(page, site):
    store, url = site
    cases = {
        "complex": (np.array([-1 + 0j, 3 + 4j]), "-1+0j", ["1", "5"]),
        "dates": (np.array(["2024-02-29", "2025-01-01"], "M8[s]"), "2024-02-29", ["2024-02-29", "2025-01-01"]),
        "floats": (np.array([2459123.75, 2459124]), "2459123.75", ["2459123.75", "2459124"]),
        "integers": (np.array([2**62 + 1, 2**62 + 2]), str(2**62 + 1), [str(2**62 + 1), str(2**62 + 2)]),
    }
    for name, (cells, _, _) in cases.items():
        zarr.create_array(store, name=name, data=cells)
    page.goto(url)
    for name, (_, first, ends) in cases.items():
        choose(page, name)
        expect(page.locator("#range span")).to_have_text(ends)
        expect(point_at(page, "#slice", 0.5, 0.25)).to_have_text(f"axis 0 [0] = {first}")
        screen = on_screen(page, "#slice")
        assert (colour_at(screen, 0.98, 0.1), colour_at(screen, 0.98, 0.9)) == (LOWEST, HIGHEST)


def test_unwritten_and_blank_cells_are_named_and_leave_the_colours_alone(page, site):
    store, url = site
    array = zarr.create_array(store, name="u", shape=(3, 2, 2), dtype="f4", fill_value=0)
    array[0, 0], array[1] = [280, 290], np.nan
    page.goto(url)
    expect(page.locator("#range span")).to_have_text(["280", "290"])
    screen = on_screen(page, "#slice")
    assert [colour_at(screen, *at) for at in [(0.2, 0.2), (0.2, 0.8), (0.8, 0.2)]] == [LOWEST, HIGHEST, GREY]
    expect(point_at(page, "#slice", 0.8, 0.2)).to_contain_text("= never written (reads as 0)")
    for step, word in (("1", "NaN"), ("2", "unwritten")):
        page.locator("#sliders [type=number]").fill(step)
        expect(page.locator("#verdict")).to_have_text(f"Every cell of this slice is {word}.")
        expect(page.locator("#ramp")).to_be_hidden()


def test_coordinates_label_the_sliders_the_cells_and_the_holes(page, site):
    store, url = site
    for name, cells, attributes in (
        ("time", [58, 59], {"units": "days since 2001-01-01", "calendar": "360_day"}),
        ("lat", [-45.0, 45.0], {"units": "degrees_north"}),
    ):
        zarr.create_array(store, name=name, data=np.array(cells), attributes=attributes, dimension_names=[name])
    packing = {"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -1, "units": "K"}
    names = ["time", "lat", "x"]
    with zarr.config.set({"array.rectilinear_chunks": True}):
        layout = {"shape": (2, 2, 3), "chunks": (1, 2, [1, 2]), "dtype": "i2"}
        zarr.create_array(store, name="tas", **layout, attributes=packing, dimension_names=names)
        store.array("tas")[0] = [[0, 5, -1], [1234, 7, 8]]
    page.goto(f"{url}/#array=tas")
    expect(page.locator("#layout")).to_contain_text(re.compile("varying, up to 1 . 2 . 2"))
    expect(page.locator("#sliders output")).to_have_text("2001-02-29")
    expect(page.locator("#range > *")).to_have_text(["273.15", "K", "285.49"])
    expect(page.locator("#holes li")).to_have_text("[1:2, 0:2, 0:3]time 2001-02-30")
    assert colour_at(on_screen(page, "#slice"), 0.2, 0.1) == HIGHEST  # north is up
    expect(point_at(page, "#slice", 0.2, 0.1)).to_have_text("lat [1] 45 °N · x [0] = 285.49 K")
    expect(point_at(page, "#slice", 0.8, 0.9)).to_have_text("lat [0] -45 °N · x [2] = missing (stored as -1)")


def test_a_pyramid_is_one_image(page, site):
    store, url = site
    levels = create_pyramid(store, "scan")
    for n, level in enumerate(levels):
        level[:, : None if n != 1 else -1] = n
    page.goto(url)
    expect(page.locator("#arrays li")).to_have_text([re.compile("^scan.* 3 levelsholes in level s1$")])
    expect(page.locator("#sliders output")).to_have_text("DAPI")
    for n in (2, 1, 0):
        expect(page.locator("#slice .caption")).to_contain_text(f"level s{n}")
        expect(point_at(page, "#slice", 0.5, 0.5)).to_have_text(re.compile(rf"y \[\d+\] 5[01]\.?\d* µm .* = {n}$"))
        page.click("#zoom-in")
    expect(page.locator("#viewer-address")).to_be_hidden()
    version = store.compact()
    expect(page.locator("#viewer-address")).to_have_text(f"zarr3://{url}/v/{version}/scan/")
    page.locator("#level").focus()
    page.select_option("#level", "scan/s1")
    expect(page.locator("#holes code")).to_have_text(["[0:2, 511:512, 0:512]"])
    expect(page.locator("#level")).to_be_focused()


def test_the_address_says_when_it_gives_other_data(page, site):
    store, url = site
    zarr.create_array(store, name="still", data=np.ones(2))
    version = half_done(store)
    zarr.create_array(store, name="new", data=np.ones(2))
    page.goto(url)
    expect(page.locator("#address-note")).to_contain_text("no URL yet")
    expect(page.locator("#address")).to_be_hidden()
    choose(page, "still")
    expect(page.locator("#address")).to_have_text(f"{url}/v/{version}/still")
    expect(page.locator("#address-note")).to_be_hidden()
    choose(page, "u")
    expect(page.locator("#address-note")).to_contain_text(f"give version {version}, and so not what you see")
    page.click("#show-version")
    expect(page.locator("#range span")).to_have_text(["0", "15"])
    expect(page.locator("#address-note")).to_be_hidden()


def test_odd_arrays_keep_their_own_names_and_controls(page, site):
    store, url = site
    create_cube(store)
    zarr.open_array(store, path="cube").attrs.update(low=float("nan"), range=[0, float("inf")], title="ok")
    zarr.create_array(store, name="words", shape=(2,), dtype=str)[0] = "é"
    zarr.create_array(store, name="records", shape=(2,), dtype=[("a", "i4")])
    zarr.create_array(store, name="scalar", shape=(), dtype="f4")[...] = 2.5
    zarr.create_array(store, name="empty", shape=(0, 3), dtype="f4")
    page.goto(url)
    expect(page.locator("#attributes div > *")).to_have_text(["low", "NaN", "range", "[0, Infinity]", "title", "ok"])
    expect(page.locator("#sliders span")).to_have_text(["t"])
    choose(page, "words")
    expect(point_at(page, "#slice", 0.5, 0.2)).to_have_text('axis 0 [0] = "é"')
    expect(page.locator("#sliders input")).to_have_count(0)
    choose(page, "scalar")
    expect(page.locator("#range span")).to_have_text(["2.5", "2.5"])
    for name, message in (("records", "have no picture"), ("empty", "has no cells")):
        choose(page, name)
        expect(page.locator("#slice .message")).to_contain_text(message)
        expect(page.locator("#range")).to_be_hidden()


def test_reload_back_and_a_link_keep_the_step_and_the_axes(page, site):
    store, url = site
    create_cube(store)
    page.goto(url)
    caption, turned = page.locator("#slice .caption div"), ["↓ x [0:5]", "→ y [0:4]", "t [1]"]
    page.locator("#sliders [type=range]").fill("1")
    page.locator("#slice select").first.select_option(label="x")
    page.locator("#map select").last.select_option(label="y")
    link = page.url
    for arrive in (page.reload, lambda: (page.goto("about:blank"), page.goto(link))):
        arrive()
        expect(caption).to_have_text(turned)
        expect(page.locator("#map .caption div")).to_have_text(["↓ t [0:3]", "→ y [0:4]", "through all of x"])
        expect(page.locator("#sliders [type=range]")).to_have_value("1")
    expect(point_at(page, "#slice", 0.9, 0.3)).to_have_text("x [4] · y [1] = 29")
    page.locator("#map canvas").click(position={"x": 2, "y": 2})
    expect(page.locator("#range span")).to_have_text(["0", "19"])
    page.go_back()
    expect(caption).to_have_text(turned)
    page.goto(f"{url}/#array=cube&at=99,x,-1,7&axes=1,1&map=0,9&zoom=no")
    expect(caption).to_have_text(["↓ y [0:4]", "→ x [0:5]", "t [2]"])


def test_long_names_and_old_tags_can_be_found(page, site):
    store, url = site
    folder = "experiments/2024/high-resolution-coupled-run/ensemble"
    for name in ("r1/ocean/temperature", "r1/ocean/salinity", "r2/ocean/temperature"):
        zarr.create_array(store, name=f"{folder}/{name}", shape=(1,), dtype="u1")
    store.tag("for-the-paper")
    tagged = store.status().version
    for day in range(60):
        store.array(f"{folder}/r1/ocean/salinity")[0] = day
        store.compact(f"day {day} of spring")
    page.goto(url)
    names = page.locator("#arrays .name")
    expect(names).to_have_count(3)
    assert names.evaluate_all("all => all.every(n => n.scrollWidth <= n.parentNode.clientWidth)")
    for words, found in (("TEMP r2", "r2/ocean/temperature"), ("r?/*/sal", "r1/ocean/salinity")):
        page.fill("#filter", words)
        expect(names).to_have_text([f"{folder}/{found}"])

    expect(page.locator("#history tr")).to_have_count(50)
    page.select_option("#version", label=f"version {tagged} · for-the-paper")
    expect(page.locator("#holes code")).to_have_text(["[0:1]"])
    for words, found in (("paper", [tagged]), ("spring 3 5", [tagged + 54, tagged + 36])):
        page.fill("#find", words)
        expect(page.locator("#history button")).to_have_text([str(version) for version in found])
    page.fill("#find", "")
    expect(page.locator("#history tr")).to_have_count(50)
    page.click("#older")
    expect(page.locator("#history .tag")).to_have_text("for-the-paper")


def test_the_keyboard_reaches_everything_and_keeps_its_focus(page, site):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    store, url = site
    zarr.create_array(store, name="a", data=np.ones(2))
    create_cube(store)
    version = store.compact()
    page.goto(url)
    expect(page.locator("#path")).to_have_text("a")
    tab_to("#arrays button")
    press("ArrowDown", "Enter")
    expect(page.locator("#range span")).to_have_text(["0", "19"])
    expect(page.locator("#arrays [name=cube]")).to_be_focused()
    tab_to("#map canvas")
    press("ArrowDown", "Enter")
    expect(page.locator("#map .readout")).to_have_text("t [1] · x [0] = compacted")
    tab_to("#slice select")
    press("ArrowDown")
    expect(page.locator("#slice .caption div")).to_have_text(["↓ x [0:5]", "→ y [0:4]", "t [1]"])
    expect(page.locator("#slice select").first).to_be_focused()
    tab_to("#slice canvas")
    press("ArrowDown", "End")
    expect(page.locator("#slice .readout")).to_have_text("x [1] · y [3] = 36")
    tab_to("#sliders [type=range]")
    press("ArrowLeft")
    expect(page.locator("#slice .readout")).to_have_text("x [1] · y [3] = 16")
    expect(page.locator("#sliders [type=range]")).to_be_focused()
    tab_to("#address")
    assert page.evaluate("String(getSelection())") == f"{url}/v/{version}/cube"
    tab_to("#history button")
    press("Enter")
    expect(page.locator("#history [aria-current=true] button")).to_be_focused()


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
    expect(page.locator("#attributes div > *")).to_have_text([MARKUP, attributes[MARKUP], "id", str(2**63 - 1)])
    assert page.locator("main img, main script, .tiles img").count() == 0
    assert fetch(f"{page.inner_text('#address')}/zarr.json").status == 200


def test_an_array_with_one_axis_is_a_line_with_gaps(page, site):
    store, url = site
    zarr.create_array(store, name="series", shape=10, chunks=(5,), dtype="f4")
    store.array("series")[:8] = [0, 0, 10, 10, np.nan, np.nan, 5, 5]
    create_cube(store)
    page.goto(f"{url}/#array=series")
    expect(page.locator("#line small")).to_have_text(["10", "0"])
    screen = on_screen(page, "#slice")

    def heights(across):
        column = screen[:-14, int(across * screen.shape[1])].astype(int)
        return np.flatnonzero(column[:, 2] - column[:, 0] > 80) / screen.shape[0]

    assert heights(0.3).mean() < 0.2 < heights(0.7).mean() < 0.7 < heights(0.1).mean()
    assert (len(heights(0.5)), len(heights(0.9))) == (0, 0)
    assert colour_at(screen, 0.98, 0.9) == GREY
    expect(point_at(page, "#slice", 0.3, 0.65)).to_contain_text("[6] = 5")
    choose(page, "cube")
    on_screen(page, "#slice")
    expect(page.locator("#line")).to_be_hidden()


def test_the_colour_scale_can_be_kept_while_stepping(page, site):
    store, url = site
    create_cube(store)
    half_done(store)
    page.goto(f"{url}/#array=cube")
    ends, keep = page.locator("#range span"), page.get_by_label("keep this scale")
    expect(ends).to_have_text(["0", "19"])
    keep.check()
    page.get_by_label("Index along t").fill("1")
    expect(page.locator("#slice .warning")).to_contain_text("beyond this scale")
    page.wait_for_url(re.compile("at=1"))
    page.reload()
    assert colour_at(on_screen(page, "#slice"), 0.1, 0.1) == HIGHEST
    expect(ends).to_have_text(["0", "19"])
    keep.uncheck()
    expect(ends).to_have_text(["20", "39"])
    assert colour_at(on_screen(page, "#slice"), 0.1, 0.1) == LOWEST
    keep.check()
    page.get_by_label("Index along t").fill("2")
    expect(page.locator("#verdict")).to_contain_text("is unwritten")
    choose(page, "u")
    expect(ends).to_have_text(["-5", "100"])
    expect(keep).not_to_be_checked()
