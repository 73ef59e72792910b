"""Why a gene is in a panel or why it is not, and what it is worth there."""

import re
from collections.abc import Sequence

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Progress
from genepanel.options import MachineOptions, SelectOptions
from genepanel.readers.load import Data
from genepanel.run.lists import panel_list, stored_lists
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run
from genepanel.run.schema import Explanation, Score
from genepanel.run.scores import differences, panel_scores
from genepanel.scoring.scorer import PanelKey
from genepanel.selection.constraints import BEFORE
from genepanel.selection.feasibility import broken_limits
from genepanel.selection.gene_filters import cautions, singular
from genepanel.selection.space import SearchSpace
from genepanel.study.opening import open_study
from genepanel.study.study import Study, start_job

MOST_TYPES, MOST_COVERING, MOST_NAMED, MOST_ASKED = 5, 3, 30, 100
COVERS = 0.2  # correlation across cells
LEAST_RECALL_GAIN = 0.02
EFFECTS = (Score.ASSAYED_BALANCED_ACCURACY, Score.BALANCED_ACCURACY, Score.LOSS)


def explain_genes(
    run: Run, genes: GeneList, moved: "Data | None", machine: MachineOptions, progress: Progress
) -> list[Explanation]:
    if not 0 < len(genes.genes) <= MOST_ASKED:
        raise GenepanelError(f"explain takes 1 to {MOST_ASKED} genes, but was given {len(genes.genes):,}.")
    given = machine.model_dump(exclude_unset=True) | {"k": len(run.panel)}
    options, lists = replay_options(SelectOptions, run, given), stored_lists(run) | {BEFORE: panel_list(run)}
    pilot = [path for path in options.pilot if path.exists()]
    with start_job(options, progress) as job:
        lists_of_one = {option: [listed] for option, listed in lists.items()}
        study = open_study(locate_data(run, moved), options, lists_of_one, job, run, measured=pilot)
        space = study.whole
        columns = GeneIndex(study.sample.genes, study.sample.name, space.split.variances).find_all(genes.genes)
        found = _explain(space, space.constraints.before, columns)
        if not study.unscored_because and study.folds.count:
            _add_effects(found, columns, study, progress)
    described = {gene.gene: gene for gene in run.report.genes}
    for one in (one for one in found if one.gene in described):
        own = described[one.gene]
        one.reason = (
            f"It is gene {own.rank} of the panel{', as you required' * (one.gene in run.forced)}. It {own.reason}."
        )
        one.reason += (
            f" Its backups are {listing(own.backups)}." if own.backups else " It has no backup in this reference."
        )
        one.cautions = own.cautions
    return found


def explain_named_genes(space: SearchSpace, panel: list[int]) -> list[Explanation]:
    """For the genes that a type is named after, such as Pvalb, and that the panel lacks."""
    if not space.split.train.labels:
        return []
    genes, named = space.split.sample.genes, dict[int, None]()
    columns = {symbol.casefold(): column for column, symbol in enumerate(genes.symbols)}
    levels = space.split.train.design.levels.values()
    for level in (level.present() for level in levels):
        means = space.split.train.moments_by(level).means
        for code, name in enumerate(level.names):
            words = {word.casefold() for word in (*re.findall(r"\w[\w.-]+\w", name), *re.findall(r"[^\W_]{3,}", name))}
            # A word such as Max or Fat names the gene only if the type has more of it than most.
            named |= {
                gene: None
                for word in sorted(words)
                if (gene := columns.get(word)) is not None and means[code, gene] > np.median(means[:, gene])
            }
    measured = set(space.measured(panel))
    return _explain(space, panel, [gene for gene in named if gene not in measured][:MOST_NAMED])


def _explain(space: SearchSpace, panel: list[int], genes: list[int]) -> list[Explanation]:
    profiles, names, measured = space.profiles.by_state, space.split.sample.genes.names, space.measured(panel)
    levels = profiles.counts if profiles.cells.counts else profiles.means * space.split.spread + space.split.mean
    all_cautions, found = cautions(list(space.split.sample.genes.symbols), profiles, genes), []
    for gene, together, own_cautions in zip(genes, space.split.train.correlations(genes), all_cautions, strict=True):
        others = [other for other in measured if other != gene]
        closest = sorted((other for other in others if together[other] >= COVERS), key=lambda other: -together[other])
        one = Explanation(
            gene=names[gene],
            status="not chosen",
            reason="",
            expression={
                profiles.groups.names[code]: levels[code, gene]
                for code in np.argsort(-levels[:, gene], kind="stable")[:MOST_TYPES]
            },
            marks=space.profiles.marked(gene),
            covered_by={names[other]: together[other] for other in closest[:MOST_COVERING]},
            cautions=own_cautions,
        )
        if profiles.cells.counts:
            one.load_without, one.load_with = (float(levels[:, own].sum(1).max()) for own in (others, [*others, gene]))
        _add_status(one, gene, space, panel)
        found.append(one)
    return found


def _add_status(one: Explanation, gene: int, space: SearchSpace, panel: list[int]) -> None:
    constraints = space.constraints
    rules = [rule for rule, ruled_out in constraints.rules.items() if ruled_out[gene]]
    defaults = [rule for rule, ruled_out in constraints.default_rules.items() if ruled_out[gene]]
    if gene in constraints.stock:
        one.status, one.reason = "stock", "It is in the stock panel."
    elif gene in panel:
        one.status = "included" if gene in constraints.forced else "chosen"
    elif rules:
        one.status, one.reason = "excluded", f"It was excluded by {' and '.join(rules)}."
        if constraints.sites and (sites := constraints.sites.genes.get(one.gene, (0, "")))[1]:
            one.reason += f" It has {sites[0]} probe sites: {sites[1]}."
        one.reason += " Its probe failed in the pilot." * ("--pilot" in rules)
    elif defaults:
        one.status = "excluded"
        one.reason = f"It was excluded by default, as a {singular(defaults[0])}. To add it, use revise --add."
    elif not space.split.variances[gene]:
        one.status, one.reason = "excluded", "It has the same value in every cell of the reference."
    else:
        one.reason = _why_not_chosen(one, gene, space, panel)
    if gene not in space.measured(panel) and (
        broken := broken_limits(space.profiles, constraints, space.options, [*panel, gene])
    ):
        one.reason += f" Adding it would break {broken[0]}."


def _why_not_chosen(one: Explanation, gene: int, space: SearchSpace, panel: list[int]) -> str:
    profiles, names = space.profiles, space.split.sample.genes.names
    text = "It was a candidate, but other genes were more informative."
    if gene not in space.beyond(panel, space.split.train.design.states is not None).candidates:
        text = f"It is not a top marker, and not among the {space.options.max_candidates:,} most variable genes."
    if one.covered_by:
        covering = [f"{name} (correlation {value:.2f})" for name, value in one.covered_by.items()]
        text += f" Correlated genes in the panel: {listing(covering)}."
    elif one.marks:
        marks = profiles.contrast[profiles.groups.names.index(one.marks[0])]
        markers = sorted((other for other in space.measured(panel) if marks[other]), key=lambda other: -marks[other])
        text += (
            f" The panel's markers of {one.marks[0]} are {listing(list(names[markers]), 3)}."
            if markers
            else f" No gene of the panel marks {one.marks[0]}."
        )
    return text


def _add_effects(found: Sequence[Explanation], genes: list[int], study: Study, progress: Progress) -> None:
    """Each fold scores its own panel with and without the gene."""
    asked = [(one, gene) for one, gene in zip(found, genes, strict=True) if one.status != "stock"]
    outcomes, keys = (
        [],
        {gene: (PanelKey(f"with {gene}", "panel", 0), PanelKey(f"without {gene}", "panel", 0)) for _, gene in asked},
    )
    for fold in range(study.folds.count):
        progress("Scoring", fold / study.folds.count)
        scorer, panel = study.scorer(fold), study.space(fold).constraints.before
        for gene, (with_it, without_it) in keys.items():
            if others := [other for other in panel if other != gene]:
                outcomes += scorer.score(with_it, [*others, gene], structure=False)
                outcomes += scorer.score(without_it, others, structure=False)
    if (table := study.tabulate(outcomes)) is None:
        return
    for one, gene in asked:
        effects = {own.score: own for own in differences(table, [keys[gene]])}
        wanted = [score for score in EFFECTS if score in effects]
        names = {"first": f"with {one.gene}", "second": f"without {one.gene}"}
        one.effects = [effects[score].model_copy(update=names) for score in dict.fromkeys([*wanted[:1], *wanted[-1:]])]
        after, before = (panel_scores(table, key, []).best_typing for key in keys[gene])
        if after and before:
            earlier = {own.type: own.recall for own in before.recall}
            gains = sorted(((own.recall - earlier[own.type], own.type) for own in after.recall), reverse=True)
            one.recall_gains = {name: gain for gain, name in gains[:MOST_COVERING] if gain >= LEAST_RECALL_GAIN}
