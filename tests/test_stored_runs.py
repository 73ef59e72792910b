"""What users stored opens in every later version, and a run keeps its codebook."""

import json
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from planted import planted_counts

import genepanel
from genepanel.readers.features import NOT_GENES_BY_NAME
from genepanel.run.run import read_run

V1 = Path(__file__).with_name("stored") / "v1"
V2, V2_RUNS = V1.with_name("v2"), ["levels", "unlabelled"]
V3 = V1.with_name("v3")  # made from the reference of version 2
LAYOUTS = {"merlin": "merlin.csv", "rounds": "rounds.tsv"}


def test_version_1_imputes_scores_and_mends(cli):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    cli("impute", "run", "reference.csv", "--out", "imputed.h5ad")
    imputed, expected = anndata.read_h5ad("imputed.h5ad"), pd.read_csv("imputed.csv", index_col=0)
    np.testing.assert_allclose(imputed[: len(expected)].X, expected, atol=0.1)  # detection is estimated anew
    uncorrected = genepanel.impute("run", "reference.csv", correct_efficiency=False)
    np.testing.assert_allclose(uncorrected[:8].X, pd.read_csv("uncorrected.csv", index_col=0), atol=1e-3)
    assert (imputed.obs["predicted_label"].astype(str) == imputed.obs["cell_type"].astype(str)).mean() > 0.95
    assert cli("export", "run").stdout == Path("run/panel.txt").read_text()
    stored = json.loads(Path("run/report.json").read_text())
    for command in (["run"], ["reference.csv", "--panel", "run", "--labels", "cell_type", "--seed", 1]):
        report = json.loads(cli("evaluate", *command, "--json").stdout)
        assert report["folds"]["cells"] == [24]
        assert report["panels"][0]["imputation"]["loss"] == pytest.approx(stored["imputation"]["loss"], abs=0.03)
    assert cli("replace", "run", stored["panel"][0], "--out", "mended").stdout.split()[1:] == stored["panel"][1:]
    assert json.loads(Path("mended/report.json").read_text())["schema_version"] == 3


@pytest.mark.parametrize("run", [V1 / "run", *(V2 / run for run in V2_RUNS), V3 / "revised"], ids=["1", *V2_RUNS, "3"])
def test_no_stored_figure_is_lost(run):
    def is_within(old, new):
        if isinstance(old, dict):
            return all(is_within(value, new[key]) for key, value in old.items())
        return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new

    assert is_within(json.loads((run / "report.json").read_text()), read_run(run).report.model_dump(mode="json"))


@pytest.mark.parametrize("stored", [V1, V1 / "clustered"], ids=["labelled", "sampled, batched and clustered"])
def test_version_1_keeps_its_words_or_is_refused(cli, stored):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    words = {layout: Path(name).read_text() for layout, name in LAYOUTS.items()}
    for layout, expected in words.items():
        assert cli("export", "run", "--format", layout).stdout == expected
        assert cli("export", "run", "--format", layout, "--data", "reference.csv").stdout == expected
    cli("evaluate", "run", "--out", "rescored")
    assert cli("export", "rescored", "--format", "merlin").stdout == words["merlin"]
    Path("reference.csv").rename("moved.csv")
    table = pd.read_csv("moved.csv", index_col=0)
    table.assign(gene0=table["gene0"] + 1).to_csv("other.csv")
    for layout in (*words, "starfish"):
        assert "Give it with --data" in cli("export", "run", "--format", layout, status=1).stderr
        assert "is not the data" in cli("export", "run", "--format", layout, "--data", "other.csv", status=1).stderr
    assert cli("export", "run", "--format", "merlin", "--data", "moved.csv").stdout == words["merlin"]
    assert cli("export", "run").stdout == Path("run/panel.txt").read_text()


def lower_case_names(monkeypatch):
    monkeypatch.setattr("genepanel.readers.features.without_r_dots", lambda names: [name.lower() for name in names])


def other_names(monkeypatch):
    monkeypatch.setattr("genepanel.readers.features.without_r_dots", lambda names: [f"new {name}" for name in names])


def a_gene_is_taken_for_a_control(monkeypatch):
    monkeypatch.setitem(NOT_GENES_BY_NAME, "control probes", "SOX4|gene13")


def a_blank_is_taken_for_a_gene(monkeypatch):
    monkeypatch.delitem(NOT_GENES_BY_NAME, "blanks")


@pytest.mark.parametrize(
    "change", [lower_case_names, other_names, a_gene_is_taken_for_a_control, a_blank_is_taken_for_a_gene]
)
def test_stored_runs_survive_a_change_to_the_readers(cli, monkeypatch, change):
    shutil.copytree(V2, ".", dirs_exist_ok=True)
    before = genepanel.inspect("reference.csv")
    change(monkeypatch)
    assert genepanel.inspect("reference.csv") != before
    cli("evaluate", "levels", "--out", "rescored")
    assert cli("export", "rescored", "--format", "merlin").stdout == Path("levels-merlin.csv").read_text()
    table = pd.read_csv("reference.csv", index_col=0)
    table.assign(CCL5=table["CCL5"] + 1).to_csv("reference.csv")
    assert "is not the data" in cli("evaluate", "levels", status=1).stderr
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    assert cli("export", "run", "--format", "merlin").stdout == Path("merlin.csv").read_text()


def test_a_reference_that_cannot_be_read_as_before_is_refused_with_the_reason(cli, monkeypatch):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    monkeypatch.setattr("genepanel.readers.formats.text.is_identifier", lambda header: header == "gene0")
    refusal = cli("export", "run", "--format", "merlin", status=1).stderr
    assert (
        "13 genes, and the run had 120 and 14. If the file is unchanged, genepanel 0.1.0 read it differently" in refusal
    )


def test_scoring_on_other_data_keeps_the_codebook_or_is_refused(cli):
    shutil.copytree(V1 / "clustered", ".", dirs_exist_ok=True)
    first = Path("run/panel.txt").read_text().split()[0]
    table = pd.read_csv("reference.csv", index_col=0)
    genes = table.select_dtypes("number").columns
    table[genes] = np.random.default_rng(0).poisson(table[genes])
    table.drop(columns=first).to_csv("other.csv")
    command = "evaluate", "other.csv", "--panel", "run", "--ignore-missing", "--out"
    cli(*command, "kept")
    for layout, name in LAYOUTS.items():
        assert cli("export", "kept", "--format", layout).stdout == Path(name).read_text()
    Path("reference.csv").unlink()
    assert "is computed from its own reference" in cli(*command, "refused", status=1).stderr
    assert not Path("refused").exists()


def test_version_1_notices_edited_labels(cli):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    table = pd.read_csv("reference.csv", index_col=0)
    table.assign(cell_type=np.roll(table["cell_type"], 1)).to_csv("reference.csv")
    assert "have changed" in cli("export", "run", "--format", "merlin", status=1).stderr
    assert "have changed" in cli("evaluate", "run", status=1).stderr


def test_the_list_of_a_run_has_the_codebook_of_the_run(cli):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    assert cli("export", "run/panel.txt", "--format", "merlin").stdout == Path("merlin.csv").read_text()


def test_a_bare_list_is_balanced_on_all_cells_as_a_run_is(cli):
    options = "--format", "merlin", "--data", V2 / "reference.csv", "--labels", "cell_type", "--condition", "condition"
    codebook = cli("export", "-", *options, stdin=(V2 / "levels/panel.txt").read_text()).stdout
    assert codebook == (V2 / "levels-merlin.csv").read_text()


@pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
@pytest.mark.parametrize("labels", ["cell_type", None])
def test_a_run_has_one_codebook_wherever_its_reference_is(cli, labels):
    planted_counts().write_h5ad("cells.h5ad")
    planted_counts(seed=1).write_h5ad("other.h5ad")
    run = genepanel.select("cells.h5ad", 20, labels=labels, method="variance", trials=1, out="run")
    words = genepanel.export(run, "merlin")
    assert words != genepanel.export(run.panel, "merlin")
    for source in (["run"], ["run/panel.txt"], ["run", "--data", "cells.h5ad"], ["run", "--data", "other.h5ad"]):
        assert cli("export", *source, "--format", "merlin").stdout == words
    assert genepanel.export(genepanel.evaluate(run, labels="donor", out="rescored"), "merlin") == words
    with pytest.raises(genepanel.GenepanelError, match="needs a complete run"):
        genepanel.export(genepanel.evaluate(run), "merlin")
    Path("cells.h5ad").unlink()
    assert cli("export", "run", "--format", "merlin").stdout == words
    assert "codebook is fixed" in cli("export", "run", "--format", "merlin", "--seed", 1, status=2).stderr


def test_version_1_annotates_by_its_reference(cli):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    cells = genepanel.annotate("run", "reference.csv").cells
    assert (cells["best_label"].to_numpy() == pd.read_csv("reference.csv")["cell_type"]).mean() > 0.95
    Path("reference.csv").rename("moved.csv")
    assert "with --labels in its place" in cli("annotate", "run", "moved.csv", "--out", "out", status=1).stderr


@pytest.mark.parametrize(("stored", "run"), [*((V2, run) for run in V2_RUNS), (V3, "revised")], ids=[*V2_RUNS, "3"])
def test_later_versions_keep_their_codebook_without_their_reference(cli, stored, run):
    shutil.copytree(stored / run, run)
    for layout, suffix in {"merlin": "csv", "rounds": "tsv", "starfish": "json"}.items():
        assert cli("export", run, "--format", layout).stdout == (stored / f"{run}-{layout}.{suffix}").read_text()


@pytest.mark.parametrize("run", V2_RUNS)
def test_version_2_imputes_scores_and_replaces(cli, run):
    shutil.copytree(V2, ".", dirs_exist_ok=True)
    stored = json.loads(Path(run, "report.json").read_text())
    cli("impute", run, "reference.csv", "--out", "imputed.h5ad")
    imputed = anndata.read_h5ad("imputed.h5ad").to_df()
    assert imputed["CD79B"].corr(pd.read_csv("reference.csv", index_col=0)["CD79B"]) > 0.8
    cli("evaluate", run, "--out", "rescored")
    rescored = json.loads(Path("rescored/report.json").read_text())
    assert rescored["folds"]["cells"] == stored["folds"]["cells"]
    assert rescored["panels"][0]["imputation"]["loss"] == pytest.approx(stored["imputation"]["loss"], abs=0.02)
    assert cli("export", "rescored", "--format", "merlin").stdout == Path(f"{run}-merlin.csv").read_text()
    assert cli("replace", run, stored["panel"][0], "--out", "replaced").stdout.split()[1:] == stored["panel"][1:]


def test_version_2_annotates_without_its_reference(cli):
    shutil.copytree(V2 / "levels", "run")
    cells = genepanel.annotate("run", V2 / "reference.csv").cells
    assert (cells["predicted_label"].to_numpy() == pd.read_csv(V2 / "reference.csv")["cell_type"]).mean() > 0.95


def test_version_3_imputes_annotates_scores_and_is_revised_again(cli):
    shutil.copytree(V3, ".", dirs_exist_ok=True)
    shutil.copy(V2 / "reference.csv", ".")
    expected = pd.read_csv("uncorrected.csv", index_col=0)
    imputed = genepanel.impute("revised", "reference.csv", correct_efficiency=False)[:8]
    found = imputed.to_df().join(imputed.obs["confidence"])
    np.testing.assert_allclose(found, expected.drop(columns="predicted_label"), atol=1e-3)
    assert list(imputed.obs["predicted_label"]) == list(expected["predicted_label"])
    cells = genepanel.annotate("revised", "reference.csv").cells
    assert (cells["best_label"].to_numpy() == pd.read_csv("reference.csv")["cell_type"]).mean() > 0.95
    stored, rescored = read_run(Path("revised")).report, json.loads(cli("evaluate", "revised", "--json").stdout)
    assert rescored["panels"][0]["imputation"]["loss"] == pytest.approx(stored.imputation.loss, abs=0.02)
    cli("revise", "revised", "--drop", "NKG7", "--out", "again")
    books = Path("revised-merlin.csv").read_text(), cli("export", "again", "--format", "merlin").stdout
    before, after = ({row for row in book.splitlines() if not row.startswith("Blank")} for book in books)
    assert [row.partition(",")[0] for row in before ^ after] == ["NKG7"]
