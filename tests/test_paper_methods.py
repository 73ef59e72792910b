"""The papers' baselines and U-FS-ELM, each against an oracle or structure that it in particular must find."""

import numpy as np
import pytest
import torch
from planted import annotated, choose, factor_model, problem_of, select
from scipy import linalg
from sklearn.linear_model import lars_path
from synthetic import synth1

from genepanel.models.elm import Elm
from genepanel.selection.methods.aefs import Aefs
from genepanel.selection.methods.capped import Capped
from genepanel.selection.methods.jolliffe import Jolliffe
from genepanel.selection.methods.laplacian import Laplacian
from genepanel.selection.methods.leverage import Leverage
from genepanel.selection.methods.mcfs import Mcfs
from genepanel.selection.methods.pfs import Pfs
from genepanel.selection.methods.row_sparse import row_norms
from genepanel.selection.methods.rsr import Rsr, self_representation
from genepanel.selection.methods.u_fs_elm import UFsElm
from genepanel.selection.methods.u_tsfs import UTsfs
from genepanel.selection.methods.udfs import Udfs, local_scatter


def centred(cells=60, genes=12):
    values = factor_model(cells=cells, genes=genes, noise=1)
    return values - values.mean(0)


def nearest(values):
    return np.linalg.norm(values[:, None] - values, axis=2).argsort(1)[:, :6]


def graph_and_degrees(values):
    graph = np.zeros((len(values), len(values)))
    np.put_along_axis(graph, nearest(values)[:, 1:], 1, 1)
    graph = np.maximum(graph, graph.T)
    return graph, np.diag(graph.sum(1))


def top(scores, k):
    return np.argsort(-np.asarray(scores))[:k].tolist()


def test_laplacian_follows_its_formula():
    values = centred()
    graph, degrees = graph_and_degrees(values)
    genes = [f - (degrees @ f).sum() / degrees.sum() for f in values.T]
    assert choose(Laplacian(), values, 12) == top([-(f @ (degrees - graph) @ f) / (f @ degrees @ f) for f in genes], 12)


def test_mcfs_takes_the_largest_absolute_lars_coefficient():
    values = centred()
    graph, degrees = graph_and_degrees(values)
    embedding = linalg.eigh(degrees - graph, degrees)[1][:, 1:4]
    paths = [lars_path(values, (y - y.mean()) / y.std(), max_iter=4)[2][:, -1] for y in embedding.T]
    assert choose(Mcfs(clusters=3), values, 4) == top(np.abs(paths).max(0), 4)


def test_mcfs_covers_clusters_that_are_not_connected():
    random = np.random.default_rng(0)
    kind = np.arange(90) % 3
    values = np.column_stack([random.normal(size=(90, 5)), 20 * (kind == 0), -20 * (kind == 1)])
    assert set(choose(Mcfs(clusters=2), values, 2)) == {5, 6}


def test_udfs_scatter_is_the_sum_over_local_sets():
    values, centring = centred(), np.eye(6) - 1 / 6
    local = [centring @ values[members] for members in nearest(values)]
    expected = sum(x.T @ np.linalg.inv(x @ x.T + 0.01 * np.eye(6)) @ x for x in local)
    neighbours = Capped.of(problem_of(values), 1, 0, 100).neighbours(5)
    np.testing.assert_allclose(local_scatter(values, neighbours, 0.01), expected, atol=1e-6)


def test_udfs_finds_genes_that_are_tight_within_clusters():
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 10))
    values[:, [3, 8]] = 4 * random.integers(2, size=(200, 2)) + 0.1 * values[:, [3, 8]]
    assert set(choose(Udfs(clusters=2), values, 2)) == {3, 8}


def test_pfs_agrees_with_repeated_exact_pca():
    residual, expected = centred(), []
    for _ in range(6):
        component = np.linalg.svd(residual)[0][:, 0]
        free = set(range(12)) - set(expected)
        expected.append(max(free, key=lambda j: abs(np.corrcoef(component, residual[:, j])[0, 1])))
        chosen = residual[:, expected[-1:]]
        residual = residual - chosen @ np.linalg.lstsq(chosen, residual)[0]
    assert choose(Pfs(), centred(), 6) == expected


@pytest.mark.parametrize("cells", [40, 100])
def test_leverage_and_jolliffe_agree_with_an_svd(cells):
    values = centred(cells, 60)
    axes = np.linalg.svd(values)[2]
    assert choose(Leverage(), values, 10) == top((axes[:25] ** 2).sum(0), 10)
    expected = []
    for axis in axes[:20]:
        expected.append(next(gene for gene in top(np.abs(axis), 60) if gene not in expected))
    assert choose(Jolliffe(), values, 20) == expected


def test_rsr_reaches_the_minimum_that_gradient_descent_finds():
    values = centred(genes=6)
    x, weights = torch.from_numpy(values), torch.zeros(6, 6, dtype=torch.float64, requires_grad=True)

    def objective(w):
        return (x - x @ w).norm(dim=1).sum() + 50 * w.norm(dim=1).sum()

    optimiser = torch.optim.LBFGS([weights], max_iter=500, line_search_fn="strong_wolfe")
    optimiser.step(lambda: (optimiser.zero_grad(), loss := objective(weights), loss.backward())[1])
    assert objective(torch.from_numpy(self_representation(values, 50, 100))) <= objective(weights) * 1.001


def hubs_and_noise():
    """Genes 0 and 1 are clean, and each has four noisy copies. Genes 10 to 13 are noise."""
    random = np.random.default_rng(0)
    hubs = random.normal(size=(400, 2))
    copies = np.tile(hubs, 4) + 0.7 * random.normal(size=(400, 8))
    return np.column_stack([hubs, copies, 0.5 * random.normal(size=(400, 4))])


@pytest.mark.parametrize("selector", [Rsr(c=170), Aefs(c=0.3), UTsfs(teacher="pca", c=0.03)])
def test_a_strong_row_penalty_keeps_the_clean_hubs(selector):
    assert set(choose(selector, hubs_and_noise(), 2)) == {0, 1}


def test_the_row_penalty_zeroes_rows_that_a_weak_one_keeps():
    problem = problem_of(hubs_and_noise())
    weak, strong = row_norms(
        problem.standardised, problem.inputs, 8, "sigmoid", [1e-4, 0.3], 0, 400, 0, lambda share: None
    )
    assert strong[10:].max() < 0.02 < 0.2 < min(weak[10:].min(), strong[:2].min())


@pytest.mark.parametrize("teacher", ["tsne", "pca", "isomap", "autoencoder"])
def test_every_teacher_leads_the_student_to_the_structure(teacher):
    random = np.random.default_rng(0)
    values = 0.3 * random.normal(size=(400, 10))
    values[:, [4, 7]] = random.uniform(-3, 3, (400, 2))
    assert set(choose(UTsfs(teacher=teacher), values, 2)) == {4, 7}


def test_the_elm_loss_and_gradient_agree_with_autograd_through_the_solve():
    x = torch.from_numpy(centred(genes=5))
    machine = Elm.draw(x, x, 20, 0.5, 0)
    alpha = torch.linspace(0, 0.8, 5, dtype=torch.float64, requires_grad=True)
    hidden = torch.sigmoid((x * alpha) @ machine.weights + machine.biases)
    hidden = hidden - hidden.mean(0)
    output = torch.linalg.solve(hidden.T @ hidden + 0.5 * torch.eye(20), hidden.T @ x)
    expected = (x - hidden @ output).square().sum() + 0.5 * output.square().sum()
    loss, gradient = machine.loss_and_gradient(alpha.detach().numpy())
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected, alpha)[0], rtol=1e-6)


def test_the_elm_weights_stop_at_one():
    # The genes are independent, because the α of a redundant gene can fall to 0.
    values = np.random.default_rng(0).normal(size=(60, 5))
    x = torch.from_numpy(values - values.mean(0))
    faint = Elm.draw(x / 50, x, 20, 0.5, 0)  # it would like every α far above 1
    np.testing.assert_allclose(faint.fit(faint.start(), 1e-3, 50), 1)


@pytest.mark.parametrize(("k", "settings"), [(7, []), (15, ["c=1000", "ridge=1"])])
def test_u_fs_elm_ranks_f1_to_f7_first_on_synth1(k, settings):
    table = synth1()
    run = select(annotated(table.to_numpy(), table.columns), k=k, method="u-fs-elm", set=settings)
    assert set(run.panel[:7]) == {f"f{j}" for j in range(1, 8)}
    assert f"left {min(k, 10)} genes above zero" in run.report.notes[0]


def test_cross_validation_picks_the_largest_c_that_still_rebuilds_the_data():
    values = np.repeat(np.random.default_rng(0).normal(size=(100, 2)), 3, axis=1)
    ranking = UFsElm(units=20, ridge=0.1, cross_validate=True).select(problem_of(values), 2, 0, lambda share: None)
    assert {gene // 3 for gene in ranking.genes} == {0, 1}
    assert 10 <= float(ranking.notes[0].split()[4]) < 1e4


@pytest.mark.parametrize("method", ["u-fs-elm", "aefs", "u-tsfs"])
def test_a_label_weight_makes_the_method_supervised(method):
    values = hubs_and_noise()
    adata = annotated(values, kind=values[:, 12] > 0)
    assert "gene12" not in select(adata, k=2, method=method, labels="kind").panel
    assert "gene12" in select(adata, k=2, method=method, labels="kind", label_weight=3).panel


def test_caps_are_reported():
    run = select(annotated(factor_model()), k=3, method="rsr", set=["max_genes=10", "rsr.max-cells=50"])
    assert "used 50 of 200 cells" in run.report.notes[0]
    assert "only the 10 most variable" in run.report.notes[1]


@pytest.mark.parametrize("seed", range(4))
def test_aefs_never_ranks_by_weights_that_have_all_vanished(seed):
    random = np.random.default_rng(seed)
    loud, quiet = random.normal(size=(2, 200, 1))
    values = np.hstack([np.tile(5 * loud, 4), np.tile(quiet, 2)]) + 0.05 * random.normal(size=(200, 6))
    assert select(annotated(values), k=2, method="aefs", include=["gene0"]).panel[1] in ("gene4", "gene5")
