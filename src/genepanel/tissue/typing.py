"""Typing the samples of an experiment with one fit. Each keeps its own depth, composition and neighbours."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from genepanel.assay.annotator import Annotator, Labels
from genepanel.assay.measurement import Measurement
from genepanel.assay.mismatch import find_mismatch
from genepanel.assay.profiles import informative_genes
from genepanel.assay.typing_model import TypingModel
from genepanel.errors import GenepanelError
from genepanel.messages import Progress
from genepanel.tissue.samples import Experiment


@dataclass(frozen=True)
class Typed:
    annotator: Annotator
    labels: Labels
    counts: list[np.ndarray]
    """For each sample: some of its cells × probes."""
    mismatches: list[str | None]
    """For each sample, why it cannot be typed."""
    negative_counts: float | None


def type_experiment(
    experiment: Experiment,
    measurement: Measurement,
    model: TypingModel,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Typed:
    progress("Fitting the platform", 0)
    rows = [experiment.rows(code) for code in range(len(experiment.samples.names))]
    profiles, several = measurement.profiles(model), len(rows) > 1
    counts = [measurement.sample(seed, own, 1 / len(rows)) for own in rows]
    # A sample whose gene names are wrong must not spoil the fit for the others.
    mismatches: list[str | None] = _mismatches(profiles.means, counts) if several else [None]
    fitted = [code for code, mismatch in enumerate(mismatches) if not mismatch] or range(len(rows))
    controls = [level for code in fitted if (level := experiment.negative_counts[code]) is not None]
    negative_counts, pooled = (
        float(np.mean(controls)) if controls else None,
        np.vstack([counts[code] for code in fitted]),
    )
    annotator = Annotator.fit(profiles, pooled, seed, model.calibration, negative_counts or 0.0, device=device)
    if mismatch := annotator.mismatch or (all(mismatches) and mismatches[0]):
        raise GenepanelError(f"{experiment.data.name} cannot be annotated, because {mismatch}.")

    parts = []
    for code, own in enumerate(rows):
        tick = partial(progress, f"Typing {experiment.samples.names[code] if several else 'cells'}")
        positions = experiment.positions and experiment.positions[own]
        depth = float((counts[code].sum(1).mean() + 1) / (pooled.sum(1).mean() + 1)) if several else None
        blocks = measurement.blocks(own, tick)
        parts.append(replace(annotator, mismatch=mismatches[code]).label(blocks, len(own), positions, depth))
    return Typed(annotator, Labels.joined(parts, rows), counts, mismatches, negative_counts)


def _mismatches(means: np.ndarray, counts: list[np.ndarray]) -> list[str | None]:
    used = informative_genes(means)
    typing = (own.compress(used, 1) for own in counts)
    return [find_mismatch(means[:, used], own[own.any(1)]) for own in typing]
