"""The figures of a run. report.json is these objects, written out."""

from importlib.metadata import version
from platform import python_version
from typing import Any

from pydantic import BaseModel, Field

from genepanel import __version__
from genepanel.options import Values

SCHEMA_VERSION = 1


class ImputationScores(BaseModel):
    loss: float
    linear_loss: float
    loss_by_batch: dict[str, float] | None = None


class ClassificationScores(BaseModel):
    accuracy: float
    balanced_accuracy: float
    accuracy_by_batch: dict[str, float] | None = None


class PanelScores(BaseModel):
    name: str
    panel: list[str]
    imputation: ImputationScores | None = None
    classification: ClassificationScores | None = None

    def figure(self, path: str) -> Any:
        """The value at a path such as "imputation.loss", or None if that part is absent."""
        part: Any = self
        for name in path.split("."):
            part = getattr(part, name, None)
        return part


class PanelGene(BaseModel):
    rank: int
    gene: str
    gene_id: str
    column: int
    """Its position among the genes in use, which tells apart features that share a symbol."""
    gain: float
    frequency: float
    expression: float
    marks: list[str]
    backups: list[str] = []


class TrialPair(BaseModel):
    first: int
    second: int
    jaccard: float
    adjusted_rand: float


class Stability(BaseModel):
    trials: list[list[str]]
    trials_differ_in: str
    validation_losses: list[float]
    candidates: int
    jaccard: float | None
    adjusted_rand: float | None
    pairs: list[TrialPair]
    frequency: dict[str, float]


class Input(BaseModel):
    name: str
    paths: list[str]
    """Empty if the data came from a pipe or from memory."""
    format: str
    samples: int
    genes: int
    matrix: str
    why: str
    values: Values
    dropped: dict[str, int]
    fingerprint: str


def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "anndata", "scikit-learn")}
    return {"genepanel": __version__, "python": python_version(), **libraries}


class Report(BaseModel):
    schema_version: int = SCHEMA_VERSION
    command: str
    versions: dict[str, str] = Field(default_factory=current_versions)
    options: dict[str, Any]
    device: str
    input: Input
    split: dict[str, int]
    preprocessing: list[str]
    notes: list[str]
    warnings: list[str]
    files: list[str] = []
    """What genepanel wrote in the folder, and so all that --force may replace."""


class SelectReport(PanelScores, Report):
    command: str = "select"
    genes: list[PanelGene] = []
    stability: Stability
    baselines: list[PanelScores] = []


class EvaluateReport(Report):
    command: str = "evaluate"
    panels: list[PanelScores]
    baselines: list[PanelScores]


class MethodResult(PanelScores):
    """One method at one size. `name` is the method."""

    k: int
    seconds: float | None = None
    """Of all its trials. A ranked method runs once, and gives that time for every size."""
    jaccard: float | None = None
    adjusted_rand: float | None = None
    frequency: dict[str, float] = {}
    trial_losses: list[float] = []
    notes: list[str] = []
    error: str | None = None


class Experiments(BaseModel):
    k: int
    task_errors: dict[str, dict[str, list[float]]] = {}
    """By kind of task, then method: the test error of each task, as a share of its variance."""
    linear_model_errors: dict[str, list[float]] = {}
    """By method: the same for the linear tasks, with a linear model in place of the network."""
    error_curves: dict[str, dict[int, float]] = {}
    """By method, then number of genes: the mean squared error of the ELM paper's evaluator."""


class CompareReport(Report):
    command: str = "compare"
    results: list[MethodResult]
    random_panels: list[PanelScores]
    experiments: Experiments


class SampleColumn(BaseModel):
    name: str
    role: str | None
    """labels, batch or split-by: as given, or as its name suggests."""
    counts: dict[str, int]
    missing: int


class Inspection(BaseModel):
    name: str
    format: str
    samples: int
    genes: int
    matrix: str
    why: str
    values: str
    """counts, log or other."""
    scale: Values
    """Tells linear from scaled among the others."""
    total: float
    missing_values: int
    first_genes: list[str]
    first_gene_ids: list[str]
    dropped: dict[str, int]
    columns: list[SampleColumn]
    suggested_command: str | None
    notes: list[str]
    warnings: list[str]
