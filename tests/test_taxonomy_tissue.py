"""Typing tissue with a taxonomy of over a thousand types."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from planted import annotated
from playwright.sync_api import expect
from scipy import sparse
from scipy.special import softmax

import genepanel
from genepanel.assay.platform import Platform
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.shortlist import Shortlist
from genepanel.cli.console import render
from genepanel.report.terminal import annotation_summary

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
WIDTHS, GENES = {"class": 6, "subclass": 120, "cluster": 1200}, 80
TYPES = WIDTHS["cluster"]
ANCESTORS = {level: np.arange(TYPES) * width // TYPES for level, width in WIDTHS.items()}


def true_means():
    random = np.random.default_rng(0)
    changes = (random.normal(0, 0.6, (WIDTHS[level], GENES))[codes] for level, codes in ANCESTORS.items())
    return 3 * np.exp(sum(changes))


def cells_of(types, seed, efficiency=1.0):
    counts = np.random.default_rng(seed).poisson(efficiency * true_means()[types])
    names = {level: [f"{level} {code}" for code in codes[types]] for level, codes in ANCESTORS.items()}
    return annotated(sparse.csr_matrix(counts), **names)


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """On another platform, in two samples. Each class lies in its own stripe."""
    random, folder = np.random.default_rng(1), tmp_path_factory.mktemp("taxonomy") / "out"
    types = random.integers(TYPES, size=2000)
    tissue = cells_of(types, 2, 0.5 * random.lognormal(0, 1, GENES))
    truth, tissue.obs = tissue.obs, pd.DataFrame({"sample": np.tile(["left", "right"], 1000)}, tissue.obs_names)
    tissue.obsm["spatial"] = random.random((2000, 2)) + ANCESTORS["class"][types, None] * [1, 0]
    reference = cells_of(np.arange(4 * TYPES) % TYPES, 3)
    return genepanel.annotate(reference, tissue, labels=list(WIDTHS), samples="sample", out=folder), truth, folder


def test_each_level_has_its_labels_and_confidence(typed):
    result, truth, _ = typed
    labels = result.cells[["level_1_label", "level_2_label", "best_label"]].to_numpy(str)
    right = (labels == truth.to_numpy(str)).mean(0)
    assert (right > [0.98, 0.9, 0.7]).all()
    confidence = result.cells[["level_1_confidence", "level_2_confidence", "confidence"]].to_numpy()
    assert (np.diff(confidence) < 1e-5).all()
    # A panel with far fewer genes than types can still be sure of a type.
    sure = confidence[:, 2] > 0.5
    assert sure.sum() > 20
    assert (labels == truth.to_numpy(str))[sure].mean(0).min() > 0.95
    assert [len(level.types) for level in result.report.levels] == list(WIDTHS.values())
    assert [level.mean_confidence for level in result.report.levels] == pytest.approx(confidence.mean(0), abs=1e-4)


def test_the_summary_and_the_page_lead_with_the_classes(typed, open_page):
    result, truth, folder = typed
    summary = render(annotation_summary(result.report), stderr=False)
    assert re.search(r"Level 1\s+6 of 6 types found", summary)
    assert len(summary) < 3000
    page = open_page(folder)
    expect(page.locator("#shown")).to_have_text("All types.")
    for part in ("#key li", "#composition tbody th", "#shares tbody th"):
        assert {text for text in page.locator(part).all_inner_texts() if "unassigned" not in text} == set(
            truth["class"]
        )
    assert page.locator("#level-3 tbody tr").count() == 200
    assert page.locator("#view option").count() < 250
    page.select_option("#view", commonest := result.report.levels[-1].types[0].type)
    expect(page.locator("#key li")).to_have_text(["other cells", commonest])


def test_a_shortlist_gives_the_probabilities_of_all_types():
    profiles = TypeProfiles([str(code) for code in range(TYPES)], true_means(), np.full(TYPES, 10))
    platform = Platform.typical(profiles, 0.05)  # so few counts that many types are likely
    likelihood = platform.device_likelihood(torch.from_numpy(platform.simulate(np.arange(0, TYPES, 10), 0)))
    levels, temperatures = np.array(list(ANCESTORS.values())[::-1]), np.full(len(likelihood), 3, np.float32)
    shortlist = Shortlist.of(likelihood, platform, temperatures, levels)
    best = shortlist.best(platform.label_prior, levels[0])
    exact = softmax(likelihood.numpy() / 3, 1)
    assert np.take_along_axis(exact, shortlist.profiles, 1).sum(1).mean() < 0.5
    assert (best == exact.argmax(1)).all()
    np.testing.assert_allclose(
        shortlist.probabilities(best, platform.composition, temperatures, levels),
        [np.sum(exact, 1, where=level == level[best, None]) for level in levels],
        rtol=1e-3,
    )
