"""The tables of an annotated measurement: its cells, types, unassigned populations and probes."""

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
from genepanel.run.schema import Population, Probe, TypeCount
from genepanel.tissue.samples import Experiment

SURE = 0.8  # of the confidence in a coarser label, which a finer one must keep
FEWEST_FOR_A_MEAN, ENOUGH_FOR_A_MEAN = 5, 300  # cells
TOP_GENES, ENRICHED = 8, 2.0


def cell_table(labels: Labels, annotator: Annotator, experiment: Experiment) -> pd.DataFrame:
    """A cell whose type is unsure takes the finest label that is nearly as sure as the next coarser one."""
    types, profiles = annotator.types, annotator.profiles
    categories = pd.Index([*types, *(name for level in profiles.parents for name in level), UNASSIGNED]).unique()
    predicted, sure = labels.best.copy(), labels.confidence.copy()
    for parents, confidence in zip(profiles.parents, labels.coarser, strict=True):
        parent_of = dict(zip(profiles.types, parents, strict=True))
        wider = sure < SURE * confidence
        predicted[wider] = categories.get_indexer([parent_of[name] for name in types])[labels.best[wider]]
        sure[wider] = confidence[wider]
    predicted[labels.unassigned] = categories.get_loc(UNASSIGNED)
    return pd.DataFrame(
        {
            "cell": experiment.data.samples.index,
            "predicted_label": pd.Categorical.from_codes(predicted, categories),
            "best_label": pd.Categorical.from_codes(labels.best, types),
            "confidence": labels.confidence,
            **({"predicted_confidence": sure} if profiles.parents else {}),
            "population": pd.Categorical.from_codes(labels.populations, _population_names(labels)),
            "sample": pd.Categorical.from_codes(experiment.samples.codes, experiment.samples.names),
            **({} if experiment.ids.is_unique else {"cell_id": experiment.ids}),
        }
    )


def count_types(cells: pd.DataFrame, types: list[str]) -> list[TypeCount]:
    groups = cells.get("predicted_confidence", cells["confidence"]).groupby(cells["predicted_label"], observed=False)
    found = pd.DataFrame({"cells": groups.size(), "mean": groups.mean()}).drop(UNASSIGNED)
    finest = set(types)
    return [
        TypeCount(type=name, cells=count, mean_confidence=mean if count else None, coarse=name not in finest)
        for name, count, mean in found.sort_values("cells", ascending=False, kind="stable").itertuples()
        if count or name in finest
    ]


def means_by_type(measurement: Measurement, annotator: Annotator, labels: Labels) -> pd.DataFrame:
    """A row for each type or unassigned population that has a few cells, and a column for each probe."""
    codes = np.where(labels.populations >= 0, len(annotator.types) + labels.populations, labels.best)
    types = Groups(
        [*annotator.types, *_population_names(labels)], np.where(labels.too_few_counts | labels.refused, -1, codes)
    )
    types = types.with_at_least(FEWEST_FOR_A_MEAN)
    return (
        _means(measurement.data, types)
        .iloc[:, list(measurement.probes)]
        .set_axis(range(len(measurement.probes)), axis=1)
    )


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
