import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import annotated, factor_model, planted_counts, split_of

from genepanel.models.inputs import PanelInputs
from genepanel.papers.error_curve import error_curve
from genepanel.papers.simulated import Tasks, responses, win_shares
from genepanel.selection.methods.greedy import Greedy
from genepanel.selection.methods.variance import Variance

SMALL = ("--trials", 1, "--random-panels", 2, "--out", "out")
CPU = torch.device("cpu")


def results():
    return pd.read_csv("out/results.tsv", sep="\t").set_index(["method", "k"])


def count_calls(monkeypatch, kind, failure=None):
    calls, select = [], kind.select

    def counted(self, problem, k, seed, tick):
        calls.append(k)
        if failure:
            raise failure
        return select(self, problem, k, seed, tick)

    monkeypatch.setattr(kind, "select", counted)
    return calls


def test_a_ranked_method_runs_once_and_agrees_with_select(cli, reference, monkeypatch):
    calls = count_calls(monkeypatch, Greedy)
    printed = cli("compare", reference, "--k", "4,1", "--method", "greedy,forward-rae", *SMALL).stdout
    assert calls == [4, 4]  # on all cells, and without the fold
    assert len(pd.read_csv(io.StringIO(printed), sep="\t")) == len(results()) == 4
    assert results().loc[("greedy", 4), "loss"] < results().loc[("greedy", 1), "loss"] - 0.1
    assert (results()["assayed_loss"] > results()["loss"] - 0.02).all()
    assert [path.name for path in Path().iterdir()] == ["out"]
    panel = cli("select", reference, "--k", 4, "--trials", 1, "--out", "run").stdout.split()
    assert results().loc[("forward-rae", 4), "panel"].split(",") == panel
    loss = json.loads(Path("run/report.json").read_text())["imputation"]["loss"]
    assert results().loc[("forward-rae", 4), "loss"] == pytest.approx(loss, abs=1e-3)


def test_it_resumes_but_not_from_other_data(cli, monkeypatch):
    planted_counts().write_h5ad("cells.h5ad")
    command = ("compare", "cells.h5ad", "--k", 3, "--method", "greedy,variance", *SMALL)
    calls = count_calls(monkeypatch, Greedy)
    with monkeypatch.context() as patch:
        count_calls(patch, Variance, KeyboardInterrupt())
        cli(*command, status=130)
        assert not Path("out").exists()
        planted_counts(seed=1).write_h5ad("cells.h5ad")
        cli(*command, status=130)
    assert len(calls) == 2
    assert "Resumed" in cli(*command).stderr
    assert len(calls) == 3  # only its fold was left to do
    assert results()["loss"].notna().all()


def test_one_failure_is_reported_and_the_rest_go_on(cli, reference, monkeypatch):
    count_calls(monkeypatch, Greedy, ArithmeticError("it broke"))
    assert "greedy failed at k = 3" in cli("compare", reference, "--k", 3, "--method", "greedy,variance", *SMALL).stderr
    assert results()["loss"].isna().tolist() == [True, False]
    assert "it broke" in results()["error"].iloc[0]
    cli("compare", reference, "--k", 3, "--method", "greedy", "--out", "other", status=1)


@pytest.mark.parametrize("scheme", [(), ("--test-fraction", 0.2)])
def test_every_experiment_gives_its_figures(cli, scheme):
    planted_counts(cells=160, genes=16).write_h5ad("cells.h5ad")
    options = ("--labels", "cell_type", "--trials", 2, "--set", "steps=10", "--tasks", 4, "--random-panels", 2, *scheme)
    cli("compare", "cells.h5ad", "--k", 3, "--method", "gaussian-rae", "--experiment", "all", *options, "--out", "out")
    report = json.loads(Path("out/report.json").read_text())
    assert [result["name"] for result in report["results"]] == ["gaussian-rae", "gaussian-rae (one ranking)"]
    assert len(report["results"][0]["trial_losses"]) == 2
    assert len(report["experiments"]["task_errors"]["quadratic"]["gaussian-rae"]) == 4
    assert len([path for path in Path("out").glob("*.png") if path.read_bytes().startswith(b"\x89PNG")]) == 12


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--k 3,x", "--k x"),
        ("--k 3,0", "--k 0"),
        ("--k 3 --method greedy,nope", "nope is unknown"),
        ("--k 3 --test-fraction 0", "above 0"),
        ("--k 3 --experiment-k 4", "one of --k"),
        ("--k 3 --method greedy --experiment elimination", "needs bernoulli-rae"),
    ],
)
def test_bad_usage(cli, reference, arguments, said):
    assert said in cli("compare", reference, *arguments.split(), status=2).stderr


def test_each_kind_of_task_needs_its_own_terms():
    values = np.random.default_rng(0).normal(size=(500, 6)).astype(np.float32)
    pairs = np.column_stack([values[:, i] * values[:, j] for i in range(6) for j in range(i)])
    bases = {"linear": values, "quadratic": np.hstack([values, values**2]), "interaction": np.hstack([values, pairs])}
    for kind in bases:
        tasks = responses(values, kind, 5, np.random.default_rng(0))
        for name, basis in bases.items():
            exact = np.allclose(basis @ np.linalg.lstsq(basis, tasks)[0], tasks, atol=1e-3)
            assert exact == (kind in (name, "linear"))


def test_a_fuller_panel_wins_the_tasks_and_the_curve_falls():
    split = split_of(annotated(factor_model(cells=500, genes=12, factors=3)), scale=True)
    tasks = Tasks.simulate(split, "quadratic", 10, 0, CPU)
    small, large = (PanelInputs.of(split, list(range(k)), CPU) for k in (1, 8))
    errors = [
        tasks.network_errors(large, "fast", 0),
        tasks.network_errors(small, "fast", 0),
        tasks.linear_errors(large),
    ]
    assert win_shares(errors)[0].tolist() == [0.5, 1, 1]
    curve = error_curve(split, [5, 2, 9, 0], 0, CPU)
    assert 1 > curve[1] > curve[2] > curve[4] > 0


def test_the_papers_evaluators_score_like_the_fast_ones(cli, reference):
    command = ("evaluate", reference, "--panel", "-", "--labels", "donor", "--json", "--test-fraction", 0.2, "--recipe")
    fast, paper = (
        json.loads(cli(*command, r, stdin="gene0\ngene3\ngene6\n").stdout)["panels"][0] for r in ("fast", "paper")
    )
    assert paper["imputation"]["loss"] != fast["imputation"]["loss"]
    assert paper["imputation"]["loss"] == pytest.approx(fast["imputation"]["loss"], abs=0.03)
    assert paper["classification"]["accuracy"] == pytest.approx(1 / 6, abs=0.1)


def test_methods_lists_settings(cli):
    assert "teacher=tsne" in cli("methods").stdout
