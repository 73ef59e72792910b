"""Designing a panel for hundreds or thousands of cell types."""

import json
from pathlib import Path

import anndata
import numpy as np
import pytest
from planted import annotated, planted_counts, select, split_of
from taxonomy import Taxonomy

import genepanel
from genepanel.data.design import Design
from genepanel.data.groups import Groups
from genepanel.selection.type_pairs import Rivals, TypePairs


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    return Taxonomy([6, 60, 1100], genes=600).write(tmp_path_factory.mktemp("atlas") / "atlas.h5ad", 16_000, depth=500)


def test_every_type_of_a_large_taxonomy_keeps_cells_in_a_small_sample(atlas):
    sample = split_of(atlas, labels="cluster", max_cells=1000, test_fraction=None).sample
    available = anndata.read_h5ad(atlas, backed="r").obs["cluster"].value_counts()[sample.labels.names].to_numpy()
    assert (sample.labels.sizes() >= np.minimum(available, 9)).all()
    assert len(sample) < 14_000
    assert sample.weights.sum() == pytest.approx(16_000, rel=0.02)


def test_a_large_taxonomy_is_scored_at_every_level_in_a_page_that_stays_short(atlas):
    run = select(atlas, k=70, labels=["subclass", "supertype", "cluster"], report=True, out="run")
    ours, random = (
        [level.balanced_accuracy for level in one.assayed.levels.values()]
        for one in (run.report, run.report.baselines[1])
    )
    assert ours == sorted(ours, reverse=True)
    assert ours[0] > 0.97
    assert ours[2] > 1.5 * random[2]
    assert len(json.loads(Path("run/report.json").read_text())["classification"]["recall"]) == 1100
    peaks = np.max(list(run.report.mean_counts.values()), 0)
    assert len(run.report.mean_counts) <= 170
    assert peaks == pytest.approx([gene.peak_expression for gene in run.report.genes])
    page = Path("run/report.html").read_text()
    assert "The table shows the 200 types with the lowest recall. All 1,100" in page
    assert "Confusion and recall, by supertype" in page


def test_more_types_than_the_limit_are_refused():
    adata = annotated(np.ones((20_004, 2)), kind=np.arange(20_004) // 2)
    with pytest.raises(genepanel.GenepanelError, match=r"10,002 values .* The limit is 10,000 types"):
        select(adata, k=1, labels="kind", values="counts")


@pytest.mark.parametrize("types", [12, 600])
def test_the_rivals_stand_for_all_pairs(types):
    random = np.random.default_rng(0)
    levels = {"coarse": np.arange(types) % 4, "fine": np.arange(types)}
    pairs = TypePairs.of(Design({name: Groups([""] * (codes.max() + 1), codes) for name, codes in levels.items()}))
    means, weights = random.normal(size=(types, 3)), pairs.weights(np.arange(types))
    closeness = np.exp(-np.square(means[:, None] - means).sum(2))
    rivals = Rivals.among(means, pairs.weights, 6)
    assert rivals.weights.sum() == pytest.approx(np.triu(weights).sum(), rel=1e-4)
    found = rivals.weights @ closeness[rivals.first, rivals.second]
    assert found == pytest.approx(np.triu(weights * closeness).sum(), rel=1e-4 if types == 12 else 0.15)
    assert len(rivals.first) <= min(types * (types - 1) // 2, 40 * types)


def test_a_large_panel_gives_each_of_many_types_a_marker_before_it_takes_loud_noise():
    adata = planted_counts(cells=1800, genes=600, types=90, donors=0)
    values, random = adata.X.toarray(), np.random.default_rng(0)
    values[:, :270] = random.binomial(values[:, :270].astype(int), 0.3)
    values[:, 270:] = random.poisson(random.gamma(0.3, 20, (1800, 330)))
    panel = select(annotated(values, cell_type=adata.obs["cell_type"].to_numpy()), k=100, labels="cell_type").panel
    assert len({int(gene[4:]) // 3 for gene in panel} & set(range(90))) >= 89
