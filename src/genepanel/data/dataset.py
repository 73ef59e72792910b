"""A reference, split and preprocessed: what selection and scoring start from."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.batches import correct_batches
from genepanel.data.expression import Expression, adjusted
from genepanel.data.normalise import MOST_GAPS, Normaliser
from genepanel.data.parts import TEST, TRAIN, UNUSED, VALIDATION
from genepanel.data.sampling import draw_sample, survey_cells
from genepanel.data.split import split_samples
from genepanel.errors import GenepanelError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.limits import FEWEST_SAMPLES, MOST_GROUPS
from genepanel.options import DataOptions, Values
from genepanel.readers.columns import NO_LABEL, Groups, as_groups, find_column
from genepanel.readers.matrix import gaps_by_row
from genepanel.readers.reference import Genes, Reference
from genepanel.readers.values import judge_values
from genepanel.runners import SERIAL, Runner

FEWEST_TRAINING = 8


@dataclass(frozen=True)
class Cells:
    expression: Expression
    """Normalised, corrected, and centred on the training mean."""
    counts: Expression | None
    """As stored, if they are counts."""
    labels: Groups | None
    batches: Groups | None
    weights: np.ndarray
    """How many cells of the reference each one stands for."""

    def __len__(self) -> int:
        return self.expression.shape[0]

    @property
    def single_cell(self) -> bool:
        """Counts, or values that are mostly zero."""
        stored = self.expression.stored
        return self.counts is not None or bool(
            np.diff(stored.indptr)[self.expression.rows].mean() < stored.shape[1] / 2
        )

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        return Cells(
            self.expression[rows],
            self.counts and self.counts[rows],
            self.labels and self.labels[rows],
            self.batches and self.batches[rows],
            self.weights[rows],
        )


@dataclass(frozen=True)
class Dataset:
    reference: Reference
    values: Values
    genes: Genes
    """The reference's genes, less those with too many gaps."""
    normaliser: Normaliser
    mean: np.ndarray
    spread: np.ndarray
    """Expression is (normalised and corrected value − mean) / spread."""
    variances: np.ndarray
    """On training cells, before any scaling."""
    parts: np.ndarray
    """For every sample of the reference."""
    used: np.ndarray
    """False for those that are empty, or were not drawn."""
    train: Cells
    validation: Cells
    test: Cells
    known: Cells
    """Train and validation together."""
    steps: list[str]
    fingerprint: str


def prepare(
    reference: Reference,
    options: DataOptions,
    messages: Messages,
    parts: np.ndarray | None = None,
    runner: Runner = SERIAL,
    progress: Progress = no_progress,
) -> Dataset:
    """`parts` replays the split of an earlier run."""
    samples = reference.matrix.shape[0]
    labels = read_labels(reference, options.labels, messages) if options.labels else None
    batches = read_batches(reference, options.batch)
    if samples < FEWEST_SAMPLES:
        raise GenepanelError(
            f"{reference.name} has {samples} samples, too few to choose or score genes: {FEWEST_SAMPLES} are needed."
        )
    if parts is None:
        groups = as_groups(find_column(reference, "--split-by", options.split_by)) if options.split_by else None
        parts = split_samples(samples, options.test_fraction, groups, options.seed)

    split, rows, weights, fingerprint = parts, np.arange(samples), np.ones(samples), None
    if samples > options.max_cells:
        survey = survey_cells(reference.matrix, list(reference.genes.names), split, options.seed, runner, progress)
        if survey.infinite.any():
            infinite = np.flatnonzero(survey.infinite)[:1000]
            _refuse_infinities(reference.matrix.take(infinite), infinite, reference)
        rows, weights = draw_sample(survey, split, labels, batches, options.max_cells, options.seed)
        parts, labels, batches = split[rows], labels and labels[rows], batches and batches[rows]
        fingerprint = survey.fingerprint
        kept = ["unusual cells", *["rare types"] * bool(labels), *["every batch"] * bool(batches)]
        messages.note(
            f"Worked on a sample of {len(rows):,} of the {samples:,} cells that keeps {', '.join(kept)}. Scores are "
            "weighted to describe them all. --max-cells raises the sample."
        )
    raw = reference.matrix.take(rows)
    _refuse_infinities(raw, rows, reference)
    values = options.values or judge_values(raw[parts == TRAIN])
    if values == "counts" and (raw.data < 0).any():
        raise GenepanelError(f"{reference.name} has negative values, so they are not counts. Check --values.")
    parts = _without_empty(raw, parts, values, messages)
    _check_parts(parts, options, labels)
    train = parts == TRAIN

    normaliser = Normaliser.fit(raw[train], values, options)
    steps = _describe(normaliser, raw)
    expression = Expression.of(normaliser.transform(raw))
    cell_groups, scales, offsets = expression.groups, np.ones_like(expression.offsets), expression.offsets
    stored = expression.stored
    if batches:
        cell_groups, scales, offsets = correct_batches(expression, batches, labels, parts, messages)
        expression = adjusted(stored, cell_groups, scales, offsets)
        steps.append(f"ComBat on {options.batch or 'the files'}")
    moments = expression[train].moments(weights=weights[train])
    mean, variances = moments.means[0], moments.squares[0] / moments.sizes[0]
    spread = np.ones_like(mean)
    if options.scale:
        spread = np.where(variances > 0, np.sqrt(variances), 1)
        expression = adjusted(stored, cell_groups, scales / spread, offsets / spread)
        steps.append("each gene scaled to unit variance")
    counts = Expression.of(_filled_counts(raw, train)) if values == "counts" else None
    cells = Cells(expression.shifted(-mean / spread), counts, labels, batches, weights)
    return Dataset(
        reference=reference,
        values=values,
        genes=reference.genes[normaliser.kept],
        normaliser=normaliser,
        mean=mean,
        spread=spread,
        variances=variances,
        parts=split,
        used=np.isin(np.arange(samples), rows[parts != UNUSED]),
        train=cells[train],
        validation=cells[parts == VALIDATION],
        test=cells[parts == TEST],
        known=cells[train | (parts == VALIDATION)],
        steps=steps,
        fingerprint=fingerprint or _fingerprint(raw, reference),
    )


def read_labels(reference: Reference, column: str, messages: Messages) -> Groups:
    labels = as_groups(find_column(reference, "--labels", column), NO_LABEL)
    labelled = int((labels.codes >= 0).sum())
    if len(labels.names) < 2:
        raise GenepanelError(f"--labels {column} needs two types or more, but has {len(labels.names)}.")
    if len(labels.names) > min(MOST_GROUPS, labelled / 2):
        raise GenepanelError(
            f"--labels {column} has {len(labels.names):,} values among {labelled:,} samples, so it does not look "
            f"like cell types (the limit is {MOST_GROUPS:,}, and one for every two samples). Choose another column."
        )
    if unlabelled := len(labels.codes) - labelled:
        messages.note(f"{unlabelled:,} samples have no label. They count for imputation, and not for cell types.")
    return labels


def read_batches(reference: Reference, column: str | None) -> Groups | None:
    """Each of several files is a batch, or a set of batches."""
    files = None if reference.files is None else as_groups(pd.Series(reference.files), frozenset())
    if column is None:
        return files
    batches = as_groups(find_column(reference, "--batch", column)).with_missing_as_group()
    if files:
        pairs = pd.Series(
            np.array(files.names, object)[files.codes] + ": " + np.array(batches.names, object)[batches.codes]
        )
        batches = as_groups(pairs)
    if len(batches.names) > MOST_GROUPS:
        raise GenepanelError(
            f"--batch {column} has {len(batches.names):,} values; the limit is {MOST_GROUPS:,}. Choose another column."
        )
    return batches


def _refuse_infinities(raw: sparse.csr_matrix, rows: np.ndarray, reference: Reference) -> None:
    infinite = np.flatnonzero(np.isinf(raw.data))
    if len(infinite):
        sample = reference.samples.index[rows[np.searchsorted(raw.indptr, infinite[0], "right") - 1]]
        raise GenepanelError(
            f"{reference.name} has infinite values, the first for "
            f"{reference.genes.names[raw.indices[infinite[0]]]} in sample {sample}. "
            "A log of zero is the usual cause: give the values from before that step."
        )


def _fingerprint(raw: sparse.csr_matrix, reference: Reference) -> str:
    """Of the values and gene names, so that it survives a change of file format."""
    digest = hashlib.sha256("\n".join(reference.genes.names).encode())
    for array in (raw.indptr.astype(np.int64), raw.indices.astype(np.int32, copy=False), raw.data):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _without_empty(raw: sparse.csr_matrix, parts: np.ndarray, values: Values, messages: Messages) -> np.ndarray:
    """Done after the split, so that what a test cell holds cannot move another cell."""
    empty = np.diff(raw.indptr) == gaps_by_row(raw)
    if empty.any():
        messages.note(f"Left out {empty.sum():,} samples with no {'counts' if values == 'counts' else 'values'}.")
    return np.where(empty, UNUSED, parts)


def _check_parts(parts: np.ndarray, options: DataOptions, labels: Groups | None) -> None:
    train, validation, test = np.bincount(parts, minlength=4)[:3]
    if train + validation + test < FEWEST_SAMPLES:
        raise GenepanelError(f"only {train + validation + test} samples hold any values; {FEWEST_SAMPLES} are needed.")
    if train < FEWEST_TRAINING or not validation or (options.test_fraction and not test):
        raise GenepanelError(
            f"the split leaves {train} training, {validation} validation and {test} test samples, which is too few. "
            "Change --test-fraction or --split-by."
        )
    if labels and np.count_nonzero(labels[parts == TRAIN].sizes()) < 2:
        raise GenepanelError(
            f"the training samples hold fewer than two types of --labels {options.labels}. "
            "Change --split-by or --labels."
        )


def _describe(normaliser: Normaliser, raw: sparse.csr_matrix) -> list[str]:
    steps = []
    if dropped := raw.shape[1] - len(normaliser.kept):
        steps.append(f"{dropped:,} genes dropped, missing in over {MOST_GAPS:.0%} of training samples")
    if normaliser.depth is not None:
        steps.append(f"library size scaled to {normaliser.depth:,.0f}")
    if normaliser.log:
        steps.append("log1p")
    if gapped := len(np.intersect1d(raw.indices[np.isnan(raw.data)], normaliser.kept)):
        steps.append(f"gaps in {gapped:,} genes filled with the training mean")
    return steps


def _filled_counts(raw: sparse.csr_matrix, train: np.ndarray) -> sparse.csr_matrix:
    if not np.isnan(raw.data).any():
        return raw
    plain = Normaliser.fit(raw[train], "counts", DataOptions(normalise=False, log=False))
    return plain.transform(raw)
