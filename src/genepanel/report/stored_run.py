"""Reading a run folder back."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from genepanel.data.parts import PARTS
from genepanel.errors import GenepanelError
from genepanel.output.folder import REPORT
from genepanel.readers.gene_list import GeneList, read_gene_list
from genepanel.run.schema import SCHEMA_VERSION, EvaluateReport, SelectReport


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    report: SelectReport | EvaluateReport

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
    if not is_run_folder(folder):
        raise GenepanelError(
            f"{folder} is not a run folder: {f'it has no {REPORT}' if folder.exists() else 'it does not exist'}."
        )
    try:
        stored = json.loads((folder / REPORT).read_bytes())
        if stored["schema_version"] > SCHEMA_VERSION:
            raise GenepanelError(
                f"{folder} was written by a newer genepanel (report format {stored['schema_version']}; this one "
                f"reads up to {SCHEMA_VERSION}). Upgrade genepanel."
            )
        if stored["command"] not in ("select", "evaluate"):
            raise GenepanelError(f"{folder} was written by genepanel {stored['command']}, and holds no single panel.")
        return StoredRun(
            folder, (SelectReport if stored["command"] == "select" else EvaluateReport).model_validate(stored)
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GenepanelError(f"{folder / REPORT} is damaged, or is not a genepanel report.") from error


def read_panel(path: Path) -> GeneList:
    """The genes of a run folder, or of any list."""
    if not path.is_dir():
        return read_gene_list(path)
    genes = read_run(path).report.genes
    return GeneList(
        str(path), [gene.gene for gene in genes], {gene.gene: gene.gene_id for gene in genes if gene.gene_id}
    )
