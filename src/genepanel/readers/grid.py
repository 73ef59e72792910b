"""A table cut into its block of numbers, and the text beside and above that block."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.matrix import BLOCK_VALUES, MemoryMatrix, as_csr
from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError
from genepanel.readers.layer import Layer
from genepanel.readers.numbers import NumberStyle, are_row_numbers, is_gap, is_number, is_text
from genepanel.readers.orientation import GENE_HEADERS, SAMPLE_HEADERS
from genepanel.readers.table import Row, Table, filled, has_short_header, is_comment, of_usual_length

SAMPLED_CELLS = 100_000
MOST_AT_EDGE = 30  # columns


def read_grid(table: Table, holds_names: Callable[[int, str], bool], annotation_rows: int = 0) -> Layer:
    """With the rows for samples, until it is oriented. `holds_names` picks columns that are text whatever they hold."""
    header, body = _find_header(table)
    described = [cells for _, cells in islice(body, annotation_rows)]
    if not (first := list(islice(body, max(20, SAMPLED_CELLS // len(header))))):
        raise GenepanelError(f"{table.name} has a header but no rows of values.")
    sampled = list(zip(*(cells for _, cells in first), strict=True))
    text = _text_columns(header, sampled, holds_names)
    if not (numeric := sorted(set(range(len(header))) - set(text))):
        raise GenepanelError(f"{table.name} has no column of numbers. Is it an expression table?")
    style = NumberStyle.of(chain.from_iterable(sampled[i] for i in numeric), table.separator, table.name)

    beside, blocks, pending = [], list[sparse.csr_matrix](), []
    for line, cells in chain(first, body):
        numbers = [cells[index] for index in numeric]
        try:
            row = style.parse(numbers)
        except ValueError as error:
            if sum(map(is_text, numbers)) > sum(map(is_number, numbers)):
                described.append(cells)
                continue
            raise GenepanelError(
                f"line {line} of {table.name} has {str(error)!r} in column {header[numeric[numbers.index(str(error))]]}"
                ", where a number belongs. Correct it, or leave it empty if it is missing."
            ) from None
        if not np.isnan(row).all():  # a row of units, say
            pending.append(row)
            beside.append([cells[index].strip() for index in text])
        if len(pending) * len(numeric) >= BLOCK_VALUES:
            blocks, pending = [*blocks, as_csr(pending)], []
    values = sparse.vstack([*blocks, as_csr(np.reshape(pending, (-1, len(numeric))))], "csr")
    rows = pd.DataFrame(beside, columns=[header[index] for index in text], dtype=object)
    for place, index in enumerate(text):
        if index and not header[index] and any(map(is_number, rows.iloc[:, place])):
            raise GenepanelError(f"column {index + 1} of {table.name} holds numbers but has no header.")
    above = {cells[0].strip(): [cells[index].strip() for index in numeric] for cells in described}
    columns = pd.DataFrame(above, pd.Index([header[index] for index in numeric], dtype=object))
    return Layer("table", "table", MemoryMatrix(values), columns, _with_names(rows), declared=False)


def _text_columns(
    header: list[str], sampled: Sequence[Sequence[str]], holds_names: Callable[[int, str], bool]
) -> list[int]:
    """Those that hold words or names, and any numbers between them and the edge of a wide table."""
    width, first = len(header), sampled[0]
    text = [
        index
        for index, (name, cells) in enumerate(zip(header, sampled, strict=True))
        if not name or holds_names(index, name) or sum(map(is_text, cells)) > sum(map(is_number, cells))
    ]
    if 0 not in text and len(set(first)) == len(first) >= 20 and all(map(str.isdecimal, first)):
        repetitive = median_high(len(set(cells)) for cells in sampled) < len(first) / 2
        text = [0, *text] if repetitive or list(first) == sorted(first, key=int) else text
    edge = min(MOST_AT_EDGE, width // 5)
    if any(edge <= index < width - edge for index in text):
        return text
    start = max((index + 1 for index in text if index < edge), default=0)
    stop = min((index for index in text if index >= edge), default=width)
    return [*range(start), *range(stop, width)]


def _with_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the first column that can name the rows. Bare row numbers come last."""
    columns = [(name, cells) for name, cells in rows.items() if any(cells)]
    naming = [
        pd.Index(list(cells), dtype=object, name=name or None)
        for name, cells in columns
        if not name or column_key(name) in GENE_HEADERS | SAMPLE_HEADERS or cells.nunique() > 0.8 * len(cells)
        if not name or not all(is_number(cell) and not cell.isdecimal() for cell in cells[:20])
    ]
    naming.sort(
        key=lambda names: are_row_numbers(names) and column_key(names.name or "") in ("", "x", "unnamed0", "index")
    )
    rows = rows.loc[:, (rows.columns != "") & ~rows.columns.duplicated()]
    return rows.set_axis(naming[0]) if naming else rows


def _find_header(table: Table) -> tuple[list[str], Iterator[Row]]:
    """Skip titles and comments. Header and rows come back at one width."""
    top = list(islice((row for row in table.rows() if not is_comment(row[1])), 30))
    if not top:
        raise GenepanelError(f"{table.name} holds comments but no table.")
    width = median_high(filled(cells) for _, cells in top)
    rows = table.rows()
    line, cells = next(rows)
    comment: list[str] = []
    while is_comment(cells) or filled(cells) + (not cells[0].strip() and width == 2) < min(
        width, max(0.6 * width, 1 + (width > 2))
    ):
        comment = cells if is_comment(cells) else comment
        line, cells = next(rows)
    if comment and comment[0].startswith("#") and len(comment) == len(cells) and filled(comment) >= width:
        rows = chain([(line, cells)], rows)  # the header itself starts with "#"
        cells = [comment[0].lstrip("# "), *comment[1:]]
    elif _is_values(cells[1:]):
        raise GenepanelError(f"{table.name} starts with values on line {line}. Add a header that names each column.")
    header = [cell.strip() for cell in cells]
    below = [cells for number, cells in top if number > line and filled(cells) > 1]
    if has_short_header(header, of_usual_length(below)):
        header = ["", *header]
    return header, _fit_to_header(rows, header, table.name)


def _is_values(cells: list[str]) -> bool:
    """Numbers can name samples or genes, but not if they repeat or have fractions."""
    cells = [cell.strip() for cell in cells if not is_gap(cell)]
    all_numbers = bool(cells) and all(map(is_number, cells))
    return all_numbers and (len(set(cells)) < len(cells) or not all(map(str.isdecimal, cells)))


def _fit_to_header(rows: Iterator[Row], header: list[str], source: str) -> Iterator[Row]:
    width = len(header)
    needed = max(index for index, name in enumerate(header) if name) + 1
    repeated = header[needed - 2 : needed]
    for line, cells in rows:
        footnote = width > 1 and not any(map(str.strip, cells[1:]))
        if footnote or (is_comment(cells) and len(cells) < needed):
            continue
        if cells[needed - 2 : needed] == repeated and [cell.strip() for cell in cells] == header:
            continue
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            raise GenepanelError(
                f"line {line} of {source} has {len(cells):,} cells, but the header has {needed:,}. "
                "The file may be cut short, or a name may hold the separator."
            )
        yield line, cells[:width] + [""] * (width - len(cells))
