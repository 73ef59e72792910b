"""What a design knows of tissue: the objective, a pilot, the forecast and the baselines."""

import json
from pathlib import Path

import numpy as np
import pytest
from planted import annotated, noise_with_labels, planted_counts, select, type_means

import genepanel
from genepanel.errors import GenepanelError


def pilot_with(weak, dead, measured=range(20)):
    """Counts of the planted types on a platform where some markers hardly rise, and some not at all."""
    random, kind = np.random.default_rng(0), np.arange(800) % 4
    rates = np.full((800, 20), 2.0)
    rates[:, :12] = np.where(np.arange(12) // 3 == kind[:, None], 10, 0.1)
    rates[:, weak], rates[:, dead] = 1.5 + 0.4 * rates[:, weak], 0.05
    return annotated(random.poisson(rates)[:, list(measured)], [f"gene{j}" for j in measured])


def test_a_pilot_steers_to_the_markers_that_work():
    reference, options = planted_counts(genes=30), {"k": 4, "labels": "cell_type"}
    blind = [int(gene[4:]) for gene in select(reference, **options).panel]
    assert sorted(gene // 3 for gene in blind) == [0, 1, 2, 3]
    run = select(reference, pilot=pilot_with(weak=blind[:3], dead=blind[3:]), **options)
    informed = [int(gene[4:]) for gene in run.panel]
    assert sorted(gene // 3 for gene in informed) == [0, 1, 2, 3]
    assert not set(informed) & set(blind)
    assert f"gene{blind[3]}" in run.report.notes[0].partition("These probes failed in the pilot")[2]


def test_genes_that_the_pilot_lacks_stay_eligible_and_replace_heeds_it(cli, reference):
    pilot_with(weak=[0, 1], dead=[], measured=[0, 1, *range(3, 20)]).to_df().to_csv("pilot.csv")
    options = ("--k", 4, "--labels", "cell_type", "--trials", 1, "--pilot", "pilot.csv", "--out", "run")
    panel = cli("select", reference, *options).stdout.split()
    assert "gene2" in panel
    assert "The pilot (pilot.csv)" in cli("replace", "run", panel[0], "--out", "mended").stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"labels": None}, "guided by --labels"),
        ({"method": "greedy"}, "forward-rae"),
        ({"pilot": pilot_with([], [], range(5))}, "8 genes"),
        ({"pilot": annotated(np.roll(pilot_with([], []).X, 1, 1))}, "of the next column"),
        ({"pilot": annotated(np.log1p(pilot_with([], []).X))}, "raw counts"),
    ],
)
def test_a_pilot_that_cannot_help_is_refused(options, said):
    with pytest.raises(GenepanelError, match=said):
        select(planted_counts(genes=30), **{"k": 4, "labels": "cell_type", "pilot": pilot_with([], [])} | options)


def test_the_forecast_leads_the_report_and_holds_what_annotate_finds(cli, reference):
    said = cli("select", reference, "--k", 4, "--labels", "cell_type", "--trials", 1, "--out", "run").stderr
    report = json.loads(Path("run/report.json").read_text())
    low, high = report["forecast"]["low"], report["forecast"]["high"]
    assert 0.25 < low < high <= 1
    page = Path("run/report.html").read_text()
    assert page.index(f"{low:.0%} to {high:.0%}") < page.index("On reference cells")
    assert f"{low:.0%} to {high:.0%}" in " ".join(said.split())

    cells, random = planted_counts(seed=1), np.random.default_rng(0)
    counts = cells[:, report["panel"]].X.toarray()
    efficiency = np.array([0.3, 0.05, 0.2, 0.1])
    tissue = annotated(random.poisson(efficiency * (counts + 0.5 * random.permutation(counts))), report["panel"])
    labels = genepanel.annotate("run", tissue).cells["best_label"].to_numpy(str)
    assert low < (labels == cells.obs["cell_type"]).mean() < high


def test_the_forecast_finds_no_types_in_noise_and_needs_counts_and_labels():
    assert select(noise_with_labels(), k=10, labels="kind", report=True, trials=3).report.forecast.high < 0.62
    assert select(planted_counts(), k=3, report=True).report.forecast is None


def test_a_pilot_is_scored_on_cells_that_had_no_say_in_the_panel():
    reference, options = planted_counts(genes=30), {"k": 4, "labels": "cell_type", "report": True, "trials": 2}
    clear, blurred = pilot_with([], []), pilot_with(list(range(12)), [])
    good, poor = (select(reference, pilot=pilot, **options).report for pilot in (clear, blurred))
    assert good.forecast.basis == poor.forecast.basis == "pilot"
    assert good.pilot.balanced_accuracy > 0.97 > 0.9 > poor.pilot.balanced_accuracy
    assert good.forecast.low > poor.forecast.low + 0.05
    assert good.pilot.cells == pytest.approx(800 * 2 / 5, abs=5)

    withheld = options | {"test_fraction": 0.2, "report": False}
    first = select(reference, pilot=[clear, blurred], **withheld).panel
    assert select(reference, pilot=[pilot_with([0, 3], [6]), blurred], **withheld).panel == first


def test_the_samples_of_a_pilot_are_joined_by_gene(cli, reference):
    pilot = pilot_with(weak=[0, 1, 3, 5], dead=[]).to_df()
    pilot[:400].to_csv("first.csv")
    pilot.iloc[400:, ::-1].drop(columns="gene19").to_csv("second.csv")
    options = ("--k", 4, "--labels", "cell_type", "--trials", 2, "--pilot", "first.csv", "--pilot", "second.csv")
    result = cli("select", reference, *options, "--out", "run")
    assert {"gene2", "gene4"} <= set(result.stdout.split())
    assert "has 19 of the reference's genes" in " ".join(result.stderr.split())
    assert json.loads(Path("run/report.json").read_text())["pilot"]["cells"] == 800


def test_the_forecast_does_not_follow_a_shallow_reference():
    deep = planted_counts(cells=1200)
    shallow = annotated(np.random.default_rng(0).binomial(deep.to_df().astype(int), 0.04), **deep.obs)
    reports = [select(data, k=8, labels="cell_type", report=True, trials=3).report for data in (deep, shallow)]
    assert reports[1].assayed.classification.balanced_accuracy < 0.7 < 0.85 < reports[1].forecast.high
    assert reports[1].forecast.high == pytest.approx(reports[0].forecast.high, abs=0.08)


def test_a_reference_with_coordinates_needs_no_allowance_for_another_platform():
    cells, options = planted_counts(), {"k": 4, "labels": "cell_type", "report": True}
    assert select(cells, **options).report.options.items() >= {"in_situ": False, "detection": 0.5}.items()
    cells.obsm["spatial"] = np.random.default_rng(0).random((len(cells), 2))
    report = select(cells, **options).report
    assert report.options.items() >= {"in_situ": True, "detection": 1}.items()
    assert report.forecast.basis == "in situ reference"
    assert select(cells, **options, in_situ=False).report.forecast.basis == "simulation"
    assert select(cells, **options, detection=0.3).report.options["detection"] == 0.3


@pytest.mark.parametrize("seed", range(3))
def test_two_markers_with_the_same_noise_count_as_one(seed):
    """Genes 0 to 2 are the better markers alone, but they rise and fall together within each type."""
    random, kind = np.random.default_rng(seed), np.arange(1000) % 2
    values = random.normal(size=(1000, 12))
    values[:, :3] = 1.3 * kind[:, None] + random.normal(size=(1000, 1)) + 0.05 * values[:, :3]
    values[:, 3:5] += 1.0 * kind[:, None]
    options = {"k": 3, "labels": "kind", "values": "scaled", "label_weight": 100, "in_situ": True}
    assert {"gene3", "gene4"} < set(select(annotated(values, kind=kind), **options).panel)
    assert set(select(annotated(values, kind=kind), **options, set="shrinkage=1").panel) == {"gene0", "gene1", "gene2"}


@pytest.mark.parametrize("seed", range(4))
def test_a_type_of_three_cells_wins_no_slot_for_noise(seed):
    cells = planted_counts(genes=600, seed=seed, donors=0)
    cells.obs["cell_type"] = np.where(np.isin(np.arange(300), [0, 4, 8]), "tiny", cells.obs["cell_type"])
    assert all(int(gene[4:]) < 12 for gene in select(cells, k=8, labels="cell_type").panel)


@pytest.mark.parametrize("seed", range(4))
def test_a_gene_that_holds_only_a_batch_effect_wins_no_slot(seed):
    random, kind, batch = np.random.default_rng(seed), np.arange(1200) % 6, np.arange(1200) // 600
    rates = np.full((1200, 200), 0.3)
    rates[:, :18] = np.where(np.arange(18) // 3 == kind[:, None], 4, 0.2)
    rates[:, -5:] = np.where(batch, 20, 2)[:, None]
    cells = annotated(random.poisson(rates * random.gamma(5, 0.2, rates.shape)), batch=batch)
    assert all(int(gene[4:]) < 195 for gene in select(cells, k=20, batch="batch").panel)


def test_baselines_obey_the_constraints_of_the_panel():
    cells = planted_counts(genes=120)
    options = {"budget": 30, "include": ["gene50"], "exclude": ["gene0"], "labels": "cell_type", "report": True}
    run = select(cells, k=7, **options)
    assert [baseline.name for baseline in run.report.baselines] == ["variance", "random", "markers"]
    for genes in (baseline.panel for baseline in run.report.baselines):
        assert len(set(genes)) == 7
        assert "gene50" in genes
        assert "gene0" not in genes
        assert type_means(cells, run)[genes].sum(axis=1).max() <= 30
