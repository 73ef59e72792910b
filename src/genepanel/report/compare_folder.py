"""The files that a comparison writes."""

from pathlib import Path

from genepanel.output.folder import REPORT, write_output
from genepanel.output.work_folder import remove_work, work_path
from genepanel.papers.simulated import KINDS
from genepanel.report.compare_charts import compare_charts
from genepanel.report.html import comparison_page
from genepanel.report.run_folder import PAGE, SCORES, frame_as_tsv, with_report
from genepanel.run.run import Comparison

CHARTS = (
    *("loss", "accuracy", "accuracy_against_loss", "time", "frequency", "elimination", "spread"),
    *("linear_models", "error_curve", *(f"wins_{kind}" for kind in KINDS)),
)
COMPARE_FILES = ("results.tsv", SCORES, PAGE, REPORT, *(f"{name}.png" for name in CHARTS))


def write_comparison(comparison: Comparison, out: Path, force: bool) -> None:
    report, charts = comparison.report, compare_charts(comparison.report)
    texts = {
        "results.tsv": frame_as_tsv(comparison.results),
        SCORES: frame_as_tsv(comparison.table),
        PAGE: comparison_page(report, charts),
    }
    files = {f"{chart.name}.png": chart.png for chart in charts} | {name: text.encode() for name, text in texts.items()}
    write_output(out, with_report(files, report), force)
    # After a failure the finished fits stay, so that a second try runs only what failed.
    if not any(result.error for result in report.results):
        remove_work(work_path(out))
