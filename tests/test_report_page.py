import io
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from planted import annotated, factor_model, listed, planted_counts
from playwright.sync_api import expect
from pypdf import PdfReader
from sklearn.metrics import silhouette_score

from genepanel.run.tsne import tsne

HOSTILE = "</script><img src=x onerror=alert(1)>$\\frac{$"

BROKEN_WORDS = """[...document.querySelectorAll("table")].flatMap((table) => {
  const broken = [], texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), range = new Range();
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
})"""


def sections(folder):
    return re.findall(r'<section id="(\w+)"', Path(folder, "report.html").read_text())


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    adata = planted_counts(donors=None)
    adata.var_names = [*adata.var_names[:59], HOSTILE]
    adata.obs["cell_type"] = [
        *adata.obs["cell_type"][:290].str.replace("type 0", HOSTILE),
        *["rare"] * 4,
        *["mixed"] * 6,
    ]
    adata.write_h5ad(folder / "cells.h5ad")
    options = (
        "--labels",
        "cell_type",
        "--trials",
        2,
        "--budget",
        50,
        "--include",
        listed(folder / "in", ["gene", f'"{HOSTILE}"']),
    )
    cli("select", folder / "cells.h5ad", "--k", 5, *options, "--out", folder / "run")
    return folder / "run"


def test_the_first_screen_answers_from_the_results(run):
    page = (run / "report.html").read_text()
    first_screen = page[page.index("<main>") : page.index("<section")]
    assert re.search("Better than.* random genes", first_screen)
    assert "2 of 6 types are missed in most cells" in first_screen
    assert re.search(r"mixed \(\d of 6 found, \d misclassified as", first_screen)
    assert "Too few cells to judge these types: rare" in first_screen
    assert sections(run) == [
        "types",
        "size",
        "scores",
        "panel",
        "requested",
        "pictures",
        "imputation",
        "stability",
        "constraints",
        "methods",
    ]
    assert "<img src=x" not in page


def test_sections_without_data_are_left_out(cli):
    annotated(factor_model(cells=40) + 9).write_h5ad("bulk.h5ad")
    cli("select", "bulk.h5ad", "--k", 3, "--trials", 1, "--test-fraction", 0, "--out", "run")
    assert sections("run") == ["size", "panel", "methods"]


@pytest.fixture(scope="module")
def pages(cli, run):
    """By command. The gene tables of evaluate and annotate are longer than a printed page."""
    folder, data = run.parent, ("--labels", "cell_type")
    adata = planted_counts(cells=240, genes=100, types=12, donors=None)
    values = adata.X.toarray()
    values[:, 99] = 30 * (adata.obs["cell_type"].str[5:].astype(int) < 5)
    adata.X = values
    adata.write_h5ad(wide := folder / "wide.h5ad")
    cli(
        "evaluate",
        wide,
        *data,
        "--panel",
        listed(folder / "all", adata.var_names),
        "--test-fraction",
        0.3,
        "--out",
        folder / "evaluate",
    )
    cli("annotate", folder / "evaluate", wide, "--out", folder / "annotate")
    cli(
        "compare",
        wide,
        *data,
        "--k",
        "2,4",
        "--method",
        "variance,greedy",
        "--trials",
        2,
        "--random-panels",
        2,
        "--out",
        folder / "compare",
    )
    adata.obs["class"] = np.where(adata.obs["cell_type"].str[5:].astype(int) < 6, "neuron", "glia")
    adata.write_h5ad(levels := folder / "levels.h5ad")
    quick = ("--k", 14, "--trials", 2)
    cli("select", levels, *quick, "--labels", "class", *data, "--out", folder / "levels")
    cli("select", levels, *quick, "--out", folder / "unlabelled")
    return {"select": run} | {path.name: path for path in folder.iterdir() if path.is_dir() and path != run}


@pytest.fixture
def on_a_phone(open_page, pages):
    return lambda command: open_page(pages[command])


@pytest.mark.parametrize(
    ("command", "table", "heading"),
    [
        ("select", "#genes", "variance added"),
        ("evaluate", "#genes", "variance added"),
        ("annotate", "#verdicts", "efficiency"),
        ("compare", "#scores table", "imputation loss"),
    ],
)
def test_each_page_fits_a_phone_sorts_and_prints_its_headings(on_a_phone, command, table, heading):
    page = on_a_phone(command)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    column = page.locator(f"{table} thead th").all_inner_texts().index(heading) + 1
    for order in (False, True):
        page.press(f"{table} thead th:nth-child({column})", "Enter")
        values = page.locator(f"{table} tbody tr > :nth-child({column})").evaluate_all(
            "all => all.map(c => +c.dataset.value)"
        )
        assert values == sorted(values, reverse=order)
    page.locator(table).evaluate("table => table.parentElement.scrollTo(10000, 0)")
    assert 0 < page.locator(f"{table} tbody th").first.bounding_box()["x"] < 30

    names = page.locator(f"{table} tbody th").all_inner_texts()
    printed = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    sheets = [unicodedata.normalize("NFKC", sheet.extract_text()) for sheet in printed]  # "ffi" is one glyph
    with_rows = [
        text
        for text in sheets
        if len(re.findall(r"^gene\d+ (ok|[\d.]+ .*(marks|independently|co-expressed|higher))", text, re.MULTILINE)) > 2
        or "greedy 4" in text
    ]
    assert len(with_rows) >= (2 if len(names) > 50 else 1)
    assert all(heading in " ".join(text.split()) for text in with_rows)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == 720


def test_the_gene_table_filters_and_unfolds_by_touch(on_a_phone):
    page = on_a_phone("evaluate")
    assert page.locator("#pairs, #size").first.bounding_box()["y"] < page.locator("#genes").bounding_box()["y"]
    page.fill("[data-filters=genes]", "GENE99")
    row = page.locator("#genes tbody tr:visible", has=page.locator("th", has_text="gene99"))
    assert page.locator("#genes tbody tr:visible").count() < 5
    assert "of 100 shown" in page.inner_text("#panel")
    before = row.inner_text().count("type ")
    row.get_by_text("and 2 more", exact=True).click()
    assert row.inner_text().count("type ") == before + 2


@pytest.mark.parametrize("name", ["evaluate", "levels", "unlabelled", "annotate", "compare"])
def test_tables_fit_a_laptop_say_where_they_scroll_and_print_whole_words(on_a_phone, name):
    page = on_a_phone(name)
    expect(page.locator(".sideways:visible").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator(".sideways:visible")).to_have_count(0)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == 720
    assert page.evaluate(BROKEN_WORDS) == []


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("levels", "Only in part"), ("unlabelled", "Not known for cell types"), ("select", "Probably not")],
)
def test_the_first_answer_is_in_words_and_each_colour_is_named(on_a_phone, name, verdict):
    page = on_a_phone(name)
    assert page.inner_text(".verdict").startswith(verdict)
    for tone, rating in {"good": "Good", "mixed": "Check", "poor": "Problem"}.items():
        assert page.locator(f".{tone} .rating").all_inner_texts() == [rating] * page.locator(f"article.{tone}").count()


def test_the_filter_takes_whole_type_names_and_several_genes(on_a_phone, pages):
    page, genes = on_a_phone("evaluate"), json.loads((pages["evaluate"] / "report.json").read_text())["genes"]

    def shown(query):
        page.fill("[data-filters=genes]", query)
        return {name.split()[0] for name in page.locator("#genes tbody th:visible").all_inner_texts()}

    marking = {gene["gene"] for gene in genes if "type 1" in gene["marks"]}
    assert shown("Type 1") == marking >= {"gene3", "gene4", "gene5"}
    assert "gene30" not in marking  # it marks type 10
    assert shown("gene1 gene20") == shown("gene1, GENE20") == {"gene1", "gene20"}
    assert shown("gene1, type 1") == marking | {"gene1"}
    assert len(shown("")) == 100


def test_backups_say_what_they_recover_and_are_marked_among_the_genes_to_add(on_a_phone, pages):
    page, report = on_a_phone("levels"), json.loads((pages["levels"] / "report.json").read_text())
    backups = {backup for gene in report["genes"] for backup in gene["backups"]}
    assert set(re.findall(r"(gene\d+)\*", page.inner_text("#to-add"))) == backups & set(report["genes_to_add"]) != set()
    assert "between the means of the types" in page.inner_text("#panel")
    assert re.search(r"r 0\.\d\d, recovers \d+%", page.inner_text("#genes"))


def test_the_worst_type_is_flagged_and_the_search_says_when_it_stops(on_a_phone):
    page = on_a_phone("select")
    assert page.inner_text("#genes tbody th") == f"{HOSTILE} included"
    assert "mostly missed" in page.inner_text("#recall tbody tr")
    page.fill("#search", "GENE4")
    assert (page.locator("#matches tr").count(), page.inner_text("#matches td")) == (11, "gene4")
    assert page.inner_text("#found") == "Matching genes: 11."
    page.fill("#search", "gene")
    assert "59. The first 12 are shown" in page.inner_text("#found")
    page.fill("#search", "</script")
    assert page.locator("#matches td").all_inner_texts() == [HOSTILE, "", "measured by the panel"]


def test_the_map_of_cells_keeps_neighbours_together():
    random = np.random.default_rng(0)
    points = 3 * random.normal(size=(6, 20))[np.arange(300) % 6] + random.normal(size=(300, 20))
    start = 1e-4 * random.normal(size=(300, 2))
    assert silhouette_score(tsne(points, start), np.arange(300) % 6) > 0.6
