"""Drop and add genes, and keep the rest of the panel with its codewords."""

from collections.abc import Iterable
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, as_named_genes, as_run, output_folder, warn
from genepanel.messages import Progress, no_progress
from genepanel.options import ReviseOptions, validated
from genepanel.report.folders import RUN_FILES, write_run
from genepanel.run.run import Run
from genepanel.study.revision import revise_panel


def revise(
    run: PathLike | Run,
    *,
    drop: PathLike | Iterable[PathLike] = (),
    add: PathLike | Iterable[PathLike] = (),
    reference: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Run:
    """Edit a panel under the run's own options. With `k`, also fill or trim it to that size.

    `drop` and `add` are gene names, or files that list them. `reference` is needed only if the run's data has moved.
    """
    settings, earlier = validated(ReviseOptions, options, str), as_run(run)
    moved = None if reference is None else as_data(reference)
    folder = output_folder(out, "revise", force, RUN_FILES, earlier, moved, settings, drop, add)
    edits = as_named_genes("--drop", drop), as_named_genes("--add", add)
    result = revise_panel(earlier, *edits, moved, settings, progress)
    if folder:
        write_run(result, folder)
    warn(result.report.warnings)
    return result
