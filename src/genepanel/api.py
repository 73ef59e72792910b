"""The Python API. Options have the names of the command line's, with underscores.

Nothing here changes the caller's AnnData unless asked to. Warnings are raised as `GenepanelWarning`.
"""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from genepanel.errors import GenepanelWarning, UsageError, listing
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import LIST_OPTIONS, CompareOptions, ImputeOptions, SelectOptions, validated
from genepanel.output.folder import check_output, write_output
from genepanel.output.work_folder import work_path
from genepanel.readers.features import name_genes
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data, Source
from genepanel.report.compare_folder import COMPARE_FILES, write_comparison
from genepanel.report.results import Comparison, Evaluation, PanelResult, Selection
from genepanel.report.run_folder import RUN_FILES, run_files
from genepanel.report.stored_run import read_panel
from genepanel.workflows.compare import run_compare
from genepanel.workflows.evaluate import run_evaluate
from genepanel.workflows.impute import run_impute
from genepanel.workflows.select import run_select

if TYPE_CHECKING:
    from anndata import AnnData

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = "AnnData | PathLike | Sequence[AnnData | PathLike]"
Genes: TypeAlias = PathLike | PanelResult | Iterable[str] | Mapping[str, Iterable[str]]
"""The path of a gene list, an earlier result, the names themselves, or the names by cell type."""


def select(
    data: Input,
    k: int,
    *,
    method: str = "forward-rae",
    labels: str | None = None,
    report: bool = True,
    annotate: bool = False,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Selection:
    """Choose k genes. `.panel` is the ranked list, and `.report` holds all that report.json would.

    `annotate` adds `in_panel` and `panel_rank` to the AnnData's `var`. `out` writes a run folder.
    """
    if annotate and not hasattr(data, "var"):
        raise UsageError("annotate needs a single AnnData.")
    if out is not None and not report:
        raise UsageError("a run folder needs the report. Leave out one of out and report=False.")
    lists = _pop_lists(options)
    settings = validated(SelectOptions, {"k": k, "method": method, "labels": labels, **options}, str)
    _check(out, RUN_FILES, force)
    selection = run_select(_data(data), settings, report, progress, lists)
    _finish(selection, out, force)
    if annotate:
        _annotate(data, selection)
    return selection


def evaluate(
    data: Input,
    panels: "Genes | Mapping[str, Genes]" = (),
    *,
    ignore_missing: bool = False,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Evaluation:
    """Score one panel, or several by name, on held-out cells. `data` may be a run folder."""
    named = panels if isinstance(panels, Mapping) else {"panel": panels}
    lists = [listed for name, genes in named.items() if (listed := _gene_list(name, genes)).genes]
    _check(out, RUN_FILES, force)
    evaluation = run_evaluate(_data(data), lists, options, None, ignore_missing, out is not None, progress)
    _finish(evaluation, out, force)
    return evaluation


def compare(
    data: Input,
    k: int | Sequence[int],
    *,
    method: str | Sequence[str] = "all",
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Comparison:
    """Run methods at several sizes. `.results` is a DataFrame. With `out`, an interrupted call resumes."""
    lists = _pop_lists(options)
    settings = validated(CompareOptions, {"k": k, "method": method, **options}, str)
    _check(out, COMPARE_FILES, force)
    comparison = run_compare(_data(data), settings, None if out is None else work_path(Path(out)), progress, lists)
    if out is not None:
        write_comparison(comparison, Path(out), force)
    _warn(comparison.report.warnings)
    return comparison


def impute(
    run: "PathLike | PanelResult",
    measured: "AnnData | PathLike",
    *,
    out: PathLike | None = None,
    force: bool = False,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
    **options: Any,
) -> "AnnData":
    """Predict every gene and a cell type. With `out` the result stays on disk, and comes back in backed mode.

    `reference` is needed only to refit when a panel gene is missing and the run's data has moved.
    """
    import anndata

    messages, settings = Messages(), validated(ImputeOptions, options, str)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run") if isinstance(run, PanelResult) else Path(run)
        if isinstance(run, PanelResult):
            if run.model is None:
                raise UsageError("this result has no model. Use select with its report, or evaluate with out.")
            write_output(folder, run_files(run, page=False), force=False)
        path, moved = Path(out or Path(scratch, "imputed.h5ad")), None if reference is None else _data(reference)
        run_impute(folder, _source(measured), path, settings, messages, force, moved, progress)
        _warn(messages.warnings)
        return anndata.read_h5ad(path, backed="r" if out else None)


def _source(data: Any) -> Source:
    if not isinstance(data, str | os.PathLike) and not hasattr(data, "obs"):
        raise UsageError(
            f"the data must be an AnnData or a path, not {type(data).__name__}. Try anndata.AnnData(data)."
        )
    return Path(data) if isinstance(data, str | os.PathLike) else data


def _data(data: Input) -> Data:
    return [_source(one) for one in data] if isinstance(data, list | tuple) else _source(data)


def _gene_list(name: str, genes: Genes) -> GeneList:
    if isinstance(genes, str | os.PathLike):
        return read_panel(Path(genes))
    if isinstance(genes, PanelResult):
        return GeneList(name, genes.panel)
    names = [gene for group in genes.values() for gene in group] if isinstance(genes, Mapping) else list(genes)
    if not all(isinstance(gene, str) for gene in names):
        raise UsageError(f"{name} must hold gene names. Give several panels as a dict, by name.")
    return GeneList(name, list(dict.fromkeys(map(str, names))))


def _pop_lists(options: dict[str, Any]) -> dict[str, GeneList]:
    given = {name: options.pop(name, None) for name in LIST_OPTIONS}
    return {name: _gene_list(name, genes) for name, genes in given.items() if genes is not None}


def _check(out: PathLike | None, files: Sequence[str], force: bool) -> None:
    if out is not None:
        check_output(Path(out), files, force)


def _finish(result: PanelResult, out: PathLike | None, force: bool) -> None:
    if out is not None:
        result.folder = Path(out)
        write_output(result.folder, run_files(result), force)
    _warn(result.report.warnings, 4)


def _warn(texts: Sequence[str], stacklevel: int = 3) -> None:
    for text in texts:
        warnings.warn(text, GenepanelWarning, stacklevel=stacklevel)


def _annotate(adata: Any, selection: Selection) -> None:
    index = GeneIndex(name_genes(adata.var), "var")
    listed = GeneList("", selection.panel, {gene.gene: gene.gene_id for gene in selection.report.genes})
    columns = {name: index.find_listed(listed, name) for name in selection.panel}
    ranks = {column: rank for rank, column in enumerate(columns.values(), 1)}
    adata.var["panel_rank"] = [ranks.get(column, float("nan")) for column in range(adata.n_vars)]
    adata.var["in_panel"] = adata.var["panel_rank"].notna()
    if absent := [name for name, column in columns.items() if column is None]:
        _warn([f"These panel genes are not in var, so they are not annotated: {listing(absent)}."], 4)
