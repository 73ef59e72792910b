import json
import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from planted import annotated, factor_model, listed, planted_counts

import genepanel
from genepanel.data import matrix

PANEL = [f"gene{3 * kind + twin}" for kind in range(6) for twin in range(2)]
pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("impute")
    planted_counts(cells=900, types=6).write_h5ad(folder / "cells.h5ad")
    genepanel.evaluate(folder / "cells.h5ad", PANEL, labels="cell_type", out=folder / "run")
    return folder / "run"


def experiment(efficiency=0.5, types=range(6)):
    adata = planted_counts(cells=600, types=6, seed=1)
    truth = adata[adata.obs["cell_type"].isin([f"type {kind}" for kind in types])].copy()
    measured = truth[:, PANEL].copy()
    measured.X = np.random.default_rng(0).poisson(measured.X.toarray() * efficiency).astype(np.float32)
    return measured, truth


def accuracy(imputed):
    return (imputed.obs["predicted_label"].astype(str) == imputed.obs["cell_type"].astype(str)).mean()


def test_the_output_has_every_gene_and_keeps_the_input(cli, run, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 1000)
    measured, truth = experiment()
    measured = anndata.concat([measured[:, ::-1], annotated(np.ones((600, 1)), ["GFP"])], axis=1, merge="first")
    measured.obsm["spatial"] = np.arange(1200.0).reshape(600, 2)
    measured.write_h5ad("fish.h5ad")
    cli("impute", run, "fish.h5ad", "--out", "imputed.h5ad")
    imputed, saved = anndata.read_h5ad("imputed.h5ad"), anndata.read_h5ad("fish.h5ad")
    assert list(imputed.var_names) == list(truth.var_names)
    assert np.corrcoef(imputed[:, "gene2"].X.ravel(), np.log1p(truth[:, "gene2"].X.toarray().ravel()))[0, 1] > 0.9
    assert accuracy(imputed) > 0.98
    assert imputed.obs["confidence"].between(1 / 6, 1).all()
    assert imputed.var.loc["gene2", "r2"] > 0.8 > 0.2 > imputed.var.loc["gene40", "r2"]
    np.testing.assert_array_equal(imputed[:, PANEL].layers["measured"].toarray(), measured[:, PANEL].X)
    np.testing.assert_array_equal(imputed.obsm["spatial"], measured.obsm["spatial"])
    pd.testing.assert_frame_equal(imputed.obs[saved.obs.columns], saved.obs)
    assert list(imputed.uns["genepanel_impute"]["measured_only"]) == ["GFP"]

    measured.to_df().rename(columns=str.upper).T.to_csv("fish.csv")
    assert "--force" in cli("impute", run, "fish.csv", "--out", "imputed.h5ad", status=1).stderr
    assert "did not write" in cli("impute", run, "fish.csv", "--out", "fish.h5ad", "--force", status=1).stderr
    cli("impute", run, "fish.csv", "--out", "imputed.h5ad", "--force")
    np.testing.assert_allclose(anndata.read_h5ad("imputed.h5ad").X, imputed.X, atol=1e-5)


def test_uneven_detection_is_corrected_without_inventing_absent_types(run):
    efficiency = np.array([0.1, 0.15, 0.2, 0.1, 2, 3, 6, 4, 5, 6, 0.5, 0.5])
    measured, _ = experiment(efficiency, types=[0, 1, 2])
    corrected = genepanel.impute(run, measured)
    assert accuracy(corrected) > 0.93 > 0.85 > accuracy(genepanel.impute(run, measured, correct_efficiency=False))
    assert corrected.obs["predicted_label"].isin(["type 3", "type 4", "type 5"]).mean() < 0.02
    np.testing.assert_allclose(corrected.var.loc[PANEL[:6], "efficiency"], efficiency[:6], rtol=0.3)


def test_a_failed_probe_means_a_refit_and_never_zeros(cli, run):
    measured, _ = experiment()
    measured[:, 2:].copy().write_h5ad("fish.h5ad")
    assert "refitted from cells.h5ad without gene0, gene1" in cli("impute", run, "fish.h5ad", "--out", "a.h5ad").stderr
    imputed = anndata.read_h5ad("a.h5ad")
    assert accuracy(imputed) > 0.95
    assert not imputed.var.loc["gene0", "in_panel"]
    np.testing.assert_allclose(genepanel.impute(run, measured, drop=["gene0", "gene1"]).X, imputed.X, atol=1e-5)

    shutil.copytree(run, "moved")
    report = json.loads((run / "report.json").read_text())
    report["input"]["paths"] = ["gone.h5ad"]
    Path("moved/report.json").write_text(json.dumps(report))
    assert "Give it with --data" in cli("impute", "moved", "fish.h5ad", "--out", "b.h5ad", status=1).stderr
    assert not Path("b.h5ad").exists()


def test_a_model_without_counts_takes_its_own_scale_and_refuses_counts(run):
    values = factor_model(cells=400, genes=20, noise=0.1) + 12
    design = genepanel.select(annotated(values[:300]), 6, trials=1, test_fraction=0, scale=True)
    imputed = genepanel.impute(design, annotated(values[300:])[:, design.panel].copy())
    assert np.abs(imputed.X - values[300:]).mean() < 0.2
    assert imputed.uns["genepanel_impute"]["accuracy_from"] == "validation"
    with pytest.raises(genepanel.GenepanelError, match="holds raw counts"):
        genepanel.impute(design, annotated(np.random.default_rng(0).poisson(values.clip(0))))
    with pytest.raises(genepanel.GenepanelError, match="holds scaled values"):
        genepanel.impute(design, annotated(values - values.mean(0)))
    with pytest.raises(genepanel.GenepanelError, match="Give the raw counts"):
        genepanel.impute(run, annotated(values))


def test_a_newer_or_damaged_model_is_refused(cli, run):
    shutil.copytree(run, "run")
    with h5py.File("run/model.h5", "r+") as root:
        root.attrs["format_version"] = 99
    command = ("impute", "run", listed("any", ["x"]), "--out", "x.h5ad")
    assert "newer genepanel" in cli(*command, status=1).stderr
    Path("run/model.h5").write_bytes(b"half")
    assert "damaged" in cli(*command, status=1).stderr


def test_a_very_large_panel_works_through_its_components(monkeypatch):
    monkeypatch.setattr("genepanel.models.inputs.MOST_INPUTS", 5)
    monkeypatch.setattr("genepanel.models.inputs.STAND_INS", 6)
    reference = planted_counts(types=6)
    assert genepanel.evaluate(reference, PANEL, labels="cell_type", out="run").model.standardiser.projection.shape == (
        12,
        6,
    )
    assert accuracy(genepanel.impute("run", experiment()[0])) > 0.98


def test_other_columns_of_a_table_neither_confuse_nor_vanish(run):
    measured, _ = experiment()
    measured.to_df().assign(x_centroid=np.linspace(0, 9.5, 600), roundness=0.5, predicted_label="mine").to_csv(
        "fish.csv"
    )
    cells = genepanel.impute(run, "fish.csv").obs
    assert (cells["x_centroid"].max(), cells["roundness"].max()) == (9.5, 0.5)
    assert set(cells["input_predicted_label"]) == {"mine"}


def test_the_noise_of_a_failed_probe_does_not_reach_the_imputation(run):
    measured, _ = experiment()
    clean = genepanel.impute(run, measured).X
    measured.X[:, 0] = np.random.default_rng(0).poisson(0.05, measured.n_obs)
    with pytest.warns(genepanel.GenepanelWarning, match="probes failed, and their counts were not used: gene0"):
        imputed = genepanel.impute(run, measured).X
    assert np.sqrt(np.square(imputed - clean).mean()) < 0.07
