"""Limits on a panel as a whole, and how a search stays within them to the last gene."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Limits:
    """A panel of candidates x must have `uses @ x ≤ room`.

    The first rows are the budget in each type. The rest are negated counts of each type's markers.
    """

    uses: np.ndarray
    room: np.ndarray
    budget_rows: int
    witness: list[int]
    """A panel that meets them."""


class Reserve:
    """Keeps a whole panel that meets the limits: the genes taken, and a reserve that fills it up.

    A gene may be taken if it can replace one of the reserve, so a search never meets a dead end.
    """

    def __init__(self, limits: Limits | None) -> None:
        self.limits = limits
        if limits:
            self.genes = list(limits.witness)
            self.slack = limits.room - limits.uses[:, self.genes].sum(1)

    def allowed(self, gains: np.ndarray, count: int) -> list[int]:
        """The best few that may be taken. Genes already in the panel have a gain of −∞."""
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains != -np.inf)]
        if not self.limits:
            return order[:count].tolist()
        uses = self.limits.uses
        hopeful = (uses <= (self.slack + uses[:, self.genes].max(1))[:, None]).all(0)
        hopeful[self.genes] = True
        found: list[int] = []
        for gene in order[hopeful[order]].tolist():
            if gene in self.genes or self._replaceable(gene).any():
                found.append(gene)
                if len(found) == count:
                    break
        return found

    def take(self, gene: int) -> None:
        if not self.limits:
            return
        if gene in self.genes:
            self.genes.remove(gene)
            return
        uses = self.limits.uses
        dearest = np.where(self._replaceable(gene), uses[: self.limits.budget_rows, self.genes].sum(0), -1).argmax()
        self.slack = self.slack + uses[:, self.genes.pop(dearest)] - uses[:, gene]

    def release(self, gene: int) -> None:
        """Put a gene of the panel back in the reserve, so that another may take its place."""
        if self.limits:
            self.genes.append(gene)

    def value_for_budget(self, slots: int) -> np.ndarray | float:
        """What a unit of gain is worth from each gene: it uses up a slot, and a share of the budget left."""
        if not self.limits or not self.limits.budget_rows:
            return 1.0
        uses = self.limits.uses[: self.limits.budget_rows]
        left = self.slack[: len(uses)] + uses[:, self.genes].sum(1)
        return 1 / (1 + (slots - 1) * (uses / left.clip(1e-12)[:, None]).max(0))

    def _replaceable(self, gene: int) -> np.ndarray:
        assert self.limits is not None
        uses = self.limits.uses
        return (uses[:, self.genes] >= (uses[:, gene] - self.slack)[:, None]).all(0)
