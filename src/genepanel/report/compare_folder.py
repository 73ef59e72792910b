"""The files that a comparison writes."""

from genepanel.evaluation.simulated import KINDS
from genepanel.io.output_folder import REPORT
from genepanel.report.compare_charts import compare_charts
from genepanel.report.results import Comparison
from genepanel.report.run_folder import frame_as_tsv, with_report

CHARTS = (
    *("loss", "accuracy", "accuracy_against_loss", "time", "frequency", "elimination", "spread"),
    *("linear_models", "error_curve", *(f"wins_{kind}" for kind in KINDS)),
)
COMPARE_FILES = ("results.tsv", REPORT, *(f"{name}.png" for name in CHARTS))


def comparison_files(comparison: Comparison) -> dict[str, bytes]:
    files = {f"{chart.name}.png": chart.png for chart in compare_charts(comparison.report)}
    return with_report(files | {"results.tsv": frame_as_tsv(comparison.results).encode()}, comparison.report)
