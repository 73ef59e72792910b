"""Describe a selected panel: each gene's role, the stability, and how the constraints are met."""

from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from genepanel.errors import counted, listing
from genepanel.exports.codebook import types_to_balance
from genepanel.genes.features import Genes
from genepanel.models.panel_model import PanelModel
from genepanel.run.plot_data import drawn_level
from genepanel.run.run import Run
from genepanel.run.schema import (
    ConfusedPair,
    ConstraintUse,
    EvaluateReport,
    GeneSet,
    PanelGene,
    SelectReport,
    Stability,
    Stock,
    TrialPair,
)
from genepanel.run.scores import ceiling
from genepanel.scoring.gene_accuracy import gene_accuracy, validation_accuracy
from genepanel.scoring.pairs import Remedies, confused_pairs
from genepanel.scoring.scorer import PanelKey, View
from genepanel.scoring.table import ScoreTable
from genepanel.selection.backups import find_backups
from genepanel.selection.constraints import DETECTABLE
from genepanel.selection.gene_filters import cautions, record_cautions
from genepanel.selection.genes_to_add import extend
from genepanel.selection.importance import gene_importances, linear_gains
from genepanel.selection.reasons import describe_roles
from genepanel.selection.space import SearchSpace
from genepanel.selection.stability import Equivalence, pairwise_agreement, selection_frequency
from genepanel.selection.trials import Choice
from genepanel.study.study import Study

ROLE_COMPONENTS, GENES_TO_ADD, MOST_TYPES_NAMED = 15, 10, 10


def find_equivalence(space: SearchSpace, panel: list[int], trials: Sequence[list[int]]) -> Equivalence:
    genes, cells = sorted({gene for one in (panel, *trials) for gene in one}), space.split.train
    if len(genes) == len(panel):
        return Equivalence([], np.zeros((0, 1)))
    count = min(ROLE_COMPONENTS, max(1, len(cells.variances) // 2))
    return Equivalence(genes, cells.axes[genes, :count] * cells.components[:, :count].std(0))


def describe_stability(
    space: SearchSpace,
    choice: Choice,
    given: Collection[int],
    equivalence: Equivalence,
    label_weight: float,
    differ_in: str,
) -> Stability:
    """`given` are the genes that every trial had to take."""
    names, panel, trials = space.split.sample.genes.names, choice.panel, choice.trials
    candidates = space.pool_size(label_weight)
    pairs = [
        TrialPair(**pair._asdict(), role_jaccard=equivalence.jaccard(trials[pair.first - 1], trials[pair.second - 1]))
        for pair in pairwise_agreement(trials, candidates)
    ]
    equivalents: dict[str, list[str]] = {}
    for gene, other in sorted({swap for trial in trials for swap in equivalence.swaps(panel, trial).items()}):
        equivalents.setdefault(names[gene], []).append(names[other])
    frequency, in_role = selection_frequency(trials), equivalence.frequency(panel, trials)
    free = [gene for gene in panel if gene not in given and pairs]
    return Stability(
        trials=[list(names[trial]) for trial in trials],
        trials_differ_in=differ_in,
        validation_losses=choice.validation_losses,
        candidates=candidates,
        jaccard=fmean(pair.jaccard for pair in pairs) if pairs else None,
        adjusted_rand=fmean(pair.adjusted_rand for pair in pairs) if pairs else None,
        role_jaccard=fmean(pair.role_jaccard for pair in pairs) if pairs else None,
        equivalents=equivalents,
        included=len(given),
        pairs=pairs,
        frequency={names[gene]: share for gene, share in frequency.items()},
        recurrence=fmean(frequency.get(gene, 0) for gene in free) if free else None,
        role_recurrence=fmean(in_role.get(gene, 0) for gene in free) if free else None,
        core=[names[gene] for gene in free if frequency.get(gene, 0) > 0.5],
        unrepeated=[names[gene] for gene in free if gene not in frequency],
    )


def complete(
    run: Run,
    space: SearchSpace,
    panel: list[int],
    label_weight: float,
    table: ScoreTable | None,
    key: PanelKey,
    trials: Sequence[list[int]] = (),
    equivalence: Equivalence | None = None,
) -> None:
    """Add what a run folder holds beyond scores and pictures. Withheld cells enter only the accuracies."""
    split, report = space.split, run.report
    sample, in_role = split.sample, equivalence.frequency(panel, trials) if equivalence else {}
    split.train.expression.by_gene()
    report.genes = _describe_genes(space, panel, label_weight, selection_frequency(trials), in_role)
    _add_annotation(report, sample.genes)
    report.genes_to_add = list(sample.genes.names[extend(space, panel, GENES_TO_ADD)])
    if split.cells.counts:
        counts = np.pad(space.profiles.by_state.counts[:, panel], ((0, 0), (0, len(space.constraints.unscored))))
        names = space.profiles.by_state.groups.names
        report.mean_counts = {names[row]: counts[row].tolist() for row in types_to_balance(counts)}
        report.loads = _loads(space, panel)
    report.stock, report.gene_sets = describe_stock(space), _describe_sets(space, panel)
    report.probe_sites = dict(sites.genes) if (sites := space.constraints.sites) else {}
    panel = space.measured(panel)
    views: dict[str, View] = {"": "reference", "assayed_": "assayed"}
    source = "test" if report.folds.one_split else "folds"
    accuracies = {
        prefix: gene_accuracy(table.gene_sums[key, view], panel, source)
        for prefix, view in views.items()
        if table and (key, view) in table.gene_sums
    }
    accuracy = (
        [*accuracies.values()][-1] if accuracies else validation_accuracy(split, panel, space.options, space.device)
    )
    run.model = PanelModel.fit(split, panel, accuracy, space.options, space.device)
    if table is None or not accuracies:
        return
    genes = {"gene": sample.genes.names, "gene_id": sample.genes.ids}
    genes["in_panel"] = np.isin(np.arange(len(sample.genes)), panel)
    for prefix, one in accuracies.items():
        genes |= {f"{prefix}r2": one.r2, f"{prefix}correlation": one.correlation}
    run.table, run.imputation = table.frame, pd.DataFrame(genes).assign(variance=split.variances)
    if (key, _typed_view(space), level := drawn_level(sample.design)) in table.typed:
        run.confusion = table.confusion(key, _typed_view(space), level).frame().rename_axis(level)


def _add_annotation(report: SelectReport | EvaluateReport, genes: Genes) -> None:
    for gene in report.genes:
        gene.gene_id = gene.gene_id or report.gene_ids.get(gene.gene, "")
    if (nomenclature := genes.nomenclature) is None:
        return
    report.vendor_list = nomenclature.has_vendor_list
    for gene in report.genes:
        record = nomenclature.identify(gene.gene, gene.gene_id) if gene.column is None else genes.records[gene.column]
        gene.symbol, gene.vendor_symbol, gene.ensembl_id = record.symbol, record.vendor_symbol, record.id
        gene.biotype, gene.chromosome, gene.transcript_length = record.biotype, record.chromosome, record.length
        gene.cautions += record_cautions(record, report.vendor_list, gene.probes is not None)
    if renamed := [
        f"{g.gene} is now {g.symbol}" for g in report.genes if g.symbol not in ("", g.gene) and g.column is not None
    ]:
        report.notes.append(
            f"The panel keeps the reference's gene names. export writes the current symbols: {listing(renamed, 20)}."
        )
    if lacking := [gene.gene for gene in report.genes if report.vendor_list and not gene.vendor_symbol]:
        report.warnings.append(f"The vendor's list lacks {listing(lacking)}, so there may be no probes to order.")


def _typed_view(space: SearchSpace) -> View:
    return "assayed" if space.split.cells.counts else "reference"


def describe_limits(
    report: SelectReport | EvaluateReport,
    study: Study,
    panel: list[int],
    fold_panels: Sequence[list[int]],
    table: ScoreTable,
    key: PanelKey,
) -> None:
    """Add what more genes could do: for all types, and for each pair that the panel confuses."""
    report.ceiling = ceiling(table, [report] if isinstance(report, SelectReport) else report.panels)
    space = study.whole
    sample, typed = study.sample, table.typed.get((key, _typed_view(space), table.finest))
    if typed is None or sample.labels is None:
        return
    allowed = space.constraints.allowed
    remedies = Remedies(
        space.split,
        study.folds,
        space.measured(panel),
        list(map(space.measured, fold_panels)),
        allowed,
        study.thinned,
        table,
    )
    for pair in confused_pairs(table, typed, sample.labels, sample.design.targets):
        first, second = (sample.labels.names[code] for code in pair.types)
        one = ConfusedPair(
            first=first,
            second=second,
            first_cells=pair.cells[0],
            second_cells=pair.cells[1],
            first_as_second=pair.mistaken[0],
            second_as_first=pair.mistaken[1],
            share=pair.share,
            interval=pair.interval,
        )
        if remedy := remedies.find(pair.types):
            one.error, one.gain, one.gain_interval = remedy.error, remedy.gain, remedy.interval
            one.gene = None if remedy.gene is None else sample.genes.names[remedy.gene]
        report.confused_pairs.append(one)


def _describe_genes(
    space: SearchSpace, panel: list[int], label_weight: float, frequency: dict[int, float], in_role: dict[int, float]
) -> list[PanelGene]:
    split, profiles, constraints = space.split, space.profiles, space.constraints
    names, cells, included = split.sample.genes.names, split.train, set(constraints.forced)
    measured, stock = space.measured(panel), len(space.measured(panel)) - len(panel)
    gains = linear_gains(cells, measured)[stock:]
    expression = (
        cells.weights @ cells.counts.columns(panel) / cells.weights.sum() if cells.counts else split.mean[panel]
    )
    backups, roles = find_backups(space, panel), describe_roles(space, panel)
    pool = np.union1d(measured, [one.gene for own in backups for one in own]).astype(int)
    places = [np.searchsorted(pool, [one.gene for one in own]).tolist() for own in backups]
    importances = gene_importances(
        space.among(pool, label_weight), np.searchsorted(pool, measured).tolist(), [[]] * stock + places
    )[stock:]
    doubts = cautions(list(split.sample.genes.symbols), profiles.by_state, panel, by_name=not constraints.sites)
    sites = [
        constraints.sites.genes.get(names[gene], (None, "")) if constraints.sites else (None, "") for gene in panel
    ]
    genes = [
        PanelGene(
            rank=place + 1,
            gene=names[column],
            gene_id=split.sample.genes.ids[column],
            column=column,
            status="included" if column in included else "chosen",
            gain=gains[place],
            loss_without=importances[place].loss_without,
            frequency=frequency.get(column, 0) if frequency else None,
            role_frequency=in_role.get(column, 0) if frequency else None,
            expression=expression[place],
            peak_expression=profiles.by_state.counts[:, column].max() if cells.counts else None,
            marks=profiles.marked(column),
            cautions=doubts[place] + [f"only {sites[place][0]} probes: {sites[place][1]}"] * bool(sites[place][1]),
            probes=sites[place][0],
            backups=[names[one.gene] for one in backups[place]],
            backup_correlations=[one.correlation for one in backups[place]],
            separates=roles[place].separates,
            reason=roles[place].reason,
            swap_costs=importances[place].swap_costs,
            detectable_in=_detectable_in(space, column),
        )
        for place, column in enumerate(panel)
    ]
    unscored = enumerate(constraints.unscored, len(panel) + 1)
    return genes + [
        PanelGene(rank=rank, gene=name, status="unscored", reason="was included, but is not in the reference")
        for rank, name in unscored
    ]


def _detectable_in(space: SearchSpace, gene: int) -> list[str]:
    if not (profiles := space.profiles.by_state).cells.counts:
        return []
    counts = profiles.counts[:, gene]
    return profiles.highest(counts, counts >= DETECTABLE)


def describe_stock(space: SearchSpace) -> Stock | None:
    stock, unscored = space.constraints.stock, space.constraints.unscored_stock
    return Stock(genes=len(stock) + len(unscored), unscored=unscored) if stock else None


def _describe_sets(space: SearchSpace, panel: list[int]) -> list[GeneSet]:
    names, measured = space.split.sample.genes.names, set(space.measured(panel))
    return [
        GeneSet(
            name=one.name,
            genes=list(names[one.genes]),
            needed=one.needed,
            in_panel=[names[gene] for gene in one.genes if gene in measured],
            detectable_in={names[gene]: _detectable_in(space, gene)[:MOST_TYPES_NAMED] for gene in one.genes},
        )
        for one in space.constraints.sets
    ]


def _loads(space: SearchSpace, panel: list[int]) -> dict[str, float]:
    return dict(
        zip(
            space.profiles.by_state.groups.names,
            space.profiles.by_state.counts[:, space.measured(panel)].sum(1).tolist(),
            strict=True,
        )
    )


def describe_constraints(space: SearchSpace, panel: list[int]) -> list[ConstraintUse]:
    options, constraints, profiles, names = (
        space.options,
        space.constraints,
        space.profiles,
        space.split.sample.genes.names,
    )
    uses = {
        rule: ConstraintUse(constraint=rule, effect=f"excluded {counted(n, 'gene')}")
        for rule, n in constraints.removed.items()
    }

    def add(rule: str, effect: str, slack: float | None = None) -> None:
        earlier = f"{uses[rule].effect}; " if rule in uses else ""
        uses[rule] = ConstraintUse(constraint=rule, effect=earlier + effect, slack=slack)

    if constraints.forced or constraints.unscored:
        chosen = len(panel) - len(constraints.forced)
        add(
            "--include or --add" if constraints.before else "--include",
            f"{counted(len(constraints.forced) + len(constraints.unscored), 'gene')}, and {chosen:,} chosen",
            chosen,
        )
    if options.min_mean is not None or options.max_mean is not None:
        peaks = profiles.by_state.counts[:, panel].max(0)
        if options.min_mean is not None:
            effect = f"the lowest in the panel is {names[panel[peaks.argmin()]]}, at {peaks.min():.3g}"
            add(f"--min-mean {options.min_mean:g}", effect, peaks.min() - options.min_mean)
        if options.max_mean is not None:
            effect = f"the highest in the panel is {names[panel[peaks.argmax()]]}, at {peaks.max():.3g}"
            add(f"--max-mean {options.max_mean:g}", effect, options.max_mean - peaks.max())
    if options.budget is not None:
        group, load = max(_loads(space, panel).items(), key=lambda item: item[1])
        add(f"--budget {options.budget:g}", f"the highest total is in {group}, at {load:.4g}", options.budget - load)
    if options.min_markers:
        markers = np.count_nonzero(profiles.contrast[:, space.measured(panel)], axis=1)
        effect = f"{profiles.groups.names[markers.argmin()]} has the fewest, {markers.min()}"
        add(f"--min-markers {options.min_markers}", effect, markers.min() - options.min_markers)
    for option, genes in (("--prefer", constraints.preferences.preferred), ("--focus", constraints.preferences.focus)):
        if genes:
            add(option, f"the panel has {len(set(genes) & set(panel)):,} of its {counted(len(genes), 'gene')}")
    if constraints.sets:
        held = [len(set(one.usable) & set(space.measured(panel))) for one in constraints.sets]
        add("--gene-sets", f"each of {counted(len(held), 'set')} has {min(held)} or more detectable genes in the panel")
    if options.type_weight:
        add("--type-weight", ", ".join(options.type_weight))
    return list(uses.values())
