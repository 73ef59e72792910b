"""Compare several methods at several panel sizes, on the same folds."""

from collections.abc import Sequence
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, output_folder, take_lists, warn
from genepanel.errors import UsageError
from genepanel.messages import Progress, no_progress
from genepanel.options import CompareOptions, validated
from genepanel.output.work_folder import work_path
from genepanel.report.folders import COMPARE_FILES, write_comparison
from genepanel.run.run import Comparison
from genepanel.study.comparison import (
    compare_methods,
    methods_to_compare,
)
from genepanel.study.opening import open_study
from genepanel.study.study import start_job


def compare(
    data: Input,
    k: int | Sequence[int],
    *,
    method: str | Sequence[str] = "all",
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Comparison:
    """Run methods at several sizes. `.results` is a DataFrame. With `out`, an interrupted call resumes."""
    sources = as_data(data)
    lists = take_lists(options, sources)
    settings = validated(CompareOptions, {"k": k, "method": method, **options}, str)
    if settings.withheld == 0:
        raise UsageError("compare scores methods on test cells, so --test-fraction must be above 0.")
    methods = methods_to_compare(settings, lists)
    folder = output_folder(out, "compare", force, COMPARE_FILES, sources, settings, lists)
    with start_job(settings, progress) as job:
        study = open_study(sources, settings, lists, job)
        comparison = compare_methods(study, methods, settings, job, work_path(folder.path) if folder else None)
    comparison.report.command_line = command_line
    if folder:
        write_comparison(comparison, folder)
    warn(comparison.report.warnings)
    return comparison
