"""Replace genes whose probes failed, and keep the rest of the panel."""

from collections.abc import Iterable
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, as_named_genes, as_run, output_folder, warn
from genepanel.genes.lists import GeneList
from genepanel.messages import Progress, no_progress
from genepanel.options import ReplaceOptions, ReviseOptions, validated
from genepanel.report.folders import RUN_FILES, write_run
from genepanel.run.run import Run
from genepanel.study.revision import revise_panel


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
    """Replace each gene with a substitute, or with the best gene to add if it has none.

    The run's own options apply. Give `reference` only if the run's data has moved, or was not a file.
    """
    settings, earlier = validated(ReplaceOptions, options, str), as_run(run)
    moved = None if reference is None else as_data(reference)
    folder = output_folder(out, "replace", force, RUN_FILES, earlier, moved, settings)
    failed, revision = as_named_genes("the genes", genes), ReviseOptions(**settings.model_dump(exclude_unset=True))
    result = revise_panel(earlier, failed, GeneList("", []), moved, revision, progress, with_substitutes=True)
    if folder:
        write_run(result, folder)
    warn(result.report.warnings)
    return result
