"""The account of a chosen panel: each gene's part in it, its stability, and how it meets the constraints."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from genepanel.data.components import principal_axes
from genepanel.run.schema import ConstraintUse, PanelGene, Stability, TrialPair
from genepanel.scoring.panel_genes import linear_gains
from genepanel.selection.backups import find_backups
from genepanel.selection.feasibility import limit_rows
from genepanel.selection.problem import Problem
from genepanel.selection.stability import Roles, pairwise_agreement, selection_frequency
from genepanel.workflows.brief import Brief
from genepanel.workflows.trials import Outcome

ROLE_COMPONENTS = 15


def find_roles(brief: Brief, outcome: Outcome) -> Roles:
    genes = sorted({gene for panel in (outcome.panel, *outcome.trials) for gene in panel})
    if len(genes) == len(outcome.panel):
        return Roles([], np.zeros((0, 1)))
    expression = brief.dataset.train.expression
    axes = principal_axes(expression, min(ROLE_COMPONENTS, max(1, expression.shape[1] // 2)), brief.options.seed)
    return Roles(genes, axes[genes] * expression.times(axes).std(0))


def describe_stability(brief: Brief, outcome: Outcome, roles: Roles, resampled: bool, candidates: int) -> Stability:
    names, trials = brief.dataset.genes.names, outcome.trials
    pairs = [
        TrialPair(**pair._asdict(), role_jaccard=roles.jaccard(trials[pair.first - 1], trials[pair.second - 1]))
        for pair in pairwise_agreement(trials, candidates)
    ]
    equivalents: dict[str, list[str]] = {}
    for gene, other in sorted({swap for trial in trials for swap in roles.swaps(outcome.panel, trial).items()}):
        equivalents.setdefault(names[gene], []).append(names[other])
    return Stability(
        trials=[list(names[trial]) for trial in trials],
        trials_differ_in="seed and sample of the data" if resampled else "seed",
        validation_losses=outcome.validation_losses,
        candidates=candidates,
        jaccard=fmean(pair.jaccard for pair in pairs) if pairs else None,
        adjusted_rand=fmean(pair.adjusted_rand for pair in pairs) if pairs else None,
        role_jaccard=fmean(pair.role_jaccard for pair in pairs) if pairs else None,
        equivalents=equivalents,
        included=len(brief.constraints.included),
        pairs=pairs,
        frequency={names[gene]: share for gene, share in selection_frequency(trials).items()},
    )


def describe_genes(brief: Brief, whole: Problem, outcome: Outcome, roles: Roles) -> list[PanelGene]:
    dataset, profiles, panel = brief.dataset, brief.profiles, outcome.panel
    names, cells, included = dataset.genes.names, dataset.known, set(brief.constraints.included)
    frequency = selection_frequency(outcome.trials)
    in_role = selection_frequency([[*trial, *roles.swaps(panel, trial)] for trial in outcome.trials])
    gains = linear_gains(cells, panel)
    expression = (
        cells.weights @ cells.counts.columns(panel) / cells.weights.sum() if cells.counts else dataset.mean[panel]
    )

    # Here the included genes are candidates like any other, so that they get backups too.
    pool = np.union1d(whole.candidates, panel).astype(int)
    limits = limit_rows(profiles, [], brief.options, pool)
    problem = replace(whole, candidates=pool, included=np.zeros(0, int), limits=limits)
    worths = find_backups(problem, np.searchsorted(pool, panel).tolist(), brief.constraints.allowed[pool])
    genes = [
        PanelGene(
            rank=place + 1,
            gene=names[column],
            gene_id=dataset.genes.ids[column],
            column=column,
            status="included" if column in included else "chosen",
            gain=gains[place],
            loss_without=worths[place].loss_without,
            frequency=frequency.get(column, 0) if outcome.trials else None,
            role_frequency=in_role.get(column, 0) if outcome.trials else None,
            expression=expression[place],
            peak_expression=profiles.counts[:, column].max() if cells.counts else None,
            marks=profiles.marked(column),
            backups=list(names[pool[worths[place].backups]]),
            swap_costs=worths[place].swap_costs,
        )
        for place, column in enumerate(panel)
    ]
    unscored = enumerate(brief.constraints.unscored, len(panel) + 1)
    return genes + [PanelGene(rank=rank, gene=name, status="unscored") for rank, name in unscored]


def panel_loads(brief: Brief, panel: list[int]) -> dict[str, float]:
    if brief.dataset.known.counts is None:
        return {}
    return dict(zip(brief.profiles.groups.names, brief.profiles.counts[:, panel].sum(1).tolist(), strict=True))


def describe_constraints(brief: Brief, panel: list[int]) -> list[ConstraintUse]:
    options, constraints, profiles, names = brief.options, brief.constraints, brief.profiles, brief.dataset.genes.names
    uses = {
        rule: ConstraintUse(constraint=rule, effect=f"ruled out {n:,} genes") for rule, n in constraints.removed.items()
    }

    def add(rule: str, effect: str, slack: float | None = None) -> None:
        earlier = f"{uses[rule].effect}; " if rule in uses else ""
        uses[rule] = ConstraintUse(constraint=rule, effect=earlier + effect, slack=slack)

    if constraints.included or constraints.unscored:
        chosen = len(panel) - len(constraints.included)
        add(
            "--include",
            f"{len(constraints.included) + len(constraints.unscored):,} genes, and {chosen:,} chosen",
            chosen,
        )
    if options.min_mean is not None or options.max_mean is not None:
        peaks = profiles.counts[:, panel].max(0)
        if options.min_mean is not None:
            effect = f"the faintest in the panel is {names[panel[peaks.argmin()]]}, at {peaks.min():.3g}"
            add(f"--min-mean {options.min_mean:g}", effect, peaks.min() - options.min_mean)
        if options.max_mean is not None:
            effect = f"the brightest in the panel is {names[panel[peaks.argmax()]]}, at {peaks.max():.3g}"
            add(f"--max-mean {options.max_mean:g}", effect, options.max_mean - peaks.max())
    if options.budget is not None:
        group, load = max(panel_loads(brief, panel).items(), key=lambda item: item[1])
        add(f"--budget {options.budget:g}", f"the fullest is {group}, at {load:.4g}", options.budget - load)
    if options.min_markers:
        markers = np.count_nonzero(profiles.contrast[:, panel], axis=1)
        effect = f"{profiles.groups.names[markers.argmin()]} has the fewest, {markers.min()}"
        add(f"--min-markers {options.min_markers}", effect, markers.min() - options.min_markers)
    for option, genes in (("--prefer", constraints.wishes.preferred), ("--focus", constraints.wishes.focus)):
        if genes:
            add(option, f"{len(set(genes) & set(panel)):,} of its {len(genes):,} genes are in the panel")
    if options.type_weight:
        add("--type-weight", ", ".join(options.type_weight))
    return list(uses.values())
