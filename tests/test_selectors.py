"""What each of the main methods in particular must find."""

import numpy as np
import pytest
import torch
from planted import annotated, choose, factor_model, noise_with_labels, planted_counts, problem_of, select
from scipy.stats import ttest_ind_from_stats

from genepanel.errors import UsageError
from genepanel.selection.methods.bernoulli_rae import BernoulliRae
from genepanel.selection.methods.gaussian_rae import GaussianRae
from genepanel.selection.methods.greedy import Greedy
from genepanel.selection.methods.variance import Variance
from genepanel.selection.protocol import highest

NONLINEAR = ["forward-rae", "bernoulli-rae", "gaussian-rae"]


def cause_and_effects(seed):
    """gene0 fixes gene1 to gene3 but is uncorrelated with them. gene4 and gene5 are a weaker, separate pair."""
    random = np.random.default_rng(seed)
    cause, other = random.uniform(-1.7, 1.7, (2, 1200))
    effects = [np.abs(cause), cause**2, np.cos(1.8 * cause)]
    values = np.column_stack([1.3 * cause, *(e / e.std() for e in effects), 0.8 * other, 0.8 * other])
    return annotated(values + 0.05 * random.normal(size=values.shape))


@pytest.mark.parametrize("method", NONLINEAR)
def test_nonlinear_methods_keep_the_causes_and_drop_their_squares(method):
    random = np.random.default_rng(0)
    causes = random.normal(size=(1500, 4))
    adata = annotated(np.column_stack([causes, 0.8 * causes**2, 0.5 * random.normal(size=(1500, 20))]))
    assert sorted(select(adata, k=4, method=method, values="scaled").panel) == [f"gene{j}" for j in range(4)]
    assert (
        len({"gene4", "gene5", "gene6", "gene7"} & set(select(adata, k=4, method="greedy", values="scaled").panel)) >= 3
    )


@pytest.mark.parametrize("method", ["forward-rae", "bernoulli-rae"])
def test_a_cause_beats_its_three_correlated_effects(method):
    adata = cause_and_effects(0)
    found = select(adata, k=2, method=method, values="scaled", trials=3, test_fraction=0).panel
    assert found[0] == "gene0"
    assert found[1] in ("gene4", "gene5")
    assert not {"gene4", "gene5"} & set(select(adata, k=2, method="greedy", values="scaled").panel)


@pytest.mark.parametrize("method", ["bernoulli-rae", "gaussian-rae"])
def test_the_paper_recipe_keeps_the_genes_that_carry_the_variance(method):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 5)) * [0.3, 6, 0.3, 6, 0.3]
    found = select(annotated(values), k=2, method=method, recipe="paper", values="scaled").panel
    assert set(found) == {"gene1", "gene3"}


@pytest.mark.parametrize("method", [*NONLINEAR, "greedy"])
@pytest.mark.parametrize("seed", range(5))
def test_each_type_gets_its_own_marker(method, seed):
    cells = 1200 if method == "forward-rae" else 300  # with 300 cells and no labels, it often finds only three types
    found = select(planted_counts(cells=cells, genes=30, seed=seed), k=4, method=method, seed=seed).panel
    assert sorted(int(gene[4:]) // 3 for gene in found) == [0, 1, 2, 3]


@pytest.mark.parametrize(("cells", "seed"), [(20, 0), (200, 1)])
def test_greedy_agrees_with_brute_force(cells, seed):
    values = factor_model(cells=cells, genes=15, seed=seed)
    centred = values - values.mean(0)

    def loss(panel):
        return np.square(centred - centred[:, panel] @ np.linalg.lstsq(centred[:, panel], centred)[0]).sum()

    expected = []
    for _ in range(10):
        expected.append(min(set(range(15)) - set(expected), key=lambda gene: loss([*expected, gene])))
    assert choose(Greedy(), values, 10) == expected


def test_variance_ranks_by_the_variance_before_scaling():
    values = np.random.default_rng(0).normal(size=(200, 5)) * [1, 8, 0.1, 4, 2]
    assert choose(Variance(), values, 3) == [1, 3, 4]
    run = select(annotated(values), k=3, method="variance", scale=True, values="scaled", trials=2, report=True)
    assert run.panel == run.report.stability.trials[0] == ["gene1", "gene3", "gene4"]


def test_random_follows_the_seed():
    panels = {tuple(select(planted_counts(), k=5, method="random", seed=seed).panel) for seed in range(3)}
    assert len(panels) == 3


def test_the_objectives_are_equations_8_and_9():
    p, sigma = torch.tensor([0.1, 0.5, 0.9]), torch.tensor([0.2, 1.0, 3.0])
    torch.testing.assert_close(BernoulliRae().regulariser(p.logit()), -p.log())
    torch.testing.assert_close(GaussianRae().regulariser(sigma.log()), (1 + sigma**-2).log())
    ones, stream, cpu = torch.ones(50_000, 3), torch.Generator().manual_seed(0), torch.device("cpu")
    kept = BernoulliRae().corrupt(ones, p.logit(), BernoulliRae().draw(ones.shape, stream, cpu))
    noisy = GaussianRae().corrupt(ones, sigma.log(), GaussianRae().draw(ones.shape, stream, cpu))
    torch.testing.assert_close(1 - kept.mean(0), p, atol=0.01, rtol=0)
    torch.testing.assert_close(noisy.std(0), sigma, atol=0, rtol=0.02)


def test_the_paper_recipe_drops_a_fifth_each_round():
    assert BernoulliRae(recipe="paper").sizes(100, 45) == [100, 80, 64, 51, 45, 45]


def test_a_trial_is_the_same_alone_and_in_a_stack():
    problem, rae = problem_of(factor_model(genes=10)), GaussianRae(steps=20)
    stacked = rae.select_stack(problem, 4, [5, 6, 7], lambda share: None)
    assert stacked[1] == rae.select(problem, 4, 6, lambda share: None)


@pytest.mark.parametrize("rae", [BernoulliRae(steps=10), GaussianRae(steps=10)])
def test_fast_training_never_reads_from_the_device(rae):
    """A meta tensor has no values, so a host sync or a stray CPU tensor raises."""
    stack = rae.train_fast(problem_of(factor_model(genes=5), device="meta"), 4, [0, 1], lambda share: None)
    assert stack.genes.shape == (2, 4)
    assert stack.noise.is_meta


@pytest.mark.parametrize(("method", "options"), [("forward-rae", {}), ("gaussian-rae", {"label_weight": 1})])
def test_labels_bring_in_a_quiet_marker(method, options):
    random = np.random.default_rng(0)
    values = factor_model(cells=400, genes=12, factors=4)
    kind = random.integers(2, size=400)
    values[:, 0] = 0.3 * kind + 0.03 * random.normal(size=400)
    adata = annotated(values, kind=kind)
    assert "gene0" not in select(adata, k=3, method=method).panel
    assert "gene0" in select(adata, k=3, method=method, labels="kind", **options).panel


def test_labels_do_not_guide_other_methods_unless_asked():
    adata = planted_counts(genes=16)
    labelled = select(adata, k=5, method="gaussian-rae", labels="cell_type")
    assert labelled.panel == select(adata, k=5, method="gaussian-rae").panel
    assert any("not to select genes" in note for note in labelled.report.notes)


def test_without_labels_clusters_bring_in_a_rare_type():
    random = np.random.default_rng(0)
    rates = np.exp(1 + 0.25 * factor_model(cells=900, genes=80, factors=2, noise=0))
    rates[:, :6] = np.where(np.arange(900) < 15, 6, 0.01)[:, None]
    adata, markers = annotated(random.poisson(rates)), {f"gene{j}" for j in range(6)}
    assert not markers & set(select(adata, k=7, set=["cluster_weight=0"]).panel)
    assert markers & set(select(adata, k=7).panel)


def test_a_large_panel_grows_in_blocks_without_taking_copies():
    causes = np.random.default_rng(0).normal(size=(700, 110))
    values = np.hstack([causes, causes]) + 0.05 * np.random.default_rng(1).normal(size=(700, 220))
    assert len({int(gene[4:]) % 110 for gene in select(annotated(values), k=105).panel}) == 105


def test_screening_only_the_front_between_full_screens_gives_the_same_panel(monkeypatch):
    adata = planted_counts(genes=150)
    in_full = select(adata, k=14, labels="cell_type").panel
    monkeypatch.setattr("genepanel.selection.methods.forward_rae.FRONT", 40)
    assert select(adata, k=14, labels="cell_type").panel == in_full


@pytest.mark.parametrize("seed", range(5))
def test_the_highest_keep_ties_in_the_order_of_the_file_and_put_gaps_last(seed):
    scores = np.random.default_rng(seed).choice([0, 1, 2, np.nan, -np.inf], 12)
    assert all(highest(scores, k) == np.argsort(-scores, kind="stable")[:k].tolist() for k in range(14))


def test_the_default_panel_does_not_depend_on_the_number_of_trials():
    assert select(planted_counts(), k=6, trials=3).panel == select(planted_counts(), k=6).panel


def test_a_rare_marker_survives_the_candidate_filter():
    adata = planted_counts(cells=600)
    values = adata.X.toarray()
    values[:, 59] = 0
    values[:12, 59] = 8
    adata.X = values
    adata.obs["cell_type"] = ["rare"] * 12 + list(adata.obs["cell_type"][12:])
    assert "gene59" in select(adata, k=5, labels="cell_type", max_candidates=15).panel


def test_markers_takes_each_type_in_turn_in_the_order_of_its_t_statistic():
    adata = planted_counts(cells=203, genes=30)
    values, kinds = np.log1p(adata.X.toarray()), adata.obs["cell_type"].to_numpy()
    adata.X = values
    ranked = []
    for kind in sorted(set(kinds)):
        own, rest = values[kinds == kind], values[kinds != kind]
        t = ttest_ind_from_stats(
            own.mean(0), own.std(0), len(own), rest.mean(0), rest.std(0), len(own), equal_var=False
        )
        ranked.append(np.argsort(-t.statistic))
    expected = [f"gene{gene}" for gene in np.transpose(ranked)[:3].ravel()]
    assert select(adata, k=12, method="markers", labels="cell_type", values="log").panel == expected
    with pytest.raises(UsageError, match="markers needs --labels"):
        select(adata, k=12, method="markers")


def test_the_marker_baseline_cannot_find_types_in_noise():
    # One fold has only 24 cells, and often passes the limit by chance. So score every cell of three data sets.
    options = {"k": 10, "labels": "kind", "method": "variance", "trials": 5, "report": True}
    baselines = [select(noise_with_labels(seed=seed), **options).report.baselines[2] for seed in range(3)]
    assert {baseline.name for baseline in baselines} == {"markers"}
    assert np.mean([baseline.classification.balanced_accuracy for baseline in baselines]) < 0.62


def test_a_type_gets_a_marker_of_its_own_though_the_others_lack_would_tell_it():
    panel = select(planted_counts(genes=30), k=8, labels="cell_type").panel
    assert sorted(int(gene[4:]) // 3 for gene in panel) == [0, 0, 1, 1, 2, 2, 3, 3]
