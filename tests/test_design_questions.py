"""Levels, conditions, targets, sizes, confused pairs, backups and reasons, on planted structure."""

import numpy as np
import pandas as pd
import pytest
from planted import annotated, evaluate, planted_counts, select

import genepanel
from genepanel.report.prose import which_types
from genepanel.report.wording import decimals, percent

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
FULL = {"labels": "cell_type", "report": True, "trials": 3}


def family(gene):
    return int(gene[4:]) // 3


def nested(cells=480, seed=0):
    """Two classes of three types. Genes 0 to 5 mark the classes, and genes 6 + t and 12 + t mark type t."""
    random, kind = np.random.default_rng(seed), np.arange(cells) % 6
    rates = np.full((cells, 30), 2.0)
    rates[:, :6] = np.where(np.arange(6) // 3 == kind[:, None] // 3, 10, 0.3)
    rates[:, 6:18] = np.where(np.arange(12) % 6 == kind[:, None], 8, 0.3)
    return annotated(random.poisson(rates), cell_type=[f"t{t}" for t in kind], major=[f"class {t // 3}" for t in kind])


def test_the_coarse_level_is_served_first_and_each_is_scored():
    run = select(nested(), k=4, **FULL | {"labels": ["cell_type", "major"]})
    assert family(run.panel[0]) in (0, 1)
    levels = run.report.assayed.levels
    assert list(levels) == ["major", "cell_type"]
    assert levels["major"].balanced_accuracy > 0.98 > 0.8 > levels["cell_type"].balanced_accuracy
    assert run.report.classification == run.report.levels["cell_type"]
    assert [one.test_cells for one in levels["major"].recall] == [240, 240]
    assert set(run.table["level"]) == {"", "major", "cell_type"}
    assert evaluate(run, reference=nested()).scores.levels == run.report.levels
    with pytest.raises(genepanel.GenepanelError, match="are not levels"):
        select(planted_counts(), k=3, labels=["cell_type", "donor"])


def test_annotate_falls_back_to_the_coarse_label_where_the_fine_one_is_unsure():
    evaluate(nested(), ["gene0"], labels=["major", "cell_type"], out="run")
    measured = nested(seed=1)[:, [*range(9), 12, 13, 14]].copy()  # nothing tells the types of class 1 apart
    result = genepanel.annotate("run", measured)
    cells, first = result.cells, (measured.obs["major"] == "class 0").to_numpy()
    assert (cells["predicted_label"][first].astype(str) == measured.obs["cell_type"].to_numpy()[first]).mean() > 0.9
    assert (cells["predicted_label"][~first] == "class 1").mean() > 0.7
    assert set(cells["best_label"]) <= set(measured.obs["cell_type"])
    assert cells["predicted_confidence"][~first].mean() > cells["confidence"][~first].mean() + 0.2
    assert next(one.type for one in result.report.types if one.coarse) == "class 1"


def treated():
    """FOS rises in types 0 and 1, and gene21 in type 2. Type 3 does not respond, and JUN follows nothing."""
    adata, random = planted_counts(cells=480, donors=None), np.random.default_rng(1)
    kind, stimulated, values = np.arange(480) % 4, np.arange(480) // 4 % 2 == 1, adata.X.toarray()
    values[:, 20] = random.poisson(np.where(stimulated & (kind < 2), 14, 1))
    values[:, 21] = random.poisson(np.where(stimulated & (kind == 2), 14, 1))
    values[:, 22] = random.poisson(random.gamma(0.3, 60, 480))
    genes = [*adata.var_names[:20], "FOS", "gene21", "JUN", *adata.var_names[23:]]
    return annotated(values, genes, cell_type=list(adata.obs["cell_type"]), state=np.where(stimulated, "IFN", "rest"))


def test_a_condition_keeps_its_genes_and_is_scored_in_each_type():
    run = select(treated(), k=7, condition="state", **FULL)
    assert set(run.panel) & {"FOS", "gene21", "JUN"} == {"FOS", "gene21"}
    seen = {one.type: one.balanced_accuracy for one in run.report.assayed.condition.by_type}
    assert min(seen["type 0"], seen["type 1"], seen["type 2"]) > 0.9 > 0.65 > seen["type 3"]
    reasons = {gene.gene: gene.reason for gene in run.report.genes}
    assert reasons["gene21"].startswith("is higher under IFN in type 2")
    assert "FOS" not in select(treated(), k=7, labels="cell_type").panel


def test_a_condition_survives_batches_that_follow_it_and_counts_in_the_budget():
    adata = treated()
    adata.obs["batch"] = adata.obs["state"].astype(str) + (np.arange(480) // 8 % 2).astype(str)
    assert {"FOS", "gene21"} <= set(select(adata, k=7, labels="cell_type", condition="state", batch="batch").panel)
    panel = select(adata, k=6, labels="cell_type", condition="state", budget=32).panel
    assert adata.to_df()[panel].sum(axis=1).groupby([adata.obs["cell_type"], adata.obs["state"]]).mean().max() <= 32


def test_targets_get_every_gene_and_the_verdict():
    run = select(planted_counts(cells=480, types=8), k=6, target_type=["Type 2", "type 5"], **FULL)
    assert sorted(map(family, run.panel)) == [2, 2, 2, 5, 5, 5]
    recall = {one.type: one for one in run.report.assayed.classification.recall}
    assert {name: one.test_cells for name, one in recall.items()} == {"type 2": 60, "type 5": 60, "other types": 360}
    assert recall["type 2"].precision > 0.95
    answer = which_types(run.report, run.report)
    assert "precision" in answer.verdict
    assert "other" not in answer.detail
    with pytest.raises(genepanel.GenepanelError, match="Did you mean type 1"):
        select(planted_counts(), k=3, labels="cell_type", target_type="type 11")


def test_the_recommended_size_is_where_the_curve_levels_off_and_auto_takes_it(cli):
    adata = planted_counts(cells=480, types=8)
    report = select(adata, k=3, **FULL).report
    assert 8 <= report.recommended_k <= 15
    assert report.curve[-1].k >= 2 * report.recommended_k
    half, own_size, twice = report.size_advice.scores.values()
    assert half < own_size <= twice < own_size + 0.025
    adata.write_h5ad("cells.h5ad")
    chosen = cli("select", "cells.h5ad", "--k", "auto", "--labels", "cell_type", "--no-report").stdout.split()
    assert len(chosen) == pytest.approx(report.recommended_k, rel=0.25)
    own = next(point for point in report.curve if point.k == 3)
    assert own.balanced_accuracy < 0.6 < 0.95 < report.curve[-1].balanced_accuracy <= report.ceiling.balanced_accuracy
    assert own.balanced_accuracy_interval[0] < own.balanced_accuracy < own.balanced_accuracy_interval[1]
    gained = [name for point in report.curve for name in point.types_gained]
    assert sorted(gained) == [f"type {t}" for t in range(8)]
    assert len(own.types_gained) <= 3
    assert not set(map(family, report.genes_to_add[:4])) & set(map(family, report.panel))


def test_withheld_cells_have_no_say_in_the_size():
    adata, options = planted_counts(types=6), {"k": "auto", "labels": "cell_type", "test_fraction": 0.5}
    first = select(adata, **options)
    test = (first.split["part"] == "test").to_numpy()
    adata.obs.loc[test, "cell_type"] = np.random.default_rng(0).permutation(adata.obs["cell_type"][test])
    assert select(adata, **options).panel == first.panel


def test_a_confused_pair_names_the_gene_that_fixes_it_or_says_that_there_is_none():
    adata = planted_counts(cells=480, donors=None)
    adata.obs["cell_type"] = adata.obs["cell_type"].where(np.arange(480) % 8 != 0, "twin of 0")
    pairs = evaluate(adata, ["gene0", "gene3"], labels="cell_type").report.confused_pairs
    found = {frozenset((pair.first, pair.second)): pair for pair in pairs}
    fixable, hopeless = found[frozenset(("type 2", "type 3"))], found[frozenset(("type 0", "twin of 0"))]
    assert family(fixable.gene) in (2, 3)
    assert fixable.gain_interval[0] > 0.3
    assert fixable.first_as_second + fixable.second_as_first == round(240 * fixable.share)
    assert (fixable.first_cells, hopeless.first_cells, hopeless.gene) == (120, 60, None)
    assert hopeless.interval[0] < hopeless.share == pytest.approx(0.5, abs=0.15)


@pytest.fixture(scope="module")
def with_a_programme():
    """Type 3 has one marker only. Genes 30 to 33 rise together in any type, and are worth more than a marker."""
    adata, random = planted_counts(donors=None), np.random.default_rng(2)
    values = adata.X.toarray()
    values[:, 10:12] = random.poisson(2, (300, 2))
    values[:, 30:34] = random.poisson(np.where(random.random((300, 1)) < 0.5, 25, 0.2), (300, 4))
    adata.X = values
    return adata


def test_backups_are_substitutes_and_replace_pairs_them_truthfully(with_a_programme):
    adata = with_a_programme
    run = evaluate(adata, ["gene0", "gene3", "gene6", "gene9"], labels="cell_type", out="run")
    backups = {gene.gene: sorted(gene.backups) for gene in run.report.genes}
    assert backups == {
        "gene0": ["gene1", "gene2"],
        "gene3": ["gene4", "gene5"],
        "gene6": ["gene7", "gene8"],
        "gene9": [],
    }
    mended = genepanel.replace("run", ["gene9", "gene6", "gene0"], reference=adata).report
    assert list(map(family, mended.panel[:3])) == [0, 1, 2]
    swaps = [(one.old, one.new, one.substitute) for one in mended.replacements]
    assert swaps == list(
        zip(["gene0", "gene6", "gene9"], np.array(mended.panel)[[0, 2, 3]], [True, True, False], strict=True)
    )
    assert f"{mended.panel[2]} replaces gene6" in str(mended.notes)
    assert "gene9 has no substitute" in str(mended.warnings)
    assert all({0, 1, 2} <= set(map(family, panel)) for panel in mended.folds.panels)


def test_every_gene_has_a_true_reason(with_a_programme):
    evaluate(with_a_programme, ["gene9", "gene0", "gene30"], labels="cell_type", out="run")
    table = pd.read_csv("run/panel.tsv", sep="\t", keep_default_na=False).set_index("gene")
    assert table.loc["gene9", "reason"] == "marks type 3"
    assert set(table.loc["gene9", "separates"].split(",")) == {f"type 3 > type {t}" for t in range(3)}
    assert table.loc["gene30", "reason"].startswith("is co-expressed with gene3")
    assert table.loc["gene30", "separates"] == ""


def test_no_figure_is_rounded_to_perfect():
    assert list(map(percent, (0, 0.001, 0.994, 0.9996, 1))) == ["0%", "under 1%", "99%", "over 99%", "100%"]
    assert list(map(decimals, (0.9996, 1.0))) == ["0.999", "1.000"]
