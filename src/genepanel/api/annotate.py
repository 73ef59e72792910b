"""Annotate cell types in measured tissue, and check each probe."""

from typing import Any

from genepanel.api.arguments import (
    Input,
    PathLike,
    as_data,
    as_run_or_data,
    check_one_stdin,
    output_folder,
    warn,
)
from genepanel.compute import computing
from genepanel.messages import Progress, no_progress
from genepanel.options import AnnotateOptions, validated
from genepanel.run.run import Run
from genepanel.tissue.annotation import (
    FILES,
    Annotation,
    annotate_tissue,
)


def annotate(
    reference: "Input | Run",
    measured: Input,
    *,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Annotation:
    """Annotate the cells of one or more samples from a run, or from a reference with `labels`. Check the probes."""
    settings, sources = validated(AnnotateOptions, options, str), as_data(measured)
    check_one_stdin(reference, *sources, settings.metadata, settings.reference_metadata)
    known = as_run_or_data(reference)
    folder = output_folder(out, "annotate", force, FILES, known, sources, settings)
    with computing(settings) as device:
        annotation = annotate_tissue(known, sources, settings, folder, device, progress, command_line)
    warn(annotation.report.warnings)
    return annotation
