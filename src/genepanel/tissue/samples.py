"""The samples of an experiment as one table of cells, whose counts stay on disk if they are many."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genepanel.assay.measurement import negative_counts
from genepanel.cleanup import cleaning_up
from genepanel.data.groups import Groups
from genepanel.data.matrix import ColumnSubset, MemoryMatrix, RowStack, StoredMatrix
from genepanel.data.reference import Positions, Reference
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.cell_files import write_matrix
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages
from genepanel.options import AnnotateOptions
from genepanel.readers.cell_layout import find_layout
from genepanel.readers.formats.folders import find_counts, is_folder_of_files, sample_prefix
from genepanel.readers.formats.h5ad import open_hdf5
from genepanel.readers.load import Source, load_reference

GENERIC_FOLDER = re.compile(r"outs?|outputs?|flat|.*_matrix|binned_outputs|square_\d+um|analysis_outputs")
SHARED_GENES = 0.5  # of the smaller panel
MOST_IN_MEMORY = 50_000_000  # cells × genes


@dataclass(frozen=True)
class Experiment:
    data: Reference
    """Its cells have unique names."""
    ids: pd.Index
    """As the vendor has them."""
    samples: Groups
    positions: Positions | None
    negative_counts: list[float | None]
    """For each sample."""

    def rows(self, sample: int) -> np.ndarray:
        return np.flatnonzero(self.samples.codes == sample)


@contextmanager
def read_experiment(
    sources: Sequence[Source], options: AnnotateOptions, genes: Genes, messages: Messages
) -> Iterator[Experiment]:
    """With several tables, only one is in memory at a time. The others wait in a temporary folder."""
    files = _expand(sources, messages)
    if options.metadata and len(files) > 1:
        raise UsageError(
            "--metadata describes one sample, but several were given. Put each sample's table in its own folder."
        )
    with ExitStack() as stack:
        parts = []
        for source, name in zip(files, _sample_names(files), strict=True):
            part = _read_part(source, name, len(files) > 1, options, genes, messages)
            if len(files) > 1 and isinstance(source, Path) and not part.data.matrix.on_disk:
                part = replace(part, data=stack.enter_context(_on_disk(part.data)))
            parts.append(part)
        experiment = parts[0] if len(parts) == 1 else _joined(parts, messages)
        names = unique_names(experiment.ids, experiment.samples, messages)
        data = replace(experiment.data, samples=experiment.data.samples.set_axis(names))
        if data.matrix.on_disk and len(names) * len(data.genes) <= MOST_IN_MEMORY:  # they are read several times
            data = replace(data, matrix=MemoryMatrix(data.matrix.take(np.arange(len(names)))))
        yield replace(experiment, data=data)


@contextmanager
def _on_disk(data: Reference) -> Iterator[Reference]:
    folder = tempfile.TemporaryDirectory(prefix="genepanel-")
    with cleaning_up(folder.cleanup):
        try:
            write_matrix(path := Path(folder.name, "counts.h5"), data)
        except OSError as error:
            raise GenepanelError(
                f"cannot store {data.name} in {tempfile.gettempdir()} ({error}). Set TMPDIR to another folder."
            ) from error
        # Bound to the same name, so that the counts in memory are freed.
        data = replace(data, matrix=StoredMatrix(open_hdf5, path, "X", "csr", data.matrix.shape), features=None)
        yield data


def unique_names(ids: pd.Index, samples: Groups | None, messages: Messages) -> pd.Index:
    if ids.is_unique:
        return ids
    repeated, names = ids[ids.duplicated()], ids
    if samples and len(samples.names) > 1:
        names = pd.Index(samples.of_each() + ":" + ids.to_numpy(object), dtype=object)
    copy = pd.Series(0, names).groupby(level=0).cumcount().to_numpy()
    names = pd.Index(
        [f"{name}#{own + 1}" if own else name for name, own in zip(names, copy, strict=True)], dtype=object
    )
    example = names[ids.duplicated()][0]
    messages.note(
        f"{counted(len(repeated), 'cell ID')} occur more than once, so cells have names like {example}. The column "
        "cell_id has the original IDs."
    )
    return names


def _expand(sources: Sequence[Source], messages: Messages) -> list[Source]:
    """A folder with several regions gives each of them."""
    files: list[Source] = []
    for source in sources:
        found = (
            find_counts(source, said := Messages()) if isinstance(source, Path) and is_folder_of_files(source) else []
        )
        files += found if len(found) > 1 else [source]
        messages.notes += said.notes if len(found) > 1 else []
    paths = [source.resolve() for source in files if isinstance(source, Path)]
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise UsageError(f"{repeated[0]} is given twice. Give each sample once.")
    return files


def _sample_names(sources: Sequence[Source]) -> list[str]:
    """Name each path by its last informative part. Add more parts if names would repeat."""
    trails = []
    for number, source in enumerate(sources, 1):
        if not isinstance(source, Path):
            trails.append([f"sample {number}"])
            continue
        path, prefix = source.absolute(), sample_prefix(source)
        own = (
            path.name
            if path.is_dir()
            else re.sub(r"(\.\w+)(\.gz)?$", "", path.name)
            if prefix is None
            else prefix.strip("_.-")
        )
        trails.append([part for part in (*path.parts[1:-1], own) if part and not GENERIC_FOLDER.fullmatch(part)])
    for depth in range(1, max(map(len, trails)) + 1):
        if len(set(names := ["_".join(trail[-depth:]) for trail in trails])) == len(trails) and all(names):
            return names
    return [f"sample {number + 1}" for number in range(len(sources))]


def _read_part(
    source: Source, name: str, one_of_several: bool, options: AnnotateOptions, genes: Genes, messages: Messages
) -> Experiment:
    data = load_reference(source, options, messages, genes.names)
    if data.values != "counts":
        raise GenepanelError(
            f"{data.name} holds {DESCRIPTIONS[data.values]}, but annotate needs raw counts. Choose another matrix "
            "with --layer. If these are counts, give --values counts."
        )
    data = replace(data, name=name) if one_of_several else data
    layout = find_layout(data, options, messages)
    samples = layout.samples or Groups([name], np.zeros(len(layout.ids), int))
    if layout.samples and one_of_several:
        samples = Groups([f"{name}:{own}" for own in samples.names], samples.codes)
    negatives = [
        negative_counts(data, options.seed, np.flatnonzero(samples.codes == code)) for code in range(len(samples.names))
    ]
    return Experiment(data, layout.ids, samples, layout.positions, negatives)


def _joined(parts: Sequence[Experiment], messages: Messages) -> Experiment:
    first = parts[0].data
    index = GeneIndex(first.genes, first.name)
    columns = [
        {own[0]: column for column, own in index.match_probes(part.data.genes).items() if len(own) == 1}
        for part in parts
    ]
    shared = sorted(set(columns[0]).intersection(*columns))
    if len(shared) < SHARED_GENES * min(len(part.data.genes) for part in parts):
        raise GenepanelError(
            f"the samples share only {counted(len(shared), 'gene')}. Annotate the samples of each panel separately."
        )
    left_out = (
        np.delete(part.data.genes.names, [own[gene] for gene in shared])
        for part, own in zip(parts, columns, strict=True)
    )
    if lacking := list(dict.fromkeys(name for names in left_out for name in names)):
        messages.warn(f"Left out {counted(len(lacking), 'gene')} missing from some samples: {listing(lacking)}.")
    matrix = RowStack(
        [
            ColumnSubset(part.data.matrix, np.array([own[gene] for gene in shared]))
            for part, own in zip(parts, columns, strict=True)
        ]
    )
    starts = np.cumsum([0, *(len(part.samples.names) for part in parts)])
    samples = Groups(
        [name for part in parts for name in part.samples.names],
        np.concatenate([start + part.samples.codes for start, part in zip(starts, parts, strict=False)]),
    )
    tables = [part.data.samples.loc[:, ~part.data.samples.columns.duplicated()] for part in parts]
    changes: dict[str, Any] = {"samples": pd.concat(tables, ignore_index=True), "slots": dict, "features": None}
    data = replace(
        first,
        name=listing([part.data.name for part in parts], 3),
        matrix=matrix,
        genes=first.genes[np.array(shared)],
        **changes,
    )
    ids = parts[0].ids.append([part.ids for part in parts[1:]])
    return Experiment(
        data, ids, samples, _joined_positions(parts), [own for part in parts for own in part.negative_counts]
    )


def _joined_positions(parts: Sequence[Experiment]) -> Positions | None:
    if not any(part.positions for part in parts):
        return None
    each = [
        part.positions or Positions(np.full((len(part.ids), 2), np.nan), np.zeros(len(part.ids), int), [])
        for part in parts
    ]
    axes, starts = min(own.places.shape[1] for own in each), np.cumsum([0, *(own.sections.max() + 1 for own in each)])
    return Positions(
        np.vstack([own.places[:, :axes] for own in each]),
        np.concatenate([start + own.sections for start, own in zip(starts, each, strict=False)]),
        list(dict.fromkeys(["sample", *(name for own in each for name in own.section_columns)])),
    )
