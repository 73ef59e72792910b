import os
import shutil
from pathlib import Path

import pytest
import torch
from planted import planted_counts
from typer.testing import CliRunner

from genepanel.cli.app import app

SHARED = Path(os.environ.get("GENEPANEL_SHARED", Path(__file__).resolve().parents[2] / "shared"))

# The suite runs in parallel processes, whose thread pools would only fight.
torch.set_num_threads(1)
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GENEPANEL_CACHE", str(tmp_path / ".cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the shared public data is not here")
    return SHARED


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """A small h5ad of counts with four types. Do not change it."""
    path = tmp_path_factory.mktemp("reference") / "cells.h5ad"
    planted_counts().write_h5ad(path)
    return path


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process, and check its exit status."""

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        assert "unexpectedly" not in result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield (chromium := playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet))
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Opens a folder's report at the width of a phone. It must raise no error and request nothing."""
    page, problems, requests = browser.new_page(viewport={"width": 380, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: problems.append(what))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(folder):
        page.goto(Path(folder, "report.html").resolve().as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []
    assert len([url for url in requests if not url.startswith(("data:", "blob:"))]) == 1
