"""The files of a run folder, made from a result."""

import pandas as pd

from genepanel.models.model_file import MODEL, model_bytes
from genepanel.output.folder import REPORT
from genepanel.output.tsv import as_tsv
from genepanel.report.results import PanelResult
from genepanel.run.schema import PanelGene, Report, SelectReport, TrialPair

PAGE = "report.html"
RUN_FILES = ("panel.txt", "panel.tsv", "imputation.tsv", "stability.tsv", "split.tsv", MODEL, PAGE, REPORT)


def run_files(result: PanelResult, page: bool = True) -> dict[str, bytes]:
    report = result.report
    texts = {
        "panel.txt": "".join(f"{gene}\n" for gene in result.panel),
        "panel.tsv": _panel_table(report.genes),
        "split.tsv": frame_as_tsv(result.split),
    }
    if page:
        from genepanel.report.html import panel_page  # matplotlib is slow to import

        texts[PAGE] = panel_page(result)
    if isinstance(report, SelectReport):
        pairs = (list(pair.model_dump().values()) for pair in report.stability.pairs)
        texts["stability.tsv"] = as_tsv(["trial_a", "trial_b", *list(TrialPair.model_fields)[2:]], pairs)
    if result.imputation is not None:
        texts["imputation.tsv"] = frame_as_tsv(result.imputation)
    files = {name: text.encode() for name, text in texts.items()}
    return with_report(files | ({MODEL: model_bytes(result.model)} if result.model else {}), report)


def with_report(files: dict[str, bytes], report: Report) -> dict[str, bytes]:
    report.files = [*files, REPORT]
    return files | {REPORT: (report.model_dump_json(indent=1) + "\n").encode()}


def frame_as_tsv(frame: pd.DataFrame) -> str:
    return as_tsv(list(frame.columns), zip(*(frame[name].tolist() for name in frame.columns), strict=True))


def _panel_table(genes: list[PanelGene]) -> str:
    header = [name for name in PanelGene.model_fields if name != "column"]
    rows = ([getattr(gene, name) for name in header] for gene in genes)
    return as_tsv(header, ([_joined(v) if isinstance(v, list) else v for v in row] for row in rows))


def _joined(items: list[str] | list[float]) -> str:
    return ",".join(item if isinstance(item, str) else f"{item:.3g}" for item in items)
