"""Scoring panels on the test cells: the one place that looks at them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import torch

from genepanel.compute import derive_seed
from genepanel.evaluation.classification import (
    accuracy,
    balanced_accuracy,
    confusion_matrix,
    fit_classifiers,
    predict_types,
)
from genepanel.evaluation.imputation import Errors, Imputation
from genepanel.evaluation.inputs import reference_inputs
from genepanel.feedback import Messages, Progress
from genepanel.preprocess.candidates import choose_candidates
from genepanel.preprocess.dataset import Cells, Dataset
from genepanel.report.schema import ClassificationScores, ImputationScores, PanelScores

BASELINE_CANDIDATES = 3000


@dataclass(frozen=True)
class Scored:
    columns: list[int]
    scores: PanelScores
    errors: Errors


def baseline_panels(dataset: Dataset, k: int, seed: int) -> dict[str, list[int]]:
    """The same for every method, so that they can be compared across runs."""
    candidates = choose_candidates(dataset, 1, max(k, BASELINE_CANDIDATES), guided=False)
    by_variance = candidates[np.argsort(-dataset.variances[candidates], kind="stable")]
    at_random = np.random.default_rng(derive_seed(seed, "random baseline")).permutation(candidates)
    return {"variance": by_variance[:k].tolist(), "random": at_random[:k].tolist()}


def score_panels(
    dataset: Dataset,
    panels: list[tuple[str, list[int]]],
    seed: int,
    device: torch.device,
    messages: Messages,
    progress: Progress,
) -> list[Scored]:
    progress("Scoring", 0)
    seed = derive_seed(seed, "scoring")
    imputation = Imputation(dataset, seed, device)
    labels = dataset.test.labels
    if labels and not labels.sizes().any():
        messages.warn("No test cell has a label, so there are no cell-type scores.")
        labels = None
    scored: dict[int, Scored] = {}
    by_size = sorted(range(len(panels)), key=lambda index: len(panels[index][1]))
    for _, group in groupby(by_size, key=lambda index: len(panels[index][1])):
        indices = list(group)
        inputs = [reference_inputs(dataset, panels[index][1], device) for index in indices]
        imputers = imputation.fit(inputs)
        classifiers = fit_classifiers(dataset, inputs, seed) if labels else []
        for place, (index, panel) in enumerate(zip(indices, inputs, strict=True)):
            name, columns = panels[index]
            errors = imputation.errors(imputers[place], panel)
            scores = PanelScores(name=name, panel=list(dataset.genes.names[columns]))
            scores.imputation = ImputationScores(
                loss=errors.loss(),
                linear_loss=imputation.errors(imputation.fit_linear(panel), panel).loss(),
                loss_by_batch=_by_batch(dataset.test, errors.loss),
            )
            if labels:
                scores.classification = _classification(dataset.test, predict_types(classifiers[place], panel.test))
            scored[index] = Scored(columns, scores, errors)
            progress("Scoring", len(scored) / len(panels))
    return [scored[index] for index in range(len(panels))]


def imputation_table(dataset: Dataset, scored: Scored) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "gene": dataset.genes.names,
            "gene_id": dataset.genes.ids,
            "in_panel": np.isin(np.arange(len(dataset.genes)), scored.columns),
            "r2": scored.errors.explained_by_gene(),
            "correlation": scored.errors.correlation,
            "variance": dataset.variances,
        }
    )


def _classification(test: Cells, predicted: np.ndarray) -> ClassificationScores:
    labels = test.labels
    assert labels is not None
    confusion = confusion_matrix(labels, predicted)
    labelled = labels.codes >= 0
    right = (predicted == labels.codes)[labelled]
    return ClassificationScores(
        accuracy=accuracy(confusion),
        balanced_accuracy=balanced_accuracy(confusion),
        accuracy_by_batch=_by_batch(test[labelled], lambda cells: float(right[cells].mean())),
    )


def _by_batch(cells: Cells, score: Callable[[np.ndarray], float]) -> dict[str, float] | None:
    if cells.batches is None:
        return None
    codes = cells.batches.codes
    return {cells.batches.names[code]: score(codes == code) for code in np.unique(codes)}
