"""Select a panel, and report its scores and stability."""

from collections.abc import Sequence
from typing import Any, Literal

from genepanel.api.arguments import (
    Input,
    PathLike,
    as_data,
    check_one_stdin,
    is_path,
    output_folder,
    take_lists,
    warn,
)
from genepanel.errors import UsageError, listing
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Progress, no_progress
from genepanel.options import SelectOptions, validated
from genepanel.readers.features import name_genes
from genepanel.report.folders import RUN_FILES, write_run
from genepanel.run.run import Run
from genepanel.selection.registry import configure
from genepanel.study.opening import open_study
from genepanel.study.selection import select_panel
from genepanel.study.study import start_job


def select(
    data: Input,
    k: int | Literal["auto"],
    *,
    method: str = "forward-rae",
    labels: str | Sequence[str] | None = None,
    pilot: "Input | None" = None,
    report: bool = True,
    annotate: bool = False,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Run:
    """Choose k genes. `.panel` is the ranked list, and `.report` holds all that report.json would.

    Without `report` the panel is the same, but nothing is scored. `annotate` adds `in_panel` and `panel_rank` to
    the AnnData's `var`. `out` writes a run folder.
    """
    if annotate and not hasattr(data, "var"):
        raise UsageError("annotate needs a single AnnData.")
    if out is not None and not report:
        raise UsageError("a run folder needs the report. Remove either out or report=False.")
    sources = as_data(data)
    lists = take_lists(options, sources)
    measured = [] if pilot is None else as_data(pilot)
    options |= {"k": k, "method": method, "labels": labels, "pilot": list(filter(is_path, measured))}
    settings = validated(SelectOptions, options, str)
    (configured,) = configure([settings.method], settings, lists)
    if measured:
        check_one_stdin(*sources, *measured)
        if not configured.selector.plans or not configured.label_weight or not settings.labels:
            raise UsageError("--pilot needs --method forward-rae, guided by --labels.")
    if settings.target_type and not configured.selector.plans and configured.selector.labels != "required":
        raise UsageError(f"{configured.name} does not support --target-type. Use --method forward-rae or markers.")
    folder = output_folder(out, "select", force, RUN_FILES, sources, settings, lists)
    with start_job(settings, progress) as job:
        study = open_study(sources, settings, lists, job, measured=measured)
        run = select_panel(study, configured, job, report)
    if folder:
        write_run(run, folder)
    warn(run.report.warnings + (_annotate(data, run) if annotate else []))
    return run


def _annotate(adata: Any, run: Run) -> list[str]:
    """Return a warning, if there is one."""
    index = GeneIndex(name_genes(adata.var), "var")
    columns = {name: index.find(name, run.report.gene_ids.get(name, "")) for name in run.panel}
    ranks = {column: rank for rank, column in enumerate(columns.values(), 1)}
    adata.var["panel_rank"] = [ranks.get(column, float("nan")) for column in range(adata.n_vars)]
    adata.var["in_panel"] = adata.var["panel_rank"].notna()
    absent = [name for name, column in columns.items() if column is None]
    return [f"These panel genes are not in var, so they are not annotated: {listing(absent)}."] if absent else []
