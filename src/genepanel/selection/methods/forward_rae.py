"""Forward selection with closed-form decoders, for expression and for cell types at once."""

from collections.abc import Generator
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from genepanel.data.clusters import cluster_cells
from genepanel.data.design import Design
from genepanel.data.groups import Groups
from genepanel.data.split import ENOUGH_CELLS
from genepanel.runners import Tick
from genepanel.selection.feasibility import Reserve
from genepanel.selection.methods.confusion import Confusion
from genepanel.selection.methods.reconstruction import Reconstruction
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest
from genepanel.selection.type_pairs import TypePairs

TYPES_WORTH = 6.0  # beside reconstruction, at --label-weight 1
USUAL_TYPES = 10  # at which that worth was set
TIE_BREAK = 0.01  # the worth of reconstruction in a panel for target types
CLUSTERS, CELLS_PER_CLUSTER, FEWEST_TO_CLUSTER = 44, 35, 300
RESOLUTIONS = (0.25, 1)
ONE_BY_ONE = 64  # larger panels grow in blocks, and get no swap pass
BLOCK_RIVALS = 6  # for each gene of a block
CLOSE = 0.5  # a gene that is further behind in the screen will not win the refit
FRONT = 400  # between two screens of all candidates, the next genes are sought among the best of the last one
REMEMBERED = 30  # the best of each step are the rivals in the swap pass


class Term(Protocol):
    def focus(self, genes: np.ndarray | None) -> None: ...
    def screen(self, panel: list[int]) -> Tensor: ...
    def refit(self, rivals: list[int]) -> Tensor: ...
    def in_turn(self, shortlist: list[int]) -> Generator[np.ndarray, int, None]: ...


class ForwardRae(Selector):
    labels = "default"
    included = "own"
    plans = True
    refits = True
    nested = False

    shortlist: int = Field(default=3, ge=1, le=64, description="Candidates refitted in full at each step.")
    cluster_weight: float = Field(default=0.3, ge=0, description="Like --label-weight, for clusters without labels.")
    spill: float | None = Field(default=None, ge=0, description="Fraction of counts that spill over from nearby cells.")
    drift: float | None = Field(
        default=None, ge=0, description="How much tissue expression differs from the reference."
    )
    shrinkage: float | None = Field(default=None, ge=0, le=1, description="1 ignores the covariance of the genes.")

    @torch.inference_mode()
    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        # Only the regression can do with fewer cells. Types may be rare, and are judged on all of them.
        cells = problem.cells.at_most(max(ENOUGH_CELLS, 4 * k))
        fitted = problem if cells is problem.cells else replace(problem, cells=cells)
        reconstruction = Reconstruction(fitted, k, seed, fitted.with_focus(fitted.components))
        weight, notes = problem.label_weight, []
        pairs = TypePairs.of(problem.cells.design, problem.preferences.priorities) if weight else None
        if pairs:  # A type is mistaken for a few near ones, whose part in the mean over pairs falls as types are added.
            weight *= max(1, (pairs.types.max() + 1) / USUAL_TYPES)
        elif self.cluster_weight and len(problem.cells) >= FEWEST_TO_CLUSTER and problem.cells.single_cell:
            clusters = _clusters(problem, seed)
            weight, pairs = self.cluster_weight, TypePairs.of(clusters)
            notes.append(f"Clusters were used in place of cell types: {' and '.join(clusters.levels)}.")
        targeted = problem.cells.design.targets is not None and not problem.preferences.focus
        terms: list[tuple[float, Term]] = [(TIE_BREAK if targeted else 1, reconstruction)]
        if pairs:
            # Most of a shallow reference's variance is noise, so types are weighed against the share that genes have
            # in common. Otherwise one weight would mean something else in every reference.
            weight *= TYPES_WORTH * float(fitted.components.square().sum()) / reconstruction.total
            given = self.model_dump(include={"spill", "drift", "shrinkage"}, exclude_none=True)
            terms.append((weight, Confusion(problem, pairs, replace(problem.allowance, **given), k)))
        search = _Search(problem, terms, self.shortlist)
        panel = search.grow(k, lambda share: tick(0.6 * share))
        if 1 < k <= ONE_BY_ONE:
            panel = search.polish(panel, lambda share: tick(0.6 + 0.4 * share))
        return Ranking(panel, tuple(notes))


def _clusters(problem: Problem, seed: int) -> Design:
    """Coarse clusters give the markers that hold in tissue, and fine ones keep rare types in view."""
    finest = min(CLUSTERS, len(problem.cells) // CELLS_PER_CLUSTER)
    coarse, fine = cluster_cells(
        problem.inputs / problem.spread, [round(share * finest) for share in RESOLUTIONS], seed
    )
    levels = {"coarse": coarse, "fine": problem.cells.rare_types.added_to(fine)}
    return Design({f"{own.max() + 1} {name}": Groups([""] * (own.max() + 1), own) for name, own in levels.items()})


class _Search:
    def __init__(self, problem: Problem, terms: list[tuple[float, Term]], shortlist: int) -> None:
        self.problem, self.terms, self.shortlist = problem, terms, shortlist
        self.reserve = Reserve(problem.limits)
        # Where a batch raised a gene, it raised its noise too, and no correction removes that.
        self.favour = problem.preferences.favour(problem.candidates) * problem.beyond_batch**2
        self.contenders: set[int] = set()
        self.ignored = np.zeros(len(problem.candidates), bool)

    def grow(self, k: int, tick: Tick) -> list[int]:
        panel: list[int] = []
        full_screen_at = 0
        while len(panel) < k:
            worth = self.favour * self.reserve.value_for_budget(k - len(panel))
            if in_full := len(panel) >= full_screen_at:
                self._focus(None)
            gains = self._screen(panel) * worth
            # Under limits, the best genes may all be out of reach.
            if in_full and 2 < len(panel) < ONE_BY_ONE and len(gains) > 2 * FRONT and not self.problem.limits:
                self._focus({*highest(gains, FRONT), *panel})
                full_screen_at = min(2 * len(panel) + 1, ONE_BY_ONE)
            if len(panel) < ONE_BY_ONE:
                self.contenders.update(highest(gains, REMEMBERED))
                panel.append(self._winner(self.reserve.allowed(gains, self.shortlist), worth))
                self.reserve.take(panel[-1])
            else:
                panel += self._block(gains, worth, min(len(panel) // 8, k - len(panel)))
            tick(len(panel) / k)
        return panel

    def polish(self, panel: list[int], tick: Tick) -> list[int]:
        """Swap any gene for a better candidate, given the other genes. Then rank the panel again."""
        self._focus(self.contenders | set(panel))
        before = list(panel)
        for slot, holder in enumerate(before):
            self.reserve.release(holder)
            gains = self._screen(panel[:slot] + panel[slot + 1 :]) * self.favour
            rivals = [
                g
                for g in self.reserve.allowed(gains, self.shortlist)
                if g != holder and gains[g] > CLOSE * gains[holder]
            ]
            panel[slot] = self._winner([holder, *rivals[: max(1, self.shortlist - 1)]], self.favour)
            self.reserve.take(panel[slot])
            tick(slot / len(panel))
        unchanged = next((slot for slot, gene in enumerate(panel) if gene != before[slot]), len(panel))
        ranked, rest = panel[:unchanged], panel[unchanged:]
        self._focus(set(panel))
        while rest:
            gains = self._screen(ranked)
            rest.sort(key=lambda gene: -gains[gene])
            step = 1 + len(ranked) // 8
            ranked, rest = ranked + rest[:step], rest[step:]
        return ranked

    def _screen(self, panel: list[int]) -> np.ndarray:
        gains = torch.stack([weight * term.screen(panel) for weight, term in self.terms]).sum(0).cpu().double().numpy()
        gains[panel] = gains[self.ignored] = -np.inf
        return gains

    def _winner(self, rivals: list[int], worth: np.ndarray) -> int:
        if len(rivals) == 1:
            return rivals[0]
        gains = torch.stack([weight * term.refit(rivals) for weight, term in self.terms]).sum(0).cpu().numpy()
        return rivals[int((gains * worth[rivals] ** np.sign(gains)).argmax())]

    def _block(self, gains: np.ndarray, worth: np.ndarray, size: int) -> list[int]:
        """Several genes from one screen. After each, only the gains of the best candidates are brought up to date."""
        best, block = self.reserve.allowed(gains, BLOCK_RIVALS * size), list[int]()
        terms = [(weight, term.in_turn(best)) for weight, term in self.terms]
        for _, term in terms:
            next(term)
        shortlisted = np.full(len(gains), -np.inf)
        shortlisted[best] = gains[best]
        while len(block) < size and (winners := self.reserve.allowed(shortlisted, 1)):
            (gene,) = winners
            self.reserve.take(gene)
            block.append(gene)
            shortlisted[best] = worth[best] * sum(weight * term.send(best.index(gene)) for weight, term in terms)
            shortlisted[block] = -np.inf
        return block

    def _focus(self, genes: set[int] | None) -> None:
        ordered = None if genes is None else np.array(sorted(genes))
        self.ignored[:] = True
        self.ignored[slice(None) if ordered is None else ordered] = False
        for _, term in self.terms:
            term.focus(ordered)
