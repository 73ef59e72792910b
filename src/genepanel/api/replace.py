"""Replace genes whose probes failed, and keep the rest of the panel."""

from collections.abc import Iterable
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, as_run, output_folder, warn
from genepanel.messages import Progress, no_progress
from genepanel.options import ReplaceOptions, validated
from genepanel.report.folders import RUN_FILES, write_run
from genepanel.run.run import Run
from genepanel.study.replacement import replace_genes


def replace(
    run: PathLike | Run,
    genes: str | Iterable[str],
    *,
    reference: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Run:
    """Put a substitute in each gene's place, or failing one the best gene to add, under the run's own options.

    `reference` is needed only if the run's data has moved, or was never a file.
    """
    settings, earlier = validated(ReplaceOptions, options, str), as_run(run)
    moved = None if reference is None else as_data(reference)
    folder = output_folder(out, "replace", force, RUN_FILES, earlier, moved, settings)
    result = replace_genes(earlier, [genes] if isinstance(genes, str) else list(genes), moved, settings, progress)
    if folder:
        write_run(result, folder)
    warn(result.report.warnings)
    return result
