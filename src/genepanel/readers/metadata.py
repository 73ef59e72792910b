"""Joining a table of sample annotations to a reference, by sample name."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.messages import Messages
from genepanel.readers.descriptors import is_identifier
from genepanel.readers.features import as_text
from genepanel.readers.formats.text import cosmx_name, is_series_matrix, series_samples
from genepanel.readers.numbers import are_row_numbers, is_number
from genepanel.readers.orientation import SAMPLE_HEADERS
from genepanel.readers.table import Table, filled, has_short_header, is_comment, of_usual_length, read_tables

FEWEST_MATCHED = 0.05  # of the shorter side
Key = Callable[[str], str]


def _loose(name: str) -> str:
    """R turns the header AAAC-1 into AAAC.1 and 10a into X10a, pandas 007 into 7 or 7.0, and people change case."""
    key = re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold()))
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", key)


def _barcode(name: str) -> str:
    """Without the -1 of Cell Ranger, or the sample's name that merging puts beside it."""
    return match[0] if (match := re.search("[ACGT]{10,}", name)) else name


class Metadata:
    def __init__(self, name: str, rows: list[list[str]]) -> None:
        self.name = name
        self.rows = rows

    @classmethod
    def read(cls, path: Path) -> "list[Metadata]":
        """One for each sheet."""
        return [cls(table.name, _rows(table)) for table in read_tables(path)]

    def cells(self) -> frozenset[str]:
        return frozenset(cell.casefold() for row in self.rows for cell in row)

    def join(self, samples: pd.DataFrame, messages: Messages) -> pd.DataFrame:
        """The samples with this table's columns, which replace any of the same name."""
        name_columns = list(
            _identifiers(samples.reset_index(names=str(samples.index.name or ""), allow_duplicates=True), 0)
        )
        table = self._frame(
            {key(name) for names in name_columns for name in names[:10_000] for key in (_loose, _barcode)}
        )
        for names in name_columns:
            for key in (str, _loose, _barcode):
                if (joined := self._by_name(table, names, key, messages)) is not None:
                    return _merged(samples, joined)
        if name_columns:
            raise GenepanelError(
                f"no column of {self.name} holds the cell or sample names ({listing(list(name_columns[0]), 3)}). "
                "Check that it belongs to this data."
            )
        return _merged(samples, self._by_place(table, samples.index, messages))

    def _by_name(self, table: pd.DataFrame, names: pd.Index, key: Key, messages: Messages) -> pd.DataFrame | None:
        """None if these names, spelt this way, are not in the table, or a looser spelling finds more of them."""
        keys, sample = names.map(key), table.head(10_000)
        candidates = [column for column in range(table.shape[1]) if sample.iloc[:, column].map(key).isin(keys).any()]
        listed = {column: pd.Index(table.iloc[:, column].map(key), name=table.columns[column]) for column in candidates}
        found = {column: keys.isin(cells).sum() for column, cells in listed.items()}
        if (most := max(found.values(), default=0)) < max(1, FEWEST_MATCHED * min(len(keys), len(table))):
            return None
        best = self._name_column([listed[column] for column in candidates if found[column] >= 0.8 * most], names)
        if key is _barcode:
            self._check_marks(
                names, table.iloc[:, next(column for column in candidates if listed[column] is best)], messages
            )
        if best.equals(keys):
            return table
        if len(best) == len(keys) and are_row_numbers(best) and are_row_numbers(keys):
            raise GenepanelError(
                f"the data numbers its cells from {keys[0]}, but {self.name} numbers them from {best[0]}. Use the "
                "same numbering in both."
            )
        if key is str and names.map(_loose).is_unique and names.map(_loose).isin(best.map(_loose)).sum() > most:
            return None
        if keys.has_duplicates:
            raise GenepanelError(
                f"cell names repeat in the data ({listing(list(keys[keys.duplicated()]), 3)}), so {self.name} cannot "
                "be matched. Give both files the same unique names."
            )
        table = table.set_axis(best.rename(None))[best.isin(keys)]
        table = table[~table.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        if table.index.has_duplicates:
            clash = names[keys.isin(table.index[table.index.duplicated()])]
            raise GenepanelError(
                f"{self.name} has conflicting rows for {listing(list(clash), 3)}. Keep one row per cell or sample."
            )
        if len(absent := names[~keys.isin(table.index)]):
            messages.warn(f"{len(absent):,} cells are not in {self.name}: {listing(list(absent), 3)}.")
        return table.reindex(keys)

    def _check_marks(self, names: pd.Index, cells: pd.Series, messages: Messages) -> None:
        """Every Visium slide has the same barcodes, so only a prefix or suffix can show that the sample differs."""
        theirs = dict(zip(cells.map(_barcode), cells, strict=True))
        ours, other = next((name, theirs[_barcode(name)]) for name in names if _barcode(name) in theirs)
        if _loose(ours) not in _loose(other) and _loose(other) not in _loose(ours):
            messages.warn(
                f"Names were matched by barcode, such as {ours} with {other} of {self.name}. Check that both files "
                "are from the same sample."
            )

    def _name_column(self, candidates: list[pd.Index], names: pd.Index) -> pd.Index:
        """Where samples are numbered, row numbers match their names as well as the real column does."""
        named = [cells for cells in candidates if names.name and column_key(cells.name) == column_key(names.name)]
        candidates = named or [cells for cells in candidates if not are_row_numbers(cells)] or candidates[-1:]
        if not all(cells.equals(candidates[0]) for cells in candidates):
            raise GenepanelError(
                f"the cell names could be in any of {listing([cells.name for cells in candidates])} of {self.name}. "
                "Remove the other columns."
            )
        return candidates[0]

    def _by_place(self, table: pd.DataFrame, index: pd.Index, messages: Messages) -> pd.DataFrame:
        """For samples that have only their row numbers, which the table may give in another order."""
        numbers, headers = as_text(index), list(table.columns)
        own = table.iloc[:, headers.index(index.name) if index.name in headers else 0]
        if len(own) == len(numbers) and set(own) == set(numbers) and list(own) != numbers:
            return table.set_axis(own).reindex(numbers)
        if (names := next(_identifiers(table, 10), None)) is not None:
            raise GenepanelError(
                f"{self.name} has cell names ({listing(list(names), 3)}), but the data does not, so their order "
                "cannot be checked. Add the names to the data. If you are sure that the order is the same, remove "
                "the names from the metadata instead."
            )
        if len(table) != len(numbers):
            raise GenepanelError(
                f"the cells have no names, so {self.name} must list all {len(numbers):,} in order, but it has "
                f"{len(table):,} rows."
            )
        messages.note(f"The cells have no names, so {self.name} was matched by row order.")
        return table

    def _frame(self, known: set[str]) -> pd.DataFrame:
        """The rows under the header, which lies somewhere above the first known sample."""
        named = (i for i, row in enumerate(self.rows[:30]) if any({_loose(c), _barcode(c)} & known for c in row if c))
        if not (above := self.rows[: next(named, 30)]):
            raise GenepanelError(f"{self.name} has no header. Add a first row that names its columns.")
        # A title has fewer cells than the header, which is as full as any row except for its corner.
        fullness = [filled(row) + (not row[0]) - is_comment(row) / 2 for row in above]
        short = has_short_header(above[0], self.rows[1:30])
        if short and len(above) > 1 and not {*above[1]} & {cell for row in self.rows[2:] for cell in row}:
            short = False  # the second row shares no value with the rest, so it is the header under a title
        start = 0 if short else fullness.index(max(fullness))
        header = self.rows[start]
        if has_short_header(header, of_usual_length(self.rows[start + 1 :])):
            header = ["", *header]
        header = header + [""] * (max(map(len, self.rows[start:])) - len(header))
        body = [row + [""] * (len(header) - len(row)) for row in self.rows[start + 1 :]]
        return pd.DataFrame(body, columns=header, dtype=object)


def _identifiers(table: pd.DataFrame, fewest_rows: int) -> Iterator[pd.Index]:
    """The columns that name each row. Without a telling header, they must be words or come first, in many rows."""
    for place, (header, cells) in enumerate(table.items()):
        headed = column_key(str(header)) in {*SAMPLE_HEADERS, "id", "name"} or is_identifier(str(header))
        if (place or fewest_rows) and not (cells.dtype.kind in "Oiu" and cells.is_unique):
            continue
        names = pd.Index(as_text(cells), name=str(header) or None)
        first = not place and (not fewest_rows or not header)
        worded = len(names) > max(fewest_rows, 10) and (not is_number(names[0]) or (not place and names[0].isdecimal()))
        if (headed and column_key(str(header)) != "index") or ((first or worded) and not are_row_numbers(names)):
            yield names


def _rows(table: Table) -> list[list[str]]:
    if is_series_matrix(table):
        return [
            list(row) for row in zip(*([name, *cells] for name, cells in series_samples(table).items()), strict=False)
        ]
    rows = [[cell.strip() for cell in cells] for _, cells in table.rows()]
    keys = [column_key(cell) for cell in rows[0]]
    if {"fov", "cellid"} <= set(keys):
        # Newer files have a text cell_id too, which the counts lack.
        fov, cell = keys.index("fov"), rows[0].index("cell_ID") if "cell_ID" in rows[0] else keys.index("cellid")
        return [[cosmx_name(row[fov], row[cell]), *row] for row in rows if len(row) > max(fov, cell)]
    return rows


def _merged(samples: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    table = table.loc[:, (table.columns != "")].set_axis(samples.index)
    return pd.concat([samples.drop(columns=table.columns, errors="ignore"), table], axis=1)
