"""Scoring panels on the test cells: the one place that looks at them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from genepanel.compute import derive_seed
from genepanel.data.candidates import by_variance
from genepanel.data.dataset import Dataset
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.models.assay_model import Imputer
from genepanel.models.network import StackedNetwork
from genepanel.options import EvaluateOptions
from genepanel.report.wording import best_typing
from genepanel.run.schema import (
    ClassificationScores,
    Confusion,
    CurvePoint,
    Difference,
    ImputationScores,
    PanelScores,
    Scores,
    StructureScores,
    TypeRecall,
)
from genepanel.scoring.bootstrap import Bootstrap, interval
from genepanel.scoring.classification import confusion_matrix, fit_classifiers, most_confused, predict_types
from genepanel.scoring.imputation import Errors, Imputation
from genepanel.scoring.inputs import PanelInputs, assayed_inputs, reference_inputs
from genepanel.scoring.structure import Structure

BASELINE_CANDIDATES = 3000
CLASSIFIERS = {"fast": 3, "paper": 10}
STACK = 12
STRUCTURE_COMPONENTS = 50
CURVE_SHARES = (0.1, 0.25, 0.5, 0.75)

Panel = tuple[str, list[int]]
"""A name, and columns of the dataset."""


@dataclass
class View:
    """A panel as one kind of input, and what was found from it."""

    inputs: PanelInputs
    scores: Scores
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    """Bootstrap draws, by the path of the score."""
    errors: Errors | None = None
    confusion: np.ndarray | None = None
    imputer: Imputer | None = None
    classifier: StackedNetwork | None = None


@dataclass(frozen=True)
class Scored:
    columns: list[int]
    scores: PanelScores
    reference: View
    assayed: View | None

    @property
    def draws(self) -> dict[str, np.ndarray]:
        assayed = self.assayed.draws if self.assayed else {}
        return self.reference.draws | {f"assayed.{path}": draws for path, draws in assayed.items()}


class Scorer:
    def __init__(self, dataset: Dataset, options: EvaluateOptions, device: torch.device, messages: Messages) -> None:
        self.dataset, self.test, self.options, self.device = dataset, dataset.test, options, device
        self.seed = derive_seed(options.seed, "scoring")
        self.imputation = Imputation(dataset, self.seed, device, options.recipe)
        self.bootstrap = Bootstrap(self.test.weights, self.seed)
        self.classifiers = CLASSIFIERS[options.recipe]
        if self.test.labels is None:
            self.classifiers = 0
        elif not self.test.labels.sizes().any():
            messages.warn("No test cell has a label, so there are no cell-type scores.")
            self.classifiers = 0

    def score(self, panels: Sequence[Panel], progress: Progress = no_progress, brief: bool = False) -> list[Scored]:
        """`brief` leaves out all but the loss and the cell-type scores."""
        progress("Scoring", 0)
        scored: dict[int, Scored] = {}
        for stack in stacks_of_one_size([len(columns) for _, columns in panels]):
            plain, assayed = self._views([panels[index][1] for index in stack])
            self._impute(plain if brief else plain + assayed)
            self._classify(plain + assayed)
            if not brief:
                self._compare_structure(plain + assayed)
            for place, index in enumerate(stack):
                (name, columns), twin = panels[index], assayed[place] if assayed else None
                genes = list(self.dataset.genes.names[columns])
                scores = PanelScores(
                    **dict(plain[place].scores), name=name, panel=genes, assayed=twin.scores if twin else None
                )
                scored[index] = Scored(columns, scores, plain[place], twin)
            progress("Scoring", len(scored) / len(panels))
        return [scored[index] for index in range(len(panels))]

    def fit_for_use(self, panel: list[int]) -> Scored:
        """Only the models that an experiment's own measurements can feed."""
        (plain,), assayed = self._views([panel])
        self._impute(assayed or [plain])
        self._classify(assayed or [plain])
        return Scored(panel, PanelScores(name="", panel=[]), plain, assayed[0] if assayed else None)

    def add_curves(self, panels: Sequence[Scored], progress: Progress = no_progress) -> None:
        """Score the leading genes of each panel, at a few sizes."""
        for done, panel in enumerate(panels):
            progress("Scoring smaller panels", done / len(panels))
            k = len(panel.columns)
            sizes = sorted({max(1, round(share * k)) for share in CURVE_SHARES} - {k})
            plain, assayed = self._views([panel.columns[:size] for size in sizes])
            inputs = [view.inputs for view in plain]
            imputers = self.imputation.fit(inputs, brisk=True) if sizes else []
            losses = [
                self.imputation.errors(imputer, one).loss(self.test.weights)
                for (imputer, _), one in zip(imputers, inputs, strict=True)
            ]
            self._classify(assayed or plain, brisk=True)
            typings = [*(view.scores.classification for view in assayed or plain), best_typing(panel.scores)]
            panel.scores.curve = [
                CurvePoint(k=size, loss=loss, balanced_accuracy=typing.balanced_accuracy if typing else None)
                for size, loss, typing in zip(
                    [*sizes, k], [*losses, panel.scores.figure("imputation.loss")], typings, strict=True
                )
            ]

    @cached_property
    def components(self) -> np.ndarray:
        """The test cells in the top components of all genes."""
        return self.test.expression.times(self.imputation.axes[:, :STRUCTURE_COMPONENTS].cpu().numpy())

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self.components, self.seed)

    def _views(self, panels: Sequence[list[int]]) -> tuple[list[View], list[View]]:
        plain = [reference_inputs(self.dataset, panel, self.device) for panel in panels]
        counted = panels if self.test.counts else []
        assayed = [assayed_inputs(self.dataset, p, self.options.detection, self.seed, self.device) for p in counted]
        return [View(inputs, Scores()) for inputs in plain], [View(inputs, Scores()) for inputs in assayed]

    def _impute(self, views: Sequence[View]) -> None:
        imputers = self.imputation.fit([view.inputs for view in views]) if views else []
        for view, (imputer, linear) in zip(views, imputers, strict=True):
            view.imputer = imputer
            view.errors = errors = self.imputation.errors(imputer, view.inputs)
            view.draws["imputation.loss"] = draws = self.bootstrap.ratio(errors.by_cell, errors.total_by_cell)
            view.scores.imputation = ImputationScores(
                loss=draws[0],
                loss_interval=interval(draws),
                linear_loss=self.imputation.errors(linear, view.inputs).loss(self.test.weights),
                loss_by_batch=self._by_batch(self.test.weights, errors.loss),
            )

    def _classify(self, views: Sequence[View], brisk: bool = False) -> None:
        """Scores are means over the classifiers."""
        if not self.classifiers or not views:
            return
        seeds = [derive_seed(self.seed, "classifier", index) for index in range(1 if brisk else self.classifiers)]
        fitted = fit_classifiers(self.dataset, [view.inputs for view in views], seeds, self.options.recipe, brisk)
        for view, networks in zip(views, fitted, strict=True):
            view.classifier = networks[0]
            self._score_types(view, np.array([predict_types(network, view.inputs.test) for network in networks]))

    def _score_types(self, view: View, predicted: np.ndarray) -> None:
        labels, weights = self.test.labels, self.test.weights
        assert labels is not None
        names, sizes, labelled = labels.names, labels.sizes(), np.flatnonzero(labels.codes >= 0)
        right = (predicted == labels.codes).mean(0)
        view.confusion = confusion = np.mean([confusion_matrix(labels, guess, weights) for guess in predicted], 0)
        plain, balanced = self.bootstrap.mean(right[labelled], labelled), self.bootstrap.balanced_mean(right, labels)
        view.draws |= {"classification.accuracy": plain, "classification.balanced_accuracy": balanced}
        recalls = [
            TypeRecall(type=names[code], recall=confusion[code, code] / confusion[code].sum(), test_cells=sizes[code])
            for code in np.flatnonzero(sizes)
        ]
        view.scores.classification = ClassificationScores(
            accuracy=plain[0],
            accuracy_interval=interval(plain),
            balanced_accuracy=balanced[0],
            balanced_accuracy_interval=interval(balanced),
            accuracy_by_batch=self._by_batch(weights * (labels.codes >= 0), lambda w: float(w @ right / w.sum())),
            recall=sorted(recalls, key=lambda one: (one.recall, -one.test_cells)),
            most_confused=[
                Confusion(type=names[a], taken_for=names[b], share=s) for a, b, s in most_confused(confusion, 10)
            ],
        )

    def _compare_structure(self, views: Sequence[View]) -> None:
        for view in views if len(self.test) >= 4 else []:
            values = view.inputs.distances_kept()
            draws = self.bootstrap.mean(self._structure.overlap(values), self._structure.rows)
            view.draws["structure.neighbour_overlap"] = draws
            view.scores.structure = StructureScores(
                neighbour_overlap=draws[0],
                neighbour_overlap_interval=interval(draws),
                nmi=self._structure.agreement(values),
            )

    def _by_batch(self, weights: np.ndarray, score: Callable[[np.ndarray], float]) -> dict[str, float] | None:
        """`score` takes a weight for each test cell."""
        if (batches := self.test.batches) is None:
            return None
        present = np.unique(batches.codes[weights > 0])
        return {batches.names[code]: score(weights * (batches.codes == code)) for code in present}


def stacks_of_one_size(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Positions of panels to train together. Padding would make a score depend on its company."""
    for size in sorted(set(sizes)):
        alike = [index for index, other in enumerate(sizes) if other == size]
        yield from (alike[start : start + STACK] for start in range(0, len(alike), STACK))


def baseline_panels(dataset: Dataset, k: int, seed: int, allowed: np.ndarray | None = None) -> dict[str, list[int]]:
    """The same for every method, so that they can be compared across runs."""
    candidates = by_variance(dataset, dataset.variances, allowed)[: max(k, BASELINE_CANDIDATES)]
    at_random = np.random.default_rng(derive_seed(seed, "random baseline")).permutation(candidates)
    return {"variance": candidates[:k].tolist(), "random": at_random[:k].tolist()}


def differences(pairs: Iterable[tuple[Scored, Scored]]) -> list[Difference]:
    gaps = ((a.scores.name, b.scores.name, path, a.draws[path] - b.draws[path]) for a, b in pairs for path in a.draws)
    return [Difference(first=a, second=b, score=path, difference=d[0], interval=interval(d)) for a, b, path, d in gaps]
