"""Reading the data of an earlier run as that run did."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.folds import TEST
from genepanel.data.matrix import ColumnSubset, Matrix, MemoryMatrix, as_csr
from genepanel.data.reference import Reference, column_key
from genepanel.data.sample import Sample, read_sample
from genepanel.errors import GenepanelError, UsageError
from genepanel.genes.features import Genes
from genepanel.genes.names import loose_name
from genepanel.messages import Messages
from genepanel.options import BY_CELL, DataOptions, EvaluateOptions, InputOptions, Model, flag, validated
from genepanel.readers.load import Data, load_reference
from genepanel.readers.metadata import Metadata
from genepanel.readers.table import STDIN
from genepanel.run.run import Run

FIXED_BY_THE_FOLDS = ("seed", "test_fraction", "split_by", "max_cells")
COLUMNS = {"labels": "labels", "condition": "conditions", "batch": "batches", "split_by": "donors"}


def replay_options(model: type[Model], run: Run, given: Mapping[str, Any]) -> Model:
    """The run's options under those given now. The device, threads and cluster belong to this machine.

    The run holds what it needs of its annotation files, which may be gone.
    """
    names = set(model.model_fields) - {"device", "threads", "scheduler", "annotation"}
    stored = {name: value for name, value in run.report.options.items() if name in names}
    stored["split_by"] = run.report.folds.split_by or BY_CELL
    for name in FIXED_BY_THE_FOLDS:
        if given.get(name, stored[name]) != stored[name]:
            raise UsageError(
                f"{flag(name)} cannot change for a run folder, whose folds are reused. "
                f"Give the data and --panel {run.name}."
            )
    if "labels" in given and given["labels"] not in (stored["labels"], [stored["labels"]]):
        stored.pop("target_type", None)  # they are types of the run's own labels
    return validated(model, stored | dict(given))


def locate_data(run: Run, data: "Data | None") -> Data:
    if data is not None:
        return data
    paths = [Path(path) for path in run.report.input.paths]
    if gone := [path for path in paths if not path.exists()]:
        raise GenepanelError(f"the data of {run.name} is no longer at {gone[0]}. Give it with --data.")
    if not paths:
        raise GenepanelError(
            f"the data of {run.name} came from a pipe or from memory. Give it with --data, or reference=."
        )
    return paths


def replay_sample(
    run: Run, data: Data, options: DataOptions, messages: Messages, keep_copies: bool = False
) -> tuple[Reference, Sample]:
    """Refuses data whose values, labels, batches or donors have changed."""
    if options.metadata and options.metadata != STDIN and not options.metadata.exists():
        raise GenepanelError(f"the metadata of {run.name} is no longer at {options.metadata}. Put it back.")
    reference, parts = _read_as_before(run, data, options, messages), run.read_split()["part"].to_numpy()
    remedy = f"Give the original with --data, or evaluate this file with --panel {run.name}."
    doubt = ", or an earlier genepanel read it in a way that this one cannot repeat" * (run.report.schema_version == 1)
    other = GenepanelError(f"{reference.name} is not the data that {run.name} was made from{doubt}. {remedy}")
    if len(parts) != reference.matrix.shape[0]:
        raise other
    sample = read_sample(reference, options, messages, parts, keep_copies=keep_copies)
    stored = run.report.input.fingerprints
    if sample.fingerprints["values"] != stored["values"]:
        raise other
    for option, things in COLUMNS.items():
        # Another column may be asked for, but the same one must hold what it held.
        then = getattr(validated(InputOptions, {option: run.report.options.get(option)}), option)
        same_column = option == "split_by" or _keys(getattr(options, option)) == _keys(then)
        changed = any(own != sample.fingerprints.get(key) for key, own in stored.items() if key.split()[0] == option)
        if same_column and (changed or (option == "labels" and _type_sizes_differ(run, sample))):
            raise GenepanelError(
                f"the {things} of {reference.name} have changed since {run.name} was made{doubt}. {remedy}"
            )
    return reference, sample


def _keys(columns: list[str] | str | None) -> set[str]:
    return set(map(column_key, columns if isinstance(columns, list) else [columns or ""]))


def _read_as_before(run: Run, data: Data, options: DataOptions, messages: Messages) -> Reference:
    """A run of format 1 keeps the matrix, the kind of values and the genes that its version saw in the file."""
    stored = run.report.input
    if run.report.schema_version > 1 or not run.folder or not (run.folder / "model.h5").is_file():
        return load_reference(data, options, messages)
    from genepanel.models.model_file import read_genes  # a plain export can do without torch

    layer = options.layer or (stored.matrix if len(stored.paths) < 2 else None)
    reading = options.model_copy(update={"values": stored.values, "layer": layer})
    try:
        reference = load_reference(data, reading, Messages(), (), True)
    except GenepanelError:  # a copy in another format names its matrix otherwise
        return load_reference(data, options, messages)
    then = read_genes(run.folder)
    # The model lacks genes that had many gaps.
    if len(then) < stored.genes or (matrix := _matrix_of(then, reference)) is None:
        return load_reference(data, options, messages)
    samples = reference.samples.copy()
    if options.metadata and samples.index.name in then.names:  # taken for a gene, it left the cells without names
        samples = Metadata.read(options.metadata)[0].in_order(samples)
    if (column := run.report.options["labels"]) in samples and (labels := samples[column]).dtype == "category":
        # Of SeuratDisk's labels, it saw only the codes.
        types = set(run.report.loads or ())
        if types and types <= set(labels.cat.codes.astype(str)) and not types <= set(labels.astype(str)):
            samples[column] = labels.cat.codes
    return replace(reference, matrix=matrix, genes=then, samples=samples)


def _matrix_of(then: Genes, reference: Reference) -> Matrix | None:
    """Version 1 took any column of numbers in a table for a gene, even the one that names the cells."""
    described = reference.samples.reset_index(allow_duplicates=True)
    described = described.loc[:, ~described.columns.duplicated()]
    features = list(zip(reference.genes.names, reference.genes.ids, strict=True))
    columns, numbers, start = list[int](), list[pd.Series](), 0
    for name in then.names:
        key = loose_name(name)
        column = next((at for at in range(start, len(features)) if key in map(loose_name, features[at])), None)
        if column is not None:
            columns.append(column)
            start = column + 1
        elif name in described and not reference.matrix.on_disk:
            columns.append(len(features) + len(numbers))
            numbers.append(pd.to_numeric(described[name], errors="coerce"))
        else:
            return None
    if not numbers:
        return ColumnSubset(reference.matrix, np.array(columns))
    blocks = [reference.matrix.take(np.arange(len(described))), as_csr(np.column_stack(numbers))]
    return MemoryMatrix(as_csr(sparse.hstack(blocks, "csr")[:, columns].sorted_indices()))


def read_again(run: Run, moved: "Data | None" = None) -> tuple[Sample, EvaluateOptions]:
    """The run's own cells and options, for fitting what it did not store."""
    options = replay_options(EvaluateOptions, run, {})
    sample = replay_sample(run, locate_data(run, moved), options, Messages())[1]
    return replace(sample, genes=sample.genes.described_by(run.read_nomenclature())), options


def _type_sizes_differ(run: Run, sample: Sample) -> bool:
    """Version 1 has no fingerprint of its labels, but it counted the test cells of each type."""
    typing = run.scores.classification
    if "labels" in run.report.input.fingerprints or typing is None or sample.labels is None or sample.copies:
        return False
    sizes = zip(sample.labels.names, sample.labels[sample.parts == TEST].sizes().tolist(), strict=True)
    return {name: size for name, size in sizes if size} != {one.type: one.test_cells for one in typing.recall}
