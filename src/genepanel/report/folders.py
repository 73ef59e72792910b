"""The files that a run and a comparison write."""

from genepanel.models.model_file import MODEL, model_bytes
from genepanel.output.destination import OutputFolder
from genepanel.output.manifest import PANEL, REPORT
from genepanel.output.tsv import as_tsv
from genepanel.output.work_folder import remove_work, work_path
from genepanel.papers.simulated import KINDS
from genepanel.report.tables import PAGE, frame_as_tsv, with_report
from genepanel.run.nomenclature import GENE_ANNOTATION, annotation_text
from genepanel.run.run import SPLIT, Comparison, Run
from genepanel.run.schema import Change, PanelGene, SelectReport, TrialPair

SCORES, CHANGES = "scores.tsv", "changes.tsv"
RUN_FILES = (
    PANEL,
    "panel.tsv",
    SCORES,
    "imputation.tsv",
    "stability.tsv",
    GENE_ANNOTATION,
    SPLIT,
    MODEL,
    PAGE,
    REPORT,
    CHANGES,
)
CHARTS = (
    *("loss", "accuracy", "accuracy_against_loss", "time", "frequency", "elimination", "spread"),
    *("linear_models", "error_curve", *(f"wins_{kind}" for kind in KINDS)),
)
COMPARE_FILES = ("results.tsv", SCORES, PAGE, REPORT, *(f"{name}.png" for name in CHARTS))


def write_run(run: Run, folder: OutputFolder) -> None:
    folder.write(run_files(run))
    run.folder = folder.path


def run_files(result: Run) -> dict[str, bytes]:
    from genepanel.report.html import panel_page  # matplotlib is slow to import

    report = result.report
    texts = {
        PANEL: "".join(f"{gene}\n" for gene in result.panel),
        "panel.tsv": _panel_table(report.genes),
        PAGE: panel_page(result),
    }
    tables = {SPLIT: result.split, SCORES: result.table, "imputation.tsv": result.imputation}
    texts |= {name: frame_as_tsv(table) for name, table in tables.items() if table is not None}
    if result.nomenclature:
        texts[GENE_ANNOTATION] = annotation_text(result.nomenclature)
    if isinstance(report, SelectReport):
        pairs = (list(pair.model_dump().values()) for pair in report.stability.pairs)
        texts["stability.tsv"] = as_tsv(["trial_a", "trial_b", *list(TrialPair.model_fields)[2:]], pairs)
        if report.revision:
            texts[CHANGES] = as_tsv(
                list(Change.model_fields), (list(dict(one).values()) for one in report.revision.changes)
            )
    files = {name: text.encode() for name, text in texts.items()}
    return with_report(files | ({MODEL: model_bytes(result.model)} if result.model else {}), report)


def _panel_table(genes: list[PanelGene]) -> str:
    header = [name for name in PanelGene.model_fields if name != "column"]
    rows = ([getattr(gene, name) for name in header] for gene in genes)
    return as_tsv(header, ([_joined(v) if isinstance(v, list) else v for v in row] for row in rows))


def _joined(items: list[str] | list[float]) -> str:
    return ",".join(item if isinstance(item, str) else f"{item:.3g}" for item in items)


def write_comparison(comparison: Comparison, out: OutputFolder) -> None:
    from genepanel.report.compare_charts import compare_charts
    from genepanel.report.html import comparison_page

    report, charts = comparison.report, compare_charts(comparison.report)
    texts = {
        "results.tsv": frame_as_tsv(comparison.results),
        SCORES: frame_as_tsv(comparison.table),
        PAGE: comparison_page(report, charts),
    }
    files = {f"{chart.name}.png": chart.png for chart in charts} | {name: text.encode() for name, text in texts.items()}
    out.write(with_report(files, report))
    # After a failure the finished fits stay, so that a second try runs only what failed.
    if not any(result.error for result in report.results):
        remove_work(work_path(out.path))
