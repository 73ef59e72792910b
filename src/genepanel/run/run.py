"""What the commands return and later commands take: a run, in memory or in its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from genepanel.data.folds import PARTS
from genepanel.errors import GenepanelError, UsageError
from genepanel.genes.features import Genes
from genepanel.genes.nomenclature import Nomenclature
from genepanel.options import CHOOSING_LISTS
from genepanel.output.manifest import REPORT
from genepanel.run.nomenclature import GENE_ANNOTATION, read_stored_annotation
from genepanel.run.schema import SCHEMA_VERSION, CompareReport, EvaluateReport, PanelScores, Score, SelectReport

if TYPE_CHECKING:
    import torch

    from genepanel.models.panel_model import PanelModel
    from genepanel.run.plot_data import PlotData

SPLIT = "split.tsv"
RESULT_COLUMNS = {
    "loss": Score.LOSS,
    "linear_loss": Score.LINEAR_LOSS,
    "accuracy": Score.ACCURACY,
    "balanced_accuracy": Score.BALANCED_ACCURACY,
    "assayed_loss": Score.ASSAYED_LOSS,
    "assayed_balanced_accuracy": Score.ASSAYED_BALANCED_ACCURACY,
}


@dataclass
class Run:
    """One that was read from a folder has only its report, and reads the rest when asked."""

    report: SelectReport | EvaluateReport
    split: pd.DataFrame | None = None
    """The part and the fold of each sample."""
    table: pd.DataFrame | None = None
    """Every score, a row each."""
    imputation: pd.DataFrame | None = None
    """How well each gene is predicted in held-out cells."""
    confusion: pd.DataFrame | None = None
    """Scored cells by true and predicted type, as assayed for counts. Its index is named after the level."""
    plot_data: "PlotData | None" = None
    model: "PanelModel | None" = None
    folder: Path | None = None
    nomenclature: Nomenclature | None = None

    @property
    def name(self) -> str:
        return str(self.folder) if self.folder else "the earlier result"

    @property
    def scores(self) -> PanelScores:
        """For an evaluation, the scores of the first panel."""
        return self.report if isinstance(self.report, SelectReport) else self.report.panels[0]

    @property
    def panel(self) -> list[str]:
        return [gene.gene for gene in self.report.genes] or self.scores.panel

    @property
    def forced(self) -> list[str]:
        stored = self.report.forced
        return [gene.gene for gene in self.report.genes if gene.status != "chosen"] if stored is None else stored

    def read_model(self, device: "torch.device | None" = None) -> "PanelModel":
        from genepanel.models.model_file import CPU, read_model  # a plain export can do without torch

        if self.model:
            return self.model
        if self.folder is None:
            raise UsageError("this result has no model. Use select with report=True, or evaluate with out.")
        return read_model(self.folder, device or CPU)

    def read_genes(self) -> Genes | None:
        """The genes of its reference. None if it has no model."""
        from genepanel.models.model_file import MODEL

        return self.read_model().genes if self.model or (self.folder and (self.folder / MODEL).is_file()) else None

    def read_nomenclature(self) -> Nomenclature | None:
        if self.nomenclature is None and self.folder and GENE_ANNOTATION in self.report.files:
            self.nomenclature = read_stored_annotation(self.folder)
        return self.nomenclature

    def read_split(self) -> pd.DataFrame:
        """With `part` as a code, and `fold` counted from 1."""
        split = self.split
        try:
            if split is None:
                split = pd.read_csv(Path(self.folder or "", SPLIT), sep="\t", dtype=str, keep_default_na=False)
            parts = split["part"].map(PARTS.index).astype("int8")
            # Version 1 had one split, whose test cells are its one fold.
            folds = split["fold"] if "fold" in split else (split["part"] == "test").map({True: 1, False: None})
            return split.assign(part=parts, fold=pd.to_numeric(folds), used=split["used"].astype(str) == "True")
        except (OSError, ValueError, KeyError) as error:
            raise GenepanelError(f"{Path(self.name, SPLIT)} is missing or damaged. Restore it.") from error


@dataclass
class Comparison:
    report: CompareReport
    table: pd.DataFrame
    """Every score, a row each."""

    @property
    def results(self) -> pd.DataFrame:
        """A row for each method and size."""
        rows = [
            {"method": result.name, "k": result.k}
            | {name: result.figure(score) for name, score in RESULT_COLUMNS.items()}
            | result.model_dump(include={"jaccard", "adjusted_rand"})
            | {"seconds": result.seconds, "panel": ",".join(result.panel), "error": result.error}
            for result in self.report.results
        ]
        return pd.DataFrame(rows)


def is_run_folder(path: Path) -> bool:
    return (path / REPORT).is_file()


def read_run(folder: Path) -> Run:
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
            raise GenepanelError(
                f"{folder} was written by genepanel {stored['command']}, and does not hold a single panel."
            )
        if stored["schema_version"] == 1:
            _migrate_version_1(stored)
        kind = SelectReport if stored["command"] == "select" else EvaluateReport
        return Run(kind.model_validate(stored), folder=folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GenepanelError(f"{folder / REPORT} is damaged, or is not a genepanel report.") from error


def _migrate_version_1(stored: dict[str, Any]) -> None:
    """It had one split, a fingerprint of the values alone, and no mean counts."""
    tested, source = stored["split"]["test"], stored["input"]
    source["fingerprints"] = {"values": source["fingerprint"]}
    stored["folds"] = {
        "one_split": True,
        "split_by": stored["options"]["split_by"],
        "cells": [tested] if tested else [],
        "panels": [[gene["gene"] for gene in stored["genes"]]] if tested else [],
    }
    stored["mean_counts"] = None if source["values"] == "counts" else {}
    # It did not record where its lists came from.
    doubtful = stored["command"] == "evaluate" or bool(set(CHOOSING_LISTS) & set(stored["lists"]))
    for scores in stored.get("panels", [stored]):
        scores["may_have_seen_cells"] = doubtful
