"""Seurat 3 to 5, SummarizedExperiment and its descendants, and bare matrices, from .rds and .rda files."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.matrix import MemoryMatrix, as_csr
from genepanel.data.reference import Slots
from genepanel.errors import GenepanelError, listing
from genepanel.messages import Messages
from genepanel.readers.features import NOT_GENES_BY_TYPE, kind_of
from genepanel.readers.formats.r_objects import RValue
from genepanel.readers.layer import Layer

SEURAT_LAYERS = ("counts", "data", "scale.data")


def read_r(content: bytes, source: str, messages: Messages) -> list[Layer]:
    """The objects of a workspace or of a list are told apart by their names."""
    try:
        root = RValue.parse(content)
        objects = root.items() if root.type in ("LIST", "VEC") and not root.r_class else {"": root}
        found = {name: layers for name, one in objects.items() if (layers := list(_layers(one, source, messages)))}
    except (NotImplementedError, RecursionError) as error:
        raise GenepanelError(
            f"{source} holds a type of R data that cannot be read ({error}). In R, save it again with only its counts "
            "and cell metadata."
        ) from error
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, AssertionError, MemoryError) as error:
        raise GenepanelError(f"{source} is cut short or damaged. Copy or save it again.") from error
    if not found:
        classes = listing(sorted({one.r_class or "a plain list or vector" for one in objects.values()}))
        raise GenepanelError(
            f"{source} holds {classes}, with no matrix that can be read. Save a whole Seurat object or "
            "SingleCellExperiment, with its counts as a dgCMatrix in the file itself."
        )
    # Beside a container, a bare matrix or table of a workspace is a by-product.
    found = {name: layers for name, layers in found.items() if layers[0].declared} or found
    if "counts" in found and not found["counts"][0].declared:  # as in list(counts = , meta = )
        return [replace(found["counts"][0], name="counts")]
    prefixed = len(found) > 1
    return [replace(one, name=f"{name}/" * prefixed + one.name) for name, layers in found.items() for one in layers]


def _layers(value: RValue, source: str, messages: Messages) -> Iterator[Layer]:
    if value.slot("assays") and value.slot("meta.data"):
        yield from _seurat_layers(value, source, messages)
    elif value.slot("assays") and value.slot("colData"):
        yield from _experiment_layers(value)
    elif "data.frame" in value.slot("class").texts():
        table = value.frame(max((len(one.node.value) for one in value.elements()), default=0))
        numbers, beside = table.select_dtypes("number"), table.select_dtypes(exclude="number")
        if isinstance(table.index, pd.RangeIndex) and beside.shape[1]:
            beside = beside.set_index(beside.columns[0], drop=False)
        matrix, columns = MemoryMatrix(as_csr(numbers.to_numpy())), pd.DataFrame(index=numbers.columns)
        yield Layer("R data frame", "table", matrix, columns, beside, declared=False)
    elif (values := value.matrix()) is not None:
        rows, columns = (
            _named(pd.DataFrame(index=range(size)), names)
            for size, names in zip(values.shape[::-1], value.dimnames(), strict=True)
        )
        yield Layer("R matrix", "matrix", MemoryMatrix(values), rows, columns, "rows", declared=False)


def _named(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return frame.set_axis(pd.Index(names, dtype=object)) if names else frame


def _experiment_layers(experiment: RValue) -> Iterator[Layer]:
    assays, ranges = experiment.slot("assays"), experiment.slot("rowRanges")
    # Before Bioconductor 3.10 the assays lay in an environment.
    listed = assays.slot("data") or (assays.slot(".xData") or assays).items().get(".->data", RValue())
    own_names = (
        experiment.slot("NAMES") or ranges.slot("partitioning", "NAMES") or ranges.slot("ranges", "NAMES")
    ).texts()
    places = experiment.slot("int_colData", "listData").items().get("spatialCoords")
    slots = _slots(places.numbers().astype(float) if places and places.numbers().size else None)
    for name, assay in listed.slot("listData").items().items():
        if (values := assay.matrix()) is not None:
            features = _named(
                (ranges or experiment).slot("elementMetadata").frame(values.shape[1]), own_names or assay.dimnames()[0]
            )
            samples = experiment.slot("colData").frame(values.shape[0])
            yield Layer(experiment.r_class, name, MemoryMatrix(values), features, samples, "rows", slots=slots)


def _seurat_layers(seurat: RValue, source: str, messages: Messages) -> Iterator[Layer]:
    described = seurat.slot("meta.data")
    cells = described.frame(len(described.slot("row.names").texts()))
    if idents := seurat.slot("active.ident"):
        cells["ident"] = cells.get("ident", idents.column())
    centroids = _centroids(seurat).reindex(cells.index)
    if centroids["slide"].nunique() > 1:
        cells["slide"] = cells.get("slide", centroids["slide"])
    for name, assay in seurat.slot("assays").items().items():
        genes = assay.slot("features").dimnames()[0] or assay.slot("meta.features", "row.names").texts()
        features = _named((assay.slot("meta.data") or assay.slot("meta.features")).frame(len(genes)), genes)
        features = features.assign(modality="peaks") if assay.r_class == "ChromatinAssay" else features
        for kind, pieces in _pieces(assay).items():
            values, own_genes, own_cells = _joined(pieces, genes, cells.index)
            places = centroids.loc[own_cells, ["x", "y"]].to_numpy(float)
            slots = _slots(places if np.isfinite(places).any() else None)
            own = features if own_genes == genes else features.reindex(own_genes)
            if kind == "counts" and len(own_cells) < len(cells):
                messages.note(f"In {source}, {name} has counts for {len(own_cells):,} of the {len(cells):,} cells.")
            yield Layer(
                "Seurat", f"{name}/{kind}", MemoryMatrix(values), own, cells.loc[own_cells], "rows", slots=slots
            )


Piece = tuple[sparse.csr_matrix, list[str], list[str]]
"""Cells × genes, with the names of its genes and of its cells."""


def _pieces(assay: RValue) -> dict[str, list[Piece]]:
    """By layer. Seurat 5 may split one by sample, as counts.1 and counts.2, and maps their genes and cells apart."""
    found: dict[str, list[Piece]] = {}
    all_cells = len(assay.slot("cells").dimnames()[0])
    stored = assay.slot("layers").items() or {name: assay.slot(name) for name in SEURAT_LAYERS}
    for name, layer in stored.items():
        if (values := layer.matrix()) is None or not min(values.shape):
            continue
        genes, cells = (
            [_members(assay.slot(axis), name) for axis in ("features", "cells")]
            if assay.slot("layers")
            else layer.dimnames()
        )
        kind = next((kind for kind in SEURAT_LAYERS if name.startswith(f"{kind}.")), name)
        # From Read10X's list, Seurat makes a piece of each type of feature, as counts.Antibody Capture.
        if kind_of(name.removeprefix(f"{kind}."), NOT_GENES_BY_TYPE) and len(cells) == all_cells:
            continue
        found.setdefault(kind, []).append((values, genes, cells))
    return found


def _members(table: RValue, layer: str) -> list[str]:
    names, layers = table.dimnames()
    return [name for name, member in zip(names, table.numbers()[:, layers.index(layer)], strict=True) if member]


def _joined(pieces: list[Piece], genes: list[str], cells: pd.Index) -> Piece:
    """As JoinLayers does it: a gene that a piece lacks is zero there. Cells take the order of the object."""
    if len(pieces) == 1:
        return pieces[0]
    order, blocks = pd.Index(genes), []
    for values, own, _ in pieces:
        columns = values.indices if own == genes else order.get_indexer(own)[values.indices]
        blocks.append(sparse.csr_matrix((values.data, columns, values.indptr), (values.shape[0], len(genes))))
    stacked = pd.Index([cell for *_, own in pieces for cell in own])
    rows = np.flatnonzero(~stacked.duplicated())
    rows = rows[np.argsort(cells.get_indexer(stacked[rows]), kind="stable")]
    return as_csr(sparse.vstack(blocks, "csr")[rows]), genes, list(stacked[rows])


def _centroids(seurat: RValue) -> pd.DataFrame:
    """By cell: x, y, and the image that they lie in."""
    frames = []
    for name, image in seurat.slot("images").items().items():
        if centroids := image.slot("boundaries").items().get("centroids"):
            places = pd.DataFrame(centroids.slot("coords").numbers()[:, :2], centroids.slot("cells").texts())
        else:  # Visium and Slide-seq, whose tables end with the coordinates
            spots = image.slot("coordinates")
            places = spots.frame(len(spots.slot("row.names").texts())).select_dtypes("number").iloc[:, -2:]
        frames += [places.set_axis(["x", "y"], axis=1).assign(slide=name)] if places.shape[1] == 2 else []
    table = pd.concat(frames) if frames else pd.DataFrame(columns=["x", "y", "slide"])
    return table[~table.index.duplicated()]


def _slots(places: np.ndarray | None) -> Slots:
    return dict if places is None else lambda: {"obsm": {"spatial": places}}
