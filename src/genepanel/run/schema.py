"""The figures of a run. report.json is these objects, written out."""

from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

from pydantic import BaseModel, Field

from genepanel import __version__
from genepanel.options import Values

SCHEMA_VERSION = 1


Interval = tuple[float, float]
"""The central 95% of a bootstrap over test cells."""


class ImputationScores(BaseModel):
    loss: float
    loss_interval: Interval
    linear_loss: float
    loss_by_batch: dict[str, float] | None = None


class TypeRecall(BaseModel):
    type: str
    recall: float
    test_cells: int


class Confusion(BaseModel):
    type: str
    taken_for: str
    share: float


class ClassificationScores(BaseModel):
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    balanced_accuracy_interval: Interval
    accuracy_by_batch: dict[str, float] | None = None
    recall: list[TypeRecall]
    """Of every type that has test cells, worst first."""
    most_confused: list[Confusion]


class StructureScores(BaseModel):
    neighbour_overlap: float
    neighbour_overlap_interval: Interval
    nmi: float


class Scores(BaseModel):
    imputation: ImputationScores | None = None
    classification: ClassificationScores | None = None
    structure: StructureScores | None = None


class CurvePoint(BaseModel):
    k: int
    loss: float
    balanced_accuracy: float | None
    """As assayed, for counts."""


class Difference(BaseModel):
    """The first panel's score less the second's, on the same test cells."""

    first: str
    second: str
    score: str
    difference: float
    interval: Interval


class PanelScores(Scores):
    name: str
    panel: list[str]
    assayed: Scores | None = None
    """From the panel's own counts, thinned, with no library size."""
    curve: list[CurvePoint] = []

    def figure(self, path: str) -> Any:
        """The value at a path such as "imputation.loss", or None if that part is absent."""
        part: Any = self
        for name in path.split("."):
            part = getattr(part, name, None)
        return part


class PanelGene(BaseModel):
    rank: int
    gene: str
    gene_id: str = ""
    column: int | None = None
    """Its position among the genes in use, which tells apart features that share a symbol."""
    status: Literal["chosen", "included", "unscored"]
    gain: float | None = None
    loss_without: float | None = None
    frequency: float | None = None
    role_frequency: float | None = None
    """The share of trials that have this gene or an equivalent one."""
    expression: float | None = None
    peak_expression: float | None = None
    """Mean counts in its highest type."""
    marks: list[str] = []
    backups: list[str] = []
    swap_costs: list[float] = []


class ConstraintUse(BaseModel):
    constraint: str
    effect: str
    slack: float | None = None
    """How far the panel is from breaking it."""


class TrialPair(BaseModel):
    first: int
    second: int
    jaccard: float
    adjusted_rand: float
    role_jaccard: float


class Stability(BaseModel):
    trials: list[list[str]]
    trials_differ_in: str
    validation_losses: list[float]
    candidates: int
    jaccard: float | None
    adjusted_rand: float | None
    role_jaccard: float | None
    """Jaccard, with a gene and its equivalent counted as the same."""
    equivalents: dict[str, list[str]]
    """For a panel gene, those that took its place in a trial."""
    pairs: list[TrialPair]
    frequency: dict[str, float]
    included: int = 0
    """Genes that every trial was given. They raise the figures above."""

    def shared_choices(self, jaccard: float) -> float:
        """The share of the freely chosen genes that two trials with this Jaccard have in common."""
        size = len(self.trials[0])
        return (
            (2 * jaccard / (1 + jaccard) * size - self.included) / (size - self.included) if size > self.included else 1
        )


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
    command_line: str | None = None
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


class PanelReport(Report):
    genes: list[PanelGene] = []
    loads: dict[str, float] = {}
    """By type or cluster: the mean counts of the whole panel in a cell."""
    lists: dict[str, list[str]] = {}
    """The gene lists of the options, as they were read."""
    baselines: list[PanelScores] = []
    differences: list[Difference] = []


class SelectReport(PanelScores, PanelReport):
    command: str = "select"
    stability: Stability
    constraints: list[ConstraintUse] = []


class EvaluateReport(PanelReport):
    """`genes` and `loads` describe the first panel."""

    command: str = "evaluate"
    panels: list[PanelScores]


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
    random_panels: list[MethodResult]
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
