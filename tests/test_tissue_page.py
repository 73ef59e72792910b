"""The tissue viewer in a browser. Each type is planted in its own vertical stripe, so the pixels can be checked."""

import io
import re

import numpy as np
import pytest
from planted import planted_counts
from playwright.sync_api import expect
from pypdf import PdfReader

import genepanel

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
ODD_NAME = "</script><b>'3\""
BLUE, DARKEST = [0, 114, 178], [68, 1, 84]
COLUMNS_WITH = """([id, colour]) => {
  const canvas = document.getElementById(id), found = [];
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  for (let at = 0; at < pixels.length; at += 4)
    if (colour.every((value, part) => pixels[at + part] === value)) found.push(at / 4 % canvas.width / canvas.width);
  return found;
}"""


def where(page, colour, canvas="map"):
    """From 0 at the left to 1 at the right."""
    return np.array(page.evaluate(COLUMNS_WITH, [canvas, colour]))


@pytest.fixture(scope="module")
def tissues(tmp_path_factory):
    """Type 4 is missing from the reference, and the probe of gene1 is dead."""
    folder, reference = tmp_path_factory.mktemp("tissues"), planted_counts(500, types=5)
    reference = reference[reference.obs["cell_type"] != "type 4"].copy()
    reference.obs["cell_type"] = reference.obs["cell_type"].astype(str).replace({"type 3": ODD_NAME})
    reference.obs["class"] = np.where(reference.obs["cell_type"].isin(["type 0", "type 1"]), "neuron", "glia")
    tissue, random = planted_counts(1000, types=5, seed=0, donors=None), np.random.default_rng(0)
    tissue.X = tissue.X.multiply(np.arange(60) != 1).tocsr()
    del tissue.obs["cell_type"]
    genepanel.annotate(reference, tissue, labels="cell_type", out=folder / "flat")
    tissue.obs["x"], tissue.obs["y"] = (
        5000 + 100 * (np.arange(1000) % 5 + random.random(1000)),
        300 * random.random(1000),
    )
    genepanel.annotate(reference, tissue, labels="cell_type", out=folder / "one")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MOST_CELLS": 200, "RARE_CELLS": 20, "MOST_NONZEROS": 3000, "TRIAL_CELLS": 50}.items():
            patch.setattr(f"genepanel.report.tissue_view.{name}", value)
        genepanel.annotate(reference, tissue, labels="cell_type", out=folder / "sampled")
    tissue.obs["sample"] = np.where(np.arange(1000) < 500, "left", "right")
    genepanel.annotate(reference, tissue, labels=["class", "cell_type"], samples="sample", out=folder / "two")
    return folder


@pytest.fixture
def show(open_page, tissues):
    def opened(name):
        page = open_page(tissues / name)
        if name != "flat":
            expect(page.locator("#shown")).to_have_text("All types.")
        return page

    return opened


def test_the_first_screen_says_whether_the_experiment_worked(show):
    text = show("one").inner_text(".answers")
    assert re.search(r"Did the experiment work\?\s+Mostly", text)
    assert re.search(r"median cell has \d+ counts of \d+ genes. Background", text)
    assert "gene1 (no counts)" in text
    assert re.search(r"\d+ cells \((19|20).\d%\)", text)
    assert "Which labels should not be trusted?" in text


def test_the_map_shows_a_type_a_population_the_confidence_or_a_gene(show):
    page = show("one")
    colours = page.locator("#key .swatch").evaluate_all("all => all.map(one => one.style.background)")
    assert len(set(colours)) == len(colours) == 5
    page.select_option("#view", label="type 0")
    assert 0 < np.quantile(where(page, BLUE), 0.8) < 0.25
    page.click("#composition button:has-text('script')")
    assert page.inner_text("#shown") == f"{ODD_NAME}."
    assert np.median(where(page, BLUE)) == pytest.approx(0.68, abs=0.05)
    assert re.search("gene1[234]", page.inner_text("#populations"))
    page.click("#populations button")
    assert np.quantile(where(page, BLUE), 0.05) > 0.75
    page.select_option("#view", "confidence")
    assert "80–100%" in page.inner_text("#key")
    page.fill("#gene", "GENE6")
    expect(page.locator("#shown")).to_have_text("Counts of gene6.")
    assert np.abs(where(page, DARKEST) - 0.5).max() < 0.12
    page.fill("#gene", "nothing")
    expect(page.locator("#shown")).to_contain_text("no gene named nothing")


def test_the_map_zooms_pans_and_gives_a_scale_and_coordinates(show):
    page = show("one")
    page.select_option("#view", label="type 2")
    canvas, before = page.locator("#map"), where(page, BLUE)
    assert canvas.get_attribute("data-scale") == "200 units"
    canvas.hover()
    x, y, label = re.search(r"x ([\d,.]+), y ([\d.]+), (type \d)", page.inner_text("#pointed")).groups()
    assert (float(x.replace(",", "")), float(y), label) == (
        pytest.approx(5250, abs=25),
        pytest.approx(150, abs=25),
        "type 2",
    )
    page.click("#zoom-in")
    assert canvas.get_attribute("data-scale") == "100 units"
    assert where(page, BLUE).std() == pytest.approx(2 * before.std(), rel=0.2)
    canvas.hover()
    box = canvas.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.up()
    assert where(page, BLUE).mean() == pytest.approx(0.7, abs=0.04)
    page.click("#reset")
    assert where(page, BLUE).tolist() == before.tolist()


def test_samples_lie_side_by_side_and_keep_their_coordinates(show):
    page = show("two")
    page.select_option("#view", label="type 0")
    assert 0.3 < (where(page, BLUE) > 0.45).mean() < 0.7
    page.select_option("#sample", label="right")
    assert page.inner_text("#shown") == "type 0, in right."
    assert np.quantile(where(page, BLUE), 0.8) < 0.25
    page.hover("#map")
    assert re.search(r"x 5,2\d\d.*sample right", page.inner_text("#pointed"))


def test_a_large_tissue_is_sampled_and_the_page_says_so(show):
    page = show("sampled")
    assert re.search(r"shows [23]\d\d of the 1,000 cells.*counts are shown for a sample", page.inner_text("#sampling"))
    page.fill("#gene", "gene6")
    expect(page.locator("#shown")).to_have_text("Counts of gene6.")
    assert np.abs(where(page, DARKEST) - 0.5).max() < 0.15


@pytest.mark.parametrize("name", ["one", "flat"])
def test_a_probes_row_opens_its_evidence(show, name):
    page = show(name)
    page.click("#verdicts tbody tr >> nth=0")
    assert page.inner_text("#evidence-title") == "gene1: no counts"
    assert "replace or reorder" in page.inner_text("#evidence-advice")
    type, reference, measured = page.locator("#evidence-rows tr >> nth=0").locator("th, td").all_inner_texts()
    assert (type, float(reference), float(measured)) == ("type 0", pytest.approx(21, abs=3), 0)
    page.click("#evidence button")
    page.fill("[data-filters=verdicts]", "gene3")
    page.click("#verdicts tbody tr:visible")
    assert page.is_visible("#evidence-map") == (name == "one")
    if name == "one":
        expect(page.locator("#evidence-key")).to_contain_text("or more")
        assert np.median(where(page, DARKEST, "evidence-map")) == pytest.approx(0.32, abs=0.08)


def test_markers_are_grouped_by_type_and_can_be_searched(show):
    page = show("flat")
    assert page.locator("#marker-chart tbody").count() == 4
    page.fill("#marker-search", "TYPE 2")
    title, *genes = page.locator("#marker-chart tbody th").all_inner_texts()
    assert (title, set(genes[:3])) == ("Markers of type 2", {"gene6", "gene7", "gene8"})
    page.fill("#marker-search", "gene3, gene9")
    names = page.locator("#marker-chart tbody th").all_inner_texts()
    assert names == ["Markers of type 1", "gene3", f"Markers of {ODD_NAME}", "gene9"]


@pytest.mark.parametrize("name", ["one", "two", "flat"])
def test_the_page_fits_a_phone_and_prints_its_map_and_advice(show, name):
    page = show(name)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    text = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    assert "Markers of type 0" in text
    assert "reorder the probe" in text
    assert "Reset" not in text
    assert any(sheet.images for sheet in sheets) == ("There is no map" not in text) == (name != "flat")
