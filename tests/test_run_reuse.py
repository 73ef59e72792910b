"""A run that is used again on its own cells must not be flattered by them."""

import json
from pathlib import Path

import anndata
import numpy as np
import pytest
from planted import evaluate, listed, noise_with_labels, planted_counts, select

import genepanel

OPTIONS = {"labels": "kind", "report": True, "trials": 5, "label_weight": 20, "detection": 1}
CHANCE = pytest.approx(0.5, abs=0.12)
pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Random labels, and a run whose genes fit them by chance."""
    folder = tmp_path_factory.mktemp("reuse")
    noise_with_labels().write_h5ad(folder / "cells.h5ad")
    select(folder / "cells.h5ad", k=15, out=folder / "run", method="markers", **OPTIONS)
    return folder


def accuracy(run):
    return run.scores.classification.balanced_accuracy


def test_the_same_genes_as_a_bare_list_are_flattered_and_marked(folder):
    bare = listed("bare.txt", (folder / "run/panel.txt").read_text().split())
    result = evaluate(folder / "cells.h5ad", bare, labels="kind")
    assert accuracy(result) > 0.68
    assert result.scores.may_have_seen_cells
    assert select(folder / "cells.h5ad", k=16, include=bare, labels="kind").report.may_have_seen_cells


@pytest.mark.parametrize(
    ("option", "k", "name"),
    [("include", 16, "run"), ("candidates", 10, "run/panel.txt"), ("prefer", 15, "run/panel.tsv")],
)
def test_a_run_as_a_list_scores_at_chance_under_any_seed(folder, option, k, name):
    run = select(folder / "cells.h5ad", k=k, seed=1, **{option: folder / name}, **OPTIONS, out="second")
    assert accuracy(run) == CHANCE
    assert sum(run.report.folds.cells) == 120
    assert not run.report.may_have_seen_cells
    assert accuracy(evaluate("second")) == pytest.approx(accuracy(run))
    if option == "candidates":
        assert accuracy(genepanel.replace("second", run.panel[:3])) == CHANCE


@pytest.mark.parametrize("change", ["nothing", "order and names", "some cells", "scale and genes", "more cells"])
def test_its_cells_are_known_again_in_another_form(folder, change):
    adata, genes = noise_with_labels(), (folder / "run/panel.txt").read_text().split()
    if change == "order and names":
        adata = adata[::-1, ::-1].copy()
        adata.obs_names = [f"other{i}" for i in range(120)]
    elif change == "some cells":
        adata = adata[10:110].copy()
    elif change == "scale and genes":
        adata.X = np.log1p(adata.X * 100 / adata.X.sum(1, keepdims=True))
        adata.obs_names += "-1"
        adata = adata[:, [gene for gene in adata.var_names if gene in genes or gene < "gene8"]].copy()
    elif change == "more cells":
        adata = anndata.concat([noise_with_labels(cells=20, seed=5), adata], index_unique="-")
    result = evaluate(adata, folder / "run", labels="kind", seed=2)
    assert accuracy(result) == CHANCE
    assert result.report.folds.panels == json.loads((folder / "run/report.json").read_text())["folds"]["panels"]


def test_other_cells_with_the_same_names_meet_the_delivered_panel(folder):
    result = evaluate(noise_with_labels(seed=1), folder / "run", labels="kind")
    assert result.report.folds.panels == [result.panel] * 5
    assert not result.scores.may_have_seen_cells


def test_runs_with_different_folds_are_each_scored_on_their_own(folder):
    adata = noise_with_labels()
    other, withheld = select(adata, k=15, seed=3, **OPTIONS), select(adata, k=15, test_fraction=0.5, **OPTIONS)
    report = evaluate(adata, {"a": folder / "run", "b": other, "c": withheld}, labels="kind").report
    assert [scores.classification.balanced_accuracy for scores in report.panels] == [CHANCE] * 3
    assert [sum(one.test_cells for one in scores.classification.recall) for scores in report.panels] == [120, 120, 60]
    assert {one.first for one in report.differences} == {str(folder / "run"), "b"}
    assert "c is scored on different folds" in report.warnings[0]


def test_where_no_genes_are_fit_for_a_fold_there_is_no_score_and_a_reason(cli, folder):
    adata, data = noise_with_labels(), folder / "cells.h5ad"
    unfolded = select(adata, k=15, labels="kind")
    for run in (
        select(adata, k=16, include=unfolded, **OPTIONS),
        select(adata, k=16, include=folder / "run", test_fraction=0.2, **OPTIONS, out="unscored"),
    ):
        assert run.report.classification is None
        assert "was selected from these cells" in run.report.warnings[0]
        assert len(run.panel) == 16
    result = cli("evaluate", data, "--panel", "unscored", "--labels", "kind", "--json", "--out", "again")
    assert json.loads(result.stdout)["panels"][0]["classification"] is None
    assert "no held-out score" in result.stderr
    assert evaluate("unscored", reference=adata).scores.classification is None
    assert genepanel.replace("unscored", run.panel[0], reference=adata).scores.classification is None
    assert "no method can be scored" in cli("compare", data, "--k", 17, "--include", "unscored", status=1).stderr


def test_folds_that_cut_through_donors_are_not_taken_over():
    adata = planted_counts()
    by_cell = select(adata, k=3, split_by="none", report=True, trials=2)
    assert select(adata, k=4, include=by_cell, report=True).report.imputation is None


@pytest.mark.parametrize("column", ["cell_type", "donor", "site"])
def test_edited_labels_donors_or_batches_are_refused(cli, column):
    adata = planted_counts(genes=20)
    adata.obs["site"] = np.arange(300) % 3
    adata.write_h5ad("cells.h5ad")
    select("cells.h5ad", k=2, labels="cell_type", batch="site", report=True, out="run")
    cli("evaluate", "run", "--labels", "site")
    adata.obs[column] = np.roll(adata.obs[column].to_numpy(), 1)
    adata.write_h5ad("cells.h5ad")
    assert "have changed since run was made" in cli("evaluate", "run", status=1).stderr


def test_a_mended_panel_is_judged_whole_and_keeps_its_baselines():
    adata = planted_counts(genes=150)
    options = {"labels": "cell_type", "exclude_pattern": "gene1?", "report": True, "trials": 3}
    first = select(adata, k=8, **options)
    again = evaluate(first, reference=adata).report
    assert again.baselines == first.report.baselines
    assert again.panels[0].classification == first.report.classification
    with pytest.warns(genepanel.GenepanelWarning, match="has no substitute"):  # its two fellows are in the panel
        mended = genepanel.replace(first, first.panel[-1], reference=adata)
    assert len(set(mended.report.baselines[1].panel) & set(mended.panel)) <= 2
    assert "random" not in str(mended.report.warnings)
    assert all(first.panel[-1] not in panel and len(panel) == 8 for panel in mended.report.folds.panels)


def test_an_edited_panel_file_is_a_bare_list(folder):
    Path("run").mkdir()
    for name in ("report.json", "split.tsv"):
        Path("run", name).write_bytes((folder / "run" / name).read_bytes())
    edited = listed("run/panel.txt", (folder / "run/panel.txt").read_text().split()[1:])
    assert evaluate(folder / "cells.h5ad", edited).scores.may_have_seen_cells


@pytest.mark.parametrize("command", ["evaluate", "select"])
def test_a_run_made_from_a_run_on_fewer_cells_is_scored_only_on_those(folder, command):
    adata = noise_with_labels()
    if command == "evaluate":
        child = evaluate(adata[:50].copy(), folder / "run", labels="kind", out="child")
    else:
        child = select(adata[:50].copy(), k=16, include=folder / "run", **OPTIONS)
    assert sum(evaluate(adata, child, labels="kind").report.folds.cells) == 50
    assert evaluate(adata[50:].copy(), child, labels="kind").scores.may_have_seen_cells


def test_rescaled_cells_and_known_donors_are_marked(folder):
    scaled = noise_with_labels()
    scaled.X = (scaled.X - scaled.X.mean(0)) / scaled.X.std(0)
    assert evaluate(scaled, folder / "run").scores.may_have_seen_cells
    run = select(planted_counts(), k=3)
    assert "other cells of donors with the same names" in evaluate(planted_counts(seed=1), run).report.warnings[0]


def test_no_sibling_holds_an_excluded_gene(folder):
    earlier = json.loads((folder / "run/report.json").read_text())
    excluded = {gene for panel in earlier["folds"]["panels"] for gene in panel} - set(earlier["panel"])
    run = select(folder / "cells.h5ad", k=16, include=folder / "run", exclude=list(excluded), **OPTIONS)
    assert excluded
    assert all(len(panel) == 16 and not excluded & set(panel) for panel in run.report.folds.panels)
