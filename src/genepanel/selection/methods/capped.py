"""Inputs for the classical methods, cut down where their cost is cubic in genes or quadratic in cells."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, highest


@dataclass(frozen=True)
class Capped:
    values: np.ndarray
    """Cells × genes on the host, centred, in float64."""
    rows: np.ndarray
    genes: np.ndarray
    notes: tuple[str, ...]

    @classmethod
    def of(cls, problem: Problem, k: int, seed: int, most_cells: int, most_genes: int | None = None) -> "Capped":
        rows, genes, notes = np.arange(len(problem.cells)), np.arange(len(problem.candidates)), []
        if len(rows) > max(most_cells, k + 1):
            rows = np.sort(np.random.default_rng(seed).permutation(rows)[: max(most_cells, k + 1)])
            notes.append(f"To save time, the method used {len(rows):,} of {len(problem.cells):,} cells.")
        if most_genes is not None and len(genes) > max(most_genes, k):
            genes = np.sort(highest(problem.variances, max(most_genes, k)))
            notes.append(f"To save time, the method used only the {len(genes):,} most variable candidates.")
        values = problem.cells.centred[rows].columns(problem.candidates[genes]).astype(np.float64)
        return cls(values - values.mean(0), rows, genes, tuple(notes))

    def standardised(self) -> np.ndarray:
        spread = self.values.std(0)
        return self.values / np.where(spread > 1e-5 * spread.max(), spread, np.inf)

    def ranking(self, chosen: list[int], *notes: str) -> Ranking:
        return Ranking(self.genes[chosen].tolist(), self.notes + notes)

    def neighbours(self, count: int) -> sparse.csr_matrix:
        """Cells × cells, with 1 for each of a cell's nearest others."""
        from sklearn.neighbors import kneighbors_graph

        return kneighbors_graph(self.values, min(count, len(self.rows) - 1))

    def graph(self, count: int) -> sparse.csr_matrix:
        """The 0-1 graph that joins two cells if either is among the other's nearest."""
        neighbours = self.neighbours(count)
        return neighbours.maximum(neighbours.T)

    def loadings(self, count: int) -> np.ndarray:
        """Genes × the leading principal axes, exactly, from the smaller of the two Gram matrices."""
        wide = len(self.rows) < len(self.genes)
        gram = self.values @ self.values.T if wide else self.values.T @ self.values
        vectors = linalg.eigh(gram, subset_by_index=(max(len(gram) - count, 0), len(gram) - 1))[1][:, ::-1]
        axes = self.values.T @ vectors if wide else vectors
        return axes / np.linalg.norm(axes, axis=0).clip(1e-300)
