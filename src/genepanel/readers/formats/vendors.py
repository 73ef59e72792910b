"""The output folders of Xenium, MERSCOPE and CosMx: counts in one file, and the cells' places in another."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.readers.formats.text import cosmx_name
from genepanel.readers.layer import Layer

# The ending of the counts' name, and those of the tables that may lie beside it.
LAYOUTS = {
    "cell_feature_matrix.h5": ("cells.csv.gz", "cells.csv", "cells.parquet"),
    "cell_feature_matrix": ("cells.csv.gz", "cells.csv", "cells.parquet"),
    "cell_by_gene.csv": ("cell_metadata.csv", "cell_metadata.csv.gz"),
    "exprMat_file.csv": ("metadata_file.csv", "metadata_file.csv.gz"),
}


def with_cell_table(layer: Layer, counts: Path, messages: Messages) -> Layer:
    """Adds the columns of the vendor's table of cells, if one lies beside the counts."""
    counts = counts.parent if counts.parent.name.endswith("cell_feature_matrix") else counts
    name = counts.name.removesuffix(".gz")
    beside = (
        counts.with_name(name.removesuffix(end) + own) for end in LAYOUTS if name.endswith(end) for own in LAYOUTS[end]
    )
    if (path := next((path for path in beside if path.is_file()), None)) is None:
        return layer
    try:
        table = _read_cells(path)
    except (OSError, ValueError, EOFError) as error:
        raise GenepanelError(f"{path} cannot be read ({error}). Copy or export it again.") from error
    samples, names = layer.samples, layer.samples.index.astype(str)
    if table.index.has_duplicates or not (known := names.isin(table.index)).any():
        messages.warn(f"{path.name} does not name these cells, and was not used.")
        return layer
    if not known.all():
        messages.warn(f"{(~known).sum():,} cells are not in {path.name}, and have no coordinates.")
    added = table.drop(columns=[*samples.columns, samples.index.name], errors="ignore").reindex(names)
    return replace(layer, samples=pd.concat([samples, added.set_axis(samples.index)], axis=1))


def _read_cells(path: Path) -> pd.DataFrame:
    """Indexed by name, as text: MERSCOPE's are too long for any integer."""
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype={0: str})
    if {"fov", "cell_ID"} <= set(table):
        return table.set_axis(list(map(cosmx_name, table["fov"].astype(str), table["cell_ID"].astype(str))))
    column = "cell_id" if "cell_id" in table else table.columns[0]
    names = [name.decode() if isinstance(name, bytes) else str(name) for name in table[column]]
    return table.drop(columns=column).set_axis(names)
