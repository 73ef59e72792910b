"""How well a panel will set each cell type apart from its nearest rivals, in tissue.

With c the contrast that a gene gives a type over one rival, the panel is worth the mean of log(1 + Σ c²) over types
and rivals. The logarithm never levels off, so no pair counts as solved and every type gets markers to spare.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from genepanel.data.combat import correct_batches
from genepanel.data.expression import Expression, adjusted
from genepanel.data.groups import Groups
from genepanel.data.split import Cells
from genepanel.messages import Messages
from genepanel.selection.contrast import Assay, TypeMoments
from genepanel.selection.pilot import PilotFindings
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import highest
from genepanel.selection.type_pairs import Distinction

PILOT_DRIFT = 0.3
PILOT_TRUST = 0.65  # not all, as the next measurement will again be typed by the reference
CELLS_FOR_HALF_TRUST = 5  # of a type in a pilot
MOST_SCREENED = 10_000_000  # pairs × genes; only hundreds of types reach it


class Separation:
    """`reference` has the candidates, then the included genes, and a row for each group that has cells."""

    def __init__(self, problem: Problem, reference: TypeMoments, distinction: Distinction, assay: Assay) -> None:
        if distinction.kind == "conditions" and distinction.families is not None:
            reference = replace(
                reference, starts=np.unique(distinction.families[distinction.present], return_index=True)[1]
            )
        self.problem, self.reference, self.assay = problem, reference, assay
        self.absence = distinction.absence
        self.pilot = problem.pilot if distinction.groups is problem.cells.labels else None
        self.rivals, shares = distinction.pairs(assay.in_tissue(reference))
        self.columns = np.concatenate([problem.candidates, problem.included])
        self.pilot_scale = 1.0
        if (pilot := self.pilot) and len(shared := np.flatnonzero(np.isin(self.columns, pilot.genes))):
            # Genes that the pilot lacks compete on equal terms if its own are as good as foreseen, on the whole.
            sample = shared[:: 1 + len(shared) * self.rivals.size // MOST_SCREENED]
            self.pilot_scale = float(self._foreseen(sample).sum() / self._piloted(pilot, sample).sum().clip(1e-9))
        self.weights = problem.tensor(shares.astype(np.float32))
        candidates, included = np.split(np.arange(reference.means.shape[1]), [len(problem.candidates)])
        self.given = self.weights.new_ones(len(shares))
        for genes in self._blocks(included):
            self.given += self._evidence(genes).sum(0)
        most = max(MOST_SCREENED // len(shares), 4 * problem.k, 1000)
        if len(candidates) > most:
            alone = [self._gains(self._evidence(genes), self.given).cpu() for genes in self._blocks(candidates)]
            candidates = np.sort(highest(np.concatenate(alone), most))
        self.pool, self.pool_evidence = candidates, self._evidence(candidates)
        self.places = np.full(len(problem.candidates), -1)
        self.places[candidates] = np.arange(len(candidates))
        self.focus(None)

    def focus(self, genes: np.ndarray | None) -> None:
        """Screen only these candidates from now on, or with None all that are worth it."""
        self.screened = self.problem.tensor(self.pool if genes is None else genes)
        self.evidence = self.pool_evidence if genes is None else self._looked_up(genes)

    def given_these(self, panel: list[int]) -> "Separation":
        self.held = self.given + self._looked_up(np.array(panel, int)).sum(0)
        return self

    def screen(self, panel: list[int]) -> Tensor:
        """For every candidate, the gain from adding it."""
        self.given_these(panel)
        gains = self.weights.new_zeros(len(self.problem.candidates))
        gains[self.screened] = self._gains(self.evidence, self.held)
        return gains

    def refit(self, rivals: list[int]) -> Tensor:
        """The gain of each rival over the panel last given."""
        return self._gains(self._looked_up(np.array(rivals)), self.held)

    def _gains(self, evidence: Tensor, held: Tensor) -> Tensor:
        return (evidence / held).log1p_() @ self.weights

    def _looked_up(self, genes: np.ndarray) -> Tensor:
        if (places := self.places[genes]).min(initial=0) < 0:
            return self._evidence(genes)
        return self.pool_evidence.index_select(0, self.problem.tensor(places))

    def _evidence(self, genes: np.ndarray) -> Tensor:
        """Genes × pairs: c²."""
        contrast = self._foreseen(genes)
        if pilot := self.pilot:
            measured = np.isin(self.columns[genes], pilot.genes)
            cells = np.minimum(pilot.cells[:, None], pilot.cells[self.rivals])[..., None]
            surprise = self.pilot_scale * self._piloted(pilot, genes[measured]) - contrast[..., measured]
            contrast[..., measured] += PILOT_TRUST * cells / (cells + CELLS_FOR_HALF_TRUST) * surprise
        return self.problem.tensor(np.square(contrast.reshape(self.rivals.size, len(genes)).T, order="C"))

    def _foreseen(self, genes: np.ndarray) -> np.ndarray:
        return self.assay.contrast(self.reference.of_genes(genes), self.rivals, self.absence)

    def _piloted(self, pilot: PilotFindings, genes: np.ndarray) -> np.ndarray:
        seen = pilot.moments.of_genes(np.searchsorted(pilot.genes, self.columns[genes]))
        return replace(seen, variances=seen.variances + PILOT_DRIFT**2 * seen.means.var(0)).contrast(self.rivals)

    def _blocks(self, genes: np.ndarray) -> list[np.ndarray]:
        return np.array_split(genes, 1 + len(genes) * self.rivals.size // MOST_SCREENED)


def separations(problem: Problem, distinctions: list[Distinction], assay: Assay) -> list[tuple[float, Separation]]:
    """Each with its weight."""
    moments = type_moments(problem, [one.groups for one in distinctions])
    return [(one.weight, Separation(problem, own, one, assay)) for one, own in zip(distinctions, moments, strict=True)]


def type_moments(problem: Problem, groupings: list[Groups]) -> list[TypeMoments]:
    """For each grouping, over the candidates and then the included genes. Groups without cells are left out."""
    if not groupings:
        return []
    cells, columns = problem.cells, np.concatenate([problem.candidates, problem.included])
    counted, found = cells.counts is not None, []
    corrected = _corrected_log_counts(cells, columns) if counted and cells.batches else None
    for groups in groupings:
        if corrected:
            moments = corrected.moments(groups.codes, len(groups.names))
        else:
            moments = cells.moments_by(groups, of_log_counts=counted)
        genes, present = slice(None) if corrected else columns, groups.sizes() > 0
        sizes, means, squares = moments.sizes[present, None], moments.means[present], moments.squares[present]
        means, variances = means[:, genes], squares[:, genes] / sizes
        # A type of a few cells can seem to have no variance, and its mean is itself uncertain.
        variances += squares[:, genes].sum(0) / sizes.sum() / sizes
        means = means.clip(0) if counted else means
        found.append(TypeMoments(means.astype(np.float32), variances.astype(np.float32), counted))
    return found


def _corrected_log_counts(cells: Cells, columns: np.ndarray) -> Expression:
    """Or a gene that marks a batch would mark the types that are common in it."""
    assert cells.batches is not None
    logs, train = cells.log_counts().stored[:, columns], np.ones(len(cells), bool)
    return adjusted(logs, *correct_batches(Expression.of(logs), cells.batches, cells.design.states, train, Messages()))
