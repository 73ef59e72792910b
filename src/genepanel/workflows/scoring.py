"""Scoring panels on the test cells: the one place that looks at them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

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
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import EvaluateOptions
from genepanel.preprocess.candidates import choose_candidates
from genepanel.preprocess.dataset import Cells, Dataset
from genepanel.report.schema import ClassificationScores, ImputationScores, PanelScores

BASELINE_CANDIDATES = 3000
PAPER_CLASSIFIERS = 10
STACK = 8

Panel = tuple[str, list[int]]
"""A name, and columns of the dataset."""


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


class Scorer:
    def __init__(
        self, dataset: Dataset, options: EvaluateOptions, device: torch.device, messages: Messages, classifiers: int = 1
    ) -> None:
        self.dataset, self.device, self.recipe = dataset, device, options.recipe
        self.seed = derive_seed(options.seed, "scoring")
        self.imputation = Imputation(dataset, self.seed, device, options.recipe)
        self.classifiers = PAPER_CLASSIFIERS if options.recipe == "paper" else classifiers
        if dataset.test.labels is None:
            self.classifiers = 0
        elif not dataset.test.labels.sizes().any():
            messages.warn("No test cell has a label, so there are no cell-type scores.")
            self.classifiers = 0

    def score(self, panels: Sequence[Panel], progress: Progress = no_progress) -> list[Scored]:
        progress("Scoring", 0)
        scored: dict[int, Scored] = {}
        for stack in stacks_of_one_size([len(columns) for _, columns in panels]):
            scored |= zip(stack, self._score_stack([panels[index] for index in stack]), strict=True)
            progress("Scoring", len(scored) / len(panels))
        return [scored[index] for index in range(len(panels))]

    def _score_stack(self, panels: Sequence[Panel]) -> Iterator[Scored]:
        dataset, imputation = self.dataset, self.imputation
        inputs = [reference_inputs(dataset, columns, self.device) for _, columns in panels]
        seeds = [derive_seed(self.seed, "classifier", index) for index in range(self.classifiers)]
        classifiers = fit_classifiers(dataset, inputs, seeds, self.recipe) if seeds else []
        for place, (imputer, linear) in enumerate(imputation.fit(inputs)):
            (name, columns), panel = panels[place], inputs[place]
            errors = imputation.errors(imputer, panel)
            scores = PanelScores(name=name, panel=list(dataset.genes.names[columns]))
            scores.imputation = ImputationScores(
                loss=errors.loss(),
                linear_loss=imputation.errors(linear, panel).loss(),
                loss_by_batch=_by_batch(dataset.test, errors.loss),
            )
            if classifiers:
                predicted = np.array([predict_types(network, panel.test) for network in classifiers[place]])
                scores.classification = _classification(dataset.test, predicted)
            yield Scored(columns, scores, errors)


def stacks_of_one_size(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Positions of panels whose networks can be trained together."""
    for size in sorted(set(sizes)):
        alike = [index for index, other in enumerate(sizes) if other == size]
        yield from (alike[start : start + STACK] for start in range(0, len(alike), STACK))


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
    """`predicted` is classifiers × cells, and scores are means over the classifiers."""
    labels = test.labels
    assert labels is not None
    confusion = np.mean([confusion_matrix(labels, guesses) for guesses in predicted], 0)
    labelled = labels.codes >= 0
    right = (predicted == labels.codes).mean(0)[labelled]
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
