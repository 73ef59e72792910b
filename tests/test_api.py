import json

import numpy as np
import pandas as pd
import pytest
from planted import planted_counts
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import genepanel
from genepanel.cli.app import app


@pytest.mark.parametrize("dense", [False, True])
def test_the_callers_data_is_unchanged_unless_annotation_is_asked_for(dense):
    adata = planted_counts()
    adata.X = adata.X.toarray() if dense else adata.X
    before = adata.copy()
    options = {"labels": "cell_type", "batch": "donor", "trials": 1, "report": False, "include": ["gene20"]}
    panel = genepanel.select(adata, 4, **options).panel
    pd.testing.assert_frame_equal(adata.to_df(), before.to_df())
    assert (list(adata.obs), list(adata.var), list(adata.uns)) == (list(before.obs), [], [])
    genepanel.select(adata, 4, annotate=True, **options)
    assert list(adata.var.query("in_panel").sort_values("panel_rank").index) == panel
    assert panel[0] == "gene20"


def test_errors_and_warnings_are_ours():
    with pytest.raises(genepanel.GenepanelError, match="Did you mean trials"):
        genepanel.select(planted_counts(), 3, trails=2)
    with pytest.warns(genepanel.GenepanelWarning, match="matches no gene"):
        genepanel.select(planted_counts(), 3, trials=1, report=False, exclude_pattern=["HLA-*"])


def test_the_api_has_every_command(cli, reference):
    commands = {command.callback.__name__ for command in app.registered_commands}
    assert commands == {name for name in genepanel.__all__ if name.islower()}
    assert genepanel.inspect(reference).model_dump() == json.loads(cli("inspect", reference, "--json").stdout)
    assert genepanel.methods()["u-tsfs"].settings["teacher"].default == "tsne"
    assert genepanel.export(["CD3D", "LYZ"]) == "CD3D\nLYZ\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "impute run cells.csv --out x.h5ad --batch nonsense",
        "impute run cells.csv --out x.h5ad --labels nonsense",
        "inspect cells.csv --test-fraction 0.3",
        "export - --device cpu",
        "export - --labels nonsense",
    ],
)
def test_a_command_takes_only_the_options_that_it_uses(cli, arguments):
    assert arguments.split()[-2] in cli(*arguments.split(), stdin="CD3D\n", status=2).stderr


def test_compare_gives_a_frame(reference):
    results = genepanel.compare(str(reference), [2, 3], method="greedy", trials=1, random_panels=2).results
    assert list(results["k"]) == [2, 3]
    assert results["loss"].is_monotonic_decreasing


def test_the_selector_works_in_a_pipeline():
    adata = planted_counts()
    pipeline = make_pipeline(genepanel.PanelSelector(k=4), LogisticRegression(max_iter=500))
    assert cross_val_score(pipeline, adata.X, adata.obs["cell_type"], cv=2).min() > 0.97
    selector = genepanel.PanelSelector(k=3, method="variance").fit(adata.to_df())
    assert list(selector.get_feature_names_out()) == list(adata.var_names[np.sort(selector.ranking_)])


def test_natural_python_arguments():
    adata, quick = planted_counts(), {"trials": 1, "report": False, "labels": "cell_type"}
    first = genepanel.select(
        adata, 2, include={"markers": ["gene30"]}, type_weight={"type 2": 5}, exclude_pattern="gene6", **quick
    )
    assert first.panel in (["gene30", "gene7"], ["gene30", "gene8"])
    assert genepanel.select(adata, 3, include=first, **quick).panel[:2] == first.panel


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    too_small = ["check_n_features_in_after_fitting", "check_estimators_dtypes", "check_fit2d_1feature"]
    expected = dict.fromkeys(too_small, "it fits under 20 samples, which genepanel refuses")
    results = check_estimator(genepanel.PanelSelector(k=1), expected_failed_checks=expected)
    assert sum(result["status"] == "passed" for result in results) > 35
    assert all("20 are needed" in str(result["exception"]) for result in results if result["status"] == "xfail")
