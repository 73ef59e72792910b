"""The cells that a command works on, read from the reference once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.covariates import donor_column, read_batches, read_donors
from genepanel.data.design import Design, read_design
from genepanel.data.fingerprints import cell_checksums, groups_fingerprint, values_fingerprint
from genepanel.data.folds import TEST, TRAIN, VALIDATION, split_samples
from genepanel.data.groups import Groups
from genepanel.data.matrix import gaps_by_row
from genepanel.data.normalise import library_sizes
from genepanel.data.reference import Reference
from genepanel.data.sampling import ROOM, cells_for_many_types, draw_sample, survey_cells
from genepanel.data.values import on_one_scale
from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.limits import FEWEST_SAMPLES
from genepanel.messages import Messages, Progress, no_progress
from genepanel.options import DataOptions, Values
from genepanel.runners import SERIAL, Runner

MOST_GAPS = 0.2
FEWEST_TRAINING = 8


@dataclass(frozen=True)
class Sample:
    """Arrays have an entry for each cell of the sample, unless they say otherwise."""

    name: str
    values: Values
    log_base: float | None
    partial: bool
    """Whether they are only a part of each cell's counts."""
    genes: Genes
    """The reference's genes, except those with too many missing values."""
    raw: sparse.csr_matrix
    weights: np.ndarray
    """How many cells of the reference each cell represents."""
    design: Design
    batches: Groups | None
    donors: Groups | None
    donor_column: str | None
    checksums: np.ndarray
    rows: np.ndarray
    """Positions in the reference."""
    reference_names: pd.Index
    reference_parts: np.ndarray
    """For every row of the reference. With folds, all are `TRAIN`."""
    copies: dict[int, int]
    """From a row of the reference that was left out as a copy, to the row that it repeats."""
    fingerprints: dict[str, str]
    """Hashes of the whole reference, keyed by `values` or by the option that names a column."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cells: np.ndarray) -> "Sample":
        arrays = {name: getattr(self, name) for name in ("raw", "weights", "checksums", "rows")}
        groups = {name: getattr(self, name) for name in ("design", "batches", "donors")}
        return replace(self, **{name: part[cells] for name, part in (arrays | groups).items() if part is not None})

    @property
    def labels(self) -> Groups | None:
        return self.design.labels

    @cached_property
    def library_sizes(self) -> np.ndarray:
        return library_sizes(self.raw)

    @property
    def one_split(self) -> bool:
        return bool((self.reference_parts != TRAIN).any())

    @property
    def parts(self) -> np.ndarray:
        return self.reference_parts[self.rows]


def read_sample(
    reference: Reference,
    options: DataOptions,
    messages: Messages,
    parts: np.ndarray | None = None,
    runner: Runner = SERIAL,
    progress: Progress = no_progress,
    keep_copies: bool = False,
) -> Sample:
    """`parts` replays the split of an earlier run. The codebook of a format 1 run needs `keep_copies`."""
    size, replayed = reference.matrix.shape[0], parts is not None
    design = read_design(reference, options, messages)
    labels = design.labels
    batches, column = read_batches(reference, options.batch), donor_column(reference, options)
    if size < FEWEST_SAMPLES:
        raise GenepanelError(
            f"{reference.name} has {size} cells or samples, too few to select or score genes. At least "
            f"{FEWEST_SAMPLES} are needed."
        )
    donors = read_donors(reference, column) if column else None
    if parts is None:
        fraction = options.withheld
        parts = (
            np.full(size, TRAIN, np.int8) if fraction is None else split_samples(size, fraction, donors, options.seed)
        )

    rows, weights, fingerprint = np.arange(size), np.ones(size), None
    if size > max(options.max_cells, ROOM * cells_for_many_types(design)):
        survey = survey_cells(reference.matrix, list(reference.genes.names), parts, options.seed, runner, progress)
        if len(infinite := np.flatnonzero(survey.infinite)[:1000]):
            _refuse_infinities(reference.matrix.take(infinite), infinite, reference)
        rows, weights = draw_sample(survey, parts, design, batches, options.max_cells, options.seed)
        fingerprint = survey.fingerprint
        kept = ["unusual cells", *["every type"] * bool(labels), *["every batch"] * bool(batches)]
        messages.note(
            f"Used a subsample of {len(rows):,} of the {size:,} cells that keeps {' and '.join(kept)}. Scores are "
            "weighted to represent all cells. To use more, raise --max-cells."
        )
    raw = reference.matrix.take(rows)
    _refuse_infinities(raw, rows, reference)
    if not replayed:
        on_one_scale(raw if (train := parts[rows] == TRAIN).all() else raw[train], reference.name)
    if reference.values == "counts" and (raw.data < 0).any():
        raise GenepanelError(f"{reference.name} has negative values, so they are not counts. Check --values.")
    # Files may be renamed, so joined ones count only by how they divide the cells.
    divided = batches if reference.files is None or not batches else Groups([], pd.factorize(batches.codes)[0])
    columns = {"labels": labels, "condition": design.conditions, "batch": divided, "split_by": donors}
    columns |= {f"labels {column}": groups for column, groups in design.coarser.items()}
    sample = Sample(
        name=reference.name,
        values=reference.values,
        log_base=reference.log_base,
        partial=reference.partial,
        genes=reference.genes,
        raw=raw,
        weights=weights,
        design=design[rows],
        batches=batches and batches[rows],
        donors=donors and donors[rows],
        donor_column=column,
        checksums=cell_checksums(raw, reference.genes.names),
        rows=rows,
        reference_names=reference.samples.index,
        reference_parts=parts,
        copies={},
        fingerprints={"values": fingerprint or values_fingerprint(raw, reference.genes.names)}
        | {option: groups_fingerprint(groups) for option, groups in columns.items() if groups},
    )
    sample = _without_empty(sample, messages)
    sample = sample if keep_copies else _without_copies(sample, messages)
    _check_size(sample, options)
    return _without_gapped_genes(sample, messages)


def _refuse_infinities(raw: sparse.csr_matrix, rows: np.ndarray, reference: Reference) -> None:
    infinite = np.flatnonzero(np.isinf(raw.data))
    if len(infinite):
        sample = reference.samples.index[rows[np.searchsorted(raw.indptr, infinite[0], "right") - 1]]
        raise GenepanelError(
            f"{reference.name} has infinite values, the first for {reference.genes.names[raw.indices[infinite[0]]]} "
            f"in sample {sample}. The usual cause is a log of zero. Give the values from before the log transform."
        )


def _without_empty(sample: Sample, messages: Messages) -> Sample:
    """Done after the split, so that what a test cell holds cannot move another cell."""
    empty = np.diff(sample.raw.indptr) == gaps_by_row(sample.raw)
    if not empty.any():
        return sample
    messages.note(f"Left out {empty.sum():,} cells with no {'counts' if sample.values == 'counts' else 'values'}.")
    return sample[~empty]


def _without_copies(sample: Sample, messages: Messages) -> Sample:
    """Drop duplicate cells. A model would be tested on a copy of a training cell, and intervals would be too narrow."""
    order = np.argsort(sample.parts, kind="stable")  # of two copies, the test cell is dropped
    _, first, twin = np.unique(sample.checksums[order], return_index=True, return_inverse=True)
    originals = np.empty(len(sample), int)
    originals[order] = order[first][twin]
    copied = (originals != np.arange(len(sample))) & (sample.checksums > 0)
    if not copied.any():
        return sample
    copies = dict(zip(sample.rows[copied].tolist(), sample.rows[originals[copied]].tolist(), strict=True))
    copy, original = sample.reference_names[list(next(iter(copies.items())))]
    messages.warn(
        f"Left out {len(copies):,} cells that are exact copies of others, such as {copy} (a copy of {original})."
    )
    return replace(sample[~copied], copies=copies)


def _check_size(sample: Sample, options: DataOptions) -> None:
    if len(sample) < FEWEST_SAMPLES:
        raise GenepanelError(
            f"only {len(sample)} distinct cells have any values. At least {FEWEST_SAMPLES} are needed."
        )
    train, validation, test = np.bincount(sample.parts, minlength=3)[[TRAIN, VALIDATION, TEST]]
    wanted = (sample.reference_parts == TEST).any()
    if sample.one_split and (train < FEWEST_TRAINING or not validation or (wanted and not test)):
        raise GenepanelError(
            f"the split leaves {train} training, {validation} validation and {test} test cells, which is too few. "
            "Change --test-fraction or --split-by."
        )
    if sample.labels and np.count_nonzero(sample.labels[sample.parts != TEST].sizes()) < 2:
        raise GenepanelError(
            f"the training cells have fewer than two types of --labels {listing(options.labels)}. Change --split-by "
            "or --labels."
        )


def _without_gapped_genes(sample: Sample, messages: Messages) -> Sample:
    if not np.isnan(sample.raw.data).any():
        return sample
    train = sample.raw[sample.parts == TRAIN]
    gaps = np.bincount(train.indices[np.isnan(train.data)], minlength=train.shape[1])
    kept = np.flatnonzero(gaps <= MOST_GAPS * train.shape[0])
    if not len(kept):
        raise GenepanelError(f"every gene is missing in over {MOST_GAPS:.0%} of the training cells.")
    if dropped := len(gaps) - len(kept):
        messages.note(
            f"Genes left out because they are missing in over {MOST_GAPS:.0%} of the training cells: {dropped:,}."
        )
    return replace(sample, raw=sample.raw[:, kept], genes=sample.genes[kept])
