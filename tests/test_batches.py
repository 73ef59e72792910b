import numpy as np
import pytest
import scanpy
from planted import annotated, dense, factor_model, planted_counts, select, split_of
from scipy import sparse

from genepanel.data.combat import fit_combat
from genepanel.data.expression import Expression
from genepanel.data.folds import TRAIN
from genepanel.messages import Messages


def batched(batches, seed=0):
    random = np.random.default_rng(seed)
    count = batches.max() + 1
    values = factor_model(cells=len(batches), genes=40, noise=1, seed=seed)
    return values * random.uniform(0.6, 1.6, (count, 40))[batches] + random.normal(8, 3, (count, 40))[batches]


def corrected(values, batches, labels=None):
    combat = fit_combat(Expression.of(sparse.csr_matrix(values.astype(np.float32))), batches, labels)
    return values * combat.scales[batches] + combat.offsets[batches]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sizes", [(30, 30), (3, 8, 50, 12)])
def test_combat_matches_scanpy_when_fitted_on_everything(sizes):
    batches = np.repeat(np.arange(len(sizes)), sizes)
    values = batched(batches)
    expected = scanpy.pp.combat(annotated(values, batch=batches.astype(str)), inplace=False)
    np.testing.assert_allclose(corrected(values, batches), expected, atol=2e-3)


def test_labels_protect_a_type_that_is_commoner_in_one_batch():
    random = np.random.default_rng(0)
    batches = np.repeat([0, 1], 300)
    types = (random.random(600) < np.where(batches, 0.9, 0.1)).astype(int)
    values = random.normal(size=(600, 30)) + 4 * types[:, None] + batches[:, None] * random.normal(size=30)

    def gap(result, groups, cells=slice(None)):
        return (result[cells][groups[cells] == 1].mean(0) - result[cells][groups[cells] == 0].mean(0)).mean()

    protected = corrected(values, batches, types)
    assert gap(protected, types) == pytest.approx(4, abs=0.1)
    assert abs(gap(protected, batches, types == 1)) < 0.15
    assert gap(corrected(values, batches), types) < 2


def test_a_confounded_batch_keeps_the_biology_and_warns():
    batches = np.repeat([0, 1, 2, 3], 40)
    values = batched(batches)
    values[batches >= 2, 0] += 50
    messages = Messages()
    adata = annotated(values, batch=batches, kind=batches // 2)
    cells = split_of(adata, messages, batch="batch", labels="kind", values="log").train
    means = np.array([dense(cells.expression)[cells.batches.codes == batch].mean(0) for batch in range(4)])
    assert means[2, 0] - means[0, 0] > 40
    assert np.abs(means[0] - means[1]).mean() < 0.2
    assert "confounded" in messages.warnings[0]


def test_a_one_sample_batch_is_left_alone_and_named():
    batches = np.repeat([0, 1], 30)
    values = batched(batches)
    lone = np.flatnonzero(split_of(annotated(values)).sample.reference_parts == TRAIN)[0]
    names = np.where(np.arange(60) == lone, "lone", batches.astype(str))
    messages = Messages()
    split = split_of(annotated(values, batch=names), messages, batch="batch", values="log")
    np.testing.assert_allclose(dense(split.train.expression)[0] + split.mean, values[lone], atol=1e-4)
    assert np.isfinite(dense(split.test.expression)).all()
    assert "lone" in messages.warnings[0]


@pytest.mark.parametrize(("size", "said", "adjusted"), [(60, "from their own cells", True), (5, "uncorrected", False)])
def test_a_batch_unseen_in_training(size, said, adjusted):
    batches = np.repeat(np.arange(6), size)
    messages = Messages()
    split = split_of(annotated(batched(batches), d=batches), messages, batch="d", split_by="d", values="log")
    assert (np.abs(dense(split.test.expression).mean(0)).mean() < 0.3) == adjusted
    assert any(said in text for text in messages.notes + messages.warnings)


@pytest.mark.parametrize("labels", [None, "cell_type"])
def test_a_gene_that_only_marks_a_batch_gains_nothing(labels):
    random = np.random.default_rng(0)
    adata = planted_counts(cells=600)
    # The batch even predicts the type, so its marker would help a careless selector twice over.
    second = random.random(600) < np.where(np.arange(600) % 4 < 2, 0.8, 0.2)
    values = adata.X.toarray()
    values[:, 57:] = random.poisson(np.where(second, 30, 0)[:, None], (600, 3))
    adata.X, adata.obs["batch"] = values, second
    markers, k = {"gene57", "gene58", "gene59"}, 13 if labels else 5  # the types have 12 true markers
    assert markers & set(select(adata, k=k, labels=labels).panel)
    run = select(adata, k=k, labels=labels, batch="batch", report=True, trials=2)
    assert not markers & set(run.panel)
    assert set(run.report.imputation.loss_by_batch) == {"False", "True"}
