"""Why a gene is in a panel, or why it is not."""

from collections.abc import Iterable
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, as_named_genes, as_run
from genepanel.messages import Progress, no_progress
from genepanel.options import MachineOptions, validated
from genepanel.run.run import Run
from genepanel.run.schema import Explanation
from genepanel.study.explanation import explain_genes


def explain(
    run: PathLike | Run,
    genes: PathLike | Iterable[PathLike],
    *,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[Explanation]:
    """Explain any genes of the run's reference. Give `reference` only if it has moved, or was not a file."""
    machine, moved = validated(MachineOptions, options, str), None if reference is None else as_data(reference)
    return explain_genes(as_run(run), as_named_genes("the genes", genes), moved, machine, progress)
