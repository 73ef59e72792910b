"""What a design knows of tissue: the forecast, and a pilot."""

import json
from pathlib import Path

import numpy as np
import pytest
from planted import annotated, noise_with_labels, planted_counts, select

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
    assert f"gene{blind[3]}" in run.report.notes[0].partition("These failed there")[2]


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
        ({"pilot": annotated(np.roll(pilot_with([], []).X, 1, 1))}, "one column over"),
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
    assert 0.25 < low < high <= report["assayed"]["classification"]["balanced_accuracy"]
    page = Path("run/report.html").read_text()
    assert page.index(f"{low:.0%} to {high:.0%}") < page.index("upper bound")
    assert f"{low:.0%} to {high:.0%}" in " ".join(said.split())

    cells, random = planted_counts(seed=1), np.random.default_rng(0)
    counts = cells[:, report["panel"]].X.toarray()
    tissue = annotated(random.poisson(0.2 * (counts + 0.4 * random.permutation(counts))), report["panel"])
    labels = genepanel.annotate("run", tissue).cells["best_label"].to_numpy(str)
    assert low < (labels == cells.obs["cell_type"]).mean() < high


def test_the_forecast_finds_no_types_in_noise_and_needs_counts_and_labels():
    assert select(noise_with_labels(), k=10, labels="kind", report=True, trials=3).report.forecast.high < 0.62
    assert select(planted_counts(), k=3, report=True).report.forecast is None
