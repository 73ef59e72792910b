"""Writing a measurement's cells as h5ad, a block at a time: with their counts, or with imputed expression."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from genepanel import __version__
from genepanel.assay.annotator import Labels
from genepanel.assay.measurement import Measurement
from genepanel.data.matrix import spans
from genepanel.data.reference import Positions, Reference
from genepanel.genes.features import Genes
from genepanel.models.panel_model import PanelModel
from genepanel.output.hdf5 import Hdf5File, new_hdf5
from genepanel.readers.descriptors import describe_samples, is_identifier
from genepanel.readers.formats.h5ad import SLOTS
from genepanel.readers.numbers import as_numbers

UNASSIGNED = "unassigned"


def carried_annotations(data: Reference) -> dict[str, dict[str, Any]]:
    """What the measurement holds about its cells, beyond obs."""
    return {name: {} for name in SLOTS} | data.slots()


def label_columns(labels: Labels, types: list[str]) -> pd.DataFrame:
    best = pd.Categorical.from_codes(labels.best, types)
    return pd.DataFrame({"predicted_label": best, "confidence": labels.confidence, UNASSIGNED: labels.unassigned})


def write_counts(
    data: Reference, carried: dict[str, Any], positions: Positions | None, added: pd.DataFrame, path: Path
) -> None:
    """The measurement as it is, with these columns added."""
    with _h5ad(path, data, carried, positions, added) as root:
        _write_blocks(root, "X", _blocks(data))
        write_elem(root, "var", _gene_table(data.genes))


def write_imputed(
    path: Path,
    measurement: Measurement,
    carried: dict[str, Any],
    positions: Positions | None,
    added: pd.DataFrame,
    model: PanelModel,
    imputed: Iterable[np.ndarray],
    gene_columns: Mapping[str, np.ndarray],
) -> None:
    """The measured values go in a layer if the reference has their gene, and otherwise in obsm, so nothing is lost."""
    data, numbers = measurement.data, np.arange(len(model.genes))
    single = {column: genes[0] for column, genes in measurement.probes.items() if len(genes) == 1}
    others = np.setdiff1d(np.arange(len(data.genes)), list(single))
    places = np.ones(len(single), np.float32), (list(single), list(single.values()))
    spread = sparse.csr_matrix(places, (len(data.genes), len(numbers)))
    record = {"version": __version__, "accuracy_from": model.accuracy.source}
    carried["uns"]["genepanel_impute"] = record | {"measured_only": data.genes.names[others].astype(str)}
    carried["obsm"].pop("measured_only", None)
    genes = (
        _gene_table(model.genes)
        .assign(
            in_panel=np.isin(numbers, model.panel),
            measured=np.isin(numbers, list(single.values())),
            r2=model.accuracy.r2,
            correlation=model.accuracy.correlation,
        )
        .assign(**gene_columns)
    )
    with _h5ad(path, data, carried, positions, added) as root:
        values, start = root.create_dataset("X", (data.matrix.shape[0], len(numbers)), "float32"), 0
        values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for block in imputed:
            values[start : (start := start + len(block))] = block
            root.check()
        write_elem(root, "var", genes)
        write_elem(root, "layers", {})
        _write_blocks(root, "layers/measured", (block @ spread for block in _blocks(data)))
        if len(others):
            _write_blocks(root, "obsm/measured_only", (block[:, others] for block in _blocks(data)))


@contextmanager
def _h5ad(
    path: Path, data: Reference, carried: dict[str, Any], positions: Positions | None, added: pd.DataFrame
) -> Iterator[Hdf5File]:
    """With all that is known about the cells. The caller adds the values."""
    spatial = {"spatial": positions.places} if positions else {}
    with new_hdf5(path) as root, anndata.settings.override(allow_write_nullable_strings=True):
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, part in (carried | {"obsm": spatial | carried["obsm"], "obs": _cell_table(data, added)}).items():
            write_elem(root, name, part)
        yield root


def _blocks(data: Reference) -> Iterator[sparse.csr_matrix]:
    return (data.matrix.take(np.arange(span.start, span.stop)) for span in spans(*data.matrix.shape))


def _write_blocks(root: Hdf5File, name: str, blocks: Iterator[sparse.csr_matrix]) -> None:
    write_elem(root, name, next(blocks), dataset_kwargs={"indptr_dtype": np.int64})
    for block in blocks:
        root.check()
        sparse_dataset(root[name]).append(block)


def _gene_table(genes: Genes) -> pd.DataFrame:
    return pd.DataFrame({"gene_id": genes.ids}, pd.Index(genes.names, dtype=object))


def _cell_table(data: Reference, added: pd.DataFrame) -> pd.DataFrame:
    cells = data.samples.set_axis(data.samples.index.astype(str))
    measures = set(cells.columns[describe_samples(list(map(str, cells.columns)))])
    for name in [name for name, kind in cells.dtypes.items() if pd.api.types.is_string_dtype(kind)]:
        # A table's columns arrive as text.
        known = name in measures and not is_identifier(str(name))
        numbers = as_numbers(cells[name]) if known else pd.to_numeric(cells[name], errors="coerce")
        measure = numbers.notna().all() and (known or numbers.dtype.kind == "f")
        cells[name] = numbers if measure else cells[name].fillna("").astype(str)
    if cells.index.name in cells:
        cells = cells.rename_axis(None)
    for name in set(added) & set(cells):
        cells = cells.rename(columns={name: next(n for i in count(1) if (n := "input_" * i + name) not in cells)})
    return cells.assign(**{name: values.array for name, values in added.items()})
