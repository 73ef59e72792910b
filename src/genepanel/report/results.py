"""What the workflows return: the report, and the tables too long to go in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from genepanel.run.schema import CompareReport, EvaluateReport, PanelScores, SelectReport

if TYPE_CHECKING:
    from genepanel.models.assay_model import AssayModel
    from genepanel.scoring.portrait import Portrait

RESULT_COLUMNS = {
    "loss": "imputation.loss",
    "linear_loss": "imputation.linear_loss",
    "accuracy": "classification.accuracy",
    "balanced_accuracy": "classification.balanced_accuracy",
    "assayed_loss": "assayed.imputation.loss",
    "assayed_balanced_accuracy": "assayed.classification.balanced_accuracy",
    "jaccard": "jaccard",
    "adjusted_rand": "adjusted_rand",
    "seconds": "seconds",
}


@dataclass
class PanelResult:
    report: SelectReport | EvaluateReport
    split: pd.DataFrame
    """The part of each sample."""
    imputation: pd.DataFrame | None = None
    """How well the panel predicts each gene on test cells."""
    confusion: pd.DataFrame | None = None
    """Test cells by true and predicted type, as assayed for counts."""
    portrait: "Portrait | None" = None
    model: "AssayModel | None" = None
    folder: Path | None = None

    @property
    def scores(self) -> PanelScores:
        """Of an evaluation, the first panel's."""
        return self.report if isinstance(self.report, SelectReport) else self.report.panels[0]

    @property
    def panel(self) -> list[str]:
        return [gene.gene for gene in self.report.genes] or self.scores.panel


@dataclass
class Selection(PanelResult):
    report: SelectReport


@dataclass
class Evaluation(PanelResult):
    report: EvaluateReport


@dataclass
class Comparison:
    report: CompareReport

    @property
    def results(self) -> pd.DataFrame:
        """A row for each method and size."""
        rows = [
            {"method": result.name, "k": result.k}
            | {name: result.figure(path) for name, path in RESULT_COLUMNS.items()}
            | {"panel": ",".join(result.panel), "error": result.error}
            for result in self.report.results
        ]
        return pd.DataFrame(rows)
