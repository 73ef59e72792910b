"""The model of the assay, on counts that were simulated from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import annotated, split_of
from scipy import sparse, stats

from genepanel.assay.annotator import Annotator
from genepanel.assay.calibration import Calibration
from genepanel.assay.estimation import bulk_composition
from genepanel.assay.likelihood import CountsBySize, NegativeBinomial, as_shares
from genepanel.assay.mismatch import find_mismatch
from genepanel.assay.platform import Platform
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.typing_model import TypingModel

SEEDS = range(3)


def true_profiles(types=6, genes=60, markers=4, fold=15):
    """Gene j marks type j % types, if it is among the first few of that type. The others vary a little."""
    random = np.random.default_rng(0)
    means = random.lognormal(-1, 0.6, genes) * random.lognormal(0, 0.1, (types, genes))
    marking = np.arange(types * markers)
    means[marking % types, marking] *= fold
    return TypeProfiles([f"type {t}" for t in range(types)], means, np.full(types, 10_000))


def reference_of(truth, cells=1200):
    """The profiles as a reference of this size gives them, and their calibration."""
    codes = np.arange(cells) % len(truth.types)
    counts = sparse.csr_matrix(Platform.typical(truth).simulate(codes, 100))
    profiles = TypeProfiles.fit(counts, codes, truth.types, range(counts.shape[1]))
    return profiles, Calibration.fit(counts, codes, profiles)


def another_platform(truth, seed, **effects):
    efficiency = np.random.default_rng(seed).lognormal(0, 1, truth.means.shape[1])
    return Platform.typical(truth, efficiency, seed=seed, **{"spill": 0.4} | effects)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sample_of_one_type_is_not_refused_when_most_genes_have_no_counts(seed):
    means, random = np.kron(np.eye(6), np.linspace(0.3, 3, 10)), np.random.default_rng(seed)
    counts = random.poisson(means[0] * random.lognormal(0, 0.3, (200, 1))).astype(np.float32)
    assert find_mismatch(means[:, (order := random.permutation(60))], counts[counts.any(1)][:, order]) is None


def test_the_likelihood_is_scipys_negative_binomial():
    expected = true_profiles().means
    counts = np.random.default_rng(0).multinomial(20, as_shares(expected[0]), 5).astype(np.float32)  # e³ is 20.09
    exact = stats.nbinom.logpmf(counts[:, None], 4, 4 / (4 + np.e**3 * as_shares(expected))).sum(2)
    ours = NegativeBinomial(expected, 1 / 4).log_likelihood(CountsBySize.of(torch.from_numpy(counts))).numpy()
    np.testing.assert_allclose(ours - ours[:, :1], exact - exact[:, :1], atol=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fit_recovers_the_platform_that_was_simulated(seed):
    truth, composition = true_profiles(genes=36, markers=6), np.array([0.35, 0.25, 0.15, 0.1, 0.1, 0.05])
    simulated = another_platform(truth, seed)
    types = np.random.default_rng(seed).choice(6, 6000, p=composition)
    fitted = Platform.fit(truth, simulated.simulate(types, seed))
    assert fitted.distance > 0.5
    np.testing.assert_allclose(fitted.composition, composition, atol=0.03)
    np.testing.assert_allclose(fitted.efficiency, simulated.efficiency, rtol=0.15, atol=0.03)
    assert np.median(np.abs(fitted.background / simulated.background - 1)) < 0.15


@pytest.mark.parametrize("seed", SEEDS)
def test_drift_moves_the_profiles_towards_those_of_the_tissue(seed):
    truth = true_profiles()
    simulated = another_platform(truth, seed, drift=1.0)
    fitted = Platform.fit(truth, simulated.simulate(np.arange(3000) % 6, seed))
    before, after = (
        np.abs(as_shares(one) - as_shares(simulated.expected)).sum() for one in (fitted.baseline, fitted.expected)
    )
    assert after < 0.6 * before


def test_the_distance_rises_smoothly_with_the_spread_of_the_efficiencies():
    truth, noise = true_profiles(), np.random.default_rng(0).normal(size=60)
    tissues = [
        Platform.typical(truth, 0.5 * np.exp(s * noise)).simulate(np.arange(900) % 6, 0) for s in np.arange(0, 1.3, 0.1)
    ]
    distances = np.array([Platform.fit(truth, counts[counts.any(1)]).distance for counts in tissues])
    assert distances[0] < 0.01 < 0.95 < distances[-1]
    assert 0 <= np.diff(distances).min() <= np.diff(distances).max() < 0.55


def test_the_mean_profile_shows_a_dominant_type():
    means = true_profiles().means
    efficiency = np.random.default_rng(0).lognormal(0, 0.5, 60)
    assert bulk_composition(means, as_shares(efficiency * means[3]))[3] > 0.7
    assert bulk_composition(means, as_shares(efficiency * means.mean(0))).max() < 0.3


@pytest.mark.parametrize("seed", SEEDS)
def test_confidence_is_calibrated_among_very_similar_types(seed):
    truth = true_profiles(fold=3)
    profiles, calibration = reference_of(truth)
    types = np.arange(3000) % 6
    counts = Platform.typical(truth).simulate(types, seed)
    labels = Annotator.fit(profiles, counts, 0, calibration).label([counts], len(counts))
    right = labels.best == types
    assert 0.4 < right.mean() < 0.8
    for half in np.array_split(np.argsort(labels.confidence), 2):
        assert labels.confidence[half].mean() == pytest.approx(right[half].mean(), abs=0.06)
    assert labels.unassigned.mean() < 0.01


def test_a_nearly_empty_reference_cell_does_not_set_a_profile():
    counts = np.tile(np.float32([100, 100, 0]), (10, 1))
    counts[0] = [0, 0, 2]
    profiles = TypeProfiles.fit(sparse.csr_matrix(counts), np.zeros(10, int), ["type"], range(3))
    assert as_shares(profiles.means)[0, 2] < 0.005


def test_a_type_under_two_conditions_is_one_type():
    truth, types, treated = true_profiles(), np.arange(2400) % 6, np.arange(2400) % 12 >= 6
    response = np.where(treated[:, None] & (np.arange(60) >= 50), 30, 0)
    reference, tissue = (
        Platform.typical(truth).simulate(types, seed) + np.random.default_rng(seed).poisson(response) for seed in (0, 1)
    )
    adata = annotated(reference, cell_type=types.astype(str), condition=np.where(treated, "treated", "control"))
    for condition, count in ((None, 6), ("condition", 12)):
        model = TypingModel.of(split_of(adata, labels="cell_type", condition=condition, test_fraction=None), range(60))
        assert len(model.profiles.types) == count
        for cells in (treated, treated | True):
            counts = tissue[cells].astype(np.float32)
            annotator = Annotator.fit(model.profiles, counts, 0, model.calibration)
            labels = annotator.label([counts], len(counts))
            assert (labels.best == types[cells]).mean() > 0.9
            assert labels.unassigned.mean() < 0.01
            assert not annotator.probes.failed.any()


@pytest.mark.parametrize("cells", [500, 20_000])
def test_more_cells_give_no_more_failures_of_perfect_probes(cells):
    truth = true_profiles(genes=300, markers=8)
    profiles, _ = reference_of(truth, cells=240)  # so small that its noise looks like patterns
    counts = another_platform(truth, 0).simulate(np.arange(cells) % 6, 0)
    probes = Annotator.fit(profiles, counts, 0).probes
    assert not probes.failed.any()
    assert (probes.verdicts[:48] == "ok").mean() > 0.85
    assert (probes.verdicts[48:] == "not tested").mean() > 0.95


def test_a_dead_probe_is_found_among_more_genes_than_the_typing_uses():
    truth = true_profiles(genes=600, markers=100)
    dimmest = np.argsort(truth.means.max(0))[:2]
    counts = another_platform(truth, 0).simulate(np.arange(3000) % 6, 0)
    counts[:, dimmest] = np.random.default_rng(0).poisson([0, 0.05], (3000, 2))
    annotator = Annotator.fit(truth, counts, 0)
    assert not annotator.used[dimmest].any()
    assert annotator.probes.failed[dimmest].all()
    assert annotator.probes.failed.sum() == 2


def test_a_pattern_of_its_own_is_no_failure():
    truth, random = true_profiles(), np.random.default_rng(0)
    counts = another_platform(truth, 0).simulate(np.arange(3000) % 6, 0)
    dividing = random.random(3000) < 0.1  # in every type
    counts[:, [0, 1]] = random.poisson(np.where(dividing, 6, 0.1)[:, None], (3000, 2))
    counts[:, 2] = random.permutation(counts[:, 2])
    probes = Annotator.fit(truth, counts, 0).probes
    assert list(probes.verdicts[:3]) == ["differs from the reference"] * 2 + ["does not follow the cell types"]
    assert list(probes.partners[:2]) == [1, 0]
    assert np.abs(probes.slopes[:3]).max() < 0.15 < 0.6 < probes.slopes[3:24].min()


def test_the_markers_of_an_absent_type_are_not_tested():
    truth = true_profiles()
    counts = another_platform(truth, 0, spill=0.1).simulate(np.arange(3000) % 5, 0)
    probes = Annotator.fit(truth, counts, 0).probes
    assert not probes.failed.any()
    assert set(probes.verdicts[5:24:6]) == {"not tested"}


def test_negative_probes_explain_a_high_background():
    truth, types = true_profiles(), np.arange(3000) % 6
    simulated = Platform.typical(truth, 0.5)
    counts = simulated.simulate(types, 0) + np.random.default_rng(0).poisson(0.15, (3000, 60)).astype(np.float32)
    counts = counts[counts.any(1)]
    errors = [
        np.abs(Platform.fit(truth, counts, level).baseline - simulated.expected - 0.15).mean() for level in (0, 0.15)
    ]
    assert errors[1] < errors[0] / 2


def test_two_missing_types_are_two_populations():
    truth, types = true_profiles(types=8, markers=5), np.arange(4000) % 8
    counts = another_platform(truth, 0).simulate(types, 0)
    known = replace(truth, types=truth.types[:6], means=truth.means[:6], cells=truth.cells[:6])
    populations = Annotator.fit(known, counts, 0).label([counts], len(counts)).populations
    assert (populations[types < 6] >= 0).mean() < 0.05
    first, second = (np.bincount(populations[types == t] + 1, minlength=3) / 500 for t in (6, 7))
    assert {first.argmax(), second.argmax()} == {1, 2}
    assert min(first.max(), second.max()) > 0.7


def test_a_type_of_one_reference_cell_leaves_the_other_markers_testable():
    truth = true_profiles(types=4)
    counts = another_platform(truth, 0).simulate(np.arange(2000) % 4, 0)
    verdicts = Annotator.fit(replace(truth, cells=np.array([1, 200, 200, 200])), counts, 0).probes.verdicts
    assert (verdicts[:16].reshape(4, 4)[:, 1:] == "ok").mean() > 0.8
