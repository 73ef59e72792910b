"""Revising a panel: dropping, adding and replacing genes under the run's own constraints."""

from collections.abc import Sequence

import numpy as np

from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.assignment import Assignment
from genepanel.exports.order import mean_counts_of
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages, Progress
from genepanel.options import ReviseOptions, SelectOptions
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run
from genepanel.run.schema import Change, EarlierPanel, Replacement, Revision, SelectReport
from genepanel.selection.backups import substitutes
from genepanel.selection.constraints import ADDED, BEFORE, DROPPED, KEPT, LOST
from genepanel.selection.feasibility import broken_limits
from genepanel.selection.registry import configure
from genepanel.study.opening import Lists, open_study
from genepanel.study.selection import select_panel
from genepanel.study.study import Study, start_job


def revise_panel(
    earlier: Run,
    drop: GeneList,
    add: GeneList,
    moved: "Data | None",
    options: ReviseOptions,
    progress: Progress,
    with_substitutes: bool = False,
) -> Run:
    """`with_substitutes` keeps the size, and fills each gap with a gene of the same pattern where there is one."""
    if not earlier.report.genes:
        raise UsageError("this result has no report, which revise needs. Run select with report=True.")
    naming = GeneSources.read(options.annotation)
    dropped, add = _resolve_edit(earlier, drop, add, naming, options.ignore_missing)
    size = options.k or len(earlier.panel) + len(add.genes) - len(dropped) * (not with_substitutes)
    if not size or (size == len(earlier.panel) and not dropped and not add.genes):
        raise UsageError(
            "there is nothing to revise. Give --drop, --add or another --k." if size else "no gene would be left."
        )
    if size < (fixed := len(set(earlier.forced) - set(dropped)) + len(add.genes)):
        raise UsageError(
            f"--k {size} is too small for the {fixed:,} genes that were included or added. Drop some of them."
        )
    changed = options.model_dump(exclude_unset=True, exclude_none=True, exclude={"drop", "add"})
    settings = replay_options(SelectOptions, earlier, changed | {"k": size})
    data, lists = locate_data(earlier, moved), _lists(earlier, dropped, add, with_substitutes)
    (method,) = configure([settings.method], settings, lists)
    with start_job(settings, progress) as job:
        history = [
            *earlier.report.earlier_panels,
            EarlierPanel(genes=earlier.panel, mean_counts=mean_counts_of(earlier, data, {})),
        ]
        if overruled := [
            gene for gene in dropped if gene in earlier.forced and gene not in earlier.report.lists.get(ADDED, ())
        ]:
            job.messages.warn(f"{listing(overruled)} was required by --include, but is dropped as requested.")
        study = open_study(data, settings, lists, job, earlier, measured=settings.pilot, naming=naming)
        if unscored := [gene for gene in add.genes if gene in study.whole.constraints.unscored]:
            job.messages.warn(f"{study.sample.name} lacks {listing(unscored)}. They are added, but cannot be scored.")
        _check_edit(study, earlier, add, size)
        swaps = substitutes(study.whole, size)
        result = select_panel(study, method, job, arrange=lambda panel: _in_place(panel, study, swaps))
    names = study.sample.genes.names
    assert isinstance(result.report, SelectReport)
    result.report.earlier_panels = history
    if with_substitutes:
        _report_swaps(result.report, earlier, dropped, {names[old]: names[new] for old, new in swaps.items()})
    result.report.revision = _describe(result, earlier, dropped)
    return result


def _resolve_edit(
    earlier: Run, drop: GeneList, add: GeneList, naming: GeneSources, ignore_missing: bool
) -> tuple[list[str], GeneList]:
    """Under the run's own names. It fails here, before the reference is read, if a name is wrong."""
    own = Genes(np.array(earlier.panel, object), np.array([gene.gene_id for gene in earlier.report.genes], object))
    reference, title = earlier.read_genes() or own, f"the panel of {earlier.name}"
    nomenclature = naming.nomenclature_for(reference, title, Messages(), earlier.read_nomenclature())
    in_panel = GeneIndex(own.described_by(nomenclature), title)
    in_reference = GeneIndex(reference.described_by(nomenclature), earlier.report.input.name)
    stock = set(in_reference.look_up(earlier.report.lists.get("stock", ()), earlier.report.gene_ids).columns)
    for gene in (*drop.genes, *add.genes):
        if in_reference.find(gene) in stock:
            raise GenepanelError(f"{gene} is in the stock panel, which a revision cannot change.")
    dropped = [earlier.panel[place] for place in sorted(in_panel.find_all(drop.genes))]
    if present := [gene for gene in add.genes if in_panel.find(gene, add.ids.get(gene, "")) is not None]:
        raise GenepanelError(f"--add has genes that are in {title} already: {listing(present)}.")
    found = in_reference.match(add, ignore_missing, Messages(), True).found
    names = dict.fromkeys(name if column is None else reference.names[column] for name, column in found.items())
    ids = {reference.names[at]: reference.ids[at] for at in found.values() if at is not None and reference.ids[at]}
    return dropped, GeneList("--add", list(names), add.ids | ids)


def _lists(run: Run, dropped: list[str], add: GeneList, with_substitutes: bool) -> Lists:
    """Each fold edits its own panel. Where that lacks a dropped gene, it loses the one that took the gene's place."""
    lists, panel = stored_lists(run), panel_list(run)
    equivalents = run.report.stability.equivalents if isinstance(run.report, SelectReport) else {}
    gone = [dropped, *(_stand_ins(dropped, own, run.panel, equivalents) for own in panel.by_fold)]

    def edited(name: str, forms: Sequence[Sequence[str]]) -> RunList:
        return RunList(name, forms[0], panel.ids | add.ids, run=run, by_fold=forms[1:])

    earlier = lists.get(DROPPED)
    before = [earlier.genes, *earlier.by_fold] if earlier else [[]] * len(gone)
    all_drops = ([*own, *dropped, *out] for own, out in zip(before, gone, strict=True))
    lists[DROPPED] = edited(
        "--drop", [[gene for gene in dict.fromkeys(own) if gene not in add.genes] for own in all_drops]
    )
    lists |= {BEFORE: panel, KEPT: panel}
    lists |= {LOST: edited(run.name, gone)} if with_substitutes else {}
    joined: dict[str, list[GeneList]] = {option: [listed] for option, listed in lists.items()}
    return joined | ({ADDED: [*joined.get(ADDED, []), add]} if add.genes else {})


def _stand_ins(
    dropped: list[str], trial: Sequence[str], panel: list[str], equivalents: dict[str, list[str]]
) -> list[str]:
    found: list[str] = []
    for gene in dropped:
        others = [other for other in equivalents.get(gene, []) if other not in panel and other not in found]
        found += [one for one in (gene, *others) if one in trial][:1]
    return found


def _check_edit(study: Study, earlier: Run, add: GeneList, size: int) -> None:
    """The search itself reports limits that no choice of the remaining genes can meet."""
    space, constraints = study.whole, study.whole.constraints
    added = GeneIndex(study.sample.genes, study.sample.name, space.split.variances).look_up(add.genes, add.ids).columns
    broken = space.broken_by(constraints.included, exempt=set(constraints.included) - set(added))
    limits = broken_limits(space.profiles, constraints, space.options, constraints.included)
    if broken := [one for one in broken if one not in limits or not constraints.free_slots(size)]:
        remedy = " Drop or add other genes, or give revise a new limit." * bool(set(broken) & set(limits))
        raise GenepanelError(
            f"the revised panel would break a constraint of {earlier.name}: {'; '.join(broken)}.{remedy}"
        )


def _in_place(panel: list[int], study: Study, swaps: dict[int, int]) -> list[int]:
    """Kept genes stay in their order. New ones fill the gaps of lost genes, and then follow."""
    constraints = study.whole.constraints
    new = iter([gene for gene in panel if gene not in constraints.before and gene not in swaps.values()])
    kept = (gene for gene in constraints.before if gene in panel or gene in constraints.lost)
    return [*(gene if gene in panel else swaps[gene] if gene in swaps else next(new) for gene in kept), *new]


def _report_swaps(report: SelectReport, earlier: Run, dropped: list[str], swaps: dict[str, str]) -> None:
    reasons = {gene.gene: gene.reason for gene in report.genes}
    fillers = (gene for gene in reasons if gene not in earlier.panel and gene not in swaps.values())
    for old in dropped:
        new = swaps.get(old) or next(fillers)
        report.replacements.append(Replacement(old=old, new=new, substitute=old in swaps))
        if old in swaps:
            report.notes.append(f"{new} replaces {old}: it has the same expression pattern, and {reasons[new]}.")
        else:
            report.warnings.append(
                f"{old} has no substitute in this reference. The best gene to add instead is {new}, which "
                f"{reasons[new]}."
            )


def _describe(result: Run, earlier: Run, dropped: list[str]) -> Revision:
    report = result.report
    assert isinstance(report, SelectReport)
    reasons = dict.fromkeys([*dropped, *report.lists.get(ADDED, [])], "requested")
    for swap in report.replacements:
        reasons[swap.old] = f"replaced by {swap.new}"
        reasons[swap.new] = f"{'has the pattern of' if swap.substitute else 'fills the place of'} {swap.old}"
    changes = [
        Change(
            gene=gene,
            change="dropped",
            reason=reasons.get(gene, f"least important in a panel of {len(result.panel):,}"),
        )
        for gene in earlier.panel
        if gene not in result.panel
    ] + [
        Change(gene=gene.gene, change="added", reason=f"{reasons.get(gene.gene, 'best gene to add')}; {gene.reason}")
        for gene in report.genes
        if gene.gene not in earlier.panel
    ]
    return Revision(
        changes=changes,
        load_before=max(earlier.report.loads.values(), default=None),
        load_after=max(report.loads.values(), default=None),
        freed_codewords=_freed_codewords(result, [one.gene for one in changes if one.change == "dropped"]),
    )


def _freed_codewords(result: Run, dropped: list[str]) -> dict[str, str]:
    panels = [
        *result.report.earlier_panels,
        EarlierPanel(genes=result.panel, mean_counts=result.report.mean_counts or {}),
    ]
    try:
        before = Assignment.of_words(panels[:-1], None)
    except GenepanelError:  # it never had a codebook of the default length
        return {}
    try:
        before.revised(panels[-1])
    except GenepanelError as error:
        result.report.warnings.append(f"If this panel was ordered with the default codebook, {error}")
    assert before.words is not None
    return {gene: "".join(map(str, before.words[before.genes.index(gene)].astype(int))) for gene in dropped}
