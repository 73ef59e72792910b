"""The short summary for a terminal. Users' names go in as plain text, never as markup."""

from collections.abc import Sequence
from statistics import fmean

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import counted, listing
from genepanel.report.annotation_page import annotation_answers
from genepanel.report.probe_page import probe_answers
from genepanel.report.wording import (
    SCORE_NAMES,
    decimals,
    decisive,
    describe_condition,
    describe_difference,
    describe_explanation,
    describe_forecast,
    describe_levels,
    describe_pair,
    describe_pilot,
    describe_scope,
    describe_size,
    describe_types,
    headline,
    ranked_panels,
    recall_grid,
    scores_by_donor,
    share_scored,
)
from genepanel.run.schema import (
    AnnotateReport,
    CompareReport,
    EvaluateReport,
    Explanation,
    Inspection,
    PanelReport,
    PanelScores,
    ProbesReport,
    Report,
    Score,
)

COLUMNS = {
    "loss": Score.LOSS,
    "linear\nloss": Score.LINEAR_LOSS,
    "neigh-\nbours": Score.NEIGHBOUR_OVERLAP,
    "NMI": Score.NMI,
    "accu-\nracy": Score.ACCURACY,
    "bal-\nanced": Score.BALANCED_ACCURACY,
    "condi-\ntion": Score.CONDITION,
    "assayed\nloss": Score.ASSAYED_LOSS,
    "assayed\nbalanced": Score.ASSAYED_BALANCED_ACCURACY,
}
MOST_DONORS, MOST_TYPES = 10, 60
LEGEND = (
    "Loss is the share of all genes' variance that cannot be predicted from the panel: lower is better. "
    "Balanced accuracy is the share of cells with the right type, averaged over types."
)
ASSAYED = " Assayed scores simulate FISH, which detects only a part of the panel's counts."


def evaluate_summary(report: EvaluateReport) -> RenderableType:
    return facts(input_lines(report))


def verdict(given: Sequence[PanelScores], report: PanelReport) -> RenderableType:
    unscored = [("No score", f"{one.unscored_because}.") for one in given if one.unscored_because]
    if not (panels := [panel for panel in given if panel.imputation]):
        return facts(unscored)
    if len(panels) > 1:
        return Group(_ranking(panels, report), "", facts([("Scope", describe_scope(report, panels)), *unscored]))
    (panel,), targeted = panels, bool(report.options.get("target_type"))
    score_name = SCORE_NAMES[headline(panel)]
    lines = [("Forecast", describe_forecast(panel.forecast, targeted))] if panel.forecast else []
    lines += [("Pilot", describe_pilot(panel.pilot))] if panel.pilot else []
    lines += [("Scope", describe_scope(report, panels)), *unscored]
    lines += [("Against", describe_difference(one)) for one in report.differences if one.score in decisive(panel)]
    if typing := panel.best_typing:
        lines.append(("Types", describe_types(typing, targeted)))
    if levels := describe_levels(panel):
        lines.append(("Levels", levels))
    if condition := panel.best_view.condition:
        lines.append(("Condition", describe_condition(condition)))
    if by_donor := scores_by_donor(panel):
        ranked = [f"{donor}: {decimals(value)}" for donor, value in sorted(by_donor.items(), key=lambda item: item[1])]
        shown = ranked if len(ranked) <= MOST_DONORS else [*ranked[:3], "…", *ranked[-3:]]
        lines.append(("By donor", f"{score_name} of {', '.join(shown)}"))
    if len(panel.curve) > 1:
        points = (
            f"{p.k}: {decimals(p.loss if p.balanced_accuracy is None else p.balanced_accuracy)}" for p in panel.curve
        )
        lines.append(("By size", f"{score_name} at {', '.join(points)}"))
    if panel.curve:
        lines.append(("More genes", describe_size(panels[0], report)))
    lines += [("Confused", describe_pair(pair)) for pair in report.confused_pairs[:2]]
    legend = LEGEND + ASSAYED * bool(panels[0].assayed)
    return Group(score_table([*panels, *report.baselines]), Text(legend), "", facts(lines))


def _ranking(panels: Sequence[PanelScores], report: PanelReport) -> RenderableType:
    ranked, score = ranked_panels(panels, report), headline(panels[0])
    shown = list(dict.fromkeys([score, Score.LOSS]))
    table, grid = Table(box=None, pad_edge=False), Table(box=None, pad_edge=False)
    for name in ("", "panel", "genes scored", *(SCORE_NAMES[one] for one in shown), "against the best"):
        table.add_column(name, overflow="fold")
    for rank, (panel, standing) in enumerate(ranked, 1):
        table.add_row(
            str(rank), Text(panel.name), share_scored(panel), *(decimals(panel.figure(one)) for one in shown), standing
        )
    grid.add_column("recall", overflow="fold")
    for rank in range(1, len(ranked) + 1):
        grid.add_column(f"panel {rank}", justify="right")
    recalls = recall_grid([panel for panel, _ in ranked])
    for name, row in list(recalls.items())[:MOST_TYPES]:
        grid.add_row(Text(name), *("" if recall is None else f"{recall:.2f}" for recall in row))
    more = [f"The report (--out) has the other {len(recalls) - MOST_TYPES:,} types."] * (len(recalls) > MOST_TYPES)
    return Group(table, "", grid, *more) if recalls else table


def explanation_summary(found: Sequence[Explanation]) -> RenderableType:
    return Group(*(Group(Text(f"{one.gene}: {one.status}", "bold"), facts(describe_explanation(one))) for one in found))


def compare_summary(report: CompareReport) -> RenderableType:
    notes = dict.fromkeys((result.name, note) for result in report.results for note in result.notes)
    sizes = sorted(report.options["k"])
    table = Table(box=None, pad_edge=False)
    table.add_column("held-out loss")
    for k in sizes:
        table.add_column(f"k = {k}", justify="right")
    rows: dict[str, list[float | None]] = {}
    for result in report.results:
        rows.setdefault(result.name, []).append(result.figure(Score.LOSS))
    rows["random panels, mean"] = [
        fmean(panel.figure(Score.LOSS) for panel in report.random_panels if panel.k == k) for k in sizes
    ]
    for name, losses in sorted(rows.items(), key=lambda row: sum(9 if loss is None else loss for loss in row[1])):
        table.add_row(name, *("failed" if loss is None else f"{loss:.3f}" for loss in losses))
    return Group(facts([*input_lines(report), *notes, ("Scope", describe_scope(report, report.results))]), "", table)


def annotation_summary(report: AnnotateReport) -> RenderableType:
    source, placed = report.input, "with coordinates" if report.coordinates else "without coordinates"
    lines = [
        (
            "Input",
            f"{source.name}: {source.samples:,} cells × {counted(source.genes, 'gene')}, {placed}",
        )
    ]
    if len(report.samples) > 1:
        sizes = [
            f"{one.sample} ({one.cells:,} cells, median {one.median_counts:,.0f} counts)" for one in report.samples
        ]
        lines.append(("Samples", listing(sizes, 6)))
    for number, level in enumerate(report.levels, 1):
        found = [f"{one.type} ({one.cells / source.samples:.1%})" for one in level.types if one.cells]
        lines.append((f"Level {number}", f"{len(found):,} of {len(level.types):,} types found: {listing(found, 3)}"))
    lines += [("Note", note) for note in report.notes]
    answers = zip(
        ("Did it work", "Failed probes", "Unassigned", "Do not trust"), annotation_answers(report), strict=True
    )
    return facts(lines + [(name, f"{answer.verdict} {answer.detail}") for name, answer in answers])


def probes_summary(report: ProbesReport) -> RenderableType:
    answers = zip(("Genes", "Order", "Testing"), probe_answers(report), strict=True)
    return facts(
        [*(("Note", note) for note in report.notes), *((name, f"{one.verdict} {one.detail}") for name, one in answers)]
    )


def inspection_summary(found: Inspection) -> RenderableType:
    names = [
        f"{name} ({id})" if id not in ("", name) else name
        for name, id in zip(found.first_genes, found.first_gene_ids, strict=True)
    ]
    gaps = f", with {found.missing_values:,} missing" if found.missing_values else ""
    lines = [
        (
            "Input",
            f"{found.name} ({found.format}): {found.samples:,} "
            f"{'cells' if found.values == 'counts' else 'cells or samples'} × {counted(found.genes, 'gene')}",
        ),
        ("Matrix", f"{found.matrix} ({found.why})"),
        ("Values", f"{DESCRIPTIONS[found.scale]} that sum to {found.total:,.10g}{gaps}"),
        ("Genes", ", ".join(names) + ", …" * (found.genes > len(names))),
    ]
    if found.coordinates or found.cell_id:
        lines += [
            ("Cell IDs", f"{found.cell_id or 'row names'}: {', '.join(found.first_cells)}, … (--cell-id)"),
            ("Coordinates", f"{', '.join(found.coordinates) or 'none'} (--coordinates)"),
            ("Sections", f"{', '.join(found.sections) or 'one'} (--sections)"),
            ("Samples", f"{found.sample_column or 'one'} (--samples)"),
        ]
    for column in found.columns:
        counts = [f"{name} {count:,}" for name, count in column.counts.items()]
        missing = f"; {column.missing:,} without" if column.missing else ""
        lines.append(
            (
                (column.role or "column").capitalize(),
                f"{column.name}: {listing(counts, 12 if column.role else 4)}{missing}",
            )
        )
    return facts([*lines, *(("Note", note) for note in found.notes)])


def input_lines(report: Report) -> list[tuple[str, str]]:
    source = report.input
    values = DESCRIPTIONS[source.values]
    split = ", ".join(f"{size:,} {part}" for part, size in report.split.items() if size)
    return [
        ("Input", f"{source.name}: {counted(source.samples, source.unit)} × {counted(source.genes, 'gene')}"),
        ("Matrix", f"{source.matrix}, {values} ({source.why})"),
        *([("Split", split)] if report.folds.one_split else []),
        ("Prepared", "; ".join(report.preprocessing) or "values used as they are"),
        *(("Note", note) for note in report.notes),
    ]


def facts(lines: Sequence[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in lines:
        table.add_row(Text(name), Text(text))
    return table


def score_table(panels: Sequence[PanelScores]) -> RenderableType:
    shown = {name: path for name, path in COLUMNS.items() if panels[0].figure(path) is not None}
    table = Table(box=None, pad_edge=False, collapse_padding=True)
    table.add_column("held out", overflow="fold")
    for name in ("genes", *shown):
        table.add_column(name, justify="right", no_wrap=True)
    for scores in panels:
        table.add_row(
            Text(scores.name),
            str(len(scores.panel)),
            *("" if (x := scores.figure(path)) is None else decimals(x) for path in shown.values()),
        )
    return table
