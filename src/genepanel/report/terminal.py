"""The short summary for a terminal. Users' names go in as plain text, never as markup."""

from collections.abc import Sequence
from statistics import fmean

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from genepanel.errors import listing
from genepanel.io.values import DESCRIPTIONS
from genepanel.report.schema import (
    CompareReport,
    EvaluateReport,
    Inspection,
    PanelScores,
    Report,
    SelectReport,
    Stability,
)

COLUMNS = {
    "loss": "imputation.loss",
    "linear\nloss": "imputation.linear_loss",
    "accuracy": "classification.accuracy",
    "balanced\naccuracy": "classification.balanced_accuracy",
}


def select_summary(report: SelectReport) -> RenderableType:
    lines = [*input_lines(report), ("Stability", _stability(report.stability))]
    lines.append(("Panel", f"{len(report.panel)} genes by {report.name}: {listing(report.panel, 10)}"))
    scores = [score_table([report, *report.baselines])] if report.imputation else []
    return Group(facts(lines), *scores)


def evaluate_summary(report: EvaluateReport) -> RenderableType:
    return facts(input_lines(report))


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
        fmean(panel.figure("imputation.loss") for panel in report.random_panels if len(panel.panel) == k) for k in sizes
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
    table = Table(box=None, pad_edge=False)
    table.add_column("on test cells", overflow="fold")
    for name in ("genes", *shown):
        table.add_column(name, justify="right", no_wrap=True)
    for scores in panels:
        table.add_row(
            Text(scores.name), str(len(scores.panel)), *(f"{scores.figure(path):.3f}" for path in shown.values())
        )
    return Group("", table, Text("Loss is the share of all genes' variance that the panel misses: lower is better."))


def _stability(stability: Stability) -> str:
    if stability.jaccard is None:
        return "not measured, with one trial"
    return (
        f"Jaccard {stability.jaccard:.2f}, adjusted Rand {stability.adjusted_rand:.2f}, over "
        f"{len(stability.trials)} trials that differ in {stability.trials_differ_in}"
    )
