"""A table cut into its header, its block of numbers, and the text beside and above that block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_high

import numpy as np
from scipy import sparse

from genepanel.errors import GenepanelError
from genepanel.readers.matrix import BLOCK_VALUES, as_csr
from genepanel.readers.numbers import NumberStyle, is_gap, is_number, is_text
from genepanel.readers.table import Row, Table, filled, is_comment

SAMPLED_CELLS = 100_000


@dataclass(frozen=True)
class Grid:
    """Neither axis is known to be the genes yet."""

    columns: list[str]
    """Headers of the columns of numbers."""
    values: sparse.csr_matrix
    text_columns: list[tuple[str, list[str]]]
    """Header and cells of each other column, in order."""
    text_rows: dict[str, list[str]]
    """Rows of text among the numbers, by their first cell."""
    named_rows: bool
    """Whether the first column is among the text columns."""

    def with_as_text(self, columns: np.ndarray) -> "Grid":
        kept = np.setdiff1d(np.arange(len(self.columns)), columns)
        moved = [(self.columns[c], [f"{v:.7g}" for v in self.values[:, c].toarray().ravel()]) for c in columns]
        return Grid(
            [self.columns[column] for column in kept],
            self.values[:, kept] if moved else self.values,
            self.text_columns + moved,
            {name: [cells[column] for column in kept] for name, cells in self.text_rows.items()},
            self.named_rows,
        )


def read_grid(table: Table, holds_names: Callable[[int, str], bool], annotation_rows: int = 0) -> Grid:
    """`holds_names` picks, by position and header, columns that stay text even if they look numeric."""
    header, body = _find_header(table)
    annotations = [cells for _, cells in islice(body, annotation_rows)]
    first = list(islice(body, max(20, SAMPLED_CELLS // len(header))))
    sampled = list(zip(*(cells for _, cells in first), strict=True))
    if not first:
        raise GenepanelError(f"{table.name} has a header but no rows of values.")
    text = [
        index
        for index, (name, cells) in enumerate(zip(header, sampled, strict=True))
        if not name or holds_names(index, name) or sum(map(is_text, cells)) > sum(map(is_number, cells))
    ]
    numeric = sorted(set(range(len(header))) - set(text))
    if not numeric:
        raise GenepanelError(f"{table.name} has no column of numbers. Is it an expression table?")
    style = NumberStyle.of(chain.from_iterable(sampled[i] for i in numeric), table.separator, table.name)

    names: list[list[str]] = []
    text_rows = {cells[0].strip(): [cells[index].strip() for index in numeric] for cells in annotations}
    blocks: list[sparse.csr_matrix] = []
    pending: list[np.ndarray] = []
    for line, cells in chain(first, body):
        numbers = [cells[index] for index in numeric]
        try:
            pending.append(style.parse(numbers))
        except ValueError as error:
            if sum(map(is_text, numbers)) > sum(map(is_number, numbers)):
                text_rows[cells[0].strip()] = [cell.strip() for cell in numbers]
                continue
            column = header[numeric[numbers.index(str(error))]]
            raise GenepanelError(
                f"line {line} of {table.name} has {str(error)!r} in column {column}, where a number belongs. "
                "Correct it, or leave it empty if it is missing."
            ) from None
        names.append([cells[index].strip() for index in text])
        if len(pending) * len(numeric) >= BLOCK_VALUES:
            blocks.append(as_csr(pending))
            pending = []
    blocks.append(as_csr(np.reshape(pending, (-1, len(numeric)))))
    text_columns = [(header[index], [row[place] for row in names]) for place, index in enumerate(text)]
    for (name, cells), index in zip(text_columns, text, strict=True):
        if index and not name and any(map(is_number, cells)):
            raise GenepanelError(f"column {index + 1} of {table.name} holds numbers but has no header.")
    values = sparse.vstack(blocks, "csr")
    return Grid([header[index] for index in numeric], values, text_columns, text_rows, 0 in text)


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
    # R's write.table gives no header to the row names. A trailing separator adds only an empty cell.
    if below and median_high(map(len, below)) == len(header) + 1 and any(row[-1].strip() for row in below):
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
