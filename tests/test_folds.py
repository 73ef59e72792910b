"""Folds, donors and copies: every cell is scored once, by models and genes that never saw it."""

import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from planted import annotated, balanced_model, evaluate, factor_model, noise_with_labels, planted_counts, select

from genepanel.data.folds import assign_folds
from genepanel.readers.columns import Groups, is_donor_column
from genepanel.report.prose import how_good, how_stable, which_types
from genepanel.report.wording import describe_types, direction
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
    assert "sibling" in said
    assert "does not speak for new donors" in said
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
    assert "does not speak for new donors" in how_good(run.report, run.report.baselines, run.report).detail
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
    reference, fresh = rare_types([200, 200, 200, 8, 8], 0), rare_types([400] * 5, 1)
    run = select(reference, k=5, labels="cell_type", **IN_FULL)
    typing, truth = run.report.assayed.classification, balanced_model(reference, fresh, run.panel)
    assert sorted(one.test_cells for one in typing.recall) == [8, 8, 200, 200, 200]
    assert truth < 0.97
    assert typing.balanced_accuracy == pytest.approx(truth, abs=0.06)


def test_a_type_that_cannot_be_tested_is_named_and_never_dropped():
    adata = planted_counts()
    adata.obs["cell_type"] = np.where(adata.obs["donor"] == "donor 0", "private", adata.obs["cell_type"])
    report = select(adata, k=4, labels="cell_type", **IN_FULL).report
    typing = report.assayed.classification
    assert typing.untested == ["private"]
    assert typing.balanced_accuracy <= 0.8
    assert "1 type could not be tested: private" in which_types(report).verdict
    assert "Every type" not in describe_types(typing)

    adata = planted_counts(donors=None)
    outside = select(adata, k=1, test_fraction=0.2).split["part"].to_numpy() != "test"
    adata.obs["cell_type"] = np.where(outside & (np.arange(300) < 8), "rare", adata.obs["cell_type"])
    report = select(adata, k=4, labels="cell_type", test_fraction=0.2, report=True).report
    assert "could not be tested: rare" in which_types(report).verdict


@pytest.mark.parametrize("options", [{}, {"test_fraction": 0.2}, {"split_by": "twin"}])
def test_the_same_cells_twice_gain_nothing(options):
    once = noise_with_labels(cells=80)
    once.obs["twin"] = np.arange(80) % 6
    twice = anndata.concat([once, once[::-1]], index_unique="-")
    twice.obs["twin"] = [*once.obs["twin"], *(once.obs["twin"][::-1] + 6)]
    run = select(twice, k=20, labels="kind", **IN_FULL, **options)
    assert run.report.classification.balanced_accuracy_interval[0] < 0.5
    assert "80 samples that are exact copies" in run.report.warnings[0]
    folds = run.split["fold"].fillna(0).to_numpy()
    assert (folds[:80] == folds[80:][::-1]).all()


def test_a_batch_that_follows_the_types_gives_nothing_away():
    random = np.random.default_rng(0)
    kind = np.arange(900) % 3
    rates = random.uniform(0.1, 0.5, 40) * np.exp(0.35 * random.normal(size=(3, 40)))
    adata = annotated(np.log1p(random.poisson(rates[kind]) * random.uniform(0.8, 1.2, (900, 1))), kind=kind)
    adata.obs["invented"] = np.where(random.random(900) < 0.9, kind, random.integers(3, size=900))
    genes = list(adata.var_names[:15])
    plain, corrected = (evaluate(adata, genes, labels="kind", batch=batch).scores for batch in (None, "invented"))
    assert 0.4 < plain.classification.balanced_accuracy < 0.7
    assert corrected.classification.balanced_accuracy == pytest.approx(plain.classification.balanced_accuracy, abs=0.02)


def test_small_types_beside_a_large_one_get_the_fair_figure_with_their_precision():
    def cells(sizes, seed):
        kind = np.repeat(np.arange(3), sizes)
        rates = np.array([[3, 3, 3, 3], [7, 3, 5, 3], [3, 7, 3, 5]])
        return annotated(np.random.default_rng(seed).poisson(rates[kind]), cell_type=kind)

    reference, genes = cells([1500, 90, 90], 0), ["gene0", "gene1", "gene2", "gene3"]
    typing = evaluate(reference, genes, labels="cell_type").scores.assayed.classification
    assert typing.balanced_accuracy == pytest.approx(balanced_model(reference, cells([900] * 3, 1), genes), abs=0.05)
    by_type = {one.type: one for one in typing.recall}
    assert by_type["1"].precision < 0.3 < 0.5 < by_type["1"].recall
    assert "Most cells given these names are something else" in describe_types(typing)


def test_a_folds_cells_never_shape_its_trial():
    adata, options = planted_counts(donors=None), {"k": 6, "labels": "cell_type", "scale": True, **IN_FULL}
    first = select(adata, **options)
    inside, values = (first.split["fold"] == 2).to_numpy(), adata.X.toarray()
    values[inside] = np.random.default_rng(0).poisson(np.linspace(90, 1, 60)[::-1], (inside.sum(), 60))
    adata.X = values
    second = select(adata, **options)
    assert second.report.folds.panels[1] == first.report.folds.panels[1]
    assert second.panel != first.panel


@pytest.mark.parametrize("values", ["counts", "log"])
def test_withheld_cells_never_shape_the_saved_model_or_the_backups(values):
    adata = planted_counts()
    adata.X = adata.X.toarray() if values == "counts" else np.log1p(adata.X.toarray())
    options = {
        "k": 5,
        "labels": "cell_type",
        "batch": "donor",
        "split_by": "none",
        "test_fraction": 0.2,
        "report": True,
    }
    first = select(adata, out="first", **options)
    test = (first.split["part"] == "test").to_numpy()
    adata.X[test] = np.random.default_rng(0).integers(1, 9, (test.sum(), 60))
    adata.obs.loc[test, "cell_type"] = "type 0"
    second = select(adata, out="second", **options)
    assert second.report.imputation.loss != first.report.imputation.loss
    assert (second.report.genes, second.report.mean_counts) == (first.report.genes, first.report.mean_counts)
    with h5py.File("first/model.h5") as before, h5py.File("second/model.h5") as after:
        names = []
        before.visititems(lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None)
        assert {"linear", "classifier/0/weight", "imputer/1/weight"} < set(names)
        for name in set(names) - {"r2", "correlation"}:  # which are scores
            np.testing.assert_array_equal(before[name][()], after[name][()], name)


def test_a_gene_that_a_fold_measured_does_not_pass_for_well_imputed():
    run = select(annotated(np.random.default_rng(0).normal(size=(200, 30))), k=5, **IN_FULL)
    others = run.imputation[~run.imputation["in_panel"]]
    assert set(others["gene"]) & {gene for trial in run.report.folds.panels for gene in trial}
    assert others["r2"].max() < 0.15


def test_the_stability_headline_describes_the_delivered_panel():
    run = select(planted_counts(), k=10, method="random", **IN_FULL)
    stability = run.report.stability
    assert stability.recurrence == pytest.approx(np.mean([gene.frequency for gene in run.report.genes]))
    assert stability.unrepeated == [gene for gene in run.panel if not any(gene in one for one in stability.trials)]
    # Trials may agree with each other, and still not with what was delivered.
    answer = how_stable(stability.model_copy(update={"jaccard": 0.9, "role_jaccard": 0.9}))
    assert answer.verdict.startswith("No")
    assert f"no trial had {stability.unrepeated[0]}" in answer.detail


def test_a_fold_that_cannot_meet_the_constraints_costs_only_its_score():
    adata = annotated(factor_model(cells=40, genes=60), site=np.arange(40) // 30 + np.arange(40) // 35)
    report = select(adata, k=15, method="greedy", split_by="site", **IN_FULL).report
    assert report.folds.cells == [5, 5]
    assert "1 of 3 folds were not scored" in report.warnings[0]


def test_flu_symptoms_are_scored_by_subject(shared):
    report = select(shared / "data/bulk_flu_blood.h5ad", k=10, labels="condition", method="greedy", **IN_FULL).report
    assert (report.folds.split_by, report.folds.donors) == ("subject", 17)
    assert report.classification.balanced_accuracy < 0.9
    for scores in (report, *report.baselines):
        assert scores.imputation.loss < scores.imputation.linear_loss + 0.03


def test_all_eight_donors_give_one_verdict_whatever_the_seed(shared):
    adata = anndata.read_h5ad(shared / "benchmark/data/pbmc_ifnb.train.h5ad")
    markers = ["CD3D", "CD8A", "MS4A1", "CD79A", "GNLY", "NKG7", "CD14", "FCGR3A", "PPBP", "HBB", "CCR7", "GZMB"]
    adata = adata[:, adata.var_names.isin(markers) | (np.arange(adata.n_vars) % 40 == 0)].copy()
    verdicts = set()
    for seed in range(2):
        run = select(adata, k=12, labels="cell_type", split_by="donor", seed=seed, method="greedy", **IN_FULL)
        report = evaluate(adata, {"ours": run, "markers": markers}, labels="cell_type", seed=seed).report
        assert len(report.panels[0].classification.accuracy_by_donor) == 8
        verdicts |= {
            direction(one)
            for one in report.differences
            if (one.second, one.score) == ("markers", Score.ASSAYED_BALANCED_ACCURACY)
        }
    assert len(verdicts) == 1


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
    assert "100 samples have no donor" in report.warnings[0]
    assert "no cell-type scores" in report.warnings[-1]
