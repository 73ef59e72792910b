from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import annotated, dense, evaluate, factor_model, planted_counts, profiles_of, select, split_of
from scipy import sparse, stats
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from genepanel.models.classifier import fit_classifier
from genepanel.models.imputer import fit_imputer
from genepanel.models.inputs import PanelInputs, PanelValues
from genepanel.models.networks import Schedule, squared_error, train_stack
from genepanel.run.scores import most_confused
from genepanel.scoring.bootstrap import Bootstrap, interval
from genepanel.scoring.confusions import Confusions
from genepanel.scoring.imputation import Imputation
from genepanel.scoring.scorer import Outcome, PanelKey
from genepanel.scoring.structure import Structure, normalised_mutual_information
from genepanel.scoring.table import ScoreTable
from genepanel.selection.importance import linear_gains
from genepanel.selection.stability import Equivalence, adjusted_rand, jaccard

CPU = torch.device("cpu")


def test_pure_noise_scores_a_loss_near_one_and_chance_accuracy():
    random = np.random.default_rng(0)
    adata = annotated(random.normal(size=(1000, 300)), kind=random.integers(4, size=1000))
    report = select(adata, k=3, labels="kind", report=True).report
    assert report.imputation.loss == pytest.approx(1 - 3 / 300, abs=0.015)
    assert report.imputation.linear_loss == pytest.approx(1 - 3 / 300, abs=0.015)
    assert report.classification.balanced_accuracy == pytest.approx(0.25, abs=0.08)
    assert report.assayed is None


def test_real_structure_beats_the_random_baseline():
    report = select(planted_counts(genes=120), k=4, labels="cell_type", trials=5, report=True).report
    assert [baseline.name for baseline in report.baselines] == ["variance", "random", "markers"]
    assert report.classification.accuracy > 0.97 > report.baselines[1].classification.accuracy
    (gap,) = [d for d in report.differences if (d.second, d.score) == ("random", "imputation.loss")]
    assert gap.difference == pytest.approx(report.imputation.loss - report.baselines[1].imputation.loss)
    assert gap.interval[0] < gap.difference < gap.interval[1] < -0.05
    assert not report.warnings


def test_the_loss_is_the_error_on_other_genes_over_the_total_variance():
    adata, panel = annotated(factor_model(cells=2000)), [2, 7, 11]
    split, run = split_of(adata), evaluate(adata, list(adata.var_names[panel]), test_fraction=0.2, out="run")
    train, test = dense(split.train.expression), dense(split.test.expression)
    guess = test[:, panel] @ np.linalg.lstsq(train[:, panel], train)[0]
    loss = np.square(test - guess).sum() / np.square(test).sum()
    assert run.scores.imputation.linear_loss == pytest.approx(loss, rel=0.003)
    assert run.scores.imputation.loss == pytest.approx(loss, rel=0.02)
    assert run.imputation["correlation"][0] == pytest.approx(np.corrcoef(test[:, 0], guess[:, 0])[0, 1], abs=0.01)
    assert run.imputation["r2"][0] == pytest.approx(metrics.r2_score(test[:, 0], guess[:, 0]), abs=0.02)
    assert run.imputation["r2"][panel].tolist() == [1, 1, 1]


def test_the_units_impute_what_a_line_cannot():
    cause = np.random.default_rng(0).uniform(-2, 2, 600)
    run = select(annotated(np.column_stack([cause, cause**2, np.cos(2 * cause)])), k=1, report=True, values="scaled")
    assert run.report.imputation.loss < 0.03
    assert run.report.imputation.linear_loss > 0.3


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_the_loss_of_part_of_a_panel_is_that_of_the_saved_imputer(recipe):
    values = factor_model(cells=300, genes=12)
    values[:, 11], values[:, 10] = values[:, 1] ** 2, 2 * values[:, 1]
    split, genes = split_of(annotated(values)), [10, 1, 4]
    among = PanelValues.of(split, [7, *genes, 0], corrected=True)
    imputation = Imputation.of(split, recipe, among.inputs(CPU), among).part(genes)
    inputs, (errors, totals) = PanelInputs.of(split, genes, CPU), imputation.loss()
    truth, guess = dense(split.test.expression), fit_imputer(split, inputs, recipe)(inputs.test).numpy()
    np.testing.assert_allclose(errors, np.delete((truth - guess) ** 2, genes, 1).sum(1), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(totals, (truth**2).sum(1), rtol=1e-5)


@pytest.mark.parametrize(("k", "factors", "noise"), [(5, 80, 2), (60, 80, 2), (200, 150, 0.3)])
def test_the_loss_from_a_sketch_of_many_genes_is_that_of_all_of_them(k, factors, noise):
    values = factor_model(cells=500, genes=900, factors=factors, noise=noise) * np.geomspace(6, 1, 900)
    split, genes = split_of(annotated(values)), list(range(k))
    assert split.sketch.columns.shape[1] < 200
    known = PanelValues.of(split, genes, corrected=True)
    inputs, truth = known.inputs(CPU), dense(split.test.expression)
    exact = np.square(truth - fit_imputer(split, inputs, "fast")(inputs.test).numpy())[:, k:].sum()
    errors, totals = Imputation.of(split, "fast", inputs, known).loss()
    assert errors.sum() / totals.sum() == pytest.approx(exact / np.square(truth).sum(), abs=0.002)


def test_the_loss_covers_genes_that_are_no_candidates():
    adata = annotated(np.random.default_rng(0).normal(size=(400, 40)))
    assert select(adata, k=2, max_candidates=2, report=True).report.imputation.loss > 0.9


@pytest.mark.parametrize("seed", range(20))
def test_jaccard_and_rand_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    candidates = int(random.integers(1, 30))
    k = int(random.integers(1, candidates + 1))
    panels = [random.permutation(candidates)[:k].tolist() for _ in range(2)]
    masks = [np.isin(np.arange(candidates), panel) for panel in panels]
    assert jaccard(*panels) == pytest.approx(metrics.jaccard_score(*masks))
    assert adjusted_rand(*panels, candidates) == pytest.approx(metrics.adjusted_rand_score(*masks))


def test_accuracies_agree_with_scikit_learn_and_skip_unlabelled_cells():
    random = np.random.default_rng(0)
    truth, guess = random.choice([-1, 0, 1, 1, 1, 2], 200), random.integers(3, size=200)
    known, weights = truth >= 0, random.uniform(1, 9, 200)
    sample = split_of(annotated(factor_model(), kind=np.where(known, truth, np.nan)), labels="kind").sample
    key = PanelKey("panel", "panel", 1)
    outcomes = [
        Outcome(key, "reference", fold, rows, {}, {"kind": guess[None, rows]})
        for fold, rows in enumerate(np.arange(200).reshape(2, -1))
    ]
    table = ScoreTable(outcomes, replace(sample, weights=weights), 0)
    pooled = table.frame.query("fold == 'all'").groupby("metric")["value"].agg(list)
    seen = {"y_true": truth[known], "y_pred": guess[known], "sample_weight": weights[known]}
    assert pooled["accuracy"] == [pytest.approx(metrics.accuracy_score(**seen))]
    assert pooled["balanced_accuracy"] == [pytest.approx(metrics.balanced_accuracy_score(**seen))]
    assert pooled["recall"] == pytest.approx(metrics.recall_score(**seen, average=None))
    assert pooled["precision"] == pytest.approx(metrics.precision_score(**seen, average=None))
    np.testing.assert_allclose(
        table.confusion(key, "reference", "kind").frame(), metrics.confusion_matrix(**seen), 1e-6
    )
    cells = Confusions(["a", "b", "c"], sparse.csr_array([[8, 2, 0], [0, 5, 0], [0, 3, 1]]))
    pairs = most_confused(cells, cells, np.ones(3, bool))
    assert [(pair.type, pair.taken_for, pair.share) for pair in pairs] == [("c", "b", 0.75), ("a", "b", 0.2)]


def test_the_classifier_agrees_with_scikit_learn_and_is_as_sure_as_it_is_right():
    random = np.random.default_rng(0)
    kind = random.choice(3, 4000, p=[0.7, 0.2, 0.1])
    values = np.eye(3, 6)[kind] * 1.5 + random.normal(size=(4000, 6)) + random.normal(size=(4000, 1))
    split = split_of(annotated(values, kind=kind), labels="kind")
    inputs, truth = PanelInputs.of(split, range(6), CPU), split.test.labels.codes
    oracle = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(inputs.train.numpy(), split.train.labels.codes)
    confidence, best = fit_classifier(split, inputs.train, "fast")(inputs.test).softmax(1).max(1)
    assert np.mean(best.numpy() == oracle.predict(inputs.test.numpy())) > 0.96
    assert confidence.mean() == pytest.approx(np.mean(best.numpy() == truth), abs=0.04)


def test_a_coarse_type_is_found_through_its_fine_types_and_where_it_has_none():
    adata = planted_counts(cells=600, types=6, donors=0)
    fine = np.arange(600) % 6
    adata.obs["coarse"] = np.array(["a", "a", "b", "b", "b", "c"])[fine]
    adata.obs["cell_type"] = adata.obs["cell_type"].where(fine < 5)
    scores = evaluate(adata, [f"gene{3 * t}" for t in range(6)], labels=["coarse", "cell_type"]).scores
    assert {one.type: one.recall > 0.95 for one in scores.levels["coarse"].recall} == dict.fromkeys("abc", True)
    assert scores.levels["cell_type"].balanced_accuracy > 0.95


@pytest.mark.parametrize("donors", [400, 8, 5])
def test_a_bootstrap_interval_is_as_wide_as_students(donors):
    units, means = np.arange(400) % donors, np.random.default_rng(0).normal(size=donors)
    low, high = interval(Bootstrap(units, np.ones(400), 0).ratio(np.arange(400), means[units], np.ones(400)))
    assert high - low == pytest.approx(2 * stats.t.ppf(0.975, donors - 1) * stats.sem(means), rel=0.12)


@pytest.mark.parametrize("seed", range(5))
def test_nmi_agrees_with_scikit_learn(seed):
    first, noise = np.random.default_rng(seed).integers(4, size=(2, 60))
    second = first + noise // 2
    assert normalised_mutual_information(first, second) == pytest.approx(
        metrics.normalized_mutual_info_score(first, second)
    )


def test_structure_is_kept_by_the_same_points_and_lost_by_others():
    points, others = np.random.default_rng(0).normal(size=(2, 600, 3))
    structure = Structure(points, 0)
    same, other = ({name: np.mean(own[0]) for name, own in structure.compare(x).items()} for x in (2 * points, others))
    assert same == pytest.approx({"neighbour_overlap": 1, "nmi": 1})
    assert other["neighbour_overlap"] == pytest.approx(15 / 599, abs=0.01)
    assert other["nmi"] < 0.15


def test_as_assayed_inputs_are_thinned_counts_that_ignore_other_genes():
    split = split_of(planted_counts())
    alone, beside = (PanelInputs.of(split, panel, CPU, 0.25) for panel in ([30], [2, 30]))
    torch.testing.assert_close(alone.test[:, 0], beside.test[:, 1])
    thinned = np.expm1(alone.train.numpy() * alone.standardiser.spread + alone.standardiser.mean)
    assert thinned.mean() == pytest.approx(split.train.counts.columns([30]).mean() / 4, rel=0.15)


def test_a_faint_marker_scores_worse_as_assayed_and_its_type_is_named():
    adata = planted_counts(cells=900, genes=12, types=3)
    values = adata.X.toarray()
    values[:, 3:9] = 0
    values[1::3, 3] = 1
    adata.X = values
    report = evaluate(adata, ["gene0", "gene3"], labels="cell_type", detection=0.3).scores
    assert report.classification.balanced_accuracy > 0.95
    typing = report.assayed.classification
    assert typing.balanced_accuracy < 0.85
    assert (typing.recall[0].type, typing.most_confused[0].taken_for) == ("type 1", "type 2")
    assert [point.k for point in report.curve] == [1, 2, 4, 6]
    assert report.curve[0].balanced_accuracy < report.curve[1].balanced_accuracy == typing.balanced_accuracy


def test_equivalent_genes_are_no_disagreement():
    roles = Equivalence(range(5), np.array([[1, 0, 0], [3, 0.1, 0], [0, 1, 0], [0, 0, 1], [1, 0.1, 0]]))
    assert roles.jaccard([0, 2], [1, 2]) == 1
    assert roles.jaccard([0, 2], [1, 3]) == roles.jaccard([0, 2], [1, 4]) == pytest.approx(1 / 3)


def test_gains_add_up_to_the_linear_fit_and_a_copy_gains_nothing():
    values = factor_model()
    values[:, 9] = values[:, 4]
    cells = split_of(annotated(values)).train
    gains, x = linear_gains(cells, [4, 9, 1, 2]), dense(cells.expression)
    explained = np.square(x[:, [4, 1, 2]] @ np.linalg.lstsq(x[:, [4, 1, 2]], x)[0]).sum() / np.square(x).sum()
    assert gains[1] == 0
    assert gains.sum() == pytest.approx(explained, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_more_genes_than_cells_explain_all_and_no_more(seed):
    cells = split_of(planted_counts(40, 600, seed=seed)).train
    assert linear_gains(cells, list(range(100))).sum() == pytest.approx(1, abs=1e-3)


def test_markers_are_named_and_noise_is_not():
    profiles = profiles_of(planted_counts())
    assert [profiles.marked(gene) for gene in (0, 7, 30)] == [["type 0"], ["type 2"], []]


def test_a_network_does_not_depend_on_its_company():
    stream = torch.Generator().manual_seed(0)
    inputs = torch.randn(2, 200, 3, generator=stream)
    targets = inputs[0].square()

    def fit(x):
        stack = train_stack(
            (x[:, :150], targets[:150]),
            (x[:, 150:], targets[150:]),
            3,
            squared_error,
            Schedule((20,), 0.01, 64, 2, 10, averaged=True),
            [0] * len(x),
        )
        return stack(x)[-1]

    torch.testing.assert_close(fit(inputs), fit(inputs[1:]), atol=1e-3, rtol=0)


def test_training_keeps_every_tensor_on_the_device():
    data = torch.empty(2, 50, 3, device="meta"), torch.empty(50, 4, device="meta")
    stack = train_stack(data, data, 4, squared_error, Schedule((8,), 0.01, 10, 1, 2, averaged=True), [0, 1])
    assert all(parameter.is_meta for parameter in stack.parameters())
