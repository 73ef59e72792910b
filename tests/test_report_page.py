import re
import shutil
from pathlib import Path

import pytest
from planted import annotated, factor_model, listed, planted_counts
from playwright.sync_api import sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)>$\\frac{$"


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
    assert "2 of 6 types are found less than half" in first_screen
    assert "Too few cells to judge these types: rare" in first_screen
    assert sections(run) == ["panel", "scores", "types", "imputation", "stability", "constraints", "methods"]
    assert "<img src=x" not in page


def test_sections_without_data_are_left_out(cli):
    annotated(factor_model(cells=40) + 9).write_h5ad("bulk.h5ad")
    cli("select", "bulk.h5ad", "--k", 3, "--trials", 1, "--test-fraction", 0, "--out", "run")
    assert sections("run") == ["panel", "methods"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(run):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, problems, requests = browser.new_page(viewport={"width": 380, "height": 800}), [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: problems.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((run / "report.html").as_uri())

        def column(number):
            return page.locator(f"#genes tbody tr > :nth-child({number})").all_inner_texts()

        assert column(2)[0] == f"{HOSTILE} included"
        for order in (False, True):
            page.click("#genes th:has-text('gain')")
            gains = [float(text.rstrip("%")) for text in column(3)]
            assert gains == sorted(gains, reverse=order)
        page.fill("#search", "GENE4")
        assert page.locator("#matches tr").count() == 11
        assert page.inner_text("#matches td") == "gene4"
        page.fill("#search", "</script")
        assert page.locator("#matches td").all_inner_texts() == [HOSTILE, "", "measured by the panel"]
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        browser.close()
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [(run / "report.html").as_uri()]
