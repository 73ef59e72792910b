"""A table cut into its block of numbers, and the text beside and above that block."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, islice
from statistics import median_high

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.groups import MISSING
from genepanel.data.matrix import MemoryMatrix, as_csr
from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError
from genepanel.readers.layer import Layer
from genepanel.readers.numbers import are_row_numbers, decimal_mark, is_gap, is_number, is_text, parse_numbers
from genepanel.readers.orientation import GENE_HEADERS, SAMPLE_HEADERS
from genepanel.readers.table import Row, Table, filled, has_short_header, is_comment, of_usual_length

SAMPLED_CELLS = 100_000
MOST_AT_EDGE = 30  # columns
BLOCK_CELLS = 2_000_000  # smaller blocks fragment the heap, and so need more memory
GAPS = sorted({"NaN", *MISSING, *map(str.upper, MISSING)})
# Before 3.1, pandas rounds long decimals wrongly unless it is asked not to. Since then it warns if it is asked.
EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def read_grid(table: Table, holds_names: Callable[[int, str], bool], annotation_rows: int = 0) -> Layer:
    """With the rows for samples, until it is oriented. `holds_names` picks columns that are text whatever they hold."""
    header, start = _find_header(table)
    top = _body(table, header, start, len(header))
    text_rows = [cells for _, cells in islice(top, annotation_rows)]
    if not (first := list(islice(top, max(20, SAMPLED_CELLS // len(header))))):
        raise GenepanelError(f"{table.name} has a header but no rows of values.")
    sampled = list(zip(*(cells for _, cells in first), strict=True))
    text = _text_columns(header, sampled, holds_names)
    if not (numeric := sorted(set(range(len(header))) - set(text))):
        raise GenepanelError(f"{table.name} has no column of numbers. Is it an expression table?")
    decimal = decimal_mark(chain.from_iterable(sampled[i] for i in numeric), table.separator, table.name)

    blocks, text_cells = [], []
    body = _body(table, header, first[0][0], max(text, default=-1) + 1)
    while block := list(islice(body, 1 + BLOCK_CELLS // len(header))):
        values = _parse_plain(block, text, len(numeric), table.separator, decimal)
        if values is None:
            values, found = _parse_irregular(table, block, header, numeric, decimal)
            text_rows += found
        kept = ~np.isnan(values).all(axis=1)  # a row of units has no value, say
        blocks.append(as_csr(values[kept]))
        text_cells += [[cells[index].strip() for index in text] for _, cells in compress(block, kept)]
    rows = pd.DataFrame(text_cells, columns=[header[index] for index in text], dtype=object)
    for place, index in enumerate(text):
        if index and not header[index] and any(map(is_number, rows.iloc[:, place])):
            raise GenepanelError(f"column {index + 1} of {table.name} holds numbers but has no header.")
    above = {cells[0].strip(): [cells[index].strip() for index in numeric] for cells in text_rows}
    columns = pd.DataFrame(above, pd.Index([header[index] for index in numeric], dtype=object))
    matrix = MemoryMatrix(sparse.vstack(blocks, "csr"))
    return Layer("table", "table", matrix, columns, _with_names(rows), declared=False)


def _parse_plain(block: list[Row], text: list[int], width: int, separator: str, decimal: str) -> np.ndarray | None:
    """The values as rows × width, or None unless pandas finds a number or a gap in every cell."""
    lines = []
    for _, cells in block:
        numbers = cells.copy()
        for index in reversed(text):
            del numbers[index]
        lines.append(separator.join(numbers) + separator)
    # As one long column: pandas pays for each column of each block, which makes a wide table several times slower.
    column = pd.read_csv(
        io.BytesIO("".join(lines).replace(separator, "\n").encode()),
        sep=separator,
        names=["value"],
        decimal=decimal,
        quoting=csv.QUOTE_NONE,
        na_values=GAPS,
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        **EXACT,
    ).to_numpy()
    if column.dtype.kind not in "if" or len(column) != len(block) * width:
        return None
    return column.astype(np.float64).reshape(-1, width)


def _parse_irregular(
    table: Table, block: list[Row], header: list[str], numeric: list[int], decimal: str
) -> tuple[np.ndarray, list[list[str]]]:
    """The values and the rows of text, where pandas found more than plain numbers: 1 234, a label or a typing error."""
    values = np.full((len(block), len(numeric)), np.nan)
    text_rows = []
    for row, (number, _) in enumerate(block):
        cells = table.split(table.lines[number - 1])
        numbers = [cells[index] for index in numeric]
        try:
            values[row] = parse_numbers(numbers, decimal)
        except ValueError as error:
            if not _is_mostly_text(numbers):
                column = header[numeric[numbers.index(str(error))]]
                raise GenepanelError(
                    f"line {number} of {table.name} has {str(error)!r} in column {column}, where a number is "
                    "expected. Correct it, or leave it empty if the value is missing."
                ) from None
            text_rows.append(cells)
    return values, text_rows


def _text_columns(
    header: list[str], sampled: Sequence[Sequence[str]], holds_names: Callable[[int, str], bool]
) -> list[int]:
    """Those that hold words or names, and any numbers between them and the edge of a wide table."""
    width = len(header)
    first = [cell.lstrip() for cell in sampled[0]]
    text = [
        index
        for index, (name, cells) in enumerate(zip(header, sampled, strict=True))
        if not name or holds_names(index, name) or _is_mostly_text(cells)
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


def _is_mostly_text(cells: Sequence[str]) -> bool:
    words = sum(map(is_text, cells))
    return words > 0 and words > sum(map(is_number, cells))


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


def _find_header(table: Table) -> tuple[list[str], int]:
    """The header below any title and comments, and the number of the first line after it."""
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
    start = line + 1
    if comment and comment[0].startswith("#") and len(comment) == len(cells) and filled(comment) >= width:
        start = line  # the header itself starts with "#"
        cells = [comment[0].lstrip("# "), *comment[1:]]
    elif _is_values(cells[1:]):
        raise GenepanelError(f"{table.name} starts with values on line {line}. Add a header that names each column.")
    header = [cell.strip() for cell in cells]
    below = [cells for number, cells in top if number > line and filled(cells) > 1]
    if has_short_header(header, of_usual_length(below)):
        header = ["", *header]
    return header, start


def _is_values(cells: list[str]) -> bool:
    """Numbers can name samples or genes, but not if they repeat or have fractions."""
    cells = [cell.strip() for cell in cells if not is_gap(cell)]
    all_numbers = bool(cells) and all(map(is_number, cells))
    return all_numbers and (len(set(cells)) < len(cells) or not all(map(str.isdecimal, cells)))


def _body(table: Table, header: list[str], start: int, splits: int) -> Iterator[Row]:
    """The rows, without footnotes, comments and repeated headers. After `splits` cells, the rest may be left as one."""
    width = len(header)
    needed = max(index for index, name in enumerate(header) if name) + 1
    for number, line in enumerate(table.lines[start - 1 :], start):
        # Splitting a line is slow, and most can be seen to be complete without it.
        countable = '"' not in line and "  " not in line
        last = line.rpartition(table.separator)[2].strip()
        if countable and line.count(table.separator) == width - 1 and last not in ("", header[-1]):
            yield number, line.split(table.separator, splits)
            continue
        cells = table.split(line)
        footnote = not any(map(str.strip, cells[1:] if width > 1 else cells))
        if footnote or (is_comment(cells) and len(cells) < needed):
            continue
        if len(cells) == width and all(cell.strip() == name for cell, name in zip(cells, header, strict=True)):
            continue
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            raise GenepanelError(
                f"line {number} of {table.name} has {len(cells):,} fields, but the header has {needed:,}. The file "
                "may be cut short, or a name may contain the separator."
            )
        yield number, cells[:width] + [""] * (width - len(cells))
