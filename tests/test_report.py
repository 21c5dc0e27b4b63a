"""The report of a run with two seeds: its files, and its page in a browser."""

import contextlib
import io
import json
import re
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import yaml
from helpers import TOY, clinic_with, configure, planned, run_here
from scipy.stats import spearmanr

from fundusbench.cli.outputs import outputs
from fundusbench.cli.pack import pack
from fundusbench.data.arrays import Part
from fundusbench.data.compressed import read_outputs
from fundusbench.data.images import read_image
from fundusbench.errors import BenchError
from fundusbench.report.figure2 import Figure2
from fundusbench.report.figure_choice import FigureChoice
from fundusbench.report.pictures import Pictures
from fundusbench.report.rows import every_row
from fundusbench.report.tables import Tables
from fundusbench.scoring.witness import CONFIRMED, LOST, UNCONFIRMED
from fundusbench.stages.report import curve
from fundusbench.stages.requests import Report
from fundusbench.util.version import VERSION

AWKWARD = r"=a_b & <c> </script> 50% {x} | $y$ \z"
OURS, OTHER = "runs/ours.seed0", "runs/clahe"
BLUE, WHITE, GREEN = (0, 200, 255, 255), (255, 255, 255, 255), (60, 255, 60, 255)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = configure(
        tmp_path_factory.mktemp("report"),
        size=64,
        seeds=[0, 1],
        methods=["ours", "tpot", "identity", "clahe", "clean"],
        variants={"ours": {"method": "toy", "label": AWKWARD, "settings": {"learning_rate": 0.003}}},
        metrics=["ssim", "psnr", "audit", "witness"],
        ablation={"values": [0, 1]},
        tables={
            "parts": {"rows": ["identity", "tpot", {"method": "ours", "label": "+ A"}], "columns": ["ssim"]}
        },
        synthetic={"real": 2},
        probes=2,
        judge={"samples": 800},
    )
    (folder / "methods").mkdir()
    (folder / "methods/toy.py").write_text(TOY)
    with contextlib.chdir(folder):
        run_here("tables", "figures")
    return folder / "results/demo"


@pytest.fixture(scope="module")
def tables(results):
    request = Report.model_validate(json.loads((results / "figures/provenance.json").read_text())["settings"])
    return Tables(results, request.layout)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_context(offline=True).new_page()


@pytest.fixture
def page(tab, results, tmp_path):
    """The page alone in a folder. It may raise no error, and ask for nothing but files of that folder."""
    faults = []

    def requested(request):
        if not request.url.startswith((tmp_path.as_uri(), "data:")):
            faults.append(request.url)

    def failed(error):
        faults.append(error)

    tab.on("request", requested)
    tab.on("pageerror", failed)
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.goto(Path(shutil.copy(results / "report.html", tmp_path)).as_uri())
    yield tab
    tab.remove_listener("request", requested)
    tab.remove_listener("pageerror", failed)
    assert not faults


def content(url):
    return b64decode(url.partition(",")[2])


def shown(page, pane, layer="img:not(.marks)"):
    image = page.locator(f"#{pane}-pane {layer}")
    assert image.is_visible()
    picture = PIL.Image.open(io.BytesIO(content(image.get_attribute("src"))))
    return np.asarray(picture.convert("RGBA" if layer == ".marks" else "RGB"))


def marked(page, pane, colour):
    return (shown(page, pane, ".marks") == colour).all(-1)


def made(results, run, place, test_set="eyeq", part="test"):
    return read_outputs(results / run / "enhanced" / test_set, part)[place]


def views(page):
    """What each picture shows: its zoom, and its left and top as shares of its side."""
    return np.array(
        page.evaluate("""[...document.querySelectorAll(".pane img:not([hidden])")].map(image => {
            const all = image.getBoundingClientRect(), seen = image.parentNode.getBoundingClientRect();
            return [all.width / seen.width, (seen.x - all.x) / all.width, (seen.y - all.y) / all.height];
        })""")
    )


def all_show(page, *view):
    return len(seen := views(page)) >= 4 and np.allclose(seen, view, atol=0.01)


def test_changing_a_method_keeps_the_photograph(page, results):
    test = Part(results / "data/eyeq/64px/test")
    page.select_option("#case", index=2)
    for first, second in ((OURS, OTHER), ("runs/tpot.lambda_topo=0.seed0", OURS)):
        page.select_option("#first", first)
        page.select_option("#second", second)
        expected = [test["low"][2], made(results, first, 2), made(results, second, 2), test["clean"][2]]
        for pane, picture in zip(("input", "first", "second", "reference"), expected, strict=True):
            assert np.array_equal(shown(page, pane), picture)
    ssim = pd.read_csv(results / OURS / "scores/scores.csv")["ssim"][2]
    assert f"SSIM {ssim:.4f}" in page.inner_text("#second-pane figcaption")
    assert (
        page.inner_text("#second option:checked") == page.inner_text("#table-table1 [scope=row]") == AWKWARD
    )


def test_zoom_and_pan_are_linked_by_keyboard_and_mouse(page):
    page.focus("#large")
    page.keyboard.press("Tab")
    for key in ("+", "+"):
        page.keyboard.press(key)
    middle = (1 - 1 / 2.25) / 2
    assert all_show(page, 2.25, middle, middle)
    for key in ("ArrowRight", *["ArrowUp"] * 6, "n", "s"):  # the edge stops it, and the view is kept
        page.keyboard.press(key)
    assert all_show(page, 2.25, middle + 0.15 / 2.25, 0)
    assert (page.evaluate("$('case').selectedIndex"), page.input_value("#second")) == (1, OURS)
    assert len(views(page)) == 7  # three have marks
    for key in "0m":
        page.keyboard.press(key)
    assert all_show(page, 1, 0, 0) and len(views(page)) == 4

    pane = page.locator("#second-pane .pane")
    pane.scroll_into_view_if_needed()
    box = pane.bounding_box()
    x, y = box["x"] + 0.75 * box["width"], box["y"] + 0.5 * box["height"]
    page.mouse.dblclick(x, y)  # the point under the mouse stays there
    assert all_show(page, 2, 0.375, 0.25)
    page.mouse.down()
    page.mouse.move(x - 0.2 * box["width"], y + 0.2 * box["height"])
    page.mouse.up()
    assert all_show(page, 2, 0.475, 0.15)
    (chosen,) = FigureChoice(photographs=[yaml.safe_load(page.inner_text("#close-up code"))]).photographs
    assert [*dict(chosen.box).values()] == pytest.approx([0.475, 0.15, 0.5], abs=0.01)
    page.mouse.wheel(0, -100)
    page.wait_for_function("view.zoom > 2")
    assert np.allclose(views(page)[:, 0], 3, atol=0.01)


def test_back_and_reload_keep_each_name_over_its_picture(page, results, tmp_path):
    (tmp_path / "elsewhere.html").write_text("elsewhere")
    page.select_option("#case", index=1)
    page.select_option("#first", OTHER)
    page.click("nav a[href='#run']")
    page.goto((tmp_path / "elsewhere.html").as_uri())
    for go in (page.go_back, page.reload, page.go_back):
        go()
        assert page.input_value("#first") == OTHER
        assert np.array_equal(shown(page, "first"), made(results, OTHER, 1))


def test_every_worst_case_has_marks_and_they_are_the_audits(page, results):
    names = [row["image"] for row in Part(results / "data/eyeq/64px/test").rows]
    audited = [row["image"] for row in Part(results / "data/probes/64px/plain").rows]
    page.select_option("#first", OTHER)
    keys = page.eval_on_selector_all("#case option", "options => options.map(each => each.value)")
    worst = {key.split("/")[1]: key for key in keys if key.startswith("Lowest SSIM")}
    for run in (OURS, OTHER, "runs/identity"):
        assert names[pd.read_csv(results / run / "scores/scores.csv")["ssim"].idxmin()] in worst
    assert worst.keys() - audited
    for key in worst.values():
        page.select_option("#case", key)
        assert shown(page, "first", ".marks").shape == (64, 64, 4)

    changes = np.load(results / OTHER / "tasks/audit.probes/changes.npy")
    compared = {key: audited.index(name) for key in keys if (name := key.rpartition("/")[2]) in audited}
    compared = {key: place for key, place in compared.items() if key.startswith(("The first", "Lowest"))}
    assert changes[list(compared.values())].any()
    for key, place in compared.items():
        page.select_option("#case", key)
        assert np.array_equal(marked(page, "first", BLUE) + 2 * marked(page, "first", WHITE), changes[place])


def test_a_real_case_stands_beside_its_witness(page, results):
    second = Part(results / "data/deepdrid/registration/witness")
    place = next(place for place, row in enumerate(second.rows) if not row["dropped"])
    page.select_option("#case", f"deepdrid/poor/{second.rows[place]['image']}")
    page.select_option("#first", OTHER)
    assert page.inner_text("#reference-title") == "Witness" and "By chance" in page.inner_text("#legend")
    assert np.array_equal(shown(page, "reference"), second["low"][place])
    assert np.array_equal(shown(page, "first"), made(results, OTHER, place, "deepdrid", "poor"))
    marks = np.load(results / OTHER / "tasks/witness.deepdrid/marks.npy")[place]
    assert marks.any()
    for colour, code in ((GREEN, CONFIRMED), (WHITE, UNCONFIRMED), (BLUE, LOST)):
        assert np.array_equal(marked(page, "first", colour), marks == code)


@pytest.mark.parametrize("table", ["table1", "table2"])
def test_the_leads_are_those_of_the_paired_tests(page, results, table):
    means = pd.read_csv(results / f"tables/{table}.csv", dtype={"lambda_topo": str})
    names, competing = means.iloc[:, 0], means["supervision"].isin(["paired", "unpaired", "none"])
    leader = names[means["ssim"][competing].idxmax()]
    tests = pd.read_csv(results / "tables/comparisons.csv").query("table == @table and column == 'ssim'")
    cells = page.locator(f"#table-{table} .leads tbody + tbody td:first-of-type").all_inner_texts()
    others = [(name, cell) for name, cell in zip(names, cells, strict=False) if name != leader]
    assert len(others) == {"table1": 3, "table2": 1}[table] and cells[[*names].index(leader)] == "leads"
    for name, cell in others:
        (test,) = tests[tests["a"].isin([name, leader]) & tests["b"].isin([name, leader])].itertuples()
        sign = 1 if test.a == leader else -1
        difference, low, high, p = map(float, re.findall(r"[-+]?\d\.\d+", cell))
        expected = [sign * test.difference, *sorted([sign * test.low, sign * test.high])]
        assert [difference, low, high] == pytest.approx(expected, abs=6e-5)
        assert p == pytest.approx(max(test.p_holm, 0.001), abs=6e-4)
    assert not page.locator(".caveat").count()


def test_a_table_of_ones_own_has_its_leads_under_its_own_labels(page):
    names = page.locator("#table-parts .leads [scope=row]").all_inner_texts()
    assert names == ["Leader", "No enhancement", "TPOT", "+ A"]


def test_the_page_says_what_was_run_and_holds_each_table(page, results, tables):
    links = page.eval_on_selector_all("a[download]", "links => links.map(each => [each.download, each.href])")
    assert {name for name, _ in links} >= {
        f"{each.name}.{form}" for each in tables for form in ("csv", "tex")
    }
    for name, url in links:
        assert content(url) == (results / "tables" / name).read_bytes()
    with page.expect_download() as saved:
        page.click("a[download='audit.csv']")
    assert saved.value.path().read_bytes() == (results / "tables/audit.csv").read_bytes()

    text = page.text_content("body")
    record = json.loads((results / "runs/ours.seed1/model/provenance.json").read_text())
    for fact in (record["finished"], f"torch {record['versions']['torch']}", f"fundusbench {VERSION}"):
        assert fact in text
    assert "learning_rate0.003" in page.text_content("details.method")
    assert all(each.definition and each.definition in text for each in tables.layout.measures if each.tables)
    assert str(results.parents[1]) not in (results / "report.html").read_text()


def test_a_narrow_window_keeps_the_names_in_view(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (
        page.eval_on_selector("#table-audit .scroll", "each => (each.scrollLeft = 9999, each.scrollLeft)")
        > 100
    )
    name = page.locator("#table-audit [scope=row]").first.bounding_box()
    last = page.locator("#table-audit .scores tr:has(td) > :last-child").first.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"] < last["x"] + last["width"] <= 360


@pytest.mark.parametrize("copies", [0, 3])
def test_printing_cuts_off_no_column(page, copies):
    """Also of a table with 24 columns, as a user's own may have."""
    page.eval_on_selector(
        "#table-audit .scores",
        """(table, copies) => {
            for (const row of table.querySelectorAll("tr:not(.group)")) {
                const cells = [...row.cells].slice(1);
                for (let n = 0; n < copies; n++) row.append(...cells.map(each => each.cloneNode(true)));
            }
            table.style.setProperty("--columns", table.rows[0].cells.length);
        }""",
        copies,
    )
    page.set_viewport_size({"width": 640, "height": 900})  # A4, within margins of 2 cm
    page.emulate_media(media="print")
    edges = page.eval_on_selector_all("td, img", "all => all.map(each => each.getBoundingClientRect().right)")
    page.emulate_media(media="null")
    assert max(edges) <= 640.5


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_printed_page_has_the_last_column(page, results):
    printed = subprocess.check_output(["pdftotext", "-", "-"], input=page.pdf(format="A4")).decode()
    assert all(f"{value:.1f}" in printed for value in pd.read_csv(results / "tables/audit.csv")["clean_psnr"])


def test_the_curves_know_the_scored_checkpoint_and_the_second_phase(results):
    found = curve(results / "runs/tpot.seed0/model")
    shared = pd.read_csv(results / "runs/tpot.seed0/first_phase/history.csv")
    assert found.second_phase == shared["step"].max()
    assert found.scored_step == found.history.set_index("step")["validation"].iloc[len(shared) :].idxmax()


def test_the_simulators_correlations_are_those_of_the_table(results):
    means = pd.read_csv(results / "tables/table1.csv").query("method != 'clean'")
    found = pd.read_csv(results / "figures/reality.csv").set_index(["simulated", "real"])
    for metric in ("ssim", "psnr"):
        rho, low, high = found.loc[(metric, "detail_agreement_deepdrid"), ["rho", "low", "high"]]
        assert low <= rho <= high
        assert rho == pytest.approx(spearmanr(means[metric], means["detail_agreement_deepdrid"]).statistic)
    assert (results / "figures/reality.pdf").read_bytes().startswith(b"%PDF")


def figure2(tables, results, **choice):
    return Figure2(Pictures(results, tables.layout), every_row(tables), FigureChoice(**choice))


def test_by_default_no_column_of_figure2_repeats_another(tables, results):
    figure = figure2(tables, results)
    titles = [column.title for column in figure.columns]
    assert len({column.pictures[0].tobytes() for column in figure.columns}) == len(titles) == 5
    assert titles[0] == "No enhancement" and "equals Ground truth" in figure.caption()


def test_figure2_shows_what_is_chosen(tables, results):
    test = Part(results / "data/eyeq/64px/test")
    chosen = {"image": test.rows[3]["image"], "box": {"left": 0.5, "top": 0.25, "side": 0.125}}
    figure = figure2(tables, results, methods=["clahe", "tpot.lambda_topo=0"], photographs=[chosen])
    assert [each.title for each in figure.columns] == ["Input", "CLAHE", "TPOT, λ_topo = 0", "Ground truth"]
    drawn = [image.get_array() for image in figure.draw().axes[0].images]
    whole = [
        test["low"][3],
        made(results, OTHER, 3),
        made(results, "runs/tpot.lambda_topo=0.seed0", 3),
        test["clean"][3],
    ]
    for ours, expected in zip(drawn, [*whole, *(each[16:24, 32:40] for each in whole)], strict=True):
        assert np.array_equal(ours, expected)
    with pytest.raises(BenchError, match=r"`nobody` is no test image of eyeq.*images\.csv"):
        figure2(tables, results, photographs=[{"image": "nobody"}])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"methods": ["clahee"]}, "did you mean `clahe`"),
        ({"photographs": [{"data": "probes"}]}, "unknown test set `probes`"),
        ({"photographs": [{"box": {"left": 0.9, "top": 0}}]}, "must lie in the picture"),
    ],
)
def test_a_wrong_figure_is_refused_before_anything_runs(results, choice, message):
    with contextlib.chdir(results.parents[1]), pytest.raises(BenchError, match=message):
        planned(figure=choice)


def test_a_runs_outputs_are_written_and_nothing_is_overwritten(results, tmp_path):
    for _ in range(2):
        outputs(results / OURS, tmp_path, [])
    assert {path.name for path in tmp_path.iterdir()} == {"eyeq", "drive", "probes", "deepdrid"}
    files = [tmp_path / f"eyeq/test/{row['image']}.png" for row in Part(results / "data/eyeq/64px/test").rows]
    files[0].unlink()
    with pytest.raises(BenchError, match="other files are in the way"):
        outputs(results / OTHER, tmp_path, ["eyeq"])
    assert not files[0].exists()
    for place in range(1, len(files)):
        assert np.array_equal(read_image(files[place]), made(results, OURS, place))
    with pytest.raises(BenchError, match="did you mean `drive`"):
        outputs(results / OURS, tmp_path, ["driv"])
    with pytest.raises(BenchError, match="holds no outputs"):
        outputs(results, tmp_path, [])


@pytest.mark.parametrize("weights", [False, True])
def test_packed_rows_have_curves_and_settings_and_with_weights_pictures(clinic, weights):
    pack(Path("theirs.zip"), weights, {})
    shutil.rmtree("results")
    copying = {"enhance": "cp -r {input}/. {output}", "label": "Copy"}
    clinic_with(packs=["theirs.zip"], methods=["copy"], external={"copy": copying})
    run_here("figures")
    text = Path("results/demo/report.html").read_text()
    gallery = json.loads(re.search("const gallery = (.*);", text)[1])
    assert {label for _, label in gallery["methods"]} == {"Copy", "No enhancement", *["Toy"] * weights}
    assert all(len(case["outputs"]) == len(gallery["methods"]) for case in gallery["cases"])
    first = gallery["cases"][0][
        "outputs"
    ]  # the copy's scores are made here, and those of identity are packed
    captions = {label: first[key]["caption"] for key, label in gallery["methods"]}
    assert captions["Copy"] == captions["No enhancement"] and captions["Copy"].startswith("SSIM 0.")
    for words in ("Toy§", 'id="curves"', "<dt>learning_rate</dt><dd>0.01</dd>", "<dd>cp -r {input}"):
        assert words in text
    assert "Copy is left out, since it equals No enhancement" in text
