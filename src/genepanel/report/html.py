"""The pages of a panel and of a comparison."""

import math
from typing import Any

from genepanel.errors import counted
from genepanel.report import panel_charts, prose, wording
from genepanel.report.charts import Chart, drawing
from genepanel.report.page import render_page
from genepanel.report.terminal import input_lines
from genepanel.report.verdict import types_at_risk
from genepanel.report.wording import (
    SCORE_NAMES,
    decisive,
    describe_difference,
    describe_scope,
    describe_size,
    headline,
)
from genepanel.run.run import Run
from genepanel.run.schema import CompareReport, PanelScores, Report, Score, SelectReport
from genepanel.selection.backups import FEWEST_TYPES

MOST_ROWS = 200  # in a table of types
COLUMNS = {
    "balanced accuracy": Score.ASSAYED_BALANCED_ACCURACY,
    "accuracy on the condition": Score.ASSAYED_CONDITION,
    "imputation loss": Score.LOSS,
    "imputation loss, simulated assay": Score.ASSAYED_LOSS,
    "balanced accuracy, full data": Score.BALANCED_ACCURACY,
    "accuracy, full data": Score.ACCURACY,
    "condition, full data": Score.CONDITION,
    "neighbours kept": Score.NEIGHBOUR_OVERLAP,
    "clustering NMI": Score.NMI,
}


def panel_page(result: Run) -> str:
    report, scores, plot_data = result.report, result.scores, result.plot_data
    stability = report.stability if isinstance(report, SelectReport) else None
    panels = [scores] if isinstance(report, SelectReport) else report.panels
    scored = [one for one in (*panels, *report.baselines) if one.imputation] if scores.imputation else []
    recommended = report.recommended_k if isinstance(report, SelectReport) else None
    advice = report.size_advice if isinstance(report, SelectReport) else None
    purpose = "to add to a stock panel " * bool(report.stock)
    kind = plot_data.kind if plot_data else "type"
    undrawn = {
        "dots": panel_charts.dot_plots(plot_data.dots if plot_data else None, kind),
        "sizes": panel_charts.size_curves(scored, report.ceiling, recommended),
        "confusion": panel_charts.confusion_chart(result),
        "embedding": panel_charts.embedding_chart(plot_data.embeddings if plot_data else None, kind),
        "accuracy": panel_charts.accuracy_chart(result),
        "stability": panel_charts.stability_chart(result, stability),
        "loads": panel_charts.load_chart(report.loads, report.options.get("budget"), kind),
    }
    with drawing():
        charts = {name: list(own) for name, own in undrawn.items()}
    return _render(
        "panel.html",
        report,
        title=f"{counted(len(scores.panel), 'gene')} {purpose}for {report.input.name}",
        subtitle=f"Chosen by {scores.name}" if stability else f"The panel {scores.name}",
        at_risk=set(types_at_risk(scores)),
        most_rows=MOST_ROWS,
        backups={backup for gene in report.genes for backup in gene.backups},
        answers=[
            prose.how_good(scores, scored[1:], report),
            *(
                [prose.which_types(scores, report)]
                if report.options["labels"] or not report.options.get("condition")
                else []
            ),
            *([prose.which_conditions(scores, report)] if report.options.get("condition") else []),
            *(
                [prose.how_many(scores, recommended, advice, report.options.get("budget") is not None)]
                if recommended and advice
                else []
            ),
            prose.how_stable(stability),
        ],
        scores=scores,
        scope=describe_scope(report, scored) if scored else "",
        size=describe_size(scores, report) if scores.curve else "",
        scored=scored,
        columns={name: path for name, path in COLUMNS.items() if scores.figure(path) is not None},
        comparisons=[
            describe_difference(d)
            for d in report.differences
            if len(panels) == 1 and scored and d.score in decisive(scores)
        ],
        score_name=SCORE_NAMES[headline(scores)] if scored else "",
        stability=stability if stability and stability.pairs else None,
        constraints=report.constraints if isinstance(report, SelectReport) else [],
        breakdowns=_breakdowns(scores),
        charts=charts,
        kind=kind,
        by_means=not plot_data or not plot_data.dots or len(plot_data.dots.groups) >= FEWEST_TYPES,
        accuracies=_accuracies(result),
        **_second_round(result, [panel for panel in panels if panel.imputation]),
    )


def _second_round(result: Run, panels: list[PanelScores]) -> dict[str, Any]:
    """What a revision, an add-on or a choice between panels adds to the page."""
    report, scores = result.report, result.scores
    selection = report if isinstance(report, SelectReport) else None
    start = selection.starting_point if selection and scores.imputation else None
    revision = selection and selection.revision
    ranking = wording.ranked_panels(panels, report) if len(panels) > 1 else []
    return {
        "revision": revision,
        "revision_facts": wording.describe_revision(revision, report.options.get("budget")) if revision else [],
        "stock": report.stock and wording.describe_stock(report.stock),
        "start": start,
        "change": start and wording.describe_starting_point(start, scores),
        "recall_changes": wording.recall_changes(start, scores) if start else [],
        "named_genes": selection.named_genes if selection else [],
        "ranking": [(panel, wording.share_scored(panel), standing) for panel, standing in ranking],
        "headline": headline(scores) if scores.imputation else None,
        "recall_grid": wording.recall_grid([panel for panel, _ in ranking]) if ranking else {},
    }


def comparison_page(report: CompareReport, charts: list[Chart]) -> str:
    finished = [result for result in report.results if not result.error]
    return _render(
        "comparison.html",
        report,
        title=f"Methods compared on {report.input.name}",
        subtitle=f"Panel sizes {', '.join(map(str, sorted(report.options['k'])))}",
        answers=prose.comparison_answers(report),
        results=finished,
        scope=describe_scope(report, finished),
        columns={name: path for name, path in COLUMNS.items() if finished[0].figure(path) is not None},
        method_notes=list(dict.fromkeys((result.name, note) for result in finished for note in result.notes)),
        charts=charts,
    )


def _breakdowns(scores: PanelScores) -> dict[str, dict[str, dict[str, float]]]:
    """By donor and by batch: a column for each score, with a row for each group."""
    if scores.imputation is None:
        return {}
    typing, found = scores.best_typing, {}
    by_donor = {"imputation loss": scores.imputation.loss_by_donor}
    by_batch = {"imputation loss": scores.imputation.loss_by_batch}
    if typing:
        by_donor |= {
            "accuracy": typing.accuracy_by_donor,
            "balanced accuracy": typing.balanced_accuracy_by_donor,
        }
        by_batch |= {"accuracy": typing.accuracy_by_batch}
    for grouping, columns in (("donor", by_donor), ("batch", by_batch)):
        if columns["imputation loss"]:
            found[grouping] = {name: column or {} for name, column in columns.items()}
    return found


def _accuracies(result: Run) -> list[list[Any]]:
    """Name, ID, correlation and whether it is measured. The page's script shows them as text."""
    if result.imputation is None:
        return []
    table = result.imputation
    correlations = table["assayed_correlation" if "assayed_correlation" in table else "correlation"]
    rows = zip(
        *(column.tolist() for column in (table["gene"], table["gene_id"], correlations, table["in_panel"])), strict=True
    )
    return [[gene, id, None if math.isnan(r) else round(r, 2), int(measured)] for gene, id, r, measured in rows]


def _render(template: str, report: Report, subtitle: str, **context: Any) -> str:
    source = report.input
    context["subtitle"] = (
        f"{subtitle} · Reference: {counted(source.samples, source.unit)} × {counted(source.genes, 'gene')}"
    )
    facts = [*input_lines(report), ("Device", report.device), ("Fingerprint", report.input.fingerprint)]
    prose_parts = {"paragraph": prose.methods_paragraph(report), "citations": prose.citations(report)}
    return render_page(template, report, facts=facts, **prose_parts, **context)
