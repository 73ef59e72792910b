"""Quality control for each sample of an experiment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genepanel.assay.shortlist import by_column
from genepanel.errors import listing
from genepanel.run.schema import TissueSample
from genepanel.tissue.samples import Experiment
from genepanel.tissue.typing import Typed

FOLD = 3  # by which a sample's depth or background may differ from that of the others
MARGIN = 0.15  # the same for its confidence and its share of unassigned cells
LOST, EXPECTED_COUNTS = 0.05, 100  # a probe is lost at this share of the counts that its cell types lead us to expect


def describe_samples(
    experiment: Experiment, typed: Typed, probes: np.ndarray, predicted: pd.Series
) -> list[TissueSample]:
    counts, labels, mismatches, samples = typed.counts, typed.labels, typed.mismatches, []
    unassigned = labels.unassigned
    for code, (name, lost) in enumerate(zip(experiment.samples.names, _lost_probes(typed), strict=True)):
        rows, problems = experiment.rows(code), []
        if mismatches[code]:
            problems.append(f"it cannot be annotated, because {mismatches[code]}")
        elif lost.any():
            problems.append(f"{listing(list(probes[lost]))} had almost no counts, unlike in the other samples")
        samples.append(
            TissueSample(
                sample=name,
                cells=len(rows),
                median_counts=float(np.median(counts[code].sum(1))),
                median_genes=float(np.median(np.count_nonzero(counts[code], axis=1))),
                negative_counts=experiment.negative_counts[code],
                unassigned=float(unassigned[rows].mean()),
                mean_confidence=float(labels.confidence[rows].mean()),
                problems=problems,
                composition=predicted.iloc[rows].value_counts(sort=False).to_dict(),
            )
        )
    for sample, mismatch in zip(samples, mismatches, strict=True):
        if not mismatch and (others := [other for other in samples if other is not sample]):
            sample.problems += _against(sample, others)
    return samples


def _against(sample: TissueSample, others: Sequence[TissueSample]) -> list[str]:
    def usual(field: str) -> float:
        values = [value for other in others if (value := getattr(other, field)) is not None]
        return float(np.median(values)) if values else np.inf

    problems = []
    if FOLD * sample.median_counts < usual("median_counts"):
        problems.append(
            f"its median cell has {sample.median_counts:,.0f} counts, compared with a typical "
            f"{usual('median_counts'):,.0f}"
        )
    background = (sample.negative_counts or 0) / max(sample.median_counts, 1)
    if background > FOLD * usual("negative_counts") / max(usual("median_counts"), 1) + 1e-3:
        problems.append(
            f"a negative control has {sample.negative_counts:.2g} counts per cell, compared with a typical "
            f"{usual('negative_counts'):.2g}"
        )
    if sample.unassigned > usual("unassigned") + MARGIN:
        problems.append(
            f"{sample.unassigned:.0%} of its cells are unassigned, compared with a typical {usual('unassigned'):.0%}"
        )
    elif sample.mean_confidence < usual("mean_confidence") - MARGIN:
        problems.append(
            f"its mean confidence is {sample.mean_confidence:.2f}, compared with a typical "
            f"{usual('mean_confidence'):.2f}"
        )
    return problems


def _lost_probes(typed: Typed) -> np.ndarray:
    """Samples × probes: flags those that a sample lacks, although the same types have them in the other samples."""
    annotator, counts = typed.annotator, typed.counts
    if len(counts) == 1:
        return np.zeros((1, counts[0].shape[1]), bool)
    best = [annotator.label([own], len(own)).best for own in counts]

    def sums(sample: int) -> np.ndarray:
        """Types × probes."""
        ones = np.ones((len(best[sample]), 1))
        return by_column(ones, best[sample], len(annotator.types)).T @ counts[sample]

    pooled = sum(sums(sample) for sample, mismatch in enumerate(typed.mismatches) if not mismatch)
    lost = []
    for own in map(sums, range(len(counts))):
        others = pooled - own
        expected = own.sum(1) @ (others / others.sum(1, keepdims=True).clip(1))
        lost.append((expected > EXPECTED_COUNTS) & (own.sum(0) < LOST * expected))
    return np.array(lost)
