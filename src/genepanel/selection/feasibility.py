"""Settling, before the search, whether any panel can meet the budget and the marker counts."""

from dataclasses import replace

import numpy as np

from genepanel.data.profiles import Profiles
from genepanel.errors import GenepanelError, listing
from genepanel.options import ConstraintOptions
from genepanel.selection.constraints import Constraints
from genepanel.selection.reserve import Limits

SOLVER_SECONDS = 30
MARGIN = 1 - 1e-5  # wider than the solver's tolerance and than rounding in the sums


def limit_rows(
    profiles: Profiles, included: list[int], options: ConstraintOptions, candidates: np.ndarray, strict: bool = True
) -> Limits | None:
    """What the budget and the marker counts leave for the candidates, beside the included genes.

    Unless `strict`, a type that has too few markers is asked only for those that it has.
    """
    rows = []
    if options.budget is not None:
        rows.append((profiles.counts[:, candidates], (options.budget - profiles.counts[:, included].sum(1)) * MARGIN))
    budget_rows = len(profiles.counts) if rows else 0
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
        dearest = sorted(included, key=lambda gene: -profiles.counts[worst, gene])
        raise GenepanelError(
            f"--include and --budget {options.budget:g} clash: the included genes alone sum to "
            f"{profiles.counts[worst, included].sum():.3g} in {groups[worst]}, led by "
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
    witness = _any_panel(limits, slots)
    if witness is None:
        asked = [f"--budget {options.budget:g}"] if options.budget is not None else []
        asked += [f"--min-markers {options.min_markers}"] if options.min_markers else []
        besides = f" beside the {len(included):,} included" if included else ""
        filters = f" (after {', '.join(constraints.removed)})" if constraints.removed else ""
        raise GenepanelError(
            f"no {slots:,} genes{besides} were found that meet {' and '.join(asked)} in every {profiles.kind}, among "
            f"{len(candidates):,} candidates{filters}. Change --k, or loosen one of these."
        )
    return replace(limits, witness=witness)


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
