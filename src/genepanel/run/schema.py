"""The figures of a run. report.json is these objects, written out."""

from enum import StrEnum
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

from pydantic import BaseModel, Field

from genepanel import __version__
from genepanel.assay.verdicts import FAILURES
from genepanel.options import Values

SCHEMA_VERSION = 3


Interval = tuple[float, float]
"""The central 95% of a bootstrap over donors, or over cells."""


class Score(StrEnum):
    """Each value is the score's path in a panel's part of report.json."""

    LOSS = "imputation.loss"
    LINEAR_LOSS = "imputation.linear_loss"
    ACCURACY = "classification.accuracy"
    BALANCED_ACCURACY = "classification.balanced_accuracy"
    NEIGHBOUR_OVERLAP = "structure.neighbour_overlap"
    NMI = "structure.nmi"
    CONDITION = "condition.balanced_accuracy"
    ASSAYED_CONDITION = "assayed.condition.balanced_accuracy"
    ASSAYED_LOSS = "assayed.imputation.loss"
    ASSAYED_ACCURACY = "assayed.classification.accuracy"
    ASSAYED_BALANCED_ACCURACY = "assayed.classification.balanced_accuracy"
    ASSAYED_NEIGHBOUR_OVERLAP = "assayed.structure.neighbour_overlap"

    @property
    def view(self) -> Literal["reference", "assayed"]:
        return "assayed" if self.startswith("assayed.") else "reference"

    @property
    def field(self) -> str:
        return self.rpartition(".")[2]

    @property
    def metric(self) -> str:
        """Its name in scores.tsv."""
        return "condition_accuracy" if "condition." in self else self.field


class ImputationScores(BaseModel):
    loss: float
    loss_interval: Interval
    linear_loss: float
    loss_by_batch: dict[str, float] | None = None
    loss_by_donor: dict[str, float] | None = None


class TypeRecall(BaseModel):
    type: str
    recall: float
    precision: float | None = None
    """The share of the cells with this label that are of this type. None if no cell was."""
    test_cells: int
    found_cells: int | None = None
    taken_for: str | None = None
    """The type that it is most often misclassified as."""
    taken_cells: int = 0


class Confusion(BaseModel):
    type: str
    taken_for: str
    share: float
    cells: int | None = None
    """How many of the type's scored cells."""


class ClassificationScores(BaseModel):
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    balanced_accuracy_interval: Interval
    accuracy_by_batch: dict[str, float] | None = None
    accuracy_by_donor: dict[str, float] | None = None
    balanced_accuracy_by_donor: dict[str, float] | None = None
    recall: list[TypeRecall]
    """For every type that has scored cells, worst first."""
    untested: list[str] = []
    """Types with no scored cell, or with none outside one fold. The second kind counts with a recall of 0."""
    most_confused: list[Confusion]


class StructureScores(BaseModel):
    neighbour_overlap: float
    neighbour_overlap_interval: Interval
    nmi: float


class ConditionOfType(BaseModel):
    type: str
    cells: int
    balanced_accuracy: float
    interval: Interval


class ConditionScores(BaseModel):
    """How well a cell's condition is predicted, given its type."""

    balanced_accuracy: float
    balanced_accuracy_interval: Interval
    chance: float
    by_type: list[ConditionOfType]
    """Worst first."""
    untested: list[str]
    """Types without cells of two conditions, both in and outside a fold."""


class Scores(BaseModel):
    imputation: ImputationScores | None = None
    classification: ClassificationScores | None = None
    """For the finest level. With target types, all the others count as one."""
    levels: dict[str, ClassificationScores] = {}
    """By column of labels, from coarse to fine."""
    condition: ConditionScores | None = None
    structure: StructureScores | None = None


SizeScore = Literal["balanced_accuracy", "cluster_accuracy", "explained"]


class CurvePoint(BaseModel):
    k: int
    loss: float
    balanced_accuracy: float | None
    """As assayed, for counts. Of the conditions, if there are no types."""
    loss_interval: Interval | None = None
    balanced_accuracy_interval: Interval | None = None
    cluster_accuracy: float | None = None
    """For single cells without labels: the balanced accuracy on clusters."""
    cluster_accuracy_interval: Interval | None = None
    types_gained: list[str] = []
    """Those that are found well from this size on."""

    @property
    def size_score_name(self) -> SizeScore:
        """The score by which a size is judged."""
        if self.balanced_accuracy is not None:
            return "balanced_accuracy"
        return "explained" if self.cluster_accuracy is None else "cluster_accuracy"

    @property
    def size_score(self) -> float:
        return 1 - self.loss if self.size_score_name == "explained" else getattr(self, self.size_score_name)


class Ceiling(BaseModel):
    """The highest balanced accuracy that more genes are likely to give."""

    balanced_accuracy: float
    interval: Interval


class ConfusedPair(BaseModel):
    first: str
    second: str
    first_cells: int
    second_cells: int
    first_as_second: int
    second_as_first: int
    share: float
    """The mean of the two shares that are mistaken."""
    interval: Interval
    gene: str | None = None
    """The best to add. None if no gene helps, or if there are too few cells to say."""
    error: float | None = None
    """The error rate of a choice between these two types alone. None if there are too few cells to say."""
    gain: float | None = None
    """By how much the best gene lowers that error."""
    gain_interval: Interval | None = None


class Difference(BaseModel):
    """The first panel's score minus the second's, on the same cells."""

    first: str
    second: str
    score: Score
    difference: float
    interval: Interval


class Forecast(BaseModel):
    """The range of balanced accuracy to expect from annotate on real tissue."""

    low: float
    high: float
    basis: Literal["simulation", "pilot", "in situ reference"] = "simulation"
    score: float | None = None
    """The balanced accuracy in that basis, from which the range follows."""
    chance: float | None = None

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


class PilotScores(BaseModel):
    """How well the panel repeats the types that all of the pilot's genes give, in its held-out cells."""

    balanced_accuracy: float
    markers_balanced_accuracy: float | None
    """The score of the same number of top markers, chosen among the pilot's genes."""
    measured: float
    """The share of the panel's genes that the pilot has. Only those are scored."""
    cells: int
    recall: dict[str, float]
    """Worst first."""


class SizeAdvice(BaseModel):
    score: SizeScore
    scores: dict[int, float]
    """Read from `curve` at half, once and twice the recommended size, as far as the curve reaches."""


class PanelScores(Scores):
    name: str
    panel: list[str]
    assayed: Scores | None = None
    """From the panel's own counts, thinned, with no library size."""
    forecast: Forecast | None = None
    pilot: PilotScores | None = None
    curve: list[CurvePoint] = []
    by_siblings: bool = False
    """Whether each fold was scored with genes chosen without it, in place of these."""
    may_have_seen_cells: bool = False
    """Whether it uses a list of unknown origin, which may have been chosen from the scored cells."""
    unscored_because: str | None = None
    missing: list[str] = []
    """Genes of a given list that the reference lacks, and that were not scored."""
    broken_constraints: list[str] = []
    """The constraints that it breaks, of the run that it was compared with."""

    def figure(self, score: Score) -> Any:
        """None if this panel has no such score."""
        return (part := self._part(score)) and getattr(part, score.field)

    def interval(self, score: Score) -> Interval | None:
        return getattr(self._part(score), f"{score.field}_interval", None)

    @property
    def best_typing(self) -> ClassificationScores | None:
        """As assayed where that is known, since it is what the experiment will give."""
        return self.best_view.classification

    @property
    def best_view(self) -> Scores:
        return self.assayed or self

    def _part(self, score: Score) -> BaseModel | None:
        scores = self.assayed if score.view == "assayed" else self
        return scores and getattr(scores, score.split(".")[-2])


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
    cautions: list[str] = []
    """Why it may be a poor probe."""
    separates: list[str] = []
    """The pairs of types that it separates, as "higher > lower"."""
    reason: str = ""
    backup_correlations: list[float] = []
    symbol: str = ""
    """The current one. This and the rest come from an annotation or a vendor's list."""
    vendor_symbol: str = ""
    ensembl_id: str = ""
    """The vendor's, if it lists the gene."""
    biotype: str = ""
    chromosome: str = ""
    transcript_length: int | None = None
    detectable_in: list[str] = []
    """The types with enough counts of it, highest first."""
    probes: int | None = None
    """How many it would get, if transcripts were given."""


class Explanation(BaseModel):
    """Why a gene is in a panel, or why it is not."""

    gene: str
    status: Literal["chosen", "included", "stock", "excluded", "not chosen"]
    reason: str
    expression: dict[str, float]
    """The mean in its highest types: counts in a cell, if the reference has counts."""
    marks: list[str]
    covered_by: dict[str, float] = {}
    """The panel's genes that correlate best with it across cells."""
    cautions: list[str] = []
    effects: list[Difference] = []
    """The scores of the panel with this gene, minus those without it."""
    recall_gains: dict[str, float] = {}
    """The same for the recall of the types that gain most."""
    load_with: float | None = None
    """The panel's mean counts in the type that has most, with this gene."""
    load_without: float | None = None


class Replacement(BaseModel):
    old: str
    new: str
    substitute: bool
    """Whether the new gene has the old one's pattern. Otherwise it only fills its place."""


class Change(BaseModel):
    gene: str
    change: Literal["added", "dropped"]
    reason: str


class Revision(BaseModel):
    changes: list[Change]
    load_before: float | None
    """The panel's mean counts in the type that has most."""
    load_after: float | None
    freed_codewords: dict[str, str]
    """The codewords of the dropped genes, at the default number of bits."""


class EarlierPanel(BaseModel):
    """Everything that determines its codebook."""

    genes: list[str]
    mean_counts: dict[str, list[float]]


class Stock(BaseModel):
    genes: int
    unscored: list[str]
    """Those that the reference lacks."""


class GeneSet(BaseModel):
    name: str
    genes: list[str]
    needed: int
    """Fewer than were asked for, if it has too few detectable genes."""
    in_panel: list[str]
    detectable_in: dict[str, list[str]]
    """For each of its genes that the reference has, the types that show it."""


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
    recurrence: float | None = None
    """The share of the delivered panel that a trial chose too, on average, apart from genes that all were given."""
    role_recurrence: float | None = None
    """The same, with an equivalent gene counted as the gene itself."""
    core: list[str] = []
    """The freely chosen genes that most trials chose."""
    unrepeated: list[str] = []
    """Those that no trial chose."""


class Input(BaseModel):
    name: str
    paths: list[str]
    """Empty if the data came from a pipe or from memory."""
    format: str
    samples: int
    single_cell: bool = True
    """False for bulk samples."""
    genes: int
    matrix: str
    why: str
    values: Values
    dropped: dict[str, int]
    fingerprint: str
    """A hash of all `fingerprints`."""
    fingerprints: dict[str, str]
    """By `values`, and by each of the options `labels`, `batch` and `split_by` that is in use."""

    @property
    def unit(self) -> str:
        return "cell" if self.single_cell else "sample"


class FoldSummary(BaseModel):
    one_split: bool
    """Whether the scored cells were withheld from the delivered panel too."""
    split_by: str | None
    """The column whose groups stayed whole."""
    cells: list[int] = []
    """How many each fold scored."""
    donors: int = 0
    """How many groups of `split_by` were scored."""
    donor_names: list[str] = []
    saw_other_cells: bool = False
    """Whether its genes come from a run that saw cells which are not in this run's split."""
    intervals_from: Literal["donors", "cells"] = "cells"
    panels: list[list[str]] = []
    """For each fold, the panel that never saw it."""
    lists: list[dict[str, list[str]]] = []
    """For each fold, what stood in for the gene lists that came from earlier runs."""


def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "anndata", "scikit-learn")}
    return {"genepanel": __version__, "python": python_version(), **libraries}


class Record(BaseModel):
    """What every report.json has."""

    schema_version: int = SCHEMA_VERSION
    command: str
    command_line: str | None = None
    versions: dict[str, str] = Field(default_factory=current_versions)
    options: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    files: list[str] = []
    """What genepanel wrote in the folder."""


class Report(Record):
    device: str
    input: Input
    split: dict[str, int]
    folds: FoldSummary
    preprocessing: list[str]


class PanelReport(Report):
    genes: list[PanelGene] = []
    loads: dict[str, float] = {}
    """By type or cluster: the mean counts of the whole panel in a cell."""
    mean_counts: dict[str, list[float]] | None = {}
    """By type or cluster, for each of `genes`. Only these determine a codebook. None if they were never stored."""
    earlier_panels: list[EarlierPanel] = []
    """Those that it was revised from, oldest first. Their genes keep their codewords."""
    stock: Stock | None = None
    probe_sites: dict[str, tuple[int, str]] = {}
    """For each gene whose sites were counted: how many probes it would get and, if too few, why."""
    gene_sets: list[GeneSet] = []
    lists: dict[str, list[str]] = {}
    """The gene lists of the options, as they were read. Of a long list of candidates, those that the data has."""
    gene_ids: dict[str, str] = {}
    """The IDs that are known for the genes of `lists` and of all panels, by which other data can be matched."""
    forced: list[str] | None = None
    """The genes that the user insisted on. None if that was never stored."""
    vendor_list: bool = False
    """Whether a vendor's list of genes with probes was given."""
    ceiling: Ceiling | None = None
    confused_pairs: list[ConfusedPair] = []
    genes_to_add: list[str] = []
    """Those that would add most to the panel, in order. Some can also be backups."""
    baselines: list[PanelScores] = []
    differences: list[Difference] = []


class SelectReport(PanelScores, PanelReport):
    command: str = "select"
    stability: Stability
    recommended_k: int | None = None
    """The size at which `curve` levels off."""
    size_advice: SizeAdvice | None = None
    replacements: list[Replacement] = []
    revision: Revision | None = None
    starting_point: PanelScores | None = None
    """The panel before a revision, or the stock panel alone."""
    named_genes: list[Explanation] = []
    """Genes that the labels name, and that the panel lacks."""
    constraints: list[ConstraintUse] = []


class EvaluateReport(PanelReport):
    """`genes` and `loads` describe the first panel."""

    command: str = "evaluate"
    panels: list[PanelScores]


class MethodResult(PanelScores):
    """One method at one size. `name` is the method."""

    k: int
    seconds: float | None = None
    """The time for all its trials. A ranked method runs once, and gives that time for every size."""
    jaccard: float | None = None
    adjusted_rand: float | None = None
    frequency: dict[str, float] = {}
    trial_losses: list[float] = []
    """In the experiment on spread."""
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


class MeasuredInput(BaseModel):
    name: str
    format: str
    samples: int
    genes: int


class TypeCount(BaseModel):
    type: str
    cells: int
    """Those that were assigned."""
    mean_confidence: float | None
    coarse: bool = False
    """Whether this is a coarser label, for cells whose fine type is unsure."""


class TissueLevel(BaseModel):
    """The cells' best labels at one level of a taxonomy."""

    mean_confidence: float
    types: list[TypeCount]
    """The commonest first."""


class Probe(BaseModel):
    gene: str
    efficiency: float | None = None
    """Counts for each count of the reference. None for a gene that it lacks."""
    background: float | None = None
    verdict: str
    mean_counts: float | None = None
    highest_in_reference: str | None = None
    highest_in_tissue: str | None = None
    """The cell type with its highest mean count."""
    contrast: float | None = None
    """How much the reference predicts it to vary among these cells, as a coefficient of variation."""
    slope: float | None = None
    """The slope of its counts on that prediction: about 1 or more if it follows the reference, and 0 if it does not."""
    slope_error: float | None = None
    partner: str | None = None
    """For a probe that does not follow the reference, the probe that it correlates with most."""
    partner_correlation: float | None = None


class Population(BaseModel):
    """Unassigned cells that resemble each other, and no type of the reference."""

    population: str
    cells: int
    nearest_type: str
    top_genes: list[str]


class TissueSample(BaseModel):
    sample: str
    cells: int
    median_counts: float
    median_genes: float
    negative_counts: float | None
    """The mean count of a negative control in a cell."""
    unassigned: float
    mean_confidence: float
    problems: list[str]
    composition: dict[str, int]
    """Cells by predicted label."""


class AnnotateReport(Record):
    command: str = "annotate"
    input: MeasuredInput
    reference: str
    coordinates: bool
    sections: list[str]
    """The columns within whose groups the coordinates hold."""
    distance: float | None = None
    """From 0 for a measurement that follows the reference to 1 for another platform."""
    negative_counts: float | None = None
    """The mean count of a negative control in a cell. None if there is no such control."""
    mean_confidence: float
    too_few_counts: int
    fits_no_type: int
    types: list[TypeCount]
    levels: list[TissueLevel] = []
    """From coarse to fine. Empty if the reference has only one level."""
    samples: list[TissueSample] = []
    populations: list[Population] = []
    probes: list[Probe]
    replace_command: str | None = None

    @property
    def failed_probes(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.verdict in FAILURES]


class ProbedGene(BaseModel):
    gene: str
    transcript: str = ""
    length: int | None = None
    wanted: int
    found: int
    """Probes, or for HCR pairs."""
    status: Literal["ok", "too few", "not in the transcripts"]
    limit: str = ""
    """What keeps it from having all that were wanted."""
    paralogues: list[str] = []
    """The genes that match sites which pass every other rule."""
    removed: dict[str, float] = {}
    """By rule, the share of all possible sites that break it."""
    if_relaxed: dict[str, int] = {}
    """By rule, how many sites there would be without it."""
    starts: list[int] = []


class ProbesReport(Record):
    command: str = "probes"
    panel: str
    rules: dict[str, Any]
    transcripts: int
    weighted_by_expression: bool
    oligos: int
    genes: list[ProbedGene]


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
    cell_id: str | None
    """The column that names the cells. None for the file's row names."""
    first_cells: list[str]
    coordinates: list[str]
    sections: list[str]
    sample_column: str | None
    suggested_command: str | None
    notes: list[str]
    warnings: list[str]
