"""The data for a panel's plots."""

from dataclasses import dataclass

import numpy as np

from genepanel.data.groups import Groups
from genepanel.data.profiles import Profiles
from genepanel.data.sample import Sample
from genepanel.run.tsne import tsne

MOST_DOTTED = 500
EMBEDDED_CELLS, FEWEST_TO_EMBED = 600, 100
EMBEDDED_DIMENSIONS = 30


@dataclass(frozen=True)
class DotPlot:
    genes: list[str]
    groups: list[str]
    means: np.ndarray
    """Genes × groups, each gene scaled from 0 to 1."""
    detected: np.ndarray | None
    """The share of cells above zero. None for values that are never zero."""


@dataclass(frozen=True)
class Embeddings:
    groups: Groups
    all_genes: np.ndarray
    panel: np.ndarray


@dataclass(frozen=True)
class PlotData:
    kind: str
    """What the groups are: type or cluster."""
    dots: DotPlot | None
    embeddings: Embeddings | None


def plot_data(profiles: Profiles, sample: Sample, panel: list[int]) -> PlotData:
    """If the panel is too long, the dot plot shows its end: the genes chosen beside a stock panel."""
    grouped = len(profiles.groups.names) > 1
    dots = _dots(profiles, sample, panel[-MOST_DOTTED:]) if grouped else None
    embedded = profiles.cells.single_cell and len(profiles.cells) >= FEWEST_TO_EMBED
    return PlotData(profiles.kind, dots, _embed(profiles, panel) if embedded else None)


def _dots(profiles: Profiles, sample: Sample, genes: list[int]) -> DotPlot:
    cells, groups = profiles.cells, profiles.groups
    members = [groups.codes == code for code in range(len(groups.names))]
    values = cells.expression.columns(genes)
    above_zero = cells.expression.stored[cells.expression.rows][:, genes].toarray() > 0
    means, detected = (np.array([x[rows].mean(0) for rows in members]).T for x in (values, above_zero))
    means -= means.min(1, keepdims=True)
    means /= means.max(1, keepdims=True).clip(1e-9)
    signed = sample.values == "scaled" or above_zero.mean() > 0.99
    return DotPlot(list(sample.genes.names[genes]), groups.names, means, None if signed else detected)


def _embed(profiles: Profiles, panel: list[int]) -> Embeddings:
    groups, random = profiles.groups, np.random.default_rng(profiles.split.seed)
    # Rare groups are drawn more often, or they would not show at all.
    probabilities = np.append(groups.sizes(), max(1, (groups.codes < 0).sum()))[groups.codes] ** -0.5
    rows = random.choice(
        len(probabilities),
        min(EMBEDDED_CELLS, len(probabilities)),
        replace=False,
        p=probabilities / probabilities.sum(),
    )
    rows, cells = np.sort(rows), profiles.cells
    spaces = cells.components[rows, :EMBEDDED_DIMENSIONS], cells.centred[rows].columns(panel)
    # One start for both, so that the two maps face the same way.
    start = 1e-4 * (random.normal(size=(len(rows), 2)) / 100 + spaces[0][:, :2] / spaces[0][:, 0].std().clip(1e-9))
    all_genes, panel_only = (tsne(space, start) for space in spaces)
    return Embeddings(groups[rows], all_genes, panel_only)
