"""Impute all genes and a cell type from a panel's measurements."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import anndata

from genepanel.api.arguments import Input, PathLike, as_data, as_run, as_source, output_file, warn
from genepanel.messages import Messages, Progress, no_progress
from genepanel.options import ImputeOptions, validated
from genepanel.run.run import Run
from genepanel.tissue.imputation import impute_tissue


def impute(
    run: PathLike | Run,
    measured: anndata.AnnData | PathLike,
    *,
    out: PathLike | None = None,
    force: bool = False,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
    **options: Any,
) -> anndata.AnnData:
    """Predict every gene and a cell type. With `out` the result stays on disk, and comes back in backed mode.

    `reference` is needed only to refit when a panel gene is missing and the run's data has moved.
    """
    messages, settings = Messages(), validated(ImputeOptions, options, str)
    with nullcontext("") if out else tempfile.TemporaryDirectory() as scratch:
        path = Path(out or Path(scratch, "imputed.h5ad"))
        impute_to_file(run, measured, path, settings, messages, force, reference, progress)
        warn(messages.warnings)
        return anndata.read_h5ad(path, backed="r" if out else None)


def impute_to_file(
    run: PathLike | Run,
    measured: anndata.AnnData | PathLike,
    out: Path,
    options: ImputeOptions,
    messages: Messages,
    force: bool = False,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
) -> None:
    """Impute without reading the result back, because its layers may be large."""
    source, moved = as_source(measured), None if reference is None else as_data(reference)
    file = output_file(out, "impute", ".h5ad", force, run := as_run(run), source, moved, options)
    impute_tissue(run, source, file, options, moved, messages, progress)
