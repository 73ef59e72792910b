"""A Matrix Market file with its lists of genes and cells beside it, as 10x, Parse, kallisto and proseg write them."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from scipy.io import mminfo, mmread

from genepanel.data.matrix import MemoryMatrix, as_csr
from genepanel.errors import GenepanelError
from genepanel.limits import check_memory
from genepanel.options import GenesIn
from genepanel.readers.layer import Layer
from genepanel.readers.table import decode, read_bytes

BYTES_PER_ENTRY = 8  # a value and its column, once it is read
COPIES = 5  # while coordinates turn into rows
KALLISTO_PARTS = re.compile(r"\.(total|mature|nascent|ambiguous|cell|nucleus)$")


class _Pipeline(NamedTuple):
    genes: tuple[str, ...]
    cells: tuple[str, ...]
    genes_in: GenesIn
    """For a square matrix, whose shape cannot tell."""


PIPELINES = {
    "10x folder": _Pipeline(("features.tsv", "genes.tsv"), ("barcodes.tsv",), "rows"),
    "Parse folder": _Pipeline(("all_genes.csv", "genes.csv"), ("cell_metadata.csv",), "columns"),
    "kallisto folder": _Pipeline(("genes.txt",), ("barcodes.txt",), "columns"),
    "proseg folder": _Pipeline(
        ("gene-metadata.csv", "gene-metadata.parquet"), ("cell-metadata.csv", "cell-metadata.parquet"), "columns"
    ),
}


def is_matrix_market(path: Path) -> bool:
    return path.name.lower().endswith((".mtx", ".mtx.gz"))


def read_matrix_market(path: Path, genes_in: GenesIn | None) -> Layer:
    format, pipeline, features, samples = _read_lists(path)
    rows, columns, entries = mminfo(path)[:3]
    if sorted((rows, columns)) != sorted((len(features), len(samples))):
        raise GenepanelError(
            f"{path} is {rows:,} × {columns:,}, but the files beside it list {len(features):,} features and "
            f"{len(samples):,} barcodes. They may belong to another matrix, or have a header."
        )
    check_memory(path.name, entries * BYTES_PER_ENTRY, COPIES, "Give an .h5 or h5ad file, which is read in blocks.")
    by_shape: GenesIn = "rows" if rows == len(features) else "columns"
    found = by_shape if rows != columns else genes_in or pipeline.genes_in
    stored = mmread(path, spmatrix=False)
    matrix = MemoryMatrix(as_csr(stored.T if found == "rows" else stored))
    return Layer(format, path.name.removesuffix(".gz"), matrix, features, samples, found)


def _read_lists(matrix: Path) -> tuple[str, _Pipeline, pd.DataFrame, pd.DataFrame]:
    for format, pipeline in PIPELINES.items():
        genes, cells = _beside(matrix, *pipeline.genes), _beside(matrix, *pipeline.cells)
        if genes and cells:
            features, samples = _read_list(genes), _read_list(cells)
            if not pipeline.cells[0].endswith(".csv"):
                headers = ["gene_ids", "symbol", "feature_types"][: features.shape[1]]
                features, samples = features.iloc[:, :3].set_axis(headers, axis=1), samples[[0]]
            if symbols := _beside(matrix, "genes.names.txt"):
                features["symbol"] = _read_list(symbols)[0]
            features = features.set_index(features.columns[0], drop=features.shape[1] == 1)
            return format, pipeline, features, samples.set_index(samples.columns[0]).rename_axis(None)
    needed = "; or ".join(f"{one.genes[0]} and {one.cells[0]}" for one in PIPELINES.values())
    raise GenepanelError(f"{matrix} needs its gene and cell files in the same folder, gzipped or not: {needed}.")


def _beside(matrix: Path, *endings: str) -> Path | None:
    """GEO puts a sample's name before each file's, and kallisto the matrix's own."""
    stem = matrix.name.removesuffix(".gz")[: -len(".mtx")]
    starts = (re.sub(r"(count_)?matrix$|DGE$|(expected-)?counts$", "", stem), KALLISTO_PARTS.sub("", stem) + ".", "")
    paths = (
        matrix.with_name(start + ending + packed) for start in starts for ending in endings for packed in ("", ".gz")
    )
    return next((path for path in paths if path.is_file()), None)


def _read_list(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path).astype(str)
    separator, header = (",", 0) if ".csv" in path.suffixes[-2:] else ("\t", None)
    text = decode(read_bytes(path), path.name)
    return pd.read_csv(io.StringIO(text), sep=separator, header=header, dtype=str, keep_default_na=False)
