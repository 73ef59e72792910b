"""Reading the data of an earlier run as that run did."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from genepanel import __version__
from genepanel.data.folds import TEST
from genepanel.data.matrix import ColumnSubset
from genepanel.data.reference import Features, Reference, column_key
from genepanel.data.sample import Sample, read_sample
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, UsageError
from genepanel.genes.features import Genes
from genepanel.genes.names import loose_name
from genepanel.messages import Messages
from genepanel.options import BY_CELL, DataOptions, EvaluateOptions, InputOptions, Model, flag, validated
from genepanel.readers.load import Data, load_reference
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
                f"{flag(name)} cannot change for a run folder, because its folds are reused. Give the data and "
                f"--panel {run.name}."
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
    """Refuses data whose values, labels, batches or donors are not those that the run read."""
    if options.metadata and options.metadata != STDIN and not options.metadata.exists():
        raise GenepanelError(f"the metadata of {run.name} is no longer at {options.metadata}. Restore the file.")
    reference = _read_as_recorded(run, data, options, messages)
    parts = run.read_split()["part"].to_numpy()
    stored = run.report.input

    def refusal(finding: str) -> GenepanelError:
        version = run.report.versions["genepanel"]
        doubt = f" If the file is unchanged, genepanel {version} read it differently." * (version != __version__)
        return GenepanelError(
            f"{finding}.{doubt} Give the original with --data, or evaluate this file with --panel {run.name}."
        )

    other_data = f"{reference.name} is not the data that {run.name} was made from"
    cells, genes = reference.matrix.shape
    if (cells, genes) != (stored.samples, stored.genes):
        raise refusal(
            f"{other_data}: it has {cells:,} cells and {genes:,} genes, and the run had {stored.samples:,} and "
            f"{stored.genes:,}"
        )
    if reference.values != (options.values or stored.values):
        raise refusal(
            f"{other_data}: it holds {DESCRIPTIONS[reference.values]}, and the run had {DESCRIPTIONS[stored.values]}"
        )
    sample = read_sample(reference, options, messages, parts, keep_copies=keep_copies)
    if sample.fingerprints["values"] != stored.fingerprints["values"]:
        raise refusal(f"{other_data}: its values or gene names differ")
    for option, things in COLUMNS.items():
        # Another column may be asked for, but the same one must hold what it held.
        then = getattr(validated(InputOptions, {option: run.report.options.get(option)}), option)
        same_column = option == "split_by" or _keys(getattr(options, option)) == _keys(then)
        keys = [key for key in stored.fingerprints if key.split()[0] == option]
        changed = any(stored.fingerprints[key] != sample.fingerprints.get(key) for key in keys)
        if same_column and (changed or (option == "labels" and _type_sizes_differ(run, sample))):
            raise refusal(f"the {things} of {reference.name} have changed since {run.name} was made")
    return reference, sample


def _keys(columns: list[str] | str | None) -> set[str]:
    return set(map(column_key, columns if isinstance(columns, list) else [columns or ""]))


def _read_as_recorded(run: Run, data: Data, options: DataOptions, messages: Messages) -> Reference:
    """With the matrix, the kind of values and the genes that the run recorded, where a reader would guess.

    A run's fingerprint is of what was read. Without this, any improved guess would make its file look changed.
    """
    stored, genes = run.report.input, run.read_genes()
    names = () if genes is None else genes.names
    layer = options.layer or (stored.matrix if len(stored.paths) < 2 else None)
    recorded = options.model_copy(update={"layer": layer, "values": options.values or stored.values})
    try:
        reference = load_reference(data, recorded, messages, names)
        reference = replace(reference, reason=stored.why) if reference.layer == stored.matrix else reference
    except GenepanelError:  # a copy in another format has another name for its matrix
        reference = load_reference(data, options, messages, names)
    # A model lacks the genes that had many gaps, and is then not a full record.
    if genes is None or len(genes) < stored.genes or np.array_equal(genes.names, reference.genes.names):
        return reference
    as_recorded = _with_genes(reference, genes)
    if as_recorded is not reference:
        messages.note(
            f"The gene names of {reference.name} are now read differently, so the names stored in {run.name} were used."
        )
    return as_recorded


def _with_genes(reference: Reference, recorded: Genes) -> Reference:
    """With the features that these genes were, under the recorded names. Unchanged if any cannot be found."""
    features = reference.features or Features(reference.matrix, reference.genes, np.full(len(reference.genes), ""))
    columns = _find_in_order(recorded, features.genes)
    if columns is None and len(recorded) != len(reference.genes):
        return reference
    if columns is None:  # names may be resolved differently now, and the values will show whether these are the genes
        columns = np.flatnonzero(features.kinds == "")
    found = features.genes[columns]
    # The fingerprint was taken before an annotation gave symbols to bare IDs.
    names = np.where(found.names == recorded.ids, found.names, recorded.names)
    if np.array_equal(names, reference.genes.names):
        return reference
    return replace(reference, matrix=ColumnSubset(features.matrix, columns), genes=Genes(names, found.ids))


def _find_in_order(wanted: Genes, features: Genes) -> np.ndarray | None:
    """The column of each gene, by name or ID. Genes with the same name are matched by their order in the file."""
    remaining = enumerate(zip(features.names, features.ids, strict=True))
    columns = []
    for aliases in zip(wanted.names, wanted.ids, strict=True):
        keys = {loose_name(alias) for alias in aliases if alias}
        column = next((column for column, own in remaining if not keys.isdisjoint(map(loose_name, own))), None)
        if column is None:
            return None
        columns.append(column)
    return np.array(columns)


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
