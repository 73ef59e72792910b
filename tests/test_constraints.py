import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import (
    annotated,
    factor_model,
    listed,
    planted_counts,
    problem_of,
    profiles_of,
    select,
    type_means,
)

import genepanel
from genepanel.errors import GenepanelError
from genepanel.selection.feasibility import Reserve
from genepanel.selection.importance import gene_importances


def graded_counts(seed=0, genes=40):
    """The markers of each type range from bright to faint, and so do the other genes."""
    adata = planted_counts(genes=genes, seed=seed)
    kept = np.tile([1, 0.4, 0.15], genes)[:genes]
    adata.X = np.random.default_rng(seed).binomial(adata.X.toarray().astype(int), kept).astype(np.float32)
    return adata


@pytest.mark.parametrize("seed", range(24))
def test_a_budget_and_marker_counts_are_met_or_truly_impossible(seed):
    random = np.random.default_rng(seed)
    adata = graded_counts(seed, genes=15)
    k, budget, markers = int(random.integers(2, 7)), random.uniform(1, 30), int(random.integers(2))
    include = list(random.permutation(adata.var_names)[: random.integers(2)])
    means = type_means(adata, select(adata, k=1, method="variance"))
    marks = pd.DataFrame(profiles_of(adata).contrast > 0, columns=adata.var_names)

    def meets(panel):
        columns = [int(gene[4:]) for gene in panel]
        return (
            means.to_numpy()[:, columns].sum(1).max() <= budget and marks.to_numpy()[:, columns].sum(1).min() >= markers
        )

    options = {"budget": budget, "min_markers": markers, "include": listed("in", include) if include else None}
    if not any(meets(panel) for panel in combinations(adata.var_names, k) if set(include) <= set(panel)):
        with pytest.raises(GenepanelError, match=r"--budget|--min-markers"):
            select(adata, k=k, labels="cell_type", **options)
        return
    report = select(adata, report=seed < 4, k=k, labels="cell_type", trials=2, test_fraction=0, **options).report
    for panel in (report.panel, *report.stability.trials):
        assert len(set(panel)) == k
        assert set(include) <= set(panel)
        assert meets(panel)
    (use,) = [use for use in report.constraints if use.constraint.startswith("--budget")]
    assert use.slack == pytest.approx(budget - means[report.panel].sum(axis=1).max(), abs=1e-3)


def test_a_budget_holds_in_a_large_panel_and_in_clusters():
    report = select(graded_counts(genes=200), k=90, budget=70, report=True, test_fraction=0).report
    assert len(set(report.panel)) == 90
    assert 50 < max(report.loads.values()) <= 70
    assert "cluster 1" in report.loads


def test_under_a_budget_several_faint_markers_beat_one_bright_gene(monkeypatch):
    random = np.random.default_rng(0)
    kind = np.arange(600) % 8
    bright = np.where(kind < 4, 9.2, 0.3)
    faint = np.array([np.where(kind >> bit & 1, 3, 0.05) for bit in range(3)]).T
    rates = np.column_stack([bright, faint, np.full((600, 10), 0.05), np.full((600, 5), 30)])
    adata = annotated(random.poisson(rates), cell_type=kind)
    options = {"k": 3, "labels": "cell_type", "budget": 10}
    assert set(select(adata, **options).panel) == {"gene1", "gene2", "gene3"}
    monkeypatch.setattr(Reserve, "value_for_budget", lambda self, slots: 1.0)
    monkeypatch.setattr("genepanel.selection.methods.forward_rae._Search.polish", lambda self, panel, tick: panel)
    assert "gene0" in select(adata, **options).panel


def test_backups_meet_the_constraints_and_come_from_the_same_type(cli):
    adata = graded_counts()
    options = {"budget": 30, "min_markers": 1, "exclude": listed("out", ["gene1"]), "labels": "cell_type"}
    run = select(adata, k=4, report=True, **options)
    means = type_means(adata, run)
    for gene in run.report.genes:
        assert gene.backups
        assert gene.swap_costs[0] < gene.loss_without
        for backup in gene.backups:
            assert backup not in ("gene1", *run.panel)
            assert int(backup[4:]) // 3 == int(gene.gene[4:]) // 3
            assert means[[backup, *set(run.panel) - {gene.gene}]].sum(axis=1).max() <= 30


def test_losses_and_swap_costs_agree_with_refitting():
    values = factor_model(cells=2000, genes=10, noise=1)
    x, panel = values - values.mean(0), [1, 4, 8]

    def loss(genes):
        return np.square(x - x[:, genes] @ np.linalg.lstsq(x[:, genes], x)[0]).sum() / np.square(x).sum()

    others = [other for other in range(10) if other not in panel]
    for gene, worth in zip(panel, gene_importances(problem_of(values), panel, [others] * 3), strict=True):
        rest = [other for other in panel if other != gene]
        assert worth.loss_without == pytest.approx(loss(rest) - loss(panel), abs=2e-3)
        # What the gene would still add beside each backup.
        costs = [min(loss([*rest, other]) - loss([*panel, other]), worth.loss_without) for other in others]
        assert worth.swap_costs == pytest.approx(costs, abs=2e-3)


def test_a_stock_panel_beyond_the_rank_is_complemented():
    random = np.random.default_rng(0)
    causes = random.normal(size=(100, 6))
    stock = causes[:, :4] @ random.normal(size=(4, 300))
    values = np.hstack([stock, 3 * stock[:, :20], np.tile(causes[:, 4:], 10)]) + 0.2 * random.normal(size=(100, 340))
    include = listed("stock", [f"gene{j}" for j in range(300)])
    for method in ("forward-rae", "greedy"):
        run = select(annotated(values), k=302, include=include, method=method, report=method == "greedy")
        assert sorted((int(gene[4:]) >= 320, int(gene[4:]) % 2) for gene in run.panel[300:]) == [(True, 0), (True, 1)]


def test_an_included_gene_survives_the_filter_and_an_absent_one_comes_last(cli):
    adata = planted_counts()
    adata.X = adata.X.toarray() * (np.arange(60) != 50)
    adata.write_h5ad("cells.h5ad")
    command = (
        "select",
        "cells.h5ad",
        "--k",
        4,
        "--trials",
        2,
        "--max-candidates",
        5,
        "--include",
        "in",
        "--out",
        "run",
    )
    listed("in", ["GFP", "gene50"])
    assert "GFP" in cli(*command, status=1).stderr
    panel = cli(*command, "--ignore-missing").stdout.split()
    assert (len(panel), panel[0], panel[-1]) == (4, "gene50", "GFP")
    assert list(pd.read_csv("run/panel.tsv", sep="\t")["status"]) == ["included", "chosen", "chosen", "unscored"]
    assert len(json.loads(cli("evaluate", "run", "--json").stdout)["panels"][0]["panel"]) == 3


def test_priorities_tip_the_choice():
    adata = planted_counts()
    for kind in range(4):
        (gene,) = select(adata, k=1, labels="cell_type", type_weight=[f"TYPE {kind}=5"]).panel
        assert int(gene[4:]) // 3 == kind
    plain = int(select(adata, k=3).panel[0][4:])
    twin = f"gene{plain // 3 * 3 + (plain + 1) % 3}"
    preferred = select(adata, k=3, prefer=listed("liked", [twin, "gene40"])).panel
    assert twin in preferred
    assert "gene40" not in preferred


def test_a_focus_gene_is_imputed_well_without_being_measured():
    values = factor_model(cells=400, genes=20, factors=3)
    values[:, :2] = 0.2 * np.random.default_rng(5).normal(size=(400, 1)) + 0.01 * values[:, :2]
    options = {"k": 2, "exclude": listed("pathway", ["gene0"])}
    assert "gene1" not in select(annotated(values), **options).panel
    assert "gene1" in select(annotated(values), focus="pathway", **options).panel


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("--include a --exclude a", 1, "--include and --exclude conflict over gene0, gene3"),
        ("--include a --max-mean 5", 1, "--include and --max-mean 5 conflict over gene0, gene3"),
        ("--include a --budget 5", 1, "They sum to"),
        ("--include a --k 1", 1, "--include has 2 genes"),
        ("--candidates a", 1, "--candidates excludes 58"),
        ("--min-mean 100", 1, "--min-mean 100 excludes 60"),
        ("--min-mean 3 --max-mean 2", 2, "is above --max-mean"),
        ("--budget 0.1", 1, "no 3 genes fit --budget 0.1"),
        ("--min-markers 4", 1, "type 0 has 3"),
        ("--budget 9 --values linear", 1, "needs raw counts"),
        ("--budget 9 --method greedy", 2, "greedy does not support --budget"),
        ("--type-weight type9=2", 1, "not a cell type"),
        ("--type-weight 2", 2, "TYPE=WEIGHT"),
    ],
)
def test_a_clash_is_named(cli, reference, arguments, status, said):
    listed("a", ["gene0", "gene3"])
    assert said in cli("select", reference, "--k", 3, "--labels", "cell_type", *arguments.split(), status=status).stderr


def test_replace_keeps_the_rest_and_never_brings_a_failed_gene_back(cli, reference):
    options = ("--k", 4, "--labels", "cell_type", "--trials", 1, "--test-fraction", 0, "--min-markers", 1)
    first = cli("select", reference, *options, "--exclude", listed("out", ["gene30"]), "--out", "a").stdout.split()
    Path("out").unlink()
    second = cli("replace", "a", first[1].upper(), "--out", "b").stdout.split()
    third = cli("replace", "b", second[1], "--out", "c").stdout.split()
    assert all(panel[:1] + panel[2:] == first[:1] + first[2:] for panel in (second, third))
    assert len({first[1], second[1], third[1]}) == 3
    assert "--min-markers 1 cannot be met" in cli("replace", "c", third[1], status=1).stderr
    assert "is not in the panel" in cli("replace", "a", "gene44", status=1).stderr


def test_a_rescored_run_keeps_its_constraints_and_its_unscored_genes(cli, reference):
    options = ("--include", listed("in", ["GFP"]), "--exclude", listed("out", ["gene0", "gene1"]), "--ignore-missing")
    panel = cli(
        "select", reference, "--k", 3, "--labels", "cell_type", "--trials", 1, "--budget", 30, *options, "--out", "a"
    ).stdout
    cli("evaluate", "a", "--out", "b")
    assert Path("b/panel.txt").read_text() == panel
    assert cli("replace", "b", panel.split()[0], "--out", "c").stdout.split()[1:] == panel.split()[1:]
    report = json.loads(Path("c/report.json").read_text())
    assert report["options"]["budget"] == 30
    assert report["lists"]["exclude"] == ["gene0", "gene1"]
    assert report["lists"]["drop"] == panel.split()[:1]


def test_included_genes_do_not_pass_for_stability():
    stock = listed("stock", [f"gene{j}" for j in range(30)])
    run = select(planted_counts(), k=32, include=stock, method="random", trials=2, report=True)
    stability = run.report.stability
    assert (
        stability.recurrence == np.mean([gene in trial for gene in run.panel[30:] for trial in stability.trials]) < 0.5
    )
    assert stability.jaccard > 0.85


@pytest.mark.parametrize("option", ["include", "exclude", "candidates", "prefer", "focus"])
def test_repeated_gene_lists_are_joined(cli, reference, option):
    first, second = ["gene0", "gene20", "gene21"], ["gene21", "gene3", "gene30"]
    files = f"--{option}", listed("a.txt", first), f"--{option}", listed("b.txt", second)
    common = "select", reference, "--k", 5, "--trials", 1
    panel = cli(*common, *files, "--out", "run").stdout
    assert panel == cli(*common, f"--{option}", listed("both.txt", first + second), "--no-report").stdout
    report = json.loads(Path("run/report.json").read_text())
    assert report["lists"] == {option: ["gene0", "gene20", "gene21", "gene3", "gene30"]}
    assert report["options"][option] == [str(Path(name).absolute()) for name in ("a.txt", "b.txt")]
    for lists in (["a.txt", "b.txt"], [Path("a.txt"), *second], [first, second]):
        assert select(reference, k=5, **{option: lists}).panel == panel.split()
    assert (
        "c.txt has genes that" in cli(*common, *files, f"--{option}", listed("c.txt", ["gene1", "x"]), status=1).stderr
    )


def test_a_run_among_joined_lists_is_still_kept_from_its_scored_cells(reference):
    earlier = select(reference, k=3, method="random", trials=3, report=True)
    run = select(reference, k=6, include=[earlier, ["gene40"]], trials=3, report=True)
    assert run.panel[:4] == [*earlier.panel, "gene40"]
    assert [panel[:3] for panel in run.report.folds.panels] == earlier.report.folds.panels != [earlier.panel] * 3


@pytest.mark.parametrize("option", ["--metadata", "--out"])
def test_an_option_for_one_file_refuses_two(cli, reference, option):
    assert "takes one path" in cli("select", reference, "--k", 3, option, "a", option, "b", status=2).stderr


def test_a_type_that_is_rare_in_every_condition_still_counts_towards_crowding():
    adata = planted_counts(cells=400, donors=0)
    adata.X = adata.X.toarray()
    adata.obs["condition"] = np.repeat(["control", "treated"], 200)
    rare = [0, 1, 2, 397, 398, 399]
    adata.obs.loc[adata.obs_names[rare], "cell_type"] = "red blood cell"
    adata.X[rare, 50] = 1000
    options = {"k": 5, "labels": "cell_type", "condition": "condition", "keep_abundant": True}
    report = select(adata, include=["gene50"], report=True, **options).report
    assert report.genes[0].peak_expression == pytest.approx(1000)
    assert {"red blood cell", "type 0, control", "type 0, treated"} <= set(report.loads)
    with pytest.raises(genepanel.GenepanelError, match="budget"):
        select(adata, include=["gene50"], budget=500, **options)
