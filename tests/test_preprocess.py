import numpy as np
import pytest
import scanpy
from planted import annotated, dense, factor_model, planted_counts, select, split_of
from scipy import sparse

import genepanel
from genepanel.assay.typing_model import TypingModel
from genepanel.data import matrix
from genepanel.data.components import principal_axes
from genepanel.data.expression import adjusted
from genepanel.data.folds import TEST, split_samples
from genepanel.data.profiles import Profiles
from genepanel.data.values import judge_values
from genepanel.errors import GenepanelError
from genepanel.messages import Messages


def test_counts_are_normalised_as_scanpy_does_to_the_training_median():
    adata = planted_counts()
    split = split_of(adata)
    train = split.sample.reference_parts != TEST
    scanpy.pp.normalize_total(adata, target_sum=np.median(adata.X[train].sum(1).A1))
    logged = np.log1p(adata.X.toarray())
    expected = logged[split.sample.reference_parts == TEST] - logged[train].mean(0)
    np.testing.assert_allclose(dense(split.test.expression), expected, atol=1e-5)


def kinds_of_values():
    random = np.random.default_rng(0)
    counts = random.poisson(random.gamma(0.5, 2, 200), (50, 200)).astype(float)
    per_cell = counts / counts.sum(1, keepdims=True)
    logged = np.log1p(per_cell * 1e4)
    array = random.normal(random.uniform(4, 12, 200), 0.5, (50, 200))
    return [
        (counts, "counts"),
        (per_cell * 1e6, "linear"),
        (per_cell * 150, "linear"),
        (logged, "log"),
        (np.log1p(per_cell * 150), "log"),
        (array, "log"),
        (array - 6, "log"),
        (2**array, "linear"),
        (2**array - 40, "linear"),
        ((array - array.mean(0)) / array.std(0), "scaled"),
    ]


@pytest.mark.parametrize(("values", "kind"), kinds_of_values())
def test_each_kind_of_values_is_recognised_and_logged_at_most_once(values, kind):
    assert judge_values(sparse.csr_matrix(values.astype(np.float32))).kind == kind
    normaliser = split_of(annotated(values)).normaliser
    assert normaliser.log == (kind in ("counts", "linear"))
    assert (normaliser.depth is not None) == (kind == "counts")


def test_overrides():
    adata = planted_counts()
    plain = split_of(adata, normalise=False, log=False)
    np.testing.assert_allclose(dense(plain.train.expression) + plain.mean, dense(plain.train.counts), atol=1e-5)
    assert split_of(adata, values="log").steps == []
    np.testing.assert_allclose(dense(split_of(adata, scale=True).train.expression).std(0), 1, atol=1e-4)
    with pytest.raises(GenepanelError, match="logarithm of log values"):
        split_of(adata, values="log", log=True)


def test_few_gaps_take_the_training_mean_and_many_drop_the_gene():
    values = factor_model(cells=100, genes=6) + 8
    values[::10, 1], values[::2, 4] = np.nan, np.nan
    messages = Messages()
    split = split_of(annotated(values), messages)
    assert list(split.sample.genes.names) == ["gene0", "gene1", "gene2", "gene3", "gene5"]
    train = values[split.sample.reference_parts != TEST, 1]
    np.testing.assert_allclose(dense(split.train.expression)[:, 1], np.nan_to_num(train - np.nanmean(train)), atol=1e-5)
    assert "missing in over 20%" in messages.notes[0]
    assert "missing values in 1 gene " in split.steps[0]


def test_the_split_is_70_10_20_and_ignores_labels():
    assert np.bincount(split_samples(1000, 0.2, None, 0)).tolist() == [700, 100, 200]
    assert np.bincount(split_samples(800, 0, None, 0)).tolist() == [700, 100]
    adata = planted_counts()
    assert (split_of(adata).sample.reference_parts == split_of(adata, labels="cell_type").sample.reference_parts).all()


@pytest.mark.parametrize("seed", range(4))
def test_groups_are_never_split(seed):
    adata = planted_counts(seed=seed)
    adata.obs["part"] = split_of(adata, split_by="donor", seed=seed).sample.reference_parts
    assert (adata.obs.groupby("donor")["part"].nunique() == 1).all()
    assert adata.obs["part"].nunique() == 3


@pytest.mark.parametrize("density", [0.05, 0.9])
def test_sparse_expression_behaves_as_its_dense_matrix(density, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 50)
    random = np.random.default_rng(0)
    stored = sparse.random(60, 25, density, "csr", np.float32, random)
    groups, (scales, offsets) = random.integers(3, size=60), random.normal(size=(2, 3, 25))
    rows = random.permutation(60)[:40]
    expression = adjusted(stored, groups, scales, offsets)[rows]
    truth = (stored.toarray() * scales[groups] + offsets[groups])[rows]
    right, left = (random.normal(size=(n, 4)).astype(np.float32) for n in (25, 40))
    np.testing.assert_allclose(dense(expression), truth, atol=1e-5)
    np.testing.assert_allclose(expression.times(right), truth @ right, atol=1e-4)
    np.testing.assert_allclose(expression.transposed_times(left), truth.T @ left, atol=1e-4)
    np.testing.assert_allclose(expression.variances(), truth.var(0), atol=1e-5)


def test_components_agree_with_an_exact_svd():
    expression = split_of(annotated(factor_model(genes=80))).train.expression
    exact = np.linalg.svd(dense(expression))[2][:5]
    np.testing.assert_allclose(np.abs(exact @ principal_axes(expression, 5)), np.eye(5), atol=1e-3)


def test_k_beyond_the_rank_is_refused_with_the_largest_that_works():
    adata = annotated(factor_model(cells=30, genes=60))
    with pytest.raises(GenepanelError, match="largest --k is 23"):
        select(adata, k=25)
    assert len(select(adata, k=23, trials=5, report=True).report.folds.panels[4]) == 23
    with pytest.raises(GenepanelError, match="largest --k is 5"):
        select(annotated(factor_model(noise=0)), k=6)


def test_of_features_that_share_a_symbol_the_panel_takes_one():
    adata = annotated(np.random.default_rng(0).normal(size=(80, 4)) * [9, 8, 2, 1])
    adata.var["feature_name"] = ["A", "A", "B", "C"]
    assert select(adata, k=3, method="variance", values="scaled").panel == ["A", "B", "C"]


@pytest.mark.parametrize("base", [np.e, 2, 10])
def test_logs_are_undone_in_their_own_base(base):
    adata = planted_counts(donors=0)
    counts = adata.X.toarray()
    normalised = counts / counts.sum(1, keepdims=True) * counts.sum(1).mean()
    adata.X = (np.log1p(normalised) / np.log(base)).astype(np.float32)
    split = split_of(adata, labels="cell_type", test_fraction=None)
    np.testing.assert_allclose(TypingModel.of(split, [0, 3]).profiles.means[0], normalised[::4].mean(0), rtol=1e-3)
    levels = np.expm1(np.log1p(normalised[::4]).mean(0))
    np.testing.assert_allclose(Profiles(split, split.train).levels[0], levels, rtol=1e-3)
    other = adata.copy()
    other.X = adata.X * np.float32(np.log(base) / np.log(2 if base == 10 else 10))
    with pytest.raises(genepanel.GenepanelError, match="different bases"):
        genepanel.inspect([adata, other])
