"""Folds, donors and copies: every cell is scored once, by models and genes that never saw it."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from planted import annotated, balanced_model, evaluate, noise_with_labels, planted_counts, select

from genepanel.data.folds import assign_folds
from genepanel.data.groups import Groups
from genepanel.data.reference import is_donor_column
from genepanel.report.wording import describe_scope
from genepanel.run.schema import Score

IN_FULL = {"report": True, "trials": 5}


def test_every_cell_is_scored_once_and_the_panel_is_chosen_from_all(cli):
    planted_counts(donors=None).write_h5ad("cells.h5ad")
    command = ("select", "cells.h5ad", "--k", 4, "--labels", "cell_type")
    result = cli(*command, "--out", "run")
    report, split = json.loads(Path("run/report.json").read_text()), pd.read_csv("run/split.tsv", sep="\t")
    assert pd.crosstab(split["fold"], np.arange(300) % 4).to_numpy().tolist() == [[15] * 4] * 5
    assert set(split["part"]) == {"train"}
    assert [one["test_cells"] for one in report["classification"]["recall"]] == [75] * 4
    assert report["folds"]["panels"] == report["stability"]["trials"]
    said = " ".join(result.stderr.split())
    assert "selected again for each fold" in Path("run/report.html").read_text()
    assert "Not tested on new donors" in said
    for options in (["--no-report"], ["--no-report", "--test-fraction", 0], ["--trials", 1, "--out", "one"]):
        assert cli(*command, *options).stdout == result.stdout
    assert json.loads(Path("one/report.json").read_text())["folds"]["cells"] == [60]

    scores = pd.read_csv("run/scores.tsv", sep="\t", dtype={"fold": str})
    ours = scores.query("role == 'panel' and leading.isna() and by.isna() and view == 'reference' and metric == 'loss'")
    assert list(ours["fold"]) == ["all", *"12345"]
    assert ours["value"].iloc[0] == pytest.approx(report["imputation"]["loss"], abs=1e-5)
    assert ours["value"].iloc[0] == pytest.approx(ours["value"].iloc[1:].mean(), abs=0.005)


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_donors_whole_and_spread_the_types(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(6, 12)) * 2
    donors = Groups(list(map(str, range(count))), random.integers(count, size=2000))
    labels = donors.codes % 2  # a condition, which half of the donors have
    codes = assign_folds(5, labels, donors, seed).codes
    assert (pd.Series(codes).groupby(donors.codes).nunique() == 1).all()
    assert (pd.crosstab(codes, labels).to_numpy() > 0).all()


def test_donors_are_known_by_whole_names():
    assert all(
        map(is_donor_column, ["donor", "donor_id", "Subject ID", "mouse.id", "PatientID", "animal", "subject:ch1"])
    )
    assert not any(map(is_donor_column, ["donor_age", "patient_group", "sample", "batch", "mouse_strain", "index"]))


def subjects_with_a_signature(column="Subject ID", subjects=12):
    """The condition belongs to the subject, and shows in no gene. Only knowing the subject can reveal it."""
    random = np.random.default_rng(0)
    subject = np.arange(20 * subjects) % subjects
    values = 8 + random.normal(size=(subjects, 40))[subject] + 0.2 * random.normal(size=(len(subject), 40))
    return annotated(values, condition=subject % 2, **{column: subject})


def test_donors_stay_whole_by_default_and_each_gets_its_scores():
    adata = subjects_with_a_signature()
    options = {"k": 10, "labels": "condition", "method": "variance", **IN_FULL}
    run = select(adata, **options)
    typing = run.report.classification
    assert (run.split.groupby(adata.obs["Subject ID"].to_numpy())["fold"].nunique() == 1).all()
    assert "Subject ID" in run.report.notes[0]
    assert len(typing.accuracy_by_donor) == len(run.report.imputation.loss_by_donor) == 12
    low, high = typing.balanced_accuracy_interval
    assert low < 0.5 < high
    assert high - low > 0.35  # 240 independent cells would give 0.13
    assert select(adata, split_by="none", **options).report.classification.balanced_accuracy > 0.95


def test_few_donors_fold_by_cell_and_donors_that_are_the_labels_are_not_held_out():
    run = select(subjects_with_a_signature("donor", 4), k=3, labels="condition", method="variance", report=True)
    assert run.report.folds.split_by is None
    assert "Not tested on new donors" in describe_scope(run.report, [run.report])
    run = select(subjects_with_a_signature("donor"), k=8, labels="donor", method="variance", report=True)
    assert run.report.classification.balanced_accuracy > 0.9


def test_numbered_donors_in_a_table_are_no_gene():
    adata = planted_counts(genes=20)
    adata.to_df().assign(patient_id=np.arange(300) % 7).to_csv("cells.csv")
    report = select("cells.csv", k=2, genes_in="columns", method="variance").report
    assert (report.input.genes, report.folds.split_by) == (20, "patient_id")
    adata.to_df().rename_axis("Patient").to_csv("named.csv")
    assert list(select("named.csv", k=2, genes_in="columns").split["sample"]) == list(adata.obs_names)


def rare_types(sizes, seed):
    """Three clear types, and two rare ones that differ from the first by little."""
    random = np.random.default_rng(seed)
    kind = np.repeat(np.arange(5), sizes)
    rates = np.full((5, 30), 2.0)
    rates[[0, 3, 4], :3], rates[1, 3:6], rates[2, 6:9], rates[3, 9], rates[4, 10] = 20, 20, 20, 11, 11
    return annotated(random.poisson(rates[kind]), cell_type=kind)


def test_rare_types_count_in_the_headline_as_they_would_in_fresh_cells():
    gaps, fresh = [], rare_types([400] * 5, 9)
    for seed in range(3):  # the recall of eight cells is noisy
        reference = rare_types([200, 200, 200, 8, 8], seed)
        run = select(reference, k=5, labels="cell_type", **IN_FULL)
        typing, truth = run.report.assayed.classification, balanced_model(reference, fresh, run.panel)
        assert sorted(one.test_cells for one in typing.recall) == [8, 8, 200, 200, 200]
        assert truth < 0.94
        gaps.append(typing.balanced_accuracy - truth)
    assert abs(np.mean(gaps)) < 0.04


def test_all_eight_donors_are_scored_so_the_seed_hardly_moves_a_difference(shared):
    adata = anndata.read_h5ad(shared / "benchmark/data/pbmc_ifnb.train.h5ad")
    markers = ["CD3D", "CD8A", "MS4A1", "CD79A", "GNLY", "NKG7", "CD14", "FCGR3A", "PPBP", "HBB", "CCR7", "GZMB"]
    adata = adata[::2, adata.var_names.isin(markers) | (np.arange(adata.n_vars) % 200 == 0)].copy()
    panels, gaps = {"few": markers[:6], "all": markers}, []
    for seed in range(2):
        report = evaluate(adata, panels, labels="cell_type", seed=seed).report
        assert len(report.panels[0].classification.accuracy_by_donor) == 8
        gaps += [d.difference for d in report.differences if (d.second, d.score) == ("all", Score.BALANCED_ACCURACY)]
    assert gaps[0] == pytest.approx(gaps[1], abs=0.04)


def test_a_cell_that_was_processed_twice_stays_in_one_fold():
    once = noise_with_labels(cells=80)
    again = annotated(once.X + (np.arange(400) == 0), kind=once.obs["kind"].to_numpy())
    folds = select([once, again], k=5, labels="kind", **IN_FULL).split["fold"].to_numpy()
    assert (folds[:80] == folds[80:]).all()


def test_cells_without_a_donor_only_train_and_labels_in_one_donor_give_no_score():
    adata = planted_counts()
    adata.obs["cell_type"] = adata.obs["cell_type"].where(adata.obs["donor"] == "donor 0")
    adata.obs.loc[adata.obs_names[200:], "donor"] = None
    adata.obs.loc[adata.obs_names[200:], "cell_type"] = None
    report = select(adata, k=3, labels="cell_type", **IN_FULL).report
    assert (sum(report.folds.cells), report.folds.donors, report.classification) == (200, 6, None)
    assert "100 cells have no donor" in report.warnings[0]
    assert "no cell-type scores" in report.warnings[-1]
