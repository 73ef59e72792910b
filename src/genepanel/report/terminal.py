"""The short summary for a terminal. Users' names go in as plain text, never as markup."""

from collections.abc import Sequence
from statistics import fmean

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from genepanel.errors import listing
from genepanel.readers.values import DESCRIPTIONS
from genepanel.report.wording import (
    SCORE_NAMES,
    best_typing,
    describe_difference,
    describe_stability,
    describe_types,
    headline,
)
from genepanel.run.schema import (
    CompareReport,
    Difference,
    EvaluateReport,
    Inspection,
    PanelScores,
    Report,
    SelectReport,
)

COLUMNS = {
    "loss": "imputation.loss",
    "linear\nloss": "imputation.linear_loss",
    "neigh-\nbours": "structure.neighbour_overlap",
    "NMI": "structure.nmi",
    "accu-\nracy": "classification.accuracy",
    "bal-\nanced": "classification.balanced_accuracy",
    "assayed\nloss": "assayed.imputation.loss",
    "assayed\nbalanced": "assayed.classification.balanced_accuracy",
}
LEGEND = "Loss is the share of all genes' variance that the panel misses: lower is better. Higher is better elsewhere."


def select_summary(report: SelectReport) -> RenderableType:
    lines = [*input_lines(report), ("Stability", describe_stability(report.stability))]
    lines += [
        ("Constraint", f"{use.constraint}: {use.effect}")
        for use in report.constraints
        if use.constraint.startswith("-")
    ]
    lines.append(("Panel", f"{len(report.panel)} genes by {report.name}: {listing(report.panel, 10)}"))
    return Group(
        facts(lines), *(["", verdict([report], report.baselines, report.differences)] if report.imputation else [])
    )


def evaluate_summary(report: EvaluateReport) -> RenderableType:
    return facts(input_lines(report))


def verdict(
    panels: Sequence[PanelScores], baselines: Sequence[PanelScores], differences: Sequence[Difference]
) -> RenderableType:
    score = headline(panels[0])
    lines = [("Against", describe_difference(difference)) for difference in differences if difference.score == score]
    for panel in panels:
        prefix = f"{panel.name}: " if len(panels) > 1 else ""
        if typing := best_typing(panel):
            lines.append(("Types", prefix + describe_types(typing)))
        if len(panel.curve) > 1:
            points = (
                f"{p.k}: {p.loss if p.balanced_accuracy is None else p.balanced_accuracy:.3f}" for p in panel.curve
            )
            lines.append(("By size", f"{prefix}{SCORE_NAMES[score]} at {', '.join(points)}"))
    return Group(score_table([*panels, *baselines]), Text(LEGEND), "", facts(lines))


def compare_summary(report: CompareReport) -> RenderableType:
    notes = dict.fromkeys((result.name, note) for result in report.results for note in result.notes)
    sizes = sorted(report.options["k"])
    table = Table(box=None, pad_edge=False)
    table.add_column("loss on test cells")
    for k in sizes:
        table.add_column(f"k = {k}", justify="right")
    rows: dict[str, list[float | None]] = {}
    for result in report.results:
        rows.setdefault(result.name, []).append(result.figure("imputation.loss"))
    rows["random panels, mean"] = [
        fmean(panel.figure("imputation.loss") for panel in report.random_panels if panel.k == k) for k in sizes
    ]
    for name, losses in sorted(rows.items(), key=lambda row: sum(9 if loss is None else loss for loss in row[1])):
        table.add_row(name, *("failed" if loss is None else f"{loss:.3f}" for loss in losses))
    return Group(facts([*input_lines(report), *notes]), "", table)


def inspection_summary(found: Inspection) -> RenderableType:
    names = [
        f"{name} ({id})" if id not in ("", name) else name
        for name, id in zip(found.first_genes, found.first_gene_ids, strict=True)
    ]
    gaps = f", with {found.missing_values:,} missing" if found.missing_values else ""
    lines = [
        ("Input", f"{found.name} ({found.format}): {found.samples:,} samples × {found.genes:,} genes"),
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
    return [
        ("Input", f"{source.name}: {source.samples:,} samples × {source.genes:,} genes"),
        ("Matrix", f"{source.matrix}, {values} ({source.why})"),
        ("Split", ", ".join(f"{size:,} {part}" for part, size in report.split.items() if size)),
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
    table.add_column("on test cells", overflow="fold")
    for name in ("genes", *shown):
        table.add_column(name, justify="right", no_wrap=True)
    for scores in panels:
        table.add_row(
            Text(scores.name), str(len(scores.panel)), *(f"{scores.figure(path):.3f}" for path in shown.values())
        )
    return table
