"""Writing imputed expression as h5ad, a block of cells at a time."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from genepanel import __version__
from genepanel.assay.efficiency import Efficiencies
from genepanel.errors import GenepanelError, listing
from genepanel.feedback import Progress
from genepanel.models.panel_model import PanelModel
from genepanel.readers.annotation_columns import is_annotation
from genepanel.readers.formats.annotated import open_hdf5, open_zarr
from genepanel.readers.load import Source
from genepanel.readers.matrix import spans
from genepanel.readers.reference import Reference

CARRIED = ("obsm", "obsp", "uns")


def carried_annotations(source: Source) -> dict[str, dict[str, Any]]:
    """What an AnnData holds about its cells, beyond obs."""
    from anndata.io import read_elem

    if not isinstance(source, Path):
        return {name: dict(getattr(source, name)) for name in CARRIED}
    stored = source.is_file() and h5py.is_hdf5(source)
    if not stored and not (source / "obs").is_dir():
        return {name: {} for name in CARRIED}
    with warnings.catch_warnings(), (open_hdf5 if stored else open_zarr)(source) as root:
        warnings.simplefilter("ignore")
        if stored and isinstance(root.get("obs"), h5py.Dataset):
            import anndata

            return carried_annotations(anndata.read_h5ad(source))
        return {name: dict(read_elem(root[name])) if name in root else {} for name in CARRIED}


def is_imputed_file(path: Path) -> bool:
    with suppress(OSError), open_hdf5(path) as root:
        return "uns/genepanel_impute" in root
    return False


@contextmanager
def h5ad_writer(path: Path, shape: tuple[int, int], parts: Mapping[str, Any]) -> Iterator[h5py.Dataset]:
    """Gives X to be filled. `parts` is written last, so it may grow meanwhile."""
    import anndata
    from anndata.io import write_elem

    with h5py.File(path, "w") as root, anndata.settings.override(allow_write_nullable_strings=True):
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        values = root.create_dataset("X", shape, "float32")
        values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        yield values
        for name, part in parts.items():
            write_elem(root, name, part)


def checked_values(values: np.ndarray, model: PanelModel, measured: Reference) -> np.ndarray:
    bad = ~np.isfinite(values) | ((values < 0) & (model.values == "counts"))
    if bad.any():
        genes = listing(list(model.genes.names[model.panel[bad.any(0)]]))
        raise GenepanelError(
            f"{measured.name} has missing or impossible values for {genes}. Remove those cells, or give --drop GENE."
        )
    return values


@dataclass(frozen=True)
class ImputedFile:
    model: PanelModel
    measured: Reference
    located: dict[int, int]
    efficiencies: Efficiencies | None

    def write(self, path: Path, source: Source, progress: Progress) -> None:
        model, matrix = self.model, self.measured.matrix
        cells, genes = matrix.shape[0], len(model.genes)
        parts: dict[str, Any] = carried_annotations(source)
        blocks, verdicts = [], []
        with h5ad_writer(path, (cells, genes), parts) as imputed:
            for span in spans(cells, len(model.panel)):
                blocks.append(matrix.take(np.arange(span.start, span.stop)))
                values = checked_values(
                    blocks[-1][:, [self.located[g] for g in model.panel]].toarray(), model, self.measured
                )
                inputs = model.inputs(self.efficiencies.corrected(values) if self.efficiencies else values)
                for piece in spans(len(values), genes):
                    imputed[span.start + piece.start : span.start + piece.stop] = model.impute(inputs[piece])
                    if model.classifier:
                        chances = model.type_chances(inputs[piece])
                        verdicts.append((chances.max(1), chances.argmax(1)))
                    progress("Imputing", (span.start + piece.stop) / cells)
            parts["obs"], parts["var"] = self._cells(verdicts), self._genes()
            self._add_measured(parts, sparse.vstack(blocks, "csr"))

    def _cells(self, verdicts: list[Any]) -> pd.DataFrame:
        cells = self.measured.samples.set_axis(self.measured.samples.index.astype(str))
        for name in [
            name for name, kind in cells.dtypes.items() if pd.api.types.is_string_dtype(kind)
        ]:  # a table's columns arrive as text
            numbers = pd.to_numeric(cells[name], errors="coerce")
            coordinate = numbers.notna().all() and (is_annotation(str(name)) or numbers.dtype.kind == "f")
            cells[name] = numbers if coordinate else cells[name].fillna("").astype(str)
        if cells.index.name in cells:
            cells = cells.rename_axis(None)
        if verdicts:
            for name in {"predicted_label", "confidence"} & set(cells):
                cells = cells.rename(
                    columns={name: next(n for i in count(1) if (n := "input_" * i + name) not in cells)}
                )
            confidence, codes = (np.concatenate(part) for part in zip(*verdicts, strict=True))
            cells["predicted_label"], cells["confidence"] = (
                pd.Categorical.from_codes(codes, self.model.types),
                confidence,
            )
        return cells

    def _genes(self) -> pd.DataFrame:
        model, numbers = self.model, np.arange(len(self.model.genes))
        genes = pd.DataFrame({"gene_id": model.genes.ids}, pd.Index(model.genes.names, dtype=object))
        genes["in_panel"], genes["measured"] = np.isin(numbers, model.panel), np.isin(numbers, list(self.located))
        genes["r2"], genes["correlation"] = model.accuracy.r2, model.accuracy.correlation
        if self.efficiencies:
            for name in ("efficiency", "background"):
                column = np.full(len(genes), np.nan)
                column[model.panel] = getattr(self.efficiencies, name)
                genes[name] = column
        return genes

    def _add_measured(self, parts: dict[str, Any], values: sparse.csr_matrix) -> None:
        """In a layer if the reference has the gene, and otherwise in obsm, so that nothing is lost."""
        places = list(self.located.values()), list(self.located)
        spread = sparse.csr_matrix(
            (np.ones(len(self.located), np.float32), places), (values.shape[1], len(self.model.genes))
        )
        parts["layers"] = {"measured": values @ spread}
        others = np.setdiff1d(np.arange(values.shape[1]), places[0])
        record = {"version": __version__, "accuracy_from": self.model.accuracy.source}
        if len(others):
            parts["obsm"]["measured_only"] = values[:, others]
        parts["uns"]["genepanel_impute"] = record | {"measured_only": self.measured.genes.names[others].astype(str)}
