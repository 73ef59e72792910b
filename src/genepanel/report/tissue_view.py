"""The data that the tissue viewer carries inside its page. Its size is bounded for any tissue."""

import base64
import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from xopen import xopen

from genepanel.data.groups import Groups
from genepanel.data.matrix import Matrix
from genepanel.data.reference import Positions
from genepanel.run.schema import AnnotateReport, TypeCount

MOST_CELLS, MOST_GENES, MOST_TYPES = 200_000, 2000, 100
MOST_LISTED = 200  # types in a table or a menu
RARE_CELLS, MOST_RARE_CELLS = 300, 50_000  # added to a random sample: for each label, and in all
MOST_NONZEROS, MOST_VALUES, TRIAL_CELLS = 4_000_000, 60_000_000, 500
MARKERS_PER_TYPE = 4
SECTION_GAP = 1.08


@dataclass(frozen=True)
class Tissue:
    cells: pd.DataFrame
    """As cells.tsv, but with the labels and confidence of the `leading_level` if there is one."""
    types: list[TypeCount]
    """Those of `cells`, the commonest first."""
    positions: Positions | None
    counts: Matrix
    matched: list[int]
    """The columns of `counts` that the reference has."""
    reference_means: pd.DataFrame
    """Types × matched genes."""
    means: pd.DataFrame
    """Types and unassigned populations × matched genes, as measured."""


def leading_level(report: AnnotateReport) -> int | None:
    """If there are too many types to show, the finest of `report.levels` that has few enough, or else the coarsest."""
    sizes = [len(level.types) for level in report.levels]
    if not sizes or sizes[-1] <= MOST_TYPES:
        return None
    return max((level for level, size in enumerate(sizes) if size <= MOST_TYPES), default=0)


def viewer_data(report: AnnotateReport, tissue: Tissue) -> dict[str, Any]:
    ranked = [one.type for one in tissue.types if not one.coarse][:MOST_TYPES]
    types = [name for name in tissue.reference_means.index if name in ranked]
    reference = tissue.reference_means.loc[types].to_numpy()
    measured = tissue.means.reindex(types).to_numpy(float)
    markers = _markers(reference)
    columns = _shown_genes(report, tissue.matched, reference, markers)
    place_of = {column: place for place, column in enumerate(tissue.matched)}
    genes = [{"name": report.probes[column].gene, "column": column} for column in columns]
    for gene, column in zip(genes, columns, strict=True):
        if (place := place_of.get(column)) is not None:
            gene |= {"reference": _rounded(reference[:, place]), "tissue": _rounded(measured[:, place])}
    return {
        "types": types,
        "markers": {
            name: [tissue.matched[gene] for gene in markers[types.index(name)]] for name in ranked if name in types
        },
        "genes": genes,
        "map": _map(report, tissue, tissue.positions, columns) if tissue.positions else None,
    }


def _markers(means: np.ndarray) -> list[list[int]]:
    """For each type, the genes that are highest in it and most specific."""
    specificity = (means.max(0) - means.mean(0)) / np.sqrt(means.mean(0) + 0.1)
    order, highest = np.argsort(-specificity, kind="stable"), means.argmax(0)
    order = order[specificity[order] > 0]
    return [order[highest[order] == row][:MARKERS_PER_TYPE].tolist() for row in range(len(means))]


def _shown_genes(report: AnnotateReport, matched: list[int], means: np.ndarray, markers: list[list[int]]) -> list[int]:
    """Columns, the most important first."""
    named = {gene for one in report.populations for gene in one.top_genes} | {one.gene for one in report.failed_probes}
    variable = np.argsort(-means.std(0) / (means.mean(0) + 0.1), kind="stable")
    columns = [
        *(matched[gene] for own in markers for gene in own),
        *(column for column, probe in enumerate(report.probes) if probe.gene in named),
        *(matched[gene] for gene in variable),
        *range(len(report.probes)),
    ]
    return list(dict.fromkeys(columns))[:MOST_GENES]


def _map(report: AnnotateReport, tissue: Tissue, positions: Positions, columns: list[int]) -> dict[str, Any] | None:
    placed = np.flatnonzero(np.isfinite(positions.places[:, :2]).all(1))
    if not len(placed):
        return None
    rows = placed[_drawn(tissue.cells.iloc[placed])]
    cells = tissue.cells.iloc[rows]
    places, sections, origins = _side_by_side(positions[rows])
    counts = _counts(tissue.counts, rows, columns)
    named = ["predicted_label", "population", "sample", *["best_label"] * (leading_level(report) is not None)]
    return {
        "cells": len(rows),
        "placed": len(placed),
        "counted": counts.shape[0],
        "names": {name: list(cells[name].cat.categories) for name in named},
        "commonest": [one.type for one in tissue.types[:MOST_LISTED] if one.cells],
        "origins": _packed(origins, "<f8"),
        "places": _packed(places, "<f4"),
        "section": _packed(sections, "<i4"),
        "confidence": _packed((100 * cells["confidence"]).round(), "u1"),
        **{name: _packed(cells[name].cat.codes, "<i4") for name in named},
        "counts": [_packed(gene, "u1") for gene in counts.T],
    }


def _drawn(cells: pd.DataFrame) -> np.ndarray:
    """Rows in random order. A random sample alone would hide the rare types."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(cells))[:MOST_CELLS]
    if len(rows) < len(cells):
        labels, populations = cells["predicted_label"].cat, cells["population"].cat
        names = [*labels.categories, *populations.categories]
        codes = np.where(populations.codes < 0, labels.codes, len(labels.categories) + populations.codes.astype(int))
        rare = Groups(names, codes).at_most(min(RARE_CELLS, MOST_RARE_CELLS // len(names)), 0)
        rows = random.permutation(np.union1d(rows, rare))
    return rows


def _side_by_side(positions: Positions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places with the sections in a grid, each cell's section, and what to add to a place to get its coordinates."""
    sections = pd.factorize(positions.sections, sort=True)[0]
    by_section = pd.DataFrame(positions.places[:, :2], dtype=float).groupby(sections)
    corners = by_section.min().to_numpy()
    size = SECTION_GAP * (by_section.max().to_numpy() - corners).max(0)
    grid = np.column_stack(np.divmod(np.arange(len(corners)), math.ceil(len(corners) ** 0.5))[::-1])
    origins = corners - grid * size * (1, -1)
    return positions.places[:, :2] - origins[sections], sections, origins


def _counts(matrix: Matrix, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    """The counts of as many of the first rows as the page has room for, as bytes."""
    trial = matrix.take(np.sort(rows[:TRIAL_CELLS]))
    room = min(MOST_NONZEROS * trial.shape[0] / max(trial.nnz, 1), MOST_VALUES / len(columns))
    rows = rows[: max(TRIAL_CELLS, int(room))]
    counts = matrix.take(np.sort(rows))
    counts.data = np.ceil(np.fmax(counts.data, 0)).clip(max=255).astype(np.uint8)
    return counts[:, columns][np.argsort(np.argsort(rows))].toarray("F")


def _packed(values: Any, dtype: str) -> str:
    packed = io.BytesIO()
    with xopen(packed, "wb", compresslevel=1, threads=0, format="gz") as file:  # several times quicker than zlib
        file.write(np.asarray(values, dtype).tobytes())
    return base64.b64encode(packed.getvalue()).decode()


def _rounded(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.3g}") for value in values.tolist()]
