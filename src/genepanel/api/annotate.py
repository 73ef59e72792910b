"""From measured tissue to cell types and a verdict on each probe."""

from typing import TYPE_CHECKING, Any

from genepanel.api.arguments import (
    Input,
    PathLike,
    as_run_or_data,
    as_source,
    check_one_stdin,
    output_folder,
    warn,
)
from genepanel.messages import Progress, no_progress
from genepanel.options import AnnotateOptions, validated
from genepanel.run.run import Run
from genepanel.tissue.annotation import (
    FILES,
    Annotation,
    annotate_tissue,
)

if TYPE_CHECKING:
    from anndata import AnnData


def annotate(
    reference: "Input | Run",
    measured: "AnnData | PathLike",
    *,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Annotation:
    """Type the cells of a measurement by a run, or by a reference with `labels`, and judge its probes."""
    settings, source = validated(AnnotateOptions, options, str), as_source(measured)
    check_one_stdin(reference, source, settings.metadata, settings.reference_metadata)
    known = as_run_or_data(reference)
    folder = output_folder(out, "annotate", force, FILES, known, source, settings)
    annotation = annotate_tissue(known, source, settings, folder, progress, command_line)
    warn(annotation.report.warnings)
    return annotation
