"""The cell types, conditions or clusters that a panel gives the test cells of one fold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from genepanel.data.groups import Groups
from genepanel.data.split import Split
from genepanel.models.classifier import best_types, follow_paper, shares_within
from genepanel.models.discriminant import TypeStatistics, classify, most_telling
from genepanel.models.inputs import PanelInputs
from genepanel.options import Recipe

CONDITION_GENES, FEWEST_OF_A_CONDITION = 100, 3


@dataclass(frozen=True)
class Classification:
    """From one set of inputs. One discriminant serves every level of the types."""

    split: Split
    recipe: Recipe
    inputs: PanelInputs
    whole: "Classification | None" = None
    """That of a longer list of genes, whose statistics hold those of these."""

    def part(self, genes: list[int]) -> "Classification":
        """From some of the genes, without another pass over the cells."""
        if len(genes) == len(self.inputs.genes):
            return self
        return replace(self, inputs=self.inputs.part(genes), whole=self)

    def types(self, every_level: bool) -> dict[str, np.ndarray]:
        """By level: classifiers × cells. Only the paper's recipe has more than one classifier."""
        design = self.split.train.design
        levels = list(design.levels)[0 if every_level else -1 :]
        if not (levels := [level for level in levels if design.levels[level].sizes().any()]):
            return {}
        if self.recipe == "paper":
            return {level: self._by_networks(design.levels[level]) for level in levels}
        assert design.labels is not None
        coarser = {level: self._shares(level) for level in levels if level in design.coarser}
        found = best_types(
            self._statistics.discriminant(), self.inputs.test, len(design.labels.names), [*coarser.values()]
        )
        return {level: own[None] for level, own in zip(levels, found, strict=False)}

    def conditions(self) -> np.ndarray | None:
        """Use one model for each type, because a condition may affect different genes in each."""
        train, test = self.split.train.design, self.split.test.design
        if not (train.conditions and train.states and test.states):
            return None
        count, given = len(train.conditions.names), np.full(len(test.states.codes), -1)
        seen, unseen = self.inputs.train.cpu().numpy(), self.inputs.test.cpu().numpy()
        enough = (train.states.sizes() >= FEWEST_OF_A_CONDITION).reshape(-1, count)
        members = train.states.members(), test.states.members()
        for type in np.flatnonzero(enough.sum(1) > 1):
            states = type * count + np.flatnonzero(enough[type])
            rows, scored = (np.concatenate([own[state] for state in states]) for own in members)
            genes = most_telling(seen[rows], train.conditions.codes[rows], CONDITION_GENES)
            given[scored] = classify(seen[rows][:, genes], train.conditions.codes[rows], unseen[scored][:, genes])
        return given

    def cluster_accuracy(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For single cells without labels: the balanced accuracy on the clusters of the training cells, as a ratio."""
        split = self.split
        if split.cells.design.states or not split.cells.single_cell or not split.clusters.max():
            return None
        truth = split.test.once("clusters", self._nearest_clusters)
        right = self._statistics.discriminant()(self.inputs.test).argmax(1).cpu().numpy() == truth
        balance = 1 / np.bincount(truth, split.test.weights)[truth]
        return right * balance, balance

    @cached_property
    def _statistics(self) -> TypeStatistics:
        if self.whole:
            return self.whole._statistics.part(self.whole.inputs.places(self.inputs.genes))
        return TypeStatistics.of(self.inputs.train, self._groups, self.split.train.weights)

    @property
    def _groups(self) -> Groups:
        return self.split.train.design.leaves or Groups([""] * (self.split.clusters.max() + 1), self.split.clusters)

    def _shares(self, level: str) -> sparse.csr_matrix:
        return shares_within(self.split.train.design.levels[level], self._groups)

    def _nearest_clusters(self) -> np.ndarray:
        train, test = self.split.components[~self.split.held_out], self.split.components[self.split.held_out]
        centres = np.array([train[rows].mean(0) for rows in self._groups.members()])
        return (test @ centres.T - np.square(centres).sum(1) / 2).argmax(1)

    def _by_networks(self, labels: Groups) -> np.ndarray:
        networks = follow_paper(self.split, labels, self.inputs.train)
        return networks(self.inputs.test.expand(len(networks.weights[0]), -1, -1)).argmax(2).cpu().numpy()
