import numpy as np
import pytest
import torch
from planted import annotated, dataset_of, dense, factor_model, planted_counts, select
from sklearn import metrics

from genepanel.data.profiles import Profiles
from genepanel.models.training import Schedule, squared_error, train_stack
from genepanel.readers.columns import Groups
from genepanel.scoring.bootstrap import Bootstrap, interval
from genepanel.scoring.classification import confusion_matrix, most_confused
from genepanel.scoring.imputation import FAST, Imputation
from genepanel.scoring.inputs import assayed_inputs, reference_inputs
from genepanel.scoring.panel_genes import linear_gains
from genepanel.scoring.structure import Structure, normalised_mutual_information
from genepanel.selection.stability import Roles, adjusted_rand, jaccard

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
    report = select(planted_counts(genes=120), k=4, labels="cell_type", report=True).report
    assert [baseline.name for baseline in report.baselines] == ["variance", "random"]
    assert report.classification.accuracy > 0.97 > report.baselines[1].classification.accuracy
    (gap,) = [d for d in report.differences if (d.second, d.score) == ("random", "imputation.loss")]
    assert gap.difference == pytest.approx(report.imputation.loss - report.baselines[1].imputation.loss)
    assert gap.interval[0] < gap.difference < gap.interval[1] < -0.05
    assert not report.warnings


def test_the_loss_is_the_error_on_other_genes_over_the_total_variance():
    dataset, panel = dataset_of(annotated(factor_model(cells=2000))), [2, 7, 11]
    imputation, inputs = Imputation(dataset, 0, CPU), reference_inputs(dataset, panel, CPU)
    errors = imputation.errors(next(imputation.fit([inputs]))[1], inputs)
    train, test = dense(dataset.train.expression), dense(dataset.test.expression)
    guess = test[:, panel] @ np.linalg.lstsq(train[:, panel], train)[0]
    assert errors.loss(dataset.test.weights) == pytest.approx(
        np.square(test - guess).sum() / np.square(test).sum(), rel=0.01
    )
    assert errors.correlation[0] == pytest.approx(np.corrcoef(test[:, 0], guess[:, 0])[0, 1], abs=0.01)
    assert errors.explained_by_gene()[0] == pytest.approx(metrics.r2_score(test[:, 0], guess[:, 0]), abs=0.02)
    assert errors.explained_by_gene()[panel].tolist() == [1, 1, 1]


def test_the_network_imputes_what_a_line_cannot():
    cause = np.random.default_rng(0).uniform(-2, 2, 600)
    run = select(annotated(np.column_stack([cause, cause**2, np.cos(2 * cause)])), k=1, report=True, values="scaled")
    assert run.report.imputation.loss < 0.03
    assert run.report.imputation.linear_loss > 0.3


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
    labels, known, weights = Groups(["a", "b", "c"], truth), np.flatnonzero(truth >= 0), random.uniform(1, 9, 200)
    bootstrap, right = Bootstrap(weights, 0), 1.0 * (truth == guess)
    seen = {"y_true": truth[known], "y_pred": guess[known], "sample_weight": weights[known]}
    assert bootstrap.mean(right[known], known)[0] == pytest.approx(metrics.accuracy_score(**seen))
    assert bootstrap.balanced_mean(right, labels)[0] == pytest.approx(metrics.balanced_accuracy_score(**seen))
    np.testing.assert_allclose(confusion_matrix(labels, guess, weights), metrics.confusion_matrix(**seen))
    assert most_confused(np.array([[8, 2, 0], [0, 5, 0], [0, 3, 1]]), 5) == [(2, 1, 0.75), (0, 1, 0.2)]


def test_a_bootstrap_interval_is_as_wide_as_theory_says():
    low, high = interval(Bootstrap(np.ones(400), 0).mean(np.arange(400) % 2, np.arange(400)))
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.15)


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
    assert (structure.overlap(2 * points).mean(), structure.agreement(2 * points)) == (1, pytest.approx(1))
    assert structure.overlap(others).mean() == pytest.approx(15 / 599, abs=0.01)
    assert structure.agreement(others) < 0.15


def test_as_assayed_inputs_are_thinned_counts_that_ignore_other_genes():
    dataset = dataset_of(planted_counts())
    alone, beside = (assayed_inputs(dataset, panel, 0.25, 0, CPU) for panel in ([30], [2, 30]))
    assert torch.equal(alone.test[:, 0], beside.test[:, 1])
    thinned = np.expm1(alone.train.numpy() * alone.spread + alone.mean)
    assert thinned.mean() == pytest.approx(dataset.train.counts.columns([30]).mean() / 4, rel=0.15)


def test_a_faint_marker_scores_worse_as_assayed_and_its_type_is_named():
    adata = planted_counts(cells=900, genes=12, types=3)
    values = adata.X.toarray()
    values[:, 3:9] = 0
    values[1::3, 3] = 1
    adata.X = values
    report = select(adata, k=2, labels="cell_type", detection=0.3, report=True).report
    assert report.classification.balanced_accuracy > 0.97
    typing = report.assayed.classification
    assert typing.balanced_accuracy < 0.85
    assert (typing.recall[0].type, typing.most_confused[0].taken_for) == ("type 1", "type 2")
    assert [point.k for point in report.curve] == [1, 2]
    assert report.curve[0].balanced_accuracy < report.curve[1].balanced_accuracy == typing.balanced_accuracy


def test_equivalent_genes_are_no_disagreement():
    roles = Roles(range(5), np.array([[1, 0, 0], [3, 0.1, 0], [0, 1, 0], [0, 0, 1], [1, 0.1, 0]]))
    assert roles.jaccard([0, 2], [1, 2]) == 1
    assert roles.jaccard([0, 2], [1, 3]) == roles.jaccard([0, 2], [1, 4]) == pytest.approx(1 / 3)


def test_gains_add_up_to_the_linear_fit_and_a_copy_gains_nothing():
    values = factor_model()
    values[:, 9] = values[:, 4]
    cells = dataset_of(annotated(values)).train
    gains, x = linear_gains(cells, [4, 9, 1, 2]), dense(cells.expression)
    explained = np.square(x[:, [4, 1, 2]] @ np.linalg.lstsq(x[:, [4, 1, 2]], x)[0]).sum() / np.square(x).sum()
    assert gains[1] == 0
    assert gains.sum() == pytest.approx(explained, rel=1e-4)


def test_markers_are_named_and_noise_is_not():
    profiles = Profiles(dataset_of(planted_counts(), labels="cell_type"), 0)
    assert [profiles.marked(gene) for gene in (0, 7, 30)] == [["type 0"], ["type 2"], []]


def test_a_network_does_not_depend_on_its_company():
    stream = torch.Generator().manual_seed(0)
    inputs = torch.randn(2, 200, 3, generator=stream)
    targets = inputs[0].square()

    def fit(x):
        stack = train_stack(
            (x[:, :150], targets[:150]), (x[:, 150:], targets[150:]), 3, squared_error, FAST, [0] * len(x)
        )
        return stack(x)[-1]

    torch.testing.assert_close(fit(inputs), fit(inputs[1:]), atol=1e-3, rtol=0)


def test_training_keeps_every_tensor_on_the_device():
    data = torch.empty(2, 50, 3, device="meta"), torch.empty(50, 4, device="meta")
    stack = train_stack(data, data, 4, squared_error, Schedule((8,), 0.01, 10, 1, 2, averaged=True), [0, 1])
    assert all(parameter.is_meta for parameter in stack.parameters())
