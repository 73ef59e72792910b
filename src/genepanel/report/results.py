"""What the workflows return: the report, and the tables too long to go in it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from genepanel.report.schema import EvaluateReport, SelectReport


@dataclass
class Selection:
    report: SelectReport
    split: pd.DataFrame
    """The part of each sample."""
    imputation: pd.DataFrame | None = None
    """How well the panel predicts each gene on test cells."""
    folder: Path | None = None

    @property
    def panel(self) -> list[str]:
        return self.report.panel


@dataclass
class Evaluation:
    report: EvaluateReport
