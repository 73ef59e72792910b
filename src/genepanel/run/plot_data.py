"""The data for a panel's plots."""

from dataclasses import dataclass

import numpy as np

from genepanel.data.design import Design
from genepanel.data.groups import Groups
from genepanel.data.profiles import Profiles
from genepanel.data.sample import Sample
from genepanel.data.split import Cells
from genepanel.run.tsne import tsne

MOST_DRAWN_TYPES = 160
MOST_DOTTED, FEWEST_DOTTED, MOST_DOTS = 200, 50, 5000  # genes, and genes × groups
EMBEDDED_CELLS, FEWEST_TO_EMBED = 600, 100
EMBEDDED_DIMENSIONS = 30


@dataclass(frozen=True)
class DotPlot:
    genes: list[str]
    groups: list[str]
    first_rank: int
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


def drawn_level(design: Design) -> str:
    """The finest level with few enough types to draw, or else the coarsest."""
    few = [level for level, types in design.levels.items() if len(types.names) <= MOST_DRAWN_TYPES]
    return few[-1] if few else next(iter(design.levels), "")


def plot_data(profiles: Profiles, sample: Sample, panel: list[int], included: int = 0) -> PlotData:
    """The dot plot of a long panel shows its first genes. It skips `included` genes to make room for chosen ones."""
    design = profiles.cells.design
    groups = design.levels[drawn_level(design)].present() if profiles.kind == "type" else None
    groups = groups if groups and groups.names else profiles.groups
    count = int(np.clip(MOST_DOTS // len(groups.names), FEWEST_DOTTED, MOST_DOTTED))
    start = min(included, max(0, len(panel) - count))
    grouped = 1 < len(groups.names) <= MOST_DRAWN_TYPES
    dots = _dots(profiles.cells, groups, sample, panel[start : start + count], start + 1) if grouped else None
    embedded = profiles.cells.single_cell and len(profiles.cells) >= FEWEST_TO_EMBED
    return PlotData(profiles.kind, dots, _embed(profiles, groups, panel) if embedded else None)


def _dots(cells: Cells, groups: Groups, sample: Sample, genes: list[int], first_rank: int) -> DotPlot:
    values = cells.expression.columns(genes)
    above_zero = cells.expression.stored[:, genes][cells.expression.rows].toarray() > 0
    means, detected = (np.array([x[rows].mean(0) for rows in groups.members()]).T for x in (values, above_zero))
    means -= means.min(1, keepdims=True)
    means /= means.max(1, keepdims=True).clip(1e-9)
    signed = sample.values == "scaled" or above_zero.mean() > 0.99
    return DotPlot(list(sample.genes.names[genes]), groups.names, first_rank, means, None if signed else detected)


def _embed(profiles: Profiles, groups: Groups, panel: list[int]) -> Embeddings:
    random = np.random.default_rng(profiles.split.seed)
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
