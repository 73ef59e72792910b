"""Gene lists that come from a run, and so are known to have seen certain cells."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from genepanel.errors import GenepanelError, listing
from genepanel.genes.lists import GeneList
from genepanel.options import flag
from genepanel.output.manifest import PANEL
from genepanel.readers.gene_list import read_gene_list
from genepanel.run.run import Run, is_run_folder, read_run


@dataclass(frozen=True, kw_only=True)
class RunList(GeneList):
    run: Run
    by_fold: Sequence[Sequence[str]]
    """For each fold of the run, the version of this list that was selected without that fold."""


def panel_list(run: Run, name: str | None = None) -> RunList:
    _check_unedited(run)
    ids = run.report.gene_ids | {gene.gene: gene.gene_id for gene in run.report.genes if gene.gene_id}
    return RunList(name or run.name, run.panel, ids, run=run, by_fold=run.report.folds.panels)


def _check_unedited(run: Run) -> None:
    """Reject an edited panel.txt, because the folder's scores and codebook do not describe the edited panel."""
    if run.folder is None or not (path := run.folder / PANEL).is_file():
        return
    lines = path.read_text(errors="replace").splitlines()
    if lines != run.panel and (changed := sorted(set(read_gene_list(path).genes) ^ set(run.panel))):
        raise GenepanelError(
            f"{path} was edited, and differs from its run in {listing(changed)}. Give that file instead of the "
            "folder, or move it out of the folder to use the run's own panel."
        )


def stored_lists(run: Run) -> dict[str, RunList]:
    """The gene lists of the run's own options, by option."""
    folds = run.report.folds
    by_fold = folds.lists or [{}] * len(folds.panels)
    return {
        option: RunList(
            f"{flag(option)} of {run.name}",
            genes,
            run.report.gene_ids,
            groups={one.name: one.genes for one in run.report.gene_sets} if option == "gene_sets" else {},
            run=run,
            by_fold=[one.get(option, genes) for one in by_fold],
        )
        for option, genes in run.report.lists.items()
    }


def read_panel(path: Path) -> GeneList:
    """The genes of a run folder, or of any list. A file in a run folder that lists its panel is that run."""
    if path.is_dir():
        return panel_list(read_run(path))
    listed, folder = read_gene_list(path), path.resolve().parent
    if path.is_file() and is_run_folder(folder):
        with suppress(GenepanelError):  # the report is of something else
            if (run := read_run(path.parent if is_run_folder(path.parent) else folder)).panel == list(listed.genes):
                return panel_list(run, listed.name)
    return listed
