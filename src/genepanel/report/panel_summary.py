"""The terminal summary of a chosen panel."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderableType

from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import counted, listing
from genepanel.report import wording
from genepanel.report.tables import PAGE
from genepanel.report.terminal import facts
from genepanel.report.verdict import overall_verdict, types_at_risk
from genepanel.run.schema import Score, SelectReport

MOST_LINES = 20
Line = tuple[str, str]


@dataclass(frozen=True)
class PanelSummary:
    report: SelectReport
    folder: Path | None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        """Details fill the lines that are left. Without a folder there is no report, so all are shown."""
        main, details = _main_lines(self.report), _details(self.report)
        if self.folder is None:
            yield facts([*main, *details, ("Next", "Run it again without --no-report to score the panel.")])
            return
        shown: list[Line] = []
        command = shlex.join(["genepanel", "export", str(self.folder), "--format", "list"])
        more = [("Report", f"{self.folder / PAGE} has all scores and notes."), ("Next", command)]
        for line in details:
            if len(console.render_lines(facts([*main, *shown, line, *more]), options)) <= MOST_LINES:
                shown.append(line)
        yield facts([*main, *shown, *more])


def _main_lines(report: SelectReport) -> list[Line]:
    source = report.input
    size = f"{counted(source.samples, source.unit)} × {counted(source.genes, 'gene')}"
    lines = [
        ("Input", f"{source.name}: {size}, {DESCRIPTIONS[source.values]} in {source.matrix}"),
        ("Panel", f"{counted(len(report.panel), 'gene')} by {report.name}: {listing(report.panel, 5)}"),
    ]
    if report.imputation is None:
        return lines
    score, quality = wording.headline(report), []
    if score != Score.LOSS:
        quality.append(f"{wording.SCORE_NAMES[score].capitalize()} {wording.percent(report.figure(score))}.")
    quality.append(f"Imputation loss {wording.decimals(report.imputation.loss)} (the share of variance missed).")
    quality.append("Tested on new donors." if report.folds.intervals_from == "donors" else "Not tested on new donors.")
    lines.append(("Good enough", overall_verdict(report, report)[0]))
    if report.forecast:
        lines.append(("In tissue", wording.describe_forecast(report.forecast, bool(report.options.get("target_type")))))
    lines.append(("Test score", " ".join(quality)))
    if typing := report.best_typing:
        untested = f" Not tested: {listing(typing.untested, 2)}." * bool(typing.untested)
        lines.append(("Types at risk", f"{listing(types_at_risk(report), 4) or 'None'}.{untested}"))
    return lines + [("Stability", wording.describe_stability(report.stability))] * bool(report.genes)


def _details(report: SelectReport) -> list[Line]:
    """The most important first."""
    lines = wording.describe_revision(report.revision, report.options.get("budget")) if report.revision else []
    lines += [("Stock panel", wording.describe_stock(report.stock))] if report.stock else []
    if report.starting_point and report.starting_point.imputation:
        lines.append(("Change", wording.describe_starting_point(report.starting_point, report)))
    if report.best_typing and report.options.get("target_type"):
        lines.append(("Targets", wording.describe_targets(report.best_typing)))
    lines += [("Pilot", wording.describe_pilot(report.pilot))] if report.pilot else []
    if levels := wording.describe_levels(report):
        lines.append(("Levels", levels))
    if condition := report.best_view.condition:
        lines.append(("Condition", wording.describe_condition(condition)))
    if doubtful := [gene.gene for gene in report.genes if gene.cautions]:
        lines.append(("Cautions", f"Check these genes in the report: {listing(doubtful, 6)}"))
    if report.recommended_k:
        bound = (
            wording.size_bound(report.size_advice, report.recommended_k)
            if report.recommended_k > len(report.panel)
            else "about"
        )
        lines.append(("Size", f"Recommended: {bound} {counted(report.recommended_k, 'gene')}."))
    lines += [("Note", note) for note in report.notes]
    lines += [
        ("Constraint", f"{use.constraint}: {use.effect}") for use in report.constraints if use.constraint[0] == "-"
    ]
    if named := [one.gene for one in report.named_genes]:
        lines.append(("Not chosen", f"{listing(named, 6)}, from the cell type names. The report says why."))
    return lines
