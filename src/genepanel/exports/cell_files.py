"""Writing a measurement's cells as h5ad, a block at a time: with their counts, or with imputed expression."""

import re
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
from genepanel.messages import Messages
from genepanel.models.panel_model import PanelModel
from genepanel.output.hdf5 import Hdf5File, new_hdf5
from genepanel.readers.descriptors import describe_samples, is_identifier
from genepanel.readers.formats.h5ad import SLOTS
from genepanel.readers.numbers import as_numbers

UNASSIGNED = "unassigned"
OUR_COLUMNS = ("predicted_label", "best_label", "confidence", "predicted_confidence", "population", UNASSIGNED)
STALE = re.compile("log1p|hvg|pca|rank_genes_groups.*|dendrogram_.*|genepanel_impute")  # these describe X or var


def carried_annotations(data: Reference, added: pd.DataFrame, messages: Messages) -> dict[str, Any]:
    """The measurement's cell metadata, with these columns added and outdated entries removed."""
    slots: dict[str, dict[str, Any]] = {name: {} for name in SLOTS} | data.slots()
    stale = {f"{name}_colors" for name in OUR_COLUMNS}
    slots["uns"] = {key: value for key, value in slots["uns"].items() if key not in stale and not STALE.fullmatch(key)}
    slots["obsm"] = {key: value for key, value in slots["obsm"].items() if key != "measured_only"}
    return {name: _plain(part, messages) for name, part in (slots | {"obs": _cell_table(data, added)}).items()}


def _plain(value: Any, messages: Messages) -> Any:
    """In the encodings that anndata 0.8 and anndataR read: text as plain arrays, and keys that HDF5 can hold."""
    if isinstance(value, Mapping):
        kept = {key: part for key, part in value.items() if part is not None}
        return dict(zip(_keys(kept, messages), (_plain(part, messages) for part in kept.values()), strict=True))
    if isinstance(value, pd.DataFrame):
        index = pd.Index(_text(value.index), dtype=object)
        columns = (pd.Series(own := _plain(part.array, messages), index, own.dtype) for _, part in value.items())
        return pd.DataFrame(dict(zip(_keys(value.columns, messages), columns, strict=True)), index)
    if isinstance(value, pd.Categorical):
        categories = value.categories
        return pd.Categorical.from_codes(
            value.codes,
            categories if categories.dtype.kind in "iuf" else pd.Index(_text(categories), dtype=object),
            value.ordered,
        )
    if isinstance(value, pd.api.extensions.ExtensionArray):
        if isinstance(value, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
            return value
        return (
            value.to_numpy(na_value=np.nan)
            if value.dtype.kind == "f"
            else value.to_numpy()
            if value.dtype.kind in "iub"
            else _text(value)
        )
    return _text(value) if isinstance(value, np.ndarray) and value.dtype.kind == "T" else value


def _text(values: Any) -> np.ndarray:
    return np.array(["" if gap else str(value) for value, gap in zip(values, pd.isna(values), strict=True)], object)


def _keys(names: Iterable[object], messages: Messages) -> list[str]:
    keys: list[str] = []
    for name in map(str, names):
        key = name.replace("/", "_") if name not in ("", ".", "_index") else f"column{name}"
        keys.append(next(own for i in count() if (own := key + f"_{i + 1}" * bool(i)) not in keys))
        if keys[-1] != name:
            messages.note(f"In the h5ad file, {name} is called {keys[-1]}.")
    return keys


def label_columns(labels: Labels, types: list[str]) -> pd.DataFrame:
    best = pd.Categorical.from_codes(labels.best, types)
    return pd.DataFrame({"predicted_label": best, "confidence": labels.confidence, UNASSIGNED: labels.unassigned})


def write_matrix(path: Path, data: Reference) -> None:
    with new_hdf5(path) as root:
        _write_blocks(root, "X", _blocks(data))


def write_counts(data: Reference, carried: dict[str, Any], positions: Positions | None, path: Path) -> None:
    with _h5ad(path, carried, positions) as root:
        _write_blocks(root, "X", _blocks(data))
        write_elem(root, "var", _gene_table(data.genes))


def write_imputed(
    path: Path,
    measurement: Measurement,
    carried: dict[str, Any],
    positions: Positions | None,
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
    with _h5ad(path, carried, positions) as root:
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
def _h5ad(path: Path, carried: dict[str, Any], positions: Positions | None) -> Iterator[Hdf5File]:
    """With all that is known about the cells. The caller adds the values."""
    spatial = {"spatial": positions.places} if positions else {}
    with new_hdf5(path) as root, anndata.settings.override(allow_write_nullable_strings=False):
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, part in (carried | {"obsm": spatial | carried["obsm"]}).items():
            write_elem(root, name, part)
        yield root


def _blocks(data: Reference) -> Iterator[sparse.csr_matrix]:
    return (data.matrix.take(np.arange(span.start, span.stop)) for span in spans(*data.matrix.shape))


def _write_blocks(root: Hdf5File, name: str, blocks: Iterator[sparse.csr_matrix]) -> None:
    parent, _, key = name.rpartition("/")
    write_elem(root[parent] if parent else root, key, next(blocks), dataset_kwargs={"indptr_dtype": np.int64})
    for block in blocks:
        root.check()
        sparse_dataset(root[name]).append(block)


def _gene_table(genes: Genes) -> pd.DataFrame:
    return pd.DataFrame({"gene_id": genes.ids}, pd.Index(genes.names, dtype=object), dtype=object)


def _cell_table(data: Reference, added: pd.DataFrame) -> pd.DataFrame:
    cells = data.samples.loc[:, ~data.samples.columns.duplicated()].copy()
    measures = set(cells.columns[describe_samples(list(map(str, cells.columns)))])
    for name in [name for name, kind in cells.dtypes.items() if pd.api.types.is_string_dtype(kind)]:
        # A table's columns arrive as text.
        known = name in measures and not is_identifier(str(name))
        numbers = as_numbers(cells[name]) if known else pd.to_numeric(cells[name], errors="coerce")
        measure = numbers.notna().all() and (known or numbers.dtype.kind == "f")
        cells[name] = numbers if measure else cells[name].fillna("").astype(str)
    repeated = [
        name
        for name in set(added) - set(OUR_COLUMNS)
        if name in cells and (_text(cells[name]) == _text(added[name])).all()
    ]
    cells = cells.drop(columns=repeated)
    for name in {*added, *OUR_COLUMNS} & set(cells):
        cells = cells.rename(columns={name: next(n for i in count(1) if (n := "input_" * i + name) not in cells)})
    return cells.assign(**{name: values.array for name, values in added.items()})
