"""The table of cells that an instrument or a segmentation tool writes beside the counts, found by what it holds."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from genepanel.errors import GenepanelError, listing
from genepanel.messages import Messages
from genepanel.readers.coordinates import coordinate_pairs
from genepanel.readers.formats.folders import sample_prefix
from genepanel.readers.formats.text import MADE_UP, cosmx_name
from genepanel.readers.layer import Layer
from genepanel.readers.table import is_comment, open_unpacked, parse_tables

TABLE = re.compile(r"[^.].*\.((csv|tsv)(\.gz)?|parquet)")
KNOWN_NAME = re.compile(r".*(cells|cell.metadata|metadata_file)\.\w+(\.gz)?")
OF_MOLECULES = re.compile(r".*(transcript|tx_file|boundaries|polygon|fov_positions).*")
HEAD, HEAD_BYTES = 2000, 1 << 20  # enough to show whether a table has a row for each cell


def with_cell_table(layer: Layer, counts: Path, messages: Messages) -> Layer:
    """Adds the columns of the table that names most of the cells, if one lies beside a pipeline's counts."""
    if (prefix := sample_prefix(counts)) is None:
        return layer
    tried = []
    for path in _candidates(counts, prefix):
        try:
            head = _read(path, HEAD)
            if not (coordinate_pairs(list(head)) or KNOWN_NAME.fullmatch(path.name)) or not any(_keys(head)):
                continue
            table = _read(path, None)
        except (OSError, ValueError, EOFError, GenepanelError) as error:
            if not KNOWN_NAME.fullmatch(path.name):
                continue
            raise GenepanelError(f"{path} cannot be read ({error}). Copy or export it again.") from error
        axis, rows = "samples", _rows_of(layer.samples, table)
        if rows is None and not layer.declared:  # a table may have its cells in columns
            axis, rows = "features", _rows_of(layer.features, table)
        if rows is None:
            tried += [path.name] * bool(KNOWN_NAME.fullmatch(path.name))
            continue
        if (rows < 0).any():
            messages.warn(f"{(rows < 0).sum():,} cells are not in {path.name}, and have no coordinates.")
        samples = getattr(layer, axis)
        own = [name for name in table if name in (*samples.columns, samples.index.name) or name.startswith("Unnamed:")]
        added = table.drop(columns=own).reindex(rows).set_axis(samples.index)
        repeats = [
            name
            for name in added
            if added[name].dtype.kind == "O" and added[name].astype(str).eq(samples.index.astype(str)).all()
        ]
        return replace(layer, **{axis: pd.concat([samples, added.drop(columns=repeats)], axis=1)})
    if tried:
        messages.warn(f"{listing(tried)} does not list these cells, and was not used.")
    return layer


def _candidates(counts: Path, prefix: str) -> list[Path]:
    """Those with a vendor's name first. A Matrix Market file may lie one folder down, and Visium's positions do."""
    folder = counts.parent.parent if counts.parent.name.endswith("_matrix") else counts.parent
    paths = [path for place in (folder, folder / "spatial") for path in sorted(place.glob("*"))]
    paths = [
        path
        for path in paths
        if path != counts and TABLE.fullmatch(path.name) and not OF_MOLECULES.fullmatch(path.name)
        if path.name.startswith(prefix) and not path.name[len(prefix) :][:1].isdigit()
    ]
    return sorted(paths, key=lambda path: (not KNOWN_NAME.fullmatch(path.name), path.suffix != ".parquet"))


def _read(path: Path, rows: int | None) -> pd.DataFrame:
    return _read_parquet(path, rows) if path.suffix == ".parquet" else _read_text(path, rows)


def _read_text(path: Path, rows: int | None) -> pd.DataFrame:
    """The first column stays text, as MERSCOPE's IDs are too long for any integer."""
    with open_unpacked(path) as file:
        content = file.read(HEAD_BYTES if rows else -1)
    table = parse_tables(content, path.name)[0]
    lines = table.lines[:-1] if rows and len(content) == HEAD_BYTES else table.lines
    top = [(number, cells) for number, cells in islice(table.rows(), 30) if not is_comment(cells)]
    start = next((number for number, cells in top if coordinate_pairs(cells)), top[0][0] if top else 1)
    text = io.StringIO("\n".join(lines[start - 1 :]))
    frame = pd.read_csv(text, sep=table.separator, dtype={0: str}, nrows=rows, skipinitialspace=True, low_memory=False)
    return frame.dropna(thresh=2).rename(columns=str.strip).reset_index(drop=True)


def _read_parquet(path: Path, rows: int | None) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(path)
    table = (next(file.iter_batches(rows), file.schema_arrow.empty_table()) if rows else file.read()).to_pandas()
    table = table.reset_index(drop=table.index.name is None)
    packed = [name for name in table if len(table) and isinstance(table[name].iloc[0], bytes)]
    return table.assign(**{name: table[name].str.decode("utf-8", "replace") for name in packed})


def _keys(table: pd.DataFrame) -> Iterator[list[str]]:
    """Each way in which the table names its rows. The first column comes first, unless it only counts them."""
    named = [
        name for name in table if table[name].dtype.kind in "Oiu" and re.search("cell|id|barcode|name", name, re.I)
    ]
    for name in dict.fromkeys([*named, table.columns[0]]):
        if table[name].is_unique:
            yield [str(cell).strip().removesuffix(".0") for cell in table[name]]
    if {"fov", "cell_ID"} <= set(table):
        yield list(map(cosmx_name, table["fov"].astype(str), table["cell_ID"].astype(str)))


def _rows_of(samples: pd.DataFrame, table: pd.DataFrame) -> np.ndarray | None:
    """For each cell, its row in the table or -1. None if the table is of other cells."""
    if isinstance(samples.index, pd.RangeIndex):  # the counts name no cells
        return np.arange(len(samples)) if len(table) == len(samples) else None
    ours = [samples.index.astype(str)]
    ours += [pd.Index(cells) for _, cells in samples.items() if cells.dtype.kind == "O" and cells.is_unique]
    best = np.full(len(samples), -1)
    for theirs in map(pd.Index, _keys(table)):
        if samples.index.name == MADE_UP and theirs.equals(ours[0]):  # the names of several slides repeat
            return np.arange(len(samples))
        found = (theirs.get_indexer(names) for names in ours if theirs.is_unique and names.is_unique)
        best = max([best, *found], key=lambda rows: np.count_nonzero(rows >= 0))
    return best if (best >= 0).any() else None
