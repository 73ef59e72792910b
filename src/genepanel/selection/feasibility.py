"""Limits on a panel as a whole: whether any panel can meet them, and how a search stays within them."""

from dataclasses import dataclass, replace

import numpy as np

from genepanel.data.profiles import Profiles
from genepanel.errors import GenepanelError, listing
from genepanel.options import ConstraintOptions
from genepanel.selection.constraints import Constraints

SOLVER_SECONDS = 30
MARGIN = 1 - 1e-5  # wider than the solver's tolerance and than rounding in the sums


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


def limit_rows(
    profiles: Profiles, included: list[int], options: ConstraintOptions, candidates: np.ndarray, strict: bool = True
) -> Limits | None:
    """What the budget and the marker counts leave for the candidates, beside the included genes.

    Unless `strict`, a type that has too few markers is asked only for those that it has.
    """
    rows = []
    if options.budget is not None:
        counts = profiles.by_state.counts
        rows.append((counts[:, candidates], (options.budget - counts[:, included].sum(1)) * MARGIN))
    budget_rows = len(rows[0][0]) if rows else 0
    if options.min_markers:
        marks = profiles.contrast > 0
        available = marks[:, [*candidates, *included]].sum(1)
        needed = options.min_markers if strict else available.clip(max=options.min_markers)
        rows.append((-1.0 * marks[:, candidates], marks[:, included].sum(1) - needed))
    if not rows:
        return None
    return Limits(np.vstack([uses for uses, _ in rows]), np.concatenate([room for _, room in rows]), budget_rows, [])


def panel_limits(
    limits: Limits,
    profiles: Profiles,
    names: np.ndarray,
    constraints: Constraints,
    options: ConstraintOptions,
    candidates: np.ndarray,
    slots: int,
) -> Limits:
    """The limits with a panel that meets them, or an error that names what clashes."""
    included, groups = constraints.included, profiles.groups.names
    if (limits.room[: limits.budget_rows] < 0).any():
        worst = int(limits.room[: limits.budget_rows].argmin())
        dearest = sorted(included, key=lambda gene: -profiles.by_state.counts[worst, gene])
        raise GenepanelError(
            f"--include and --budget {options.budget:g} clash: the included genes alone sum to "
            f"{profiles.by_state.counts[worst, included].sum():.3g} in {profiles.by_state.groups.names[worst]}, led by "
            f"{listing(list(names[dearest]), 3)}. Raise the budget, or drop genes."
        )
    if options.min_markers:
        markers = np.count_nonzero(profiles.contrast[:, [*candidates, *included]], axis=1)
        unmet = limits.uses[limits.budget_rows :].sum(1) > limits.room[limits.budget_rows :]
        if short := [f"{groups[g]} has {markers[g]}" for g in np.flatnonzero(unmet)]:
            raise GenepanelError(
                f"--min-markers {options.min_markers} cannot be met among the allowed genes: {listing(short)}. "
                "Lower it, loosen the other constraints, or merge types that no single gene marks."
            )
    if (met := find_panel(limits, slots)) is None:
        asked = [f"--budget {options.budget:g}"] if options.budget is not None else []
        asked += [f"--min-markers {options.min_markers}"] if options.min_markers else []
        besides = f" beside the {len(included):,} included" if included else ""
        filters = f" (after {', '.join(constraints.removed)})" if constraints.removed else ""
        raise GenepanelError(
            f"no {slots:,} genes{besides} were found that meet {' and '.join(asked)} in every {profiles.kind}, among "
            f"{len(candidates):,} candidates{filters}. Change --k, or loosen one of these."
        )
    return met


def find_panel(limits: Limits | None, slots: int) -> Limits | None:
    """The limits with a panel that meets them, or None if there is no such panel."""
    witness = _any_panel(limits, slots) if limits else None
    return None if limits is None or witness is None else replace(limits, witness=witness)


def _any_panel(limits: Limits, slots: int) -> list[int] | None:
    """The cheapest genes if they will do, and otherwise an integer programme."""
    cost = limits.uses[: limits.budget_rows].max(0, initial=0)
    cheapest = np.argsort(cost, kind="stable")[:slots]
    if (limits.uses[:, cheapest].sum(1) <= limits.room).all():
        return cheapest.tolist()
    if not slots:
        return None
    from scipy.optimize import Bounds, LinearConstraint, milp

    rows = [LinearConstraint(limits.uses, ub=limits.room), LinearConstraint(np.ones(len(cost)), slots, slots)]
    options = {"time_limit": SOLVER_SECONDS, "mip_rel_gap": 0.5}
    solution = milp(cost, integrality=np.ones(len(cost)), bounds=Bounds(0, 1), constraints=rows, options=options).x
    return None if solution is None else np.flatnonzero(solution > 0.5).tolist()
