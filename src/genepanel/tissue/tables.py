"""The tables of an annotated measurement: its cells, types, unassigned populations and probes."""

from typing import Any

import numpy as np
import pandas as pd

from genepanel.assay.annotator import Annotator, Labels
from genepanel.assay.likelihood import as_shares
from genepanel.assay.measurement import Measurement
from genepanel.assay.shortlist import by_column
from genepanel.assay.verdicts import NOT_IN_REFERENCE, REPEATED
from genepanel.data.groups import Groups
from genepanel.data.matrix import spans
from genepanel.data.reference import Reference
from genepanel.exports.cell_files import UNASSIGNED
from genepanel.run.schema import Population, Probe, TissueLevel, TypeCount
from genepanel.tissue.samples import Experiment

SURE = 0.8  # of the confidence in a coarser label, which a finer one must keep
FEWEST_FOR_A_MEAN, ENOUGH_FOR_A_MEAN = 5, 300  # cells
TOP_GENES, ENRICHED = 8, 2.0


def cell_table(labels: Labels, annotator: Annotator, experiment: Experiment) -> pd.DataFrame:
    """A cell whose type is unsure takes the finest label that is nearly as sure as the next coarser one."""
    types = annotator.types
    categories = pd.Index([*types, *(name for level in annotator.parents for name in level.names), UNASSIGNED]).unique()
    predicted, sure = labels.best.copy(), labels.confidence.copy()
    for parents, confidence in zip(annotator.parents, labels.coarser, strict=True):
        wider = sure < SURE * confidence
        predicted[wider] = categories.get_indexer(parents.of_each())[labels.best[wider]]
        sure[wider] = confidence[wider]
    predicted[labels.unassigned] = categories.get_loc(UNASSIGNED)
    return pd.DataFrame(
        {
            "cell": experiment.data.samples.index,
            "predicted_label": pd.Categorical.from_codes(predicted, categories),
            "best_label": pd.Categorical.from_codes(labels.best, types),
            "confidence": labels.confidence,
            **({"predicted_confidence": sure} if annotator.parents else {}),
            "population": pd.Categorical.from_codes(labels.populations, _population_names(labels)),
            "sample": pd.Categorical.from_codes(experiment.samples.codes, experiment.samples.names),
            **({} if experiment.ids.is_unique else {"cell_id": experiment.ids}),
            **_level_columns(labels, annotator),
        }
    )


def _level_columns(labels: Labels, annotator: Annotator) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for number, (parents, confidence) in enumerate(zip(annotator.parents[::-1], labels.coarser[::-1], strict=True), 1):
        columns[f"level_{number}_label"] = pd.Categorical.from_codes(parents.codes[labels.best], parents.names)
        columns[f"level_{number}_confidence"] = confidence
    return columns


def at_level(cells: pd.DataFrame, level: int) -> pd.DataFrame:
    """The cell table as if this were the only level. The coarsest is 0."""
    best = cells.get(f"level_{level + 1}_label", cells["best_label"])
    confidence = cells.get(f"level_{level + 1}_confidence", cells["confidence"])
    predicted = best.cat.set_categories(best.cat.categories.union([UNASSIGNED], sort=False))
    predicted = predicted.mask(cells["predicted_label"] == UNASSIGNED, UNASSIGNED)
    return cells.assign(predicted_label=predicted, confidence=confidence, predicted_confidence=confidence)


def describe_levels(cells: pd.DataFrame, annotator: Annotator) -> list[TissueLevel]:
    names = [*(parents.names for parents in annotator.parents[::-1]), annotator.types] if annotator.parents else []
    tables = (at_level(cells, level) for level in range(len(names)))
    return [
        TissueLevel(mean_confidence=table["confidence"].mean(), types=count_types(table, own))
        for table, own in zip(tables, names, strict=True)
    ]


def count_types(cells: pd.DataFrame, types: list[str]) -> list[TypeCount]:
    groups = cells.get("predicted_confidence", cells["confidence"]).groupby(cells["predicted_label"], observed=False)
    found = pd.DataFrame({"cells": groups.size(), "mean": groups.mean()}).drop(UNASSIGNED)
    finest = set(types)
    return [
        TypeCount(type=name, cells=count, mean_confidence=mean if count else None, coarse=name not in finest)
        for name, count, mean in found.sort_values("cells", ascending=False, kind="stable").itertuples()
        if count or name in finest
    ]


def means_by_type(
    measurement: Measurement, annotator: Annotator, labels: Labels, parents: Groups | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Mean counts of each probe in each type, or in each of these `parents`: in the reference, and in the tissue.

    The tissue has a row for each type or unassigned population that has a few cells.
    """
    groups = parents or Groups(annotator.types, np.arange(len(annotator.types)))
    of_profiles = groups.of_each()[pd.Index(annotator.types).get_indexer(annotator.profiles.types)]
    reference = pd.DataFrame(annotator.profiles.means).groupby(of_profiles, sort=False).mean()
    codes = np.where(labels.populations >= 0, len(groups.names) + labels.populations, groups.codes[labels.best])
    types = Groups(
        [*groups.names, *_population_names(labels)], np.where(labels.too_few_counts | labels.refused, -1, codes)
    )
    tissue = _means(measurement.data, types.with_at_least(FEWEST_FOR_A_MEAN)).iloc[:, list(measurement.probes)]
    return reference, tissue.set_axis(reference.columns, axis=1)


def describe_populations(data: Reference, labels: Labels, types: list[str]) -> list[Population]:
    """By all measured genes, since the reference may lack a population's markers."""
    names = _population_names(labels)
    if not names:
        return []
    means = _means(data, Groups([*names, "rest"], np.where(labels.populations < 0, len(names), labels.populations)))
    shares = as_shares(means.to_numpy())
    # Each gene's part in the divergence from the other cells: high in the population, and rare elsewhere.
    ratios = (shares + 0.1 / shares.shape[1]) / (shares[-1] + 0.1 / shares.shape[1])
    scores = np.where(ratios > ENRICHED, np.sqrt(shares) * np.log(ratios), 0)
    found = []
    for place, name in enumerate(names):
        best = labels.best[labels.populations == place]
        top = np.argsort(-scores[place], kind="stable")[: min(TOP_GENES, np.count_nonzero(scores[place]))]
        nearest = types[np.bincount(best).argmax()]
        found.append(
            Population(population=name, cells=len(best), nearest_type=nearest, top_genes=list(data.genes.names[top]))
        )
    return found


def describe_probes(
    measurement: Measurement, annotator: Annotator, reference_means: pd.DataFrame, tissue_means: pd.DataFrame
) -> list[Probe]:
    """One for each column of the measurement."""
    matched, evidence = measurement.names, annotator.probes
    used = set(matched)
    probes = [
        Probe(gene=name, verdict=REPEATED if name in used else NOT_IN_REFERENCE)
        for name in measurement.data.genes.names
    ]
    expected_in = reference_means.idxmax()
    found_in = tissue_means.idxmax() if len(tissue_means) else None
    for place, column in enumerate(measurement.probes):
        partner = evidence.partners[place]
        probes[column] = Probe(
            gene=matched[place],
            efficiency=annotator.efficiency[place],
            background=annotator.background[place],
            verdict=evidence.verdicts[place],
            mean_counts=evidence.mean_counts[place],
            highest_in_reference=expected_in[place],
            highest_in_tissue=found_in[place] if found_in is not None and evidence.mean_counts[place] else None,
            contrast=evidence.contrasts[place],
            slope=_known(evidence.slopes[place]),
            slope_error=_known(evidence.slope_errors[place]),
            partner=matched[partner] if partner >= 0 else None,
            partner_correlation=_known(evidence.correlations[place]),
        )
    return probes


def _population_names(labels: Labels) -> list[str]:
    return [f"population {number + 1}" for number in range(labels.populations.max() + 1)]


def _means(data: Reference, groups: Groups) -> pd.DataFrame:
    """Groups × all measured genes, from a sample of each group that has cells."""
    present = np.flatnonzero(groups.sizes())
    if not len(present):
        return pd.DataFrame(columns=range(len(data.genes)), dtype=float)
    rows = np.sort(groups.at_most(ENOUGH_FOR_A_MEAN, 0))
    codes, sums = np.searchsorted(present, groups.codes[rows]), np.zeros((len(present), len(data.genes)))
    for span in spans(len(rows), len(data.genes)):
        members = by_column(np.ones((len(codes[span]), 1), np.float32), codes[span], len(present))
        sums += (members.T.tocsr() @ data.matrix.take(rows[span])).toarray()
    means = sums / np.bincount(codes)[:, None]
    return pd.DataFrame(np.nan_to_num(means), [groups.names[code] for code in present])


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
