"""The files of a run folder: making them from a result, and reading them back."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError
from genepanel.io.gene_list import GeneList, read_gene_list
from genepanel.io.output_folder import REPORT
from genepanel.io.tsv import as_tsv
from genepanel.preprocess.split import PARTS
from genepanel.report.results import Selection
from genepanel.report.schema import SCHEMA_VERSION, PanelGene, Report, SelectReport, TrialPair

SELECT_FILES = ("panel.txt", "panel.tsv", "imputation.tsv", "stability.tsv", "split.tsv", REPORT)


def selection_files(selection: Selection) -> dict[str, bytes]:
    report = selection.report
    texts = {
        "panel.txt": "".join(f"{gene}\n" for gene in report.panel),
        "panel.tsv": _panel_table(report.genes),
        "stability.tsv": as_tsv(
            ["trial_a", "trial_b", *list(TrialPair.model_fields)[2:]],
            (list(pair.model_dump().values()) for pair in report.stability.pairs),
        ),
        "split.tsv": frame_as_tsv(selection.split),
    }
    if selection.imputation is not None:
        texts["imputation.tsv"] = frame_as_tsv(selection.imputation)
    return with_report({name: text.encode() for name, text in texts.items()}, report)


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


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    report: SelectReport

    @property
    def columns(self) -> list[int]:
        return [gene.column for gene in self.report.genes if gene.column is not None]

    def parts(self) -> np.ndarray:
        try:
            parts = pd.read_csv(self.folder / "split.tsv", sep="\t", dtype=str, keep_default_na=False)["part"]
            return np.array([PARTS.index(part) for part in parts], np.int8)
        except (OSError, ValueError, KeyError) as error:
            raise GenepanelError(f"{self.folder / 'split.tsv'} is missing or damaged. Restore it.") from error


def is_run_folder(path: Path) -> bool:
    return (path / REPORT).is_file()


def read_run(folder: Path) -> StoredRun:
    try:
        stored = json.loads((folder / REPORT).read_bytes())
        if stored["schema_version"] > SCHEMA_VERSION:
            raise GenepanelError(
                f"{folder} was written by a newer genepanel (report format {stored['schema_version']}; this one "
                f"reads up to {SCHEMA_VERSION}). Upgrade genepanel."
            )
        if stored["command"] != "select":
            raise GenepanelError(f"{folder} was written by genepanel {stored['command']}, and holds no single panel.")
        return StoredRun(folder, SelectReport.model_validate(stored))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GenepanelError(f"{folder / REPORT} is damaged, or is not a genepanel report.") from error


def read_panel(path: Path) -> GeneList:
    """The genes of a run folder, or of any list."""
    if not path.is_dir():
        return read_gene_list(path)
    if not is_run_folder(path):
        raise GenepanelError(f"{path} is a folder, but not a run folder: it has no {REPORT}.")
    genes = read_run(path).report.genes
    return GeneList(
        str(path), [gene.gene for gene in genes], {gene.gene: gene.gene_id for gene in genes if gene.gene_id}
    )
