"""The short summary for a terminal. Users' names go in as plain text, never as markup."""

from collections.abc import Sequence
from statistics import fmean

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import counted, listing
from genepanel.report.prose import annotation_answers
from genepanel.report.wording import (
    SCORE_NAMES,
    decimals,
    decisive,
    describe_advice,
    describe_condition,
    describe_difference,
    describe_forecast,
    describe_levels,
    describe_pair,
    describe_pilot,
    describe_scope,
    describe_size,
    describe_stability,
    describe_types,
    headline,
    scores_by_donor,
)
from genepanel.run.schema import (
    AnnotateReport,
    CompareReport,
    EvaluateReport,
    Inspection,
    PanelReport,
    PanelScores,
    Report,
    Score,
    SelectReport,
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
MOST_DONORS = 10
LEGEND = "Loss is the share of all genes' variance that the panel misses: lower is better. Higher is better elsewhere."
ASSAYED = " Assayed scores use only the panel's own counts, thinned as FISH would detect them."


def select_summary(report: SelectReport) -> RenderableType:
    lines = input_lines(report) + [("Stability", describe_stability(report.stability))] * bool(report.genes)
    lines += [
        ("Constraint", f"{use.constraint}: {use.effect}")
        for use in report.constraints
        if use.constraint.startswith("-")
    ]
    lines.append(("Panel", f"{counted(len(report.panel), 'gene')} by {report.name}: {listing(report.panel, 10)}"))
    if doubtful := [gene.gene for gene in report.genes if gene.cautions]:
        lines.append(("Cautions", f"{listing(doubtful, 10)}: the report's table of genes says why"))
    return Group(facts(lines), *(["", verdict([report], report)] if report.imputation else []))


def evaluate_summary(report: EvaluateReport) -> RenderableType:
    return facts(input_lines(report))


def verdict(given: Sequence[PanelScores], report: PanelReport) -> RenderableType:
    unscored = [("No score", f"{one.unscored_because}.") for one in given if one.unscored_because]
    if not (panels := [panel for panel in given if panel.imputation]):
        return facts(unscored)
    score, targeted = headline(panels[0]), bool(report.options.get("target_type"))
    lines = [
        ("Forecast", f"{panel.name}: " * (len(panels) > 1) + describe_forecast(panel.forecast, targeted))
        for panel in panels
        if panel.forecast
    ]
    lines += [("Pilot", describe_pilot(panels[0].pilot))] if panels[0].pilot else []
    lines += [("Scope", describe_scope(report, panels)), *unscored]
    lines += [("Against", describe_difference(one)) for one in report.differences if one.score in decisive(panels[0])]
    for panel in panels:
        prefix = f"{panel.name}: " if len(panels) > 1 else ""
        if typing := panel.best_typing:
            lines.append(("Types", prefix + describe_types(typing, targeted)))
        if levels := describe_levels(panel):
            lines.append(("Levels", prefix + levels))
        if condition := panel.best_view.condition:
            lines.append(("Condition", prefix + describe_condition(condition, bool(panel.assayed))))
        if by_donor := scores_by_donor(panel):
            ranked = [
                f"{donor}: {decimals(value)}" for donor, value in sorted(by_donor.items(), key=lambda item: item[1])
            ]
            shown = ranked if len(ranked) <= MOST_DONORS else [*ranked[:3], "…", *ranked[-3:]]
            lines.append(("By donor", f"{prefix}{SCORE_NAMES[score]} of {', '.join(shown)}"))
        if len(panel.curve) > 1:
            points = (
                f"{p.k}: {decimals(p.loss if p.balanced_accuracy is None else p.balanced_accuracy)}"
                for p in panel.curve
            )
            lines.append(("By size", f"{prefix}{SCORE_NAMES[score]} at {', '.join(points)}"))
    if isinstance(report, SelectReport) and (size := report.recommended_k) and report.size_advice:
        lines.append(("Size", f"Recommended: {counted(size, 'gene')}. {describe_advice(report.size_advice, size)}"))
    elif panels[0].curve:
        lines.append(("More genes", describe_size(panels[0], report)))
    lines += [("Confused", describe_pair(pair)) for pair in report.confused_pairs[:2]]
    legend = LEGEND + ASSAYED * bool(panels[0].assayed)
    return Group(score_table([*panels, *report.baselines]), Text(legend), "", facts(lines))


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
    lines += [("Note", note) for note in report.notes]
    answers = zip(("Types", "Labels", "Failed probes"), annotation_answers(report), strict=True)
    return facts(lines + [(name, f"{answer.verdict} {answer.detail}") for name, answer in answers])


def inspection_summary(found: Inspection) -> RenderableType:
    names = [
        f"{name} ({id})" if id not in ("", name) else name
        for name, id in zip(found.first_genes, found.first_gene_ids, strict=True)
    ]
    gaps = f", with {found.missing_values:,} missing" if found.missing_values else ""
    lines = [
        ("Input", f"{found.name} ({found.format}): {found.samples:,} samples × {counted(found.genes, 'gene')}"),
        ("Matrix", f"{found.matrix} ({found.why})"),
        ("Values", f"{DESCRIPTIONS[found.scale]} that sum to {found.total:,.10g}{gaps}"),
        ("Genes", ", ".join(names) + ", …" * (found.genes > len(names))),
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
        ("Input", f"{source.name}: {source.samples:,} samples × {counted(source.genes, 'gene')}"),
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
