"""Replacing genes of a panel, and keeping the rest in place."""

from genepanel.genes.lists import GeneList
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.run import Run
from genepanel.run.schema import Replacement, SelectReport
from genepanel.selection.constraints import LOST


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


def _lists_without(run: Run, failed: list[str]) -> dict[str, GeneList]:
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
    return dict(lists)
