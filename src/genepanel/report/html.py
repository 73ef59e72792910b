"""report.html: one file that needs no network."""

import base64
import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from genepanel.report import panel_charts, prose
from genepanel.report.charts import Chart, drawing
from genepanel.report.results import Evaluation, PanelResult
from genepanel.report.terminal import input_lines
from genepanel.report.wording import SCORE_NAMES, describe_difference, headline
from genepanel.run.schema import CompareReport, Report, SelectReport

COLUMNS = {
    "loss": "imputation.loss",
    "loss as assayed": "assayed.imputation.loss",
    "accuracy": "classification.accuracy",
    "balanced accuracy": "classification.balanced_accuracy",
    "balanced, as assayed": "assayed.classification.balanced_accuracy",
    "neighbours kept": "structure.neighbour_overlap",
    "clustering NMI": "structure.nmi",
}


def panel_page(result: PanelResult) -> str:
    report, scores, portrait = result.report, result.scores, result.portrait
    stability = report.stability if isinstance(report, SelectReport) else None
    panels = result.report.panels if isinstance(result, Evaluation) else [scores]
    scored = [*panels, *report.baselines] if scores.imputation else []
    kind = portrait.kind if portrait else "type"
    with drawing():
        charts = {
            "dots": list(panel_charts.dot_plots(portrait.dots if portrait else None, kind)),
            "sizes": list(panel_charts.size_curves(scored)),
            "confusion": list(panel_charts.confusion_chart(result)),
            "embedding": list(panel_charts.embedding_chart(portrait.embeddings if portrait else None, kind)),
            "accuracy": list(panel_charts.accuracy_chart(result)),
            "stability": list(panel_charts.stability_chart(result, stability)),
            "loads": list(panel_charts.load_chart(report.loads, report.options.get("budget"), kind)),
        }
    return _render(
        "panel.html",
        report,
        title=f"{len(scores.panel):,} genes for {report.input.name}",
        subtitle=f"Chosen by {scores.name}" if stability else f"The panel {scores.name}",
        answers=[
            prose.how_good(scores, scored[1:], report.differences),
            prose.which_types(scores),
            prose.how_stable(stability),
        ],
        scores=scores,
        scored=scored,
        columns={name: path for name, path in COLUMNS.items() if scores.figure(path) is not None},
        comparisons=[describe_difference(d) for d in report.differences if d.score == headline(scores)],
        score_name=SCORE_NAMES[headline(scores)] if scored else "",
        stability=stability if stability and stability.pairs else None,
        constraints=report.constraints if isinstance(report, SelectReport) else [],
        charts=charts,
        kind=kind,
        accuracies=_accuracies(result),
    )


def comparison_page(report: CompareReport, charts: list[Chart]) -> str:
    finished = [result for result in report.results if not result.error]
    return _render(
        "comparison.html",
        report,
        title=f"Methods compared on {report.input.name}",
        subtitle=f"Panel sizes {', '.join(map(str, sorted(report.options['k'])))}",
        answers=prose.comparison_answers(report),
        results=finished,
        columns={name: path for name, path in COLUMNS.items() if finished[0].figure(path) is not None},
        method_notes=list(dict.fromkeys((result.name, note) for result in finished for note in result.notes)),
        charts=charts,
    )


def _accuracies(result: PanelResult) -> list[list[Any]]:
    """Name, ID, correlation and whether it is measured. The page's script shows them as text."""
    if result.imputation is None:
        return []
    table = result.imputation
    correlations = table["assayed_correlation" if "assayed_correlation" in table else "correlation"]
    rows = zip(table["gene"], table["gene_id"], correlations, table["in_panel"], strict=True)
    return [[gene, id, None if math.isnan(r) else round(r, 2), int(measured)] for gene, id, r, measured in rows]


def _render(template: str, report: Report, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("genepanel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["pixels"] = lambda png: int.from_bytes(png[16:20])  # the width field of a PNG
    return environment.get_template(template).render(
        report=report,
        facts=input_lines(report),
        paragraph=prose.methods_paragraph(report),
        citations=prose.citations(report),
        **context,
    )
