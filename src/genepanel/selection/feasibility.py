"""Limits on a panel as a whole: whether any panel can meet them, and how a search stays within them."""

from dataclasses import dataclass, replace

import numpy as np

from genepanel.data.profiles import Profiles
from genepanel.errors import GenepanelError, counted, listing
from genepanel.options import ConstraintOptions
from genepanel.selection.constraints import Constraints

SOLVER_SECONDS = 30
MARGIN = 1 - 1e-5  # wider than the solver's tolerance and than rounding in the sums

Rows = tuple[np.ndarray, np.ndarray | float, np.ndarray | float]
"""The rows of a linear programme, with their lower and upper bounds."""


@dataclass(frozen=True)
class Limits:
    """A panel of candidates x must have `uses @ x ≤ room`.

    The first rows are the budget in each type. The rest are negated counts of each type's markers and each set's genes.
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
        free = np.flatnonzero(gains != -np.inf)
        order = free[np.argsort(-gains[free], kind="stable")]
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
        brightest = np.where(self._replaceable(gene), uses[: self.limits.budget_rows, self.genes].sum(0), -1).argmax()
        self.slack = self.slack + uses[:, self.genes.pop(brightest)] - uses[:, gene]

    def release(self, gene: int) -> None:
        """Put a gene of the panel back in the reserve, so that another may take its place."""
        if self.limits:
            self.genes.append(gene)

    def value_for_budget(self, slots: int) -> np.ndarray | float:
        """The weight of each gene's gain. A gene uses one slot and a share of the remaining budget."""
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
    profiles: Profiles,
    constraints: Constraints,
    included: list[int],
    options: ConstraintOptions,
    candidates: np.ndarray,
    strict: bool = True,
) -> Limits | None:
    """What the budget, the marker counts and the gene sets leave for the candidates, beside these and the stock genes.

    Unless `strict`, a type or a set that has too few genes is asked only for those that it has.
    """
    rows, included = [], [*constraints.stock, *included]
    if options.budget is not None:
        counts = profiles.by_state.counts
        rows.append((counts[:, candidates], (options.budget - counts[:, included].sum(1)) * MARGIN))
    budget_rows = len(rows[0][0]) if rows else 0
    if options.min_markers:
        marks = profiles.contrast > 0
        available = marks[:, [*candidates, *included]].sum(1)
        needed = options.min_markers if strict else available.clip(max=options.min_markers)
        rows.append((-1.0 * marks[:, candidates], marks[:, included].sum(1) - needed))
    for wanted in constraints.sets:
        members, held = np.isin(candidates, wanted.usable), np.isin(included, wanted.usable).sum()
        needed = wanted.needed if strict else min(wanted.needed, held + members.sum())
        rows.append((-1.0 * members[None], np.array([held - needed])))
    if not rows:
        return None
    return Limits(np.vstack([uses for uses, _ in rows]), np.concatenate([room for _, room in rows]), budget_rows, [])


def broken_limits(
    profiles: Profiles, constraints: Constraints, options: ConstraintOptions, panel: list[int]
) -> list[str]:
    """In words, the limits on a whole panel that this one breaks."""
    measured, broken = [*constraints.stock, *panel], []
    if options.budget is not None and (loads := profiles.by_state.counts[:, measured].sum(1)).max() > options.budget:
        group = profiles.by_state.groups.names[loads.argmax()]
        broken.append(f"--budget {options.budget:g} (it has {round_up(loads.max()):g} counts per cell in {group})")
    if options.min_markers:
        markers = zip(profiles.groups.names, np.count_nonzero(profiles.contrast[:, measured], axis=1), strict=True)
        if short := [f"{name} has {count}" for name, count in markers if count < options.min_markers]:
            broken.append(f"--min-markers {options.min_markers} ({listing(short, 4)})")
    held = {one.name: len(set(one.usable) & set(measured)) for one in constraints.sets}
    if short := [f"{one.name} has {held[one.name]}" for one in constraints.sets if held[one.name] < one.needed]:
        broken.append(f"--min-per-set {options.min_per_set} ({listing(short, 4)})")
    return broken


def round_up(value: float) -> float:
    """To three digits."""
    unit = 10 ** (np.floor(np.log10(max(value, 1e-9))) - 2)
    return float(f"{np.ceil(value / MARGIN / unit) * unit:.3g}")


def panel_limits(
    limits: Limits,
    profiles: Profiles,
    constraints: Constraints,
    options: ConstraintOptions,
    candidates: np.ndarray,
    slots: int,
) -> Limits:
    """The limits with a panel that meets them, or an error that names what clashes."""
    if met := find_panel(limits, slots):
        return met
    included, names = [*constraints.stock, *constraints.included], profiles.split.sample.genes.names
    if options.min_markers:
        markers = zip(
            profiles.groups.names, np.count_nonzero(profiles.contrast[:, [*candidates, *included]], axis=1), strict=True
        )
        if short := [f"{name} has {count}" for name, count in markers if count < options.min_markers]:
            raise GenepanelError(
                f"--min-markers {options.min_markers} cannot be met with the allowed genes: {listing(short)}. Lower "
                "it, loosen the other constraints, or merge types that have no marker gene."
            )
    besides = f" in addition to the {len(included):,} required" if included else ""
    if options.budget is not None and (cheapest := _lowest_load(limits, slots)) is not None:
        counts = profiles.by_state.counts
        loads = counts[:, [*included, *candidates[cheapest]]].sum(1)
        advice = f"The smallest budget that works is {round_up(loads.max()):g}."
        if (given := counts[:, included].sum(1)).max() > options.budget:
            brightest = sorted(included, key=lambda gene: -counts[given.argmax(), gene])
            raise GenepanelError(
                f"the required genes alone exceed --budget {options.budget:g}. They sum to {given.max():.3g} in "
                f"{profiles.by_state.groups.names[given.argmax()]}. The highest are "
                f"{listing(list(names[brightest]), 3)}. {advice}"
            )
        raise GenepanelError(f"no {slots:,} genes{besides} fit --budget {options.budget:g}. {advice}")
    asked = [f"--min-markers {options.min_markers}"] * bool(options.min_markers)
    asked += [f"--min-per-set {options.min_per_set} in {counted(len(constraints.sets), 'gene set')}"] * bool(
        constraints.sets
    )
    fewest = _solve(np.ones(len(candidates)), [_covering(limits)], 0.0)
    advice = f"That needs {len(fewest):,} genes{besides}. Raise --k" if fewest else "Change --k"
    raise GenepanelError(
        f"no {slots:,} genes{besides} were found that meet {' and '.join(asked)}. {advice}, or loosen a constraint."
    )


def find_panel(limits: Limits | None, slots: int) -> Limits | None:
    """The limits with a panel that meets them, or None if there is no such panel."""
    witness = _any_panel(limits, slots) if limits else None
    return None if limits is None or witness is None else replace(limits, witness=witness)


def _any_panel(limits: Limits, slots: int) -> list[int] | None:
    """The genes with the lowest counts if they meet the limits. Otherwise solve an integer programme."""
    cost = limits.uses[: limits.budget_rows].max(0, initial=0)
    cheapest = np.argsort(cost, kind="stable")[:slots]
    if (limits.uses[:, cheapest].sum(1) <= limits.room).all():
        return cheapest.tolist()
    if not slots or (limits.room[: limits.budget_rows] < 0).any():
        return None
    return _solve(cost, [(limits.uses, -np.inf, limits.room), (np.ones(len(cost)), slots, slots)], 0.5)


def _lowest_load(limits: Limits, slots: int) -> list[int] | None:
    """A panel that meets the other limits, and approximately minimises the highest total count in any type."""
    genes = limits.uses.shape[1]
    # The last variable is the amount by which the budget is exceeded.
    over = np.c_[limits.uses, np.where(np.arange(len(limits.room)) < limits.budget_rows, -1, 0)]
    is_gene = np.r_[np.ones(genes), 0]
    found = _solve(1 - is_gene, [(over, -np.inf, limits.room), (is_gene, slots, slots)], 0.02, is_gene)
    return None if found is None else [gene for gene in found if gene < genes]


def _covering(limits: Limits) -> Rows:
    return limits.uses[limits.budget_rows :], -np.inf, limits.room[limits.budget_rows :]


def _solve(cost: np.ndarray, rows: list[Rows], gap: float, whole: np.ndarray | None = None) -> list[int] | None:
    """The variables that are set. Each is 0 or 1, unless `whole` flags it as any positive number."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    whole = np.ones(len(cost)) if whole is None else whole
    solution = milp(
        cost,
        integrality=whole,
        bounds=Bounds(0, np.where(whole, 1, np.inf)),
        constraints=[LinearConstraint(*row) for row in rows],
        options={"time_limit": SOLVER_SECONDS, "mip_rel_gap": gap},
    ).x
    return None if solution is None else np.flatnonzero(solution > 0.5).tolist()
