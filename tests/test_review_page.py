"""The before-and-after page of `enhance`, used in a browser."""

import io
import json
import re
import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
from matplotlib import colormaps
from skimage import data

from fundusbench.cli.enhance import enhance
from fundusbench.cli.folders import Failures
from fundusbench.cli.review import MOST_PREVIEWS, Case, Review, Setting, preview
from fundusbench.data.images import read_image
from fundusbench.errors import BenchError

EYE = data.retina()[100:1300] // 2
ODD_NAME = "sub #1/<img src=x onerror=alert(1)> 100%?.png"


def run(folder):
    with pytest.raises(BenchError, match="1 skipped"):
        enhance(folder / "in", folder / "out", None, folder / "pages/review.html")
    return (folder / "pages/review.html").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    small, turned = EYE[::4, ::4], PIL.Image.Exif()
    turned[0x0112] = 6
    (folder / "in/sub #1").mkdir(parents=True)
    for name, picture, options in (
        ("large.jpg", EYE, {}),
        ("dark.tiff", small // 3, {}),
        ("turned.webp", np.rot90(small), {"exif": turned}),
        (ODD_NAME, cv2.circle(2 * small, (240, 100), 50, (255, 255, 255), -1), {}),
        ("<cat>.png", data.chelsea(), {}),
    ):
        PIL.Image.fromarray(picture).save(folder / "in" / name, **options)
    (folder / "in/notes.txt").write_text("notes")
    run(folder)
    return folder


@pytest.fixture
def tab(browser):
    tab, errors = browser.new_page(viewport={"width": 1000, "height": 600}, offline=True), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert not errors


def opened(tab, page, name):
    tab.goto(page.as_uri())
    tab.fill("#search", name)
    tab.press("#cases button", "Enter")


def shown(tab):
    """What each pane of the viewer shows."""
    tab.evaluate("Promise.all([...document.querySelectorAll('#stage img')].map(each => each.decode()))")
    panes = (pane.screenshot() for pane in tab.locator("#stage .pane").all())
    return [np.array(PIL.Image.open(io.BytesIO(png)).convert("RGB"))[2:250, 2:250] for png in panes]


def place_in(image, part):
    """The top and left at which `image` holds this part, pixel for pixel."""
    left, top = cv2.minMaxLoc(cv2.matchTemplate(image, part, cv2.TM_SQDIFF))[2]
    assert np.abs(image[top : top + len(part), left : left + part.shape[1]] - part.astype(int)).max() <= 1
    return top, left


def test_the_page_is_in_order_and_names_its_sources_and_what_it_left_out(folder):
    page = (folder / "pages/review.html").read_text()
    for text in (
        folder / "in",
        folder / "out",
        "Relight",
        "&lt;cat&gt;.png: no retina",
        "notes.txt",
        "do not check",
    ):
        assert str(text) in page
    cases = json.loads(re.search('id="records">(.*)</script>', page)[1])
    changes = [
        np.abs(
            read_image(folder / "in" / case["name"]) - read_image(folder / "out" / case["name"]).astype(int)
        ).mean()
        for case in cases
    ]
    assert len(cases) == 4 and changes == sorted(changes, reverse=True)


def test_a_second_run_gives_the_same_page(folder):
    first = (folder / "pages/review.html").read_text()
    assert run(folder) == first


def test_zoom_is_linked_and_reaches_the_files_own_pixels(folder, tab):
    before, after = (read_image(folder / side / "large.jpg") for side in ("in", "out"))
    opened(tab, folder / "pages/review.html", "large")
    tab.keyboard.press("1")
    left, middle, heat = shown(tab)
    assert (start := place_in(before, left)) == place_in(after, middle)
    change = np.abs(left - middle.astype(int)).mean(2)
    assert np.abs(heat - 255 * colormaps["inferno"](change / 64)[..., :3]).mean() < 8

    tab.keyboard.press("ArrowDown")
    tab.mouse.move(500, 300)
    tab.mouse.down()
    tab.mouse.move(450, 300)
    tab.mouse.up()
    tab.keyboard.down("b")
    left, middle, _ = shown(tab)
    assert place_in(before, left) == place_in(before, middle) == (start[0] + 80, start[1] + 50)

    def under_the_pointer():
        box = tab.locator("#stage img").nth(1).bounding_box()
        return (450 - box["x"]) / box["width"], (300 - box["y"]) / box["height"]

    place = under_the_pointer()
    tab.mouse.wheel(0, -600)
    tab.locator("#zoom", has_text="400%").wait_for()
    assert under_the_pointer() == pytest.approx(place, abs=1e-3)


def test_every_format_and_name_is_shown_upright_and_a_moved_page_says_so(folder, tab, tmp_path):
    for name in ("dark.tiff", "turned.webp", ODD_NAME):
        opened(tab, folder / "pages/review.html", name)
        assert tab.inner_text("#title") == name
        sizes = tab.evaluate(
            """Promise.all([...document.querySelectorAll('#stage img')].map(
                each => each.decode().then(() => [each.naturalHeight, each.naturalWidth])))"""
        )
        assert sizes == [list(EYE[::4, ::4].shape[:2])] * 4 and tab.is_hidden("#missing")
    shutil.copy(folder / "pages/review.html", tmp_path)
    opened(tab, tmp_path / "review.html", "large")
    tab.locator("#missing").wait_for()
    assert shown(tab)[1].max() > 100


def test_five_thousand_photographs_are_paged(folder, tab):
    review = Review(folder / "many.html", Setting(folder / "in", folder / "out", None, "0"))
    files, previews = ["in/large.jpg", "out/large.jpg"], [preview(EYE)] * 2
    for n in np.random.default_rng(0).permutation(5000).tolist():
        review.insert(Case(f"{n}.jpg", (1411, 1200), n / 100, 0, ["Glare"] * (n % 100 == 0), files, previews))
    assert [bool(case.previews) for case in review.cases] == [n < MOST_PREVIEWS for n in range(5000)]
    review.write(Failures())
    assert review.page.stat().st_size < 10e6

    tab.goto(review.page.as_uri())
    assert tab.locator("figure").count() == 24 and tab.inner_text("figcaption").startswith("4999.jpg")
    tab.click("#later")
    assert tab.inner_text("#count") == "25–48 of 5,000"
    tab.check("#flagged")
    assert tab.inner_text("#count") == "1–24 of 50" and tab.inner_text("figcaption").startswith("4900.jpg")
    tab.locator("#cases button").last.click()
    tab.keyboard.press("n")
    tab.keyboard.press("Escape")
    tab.locator("#count", has_text="25–48 of 50").wait_for()
