"""Replacing genes of a panel, and keeping the rest in place."""

import numpy as np

from genepanel.errors import UsageError
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages, Progress
from genepanel.options import ReplaceOptions, SelectOptions
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run
from genepanel.run.schema import Replacement, SelectReport
from genepanel.selection.backups import substitutes
from genepanel.selection.constraints import LOST
from genepanel.selection.registry import configure
from genepanel.study.opening import Lists, open_study
from genepanel.study.selection import select_panel
from genepanel.study.study import start_job


def replace_genes(
    earlier: Run, genes: list[str], moved: "Data | None", options: ReplaceOptions, progress: Progress
) -> Run:
    naming, panel = GeneSources.read(options.annotation), earlier.report.genes
    if not panel:
        raise UsageError("this result was made without its report, which replace needs.")
    own = Genes(np.array(earlier.panel, object), np.array([gene.gene_id for gene in panel], object))
    title = f"the panel of {earlier.name}"
    nomenclature = naming.nomenclature_for(own, title, Messages(), earlier.read_nomenclature())
    places = sorted(GeneIndex(own.described_by(nomenclature), title).find_all(genes))
    implied = {"k": len(panel)} | ({"ignore_missing": True} if any(gene.column is None for gene in panel) else {})
    settings = replay_options(SelectOptions, earlier, options.model_dump(exclude_unset=True) | implied)
    data = locate_data(earlier, moved)
    lists = _lists_without(earlier, [panel[place].gene for place in places])
    (method,) = configure([settings.method], settings, lists)
    with start_job(settings, progress) as job:
        study = open_study(data, settings, lists, job, earlier, measured=settings.pilot, naming=naming)
        names, kept = study.sample.genes.names, len(study.whole.constraints.included)
        found = substitutes(study.whole, len(panel))
        index = GeneIndex(study.sample.genes, study.sample.name, study.whole.split.variances)
        swaps: list[Replacement] = []

        def in_the_gaps(columns: list[int]) -> list[int]:
            arranged, fillers = columns[:kept], iter(columns[kept + len(found) :])
            for place in places:
                old = index.find(panel[place].gene, panel[place].gene_id)
                arranged.insert(place, new := found[old] if old in found else next(fillers))
                swaps.append(Replacement(old=panel[place].gene, new=names[new], substitute=old in found))
            return arranged

        result = select_panel(study, method, job, arrange=in_the_gaps)
    forced = set(earlier.forced) - {swap.old for swap in swaps}
    result.report.forced = [gene.gene for gene in result.report.genes if forced & {gene.gene, gene.gene_id}]
    _report_swaps(result, swaps)
    return result


def _report_swaps(result: Run, swaps: list[Replacement]) -> None:
    assert isinstance(result.report, SelectReport)
    result.report.replacements, reasons = swaps, {gene.gene: gene.reason for gene in result.report.genes}
    for swap in swaps:
        if swap.substitute:
            result.report.notes.append(
                f"{swap.new} replaces {swap.old}: it has the same pattern, and {reasons[swap.new]}."
            )
        else:
            result.report.warnings.append(
                f"{swap.old} has no substitute in this reference. Its place goes to {swap.new}, the best gene to add, "
                f"which {reasons[swap.new]}."
            )


def _lists_without(run: Run, failed: list[str]) -> Lists:
    """Each fold mends its own panel. The failed genes stay excluded, so no later replacement brings one back."""
    lists, panel = stored_lists(run), panel_list(run)
    kept, *by_fold = ([gene for gene in genes if gene not in failed] for genes in (panel.genes, *panel.by_fold))
    lists["include"] = RunList(run.name, kept, panel.ids, run=run, by_fold=by_fold)
    unscored = {gene.gene for gene in run.report.genes if gene.column is None}
    failed = [gene for gene in failed if gene not in unscored]  # the reference can neither match nor offer them
    lost = [[gene for gene in failed if gene in genes] for genes in panel.by_fold]
    lists[LOST] = RunList(run.name, failed, panel.ids, run=run, by_fold=lost)
    earlier = lists.get("exclude") or RunList("", [], run=run, by_fold=[[]] * len(by_fold))
    excluded, *by_fold = ([*genes, *failed] for genes in (earlier.genes, *earlier.by_fold))
    lists["exclude"] = RunList(f"--exclude of {run.name}", excluded, panel.ids, run=run, by_fold=by_fold)
    return {option: [listed] for option, listed in lists.items()}
