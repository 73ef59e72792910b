"""What every method must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import annotated, factor_model, listed, peak_means, planted_counts, problem_of, select

from genepanel.data.design import Design
from genepanel.data.groups import Groups
from genepanel.selection.registry import METHODS, selector_class

pytestmark = pytest.mark.parametrize("method", METHODS)
IN_ONE_STEP = ("variance", "leverage", "jolliffe", "laplacian", "markers", "random")  # all others must show progress


def panel(method, adata, k, **options):
    if selector_class(method).labels == "required" and "labels" not in options:
        adata.obs["kind"], options["labels"] = np.arange(len(adata)) % 2, "kind"
    genes = select(adata, method=method, k=k, **options).panel
    assert len(set(genes)) == len(genes) == k
    assert set(genes) <= set(adata.var_names)
    return genes


def test_test_cells_never_alter_the_panel_and_the_seed_repeats_it(method):
    adata = planted_counts(cells=120, genes=20)
    options = {"k": 8, "method": method, "labels": "cell_type", "batch": "donor", "trials": 2, "scale": True}
    options |= {"test_fraction": 0.2, "split_by": "none"}
    first = select(adata, **options)
    test = (first.split["part"] == "test").to_numpy()
    values = adata.X.toarray()
    values[test] = np.random.default_rng(1).exponential(500, (test.sum(), 20))
    values[test, 3] = np.nan
    values[np.flatnonzero(test)[0]] = 0
    adata.X = values
    adata.obs.loc[test, "cell_type"] = "a new type"
    adata.obs.loc[test, "donor"] = "a new donor"
    second = select(adata, **options)
    assert len(set(first.panel)) == 8
    assert second.panel == first.panel
    assert second.report.stability == first.report.stability


@pytest.mark.parametrize("k", [1, 6])
def test_the_smallest_and_the_largest_panel(method, k):
    panel(method, annotated(factor_model(cells=60, genes=6, factors=2)), k)


def test_few_samples_with_constant_and_copied_genes(method):
    values = factor_model(cells=24, genes=14)
    values[:, 0], values[:, 1], values[:, 3] = 0, 1.7, values[:, 2]
    assert not {"gene0", "gene1"} & set(panel(method, annotated(values), 8))


def test_a_ranked_method_gives_smaller_panels_as_prefixes(method):
    if not selector_class(method).nested:
        pytest.skip("it searches anew for each size")
    adata = annotated(factor_model(cells=80, genes=12))
    assert panel(method, adata, 3) == panel(method, adata, 7)[:3]


@pytest.mark.parametrize("seed", range(2))
def test_random_constraints_on_genes_are_met(method, seed):
    random = np.random.default_rng(seed)
    adata = planted_counts(cells=100, genes=40, seed=seed)
    genes = list(random.permutation(adata.var_names))
    run = select(adata, k=1, method="variance")
    peaks = peak_means(adata, run).drop(genes[30:34])
    low, high = peaks.quantile([0.15, 0.85]) + 1e-4
    include = [gene for gene in genes[:20] if low < peaks[gene] < high][: 1 + seed]
    exclude = [gene for gene in genes[:8] if gene not in include]
    options = {
        "include": listed("in", include),
        "exclude": listed("out", exclude),
        "candidates": listed("pool", genes[2:30]),
    }
    found = panel(method, adata, 5, labels="cell_type", min_mean=low, max_mean=high, **options)
    assert found[: len(include)] == include
    assert set(found) <= set(genes[2:30] + include) - set(exclude)
    assert peaks[found].between(low, high).all()


def test_an_included_gene_keeps_its_near_copy_out(method):
    if selector_class(method).included == "ignored":
        pytest.skip("it does not condition on included genes")
    random = np.random.default_rng(0)
    loud, quiet = random.normal(size=(2, 200, 1))
    values = np.hstack([np.tile(5 * loud, 4), np.tile(quiet, 2)]) + 0.05 * random.normal(size=(200, 6))
    assert panel(method, annotated(values), 2, include=listed("in", ["gene0"]))[1] in ("gene4", "gene5")


def test_the_problem_is_left_as_it_was(method):
    problem = problem_of(factor_model(cells=60, genes=6))
    problem = replace(
        problem, cells=replace(problem.cells, design=Design({"kind": Groups(["a", "b"], np.arange(60) % 2)}))
    )
    before = [tensor.clone() for tensor in (problem.inputs, problem.standardised, problem.targets)]
    shares = []
    selector_class(method)().select(problem, 4, 0, shares.append)
    assert all(map(torch.equal, before, (problem.inputs, problem.standardised, problem.targets)))
    assert shares == sorted(shares)
    assert shares == [] if method in IN_ONE_STEP else 0 <= shares[0] < shares[-1] <= 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_cuda(method):
    adata = planted_counts()
    options = {"k": 4, "method": method, "labels": "cell_type", "trials": 2, "device": "cuda"}
    run = select(adata, report=True, **options)
    assert run.report.device == "cuda"
    assert 0 < run.report.imputation.loss < 1.05
    assert run.panel == panel(adata=adata, **options)
