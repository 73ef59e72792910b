"""Several methods at several sizes, on the same folds."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from genepanel.api.arguments import Input, PathLike, as_data, take_lists, warn
from genepanel.errors import UsageError
from genepanel.messages import Progress, no_progress
from genepanel.options import CompareOptions, validated
from genepanel.output.folder import check_output
from genepanel.output.work_folder import WorkFolder, work_path
from genepanel.report.folders import COMPARE_FILES, write_comparison
from genepanel.run.run import Comparison
from genepanel.study.comparison import _check, _context, _fit_all, _methods, _score_all
from genepanel.study.study import Study, start_job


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
    methods = _methods(settings, lists)
    if out is not None:
        check_output(Path(out), COMPARE_FILES, force)
    with start_job(settings, progress) as job:
        study, messages = Study.open(sources, settings, lists, job), job.messages
        _check(study, settings)
        if guided := [method.name for method in methods if method.label_weight]:
            messages.note(f"The labels guided {', '.join(guided)}, and no other method.")
        work = WorkFolder(None if out is None else work_path(Path(out)), _context(study))
        fits = list(_fit_all(study, methods, settings, work, job.runner, partial(progress, "Running methods")))
        comparison = _score_all(study, fits, settings, work, messages, progress)
    comparison.report.command_line = command_line
    if out is not None:
        write_comparison(comparison, Path(out), force)
    warn(comparison.report.warnings)
    return comparison
